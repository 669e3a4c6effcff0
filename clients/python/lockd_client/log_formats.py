"""How many rejected rows a log's text holds. lockctl.sh and RejectCounter.groovy follow the same rules.

Each format takes the text in pieces, as UTF-8 with LF for every line end, and keeps none of them.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import NamedTuple

_BLANK = b" \v\f\0\x1a"
_DELIMITERS = b",;|\t"
# No group is repeated possessively, since Python before 3.11.5 gets that wrong.
_QUOTED_FIELD = re.compile(
    rb"""(?sx)
    " (?<! [^,;|\t\n] " )  # A quote in the middle of a field is plain text.
    (?: [^"]*+ " (?= [,;|\t\n] )
      | [^"]*+ " (?: " [^"]*+ " )+ (?= [,;|\t\n] )  # It has doubled quotes.
      | [^"\n]*+ " (?: " [^"\n]*+ " )* (?= [^"] )  # Text may follow it, if it is on one line.
      | (.*)  # It does not end properly in this piece.
    )"""
)
_SEPARATOR_HINT = re.compile(rb"\Asep=.\n", re.IGNORECASE)
_SQLLDR_TOTAL = re.compile(rb"\nTotal logical records (read|rejected|discarded): *(\d{1,18})")
_SQLLDR_STOPPED = (
    *(b"MAXIMUM ERROR COUNT EXCEEDED", b"Specify SKIP=", b"Discard limit reached"),
    *(b"Load discontinued", b"load discontinued", b"load was aborted"),
)
_SQLLDR_LONGEST_LINE = 500
_MATCHED_BYTES = 64 * 1024


class Uncountable(Exception):
    """Says why, and never quotes the text, which may have to stay on this host."""


class FailedLoad(Exception):
    """Says how, by its own log, a load went wrong whatever its count."""


class Count(NamedTuple):
    rejected: int
    is_all_discarded: bool = False


def _filled_lines(pieces: Iterable[bytes]) -> int:
    count, in_line = 0, False
    for piece in filter(None, pieces):
        lines = piece.split(b"\n")
        count += len(lines) - lines.count(b"")
        if in_line and lines[0]:
            # That line began in the piece before, and was counted there.
            count -= 1
        in_line = bool(lines[-1])
    return count


def _lines(pieces: Iterable[bytes]) -> Count:
    return Count(_filled_lines(piece.translate(None, _BLANK + b"\t") for piece in pieces))


def _whole_lines(pieces: Iterable[bytes], longest: int) -> Iterator[bytes]:
    """Cut the text at line ends. A line keeps at least its first `longest` bytes."""
    unended = b""
    for piece in pieces:
        lines, _, unended = (unended[:longest] + piece).rpartition(b"\n")
        yield lines


def matching_lines(pieces: Iterable[bytes], pattern: re.Pattern[bytes]) -> Count:
    count, search = 0, pattern.search
    for lines in _whole_lines((piece.replace(b"\0", b"") for piece in pieces), _MATCHED_BYTES):
        found = [line for line in lines.split(b"\n") if line and search(line, 0, _MATCHED_BYTES)]
        count += _lines([b"\n".join(found)]).rejected
    return Count(count)


def _without_separator_hint(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """A first line such as `sep=;` is for Excel, and is not the header."""
    rest = iter(pieces)
    yield _SEPARATOR_HINT.sub(b"", next(rest, b"") + next(rest, b""))
    yield from rest


def _csv(pieces: Iterable[bytes]) -> Count:
    """The csv module would need to be told the delimiter, and holds a whole row in memory."""
    visible = (piece.translate(None, _BLANK) for piece in _without_separator_hint(pieces))
    return Count(max(0, _filled_lines(_without_quoted_fields(visible)) - 1))


def _without_quoted_fields(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Put a letter in place of each, so that every line end that is left ends a row."""
    # It stands for the field in which the last piece ended.
    begun = b""
    for piece in chain(pieces, [b"\n"]):
        parts = _QUOTED_FIELD.split(begun + piece)
        yield (text := b"x".join(parts[::2]))
        if len(parts) > 1 and parts[-2] is not None:
            begun = _shortened(parts[-2])
        else:
            begun = b"" if text[-1:] in _DELIMITERS + b"\n" else b"x"
    if begun:
        raise Uncountable("a quote is not closed")


def _shortened(unended: bytes) -> bytes:
    """Given what follows a field's opening quote, return the shortest field that can end in the same ways."""
    inside, closing, after = unended.replace(b'""', b"").partition(b'"')
    if after:
        # Two rows that were each rejected for a stray quote would pass for one.
        raise Uncountable("a quote is not closed")
    return (b'"\n' if b"\n" in inside else b'"') + closing


def _sqlldr(pieces: Iterable[bytes]) -> Count:
    totals: Counter[bytes] = Counter()
    has_stopped, broken_indexes, unfinished = False, 0, 0
    for lines in _whole_lines(pieces, _SQLLDR_LONGEST_LINE):
        has_stopped |= any(each in lines for each in _SQLLDR_STOPPED)
        # The second is the cause that it gives for an index which the user will rebuild.
        broken_indexes += lines.count(b"was made unusable") - lines.count(b"MAINTENANCE option requested")
        # The logs of several loads may have been joined.
        unfinished += lines.count(b"SQL*Loader: Release")
        for kind, total in _SQLLDR_TOTAL.findall(b"\n" + lines):
            totals[kind] += int(total)
            if kind == b"rejected":
                unfinished -= 1
    rejected = totals[b"rejected"]
    # Its exit code does not tell either of these from a good load.
    if has_stopped:
        raise FailedLoad(f"SQL*Loader stopped before the end of its data, with {rejected} rejected")
    if broken_indexes > 0:
        raise FailedLoad(f"SQL*Loader left an index unusable, with {rejected} rejected")
    if b"rejected" not in totals or unfinished > 0:
        raise Uncountable("it has no 'Total logical records rejected', as a finished log in English has")
    return Count(rejected, not rejected and 0 < totals[b"read"] <= totals[b"discarded"])


FORMATS: dict[str, Callable[[Iterable[bytes]], Count]] = {"lines": _lines, "csv": _csv, "sqlldr": _sqlldr}
