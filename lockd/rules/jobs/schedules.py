"""A scheduled job awaits one start at a time, until a success meets it or its deadline passes."""

from datetime import datetime, timedelta
from itertools import chain, islice

from lockd.rules import bounds
from lockd.rules.jobs import cron, start_periods
from lockd.rules.jobs.start_periods import EARLY
from lockd.rules.leases import queue, waits
from lockd.rules.state import periods
from lockd.rules.state.ledger import Ledger
from lockd.rules.state.model import EVERY_NAME, INSTANT, ONCE_SEPARATOR, Job, Outcome, Pause, Run, State
from lockd.rules.state.periods import Period
from lockd.rules.state.records import Baseline, Success
from lockd.rules.state.transaction import Needs, Transaction
from lockd.rules.text import notes
from lockd_shared.durations import format_age, format_duration

# A deadline that is noticed this late must have passed while lockd was down. A job that is running then gets
# this long to report a success.
_OUTAGE = timedelta(minutes=1)
_CRON_WORK = 10
_CHECKED_AT_A_TIME = 80


def timed(tx: Transaction, job: Job) -> Job:
    """Return the stored job with a deadline that follows from its settings and defaults."""
    effective = tx.ledger.settings.with_defaults(job)
    if job.timetable == effective.wanted_timetable:
        return _awaiting(job, effective, job.scheduled_at)
    # A new schedule counts only the starts that are still to come.
    job = job._replace(
        timetable=effective.wanted_timetable, missed=job.missed and not job.timetable, key_lag=None
    )
    return _advanced(tx, job, tx.wall)


def reschedule_one(tx: Transaction) -> bool:
    settings = tx.ledger.settings
    if not settings.to_reschedule:
        return False
    job = settings.jobs[settings.to_reschedule.pop()]
    tx.ledger.work += 1
    if (current := timed(tx, job)) != job:
        tx.save_job_state(current)
    return True


def after_success(tx: Transaction, job: Job, run: Run) -> Job:
    """Return the job after this success, which may meet the start that the job awaits.

    A success meets the starts of its own period that were due when it began. It does not meet later ones,
    since it loaded older data than they would.
    """
    if not job.schedule:
        return job
    job, effective = timed(tx, job), tx.ledger.settings.with_defaults(job)
    if job.scheduled_at is None or run.started_at is None:
        return job
    until = start_periods.meets_until(effective, run)
    is_met = until is not None and until >= job.scheduled_at
    # A job that loads tomorrow's data may have run late. That run belongs to the start that was missed, and
    # must not count for tomorrow's start too.
    may_load_ahead = job.missed and job.key_lag is None
    is_late = may_load_ahead and periods.is_to_come(run.once or "", run.started_at, effective.timezone)
    if run.token and (is_met or is_late):
        job = job._replace(met_by=run.id)
    if until and is_met:
        return _advanced(tx, job, until)
    return job._replace(last_attempt=job.last_attempt or _near_miss(effective, run))


def _near_miss(job: Job, run: Run) -> str | None:
    """Say why a success did not meet the awaited start, if anyone might think that it had."""
    assert job.scheduled_at and run.started_at
    too_soon = (job.scheduled_at - run.started_at).total_seconds()
    if too_soon <= EARLY.total_seconds():
        return f"Run {run.id} succeeded, but for {run.once}, which is not this start's period"
    if too_soon <= (job.within_seconds or 0) and not (run.backfill or job.missed):
        return f"Run {run.id} succeeded, but it began {format_duration(round(too_soon))} before the start"
    return None


def note_ending(tx: Transaction, run: Run) -> None:
    """Keep what became of a run that did not complete, in case the deadline passes."""
    job = tx.ledger.settings.jobs.get(run.name_key)
    if job is None or job.scheduled_at is None:
        return
    if run.outcome is Outcome.SKIPPED:
        # Its period's work has been done, if early.
        if _counts(tx, job, run):
            tx.save_job_state(after_success(tx, job, run)._replace(missed=False))
        elif tx.wall >= job.scheduled_at - EARLY and not job.last_attempt:
            account = f"Run {run.id} was skipped for {run.once}, which is not this start's period"
            tx.save_job_state(job._replace(last_attempt=notes.note(account)))
    elif tx.wall >= job.scheduled_at - EARLY and not run.backfill:
        if run.token:
            account = f"Run {run.id} failed{run.description.removeprefix('Failed')}"
        else:
            account = f"Run {run.id} was refused{_behind(tx, run)}{run.description.removeprefix('Abort')}"
        tx.save_job_state(job._replace(last_attempt=notes.note(account)))


