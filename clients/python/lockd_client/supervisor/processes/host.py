"""Questions about any of the host's processes, whoever its parent is."""

import os
from contextlib import suppress

import psutil

from lockd_client.supervisor.processes import tree

# Processes that never count as work. multiprocessing and joblib keep the first for as long as its parent
# lives. The second is our own supervisor.
_HELPERS = (".resource_tracker import main", "lockd_client.supervisor.attached.supervisor_process")


def is_at_work(program: psutil.Process) -> bool:
    try:
        # A zombie's other threads keep its connections open.
        is_spent = program.status() == psutil.STATUS_ZOMBIE and program.num_threads() == 1
        if is_spent or not program.is_running():
            return False
        command = " ".join(program.cmdline())
        return not (any(helper in command for helper in _HELPERS) or _is_idle_forkserver(program, command))
    except (psutil.ZombieProcess, psutil.AccessDenied, OSError):
        return True
    except psutil.NoSuchProcess:
        return False


def started_at(pid: int) -> float:
    """Return the latest moment, on the clock since boot, at which it can have started."""
    fields = tree.stat(pid)
    return (int(fields[19]) + 1) / os.sysconf("SC_CLK_TCK") if fields else 0


def with_in_environment(text: str) -> list[int]:
    """Return the host's processes that were started with it, wherever in the tree they are now."""
    return [pid for pid in psutil.pids() if text.encode() in tree.read(pid, "environ")]


def orphans_of_group(since: float) -> list[int]:
    """Return what a shell has left in the background: those of our process group with no parent in it."""
    group, own_command = _group(), tree.read(os.getpid(), "cmdline")

    def is_orphan(pid: int) -> bool:
        parent = int(fields[1]) if (fields := tree.stat(pid)) else 0
        # A container's first process adopts orphans, and may be in our group. It may also start more of us.
        return parent not in group or (parent == 1 and tree.read(pid, "cmdline") != own_command)

    return [pid for pid in group - {os.getpid()} if started_at(pid) > since and is_orphan(pid)]


def any_of_group_is_dying() -> bool:
    """Return whether one has yet to act on a signal, or has lost its memory but perhaps not its sockets."""
    for pid in _group():
        if lines := tree.read(pid, "status").splitlines():
            status = dict(line.split(b":", 1) for line in lines)
            is_told = int(status[b"ShdPnd"], 16) & ~int(status[b"SigBlk"], 16)
            if status[b"State"].split()[0] not in b"ZT" and (is_told or b"VmSize" not in status):
                return True
    return False


def _group() -> set[int]:
    found, own = set(), os.getpgrp()
    for pid in psutil.pids():
        with suppress(OSError):
            if os.getpgid(pid) == own:
                found.add(pid)
    return found


def _is_idle_forkserver(program: psutil.Process, command: str) -> bool:
    """A fork server's workers have the same command line, so the server is the one whose parent's differs."""
    if "multiprocessing.forkserver" not in command or program.children():
        return False
    parent = program.parent()
    return parent is not None and parent.cmdline() != program.cmdline()
