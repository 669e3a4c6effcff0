"""A real sshd on loopback, with keys of its own and one made-up account."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from tests.conftest import require
from tests.harness.daemons import find, own_folder
from tests.harness.waiting import free_port, until


@contextmanager
def ssh_server(*settings, **variables):
    """Yield its `port`, its account's `home`, and the `options` with which ssh, scp and sftp log in.

    `settings` are further lines of its configuration, and `variables` are set in each session.
    """
    program, port = find("sshd", "openssh-server"), free_port()
    wrapper = require(next(Path("/usr/lib").glob("*/libnss_wrapper.so"), None), "libnss-wrapper")
    with own_folder() as home:
        key = home / "key"
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
        config = [
            f"ListenAddress 127.0.0.1:{port}",
            f"HostKey {key}",
            f"AuthorizedKeysFile {key}.pub",
            f"PidFile {home}/pid",
            "StrictModes no",
            "AuthenticationMethods publickey",
            "DisableForwarding yes",
            "Subsystem sftp internal-sftp",
            *settings,
        ]
        if variables:
            config.append("SetEnv " + " ".join(f"{name}={value}" for name, value in variables.items()))
        (home / "config").write_text("\n".join(config) + "\n")
        # The account is the test's own user, since another may be unable to read this lockctl's Python.
        (home / "passwd").write_text(
            f"etl:x:{os.geteuid()}:{os.getegid()}::{home}:/bin/sh\nsshd:x:65533:65533::/:/bin/false\n"
        )
        (home / "group").write_text(f"etl:x:{os.getegid()}:\n")
        if os.geteuid() == 0:
            # Root's sshd needs this empty folder, which its service would have made.
            Path("/run/sshd").mkdir(0o755, exist_ok=True)
        accounts = [f"NSS_WRAPPER_PASSWD={home}/passwd", f"NSS_WRAPPER_GROUP={home}/group"]
        command = ["env", f"LD_PRELOAD={wrapper}", *accounts, program, "-D", "-q", "-f", home / "config"]
        options = ["-F", "none", "-i", str(key), "-oUser=etl", "-oIdentitiesOnly=yes", "-oLogLevel=error"]
        options += ["-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null"]
        with subprocess.Popen(command) as process:
            try:
                until((home / "pid").exists, what="sshd to listen")
                yield SimpleNamespace(port=port, home=home, options=options)
            finally:
                process.kill()
