"""Each RPC of the proto: the role that it needs, the request that its fields fill, and what answers it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from google.protobuf.message import Message
from grpc import StatusCode

from lockd.api import metrics
from lockd.api.keys import Gate, Unauthenticated
from lockd.engine.engine import Engine
from lockd.engine.write_loop import Overloaded
from lockd.rules import (
    acquire,
    archive,
    errors,
    feeds,
    force_release,
    holder,
    jobs,
    pauses,
    queries,
    steps,
    tables,
)
from lockd.rules.access import Request, Role, WholeServiceRequest
from lockd.store.database import DatabaseError
from lockd_client import wire

log = logging.getLogger(__name__)


class Method(NamedTuple):
    role: Role
    request: Callable[..., Request]
    answer: Callable[[Engine, Any], Awaitable[object]] = Engine.submit
    # Its reply can be so large that encoding it on the event loop would hold up heartbeats.
    bulky: bool = False


METHODS = {
    "Check": Method(Role.READER, queries.Check, Engine.check),
    "Succeeded": Method(Role.READER, queries.Succeeded, Engine.succeeded),
    "Drain": Method(Role.READER, pauses.Drain, Engine.drained, bulky=True),
    "FindRun": Method(Role.READER, queries.FindRun, Engine.find_run),
    "Status": Method(Role.READER, queries.Status, Engine.status, bulky=True),
    "History": Method(Role.READER, queries.History, Engine.history, bulky=True),
    "GetRun": Method(Role.READER, queries.GetRun, Engine.run_detail, bulky=True),
    "Watch": Method(Role.READER, queries.Watch, Engine.watch),
    "GetJob": Method(Role.READER, jobs.GetJob, Engine.job),
    "ListTables": Method(Role.READER, tables.ListTables, Engine.tables, bulky=True),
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
    "Pause": Method(Role.ADMIN, pauses.SetPause),
    "Resume": Method(Role.ADMIN, pauses.Resume),
    "SetJob": Method(Role.ADMIN, jobs.SetJob),
    "Export": Method(Role.ADMIN, archive.Export, Engine.export, bulky=True),
    "Purge": Method(Role.ADMIN, archive.Purge),
    "ForgetFeed": Method(Role.ADMIN, feeds.ForgetFeed),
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

    async def call(self, name: str, request: Message, secret: str | None) -> Message:
        answer = self.begin(name, request, secret)
        # `conclude` reports it.
        with suppress(Exception):
            await answer
        return self.conclude(name, answer)

    def begin(self, name: str, request: Message, secret: str | None) -> "asyncio.Future[Any]":
        """Start a call. Once the future is done, pass it to `conclude`."""
        try:
            answer = self._admit(name, wire.read(request), secret)
        except Exception as error:
            raise _counted(name, error) from None
        return asyncio.ensure_future(_encoded_aside(name, answer) if METHODS[name].bulky else answer)

    def conclude(self, name: str, answer: "asyncio.Future[Any]") -> Message:
        try:
            reply = answer.result()
            response: Message = reply if METHODS[name].bulky else wire.write(wire.RESPONSES[name], reply)
        except Exception as error:
            raise _counted(name, error) from None
        metrics.calls[name, "OK"] += 1
        return response

    async def answer(self, name: str, fields: dict[str, Any], secret: str | None) -> Any:
        """Return the rules' own record, for a caller in this process."""
        try:
            return await self._admit(name, fields, secret)
        except Exception as error:
            raise CallFailed.of(error) from None

    def _admit(self, name: str, fields: dict[str, Any], secret: str | None) -> Awaitable[object]:
        method, access = METHODS[name], self.gate.identify(secret)
        access.require_role(method.role)
        request = method.request(**fields)
        request.admit(access)
        return method.answer(self.engine, request)


async def _encoded_aside(name: str, answer: Awaitable[object]) -> Message:
    return await asyncio.to_thread(wire.write, wire.RESPONSES[name], await answer)


def _counted(name: str, error: Exception) -> CallFailed:
    failed = CallFailed.of(error)
    metrics.calls[name, failed.code.name] += 1
    return failed
