"""The sockets that processes have open, and copies of them."""

import fcntl
import os
import re
import socket
import struct
import termios

# Not `socket.socket`, which gevent replaces with one that waits, and makes the job's own socket non-blocking.
from _socket import socket as RawSocket
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from lockd_client.supervisor.processes import tree

__all__ = ["RawSocket", "SocketPlace", "SocketView", "adopted", "open_files", "unread_bytes"]

_PIDFD_GETFD = 438


class SocketPlace(NamedTuple):
    pid: int
    descriptor: int
    # It is in an epoll set.
    is_polled: bool


class SocketView:
    """What we can see of some processes' sockets."""

    def __init__(self, pids: Callable[[], list[int]]) -> None:
        self._pids = pids
        # At the last look: all of them, and those whose open files are not ours to see, as under sudo.
        self.pids: list[int] = []
        self.hidden: list[int] = []

    def held(self, copies: set[int]) -> dict[int, SocketPlace]:
        """Return their sockets by inode. `copies` are descriptors of ours, which do not count."""
        held, hidden, own = {}, [], os.getpid()
        polled: set[int] = set()
        self.pids = self._pids()
        for pid in self.pids:
            try:
                files = list(open_files(pid))
            except PermissionError:
                hidden.append(pid)
                continue
            for descriptor, target in files:
                if target.startswith("socket:[") and not (pid == own and descriptor in copies):
                    held[int(target[8:-1])] = (pid, descriptor)
                elif target == "anon_inode:[eventpoll]":
                    watched = re.findall(rb" ino:(\w+)", tree.read(pid, f"fdinfo/{descriptor}"))
                    polled.update(int(inode, 16) for inode in watched)
        # A process that is ending looks hidden too, and has no program.
        self.hidden = [pid for pid in hidden if tree.read(pid, "cmdline")]
        return {inode: SocketPlace(*where, inode in polled) for inode, where in held.items()}

    def still_holds(self, inode: int, place: SocketPlace) -> bool:
        """False says only that a look is needed."""
        with suppress(OSError):
            return os.readlink(f"/proc/{place.pid}/fd/{place.descriptor}") == f"socket:[{inode}]"
        return False

    def copy(self, inode: int, place: SocketPlace) -> RawSocket | None:
        """Open the socket here too, if the system allows."""
        if not self.still_holds(inode, place):
            return None
        try:
            copied = os.dup(place.descriptor) if place.pid == os.getpid() else _copy_from(place)
        except OSError:
            return None
        if os.fstat(copied).st_ino == inode:
            return adopted(copied)
        os.close(copied)
        return None

    def may_connect(self, place: SocketPlace) -> bool:
        """Return False for a socket that is neither TCP nor Unix."""
        with suppress(OSError):
            protocol = os.getxattr(f"/proc/{place.pid}/fd/{place.descriptor}", "system.sockprotoname")
            return protocol.startswith((b"TCP", b"UNIX"))
        return True


def adopted(descriptor: int) -> RawSocket:
    """Wrap a copied descriptor without changing its flags, which it shares with the job's own socket.

    Python leaves the flags alone if it is told that the socket is already non-blocking.
    """
    return RawSocket(-1, socket.SOCK_STREAM | socket.SOCK_NONBLOCK, 0, descriptor)


def unread_bytes(copy: RawSocket) -> int:
    count: int = struct.unpack("i", fcntl.ioctl(copy.fileno(), termios.FIONREAD, bytes(4)))[0]
    return count


def open_files(pid: int) -> Iterator[tuple[int, str]]:
    """Yield each descriptor and what it is. Raise PermissionError if they are not ours to see."""
    try:
        files = list(_files_in(f"/proc/{pid}/fd"))
    except PermissionError:
        if tree.stat(pid)[:1] != [b"Z"]:
            raise
        files = []
    yield from files
    # Once the main thread has ended, only the others list the process's files.
    if not files and (threads := tree.threads(pid)[1:]):
        yield from _files_in(f"/proc/{pid}/task/{threads[-1]}/fd")


def _copy_from(place: SocketPlace) -> int:
    process = tree.open_process(place.pid)
    copied = int(tree.libc().syscall(_PIDFD_GETFD, process, place.descriptor, 0))
    os.close(process)
    if copied < 0:
        raise PermissionError(f"cannot copy a socket of process {place.pid}")
    return copied


def _files_in(path: str) -> Iterator[tuple[int, str]]:
    with suppress(FileNotFoundError, ProcessLookupError):
        folder = os.open(path, os.O_RDONLY)
        try:
            for descriptor in os.listdir(folder):
                with suppress(FileNotFoundError, ProcessLookupError):
                    yield int(descriptor), os.readlink(descriptor, dir_fd=folder)
        finally:
            os.close(folder)
