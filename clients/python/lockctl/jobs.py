"""`lockctl job`: a name's settings."""

from typing import Any

import click

from lockctl import options
from lockctl.output import print_json, print_table
from lockd_client import Client, Job


@click.group()
def job() -> None:
    """Set or show a job's settings.

    \b
    Example:
      lockctl job set dw/partitions --limit 3
    """


@job.command("set")
@click.argument("name")
@click.option("--limit", type=int, help="How many runs may hold the name at once. Lowering it stops no one.")
def set_job(name: str, **settings: Any) -> None:
    """Change the settings that are given. The change is audited.

    \b
    Example:
      lockctl job set dw/partitions --limit 3
    """
    _print(Client().set_job(name, **settings))


@job.command()
@click.argument("name")
@options.as_json
def show(name: str, as_json: bool) -> None:
    """Show a job's settings.

    \b
    Example:
      lockctl job show dw/partitions
    """
    (print_json if as_json else _print)(Client().job(name))


def _print(job: Job) -> None:
    print_table(("SETTING", "VALUE"), [("name", job.name), ("limit", job.limit)])
