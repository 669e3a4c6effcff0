"""Which of a lookout's connections and signs are one piece of work's, and how they stand for it."""

from collections.abc import Iterable

from lockd_client.core.findings import CLOSED, OPEN, UNKNOWN, Findings, RemoteWork, Sighting
from lockd_client.supervisor.processes.tree import now
from lockd_client.supervisor.remote.signs import RemoteSign
from lockd_client.supervisor.sockets.connections import NEWS_SECONDS, DatabaseConnection
from lockd_client.supervisor.sockets.lookout import Lookout
from lockd_shared.remote import CLIENT, LAUNCHER


class ConnectionWatch:
    """Once the work has ended, a connection that a process still has matters only until it is answered."""

    def __init__(self, lookout: Lookout) -> None:
        self.lookout = lookout
        # If not, a connection that outlives the work in some other process is somebody else's concern.
        self.counts_held = True
        # The connections that the work has finished with, each with the request that was waiting then.
        self._left: dict[DatabaseConnection, int | None] = {}
        self._answered: set[DatabaseConnection] = set()
        self._has_ended = self._has_sought_orphans = False
        # We looked just before we stopped it, so it can have no connection that we missed.
        self._was_seen_last = False
        self._has_failed = False
        self._cut_short_at: float | None = None
        # The work was cut short only by its own time-out, on a call that was not to a known warehouse.
        self.has_only_given_up = False

    @property
    def looks_at(self) -> float:
        return self.lookout.looks_at

    def watch(self, is_cut_short: bool, is_hurried: bool = False) -> None:
        self._note(is_cut_short)
        self.lookout.watch(is_hurried)
        self._note(is_cut_short)

    def secure(self) -> None:
        self.lookout.secure()
        self._was_seen_last |= self._cut_short_at is None
        self._note(is_cut_short=False)

    def leave_connections(self, connections: Iterable[DatabaseConnection], is_cut_short: bool) -> None:
        """The work will send no more on these."""
        for connection in connections:
            if connection not in self._left:
                self._left[connection] = connection.request
                is_idle = connection.request is None or (connection.may_stay_silent and not is_cut_short)
                # If no process is seen to have it, it may belong to one that is dying. It may then look idle
                # only because a notice from the server passed for an answer.
                is_held = connection.is_held and (connection.place is not None or not is_cut_short)
                if connection.state == OPEN and is_held and is_idle:
                    self._answered.add(connection)

    def let_go(self, has_failed: bool, is_cut_short: bool) -> None:
        """Call this just after a look."""
        self.leave_connections(
            (each for each in self._own() if self.counts_held or not each.is_held),
            is_cut_short and not self.has_only_given_up,
        )
        self._has_ended, self._has_failed = True, has_failed
        self._note(is_cut_short)

    def connections(self) -> list[DatabaseConnection]:
        """Return those that may yet matter."""
        in_use = () if self._has_ended else (each for each in self._own() if each not in self._left)
        return [*in_use, *(each for each in self._left if each not in self._answered)]

    def findings(self) -> Findings:
        for connection, request in self._left.items():
            if connection.state == OPEN and connection.is_held and connection.request != request:
                self._answered.add(connection)
        sightings = [self._sighting(each) for each in self.connections() if each.counts]
        sightings += [each.sighting._replace(state=CLOSED) for each in self._answered if each.counts]
        is_interrupted = self._cut_short_at is not None and not self.has_only_given_up
        remote = {found for sign in self._own_signs() if (found := self._remote_work(sign, is_interrupted))}
        return Findings(self._program_names(), sightings, sorted(remote), is_interrupted)

    def _remote_work(self, sign: RemoteSign, is_interrupted: bool) -> RemoteWork | None:
        if sign.kind in (LAUNCHER, CLIENT):
            return RemoteWork(sign.kind, sign.place, sign.was_abandoned)
        # The others count only while they last, or if they did when the work was cut short.
        horizon = (self._cut_short_at or now()) - self.lookout.looks.rest_seconds - 2 * NEWS_SECONDS
        is_current = sign.seen_at >= max(horizon, sign.since)
        if is_current and (is_interrupted or not sign.was_abandoned):
            return RemoteWork(sign.kind, sign.place, was_abandoned=False)
        return RemoteWork(sign.kind, sign.place, was_abandoned=True) if sign.was_abandoned else None

    def _sighting(self, connection: DatabaseConnection) -> Sighting:
        is_excused = connection.may_stay_silent and not (self._has_failed or self._cut_short_at)
        if connection.state == UNKNOWN and is_excused:
            return connection.sighting._replace(state=CLOSED)
        return connection.sighting

    def _program_names(self) -> list[str]:
        return []

    def _own(self) -> list[DatabaseConnection]:
        return self.lookout.connections

    def _may_have_orphans(self) -> bool:
        return not self._was_seen_last

    def _own_signs(self) -> list[RemoteSign]:
        return self.lookout.remote.signs

    def _note(self, is_cut_short: bool) -> None:
        if not is_cut_short:
            self.lookout.note_unix_streams()
            return
        self._cut_short_at = self._cut_short_at or now()
        if (
            self._has_ended
            and self._may_have_orphans()
            and not (self._has_sought_orphans or self.lookout.is_blind)
        ):
            self._has_sought_orphans = True
            since = self._cut_short_at - self.lookout.looks.rest_seconds - NEWS_SECONDS
            self.leave_connections(self.lookout.find_orphans(since), is_cut_short)
        for connection in self.connections():
            connection.is_cut_short = True
