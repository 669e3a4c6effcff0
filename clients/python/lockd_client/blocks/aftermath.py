"""Ending a block's run. Its names stay held until its work has ended, even if the process does not wait."""

import atexit
import logging
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from typing import TYPE_CHECKING

from lockd_client.core.effects import Detach, Routine, Sleep
from lockd_client.core.findings import OPEN, Findings
from lockd_client.core.holding import LONG_PATIENCE_SECONDS, Holding, WorkOutcome, why_held
from lockd_client.errors import LockdError, Unavailable
from lockd_client.link import caller
from lockd_client.link.per_process import PerProcess
from lockd_client.link.transport import Transport
from lockd_client.records import Run
from lockd_client.supervisor.machine import Policy
from lockd_client.supervisor.supervision import Supervision

if TYPE_CHECKING:
    from lockd_client.supervisor.attached.block import BlockWork

log = logging.getLogger("lockd_client")

# How long a process that is on its way out tries to reach lockd. The outbox has the ending after that.
PARTING_SECONDS = 2.0

# The endings that lockd has not yet heard in full.
undelivered: set["Aftermath"] = set()


class Aftermath:
    def __init__(
        self, transport: Transport, holding: Holding, work: "BlockWork | None", outcome: WorkOutcome
    ) -> None:
        self.outcome = outcome
        self._transport, self._holding, self._work = transport, holding, work
        self._pid = os.getpid()
        self._supervision: Supervision | None = None
        self._is_handed_over = self._stops_programs = False
        undelivered.add(self)

    def look(
        self,
        error: BaseException | None,
        is_interrupted: bool,
        leftovers: str,
        is_own: Callable[[Context], bool],
    ) -> Routine[None]:
        """Find out what the block has left. A connection that it has just closed is given a moment to end."""
        work, has_failed = self._work, bool(self.outcome.failure)
        if work is None or self._supervision:
            return
        if work.is_short and not has_failed:
            work.close()
            self._work = None
            return
        is_cut_short = work.leave(error, has_failed, is_interrupted, is_own)
        self._stops_programs = has_failed and leftovers == "stop"
        supervision = Supervision(Policy(after_failure="stop" if self._stops_programs else "wait"), work)
        supervision.machine.exited(caller.now(), has_failed, is_cut_short)
        self._holding.note(supervision.follow(), is_final=True)
        self._supervision, self._holding.follow = supervision, supervision.follow
        while supervision.is_hurried and not work.has_long_request:
            yield Sleep(supervision.rest_seconds)
            self._holding.note(supervision.follow(), is_final=True)

    def tell(self, patience: float, waits: bool) -> Routine[None]:
        """Have lockd record the outcome. Unless `waits`, outstanding work is followed in the background."""
        if waits or not self._holding.findings.is_watched:
            yield from self._end(patience)
            return
        _hand_over_at_exit_of_worker()
        try:
            yield from self._holding.announce(self.outcome, patience)
        except LockdError as error:
            # After an outage, its caller tries again.
            if not isinstance(error, Unavailable):
                yield Detach(self.end_patiently())
            raise
        yield Detach(self.end_patiently())

    def end_patiently(self) -> Routine[None]:
        with suppress(LockdError):
            yield from self._end(LONG_PATIENCE_SECONDS)

    def forget(self) -> None:
        undelivered.discard(self)
        if self._work:
            self._work.close()

    def prepare_for_exit(self, is_last_chance: bool) -> bool:
        """The process is about to end. Return whether lockd will hear of the ending without it."""
        holding = self._holding
        if os.getpid() != self._pid or self._is_handed_over:
            return True
        if self._work and self._supervision and not holding.findings.is_clear:
            self._hand_over(self._work, self._supervision)
        elif is_last_chance and (self._supervision or not self._work):
            holding.save(self.outcome)
        return self._is_handed_over or holding.is_saved

    def _end(self, patience: float) -> Routine[None]:
        try:
            run: Run | None = yield from self._holding.end(self.outcome, patience, _say_waiting)
        except LockdError as error:
            if not isinstance(error, Unavailable):
                self.forget()
            raise
        self.forget()
        if run and run.stale:
            log.warning("%s", why_held(run))

    def _hand_over(self, work: "BlockWork", supervision: Supervision) -> None:
        from lockd_client.supervisor.attached.orders import Handover
        from lockd_client.supervisor.attached.starting import hand_over

        self._is_handed_over = True
        self._holding.fall_silent()
        connections, programs = work.hand_over()
        handover = Handover(
            endpoints=self._transport.endpoints,
            grant=self._holding.grant.message.SerializeToString(),
            outcome=self.outcome,
            parent=self._pid,
            connections=connections,
            programs=programs,
            to_stop=[each.pid for each in work.processes()] if self._stops_programs else [],
            is_cut_short=supervision.machine.is_cut_short,
            findings=work.findings(),
        )
        try:
            hand_over(handover)
        except OSError as error:
            log.warning(
                "%s will go stale, since no process could be started to watch its work: %s. "
                "Once that work has ended, free it with `lockctl force-release`",
                self._holding.run.name,
                error,
            )


def _say_waiting(findings: Findings) -> None:
    awaited = ", ".join(filter(None, [*findings.programs, findings.servers(OPEN)]))
    log.warning("a lease block has ended, but its name stays held while work goes on: %s", awaited)


@atexit.register
def await_endings() -> None:
    """The process is about to end, and the threads that deliver endings with it."""
    gives_up_at = caller.now() + PARTING_SECONDS
    while caller.now() < gives_up_at:
        # A list, so that each one is asked even when an earlier one is not ready.
        are_safe = [each.prepare_for_exit(is_last_chance=False) for each in list(undelivered)]
        if all(are_safe):
            return
        time.sleep(0.01)
    for aftermath in list(undelivered):
        aftermath.prepare_for_exit(is_last_chance=True)


def _register_with_multiprocessing() -> bool:
    """Its workers exit without running `atexit`. The result is not None, so `PerProcess` calls this once."""
    if util := sys.modules.get("multiprocessing.util"):
        util.Finalize(None, await_endings, exitpriority=0)
    return True


_hand_over_at_exit_of_worker = PerProcess(_register_with_multiprocessing)
