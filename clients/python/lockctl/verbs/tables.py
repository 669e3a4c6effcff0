"""Verbs for work-table names."""

import os
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import click

from lockctl.output import print_json, say
from lockctl.supervise.forwarding import Forwarded
from lockd_client import Client, WorkTable
from lockd_client.core import calls
from lockd_client.core.observing import link_for
from lockd_shared import options
from lockd_shared.columns import age, table_of
from lockd_shared.inherited import take_table_owner
from lockd_shared.names import dialect_name, fold
from lockd_shared.option_types import PERIOD
from lockd_shared.options import flag, option


@click.command()
@options.table
def table(**given: Any) -> None:
    """Print a unique name for a work table.

    A work table holds a load's intermediate rows, and TARGET is the table that is being loaded. No other
    run or --scope ever gets the same name, so parallel loads cannot collide.

    \b
    Example:
      flow=$(lockctl table W_SALES_F --session 909001 --scope prod)
    """
    run = take_table_owner(given, os.environ.get)
    driver = Forwarded.lenient()
    link = link_for(driver.link, run["name"], run["guid"]) if run else driver.link
    click.echo(driver.run(link.command("AllocateTable", **given | run))["table"])


@click.group(invoke_without_command=True)
@flag("--orphans", "List only orphans: the tables whose run has ended.")
@option("--older-than", PERIOD, "A table that belongs to no run becomes an orphan at this age.", default="1d")
@flag("--drop-sql", "Print statements that drop the orphans that are safe to drop.")
@flag("--all", "With --drop-sql, include orphans that may hold needed data.", "everything")
@option("--dialect", str, "List only the tables for this kind of warehouse, such as oracle.")
@option("--owner NAME", str, "List only the tables of this job, or of this --scope of `lockctl table`.")
@options.as_json
@click.pass_context
def tables(
    context: click.Context,
    orphans: bool,
    older_than: float,
    drop_sql: bool,
    everything: bool,
    dialect: str | None,
    owner: str | None,
    as_json: bool,
) -> None:
    """List the work tables that may still exist.

    These are the names that `lockctl table` has given out, until `lockctl tables release` records that they
    have been dropped. lockd itself never drops a table.

    \b
    Example:
      lockctl tables --orphans --drop-sql > drop.sql
    """
    if context.invoked_subcommand:
        return
    found = [
        each
        for each in Client().tables(orphans=orphans or drop_sql, older_than=older_than)
        if _matches(dialect and dialect_name(dialect), each.dialect)
        and _matches(owner, each.job or each.scope or "")
    ]
    if drop_sql:
        found = _droppable(found, everything)
    if as_json:
        print_json({"tables": found})
    elif drop_sql:
        for each in found:
            click.echo(each.drop_sql)
    elif found:
        click.echo(table_of(map(work_table_row, found)))
    else:
        click.echo("No orphans." if orphans else "No unreleased work tables.")


@tables.command()
@click.argument("table", nargs=-1, required=True)
def release(table: tuple[str, ...]) -> None:
    """Record that work tables have been dropped. Their names are still never reused.

    \b
    Example:
      lockctl tables release "$flow"
    """
    driver = Forwarded()
    say(driver.run(calls.release_tables(driver.link, *table)))


def work_table_row(table: WorkTable) -> dict[str, object]:
    return {
        "TABLE": table.name,
        "KIND": table.kind,
        "DIALECT": table.dialect,
        "OWNER": f"{table.job} (GUID {table.guid})" if table.job else table.scope and f"scope {table.scope}",
        "SESSION": table.session,
        "AGE": age(table.allocated_at, datetime.now(UTC)),
        "STATE": _state(table),
    }


def _matches(wanted: str | None, actual: str) -> bool:
    return wanted is None or fold(wanted.strip()) == fold(actual)


def _state(table: WorkTable) -> str:
    if not table.orphan:
        return "released" if table.released_at else "in use"
    return f"orphan, but {table.keep_reason}" if table.keep_reason else "orphan"


def _droppable(orphans: Sequence[WorkTable], everything: bool) -> list[WorkTable]:
    droppable = []
    for each in orphans:
        if each.drop_sql is None:
            say(f"left out the tag {each.name}: only your tool knows which tables it made with it")
        elif each.keep_reason and not everything:
            say(f"left out {each.name}: {each.keep_reason}. --all includes it")
        else:
            droppable.append(each)
    if len({each.dialect for each in droppable}) > 1:
        say("these statements are for more than one dialect; --dialect picks one")
    return droppable
