"""One connection of a job, followed until its server hangs up. A database does so only between statements."""

import socket
from contextlib import suppress
from pathlib import Path

from lockd_watch import sockets
from lockd_watch.sockets import Address, Place, Table
from lockd_watch.tree import now

OPEN, CLOSED, UNKNOWN = "open", "closed", "unknown"

# A server that has not acknowledged a FIN by then is out of reach.
_ACKNOWLEDGE_SECONDS = 5.0
# A younger request may be a goodbye, to which the server's answer is to hang up.
_GOODBYE_SECONDS = 1.0
# Hanging up this soon after us, without answering, is what a pooler or a proxy does.
_PROMPT_SECONDS = 0.5
# ssh, Redis, AMQP, Kafka and SQL Server do so too, and have then dropped the request.
_DROPS_REQUESTS = {22, 6379, 5671, 5672, 9092, 9093, 9094, 1433}
# Past this it is a result set, whose statement the server gives up when it cannot send.
_MOST_DRAINED_BYTES = 1 << 20
_LONGEST_ORPHAN_SECONDS = 60
_KEEPALIVE = {socket.TCP_KEEPIDLE: 10, socket.TCP_KEEPINTVL: 5, socket.TCP_KEEPCNT: 6}


class Connection:
    # Zero if it was first seen as an orphan.
    inode = 0
    client = ""

    def __init__(self, server: str) -> None:
        self.server = server
        self.state = OPEN
        self.seen_at = now()
        self._missed_at = 0.0

    @property
    def needs_table(self) -> bool:
        """Whether `follow` reads the table."""
        return True

    def still_held(self, place: Place, may_copy: bool) -> None:
        self.seen_at = now()

    def follow(self, table: Table) -> None:
        """Call this at each look once the job has let go of it."""

    def abandon(self, was_cut_short: bool) -> None:
        """The job has let go of it for good."""

    def drop_copy(self) -> None:
        """A process that we cannot look into may have it, so it is not ours to hang up."""

    def _is_surely_gone(self) -> bool:
        """It must be missed twice, since a listing can skip an entry while others come and go."""
        was_missed, self._missed_at = self._missed_at > self.seen_at, now()
        return was_missed


class UnixConnection(Connection):
    def __init__(self, inode: int, peer: int, path: str) -> None:
        super().__init__(path)
        self.inode, self._peer = inode, peer

    def follow(self, table: Table) -> None:
        if self._peer in table.unix:
            self.seen_at = now()
        elif self._is_surely_gone():
            self.state = CLOSED


class TcpConnection(Connection):
    """Once a socket has no process, the kernel drops it after a minute, or at any notice from the server.

    So where the system allows, we keep a copy, and once the job has let go, read it to its end.
    """

    def __init__(self, inode: int, ends: tuple[Address, Address], held_at: float) -> None:
        super().__init__("{}:{}".format(*ends[1]))
        self.inode, self.ends = inode, ends
        # An orphan may be another program's. With no address, it is not enough for lockd to end a session.
        self.client = f"{ends[0][0] if inode else ''}:{ends[0][1]}"
        self._held_at = held_at
        self._copy: socket.socket | None = None
        self._is_abandoned = self._is_unanswered = self._is_peer_silent = False
        self._hung_up_at: float | None = None
        self._drained = 0

    @property
    def needs_table(self) -> bool:
        return self._copy is None

    def still_held(self, place: Place, may_copy: bool) -> None:
        self._held_at = self.seen_at = now()
        # A copy would keep it in the job's epoll set after the job had closed it.
        if may_copy and not place.is_polled:
            self._copy = self._copy or sockets.copy_of(self.inode, place)
        else:
            self.drop_copy()

    def abandon(self, was_cut_short: bool) -> None:
        was_abandoned, self._is_abandoned = self._is_abandoned, True
        if (
            not was_abandoned
            and self._copy
            and (age := sockets.traffic(self._copy).unanswered_seconds) is not None
        ):
            self._is_unanswered = was_cut_short or age >= _GOODBYE_SECONDS

    def follow(self, table: Table) -> None:
        if self._copy is None:
            self._follow_orphan(table)
        elif self._is_abandoned or self._is_surely_gone():
            self.abandon(was_cut_short=False)
            self._read_to_end(self._copy)

    def drop_copy(self) -> None:
        if self._copy and not self._is_abandoned:
            self._conclude(OPEN)

    def _read_to_end(self, copy: socket.socket) -> None:
        try:
            self._hang_up(copy)
            while self._drained < _MOST_DRAINED_BYTES and (data := copy.recv(1 << 16, socket.MSG_DONTWAIT)):
                self._drained += len(data)
        except BlockingIOError:
            self.seen_at = now()
            return
        except ConnectionError:
            pass
        except OSError:
            self._conclude(UNKNOWN)
            return
        is_prompt = self._hung_up_at is not None and self.seen_at - self._hung_up_at < _PROMPT_SECONDS
        is_suspect = is_prompt and self._is_unanswered and not self._drained
        self._conclude(UNKNOWN if is_suspect and self.ends[1][1] not in _DROPS_REQUESTS else CLOSED)

    def _hang_up(self, copy: socket.socket) -> None:
        state, age = sockets.traffic(copy)
        may_be_goodbye = self._is_unanswered and age is not None and age < _GOODBYE_SECONDS
        if self._hung_up_at is None and state == sockets.ESTABLISHED and not may_be_goodbye:
            self._hung_up_at = now()
            # A server whose host has died would otherwise be awaited for ever.
            copy.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            for option, value in _KEEPALIVE.items():
                copy.setsockopt(socket.IPPROTO_TCP, option, value)
            with suppress(OSError):
                copy.shutdown(socket.SHUT_WR)

    def _follow_orphan(self, table: Table) -> None:
        row = table.tcp.get(self.ends)
        if row and row.inode in (0, self.inode) and row.state != sockets.CLOSE_WAIT:
            self.seen_at = now()
            self._held_at = now() if row.inode else self._held_at
            self._is_peer_silent = (
                row.state == sockets.FIN_WAIT1 and now() - self._held_at > _ACKNOWLEDGE_SECONDS
            )
        elif self._is_surely_gone():
            has_timed_out = self._is_peer_silent or now() - self._held_at >= _orphan_seconds()
            self.state = UNKNOWN if has_timed_out else CLOSED

    def _conclude(self, state: str) -> None:
        assert self._copy
        self._copy.close()
        self._copy, self.state = None, state


def _orphan_seconds() -> float:
    with suppress(OSError):
        return int(Path("/proc/sys/net/ipv4/tcp_fin_timeout").read_text())
    return _LONGEST_ORPHAN_SECONDS
