"""The records that lockd keeps. They are immutable, so any thread may read one."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from operator import attrgetter, itemgetter
from typing import NamedTuple

from lockd.rules.state import outstanding
from lockd.rules.state.given import GIVEN_TEXTS, Given
from lockd.rules.state.outstanding import Outstanding
from lockd.rules.state.settlement import HOLDER, Connection, Settlement, Supervisor
from lockd.rules.state.signs import Sign
from lockd.rules.state.sparse import Sparse
from lockd.rules.text import notes
from lockd_shared.names import app_name

# Names cannot hold control characters, so a key built with this is never a name's.
ONCE_SEPARATOR = "\n"

# A limit is passed only this long after it is reached.
INSTANT = timedelta(microseconds=1)


class Scope(NamedTuple):
    """One name, or every name that starts with it."""

    key: str
    is_prefix: bool

    def covers(self, key: str) -> bool:
        return key.startswith(self.key) if self.is_prefix else key == self.key


# The scope of the pause that lockd itself sets after a failover or a restore.
EVERY_NAME = Scope("", True)


class State(StrEnum):
    WAITING = "waiting"
    OFFERED = "offered"
    RUNNING = "running"
    SETTLING = "settling"
    ENDED = "ended"


class Letter(StrEnum):
    RUNNING = "R"
    COMPLETE = "C"
    FAILED = "F"
    ABORTED = "A"


class Outcome(StrEnum):
    COMPLETE = "complete"
    FAILED = "failed"
    EXPIRED = "expired"
    SUPERSEDED = "superseded"
    FORCE_RELEASED = "force_released"
    BUSY = "busy"
    TIMED_OUT = "timed_out"
    CANCELLED = "cancelled"
    LAPSED = "lapsed"
    PAUSED = "paused"
    SKIPPED = "skipped"


class Expiry(StrEnum):
    SETTLE = "settle"
    RELEASE = "release"
    HOLD = "hold"


class Claim(NamedTuple):
    """A run's demand on one name."""

    name: str
    key: str
    shared: bool = False
    # A name has as many slots as its limit allows holders. The database refuses two claims in one slot.
    slot: int | None = None
    # The name's limit was one when the run got it.
    sole: bool = False

    @property
    def is_once_key(self) -> bool:
        return ONCE_SEPARATOR in self.key


_NAME_OF = itemgetter(0)
_TEXTS_OF = attrgetter("name", "guid", "description", *GIVEN_TEXTS)


class OpenStep(NamedTuple):
    name: str
    key: str
    started_at: datetime
    expected_seconds: float | None
    overrun_after_seconds: float | None
    overrun: bool = False


