"""Reading a tool's error logs, in constant memory."""

import os
import re
import stat
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from lockd_client.errors import InvalidInput, TooManyErrors
from lockd_client.log_files import fingerprint, matches
from lockd_client.log_formats import FORMATS, Count, FailedLoad, Uncountable, matching_lines
from lockd_shared.line_patterns import parse_line_pattern

if TYPE_CHECKING:
    from webencodings import Encoding

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

# `run --no-excerpt` sets this, so that it holds for the reports inside the run too.
NO_EXCERPT_VARIABLE = "LOCKD_NO_EXCERPT"
# More than lockd keeps, so that it can mask a password that the cut runs through, and mark the cut.
_KEPT_BYTES = 72 * 1024
_MARKED_LOGS = 200
# Whether a log is text in lines is judged by its start.
_JUDGED_CHARACTERS = 4096
# Control characters, except those that colour text or that separate fields in Hive and ASCII files.
_CONTROLS = "[\x02-\x08\x0e-\x19]"
_CHARACTERS_PER_CONTROL = 25
_UNMARKED_UTF_16 = "(?:[0-9A-Za-z]\0){3}|\r\0\n"
_GZIP = b"\x1f\x8b\x08"
_LONGEST_UNPARTED_ROW, _LONGEST_COLUMN_NAME = 1024, 80
# A bar alone proves nothing, since it is EBCDIC's @.
_DELIMITER = r'[,;\t]|[A-Za-z0-9" ]\|'
# Signs of a boundary between records, which no header has: a control character, NEL, or padding in the middle
# of a field.
_SEAM = "[\0\x02-\x08\x0e-\x19\x1e\x85]|[^ ,;|\t]  +[^ ,;|\t]"
_BINARY = "it is binary or compressed, or needs its encoding named"


class UnreadableLog(TooManyErrors):
    """The log cannot show that the load was clean, so it is treated as if it were not."""


class Rejects(NamedTuple):
    errors: int
    excerpt: str
    # A report's `counted_logs`.
    marks: str
    # A report's `log_doubt`.
    doubt: str


