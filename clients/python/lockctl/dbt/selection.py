"""What a dbt command line selects, and the `dbt ls` that lists it."""

import hashlib
from itertools import takewhile
from typing import NamedTuple

from lockd_client.errors import InvalidInput

# The kinds of node that each command runs.
_KINDS = {
    "build": "model seed snapshot function test unit_test",
    "run": "model",
    "seed": "seed",
    "snapshot": "snapshot",
    "test": "test unit_test",
}
# `dbt ls` refuses these, and they do not change the selection. Any other that it refuses is an error.
_FLAGS_OF_RUNNING = ("--full-refresh", "-f", "--empty", "--no-empty", "--show", "--store-failures")
_OPTIONS_OF_RUNNING = ("--threads", "--event-time-start", "--event-time-end", "--sample", "--sqlparse")
# To `dbt ls`, these mean models alone.
_OLD_SELECT = ("-m", "--model", "--models")
_SELECT = ("-s", "--select", *_OLD_SELECT)
_NARROWING = (
    *("--selector", "--exclude", "--resource-type", "--resource-types"),
    *("--exclude-resource-type", "--exclude-resource-types"),
)
# Options that may come before the command, and whose value could be mistaken for it, as in `-t build`.
_NAMING = (
    "-t",
    "--target",
    "--profile",
    "--state",
    "--defer-state",
    "--log-path",
    "-r",
    "--record-timing-info",
)
_LONGEST_LABEL = 80


class Selection(NamedTuple):
    ls_arguments: list[str]
    kinds: str
    stores_failures: bool
    # Such as "build orders+". None if the command line selects nothing in particular.
    label: str | None


def of(arguments: list[str]) -> Selection:
    at = _place_of_command(arguments)
    command, listing = arguments[at], [*arguments[:at], "ls"]
    chosen: dict[str, list[str]] = {}
    rest = [part for word in arguments[at + 1 :] for part in _apart(word)]
    words = iter(enumerate(rest, 1))
    for following, word in words:
        if word in _OPTIONS_OF_RUNNING:
            next(words, None)
        elif word not in _FLAGS_OF_RUNNING:
            listing.append("--select" if word in _OLD_SELECT else word)
        if word in (*_SELECT, *_NARROWING):
            values = takewhile(lambda value: not value.startswith("-"), rest[following:])
            option = "" if word in _SELECT else word.removesuffix("s")
            chosen.setdefault(option, []).extend(" ".join(values).split())
    return Selection(
        [*listing, "--output", "json", "--output-keys", "unique_id"],
        _KINDS[command],
        "--store-failures" in rest,
        _shortened(_label(command, chosen)) if chosen else None,
    )


def _label(command: str, chosen: dict[str, list[str]]) -> str:
    """A once key belongs to the label, so the order and spelling of the options must not change it."""
    words = [command]
    for option, values in sorted(chosen.items()):
        words += [option, *sorted({",".join(sorted(value.split(","))) for value in values})]
    return " ".join(filter(None, words))


def _place_of_command(arguments: list[str]) -> int:
    for at, word in enumerate(arguments):
        if word in _KINDS and not (at and arguments[at - 1] in _NAMING):
            # `dbt run-operation build` is not a build.
            if at == 0 or arguments[0].startswith("-"):
                return at
            break
    raise InvalidInput(f"--lock-models works only with these dbt commands: {', '.join(_KINDS)}")


def _apart(word: str) -> list[str]:
    """Split `--select=orders` and `-sorders`."""
    option, equals, value = word.partition("=")
    if word.startswith("--") and equals and option in (*_SELECT, *_NARROWING, *_OPTIONS_OF_RUNNING):
        return [option, value]
    return [word[:2], word[2:]] if word[:2] in _SELECT and word[2:] else [word]


def _shortened(label: str) -> str:
    if len(label) <= _LONGEST_LABEL:
        return label
    digest = hashlib.sha256(label.encode(errors="replace")).hexdigest()[:12]
    return f"{label[: _LONGEST_LABEL - len(digest) - 1]}~{digest}"
