"""The descendants of this process, or of another root."""

import ctypes
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import psutil

_PR_SET_CHILD_SUBREAPER = 36
_PIDFD_OPEN = 434


@cache
def libc() -> ctypes.CDLL:
    """Not loaded on import, since Windows has none."""
    return ctypes.CDLL(None)


def now() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def adopt_orphans(from_now_on: bool = True) -> bool:
    return bool(libc().prctl(_PR_SET_CHILD_SUBREAPER, int(from_now_on), 0, 0, 0) == 0)


def open_process(pid: int) -> int:
    """Return a descriptor for it. Not every build of Python has os.pidfd_open."""
    if (descriptor := int(libc().syscall(_PIDFD_OPEN, pid, 0))) < 0:
        raise OSError(f"cannot open process {pid}")
    return descriptor


def descendants(root: int | None = None) -> "list[psutil.Process]":
    """Return them all, each parent before its children."""
    # Imported late: most commands are never signalled and leave nothing behind.
    import psutil

    try:
        return psutil.Process(root).children(recursive=True)
    except psutil.NoSuchProcess:
        return []


def glimpse(root: int | None = None) -> list[int]:
    """Return the descendants' ids cheaply. One may be missed while others are ending."""
    if not lists_children():
        return [process.pid for process in descendants(root)]
    pids = [root or os.getpid()]
    for pid in pids:
        for thread in threads(pid):
            pids += children(pid, thread)
    return pids[1:]


def ancestors() -> Iterator[int]:
    """Yield those of this process, from its parent up."""
    pid = os.getppid()
    while pid:
        yield pid
        pid = int(fields[1]) if (fields := stat(pid)) else 0


def children(pid: int, thread: int) -> list[int]:
    """Return those that this thread started."""
    return list(map(int, read(pid, f"task/{thread}/children").split()))


def read(pid: int, about: str) -> bytes:
    """Return one of a process's files in /proc, or nothing if it has gone or is not ours to see."""
    with suppress(OSError), open(f"/proc/{pid}/{about}", "rb", 0) as file:
        return file.read() or b""
    return b""


def name(pid: int) -> str:
    return os.fsdecode(read(pid, "comm").rstrip())


def stat(pid: int, about: str = "stat") -> list[bytes]:
    """Return the fields that follow its name, from its state on."""
    return read(pid, about).rpartition(b") ")[2].split()


@cache
def lists_children() -> bool:
    return os.access("/proc/thread-self/children", os.R_OK)


def collect_adopted() -> None:
    """Reap the orphans that we have adopted, since a zombie still seems alive to `kill -0`.

    Only processes that we cannot have started are reaped, so no exit code is taken from code that awaits it.
    """
    for pid in glimpse():
        with suppress(OSError):
            if os.getsid(pid) not in (pid, os.getsid(0)):
                os.waitpid(pid, os.WNOHANG)


def threads(pid: int) -> list[int]:
    try:
        return list(map(int, os.listdir(f"/proc/{pid}/task")))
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
