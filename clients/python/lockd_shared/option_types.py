"""Types of option that `lockd` and `lockctl` share."""

from collections.abc import Callable
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from typing import Any, TypeVar

import click

from lockd_shared import times
from lockd_shared.counts import parse_count
from lockd_shared.durations import parse_age, parse_duration, parse_period

Verb = TypeVar("Verb", bound=Callable[..., Any])


def parse_time(typed: str, zone: tzinfo | None = None) -> datetime:
    """Read a time, in `zone` or the local one unless it says otherwise, or an age."""
    try:
        return times.parse_time(typed, datetime.now(UTC), zone)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def parse_pairs(_context: click.Context, _option: click.Parameter, typed: tuple[str, ...]) -> dict[str, str]:
    # No value is repeated in a message, since it may be a secret.
    pairs: dict[str, str] = {}
    for name, equals, value in (each.partition("=") for each in typed):
        if not equals:
            raise click.BadParameter("each must be NAME=VALUE")
        if pairs.setdefault(name, value) != value:
            raise click.BadParameter(f"{name[:50]!r} takes one value, but was given different ones")
    return pairs


class Parsed(click.ParamType):  # type: ignore[type-arg]
    def __init__(self, name: str, parse: Callable[[str], object]) -> None:
        self.name, self._parse = name, parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> object:
        try:
            return self._parse(str(value))
        except ValueError as error:
            self.fail(str(error), param, ctx)


class CountRange(click.IntRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        count: Any = COUNT.convert(value, param, ctx)
        return super().convert(count, param, ctx)


class Word(click.Choice):  # type: ignore[type-arg]
    """A choice in any letter case, and with the CR of a script saved on Windows."""

    def __init__(self, *words: str) -> None:
        super().__init__(words, case_sensitive=False)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return super().convert(value.strip(), param, ctx)


def _value(typed: str) -> str:
    # `--once $DAY --wait` with an empty DAY would otherwise skip every later day.
    if typed.startswith("--") or typed == "-h":
        raise ValueError(f"it has no value, and is followed by {typed}. Is a variable empty?")
    return typed


def _file(typed: str) -> Path:
    # A script saved on Windows ends its last argument with a CR.
    if not (name := _value(typed).removesuffix("\r")):
        raise ValueError("the file's name is empty")
    return Path(name)


VALUE = Parsed("text", _value)
DURATION = Parsed("duration", parse_duration)
PERIOD = Parsed("duration", parse_period)
AGE = Parsed("duration", parse_age)
COUNT = Parsed("integer", parse_count)
EXIT_CODE = CountRange(0, 255)
TIME = Parsed("time", parse_time)
FILE = Parsed("file", _file)
