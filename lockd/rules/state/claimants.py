"""Who holds each name, and who waits for it. Runs are known here by their ids, which rise with time."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum
from itertools import chain
from typing import TypeVar

from lockd.rules.state.departures import FormerHolder
from lockd.rules.state.model import Claim, Run

Item = TypeVar("Item", int, str)


class Standing(Enum):
    HOLDER = "holder"
    WAITER = "waiter"
    # Paused, or away. It keeps its place, but is in nobody's way.
    ASIDE = "aside"
    OBSERVED = "observed"


@dataclass(slots=True)
class Claimants:
    """The ids of the runs that hold one name, or wait for it. The lists are sorted."""

    writers: dict[int, None] = field(default_factory=dict)
    readers: dict[int, None] = field(default_factory=dict)
    # Observed runs are only recorded, and are in nobody's way.
    observed_writers: dict[int, None] = field(default_factory=dict)
    observed_readers: dict[int, None] = field(default_factory=dict)
    slots: dict[int, int] = field(default_factory=dict)
    waiting_writers: list[int] = field(default_factory=list)
    waiting_readers: list[int] = field(default_factory=list)
    aside: list[int] = field(default_factory=list)
    # The waiting writers that need a slot. Runs of one period never overlap, so together they need one.
    seekers: list[int] = field(default_factory=list)
    # The waiters that may pass others in the queue, as nesting.py decides. Their turn can come wherever they
    # stand.
    passers: list[int] = field(default_factory=list)
    # For a once key: the run that has completed it.
    done_by: int | None = None
    # The last few holders that let go while somebody waited, oldest first.
    former_holders: tuple[FormerHolder, ...] = ()

    @property
    def waiting(self) -> int:
        return len(self.waiting_writers) + len(self.waiting_readers) + len(self.aside)

    @property
    def user_count(self) -> int:
        return len(self.writers) + len(self.readers) + len(self.observed_writers) + len(self.observed_readers)

    @property
    def users(self) -> Iterator[int]:
        """Those that hold the name, and the observed runs that use it."""
        return chain(self.writers, self.readers, self.observed_writers, self.observed_readers)

    def waiter_ids(self) -> list[int]:
        return sorted([*self.waiting_writers, *self.waiting_readers, *self.aside])

    def room(self, slots: int) -> int:
        return max(0, slots - len(self.writers))

    def add(self, run: Run, claim: Claim, standing: Standing) -> None:
        if standing is Standing.OBSERVED:
            (self.observed_readers if claim.shared else self.observed_writers)[run.id] = None
            return
        if standing is Standing.HOLDER:
            (self.readers if claim.shared else self.writers)[run.id] = None
            if claim.slot is not None:
                self.slots[claim.slot] = run.id
            return
        insort(self._waiters(claim, standing), run.id)
        if run.passes_from:
            insort(self.passers, run.id)
        if standing is Standing.WAITER and not claim.shared and not (run.once and claim.key == run.name_key):
            insort(self.seekers, run.id)

    def remove(self, run: Run, claim: Claim, standing: Standing) -> None:
        if standing is Standing.OBSERVED:
            del (self.observed_readers if claim.shared else self.observed_writers)[run.id]
        elif standing is Standing.HOLDER:
            del (self.readers if claim.shared else self.writers)[run.id]
            if claim.slot is not None and self.slots.get(claim.slot) == run.id:
                del self.slots[claim.slot]
        else:
            include(self._waiters(claim, standing), run.id, False)
            include(self.seekers, run.id, False)
            include(self.passers, run.id, False)

    def freed_by(self, claim: Claim, behind: int, slots: int) -> list[int]:
        """Return the waiters that this name no longer holds back, now that the claim has gone.

        The claim had held back only the waiters whose ids are above `behind`.
        """
        room = 0 if self.readers else self.room(slots)
        if claim.shared:
            return _between(self.seekers[:room], behind, self.waiting_readers)
        # Two are taken, since a second run with the same once key may have given up its slot at the same
        # time.
        writers = self.seekers[max(0, room - 2) : room]
        if self.writers:
            return writers
        return writers + _between(self.waiting_readers, behind, self.waiting_writers)

    def _waiters(self, claim: Claim, standing: Standing) -> list[int]:
        if standing is Standing.ASIDE:
            return self.aside
        return self.waiting_readers if claim.shared else self.waiting_writers


def choose_seeker(claimants: Mapping[str, Claimants], run: Run) -> None:
    """Of the waiters with the run's once key, let only the first seek a slot of the name.

    None of them does while another run with that key holds one.
    """
    period, seekers = claimants[run.once_claim_key], claimants[run.name_key].seekers
    for number, run_id in enumerate(period.waiting_writers[:2]):
        include(seekers, run_id, number == 0 and not period.writers)


def include(items: list[Item], item: Item, wanted: bool) -> None:
    """Put it in the sorted list, or take it out."""
    at = bisect_left(items, item)
    is_there = at < len(items) and items[at] == item
    if wanted and not is_there:
        items.insert(at, item)
    elif is_there and not wanted:
        del items[at]


def include_in_set(items: set[Item], item: Item, wanted: bool) -> None:
    if wanted:
        items.add(item)
    else:
        items.discard(item)


def starting_with(keys: list[str], prefix: str, after: str = "") -> Iterator[str]:
    for at in range(max(bisect_left(keys, prefix), bisect_right(keys, after)), len(keys)):
        if not keys[at].startswith(prefix):
            return
        yield keys[at]


def _between(ids: list[int], behind: int, rivals: list[int]) -> list[int]:
    """Return the ids that come after `behind`, and before the first of the rivals."""
    end = bisect_left(ids, rivals[0]) if rivals else len(ids)
    return ids[bisect_right(ids, behind) : end]
