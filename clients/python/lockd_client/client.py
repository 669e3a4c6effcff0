"""A method for each thing that lockd can be asked."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from datetime import datetime
from typing import Any, Unpack

from lockd_client import caller, clock
from lockd_client.acquisition import Acquisition, Terms
from lockd_client.durations import Duration, to_seconds
from lockd_client.errors import Busy, Unavailable
from lockd_client.lease import Lease, hold
from lockd_client.records import Availability, Ending, Event, Run, Status
from lockd_client.transport import POLL_SECONDS, Transport

_LARGEST_PAGE = 1000


class Client:
    """A handle on lockd. Share it between threads, and use it after a fork.

    `address` is HOST:PORT, or several with commas; by default LOCKD_ADDR, then 127.0.0.1:7420. Each
    call is retried for `retry` before it raises Unavailable. A duration is seconds, a timedelta or
    text such as "5m".
    """

    def __init__(self, address: str | None = None, *, retry: Duration = 10) -> None:
        self.transport = Transport(address, to_seconds(retry))

    def lease(
        self,
        name: str,
        *,
        guid: str | None = None,
        end_timeout: Duration | None = None,
        **terms: Unpack[Terms],
    ) -> AbstractContextManager[Lease]:
        """Hold `name` for a `with` block, which ends the run as Complete or Failed.

        Entering raises Busy if the name is not free within `wait`. Leaving raises LeaseLost if the lease
        was lost. Should this process fall silent, the name is freed after `ttl` if one is given;
        otherwise the lease goes stale after 2 minutes and waits for an admin.
        """
        acquisition = Acquisition(self.transport, name, guid=guid, supervised=True, **terms)
        return hold(self.transport, acquisition, to_seconds(end_timeout))

    def acquire(
        self, name: str, *, guid: str, attempt: int = 1, restart: bool = False, **terms: Unpack[Terms]
    ) -> Run:
        """Take or renew the lease of a plan whose steps are separate processes. Nothing heartbeats."""
        return (
            Acquisition(self.transport, name, guid=guid, attempt=attempt, restart=restart, **terms)
            .obtain()
            .run
        )

    def running(self, name: str, *, guid: str) -> Run:
        """Return the GUID's acquired run, of whatever attempt. Raise LeaseLost unless it is running."""
        run: Run = self._call("FindRun", name=name, guid=guid)["run"]
        return run

    def heartbeat(self, name: str, *, guid: str, attempt: int | None = None, token: int | None = None) -> Run:
        run: Run = self._call("Heartbeat", name=name, guid=guid, attempt=attempt, token=token)["run"]
        return run

    def complete(
        self, name: str, *, guid: str, attempt: int | None = None, token: int | None = None
    ) -> Ending:
        return Ending(**self._command("Complete", name=name, guid=guid, attempt=attempt, token=token))

    def fail(
        self, name: str, *, guid: str, attempt: int | None = None, token: int | None = None, reason: str = ""
    ) -> Ending:
        """End the run as Failed. If it is refused, ended or unknown, `changed` is False."""
        reason = caller.as_text(reason)
        return Ending(
            **self._command("Fail", name=name, guid=guid, attempt=attempt, token=token, reason=reason)
        )

    def force_release(self, name: str, *, run_id: int, reason: str, now: bool = False) -> Ending:
        """Take the lease from that run. Unless `now`, a live holder is told to stop first."""
        reply = self._command(
            "ForceRelease", name=name, run_id=run_id, reason=caller.as_text(reason), now=now
        )
        return Ending(**reply, changed=True)

    def check(self, name: str) -> Availability:
        return Availability(**self._call("Check", name=name))

    def wait(self, name: str, *, timeout: Duration | None = None) -> None:
        """Return once the name is free, without taking it. Raise Busy after `timeout`."""
        reply = self._poll_until("Check", {"name": name}, timeout, lambda reply: reply.get("free"))
        if not reply.get("free"):
            raise Busy(reply["message"], blockers=reply.get("blockers", ()))

    def status(self, name: str | None = None) -> Status:
        return Status(**self._call("Status", name=name))

    def history(
        self,
        name: str | None = None,
        *,
        status: Iterable[str] = (),
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int | None = None,
    ) -> Iterator[Run]:
        """Yield runs, newest first, fetching pages as needed. `status` holds letters, such as "FA"."""
        fields: dict[str, Any] = {"name": name, "statuses": list(status), "since": since, "until": until}
        left = math.inf if limit is None else limit
        while left > 0:
            page = self._call("History", **fields, page_size=min(left, _LARGEST_PAGE))
            yield from page.get("runs", ())
            if "next_page_token" not in page:
                return
            left -= len(page["runs"])
            fields["page_token"] = page["next_page_token"]

    def watch(
        self,
        name: str | None = None,
        *,
        after: int | None = None,
        on_outage: Callable[[Unavailable], object] | None = None,
    ) -> Iterator[Event]:
        """Yield the events after number `after`, or from this call on. It rides out outages with no gap."""
        if after is None:
            after = self._call("Watch", name=name).get("cursor", 0)
        return self._follow(name, after, on_outage)

    def _follow(
        self, name: str | None, cursor: int, on_outage: Callable[[Unavailable], object] | None
    ) -> Iterator[Event]:
        reached = False
        while True:
            try:
                reply = self._call(
                    "Watch", name=name, after=cursor, poll_seconds=POLL_SECONDS if reached else 0
                )
            except Unavailable as outage:
                if on_outage:
                    on_outage(outage)
                reached = False
                continue
            yield from reply.get("events", ())
            cursor, reached = reply.get("cursor", 0), True

    def _poll_until(
        self,
        method: str,
        fields: dict[str, Any],
        timeout: Duration | None,
        done: Callable[[dict[str, Any]], object],
    ) -> dict[str, Any]:
        """Return the first reply that is `done`, or the last one when time is up."""
        ends = clock.now() + (math.inf if timeout is None else to_seconds(timeout))
        reached = False
        while True:
            remaining = max(0.0, ends - clock.now())
            try:
                reply = self._call(
                    method, **fields, poll_seconds=min(remaining, POLL_SECONDS) if reached else 0
                )
            except Unavailable:
                # With no time limit, a wrong address would otherwise hang for ever.
                if clock.now() >= ends or (timeout is None and not reached):
                    raise
                continue
            if done(reply) or clock.now() >= ends:
                return reply
            reached = True

    def _command(self, method: str, **fields: Any) -> dict[str, Any]:
        return self._call(method, **fields, **caller.identity(), request_id=caller.new_id())

    def _call(self, method: str, **fields: Any) -> dict[str, Any]:
        return self.transport.call(method, fields).fields
