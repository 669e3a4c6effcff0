"""What lockd answers with. Fields and defaults mirror the messages of lockd.proto, which explains them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime


@dataclass(kw_only=True)
class Run:
    id: int
    name: str
    guid: str
    attempt: int
    token: int | None = None
    state: str
    status: str | None = None
    outcome: str | None = None
    description: str
    params: dict[str, str] = field(default_factory=dict)
    user: str = ""
    host: str = ""
    pid: int | None = None
    supervised: bool = False
    ttl_seconds: float
    on_expiry: str
    requested_at: datetime
    started_at: datetime | None = None
    ended_at: datetime | None = None
    heartbeat_at: datetime | None = None
    stale: bool = False
    stop_reason: str | None = None
    leftovers: str | None = None
    exit_code: int | None = None
    writes: Sequence[str] = ()
    reads: Sequence[str] = ()
    once: str | None = None
    fence_keys: Sequence[str] = ()


@dataclass(kw_only=True)
class Pause:
    name: str
    prefix: bool = False
    reason: str
    paused_by: str
    paused_at: datetime
    until: datetime | None = None


@dataclass(kw_only=True)
class Pauses:
    message: str
    pauses: Sequence[Pause] = ()


@dataclass(kw_only=True)
class Job:
    name: str
    limit: int


@dataclass(kw_only=True)
class Blocker:
    name: str
    run: Run | None = None
    pause: Pause | None = None


@dataclass(kw_only=True)
class Waiter:
    run: Run
    position: int
    blockers: Sequence[Blocker] = ()


@dataclass(kw_only=True)
class Event:
    number: int
    at: datetime
    kind: str
    name: str
    run_id: int | None = None
    guid: str | None = None
    token: int | None = None
    status: str | None = None
    description: str = ""
    prefix: bool = False


@dataclass(kw_only=True)
class Status:
    runs: Sequence[Run] = ()
    waiters: Sequence[Waiter] = ()
    pauses: Sequence[Pause] = ()
    now: datetime


@dataclass(kw_only=True)
class Availability:
    """True if the name is free."""

    free: bool = False
    message: str
    blockers: Sequence[Blocker] = ()

    def __bool__(self) -> bool:
        return self.free


@dataclass(kw_only=True)
class Ending:
    run: Run | None = None
    changed: bool = False
    message: str


NESTED: dict[str, Callable[..., object]] = {
    record.__name__: record for record in (Run, Blocker, Waiter, Event, Pause, Job)
}
