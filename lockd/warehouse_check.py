"""`lockd warehouse check`: whether lockd can do its work in each warehouse."""

import sys

import click

from lockd.rules.errors import Invalid
from lockd.settling.kinds import open_place, parse_coverage
from lockd.settling.place import Trouble
from lockd.store.database import DatabaseError


@click.group("warehouse")
def warehouse_verbs() -> None:
    """Try lockd's logins to your warehouses.

    \b
    Example:
      lockd warehouse check --warehouse dw/=postgresql://lockd@pg1/dw
    """


# click's own complaint about an extra argument would repeat it, password and all.
@warehouse_verbs.command(context_settings={"allow_extra_args": True})
@click.option(
    "--warehouse",
    "warehouses",
    multiple=True,
    metavar="PREFIX=URL",
    envvar="LOCKD_WAREHOUSE",
    show_envvar=True,
    help="The same value that you give to `lockd serve --warehouse`. Repeat it for more.",
)
@click.pass_context
def check(context: click.Context, warehouses: tuple[str, ...]) -> None:
    """Connect to each warehouse, and print any grant that is missing. Exit 1 unless all are ready.

    It changes nothing, and needs no running server.

    \b
    Example:
      lockd warehouse check --warehouse dw/=postgresql://lockd@pg1/dw
    """
    if context.args:
        raise click.UsageError("put --warehouse before each PREFIX=URL, and quote it")
    if not warehouses:
        raise click.UsageError("give --warehouse PREFIX=URL, or set LOCKD_WAREHOUSE")
    readiness = [_check_one(number, typed) for number, typed in enumerate(warehouses, 1)]
    sys.exit(0 if all(readiness) else 1)


def _check_one(number: int, typed: str) -> bool:
    """Print how it stands, and return whether it is ready."""
    # Until it has been parsed, any part of the text may be a password.
    title = f"Warehouse {number}"
    try:
        option = parse_coverage(typed)
        title = option.prefix or "Every name"
        place = open_place(option.url)
        title += f" at {place.label}"
        grants = place.check()
    except (Invalid, DatabaseError, Trouble) as cause:
        click.echo(f"{title} is not ready: {cause}")
        return False
    if not grants:
        click.echo(f"{title} is ready.")
        return True
    click.echo(f"{title} is not ready: lockd can wait for work there, but needs these grants:")
    for grant in grants:
        # So that several can be pasted at once. Not every warehouse grants with a statement.
        click.echo(f"  {grant.removesuffix(';')};" if grant.startswith("GRANT ") else f"  {grant}")
    return False
