"""Results go to stdout, as tables or JSON. Everything else goes to stderr."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

import click

from lockd_shared.columns import table


def say(message: str) -> None:
    # A closed terminal must not stop `run` from looking after its job.
    with suppress(OSError):
        click.echo(f"lockctl: {message}", err=True)


def print_json(value: object) -> None:
    # Not before now, so that `run` and `step` start their watchdog before protobuf loads.
    from lockd_shared.wire import to_json

    click.echo(to_json(value))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    click.echo(table(headings, rows))
