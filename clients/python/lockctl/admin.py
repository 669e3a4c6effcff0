"""Verbs for admins."""

from typing import Any

import click

from lockctl.output import say
from lockd_client import Client


@click.command("force-release")
@click.argument("name")
@click.option("--run", "run_id", type=int, required=True, help="The run's id, as `status` shows it.")
@click.option("--reason", required=True, help="Why. It is recorded with your name.")
@click.option("--now", is_flag=True, help="Do not wait for a live holder to stop.")
def force_release(name: str, **request: Any) -> None:
    """Take a lease from its holder.

    A `run` or a Python block that still heartbeats is told to stop, and the name passes on once it has.
    Any other run is ended at once, so first make sure that its work is dead.

    \b
    Example:
      lockctl force-release dw/nightly --run 412 --reason "the agent crashed"
    """
    say(Client().force_release(name, **request).message)
