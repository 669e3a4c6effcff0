"""When a run's warehouses are asked, and for how long lockd is patient. `transitions` makes the changes."""

from lockd.rules import bounds
from lockd.rules.leases import supervisors
from lockd.rules.state import outstanding
from lockd.rules.state.model import Expiry, Outcome, Run, State
from lockd.rules.state.outstanding import Kind, Visibility
from lockd.rules.state.places import PROBE
from lockd.rules.state.settlement import EVERY_SERVER, HOLDER, Oversight, Settlement
from lockd.rules.state.sparse import revised
from lockd.rules.state.transaction import Transaction


def covering(tx: Transaction, run: Run) -> list[str]:
    """Return the prefixes of the warehouses that cover a name which the run writes."""
    written = [claim.key for claim in run.claims if not claim.shared and not claim.is_once_key]
    return [prefix for prefix in tx.warehouses if any(key.startswith(prefix) for key in written)]


def database_ports(tx: Transaction, run: Run) -> list[int]:
    return sorted({port for prefix in covering(tx, run) for port in tx.warehouses[prefix].ports})


def has_reported_work(run: Run) -> bool:
    return bool(run.connections or run.supervisors or run.remote_left or run.work_may_go_on)


def begun(tx: Transaction, run: Run, ending: str, holder: Oversight) -> Run:
    """Return the run in the state SETTLING. The caller ends it at once if nothing is outstanding."""
    places = _places(tx, run)
    is_waived = holder is Oversight.CUT_OFF and run.on_expiry is Expiry.RELEASE
    vouched = [EVERY_SERVER] if is_waived else []
    settlement = Settlement(ending, tx.clock, tx.wall, {}, bool(places), vouched, places=places)
    run = revised(supervisors.with_holder(tx, run, holder), state=State.SETTLING, settlement=settlement)
    run = supervisors.with_silences(tx, run)
    return revised(run, settlement=settlement._replace(warehouses=dict.fromkeys(_to_ask(tx, run), "")))


def with_another_look(tx: Transaction, before: Run, run: Run) -> Run:
    """Ask the warehouses again if the run's programs have just ended, or if there is a new doubt.

    A warehouse's earlier answer says nothing of what the run has done since.
    """
    have_programs_ended = _has_programs(before) and not _has_programs(run)
    return asked_again(tx, run) if have_programs_ended or _doubts(run) - _doubts(before) else run


def asked_again(tx: Transaction, run: Run) -> Run:
    assert run.settlement
    afresh = revised(run, settlement=run.settlement._replace(follows_probes=False))
    if not (run.settlement.is_covered and (prefixes := _to_ask(tx, afresh))):
        return run
    settlement = run.settlement._replace(
        warehouses=dict.fromkeys(prefixes, "") | run.settlement.warehouses,
        look=run.settlement.look + 1,
        look_began=tx.clock,
        places=_places(tx, run),
        cleared_by=(),
        follows_probes=False,
    )
    return revised(run, settlement=settlement)


def with_look_after_probes(tx: Transaction, run: Run) -> Run:
    """Ask the warehouses once more, now that the probes have said that the work has ended.

    Until then, that work could still send them new statements.
    """
    was = run.settlement
    assert was
    if was.warehouses or was.follows_probes or PROBE not in was.cleared_by:
        return run
    settlement = was._replace(look=was.look + 1, look_began=tx.clock, follows_probes=True)
    if not (prefixes := _to_ask(tx, revised(run, settlement=settlement))):
        return run
    return revised(run, settlement=settlement._replace(warehouses=dict.fromkeys(prefixes, "")))


def with_present_coverage(tx: Transaction, run: Run) -> Run:
    """Bring the run's settlement up to date with the --warehouse options that lockd has now.

    The run still waits for a warehouse whose option was removed, since the removal proves nothing.
    """
    was = run.settlement
    assert was
    places = sorted({*was.places, *_places(tx, run)})
    dropped = [prefix for prefix in was.warehouses if prefix not in tx.warehouses]
    is_all_awaited = all(prefix in was.warehouses for prefix in _to_ask(tx, run))
    if is_all_awaited and places == list(was.places) and dropped == list(was.dropped):
        return run
    # `look_began` stays, since the run's work has not gone on any longer for this.
    settlement = was._replace(
        is_covered=bool(places), look=was.look + 1, places=places, follows_probes=False, dropped=dropped
    )
    prefixes = _to_ask(tx, revised(run, settlement=settlement))
    return revised(
        run, settlement=settlement._replace(warehouses=dict.fromkeys(prefixes, "") | was.warehouses)
    )


