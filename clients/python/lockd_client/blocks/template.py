"""A lease's name and options, with fields such as `{day}` that each call fills in."""

import functools
import math
import re
import string
from collections.abc import Collection, Mapping, Set
from datetime import UTC, datetime
from decimal import Decimal
from enum import Enum
from numbers import Number, Real
from typing import Any, cast

from lockd_client.blocks.base_lease import Options
from lockd_client.core.inputs import names, require_known
from lockd_client.errors import InvalidInput


class _Filler(string.Formatter):
    """Two calls that mean the same thing must get one name, or they would not exclude each other."""

    def convert_field(self, value: Any, conversion: str | None) -> Any:
        return super().convert_field(_plain(value), conversion) if conversion else value

    def format_field(self, value: Any, format_spec: str) -> str:
        # A format such as %Y-%m-%d asks for the day in the time's own zone.
        text = format(value if format_spec and isinstance(value, datetime) else _plain(value), format_spec)
        if re.search(r" at 0x[0-9a-fA-F]+>", text):
            raise _unfit(text)
        return text


def _plain(value: Any) -> Any:
    """Return the one value that stands for all that are equal to this one."""
    match value:
        # Equal sets and dicts can print in different orders. NaN and NaT are pandas' None.
        case None | Set() | Mapping():
            raise _unfit(value)
        case Number() | datetime() if value != value:
            raise _unfit(value)
        case Enum() if value == value.value:
            return _plain(value.value)
        case str():
            return str.__str__(value)
        case Real() | Decimal():
            return _plain_number(value)
        case datetime():
            moment = datetime.combine(value.date(), value.timetz())
            return moment.astimezone(UTC) if moment.tzinfo else moment
        case list():
            return list(map(_plain, value))
        case tuple():
            return tuple(map(_plain, value))
    return value


def _plain_number(number: Any) -> object:
    if abs(number) == math.inf:
        return float(number)
    if number == int(number):
        return int(number)
    if number == float(number):
        return float(number)
    return number.normalize() if isinstance(number, Decimal) else number


def _unfit(value: object) -> InvalidInput:
    return InvalidInput(f"{str(value)[:100]} cannot be part of a name or a once key")


class Template:
    def __init__(self, name: str, options: Options) -> None:
        require_known(options, Options.__optional_keys__)
        self._name, self._options = name, options
        self._lists = {"write": names(options.get("write")), "read": names(options.get("read"))}
        self._texts = {term: text for term in ("once", "guid") if isinstance(text := options.get(term), str)}
        # Each field, with one of the texts that uses it, for error messages.
        self.fields = {
            re.split(r"[.\[]", field)[0]: text
            for text in (name, *self._lists["write"], *self._lists["read"], *self._texts.values())
            for _, field, _, _ in string.Formatter().parse(text)
            if field is not None
        }

    def require_parameters(self, function_name: str, parameters: Collection[str]) -> None:
        for field, text in self.fields.items():
            if field not in parameters:
                raise InvalidInput(f"{text!r} names {{{field}}}, which is not a parameter of {function_name}")

    def filled(self, values: Mapping[str, Any]) -> tuple[str, Options]:
        fill = functools.partial(_Filler().vformat, args=(), kwargs=values)
        changed = {term: fill(text) for term, text in self._texts.items()}
        # Earlier runs may have spent the key in the spelling that `str.format` gives it.
        if "once" in changed and (former := self._texts["once"].format_map(values)) != changed["once"]:
            changed["former_once"] = self._options.get("former_once") or former
        more = {term: list(map(fill, each)) for term, each in self._lists.items()}
        return fill(self._name), cast("Options", {**self._options, **changed, **more})
