"""`lockctl dbt`."""

import os
import tempfile
from pathlib import Path
from typing import Any

import click

from lockctl.dbt import claims, program, selection
from lockctl.dbt.steps import Reporter
from lockctl.output import say
from lockctl.verbs.run import run_options, run_under_lease
from lockctl.wrapping import Wrapping
from lockd_client import Client, InvalidInput
from lockd_client.link import observed
from lockd_shared.names import escaped, fold
from lockd_shared.option_types import VALUE, Parsed
from lockd_shared.options import flag, option

_TABLE_NAMES = "table/{table}"


@click.command(cls=Wrapping, context_settings={"default_map": {"stop_signal": "INT"}})
@flag(
    "--lock-models",
    "Also lock the tables that the selected models write and read. "
    "Builds with different selections can then run together, if their tables allow.",
)
@option(
    "--table-names",
    Parsed("template", claims.checked_template),
    "The name that --lock-models locks for each table. It must have {table}, and may have {schema} and "
    f"{{database}}.  [default: {_TABLE_NAMES}]",
)
@option("--dbt PROGRAM", VALUE, "Run this, not the dbt on PATH.", "dbt_program", default="dbt")
@run_options
def dbt(
    name: str, command: list[str], lock_models: bool, table_names: str | None, dbt_program: str, **given: Any
) -> None:
    """Run dbt under a lease, and record each model as a step.

    What follows `--` is dbt's arguments. dbt's output and exit code pass through.

    \b
    Example:
      lockctl dbt dbt/prod --lock-models --wait 1h -- build --select orders+
    """
    if not name.strip():
        # Once a selection has been appended to it, lockd would no longer see that it is empty.
        raise click.UsageError("The name is empty.")
    if command[0] == "dbt":
        raise click.UsageError("Give only dbt's arguments after `--`, as in `-- build`.")
    if table_names and not lock_models:
        raise click.UsageError("--table-names needs --lock-models.")
    with tempfile.TemporaryDirectory(prefix="lockctl-dbt-", ignore_cleanup_errors=True) as made:
        folder = Path(made)
        users_dbt = program.with_plugin(dbt_program, folder)
        is_observed = observed.is_wanted(given["observe"])
        if lock_models:
            try:
                name = _claim(name, command, users_dbt, folder, table_names or _TABLE_NAMES, given)
            except InvalidInput as trouble:
                if not is_observed:
                    raise
                say(f"warning: the observed job {name} claims no tables: {trouble.__cause__ or trouble}")
        if is_observed:
            # The plug-in may neither stop a model nor tag a statement.
            duties = ""
        elif lock_models:
            duties = "tag guard"
        else:
            duties = "tag"
        reporter = Reporter(folder, {**users_dbt.variables, "LOCKCTL_DBT_DUTIES": duties})
        run_under_lease(name, command=[*users_dbt.command, *command], companion=reporter, **given)


def _claim(
    name: str, command: list[str], dbt: program.DbtCommand, folder: Path, template: str, given: dict[str, Any]
) -> str:
    """Add the selection's tables to `given`, and return the run's name."""
    selected = selection.of(command)
    tables = claims.work_out(dbt, selected, folder, template)
    is_observed = observed.is_wanted(given["observe"])
    written, read = (set(), set()) if is_observed else _held_around()
    given["write"] += tuple(escaped(each) for each in tables.write if fold(each) not in written)
    given["read"] += tuple(escaped(each) for each in tables.read if fold(each) not in written | read)
    if selected.label:
        # Each selection is a job of its own, so that one's --once key cannot skip another.
        given["read"] += (escaped(name),)
        name = f"{name.strip()}/{selected.label}"
    if not is_observed:
        say(f"{name} claims tables: {len(tables.write):,} to write, {len(tables.read):,} to read")
    return name


def _held_around() -> tuple[set[str], set[str]]:
    """Return what the enclosing run writes and reads. It cannot end before dbt has, so they need no claim."""
    if observed.is_inside() or not (run_id := os.environ.get("LOCKD_RUN_ID", "")).isdecimal():
        return set(), set()
    run = Client().transport.call("GetRun", {"run_id": int(run_id)}).message.run
    if run.observed or run.state != "running" or str(run.token) != os.environ.get("LOCKD_TOKEN"):
        return set(), set()
    return set(map(fold, run.writes)), set(map(fold, run.reads))
