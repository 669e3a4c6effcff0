"""Asking for a lease, and withdrawing the request."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from lockd.rules import bounds
from lockd.rules.access import Access
from lockd.rules.errors import Invalid, NotHeld, QueueFull
from lockd.rules.jobs import start_periods
from lockd.rules.leases import nesting, placeholders, queue, restarts, settling, transitions
from lockd.rules.leases.once import Spellings, clear_if_own
from lockd.rules.state import claims, periods
from lockd.rules.state.given import GIVEN, GIVEN_TEXTS, Given
from lockd.rules.state.ledger import Ledger
from lockd.rules.state.model import Blocker, Claim, Expiry, Job, Letter, Outcome, Run, State
from lockd.rules.state.records import Baseline, Success
from lockd.rules.state.sparse import revised
from lockd.rules.state.tickets import Ticket
from lockd.rules.state.transaction import Command, Lane, Needs, Transaction
from lockd.rules.text import identifiers, notes, wording

_BRIEF_GRANT = ("id", "name", "guid", "token", "ttl_seconds", "on_expiry", "stop_reason", "observed")
_POLICIES = {policy.value: policy for policy in Expiry}


class Answer(StrEnum):
    GRANTED = "granted"
    WAITING = "waiting"
    REFUSED = "refused"
    SKIPPED = "skipped"


class Acquired(NamedTuple):
    answer: Answer
    run: Run
    message: str = ""
    position: int = 0
    blockers: list[Blocker] | None = None
    database_ports: Sequence[int] = ()

    @property
    def vars(self) -> dict[str, str]:
        return self.run.raw_vars if self.answer is Answer.GRANTED else {}


# All that a holder needs to keep its lease.
BriefGrant = dict[str, object]


class _Wanted(NamedTuple):
    claims: tuple[Claim, ...]
    once: str | None
    plan_stopped_at: datetime | None = None
    repeat_of: int | None = None


@dataclass(kw_only=True)
class Acquire(Given, Command[Acquired | BriefGrant]):
    request_id: str = ""
    name: str = ""
    guid: str = ""
    attempt: int = 1
    restart: bool = False
    redo: bool = False
    supervised: bool = False
    ttl_seconds: float | None = None
    on_expiry: str | None = None
    wait_seconds: float = 0
    poll_seconds: float = 0
    writes: Sequence[str] = ()
    reads: Sequence[str] = ()
    once: str | None = None
    once_per: str | None = None
    timezone: str | None = None
    former_once: str | None = None
    enclosing_tokens: Sequence[int] = ()
    brief: bool = False
    remote: bool | None = None
    observe: bool = False

    def __post_init__(self) -> None:
        self.name, self.name_key = identifiers.identifier("name", self.name)
        self.guid, self.guid_key = identifiers.identifier("GUID", self.guid)
        self.request_id = identifiers.request_id(self.request_id)
        self._period = periods.RequestedPeriod.checked(self.once, self.once_per, self.timezone)
        if self._period.length:
            self.once = None
        # When it was first looked at, and its job's settings then.
        self._arrival: tuple[datetime, Job] | None = None
        self._spellings: Spellings | None = None
        if self.writes or self.reads:
            self.writes, self.reads = claims.unescaped(self.writes), claims.unescaped(self.reads)
        self.claims = claims.requested(self.name, self.writes, self.reads, self.once)
        self.once = self.once and identifiers.identifier("once key", self.once)[0]
        placeholders.refuse("GUID", self.guid)
        if self.once:
            placeholders.refuse("once key", self.once)
        self.former_once = identifiers.optional_identifier("former once key", self.former_once)[0]
        if self.former_once and not self.once:
            raise Invalid("a former once key needs a once key")
        nesting.require_few(self.enclosing_tokens)
        self.params = self.params and notes.params(self.params)
        # A request that polls may be a waiter confirming its turn, which must not wait behind new work.
        self.lane = Lane.URGENT if self.poll_seconds > 0 else Lane.NEW_WORK
        for name in GIVEN_TEXTS:
            if text := getattr(self, name):
                setattr(self, name, notes.note(text, bounds.NAME_CHARACTERS))
        bounds.require_between("the attempt", self.attempt, 1, bounds.ATTEMPTS)
        bounds.require_between("the wait", self.wait_seconds, 0, bounds.LONGEST_WAIT_SECONDS, " seconds")
        bounds.require_between(
            "the TTL", self.ttl_seconds, bounds.SHORTEST_TTL_SECONDS, bounds.LONGEST_TTL_SECONDS, " seconds"
        )
        bounds.require_between("max_errors", self.max_errors, 0, bounds.COUNT)
        if self.on_expiry is not None and self.on_expiry not in _POLICIES:
            raise Invalid("on_expiry must be settle, release or hold")
        # The engine sets this while it lets a request that will not queue wait a moment for a settling run.
        self.has_grace = False
        if self.observe:
            self.wait_seconds = 0

    def gist(self) -> object:
        return (
            self.guid_key,
            self.attempt,
            self.supervised,
            [(claim.key, claim.shared) for claim in self.claims],
            *([self._period.length] if self._period.length else []),
        )

    def is_premature(self, ledger: Ledger) -> bool:
        return not self.observe and ledger.is_in_flux(self.claims)

    def declare(self, needs: Needs, ledger: Ledger) -> None:
        needs.recall(self.retry_ticket)
        needs.want(Baseline, self.name_key)
        if not self.supervised:
            needs.guid_runs.add((self.name_key, self.guid_key, None))
            # A later attempt inherits the key, which a correction may have spent since.
            needs.want_successes(ledger.of_plan(self.name_key, self.guid_key))
        if self._period.length and not self.supervised:
            needs.plan_keys.add((self.name_key, self.guid_key))
        if self.once or self._period.length:
            assert needs.wall
            job = ledger.settings.job(self.name, self.name_key)
            self._arrival = self._arrival or (needs.wall, job)
            # `apply` complains of a missing zone, unless the plan has its key already.
            with suppress(Invalid):
                once = self.once or self._key_at_arrival()
                self._spellings = Spellings.of(job, once, self._period.timezone, self.former_once)
                self._spellings.declare(needs)

    def apply(self, tx: Transaction) -> Acquired | BriefGrant:
        acquired = self._decide(tx)
        if acquired.run.observed and not self.observe and acquired.answer is Answer.GRANTED:
            acquired = acquired._replace(message=_unguarded(acquired))
        if tx.warehouses and acquired.answer is Answer.GRANTED:
            acquired = acquired._replace(database_ports=settling.database_ports(tx, acquired.run))
        if not self.brief or acquired.answer is not Answer.GRANTED:
            return acquired
        run = {name: getattr(acquired.run, name) for name in _BRIEF_GRANT}
        return {
            "answer": acquired.answer,
            "run": run,
            "vars": acquired.vars,
            "message": acquired.message,
            "database_ports": acquired.database_ports,
        }

    def _decide(self, tx: Transaction) -> Acquired:
        if tx.earlier(self.retry_ticket):
            return self._repeat(tx)
        last = None if self.supervised else tx.last_run(self.name_key, self.guid_key)
        if last and not last.has_ended:
            self.access.require_own(last)
            last = transitions.unless_pointless(tx, last)
        if last and self.attempt < last.attempt:
            raise NotHeld(
                f"attempt {self.attempt} is out of date: {wording.label(last)} is attempt {last.attempt}"
            )
        if last and not last.has_outcome and self.attempt == last.attempt:
            return self._join(tx, last)
        wanted = self._with_inherited(last, self._once_key(tx))
        if last:
            wanted = wanted._replace(plan_stopped_at=restarts.stopped_at(last, tx.wall))
        for claim in wanted.claims:
            self.access.require_name(claim.key)
        if self.redo and self.restart and last and self._spellings:
            clear_if_own(tx, last, self._spellings)
        key = wanted.claims[-1].key
        success = (tx.get(Success, key) or self._success_as_asked(tx, key)) if wanted.once else None
        if success and self.observe:
            wanted = wanted._replace(repeat_of=success.run_id)
        elif success:
            draft = self._adopted(tx, self._draft(tx, wanted))
            return _refused(tx, transitions.skip(tx, draft, success.run_id), self.access)
        if last and not last.has_outcome:
            return self._supersede(tx, last, wanted)
        if last and not (_may_retry(last) or self.restart or self.observe or self.attempt > last.attempt):
            raise NotHeld(
                f"{wording.ended(last)}. To run this GUID again, use --restart or a higher --attempt"
            )
        return self._open(tx, wanted)

    def _once_key(self, tx: Transaction) -> str | None:
        if not self._period.length:
            return self.once
        # A step after midnight belongs to the day on which its plan began.
        of_plan = None if self.supervised else tx.once_of_plan(self.name_key, self.guid_key)
        return of_plan or self._key_at_arrival()

    def _key_at_arrival(self) -> str:
        assert self._arrival
        moment, job = self._arrival
        return start_periods.current(job, self._period.period_at(moment, job.timezone), moment).key

    def _success_as_asked(self, tx: Transaction, key: str) -> Success | None:
        """Return the success of this request's once key, under any of the keys that its work has gone by.

        Return None if `key` is not the request's own, as when its plan already had a different one.
        """
        if self._spellings and key == self._spellings.named[0]:
            return next(iter(self._spellings.successes(tx)), None)
        return None

    def _with_inherited(self, last: Run | None, once: str | None) -> _Wanted:
        """Add the names and the once key of the plan's last run, where this request gives none.

        A restart may begin at a step that gives only the GUID, and must still hold the plan's names.
        """
        if last is None and not self._period.length:
            return _Wanted(self.claims, once)
        writes, reads = self.writes, self.reads
        if last and not (writes or reads):
            writes, reads = last.writes, last.reads
        once = once or (last.once if last else None)
        return _Wanted(claims.requested(self.name, writes, reads, once), once)

    def _open(self, tx: Transaction, wanted: _Wanted) -> Acquired:
        run = self._draft(tx, wanted)
        if not tx.ledger.has_room_for(run):
            raise QueueFull(
                f"the runs of {run.owner} with many names or long parameters are at their limit of memory. "
                "Try again when some of them have ended"
            )
        is_blocked = not run.observed and bool(queue.blockers(tx.ledger, run))
        if is_blocked and run.enclosing_ids:
            resolution = nesting.judge(tx.ledger, run)
            if resolution.circle:
                return _refused_inside(tx, self._adopted(tx, run), resolution.circle, self.access)
            run = resolution.passing.get(run.id, run)
            is_blocked = bool(queue.blockers(tx.ledger, run))
        if not is_blocked:
            return _grant(transitions.start(tx, self._adopted(tx, run)))
        if not (wait_seconds := self._wait_seconds(tx, run)):
            return _refused(tx, transitions.refuse(tx, self._adopted(tx, run), Outcome.BUSY), self.access)
        for claim in wanted.claims:
            if tx.ledger.claimants(claim.key).waiting >= bounds.WAITERS_PER_NAME:
                raise QueueFull(
                    f"the queue for {claim.name} is at its limit of {bounds.WAITERS_PER_NAME:,} waiters"
                )
        queued = transitions.enqueue(tx, self._adopted(tx, run), wait_seconds, self.poll_seconds)
        return _waiting(tx, queued, self.access)

    def _wait_seconds(self, tx: Transaction, run: Run) -> float:
        """Return how long the request may wait.

        Even one that will not queue waits a moment while lockd ends a failed run's sessions. Otherwise an
        immediate retry would always be refused.
        """
        if self.wait_seconds or self.observe or not self.has_grace:
            return self.wait_seconds
        earlier = queue.unsettled_attempt(tx.ledger, run)
        in_the_way = [earlier] if earlier else [each.run for each in queue.blockers(tx.ledger, run)]
        is_brief = all(
            other and other.settlement and other.settlement.is_covered and not other.stale
            for other in in_the_way
        )
        return bounds.SETTLING_GRACE_SECONDS if is_brief else 0

    def _repeat(self, tx: Transaction) -> Acquired:
        """Answer a request that lockd has seen before: a retry, or a waiter that asks again."""
        run = tx.run_of_request(self.retry_ticket)
        if run is None:
            raise NotHeld("this request was cancelled")
        if (run.name_key, run.guid_key) != (self.name_key, self.guid_key):
            raise Invalid("this request_id was used for another name or GUID")
        self.access.require_own(run)
        run = transitions.unless_pointless(tx, run)
        # While it waited, the work may have been done under a former key.
        if run.is_queued and (success := self._success_as_asked(tx, run.once_claim_key)):
            run = transitions.skip(tx, run, success.run_id)
        if run.state is State.WAITING:
            wait_seconds = self._wait_seconds(tx, run)
            run = transitions.keep_waiting(tx, run, wait_seconds, self.poll_seconds)
            if run.state is State.WAITING:
                return _waiting(tx, run, self.access) if wait_seconds else _refused(tx, run, self.access)
        if not run.has_outcome:
            return _granted(tx, run)
        if run.status is Letter.ABORTED:
            return _refused(tx, run, self.access)
        raise NotHeld(wording.ended(run))

    def _join(self, tx: Transaction, run: Run) -> Acquired:
        """Another step of the same plan got here first, and this one shares its run."""
        # A plan that was under way when its plug-in was upgraded keeps its former key.
        wanted = self.claims[:-1] if run.once and run.once == self.former_once else self.claims
        if not queue.covers(run.claims, wanted) or (self._period.length and not run.once):
            raise Invalid(
                f"{wording.label(run)} was acquired with other --write, --read or --once options. "
                "A run gets all its names at its start, so give them in the first acquire"
            )
        is_waiting = run.state is State.WAITING
        if is_waiting and not self._wait_seconds(tx, run):
            # This gets no row of its own: the plan's one run is waiting, and will get one.
            return _refused(tx, run, self.access)
        tx.remember(self.retry_ticket, run)
        if not is_waiting:
            return _granted(tx, self._with_terms(run))
        shared = transitions.share_wait(
            tx, self._with_terms(self._with_enclosing(tx, run)), self._wait_seconds(tx, run)
        )
        return _waiting(tx, shared, self.access)

    def _supersede(self, tx: Transaction, older: Run, wanted: _Wanted) -> Acquired:
        ended = transitions.end(tx, older, Outcome.SUPERSEDED, f"Superseded by attempt {self.attempt}")
        # An attempt that has to settle hands its names on when it has.
        is_heir = older.holds and ended.has_ended and queue.covers(older.claims, wanted.claims)
        if tx.ledger.settings.is_recovering or self.observe or not is_heir:
            return self._open(tx, wanted)
        # The plan carries on with what it held, whatever waiters, pauses or limits have come since.
        heir = self._adopted(tx, self._draft(tx, wanted))
        seated = revised(heir, claims=transitions.inherited(older, heir.claims), state=State.OFFERED)
        return _grant(transitions.start(tx, seated))

    def _draft(self, tx: Transaction, wanted: _Wanted) -> Run:
        """Return the run that this request would be. It takes no id yet, since it may be turned away."""
        run = Run(
            id=queue.LAST,
            name=self.name,
            name_key=self.name_key,
            guid=self.guid,
            guid_key=self.guid_key,
            attempt=self.attempt,
            claims=wanted.claims,
            once=wanted.once,
            key_label=self.access.label,
            supervised=self.supervised,
            ttl_seconds=bounds.SUPERVISED_TTL_SECONDS if self.supervised else bounds.UNSUPERVISED_TTL_SECONDS,
            on_expiry=Expiry.HOLD,
            requested_at=tx.wall,
            raw_vars={},
            **{name: getattr(self, name) for name in GIVEN},
        )
        if self.observe:
            run = revised(run, observed=True, on_expiry=Expiry.RELEASE)
        if wanted.repeat_of:
            run = revised(run, repeat_of=wanted.repeat_of)
        if wanted.plan_stopped_at:
            run = revised(run, plan_stopped_at=wanted.plan_stopped_at)
        return self._with_terms(self._with_enclosing(tx, run))

    def _adopted(self, tx: Transaction, draft: Run) -> Run:
        """Give the draft its id, and remember which request it came from."""
        run = revised(draft, id=tx.new_run_id())
        if run.once:
            run = start_periods.noted(tx, run)
        tx.remember(self.retry_ticket, run)
        return run

    def _with_enclosing(self, tx: Transaction, run: Run) -> Run:
        if not self.enclosing_tokens:
            return run
        ids = nesting.enclosing_ids(tx.ledger, self.enclosing_tokens, run.enclosing_ids or ())
        return revised(run, enclosing_ids=ids or None)

    def _with_terms(self, run: Run) -> Run:
        """Return the run with this request's TTL, `on_expiry` and `remote`."""
        if self.observe and not run.observed:
            # An observed step must not loosen the terms of the guarded plan that it joins.
            return run
        if self.remote is not None:
            run = revised(run, remote=self.remote)
        ttl_seconds = self.ttl_seconds or run.ttl_seconds
        if run.observed:
            return revised(run, ttl_seconds=ttl_seconds)
        if self.on_expiry is not None:
            return revised(
                run, ttl_seconds=ttl_seconds, on_expiry=_POLICIES[self.on_expiry], expiry_chosen=True
            )
        is_implied = self.ttl_seconds is not None and not run.expiry_chosen
        return revised(
            run, ttl_seconds=ttl_seconds, on_expiry=Expiry.RELEASE if is_implied else run.on_expiry
        )


