"""Requests and replies of the HTTP gateway, worked out from the proto's descriptors."""

import json
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from types import SimpleNamespace
from typing import Any

from google.protobuf import json_format
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from lockd.rules.errors import Invalid
from lockd_shared import wire
from lockd_shared.counts import parse_count
from lockd_shared.durations import parse_age, parse_duration, parse_period
from lockd_shared.times import parse_time

MOST_FIELDS = 10_000
_FREE_TEXT = ("params", "reason", "error_log", "log_trouble", "user", "host", "leftovers")
_WHOLE_NUMBERS = (
    FieldDescriptor.CPPTYPE_INT32,
    FieldDescriptor.CPPTYPE_INT64,
    FieldDescriptor.CPPTYPE_UINT32,
    FieldDescriptor.CPPTYPE_UINT64,
)
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


def from_json(request_type: type[Message], body: bytes) -> Message:
    if _commas_outside_strings(body) >= MOST_FIELDS:
        raise Invalid(f"the body has more than the limit of {MOST_FIELDS:,} values")
    try:
        fields = json.loads(body, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise Invalid(f"the body is not JSON: {error}") from None
    if not isinstance(fields, dict):
        raise Invalid("the body must be a JSON object")
    return _parse(request_type, fields)


def from_form(request_type: type[Message], pairs: Iterable[tuple[str, str]]) -> Message:
    """A list repeats its field, and a map repeats it with KEY=VALUE as each value."""
    fields: dict[str, Any] = {}
    blank = request_type()
    for name, sent in pairs:
        # Stray bytes in free text must not fail a load. In a name, mending them could merge two locks.
        typed = sent.encode(errors="replace").decode() if name in _FREE_TEXT else sent
        field = _field(request_type, name)
        if _is_map(field):
            key, equals, value = typed.partition("=")
            if not equals:
                raise Invalid(f"each of {name} must be NAME=VALUE")
            _set_once(fields.setdefault(name, {}), key, value)
        elif hasattr(getattr(blank, name), "extend"):
            fields.setdefault(name, []).append(typed)
        elif field.type == FieldDescriptor.TYPE_BOOL:
            _set_once(fields, name, _BOOLEANS.get(typed.strip().lower(), typed))
        elif field.type == FieldDescriptor.TYPE_STRING:
            _set_once(fields, name, typed)
        else:
            _set_once(fields, name, typed.strip())
    return _parse(request_type, fields)


def to_json(reply: Message) -> str:
    """Unlike protobuf's own JSON: the proto's field names, numbers as numbers, and null for what is unset."""
    return wire.to_json(wire.whole(reply)) + "\n"


def to_text(reply: Message) -> str:
    return lines(_flat("", wire.whole(reply)))


def lines(pairs: Iterable[tuple[str, str]]) -> str:
    """Return `path=value` lines. A value stays on its line, and `printf %b` gives it back."""
    return "".join(_escaped(path).replace("=", "\\0075") + f"={_escaped(value)}\n" for path, value in pairs)


def _without_repeats(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in pairs:
        _set_once(fields, name, value)
    return fields


def _set_once(fields: dict[str, Any], name: str, value: object) -> None:
    """If the last value won, the name or the once key before it would be dropped in silence."""
    if fields.setdefault(name, value) is not value and fields[name] != value:
        raise Invalid(f"{name[:50]!r} takes one value, but was given different ones")


def _commas_outside_strings(body: bytes) -> int:
    """Parsing cannot be interrupted, and no heartbeat is heard meanwhile. This is far quicker."""
    if body.count(b",") < MOST_FIELDS:
        return 0
    unescaped = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    return b"".join(unescaped.split(b'"', 4 * MOST_FIELDS)[::2]).count(b",")


def _escaped(text: str) -> str:
    return text.replace("\\", "\\\\").replace("\n", "\\n").replace("\r", "\\r")


def _field(request_type: type[Message], name: str) -> Any:
    known = request_type.DESCRIPTOR.fields_by_name
    if name not in known:
        raise Invalid(f"there is no field {name[:50]!r}. The fields are: {', '.join(known) or 'none'}")
    return known[name]


def _is_map(field: Any) -> bool:
    return bool(field.message_type and field.message_type.GetOptions().map_entry)


def _parse(request_type: type[Message], fields: dict[str, Any]) -> Message:
    request = request_type()
    for name, value in fields.items():
        field = _field(request_type, name)
        try:
            if isinstance(value, str):
                value = _as_typed(field, value)
            elif _is_map(field) and isinstance(value, dict):
                value = {
                    key: each if isinstance(each, str) else json.dumps(each) for key, each in value.items()
                }
            json_format.ParseDict({name: value}, request)
        except (json_format.ParseError, ValueError, TypeError, OverflowError, RecursionError) as error:
            raise Invalid(f"{name}: {str(error)[:200]}") from None
    return request


def _as_typed(field: Any, typed: str) -> object:
    # A bare number is as plain as the field's name.
    if field.full_name == "lockd.v1.ExportRequest.older_than_seconds" and typed[-1:].isalpha():
        return parse_age(typed)
    if field.name in ("expect_every_seconds", "older_than_seconds"):
        return parse_period(typed)
    if field.name.endswith("_seconds"):
        return parse_duration(typed)
    if field.cpp_type in _WHOLE_NUMBERS:
        return parse_count(typed)
    if field.message_type and field.message_type.name == "Timestamp":
        # lockd cannot know where the caller is.
        return wire.rfc_3339(parse_time(typed, datetime.now(UTC), needs_zone=True))
    return typed


def _flat(path: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, SimpleNamespace):
        yield from _flat(path, vars(value))
    elif isinstance(value, datetime):
        yield path, wire.rfc_3339(value)
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flat(f"{path}.{key}" if path else str(key), item)
    elif isinstance(value, str):
        yield path, value
    elif value is not None:
        # A shell can do arithmetic only on whole numbers.
        yield path, json.dumps(value).removesuffix(".0")
