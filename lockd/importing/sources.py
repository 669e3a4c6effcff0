"""Which of a site's columns is which of ours, and what a source of rows looks like."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from lockd.rules.errors import Invalid
from lockd.rules.text import notes, secrets
from lockd.warehouse.status_table import COLUMNS

_OTHER_NAMES = {
    "job_id": ("id",),
    "job_name": ("name",),
    "start_timestamp": ("start", "starttime", "startedat"),
    "end_timestamp": ("end", "endtime", "endedat"),
    "status_indicator": ("status",),
    "status_description": ("description",),
    "params": ("parameters",),
    "guid": ("batchguid",),
}
_NEEDED = ("job_name", "start_timestamp", "status_indicator")


class SourceRow(NamedTuple):
    # Where a person finds it, such as "line 7".
    place: str
    # One for each of COLUMNS, or none if the row could not be split.
    values: Sequence[Any]
    fault: str = ""


class Source(NamedTuple):
    # Their name for each of our columns that they have.
    columns: Mapping[str, str]
    # Starts from the first row at each call.
    records: Callable[[], Iterator[SourceRow]]
    is_file: bool


def our_name(typed: str) -> str:
    for ours, others in _OTHER_NAMES.items():
        if _plain(typed) in (_plain(ours), *others):
            return ours
    raise Invalid(f"--column takes OURS=THEIRS, and {typed!r} is none of {', '.join(COLUMNS).upper()}")


def match(header: Sequence[str], given: Mapping[str, str]) -> dict[str, int]:
    """Return the position of each of our columns that is there. One given as empty is left out."""
    plain = [_plain(each) for each in header]
    taken = {_plain(each) for each in given.values()}
    has = f"The columns are {notes.note(', '.join(map(_shown, header)), 1000)}"
    positions = {}
    for ours in COLUMNS:
        if ours in given:
            found = [at for at, name in enumerate(plain) if name and name == _plain(given[ours])]
            if given[ours] and not found:
                raise Invalid(f"there is no column {given[ours]}. {has}")
        else:
            found = _likely(ours, ["" if name in taken else name for name in plain])
        if len(found) > 1:
            names = " and ".join(header[at] for at in found)
            raise Invalid(f"{names} could each be {ours.upper()}. Give --column {ours.upper()}=THEIRS")
        if found:
            positions[ours] = found[0]
    # With no end there is no baseline, so to do without one must be asked for.
    needed = _NEEDED if "end_timestamp" in given else (*_NEEDED, "end_timestamp")
    if missing := [each.upper() for each in needed if each not in positions]:
        options = " ".join(f"--column {each}=THEIRS" for each in missing)
        raise Invalid(f"there is no column {', '.join(missing)}. {has}. Give {options}")
    return positions


def _likely(ours: str, names: Sequence[str]) -> list[int]:
    whole = _plain(ours)
    exact = [at for at, name in enumerate(names) if name == whole]
    # SQL*Plus cuts a heading to the width of its column.
    return exact or [
        at
        for at, name in enumerate(names)
        if name in _OTHER_NAMES[ours] or (len(name) > len("status") and whole.startswith(name))
    ]


def _shown(heading: str) -> str:
    # In a file with no header it is a row's cell, which may be `DB_PASSWORD - x`.
    pair = re.search(r"([\w.]+) [-\u2013] ", heading[:1000])
    return heading[: pair.end()] + secrets.MASK if pair else heading


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()
