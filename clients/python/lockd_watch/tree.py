"""The descendants of this process, or of another root."""

import ctypes
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import psutil

_PR_SET_CHILD_SUBREAPER = 36
NEVER = float("inf")
libc = ctypes.CDLL(None)


def now() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def adopt_orphans(from_now_on: bool = True) -> bool:
    return bool(libc.prctl(_PR_SET_CHILD_SUBREAPER, int(from_now_on), 0, 0, 0) == 0)


def descendants(root: int | None = None) -> "list[psutil.Process]":
    """Return them all, each parent before its children."""
    # Imported late: most commands are never signalled and leave nothing behind.
    import psutil

    try:
        return psutil.Process(root).children(recursive=True)
    except psutil.NoSuchProcess:
        return []


def glimpse(root: int | None = None) -> list[int]:
    """Return their ids without reading every process of the host. One may be missed while others end."""
    own = os.getpid()
    if not os.access(f"/proc/{own}/task/{own}/children", os.R_OK):
        return [process.pid for process in descendants(root)]
    pids = [root or own]
    for pid in pids:
        for thread in threads(pid):
            with suppress(OSError), open(f"/proc/{pid}/task/{thread}/children", "rb", 0) as children:
                pids += map(int, children.read().split())
    return pids[1:]


def collect_adopted() -> None:
    """A zombie seems alive to `kill -0`. Take only what we cannot have started, and so nobody waits for."""
    for pid in glimpse():
        with suppress(OSError):
            if os.getsid(pid) not in (pid, os.getsid(0)):
                os.waitpid(pid, os.WNOHANG)


def threads(pid: int) -> list[str]:
    try:
        return os.listdir(f"/proc/{pid}/task")
    except OSError:
        return []


def signal_all(processes: "Iterable[psutil.Process]", number: int) -> None:
    for process in processes:
        # It may have just ended, or belong to another user.
        with suppress(Exception):
            process.send_signal(number)


def names(processes: "Iterable[psutil.Process]") -> list[str]:
    found = []
    for process in processes:
        with suppress(Exception):
            found.append(f"{process.name()} (pid {process.pid})")
    return found
