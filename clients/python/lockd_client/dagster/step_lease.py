"""A lease block that outlasts a failed or terminated step's programs and statements.

Dagster terminates a step with a signal whose handler raises, and the process lives on. An ordinary block
leaves such a process to tidy up after itself, which Dagster does not.
"""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from types import FrameType
from typing import Any

from lockd_client.blocks.lease import Lease
from lockd_client.blocks.observed import BaseObservedLease
from lockd_client.link import caller

_TERMINATING = (signal.SIGINT, signal.SIGTERM)
# lockctl.sh marks its job's programs with the same variable.
_MARKS = "LOCKD_JOB_MARK"


class StepLease(Lease):
    """It has its process to itself, and Dagster's retry must not find the name busy."""

    _waits_for_work = True
    _mark = ""

    def check_with_time_to_unwind(self) -> None:
        self._holding.why_stop(self._holding.margin_seconds)
        self.check()

    def failure(self, error: BaseException | None) -> str | None:
        if isinstance(error, GeneratorExit) and not self._interruption():
            return "Dagster gave up the step as it checked or stored an output"
        return super().failure(error)

    def watching_for_termination(self) -> AbstractContextManager[None]:
        def note_first(handler: Any, number: int, frame: FrameType | None) -> None:
            self._listener.heard.append(number)
            # Now, since unwinding kills programs and closes connections whose statements run on.
            if self._work and self._interruption():
                with self.undisturbed():
                    self._work.secure()
            handler(number, frame)

        return _intercepting(note_first)

    def undisturbed(self) -> AbstractContextManager[None]:
        """After Ctrl-C a step gets a second signal from its executor, which must not cut a wait short."""
        return _intercepting(lambda _handler, number, _frame: self._listener.heard.append(number))

    def _enter(self) -> None:
        super()._enter()
        # The step's programs inherit this mark, so one whose shell has died can still be found. Adopting such
        # an orphan instead would leave it a zombie.
        self._mark = caller.new_id()
        os.environ[_MARKS] = ":".join(filter(None, [os.environ.get(_MARKS), self._mark]))
        if self._work:
            self._work.mark = self._mark

    def _leave(self, error: BaseException | None) -> None:
        if others := [each for each in os.environ.pop(_MARKS, "").split(":") if each not in ("", self._mark)]:
            os.environ[_MARKS] = ":".join(others)
        if self._listener.fatal or not self.failure(error):
            super()._leave(error)
            return
        with self.undisturbed():
            super()._leave(error)


class ObservedStepLease(BaseObservedLease, StepLease):
    """It leaves Dagster's signal handlers alone."""

    def watching_for_termination(self) -> AbstractContextManager[None]:
        return nullcontext()

    def undisturbed(self) -> AbstractContextManager[None]:
        return nullcontext()


@contextmanager
def _intercepting(intercept: Callable[[Any, int, FrameType | None], None]) -> Iterator[None]:
    """Send INT and TERM to `intercept`, with the handler that would have had them."""
    is_main = threading.current_thread() is threading.main_thread()
    handlers = {
        each: handler for each in _TERMINATING if is_main and callable(handler := signal.getsignal(each))
    }

    def handle(number: int, frame: FrameType | None) -> None:
        intercept(handlers[signal.Signals(number)], number, frame)

    try:
        for number in handlers:
            signal.signal(number, handle)
        yield
    finally:
        for number, handler in handlers.items():
            if signal.getsignal(number) is handle:
                signal.signal(number, handler)
