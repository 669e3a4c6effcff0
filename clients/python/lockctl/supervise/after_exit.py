"""Whether a command's exit is a success, what lockctl then exits with, and how a step ends."""

import signal
from collections.abc import Collection

from lockctl.output import say
from lockctl.supervise.channel import CommandExit, Orders
from lockd_client.core.findings import OPEN, Findings
from lockd_client.core.holding import Holding
from lockd_client.link.driver import Driver
from lockd_client.supervisor import ENDING_SIGNALS
from lockd_shared import exits


def interruption(command_exit: CommandExit, ok_signals: Collection[int]) -> signal.Signals | None:
    """Return the signal that asked the job to end, if any. Such a job has failed, even if it exits 0."""
    for number in command_exit.signals:
        if number in ENDING_SIGNALS and number not in ok_signals:
            return signal.Signals(number)
    return None


def failing_code(command_exit: CommandExit, ok_exits: Collection[int]) -> int:
    """Return the command's exit code, or 0 if that means success."""
    return 0 if command_exit.exit_code in ok_exits else command_exit.exit_code or 0


def step_exit_code(command_exit: CommandExit, orders: Orders) -> int:
    if command_exit.was_stopped or command_exit.exit_code is None:
        return exits.LOST
    interrupted = interruption(command_exit, orders.ok_signals)
    return failing_code(command_exit, orders.ok_exits) or (128 + interrupted if interrupted else 0)


def end_step(
    driver: Driver, holding: Holding, orders: Orders, command_exit: CommandExit, patience: float | None
) -> None:
    how = {
        "step": orders.step,
        "failed": bool(step_exit_code(command_exit, orders)),
        "exit_code": command_exit.exit_code,
    }
    driver.run(holding.end_step(how, patience, say_waiting))


def say_waiting(findings: Findings) -> None:
    servers = findings.servers(OPEN)
    say(f"the command has ended, but a statement may still be running; waiting for {servers} to hang up")
