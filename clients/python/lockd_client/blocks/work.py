"""The handle on a running run, and its steps as `with` blocks."""

import os
import sys
import threading
from typing import Any, Unpack

from lockd_client.blocks.block import Block, is_generator_closing, patience_with_generator
from lockd_client.core import work
from lockd_client.link.methods import blocking
from lockd_client.link.transport import Transport
from lockd_client.records import Run


class RunHandle:
    # The step for which its reports count, unless they name another.
    _step: str | None = None

    def __init__(self, transport: Transport, credentials: dict[str, Any], step: str | None = None) -> None:
        self.transport = transport
        self._credentials = credentials
        self._step = step

    @property
    def credentials(self) -> dict[str, Any]:
        return self._credentials

    def failure(self, error: BaseException | None) -> str | None:
        return work.failure(error)

    @property
    def _subject(self) -> work.WorkOwner:
        return work.WorkOwner(self.transport.link, self.credentials, self._step)


class Work(RunHandle):
    """A handle on a running run. Each call raises LeaseLost if the run has ended."""

    call = blocking(work.call)
    table = blocking(work.table)
    tag = blocking(work.tag)
    report = blocking(work.report)
    start_step = blocking(work.start_step)
    end_step = blocking(work.end_step)

    def step(self, name: str) -> "Step":
        """Time a step, as a `with` block. It ends as failed if the block raises."""
        return Step(self, name)


class Step(Block):
    def __init__(self, run: Work, name: str) -> None:
        self._work = run
        self.name = name

    def report(self, **counts: Unpack[work.Counts]) -> Run:
        """Add counts to this step and its run."""
        return self._work.report(step=self.name, **counts)

    def _another(self) -> "Step":
        return Step(self._work, self.name)

    def _enter(self) -> None:
        self._pid, self._thread = os.getpid(), threading.current_thread()
        self._work.start_step(self.name)

    def _leave(self, error: BaseException | None) -> None:
        # A step that is left open fails when its run ends.
        if os.getpid() != self._pid or sys.is_finalizing():
            return
        failed = self._work.failure(error) is not None
        leaving = work.leave_step(self._work._subject, self.name, failed)
        if is_generator_closing(error):
            self._work.transport.detach(leaving, patience_with_generator(self._thread))
        else:
            self._work.transport.run(leaving)
