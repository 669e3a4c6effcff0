"""What a run started that may still be writing. Its names pass on only when there is nothing."""

from collections.abc import Iterator
from enum import StrEnum
from typing import TYPE_CHECKING, NamedTuple

from lockd.rules.state import signs
from lockd.rules.state.places import PROBE
from lockd.rules.state.settlement import (
    EVERY_SERVER,
    HOLDER,
    Connection,
    ConnectionState,
    Oversight,
    Supervisor,
)
from lockd.rules.state.signs import Sign, SignKind
from lockd.rules.text import remedies

if TYPE_CHECKING:
    from lockd.rules.state.model import Run

_DROPPED_REMEDY = (
    "Start lockd with a --warehouse for that prefix again. "
    "Or check that the run's work there has ended, then force-release the run with --now."
)


class Kind(StrEnum):
    PROCESS = "process"
    CONNECTION = "connection"
    WAREHOUSE = "warehouse"
    REMOTE = "remote"


class Visibility(StrEnum):
    WATCHED = "watched"
    UNKNOWN = "unknown"


class Outstanding(NamedTuple):
    kind: Kind
    place: str
    state: Visibility
    remedy: str
    # For a warehouse: what lockd was waiting for there when it last asked.
    detail: str = ""
    # lockd is still asking a warehouse, whose answer may clear this item too.
    may_be_answered: bool = False


def of(run: "Run") -> tuple[Outstanding, ...]:
    """Return what is outstanding for a run that is settling, or that went stale while it ran."""
    return tuple(dict.fromkeys([*_programs(run), *_warehouses(run), *_connections(run), *_remote(run)]))


def left_behind(run: "Run") -> tuple[Outstanding, ...]:
    """Return the remote work that a run has lost hold of, though it goes on itself."""
    left = dict.fromkeys(sign.place for sign in run.remote_left if sign.matters_with(()))
    return tuple(Outstanding(Kind.REMOTE, place, Visibility.UNKNOWN, remedies.LEFT_BEHIND) for place in left)


def remote_signs(run: "Run") -> list[Sign]:
    """Return the signs of remote work that need proof of its end, whether or not that has come."""
    found = [*run.remote_left]
    if run.work_may_go_on:
        found.append(signs.ANNOUNCED)
    for supervisor in run.supervisors:
        if supervisor.signs and _is_unheard(run, supervisor):
            found += (
                each._replace(kind=SignKind.UNSTOPPED) if each.kind is SignKind.HIDDEN else each
                for each in supervisor.signs
            )
    if run.remote is not False and is_cut_off(run):
        found += map(Sign.of_key, run.remote_used or ())
        if run.remote:
            found.append(signs.DECLARED)
    return list(dict.fromkeys(found))


def unexplained_servers(run: "Run") -> list[str]:
    """Return the servers that the run may have used, and for which no warehouse or admin answers."""
    vouched = run.settlement.vouched if run.settlement else ()
    return [server for server in possible_servers(run) if server not in vouched]


def inferred_relay(run: "Run") -> str | None:
    """Return the server that a session with the run's name must have come through."""
    unexplained = unexplained_servers(run)
    # With a second server, nothing shows which of the two stands in front of the warehouse.
    return unexplained[0] if run.settlement and run.settlement.is_relayed and len(unexplained) == 1 else None


def watched_connections(run: "Run") -> list[Connection]:
    """Return the open connections that a supervisor will see close."""
    in_touch = _in_touch(run)
    return [
        each for each in run.connections if each.state is ConnectionState.OPEN and each.supervisor in in_touch
    ]


def unwatched_connections(run: "Run") -> list[Connection]:
    """Return the connections whose session may still live, and that nobody will see close."""
    in_touch = _in_touch(run)
    return [
        each
        for each in run.connections
        if each.state is ConnectionState.UNKNOWN
        or (each.state is ConnectionState.OPEN and each.supervisor not in in_touch)
    ]


def is_cut_off(run: "Run") -> bool:
    """Return whether its work went on unseen, so that it may have connections that nobody reported."""
    return run.is_running or any(each.oversight is Oversight.CUT_OFF for each in run.supervisors)


def possible_servers(run: "Run") -> list[str]:
    """Return the database servers that the run has used.

    If it was cut off, add those that its name's last runs used, since it may have connected unseen.
    """
    counts_earlier_runs = is_cut_off(run)
    used = [server for server, runs_ago in (run.servers or {}).items() if counts_earlier_runs or not runs_ago]
    return list(dict.fromkeys([*(each.server for each in run.connections), *used]))


def _in_touch(run: "Run") -> set[str]:
    in_touch = {each.id for each in run.supervisors if each.is_in_touch}
    # A running run gets here only when it is stale, which means that its holder is silent.
    return in_touch - {HOLDER} if run.is_running else in_touch


