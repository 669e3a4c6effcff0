"""Runs one feed: on one replica at a time, from a stored cursor, at least once for each event."""

import asyncio
import hashlib
import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from contextlib import AsyncExitStack, suppress
from typing import NamedTuple
from uuid import uuid4

from lockd.engine.engine import Engine
from lockd.engine.write_loop import Overloaded
from lockd.rules.history.feed_cursors import TendFeed
from lockd.rules.history.queries import Watch
from lockd.rules.state.model import Event
from lockd.rules.state.records import Memory
from lockd.rules.text import notes
from lockd.store.database import Database, DatabaseError
from lockd.store.read import reader

log = logging.getLogger(__name__)

_SAVE_SECONDS = 0.2
_BEAT_SECONDS = 2.0
_TAKEOVER_SECONDS = 8.0
PATIENCE_SECONDS = 60.0
_FIRST_TRIES = 5
_LONGEST_BACKOFF_SECONDS = 15.0


class FeedDown(Exception):
    """The receiver did not take the delivery. The message holds no secret."""


def feed_key(kind: str, place: str) -> str:
    """The place can hold a secret, so only its digest is ever stored or shown."""
    return f"{kind}-{hashlib.sha256(place.encode()).hexdigest()[:8]}"


class Checkpoint(NamedTuple):
    """A cursor and its memory. They are one value, so that one is never saved without the other."""

    cursor: int
    memory: Memory


class Consumer(ABC):
    # Names the cursor, so it must be the same on every start and every replica.
    key: str
    from_start = False
    # How long to wait for an event before the next upkeep.
    idle_seconds = 1.0
    # What went wrong with its last delivery, if that still counted as done. It holds no secret.
    shortfall: str | None = None
    # Set by the runner. False once another replica could have taken over.
    is_still_ours: Callable[[], bool] = staticmethod(lambda: True)

    def predecessors(self, gone: Collection[str]) -> list[str]:
        """Of the feeds that are no longer configured, return those whose place it takes if it is new."""
        # A key's last part tells apart the consumers of one kind.
        return [key for key in gone if key.rpartition("-")[0] == self.key.rpartition("-")[0]]

    @abstractmethod
    def advance(self, events: Sequence[Event], memory: Memory) -> tuple[int, Memory]:
        """Like `Sink.deliver`, but also return what is to be remembered after those that are done."""


class Sink(Consumer):
    """A consumer that remembers nothing."""

    def advance(self, events: Sequence[Event], memory: Memory) -> tuple[int, Memory]:
        return self.deliver(events), memory

    @abstractmethod
    def deliver(self, events: Sequence[Event]) -> int:
        """Deliver from the front of `events`, and return how many are done. With none, do any upkeep."""


