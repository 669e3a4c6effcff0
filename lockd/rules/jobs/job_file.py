"""The file of jobs: from its tables to records, and from records to TOML."""

import difflib
import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

import tomli_w

from lockd.rules import bounds
from lockd.rules.errors import Invalid, Rejection
from lockd.rules.jobs import cron, setting_values
from lockd.rules.jobs.setting_values import FIELDS
from lockd.rules.state.model import Defaults, Job
from lockd.rules.text import identifiers, notes, secrets
from lockd_shared.durations import format_duration, parse_duration, parse_period

Entry = TypeVar("Entry", Job, Defaults)
Value = TypeVar("Value")

_SECTIONS = {Defaults: "prefixes", Job: "jobs"}
_MOST = {Defaults: bounds.PREFIX_DEFAULTS, Job: bounds.JOBS_PER_FILE}


class JobFile(NamedTuple):
    """Both are by the keys of their names."""

    prefixes: dict[str, Defaults]
    jobs: dict[str, Job]


def read(document: str) -> JobFile:
    try:
        sections = _of_type(json.loads(document), dict, "a table")
    except (ValueError, RecursionError):
        raise Invalid("the document is not JSON") from None
    for name in sections:
        if name not in _SECTIONS.values():
            raise _unknown(name, list(_SECTIONS.values()))
    return JobFile(_section(sections, Defaults), _section(sections, Job))


def written(entry: Job | Defaults) -> str:
    """Return its table, which reads back as the same settings."""
    table = {}
    for word, field in FIELDS.items():
        value: Any = getattr(entry, field, None)
        if setting_values.is_set(value) and (word, value) != ("limit", 1):
            table[word] = _exact(value) if field.endswith("_seconds") else value
    if entry.raw_vars:
        table["vars"] = {name: _exported(name, value) for name, value in entry.raw_vars.items()}
    return tomli_w.dumps({_SECTIONS[type(entry)]: {entry.name: table}}) + "\n"


def place(entry: Job | Defaults) -> str:
    return _place(_SECTIONS[type(entry)], entry.name)


@contextmanager
def naming(entry: Job | Defaults) -> Iterator[None]:
    try:
        yield
    except Rejection as error:
        raise type(error)(f"{place(entry)}: {error}") from None


def _section(sections: dict[str, Any], kind: type[Entry]) -> dict[str, Entry]:
    section = _SECTIONS[kind]
    if not isinstance(tables := sections.get(section, {}), dict):
        raise Invalid(f'{section} must be tables, such as [{section}."dw/"]')
    bounds.require_between(f"the number of {section}", len(tables), 0, _MOST[kind])
    entries: dict[str, Entry] = {}
    for typed, table in tables.items():
        try:
            name, key = ("", "") if kind is Defaults and not typed else identifiers.identifier("name", typed)
            setting_values.require_literal(name, is_prefix=kind is Defaults)
            if key in entries:
                raise Invalid(f"it is the same name as {place(entries[key])}")
            entries[key] = kind(name, key, **_settings(kind, _of_type(table, dict, "a table")))
        except Invalid as error:
            raise Invalid(f"{_place(section, typed)}: {error}") from None
    return entries


def _settings(kind: type[Entry], table: dict[str, Any]) -> dict[str, Any]:
    settings = {}
    for word, value in table.items():
        if word not in FIELDS:
            if isinstance(value, dict) and not difflib.get_close_matches(word[:100], ["vars"]):
                raise Invalid(f"unknown key {word[:100]!r}. A name with a dot in it needs quotes")
            raise _unknown(word, list(FIELDS))
        if FIELDS[word] not in kind._fields:
            raise Invalid(f"{word} can be set only for a job, not for a prefix")
        try:
            settings[FIELDS[word]] = _READERS[word](value)
        except Invalid as error:
            raise Invalid(f"{word}: {error}") from None
    return settings


def _of_type(value: object, kind: type[Value], wanted: str) -> Value:
    if type(value) is not kind:
        raise Invalid(f"it must be {wanted}")
    return value


def _text(check: Callable[[str], str]) -> Callable[[object], str | None]:
    return lambda value: None if value == "" else check(_of_type(value, str, "text in quotes")) or None


def _period(value: object, parse: Callable[[str], float] = parse_duration) -> float | None:
    if re.fullmatch(r"[1-9][\d.]{0,20}", str(value)):
        raise Invalid(f'{value} has no unit. Write "{value}h", "{value}m" or "{value}s"')
    try:
        typed = "0" if value == 0 else _of_type(value, str, 'a duration, such as "4h"')
        return setting_values.period(parse(typed))
    except ValueError as error:
        raise Invalid(str(error)) from None


def _schedule(value: object) -> str | None:
    wanted = "a cron line in quotes, or a list of them"
    lines = [value] if isinstance(value, str) else _of_type(value, list, wanted)
    typed = "\n".join(_of_type(line, str, wanted) for line in lines)
    return cron.checked_schedule(typed) if typed else None


def _receivers(value: object) -> list[str]:
    wanted = 'a list of names, such as ["sales"]'
    names = [value] if isinstance(value, str) else _of_type(value, list, wanted)
    return setting_values.receivers([_of_type(name, str, wanted) for name in names])


def _vars(value: object) -> dict[str, str]:
    table, checked = _of_type(value, dict, "a table"), {}
    bounds.require_between("the number of variables", len(table), 0, bounds.VARS)
    for typed, text in table.items():
        if (name := setting_values.var_name(typed)) in checked:
            raise Invalid(f"{name} is given twice")
        if type(text) not in (str, int):
            raise Invalid(f"the value of {name} must be text in quotes")
        checked[name] = setting_values.var_value(name, str(text))
    return dict(sorted(checked.items()))


_READERS: dict[str, Callable[[object], object]] = {
    "schedule": _schedule,
    "timezone": _text(cron.checked_zone),
    "owner": _text(setting_values.owner),
    "runbook": _text(setting_values.runbook),
    "limit": lambda value: setting_values.limit(_of_type(value, int, "a whole number")),
    "notify": _receivers,
    "remote": lambda value: _of_type(value, bool, "true or false, with no quotes"),
    "vars": _vars,
    **dict.fromkeys(("within", "max_duration"), _period),
    "expect_every": lambda value: _period(value, parse_period),
}


def _unknown(word: str, known: list[str]) -> Invalid:
    near = difflib.get_close_matches(word[:100], known, 1)
    advice = f"Did you mean {near[0]}?" if near else f"The keys are {', '.join(known)}"
    return Invalid(f"unknown key {word[:100]!r}. {advice}")


def _place(section: str, name: str) -> str:
    return f"[{section}.{json.dumps(name[: bounds.NAME_CHARACTERS], ensure_ascii=False)}]"


def _exact(seconds: float) -> str:
    text = format_duration(seconds)
    return text if parse_duration(text) == seconds else f"{seconds}s"


def _exported(name: str, value: str) -> str:
    line = notes.one_line(value).strip()
    return secrets.MASK if secrets.is_secret(name) or secrets.masked_value(name, line) != line else value
