"""One connection to a database, from when it is first seen until its end proves something or nothing."""

import socket
from typing import NamedTuple

from lockd_client.core.findings import CLOSED, OPEN, UNKNOWN, Sighting
from lockd_client.supervisor.processes.tree import now
from lockd_client.supervisor.sockets import evidence
from lockd_client.supervisor.sockets.descriptors import RawSocket, SocketPlace, SocketView
from lockd_client.supervisor.sockets.kernel import Unix

# The news that the work was cut short can come this long after its client has died.
NEWS_SECONDS = 0.1


class Scene(NamedTuple):
    """What a connection needs to know of its work."""

    view: SocketView
    # The work is about to be stopped, so a copy matters more than what it may disturb.
    is_stopping: bool
    may_copy: bool


class DatabaseConnection:
    client = ""
    copy: RawSocket | None = None
    # A healthy client of this server may speak last, so after a success that is not taken for a request.
    may_stay_silent = False
    # Its server is a pooler or a proxy.
    is_relay = False

    def __init__(self, inode: int, place: SocketPlace | None, server: str) -> None:
        # Zero if it was first seen when it had no process any more.
        self.inode = inode
        # None once the work has let go of it.
        self.place = place
        self.pid = place and place.pid
        self.server = server
        self.state = OPEN
        # When it was last seen open, and when its client last spoke.
        self.seen_at = self.used_at = now()
        # Its driver says that it has not had its answer. If it is abandoned too, nobody will read that.
        self.is_awaited = self.is_abandoned = False
        # Its work did not choose its own end, so its last bytes were no goodbye.
        self.is_cut_short = False
        # Its process is a program such as psql.
        self.has_client_program = place is not None and evidence.is_client(place.pid)

    @property
    def sighting(self) -> Sighting:
        return Sighting(self.client, self.server, self.state, self.seen_at, self.is_relay)

    @property
    def counts(self) -> bool:
        """A peer that has never sent a byte is no database, or has not let the client in."""
        return True

    @property
    def is_held(self) -> bool:
        """Some process still has it."""
        return self.place is not None

    @property
    def is_unanswered(self) -> bool:
        """A request is known to have been waiting, so it is unlikely to end in the next moment."""
        return self.request is not None

    @property
    def request(self) -> int | None:
        """A number for the request that awaits its answer, which is different for the next."""
        raise NotImplementedError

    def follow(self, scene: Scene) -> None:
        raise NotImplementedError

    def drop_copy(self) -> None:
        if self.copy:
            self.copy.close()
            self.copy = None

    def _conclude(self, is_proven: bool) -> None:
        self.drop_copy()
        self.state = CLOSED if is_proven else UNKNOWN

    def _client_waits(self) -> bool:
        return (
            self.has_client_program and self.place is not None and evidence.waits_for_socket(self.place.pid)
        )


class UnixConnection(DatabaseConnection):
    """Linux counts no traffic for these.

    But the server's end is visible, and lasts as long as its session.
    """

    def __init__(self, inode: int, place: SocketPlace | None, peer: int, path: str) -> None:
        super().__init__(inode, place, path)
        # Zero where the system does not say.
        self.peer = peer
        # The lookout keeps this current once the work has let go.
        self.streams: dict[int, Unix] | None = None
        self.is_relay = evidence.is_pooler_path(path)
        self._is_direct = bool(peer) and not self.is_relay
        self._was_waiting = self._is_hung_up = self._was_missed = False
        self._let_go_at: float | None = None

    @property
    def request(self) -> int | None:
        return 0 if self._was_waiting or self.is_awaited else None

    def follow(self, scene: Scene) -> None:
        if self.place and self.is_abandoned and not self._is_hung_up:
            self._hang_up(scene.view.copy(self.inode, self.place))
        if self.place and not self._is_hung_up:
            self.seen_at = self.used_at = now()
            self._was_waiting = self._client_waits()
        elif self.streams is not None:
            self._follow_server(self.streams)

    def _hang_up(self, copy: RawSocket | None) -> None:
        if copy:
            copy.shutdown(socket.SHUT_WR)
            copy.close()
            self._is_hung_up = True

    def _follow_server(self, streams: dict[int, Unix]) -> None:
        self._let_go_at = self._let_go_at or now()
        if self.peer in streams:
            self.seen_at, self._was_missed = now(), False
        # It must be missed twice, since a listing can skip an entry while others come and go.
        elif not self._was_missed:
            self._was_missed = True
        elif self._is_direct or (self.has_client_program and not self._was_waiting):
            self._conclude(is_proven=True)
        elif self.is_cut_short or self.is_awaited:
            self._conclude(is_proven=False)
        elif now() - self._let_go_at >= NEWS_SECONDS:
            self._conclude(is_proven=True)
