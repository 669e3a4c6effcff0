"""The client's own threads."""

import _thread
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from lockd_client.errors import InvalidInput


def start(work: Callable[[], object]) -> None:
    """Run it in a real thread, which the process does not wait for. This takes no lock.

    A green thread would let busy code starve the heartbeats, and lend our event loop to every other one.
    """
    if (eventlet := sys.modules.get("eventlet.patcher")) and eventlet.is_monkey_patched("thread"):
        raise InvalidInput(
            "lockd's client needs real threads: use gevent, or eventlet.monkey_patch(thread=False)"
        )
    if "gevent.monkey" in sys.modules:
        # The first hub imports gevent's loop, and two threads that did so at once would deadlock.
        sys.modules["gevent"].get_hub()
    with _signals_blocked():
        _unpatched("start_new_thread")(work, ())


@contextmanager
def _signals_blocked() -> Iterator[None]:
    """A thread that starts meanwhile inherits this, so it takes no signal even in its first moment.

    If the program blocks a signal in order to wait for it, the kernel would otherwise deliver it to our
    thread, and that would end the process.
    """
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals() - {signal.SIGSEGV, signal.SIGBUS})
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def park(run_there: Callable[[Callable[[], None]], object]) -> None:
    """Block one of our threads for ever. Under green threads, it would crash Python by waking at exit."""
    parked, for_ever = real_lock(), real_lock()
    parked.acquire()
    for_ever.acquire()

    def stay() -> None:
        parked.release()
        for_ever.acquire()

    run_there(stay)
    parked.acquire(timeout=1)


def real_lock() -> _thread.LockType:
    lock: _thread.LockType = _unpatched("allocate_lock")()
    return lock


def are_green() -> bool:
    return "gevent.monkey" in sys.modules or "eventlet.patcher" in sys.modules


def _unpatched(name: str) -> Any:
    gevent = sys.modules.get("gevent.monkey")
    return gevent.get_original("_thread", name) if gevent else getattr(_thread, name)