def declare_due(needs: Needs, ledger: Ledger) -> None:
    """Ask whether the work of the starts that are about to be checked has been done in advance."""
    assert needs.wall
    for name_key in ledger.settings.schedule_checks.peek_due(needs.wall, _CHECKED_AT_A_TIME):
        needs.want(Baseline, name_key)
        for key in _awaited_periods(ledger, ledger.settings.jobs[name_key]):
            needs.want(Success, key)


def check_one(tx: Transaction) -> bool:
    settings = tx.ledger.settings
    if (key := settings.schedule_checks.take_due(tx.wall)) is None:
        return False
    tx.ledger.work += 1
    stored = settings.jobs[key]
    job = timed(tx, stored)
    if job != stored or job.deadline_at is None:
        tx.save_job_state(job)
    elif not _has_its_records(tx, job):
        # Check it again first thing in the next transaction, which follows at once and loads its records.
        settings.schedule_checks.set(key, min(tx.wall, job.deadline_at + INSTANT))
        tx.ledger.work += bounds.SHARE_OF_WORK
    elif _is_done_in_advance(tx, job):
        _excuse(tx, job, job.deadline_at)
    elif tx.wall > job.deadline_at:
        _judge(tx, job, job.deadline_at)
    else:
        _warn(tx, job, job.deadline_at)
    return True


def needs_the_pauses(tx: Transaction) -> bool:
    """After an outage, a deadline that fell in a pause must be seen before that pause is lifted."""
    check, end = tx.ledger.settings.schedule_checks.soonest, tx.ledger.settings.pause_ends.soonest
    return bool(check and end and check <= end <= tx.wall)


def count_waits(tx: Transaction, job: Job) -> None:
    """Store whom the job's waiting run has waited for so far, so that the alert can say."""
    if run := next((run for run in _live_runs(tx, job) if run.state is State.WAITING), None):
        tx.put(waits.counted(tx, run))


def _awaited_periods(ledger: Ledger, job: Job) -> dict[str, Period]:
    """Return the periods that the awaited start may load, by the keys that their successes would have."""
    effective = ledger.settings.with_defaults(job)
    found = start_periods.of_start(effective, job.scheduled_at) if job.scheduled_at else []
    return {job.name_key + ONCE_SEPARATOR + period.key.lower(): period for period in found}


def _has_its_records(tx: Transaction, job: Job) -> bool:
    keys = _awaited_periods(tx.ledger, job)
    return tx.knows(Baseline, job.name_key) and all(tx.knows(Success, key) for key in keys)


def _is_done_in_advance(tx: Transaction, job: Job) -> bool:
    """Return whether the awaited start's key is spent already, as for a holiday that was marked as done."""
    effective, baseline = tx.ledger.settings.with_defaults(job), tx.get(Baseline, job.name_key)
    return any(
        success.run_id != job.met_by and start_periods.could_be_next(effective, period, baseline)
        for key, period in _awaited_periods(tx.ledger, job).items()
        if (success := tx.get(Success, key))
    )


def _excuse(tx: Transaction, job: Job, deadline: datetime) -> None:
    assert job.scheduled_at
    if tx.wall > deadline:
        tx.save_job_state(_advanced(tx, job, job.scheduled_at))
    else:
        # Until then the key may yet be cleared.
        tx.ledger.settings.schedule_checks.set(job.name_key, deadline + INSTANT)


def _judge(tx: Transaction, job: Job, deadline: datetime) -> None:
    """The deadline has passed. Record a miss, unless a pause or an outage of lockd excuses it."""
    settings = tx.ledger.settings
    assert job.scheduled_at
    allowed = deadline - job.scheduled_at
    if pauses := _pauses(tx, job, deadline):
        quiet_until = min(tx.wall, max(pause.until or tx.wall for pause in pauses))
        tx.save_job_state(_advanced(tx, job, max(job.scheduled_at, quiet_until - allowed)))
        return
    was_down = tx.wall - deadline > _OUTAGE
    if was_down and _running(tx, job) and job.name_key not in settings.reprieved:
        settings.reprieved.add(job.name_key)
        settings.schedule_checks.set(job.name_key, tx.wall + _OUTAGE)
        return
    zone = settings.with_defaults(job).timezone
    remarks = [_reason(tx, job)]
    if was_down:
        remarks.append("lockd was down at the deadline")
    following = _advanced(tx, job, job.scheduled_at)
    if following.deadline_at and following.deadline_at < tx.wall:
        remarks.append("Later deadlines have passed too")
        following = _advanced(tx, job, tx.wall - allowed)
    cause = ". ".join(remarks)
    tx.save_job_state(following._replace(missed=True, missed_deadline=deadline, miss_cause=cause))
    count_waits(tx, job)
    tx.note("missed", f"No success by {cron.local_time(deadline, zone)}. {cause}", job)


