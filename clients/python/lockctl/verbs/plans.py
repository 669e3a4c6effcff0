"""Verbs for a plan whose steps are separate processes, with nothing to pass on but the GUID."""

import signal
import sys
from typing import Any

import click

from lockctl.output import say
from lockd_client import Client, Ending, LeaseLost
from lockd_shared import options


@click.command()
@options.acquire
def acquire(name: str, **terms: Any) -> None:
    """Take or renew a plan's lease, and print its token.

    A plan is a job made of separate programs, which all pass the same GUID. Any of them may repeat this.
    End the run with `complete` or `fail`. For a job that is one command, use `run` instead.

    \b
    Example:
      lockctl acquire dw/nightly --guid "$BATCH_GUID" --wait 10m
    """
    # Unwinding is what takes the request out of the queue.
    signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))
    click.echo(Client().acquire(name, on_wait=say, **terms).token)


@click.command()
@options.own_run
def heartbeat(name: str, **run: Any) -> None:
    """Renew a plan's lease. Exit 76 if it is lost.

    \b
    Example:
      lockctl heartbeat dw/nightly --guid "$BATCH_GUID"
    """
    if reason := Client().heartbeat(name, **run).stop_reason:
        raise LeaseLost(reason)


@click.command()
@options.own_run
def complete(name: str, **run: Any) -> None:
    """End a plan's run as Complete. Exit 76 unless it is running or already complete.

    \b
    Example:
      lockctl complete dw/nightly --guid "$BATCH_GUID"
    """
    _show(Client().complete(name, **run))


@click.command()
@options.fail
def fail(name: str, **run: Any) -> None:
    """End a plan's run as Failed.

    If the run was refused, has already ended or is unknown, this changes nothing and exits 0.

    \b
    Example:
      lockctl fail dw/nightly --guid "$BATCH_GUID" --reason "step 4 failed"
    """
    _show(Client().fail(name, **run))


@click.command()
def deliver() -> None:
    """Tell lockd about runs that ended while it was out of reach.

    Such a run's ending is kept on its own host. This sends those of the current user, as the start of every
    new run also does.

    \b
    Example:
      @reboot lockctl deliver
    """
    for message in Client().deliver():
        say(message)


def _show(ending: Ending) -> None:
    # There is none if an observed plan has been warned instead.
    if ending.message:
        say(ending.message)
