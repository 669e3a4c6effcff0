"""Verbs for admins."""

import sys
from collections.abc import Sequence
from typing import Any

import click

from lockctl import exits, options
from lockctl.output import say
from lockd_client import Busy, Client, Run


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


_prefix = click.option("--prefix", is_flag=True, help="NAME stands for every name that starts with it.")


@click.command()
@click.argument("name")
@_prefix
@click.option("--reason", required=True, help="Why. Whoever is refused sees it.")
@click.option("--for", "duration", type=options.DURATION, help="Resume by itself after this long.")
@click.option(
    "--wait",
    type=options.DURATION,
    is_flag=False,
    flag_value="3650d",
    metavar="[DURATION]",
    help="Return only when the running jobs have ended. With a duration, exit 75 after it.",
)
def pause(name: str, prefix: bool, wait: float | None, **request: Any) -> None:
    """Let no new run start on a name. Running jobs go on.

    \b
    Example:
      lockctl pause dw/ --prefix --reason "index rebuild" --for 2h --wait
    """
    client = Client()
    say(client.pause(name, prefix=prefix, **request).message)
    if running := client.drain(name, prefix=prefix, timeout=0):
        say(f"{'still running' if wait is None else 'waiting for'}: {_listed(running)}")
    if running and wait is not None and (running := client.drain(name, prefix=prefix, timeout=wait)):
        raise Busy(f"paused, but still running: {_listed(running)}")


@click.command()
@click.argument("name")
@_prefix
def resume(name: str, prefix: bool) -> None:
    """Lift a pause. Exit 75 if another one still covers the name.

    \b
    Example:
      lockctl resume dw/ --prefix
    """
    resumed = Client().resume(name, prefix=prefix)
    say(resumed.message)
    sys.exit(exits.BUSY if resumed.pauses else 0)


def _listed(runs: Sequence[Run]) -> str:
    return ", ".join(f"run {run.id} of {run.name}{' (stale)' * run.stale}" for run in runs)
