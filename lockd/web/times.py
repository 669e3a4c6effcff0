"""Times and durations as one visitor reads them."""

import re
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta, timezone, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo

from lockd.rules.errors import Invalid
from lockd_shared.durations import format_age, format_duration
from lockd_shared.times import parse_day


def browser_zone(cookie: str) -> tzinfo:
    """Read `Asia/Seoul|540`. The offset in minutes serves when this host does not know the name."""
    name, _, minutes = cookie.partition("|")
    with suppress(KeyError, ValueError, OSError):
        return ZoneInfo(name)
    with suppress(ValueError, OverflowError):
        return timezone(timedelta(minutes=int(minutes)))
    return UTC


def duration(seconds: float) -> str:
    if seconds >= 3600:
        return _spaced(format_age(seconds))
    return _spaced(format_duration(max(0, seconds if seconds < 10 else round(seconds))))


def _spaced(packed: str) -> str:
    return re.sub(r"(?<=[dhm])(?=\d)", "\N{NO-BREAK SPACE}", packed)


class Times(NamedTuple):
    now: datetime
    zone: tzinfo

    def local(self, moment: datetime, pattern: str = "%Y-%m-%d %H:%M:%S") -> str:
        return self._in_zone(moment).strftime(pattern)

    def _in_zone(self, moment: datetime) -> datetime:
        try:
            return moment.astimezone(self.zone)
        except OverflowError:
            # An imported table may say "never" with 0001-01-01, which some zones cannot show.
            return moment

    def offset(self, moment: datetime) -> str:
        digits = self.local(moment, "%z")
        return f"{digits[:3]}:{digits[3:5]}"

    def full(self, moment: datetime) -> str:
        # An export has two of these in each row, and `strftime` takes several times as long.
        text = self._in_zone(moment).isoformat(" ", "seconds")
        return f"{text[:19].lstrip('0')} {text[19:25]}"

    def seconds(self, start: datetime, end: datetime | None = None) -> float:
        return max(0, ((end or self.now) - start).total_seconds())

    def age(self, moment: datetime) -> str:
        return _spaced(format_age(self.seconds(moment)))

    def from_now(self, moment: datetime) -> str:
        if moment < self.now:
            return f"{self.age(moment)} ago"
        return f"in {_spaced(format_age(self.seconds(self.now, moment)))}"

    def midnight(self, typed: str, days_later: int = 0) -> datetime | None:
        if not typed:
            return None
        try:
            day = parse_day(typed, self.now.astimezone(self.zone).date()) + timedelta(days=days_later)
            return datetime.combine(day, time(), self.zone).astimezone(UTC)
        except ValueError as error:
            raise Invalid(str(error)) from None
        except OverflowError:
            raise Invalid("a date must look like 2026-01-31") from None
