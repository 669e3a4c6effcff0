from contextlib import contextmanager

from tests.harness.sshd import ssh_server


@contextmanager
def sftp_server():
    """Yield the sftp command that logs in to a new, read-only server, and takes its orders from stdin."""
    with ssh_server("ForceCommand internal-sftp -R") as sshd:
        yield ["sftp", "-b", "-", *sshd.options, "-P", str(sshd.port), "127.0.0.1"]
