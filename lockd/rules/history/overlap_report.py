"""What guarding the observed jobs would change."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from lockd.rules import bounds
from lockd.rules.history.pages import Room
from lockd.rules.history.queries import OneNameOrAll
from lockd_shared.names import fold


class Overlap(NamedTuple):
    name: str
    jobs: list[str]
    count: int  # type: ignore[assignment]  # The API's name for it hides the tuple's method.
    seconds: float
    last_at: datetime
    ongoing: bool
    last_run_id: int


class DoneTwice(NamedTuple):
    job: str
    once: str
    repeats: int
    last_at: datetime
    last_run_id: int


class OverlapReport(NamedTuple):
    overlaps: list[Overlap]
    done_twice: list[DoneTwice]
    safe: list[str]
    more: bool


@dataclass(kw_only=True)
class ListOverlaps(OneNameOrAll):
    since: datetime | None = None

    def answer(
        self, overlaps: Sequence[Overlap], done_twice: Sequence[DoneTwice], observed: Iterable[str]
    ) -> OverlapReport:
        # An overlap on a name that the key may not see is not shown, but its job is not safe either.
        troubled = {job for each in overlaps for job in each.jobs} | {each.job for each in done_twice}
        troubled_keys = set(map(fold, troubled))
        shown = [each for each in overlaps if self.access.sees(fold(each.name))]
        shown.sort(key=lambda each: (-each.seconds, -each.count, each.name, each.jobs))
        for_overlaps, for_repeats, for_safe = (Room(bounds.PAGE_BYTES // 3) for _ in range(3))
        return OverlapReport(
            list(for_overlaps.fitting(shown)),
            list(for_repeats.fitting(done_twice)),
            [
                job
                for job in observed
                if fold(job) not in troubled_keys and for_safe.take(len(job.encode()) + 3)
            ],
            for_overlaps.is_full or for_repeats.is_full or for_safe.is_full,
        )
