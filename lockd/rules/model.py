"""The records that lockd keeps. They are immutable, so any thread may read one."""

from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

# Names cannot hold control characters, so keys built with these never meet a name.
ONCE_SEPARATOR = "\n"
_SLOT_SEPARATOR = "\t"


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
    PAUSED = "paused"
    SKIPPED = "skipped"


class Expiry(StrEnum):
    RELEASE = "release"
    HOLD = "hold"


class Claim(NamedTuple):
    """A run's demand on one name."""

    name: str
    key: str
    shared: bool = False
    # Which of the name's places the run holds. The database refuses two claims in one place.
    slot: int | None = None

    @property
    def is_once_key(self) -> bool:
        return ONCE_SEPARATOR in self.key


class Run(NamedTuple):
    """One attempt at a name. proto/lockd/v1/lockd.proto explains the fields that callers see."""

    id: int
    name: str
    name_key: str
    guid: str
    guid_key: str
    attempt: int
    claims: tuple[Claim, ...]
    once: str | None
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
    # Several steps of the plan wait on it, so none of them alone can withdraw it.
    joined: bool = False
    stale: bool = False
    stop_reason: str | None = None
    leftovers: str | None = None
    exit_code: int | None = None
    ending_request: str | None = None

    @property
    def holds(self) -> bool:
        return self.state is State.RUNNING or self.state is State.OFFERED

    @property
    def writes(self) -> list[str]:
        return [claim.name for claim in self.claims[1:] if not claim.shared and not claim.is_once_key]

    @property
    def reads(self) -> list[str]:
        return [claim.name for claim in self.claims if claim.shared]

    @property
    def fence_keys(self) -> list[str]:
        # Holders that share a name under a limit must not fence each other out, so each slot has a key.
        return [
            f"{claim.key}{_SLOT_SEPARATOR}{claim.slot}" if claim.slot else claim.key
            for claim in self.claims
            if claim.slot is not None and not claim.is_once_key
        ]


class Success(NamedTuple):
    """The completion of a period's work. It outlives its run."""

    key: str
    run_id: int
    completed_at: datetime


class Job(NamedTuple):
    name: str
    name_key: str
    limit: int = 1


class Pause(NamedTuple):
    name: str
    name_key: str
    prefix: bool
    reason: str
    paused_by: str
    paused_at: datetime
    until: datetime | None

    def covers(self, key: str) -> bool:
        return covers(self.name_key, self.prefix, key)


def covers(pattern: str, is_prefix: bool, key: str) -> bool:
    return key.startswith(pattern) if is_prefix else key == pattern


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


class Blocker(NamedTuple):
    name: str
    run: Run | None = None
    pause: Pause | None = None
