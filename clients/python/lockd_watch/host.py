"""Questions about any of the host's processes, whoever its parent is."""

import os
from contextlib import suppress

import psutil


def is_at_work(program: psutil.Process) -> bool:
    try:
        # A zombie's other threads keep its connections open.
        is_spent = program.status() == psutil.STATUS_ZOMBIE and program.num_threads() == 1
        if is_spent or not program.is_running():
            return False
        # multiprocessing and joblib keep it for as long as its own parent lives.
        return ".resource_tracker import main" not in " ".join(program.cmdline())
    except (psutil.ZombieProcess, psutil.AccessDenied):
        return True
    except psutil.NoSuchProcess:
        return False


def is_idle_forkserver(child: psutil.Process) -> bool:
    """multiprocessing keeps that too. Ask only of a direct child, since its forks have its command line."""
    with suppress(psutil.Error):
        return "forkserver" in " ".join(child.cmdline()) and not child.children()
    return False


def with_in_environment(text: str) -> list[int]:
    """Return the host's processes that were started with it, wherever in the tree they are now."""
    return [pid for pid in psutil.pids() if text.encode() in _read(pid, "environ")]


def any_of_group_is_dying() -> bool:
    """Return whether one has yet to act on a signal, or has lost its memory but perhaps not its sockets."""
    for pid in psutil.pids():
        with suppress(OSError):
            if os.getpgid(pid) == os.getpgrp() and (lines := _read(pid, "status").splitlines()):
                status = dict(line.split(b":", 1) for line in lines)
                is_told = int(status[b"ShdPnd"], 16) & ~int(status[b"SigBlk"], 16)
                if status[b"State"].split()[0] not in b"ZT" and (is_told or b"VmSize" not in status):
                    return True
    return False


def _read(pid: int, about: str) -> bytes:
    with suppress(OSError), open(f"/proc/{pid}/{about}", "rb") as file:
        return file.read()
    return b""
