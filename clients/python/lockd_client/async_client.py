"""The client for asyncio."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Unpack

from lockd_client import archive
from lockd_client.answers import Archived
from lockd_client.blocks.async_blocks import AsyncLease, AsyncWork
from lockd_client.blocks.base_lease import Options
from lockd_client.blocks.observed import new_async_lease
from lockd_client.client import BaseClient
from lockd_client.core import calls, delivery
from lockd_client.core.inputs import Duration, age_in_seconds, key_text
from lockd_client.errors import Unavailable
from lockd_client.link import asyncio_driver
from lockd_client.link.asyncio_driver import awaited, streamed
from lockd_client.records import Event, Run, WorkTable


class AsyncClient(BaseClient):
    """`Client`, with methods to await. It belongs to no event loop, and needs no closing."""

    acquire = awaited(calls.acquire)
    running = awaited(calls.running)
    heartbeat = awaited(calls.heartbeat)
    complete = awaited(calls.complete)
    fail = awaited(calls.fail)
    force_release = awaited(calls.force_release)
    check = awaited(calls.check)
    succeeded = awaited(calls.succeeded)
    success = awaited(calls.success)
    mark_once = awaited(calls.mark_once)
    clear_once = awaited(calls.clear_once)
    names = awaited(calls.list_names)
    wait = awaited(calls.wait)
    pause = awaited(calls.pause)
    resume = awaited(calls.resume)
    drain = awaited(calls.drain)
    set_job = awaited(calls.set_job)
    job = awaited(calls.job)
    jobs = awaited(calls.jobs)
    apply_jobs = awaited(calls.apply_jobs)
    export_jobs = awaited(calls.export_jobs)
    delete_job = awaited(calls.delete_job)
    table = awaited(calls.table)
    tag = awaited(calls.tag)
    release_tables = awaited(calls.release_tables)
    run = awaited(calls.run)
    overlaps = awaited(calls.overlaps)
    feeds = awaited(calls.feeds)
    forget_feed = awaited(calls.forget_feed)
    status = awaited(calls.status)
    deliver = awaited(delivery.deliver)
    tables = streamed(calls.tables, WorkTable)
    history = streamed(calls.history, Run)

    def lease(self, name: str, **options: Unpack[Options]) -> AsyncLease:
        """Hold `name` for an `async with` block. If the lease is lost, that is cancelled."""
        return new_async_lease(self.transport, name, options)

    def work(
        self, name: str, *, guid: str, attempt: int | None = None, token: int | None = None
    ) -> AsyncWork:
        """Return a handle for the tables, steps and reports of a run that something else holds."""
        return AsyncWork(
            self._transport_for(name, guid),
            {"name": name, "guid": key_text(guid), "attempt": attempt, "token": token},
        )

    async def archive(self, *, older_than: Duration, to: str | os.PathLike[str]) -> Archived:
        """Move the runs that ended that long ago to a new file. Cancelling this does not stop it."""
        return await asyncio.to_thread(archive.write, self.transport, age_in_seconds(older_than), Path(to))

    async def watch(
        self,
        name: str | None = None,
        *,
        prefix: str | None = None,
        after: int | None = None,
        on_outage: Callable[[Unavailable], object] | None = None,
    ) -> AsyncIterator[Event]:
        """Return the events after number `after`, or from this call on: `async for e in await watch()`."""
        watching = calls.watch(self._subject, name, prefix=prefix, after=after, on_outage=on_outage)
        return asyncio_driver.iterate(self.transport, await asyncio_driver.run(self.transport, watching))