@dataclass(kw_only=True, init=False)
class Lease:
    """What decides who may work: a run's claims, its state and its deadlines."""

    id: int
    name: str
    name_key: str
    guid: str
    guid_key: str
    attempt: int
    claims: tuple[Claim, ...]
    ttl_seconds: float
    on_expiry: Expiry
    once: str | None = None
    supervised: bool = False
    # It is only recorded. It waits for nobody, and nobody waits for it.
    observed: bool = False
    key_label: str | None = None
    # The caller gave `on_expiry`, so it stays. Otherwise a later step that gives a TTL changes it to
    # `release`.
    expiry_chosen: bool = False
    state: State = State.WAITING
    outcome: Outcome | None = None
    token: int | None = None
    heartbeat_at: datetime | None = None
    # On the lease clock: when it started, when silence has consequences, and when a waiter gives up.
    started: float | None = None
    deadline: float | None = None
    wait_ends: float | None = None
    # A waiter that hangs up, or has not asked again by this time on the lease clock, is marked as away. It
    # then keeps its place in the queue, but delays nobody.
    expected_back: float | None = None
    away: bool = False
    # Several steps of the plan wait on it, so none of them alone can withdraw it.
    joined: bool = False
    # The runs that its request came from inside, which cannot end while it waits.
    enclosing_ids: tuple[int, ...] | None = None
    # This request passes the waiter with this id, and all later ones, since they could not start before it
    # anyway. See nesting.py.
    passes_from: int | None = None
    stale: bool = False
    stop_reason: str | None = None
    connections: tuple[Connection, ...] = ()
    supervisors: tuple[Supervisor, ...] = ()
    # The database servers that it or its name's last runs have used, each with how many runs ago that was.
    servers: dict[str, int] | None = None
    # Kept in the same way: the servers that are poolers or proxies, and the signs of remote work, by
    # `Sign.key`.
    relays: dict[str, int] | None = None
    remote_used: dict[str, int] | None = None
    # The setting `remote`, from the request or else from its job. If it is unset, lockd goes by the signs
    # that supervisors report.
    remote: bool | None = None
    # The signs of work that was cut short or abandoned.
    remote_left: tuple[Sign, ...] = ()
    # It launched work elsewhere, which only a probe or a person can know to have stopped.
    work_may_go_on: bool = False
    # Set while it settles.
    settlement: Settlement | None = None

    @property
    def due_at(self) -> float | None:
        """When lockd must next look at it, on the lease clock."""
        if self.expected_back and self.deadline and self.state is State.WAITING:
            return min(self.expected_back, self.deadline)
        return self.deadline

    @property
    def is_queued(self) -> bool:
        """It has yet to start, though its turn may have come."""
        return self.state is State.WAITING or self.state is State.OFFERED

    @property
    def is_running(self) -> bool:
        """Its holder may work."""
        return self.state is State.RUNNING

    @property
    def is_settling(self) -> bool:
        return self.state is State.SETTLING

    @property
    def has_ended(self) -> bool:
        return self.state is State.ENDED

    @property
    def has_outcome(self) -> bool:
        """Its holder must do no more work."""
        return self.state is State.SETTLING or self.state is State.ENDED

    @property
    def has_lease(self) -> bool:
        """It is running or settling, which the status table shows as R."""
        return self.state is State.RUNNING or self.state is State.SETTLING

    @property
    def holds(self) -> bool:
        """Its names are closed to others."""
        return self.state is not State.WAITING and self.state is not State.ENDED and not self.observed

    @property
    def once_claim_key(self) -> str:
        """The key under which its once key is claimed, and later spent. It is empty if the run has none."""
        return self.claims[-1].key if self.once else ""

    @property
    def app_name(self) -> str:
        assert self.token
        return app_name(self.token)

    @property
    def is_held_in_silence(self) -> bool:
        return self.on_expiry is Expiry.HOLD

    def lets_programs_lapse(self, supervisor: Supervisor) -> bool:
        """Return whether the supervisor's programs count as ended once it has been silent for a TTL.

        A step suspends its programs when it loses touch with lockd. The run's holder may not be able to.
        """
        if self.on_expiry is Expiry.SETTLE:
            return supervisor.id != HOLDER
        return self.on_expiry is Expiry.RELEASE

    @property
    def writes(self) -> list[str]:
        return [claim.name for claim in self.claims[1:] if not claim.shared and not claim.is_once_key]

    @property
    def reads(self) -> list[str]:
        return [claim.name for claim in self.claims if claim.shared]

    def only_reads(self, name_key: str) -> bool:
        return any(claim.shared and claim.key == name_key for claim in self.claims)

    @property
    def fence_keys(self) -> list[str]:
        # A run that has its name to itself has its period to itself, and needs no row for that.
        return [
            claim.key
            for claim in self.claims
            if claim.sole and not (claim.is_once_key and self.claims[0].sole)
        ]

    @property
    def fence_checks(self) -> list[str]:
        return [claim.key for claim in self.claims if claim.slot is not None and not claim.sole]


