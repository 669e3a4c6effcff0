"""Counting the rejected rows in a tool's error log."""

import os
import re
import stat
from pathlib import Path
from typing import NamedTuple

from lockd_client.errors import TooManyErrors

# More than lockd keeps, so that it can mask a password that the cut runs through, and mark the cut.
_KEPT_BYTES = 72 * 1024
_BYTE_ORDER_MARK = re.compile(rb"\A(\xef\xbb\xbf|\xff\xfe|\xfe\xff)")
# Counting is done on bytes, so no encoding can fail it. NUL is half of each UTF-16 character.
_BLANK = b" \t\v\f\0\x1a"
_CR_AS_LF = bytes.maketrans(b"\r", b"\n")


class UnreadableLog(TooManyErrors):
    """The log cannot show that the load was clean, so it is treated as if it were not."""


class Rejects(NamedTuple):
    errors: int
    excerpt: str


def fingerprint(path: Path) -> tuple[int, ...] | None:
    """Return something that changes whenever the file is written, emptied or replaced."""
    try:
        status = path.stat()
    except OSError:
        return None
    return (status.st_ino, status.st_size, status.st_mtime_ns)


def read(path: str | os.PathLike[str], *, optional: bool = False) -> Rejects:
    """Count the lines that are not blank, in constant memory."""
    lines, in_line = 0, False
    try:
        if not stat.S_ISREG(Path(path).stat().st_mode):
            # A pipe could block for ever.
            raise OSError(0, "it is not a regular file")
        with Path(path).open("rb") as log:
            head = chunk = _BYTE_ORDER_MARK.sub(b"", log.read(_KEPT_BYTES))
            while chunk:
                if visible := chunk.translate(_CR_AS_LF, _BLANK):
                    lines += len(visible.split()) - (in_line and not visible.startswith(b"\n"))
                    in_line = not visible.endswith(b"\n")
                chunk = log.read(_KEPT_BYTES)
    except OSError as error:
        if optional and isinstance(error, FileNotFoundError):
            return Rejects(0, "")
        raise UnreadableLog(f"cannot read the error log {path}: {error.strerror}") from None
    return Rejects(lines, head.replace(b"\0", b"").decode(errors="replace") if lines else "")