def _programs(run: "Run") -> Iterator[Outstanding]:
    in_touch = _in_touch(run)
    for supervisor in run.supervisors:
        if supervisor.id in in_touch:
            state, remedy = Visibility.WATCHED, remedies.WATCHED_PROGRAM
        elif run.lets_programs_lapse(supervisor):
            state, remedy = Visibility.UNKNOWN, remedies.LAPSING_PROGRAM
        else:
            state, remedy = Visibility.UNKNOWN, remedies.UNKNOWN_PROGRAM
        yield from (Outstanding(Kind.PROCESS, program, state, remedy) for program in supervisor.programs)
    if run.is_running and run.is_held_in_silence:
        yield Outstanding(Kind.PROCESS, "its job", Visibility.UNKNOWN, remedies.SILENT_JOB)


def _warehouses(run: "Run") -> Iterator[Outstanding]:
    if not run.settlement:
        return
    for prefix, word in run.settlement.warehouses.items():
        if prefix in run.settlement.dropped:
            awaited = (
                f"the warehouse of {prefix or 'every name'}, for which lockd no longer has a --warehouse"
            )
            yield Outstanding(Kind.WAREHOUSE, prefix, Visibility.UNKNOWN, _DROPPED_REMEDY, awaited)
        else:
            yield Outstanding(Kind.WAREHOUSE, prefix, Visibility.WATCHED, remedies.warehouse(word), word)


def _connections(run: "Run") -> Iterator[Outstanding]:
    is_covered = bool(run.settlement and run.settlement.is_covered)
    remedy = remedies.watched_connection(run.name, is_covered)
    for server in dict.fromkeys(each.server for each in watched_connections(run)):
        yield Outstanding(Kind.CONNECTION, server, Visibility.WATCHED, remedy)
    remedy = remedies.unknown_connection(run.name)
    for server in _servers_in_doubt(run):
        yield Outstanding(
            Kind.CONNECTION, server, Visibility.UNKNOWN, remedy, may_be_answered=_awaits_a_login(run)
        )


def _awaits_a_login(run: "Run") -> bool:
    settlement = run.settlement
    if not settlement or all(kind == PROBE for kind in settlement.places):
        return False
    return any(prefix not in settlement.dropped for prefix in settlement.warehouses)


def _is_unheard(run: "Run", supervisor: Supervisor) -> bool:
    """Return whether the supervisor has not said how its work ended, and is not expected to."""
    if supervisor.oversight is Oversight.BLIND:
        return run.outcome != "complete"
    return supervisor.oversight is Oversight.CUT_OFF or (run.is_running and supervisor.id == HOLDER)


def _remote(run: "Run") -> Iterator[Outstanding]:
    settlement = run.settlement
    places, cleared_by = (settlement.places, settlement.cleared_by) if settlement else ((), ())
    for sign in remote_signs(run):
        if not sign.matters_with(places) or sign.is_cleared_by(cleared_by):
            continue
        if settlement and settlement.warehouses and sign.is_cleared_by(places):
            yield Outstanding(Kind.REMOTE, sign.place, Visibility.WATCHED, remedies.WATCHED_REMOTE)
        elif sign.kind is SignKind.ANNOUNCED or not _is_waived(run):
            yield Outstanding(
                Kind.REMOTE, sign.place, Visibility.UNKNOWN, remedies.unknown_remote(run.name, sign)
            )


def _is_waived(run: "Run") -> bool:
    """Return whether a force-release, or `on_expiry=release`, has cleared all that nobody can see."""
    return bool(run.settlement and EVERY_SERVER in run.settlement.vouched)


def _servers_in_doubt(run: "Run") -> list[str]:
    if inferred_relay(run) or _is_waived(run):
        return []
    unexplained = unexplained_servers(run)
    if is_cut_off(run):
        return unexplained
    unwatched = {each.server for each in unwatched_connections(run)}
    return [server for server in unexplained if server in unwatched]


def sentence(items: tuple[Outstanding, ...]) -> str:
    """Say what a run with this list waits for. This is for people, and nothing is decided by it."""
    places: dict[tuple[Kind, Visibility], list[str]] = {}
    waits = []
    for item in items:
        if item.kind is Kind.WAREHOUSE:
            waits.append(
                item.detail or f"its sessions in the warehouse of {item.place or 'every name'} to end"
            )
        # The warehouse's own item already covers watched remote work, and whatever its answer may clear.
        elif (item.kind, item.state) != (Kind.REMOTE, Visibility.WATCHED) and not item.may_be_answered:
            places.setdefault((item.kind, item.state), []).append(item.place)
    waits += [remedies.AWAITED[group].format(remedies.listed(found)) for group, found in places.items()]
    return " and ".join(waits)
