"""What is late by the wall clock. An alarm is raised once, and never frees a lease."""

import math
from datetime import timedelta

from lockd.rules.jobs import overruns, schedules
from lockd.rules.state.model import OpenStep, Run
from lockd.rules.state.records import Baseline
from lockd.rules.state.sparse import revised
from lockd.rules.state.transaction import Transaction
from lockd.rules.text import wording
from lockd_shared.durations import format_duration


def raise_one(tx: Transaction) -> bool:
    ledger = tx.ledger
    if run_id := ledger.overruns.take_due(tx.wall):
        _flag_overruns(tx, ledger.runs[run_id])
    elif key := ledger.settings.successes_due.take_due(tx.wall):
        job = ledger.settings.jobs[key]
        assert job.expect_every_seconds
        pauses = ledger.settings.covering(key)[:1]
        cause = f"It was paused: {pauses[0].reason}" if pauses else schedules.live_reason(tx, job)
        tx.save_job_state(job._replace(missed=True, missed_deadline=job.due_at, miss_cause=cause))
        # A pause is no excuse, since this alarm is what finds one that has been forgotten.
        why = "".join(f", and {wording.paused(pause, tx.wall)}" for pause in pauses)
        schedules.count_waits(tx, job)
        tx.note("missed", f"No success in the last {format_duration(job.expect_every_seconds)}{why}", job)
    else:
        return False
    return True


def note_success(tx: Transaction, run: Run) -> None:
    """End the job's miss, and await its next success."""
    assert run.ended_at
    job = tx.ledger.settings.jobs.get(run.name_key)
    if job and run.backfill:
        if (told := schedules.after_success(tx, job, run)) != job:
            tx.save_job_state(told)
    elif job and (job.expect_every_seconds or job.schedule):
        latest = max(run.ended_at, job.last_success_at or run.ended_at) if run.ended_at < tx.wall else tx.wall
        # Word of a success that is itself overdue must not raise the alarm a second time.
        missed = job.missed and (tx.wall - latest).total_seconds() > (job.expect_every_seconds or math.inf)
        usual, _ = overruns.expectation(tx.get(Baseline, run.name_key), tx.overrun_floor_seconds)
        job = schedules.after_success(tx, job._replace(usual_seconds=usual), run)
        tx.save_job_state(job._replace(last_success_at=latest, expected_since=latest, missed=missed))


def _flag_overruns(tx: Transaction, run: Run) -> None:
    """Flag one, since a run can have hundreds of steps. It falls due again if there are more."""
    if _is_over(tx, run):
        tx.put(revised(run, overrun=True), "overrun", f"Overrunning: {_against(run)}")
    elif step := next((each for each in run.open_steps if _is_over(tx, each)), None):
        steps = tuple(each._replace(overrun=True) if each is step else each for each in run.open_steps)
        tx.put(
            revised(run, open_steps=steps), "overrun", f"Step {step.name} is overrunning: {_against(step)}"
        )


def _is_over(tx: Transaction, timed: Run | OpenStep) -> bool:
    if timed.overrun or timed.started_at is None or timed.overrun_after_seconds is None:
        return False
    return tx.wall - timed.started_at > timedelta(seconds=timed.overrun_after_seconds)


def _against(timed: Run | OpenStep) -> str:
    median = timed.expected_seconds
    usual = "" if median is None else f", and it usually takes {format_duration(median)}"
    return f"past its limit of {format_duration(timed.overrun_after_seconds or 0)}{usual}"
