"""What a holder can do with its lease: keep it, or end the run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any, NamedTuple

from lockd.rules import bounds
from lockd.rules.access import Access
from lockd.rules.errors import Invalid, NotHeld
from lockd.rules.leases import accounts, late, settling, successes, transitions
from lockd.rules.leases.accounts import Occasion
from lockd.rules.loads import rejects
from lockd.rules.loads.counted_logs import CountedLogs
from lockd.rules.state.ledger import Ledger
from lockd.rules.state.model import Outcome, Run
from lockd.rules.state.records import Baseline
from lockd.rules.state.settlement import ConnectionState, Oversight
from lockd.rules.state.sparse import revised
from lockd.rules.state.tickets import Ticket
from lockd.rules.state.transaction import Command, Lane, Needs, Reply, Transaction
from lockd.rules.text import identifiers, notes, wording


@dataclass(kw_only=True)
class HolderCommand(Command[Reply]):
    """A command that only the run's holder may give."""

    name: str = ""
    guid: str = ""
    attempt: int | None = None
    token: int | None = None
    connections: Sequence[Mapping[str, Any]] = ()
    supervisor: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        self.name, self.name_key = identifiers.identifier("name", self.name)
        self.guid, self.guid_key = identifiers.identifier("GUID", self.guid)
        bounds.require_between("the attempt", self.attempt, 1, bounds.ATTEMPTS)
        self._account = accounts.checked(self.supervisor, self.connections)

    def admit(self, access: Access) -> None:
        super().admit(access)
        self._account = self._account.sent_with(access)

    def declare(self, needs: Needs, ledger: Ledger) -> None:
        run = ledger.with_token(self.name_key, self.guid_key, self.token or 0)
        if run is None:
            needs.guid_runs.add((self.name_key, self.guid_key, self.token))
            successes.declare(needs, ledger.of_plan(self.name_key, self.guid_key))
        elif run.settlement:
            successes.declare(needs, [run])
        self._account.declare(needs, self.name_key)

    def own_run(self, tx: Transaction) -> Run:
        """Return the caller's run, in whatever state it is."""
        attempt = self.attempt
        if self.token is None:
            run, attempt = tx.last_run(self.name_key, self.guid_key), attempt or 1
        else:
            run = tx.run_with_token(self.name_key, self.guid_key, self.token)
        if run is None:
            raise NotHeld(self._why_not_found(tx))
        if not run.has_ended:
            self.access.require_own(run)
        if attempt not in (None, run.attempt):
            raise NotHeld(f"{wording.label(run)} is attempt {run.attempt}, not attempt {attempt}")
        return run

    def _heard(self, tx: Transaction, run: Run) -> Run:
        """Store what this request has said of a settling run's work, and end the run if nothing is left."""
        if not self._account.is_of_a_step:
            run = revised(run, heartbeat_at=tx.wall)
        return transitions.go_on_settling(tx, run)

    def _why_not_found(self, tx: Transaction) -> str:
        if self.token is not None:
            return f"{self.name} has no run with GUID {self.guid} and token {self.token}"
        if run := next(tx.ledger.supervised(self.name_key, self.guid_key), None):
            return f"{wording.label(run)} belongs to a `lockctl run` or a Python block, and needs its token"
        return f"{self.name} has no run with GUID {self.guid}"


class Renewed(NamedTuple):
    run: Run | None
    stop_reason: str | None
    notice: str | None = None


@dataclass(kw_only=True)
class Heartbeat(HolderCommand[Renewed]):
    leftovers: str | None = None
    brief: bool = False
    lane = Lane.HEARTBEATS

    def __post_init__(self) -> None:
        super().__post_init__()
        self.leftovers = self.leftovers and notes.note(self.leftovers)

    def apply(self, tx: Transaction) -> Renewed:
        run = self.own_run(tx)
        if run.is_settling and self._account.is_given:
            return self._while_settling(tx, run)
        run = accounts.noted(tx, _require_running(run), self._account)
        # A step must not keep alive a run whose own supervisor is dead.
        is_bystander = run.supervised and self._account.is_of_a_step
        run = transitions.hear(tx, run) if is_bystander else transitions.renew(tx, run)
        if self.leftovers:
            run = transitions.flag_leftovers(tx, run, self.leftovers)
        return Renewed(None if self.brief else run, run.stop_reason, run.overlap_notice)

    def _while_settling(self, tx: Transaction, run: Run) -> Renewed:
        assert run.settlement
        # Somebody else may have failed the run, and this work be going on.
        stop_reason = None if run.outcome is Outcome.COMPLETE else run.settlement.ending
        # A holder whose lease has expired gets an error, since it would take any answer as permission to go
        # on.
        is_refused = run.outcome is Outcome.EXPIRED and not self._account.is_of_a_step
        if self.supervisor is not None or not is_refused:
            run = self._heard(tx, accounts.noted(tx, run, self._account))
        if is_refused:
            raise NotHeld(wording.ended(run))
        return Renewed(None if self.brief else run, stop_reason, run.overlap_notice)


