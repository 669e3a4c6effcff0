"""`lockctl run`."""

from typing import Any

import click

from lockctl import options
from lockctl.wrapper import Wrapper
from lockd_client import Client


@click.command(cls=options.Wrapping)
@click.argument("name")
@click.option(
    "--ttl",
    type=options.DURATION,
    default="2m",
    show_default=True,
    help="How long the lease outlives silence.",
)
@click.option(
    "--on-expiry",
    type=options.Word("release", "hold"),
    default="release",
    show_default=True,
    help="Cut off from lockd, either stop the command and free the name, or run on and keep it.",
)
@click.option("--guid", help="Your id for this instance of the plan.  [default: a new one]")
@options.lease_terms
@click.option(
    "--leftovers",
    type=options.Word("wait", "stop"),
    default="wait",
    show_default=True,
    help="What to do with processes that outlive the command.",
)
@click.option(
    "--end-timeout",
    type=options.DURATION,
    default="10m",
    show_default=True,
    help="How long to keep trying to tell lockd that the command has ended.",
)
def run(name: str, command: list[str], leftovers: str, end_timeout: float, **terms: Any) -> None:
    """Run a command under a lease, so that it never runs twice at once.

    If the lease is lost, the command's whole process tree is stopped before the name can pass on.
    The command gets LOCKD_NAME, LOCKD_GUID, LOCKD_RUN_ID and LOCKD_TOKEN.

    \b
    Example:
      lockctl run dw/nightly --wait 30m --param DAY=2026-12-31 -- ./load.sh
    """
    wrapper = Wrapper(Client(), stop_leftovers=leftovers == "stop", end_timeout=end_timeout)
    wrapper.exit(wrapper.run(name, command, terms))
