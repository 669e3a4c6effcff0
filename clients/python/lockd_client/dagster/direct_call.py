"""A guarded function that a test or another op calls. It gives what the function itself would."""

import functools
import inspect
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing
from typing import Any

from lockd_client.blocks.base_lease import Options
from lockd_client.blocks.observed import new_async_lease, new_lease
from lockd_client.link.transport import Transport


def run(work: "functools.partial[Any]", transport: Transport, name: str, options: Options) -> Any:
    def generator() -> Iterator[Any]:
        with new_lease(transport, name, options):
            yield from work()

    async def coroutine() -> Any:
        async with new_async_lease(transport, name, options):
            return await work()

    async def async_generator() -> AsyncIterator[Any]:
        async with new_async_lease(transport, name, options), aclosing(work()) as items:
            async for item in items:
                yield item

    if inspect.isgeneratorfunction(work):
        return generator()
    if inspect.iscoroutinefunction(work):
        return coroutine()
    if inspect.isasyncgenfunction(work):
        return async_generator()
    return new_lease(transport, name, options)(work)()
