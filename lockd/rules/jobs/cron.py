"""Schedules, which are cron lines in a time zone. Every time that goes in or comes out is in UTC."""

import re
from datetime import UTC, datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from lockd.rules.errors import Invalid
from lockd.rules.state import periods

_MOST_CHARACTERS = 255
_BETWEEN_LINES = "; "
_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
# For each field, its values and the other names of some.
_FIELDS: tuple[tuple[range, dict[str, int]], ...] = (
    (range(60), {}),
    (range(24), {}),
    (range(1, 32), {}),
    (range(1, 13), {name: number for number, name in enumerate(_MONTHS, 1)}),
    (range(7), {name: number for number, name in enumerate(_WEEKDAYS)}),
)
_RANGE = re.compile(r"([0-9]+|[A-Z]+)-([0-9]+|[A-Z]+)(?:/0*([1-9][0-9]*))?")
# Before the day of the week, it says that the day of the month must match as well.
_BOTH_DAYS = "+"


def checked_schedule(typed: str) -> str:
    if len(typed) > _MOST_CHARACTERS:
        raise Invalid(f"the schedule is longer than the limit of {_MOST_CHARACTERS} characters")
    lines = [" ".join(line.split()) for line in re.split("[;\n]", typed) if line.strip()] or [""]
    for line in lines:
        if fault := _fault(line):
            raise Invalid(f"the schedule {line!r} {fault}")
    return _BETWEEN_LINES.join(dict.fromkeys(lines))


def require_one_meaning(schedule: str | None, stored: str | None) -> None:
    """Refuse a new line that schedulers read differently. One that is stored goes on as Debian reads it."""
    for line in _lines(schedule):
        minute, hour, day, month, weekday = _fields(line)
        if line in _lines(stored) or weekday.startswith(_BOTH_DAYS):
            continue
        # Each has its own test of whether a field is a star, and wants both days to match only if one is.
        for_debian = day.startswith("*") or weekday.startswith("*")
        for_kubernetes = any(term in ("*", "*/1") for term in f"{day},{weekday}".split(","))
        if for_debian != for_kubernetes:
            either = f"{minute} {hour} {day.replace('*', '1-31')} {month} {weekday.replace('*', '0-6')}"
            both = f"{minute} {hour} {day} {month} {_BOTH_DAYS}{weekday}"
            raise Invalid(
                f"the schedule {line!r} is ambiguous: Debian's cron and Kubernetes start it on different "
                f"days. Write {both!r} for the days that match both the day of the month and the day of the "
                f"week, as {'Debian' if for_debian else 'Kubernetes'} does, or {either!r} for those that "
                "match either"
            )


def checked_zone(typed: str) -> str:
    return periods.zone(typed).key


@lru_cache(maxsize=4096)
def next_start(schedule: str, zone: str | None, after: datetime) -> datetime | None:
    starts = (_next_of_line(line, ZoneInfo(zone or "UTC"), after) for line in _lines(schedule))
    return min(filter(None, starts), default=None)


def local_time(moment: datetime, zone: str | None) -> str:
    return f"{moment.astimezone(ZoneInfo(zone or 'UTC')):%a %Y-%m-%d %H:%M} {zone or 'UTC'}"


def _lines(schedule: str | None) -> list[str]:
    return schedule.split(_BETWEEN_LINES) if schedule else []


def _fields(line: str) -> list[str]:
    return _NICKNAMES.get(line.lower(), line).upper().replace("?", "*").split()


def _next_of_line(line: str, zone: ZoneInfo, after: datetime) -> datetime | None:
    for local in _starts(line, after.astimezone(zone)):
        # In an hour that the clocks repeat, cronsim can give a time of its first passing.
        if (start := local.astimezone(UTC)) > after:
            return start
    return None


def _starts(line: str, after: datetime) -> CronSim:
    *others, weekday = _fields(line)
    fields = zip([*others, weekday.removeprefix(_BOTH_DAYS)], _FIELDS, strict=True)
    plain = (",".join(_unwrapped(term, *kind) for term in field.split(",")) for field, kind in fields)
    starts = CronSim(" ".join(plain), after)
    starts.day_and |= weekday.startswith(_BOTH_DAYS)
    return starts


def _unwrapped(term: str, values: range, names: dict[str, int]) -> str:
    """List the values of a range that goes round, such as 22-5 or MON-SUN, since cronsim takes none."""
    if not (parts := _RANGE.fullmatch(term)):
        return term
    first, last = (names.get(end, int(end) if end.isdecimal() else -1) for end in parts.group(1, 2))
    if "SUN" in names and first == 7 and last < 7:
        return f"0-{term.partition('-')[2]}"
    if first <= last or first not in values or last not in values:
        return term
    listed = [*range(first, values.stop), *range(values.start, last + 1)]
    return ",".join(map(str, listed[:: int(parts[3] or 1)]))


@lru_cache(maxsize=4096)
def _fault(line: str) -> str | None:
    fields = _fields(line)
    # Schedulers disagree on what a sixth field means.
    if len(fields) != 5:
        return "must have five fields: minute, hour, day of the month, month and day of the week"
    try:
        starts = _starts(line, datetime(2000, 1, 1, tzinfo=UTC))
        # Only a day of the month can rule out every date, and the search costs more than the parsing.
        return None if fields[2] == "*" or next(starts, None) else "never comes round"
    except CronSimError as error:
        return f"is not a cron line: {str(error).lower()}"
