"""Signals that ask a process to end, while its main thread is inside lease blocks.

A handler of the process's own is called as ever. With none, the blocks unwind first, and then the
process dies of the signal as it would have.
"""

import ctypes
import os
import signal
import sys
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import FrameType
from typing import Any

from lockd_client.blocks import signal_pipe
from lockd_client.link import threads
from lockd_client.supervisor import ENDING_SIGNALS

# Handlers that we never replace. asyncio checks whether Python's own handler of INT is still in place, and
# the signal pipe reports that signal anyway.
_LEFT_ALONE = (None, signal.SIG_IGN, signal.default_int_handler)
_AGAIN_SECONDS = 0.05


class Terminated(SystemExit):
    def __init__(self, number: int) -> None:
        super().__init__(128 + number)


class SignalListener:
    """The signals that have arrived while one block was open."""

    def __init__(self) -> None:
        # Called before the process's own handler, whose unwinding may close a connection in mid statement.
        self.secure_connections: Callable[[], object] | None = None
        self.heard: list[int] = []
        # The signal of which the process is about to die.
        self.fatal: int | None = None


_listeners: list[SignalListener] = []
_fatal: list[int] = []


class _Handler:
    """Our handler for one signal.

    Each remembers the handler that it replaced, since a handler that the program installs later may go on
    calling this one after every block has ended.
    """

    def __init__(self, replaced: Any) -> None:
        self.replaced = replaced

    def __call__(self, number: int, frame: FrameType | None) -> None:
        _hear(number)
        # They all share one lookout, so one look is enough.
        for listener in _listeners:
            if listener.secure_connections:
                listener.secure_connections()
                break
        if callable(self.replaced):
            self.replaced(number, frame)
        elif _fatal or not _listeners:
            _die_of(number)
        else:
            _fatal.append(number)
            for listener in _listeners:
                listener.fatal = number
            raise _repeated_if_dropped(Terminated(number))


def listen(listener: SignalListener) -> None:
    """Off the main thread, where Python delivers no signal, this does nothing."""
    with suppress(ValueError):
        signal_pipe.connect()
        # What is there already was meant for earlier blocks.
        _read_pipe()
        for number in ENDING_SIGNALS:
            handler = signal.getsignal(number)
            # Python knows nothing of a handler that faulthandler or an extension has installed.
            is_foreign = handler is signal.SIG_DFL and ctypes.pythonapi.PyOS_getsig(number)
            if not (handler in _LEFT_ALONE or is_foreign or isinstance(handler, _Handler)):
                signal.signal(number, _Handler(handler))
        _listeners.append(listener)


def catch_up() -> None:
    """Hear the signals that went to a handler other than ours, such as one installed inside a block."""
    if _listeners:
        _read_pipe()


def _read_pipe() -> None:
    for number in signal_pipe.read():
        if number in ENDING_SIGNALS:
            _hear(number)


def stop_listening(listener: SignalListener, before_dying: Callable[[], object]) -> None:
    if listener not in _listeners:
        return
    _listeners.remove(listener)
    if _listeners:
        return
    _restore_handlers()
    if _fatal:
        before_dying()
        _die_of(_fatal[0])


def _repeated_if_dropped(terminated: Terminated) -> Terminated:
    threads.start(partial(_signal_again_if_dropped, weakref.ref(terminated)))
    return terminated


def _signal_again_if_dropped(terminated: "weakref.ref[Terminated]") -> None:
    """Send the signal again if its exception has been thrown away while a block is still open.

    A finalizer or a bare `except` can swallow it, and the process would then live on as if it had never been
    told to end. The only sign of that is that nothing refers to the exception any more.
    """
    while terminated():
        time.sleep(_AGAIN_SECONDS)
    time.sleep(_AGAIN_SECONDS)
    if _listeners and _fatal:
        os.kill(os.getpid(), _fatal.pop())


def _hear(number: int) -> None:
    for listener in _listeners:
        listener.heard.append(number)


def _restore_handlers() -> None:
    with suppress(ValueError):
        signal_pipe.disconnect()
        for number in ENDING_SIGNALS:
            if isinstance(handler := signal.getsignal(number), _Handler):
                signal.signal(number, handler.replaced)


def _die_of(number: int) -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()
    with suppress(ValueError):
        signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)


def _forget() -> None:
    _listeners.clear()
    _fatal.clear()
    _restore_handlers()
    signal_pipe.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget)
