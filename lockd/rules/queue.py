"""Who may have a name: first come, first served among requests that conflict.

A request may go if it would fit even with every earlier waiter counted as a holder. So nobody is
delayed by a later request, which rules out starvation; and since a waiter holds nothing and waits
only for holders and earlier waiters, there can be no deadlock. Paused waiters keep their place but
are not counted, or pausing one job would stop the repair job that shares its tables.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, takewhile

from lockd.rules.ledger import Ledger
from lockd.rules.model import Blocker, Claim, Run

_WAITERS_NAMED = 3
# The place of a request that has not joined the queue, and of one that may pass it.
LAST = 2**63
FIRST = 0


def blockers(ledger: Ledger, claims: Sequence[Claim], place: int) -> list[Blocker]:
    """Return what keeps these claims from a request whose run id is `place`. Nothing means go."""
    found = ledger.settings.pauses_on(claims)
    for claim in claims:
        rivals = _rivals(ledger, claim, place)
        if claim.is_once_key:
            # Runs of one period share their name too, which says it better.
            rivals = [run for run in rivals if all(blocker.run is not run for blocker in found)]
        found += [Blocker(claim.name, run) for run in rivals]
    return found


def position(ledger: Ledger, run: Run) -> int:
    def ahead_on(claim: Claim) -> int:
        writers, readers = ledger.line(claim.key).waiting_ids()
        return bisect_left(writers, run.id) + (0 if claim.shared else bisect_left(readers, run.id))

    return 1 + max(map(ahead_on, run.claims))


def candidates(ledger: Ledger, key: str) -> list[Run]:
    """Return the waiters that could be next as far as this one name goes."""
    line = ledger.line(key)
    room = 0 if line.readers else max(0, ledger.settings.limit(key) - len(line.writers))
    found = list(islice(_ahead(ledger, line.waiting_writers, LAST), room))
    if line.waiting_readers and not line.writers:
        writer = next(_ahead(ledger, line.waiting_writers, LAST), None)
        found += _ahead(ledger, line.waiting_readers, writer.id if writer else LAST)
    return found


def seat(ledger: Ledger, claims: Iterable[Claim]) -> tuple[Claim, ...]:
    """Give each exclusive claim its name's lowest free slot."""
    return tuple(
        claim if claim.shared else claim._replace(slot=_free_slot(ledger, claim.key)) for claim in claims
    )


def covers(held: Iterable[Claim], wanted: Iterable[Claim]) -> bool:
    shared = {claim.key: claim.shared for claim in held}
    return all(claim.key in shared and (claim.shared or not shared[claim.key]) for claim in wanted)


def _rivals(ledger: Ledger, claim: Claim, place: int) -> list[Run]:
    line, limit = ledger.line(claim.key), ledger.settings.limit(claim.key)
    writers = [
        *line.writers.values(),
        *islice(_ahead(ledger, line.waiting_writers, place), max(limit, _WAITERS_NAMED)),
    ]
    if claim.shared:
        return writers
    readers = [*line.readers.values(), *islice(_ahead(ledger, line.waiting_readers, place), _WAITERS_NAMED)]
    return [*writers, *readers] if len(writers) >= limit else readers


def _ahead(ledger: Ledger, waiters: dict[int, Run], place: int) -> Iterator[Run]:
    earlier = takewhile(lambda run: run.id < place, waiters.values())
    return (run for run in earlier if not ledger.settings.pauses_on(run.claims))


def _free_slot(ledger: Ledger, key: str) -> int:
    taken = {
        claim.slot for run in ledger.line(key).writers.values() for claim in run.claims if claim.key == key
    }
    # Never a slot past the limit: the database must refuse one holder too many, should the rules err.
    return next((slot for slot in range(ledger.settings.limit(key)) if slot not in taken), 0)
