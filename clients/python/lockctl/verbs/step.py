"""`lockctl step`."""

import os
import queue
from typing import Any

import click

from lockctl.supervise import process_tree
from lockctl.wrapping import Wrapping, ignore_port
from lockd_client.core.inputs import key_text
from lockd_client.link import observed
from lockd_shared import options
from lockd_shared.inherited import require_run


@click.command(cls=Wrapping)
@click.argument("step")
@options.command_ending
@ignore_port
@options.which_run
def step(**given: Any) -> None:
    """Run a command as a named, timed step of a run.

    Use it inside `lockctl run`, or give a plan's --name and --guid. If the command calls `lockctl report`,
    the counts go to this step.

    \b
    Example:
      lockctl step load-facts -- psql -f facts.sql
    """
    run = require_run(given, os.environ.get)
    run["guid"] = key_text(run["guid"])
    if observed.may_be(run["name"], run["guid"]):
        from lockctl.supervise import observer

        observer.step_if_observed(run, **given)
    news: queue.SimpleQueue[tuple[Any, ...]] = queue.SimpleQueue()
    job = process_tree.prepare(news.put)
    # Only now, so that the watchdog starts while these load.
    from lockctl.supervise.relay import Relay
    from lockctl.supervise.step import run_step

    process_tree.exit_as(*run_step(Relay(job, news), run, **given))