def _warn(tx: Transaction, job: Job, deadline: datetime) -> None:
    usual, run = job.usual_seconds or 0, _running(tx, job)
    began = run.started_at if run and run.started_at and _counts(tx, job, run) else tx.wall
    fits = began + timedelta(seconds=usual) <= deadline
    # The warning for a very short job would come with the alarm itself.
    if fits or usual < tx.overrun_floor_seconds or _pauses(tx, job, tx.wall):
        tx.ledger.settings.schedule_checks.set(job.name_key, deadline + INSTANT)
        return
    due = cron.local_time(deadline, tx.ledger.settings.with_defaults(job).timezone)
    tx.save_job_state(job._replace(warned=True))
    count_waits(tx, job)
    tx.note(
        "at_risk", f"Due by {due}, and it usually takes {format_duration(usual)}. {_reason(tx, job)}", job
    )


def _advanced(tx: Transaction, job: Job, after: datetime) -> Job:
    effective, start = tx.ledger.settings.with_defaults(job), None
    if job.schedule:
        tx.ledger.work += _CRON_WORK
        start = cron.next_start(job.schedule, effective.timezone, after)
    return _awaiting(job._replace(warned=False, last_attempt=None), effective, start)


def _awaiting(job: Job, effective: Job, start: datetime | None) -> Job:
    return job._replace(scheduled_at=start, deadline_at=effective.deadline_for(start))


def _counts(tx: Transaction, job: Job, run: Run) -> bool:
    until = start_periods.meets_until(tx.ledger.settings.with_defaults(job), run)
    return bool(job.scheduled_at and until and until >= job.scheduled_at)


def _pauses(tx: Transaction, job: Job, moment: datetime) -> list[Pause]:
    # lockd's own pause excuses no deadline. Nobody chose it, so somebody must be told what it has cost.
    chosen = (pause for pause in tx.ledger.settings.covering(job.name_key) if pause.scope != EVERY_NAME)
    return [pause for pause in chosen if pause.until is None or pause.until >= moment]


def _live_runs(tx: Transaction, job: Job) -> list[Run]:
    claimants = tx.ledger.claimants(job.name_key)
    ids = chain(claimants.writers, claimants.observed_writers, claimants.waiting_writers, claimants.aside)
    runs = list(tx.ledger.each(islice(ids, bounds.BLOCKERS_NAMED)))
    tx.ledger.work += len(runs)
    return [run for run in runs if run.name_key == job.name_key and not run.backfill]


def _running(tx: Transaction, job: Job) -> Run | None:
    return max((run for run in _live_runs(tx, job) if run.is_running), key=lambda run: run.id, default=None)


def live_reason(tx: Transaction, job: Job) -> str | None:
    """Say what a run that could yet succeed is doing, if there is one."""
    runs, running = _live_runs(tx, job), _running(tx, job)
    if running and running.started_at and (not job.scheduled_at or _counts(tx, job, running)):
        state = "stale" if running.stale else "still running"
        age = format_age((tx.wall - running.started_at).total_seconds())
        return f"Run {running.id} is {state}, after {age}"
    for run in runs:
        if run.is_queued:
            return f"Run {run.id} is still waiting{_behind(tx, run)}"
    for run in runs:
        if run.outcome is Outcome.COMPLETE:
            return f"Run {run.id} has succeeded, but work that it left has not ended"
        if run.settlement:
            return f"Run {run.id} failed, and is still settling"
    return None


def _reason(tx: Transaction, job: Job) -> str:
    if known := live_reason(tx, job) or job.last_attempt:
        return known
    running = _running(tx, job)
    return (
        f"It never started, and the earlier run {running.id} has not ended" if running else "It never started"
    )


def _behind(tx: Transaction, run: Run) -> str:
    for blocker in queue.blockers(tx.ledger, run):
        if blocker.run:
            # Whoever may read this job's events may not know of the other names that its run asked for.
            is_known = blocker.name == run.name and blocker.run.name_key != run.name_key
            behind = f" behind run {blocker.run.id}"
            return f"{behind} of {blocker.run.name}" if is_known else behind
    return ""
