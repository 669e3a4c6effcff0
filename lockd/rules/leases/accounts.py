"""What a request says of a run's work, and what lockd keeps of it."""

from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

from lockd.rules import bounds
from lockd.rules.access import Access
from lockd.rules.errors import QueueFull
from lockd.rules.leases import connections, recent, remote_work, supervisors
from lockd.rules.leases.connections import Sighting
from lockd.rules.state import signs
from lockd.rules.state.model import Run
from lockd.rules.state.records import Baseline
from lockd.rules.state.settlement import HOLDER, ConnectionState, Oversight, Supervisor
from lockd.rules.state.signs import Sign
from lockd.rules.state.sparse import revised
from lockd.rules.state.transaction import Needs, Transaction
from lockd.rules.text import identifiers, notes

# A report with this many connections or fewer is never refused. If memory is short, it is summed up.
_FEW_CONNECTIONS = 50


class Occasion(Enum):
    PROGRESS = auto()
    # Neither of these is ever refused for its size.
    END_OF_RUN = auto()
    END_OF_STEP = auto()


class Account(NamedTuple):
    # The id of the supervisor that sent it. It is None if the request names none, and such a request cannot
    # clear anybody's programs.
    supervisor: str | None
    sightings: Sequence[Sighting]
    programs: Sequence[str] = ()
    reported: float = 0
    signs: Sequence[Sign] = ()
    was_cut_short: bool = False

    @property
    def is_empty(self) -> bool:
        return not (self.programs or self.sightings or self.signs or self.was_cut_short)

    @property
    def is_given(self) -> bool:
        return self.supervisor is not None or bool(self.sightings)

    @property
    def is_of_a_step(self) -> bool:
        return self.supervisor not in (None, HOLDER)

    def declare(self, needs: Needs, name_key: str) -> None:
        if self.sightings or self.signs:
            needs.want(Baseline, name_key)

    def sent_with(self, access: Access) -> "Account":
        if access.peer is None or not self.sightings:
            return self
        return self._replace(sightings=[each._replace(reporter=access.peer) for each in self.sightings])


_NO_ACCOUNT = Account(None, ())


def checked(supervisor: Mapping[str, Any] | None, reported: Sequence[Mapping[str, Any]]) -> Account:
    seen = connections.sightings(reported) if reported else ()
    if supervisor is None:
        return Account(None, seen) if seen else _NO_ACCOUNT
    own_id, programs = supervisor.get("id", HOLDER), supervisor.get("programs", ())
    bounds.require_between("the number of programs", len(programs), 0, bounds.PROGRAMS)
    bounds.require_between("reported", supervisor.get("reported", 0), 0, bounds.COUNT)
    return Account(
        own_id and identifiers.request_id(own_id),
        seen,
        [notes.note(each, bounds.PROGRAM_CHARACTERS) or "a program" for each in programs],
        supervisor.get("reported", 0),
        remote_work.checked(supervisor["remote"]) if "remote" in supervisor else (),
        supervisor.get("was_cut_short", False),
    )


def noted(tx: Transaction, run: Run, account: Account, occasion: Occasion = Occasion.PROGRESS) -> Run:
    """Return the run, updated with what the account says."""
    if run.observed:
        return run
    if account.sightings:
        own = [each for each in account.sightings if not each.is_orphan]
        run = recent.noted(tx, run, "servers", [each.server for each in own])
        run = recent.noted(tx, run, "relays", [each.server for each in account.sightings if each.relay])
    if account.supervisor is not None:
        told = _from_supervisor(tx, run, account, account.supervisor, occasion)
    elif account.sightings:
        told = _from_anybody(tx, run, account.sightings, occasion)
    else:
        return run
    return run if told is run else _within_bounds(tx, run, told, account, occasion)


