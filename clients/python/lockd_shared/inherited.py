"""What both command lines take from the caller's variables when an option is left out."""

from collections.abc import Callable
from typing import Any

import click

Given = dict[str, Any]
Variables = Callable[[str], str | None]


def or_variable(given: Given, field: str, variable: Variables) -> str | None:
    typed: str | None = given[field]
    if typed is not None:
        return typed
    return variable(f"LOCKD_{field.upper()}") or None


def take_run(given: Given, variable: Variables) -> Given:
    """Remove the options that name a run from `given`. Return that run, or the enclosing one, or {}."""
    run = {field: given.pop(field) for field in ("name", "guid", "attempt", "token")}
    name, guid = or_variable(run, "name", variable), or_variable(run, "guid", variable)
    if name is None and guid is None:
        return {}
    if not (name and guid):
        raise click.UsageError("give both --name and --guid")
    is_enclosing = (name, guid) == (variable("LOCKD_NAME"), variable("LOCKD_GUID"))
    token = (variable("LOCKD_TOKEN") or "").strip()
    if run["token"] is None and is_enclosing and token.isdecimal():
        # It is cut because int() raises on thousands of digits.
        run["token"] = int(token[:100])
    return run | {"name": name, "guid": guid}


def require_run(given: Given, variable: Variables) -> Given:
    if not (run := take_run(given, variable)):
        raise click.UsageError("this is not inside `lockctl run`, so say which run with --name and --guid")
    return run


def take_table_owner(given: Given, variable: Variables) -> Given:
    """As `take_run`. It also fills in the dialect in `given`, and the scope if there is no run."""
    given |= {field: or_variable(given, field, variable) for field in ("scope", "dialect")}
    if run := take_run(given, variable):
        del given["scope"]
    return run
