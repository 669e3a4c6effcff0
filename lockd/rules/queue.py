"""Who may have a name: first come, first served."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import islice, takewhile

from lockd.rules.ledger import Ledger
from lockd.rules.model import Blocker, Claim, Run

_WAITERS_NAMED = 3
# The place of a request that has not joined the queue, and of one that may pass it.
LAST = 2**63
FIRST = 0


def blockers(ledger: Ledger, claims: Iterable[Claim], place: int) -> list[Blocker]:
    """Return what keeps these claims from a request whose run id is `place`. Nothing means go."""
    found = []
    for claim in claims:
        line = ledger.line(claim.key)
        rivals = [*line.holders.values(), *islice(_ahead(line.waiters, place), _WAITERS_NAMED)]
        found += [Blocker(claim.name, run) for run in rivals]
    return found


def position(ledger: Ledger, run: Run) -> int:
    return 1 + max(bisect_left(list(ledger.line(claim.key).waiters), run.id) for claim in run.claims)


def candidates(ledger: Ledger, key: str) -> list[Run]:
    """Return the waiters that could be next as far as this one name goes."""
    return list(islice(ledger.line(key).waiters.values(), 1))


def seat(claims: Iterable[Claim]) -> tuple[Claim, ...]:
    return tuple(claim._replace(slot=0) for claim in claims)


def _ahead(waiters: dict[int, Run], place: int) -> Iterator[Run]:
    return takewhile(lambda run: run.id < place, waiters.values())
