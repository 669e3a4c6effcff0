"""Finds the connections that a process tree makes to servers outside it."""

import os
import re
import time
from collections.abc import Collection, Iterator

from lockd_watch import Sighting, sockets, tree
from lockd_watch.connections import CLOSED, OPEN, UNKNOWN, Connection, TcpConnection, UnixConnection
from lockd_watch.sockets import Address, Place, Table
from lockd_watch.tree import now

# Over HTTP a request can outlive its connection, so these say nothing.
_WEB_PORTS = (80, 443)
_HOST_PLUMBING = re.compile(
    r"^/dev/log$|/run/(systemd|user)/|nscd|nslcd|dbus|winbind|/sss/|/\.X11-unix/|/agent\.\d+$|gpg-agent"
)
_SHORTEST_REST_SECONDS, _LONGEST_REST_SECONDS = 0.1, 2.0
# A rest is so many times the CPU time that a look took. Together they stay under 1% of a core.
_REST_PER_LOOK, _REST_PER_TABLE = 250, 600
_CLOSED_KEPT = 20
# Well within the usual limit of open files. Past this, a connection is followed as an orphan.
_MOST_COPIES = 500
_MOST_REPORTED = 1000


class Lookout:
    def __init__(self, ignored_ports: Collection[int], is_the_job: bool = False) -> None:
        """It watches this process's descendants, and with `is_the_job` this process too."""
        self._own = [os.getpid()] * is_the_job
        self._ignored_ports = {*_WEB_PORTS, *ignored_ports}
        # What the command inherited from us is its caller's.
        self._inherited = set() if is_the_job else set(sockets.held_by([os.getpid()]))
        self._dismissed: set[int] = set()
        self._open: list[Connection] = []
        self._closed: list[Connection] = []
        self._unknown: list[Connection] = []
        self._table = Table({}, {}, {})
        self._table_at: float | None = None
        self._table_due = self.next_look = 0.0

    @property
    def is_waiting(self) -> bool:
        return bool(self._open)

    def sightings(self) -> list[Sighting]:
        connections = (*self._open, *self._unknown, *self._closed)[:_MOST_REPORTED]
        return [(each.client, each.server, each.state, each.seen_at) for each in connections]

    def look(self) -> None:
        began = time.process_time()
        pids = [*self._own, *self._pids()]
        held = self._held_by(pids)
        let_go = [each for each in self._open if each.inode not in held]
        if let_go and any(map(sockets.is_hidden, pids)):
            for connection in let_go:
                connection.drop_copy()
        self._dismissed &= held.keys()
        fresh = held.keys() - self._inherited - self._dismissed - {each.inode for each in self._open}
        is_needed = bool(fresh) or any(each.needs_table for each in let_go)
        if is_needed and self._read_table(held):
            self._open += self._connections_among(fresh, held)
        for number, connection in enumerate(self._open):
            if connection.inode not in held:
                connection.follow(self._table)
            else:
                connection.still_held(held[connection.inode], may_copy=number < _MOST_COPIES)
        self._sort_out()
        self.next_look = now() + _rest(_REST_PER_LOOK * (time.process_time() - began))
        if not is_needed and now() >= self._table_due:
            # To know other programs' sockets from orphans of the job.
            self._read_table(held)

    def job_has_ended(self, was_cut_short: bool) -> None:
        held = self._held_by(self._pids())
        # A step may leave processes running, whose connections are then the run's concern.
        self._open = [each for each in self._open if each.inode not in held]
        before, before_at = self._table, self._table_at
        if before_at is not None and self._read_table(held):
            self._open += self._new_orphans(before, before_at)
        for connection in self._open:
            connection.abandon(was_cut_short)
        self.follow_abandoned()

    def hang_up(self) -> None:
        """This process is the job, and is about to die. Its servers are told so now, while it can listen."""
        held = sockets.held_by(self._own)
        for connection in self._open:
            connection.abandon(was_cut_short=True)
            if isinstance(connection, UnixConnection) and connection.inode in held:
                sockets.hang_up(held[connection.inode].descriptor)
        self.follow_abandoned()

    def follow_abandoned(self) -> list[Sighting]:
        if any(each.needs_table for each in self._open):
            self._read_table({})
        for connection in self._open:
            connection.follow(self._table)
        self._sort_out()
        return self.sightings()

    def _pids(self) -> list[int]:
        return tree.glimpse()

    def _held_by(self, pids: list[int]) -> dict[int, Place]:
        return sockets.held_by(pids)

    def _read_table(self, held: Collection[int]) -> bool:
        began = time.process_time()
        try:
            self._table, self._table_at = sockets.table(), now()
        except OSError as error:
            if not self._unknown and not self._inherited.issuperset(held):
                self._unknown.append(Connection(f"a server that this host cannot list ({error.strerror})"))
                self._unknown[0].state = UNKNOWN
            self._dismissed.update(held)
            return False
        finally:
            self._table_due = now() + _rest(_REST_PER_TABLE * (time.process_time() - began))
        return True

    def _connections_among(self, fresh: set[int], held: dict[int, Place]) -> Iterator[Connection]:
        table = self._table
        for ends, (state, inode) in table.tcp.items():
            if inode in fresh and state != sockets.SYN_SENT:
                (here, _), (there, port) = ends
                is_local = here == there or there.startswith("127.")
                is_inside = is_local and not table.listeners.get(port, set()).isdisjoint(held)
                if self._is_outgoing(ends) and not is_inside and state != sockets.CLOSE_WAIT:
                    yield TcpConnection(inode, ends, now())
                else:
                    self._dismissed.add(inode)
        for inode in fresh:
            own = table.unix.get(inode)
            server = own and table.unix.get(own.peer)
            if own and server and _may_be_database(server.path) and own.peer not in held:
                yield UnixConnection(inode, own.peer, server.path)
            # The others have yet to connect, or to be accepted.
            elif (own and (own.peer or own.path)) or sockets.is_datagram(held[inode]):
                self._dismissed.add(inode)
        self._dismissed.update(fresh & set().union(*table.listeners.values()))

    def _new_orphans(self, before: Table, before_at: float) -> Iterator[Connection]:
        """A connection younger than the last look is known only by what it leaves behind."""
        for ends, (state, inode) in self._table.tcp.items():
            is_orphan = not inode and state in (sockets.FIN_WAIT1, sockets.FIN_WAIT2)
            if is_orphan and ends not in before.tcp and self._is_outgoing(ends):
                yield TcpConnection(0, ends, before_at)
        for inode, (path, peer) in self._table.unix.items():
            if not peer and inode not in before.unix and _may_be_database(path):
                yield UnixConnection(0, inode, path)

    def _is_outgoing(self, ends: tuple[Address, Address]) -> bool:
        return ends[0][1] not in self._table.listeners and ends[1][1] not in self._ignored_ports

    def _sort_out(self) -> None:
        closed = [each for each in self._open if each.state == CLOSED]
        self._closed = [*self._closed, *closed][-_CLOSED_KEPT:]
        self._unknown += [each for each in self._open if each.state == UNKNOWN]
        self._open = [each for each in self._open if each.state == OPEN]


def _rest(seconds: float) -> float:
    return min(max(seconds, _SHORTEST_REST_SECONDS), _LONGEST_REST_SECONDS)


def _may_be_database(path: str) -> bool:
    return bool(path) and not _HOST_PLUMBING.search(path)
