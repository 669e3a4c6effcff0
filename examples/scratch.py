"""A folder and a lockd that last for one story of the demo."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Meanwhile, programs keep their temporary files there, and find this Python's commands first."""
    with tempfile.TemporaryDirectory() as folder:
        # The demo must not reach a real lockd, its database or its alert receivers.
        variables = {name: value for name, value in os.environ.items() if not name.startswith("LOCKD_")}
        variables["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        variables["TMPDIR"] = variables["XDG_STATE_HOME"] = folder
        with patch.dict(os.environ, variables, clear=True):
            yield Path(folder)


@contextmanager
def scratch_lockd(folder: Path, *options: str) -> Iterator[None]:
    """Meanwhile, `lockctl` and `Client()` use this lockd."""
    command = ["lockd", "serve", "--db", f"{folder}/lockd.db", *options]
    command += ["--grpc", "127.0.0.1:0", "--http", "127.0.0.1:0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr
            os.environ["LOCKD_ADDR"] = address_in(server.stderr)
            yield
        finally:
            server.terminate()


def address_in(log: Iterable[str]) -> str:
    earlier = ""
    for line in log:
        if listening := re.search(r"listening on (\S+),", line):
            return listening[1]
        earlier += line
    raise RuntimeError(f"lockd did not start:\n{earlier}")
