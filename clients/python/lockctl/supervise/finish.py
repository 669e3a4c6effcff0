"""What a command's finish means for its exit code, and for its step."""

import signal
from collections.abc import Collection

from lockctl.output import say
from lockctl.supervise.channel import Finish, Orders
from lockd_client.core.findings import OPEN, Findings
from lockd_client.core.holding import Holding
from lockd_client.link.driver import Driver
from lockd_client.supervisor import ENDING_SIGNALS
from lockd_shared import exits


def interruption(finish: Finish, ok_signals: Collection[int]) -> signal.Signals | None:
    """A job that was asked to end has not done its work, whatever its handler exits with."""
    numbers = (each for each in finish.signals if each in ENDING_SIGNALS and each not in ok_signals)
    return next(map(signal.Signals, numbers), None)


def failing_code(finish: Finish, ok_exits: Collection[int]) -> int:
    """Return the command's exit code, or 0 if that means success."""
    return 0 if finish.exit_code in ok_exits else finish.exit_code or 0


def step_exit_code(finish: Finish, orders: Orders) -> int:
    if finish.was_stopped or finish.exit_code is None:
        return exits.LOST
    interrupted = interruption(finish, orders.ok_signals)
    return failing_code(finish, orders.ok_exits) or (128 + interrupted if interrupted else 0)


def end_step(driver: Driver, holding: Holding, orders: Orders, finish: Finish, patience: float) -> None:
    how = {"step": orders.step, "failed": bool(step_exit_code(finish, orders)), "exit_code": finish.exit_code}
    driver.run(holding.end_step(how, patience, say_waiting))


def say_waiting(findings: Findings) -> None:
    servers = findings.servers(OPEN)
    say(f"the command has ended, but a statement may still be running; waiting for {servers} to hang up")
