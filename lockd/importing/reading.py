"""What each of a site's rows means, and a bounded account of those that are skipped."""

import hashlib
import re
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo

from lockd.engine.committer import wall_time
from lockd.importing.sources import SourceRow
from lockd.importing.times import TimeReader
from lockd.importing.zones import UnclearZone
from lockd.rules.errors import Invalid
from lockd.rules.history import imported
from lockd.rules.history.imported import OldRow
from lockd.rules.text import notes
from lockd.warehouse import status_table
from lockd_shared.names import fold

# D, M and E are ODI's done, done with warnings, and error.
_STATUS_WORDS = {
    "R": "R RUNNING",
    "C": "C D M COMPLETE COMPLETED DONE OK SUCCESS SUCCEEDED",
    "F": "F E FAILED FAILURE ERROR",
    "A": "A ABORT ABORTED",
}
STATUSES = {word: letter for letter, words in _STATUS_WORDS.items() for word in words.split()}
MAYBE_ALIVE = "it may still be running. If it is dead, use --dead-before"
_MOST_REASONS = 50
_EXAMPLES = 20


@dataclass(frozen=True)
class Choices:
    # None is this machine's zone.
    zone: tzinfo | None
    dead_before: datetime | None
    statuses: Mapping[str, str]
    date_format: str | None
    name_prefix: str


class _Skip(Exception):
    """Its arguments are the reason, which many rows share, and what is particular to this one."""


