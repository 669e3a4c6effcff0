"""A site's status table, as a spreadsheet, SQL Developer or SQL*Plus saved it."""

import csv
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from pathlib import Path

import webencodings

from lockd.importing import sources
from lockd.importing.sources import Source, SourceRow
from lockd.rules.errors import Invalid
from lockd.rules.text import notes
from lockd.warehouse import status_table
from lockd_shared.encodings import parse_encoding

_DELIMITERS = ",;\t|"
_LINES_ABOVE_HEADER = 100
_LONGEST_LINE = 1 << 20
_NULLS = frozenset({"NULL", "(null)", "\\N"})
# What SQL*Plus, psql and sqlcmd print among the rows.
_CHATTER = re.compile(r"(?i)SQL>.*|\(?[\d,]+ rows?( selected| affected)?[.)]?|no rows selected|Elapsed: .*")
# UTF-16 with no mark is valid UTF-8, in which every other character is a NUL.
_UNDECODED = re.compile("[\udc80-\udcff]|\0[^\0]\0[^\0]\0")
_NOT_TEXT = {
    b"PK\x03\x04": "a workbook or a zip file. Save it as CSV",
    b"\xd0\xcf\x11\xe0": "a workbook. Save it as CSV",
    b"\x1f\x8b": "compressed. Unpack it first",
    b"SQLite format": "a database. Give it as sqlite:///FILE",
}


def source(path: Path, encoding: str | None, given: Mapping[str, str]) -> Source:
    codec = _codec(path, encoding or "utf-8")
    with _lines(path, codec) as lines:
        above, delimiter, header, positions = _find_header(path, lines, given)
    places = [positions.get(each) for each in status_table.COLUMNS]

    def records() -> Iterator[SourceRow]:
        with _lines(path, codec) as lines:
            # Strict, or a quote that is never closed would swallow the rows after it.
            rows = csv.reader(
                islice(lines, above, None), delimiter=delimiter, skipinitialspace=True, strict=True
            )
            while True:
                place = f"line {above + rows.line_num + 1}"
                try:
                    cells = list(map(str.strip, next(rows)))
                except StopIteration:
                    return
                except csv.Error as error:
                    raise Invalid(f"{path}, {place}: its quotes do not pair up ({error})") from None
                if cells == header or _is_decoration(cells):
                    continue
                if len(cells) != len(header):
                    fault = f"it has {notes.plural(len(cells), 'cell')}, and the header has {len(header)}"
                    if len(cells) > len(header):
                        fault += ". A value that holds the delimiter needs quotes"
                    yield SourceRow(place, (), fault)
                else:
                    yield SourceRow(
                        place, [None if at is None or cells[at] in _NULLS else cells[at] for at in places]
                    )

    csv.field_size_limit(_LONGEST_LINE)
    return Source({ours: header[at] for ours, at in positions.items()}, records, is_file=True)


def _codec(path: Path, label: str) -> str:
    try:
        unmarked = parse_encoding(label)
        with path.open("rb") as file:
            head = file.read(16)
    except ValueError as error:
        raise Invalid(f"--encoding {error}") from None
    except OSError as error:
        raise Invalid(f"cannot read {path}: {error.strerror}") from None
    for mark, what in _NOT_TEXT.items():
        if head.startswith(mark):
            raise Invalid(f"{path} is {what}")
    return str(webencodings.decode(head, unmarked)[1].codec_info.name)


@contextmanager
def _lines(path: Path, codec: str) -> Iterator[Iterator[str]]:
    def checked() -> Iterator[str]:
        for number, line in enumerate(iter(partial(file.readline, _LONGEST_LINE), ""), 1):
            if ("\0" in line or not line.isascii()) and _UNDECODED.search(line):
                raise Invalid(
                    f"{path}, line {number}: this is not {codec} text. "
                    "Give its --encoding, such as windows-1252, cp949 or utf-16le"
                )
            if len(line) == _LONGEST_LINE:
                raise Invalid(f"{path}, line {number}: it is longer than {_LONGEST_LINE:,} characters")
            # Ctrl-Z ends a file that Windows' `copy` has joined.
            yield line.lstrip("\ufeff\f").removesuffix("\x1a")

    try:
        with path.open(encoding=codec, errors="surrogateescape", newline="") as file:
            yield checked()
    except UnicodeError:
        raise Invalid(f"{path} is cut short, or is not {codec} text. Give its --encoding") from None


def _find_header(
    path: Path, lines: Iterator[str], given: Mapping[str, str]
) -> tuple[int, str, list[str], dict[str, int]]:
    """Return the header's line number, the delimiter, its cells, and the positions of our columns."""
    widest = 2
    problem = (
        "no line has headings separated by commas, semicolons, tabs or bars. In SQL*Plus, SET MARKUP CSV ON"
    )
    for number, line in enumerate(islice(lines, _LINES_ABOVE_HEADER), 1):
        for delimiter in _DELIMITERS:
            with suppress(csv.Error):
                cells = [
                    each.strip()
                    for each in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
                ]
                if not cells or _is_decoration(cells) or cells[0].lower().startswith("select "):
                    continue
                try:
                    return number, delimiter, cells, sources.match(cells, given)
                except Invalid as error:
                    if (width := sum(map(bool, cells))) > widest:
                        widest, problem = width, f"taking line {number} as the header, {error}"
    raise Invalid(f"{path}: {problem}")


def _is_decoration(cells: list[str]) -> bool:
    if not "".join(cells).strip("-+"):
        return True
    return bool(_CHATTER.fullmatch(cells[0])) and (cells[0].startswith("SQL>") or not any(cells[1:]))
