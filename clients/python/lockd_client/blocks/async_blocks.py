"""A lease and its steps as `async with` blocks."""

import asyncio
from typing import Self, Unpack

from lockd_client.blocks.base_lease import BaseLease
from lockd_client.blocks.work import RunHandle
from lockd_client.core import work
from lockd_client.errors import InvalidInput, LeaseLost
from lockd_client.link import asyncio_driver, caller
from lockd_client.link.asyncio_driver import awaited
from lockd_client.records import Run

# A timer stands still while the host is suspended, so `caller.now()` is read at least this often.
_LONGEST_SLEEP_SECONDS = 1.0


class AsyncWork(RunHandle):
    """`Work`, for asyncio."""

    table = awaited(work.table)
    tag = awaited(work.tag)
    report = awaited(work.report)
    start_step = awaited(work.start_step)
    end_step = awaited(work.end_step)

    def step(self, name: str) -> "AsyncStep":
        """Time a step, as an `async with` block. It ends as failed if the block raises."""
        return AsyncStep(self, name)


class AsyncStep:
    def __init__(self, run: AsyncWork, name: str) -> None:
        self._work = run
        self.name = name

    async def report(self, **counts: Unpack[work.Counts]) -> Run:
        """Add counts to this step and its run."""
        return await self._work.report(step=self.name, **counts)

    async def __aenter__(self) -> Self:
        await self._work.start_step(self.name)
        return self

    async def __aexit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        # A coroutine that is being closed cannot wait. A step that is left open fails when its run ends.
        if not isinstance(error, GeneratorExit):
            leaving = work.leave_step(self._work._subject, self.name, self._work.failure(error) is not None)
            await asyncio_driver.run(self._work.transport, leaving)


class AsyncLease(BaseLease, AsyncWork):
    """If the lease is lost, the block is cancelled and raises LeaseLost."""

    _timer: asyncio.TimerHandle | None = None
    _has_cancelled = False

    async def __aenter__(self) -> Self:
        if self._task:
            raise RuntimeError("this AsyncLease has been entered before. Ask for a new one each time")
        if self._options.get("leftovers") == "stop":
            raise InvalidInput(
                'an async block cannot take leftovers="stop", since it cannot tell its own programs from '
                'those of another task. Give "wait" or "leave"'
            )
        self._task = asyncio.current_task()
        assert self._task
        self._earlier_cancels = self._task.cancelling()
        await asyncio_driver.run(self.transport, self._entering())
        self._holding.on_news = asyncio_driver.from_any_thread(self._cancel_if_lost)
        self._timer = asyncio.get_running_loop().call_later(0, self._cancel_if_lost)
        return self

    async def __aexit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        assert self._task and self._timer
        self._timer.cancel()
        if isinstance(error, GeneratorExit):
            self._abandon(self.failure(error))
            return
        is_only_ours = self._has_cancelled and self._task.uncancel() <= self._earlier_cancels
        if is_only_ours and isinstance(error, asyncio.CancelledError):
            lost = LeaseLost(f"lost the lease on {self.name}: {self._holding.lost}")
            await asyncio_driver.run(self.transport, self._leaving(lost))
            raise lost from error
        await asyncio_driver.run(self.transport, self._leaving(error))

    def _cancel_if_lost(self) -> None:
        assert self._task and self._timer
        self._timer.cancel()
        if not self.is_open or self._has_cancelled:
            return
        # Ahead of the deadline, so that the block has time to unwind.
        if self._holding.why_stop(self._holding.margin_seconds):
            self._has_cancelled = self._task.cancel()
        elif (deadline := self._holding.deadline) is not None:
            rest = min(deadline - self._holding.margin_seconds - caller.now(), _LONGEST_SLEEP_SECONDS)
            self._timer = self._task.get_loop().call_later(rest, self._cancel_if_lost)
