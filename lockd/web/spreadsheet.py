"""Runs as CSV in which a spreadsheet finds no formula."""

import codecs
import csv
import io
import re
from collections.abc import Iterable
from operator import attrgetter

from lockd.rules.state.model import Run
from lockd.rules.text import notes
from lockd.web.times import Times
from lockd_shared import COUNTS

_FIELDS = ("id", "name", "status", "outcome", "description", "guid", "attempt", "user", "host", "key_label")
# What a row needs of its run, and a page to know its size. The other fields are not loaded.
READS = (*_FIELDS, "started_at", "ended_at", *COUNTS, "params", "observed", "claims", "raw_vars")
_FIELDS_OF, _COUNTS_OF = attrgetter(*_FIELDS), attrgetter(*COUNTS)
# Where the list separator is a semicolon, a spreadsheet starts a new cell after each one.
# Some also take the full-width forms of the four signs.
_FORMULA_START = re.compile(r';(?=[\s"]*[-=+@\uff0d\uff1d\uff0b\uff20])')


def heading(claimed_key: str | None) -> bytes:
    """The runs of a claimed name have one more column, which says what each wanted of it."""
    claim = ["claim"] if claimed_key else []
    # Without the mark, Excel reads the file in the system's legacy encoding.
    return codecs.BOM_UTF8 + _encoded(
        [(*_FIELDS, "started_at", "ended_at", "seconds", *COUNTS, "params", "observed", *claim)]
    )


def rows(runs: Iterable[Run], times: Times, claimed_key: str | None) -> bytes:
    return _encoded(_defused(_cells(run, times, claimed_key)) for run in runs)


def _cells(run: Run, times: Times, claimed_key: str | None) -> tuple[object, ...]:
    started_at, ended_at = run.started_at, run.ended_at
    return (
        *_FIELDS_OF(run),
        started_at and times.full(started_at),
        ended_at and times.full(ended_at),
        started_at and ended_at and round(times.seconds(started_at, ended_at), 3),
        *_COUNTS_OF(run),
        notes.packed_params(run.params),
        "yes" if run.observed else "no",
        *(["read" if run.only_reads(claimed_key) else "write"] if claimed_key else []),
    )


def _defused(cells: Iterable[object]) -> list[object]:
    # A cell's own start is treated as one after a semicolon.
    return [_FORMULA_START.sub(";'", ";" + cell)[1:] if isinstance(cell, str) else cell for cell in cells]


def _encoded(table: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(table)
    return text.getvalue().encode()