class Runner:
    def __init__(self, engine: Engine, database: Database, consumer: Consumer, replica: str) -> None:
        self._engine, self._database, self._consumer, self._replica = engine, database, consumer, replica
        self._owned = False
        self._stopping = threading.Event()
        self._news = threading.Event()
        self._checkpoint, self._saved = Checkpoint(0, {}), 0
        self._beat, self._beat_seen_at = -1, 0.0
        self._tended_at = 0.0
        self._trouble: str | None = None
        self._patience_seconds = PATIENCE_SECONDS
        consumer.is_still_ours = self._is_owner

    async def start(self, replaces: Sequence[str], keeps_replaced: bool) -> None:
        """Call this before any call is served, so that a new feed misses nothing."""
        for tries_left in reversed(range(_FIRST_TRIES)):
            try:
                await self._tend(replaces=replaces, keeps_replaced=keeps_replaced)
                break
            except DatabaseError:
                # A frozen replica fails the first writes, and is evicted by them.
                if not tries_left:
                    raise
                await asyncio.sleep(1)
        self._engine.on_event(self._news.set)
        self._tending = asyncio.create_task(self._keep_tending())
        self._start_worker()

    async def stop(self) -> None:
        self._stopping.set()
        self._tending.cancel()
        with suppress(DatabaseError, Overloaded, TimeoutError):
            await asyncio.wait_for(self._tend(leaving=True), 2)

    def _start_worker(self) -> None:
        self._progress_at = time.monotonic()
        # A daemon, since a frozen receiver must not hold up a shutdown.
        self._worker = threading.Thread(target=self._keep_delivering, name=self._consumer.key, daemon=True)
        self._worker.start()

    async def _keep_tending(self) -> None:
        while True:
            await asyncio.sleep(_SAVE_SECONDS)
            if time.monotonic() - self._progress_at > self._patience_seconds:
                # Not every driver has a time-out, and a thread cannot be stopped, so it is left behind.
                log.warning("%s has stopped answering; trying again on a new connection", self._consumer.key)
                self._trouble = "it has stopped answering"
                self._patience_seconds *= 2
                self._start_worker()
            if self._checkpoint.cursor > self._saved or time.monotonic() - self._tended_at > _BEAT_SECONDS:
                # The write loop logs whatever went wrong.
                with suppress(Exception):
                    await self._tend()

    async def _tend(
        self, leaving: bool = False, replaces: Sequence[str] = (), keeps_replaced: bool = False
    ) -> None:
        asked_at, (cursor, memory) = time.monotonic(), self._checkpoint
        silent = asked_at - self._beat_seen_at > _TAKEOVER_SECONDS
        feed = await self._engine.submit(
            TendFeed(
                key=self._consumer.key,
                replica=self._replica,
                cursor=cursor,
                memory=memory or None,
                trouble=self._trouble,
                from_start=self._consumer.from_start,
                replaces=replaces,
                keeps_replaced=keeps_replaced,
                is_alone=not self._database.is_shared,
                silent_at_beat=self._beat if silent else None,
                leaving=leaving,
            )
        )
        if feed.beat != self._beat:
            self._beat, self._beat_seen_at = feed.beat, time.monotonic()
        if not self._owned or feed.cursor != cursor:
            self._checkpoint = Checkpoint(feed.cursor, feed.memory or {})
        self._saved, self._tended_at, self._owned = feed.cursor, asked_at, feed.owner == self._replica

    def _is_owner(self) -> bool:
        # An owner that has been out of touch may have been replaced.
        is_current = threading.current_thread() is self._worker
        return is_current and self._owned and time.monotonic() - self._tended_at < _TAKEOVER_SECONDS

    def _keep_delivering(self) -> None:
        backoff = 0.0
        while not self._stopping.wait(backoff) and threading.current_thread() is self._worker:
            self._progress_at = time.monotonic()
            self._news.clear()
            try:
                owned = self._is_owner()
                has_delivered = owned and self._deliver_some()
            except Exception as error:
                # A shutdown cancels whatever this thread had asked of the engine.
                if not self._stopping.is_set():
                    self._note_failure(error)
                backoff = min(2 * backoff + 0.25, _LONGEST_BACKOFF_SECONDS)
            else:
                backoff = 0.0
                if owned:
                    self._note_success()
                if not has_delivered:
                    self._news.wait(self._consumer.idle_seconds)

    def _note_failure(self, error: Exception) -> None:
        is_foreseen = isinstance(error, FeedDown | DatabaseError | Overloaded)
        # The text of an unforeseen error could hold anything, so it stays in the log.
        trouble = (
            notes.note(str(error)) if is_foreseen else f"{type(error).__name__}; lockd's log has the details"
        )
        if trouble != self._trouble:
            log.warning("%s: %s; will keep trying", self._consumer.key, error, exc_info=not is_foreseen)
        self._trouble = trouble

    def _note_success(self) -> None:
        trouble = self._consumer.shortfall and notes.note(self._consumer.shortfall)
        if trouble and trouble != self._trouble:
            log.warning("%s: %s", self._consumer.key, trouble)
        elif self._trouble and not trouble:
            log.info("%s is working again", self._consumer.key)
        self._trouble = trouble

    def _deliver_some(self) -> bool:
        cursor, memory = self._checkpoint
        with self._database.reading() as connection:
            page = reader.event_log(connection, Watch(after=cursor))
        events = page.events
        if not events:
            self._consumer.advance(events, memory)
        while events and self._is_owner() and not self._stopping.is_set():
            done, memory = self._consumer.advance(events, memory)
            self._note_success()
            self._checkpoint, events = Checkpoint(events[done - 1].number, memory), events[done:]
            self._progress_at, self._patience_seconds = time.monotonic(), PATIENCE_SECONDS
        if not page.events and page.cursor != cursor:
            self._checkpoint = Checkpoint(page.cursor, memory)
        return bool(page.events)


async def start_all(
    engine: Engine, database: Database, consumers: Sequence[Consumer], parts: AsyncExitStack
) -> None:
    # Only one server can have a SQLite file, so the next need not wait to take over its feeds.
    replica = uuid4().hex if database.is_shared else "only"
    known = [feed.name for feed in (await engine.feeds()).feeds]
    gone = [key for key in known if all(key != consumer.key for consumer in consumers)]
    # A receiver whose URL has been mended must still get what it could not be sent.
    replaced = {
        consumer.key: [] if consumer.key in known else consumer.predecessors(gone) for consumer in consumers
    }
    # Several new feeds may replace one old feed, and the last of them deletes it. So those that replace the
    # most are started last.
    for consumer in sorted(consumers, key=lambda consumer: len(replaced[consumer.key])):
        runner, its_own = Runner(engine, database, consumer, replica), replaced.pop(consumer.key)
        await runner.start(its_own, any(key in others for others in replaced.values() for key in its_own))
        parts.push_async_callback(runner.stop)
    for key in [feed.name for feed in (await engine.feeds()).feeds if feed.name in gone]:
        log.warning(
            "the feed %s is not configured here. If it is gone for good: lockctl feeds --forget %s", key, key
        )
