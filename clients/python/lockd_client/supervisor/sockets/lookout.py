"""Finds the connections that some processes make to databases, and follows each."""

import os
import time
from collections.abc import Collection, Iterator
from contextlib import suppress

from lockd_client.core.findings import CLOSED, OPEN
from lockd_client.supervisor.pace import Pace
from lockd_client.supervisor.processes.tree import now
from lockd_client.supervisor.remote.signs import RemoteSigns
from lockd_client.supervisor.sockets import evidence, kernel
from lockd_client.supervisor.sockets.connections import DatabaseConnection, Scene, UnixConnection
from lockd_client.supervisor.sockets.descriptors import SocketPlace, SocketView
from lockd_client.supervisor.sockets.evidence import Evidence, Peer
from lockd_client.supervisor.sockets.kernel import Closings, Table
from lockd_client.supervisor.sockets.tcp import TcpConnection
from lockd_shared.remote import HIDDEN

# A copy outlives the job's own socket by this much at most, unless the job has very many.
_SHORTEST_REST_SECONDS = 0.05
_UNIX_STREAMS_SECONDS = 2.0
# A rest is so many times the CPU time that a look or a check took. Together they stay under 1% of a core.
# Waking for a check costs more than the check itself.
_REST_PER_LOOK, _REST_PER_CHECK = 250, 900
_CLOSED_KEPT = 20
# Work that has been signalled and still lives after this long was not stopped by it.
_STOPPING_SECONDS = 15.0
# Well within the usual limit of open files. Past this, a connection is followed with no copy.
_MOST_COPIES = 400


