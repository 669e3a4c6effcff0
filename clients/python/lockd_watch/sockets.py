"""What Linux says of sockets.

It is asked as `ss` asks. psutil gives neither a socket's inode nor a Unix socket's peer, and reads the
host's whole table again for each process.
"""

import fcntl
import os
import re
import socket
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from lockd_watch.tree import libc

ESTABLISHED, SYN_SENT, FIN_WAIT1, FIN_WAIT2, CLOSED, CLOSE_WAIT, LISTEN = 1, 2, 4, 5, 7, 8, 10
_LISTED = sum(1 << state for state in (ESTABLISHED, SYN_SENT, FIN_WAIT1, FIN_WAIT2, CLOSE_WAIT, LISTEN))
_NETLINK_SOCK_DIAG, _BY_FAMILY, _DUMP_REQUEST = 4, 20, 0x301
_ERROR, _DONE = 2, 3
_SHOW_NAME_AND_PEER, _NAME, _PEER = 5, 0, 2
_PIDFD_OPEN, _PIDFD_GETFD = 434, 438
_MAPPED_IPV4 = bytes(10) + b"\xff\xff"
_DELAYED_ACK_MS = 250

Address = tuple[str, int]


class Tcp(NamedTuple):
    state: int
    # Zero once no process has it open.
    inode: int


class Unix(NamedTuple):
    # A server's end has its listener's path.
    path: str
    # Zero until the server accepts, and once the other end has closed.
    peer: int


class Table(NamedTuple):
    # By local and remote address.
    tcp: dict[tuple[Address, Address], Tcp]
    # The inodes that listen on each port.
    listeners: dict[int, set[int]]
    # Connected streams, by inode.
    unix: dict[int, Unix]


class Place(NamedTuple):
    pid: int
    descriptor: int
    # It is in an epoll set.
    is_polled: bool


class Traffic(NamedTuple):
    state: int
    # If the peer has answered before, but not what was sent last: how long ago that was.
    unanswered_seconds: float | None


def table() -> Table:
    found = Table({}, {}, {})
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        for family in (socket.AF_INET, socket.AF_INET6):
            for row in _dump(kernel, struct.pack("=BBxxI48x", family, socket.IPPROTO_TCP, _LISTED)):
                state, local_port, remote_port, local, remote = struct.unpack_from("!xBxxHH16s16s", row)
                (inode,) = struct.unpack_from("=I", row, 68)
                if state == LISTEN:
                    found.listeners.setdefault(local_port, set()).add(inode)
                else:
                    ends = (_host(family, local), local_port), (_host(family, remote), remote_port)
                    found.tcp[ends] = Tcp(state, inode)
        request = struct.pack("=BxxxI4xI8x", socket.AF_UNIX, 1 << ESTABLISHED, _SHOW_NAME_AND_PEER)
        for row in _dump(kernel, request):
            kind, inode = struct.unpack_from("=xBxxI", row)
            if kind == socket.SOCK_STREAM:
                details = dict(_attributes(row[16:]))
                path = details.get(_NAME, b"").rstrip(b"\0").replace(b"\0", b"@").decode(errors="replace")
                found.unix[inode] = Unix(path, *struct.unpack("=I", details.get(_PEER, bytes(4))))
    return found


def held_by(pids: Iterable[int]) -> dict[int, Place]:
    """Return, by inode, the sockets that these processes have open."""
    held = {}
    polled: set[int] = set()
    for pid in pids:
        for descriptor, target in _open_files(pid):
            if target.startswith("socket:["):
                held[int(target[8:-1])] = (pid, int(descriptor))
            elif target == "anon_inode:[eventpoll]":
                with suppress(OSError), open(f"/proc/{pid}/fdinfo/{descriptor}") as details:
                    polled.update(int(inode, 16) for inode in re.findall(r" ino:(\w+)", details.read()))
    return {inode: Place(*where, inode in polled) for inode, where in held.items()}


def is_hidden(pid: int) -> bool:
    """Return whether it lives, but its open files are not ours to see, as under sudo."""
    try:
        os.readlink(f"/proc/{pid}/exe")
    except OSError as error:
        return isinstance(error, PermissionError)
    return False


def is_datagram(place: Place) -> bool:
    with suppress(OSError):
        protocol = os.getxattr(f"/proc/{place.pid}/fd/{place.descriptor}", "system.sockprotoname")
        return not protocol.startswith((b"TCP", b"UNIX"))
    return False


def copy_of(inode: int, place: Place) -> socket.socket | None:
    """Open another process's socket here too, if the system allows. Both then share its flags."""
    if place.pid == os.getpid():
        copied = libc.fcntl(place.descriptor, fcntl.F_DUPFD_CLOEXEC, 0)
    elif (process := libc.syscall(_PIDFD_OPEN, place.pid, 0)) >= 0:
        copied = libc.syscall(_PIDFD_GETFD, process, place.descriptor, 0)
        os.close(process)
    else:
        return None
    if copied >= 0:
        if os.fstat(copied).st_ino == inode:
            return socket.socket(fileno=copied)
        os.close(copied)
    return None


def hang_up(descriptor: int) -> None:
    with suppress(OSError), socket.socket(fileno=os.dup(descriptor)) as link:
        link.shutdown(socket.SHUT_WR)


def traffic(link: socket.socket) -> Traffic:
    info = link.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 136)
    state, unacked, sent_ms, received_ms, acked_ms, received = struct.unpack("=B23xI16xI4xII68xQ", info)
    # These times are as coarse as 10 ms. Within one tick, an answer would have carried the ACK.
    is_acked_alone = unacked or 0 < sent_ms - acked_ms <= _DELAYED_ACK_MS
    sent_last = sent_ms < received_ms or (sent_ms == received_ms and is_acked_alone)
    return Traffic(state, sent_ms / 1000 if received and sent_last else None)


def _open_files(pid: int) -> Iterator[tuple[str, str]]:
    with suppress(OSError):
        folder = os.open(f"/proc/{pid}/fd", os.O_RDONLY)
        try:
            for descriptor in os.listdir(folder):
                with suppress(OSError):
                    yield descriptor, os.readlink(descriptor, dir_fd=folder)
        finally:
            os.close(folder)


def _dump(kernel: socket.socket, request: bytes) -> Iterator[bytes]:
    kernel.send(struct.pack("=IHH8x", 16 + len(request), _BY_FAMILY, _DUMP_REQUEST) + request)
    while True:
        batch, at = kernel.recv(1 << 16), 0
        while at < len(batch):
            length, kind, error = struct.unpack_from("=IH10xi", batch, at)
            if kind in (_ERROR, _DONE):
                # A host without IPv6 has no table for it.
                if error and request[0] != socket.AF_INET6:
                    raise OSError(-error, os.strerror(-error))
                return
            yield batch[at + 16 : at + length]
            at += _aligned(length)


def _attributes(packed: bytes) -> Iterator[tuple[int, bytes]]:
    while packed:
        length, kind = struct.unpack_from("=HH", packed)
        yield kind, packed[4:length]
        packed = packed[_aligned(length) :]


def _aligned(length: int) -> int:
    return length + -length % 4


def _host(family: int, packed: bytes) -> str:
    if family == socket.AF_INET6 and not packed.startswith(_MAPPED_IPV4):
        return f"[{socket.inet_ntop(family, packed)}]"
    return socket.inet_ntoa(packed[:4] if family == socket.AF_INET else packed[12:])