def all_closed(tx: Transaction, run: Run) -> Run:
    """Return the run after its holder has said that none of its own connections is open."""
    if run.connections:
        run = connections.concluded(run, HOLDER, ConnectionState.CLOSED)
    return supervisors.with_holder(tx, run, Oversight.WATCHING) if run.is_settling else run


def _from_supervisor(tx: Transaction, run: Run, account: Account, own_id: str, occasion: Occasion) -> Run:
    if (known := supervisors.find(run, own_id)) and _is_outdated(account, known):
        # An ending that a host kept and delivered later has no `reported` time, so it seems outdated. If it
        # says that the work was cut short, that still counts.
        return remote_work.noted(tx, run, known.signs, True) if account.was_cut_short else run
    is_empty = account.is_empty and not (run.supervisors or run.connections)
    if is_empty and own_id == HOLDER and occasion is Occasion.PROGRESS:
        # Most heartbeats are like this, and cost no more for naming their supervisor.
        return run
    is_finished = occasion is Occasion.END_OF_STEP and own_id != HOLDER and not account.programs
    if account.sightings or run.connections:
        run = connections.replaced(tx, run, own_id, account.sightings)
    if is_finished:
        run = connections.concluded(run, own_id, ConnectionState.UNKNOWN)
    seen = remote_work.current(run, known, account.signs)
    run = remote_work.noted(tx, run, seen, account.was_cut_short)
    oversight, kept = (Oversight.FINISHED, ()) if is_finished else (Oversight.WATCHING, seen)
    return supervisors.put(
        run, Supervisor(own_id, oversight, tx.clock, account.reported, account.programs, kept)
    )


def _is_outdated(account: Account, known: Supervisor) -> bool:
    """Return whether a later report has been heard already. A try that timed out can arrive late."""
    if known.oversight is Oversight.FINISHED:
        return account.reported <= known.reported
    return account.reported < known.reported


def _from_anybody(tx: Transaction, run: Run, seen: Sequence[Sighting], occasion: Occasion) -> Run:
    """Note the connections of a request that names no supervisor."""
    if run.attended or occasion is Occasion.END_OF_STEP:
        run = connections.added(tx, run, seen)
    elif not connections.is_overtaken(run, seen):
        run = connections.replaced(tx, run, HOLDER, seen)
    return supervisors.with_holder(tx, run, Oversight.WATCHING) if run.is_settling else run


def _within_bounds(tx: Transaction, before: Run, run: Run, account: Account, occasion: Occasion) -> Run:
    """Keep the run within its limits. This gives up detail, but forgets nothing that may be writing."""
    may_refuse = occasion is Occasion.PROGRESS
    own_id = account.supervisor or HOLDER
    is_new_step = account.is_of_a_step and supervisors.find(before, own_id) is None
    if is_new_step and len(run.supervisors) > bounds.SUPERVISORS:
        if may_refuse:
            raise QueueFull(f"run {run.id} is at its limit of {bounds.SUPERVISORS} supervisors")
        is_at_work = bool(account.programs) or any(
            each.state is not ConnectionState.CLOSED for each in account.sightings
        )
        without_step = revised(before, remote_left=run.remote_left)
        return remote_work.with_left(without_step, [signs.UNTRACKED] if is_at_work else [])
    has_room = tx.ledger.has_room_for(run)
    is_brief = len(account.sightings) <= _FEW_CONNECTIONS or connections.is_summed_up(account.sightings)
    if may_refuse and not (has_room or is_brief):
        raise QueueFull(
            f"the runs of {run.owner} with many connections are at their limit of memory. "
            "Report one connection for each server, with the client :0"
        )
    if not has_room or len(run.connections) > bounds.CONNECTIONS:
        run = connections.summed_up(run, own_id)
    if not has_room or sum(len(each.programs) for each in run.supervisors) > bounds.PROGRAMS_OF_A_RUN:
        run = supervisors.with_one_program(run, own_id)
    if not has_room:
        run = supervisors.with_vague_signs(run, own_id)
    return run
