"""Dates and times as people type them."""

import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo

from lockd_shared.durations import NotADuration, parse_period

_MOST_CHARACTERS = 100
_DAYS_FROM_TODAY = {"yesterday": -1, "today": 0, "tomorrow": 1}
_DAY = r"yesterday|today|tomorrow|\d{4}(?:-\d\d?-|/\d\d?/|\.\d\d?\.)\d\d?(?!\d)|\d{8}"
_CLOCK = (
    r"(?P<hour>\d\d?)(?:[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?)?"
    r"(?: ?(?P<half>[ap]m))?"
)
_ZONE = r"z|utc|gmt|[+-]\d\d(?::?\d\d)?|[a-z]+/[\w/+-]+"
_MOMENT = rf"(?P<day>{_DAY})(?:[t ]{_CLOCK})?(?:(?: |(?<=\d))(?P<zone>{_ZONE}))?"


def parse_day(typed: str, today: date) -> date:
    """Return the day in `2026-12-30`, `2026/12/30` or `yesterday`."""
    text = _tidied(typed)
    if not re.fullmatch(_DAY, text):
        raise ValueError(_ambiguity(text) or "a date must look like 2026-01-31")
    if text in _DAYS_FROM_TODAY:
        return today + timedelta(days=_DAYS_FROM_TODAY[text])
    year, month, day = [text[:4], text[4:6], text[6:]] if text.isdecimal() else re.split(r"\D", text)
    try:
        return date(int(year), int(month), int(day))
    except ValueError as error:
        raise ValueError(f"{text!r} is not a date: {error}") from None


def parse_time(
    typed: str, now: datetime, zone: tzinfo | None = None, *, needs_zone: bool = False
) -> datetime:
    """Read a time or an age, as UTC. One that names no zone is in `zone`, or the local one."""
    # ISO 8601 can leave out the colons.
    text = re.sub(r"(?<=\d[t ])(\d\d)(\d\d)(\d\d)?(?=$|[z+ .-])", _with_colons, _tidied(typed))
    if parts := re.fullmatch(_MOMENT, text):
        if needs_zone and not parts["zone"]:
            raise ValueError(f"{typed!r} needs a zone, as in 2026-12-31 03:00Z or yesterday Asia/Seoul")
        try:
            local = _local(parts, now, _zone(parts["zone"]) if parts["zone"] else zone)
            moment, other = (local.replace(fold=fold).astimezone(UTC) for fold in (0, 1))
        except (ValueError, OverflowError, OSError) as error:
            raise ValueError(f"{typed!r} is neither a time nor an age: {error}") from None
        if parts["hour"] and moment != other:
            raise ValueError(f"{typed!r} is ambiguous: the clocks change then. Add an offset, such as +02:00")
        return moment
    if ambiguity := _ambiguity(text):
        raise ValueError(ambiguity)
    try:
        return now if text == "now" else now - timedelta(seconds=parse_period(_without_ago(typed)))
    except NotADuration:
        raise ValueError(
            f"{typed!r} is neither a time, such as 2026-12-31 03:00 or yesterday, nor an age, such as 2h"
        ) from None


def _tidied(typed: str) -> str:
    if len(typed) > _MOST_CHARACTERS:
        raise ValueError(f"a time is longer than the limit of {_MOST_CHARACTERS} characters")
    return " ".join(typed.lower().split())


def _with_colons(clock: re.Match[str]) -> str:
    return ":".join(filter(None, clock.groups()))


def _without_ago(typed: str) -> str:
    return re.sub(r"(?i)\sago\s*$", "", typed)


def _ambiguity(text: str) -> str | None:
    if re.fullmatch(r"[\d,.]+( ago)?", text) and re.search(r"[1-9]", text) and text.count(".") < 2:
        return f"{text!r} is ambiguous: give a date, such as 2026-01-31, or an age with its unit, such as 7d"
    if re.match(r"\d\d?[-/.]\d\d?[-/.]\d", text):
        return f"{text!r} is ambiguous: the day or the month may come first. Write it as 2026-01-31"
    if re.match(r"\d\d?:\d\d", text):
        return f"{text!r} is ambiguous: give its day, as in today 01:30, or an age, such as 1h30m"
    return None


def _local(parts: re.Match[str], now: datetime, zone: tzinfo | None) -> datetime:
    hour, minute, second = (int(parts[each] or 0) for each in ("hour", "minute", "second"))
    # In `02-15`, the 15 is more likely to be minutes than an offset from UTC.
    if (parts["zone"] or "").startswith("-") and not parts["minute"]:
        raise ValueError("an offset must follow hours and minutes, as in 03:00-05:00")
    if parts["half"]:
        if not 1 <= hour <= 12:
            raise ValueError("with am or pm, the hour must be from 1 to 12")
        hour %= 12
        if parts["half"] == "pm":
            hour += 12
    microsecond = int((parts["fraction"] or "")[:6].ljust(6, "0"))
    clock = time(hour, minute, second, microsecond)
    return datetime.combine(parse_day(parts["day"], now.astimezone(zone).date()), clock, zone)


def _zone(text: str) -> tzinfo | None:
    if "/" in text:
        # Imported here, so that `lockctl run` does not spend its start on loading zoneinfo.
        from lockd_shared.zones import parse_zone

        return parse_zone(text)
    return UTC if text.isalpha() else time.fromisoformat(f"00:00{text}").tzinfo
