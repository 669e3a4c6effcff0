"""Ending the run of a command that has exited. The wrapper does that, or the watchdog if it cannot."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from lockctl.output import say
from lockctl.supervise.after_exit import end_step, failing_code, interruption, say_waiting
from lockctl.supervise.channel import CommandExit, Orders
from lockctl.supervise.command_log import CommandLog
from lockd_client.core.effects import Routine
from lockd_client.core.findings import Findings
from lockd_client.core.holding import LONG_PATIENCE_SECONDS, Holding, WorkOutcome, why_held
from lockd_client.error_log import Rejects, UnreadableLog
from lockd_client.errors import LeaseLost, LockdError, TooManyErrors
from lockd_client.link.transport import Transport
from lockd_shared import exits

if TYPE_CHECKING:
    from lockd_client.records import Run


def _say_if_stale(run: "Run | None") -> None:
    if run and run.stale:
        say(why_held(run))


class RunEnder:
    """Works out the run's outcome from the command's exit and its error logs, and tells lockd."""

    def __init__(
        self,
        transport: Transport,
        holding: Holding,
        orders: Orders,
        command_exit: CommandExit,
        is_launcher: bool,
        stop_reason: str | None,
    ) -> None:
        self._holding, self._command_exit, self._stop_reason = holding, command_exit, stop_reason
        self._transport = transport
        self._log = CommandLog.unpacked(orders.log)
        self.failing_code = failing_code(command_exit, orders.ok_exits)
        self.interruption = interruption(command_exit, orders.ok_signals)
        was_cut_short = bool(stop_reason or self.interruption or self.failing_code > 128)
        self._work_may_go_on = is_launcher and command_exit.exit_code is not None and was_cut_short
        self._rejects: Rejects | None = None
        self.rejection: TooManyErrors | None = None
        self._is_judged = not self._log.logs.patterns or bool(stop_reason)
        if not self._is_judged:
            named = ", ".join(self._log.logs.patterns)
            self.rejection = UnreadableLog(f"the error log {named} was not read to its end")

    @property
    def exit_code(self) -> int:
        if self.failing_code:
            return self.failing_code
        if self.interruption:
            return 128 + self.interruption
        return exits.REJECTED if self.rejection else 0

    def tell_lockd(self, patience: float) -> None:
        self._transport.run(self.telling(patience))

    def telling(self, patience: float) -> Routine[None]:
        if not self._stop_reason:
            yield from self._report_log(patience)
        try:
            run = yield from self._holding.end(self._outcome(), patience, say_waiting)
        except TooManyErrors as error:
            self.rejection = error
        except LeaseLost as error:
            _say_if_stale(error.run)
            raise
        else:
            _say_if_stale(run)

    def save(self) -> None:
        """Put the ending in the outbox, unless the log is still unread or lockd already has the outcome."""
        if self._is_judged and not self._holding.is_settling:
            self._holding.save(self._outcome())

    def _report_log(self, patience: float) -> Routine[None]:
        try:
            rejects = self._log.read()
        except UnreadableLog as error:
            self.rejection, self._is_judged = error, True
            return
        self._rejects = rejects
        self.rejection, self._is_judged = self._log.excess(rejects.errors if rejects else 0), True
        if not rejects:
            return
        counts = {
            "errors": rejects.errors,
            "error_log": rejects.excerpt,
            "counted_logs": rejects.marks,
            "log_doubt": rejects.doubt,
            "only_new_logs": True,
        }
        # If the lease is lost, the request that ends the run will say how.
        with suppress(LeaseLost):
            if excess := (yield from self._holding.report(counts, self._outcome(), patience)):
                self.rejection = TooManyErrors(excess)

    def _outcome(self) -> WorkOutcome:
        exit_code = None if self._stop_reason else self._command_exit.exit_code
        reasons = []
        if self._stop_reason:
            reasons.append(self._stop_reason)
        elif self.failing_code:
            reasons.append(f"Exit code {exit_code}")
        if self.interruption:
            reasons.append(f"Interrupted by {self.interruption.name}")
        if self.rejection:
            reasons.append(str(self.rejection))
        return WorkOutcome(
            failure="; ".join(reasons) or None,
            ended_at=self._command_exit.ended_at,
            exit_code=exit_code,
            errors=self._rejects.errors if self._rejects else None,
            work_may_go_on=self._work_may_go_on,
            is_watched=self._command_exit.is_watched,
            counted_logs=self._rejects.marks if self._rejects else "",
        )


def end_for_wrapper(
    orders: Orders, command_exit: CommandExit, follow: Callable[[], Findings], stop_reason: str | None
) -> None:
    """In the watchdog: end the run or step, since the wrapper has gone without doing so.

    Otherwise a scheduler's KILL, or a long outage, would leave the name for an admin to free.
    """
    let_go_of_streams()
    transport = Transport()
    holding = transport.take_over(
        "StartStep" if orders.step else "Acquire", orders.grant, orders.step_id, follow()
    )
    holding.follow = follow
    with suppress(LockdError):
        if orders.step:
            # A step inside a run tries only once, since the run cannot end while this process lives.
            patience = 0 if orders.is_inside_run else LONG_PATIENCE_SECONDS
            end_step(transport, holding, orders, command_exit, patience)
        else:
            is_launcher = holding.run.on_expiry == "hold"
            RunEnder(transport, holding, orders, command_exit, is_launcher, stop_reason).tell_lockd(
                LONG_PATIENCE_SECONDS
            )


def let_go_of_streams(but: int | None = None) -> None:
    """Close the inherited streams. A parent that reads the job's output waits while we have it open."""
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in map(int, os.listdir("/proc/self/fd")):  # noqa: PTH208
        with suppress(OSError):
            if descriptor != but and os.get_inheritable(descriptor):
                os.dup2(nothing, descriptor)
