"""Calls to lockd, retried across its addresses."""

import random
import time
from typing import Any, NamedTuple

from grpclib.const import Status

from lockd_client import clock, records, sessions, wire
from lockd_client.endpoints import Endpoint
from lockd_client.errors import Busy, InvalidInput, LeaseLost, LockdError, NotPermitted, Unavailable

POLL_SECONDS = 15.0

_FIRST_TRY_SECONDS = 3.0
_ANSWERS: dict[Status, type[LockdError]] = {
    Status.INVALID_ARGUMENT: InvalidInput,
    Status.FAILED_PRECONDITION: LeaseLost,
    Status.UNAUTHENTICATED: NotPermitted,
    Status.PERMISSION_DENIED: NotPermitted,
    Status.RESOURCE_EXHAUSTED: Busy,
}


class Reply(NamedTuple):
    fields: dict[str, Any]
    # When the try that was answered left. A holder counts its TTL from then.
    sent_at: float


class Transport:
    def __init__(self, endpoints: list[Endpoint], retry_seconds: float) -> None:
        self._endpoints = endpoints
        self._current = 0
        self.retry_seconds = retry_seconds

    def call(
        self,
        method: str,
        fields: dict[str, Any],
        *,
        retry_seconds: float | None = None,
        try_seconds: float = _FIRST_TRY_SECONDS,
    ) -> Reply:
        """Send the same request until it is answered, or raise Unavailable."""
        request = _serialize(method, fields)
        give_up_at = clock.now() + (self.retry_seconds if retry_seconds is None else retry_seconds)
        held_seconds = fields.get("poll_seconds", 0)
        pause, timeouts = 0.02, 0
        while True:
            index, sent_at = self._current, clock.now()
            timeout = held_seconds + min(try_seconds, max(give_up_at - sent_at, 0.5))
            try:
                response = sessions.call(self._endpoints[index], method, request, timeout)
                return Reply(wire.read(wire.RESPONSES[method].FromString(response), records.NESTED), sent_at)
            except sessions.CallFailed as failed:
                if answer := _ANSWERS.get(failed.code):
                    raise answer(str(failed)) from None
                if clock.now() >= give_up_at:
                    raise Unavailable(
                        f"cannot use lockd at {','.join(map(repr, self._endpoints))}: {failed}"
                    ) from None
                if failed.code is Status.DEADLINE_EXCEEDED:
                    timeouts += 1
                    if timeouts % len(self._endpoints) == 0:
                        # No address answered in time, so lockd may only be slow.
                        try_seconds = min(1.5 * try_seconds, 30)
            self._current = (index + 1) % len(self._endpoints)
            time.sleep(pause * random.uniform(0.5, 1))
            pause = min(2 * pause, try_seconds / 4, 0.5)


def _serialize(method: str, fields: dict[str, Any]) -> bytes:
    try:
        request = wire.write(wire.REQUESTS[method], fields).SerializeToString()
    except UnicodeError:
        raise InvalidInput("a name, GUID or key is not valid UTF-8") from None
    except (ValueError, OverflowError, TypeError) as error:
        raise InvalidInput(str(error)) from None
    if len(request) > wire.LARGEST_REQUEST_BYTES:
        raise InvalidInput(f"the request is larger than the limit of {wire.LARGEST_REQUEST_BYTES >> 20} MiB")
    return request