class Verdict(StrEnum):
    """Why a run has not ended as its holder says."""

    LOST = "lost"
    TOO_MANY_ERRORS = "too_many_errors"
    UNKNOWN = "unknown"


class Ended(NamedTuple):
    run: Run | None
    changed: bool
    message: str
    verdict: Verdict | None = None


@dataclass(kw_only=True)
class _Ending(HolderCommand[Ended]):
    request_id: str = ""
    exit_code: int | None = None
    if_silent_since: datetime | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.request_id = identifiers.request_id(self.request_id)

    def gist(self) -> object:
        return self.name_key, self.guid_key, self.attempt

    def declare(self, needs: Needs, ledger: Ledger) -> None:
        super().declare(needs, ledger)
        if self.token is None:
            needs.recall(self.retry_ticket)

    def _target(self, tx: Transaction) -> Run:
        run = self.own_run(tx) if self.token is not None else self._first_target(tx)
        since = self.if_silent_since
        if since and not run.has_outcome and run.heartbeat_at and run.heartbeat_at > since:
            raise NotHeld(f"{wording.label(run)} has been heard from since the time in if_silent_since")
        return run

    def _first_target(self, tx: Transaction) -> Run:
        """A retry gets what the first try got, even if the GUID has moved on."""
        if tx.is_first_try(self.retry_ticket):
            tx.remember(self.retry_ticket, self.own_run(tx))
        run = tx.run_of_request(self.retry_ticket)
        if run is None:
            raise NotHeld(f"{self.name} had no such run when this request first arrived")
        if (run.name_key, run.guid_key) != (self.name_key, self.guid_key):
            raise Invalid("this request_id was used for another name or GUID")
        if not run.has_ended:
            self.access.require_own(run)
        return run

    def _with_last_word(self, tx: Transaction, run: Run) -> Run:
        ending = revised(run, exit_code=self.exit_code, ending_request=self.request_id)
        return self._with_account(tx, ending)

    def _with_account(self, tx: Transaction, run: Run) -> Run:
        return accounts.noted(tx, run, self._account, Occasion.END_OF_RUN)

    def _answer(self, run: Run, verdict: Verdict | None = None) -> Ended:
        changed = run.ending_request == self.request_id
        return Ended(run, changed, f"{'' if changed else 'nothing changed: '}{wording.ended(run)}", verdict)


