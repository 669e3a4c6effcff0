"""Verbs for admins."""

import sys
from collections.abc import Sequence
from typing import Any

import click

from lockctl.output import print_json, print_table, say
from lockd_client import Busy, Client, Rival, Run
from lockd_shared import exits, options
from lockd_shared.option_types import DURATION
from lockd_shared.options import flag, option


@click.command("force-release")
@options.force_release
def force_release(name: str, **request: Any) -> None:
    """Take a lease from its holder, as when the lease is stale.

    If the holder is a `lockctl run` or a Python block that is still alive, lockd tells it to stop, and
    frees the name once it has stopped.

    lockd cannot stop any other holder. At most it can end the run's database sessions, if it has a login
    to the warehouse. So first make sure that the run's work has ended.

    A waiting retry starts as soon as the name is free. To check the old run's rows before that, first
    `lockctl pause` the name. docs/guard-a-job.md#free-a-stuck-lock has the steps.

    Given the id of a run that is waiting, this takes it out of the queue.

    \b
    Example:
      lockctl force-release dw/nightly --run 412 --reason "the agent crashed"
    """
    say(Client().force_release(name, **request).message)


_prefix = flag("--prefix", "NAME stands for every name that starts with it.")


@click.command()
@options.name
@_prefix
@option("--reason", str, "Why. Whoever is refused sees it.", required=True)
@option("--for", DURATION, "Resume by itself after this long.", "duration")
@option(
    "--wait [DURATION]",
    DURATION,
    "Return only when the running jobs have ended. If DURATION passes first, exit 75.",
    is_flag=False,
    flag_value="3650d",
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
@options.name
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


@click.command()
@option("--forget FEED", str, "Stop keeping events for a feed that is no longer configured.")
@options.as_json
def feeds(forget: str | None, as_json: bool) -> None:
    """Show how far behind each feed is, and why.

    A feed passes lockd's events on to one place, such as a receiver of alerts.

    \b
    Example:
      lockctl feeds
    """
    if forget is not None:
        say(Client().forget_feed(forget))
    elif as_json:
        print_json({"feeds": Client().feeds()})
    else:
        rows = ((feed.name, feed.unread, feed.trouble or "") for feed in Client().feeds())
        print_table(("FEED", "UNREAD EVENTS", "TROUBLE"), rows)


def _listed(runs: Sequence[Run | Rival]) -> str:
    return ", ".join(f"run {run.id} of {run.name}{' (stale)' if run.stale else ''}" for run in runs)
