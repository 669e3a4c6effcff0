"""Each RPC of the proto, tied to the command or query that its fields fill and the call that answers it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from google.protobuf.message import Message
from grpc import StatusCode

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
from lockd.store.database import DatabaseError
from lockd_client import wire

log = logging.getLogger(__name__)


class Method(NamedTuple):
    request: Callable[..., Any]
    answer: Callable[[Engine, Any], Awaitable[object]] = Engine.submit
    # Its reply can be so large that encoding it on the event loop would hold up heartbeats.
    bulky: bool = False


METHODS = {
    "Acquire": Method(acquire.Acquire, Engine.acquire),
    "Cancel": Method(acquire.Cancel),
    "Heartbeat": Method(holder.Heartbeat),
    "Complete": Method(holder.Complete),
    "Fail": Method(holder.Fail),
    "ForceRelease": Method(force_release.ForceRelease),
    "Pause": Method(pauses.SetPause),
    "Resume": Method(pauses.Resume),
    "SetJob": Method(jobs.SetJob),
    "GetJob": Method(jobs.GetJob, Engine.job),
    "Drain": Method(pauses.Drain, Engine.drained),
    "Succeeded": Method(queries.Succeeded, Engine.succeeded),
    "StartStep": Method(steps.StartStep),
    "EndStep": Method(steps.EndStep),
    "Report": Method(steps.Report),
    "AllocateTable": Method(tables.AllocateTable),
    "ReleaseTables": Method(tables.ReleaseTables),
    "ListTables": Method(tables.ListTables, Engine.tables, bulky=True),
    "GetRun": Method(queries.GetRun, Engine.run_detail, bulky=True),
    "Export": Method(archive.Export, Engine.export, bulky=True),
    "Purge": Method(archive.Purge),
    "ListFeeds": Method(object, Engine.feeds),
    "ForgetFeed": Method(feeds.ForgetFeed),
    "Check": Method(queries.Check, Engine.check),
    "FindRun": Method(queries.FindRun, Engine.find_run),
    "Status": Method(queries.Status, Engine.status, bulky=True),
    "History": Method(queries.History, Engine.history, bulky=True),
    "Watch": Method(queries.Watch, Engine.watch),
}

_CODES: dict[type[Exception], StatusCode] = {
    errors.Invalid: StatusCode.INVALID_ARGUMENT,
    wire.Unrepresentable: StatusCode.INVALID_ARGUMENT,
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


async def call(engine: Engine, name: str, request: Message) -> Message:
    """Answer one call. This is the only place where errors become status codes."""
    method = METHODS[name]
    try:
        reply = await method.answer(engine, method.request(**wire.read(request)))
        if method.bulky:
            return await asyncio.to_thread(wire.write, wire.RESPONSES[name], reply)
        return wire.write(wire.RESPONSES[name], reply)
    except Exception as error:
        if code := _CODES.get(type(error)):
            raise CallFailed(code, str(error)) from None
        # The text of an unforeseen error could hold anything, so it stays in the log.
        log.exception("%s failed", name)
        raise CallFailed(StatusCode.INTERNAL, "lockd failed on this call; its log has the details") from None