class Lookout:
    """It has two ways to watch. A look reads every process's open files, and so finds new connections.

    A check costs less, and only follows the connections that are already known.
    """

    def __init__(self, view: SocketView, evidence: Evidence, inherited: Collection[int] = ()) -> None:
        """`inherited` has the inodes of sockets that were there before the work, and are not its own."""
        self.view, self.evidence = view, evidence
        self.connections: list[DatabaseConnection] = []
        self.remote = RemoteSigns()
        self.looked_at = 0.0
        self.looks = Pace(_REST_PER_LOOK, _SHORTEST_REST_SECONDS)
        self._checks = Pace(_REST_PER_CHECK, _SHORTEST_REST_SECONDS)
        # The last look failed, as when the process has no free descriptor. That proves nothing.
        self.is_blind = False
        self._inherited = inherited
        self._dismissed: set[int] = set()
        self._closings: Closings | None = None
        self._unix_streams: Collection[int] | None = None
        self._look_at = self._check_at = self._stopping_until = self._unix_streams_at = 0.0

    @property
    def looks_at(self) -> float:
        return min(self._look_at, self._check_at) if self._open() else self._look_at

    def watch(self, is_hurried: bool = False) -> None:
        if now() >= self._look_at:
            self.look()
        elif is_hurried or now() >= self._check_at:
            self.check()

    def check(self) -> None:
        if all(self.view.still_holds(each.inode, each.place) for each in self._open() if each.place):
            with suppress(OSError):
                self._follow()
        else:
            # Another of the processes may have it.
            self.look()

    def look(self, is_urgent: bool = False) -> None:
        try:
            self._look(is_urgent)
            self.is_blind = False
        except OSError:
            self.is_blind, self._look_at = True, now() + _SHORTEST_REST_SECONDS
            self.remote.note(HIDDEN, "a process that could not be looked at", os.getpid(), now())

    def _look(self, is_urgent: bool) -> None:
        began, looked_at = time.thread_time(), now()
        following = self._open()
        copies = {each.copy.fileno() for each in following if each.copy}
        held = self.view.held(copies)
        if any(each.copy and each.place and each.inode not in held for each in following):
            # A look can miss a process as its parent ends, and no healthy connection may be hung up.
            held = self.view.held(copies) | held
        for connection in following:
            connection.place = held.get(connection.inode)
        self._dismissed &= held.keys()
        fresh = held.keys() - self._dismissed - {each.inode for each in following} - set(self._inherited)
        self._dismissed.update(inode for inode in fresh if not self.view.may_connect(held[inode]))
        self.remote.note_processes(self.view.pids, self.view.hidden)
        if fresh := fresh - self._dismissed:
            self.connections += self._connections_among(fresh, held, kernel.table())
        self.looks.note(time.thread_time() - began)
        self._hear_closings()
        self.remote.follow(held, is_urgent)
        self._follow()
        self.looked_at, self._look_at = looked_at, now() + self.looks.rest_seconds

    def secure(self) -> None:
        """The processes are about to be stopped."""
        self._stopping_until = now() + _STOPPING_SECONDS
        self.look(is_urgent=True)

    def find_orphans(self, since: float) -> list[DatabaseConnection]:
        """Work that was killed between two looks may have left a connection that only its socket shows.

        It may as well be another program's, so it is waited for, and never leaves a lease stale by ending.
        """
        table, oldest = kernel.table(), kernel.orphan_seconds() - (now() - since)
        found: list[DatabaseConnection] = []
        known = {each.ends for each in self.connections if isinstance(each, TcpConnection)}
        for ends, row in table.tcp.items():
            is_young = row.state == kernel.FIN_WAIT1 or (
                row.state == kernel.FIN_WAIT2 and row.seconds_left >= oldest
            )
            is_new = is_young and not row.inode and ends not in known
            if is_new and (kind := self.evidence.peer(ends, table)).is_database:
                found.append(TcpConnection(ends, row, None, kind))
        peers = {each.peer for each in self.connections if isinstance(each, UnixConnection)}
        for inode, (path, peer) in table.unix.items():
            is_new = self._unix_streams is not None and inode not in self._unix_streams and inode not in peers
            if is_new and not peer and evidence.is_database_path(path) and not evidence.is_pooler_path(path):
                found.append(UnixConnection(0, None, inode, path))
        self.connections += found
        return found

    def note_unix_streams(self) -> None:
        """Remember which Unix sockets exist.

        They have no age, so `find_orphans` needs this to tell new ones.
        """
        if now() - self._unix_streams_at >= _UNIX_STREAMS_SECONDS:
            self._unix_streams, self._unix_streams_at = kernel.unix_streams_if_known(), now()

    def forget(self, used_before: float) -> None:
        self.connections = [
            each for each in self.connections if each.state == OPEN or each.used_at >= used_before
        ]
        self.remote.forget(used_before)

    def rest(self) -> None:
        """Nobody will look for a while, so no copy may stay."""
        for connection in self._open():
            connection.drop_copy()
        self._listen_for_closings(is_needed=False)

    def _open(self) -> list[DatabaseConnection]:
        return [each for each in self.connections if each.state == OPEN]

    def _follow(self) -> None:
        began, following = time.thread_time(), self._open()
        self._hear_closings()
        self._list_unix_streams(following)
        copies, is_stopping = sum(each.copy is not None for each in following), now() < self._stopping_until
        for connection in following:
            had_copy = connection.copy is not None
            connection.follow(Scene(self.view, is_stopping, may_copy=copies < _MOST_COPIES))
            if connection.copy and not had_copy:
                copies += 1
            elif had_copy and not connection.copy:
                copies -= 1
        if ended := [each for each in following if each.state != OPEN]:
            self._dismissed.update(each.inode for each in ended)
            closed = [each for each in self.connections if each.state == CLOSED and each.counts]
            others = [
                each
                for each in self.connections
                if each.state == OPEN or (each.state != CLOSED and each.counts)
            ]
            self.connections = [*closed[-_CLOSED_KEPT:], *others]
        has_no_copy = any(isinstance(each, TcpConnection) and not each.copy for each in self._open())
        self._listen_for_closings(has_no_copy or self.remote.awaits_answers)
        self._checks.note(time.thread_time() - began)
        self._check_at = now() + self._checks.rest_seconds

    def _hear_closings(self) -> None:
        if self._closings and (closings := self._closings.read()):
            self.remote.note_closings(closings)
            for connection in self._open():
                if isinstance(connection, TcpConnection):
                    connection.final = closings.get(connection.ends) or connection.final

    def _list_unix_streams(self, following: list[DatabaseConnection]) -> None:
        streams = None
        for connection in following:
            if isinstance(connection, UnixConnection) and (connection.is_abandoned or not connection.place):
                streams = streams or kernel.unix_streams_if_known() or {}
                connection.streams = streams

    def _listen_for_closings(self, is_needed: bool) -> None:
        if is_needed:
            self._closings = self._closings or Closings()
        elif self._closings:
            self._closings.close()
            self._closings = None

    def _connections_among(
        self, fresh: set[int], held: dict[int, SocketPlace], table: Table
    ) -> Iterator[DatabaseConnection]:
        for ends, row in table.tcp.items():
            if row.inode in fresh and row.state != kernel.SYN_SENT:
                place = held[row.inode]
                is_inside = any(each.inode in held for each in evidence.local_listeners(ends, table))
                is_open = row.state != kernel.CLOSE_WAIT
                peer = self.evidence.peer(ends, table, place.pid) if is_open and not is_inside else Peer.OTHER
                if peer in (Peer.WEB, Peer.PRESUMED):
                    self.remote.note_web_connection(row.inode, ends, place.pid, row.traffic, peer.is_database)
                if peer.is_database:
                    connection = TcpConnection(ends, row, place, peer)
                    connection.is_relay = self.evidence.is_relay(ends, table)
                    yield connection
                else:
                    self._dismissed.add(row.inode)
        for inode in fresh & table.unix.keys():
            own, place = table.unix[inode], held[inode]
            server = table.unix.get(own.peer)
            if not table.is_detailed and evidence.is_client(place.pid):
                yield UnixConnection(inode, place, 0, "a Unix socket")
            elif server and own.peer not in held and evidence.is_database_path(server.path, place.pid):
                yield UnixConnection(inode, place, own.peer, server.path)
            # The others have yet to be accepted.
            elif own.peer or own.path or not table.is_detailed:
                self._dismissed.add(inode)
        self._dismissed.update(fresh & {each.inode for rows in table.listeners.values() for each in rows})
