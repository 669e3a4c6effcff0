"""Verbs for the work inside a run: steps and reports."""

import os
import queue
from typing import Any

import click

from lockctl import job, options
from lockctl.output import say
from lockd_client import Client, LeaseLost, LockdError, Work

which_run = options.together(
    click.option("--name", help="The run's name.  [default: that of the enclosing `lockctl run`]"),
    click.option("--guid", help="The run's GUID."),
    click.option("--attempt", type=int, help="Act only if this attempt is the one running."),
    click.option("--token", type=int, help="Act only if the run has this token."),
)


def find_work(name: str | None, guid: str | None, attempt: int | None, token: int | None) -> Work | None:
    """Return the run that the options name, or else the enclosing one."""
    outer_name, outer_guid = os.environ.get("LOCKD_NAME") or None, os.environ.get("LOCKD_GUID") or None
    name, guid = outer_name if name is None else name, outer_guid if guid is None else guid
    if name is None and guid is None:
        return None
    if name is None or guid is None:
        raise click.UsageError("give both --name and --guid")
    outer_token = os.environ.get("LOCKD_TOKEN", "").strip()
    if token is None and (name, guid) == (outer_name, outer_guid) and outer_token.isdecimal():
        token = int(outer_token)
    return Client().work(name, guid=guid, attempt=attempt, token=token)


def _require_work(**run: Any) -> Work:
    if work := find_work(**run):
        return work
    raise click.UsageError("outside `lockctl run`, give --name and --guid")


@click.command(cls=options.Wrapping)
@click.argument("step")
@which_run
def step(step: str, command: list[str], **run: Any) -> None:
    """Run a command as a named, timed step of a run. Reports inside it count for the step.

    \b
    Example:
      lockctl step load-facts -- psql -f facts.sql
    """
    work = _require_work(**run)
    news: queue.SimpleQueue[tuple[Any, ...]] = queue.SimpleQueue()
    variables = work.start_step(step)
    child = job.prepare(news.put)
    exports = job.exports(
        variables, STEP=step, **{key.upper(): value for key, value in work.credentials.items()}
    )
    child.start(command, exports, grace_seconds=10, leftovers="leave")
    pressed_ctrl_c = False
    while (item := news.get())[0] != "done":
        if item[0] == "signal":
            pressed_ctrl_c |= item[1].from_keyboard
            child.send_signal(item[1])
    exit_code: int = item[1]
    try:
        work.end_step(step, failed=bool(exit_code), exit_code=exit_code)
    except LockdError as error:
        if not exit_code and isinstance(error, LeaseLost):
            raise
        say(f"warning: the end of step {step} was not recorded: {error}")
    job.exit_as(exit_code, pressed_ctrl_c)


@click.command()
@click.option(
    "--step", envvar="LOCKD_STEP", help="Count for this step too.  [default: the enclosing `lockctl step`]"
)
@click.option("--rows", type=int, help="Rows processed.")
@click.option("--inserted", type=int, help="Rows inserted.")
@click.option("--updated", type=int, help="Rows updated.")
@click.option("--deleted", type=int, help="Rows deleted.")
@click.option("--errors", type=int, help="Rows rejected.")
@options.error_checks
@which_run
def report(
    step: str | None,
    name: str | None,
    guid: str | None,
    attempt: int | None,
    token: int | None,
    **counts: Any,
) -> None:
    """Add counts to a run. Exit 65 if its errors are too many, or the error log cannot be read.

    \b
    Example:
      lockctl report --step load-facts --rows 120000 --error-log facts.bad --max-errors 10
    """
    _require_work(name=name, guid=guid, attempt=attempt, token=token).report(step=step, **counts)