class Logs(NamedTuple):
    """Files or globs, and how to read them."""

    patterns: Sequence[str]
    optional: bool
    format: str
    encoding: str
    match: str | None
    no_excerpt: bool

    @classmethod
    def given(
        cls,
        paths: Paths,
        optional: bool,
        log_format: str | None,
        encoding: str | None,
        match: str | None,
        no_excerpt: bool,
    ) -> Self:
        """Check the options now, and not after the load."""
        if log_format and log_format not in FORMATS:
            raise InvalidInput(f"log_format must be one of: {', '.join(FORMATS)}")
        if encoding:
            _find_encoding(encoding)
        if match is not None:
            _check_match(match, log_format)
        patterns = [os.fspath(each) for each in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
        return cls(patterns, optional, log_format or "lines", encoding or "utf-8", match, no_excerpt)

    def fingerprints(self) -> list[str]:
        return [found for each in self.patterns for path in matches(each) if (found := fingerprint(path))]

    def read(self, before: Collection[str] = ()) -> Rejects:
        """Count each file once. Those with a fingerprint in `before` are an earlier run's."""
        errors, excerpt, doubt = 0, "", ""
        marks: list[str] = []
        for path, mark in self._files(set(before)):
            count, start = self._read_one(path)
            if count.rejected:
                errors += count.rejected
                excerpt = (excerpt + start.removesuffix("\n") + "\n")[:_KEPT_BYTES]
                marks.append(f"{count.rejected}@{mark}")
            if count.is_all_discarded:
                doubt = f"{path} says that SQL*Loader discarded every record"
        is_private = self.no_excerpt or os.environ.get(NO_EXCERPT_VARIABLE)
        return Rejects(errors, "" if is_private else excerpt, " ".join(marks[:_MARKED_LOGS]), doubt)

    def _files(self, before: set[str]) -> Iterator[tuple[Path, str]]:
        seen: set[str] = set()
        for pattern in self.patterns:
            found = [(path, fingerprint(path)) for path in matches(pattern)]
            touched = [each for each in found if each[1] not in before]
            if not touched and not self.optional:
                raise UnreadableLog(f"the command did not touch the error log {pattern}")
            for path, mark in touched:
                if not mark or mark not in seen:
                    seen.add(mark)
                    yield path, mark

    def _read_one(self, path: Path) -> tuple[Count, str]:
        try:
            if not stat.S_ISREG(path.stat().st_mode):
                # A pipe could block for ever.
                raise Uncountable("it is not a regular file")
            with path.open("rb") as log:
                if log.peek().startswith(_GZIP):
                    raise Uncountable(_BINARY)
                text = _Text(iter(partial(log.read, _KEPT_BYTES), b""), self.encoding)
                start = text.start[:_JUDGED_CHARACTERS]
                self._check_start(start)
                if self.match:
                    count = matching_lines(text.pieces(), parse_line_pattern(self.match))
                else:
                    count = FORMATS[self.format](text.pieces())
            if not text.has_line_end and self._is_run_together(start):
                raise Uncountable(
                    "it has no line ends between its rows, as with fixed-width or EBCDIC records"
                )
        except OSError as error:
            if self.optional and isinstance(error, FileNotFoundError):
                return Count(0), ""
            raise UnreadableLog(f"cannot read the error log {path}: {error.strerror}") from None
        except FailedLoad as error:
            raise UnreadableLog(f"{path} says that {error}") from None
        except (Uncountable, UnicodeError) as error:
            raise UnreadableLog(f"cannot read the error log {path}: {error}") from None
        return count, text.start

    def _is_run_together(self, start: str) -> bool:
        """Return whether a log with no line ends seems to hold many records, and not one row or a header."""
        if self.format == "csv" and (len(start) == _JUDGED_CHARACTERS or re.search(_SEAM, start)):
            return True
        longest = _LONGEST_COLUMN_NAME if self.format == "csv" else _LONGEST_UNPARTED_ROW
        return len(start) > longest and not re.search(_DELIMITER, start)

    def _check_start(self, start: str) -> None:
        """Refuse a file whose count would mean nothing."""
        if "\0" in start:
            if len(re.findall(_CONTROLS, start)) * _CHARACTERS_PER_CONTROL > len(start):
                raise Uncountable(_BINARY)
            if re.search(_UNMARKED_UTF_16, start):
                raise Uncountable(_BINARY)
        if self.format != "sqlldr" and not self.match and start.lstrip().startswith("SQL*Loader: Release"):
            raise Uncountable("it is SQL*Loader's own log, so give the log format sqlldr")


class _Text:
    """A log's text, whose start is kept."""

    def __init__(self, chunks: Iterable[bytes], encoding: str) -> None:
        import webencodings

        decoded, used = webencodings.iter_decode(chunks, _find_encoding(encoding))
        # Elsewhere this character is more often the trace of a wrong encoding than a line end.
        is_ebcdic = used and used.codec_info.decode(b"\x15", "replace")[0] == "\x85"
        self._rest = (each.replace("\x85", "\n") for each in decoded) if is_ebcdic else decoded
        self.start, self.has_line_end = "", False
        while len(self.start) < _KEPT_BYTES and (more := next(self._rest, "")):
            self.start += more

    def pieces(self) -> Iterator[bytes]:
        for text in chain([self.start], self._rest):
            piece = text.encode(errors="replace").replace(b"\r", b"\n")
            self.has_line_end |= b"\n" in piece
            yield piece
        yield b"\n"


def _check_match(match: str, log_format: str | None) -> None:
    if log_format and log_format != "lines":
        raise InvalidInput(f"log_match picks lines, so it cannot go with the log format {log_format}")
    try:
        parse_line_pattern(match)
    except ValueError as error:
        raise InvalidInput(f"log_match: {error}") from None


def _find_encoding(name: str) -> "Encoding":
    # Here, since most commands read no log, and must not start slower.
    from lockd_shared.encodings import parse_encoding

    try:
        return parse_encoding(name)
    except ValueError as error:
        raise InvalidInput(str(error)) from None
