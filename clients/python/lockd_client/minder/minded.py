"""The side of the process that does the step's work."""

import logging
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from multiprocessing import Pipe
from queue import Empty, SimpleQueue
from types import FrameType
from typing import Any

from lockd_client.errors import InvalidInput, LeaseLost, LockdError
from lockd_client.minder.orders import HangUp, StepEnd, StepOrders
from lockd_watch import sockets, tree

log = logging.getLogger("lockd_client")

_LOOK_SECONDS = 0.1
# The minder goes on trying after this.
_TELLING_SECONDS = 15
_UNWIND_SECONDS = 5


class MindedStep:
    """Make it on the main thread. It raises Busy if the step must wait."""

    def __init__(self, orders: StepOrders) -> None:
        if sys.platform != "linux":
            raise InvalidInput("lockd can guard a task only on Linux")
        self._channel, theirs = Pipe()
        self._inherited = frozenset(sockets.held_by([os.getpid()]))
        self._answers: SimpleQueue[LockdError | None] = SimpleQueue()
        self._end: StepEnd | None = None
        self._lost: str | None = None
        self._was_signalled = False
        with theirs:
            self._minder = subprocess.Popen(
                [sys.executable, "-P", "-m", "lockd_client.minder.process", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                # Whatever kills our process group must miss it.
                start_new_session=True,
                env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
            )
        try:
            self._channel.send(orders._replace(inherited=self._inherited))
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
        """Unless it has failed, raise if the work does not count as done."""
        was_cut_short = not end.failure and (self._lost or self._was_signalled)
        if self._was_signalled:
            end = StepEnd("Interrupted by SIGTERM")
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

    def _converse(self) -> None:
        """Tell the minder of our sockets, which it may not be allowed to see."""
        told = None
        try:
            while self._end is None:
                tree.collect_adopted()
                held = {
                    inode: place
                    for inode, place in sockets.held_by([os.getpid()]).items()
                    if inode not in self._inherited
                }
                if held != told:
                    self._channel.send(told := held)
                if self._channel.poll(_LOOK_SECONDS):
                    self._stop(self._channel.recv())
            self._channel.send(self._end)
            while isinstance(answer := self._channel.recv(), str | HangUp):
                if isinstance(answer, str):
                    self._lost = answer
                else:
                    for descriptor in answer.descriptors:
                        sockets.hang_up(descriptor)
            self._answers.put(answer)
        except (EOFError, OSError):
            self._stop("the process that kept its lease was killed")
            self._answers.put(LeaseLost(str(self._lost)))
            if self._end is None:
                self._stop_unaided()
        self._channel.close()
        self._minder.wait()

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
