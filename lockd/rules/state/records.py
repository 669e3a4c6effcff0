"""Records that are loaded by key when a command needs them. Each kind has a table of its own."""

from datetime import datetime
from typing import NamedTuple, TypeVar


class Success(NamedTuple):
    """The completion of a period's work. It outlives its run."""

    key: str
    run_id: int
    completed_at: datetime


class Clearing(NamedTuple):
    """An admin has cleared a once key. No run that had started by then can spend it again."""

    key: str
    last_token: int


class Mark(NamedTuple):
    """When an admin last marked a name's work as done. No run did that work, so no baseline has it."""

    key: str
    at: datetime


class Baseline(NamedTuple):
    """The last successful runs of a name, or of one of its steps. It outlives them."""

    key: str
    # [start, duration] in microseconds, newest first. It is empty if no run has succeeded yet.
    samples: list[list[int]]
    # The rows that its last successes loaded, newest first. Unset for a job that reports none.
    rows: list[int] | None = None
    # The database servers that its last runs used, failed ones too, each with how many runs ago that was.
    servers: dict[str, int] | None = None
    # Kept in the same way: the servers that are poolers or proxies, and the signs of remote work, by
    # `Sign.key`.
    relays: dict[str, int] | None = None
    remote_used: dict[str, int] | None = None
    # The key of the latest period that a run has asked for, whatever became of it.
    newest_key: str | None = None


class Step(NamedTuple):
    key: str
    run_id: int
    name: str
    first_seen_at: datetime
    # Unset for a step that only reported counts.
    status: str | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = None
    exit_code: int | None = None
    expected_seconds: float | None = None
    overrun_after_seconds: float | None = None
    overrun: bool = False
    rows: int | None = None
    inserted: int | None = None
    updated: int | None = None
    deleted: int | None = None
    errors: int | None = None
    # The id of the try that began it. No other try may end it.
    holder: str | None = None
    # Its status, times and exit code are those of its last pass. These sum up the passes before that.
    earlier_passes: int = 0
    earlier_failures: int = 0
    earlier_seconds: float = 0
    earlier_failed_exit_code: int | None = None

    @property
    def passes(self) -> int:
        return self.earlier_passes + (1 if self.started_at else 0)

    @property
    def failed_passes(self) -> int:
        return self.earlier_failures + (1 if self.status == "F" else 0)

    @property
    def failed_exit_code(self) -> int | None:
        return self.exit_code if self.status == "F" else self.earlier_failed_exit_code

    @property
    def total_seconds(self) -> float:
        last = (self.ended_at - self.started_at).total_seconds() if self.started_at and self.ended_at else 0
        return self.earlier_seconds + max(0, last)


class LogPiece(NamedTuple):
    key: str
    run_id: int
    # How much the run had kept when this began, which puts its pieces in order.
    offset: int
    text: str


class CountedLog(NamedTuple):
    """A file that a report has counted, as it was then."""

    key: str
    run_id: int


class WorkTable(NamedTuple):
    # The name in lower case.
    key: str
    name: str
    kind: str
    dialect: str
    target: str | None
    session: str | None
    # The owner: a plan and GUID, or else a scope.
    job: str | None
    job_key: str | None
    guid: str | None
    guid_key: str | None
    scope: str | None
    run_id: int | None
    allocated_at: datetime
    released_at: datetime | None = None


class TableOrder(NamedTuple):
    """The name that was given for one owner, session, kind and target."""

    key: str
    table_key: str


# What a feed has to remember of the events that it has read. It is never changed in place.
Memory = dict[str, list[int]]


class Feed(NamedTuple):
    """How far a reader of the event log has got, and which replica runs it."""

    key: str
    cursor: int
    owner: str | None
    # Rises with each word from the owner. Other replicas take over once it has stood still.
    beat: int
    # What it remembered when it had read up to the cursor.
    memory: Memory | None = None
    # Why its last delivery failed, or did not reach everyone.
    trouble: str | None = None


Record = Success | Clearing | Mark | Baseline | Step | LogPiece | CountedLog | WorkTable | TableOrder | Feed
RecordType = TypeVar("RecordType", bound=Record)
