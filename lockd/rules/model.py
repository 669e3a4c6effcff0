"""The records that lockd keeps. They are immutable, so any thread may read one."""

from datetime import datetime
from enum import StrEnum
from typing import NamedTuple


class State(StrEnum):
    WAITING = "waiting"
    OFFERED = "offered"
    RUNNING = "running"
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


class Expiry(StrEnum):
    RELEASE = "release"
    HOLD = "hold"


class Claim(NamedTuple):
    """A run's demand on one name."""

    name: str
    key: str
    # Which of the name's places the run holds. The database refuses two claims in one place.
    slot: int | None = None


class Run(NamedTuple):
    """One attempt at a name. proto/lockd/v1/lockd.proto explains the fields that callers see."""

    id: int
    name: str
    name_key: str
    guid: str
    guid_key: str
    attempt: int
    claims: tuple[Claim, ...]
    params: dict[str, str]
    user: str
    host: str
    pid: int | None
    supervised: bool
    ttl_seconds: float
    on_expiry: Expiry
    # A policy that the caller named outlasts a later TTL; one that was implied follows it.
    expiry_chosen: bool
    requested_at: datetime
    state: State = State.WAITING
    status: Letter | None = None
    outcome: Outcome | None = None
    description: str = "Waiting"
    token: int | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = None
    heartbeat_at: datetime | None = None
    # On the lease clock: when silence has consequences, and when a waiter gives up.
    deadline: float | None = None
    wait_ends: float | None = None
    stale: bool = False
    stop_reason: str | None = None
    leftovers: str | None = None
    exit_code: int | None = None

    @property
    def holds(self) -> bool:
        return self.state is State.RUNNING or self.state is State.OFFERED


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


class Blocker(NamedTuple):
    name: str
    run: Run
