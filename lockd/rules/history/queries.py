"""Questions that change nothing: their input, and the answers that need a rule."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from lockd.rules import bounds
from lockd.rules.access import Access, Request
from lockd.rules.errors import Invalid, NotHeld
from lockd.rules.history import pages
from lockd.rules.history.pages import Bookmark, Room
from lockd.rules.jobs import start_periods
from lockd.rules.leases import nesting, placeholders, queue
from lockd.rules.loads.tables import ListedTable
from lockd.rules.state import claims, periods
from lockd.rules.state.ledger import Ledger
from lockd.rules.state.model import Blocker, Claim, Event, Job, Letter, Outcome, Run, Scope
from lockd.rules.state.records import Step, Success
from lockd.rules.state.transaction import Command, Lane, Needs, Question, Transaction
from lockd.rules.text import identifiers, wording
from lockd_shared.statuses import parse_statuses


@dataclass(kw_only=True)
class OneName(Request):
    name: str = ""

    def __post_init__(self) -> None:
        self.name, self.name_key = identifiers.identifier("name", self.name)


class Availability(NamedTuple):
    free: bool
    message: str
    blockers: list[Blocker]
    warning: str | None = None
    waits_for_caller: bool = False


@dataclass(kw_only=True)
class Check(OneName, Question[Availability]):
    poll_seconds: float = 0
    verify_name: bool = False
    enclosing_tokens: Sequence[int] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        nesting.require_few(self.enclosing_tokens)

    def answer(self, ledger: Ledger, now: datetime) -> Availability:
        claim = Claim(self.name, self.name_key)
        blockers = self.access.shown(queue.blockers_of_name(ledger, claim))
        if blockers and nesting.awaits_enclosing(ledger, claim, self.enclosing_tokens):
            busy = f"{self.name} is busy: {wording.obstacles(blockers, now)}"
            message = f"{busy}.\nIt cannot be free before the run that this is inside has ended."
            return Availability(False, message, blockers, waits_for_caller=True)
        message = wording.busy(self.name, blockers, now) if blockers else f"{self.name} is free"
        return Availability(not blockers, message, blockers)

    def doubted(self, found: Availability) -> Availability:
        return found._replace(warning=wording.unknown_job(self.name))


class SuccessReply(NamedTuple):
    succeeded: bool
    message: str
    once: str | None = None
    succeeded_at: datetime | None = None
    warning: str | None = None


@dataclass(kw_only=True)
class Succeeded(OneName):
    once: str = ""
    once_per: str | None = None
    timezone: str | None = None
    since: datetime | None = None
    poll_seconds: float = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.period = periods.RequestedPeriod.checked(self.once, self.once_per, self.timezone)
        if self.since and (self.once or self.period.length):
            raise Invalid("give only one of a once key, a period and a time")
        if not (self.since or self.period.length):
            self.once = identifiers.identifier("once key", self.once)[0]
            placeholders.refuse("once key", self.once)

    @property
    def topic(self) -> str:
        """The key of the claim whose ending may change the answer."""
        # A period can be done by a run with another key, or with none.
        if not self.once or periods.Period.of_key(self.once, periods.zone(None)):
            return self.name_key
        return claims.once_claim(self.name, self.once).key

    def settle_key(self, now: datetime, job: Job) -> None:
        """Make the once key, and keep it. A reply that is held over midnight is still about the same day."""
        self.once = self.once or start_periods.current(job, self.period.period_at(now, job.timezone), now).key

    def answer(self, success: Success | None) -> SuccessReply:
        if success is None:
            waiting = f"{self.name} has not yet succeeded for {self.once}"
            return SuccessReply(False, f"{waiting}. If it uses once keys, only that key counts", self.once)
        message = f"{self.name} for {self.once} succeeded in run {success.run_id}"
        return SuccessReply(True, message, self.once, success.completed_at)

    def answer_since(self, last: datetime | None) -> SuccessReply:
        assert self.since
        if last is None:
            return SuccessReply(False, f"{self.name} has never succeeded")
        is_recent = last >= self.since
        message = (
            f"{self.name} has{'' if is_recent else ' not'} succeeded since {_utc(self.since)}. "
            f"Its last success was at {_utc(last)}"
        )
        return SuccessReply(is_recent, message, succeeded_at=last)

    def doubted(self, found: SuccessReply) -> SuccessReply:
        return found._replace(warning=wording.unknown_job(self.name))


def _utc(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


class Found(NamedTuple):
    run: Run


@dataclass(kw_only=True)
class FindRun(OneName, Command[Found]):
    guid: str = ""
    latest: bool = False
    lane = Lane.QUESTIONS

    def __post_init__(self) -> None:
        super().__post_init__()
        self.guid, self.guid_key = identifiers.identifier("GUID", self.guid)

    def declare(self, needs: Needs, ledger: Ledger) -> None:
        if self.latest:
            needs.guid_runs.add((self.name_key, self.guid_key, None))

    def apply(self, tx: Transaction) -> Found:
        if self.latest:
            if run := tx.last_run(self.name_key, self.guid_key):
                return Found(run)
            raise NotHeld(f"{self.name} has no run with GUID {self.guid}")
        for run in tx.ledger.of_plan(self.name_key, self.guid_key):
            if run.is_running:
                return Found(run)
        raise NotHeld(f"{self.name} has no running run that was acquired with GUID {self.guid}")


@dataclass(kw_only=True)
class OneNameOrAll(Request):
    name: str | None = None
    prefix: str | None = None

    def __post_init__(self) -> None:
        self.name_key = None if self.name is None else identifiers.identifier("name", self.name)[1]
        self.prefix_key = identifiers.optional_identifier("prefix", self.prefix)[1]
        if self.name_key and self.prefix_key:
            raise Invalid("give a name or a prefix, not both")

    def admit(self, access: Access) -> None:
        super().admit(access)
        if self.prefix_key and not any(own.startswith(self.prefix_key) for own in access.prefixes):
            access.require_name(self.prefix_key)

    @property
    def within(self) -> Access:
        """The caller's access, narrowed to the prefix."""
        if not (prefix := self.prefix_key):
            return self.access
        own = () if self.access.sees(prefix) else self.access.prefixes
        narrower = tuple(each for each in own if each.startswith(prefix))
        return self.access._replace(prefixes=narrower or (prefix,))

    def concerns(self, scope: Scope) -> bool:
        if self.name_key is not None:
            return scope.covers(self.name_key)
        within = self.within
        return within.sees(scope.key) or (scope.is_prefix and any(map(scope.covers, within.prefixes)))


