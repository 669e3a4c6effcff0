"""The blocking client, and what it shares with the one for asyncio."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Unpack

from lockd_client import archive
from lockd_client.answers import Archived
from lockd_client.blocks.base_lease import Options
from lockd_client.blocks.guard import Function, guard
from lockd_client.blocks.lease import Lease
from lockd_client.blocks.observed import new_lease
from lockd_client.blocks.work import Work
from lockd_client.core import calls, delivery
from lockd_client.core.inputs import Duration, age_in_seconds, key_text, to_seconds
from lockd_client.core.observing import link_for
from lockd_client.errors import Unavailable
from lockd_client.link.methods import blocking, iterated
from lockd_client.link.transport import Transport
from lockd_client.records import Event, Run, WorkTable


class BaseClient:
    """A handle on lockd. Share it between threads, and use it after a fork.

    `address` is HOST:PORT, or several with commas; by default LOCKD_ADDR, then 127.0.0.1:7420. Each
    call is retried for `retry` before it raises Unavailable. A duration is seconds, a timedelta or
    text such as "5m".

    The other options default to LOCKD_API_KEY (or LOCKD_API_KEY_FILE), LOCKD_TLS and LOCKD_CA_FILE.
    Unless told otherwise, it uses TLS beyond loopback, or when it has a `ca_file`.
    """

    def __init__(
        self,
        address: str | None = None,
        *,
        retry: Duration = 10,
        api_key: str | None = None,
        tls: bool | None = None,
        ca_file: str | None = None,
    ) -> None:
        self.transport = Transport.lenient(address, to_seconds(retry), api_key, tls, ca_file)
        self._subject = self.transport.link

    def guard(self, name: str, **options: Unpack[Options]) -> Callable[[Function], Function]:
        """Hold a lease for each call of a function, plain or async.

        `{day}` in the name, or in `write`, `read`, `once` or `guid`, stands for the call's argument `day`.
        """
        return guard(self.transport, name, options)

    def _transport_for(self, name: str, guid: str) -> Transport:
        return self.transport.through(link_for(self.transport.link, name, guid))


class Client(BaseClient):
    __doc__ = BaseClient.__doc__

    acquire = blocking(calls.acquire)
    running = blocking(calls.running)
    heartbeat = blocking(calls.heartbeat)
    complete = blocking(calls.complete)
    fail = blocking(calls.fail)
    force_release = blocking(calls.force_release)
    check = blocking(calls.check)
    succeeded = blocking(calls.succeeded)
    success = blocking(calls.success)
    mark_once = blocking(calls.mark_once)
    clear_once = blocking(calls.clear_once)
    names = blocking(calls.list_names)
    wait = blocking(calls.wait)
    pause = blocking(calls.pause)
    resume = blocking(calls.resume)
    drain = blocking(calls.drain)
    set_job = blocking(calls.set_job)
    job = blocking(calls.job)
    jobs = blocking(calls.jobs)
    apply_jobs = blocking(calls.apply_jobs)
    export_jobs = blocking(calls.export_jobs)
    delete_job = blocking(calls.delete_job)
    table = blocking(calls.table)
    tag = blocking(calls.tag)
    release_tables = blocking(calls.release_tables)
    run = blocking(calls.run)
    overlaps = blocking(calls.overlaps)
    feeds = blocking(calls.feeds)
    forget_feed = blocking(calls.forget_feed)
    status = blocking(calls.status)
    deliver = blocking(delivery.deliver)
    tables = iterated(calls.tables, WorkTable)
    history = iterated(calls.history, Run)

    def lease(self, name: str, **options: Unpack[Options]) -> Lease:
        """Hold `name` for a `with` block, which ends the run as Complete or Failed.

        Entering raises Busy if the name is not free within `wait`. Leaving raises LeaseLost if the lease
        was lost. Either way, the name stays held until the block's statements have ended, and after a
        failure its programs too. Should this process fall silent, the name is freed after `ttl` if one
        is given and none of those can be running; otherwise the lease goes stale and waits for an admin.

        TERM, INT, HUP or QUIT inside the block fails the run, unless it is one of `ok_signals`.

        With `observe`, the block is only recorded, and none of the above applies.
        """
        return new_lease(self.transport, name, options)

    def work(self, name: str, *, guid: str, attempt: int | None = None, token: int | None = None) -> Work:
        """Return a handle for the tables, steps and reports of a run that something else holds."""
        return Work(
            self._transport_for(name, guid),
            {"name": name, "guid": key_text(guid), "attempt": attempt, "token": token},
        )

    def archive(self, *, older_than: Duration, to: str | os.PathLike[str]) -> Archived:
        """Move the runs that ended that long ago to a new file. They are deleted once it is on disk."""
        return archive.write(self.transport, age_in_seconds(older_than), Path(to))

    def watch(
        self,
        name: str | None = None,
        *,
        prefix: str | None = None,
        after: int | None = None,
        on_outage: Callable[[Unavailable], object] | None = None,
    ) -> Iterator[Event]:
        """Yield the events after number `after`, or from this call on. It rides out outages with no gap."""
        events = self.transport.run(
            calls.watch(self._subject, name, prefix=prefix, after=after, on_outage=on_outage)
        )
        return self.transport.iterate(events)
