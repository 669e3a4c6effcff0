"""A job's settings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from lockd.rules import bounds
from lockd.rules.admin_command import AdminCommand
from lockd.rules.errors import Invalid
from lockd.rules.history.queries import OneName
from lockd.rules.jobs import cron, overruns, schedules, setting_values
from lockd.rules.state.ledger import Ledger
from lockd.rules.state.model import Job
from lockd.rules.state.records import Baseline, Mark
from lockd.rules.state.sparse import revised
from lockd.rules.state.transaction import Needs, Transaction
from lockd.rules.text.wording import Done

_CHECKS: dict[str, Callable[[Any], object]] = {
    "limit": setting_values.limit,
    "max_duration_seconds": setting_values.period,
    "expect_every_seconds": setting_values.period,
    "within_seconds": setting_values.period,
    "schedule": cron.checked_schedule,
    "timezone": cron.checked_zone,
    "owner": setting_values.owner,
    "runbook": setting_values.runbook,
}


class TrackRecord(NamedTuple):
    """What a job's baseline and last mark say of it."""

    last_success_at: datetime | None = None
    usual_seconds: float | None = None

    @classmethod
    def of(cls, baseline: Baseline | None, mark: Mark | None) -> "TrackRecord":
        successes = filter(None, (overruns.last_success(baseline), mark and mark.at))
        return cls(max(successes, default=None), overruns.expectation(baseline, 0)[0])


class JobSettings(NamedTuple):
    job: Job
    # From the baseline.
    expected_seconds: float | None
    overrun_after_seconds: float | None


def describe(job: Job, baseline: Baseline | None, mark: Mark | None, floor_seconds: float) -> JobSettings:
    expected, threshold = overruns.expectation(baseline, floor_seconds)
    job = job._replace(last_success_at=TrackRecord.of(baseline, mark).last_success_at)
    return JobSettings(job, expected, job.max_duration_seconds or threshold)


@dataclass(kw_only=True)
class SetJob(AdminCommand[JobSettings]):
    limit: int | None = None
    # Zero, or an empty text, removes each of these.
    max_duration_seconds: float | None = None
    expect_every_seconds: float | None = None
    within_seconds: float | None = None
    schedule: str | None = None
    timezone: str | None = None
    owner: str | None = None
    runbook: str | None = None
    # They replace those that it has. One empty name removes them all.
    notify: Sequence[str] = ()
    vars: dict[str, str] = field(default_factory=dict)
    unset_vars: Sequence[str] = ()
    remote: bool | None = None
    unset_remote: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        setting_values.require_literal(self.name)
        self.given: dict[str, Any] = {}
        for name, check in _CHECKS.items():
            if (typed := getattr(self, name)) is not None:
                self.given[name] = None if typed == "" else check(typed) or None
        if self.notify:
            self.given["notify"] = setting_values.receivers([name for name in self.notify if name])
        if self.remote is not None and self.unset_remote:
            raise Invalid("remote cannot be both set and unset")
        if self.remote is not None or self.unset_remote:
            self.given["remote"] = self.remote
        if not (self.given or self.vars or self.unset_vars):
            raise Invalid("no setting was given")
        bounds.require_between(
            "the number of variables", max(len(self.vars), len(self.unset_vars)), 0, bounds.VARS
        )
        self.vars = {
            setting_values.var_name(name): setting_values.var_value(name, value)
            for name, value in self.vars.items()
        }
        self.unset_vars = [setting_values.var_name(name) for name in self.unset_vars]

    def gist(self) -> object:
        return self.name_key, self.given, sorted(self.vars.items()), list(self.unset_vars)

    def declare(self, needs: Needs, ledger: Ledger) -> None:
        super().declare(needs, ledger)
        needs.want(Baseline, self.name_key)
        needs.want(Mark, self.name_key)

    def apply(self, tx: Transaction) -> JobSettings:
        baseline, mark = tx.get(Baseline, self.name_key), tx.get(Mark, self.name_key)
        settings = tx.ledger.settings
        if not tx.earlier(self.retry_ticket):
            old = settings.own(self.name, self.name_key)
            new = with_history(tx, old, self._changed(old), TrackRecord.of(baseline, mark))
            cron.require_one_meaning(new.schedule, old.schedule)
            setting_values.require_within(settings.with_defaults(new))
            tx.remember(self.retry_ticket)
            tx.save_job(schedules.timed(tx, new))
            differences = setting_values.differences(old, new) or "no change"
            tx.note("job_set", f"Set by {self.admin}: {differences}", new)
            if new.max_duration_seconds != old.max_duration_seconds:
                tx.ledger.to_retime.update(tx.ledger.claimants(self.name_key).users)
        return describe(settings.job(self.name, self.name_key), baseline, mark, tx.overrun_floor_seconds)

    def _changed(self, job: Job) -> Job:
        if unknown := set(self.unset_vars) - set(job.raw_vars):
            raise Invalid(f"{job.name} has no variable {min(unknown)}")
        kept = {name: value for name, value in job.raw_vars.items() if name not in self.unset_vars}
        job = job._replace(**self.given, raw_vars=dict(sorted((kept | self.vars).items())))
        bounds.require_between("the number of variables", len(job.raw_vars), 0, bounds.VARS)
        return job


@dataclass(kw_only=True)
class DeleteJob(AdminCommand[Done]):
    def apply(self, tx: Transaction) -> Done:
        if not tx.earlier(self.retry_ticket):
            if (job := tx.ledger.settings.jobs.get(self.name_key)) is None:
                raise Invalid(
                    f"{self.name} has no settings of its own. `lockctl job list` shows those that do"
                )
            tx.remember(self.retry_ticket)
            tx.delete_job(self.name_key)
            differences = setting_values.differences(job, Job(job.name, job.name_key))
            tx.note("job_deleted", f"Deleted by {self.admin}: {differences or 'no settings'}", job)
            tx.ledger.to_retime.update(tx.ledger.claimants(self.name_key).users)
        return Done(f"deleted the settings of {self.name}. Its history is kept")


def with_history(tx: Transaction, old: Job, new: Job, record: TrackRecord) -> Job:
    """Tell a job whose settings have changed what its alarms need to know of its past."""
    new = new._replace(last_success_at=record.last_success_at, usual_seconds=record.usual_seconds)
    if new.expect_every_seconds == old.expect_every_seconds:
        return new
    return new._replace(expected_since=record.last_success_at or tx.wall, missed=False)


def retime_one(tx: Transaction) -> bool:
    """Give a running run the longest duration that its job has been set since it started."""
    if not tx.ledger.to_retime:
        return False
    tx.ledger.work += 1
    if (run := tx.ledger.runs.get(tx.ledger.to_retime.pop())) and run.is_running and run.started_at:
        longest = tx.ledger.settings.job(run.name, run.name_key).max_duration_seconds
        threshold = longest or overruns.threshold_for(run.expected_seconds, tx.overrun_floor_seconds)
        if threshold != run.overrun_after_seconds:
            still_over = threshold is not None and (tx.wall - run.started_at).total_seconds() > threshold
            tx.put(revised(run, overrun_after_seconds=threshold, overrun=run.overrun and still_over))
    return True


class GetJob(OneName):
    pass
