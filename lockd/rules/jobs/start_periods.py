"""Which period each of a job's starts is for, and so which runs are backfills.

Nobody tells lockd whether a job loads today or yesterday. It learns that, as the job's lag, from the keys
that come on time. Until it has, a backfill is simply a key older than the job's newest.
"""

from datetime import datetime, timedelta

from lockd.rules.jobs import cron
from lockd.rules.state import periods
from lockd.rules.state.model import INSTANT, Job, Run
from lockd.rules.state.periods import Period
from lockd.rules.state.records import Baseline
from lockd.rules.state.sparse import revised
from lockd.rules.state.transaction import Transaction

# How early a run may begin and still count for a start, since its scheduler's clock may be ahead. It is under
# half a minute, so that no run is taken for the next minute's.
EARLY = timedelta(seconds=25)
# A request that comes this soon after a start is the scheduler's own.
_ON_TIME = timedelta(minutes=2)
# The lags, in periods, that lockd will learn. A key that is further from its start is taken for a mistake.
_LAGS = range(-7, 400)


def current(job: Job, on_the_clock: Period, moment: datetime) -> Period:
    """Return the period of the start that a run at this moment meets, or else the one on the clock."""
    if not (job.schedule and job.within_seconds):
        return on_the_clock
    begin, end = on_the_clock.begin, on_the_clock.end
    if moment + EARLY >= end and _has_start(job, end, moment + EARLY):
        return on_the_clock.shifted(1)
    # A retry after midnight must not spend the key of the night to come.
    earliest = moment - min(timedelta(seconds=job.within_seconds), (end - begin) / 2)
    is_late = earliest < begin and _has_start(job, earliest, begin - INSTANT)
    if is_late and not _has_start(job, begin, moment + EARLY):
        return on_the_clock.shifted(-1)
    return on_the_clock


def noted(tx: Transaction, run: Run) -> Run:
    """Learn from the key of a new request, and say in the run whether it is a backfill."""
    job = tx.ledger.settings.job(run.name, run.name_key)
    if not (period := _period(job, run.once)):
        return run
    baseline = tx.get(Baseline, run.name_key) or Baseline(run.name_key, [])
    newest, lag = _period(job, baseline.newest_key), job.key_lag
    if not (newest and period.end <= newest.begin):
        is_repeat = period == newest
        if start := _start_on_time(job, tx.wall, is_repeat):
            lag = _lag(job, period, start)
        elif newest and newest.length != period.length:
            lag = None
        # A key that is loaded far ahead would make backfills of all that come before it.
        is_ahead = periods.is_to_come(period.shifted(min(lag or 0, 0)).key, tx.wall + EARLY, job.timezone)
        if not (is_repeat or is_ahead):
            tx.save(baseline._replace(newest_key=period.key))
    if lag != job.key_lag:
        tx.save_job_state(tx.ledger.settings.jobs[run.name_key]._replace(key_lag=lag))
    return judged(tx, run)


def judged(tx: Transaction, run: Run) -> Run:
    """Say in the run whether it is a backfill by now."""
    job = tx.ledger.settings.job(run.name, run.name_key)
    if not (period := _period(job, run.once)):
        return run
    baseline = tx.get(Baseline, run.name_key)
    newest = _period(job, baseline.newest_key if baseline else None)
    if newest and period.end <= newest.begin:
        # Work that was done ahead of its start does not make a backfill of the last start's retry.
        is_backfill = not (_is_ahead(job, newest, tx.wall) and period == newest.shifted(-1))
    else:
        is_backfill = _is_overtaken(job, period, tx.wall)
    return revised(run, backfill=True) if is_backfill else run


def meets_until(job: Job, run: Run) -> datetime | None:
    """Return the time up to which the run's success would meet the job's starts."""
    if run.backfill or not run.started_at:
        return None
    period = _period(job, run.once)
    if period and _is_ahead(job, period, run.started_at):
        return None
    served = period and _served(job, period)
    return min(run.started_at + EARLY, served.end - INSTANT) if served else run.started_at + EARLY


def is_in_advance(job: Job, once: str, moment: datetime) -> bool:
    """Return whether the job has yet to come to the key. One that loads yesterday has not come to today."""
    period = _period(job, once)
    if period and (job.key_lag or 0) > 0:
        return not _has_start(job, period.end, moment + EARLY)
    return periods.is_to_come(once, moment, job.timezone)


def unlike_its_keys(job: Job, once: str, baseline: Baseline | None) -> str | None:
    """Return the job's newest key if that is a period's and this one is not, as when a date is mistyped."""
    return baseline.newest_key if baseline and not _period(job, once) else None


def of_start(job: Job, start: datetime) -> list[Period]:
    """Return the hour, day, week and month that the start would load."""
    zone = periods.zone(job.timezone)
    return [Period.at(length, start, zone).shifted(-(job.key_lag or 0)) for length in periods.LENGTHS]


def could_be_next(job: Job, period: Period, baseline: Baseline | None) -> bool:
    """Return whether the job might have been about to load the period, to go by its newest key."""
    newest = _period(job, baseline.newest_key if baseline else None)
    if newest is None:
        return True
    # A holiday is marked as a day, even for a job that loads hours.
    lengths = (newest.length, "day") if newest.length == "hour" else (newest.length,)
    return period.length in lengths and (period.end > newest.begin or not job.key_lag)


def _period(job: Job, once: str | None) -> Period | None:
    return Period.of_key(once, periods.zone(job.timezone)) if once else None


def _first_start(job: Job, since: datetime) -> datetime | None:
    return cron.next_start(job.schedule, job.timezone, since - INSTANT) if job.schedule else None


def _has_start(job: Job, since: datetime, until: datetime) -> bool:
    start = _first_start(job, since)
    return bool(start and start <= until)


def _start_on_time(job: Job, moment: datetime, is_repeat: bool) -> datetime | None:
    # A job that loads the last working day gives one key on several nights. One that loads today does not.
    if is_repeat and not job.key_lag:
        return None
    start = _first_start(job, moment - _ON_TIME)
    return start if start and start <= (moment if is_repeat else moment + EARLY) else None


def _lag(job: Job, period: Period, start: datetime) -> int | None:
    of_the_start = Period.at(period.length, start, period.zone)
    # Keys that change in mid period, such as on the fifth of each month, have no one lag.
    if _first_start(job, of_the_start.begin) != start:
        return None
    lag = period.count_until(of_the_start)
    return lag if lag in _LAGS else None


def _own_start(job: Job, period: Period) -> datetime | None:
    return None if job.key_lag is None else _first_start(job, period.shifted(job.key_lag).begin)


def _served(job: Job, period: Period) -> Period | None:
    """Return the period whose starts load this one."""
    start = _own_start(job, period)
    return Period.at(period.length, start, period.zone) if start else None


def _is_ahead(job: Job, period: Period, moment: datetime) -> bool:
    # Any other lag may be a weekend's, and too long for this key.
    start = _own_start(job, period) if job.key_lag == 0 else None
    return bool(start and start > moment + EARLY)


def _is_overtaken(job: Job, period: Period, moment: datetime) -> bool:
    """Return whether a later period's start has come, and the job has given up on this one's."""
    served = _served(job, period)
    return bool(
        served and job.scheduled_at and _has_start(job, served.end, min(moment + EARLY, job.scheduled_at))
    )
