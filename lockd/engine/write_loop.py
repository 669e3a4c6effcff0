"""The thread that commits. Whatever arrives during one transaction goes into the next."""

import asyncio
import logging
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from lockd.engine.committer import Committed, Committer
from lockd.rules import batch, bounds
from lockd.rules.state.transaction import Command, Lane, Reply

log = logging.getLogger(__name__)

# Well inside one step of the lease clock, so that the clock keeps up with real time.
TICK_SECONDS = bounds.CLOCK_STEP_SECONDS / 2
# How many commands of each lane one transaction takes.
BATCH_SIZE = 100
# Short enough for a waiter to reach another replica before its turn lapses.
STALL_SECONDS = 1.5
STUCK_SECONDS = 3
GIVE_UP_SECONDS = 10
# Past these, commands are refused. New work should wait well under a client's time-out, or not at all.
BACKLOG = {Lane.HEARTBEATS: 50_000, Lane.URGENT: 50_000, Lane.NEW_WORK: 2000, Lane.QUESTIONS: 2000}


_Pending = tuple[Command[Any], "asyncio.Future[Any]"]


class Overloaded(Exception):
    """The command was not taken. It is safe to send again."""


@dataclass
class Totals:
    commits: int = 0
    commit_seconds: float = 0
    events: Counter[str] = field(default_factory=Counter)


class WriteLoop:
    def __init__(
        self, committer: Committer, on_commit: Callable[[Committed], None], on_stall: Callable[[], None]
    ) -> None:
        self._committer = committer
        self._on_commit = on_commit
        self._on_stall = on_stall
        self._event_loop = asyncio.get_running_loop()
        self._lanes: dict[Lane, deque[_Pending]] = {lane: deque() for lane in Lane}
        self._arrival = threading.Event()
        self._stopping = False
        self._failure: str | None = None
        self._delivered_at = self._succeeded_at = self._gave_up_at = time.monotonic()
        self.totals = Totals()
        self._thread = threading.Thread(target=self._run, name="write-loop", daemon=True)

    def start(self) -> None:
        self._delivered_at = self._succeeded_at = self._gave_up_at = time.monotonic()
        self._thread.start()
        self._tick()

    @property
    def backlog(self) -> int:
        return sum(map(len, self._lanes.values()))

    @property
    def trouble(self) -> str | None:
        stuck = time.monotonic() - self._delivered_at > STUCK_SECONDS
        return self._failure or ("lockd's database is not answering" if stuck else None)

    @property
    def is_stalled(self) -> bool:
        return time.monotonic() - self._succeeded_at > STALL_SECONDS

    def submit(self, command: Command[Reply]) -> asyncio.Future[Reply]:
        """Return the command's reply, which is ready only once it is committed."""
        pending = self._lanes[command.lane]
        if len(pending) >= BACKLOG[command.lane]:
            raise Overloaded("lockd is overloaded")
        reply: asyncio.Future[Reply] = self._event_loop.create_future()
        pending.append((command, reply))
        if not self._arrival.is_set():
            self._arrival.set()
        return reply

    def commit_now(self) -> None:
        """Do not wait for the next tick. Any thread may call this."""
        self._arrival.set()

    async def stop(self) -> None:
        self._stopping = True
        self._arrival.set()
        if self._thread.is_alive():
            await asyncio.to_thread(self._thread.join)

    def _tick(self) -> None:
        # Ticks come from the event loop, so the lease clock stops while no heartbeat can be heard.
        self._arrival.set()
        if time.monotonic() - max(self._delivered_at, self._gave_up_at) > GIVE_UP_SECONDS:
            self._gave_up_at = time.monotonic()
            self._committer.give_up_waiting()
        if self.is_stalled:
            self._on_stall()
        self._event_loop.call_later(TICK_SECONDS, self._tick)

    def _run(self) -> None:
        while not self._stopping:
            self._arrival.clear()
            taken = [
                lane.popleft() for lane in self._lanes.values() for _ in range(min(len(lane), BATCH_SIZE))
            ]
            began = time.monotonic()
            committed = self._committer.commit([command for command, _ in taken])
            self.totals.commit_seconds += time.monotonic() - began
            self.totals.commits += 1
            for pending, reply in zip(reversed(taken), reversed(committed.replies), strict=True):
                if reply is batch.DEFERRED:
                    self._lanes[pending[0].lane].appendleft(pending)
            self._event_loop.call_soon_threadsafe(self._deliver, [reply for _, reply in taken], committed)
            if not (self.backlog or committed.has_chores_left or self._stopping):
                self._arrival.wait()

    def _deliver(self, futures: list[asyncio.Future[Any]], committed: Committed) -> None:
        self._delivered_at = time.monotonic()
        if not committed.failure:
            self._succeeded_at = self._delivered_at
        self.totals.events.update(event.kind for event in committed.events)
        # Listeners hear of the commit even if the caller has hung up.
        self._on_commit(committed)
        for future, reply in zip(futures, committed.replies, strict=True):
            if reply is batch.DEFERRED or future.cancelled():
                continue
            if isinstance(reply, Exception):
                future.set_exception(reply)
            else:
                future.set_result(reply)
        failure = str(committed.failure) if committed.failure else None
        if failure != self._failure:
            log.warning(failure or "the database is taking writes again")
            self._failure = failure
