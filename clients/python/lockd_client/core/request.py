"""One request for a lease, from asking through queueing to the answer."""

import logging
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import date, tzinfo
from typing import Any, Literal, Self, TypedDict

from lockd_client.core.delivery import deliver
from lockd_client.core.effects import Detach, Routine
from lockd_client.core.inputs import (
    Duration,
    PeriodName,
    as_text,
    key_text,
    names,
    require_known,
    to_seconds,
    zone_name,
)
from lockd_client.core.retries import POLL_SECONDS, Link, Reply
from lockd_client.errors import AlreadyDone, Busy, LockdError, Unavailable

log = logging.getLogger("lockd_client")

_CANCEL_SECONDS = 0.5
_PATIENT_CANCEL_SECONDS = 600
_CONVERTED = ("ttl", "wait", "write", "read", "on_wait")


class Terms(TypedDict, total=False):
    """The options that `Client.lease` and `Client.acquire` share."""

    # How long the lease outlives silence. Giving one lets lockd free the name after it, or for a block
    # once none of its statements can be running.
    ttl: Duration | None
    # What silence does, whether or not a TTL is given.
    on_expiry: Literal["settle", "release", "hold"] | None
    # How long to queue for a busy name.
    wait: Duration
    # Other names to hold too, exclusively and shared: all of them or none.
    write: str | Iterable[str] | None
    read: str | Iterable[str] | None
    # Raise AlreadyDone if a run with this name and key has completed.
    once: str | date | None
    # In place of `once`: lockd makes the key of the current period, in `timezone` or else the job's.
    once_per: PeriodName | None
    timezone: str | tzinfo | None
    # A key by which the same work used to go. If that has completed, it raises AlreadyDone too.
    former_once: str | None
    # The most errors that the run may report in all.
    max_errors: int | None
    # Whether work goes on elsewhere when the run is cut short. By default the job's setting, or else a guess.
    remote: bool | None
    # Only record the run: lockd never delays, skips, stops or fails it. By default, as LOCKD_OBSERVE says.
    observe: bool | None
    # Recorded with the run, as text. Secrets are masked.
    params: Mapping[str, object] | None
    # Called with a message whenever the place in the queue changes.
    on_wait: Callable[[str], object] | None


class Request:
    """All its state is in lockd and in `fields`, which are plain JSON. So any process can take it up."""

    def __init__(
        self, link: Link, fields: dict[str, Any], on_wait: Callable[[str], object] | None = None
    ) -> None:
        self._link = link
        self.fields = fields
        self._on_wait = on_wait
        self._standing: object = None

    @classmethod
    def new(cls, link: Link, name: str, guid: str | None, terms: Terms, **more: Any) -> Self:
        """A term, or any of `more`, goes to the field of its name in AcquireRequest."""
        require_known(terms, Terms.__optional_keys__)
        once = terms.get("once")
        fields = {
            **{term: value for term, value in terms.items() if term not in _CONVERTED},
            "request_id": link.caller.new_id(),
            "name": name,
            "guid": link.caller.new_id() if guid is None else key_text(guid),
            "ttl_seconds": to_seconds(terms.get("ttl")),
            "wait_seconds": to_seconds(terms.get("wait")) or 0,
            "writes": names(terms.get("write")),
            "reads": names(terms.get("read")),
            "once": None if once is None else key_text(once),
            "timezone": zone_name(terms.get("timezone")),
            "params": {as_text(key): as_text(value) for key, value in (terms.get("params") or {}).items()},
            "enclosing_tokens": link.caller.enclosing_tokens(link.addresses),
            **link.caller.identity(),
            **more,
        }
        return cls(link, fields, terms.get("on_wait"))

    def obtain(self) -> Routine[Reply]:
        """Return the grant. An interruption, such as Ctrl-C, leaves the queue."""
        try:
            return (yield from self.await_grant())
        except BaseException as error:
            # After Unavailable, lockd may yet commit the request, and nobody would be there to end that run.
            if isinstance(error, Unavailable) or not isinstance(error, LockdError | GeneratorExit):
                yield Detach(self.withdraw_patiently())
                yield from self.withdraw()
            raise

    def await_grant(self) -> Routine[Reply]:
        """Return the grant. An interruption leaves the request in the queue, for a time."""
        wait_ends = self._link.now() + self.fields["wait_seconds"]
        polling: dict[str, float] = {}
        has_delivered = False
        while True:
            try:
                if not has_delivered:
                    yield from self._deliver_earlier_endings()
                    has_delivered = True
                if grant := (yield from self._ask(polling)):
                    return grant
            except Unavailable:
                if self._link.now() >= wait_ends:
                    raise
            remaining = max(0.0, wait_ends - self._link.now())
            polling = {"wait_seconds": remaining, "poll_seconds": min(remaining, POLL_SECONDS)}

    def queue(self) -> Routine[Reply | None]:
        """Return the grant, or None if the request now waits."""
        yield from self._deliver_earlier_endings()
        return (yield from self._ask({}))

    def withdraw(self, retry_seconds: float = _CANCEL_SECONDS) -> Routine[None]:
        # If lockd does not hear of it, the waiter lapses by itself.
        with suppress(LockdError):
            yield from self._link.call(
                "Cancel", {"request_id": self.fields["request_id"]}, retry_seconds=retry_seconds
            )

    def withdraw_patiently(self) -> Routine[None]:
        return self.withdraw(_PATIENT_CANCEL_SECONDS)

    def _deliver_earlier_endings(self) -> Routine[None]:
        # An earlier run on this host may have spent the once key, so a request with one always looks.
        has_once_key = self.fields["once"] is not None or self.fields.get("once_per") is not None
        if has_once_key or not self._link.outbox.was_empty_just_now():
            yield from deliver(self._link)

    def _ask(self, polling: dict[str, float]) -> Routine[Reply | None]:
        answered = yield from self._link.call("Acquire", self.fields | polling)
        # The message itself, as building records from it would delay the confirmation of a turn.
        reply = answered.message
        if reply.answer == "granted":
            if reply.message:
                log.warning("%s", reply.message)
            return answered
        if reply.answer == "skipped":
            raise AlreadyDone(reply.message)
        if reply.answer != "waiting":
            raise Busy(reply.message, answered.fields["run"], answered.fields.get("blockers", ()))
        if self._on_wait:
            standing = (reply.position, [each.run.id or each.pause for each in reply.blockers])
            if standing != self._standing:
                self._on_wait(reply.message)
            self._standing = standing
        return None
