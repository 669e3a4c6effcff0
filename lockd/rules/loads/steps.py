"""Steps, counts and rejected rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from lockd.rules import bounds
from lockd.rules.access import Access
from lockd.rules.errors import Invalid, NotHeld, QueueFull
from lockd.rules.jobs import overruns
from lockd.rules.leases import accounts, settling, successes, transitions
from lockd.rules.leases.accounts import Occasion
from lockd.rules.loads import excerpts, rejects
from lockd.rules.loads.counted_logs import CountedLogs
from lockd.rules.loads.work_command import WorkCommand
from lockd.rules.state.ledger import Ledger
from lockd.rules.state.model import Letter, OpenStep, Run
from lockd.rules.state.records import Baseline, LogPiece, Step
from lockd.rules.state.sparse import revised
from lockd.rules.state.transaction import Needs, Transaction
from lockd.rules.text import identifiers, notes
from lockd_shared import COUNTS
from lockd_shared.step_waits import MOST_OPEN_STEPS, why_step_waits


class StepReply(NamedTuple):
    run: Run
    vars: dict[str, str]
    # Why the rejected rows are too many, if they are.
    too_many_errors: str | None
    database_ports: Sequence[int] = ()
    warning: str | None = None


@dataclass(kw_only=True)
class _StepCommand(WorkCommand[StepReply]):
    step: str | None = None
    holder: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.name is None:
            raise Invalid("the name is empty")
        self.holder = self.holder and identifiers.request_id(self.holder)
        self.step_key: str | None = None
        if self.step is not None or not isinstance(self, Report):
            self.step, self.step_key = identifiers.identifier("step", self.step or "")
        self.baseline_key = overruns.baseline_key(self.name_key, self.step_key)

    def gist(self) -> object:
        return self.name_key, self.guid_key, self.step_key

    def declare(self, needs: Needs, ledger: Ledger) -> None:
        super().declare(needs, ledger)
        if self.step_key:
            needs.want(Baseline, self.baseline_key)
            for run in self.matches(ledger):
                needs.want(Step, self._key(run))

    def apply(self, tx: Transaction) -> StepReply:
        run = self.running_run(tx)
        if (earlier := tx.earlier(self.retry_ticket)) is None:
            run = self._change(tx, run)
            tx.remember(self.retry_ticket, run)
        elif earlier.run_id != run.id:
            raise NotHeld("the run that this request was for has ended")
        return StepReply(run, run.raw_vars, self._excess(tx, run))

    def _change(self, tx: Transaction, run: Run) -> Run:
        raise NotImplementedError

    def _excess(self, tx: Transaction, run: Run) -> str | None:
        return None

    def _key(self, run: Run) -> str:
        return f"{run.id}\n{self.step_key}"

    def _record(self, tx: Transaction, run: Run) -> Step:
        assert self.step
        return tx.record_of(run, Step, self._key(run)) or Step(self._key(run), run.id, self.step, tx.wall)

    def _is_anothers(self, tx: Transaction, run: Run) -> bool:
        """Return whether another try holds the step. That try may be at work, so only it may end the step."""
        step = self._record(tx, run)
        return step.holder not in (None, self.holder) and (bool(self.holder) or step.status == Letter.RUNNING)

    def _others(self, run: Run) -> tuple[OpenStep, ...]:
        return tuple(step for step in run.open_steps if step.key != self.step_key)


@dataclass(kw_only=True)
class StartStep(_StepCommand):
    supervisor: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._account = accounts.checked(self.supervisor, ())

    def declare(self, needs: Needs, ledger: Ledger) -> None:
        super().declare(needs, ledger)
        self._account.declare(needs, self.name_key)

    def apply(self, tx: Transaction) -> StepReply:
        progress = super().apply(tx)
        # Also on a retry, since the step counts its TTL from the try that was answered.
        run = transitions.hear(tx, accounts.noted(tx, progress.run, self._account))
        return progress._replace(run=run, database_ports=settling.database_ports(tx, run))

    def _change(self, tx: Transaction, run: Run) -> Run:
        assert self.step and self.step_key
        others = self._others(run)
        if self.holder and (reason := why_step_waits(run, is_open=len(others) < len(run.open_steps))):
            raise QueueFull(f"step {self.step} of run {run.id} must wait: {reason}")
        if not self.holder and self._is_anothers(tx, run):
            return run
        if len(others) >= MOST_OPEN_STEPS:
            raise Invalid(f"the run is at its limit of {MOST_OPEN_STEPS} steps at a time")
        # A refusal of its supervisor must come before the step is opened.
        run = accounts.noted(tx, run, self._account)
        expected, threshold = overruns.expectation(
            tx.get(Baseline, self.baseline_key), tx.overrun_floor_seconds
        )
        before = self._record(tx, run)
        started = before._replace(
            earlier_passes=before.passes,
            earlier_failures=before.failed_passes,
            earlier_failed_exit_code=before.failed_exit_code,
            # A pass that is still open counts until now, so that no time is lost or counted twice.
            earlier_seconds=before._replace(ended_at=before.ended_at or tx.wall).total_seconds,
            status=Letter.RUNNING,
            holder=self.holder or None,
            started_at=tx.wall,
            ended_at=None,
            exit_code=None,
            expected_seconds=expected,
            overrun_after_seconds=threshold,
        )
        tx.save(started)
        opened = OpenStep(self.step, self.step_key, tx.wall, expected, threshold)
        return tx.put(revised(run, open_steps=(*others, opened)), "step_started", f"Step {self.step} started")


@dataclass(kw_only=True)
class EndStep(_StepCommand):
    failed: bool = False
    unfinished: bool = False
    exit_code: int | None = None
    connections: Sequence[Mapping[str, Any]] = ()
    supervisor: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._account = accounts.checked(self.supervisor, self.connections)

    def admit(self, access: Access) -> None:
        super().admit(access)
        self._account = self._account.sent_with(access)

    def declare(self, needs: Needs, ledger: Ledger) -> None:
        super().declare(needs, ledger)
        self._account.declare(needs, self.name_key)
        successes.declare(needs, self.matches(ledger))

    def may_concern(self, run: Run) -> bool:
        return run.is_running or (run.is_settling and self.supervisor is not None)

    def apply(self, tx: Transaction) -> StepReply:
        progress = super().apply(tx)
        if self._record(tx, progress.run).started_at:
            return progress
        # A mistyped name would leave the real step open.
        still_open = ", ".join(step.name for step in progress.run.open_steps[:10]) or "none"
        return progress._replace(
            warning=f"step {self.step} was not begun in this run, so nothing changed. "
            f"Open steps: {still_open}"
        )

    def _change(self, tx: Transaction, run: Run) -> Run:
        run = self._close_step(tx, run)
        return transitions.hear(tx, accounts.noted(tx, run, self._account, Occasion.END_OF_STEP))

    def _close_step(self, tx: Transaction, run: Run) -> Run:
        opened = next((step for step in run.open_steps if step.key == self.step_key), None)
        step = self._record(tx, run)
        # A run that has its outcome lists no open steps.
        is_open = opened or (run.is_settling and step.status == Letter.RUNNING)
        # A failure counts even if a parallel step of the same name has already closed it.
        if not (is_open or (self.failed and step.status)) or self._is_anothers(tx, run):
            return run
        if self.failed:
            status, verb = Letter.FAILED, "failed"
        elif self.unfinished:
            status, verb = None, "stopped"
        else:
            status, verb = Letter.COMPLETE, "completed"
        overran = step.overrun or bool(opened and opened.overrun)
        tx.save(step._replace(status=status, ended_at=tx.wall, exit_code=self.exit_code, overrun=overran))
        if opened and status is Letter.COMPLETE:
            baseline = tx.get(Baseline, self.baseline_key)
            tx.save(overruns.with_samples(baseline, self.baseline_key, [(opened.started_at, tx.wall)]))
        return tx.put(revised(run, open_steps=self._others(run)), "step_ended", f"Step {step.name} {verb}")


@dataclass(kw_only=True)
class Report(_StepCommand):
    rows: int | None = None
    inserted: int | None = None
    updated: int | None = None
    deleted: int | None = None
    errors: int | None = None
    error_log: str = ""
    max_errors: int | None = None
    log_trouble: str = ""
    log_doubt: str = ""
    counted_logs: str = ""
    only_new_logs: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        numbers = (*COUNTS, "max_errors")
        # It comes from a script whose variables were empty, and which believes that its rows are counted.
        if not (self.error_log or self.log_trouble) and all(getattr(self, each) is None for each in numbers):
            raise Invalid("there is nothing to report. Give a count or an error log")
        for count in numbers:
            bounds.require_between(count, getattr(self, count), 0, bounds.COUNT)
        self.error_log, self.log_trouble = notes.log_excerpt(self.error_log), notes.note(self.log_trouble)
        self.log_doubt = notes.note(self.log_doubt)
        self._logs = CountedLogs(self.counted_logs)

    def gist(self) -> object:
        return super().gist(), [getattr(self, count) for count in COUNTS]

    def declare(self, needs: Needs, ledger: Ledger) -> None:
        super().declare(needs, ledger)
        for run in self.matches(ledger):
            self._logs.declare(needs, run.token)
            if self.error_log:
                needs.want(LogPiece, excerpts.key(run.id, self.step_key))

    def _change(self, tx: Transaction, run: Run) -> Run:
        errors, errors_before = self.errors, run.errors
        if errors and self.only_new_logs:
            errors = self._logs.uncounted(tx, run, errors)
        self._logs.note(tx, run)
        run = revised(run, **self._totals(run, errors))
        if self.error_log and (errors or not self.only_new_logs):
            run = excerpts.keep(tx, run, self.step_key, self.error_log)
        if self.step:
            step = self._record(tx, run)
            errors_before = step.errors
            tx.save(step._replace(**self._totals(step, errors)))
        if self.log_doubt:
            run = revised(run, log_doubt=self.log_doubt)
        if self.log_trouble and self.log_trouble != run.too_many_errors:
            tx.put(run, "unreadable_log", self.log_trouble)
        run = revised(run, too_many_errors=self.log_trouble or run.too_many_errors or self._excess(tx, run))
        # One alert for each step, however often a loop reports. The run's end gives the total.
        if errors and not errors_before:
            where = f" in step {self.step}" if self.step else ""
            return transitions.announce_rejects(tx, run, errors, where, self.step_key)
        return tx.put(run)

    def _excess(self, tx: Transaction, run: Run) -> str | None:
        if self.log_trouble:
            return self.log_trouble
        if self.step:
            step = self._record(tx, run)
            own = rejects.excess(step.errors, self.max_errors, f" in step {step.name}")
        else:
            own = rejects.excess(run.errors, self.max_errors)
        return own or rejects.excess(run.errors, run.max_errors)

    def _totals(self, counted: Run | Step, errors: int | None) -> dict[str, Any]:
        added = {count: getattr(self, count) for count in COUNTS} | {"errors": errors}
        return {
            count: min((getattr(counted, count) or 0) + more, bounds.COUNT)
            for count, more in added.items()
            if more is not None
        }
