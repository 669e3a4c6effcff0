"""Each RPC of the proto: the role that it needs, the request that its fields fill, and what answers it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError, Message
from google.protobuf.unknown_fields import UnknownFieldSet
from grpc import StatusCode

from lockd.api import metrics
from lockd.api.http_codec import MOST_FIELDS
from lockd.api.keys import Gate, Unauthenticated
from lockd.engine.engine import Engine
from lockd.engine.write_loop import Overloaded
from lockd.rules import errors
from lockd.rules.access import Access, Request, Role, WholeServiceRequest
from lockd.rules.history import archive, feed_cursors, overlap_report, queries, status
from lockd.rules.jobs import applying, job_settings, listing
from lockd.rules.leases import acquire, force_release, holder, once, pauses
from lockd.rules.loads import steps, tables
from lockd.store.database import DatabaseError
from lockd_shared import wire

log = logging.getLogger(__name__)


Result = TypeVar("Result")

LARGE_REQUEST_BYTES = 8 << 10
_MOST_LARGE_BYTES = 32 << 20
_BULKY_AT_A_TIME = 2


class Method(NamedTuple):
    role: Role
    request: Callable[..., Request]
    answer: Callable[[Engine, Any], Awaitable[object]] = Engine.submit
    # Its reply can be so large that encoding it on the event loop would hold up heartbeats.
    bulky: bool = False


METHODS = {
    "Check": Method(Role.READER, queries.Check, Engine.check),
    "Succeeded": Method(Role.READER, queries.Succeeded, Engine.succeeded),
    "ListNames": Method(Role.READER, queries.ListNames, Engine.list_names, bulky=True),
    "Drain": Method(Role.READER, pauses.Drain, Engine.drained, bulky=True),
    "FindRun": Method(Role.READER, queries.FindRun),
    "Status": Method(Role.READER, status.Status, Engine.status, bulky=True),
    "History": Method(Role.READER, queries.History, Engine.history, bulky=True),
    "GetRun": Method(Role.READER, queries.GetRun, Engine.run_detail, bulky=True),
    "Watch": Method(Role.READER, queries.Watch, Engine.watch, bulky=True),
    "GetJob": Method(Role.READER, job_settings.GetJob, Engine.job),
    "ListJobs": Method(Role.READER, listing.ListJobs, Engine.jobs, bulky=True),
    "ExportJobs": Method(Role.READER, listing.ListJobs, Engine.export_jobs, bulky=True),
    "ListTables": Method(Role.READER, tables.ListTables, Engine.tables, bulky=True),
    "ListOverlaps": Method(Role.READER, overlap_report.ListOverlaps, Engine.overlaps, bulky=True),
    "ListFeeds": Method(Role.READER, WholeServiceRequest, Engine.feeds),
    "Acquire": Method(Role.RUNNER, acquire.Acquire, Engine.acquire),
    "Cancel": Method(Role.RUNNER, acquire.Cancel),
    "Heartbeat": Method(Role.RUNNER, holder.Heartbeat),
    "Complete": Method(Role.RUNNER, holder.Complete),
    "Fail": Method(Role.RUNNER, holder.Fail),
    "StartStep": Method(Role.RUNNER, steps.StartStep),
    "EndStep": Method(Role.RUNNER, steps.EndStep),
    "Report": Method(Role.RUNNER, steps.Report),
    "AllocateTable": Method(Role.RUNNER, tables.AllocateTable),
    "ReleaseTables": Method(Role.RUNNER, tables.ReleaseTables),
    "ForceRelease": Method(Role.ADMIN, force_release.ForceRelease),
    "MarkOnce": Method(Role.ADMIN, once.MarkOnce),
    "ClearOnce": Method(Role.ADMIN, once.ClearOnce),
    "Pause": Method(Role.ADMIN, pauses.SetPause, Engine.pause),
    "Resume": Method(Role.ADMIN, pauses.Resume),
    "SetJob": Method(Role.ADMIN, job_settings.SetJob, Engine.set_job),
    "ApplyJobs": Method(Role.ADMIN, applying.ApplyJobs, Engine.apply_jobs),
    "DeleteJob": Method(Role.ADMIN, job_settings.DeleteJob),
    "Export": Method(Role.ADMIN, archive.Export, Engine.export, bulky=True),
    "Purge": Method(Role.ADMIN, archive.Purge, Engine.purge),
    "ForgetFeed": Method(Role.ADMIN, feed_cursors.ForgetFeed),
}

_CODES: dict[type[Exception], StatusCode] = {
    errors.Invalid: StatusCode.INVALID_ARGUMENT,
    wire.Unrepresentable: StatusCode.INVALID_ARGUMENT,
    Unauthenticated: StatusCode.UNAUTHENTICATED,
    errors.NotPermitted: StatusCode.PERMISSION_DENIED,
    errors.NotHeld: StatusCode.FAILED_PRECONDITION,
    errors.QueueFull: StatusCode.RESOURCE_EXHAUSTED,
    errors.TryAgain: StatusCode.UNAVAILABLE,
    DatabaseError: StatusCode.UNAVAILABLE,
    Overloaded: StatusCode.UNAVAILABLE,
    MemoryError: StatusCode.UNAVAILABLE,
}


class CallFailed(Exception):
    def __init__(self, code: StatusCode, message: str) -> None:
        super().__init__(message)
        self.code = code

    @classmethod
    def of(cls, error: Exception) -> "CallFailed":
        """This is the only place where errors become status codes."""
        if isinstance(error, CallFailed):
            return error
        if code := _CODES.get(type(error)):
            return cls(code, str(error))
        # The text of an unforeseen error could hold anything, so it stays in the log.
        log.error("a call failed", exc_info=error)
        return cls(StatusCode.INTERNAL, "lockd failed on this call; its log has the details")


@dataclass
class Api:
    """What every transport calls, so that all have the same rules, errors and access control."""

    engine: Engine
    gate: Gate

    def __post_init__(self) -> None:
        # Only one thread, since each would compete with the write loop for the interpreter's lock.
        self._checker = ThreadPoolExecutor(1, "large-requests")
        self._bulky_reads = asyncio.Semaphore(_BULKY_AT_A_TIME)
        self._large_bytes = 0

    async def call(self, name: str, request: bytes, secret: str | None, peer: str = "") -> Message:
        answer = self.begin(name, request, secret, peer)
        # `conclude` reports it.
        with suppress(Exception):
            await answer
        return self.conclude(name, answer)

    def begin(self, name: str, request: bytes, secret: str | None, peer: str) -> "asyncio.Future[Any]":
        """Start a call. Once the future is done, pass it to `conclude`."""
        try:
            access = self._identify(name, secret)
            if access.role is Role.RUNNER:
                access = access._replace(peer=peer)
            if len(request) > LARGE_REQUEST_BYTES:
                return asyncio.ensure_future(self._answer_large(name, request, access))
            return asyncio.ensure_future(self._answer(name, _checked(name, _fields(name, request), access)))
        except Exception as error:
            raise _counted(name, error) from None

    def conclude(self, name: str, answer: "asyncio.Future[Any]") -> Message:
        try:
            reply = answer.result()
            response = reply if isinstance(reply, Message) else wire.write(wire.RESPONSES[name], reply)
        except Exception as error:
            raise _counted(name, error) from None
        metrics.calls[name, "OK"] += 1
        return response

    async def answer(self, name: str, fields: dict[str, Any], secret: str | None) -> Any:
        """Return the rules' own record, for a caller in this process."""
        try:
            return await METHODS[name].answer(
                self.engine, _checked(name, fields, self._identify(name, secret))
            )
        except Exception as error:
            raise CallFailed.of(error) from None

    async def aside(self, size: int, work: Callable[[], Result]) -> Result:
        """Work on a large request without holding up the event loop."""
        if self._large_bytes + size > _MOST_LARGE_BYTES:
            raise Overloaded("lockd is overloaded with large requests")
        self._large_bytes += size
        try:
            return await asyncio.get_running_loop().run_in_executor(self._checker, work)
        finally:
            self._large_bytes -= size

    def _identify(self, name: str, secret: str | None) -> Access:
        access = self.gate.identify(secret)
        access.require_role(METHODS[name].role)
        if self.engine.starting:
            raise DatabaseError(self.engine.starting)
        return access

    def _answer(self, name: str, request: Request) -> Awaitable[object]:
        method = METHODS[name]
        return self._answer_in_bulk(name, request) if method.bulky else method.answer(self.engine, request)

    async def _answer_in_bulk(self, name: str, request: Request) -> Message:
        # A held call would keep its turn for as long as it waited.
        async with nullcontext() if hasattr(request, "poll_seconds") else self._bulky_reads:
            reply = await METHODS[name].answer(self.engine, request)
            return await asyncio.to_thread(wire.write, wire.RESPONSES[name], reply)

    async def _answer_large(self, name: str, request: bytes, access: Access) -> object:
        checked = await self.aside(len(request), lambda: _checked(name, _fields(name, request), access))
        return await self._answer(name, checked)


def _fields(name: str, request: bytes) -> dict[str, Any]:
    try:
        # Counting them takes a small part of the time and memory that parsing them would.
        if len(request) > MOST_FIELDS and len(UnknownFieldSet(Empty.FromString(request))) > MOST_FIELDS:
            raise errors.Invalid(f"the request has more than the limit of {MOST_FIELDS:,} values")
        return wire.read(wire.REQUESTS[name].FromString(request))
    except DecodeError:
        raise errors.Invalid("the request is malformed") from None


def _checked(name: str, fields: dict[str, Any], access: Access) -> Request:
    request = METHODS[name].request(**fields)
    request.admit(access)
    return request


def _counted(name: str, error: Exception) -> CallFailed:
    failed = CallFailed.of(error)
    metrics.calls[name, failed.code.name] += 1
    return failed