class Cancelled(NamedTuple):
    run: Run | None


@dataclass(kw_only=True)
class Cancel(Command[Cancelled]):
    request_id: str = ""

    def __post_init__(self) -> None:
        self.request_id = identifiers.request_id(self.request_id)

    @cached_property
    def retry_ticket(self) -> Ticket:
        return Ticket(self.request_id, self.access.label, f"{Acquire.__name__}:")

    def declare(self, needs: Needs, ledger: Ledger) -> None:
        needs.recall(self.retry_ticket)

    def apply(self, tx: Transaction) -> Cancelled:
        if not tx.earlier(self.retry_ticket):
            # The Acquire may still be on its way, and must then find itself cancelled.
            tx.remember(self.retry_ticket)
        run = tx.run_of_request(self.retry_ticket)
        if run:
            self.access.require_own(run)
        if run is None or run.has_outcome:
            return Cancelled(run)
        if run.joined or (run.is_running and not run.supervised):
            # Other steps of the plan may be waiting for this lease, or working under it.
            return Cancelled(run)
        return Cancelled(transitions.end(tx, run, Outcome.CANCELLED, "Cancelled before it started"))


@dataclass(kw_only=True)
class WaiterHungUp(Command[None]):
    """A waiter's connection has closed while its request was held."""

    # The run as it was when that request was answered.
    waiter: Run

    def declare(self, needs: Needs, ledger: Ledger) -> None:
        pass

    def apply(self, tx: Transaction) -> None:
        run = tx.ledger.runs.get(self.waiter.id)
        # It may have asked again since, through another replica.
        if run and run.is_queued and not run.joined and run.heartbeat_at == self.waiter.heartbeat_at:
            transitions.step_aside(tx, run)