@dataclass(kw_only=True, init=False)
class Run(Sparse, Given, Lease):
    """One attempt at a name: what its caller gave, its lease, and the record of its work.

    proto/lockd/v1/lockd.proto explains the fields that callers see. Change one with `sparse.revised`.
    """

    requested_at: datetime
    # The job's variables as they were at the start. Secrets are masked once the run has ended.
    raw_vars: dict[str, str]
    status: Letter | None = None
    description: str = "Waiting"
    started_at: datetime | None = None
    ended_at: datetime | None = None
    leftovers: str | None = None
    exit_code: int | None = None
    ending_request: str | None = None
    expected_seconds: float | None = None
    overrun_after_seconds: float | None = None
    overrun: bool = False
    open_steps: tuple[OpenStep, ...] = ()
    rows: int | None = None
    inserted: int | None = None
    updated: int | None = None
    deleted: int | None = None
    errors: int | None = None
    errors_announced: int = 0
    error_log_bytes: int = 0
    too_many_errors: str | None = None
    log_doubt: str | None = None
    imported: bool = False
    # For a restart: when its plan had left off.
    plan_stopped_at: datetime | None = None
    overtaken_at: datetime | None = None
    # Its key is that of an earlier period, so its success says nothing of the job's present state.
    backfill: bool = False
    waited_for: tuple["Wait", ...] = ()
    # How far `waited_for` has been counted. It is unset once the run has ended.
    wait_count: "WaitCount | None" = None
    # For a guarded run: what its holder is told of the last observed run that overlapped it.
    overlap_notice: str | None = None
    # The run that had already done its period.
    repeat_of: int | None = None

    @property
    def may_overlap(self) -> bool:
        """It is observed, or has met a run that is."""
        return self.observed or self.overlap_notice is not None

    @property
    def is_supervised_or_attended(self) -> bool:
        """Whether everything that does its work sends heartbeats, and stops when it is told to.

        A supervised run is held by one process, such as `lockctl run`. Nobody else can join it, and only its
        token ends it. An attended run is a plan, such as an Airflow DAG run: any step with its GUID joins it,
        and each step sends heartbeats while it works. A run that is neither is a plain plan, whose steps may
        work for hours without a word to lockd.

        A force-release, and the limit on errors, treat the first two alike.
        """
        return self.supervised or self.attended

    @property
    def outstanding(self) -> tuple[Outstanding, ...]:
        """What may still be writing, apart from the work of a holder that is in touch."""
        if self.settlement or (self.stale and self.is_running):
            return outstanding.of(self)
        return outstanding.left_behind(self) if self.remote_left and self.is_running else ()

    @property
    def settling(self) -> str | None:
        """What it waits for, in words."""
        return outstanding.sentence(self.outstanding) if self.settlement else None

    @property
    def owner(self) -> str:
        return self.key_label or f"{self.user}@{self.host}"

    @property
    def size(self) -> int:
        """The most bytes that it takes in a reply. A large run takes about as much in memory."""
        texts = [*filter(None, _TEXTS_OF(self))]
        for pairs in (self.params, self.raw_vars):
            if pairs:
                texts += (*pairs, *pairs.values())
        others = len(self.claims) - 1
        # A reply can have each name twice: as a claim, and as a row of the fence.
        texts += map(_NAME_OF, self.claims + self.claims) if others > 0 else (self.name,)
        parts = others + 2 * (len(self.connections) + len(self.open_steps))
        for supervisor in self.supervisors:
            texts += (supervisor.id, *supervisor.programs)
            parts += len(supervisor.programs) + len(supervisor.signs)
        if self.servers or self.remote_used or self.remote_left:
            parts += len(self.servers or ()) + len(self.remote_used or ()) + len(self.remote_left)
        for wait in self.waited_for:
            texts += wait.texts
        return 210 + 5 * len(texts) + len("".join(texts).encode()) + 500 * parts

    @property
    def vars(self) -> dict[str, str]:
        return notes.params(self.raw_vars) if self.raw_vars else self.raw_vars

    @property
    def overruns_at(self) -> datetime | None:
        """When the run or one of its steps next passes its limit."""
        soonest = None
        timed: tuple[Run | OpenStep, ...] = () if self.settlement else (self, *self.open_steps)
        for each in timed:
            if each.overrun_after_seconds is not None and each.started_at and not each.overrun:
                moment = each.started_at + timedelta(seconds=each.overrun_after_seconds)
                soonest = min(soonest, moment) if soonest else moment
        return soonest


class Job(NamedTuple):
    name: str
    name_key: str
    limit: int = 1
    max_duration_seconds: float | None = None
    expect_every_seconds: float | None = None
    last_success_at: datetime | None = None
    # The last success, or else when one was first expected.
    expected_since: datetime | None = None
    missed: bool = False
    raw_vars: dict[str, str] = {}  # noqa: RUF012 (never changed in place)
    # A cron line for its start, the zone of that, and how long it then has to succeed.
    schedule: str | None = None
    timezone: str | None = None
    within_seconds: float | None = None
    # When its schedule next needs a success.
    deadline_at: datetime | None = None
    owner: str | None = None
    runbook: str | None = None
    # The names of the receivers of its alerts.
    notify: list[str] = []  # noqa: RUF012 (never changed in place)
    # The scheduled start that `deadline_at` belongs to, and the schedule and zone that it was worked out
    # from.
    scheduled_at: datetime | None = None
    timetable: str | None = None
    # What became of the job's last run since that start, and whether an alert has said that the deadline is
    # at risk.
    last_attempt: str | None = None
    warned: bool = False
    # The median of its baseline. It is copied here because an alarm cannot load records.
    usual_seconds: float | None = None
    # Whether its work goes on elsewhere. If unset, lockd goes by signs.
    remote: bool | None = None
    # How many periods its keys are behind its starts: 1 if it loads yesterday. Unset until that is known.
    key_lag: int | None = None
    # The last run whose success was counted for a scheduled start. It cannot be counted for a later one too.
    met_by: int | None = None
    # The deadline that it last missed, and what had become of the job by then.
    missed_deadline: datetime | None = None
    miss_cause: str | None = None

    @property
    def wanted_timetable(self) -> str | None:
        return self.schedule and f"{self.schedule} {self.timezone or 'UTC'}"

    def deadline_for(self, start: datetime | None) -> datetime | None:
        return start + timedelta(seconds=self.within_seconds) if start and self.within_seconds else None

    @property
    def schedule_check_at(self) -> datetime | None:
        """When its usual time stops fitting, or else its deadline."""
        if self.warned or not (self.usual_seconds and self.scheduled_at and self.deadline_at):
            return self.deadline_at
        # Even a job that usually needs more time than it is allowed is given a moment to start.
        patience = min(timedelta(minutes=1), (self.deadline_at - self.scheduled_at) / 4)
        return max(self.deadline_at - timedelta(seconds=self.usual_seconds), self.scheduled_at + patience)

    @property
    def vars(self) -> dict[str, str]:
        return notes.params(self.raw_vars)

    @property
    def due_at(self) -> datetime | None:
        if self.missed or not self.expect_every_seconds or not self.expected_since:
            return None
        return self.expected_since + timedelta(seconds=self.expect_every_seconds)


