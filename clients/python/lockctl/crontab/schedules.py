"""A crontab's schedules, as a file of jobs has them."""

import calendar
import re
from pathlib import Path

from lockd_client.errors import InvalidInput
from lockd_shared.zones import parse_zone

_NICKNAMES = ("@hourly", "@daily", "@midnight", "@weekly", "@monthly", "@yearly", "@annually")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_FIELDS = ((0, 59, ()), (0, 23, ()), (1, 31, ()), (1, 12, _MONTHS), (0, 7, _WEEKDAYS))
_TERM = re.compile(r"(\w+)|(?:\*|(\w+)-(\w+))(?:/0*([1-9][0-9]?))?", re.ASCII)
_LEAP_YEAR = 2000


def for_lockd(schedule: str) -> str:
    """Return the line that means the same to lockd. Raise ValueError, with the reason, if there is none."""
    if schedule in _NICKNAMES:
        return schedule
    if schedule.startswith("@"):
        raise ValueError(f"{schedule} has no fixed time")
    minute, hour, day, month, weekday = fields = schedule.split()
    _, _, days, months, _ = (_values(field, *kind) for field, kind in zip(fields, _FIELDS, strict=True))
    if min(days) > max(calendar.monthrange(_LEAP_YEAR, each)[1] for each in months):
        raise ValueError("its date never comes round")
    # cron wants both days to match if either field starts with a star. lockd has to be told which is meant.
    if not (day.startswith("*") or weekday.startswith("*")):
        day, weekday = day.replace("*", "1-31"), weekday.replace("*", "0-6")
    elif "*" not in (day, weekday):
        weekday = f"+{weekday}"
    return f"{minute} {hour} {day} {month} {weekday}"


def is_hourly(schedule: str) -> bool:
    return schedule == "@hourly" or schedule.split()[1:] == ["*"] * 4


def zone_of_host() -> str:
    link, named = Path("/etc/localtime"), Path("/etc/timezone")
    if not link.exists():
        return "UTC"
    try:
        typed = str(link.readlink()).rpartition("zoneinfo/")[2] if link.is_symlink() else named.read_text()
        return parse_zone(typed).key
    except (OSError, ValueError):
        raise InvalidInput("cannot tell this host's time zone. Give cron's with --timezone") from None


def _values(field: str, least: int, most: int, names: tuple[str, ...]) -> set[int]:
    numbers = {name: number for number, name in enumerate(names, least)}
    values: set[int] = set()
    for term in field.lower().split(","):
        unclear = ValueError(f"{term!r} does not mean the same times to every cron")
        if not (parts := _TERM.fullmatch(term)):
            raise unclear
        ends = (parts[1] or parts[2] or str(least), parts[1] or parts[3] or str(most))
        first, last = (int(end) if end.isdecimal() else numbers.get(end, -1) for end in ends)
        if not least <= first <= last <= most:
            raise unclear
        values.update(range(first, last + 1, int(parts[4] or 1)))
    return values
