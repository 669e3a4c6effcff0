"""What a supervisor has found of its work, as it tells lockd."""

from collections.abc import Sequence
from typing import Any, NamedTuple

# A supervisor is watching it, and will see it end.
OPEN = "open"
# There is proof that no statement runs on it.
CLOSED = "closed"
# A statement may run on it, and the supervisor will not see that end.
UNKNOWN = "unknown"

_MOST_CONNECTIONS = 1000


class Sighting(NamedTuple):
    # ADDRESS:PORT. Over a Unix socket, the client is empty and the server is a path.
    client: str
    server: str
    state: str
    # When it was last seen open, on the clock since boot.
    seen_at: float
    is_relay: bool = False


class RemoteWork(NamedTuple):
    """A sign that the work may go on elsewhere. The proto explains the fields."""

    kind: str
    place: str
    was_abandoned: bool = False


class Findings(NamedTuple):
    # The programs that may still be writing. lockd knows of them only from this report.
    programs: Sequence[str] = ()
    connections: Sequence[Sighting] = ()
    remote: Sequence[RemoteWork] = ()
    # The work was signalled, stopped or timed out from outside.
    is_interrupted: bool = False

    @classmethod
    def unpacked(cls, packed: tuple[Any, ...]) -> "Findings":
        programs, connections, remote, is_interrupted = packed
        return cls(
            programs, [*map(Sighting._make, connections)], [*map(RemoteWork._make, remote)], is_interrupted
        )

    def packed(self) -> tuple[Any, ...]:
        """Return it in the plain types that the watchdog can send."""
        return self.programs, [*map(tuple, self.connections)], [*map(tuple, self.remote)], self.is_interrupted

    @property
    def is_watched(self) -> bool:
        """Something is outstanding that the supervisor will see end."""
        return bool(self.programs) or any(each.state == OPEN for each in self.connections)

    @property
    def is_clear(self) -> bool:
        may_go_on = any(self.is_interrupted or each.was_abandoned for each in self.remote)
        return not (self.programs or may_go_on) and all(each.state == CLOSED for each in self.connections)

    @property
    def gist(self) -> set[object]:
        """What was found, without the times, so that two findings can be compared."""
        connections = ((each.client, each.server, each.state) for each in self.connections)
        return {*self.programs, *self.remote, *connections}

    def servers(self, state: str) -> str:
        return ", ".join(dict.fromkeys(each.server for each in self.connections if each.state == state))

    def unwatched(self) -> "Findings":
        """Return these findings with each open connection as unknown, since nobody will follow it now."""
        connections = [
            each._replace(state=UNKNOWN) if each.state == OPEN else each for each in self.connections
        ]
        return self._replace(connections=connections)

    def reported(self, now: float, are_shared: bool, is_summary: bool) -> list[dict[str, object]]:
        """Return the connections as lockd takes them. A summary has one for each server and state."""
        connections = self.connections
        if is_summary or len(connections) > _MOST_CONNECTIONS:
            latest = sorted(connections, key=lambda each: each.seen_at)
            summary = {(each.server, each.state): each._replace(client=":0") for each in latest}
            connections = list(summary.values())
        return [
            {
                "client": client,
                "server": server,
                "state": state,
                "unseen_seconds": max(0.0, now - seen_at),
                "reported": now,
                "shared": are_shared,
                "relay": is_relay,
            }
            for client, server, state, seen_at, is_relay in connections
        ]


NOTHING_FOUND = Findings()
