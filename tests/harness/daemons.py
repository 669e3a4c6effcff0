"""What it takes to run a system's server as a test's own."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.conftest import require
from tests.harness.waiting import until

# PgBouncer refuses to run as root.
USER = "nobody" if os.geteuid() == 0 else None


def find(program, package):
    return require(shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin"), package)


@contextmanager
def own_folder():
    """Not under pytest's, which another user cannot enter."""
    with tempfile.TemporaryDirectory(prefix="lockd-") as folder:
        yield Path(folder)


@contextmanager
def serving(command, folder, port):
    if USER:
        for path in (folder, *folder.iterdir()):
            shutil.chown(path, USER)

    def listens():
        assert process.poll() is None, f"{command[0]} did not start"
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with subprocess.Popen(command, cwd=folder, user=USER) as process:
        try:
            until(listens)
            yield
        finally:
            process.kill()
