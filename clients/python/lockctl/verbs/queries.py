"""Verbs that look at the present."""

import sys
from typing import Any

import click

from lockctl.output import print_json, say
from lockd_client import Client
from lockd_shared import exits, options, status_view
from lockd_shared.columns import local_time
from lockd_shared.option_types import COUNT, TIME
from lockd_shared.options import option

_since = option(
    "--succeeded-since",
    TIME,
    "Ask whether any run has completed since this local time, or since this long ago.",
    "since",
)


@click.command()
@options.name
@options.success
@_since
@options.as_json
def check(name: str, as_json: bool, once_per: Any, **which: Any) -> None:
    """Exit 0 if a name is free, and 75 if not.

    This does not take the name, so another run may take it a moment later.

    With one of the --succeeded options, it asks instead whether the job has succeeded. It then exits 0 if
    so, and 1 if not.

    \b
    Example:
      lockctl check dw/nightly || echo "still loading"
    """
    which["this"] = once_per
    is_about_success = any(value is not None for value in which.values())
    found = Client().success(name, **which) if is_about_success else Client().check(name, verify_name=True)
    if as_json:
        print_json(found)
    else:
        click.echo(status_view.checked(name, found))
    if found.warning:
        say(found.warning)
    if not found:
        sys.exit(exits.NO if is_about_success else exits.BUSY)


@click.command()
@options.wait
@_since
def wait(names: tuple[str, ...], once: str | None, once_per: Any, since: Any, **terms: Any) -> None:
    """Wait until all the names are free, without taking them.

    With one of the --succeeded options, wait instead until all those jobs have succeeded.

    \b
    Example:
      lockctl wait dw/orders dw/customers --succeeded-this day --timeout 2h && ./refresh-reports.sh
    """
    Client().wait(
        names, succeeded=once, succeeded_this=once_per, succeeded_since=since, on_warning=say, **terms
    )


@click.command()
@options.name_or_prefix
@options.as_json
def status(name: str | None, prefix: str | None, as_json: bool) -> None:
    """Show what is running, what is waiting and what is paused.

    \b
    Example:
      lockctl status dw/nightly --json
    """
    found = Client().status(name, prefix=prefix)
    click.echo(status_view.as_json(found) if as_json else status_view.as_text(found))


@click.command()
@options.name_or_prefix
@option("--after NUMBER", COUNT, "Start after this event, rather than now. 0 is the beginning.")
@options.as_json
def watch(name: str | None, prefix: str | None, after: int | None, as_json: bool) -> None:
    """Print events as they happen. After an outage it resumes with no gap.

    \b
    Example:
      lockctl watch dw/nightly --json
    """
    events = Client().watch(
        name, prefix=prefix, after=after, on_outage=lambda outage: say(f"{outage}; still trying")
    )
    say(f"watching {name or 'every name'}{f' that starts with {prefix}' if prefix else ''}")
    for event in events:
        if as_json:
            print_json(event)
        else:
            run = f"  run {event.run_id}" if event.run_id else ""
            click.echo(f"{local_time(event.at)}  {event.kind:<14}  {event.name}{run}  {event.description}")
