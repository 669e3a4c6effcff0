"""What `once=True` means: the period that a DAG run is for, going by its DAG's schedule."""

from datetime import UTC, datetime, time, timedelta, timezone, tzinfo
from typing import Any, cast

import pendulum
from airflow.sdk.definitions.timetables.simple import NullTimetable
from croniter import croniter

from lockd_client.core.request import Terms
from lockd_client.errors import InvalidInput
from lockd_shared import periods
from lockd_shared.times import parse_time

_ANY = ["*"]
# Each with the longest that it can last, apart from changes of the clocks.
_LENGTHS = {
    "month": timedelta(days=31),
    "week": timedelta(weeks=1),
    "day": timedelta(days=1),
    "hour": timedelta(hours=1),
}


def once_terms(dag: Any, dag_run: Any) -> Terms:
    """Return the terms with the DAG run's once key. A run with no logical date has no period, so no key."""
    # That is the logical date, except in a manual run, where it may be later than the data.
    if not (start := dag_run.data_interval_start or dag_run.partition_date):
        return {}
    ends = (start, dag_run.data_interval_end or start)
    interval = "/".join(dict.fromkeys(moment.astimezone(UTC).isoformat() for moment in ends))
    period, zone = _period_of(dag)
    local = start.astimezone(zone)
    if period:
        return cast(Terms, periods.terms_of(period, local, former_once=interval))
    if isinstance(dag.timetable, NullTimetable) and local.time() == time():
        # It was triggered for a date. With no zone, a run for some hour of that day is not taken for it.
        return {"once": periods.key_of("day", local), "former_once": interval}
    return {"once": interval}


def awaited_key(dag: Any, dag_run: Any, length: str | None) -> tuple[str, object]:
    """Return the key and the zone of a DAG run's period, which has this `length` or else the schedule's."""
    if not length and (terms := once_terms(dag, dag_run)):
        return str(terms["once"]), terms.get("timezone")
    of_schedule, zone = _period_of(dag)
    if not (length := length or of_schedule):
        raise InvalidInput('this DAG run is for no period, so give one, as in succeeded_this="day"')
    # A run with no logical date follows the period in which it was triggered.
    start = dag_run.data_interval_start or dag_run.partition_date or dag_run.run_after
    of_period = periods.terms_of(length, start.astimezone(zone), former_once="")
    return of_period["once"], of_period["timezone"]


def moment(dag: Any, given: object) -> str:
    """Return a time or an age as an instant. One with no zone is in the DAG's, whatever the worker's is."""
    try:
        return parse_time(str(given), datetime.now(UTC), dag.timezone).isoformat()
    except ValueError as error:
        raise InvalidInput(str(error)) from None


def _period_of(dag: Any) -> tuple[str | None, tzinfo]:
    """Return the longest period that never has two scheduled starts, and the zone in which it begins."""
    # A schedule of both assets and times has a timetable inside it.
    timetable = getattr(dag.timetable, "timetable", dag.timetable)
    if hasattr(timetable, "expression"):
        zone = timetable.timezone
        if isinstance(zone, str):
            zone = pendulum.timezone(zone)
        return _period_of_cron(timetable.expression), zone
    if not hasattr(timetable, "delta"):
        return None, dag.timezone
    period = _period_of_delta(timetable.delta)
    if period == "hour" or not dag.start_date:
        return period, dag.timezone
    # Such starts ignore changes of the clocks, so a day of 25 hours could have two.
    return period, timezone(dag.start_date.astimezone(dag.timezone).utcoffset())


def _period_of_cron(expression: str) -> str | None:
    minutes, hours, days, _, weekdays, *seconds = croniter(expression).expanded
    if not all(map(_is_single, [minutes, *seconds[:1]])):
        return None
    if not _is_single(hours):
        return "hour"
    if _is_single(days) and weekdays == _ANY:
        return "month"
    return "week" if _is_single(weekdays) and days == _ANY else "day"


def _is_single(values: list[Any]) -> bool:
    return len(values) == 1 and values != _ANY


def _period_of_delta(delta: Any) -> str | None:
    # A relativedelta has a length only from some date, and no month is longer than January.
    january = datetime(2001, 1, 1, tzinfo=UTC)
    return next((period for period, length in _LENGTHS.items() if january + delta >= january + length), None)
