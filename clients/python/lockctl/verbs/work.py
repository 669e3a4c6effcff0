"""Verbs for the work inside a run: reports, and steps that wrap no command."""

import os
from typing import Any

import click

from lockctl.output import say
from lockctl.supervise.forwarding import Forwarded
from lockd_client.core import work
from lockd_client.core.inputs import key_text
from lockd_client.core.observing import link_for
from lockd_shared import options
from lockd_shared.inherited import or_variable, require_run


def _reach(given: dict[str, Any]) -> tuple[Forwarded, work.WorkOwner]:
    """This takes the options of `which_run` out of `given`."""
    run = require_run(given, os.environ.get)
    driver = Forwarded.lenient()
    link = link_for(driver.link, run["name"], run["guid"])
    return driver, work.WorkOwner(link, run | {"guid": key_text(run["guid"])})


@click.command("step-begin")
@options.step_begin
def step_begin(step: str, **run: Any) -> None:
    """Start timing a step, and leave it open until `step-end`.

    Use this for work that is not a command, and so cannot run under `lockctl step`.

    \b
    Example:
      lockctl step-begin s_sales --name dw/wf_sales --guid "$GUID"
    """
    driver, owner = _reach(run)
    driver.run(work.start_step(owner, step))


@click.command("step-end")
@options.step_end
def step_end(step: str, failed: bool, **run: Any) -> None:
    """End a step that `step-begin` started. The run goes on, even if the step failed.

    \b
    Example:
      lockctl step-end s_sales --name dw/wf_sales --guid "$GUID"
    """
    driver, owner = _reach(run)
    if warning := driver.run(work.call(owner, "EndStep", {"step": step, "failed": failed})).get("warning"):
        say(f"warning: {warning}")


@click.command()
@options.report
def report(**given: Any) -> None:
    """Add counts of rows to a run. Exit 65 if it has too many errors, or the error log cannot be read.

    \b
    Example:
      lockctl report --step load-facts --rows 120000 --error-log facts.bad --max-errors 10
    """
    given |= {"step": or_variable(given, "step", os.environ.get), "error_log": given["error_log"] or None}
    driver, owner = _reach(given)
    driver.run(work.report(owner, **given))
