"""`lockctl run` and `lockctl step` for an observed job: they record the command, and end as it does."""

import os
from typing import TYPE_CHECKING, Any, NoReturn

from lockctl.supervise import process_tree, untouched
from lockctl.supervise.after_exit import step_exit_code
from lockctl.supervise.channel import Orders
from lockctl.supervise.command_log import CommandLog
from lockctl.supervise.run_ender import RunEnder
from lockd_client.core.observing import UNRECORDED, is_observing
from lockd_client.core.request import Terms
from lockd_client.link import caller, exports, observed
from lockd_client.link.observation import Observation
from lockd_client.link.transport import Transport

if TYPE_CHECKING:
    from lockctl.supervise.wrapper import Companion
    from lockd_client import Work


def run(
    transport: Transport,
    name: str,
    guid: str | None,
    command: list[str],
    terms: Terms,
    log: CommandLog,
    companion: "Companion | None",
    given: dict[str, Any],
) -> NoReturn:
    observation = Observation(transport)
    holding = transport.run(observation.start(name, guid, terms))
    run = holding.run
    variables = log.variables | exports.of_observed_run(
        holding.grant.message.vars, run.token, NAME=run.name, GUID=run.guid, RUN_ID=run.id
    )
    log.note_state()
    untouched.hold_signals()
    if companion:
        variables |= companion.start(observation.transport, holding)
    command_exit = untouched.run(command, process_tree.environment(variables))
    if companion:
        companion.finish()
    orders = _orders(given)._replace(log=log.packed())
    ender = RunEnder(transport, holding, orders, command_exit, False, None)
    transport.run(observation.end(ender.telling(observation.patience)))
    untouched.exit_as(command_exit)


def step_if_observed(run: dict[str, Any], **given: Any) -> None:
    """If the run is observed, run the step and exit. If it is guarded, return."""
    # Not at the top, since `run` has no use for the library.
    from lockd_client import Client

    work = Client().work(**run)
    if work.transport.run(is_observing(work.transport.link)):
        _step(work, **given)


def _step(work: "Work", step: str, command: list[str], **given: Any) -> NoReturn:
    request = {**work.credentials, "step": step, "request_id": caller.new_id()}
    started = work.transport.call("StartStep", request)
    run, variables = started.message.run, {"LOCKD_STEP": step}
    if not (observed.is_inside() and str(work.credentials["token"]) == os.environ["LOCKD_TOKEN"]):
        # In a plan, no enclosing process has set the run's variables or sends its heartbeats.
        variables |= exports.of_observed_run(
            started.message.vars, run.token, NAME=run.name, GUID=run.guid, ATTEMPT=work.credentials["attempt"]
        )
        Observation(Transport.lenient()).hold(started)
    untouched.hold_signals()
    command_exit = untouched.run(command, process_tree.inherited_environment() | variables)
    if run.token != UNRECORDED:
        failed = bool(step_exit_code(command_exit, _orders(given)))
        work.end_step(step, failed=failed, exit_code=command_exit.exit_code)
    untouched.exit_as(command_exit)


def _orders(given: dict[str, Any]) -> Orders:
    """Return orders that say only what counts as success. An observed command has no watchdog."""
    return Orders(
        policy=(),
        stop_signal=0,
        ok_signals=given.get("ok_signals", ()),
        ok_exits=given.get("ok_exits", ()),
        ignored_ports=[],
        database_ports=[],
        grant=b"",
    )
