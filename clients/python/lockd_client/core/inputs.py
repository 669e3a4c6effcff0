"""Values as a Python program gives them."""

from collections.abc import Callable, Collection, Iterable
from datetime import UTC, datetime, timedelta, tzinfo
from enum import Enum
from typing import Literal, overload

from lockd_client.errors import InvalidInput
from lockd_shared.durations import parse_age, parse_duration
from lockd_shared.times import parse_time

PeriodName = Literal["hour", "day", "week", "month"]
Moment = datetime | str
Duration = float | timedelta | str


@overload
def to_seconds(duration: Duration, parse: Callable[[str], float] = ...) -> float: ...
@overload
def to_seconds(duration: Duration | None, parse: Callable[[str], float] = ...) -> float | None: ...
def to_seconds(duration: Duration | None, parse: Callable[[str], float] = parse_duration) -> float | None:
    if isinstance(duration, timedelta):
        return duration.total_seconds()
    try:
        return parse(duration) if isinstance(duration, str) else duration
    except ValueError as error:
        raise InvalidInput(str(error)) from None


def age_in_seconds(age: Duration) -> float:
    return to_seconds(age, parse_age)


def to_moment(moment: Moment | None) -> datetime | None:
    if moment is None or isinstance(moment, datetime):
        return moment
    if not isinstance(moment, str):
        raise InvalidInput('a time must be a datetime, or text such as "yesterday"')
    try:
        return parse_time(moment, datetime.now(UTC))
    except ValueError as error:
        raise InvalidInput(str(error)) from None


def as_text(value: object, most: int = 10_000) -> str:
    """Make free text fit to send. lockd cuts it shorter still, and marks the cut."""
    return str(value)[:most].encode(errors="replace").decode()


def names(given: str | Iterable[str] | None) -> list[str]:
    return [given] if isinstance(given, str) else list(given or ())


def key_text(value: object) -> str:
    """Return a GUID, a once key or a session as text. An Enum member is spelt as the value that it equals."""
    return str(value.value if isinstance(value, Enum) and value == value.value else value)


def require_known(options: Iterable[str], known: Collection[str]) -> None:
    """A misspelt keyword must not be ignored: `wirte=` would leave a table unguarded."""
    for option in options:
        if option not in known:
            raise TypeError(f"unexpected keyword argument {option!r}")


def zone_name(zone: str | tzinfo | None) -> str | None:
    """That of a ZoneInfo or of UTC is its text. lockd refuses any other's."""
    return None if zone is None else str(getattr(zone, "key", zone))
