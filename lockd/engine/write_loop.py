"""The thread that commits. Whatever arrives during one transaction goes into the next."""

import asyncio
import logging
import threading
from collections import deque
from collections.abc import Callable
from typing import Any

from lockd.engine.committer import Committed, Committer
from lockd.rules import limits
from lockd.rules.turn import Command, Reply

log = logging.getLogger(__name__)

# Well inside one step of the lease clock, so that the clock keeps up with real time.
TICK_SECONDS = limits.CLOCK_STEP_SECONDS / 2
BATCH_SIZE = 500
BACKLOG = 20_000


class Overloaded(Exception):
    """The command was not taken. It is safe to send again."""


class WriteLoop:
    def __init__(self, committer: Committer, on_commit: Callable[[Committed], None]) -> None:
        self._committer = committer
        self._on_commit = on_commit
        self._event_loop = asyncio.get_running_loop()
        self._pending: deque[tuple[Command[Any], asyncio.Future[Any]]] = deque()
        self._arrival = threading.Event()
        self._stopping = False
        self.failure: str | None = None
        self._thread = threading.Thread(target=self._run, name="write-loop", daemon=True)
        self._thread.start()
        self._tick()

    def submit(self, command: Command[Reply]) -> asyncio.Future[Reply]:
        """Return the command's reply, which is ready only once it is committed."""
        if len(self._pending) >= BACKLOG:
            raise Overloaded("lockd is overloaded")
        reply: asyncio.Future[Reply] = self._event_loop.create_future()
        self._pending.append((command, reply))
        self._arrival.set()
        return reply

    async def stop(self) -> None:
        self._stopping = True
        self._arrival.set()
        await asyncio.to_thread(self._thread.join)

    def _tick(self) -> None:
        # Ticks come from the event loop, so the lease clock stops while no heartbeat can be heard.
        self._arrival.set()
        self._event_loop.call_later(TICK_SECONDS, self._tick)

    def _run(self) -> None:
        while not self._stopping:
            self._arrival.clear()
            taken = [self._pending.popleft() for _ in range(min(len(self._pending), BATCH_SIZE))]
            committed = self._committer.commit([command for command, _ in taken])
            self._event_loop.call_soon_threadsafe(self._deliver, [reply for _, reply in taken], committed)
            if not self._pending and not self._stopping:
                self._arrival.wait()

    def _deliver(self, futures: list[asyncio.Future[Any]], committed: Committed) -> None:
        # Listeners hear of the commit even if the caller has hung up.
        self._on_commit(committed)
        for future, reply in zip(futures, committed.replies, strict=True):
            if future.cancelled():
                continue
            if isinstance(reply, Exception):
                future.set_exception(reply)
            else:
                future.set_result(reply)
        failure = str(committed.failure) if committed.failure else None
        if failure != self.failure:
            log.warning(failure or "the database is taking writes again")
            self.failure = failure
