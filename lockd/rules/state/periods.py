"""Hours, days, weeks and months, and the once keys that stand for them."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from lockd.rules.errors import Invalid
from lockd.rules.text import identifiers
from lockd_shared.periods import FORMATS, key_of
from lockd_shared.zones import parse_zone

_HOUR = timedelta(hours=1)
# On average.
LENGTHS = {
    "hour": _HOUR,
    "day": timedelta(days=1),
    "week": timedelta(weeks=1),
    "month": timedelta(days=30.44),
}
_YEAR = "(?:19|2[0-9])[0-9][0-9]"
_SHAPES = {
    "hour": re.compile(_YEAR + "-[0-9]{2}-[0-9]{2}T[0-9]{2}[+-][0-9]{4}"),
    "day": re.compile(_YEAR + "-[0-9]{2}-[0-9]{2}"),
    "week": re.compile(_YEAR + "-W[0-9]{2}"),
    "month": re.compile(_YEAR + "-[0-9]{2}"),
}
# Airflow's plug-in gives each index of a mapped task a key of its own.
_INDEXED = re.compile(r"(.*?)(\[[0-9]+\])?", re.DOTALL)
# The zone in which each day begins first.
_FIRST_ZONE = "Pacific/Kiritimati"


@dataclass(frozen=True)
class Period:
    length: str
    # In UTC.
    begin: datetime
    zone: ZoneInfo

    @classmethod
    def at(cls, length: str, moment: datetime, zone: ZoneInfo) -> "Period":
        local = moment.astimezone(zone)
        if length == "hour":
            return cls(length, local.replace(minute=0, second=0, microsecond=0).astimezone(UTC), zone)
        days_in = {"day": 0, "week": local.weekday(), "month": local.day - 1}[length]
        return cls._from(length, local.date() - timedelta(days=days_in), zone)

    @classmethod
    def of_key(cls, once: str | None, zone: ZoneInfo) -> "Period | None":
        """Return None for a key of another kind, such as a file's name."""
        key = split_index(once or "")[0].upper()
        length = next((length for length, shape in _SHAPES.items() if shape.fullmatch(key)), None)
        if length is None:
            return None
        try:
            if length == "hour":
                return cls(length, datetime.strptime(key, FORMATS[length]).astimezone(UTC), zone)
            return cls._from(length, date.fromisoformat(f"{key}-01" if length == "month" else key), zone)
        except ValueError:
            return None

    @classmethod
    def _from(cls, length: str, first_day: date, zone: ZoneInfo) -> "Period":
        return cls(length, datetime.combine(first_day, time(), zone).astimezone(UTC), zone)

    @property
    def key(self) -> str:
        return key_of(self.length, self.begin.astimezone(self.zone))

    @property
    def end(self) -> datetime:
        return self.shifted(1).begin

    def __contains__(self, moment: datetime) -> bool:
        return self.begin <= moment < self.end

    def count_until(self, other: "Period") -> int:
        return round((other.begin - self.begin) / LENGTHS[self.length])

    def shifted(self, count: int) -> "Period":
        if self.length == "hour":
            return Period(self.length, self.begin + count * _HOUR, self.zone)
        first_day = self.begin.astimezone(self.zone).date()
        if self.length == "month":
            years, month = divmod(first_day.month - 1 + count, 12)
            return self._from(self.length, date(first_day.year + years, month + 1, 1), self.zone)
        days = count * (7 if self.length == "week" else 1)
        return self._from(self.length, first_day + timedelta(days=days), self.zone)


class RequestedPeriod(NamedTuple):
    """What a request says of its period, besides any key."""

    # "hour", "day", "week" or "month", if lockd is to make the key.
    length: str | None
    timezone: str | None

    @classmethod
    def checked(cls, once: str | None, once_per: str | None, timezone: str | None) -> "RequestedPeriod":
        if once_per is not None and once:
            raise Invalid("give a once key or a period, not both")
        if once_per is None and timezone is not None and not Period.of_key((once or "").strip(), zone(None)):
            raise Invalid(
                "a timezone is only for a period, such as day, or for a once key that names one, "
                "such as 2026-12-31. Give one of those, or leave the timezone out"
            )
        length = None if once_per is None else identifiers.choice("period", once_per, FORMATS)
        return cls(length, None if timezone is None else zone(timezone).key)

    def period_at(self, moment: datetime, jobs_timezone: str | None) -> Period:
        assert self.length
        # In UTC, a job at 02:00 in Helsinki would have one key for two nights each spring.
        if not (timezone := self.timezone or jobs_timezone):
            raise Invalid(
                f"lockd does not know where the {self.length} begins. "
                "Give a timezone, such as Europe/Helsinki or UTC, here or in the job's settings"
            )
        return Period.at(self.length, moment, zone(timezone))


def zone(timezone: str | None) -> ZoneInfo:
    try:
        return parse_zone("UTC" if timezone is None else timezone)
    except ValueError as error:
        raise Invalid(str(error)) from None


def split_index(once: str) -> tuple[str, str]:
    """Return `2026-12-28` and `[3]` for `2026-12-28[3]`. Most keys have no second part."""
    parts = _INDEXED.fullmatch(once)
    assert parts
    return parts[1], parts[2] or ""


def is_to_come(once: str, moment: datetime, jobs_timezone: str | None) -> bool:
    """Return whether the key names a period that has not begun.

    If the job has no time zone, the period must not have begun anywhere.
    """
    period = Period.of_key(once, zone(jobs_timezone or _FIRST_ZONE))
    return bool(period and period.begin > moment)
