"""A call to lockd: the same request, tried across its addresses until one of them answers."""

import math
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Any, Protocol

from lockd_client.core.effects import OnDisk, Routine, Send, Sleep
from lockd_client.errors import Busy, InvalidInput, LeaseLost, LockdError, NotPermitted, Unavailable
from lockd_shared import wire

POLL_SECONDS = 15.0
FIRST_TRY_SECONDS = 3.0
_SHORTEST_TRY_SECONDS, _LONGEST_TRY_SECONDS = 0.5, 30

# gRPC's status codes.
TIMED_OUT, UNAVAILABLE = 4, 14
_REFUSALS: dict[int, type[LockdError]] = {
    3: InvalidInput,
    7: NotPermitted,
    8: Busy,
    9: LeaseLost,
    16: NotPermitted,
}

# A request's fields, or a function that gives up-to-date ones for each try.
Fields = dict[str, Any] | Callable[[], dict[str, Any]]


class Outbox(Protocol):
    """Endings that lockd has yet to hear of, each under a key. They outlive their process."""

    def save(self, method: str, fields: dict[str, Any]) -> str | None: ...
    def was_empty_just_now(self) -> bool: ...
    def waiting(self) -> list[tuple[str, str, dict[str, Any]]]: ...
    def discard(self, key: str) -> None: ...
    def set_aside(self, key: str) -> None: ...


class Caller(Protocol):
    """All that a routine knows of its process."""

    def now(self) -> float: ...
    def jitter(self) -> float: ...
    def new_id(self) -> str: ...
    def identity(self) -> dict[str, object]: ...
    def enclosing_tokens(self, addresses: object, /) -> list[int]: ...
    def observing_seconds(self) -> float: ...
    def wants_observing(self, observe: bool | None, /) -> bool: ...
    def is_observed(self, name: str, guid: str, /) -> bool | None: ...
    def note_plan(self, name: str, guid: str, is_observed: bool, /) -> None: ...
    def read_note(self, subject: object, /) -> str | None: ...
    def write_note(self, subject: object, text: str, /) -> None: ...


class Reply:
    def __init__(self, message: Any, sent_at: float) -> None:
        self.message = message
        # When the try that was answered left. A holder counts its TTL from then.
        self.sent_at = sent_at

    @cached_property
    def fields(self) -> dict[str, Any]:
        # Not before now, since building the record classes would add a tenth to `lockctl run`.
        from lockd_client.answers import NESTED

        return wire.read(self.message, NESTED)


class Link:
    """The addresses of one lockd, and which of them answered last."""

    is_observing = False
    # Why no call can be made, such as a key file that cannot be read.
    refusal: InvalidInput | None = None

    def __init__(
        self, addresses: Sequence[object], retry_seconds: float, caller: Caller, outbox: Outbox
    ) -> None:
        self.addresses = addresses
        self.retry_seconds = retry_seconds
        self.caller = caller
        self.outbox = outbox
        self.now = caller.now
        self._preferred = 0

    def require_usable(self) -> None:
        if self.refusal:
            raise InvalidInput(*self.refusal.args)

    def call(
        self,
        method: str,
        fields: Fields,
        *,
        retry_seconds: float | None = None,
        try_seconds: float = FIRST_TRY_SECONDS,
        on_trouble: Callable[[], object] | None = None,
        most_rounds: float = math.inf,
    ) -> Routine[Reply]:
        """Return lockd's reply, or raise its refusal, or else Unavailable."""
        self.require_usable()
        started_at = self.now()

        def gives_up_at() -> float:
            # The link's own patience may grow during the call.
            return started_at + (self.retry_seconds if retry_seconds is None else retry_seconds)

        failures = timeouts = 0
        while True:
            latest = fields() if callable(fields) else fields
            request, address, sent_at = _serialize(method, latest), self._preferred, self.now()
            patience = min(try_seconds, max(gives_up_at() - sent_at, _SHORTEST_TRY_SECONDS))
            result = yield Send(address, method, request, latest.get("poll_seconds", 0) + patience)
            if not result.code:
                return Reply(wire.RESPONSES[method].FromString(result.response), sent_at)
            refusal = _REFUSALS.get(result.code)
            if refusal and refusal is not NotPermitted:
                raise refusal(result.message)
            if self._preferred == address:
                self._preferred = (address + 1) % len(self.addresses)
            failures += 1
            rounds = failures // len(self.addresses)
            # While keys are being changed, one replica may know a key before another does.
            if refusal and rounds:
                raise refusal(result.message)
            if result.code == TIMED_OUT:
                timeouts += 1
                if timeouts % len(self.addresses) == 0:
                    # No address answered in time, so lockd may only be slow.
                    try_seconds = min(1.5 * try_seconds, _LONGEST_TRY_SECONDS)
            if on_trouble:
                yield OnDisk(on_trouble)
            if self.now() >= gives_up_at() or rounds >= most_rounds:
                where = ",".join(map(repr, self.addresses))
                raise Unavailable(f"cannot use lockd at {where}: {result.message}")
            yield Sleep(min(0.01 * 2 ** min(rounds, 10), try_seconds / 4, 0.5) * self.caller.jitter())

    def ask(self, method: str, **fields: Any) -> Routine[dict[str, Any]]:
        return (yield from self.call(method, fields)).fields

    def command(self, method: str, **fields: Any) -> Routine[dict[str, Any]]:
        """Ask for a change, which retries must make only once."""
        return self.ask(method, **fields, **self.caller.identity(), request_id=self.caller.new_id())

    def whole(self, method: str, **fields: Any) -> Routine[dict[str, Any]]:
        """Return all the pages of a reply as one."""
        pages = [(yield from self.ask(method, **fields))]
        while token := pages[-1].get("next_page_token"):
            pages.append((yield from self.ask(method, **{**fields, "page_token": token})))
        return wire.joined(pages)


@cache
def field_names(method: str) -> frozenset[str]:
    # `command` sends these with every request, and each takes those that it records.
    return frozenset([*wire.REQUESTS[method].DESCRIPTOR.fields_by_name, "user", "host", "pid"])


def _serialize(method: str, fields: dict[str, Any]) -> bytes:
    if unknown := fields.keys() - field_names(method):
        raise InvalidInput(f"{method} has no field {', '.join(sorted(unknown))}")
    try:
        request = wire.write(wire.REQUESTS[method], fields).SerializeToString()
    except UnicodeError:
        raise InvalidInput("a name, GUID or key is not valid UTF-8") from None
    except (ValueError, OverflowError, TypeError) as error:
        raise InvalidInput(str(error)) from None
    if len(request) > wire.LARGEST_REQUEST_BYTES:
        raise InvalidInput(f"the request is larger than the limit of {wire.LARGEST_REQUEST_BYTES >> 20} MiB")
    return request
