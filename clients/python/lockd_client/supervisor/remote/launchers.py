"""Programs that start work on another host or in a container. Killing them does not stop that."""

import fcntl
import getopt
import os
import re
import shlex
import struct
from contextlib import suppress

from lockd_client.supervisor.processes import tree
from lockd_shared.remote import FILE_MOVERS, LAUNCHERS

_SSH_OPTIONS = "46AaCfGgKkMNnqsTtVvXxYyB:b:c:D:E:e:F:I:i:J:L:l:m:O:o:P:p:Q:R:S:W:w:"
# A tunnel, a subsystem such as sftp, or a question.
_SSH_RUNS_NOTHING = {"-N", "-W", "-O", "-s", "-G", "-V", "-Q"}
_MOVES_FILES = re.compile(r"(git-(upload|receive)-pack|rsync --server|scp( -\w+)* -[tf]) [^;&|`$\n]*")
# The verbs of docker, kubectl and their like that start work. Their other verbs only read, build or copy.
_STARTING_VERBS = {
    "run",
    "exec",
    "start",
    "restart",
    "up",
    "attach",
    "wait",
    "apply",
    "create",
    "replace",
    "rsh",
}
_ALWAYS_START = ("plink", "srun", "sbatch", "qsub")
_PIDFD_GET_INFO, _WITH_EXIT = 0xC040FF0B, 1 << 3
_PIDFD_INFO = struct.Struct("=Q52xi")


def launches(pid: int, name: str) -> bool:
    if name not in LAUNCHERS:
        return False
    arguments = os.fsdecode(tree.read(pid, "cmdline")).split("\0")[:-1]
    if name != "ssh":
        return name in _ALWAYS_START or not _STARTING_VERBS.isdisjoint(arguments)
    parent = tree.stat(pid)[1:2]
    if (
        not arguments
        or arguments[0].endswith("[mux]")
        or (parent and tree.name(int(parent[0])) in FILE_MOVERS)
    ):
        return False
    guid = re.search(rb"(?:^|\0)LOCKD_GUID=([^\0]+)", tree.read(pid, "environ"))
    return ssh_launches(arguments[1:], guid and os.fsdecode(guid[1]))


def ssh_launches(arguments: list[str], guid: str | None) -> bool:
    try:
        before, (_host, *rest) = getopt.getopt(arguments, _SSH_OPTIONS)
        after, words = getopt.getopt(rest, _SSH_OPTIONS)
    except (getopt.GetoptError, ValueError):
        return True
    command = " ".join(words)
    if not _SSH_RUNS_NOTHING.isdisjoint(option for option, _ in (*before, *after)):
        return False
    return not (_MOVES_FILES.fullmatch(command) or _is_one_step(command, guid))


def _is_one_step(command: str, guid: str | None) -> bool:
    """Return whether the remote command is just a `lockctl step` of this run, which supervises itself."""
    reader = shlex.shlex(command, posix=True, punctuation_chars=";&|()\n")
    reader.whitespace, reader.whitespace_split, reader.commenters = " \t", True, ""
    try:
        words = list(reader)
    except ValueError:
        return False
    if "$(" in command or "`" in command or any(word and not word.strip(";&|()\n") for word in words):
        return False
    program, verb, *_ = [*(word for word in words if not re.match(r"\w+=|env$|exec$", word)), "", ""]
    is_ours = guid is not None and any(guid in (word, word.partition("=")[2]) for word in words)
    return is_ours and (program.rpartition("/")[2], verb) == ("lockctl", "step")


class ExitWatch:
    """Finds out how a process ends, even if it is not our child. That needs Linux 6.15 or newer."""

    def __init__(self, pid: int) -> None:
        self._descriptor: int | None = None
        with suppress(OSError):
            self._descriptor = tree.open_process(pid)

    def was_killed(self) -> bool:
        """Ask once it has gone. ssh exits 255 when it is signalled or loses its connection."""
        if self._descriptor is None:
            return False
        try:
            known, status = _PIDFD_INFO.unpack(
                fcntl.ioctl(self._descriptor, _PIDFD_GET_INFO, _PIDFD_INFO.pack(_WITH_EXIT, 0))
            )
        except OSError:
            return False
        finally:
            os.close(self._descriptor)
        return bool(known & _WITH_EXIT) and not 0 <= os.waitstatus_to_exitcode(status) <= 128
