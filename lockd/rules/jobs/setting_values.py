"""The values of a job's settings: how they are checked on their way in, and shown on their way out."""

import re
from collections.abc import Collection, Sequence
from typing import Any

from lockd.rules import bounds
from lockd.rules.access import Access
from lockd.rules.errors import Invalid
from lockd.rules.state.model import Defaults, Job
from lockd.rules.text import identifiers, notes
from lockd_shared.durations import format_duration

# From the word that people type to the record's field.
FIELDS = {
    "schedule": "schedule",
    "within": "within_seconds",
    "timezone": "timezone",
    "limit": "limit",
    "max_duration": "max_duration_seconds",
    "expect_every": "expect_every_seconds",
    "owner": "owner",
    "runbook": "runbook",
    "notify": "notify",
    "remote": "remote",
    "vars": "raw_vars",
}


def is_set(value: object) -> bool:
    return value is False or bool(value)


def limit(typed: int) -> int:
    if typed == 0:
        raise Invalid("the limit must be at least 1. To let nobody start, use `lockctl pause`")
    bounds.require_between("the limit", typed, 1, bounds.HOLDERS_PER_NAME)
    return typed


def period(seconds: float) -> float | None:
    bounds.require_between("a duration", seconds or None, 1, bounds.LONGEST_PERIOD_SECONDS, " seconds")
    return seconds or None


def owner(typed: str) -> str:
    return _text("owner", typed, bounds.NAME_CHARACTERS)


def is_web_address(text: str | None) -> bool:
    """A link of any other scheme, such as javascript:, could act as the visitor."""
    return bool(text and re.fullmatch(r"(?i)https?://\S+", text))


def runbook(typed: str) -> str:
    if not is_web_address(url := _text("runbook", typed, bounds.NOTE_CHARACTERS)):
        raise Invalid("the runbook must be a URL that starts with https:// or http://, with no spaces")
    return url


def receivers(typed: Sequence[str]) -> list[str]:
    bounds.require_between("the number of receivers", len(typed), 0, bounds.RECEIVERS_PER_JOB)
    return sorted({identifiers.identifier("receiver", name)[0] for name in typed})


def require_receivers(names: Sequence[str], known: Collection[str], access: Access) -> None:
    for name in names:
        if name not in known:
            has = f"It has {', '.join(sorted(known))}" if known else "It has none with a name"
            # The names of other teams' receivers are not for a key with prefixes.
            has = "Ask lockd's admin for its name" if access.prefixes else has
            raise Invalid(f"lockd has no receiver {name!r}. {has}: see `lockd serve --alert NAME=URL`")


def require_within(effective: Job) -> None:
    if effective.schedule and not effective.within_seconds:
        raise Invalid("a schedule needs `within`: how long after each start the job must have succeeded")


def var_name(typed: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_]{1,100}", typed.strip()):
        raise Invalid(f"{typed[:100]!r} cannot name a variable: use up to 100 letters, digits and _")
    return typed.strip().upper()


def var_value(name: str, typed: str) -> str:
    if len(typed) > bounds.VAR_CHARACTERS:
        raise Invalid(f"the value of {name} is longer than the limit of {bounds.VAR_CHARACTERS:,} characters")
    if "\0" in typed:
        raise Invalid(f"the value of {name} contains a NUL, which no environment variable can hold")
    return typed.removesuffix("\r")


def differences(old: Job | Defaults, new: Job | Defaults) -> str:
    before, after = _shown(old), _shown(new)
    # A masked value can change without looking different.
    hidden = {f"var {name}" for name in new.raw_vars if new.raw_vars[name] != old.raw_vars.get(name)}
    changed = [name for name in before | after if before.get(name) != after.get(name) or name in hidden]
    return "; ".join(f"{name} {before.get(name, 'none')} -> {after.get(name, 'none')}" for name in changed)


def _shown(entry: Job | Defaults) -> dict[str, str]:
    shown: dict[str, str] = {}
    for word, field in FIELDS.items():
        value: Any = getattr(entry, field, None)
        if not is_set(value):
            continue
        if word == "remote":
            shown[word] = str(value).lower()
        elif word == "vars":
            shown |= {f"var {name}": notes.note(text, 200) for name, text in notes.params(value).items()}
        elif field.endswith("_seconds"):
            shown[word.replace("_", "-")] = format_duration(value)
        else:
            shown[word] = ", ".join(value) if word == "notify" else str(value)
    return shown


def _text(what: str, typed: str, most: int) -> str:
    if len(typed) > most:
        raise Invalid(f"the {what} is longer than the limit of {most:,} characters")
    return notes.note(typed.strip(), most)


def require_literal(name: str, is_prefix: bool = False) -> None:
    """Settings for `dw/*` would apply to no job, and nobody would be told."""
    if name.endswith("*" if is_prefix else ("/", "/*")):
        prefix = name.rstrip("*")
        raise Invalid(
            f"names are literal. To give settings to every name that starts with {prefix}, "
            f'use [prefixes."{prefix}"] in a file of jobs'
        )
