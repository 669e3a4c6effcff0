"""A step that runs in this process, such as an Airflow task, while a second process supervises it."""

import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from multiprocessing import reduction
from queue import Empty, SimpleQueue
from types import FrameType
from typing import Any

from lockd_client.errors import InvalidInput, LeaseLost, LockdError
from lockd_client.supervisor.attached import callers
from lockd_client.supervisor.attached.orders import SocketCopy, Sockets, StepEnd, StepOrders
from lockd_client.supervisor.attached.starting import start_supervisor
from lockd_client.supervisor.processes import tree
from lockd_client.supervisor.sockets import evidence
from lockd_client.supervisor.sockets.descriptors import SocketView

log = logging.getLogger("lockd_client")

_LOOK_SECONDS = 0.05
# The supervisor process goes on trying after this.
_TELLING_SECONDS = 15
_UNWIND_SECONDS = 5


class SupervisedStep:
    """Starts the step and its supervisor, or raises Busy if the step must wait. Use it on the main thread."""

    def __init__(self, orders: StepOrders, signs: Iterable[tuple[str, str]] = ()) -> None:
        if sys.platform != "linux":
            raise InvalidInput("lockd can guard a task only on Linux")
        self._view = SocketView(lambda: [os.getpid()])
        self._signs = frozenset(signs)
        self._answers: SimpleQueue[LockdError | None] = SimpleQueue()
        self._end: StepEnd | None = None
        self._lost: str | None = None
        self._was_signalled = False
        self._supervisor, self._channel = start_supervisor()
        try:
            self._channel.send(orders)
            # The sockets that are open before the step are not the step's. A child has them too, until it
            # execs.
            self._channel.send(self._sockets())
            started = self._channel.recv()
        except BaseException:
            self._channel.close()
            raise
        if isinstance(started, LockdError):
            raise started
        self.vars: dict[str, str] = started
        # A program that detaches itself stays in sight.
        tree.adopt_orphans()
        self._on_term: Callable[[int, FrameType | None], Any] | int | None = signal.signal(
            signal.SIGTERM, self._terminated
        )
        threading.Thread(target=self._converse, daemon=True).start()

    def finish(self, end: StepEnd) -> None:
        """End the step. If `end` is a success but the work does not count as done, raise the reason."""
        was_cut_short = not end.failure and (self._lost or self._was_signalled)
        if self._was_signalled:
            end = StepEnd(
                "Interrupted by SIGTERM", is_cut_short=True, is_interrupted=True, abandoned=end.abandoned
            )
        self._end = end
        signal.signal(signal.SIGTERM, self._on_term)
        try:
            trouble = self._answers.get(timeout=_TELLING_SECONDS)
        except Empty:
            trouble = None
            log.warning("lockd will be told that this work has ended, once it has and lockd can be reached")
        tree.adopt_orphans(from_now_on=False)
        if was_cut_short:
            raise LeaseLost(self._lost or "the work was interrupted by SIGTERM, so it does not count as done")
        if trouble and not end.failure:
            raise trouble

    def _terminated(self, number: int, frame: FrameType | None) -> None:
        self._was_signalled = True
        if callable(self._on_term):
            self._on_term(number, frame)
        if self._lost:
            raise LeaseLost(self._lost)

    def _sockets(self) -> Sockets:
        self._signs |= callers.signs_on_stacks()
        return Sockets(self._view.held(copies=set()), evidence.has_python_driver(), self._signs)

    def _converse(self) -> None:
        try:
            self._answers.put(self._await_answer())
        except (EOFError, OSError):
            self._stop("the process that kept its lease was killed")
            self._answers.put(LeaseLost(str(self._lost)))
            if self._end is None:
                self._stop_unaided()
        self._channel.close()
        self._supervisor.wait()

    def _await_answer(self) -> LockdError | None:
        told_sockets = told_end = None
        while True:
            tree.collect_adopted()
            # In this order, so that the supervisor process knows of every socket that the step has left.
            end, sockets = self._end, self._sockets()
            if not self._channel.poll():
                if sockets != told_sockets:
                    self._channel.send(told_sockets := sockets)
                if end is not told_end:
                    self._channel.send(told_end := end)
            if self._channel.poll(_LOOK_SECONDS):
                match news := self._channel.recv():
                    case SocketCopy():
                        self._send_copy(news)
                    case str():
                        self._stop(news)
                    case _:
                        answer: LockdError | None = news
                        return answer

    def _send_copy(self, wanted: SocketCopy) -> None:
        if copy := self._view.copy(*wanted):
            with closing(copy):
                self._channel.send(wanted)
                reduction.send_handle(self._channel, copy.fileno(), self._supervisor.pid)

    def _stop(self, reason: str) -> None:
        self._lost = reason
        log.error("%s", reason)
        if self._end is None and (main := threading.main_thread().ident):
            signal.pthread_kill(main, signal.SIGTERM)

    def _stop_unaided(self) -> None:
        tree.signal_all(tree.descendants(), signal.SIGKILL)
        time.sleep(_UNWIND_SECONDS)
        if self._end is None:
            os.kill(os.getpid(), signal.SIGKILL)