class Defaults(NamedTuple):
    """Settings for the names that start with this one, where they have none of their own."""

    name: str
    name_key: str
    max_duration_seconds: float | None = None
    timezone: str | None = None
    within_seconds: float | None = None
    owner: str | None = None
    runbook: str | None = None
    notify: list[str] = []  # noqa: RUF012 (never changed in place)
    raw_vars: dict[str, str] = {}  # noqa: RUF012 (never changed in place)
    remote: bool | None = None


class Pause(NamedTuple):
    name: str
    name_key: str
    prefix: bool
    reason: str
    paused_by: str
    paused_at: datetime
    until: datetime | None
    # For lockd's own pause, which guards against a double run, the end on the lease clock.
    clock_ends: float | None = None

    @property
    def scope(self) -> Scope:
        return Scope(self.name_key, self.prefix)


class Wait(NamedTuple):
    """A run or a pause that kept a run from one of its names."""

    name: str
    run_id: int | None = None
    run_name: str | None = None
    pause: Pause | None = None
    seconds: float = 0

    @property
    def blocker(self) -> object:
        """What tells it from the run's other waits."""
        return self.run_id or self.pause

    @property
    def texts(self) -> tuple[str, ...]:
        """Its fields as text, from which its run's size is worked out."""
        return self.name, self.run_name or "", f"{self.seconds:8}", str(self.pause or self.run_id)


class WaitCount(NamedTuple):
    """How far a waiter's `waited_for` has been counted, and what was in its way then."""

    until: datetime
    # The first holder or pause, and the first of the earlier waiters.
    first: Wait | None = None
    ahead: Wait | None = None


class Meeting(NamedTuple):
    """A run started while an earlier one would have kept it from a name, had both been guarded."""

    name_key: str
    # In order, so that a pair of jobs is the same whichever came first.
    job_key: str
    other_job_key: str
    later_id: int
    earlier_id: int
    name: str
    job: str
    other_job: str
    # The later run's start and the earlier one's end, in seconds since 1970, which any database can add up.
    began: float
    ended: float | None = None

    @classmethod
    def of(cls, claim: Claim, earlier: Run, later: Run) -> "Meeting":
        assert later.started_at
        one, other = sorted((earlier, later), key=attrgetter("name_key"))
        keys = (claim.key, one.name_key, other.name_key, later.id, earlier.id)
        return cls(*keys, claim.name, one.name, other.name, later.started_at.timestamp())


class Event(NamedTuple):
    number: int
    at: datetime
    kind: str
    name: str
    # The keys of every name that the event concerns.
    name_keys: list[str]
    description: str
    run_id: int | None = None
    guid: str | None = None
    token: int | None = None
    status: Letter | None = None
    # The event concerns every name that starts with its own.
    prefix: bool = False
    # Its job's `notify` when it happened. Receivers read it at different times, and must agree on which of
    # them it is for.
    notify: list[str] = []  # noqa: RUF012 (never changed in place)
    # The step whose rejected rows it announces.
    step_key: str | None = None
    backfill: bool = False


class Blocker(NamedTuple):
    name: str
    run: Run | None = None
    pause: Pause | None = None
