"""The names that `--lock-models` claims."""

import json
import os
import subprocess
from pathlib import Path
from typing import NamedTuple

from lockctl.dbt.program import DbtCommand
from lockctl.dbt.selection import Selection
from lockd_client.errors import InvalidInput

_LINES_OF_ERROR = 20


class Claims(NamedTuple):
    write: list[str]
    read: list[str]


def checked_template(template: str) -> str:
    try:
        if _name(template, "d", "s", "one") != _name(template, "d", "s", "other"):
            return template
    except (LookupError, ValueError, AttributeError, TypeError):
        pass
    raise ValueError("it must have {table}, and may have {schema} and {database}")


def named(touched: dict[str, list[list[str]]], template: str) -> Claims:
    write, read = ({_name(template, *relation) for relation in touched[use]} for use in ("written", "read"))
    return Claims(sorted(write), sorted(read - write))


def work_out(program: DbtCommand, selection: Selection, folder: Path, template: str) -> Claims:
    """Ask `dbt ls` which tables the selection touches.

    Its answer stays in `folder`, so that the plug-in can later stop the build from touching any others.
    """
    stores_failures = selection.stores_failures or _stores_failures_by_variable()
    variables = {
        **program.variables,
        "LOCKCTL_DBT_LISTED_KINDS": selection.kinds,
        "LOCKCTL_DBT_STORES_FAILURES": "1" if stores_failures else "",
        # The run may yet be refused, and must then leave the holder's artifacts alone.
        "DBT_WRITE_JSON": "false",
    }
    try:
        listed = subprocess.run(
            [*program.command, *selection.ls_arguments],
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
    except OSError as error:
        raise _unknown(f"cannot run {program.command[-1]}: {error.strerror}")  # noqa: B904
    if listed.returncode:
        ending = "\n".join(listed.stdout.splitlines()[-_LINES_OF_ERROR:])
        raise _unknown(f"`dbt ls` exited {listed.returncode}:\n{ending}")
    if not (answer := folder / "touched.json").exists():
        raise _unknown("dbt did not load lockctl's plug-in, which needs dbt Core 1.8 or newer on this host")
    return named(json.loads(answer.read_text()), template)


def _name(template: str, database: str, schema: str, table: str) -> str:
    return template.format(database=database, schema=schema, table=table).lower()


def _stores_failures_by_variable() -> bool:
    typed = os.environ.get("DBT_ENGINE_STORE_FAILURES") or os.environ.get("DBT_STORE_FAILURES", "")
    return typed.strip().lower() in ("1", "true", "t", "yes", "y", "on")


def _unknown(why: str) -> InvalidInput:
    error = InvalidInput(f"dbt was not run, since its selection cannot be worked out: {why}")
    # An observed job runs dbt anyway, so its warning gives only the cause.
    error.__cause__ = InvalidInput(why)
    return error
