"""The wrapper's main loop, for both `run` and `step`.

It passes the lease's deadline to the watchdog, and what the watchdog finds to lockd. Other threads only post
news. The main thread acts on it, one piece at a time.
"""

import queue
import threading
from collections.abc import Callable, Container
from typing import Any

from lockctl.output import say
from lockctl.supervise import process_tree
from lockctl.supervise.channel import CommandExit, Orders
from lockd_client.core.holding import Holding
from lockd_client.errors import LeaseLost, NotPermitted
from lockd_client.supervisor.machine import Policy
from lockd_shared import exits
from lockd_shared.durations import format_duration

# The signal that ended the job may reach us a moment later. We then still allow this long to tell lockd.
_ECHO_SECONDS = 2


class Interrupted(Exception):
    def __init__(self, exit_code: int) -> None:
        self.exit_code = exit_code


class Relay:
    def __init__(self, job: process_tree.ProcessTree, news: "queue.SimpleQueue[tuple[Any, ...]]") -> None:
        self.job = job
        self.pressed_ctrl_c = False
        self._news = news
        self._holding: Holding | None = None

    def supervise(
        self, holding: Holding, command: list[str], variables: dict[str, str], orders: Orders
    ) -> CommandExit:
        """Run the command until its whole tree has ended."""
        self._holding, policy = holding, Policy(*orders.policy)
        holding.on_news = lambda: self._news.put(("lease",))
        if holding.heartbeater:
            self._pass_lease_on(holding)
        self.job.start(command, variables, orders)
        while True:
            match news := self._news.get():
                case ("done", command_exit, findings):
                    holding.note(findings, is_final=True)
                    return CommandExit(*command_exit)
                case ("suspended",):
                    patience = format_duration(policy.max_suspend_seconds or 0)
                    _say_in_background(
                        f"lockd has not answered in time, so the command is suspended, for up to {patience}"
                    )
                case ("resumed", seconds):
                    length = format_duration(seconds)
                    _say_in_background(
                        f"the lease is still held, so the command goes on. It was suspended for {length}"
                    )
                case ("signal", received):
                    self.pressed_ctrl_c |= received.from_keyboard
                    self.job.send_signal(received)
                case ("leftovers", names) if names:
                    holding.note_leftovers(names)
                    _say_leftovers(", ".join(names), policy)
                case ("lease",):
                    self._pass_lease_on(holding)
                case _:
                    self._hear(news)

    def tell(self, tell_lockd: Callable[[], object]) -> None:
        """Call `tell_lockd`, and dismiss the watchdog once lockd has answered.

        Otherwise the watchdog tries.
        """
        try:
            self.unless_signalled(tell_lockd, _ECHO_SECONDS)
        except (LeaseLost, NotPermitted):
            self.job.dismiss()
            raise
        self.job.dismiss()

    def unless_signalled(
        self, work: Callable[[], object], patience_seconds: float = 0, only: Container[int] | None = None
    ) -> Any:
        """With `only`, other signals do not interrupt the work, and are kept for the command."""

        def post_result() -> None:
            try:
                self._news.put(("returned", work()))
            except Exception as error:
                self._news.put(("raised", error))

        worker = threading.Thread(target=post_result, daemon=True)
        worker.start()
        kept: list[tuple[Any, ...]] = []
        while True:
            match news := self._news.get():
                case ("returned", value):
                    for each in kept:
                        self._news.put(each)
                    return value
                case ("raised", error):
                    raise error
                case ("signal", received) if only is not None and received.number not in only:
                    kept.append(news)
                case ("signal", received):
                    self.pressed_ctrl_c |= received.from_keyboard
                    worker.join(patience_seconds)
                    if worker.is_alive() or not patience_seconds:
                        raise Interrupted(128 + received.number)
                case _:
                    self._hear(news)

    def _hear(self, news: tuple[Any, ...]) -> None:
        match news:
            case ("findings", findings) if self._holding:
                self._holding.note(findings)
            case ("no watchdog", why):
                say(why)
                raise Interrupted(exits.CANNOT_START)

    def _pass_lease_on(self, holding: Holding) -> None:
        self.job.set_deadline(holding.stops_at)
        if holding.lost:
            self.job.stop(has_passed_on=holding.gone)


def _say_leftovers(names: str, policy: Policy) -> None:
    if policy.after_success == "stop":
        _say_in_background(f"the command has ended; stopping what it left running: {names}")
    else:
        kept = f"keeping the lease until the end of what it left running: {names}"
        _say_in_background(f"the command has ended; {kept}. `--leftovers stop` would end it")


def _say_in_background(notice: str) -> None:
    # In a thread, since a write to a full stderr would block, and the watchdog needs its next deadline.
    threading.Thread(target=say, args=(notice,)).start()