class Names(NamedTuple):
    names: list[str]


class ListNames(OneNameOrAll):
    pass


class Page(NamedTuple):
    runs: list[Run]
    next_page_token: str | None


@dataclass(kw_only=True)
class History(OneNameOrAll):
    claimed: str | None = None
    statuses: Sequence[str] = ()
    since: datetime | None = None
    until: datetime | None = None
    page_size: int = 100
    page_token: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.claimed_key = None if self.claimed is None else identifiers.identifier("name", self.claimed)[1]
        bounds.require_between("the page size", self.page_size, 1, bounds.PAGE_SIZE)
        try:
            self.statuses = parse_statuses(self.statuses)
        except ValueError as error:
            raise Invalid(str(error)) from None
        self.before = pages.parse_history_token(self.page_token) if self.page_token else None
        if self.before and self.until and self.before[0] < self.until:
            # Given both, SQLite would start each page at `until`, and walk past all the earlier pages.
            self.until = None

    def admit(self, access: Access) -> None:
        super().admit(access)
        if self.claimed_key:
            access.require_name(self.claimed_key)

    def page(self, found: Iterable[Run]) -> Page:
        """Make a page from up to `page_size + 1` runs. The extra one shows that more follow."""
        room = Room()
        runs = list(room.fitting(map(self.access.run, found)))
        is_last = len(runs) <= self.page_size and not room.is_full
        runs = runs[: self.page_size]
        return Page(runs, None if is_last else pages.history_token(runs[-1]))


class StepLog(NamedTuple):
    step: str | None
    failed: bool
    text: str


class RunDetail(NamedTuple):
    run: Run
    steps: list[Step]
    events: list[Event]
    tables: list[ListedTable]
    error_log: str
    logs: list[StepLog]
    next_page_token: str | None = None


@dataclass(kw_only=True)
class GetRun(Request):
    run_id: int = 0
    page_token: str | None = None

    def __post_init__(self) -> None:
        self.bookmark = Bookmark.parse(self.page_token)


def settled_step(run: Run, step: Step) -> Step:
    """Bring a stored step up to date from its run. A step that was open when its run ended has failed."""
    if step.status != Letter.RUNNING:
        return step
    if run.ended_at or (run.is_settling and run.outcome is not Outcome.COMPLETE):
        return step._replace(status=Letter.FAILED, ended_at=run.ended_at)
    is_late = any(each.overrun and each.name == step.name for each in run.open_steps)
    return step._replace(overrun=step.overrun or is_late)


class Events(NamedTuple):
    events: list[Event]
    cursor: int


@dataclass(kw_only=True)
class Watch(OneNameOrAll):
    after: int | None = None
    poll_seconds: float = 0

    def wants(self, event: Event) -> bool:
        if not event.name_keys:
            return self.name_key is None and not self.within.prefixes
        own_name_is_seen = event.run_id is None or self.access.sees(event.name_keys[0])
        return own_name_is_seen and any(self.concerns(Scope(key, event.prefix)) for key in event.name_keys)
