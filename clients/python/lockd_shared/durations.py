"""Durations as people type and read them."""

import re

from lockd_shared.counts import GROUPED, parse_count

_SPELLINGS = {
    "w wk wks week weeks": 604800,
    "d day days": 86400,
    "h hr hrs hour hours": 3600,
    "m min mins minute minutes": 60,
    "s sec secs second seconds": 1,
    "ms msec msecs millisecond milliseconds": 0.001,
}
_SECONDS_IN = {word: seconds for words, seconds in _SPELLINGS.items() for word in words.split()}
_NUMBER = r"(?:\d+(?:\.\d+)?|\.\d+)"
_PART = rf"({_NUMBER}) ?([a-z]+)"
_PARTS = rf"{_PART}(?:,? ?(?:(?<= )and )?{_PART})*"
_ISO_8601 = rf"p((?:{_NUMBER}[ymwd])*)(?:t((?:{_NUMBER}[hms])+))?"
_MOST_CHARACTERS = 100
_LONGEST_SECONDS = 100 * 365 * 86400


class NotADuration(ValueError):
    """The text looks nothing like a duration, so the caller may have a better message."""


def parse_duration(typed: str) -> float:
    """Return the seconds in `90s`, `1h30m`, `2 hours`, `PT5M`, `01:30:00` or a bare number."""
    if len(typed) > _MOST_CHARACTERS:
        raise ValueError(f"a duration is longer than the limit of {_MOST_CHARACTERS} characters")
    text = _with_units(" ".join(typed.lower().split()))
    parts = re.findall(_PART, text) if re.fullmatch(_PARTS, text) else []
    units = [unit for _, unit in parts]
    if any(re.fullmatch(r"(mo|mon|mth|month|y|yr|year)s?", unit) for unit in units):
        raise ValueError(f"{typed!r} is ambiguous: months and years vary in length. Give days, such as 180d")
    if re.fullmatch(r"\d+:\d\d", text):
        raise ValueError(f"{typed!r} is ambiguous: it may be hours or minutes. Write 1h30m, or 01:30:00")
    if re.search(r"\d,\d", text):
        raise ValueError(
            f"{typed!r} is ambiguous: its comma may mark a fraction or thousands. Write 1.5 or 1500"
        )
    if not parts or not set(units) <= set(_SECONDS_IN):
        raise NotADuration(f"{typed!r} is not a duration, such as 90s, 5m, 1h30m or 7d")
    seconds = sum(float(number) * _SECONDS_IN[unit] for number, unit in parts)
    if seconds > _LONGEST_SECONDS:
        raise ValueError(f"{typed!r} is longer than the limit of 100 years")
    return seconds


def parse_period(typed: str) -> float:
    """Read a duration that could well be months long, so that 6M must not pass for minutes."""
    seconds = parse_duration(typed)
    # Beside hours or seconds, or after ISO 8601's T, it can only be minutes.
    if re.search(r"\d\s*M(?![A-Za-z])", typed) and not re.search(r"(?i)\d\s*[hs]|^\s*p", typed):
        raise ValueError(f"{typed!r} is ambiguous: M may be minutes or months. Write it as 6min or 180d")
    return seconds


def parse_age(typed: str) -> float:
    """Read a duration that people think of in days, so that a bare 365 must not pass for seconds."""
    if re.fullmatch(r"\s*[1-9]\d? ?m\s*", typed):
        raise ValueError(f"{typed!r} is ambiguous: m may be minutes or months. Write it as 6min or 180d")
    seconds = parse_period(typed)
    if 0 < seconds < _SECONDS_IN["d"] and not re.search(r"[A-Za-z:]", typed):
        raise ValueError(f"{typed!r} is ambiguous: it may be days or seconds. Give its unit, as in 365d")
    return seconds


def _with_units(text: str) -> str:
    if re.fullmatch(_NUMBER, text):
        return f"{text}s"
    if re.fullmatch(GROUPED, text):
        return f"{parse_count(text)}s"
    if clock := re.fullmatch(r"(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)", text):
        return clock.expand(r"\1h\2m\3s")
    if iso := re.fullmatch(_ISO_8601, text):
        return iso[1].replace("m", "mo") + (iso[2] or "")
    return text


def format_duration(seconds: float) -> str:
    """Return a duration in full, such as `1h30m5s`."""
    text, left = "", round(seconds, 1)
    for unit in "dhm":
        count, left = divmod(left, _SECONDS_IN[unit])
        if count:
            text += f"{count:.0f}{unit}"
    if left:
        text += f"{left:.3g}s"
    return text or "0s"


def format_age(seconds: float) -> str:
    """Return a duration at a glance, such as `45s`, `12m` or `3h20m`."""
    if seconds < _SECONDS_IN["m"]:
        precision = _SECONDS_IN["s"]
    elif seconds < _SECONDS_IN["d"]:
        precision = _SECONDS_IN["m"]
    else:
        precision = _SECONDS_IN["h"]
    return format_duration(max(0, seconds) // precision * precision)
