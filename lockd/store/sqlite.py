"""What only SQLite needs: one server for each file, and noticing what others do to that file."""

import fcntl
import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

OLDEST_VERSION = (3, 26)
WRITER_SETTINGS = (
    "PRAGMA cache_size = -16000",
    "PRAGMA journal_mode = WAL",
    "PRAGMA journal_size_limit = 16777216",
    "PRAGMA synchronous = FULL",
    "PRAGMA foreign_keys = ON",
)


class File:
    def __init__(self, path: Path, as_server: bool, cleanup: ExitStack) -> None:
        """Claim it, or raise OSError."""
        if sqlite3.sqlite_version_info < OLDEST_VERSION:
            oldest = ".".join(map(str, OLDEST_VERSION))
            raise OSError(
                f"this Python has SQLite {sqlite3.sqlite_version}, and lockd needs {oldest} or PostgreSQL"
            )
        self._path, self._log = path, Path(f"{path}-wal")
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._write_lock = cleanup.enter_context(Path(f"{path}.write-lock").open("a"))  # noqa: SIM115
        if as_server:
            marker = cleanup.enter_context(Path(f"{path}.lock").open("a"))  # noqa: SIM115
            try:
                fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise OSError("another lockd is using it. Stop that one, or give a different --db") from None
        # It will hold jobs' variables. SQLite gives its other files the same mode.
        with suppress(FileExistsError):
            os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
        self._inode = _inode(path)
        self._log_inode: int | None = None
        self._is_lost = False

    @property
    def log_bytes(self) -> int:
        with suppress(OSError):
            return self._log.stat().st_size
        return 0

    @contextmanager
    def locked(self) -> Iterator[None]:
        # SQLite before 3.51.3 can corrupt a file when one process checkpoints while another writes, as
        # `lockd import` does beside a server. Its own lock does not cover the checkpoint. This one does.
        fcntl.flock(self._write_lock, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(self._write_lock, fcntl.LOCK_UN)

    def note_log(self, is_open: bool) -> None:
        """SQLite deletes the log when its last connection closes, so only an open one must stay."""
        self._log_inode = _inode(self._log) if is_open else None

    def is_lost(self) -> bool:
        """SQLite would go on writing to a deleted file, and a restart would then forget every holder."""
        log_inode = self._log_inode
        has_lost_log = (
            log_inode is not None and _inode(self._log) != log_inode and self._log_inode == log_inode
        )
        self._is_lost |= has_lost_log or _inode(self._path) != self._inode
        return self._is_lost


def _inode(path: Path) -> int | None:
    with suppress(FileNotFoundError, NotADirectoryError):
        return path.stat().st_ino
    return None
