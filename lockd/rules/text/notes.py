"""Free text on its way in: reasons, parameters and logs are masked and cut."""

import re
from collections.abc import Callable, Mapping
from functools import partial

from lockd.rules import bounds
from lockd.rules.errors import Invalid
from lockd.rules.text import secrets

CUT_MARK = "...[cut]"

CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")
# lockctl.sh sends no less than this of a long log, even of one in UTF-16.
_SHORTEST_CUT_LOG_BYTES = 30_000


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def one_line(text: str) -> str:
    return CONTROL.sub(" ", text)


def note(
    typed: str, most: int = bounds.NOTE_CHARACTERS, mask: Callable[[str], str] = secrets.masked_sentence
) -> str:
    """Return free text as one line, with passwords masked, cut and marked if it is too long."""
    if len(typed) <= most and secrets.HARMLESS.fullmatch(typed):
        return typed
    # Masking looks well past the cut, which could otherwise part a password from the @ that betrays it.
    text = mask(one_line(typed.strip()[: 2 * most]))
    if len(text) > most or len(typed.strip()) > 2 * most:
        return text[: most - len(CUT_MARK)] + CUT_MARK
    return text


def log_excerpt(typed: str) -> str:
    # Tabs part a rejected row's columns. Other control characters could take over a terminal.
    rows = (line.split("\t") for line in typed[: 2 * bounds.ERROR_LOG_BYTES].splitlines())
    kept = "".join("\t".join(map(one_line, row)) + "\n" for row in rows)
    return secrets.masked_log(kept, may_be_cut=len(kept.encode(errors="replace")) >= _SHORTEST_CUT_LOG_BYTES)


def reason(typed: str) -> str:
    if not (text := note(typed)):
        raise Invalid("the reason is empty")
    return text


def params(typed: Mapping[str, str]) -> dict[str, str]:
    if len(typed) > bounds.PARAMS:
        raise Invalid(f"{len(typed)} parameters are more than the limit of {bounds.PARAMS}")
    stored = {
        note(name, bounds.NAME_CHARACTERS): _value(name.strip()[: bounds.NOTE_CHARACTERS], value)
        for name, value in typed.items()
    }
    if "" in stored:
        raise Invalid("a parameter's name is empty")
    return dict(sorted(stored.items()))


def packed_params(values: Mapping[str, str]) -> str:
    """Write them as the status table's PARAMS column does: `A - 1;B - 2`."""
    return ";".join([f"{name} - {value}" for name, value in values.items()])


def _value(name: str, typed: str) -> str:
    if secrets.is_secret(name):
        return secrets.MASK
    return note(typed, bounds.PARAM_VALUE_CHARACTERS, partial(secrets.masked_value, name))
