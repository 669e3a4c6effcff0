"""Protobuf messages to Python values and back, by field name. The server uses this too."""

import json
import sys
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache, partial
from types import SimpleNamespace
from typing import Any, NamedTuple

from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from lockd_proto import lockd_pb2

_SERVICE = lockd_pb2.DESCRIPTOR.services_by_name["LockService"]
_UNARY = [rpc for rpc in _SERVICE.methods if rpc.name != "Session"]
SERVICE: str = _SERVICE.full_name
REQUESTS: dict[str, type[Message]] = {rpc.name: getattr(lockd_pb2, rpc.input_type.name) for rpc in _UNARY}
RESPONSES: dict[str, type[Message]] = {rpc.name: getattr(lockd_pb2, rpc.output_type.name) for rpc in _UNARY}
TIMESTAMP: Any = type(lockd_pb2.Run().started_at)
LARGEST_REQUEST_BYTES = 8 * 1024 * 1024
# A Session frame takes no further call once it is this large.
FRAME_BYTES = 256 * 1024

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

_SCALARS = {str, int, float, bool}

Records = Mapping[str, Callable[..., object]]


class Unrepresentable(ValueError):
    pass


def read(message: Message, records: Records | None = None) -> dict[str, Any]:
    """Return the fields that are set. A nested message becomes the record of its name, or a dict."""
    return {
        _name_of(field): value if type(value) in _SCALARS else _read_compound(value, records or {})
        for field, value in message.ListFields()
    }


def write(message_type: type[Message], source: object) -> Message:
    """Fill a message from a dict, or from the attributes of a record. None leaves a field unset."""
    return message_type(**_fields(message_type.DESCRIPTOR, source))


def rfc_3339(moment: datetime) -> str:
    return moment.isoformat("T", "microseconds").replace("+00:00", "Z")


@cache
def _name_of(field: Any) -> str:
    # Names become keyword arguments. Python matches an interned one at once, and any other by its letters.
    return sys.intern(field.name)


def _read_compound(value: Any, records: Records) -> object:
    if isinstance(value, TIMESTAMP):
        try:
            return _EPOCH + timedelta(0, value.seconds, value.nanos // 1000)
        except OverflowError:
            raise Unrepresentable("a time is outside the years 1 to 9999") from None
    if isinstance(value, Message):
        return records.get(value.DESCRIPTOR.name, dict)(**read(value, records))
    if isinstance(value, Mapping):
        return {key: value[key] for key in sorted(value)}
    return [item if isinstance(item, str | int) else _read_compound(item, records) for item in value]


class _Layout(NamedTuple):
    """A message's fields, sorted once by how they are filled."""

    # The fields for which zero and unset differ.
    optional: tuple[str, ...]
    plain: tuple[str, ...]
    nested: dict[str, Any]


@cache
def _layout(descriptor: Any) -> _Layout:
    kinds = {_name_of(field): field.message_type for field in descriptor.fields}
    nested = {name: kind for name, kind in kinds.items() if kind and not kind.GetOptions().map_entry}
    optional = tuple(
        _name_of(field) for field in descriptor.fields if field.has_presence and field.name not in nested
    )
    return _Layout(optional, tuple(name for name in kinds if name not in (*nested, *optional)), nested)


def _fields(descriptor: Any, source: object) -> dict[str, Any]:
    if isinstance(source, datetime):
        return _timestamp(source)
    optional, plain, nested = _layout(descriptor)
    get = source.get if isinstance(source, dict) else partial(getattr, source)
    fields = {}
    for name in optional:
        if (value := get(name)) is not None:
            fields[name] = value
    for name in plain:
        if value := get(name):
            fields[name] = value
    for name, kind in nested.items():
        if value := get(name):
            fields[name] = (
                [_fields(kind, item) for item in value]
                if type(value) in (list, tuple)
                else _fields(kind, value)
            )
    return fields


@lru_cache(maxsize=16)
def _timestamp(moment: datetime) -> dict[str, Any]:
    elapsed = moment.astimezone(UTC) - _EPOCH
    return {"seconds": elapsed.days * 86400 + elapsed.seconds, "nanos": elapsed.microseconds * 1000}


def joined(pages: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """Return the fields of a whole reply: the first page's, with each list carried on through the others."""
    whole: dict[str, Any] = {}
    for page in pages:
        for name, value in page.items():
            if isinstance(value, list):
                whole[name] = [*whole.get(name, ()), *value]
            else:
                whole.setdefault(name, value)
    whole.pop("next_page_token", None)
    return whole


def to_json(value: object) -> str:
    return json.dumps(value, default=_jsonable, check_circular=False)


def _jsonable(value: object) -> object:
    return rfc_3339(value) if isinstance(value, datetime) else vars(value)


def whole(value: Any) -> Any:
    """Return a message as an object with every field, and None for what is unset."""
    if isinstance(value, TIMESTAMP):
        return _read_compound(value, {})
    if isinstance(value, Message):
        unset, collections = _blank(value.DESCRIPTOR)
        fields = unset | {name: empty() for name, empty in collections}
        for field, each in value.ListFields():
            fields[_name_of(field)] = each if type(each) in _SCALARS else whole(each)
        return SimpleNamespace(**fields)
    if type(value) in _SCALARS:
        return value
    return _read_compound(value, {}) if isinstance(value, Mapping) else list(map(whole, value))


@cache
def _blank(descriptor: Any) -> tuple[dict[str, Any], list[tuple[str, type]]]:
    """Return what each field is when unset, and the lists and maps, which no two objects may share."""
    blank = GetMessageClass(descriptor)()
    unset = {
        _name_of(field): None if field.has_presence else whole(getattr(blank, field.name))
        for field in descriptor.fields
    }
    return unset, [(name, type(value)) for name, value in unset.items() if isinstance(value, list | dict)]