class Reading:
    """Goes through the rows twice, so that every question is asked before the first is written."""

    def __init__(self, choices: Choices, is_file: bool) -> None:
        self._choices, self._is_file = choices, is_file
        self._times = TimeReader(choices.date_format, choices.zone)
        self._statuses = {**STATUSES, **choices.statuses}
        self._latest = wall_time() + timedelta(days=1)
        self.remarks: list[str] = []
        self.skipped: Counter[str] = Counter()
        self.examples: dict[str, list[str]] = defaultdict(list)
        # Complete runs that add nothing to a baseline, by the reason.
        self.untimed: Counter[str] = Counter()

    def survey(self, records: Iterable[SourceRow]) -> int:
        """Return how many there are."""
        count, seen = 0, set()
        for place, values, fault in records:
            count += 1
            if not fault and not _is_mirrored(values[0]):
                self._times.survey(values[2], place)
                self._times.survey(values[3], place)
                if (status := _status(values[4])) in self._statuses:
                    seen.add(status)
        self.remarks += self._times.settle()
        if "C" in seen and "C" not in self._choices.statuses:
            # Beside a C they must mean something else, such as a double run.
            for doubtful in {"D", "M"} - set(self._choices.statuses):
                del self._statuses[doubtful]
        meanings = [
            f"{each} as {ours}" for each in sorted(seen) if (ours := self._statuses.get(each, each)) != each
        ]
        if meanings:
            self.remarks.append(f"Statuses are read so: {', '.join(meanings)}.")
        return count

    def rows(self, records: Iterable[SourceRow]) -> Iterator[OldRow | None]:
        """Yield one for each record, or None if it is left out."""
        # The table has no key, so rows that are alike are told apart by counting them, in a temporary file.
        with closing(sqlite3.connect("")) as repeats:
            repeats.execute("PRAGMA cache_size = -8000")
            repeats.execute("CREATE TABLE seen (identity BLOB PRIMARY KEY, times INTEGER) WITHOUT ROWID")
            for record in records:
                try:
                    yield self._row(record, repeats)
                except _Skip as skip:
                    self._note(record, *skip.args)
                    yield None

    def _row(self, record: SourceRow, repeats: sqlite3.Connection) -> OldRow | None:
        if record.fault:
            raise _Skip(record.fault)
        job_id, name, start, end, status, *texts = record.values
        if _is_mirrored(job_id):
            return None
        name, description, packed, guid = ["" if each is None else str(each) for each in (name, *texts)]
        written_start, written_end = self._time(start), self._time(end)
        try:
            ended_at = self._instant(written_end) if written_end else None
            started_at = self._instant(written_start) if written_start else ended_at
        except (ValueError, OverflowError):
            raise _Skip("its time is out of range") from None
        if started_at is None:
            raise _Skip("it has no time")
        if started_at > self._latest or (ended_at and ended_at > self._latest):
            raise _Skip("its time is in the future")
        if not (letter := self._statuses.get(word := _status(status))):
            word = notes.note(word, 40)
            raise _Skip(
                f"lockd cannot tell what its status {word!r} means. Give --status {word}=C, F, A or R"
            )
        dead_before = self._choices.dead_before
        if letter == "R" and not (dead_before and started_at < dead_before):
            raise _Skip(MAYBE_ALIVE)
        prefix = self._choices.name_prefix
        if prefix and name.strip() and not fold(name.strip()).startswith(fold(prefix)):
            name = prefix + name.strip()
        # A file's time is spelt as a driver's is, so that a table and its export are the same rows.
        identity = ascii((str(job_id), name, guid, str(written_start if self._is_file else start)))
        doubt = self._doubt(written_start, written_end, (started_at, ended_at))
        if not doubt and ended_at and ended_at < started_at:
            doubt = "the end is before the start"
        try:
            params = imported.params(packed)
        except Invalid as error:
            raise _Skip(str(error)) from None
        if doubt and letter == "C":
            self.untimed[doubt] += 1
        name, guid = imported.shown(name), imported.shown(guid)
        description, fingerprint = imported.description(letter, description), _fingerprint(identity, repeats)
        return OldRow(fingerprint, name, guid, letter, description, params, started_at, ended_at, not doubt)

    def _time(self, value: object) -> date | None:
        try:
            return self._times.read(value)
        except ValueError as error:
            if isinstance(error, UnclearZone):
                reason = str(error)
            elif re.fullmatch(r"\d\d:\d\d\.\d|#+|\d{5}([.,]\d+)?|[\d.,]+E\+\d+", str(value)):
                reason = "a spreadsheet has replaced its time. Format the column as yyyy-mm-dd hh:mm:ss"
            else:
                reason = (
                    "its time cannot be read. If it is one, give --date-format, as in '%d.%m.%Y at %Hh%M'"
                )
            raise _Skip(reason, f", has {notes.note(str(value), 60)!r}") from None

    def _instant(self, written: date) -> datetime:
        clock = written.timetz() if isinstance(written, datetime) else time()
        return datetime.combine(written, clock, clock.tzinfo or self._choices.zone).astimezone(UTC)

    def _other_instant(self, written: datetime) -> datetime:
        """Return what else it may mean. That differs only in an hour that the clocks repeat or skip."""
        return self._instant(written.replace(fold=1))

    def _doubt(self, start: date | None, end: date | None, instants: tuple[datetime, datetime | None]) -> str:
        """Return why the run's length is not known."""
        if not (start and end):
            return "the start or the end is missing"
        if not (isinstance(start, datetime) and isinstance(end, datetime)):
            return "the dates have no time of day. Export them as YYYY-MM-DD HH24:MI:SS"
        if instants != (self._other_instant(start), self._other_instant(end)):
            return "a time is in the hour in which the clocks changed"
        return ""

    def _note(self, record: SourceRow, reason: str, detail: str = "") -> None:
        if reason not in self.skipped and len(self.skipped) >= _MOST_REASONS and reason != MAYBE_ALIVE:
            reason = "it has yet another fault. Are the columns the right ones?"
        self.skipped[reason] += 1
        if len(self.examples[reason]) < _EXAMPLES:
            label = notes.note(record.place, 60)
            if record.values:
                name, start = (notes.note(str(each or ""), 100) for each in record.values[1:3])
                label += f" ({name!r}, started {start}{detail})"
            self.examples[reason].append(label)


def _status(value: object) -> str:
    return "" if value is None else str(value).strip().upper()


def _is_mirrored(job_id: object) -> bool:
    try:
        return "-" in str(job_id) and float(str(job_id).replace(",", "")) < status_table.MIRRORED_IDS_BELOW
    except ValueError:
        return False


def _fingerprint(identity: str, repeats: sqlite3.Connection) -> str:
    digest = hashlib.blake2b(identity.encode(), digest_size=16).digest()
    times = 1
    if not repeats.execute("INSERT OR IGNORE INTO seen VALUES (?, 1)", [digest]).rowcount:
        repeats.execute("UPDATE seen SET times = times + 1 WHERE identity = ?", [digest])
        [times] = repeats.execute("SELECT times FROM seen WHERE identity = ?", [digest]).fetchone()
    return f"import-{digest.hex()}-{times}"