def is_worth_asking(run: Run, place_kind: str) -> bool:
    """Return whether to ask this kind of place about the run.

    Every place is asked about a failure, whose work lockd will end. About a success, a place is asked only if
    there is work that no supervisor can see.
    """
    if run.settlement and run.settlement.follows_probes:
        return place_kind != PROBE
    if run.outcome is not Outcome.COMPLETE:
        return True
    if any(sign.is_cleared_by([place_kind]) for sign in outstanding.remote_signs(run)):
        return True
    return place_kind != PROBE and bool(_doubted_connections(run))


def silence_ends(tx: Transaction, run: Run) -> bool:
    """Return whether a running run expires after its TTL. If not, it goes stale."""
    if run.on_expiry is not Expiry.SETTLE:
        return run.on_expiry is Expiry.RELEASE
    holder, places = supervisors.find(run, HOLDER), _places(tx, run)
    if holder and holder.programs:
        return False
    if any(
        sign.matters_with(places) and not sign.is_cleared_by(places) for sign in outstanding.remote_signs(run)
    ):
        return False
    has_login = any(kind != PROBE for kind in places)
    return has_login or all(item.kind is not Kind.CONNECTION for item in outstanding.of(run))


def needs_a_person(tx: Transaction, run: Run) -> bool:
    """Return whether a settling run goes stale: no proof can come, or a failure has waited too long."""
    assert run.settlement
    unknown = {item.kind for item in run.outstanding if item.state is Visibility.UNKNOWN}
    if run.settlement.warehouses:
        unknown.discard(Kind.CONNECTION)
    if run.on_expiry is Expiry.RELEASE:
        unknown &= {Kind.REMOTE} if run.work_may_go_on else set()
    return bool(unknown) or (run.outcome is not Outcome.COMPLETE and tx.clock >= _tell_at(run))


def is_worth_announcing(tx: Transaction, run: Run) -> bool:
    """A success that settles raises one alert, unless the wait is brief."""
    return run.outcome is Outcome.COMPLETE and _is_untold(run) and tx.clock >= _tell_at(run)


def is_out_of_time(tx: Transaction, run: Run) -> bool:
    return run.on_expiry is Expiry.RELEASE and tx.clock >= _gives_up_at(tx, run)


def deadline(tx: Transaction, run: Run) -> float | None:
    moments = list(supervisors.due_times(tx, run))
    if _is_untold(run):
        moments.append(_tell_at(run))
    if run.on_expiry is Expiry.RELEASE:
        moments.append(_gives_up_at(tx, run))
    return min(moments, default=None)


def _places(tx: Transaction, run: Run) -> list[str]:
    return sorted({kind for prefix in covering(tx, run) for kind in tx.warehouses[prefix].kinds})


def _to_ask(tx: Transaction, run: Run) -> list[str]:
    return [
        prefix
        for prefix in covering(tx, run)
        if any(is_worth_asking(run, kind) for kind in tx.warehouses[prefix].kinds)
    ]


def _doubts(run: Run) -> set[object]:
    return {*_doubted_connections(run), *outstanding.remote_signs(run)}


def _doubted_connections(run: Run) -> set[tuple[str, ...]]:
    unwatched = outstanding.unwatched_connections(run)
    doubts: set[tuple[str, ...]] = {(each.supervisor, each.client, each.server) for each in unwatched}
    if outstanding.is_cut_off(run):
        doubts.update((server,) for server in outstanding.possible_servers(run))
    return doubts


def _has_programs(run: Run) -> bool:
    return any(each.programs for each in run.supervisors)


def _is_untold(run: Run) -> bool:
    assert run.settlement
    return not (run.stale or run.settlement.is_announced)


def _tell_at(run: Run) -> float:
    assert run.settlement
    if run.outcome is Outcome.COMPLETE:
        return run.settlement.began + bounds.BRIEF_SETTLING_SECONDS
    return run.settlement.began + bounds.SETTLING_PATIENCE_SECONDS


def _gives_up_at(tx: Transaction, run: Run) -> float:
    """Return when a run under `on_expiry=release` is freed without proof.

    That is a TTL after its supervisors' last word. A warehouse is also given a moment to answer.
    """
    assert run.settlement
    doubted = {each.supervisor for each in outstanding.unwatched_connections(run)}
    if EVERY_SERVER in run.settlement.vouched:
        doubted.clear()
    moments = [
        supervisors.ttl_ends(tx, run, each)
        for each in run.supervisors
        if each.is_in_touch or each.programs or each.id in doubted
    ]
    allowance = bounds.RELEASE_SETTLING_SECONDS if run.settlement.warehouses else 0
    return max([run.settlement.began + allowance, *moments])