def _may_retry(run: Run) -> bool:
    return run.status is Letter.ABORTED or run.outcome is Outcome.FAILED


def _granted(tx: Transaction, run: Run) -> Acquired:
    return _grant(transitions.start(tx, run) if run.state is State.OFFERED else transitions.renew(tx, run))


def _grant(run: Run) -> Acquired:
    notices = (restarts.notice(run), run.overlap_notice)
    return Acquired(Answer.GRANTED, run, "\n".join(filter(None, notices)))


def _unguarded(joined: Acquired) -> str:
    warning = f"this step is not guarded: it has joined {wording.label(joined.run)}, which is only observed"
    return f"{warning}\n{joined.message}".rstrip()


def _waiting(tx: Transaction, run: Run, access: Access) -> Acquired:
    blockers = access.shown(queue.blockers(tx.ledger, run))
    position = queue.position(tx.ledger, run)
    message = (
        f"waiting for {run.name}, number {position} in the queue: {wording.obstacles(blockers, tx.wall)}"
    )
    return Acquired(Answer.WAITING, run, message, position, blockers)


def _refused(tx: Transaction, run: Run, access: Access) -> Acquired:
    if run.outcome is Outcome.SKIPPED:
        return Acquired(Answer.SKIPPED, run, f"skipped {run.name}. {run.description.removeprefix('Abort. ')}")
    blockers = access.shown(queue.blockers(tx.ledger, run))
    # A waiter that was refused to break a circle must be told so.
    is_plain = run.outcome in (Outcome.PAUSED, None) or (run.outcome is Outcome.BUSY and not run.wait_ends)
    lines = [] if is_plain and blockers else [wording.ended(run) + "."]
    if blockers:
        lines.append(wording.busy(run.name, blockers, tx.wall))
    return Acquired(Answer.REFUSED, run, "\n".join(lines), blockers=blockers)


def _refused_inside(tx: Transaction, run: Run, circle: list[Blocker], access: Access) -> Acquired:
    refused = transitions.refuse_circle(tx, run, circle)
    shown = access.shown(circle)
    message = wording.circle(shown) if len(shown) == len(circle) else wording.ended(refused)
    return Acquired(Answer.REFUSED, refused, message, blockers=shown[:1])
