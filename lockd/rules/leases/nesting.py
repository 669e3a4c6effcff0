"""Requests that come from inside a run, and the deadlocks that they can cause.

A run cannot end while a request inside it waits, so waits can form a circle. If an earlier waiter is part of
the circle, the nested request passes it in the queue. If the circle has only holders, passing cannot help, so
the latest request in it is refused.
"""

from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from lockd.rules import bounds
from lockd.rules.leases import queue
from lockd.rules.state.claimants import Claimants, Standing, choose_seeker
from lockd.rules.state.ledger import Ledger
from lockd.rules.state.model import Blocker, Claim, Run
from lockd.rules.state.sparse import revised


class Resolution(NamedTuple):
    # The nested waiters that must pass others, each as it will then be.
    passing: dict[int, Run]
    # Empty unless the request must be refused. It is then what the request would wait for, what a request
    # inside that run waits for, and so on back to a run that the first request is inside.
    circle: list[Blocker]


def require_few(tokens: Collection[int]) -> None:
    bounds.require_between("the number of enclosing runs", len(tokens), 0, bounds.ENCLOSING_RUNS)


def enclosing_ids(ledger: Ledger, tokens: Iterable[int], known: Iterable[int] = ()) -> tuple[int, ...]:
    """Return the live runs that a request is inside, with those that they are inside, outermost first."""
    ids = set(known)
    for run in ledger.with_tokens(tokens):
        if run.is_running:
            ids.update(run.enclosing_ids or (), [run.id])
    return tuple(sorted(ids & ledger.runs.keys())[-bounds.ENCLOSING_RUNS :])


def judge(ledger: Ledger, request: Run) -> Resolution:
    """Return what it takes for a nested request, queued or not, to get its turn in the end."""
    passing: dict[int, Run] = {}
    if not _may_close_a_circle(ledger, request):
        return Resolution(passing, [])
    waiters = _awaited_by(ledger, request)
    while True:
        jam = _Jam(ledger, waiters.values())
        if request.id not in jam.waiters:
            return Resolution(passing, [])
        nested = [run for run in jam.waiters.values() if run.enclosing_ids]
        passers = [run for run in nested if not jam.holders_in_the_way(run)]
        if not passers:
            return Resolution({}, jam.circle(jam.waiters[request.id]))
        passer = next((run for run in passers if run.id == request.id), passers[0])
        waiters[passer.id] = passing[passer.id] = revised(passer, passes_from=jam.first_in_the_way(passer))


def awaits_enclosing(ledger: Ledger, claim: Claim, tokens: Iterable[int]) -> bool:
    """Return whether the name stays taken for as long as the runs with these tokens last."""
    request = Run(id=queue.LAST, claims=(claim,), enclosing_ids=enclosing_ids(ledger, tokens))
    if not _may_close_a_circle(ledger, request):
        return False
    return request.id in _Jam(ledger, _awaited_by(ledger, request).values()).waiters


def _may_close_a_circle(ledger: Ledger, request: Run) -> bool:
    """A circle needs somebody, perhaps the request itself, to want a name of a run that it is inside."""
    wanted = {claim.key for claim in request.claims}
    for run in filter(None, map(ledger.runs.get, request.enclosing_ids or ())):
        ledger.work += 1 + len(run.claims) // 20
        if any(claim.key in wanted or ledger.claimants(claim.key).waiting for claim in run.claims):
            return True
    return False


def _awaited_by(ledger: Ledger, request: Run) -> dict[int, Run]:
    """Return it and every waiter that its turn may depend on, in order of arrival."""
    found, unvisited, seen_keys = {request.id: request}, [request], set()
    while unvisited:
        for claim in unvisited.pop().claims:
            if claim.key in seen_keys:
                continue
            seen_keys.add(claim.key)
            claimants = ledger.claimants(claim.key)
            ids = [*claimants.waiting_writers, *claimants.waiting_readers]
            for holder_id in (*claimants.writers, *claimants.readers):
                ids += ledger.waiting_inside.get(holder_id, ())
            ledger.work += 1 + len(ids) // 20
            for run in ledger.each(ids):
                if run.id not in found:
                    found[run.id] = run
                    unvisited.append(run)
    return dict(sorted(found.items()))


class _Jam:
    """The waiters that can never start.

    They are found on paper: let every run end that can, and start every waiter that then can, until nothing
    changes.
    """

    def __init__(self, ledger: Ledger, waiters: Collection[Run]) -> None:
        self._ledger = ledger
        self.waiters = {run.id: run for run in waiters}
        holders = None
        while holders != (kept := self._kept_holders()):
            holders = kept
            self._serve(holders)

    def holders_in_the_way(self, run: Run) -> list[Blocker]:
        return list(self._in_the_way(run, queue.FIRST))

    def first_in_the_way(self, run: Run) -> int:
        """Return the id of the earliest waiter that holds it back."""
        rivals = (blocker.run for blocker in self._in_the_way(run, queue.place_of(run)))
        return min(rival.id for rival in rivals if rival and rival.id in self.waiters)

    def circle(self, request: Run) -> list[Blocker]:
        """Return the shortest circle through the request, or none if it only waits for one of others."""
        inside = defaultdict(list)
        for run in self.waiters.values():
            for holder_id in run.enclosing_ids or ():
                inside[holder_id].append(run)
        paths: deque[tuple[Run, list[Blocker]]] = deque([(request, [])])
        while paths:
            waiter, path = paths.popleft()
            for blocker in self.holders_in_the_way(waiter):
                assert blocker.run
                if blocker.run.id in (request.enclosing_ids or ()):
                    return [*path, blocker]
                paths.extend((run, [*path, blocker]) for run in inside.pop(blocker.run.id, ()))
        return []

    def _kept_holders(self) -> set[int]:
        enclosing = {holder_id for run in self.waiters.values() for holder_id in run.enclosing_ids or ()}
        return {run.id for run in self._ledger.each(enclosing & self._ledger.runs.keys()) if run.holds}

    def _serve(self, holders: set[int]) -> None:
        self._claimants: Mapping[str, Claimants] = defaultdict(Claimants)
        for holder in self._ledger.each(sorted(holders)):
            self._add(holder, Standing.HOLDER)
        for run in list(self.waiters.values()):
            if any(self._in_the_way(run, queue.place_of(run))):
                self._add(run, Standing.WAITER)
            else:
                del self.waiters[run.id]

    def _add(self, run: Run, standing: Standing) -> None:
        self._ledger.work += 1 + len(run.claims) // 5
        for claim in run.claims:
            self._claimants[claim.key].add(run, claim, standing)
        if run.once:
            choose_seeker(self._claimants, run)

    def _in_the_way(self, run: Run, place: int) -> Iterator[Blocker]:
        ledger = self._ledger
        ledger.work += 1 + len(run.claims) // 5
        for claim in run.claims:
            for run_id in queue.rivals(
                self._claimants[claim.key], claim, place, ledger.settings.slots(claim.key)
            ):
                yield Blocker(claim.name, ledger.runs[run_id])
