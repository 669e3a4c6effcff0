"""A run's connections, as its supervisors report them."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any, NamedTuple

from lockd.rules import bounds
from lockd.rules.errors import Invalid
from lockd.rules.state.model import Run
from lockd.rules.state.settlement import HOLDER, Connection, ConnectionState
from lockd.rules.state.sparse import revised
from lockd.rules.state.transaction import Transaction
from lockd.rules.text import identifiers, notes

# A server may begin its session a little after the client has seen the connection.
_ACCEPT_SECONDS = 1.0
_CLOSED_KEPT = 20
_PRECEDENCE = (ConnectionState.CLOSED, ConnectionState.UNKNOWN, ConnectionState.OPEN)
_ANY_PORT = ":0"
_OTHER_SERVERS = "other servers"
# No supervisor has this id, since an id has no control characters.
_ANY_STEP = "\t"


class Sighting(NamedTuple):
    client: str
    server: str
    state: ConnectionState
    unseen_seconds: float
    reported: float
    shared: bool
    relay: bool
    reporter: str | None = None

    @property
    def is_orphan(self) -> bool:
        """It was found with no process, so it has only a port, and may be another program's."""
        return self.client.startswith(":") and self.client != ":0"


def sightings(reported: Sequence[Mapping[str, Any]]) -> list[Sighting]:
    bounds.require_between("the number of connections", len(reported), 0, bounds.CONNECTIONS)
    # Connections over one Unix socket look alike, and only the last of them is kept. So open ones come last.
    return sorted((_checked(**each) for each in reported), key=lambda each: _PRECEDENCE.index(each.state))


def is_summed_up(seen: Iterable[Sighting]) -> bool:
    return any(each.client.endswith(_ANY_PORT) for each in seen)


def is_overtaken(run: Run, seen: Sequence[Sighting]) -> bool:
    """Return whether a later report has been heard already. This is for one that names no supervisor."""
    return any(each.supervisor == HOLDER and each.reported > seen[0].reported for each in run.connections)


def replaced(tx: Transaction, run: Run, supervisor: str, seen: Sequence[Sighting]) -> Run:
    """Replace that supervisor's connections with these. One that has been unknown stays unknown."""
    others = _without_old_closed([each for each in run.connections if each.supervisor != supervisor])
    own = [each for each in run.connections if each.supervisor == supervisor]
    unknown = [each for each in own if each.state is ConnectionState.UNKNOWN]
    return revised(run, connections=(*others, *_merged(unknown, _placed(tx, own, supervisor, seen))))


def added(tx: Transaction, run: Run, seen: Sequence[Sighting]) -> Run:
    """Add these to the run's connections. A step that names no supervisor cannot speak for the others."""
    own = [each for each in run.connections if each.supervisor == HOLDER]
    # Each step's host has its own clock.
    untimed = [each._replace(reported=0) for each in seen]
    merged = _merged(run.connections, _placed(tx, own, HOLDER, untimed))
    return revised(run, connections=tuple(_without_old_closed(merged)))


def concluded(run: Run, supervisor: str, state: ConnectionState) -> Run:
    """Return the run with that supervisor's open connections in this state."""
    connections = tuple(
        each._replace(state=state)
        if each.state is ConnectionState.OPEN and each.supervisor == supervisor
        else each
        for each in run.connections
    )
    return revised(run, connections=connections)


def summed_up(run: Run, supervisor: str) -> Run:
    """Save memory by keeping only one connection for each server.

    This merges that supervisor's open connections and everybody's unknown ones, and drops closed ones.
    """
    kept: list[Connection] = []
    groups: dict[tuple[str, str], list[Connection]] = {}
    servers: set[str] = set()
    for each in run.connections:
        if each.state is ConnectionState.OPEN and each.supervisor != supervisor:
            kept.append(each)
        elif each.state is not ConnectionState.CLOSED:
            if len(servers) < bounds.SERVERS:
                servers.add(each.server)
            # No supervisor can take back an unknown one, so it does not matter whose it was.
            owner = supervisor if each.state is ConnectionState.OPEN else _ANY_STEP
            groups.setdefault((owner, each.server if each.server in servers else _OTHER_SERVERS), []).append(
                each
            )
    summaries = (_summary(owner, server, group) for (owner, server), group in groups.items())
    return revised(run, connections=(*kept, *summaries))


def _summary(supervisor: str, server: str, group: Sequence[Connection]) -> Connection:
    return Connection(
        _ANY_PORT,
        server,
        group[0].state,
        seen_at=max(each.seen_at for each in group),
        reusable_after=max(each.reusable_after for each in group),
        reported=max(each.reported for each in group),
        shared=any(each.shared for each in group),
        supervisor=supervisor,
    )


def _placed(
    tx: Transaction, own: Iterable[Connection], supervisor: str, seen: Iterable[Sighting]
) -> Iterable[Connection]:
    """Put each sighting on lockd's clocks."""
    known = {(each.client, each.server): each for each in own}
    for client, server, state, unseen_seconds, reported, shared, _, reporter in seen:
        earlier, clock = known.get((client, server)), tx.clock - unseen_seconds
        yield Connection(
            client,
            server,
            earlier.state if earlier and earlier.state is ConnectionState.UNKNOWN else state,
            seen_at=tx.wall - timedelta(seconds=unseen_seconds),
            reusable_after=max(clock, earlier.reusable_after) if earlier else clock + _ACCEPT_SECONDS,
            reported=reported,
            shared=shared or bool(earlier and earlier.shared),
            supervisor=supervisor,
            reporter=reporter,
        )


def _merged(older: Iterable[Connection], newer: Iterable[Connection]) -> list[Connection]:
    return list({(each.supervisor, each.client, each.server): each for each in (*older, *newer)}.values())


def _without_old_closed(connections: Sequence[Connection]) -> list[Connection]:
    """Drop all but the last few closed connections, so that they cannot crowd out an open one."""
    closed = [each for each in connections if each.state is ConnectionState.CLOSED]
    dropped = set(closed[:-_CLOSED_KEPT])
    return [each for each in connections if each not in dropped]


def _checked(
    client: str = "",
    server: str = "",
    state: str = "",
    unseen_seconds: float = 0,
    reported: float = 0,
    shared: bool = False,
    relay: bool = False,
) -> Sighting:
    bounds.require_between("unseen_seconds", unseen_seconds, 0, bounds.LONGEST_PERIOD_SECONDS)
    bounds.require_between("reported", reported, 0, bounds.COUNT)
    if not server.strip():
        raise Invalid("a connection's server is empty")
    return Sighting(
        notes.one_line(client[: bounds.ADDRESS_CHARACTERS]),
        notes.one_line(server[: bounds.ADDRESS_CHARACTERS]),
        ConnectionState(identifiers.choice("state of a connection", state, list(ConnectionState))),
        unseen_seconds,
        reported,
        shared,
        relay,
    )
