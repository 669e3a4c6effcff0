"""Who may have a name: first come, first served among requests that conflict.

A request may go if it would fit even with every earlier waiter counted as a holder. So nobody is
delayed by a later request, which rules out starvation. A waiter holds nothing, so only a request from
inside a run could make a deadlock, and `nesting.py` sees to those. Paused waiters keep their place but
are not counted, or pausing one job would stop the repair job that shares its tables.
"""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import chain, filterfalse, islice

from lockd.rules import bounds
from lockd.rules.state.claimants import Claimants
from lockd.rules.state.ledger import Ledger
from lockd.rules.state.model import Blocker, Claim, Run

_WAITERS_NAMED = 3
# Places in the queue: ahead of every waiter, and that of a request that has not joined it.
FIRST = 0
LAST = 2**63


def blockers(ledger: Ledger, run: Run) -> list[Blocker]:
    """Return what keeps its names from a request, whether it is queued or not. Nothing means go."""
    earlier = unsettled_attempt(ledger, run)
    return _blockers(
        ledger, run.claims, place_of(run), {earlier.id: Blocker(run.name, earlier)} if earlier else {}
    )


def blockers_of_name(ledger: Ledger, claim: Claim) -> list[Blocker]:
    """Return what would keep the name from a new request."""
    return _blockers(ledger, [claim], LAST, {})


def place_of(run: Run) -> int:
    """Return the run's place in the queue. It waits for the waiters whose ids are below this."""
    return run.passes_from or run.id


def _blockers(
    ledger: Ledger, claims: Sequence[Claim], place: int, found: dict[int, Blocker]
) -> list[Blocker]:
    pauses = ledger.settings.pauses_on(claims)
    for claim in claims:
        ids = rivals(ledger.claimants(claim.key), claim, place, ledger.settings.slots(claim.key))
        ledger.work += 1 + len(ids) // 2
        for run_id in ids:
            if run_id not in found:
                found[run_id] = Blocker(claim.name, ledger.runs[run_id])
            if len(found) == bounds.BLOCKERS_NAMED:
                return [*pauses, *found.values()]
    return [*pauses, *found.values()]


def unsettled_attempt(ledger: Ledger, run: Run) -> Run | None:
    """Return the plan's earlier run if it is settling. Its next must wait, even where a limit leaves room."""
    if run.supervised:
        return None
    for other in ledger.of_plan(run.name_key, run.guid_key):
        if other.is_settling:
            return other
    return None


def position(ledger: Ledger, run: Run) -> int:
    is_paused, place = bool(ledger.settings.pauses_on(run.claims)), place_of(run)

    def ahead_on(claim: Claim) -> int:
        claimants = ledger.claimants(claim.key)
        readers = 0 if claim.shared else bisect_left(claimants.waiting_readers, place)
        aside = bisect_left(claimants.aside, place) if is_paused else 0
        return bisect_left(claimants.waiting_writers, place) + readers + aside

    return 1 + max(map(ahead_on, run.claims))


def seat(ledger: Ledger, claims: Iterable[Claim]) -> tuple[Claim, ...]:
    """Give each exclusive claim a slot of its name."""
    return tuple([claim if claim.shared else _seated(ledger, claim) for claim in claims])


def covers(held: Iterable[Claim], wanted: Iterable[Claim]) -> bool:
    """Return whether the held claims give all that is wanted. Writing a name includes reading it."""
    shared = {claim.key: claim.shared for claim in held}
    return all(claim.key in shared and (claim.shared or not shared[claim.key]) for claim in wanted)


def rivals(claimants: Claimants, claim: Claim, place: int, slots: int) -> list[int]:
    ids: list[int] = []
    if claim.shared or bisect_left(claimants.seekers, place) >= claimants.room(slots):
        ids += islice(claimants.writers, bounds.BLOCKERS_NAMED)
        ids += claimants.waiting_writers[: min(bisect_left(claimants.waiting_writers, place), _WAITERS_NAMED)]
    if not claim.shared and (claimants.readers or claimants.waiting_readers):
        ids += islice(claimants.readers, bounds.BLOCKERS_NAMED)
        ids += claimants.waiting_readers[: min(bisect_left(claimants.waiting_readers, place), _WAITERS_NAMED)]
    return ids


def _seated(ledger: Ledger, claim: Claim) -> Claim:
    taken, slots = ledger.claimants(claim.key).slots, ledger.settings.slots(claim.key)
    if not taken:
        return Claim(claim.name, claim.key, False, 0, slots == 1)
    ledger.work += len(taken) // 200
    # Never a slot past the limit: the database must refuse one holder too many, should the rules err.
    in_order = chain(range(len(taken), slots), range(min(len(taken), slots)))
    slot = next(filterfalse(taken.__contains__, in_order), 0)
    return Claim(claim.name, claim.key, slot=slot, sole=slots == 1)
