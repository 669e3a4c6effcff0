"""Whom a run has waited for, and for how long.

A holder or a pause counts for as long as it was in the way. An earlier waiter counts only for the time in
which neither was, since otherwise a whole queue would be blamed for one slow holder.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import takewhile
from typing import NamedTuple

from lockd.rules import bounds
from lockd.rules.leases import queue
from lockd.rules.state import departures
from lockd.rules.state.ledger import Ledger
from lockd.rules.state.model import Blocker, Pause, Run, Wait, WaitCount
from lockd.rules.state.sparse import revised
from lockd.rules.state.transaction import Transaction
from lockd.rules.text import notes

# Every hand-over leaves a moment between two holders, which is nobody's fault.
_LEAST_GAP_SECONDS = 0.5


class _Stretch(NamedTuple):
    wait: Wait
    since: datetime
    until: datetime


def counted(tx: Transaction, run: Run) -> Run:
    """Return the waiting run with its `waited_for` brought up to now."""
    last = run.wait_count or WaitCount(tx.wall)
    present, ahead = _in_the_way(tx, run)
    gone = [*_former_holders(tx.ledger, run, last.until), *_former_pauses(tx.ledger, run, last.until)]
    # A run can have been in the way on several names, and counts once.
    stretches: dict[object, _Stretch] = {}
    for each in (*gone, *present):
        stretches.setdefault(each.wait.blocker, each._replace(since=max(each.since, last.until)))
    in_order = sorted(stretches.values(), key=lambda each: each.since)
    found = [each.wait._replace(seconds=_seconds(each.since, each.until)) for each in in_order]
    gap = _uncovered_seconds(in_order, last.until, tx.wall)
    is_gap_explained = run.away or len(gone) >= departures.KEPT or (found and gap < _LEAST_GAP_SECONDS)
    forgotten = last.first if last.first and last.first.blocker not in stretches else None
    if not is_gap_explained and (culprit := forgotten or last.ahead or ahead):
        found.insert(0, culprit._replace(seconds=gap))
    current = [each.wait for each in present] or ([ahead] if ahead else [])
    tx.ledger.work += (len(gone) + len(run.waited_for)) // 4
    return revised(
        run,
        waited_for=_merged([*run.waited_for, *found, *current], current),
        wait_count=WaitCount(tx.wall, present[0].wait if present else None, ahead),
    )


def _in_the_way(tx: Transaction, run: Run) -> tuple[list[_Stretch], Wait | None]:
    """Return the holders and pauses, and the first of the earlier waiters."""
    present, waiters = [], []
    for blocker in queue.blockers(tx.ledger, run):
        if blocker.run and blocker.run.started_at:
            present.append(_Stretch(_wait(run, blocker), blocker.run.started_at, tx.wall))
        elif blocker.pause:
            present.append(_Stretch(_wait(run, blocker), blocker.pause.paused_at, tx.wall))
        else:
            waiters.append(blocker)
    return present, _wait(run, waiters[0]) if waiters else None


def _wait(run: Run, blocker: Blocker) -> Wait:
    # A once key is no name that anybody could look up.
    name = run.name if run.once and blocker.name == run.claims[-1].name else blocker.name
    if blocker.run:
        return Wait(name, blocker.run.id, blocker.run.name)
    assert blocker.pause
    return Wait(name, pause=_brief(blocker.pause))


def _brief(pause: Pause) -> Pause:
    return pause._replace(reason=notes.note(pause.reason, bounds.NAME_CHARACTERS), clock_ends=None)


def _former_holders(ledger: Ledger, run: Run, since: datetime) -> Iterator[_Stretch]:
    for claim in run.claims:
        claimants = ledger.claimants(claim.key)
        if not claimants.former_holders:
            continue
        name = run.name if claim.is_once_key else claim.name
        seekers_ahead = bisect_left(claimants.seekers, queue.place_of(run))
        for each in takewhile(lambda each: each.until > since, reversed(claimants.former_holders)):
            if each.shared != claim.shared or (not each.shared and seekers_ahead >= each.room):
                yield _Stretch(Wait(name, each.run_id, each.run_name), each.since, each.until)


def _former_pauses(ledger: Ledger, run: Run, since: datetime) -> Iterator[_Stretch]:
    for pause, until in takewhile(lambda each: each.until > since, reversed(ledger.former_pauses)):
        ledger.work += len(run.claims) // 50
        covers = pause.scope.covers
        if claim := next((each for each in run.claims if covers(each.key) and not each.is_once_key), None):
            yield _Stretch(Wait(claim.name, pause=_brief(pause)), pause.paused_at, until)


def _seconds(since: datetime, until: datetime) -> float:
    # The wall clock can step back.
    return max(0.0, (until - since).total_seconds())


def _uncovered_seconds(in_order: Sequence[_Stretch], since: datetime, until: datetime) -> float:
    seconds = 0.0
    for each in in_order:
        seconds += _seconds(since, each.since)
        since = max(since, each.until)
    return seconds + _seconds(since, until)


def _merged(waits: Sequence[Wait], current: Sequence[Wait]) -> tuple[Wait, ...]:
    """Sum the seconds for each blocker. If there are too many blockers, drop the shortest waits."""
    sums: dict[object, Wait] = {}
    for wait in waits:
        earlier = sums.get(wait.blocker, wait._replace(seconds=0))
        sums[wait.blocker] = earlier._replace(seconds=round(earlier.seconds + wait.seconds, 3))
    # A blocker that is still in the way is kept even if its wait is short, since that will grow.
    growing = {wait.blocker for wait in current[: bounds.WAITS_KEPT // 2]}
    ranked = sorted(sums, key=lambda blocker: (blocker not in growing, -sums[blocker].seconds))
    for blocker in ranked[bounds.WAITS_KEPT :]:
        del sums[blocker]
    return tuple(sums.values())
