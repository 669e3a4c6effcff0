"""Tables for a terminal, and what goes in their cells."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, tzinfo
from typing import Any

from lockd_shared.durations import format_age, format_duration


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [headings, *([_cell_text(cell) for cell in row] for row in rows)]
    widths = [max(_width(line[column]) for line in lines) for column in range(len(headings))]
    return "\n".join(_padded(line, widths) for line in lines)


def table_of(rows: Iterable[Mapping[str, object]]) -> str:
    """Each row has its cells by their headings. With no rows there is no table."""
    listed = list(rows)
    return table(list(listed[0]), (list(row.values()) for row in listed)) if listed else ""


def local_time(moment: datetime | None, zone: tzinfo | None = None) -> str | None:
    return moment.astimezone(zone).isoformat(sep=" ", timespec="seconds") if moment else None


def age(start: datetime | None, end: datetime | None) -> str | None:
    return format_age((end - start).total_seconds()) if start and end else None


def length(seconds: float | None) -> str | None:
    if seconds is None:
        return None
    return format_duration(round(seconds) if seconds >= 10 else seconds)


def caller_of(run: Any) -> str:
    claimed = "@".join(filter(None, (run.user, run.host)))
    return f"{claimed} [key {run.key_label}]" if run.key_label else claimed


def _cell_text(cell: object) -> str:
    return "-" if cell is None or cell == "" else str(cell)


def _padded(cells: Sequence[str], widths: Sequence[int]) -> str:
    padded = (cell + " " * (width - _width(cell)) for cell, width in zip(cells, widths, strict=True))
    return "  ".join(padded).rstrip()


def _width(text: str) -> int:
    """Return the columns that text takes on a terminal, where Korean takes two a syllable."""
    if text.isascii():
        return len(text)
    visible = (each for each in unicodedata.normalize("NFC", text) if not unicodedata.combining(each))
    return sum(2 if unicodedata.east_asian_width(each) in "WF" else 1 for each in visible)
