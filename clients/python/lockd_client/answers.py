"""Whole replies, as the client's methods return them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime

from lockd_client import records
from lockd_client.records import (
    Blocker,
    DoneTwice,
    Event,
    Overlap,
    Pause,
    Run,
    StepLog,
    StepRecord,
    Waiter,
    WorkTable,
)


@dataclass(kw_only=True)
class Job(records.Job):
    # From `Client.job` and `Client.set_job`: what a run that started now would be given.
    expected_seconds: float | None = None
    overrun_after_seconds: float | None = None


@dataclass(kw_only=True)
class Applied:
    """The counts are of prefixes and jobs together. After a dry run, they are what would be."""

    added: int = 0
    changed: int = 0
    deleted: int = 0
    diff: Sequence[str] = ()
    message: str


@dataclass(kw_only=True)
class Pauses:
    message: str
    pauses: Sequence[Pause] = ()


@dataclass(kw_only=True)
class Status:
    runs: Sequence[Run] = ()
    waiters: Sequence[Waiter] = ()
    pauses: Sequence[Pause] = ()
    missed: Sequence[Job] = ()
    # Runs of other teams that are in the way of the name or prefix.
    rivals: Sequence[Blocker] = ()
    now: datetime


@dataclass(kw_only=True)
class Availability:
    """True if the name is free."""

    free: bool = False
    message: str
    blockers: Sequence[Blocker] = ()
    # With `verify_name`: set if lockd has never seen the name.
    warning: str | None = None
    # It cannot be free before a run that the caller is inside has ended.
    waits_for_caller: bool = False

    def __bool__(self) -> bool:
        return self.free


@dataclass(kw_only=True)
class Success:
    """True if the name has succeeded as asked."""

    succeeded: bool = False
    message: str
    once: str | None = None
    succeeded_at: datetime | None = None
    # Set if lockd has never seen the name.
    warning: str | None = None

    def __bool__(self) -> bool:
        return self.succeeded


@dataclass(kw_only=True)
class Amendment:
    changed: bool = False
    message: str


@dataclass(kw_only=True)
class Ending:
    """lockd's reply to `complete`, `fail` or `force_release`."""

    run: Run | None = None
    changed: bool = False
    message: str


@dataclass(kw_only=True)
class RunDetail:
    run: Run
    steps: Sequence[StepRecord] = ()
    events: Sequence[Event] = ()
    tables: Sequence[WorkTable] = ()
    error_log: str = ""
    logs: Sequence[StepLog] = ()

    def flat(self) -> dict[str, object]:
        return {**vars(self.run), **{name: value for name, value in vars(self).items() if name != "run"}}


@dataclass(kw_only=True)
class OverlapReport:
    overlaps: Sequence[Overlap] = ()
    done_twice: Sequence[DoneTwice] = ()
    # The observed jobs that are in neither list.
    safe: Sequence[str] = ()
    # A list has been cut.
    more: bool = False


@dataclass(kw_only=True)
class Archived:
    # If none, no file was written.
    runs: int
    # Feeds that have yet to read some old runs' events. Those runs stay.
    held_back_by: list[str]


# By the names of their messages.
NESTED: dict[str, Callable[..., object]] = {**vars(records), "Step": StepRecord, "Job": Job}
