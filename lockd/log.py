"""The server's log. One thread writes it, so that a slow or blocked stderr delays nobody."""

import logging
import os
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache

import orjson

from lockd.rules.state.model import Event
from lockd.rules.text import notes, secrets

FORMATS = ("text", "json")

_UNLOGGED = ("queued", "offered", "step_started", "step_ended")
_MOST_WAITING = 50_000
_GATHERING_SECONDS = 0.05
_PARTING_SECONDS = 2

_Fields = dict[str, object]


class Log(logging.Handler):
    def __init__(self, log_format: str) -> None:
        super().__init__()
        self._line = _as_json if log_format == "json" else _as_text
        self._waiting: deque[Event | _Fields] = deque()
        self._dropped = 0
        self._has_news, self._is_written = threading.Event(), threading.Event()
        self._is_parting = threading.Event()
        threading.Thread(target=self._keep_writing, name="log", daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        message = secrets.masked_log(self.format(record), may_be_cut=False)
        at = datetime.fromtimestamp(record.created, UTC)
        self._add([{"at": at, "level": record.levelname, "message": message}])

    def note_events(self, events: Sequence[Event]) -> None:
        self._add([event for event in events if event.kind not in _UNLOGGED])

    def finish(self) -> None:
        self._is_parting.set()
        self._is_written.clear()
        self._has_news.set()
        self._is_written.wait(_PARTING_SECONDS)

    def _add(self, entries: Sequence[Event | _Fields]) -> None:
        if len(self._waiting) < _MOST_WAITING:
            self._waiting += entries
        else:
            self._dropped += len(entries)
        if not self._has_news.is_set():
            self._has_news.set()

    def _keep_writing(self) -> None:
        while self._has_news.wait():
            self._has_news.clear()
            with suppress(OSError, MemoryError):
                unwritten = memoryview("".join(map(self._line, self._take())).encode(errors="replace"))
                while unwritten:
                    unwritten = unwritten[os.write(2, unwritten) :]
            if not self._waiting:
                self._is_written.set()
            self._is_parting.wait(_GATHERING_SECONDS)

    def _take(self) -> Iterator[Event | _Fields]:
        for _ in range(len(self._waiting)):
            yield self._waiting.popleft()
        if dropped := self._dropped:
            self._dropped = 0
            message = f"stderr was not read, so {notes.plural(dropped, 'line')} of this log were dropped"
            yield {"at": datetime.now(UTC), "level": "WARNING", "message": message}


def _as_json(entry: Event | _Fields) -> str:
    if isinstance(entry, Event):
        fields = {"level": "INFO", **entry._asdict(), "message": entry.description}
        del fields["name_keys"], fields["description"]
        entry = fields
    else:
        entry = {**entry, "message": str(entry["message"]).encode(errors="replace").decode()}
    return orjson.dumps(entry, option=orjson.OPT_UTC_Z | orjson.OPT_APPEND_NEWLINE).decode()


def _as_text(entry: Event | _Fields) -> str:
    if not isinstance(entry, Event):
        return f"{_local_time(entry['at'])} {entry['level']} {entry['message']}\n"
    run = f" run {entry.run_id}, GUID {entry.guid}" if entry.run_id else ""
    name = f" {entry.name}" if entry.name else ""
    return f"{_local_time(entry.at)} INFO {entry.kind}{name}{run}: {entry.description}\n"


@lru_cache(maxsize=1)
def _local_time(moment: datetime) -> str:
    return moment.astimezone().strftime("%Y-%m-%dT%H:%M:%S%z")
