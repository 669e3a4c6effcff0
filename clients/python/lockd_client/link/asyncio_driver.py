"""The driver that carries out the core's routines in an asyncio task, and never blocks its loop."""

import asyncio
import functools
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import suppress
from typing import Any, Concatenate

from lockd_client.core.effects import Detach, Effect, OnDisk, Routine, Send, Sleep, Value
from lockd_client.link import streams
from lockd_client.link.driver import until_emit
from lockd_client.link.methods import Arguments, Handle, Item
from lockd_client.link.transport import Transport, Try


async def run(transport: Transport, routine: Routine[Value]) -> Value:
    advance: Callable[[Any], Effect] = routine.send
    given: object = None
    while True:
        try:
            effect = advance(given)
        except StopIteration as finished:
            value: Value = finished.value
            return value
        try:
            advance, given = routine.send, await _perform(transport, effect)
        except BaseException as interruption:
            advance, given = routine.throw, interruption


def awaited(
    routine: Callable[Concatenate[Any, Arguments], Routine[Value]],
) -> Callable[Concatenate[Handle, Arguments], Coroutine[Any, Any, Value]]:
    @functools.wraps(routine)
    async def method(self: Handle, /, *arguments: Arguments.args, **keywords: Arguments.kwargs) -> Value:
        return await run(self.transport, routine(self._subject, *arguments, **keywords))

    return method


def streamed(
    routine: Callable[Concatenate[Any, Arguments], Routine[None]], _item: type[Item]
) -> Callable[Concatenate[Handle, Arguments], AsyncIterator[Item]]:
    @functools.wraps(routine)
    def method(
        self: Handle, /, *arguments: Arguments.args, **keywords: Arguments.kwargs
    ) -> AsyncIterator[Item]:
        return iterate(self.transport, routine(self._subject, *arguments, **keywords))

    return method


async def iterate(transport: Transport, routine: Routine[None]) -> AsyncIterator[Any]:
    while emitted := await run(transport, until_emit(routine)):
        for item in emitted.items:
            yield item


def from_any_thread(callback: Callable[[], object]) -> Callable[[], None]:
    loop = asyncio.get_running_loop()

    def hand_over() -> None:
        # The loop may have closed, and the client's thread must outlive that.
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(callback)

    return hand_over


async def _perform(transport: Transport, effect: Effect) -> object:
    match effect:
        case Send():
            endpoint, arrived = transport.endpoints[effect.address], asyncio.Event()
            if not streams.pool().has_stream(endpoint):
                # Opening one reads certificates.
                await asyncio.to_thread(streams.pool().stream, endpoint)
            attempt = Try(endpoint, effect, from_any_thread(arrived.set))
            with suppress(TimeoutError):
                async with asyncio.timeout(effect.timeout_seconds):
                    await arrived.wait()
            return attempt.conclude()
        case Sleep():
            await asyncio.sleep(effect.seconds)
        case OnDisk():
            return await asyncio.to_thread(effect.work)
        case Detach():
            transport.detach(effect.routine)
    return None
