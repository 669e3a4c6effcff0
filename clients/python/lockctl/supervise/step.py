"""The first process of `lockctl step`."""

import os
import sys
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from lockctl.output import say
from lockctl.supervise.after_exit import end_step, interruption, step_exit_code
from lockctl.supervise.channel import CommandExit, Orders
from lockctl.supervise.forwarding import Forwarded
from lockctl.supervise.relay import Interrupted, Relay
from lockd_client.core.findings import UNKNOWN, Findings
from lockd_client.core.holding import Holding
from lockd_client.core.retries import Reply
from lockd_client.errors import LeaseLost, LockdError, Unavailable
from lockd_client.link import caller, exports
from lockd_client.link.driver import Driver
from lockd_client.supervisor import ENDING_SIGNALS
from lockd_client.supervisor.machine import Policy
from lockd_client.supervisor.processes import tree

if TYPE_CHECKING:
    from lockd_client.link.transport import Transport

_SIGNALLED_PATIENCE_SECONDS = 10


def run_step(
    relay: Relay,
    credentials: dict[str, Any],
    step: str,
    command: list[str],
    stop_signal: int,
    ok_signals: tuple[int, ...],
    ok_exits: tuple[int, ...],
    ignored_ports: tuple[int, ...],
) -> tuple[int, bool]:
    """Return the exit code, and whether Ctrl-C was pressed."""
    is_inside_run = _is_inside_run(credentials)
    # Only a step that must send heartbeats needs connections of its own.
    transport = None if is_inside_run else _own_transport()
    driver = transport or Forwarded()
    orders = Orders(
        policy=tuple(Policy(after_success="leave", after_failure="leave")),
        stop_signal=stop_signal,
        ok_signals=ok_signals,
        ok_exits=ok_exits,
        ignored_ports=[*exports.lockd_ports(driver.endpoints), *ignored_ports],
        database_ports=[],
        grant=b"",
        step=step,
        step_id=caller.new_id(),
        is_inside_run=is_inside_run,
    )
    try:
        grant = _start(relay, driver, credentials, orders)
    except Interrupted as interrupted:
        return interrupted.exit_code, relay.pressed_ctrl_c
    if transport:
        holding = transport.hold(grant, orders.step_id, Findings(orders.programs))
    else:
        holding = Holding(driver.link, grant, orders.step_id)
    run, started = holding.run, grant.message
    orders = orders._replace(database_ports=list(holding.database_ports), grant=started.SerializeToString())
    variables = exports.of_run(
        started.vars, run.token, STEP=step, NAME=run.name, GUID=run.guid, ATTEMPT=credentials["attempt"]
    )
    try:
        command_exit = relay.supervise(holding, command, variables, orders)
    except Interrupted as interrupted:
        command_exit = CommandExit(interrupted.exit_code)
        holding.note(Findings(), is_final=True)
    exit_code = step_exit_code(command_exit, orders)
    if command_exit.was_stopped:
        reason = holding.lost or "No heartbeat reached lockd in time"
        say(f"lost the lease on {run.name}, so the command was stopped: {reason}")
    # Whoever has signalled the step to end should not have to signal again because lockd is away.
    patience = _SIGNALLED_PATIENCE_SECONDS if interruption(command_exit, ()) else None
    try:
        relay.tell(lambda: end_step(driver, holding, orders, command_exit, patience))
    except Interrupted:
        say(f"step {step} stays open until its statements have ended")
    except LockdError as error:
        if not exit_code and isinstance(error, LeaseLost):
            raise
        say(f"warning: the end of step {step} was not recorded: {error}")
    if servers := holding.findings.servers(UNKNOWN):
        say(f"warning: a statement may still be running on {servers}")
    return exit_code, relay.pressed_ctrl_c


def _own_transport() -> "Transport":
    from lockd_client.link.transport import Transport

    return Transport()


def _is_inside_run(credentials: dict[str, Any]) -> bool:
    """Return whether the run's own watchdog is among our ancestors.

    The run's variables do not prove that, since ssh or a pod's spec can carry them to another host.
    """
    if "LOCKD_RUN_ID" not in os.environ or str(credentials["token"]) != os.environ.get("LOCKD_TOKEN"):
        return False
    if sys.platform != "linux":
        return True
    return any(b"lockd_client/watchdog.py" in tree.read(pid, "cmdline") for pid in tree.ancestors())


def _start(relay: Relay, driver: Driver, credentials: dict[str, Any], orders: Orders) -> Reply:
    def request(**supervisor: object) -> dict[str, Any]:
        said = (
            None if orders.is_inside_run else {"id": orders.step_id, "reported": caller.now(), **supervisor}
        )
        return {**credentials, "step": orders.step, "request_id": caller.new_id(), "supervisor": said}

    start = partial(driver.call, "StartStep", request(programs=orders.programs))
    try:
        if not orders.is_inside_run:
            return start()
        # Inside a run this waits out an outage of lockd, and a signal must be able to end that wait.
        started: Reply = relay.unless_signalled(start, only=set(ENDING_SIGNALS) - set(orders.ok_signals))
        return started
    except (Unavailable, Interrupted):
        # lockd may still start the step, and an open step would keep its run from ending.
        with suppress(LockdError):
            driver.call("EndStep", request() | {"failed": True}, retry_seconds=0)
        raise
