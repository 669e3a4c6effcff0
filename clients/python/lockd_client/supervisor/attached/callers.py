"""What Python's own stacks say of who is using which connection, and of the threads that a block left."""

import asyncio
import os
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from contextvars import Context
from functools import partial
from itertools import islice
from types import FrameType
from typing import Any

from lockd_client.supervisor.remote import clients
from lockd_client.supervisor.sockets.evidence import PYTHON_DRIVERS

# A driver's call is among the innermost of a waiting caller's frames.
_INNERMOST = 6
# libpq's word for a connection whose statement has not been answered.
_ACTIVE = 1

# Says whether a driver still awaits the answer.
Wait = Callable[[], bool]


def was_cut_short(error: BaseException | None) -> bool:
    """Return whether the work was interrupted, as by a time-out, and did not fail by itself."""
    return was_interrupted(error) or _has_timed_out(error)


def was_interrupted(error: BaseException | None) -> bool:
    """Like `was_cut_short`, but the code's own time-out counts only if its call was to a warehouse."""
    if error is not None and not isinstance(error, Exception | SystemExit):
        return True
    for each in _with_causes(error):
        is_killed = isinstance(each, subprocess.CalledProcessError) and not 0 <= each.returncode <= 128
        if is_killed or isinstance(each, subprocess.TimeoutExpired):
            return True
    frames = (frame for each in _with_causes(error) for frame, _ in traceback.walk_tb(each.__traceback__))
    return _has_timed_out(error) and bool(
        clients.signs_in(str(each.f_globals.get("__name__")) for each in frames)
    )


def signs_on_stacks() -> set[tuple[str, str]]:
    """Return the remote work that some thread is at. A driver that has only been imported is no sign."""
    stacks = ([frame for frame, _ in traceback.walk_stack(each)] for each in sys._current_frames().values())
    calls = (stack for stack in stacks if not any("importlib" in each.f_code.co_filename for each in stack))
    return clients.signs_in(str(each.f_globals.get("__name__")) for stack in calls for each in stack)


def abandoned_by(error: BaseException | None) -> dict[int, Wait]:
    """Return, by inode, the sockets that this exception left in the middle of a statement.

    Only psycopg leaves such a socket open. One that a thread is using has gone back to its pool since, and
    now belongs to somebody else.
    """
    interruptions = (each for each in _with_causes(error) if _package(type(each).__module__) != "psycopg")
    frames = (frame for each in interruptions for frame, _ in traceback.walk_tb(each.__traceback__))
    found: dict[int, Wait] = {}
    for frame in frames:
        with suppress(Exception):
            if _package(frame.f_globals["__name__"]) == "psycopg" and _is_left_active(
                link := frame.f_locals["self"]
            ):
                found[os.fstat(link.fileno()).st_ino] = partial(_is_left_active, link)
    return found


def waits_in_threads() -> dict[int, Wait]:
    stacks = sys._current_frames().items()
    return {
        inode: wait for thread, frame in stacks for inode, wait in waits_in(frames_of(frame), thread).items()
    }


def frames_of(caller: "FrameType | asyncio.Task[Any] | None") -> list[FrameType]:
    """Return the caller's innermost frames, innermost first."""
    if isinstance(caller, asyncio.Task):
        return list(reversed(list(_awaiting(caller))[-_INNERMOST:]))
    return [frame for frame, _ in islice(traceback.walk_stack(caller), _INNERMOST)] if caller else []


def waits_in(frames: list[FrameType], thread: int = 0) -> dict[int, Wait]:
    """Return, by inode, the sockets on which these frames await a database's answer."""
    found = {}
    for frame in frames:
        package = _package(frame.f_globals.get("__name__"))
        # psycopg2 is written in C, so its cursor is among the variables of whatever called it.
        is_callers = frame is frames[0] and "psycopg2" in sys.modules
        if package in PYTHON_DRIVERS or package == "socket" or is_callers:
            for value in list(frame.f_locals.values()):
                with suppress(Exception):
                    descriptor, wait = _wait_of(value, frame, thread)
                    if descriptor >= 0:
                        found[os.fstat(descriptor).st_ino] = wait
    return found


def calls_in_threads(is_ours: Callable[[Context], bool]) -> list[Future[Any]]:
    """Return the `asyncio.to_thread` calls that run in such a context. Cancelling stops none."""
    calls = []
    for thread, innermost in sys._current_frames().items():
        for frame, _ in traceback.walk_stack(innermost):
            if frame.f_code.co_qualname == "_WorkItem.run" and thread != threading.get_ident():
                # It holds `partial(context.run, function)`.
                item = frame.f_locals.get("self")
                function = item.task[0] if hasattr(item, "task") else getattr(item, "fn", None)  # type: ignore[union-attr]
                context = getattr(getattr(function, "func", None), "__self__", None)
                if item and isinstance(context, Context) and is_ours(context):
                    calls.append(item.future)
    return calls


def _has_timed_out(error: BaseException | None) -> bool:
    return any("timeout" in type(each).__name__.lower() for each in _with_causes(error))


def _with_causes(error: BaseException | None) -> list[BaseException]:
    chain: list[BaseException] = []
    while error is not None and not any(error is each for each in chain):
        chain.append(error)
        error = error.__cause__ or error.__context__
    return chain


def _awaiting(task: "asyncio.Task[Any]") -> Iterator[FrameType]:
    awaited: Any = task.get_coro()
    while frame := getattr(awaited, "cr_frame", None):
        yield frame
        awaited = awaited.cr_await


def _package(module: object) -> str:
    return str(module).partition(".")[0]


def _wait_of(value: Any, frame: FrameType, thread: int) -> tuple[int, Wait]:
    """Return the descriptor of a connection, cursor or socket's file that awaits an answer."""
    package, is_reading = _package(type(value).__module__), partial(_is_on_stack, frame, thread)
    if package in ("psycopg", "psycopg2"):
        link = getattr(value, "connection", value)
        return link.fileno() if _is_active(link) else -1, partial(_is_active, link)
    if package == "asyncpg":
        return value._transport.get_extra_info("socket").fileno(), is_reading
    return value.fileno() if package == "socket" and frame.f_code.co_name == "readinto" else -1, is_reading


def _is_active(link: Any) -> bool:
    with suppress(Exception):
        return bool(not link.closed and link.info.transaction_status == _ACTIVE)
    return False


def _is_left_active(link: Any) -> bool:
    """Asked twice, since a thread may begin or end a statement in between."""
    return all(not link.lock.locked() and _is_active(link) for _ in range(2))


def _is_on_stack(frame: FrameType, thread: int) -> bool:
    return frame in frames_of(sys._current_frames().get(thread))