@dataclass(kw_only=True)
class Complete(_Ending):
    brief: bool = False
    late_seconds: float | None = None
    errors: int | None = None
    report_id: str = ""
    counted_logs: str = ""
    explain: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        bounds.require_between("late_seconds", self.late_seconds, 0, bounds.LONGEST_AGE_SECONDS)
        bounds.require_between("errors", self.errors, 0, bounds.COUNT)
        self.report_id = self.report_id and identifiers.request_id(self.report_id)
        # The counted files are looked up before the run is, so they can be used only if a token names the
        # run.
        self._logs = CountedLogs(self.counted_logs if self.token else "")

    def declare(self, needs: Needs, ledger: Ledger) -> None:
        super().declare(needs, ledger)
        needs.want(Baseline, self.name_key)
        if self.report_id:
            needs.recall(self._report)
        self._logs.declare(needs, self.token)
        if self.token and self.late_seconds is not None:
            needs.late_tokens.add(self.token)
        by_token = ledger.with_token(self.name_key, self.guid_key, self.token or 0)
        # A correction may have spent the key since this run started.
        needs.want_successes([by_token] if by_token else ledger.of_plan(self.name_key, self.guid_key))

    def apply(self, tx: Transaction) -> Ended:
        is_retry = self.token is None and tx.earlier(self.retry_ticket)
        try:
            run = self._target(tx)
        except NotHeld as not_held:
            return self._refuse(Ended(None, False, str(not_held), Verdict.UNKNOWN))
        if run.is_running and not is_retry:
            run = self._complete(tx, run)
        elif run.is_settling and run.outcome is Outcome.COMPLETE:
            run = self._heard(tx, self._with_account(tx, run))
        elif self.token and self.late_seconds is not None:
            reported = self._with_last_word(tx, run)
            if late.corrects(tx, reported, self.late_seconds):
                self.access.require_own(run)
                ended_at = late.ended_at(tx, run, self.late_seconds)
                run = transitions.correct(tx, reported, ended_at, late.repeats(tx, run))
        if run.outcome is not Outcome.COMPLETE:
            return self._refuse(self._why_not_complete(tx, run))
        if self.brief and run.has_ended:
            return Ended(None, run.ending_request == self.request_id, "")
        return self._answer(run)

    def _why_not_complete(self, tx: Transaction, run: Run) -> Ended:
        if not run.has_outcome:
            return Ended(run, False, f"{wording.label(run)} had not started", Verdict.LOST)
        if run.is_settling and self._account.is_given:
            run = self._heard(tx, self._with_account(tx, run))
        is_rejected = run.too_many_errors and run.outcome in (Outcome.FAILED, Outcome.EXPIRED)
        verdict = Verdict.TOO_MANY_ERRORS if is_rejected else Verdict.LOST
        return Ended(run, run.ending_request == self.request_id, wording.ended(run), verdict)

    def _refuse(self, ended: Ended) -> Ended:
        if not self.explain:
            raise NotHeld(ended.message)
        return ended

    @property
    def _report(self) -> Ticket:
        return Ticket(self.report_id, self.access.label, "Report:")

    def _complete(self, tx: Transaction, run: Run) -> Run:
        run = self._with_last_word(tx, run)
        if self.late_seconds is not None and not (run.is_supervised_or_attended and run.too_many_errors):
            # It finished before it heard of any request to stop.
            run = revised(run, stop_reason=None, ended_at=late.ended_at(tx, run, self.late_seconds))
        holder = Oversight.WATCHING if self._account.is_given else Oversight.BLIND
        return transitions.end(tx, run, Outcome.COMPLETE, holder=holder)

    def _with_account(self, tx: Transaction, run: Run) -> Run:
        account = self._account
        if not account.is_given:
            return accounts.all_closed(tx, run)
        if not account.is_empty or settling.has_reported_work(run):
            return super()._with_account(tx, run)
        return run

    def _with_last_word(self, tx: Transaction, run: Run) -> Run:
        if self.errors and not (self.report_id and tx.earlier(self._report)):
            run = rejects.with_more(run, self._logs.uncounted(tx, run, self.errors))
        return super()._with_last_word(tx, run)


@dataclass(kw_only=True)
class Fail(_Ending):
    reason: str = ""
    all_closed: bool = False
    work_may_go_on: bool = False
    nothing_done: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self.reason = notes.note(self.reason)

    def apply(self, tx: Transaction) -> Ended:
        try:
            run = self._target(tx)
        except NotHeld as not_held:
            return Ended(None, False, f"nothing changed: {not_held}", Verdict.UNKNOWN)
        is_watching = self._account.is_given or self.all_closed
        if run.is_running:
            failed = self._with_last_word(tx, run)
            holder = Oversight.WATCHING if is_watching else Oversight.BLIND
            is_abort = self.nothing_done and not _may_have_worked(failed)
            outcome = Outcome.CANCELLED if is_abort else Outcome.FAILED
            run = transitions.end(tx, failed, outcome, self.reason, holder)
        elif run.is_queued:
            cancelled = self._with_last_word(tx, run)
            return self._answer(
                transitions.end(tx, cancelled, Outcome.CANCELLED, "The plan failed while it waited")
            )
        elif run.is_settling and (is_watching or self.work_may_go_on):
            run = self._heard(tx, self._with_account(tx, run))
        return self._answer(run, None if run.outcome in (Outcome.COMPLETE, Outcome.FAILED) else Verdict.LOST)

    def _with_account(self, tx: Transaction, run: Run) -> Run:
        if self.work_may_go_on:
            run = revised(run, work_may_go_on=True)
        if self.all_closed:
            run = accounts.all_closed(tx, run)
        return super()._with_account(tx, run)


def _may_have_worked(run: Run) -> bool:
    has_programs = any(each.programs for each in run.supervisors)
    is_connected = any(each.state is not ConnectionState.CLOSED for each in run.connections)
    return bool(run.open_steps or run.remote_left) or run.work_may_go_on or has_programs or is_connected


def _require_running(run: Run) -> Run:
    if run.has_outcome:
        raise NotHeld(wording.ended(run))
    if run.is_queued:
        raise NotHeld(f"{wording.label(run)} is still waiting")
    return run
