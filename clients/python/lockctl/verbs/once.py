"""`lockctl once`: amending the record of once keys."""

import click

from lockctl.output import say
from lockd_client import Client
from lockd_shared import options
from lockd_shared.options import option

_key_and_reason = options.together(
    options.name,
    click.argument("key"),
    option("--reason", str, "Why, for the event log.", required=True),
)


@click.group()
def once() -> None:
    """Mark a once key as done, or clear it to allow another run.

    \b
    Example:
      lockctl once clear dw/nightly 2026-12-31 --reason "the source sent half a file"
    """


@once.command()
@_key_and_reason
def clear(name: str, key: str, reason: str) -> None:
    """Forget that the key has succeeded. The history stays, and the change is audited.

    \b
    Example:
      lockctl once clear dw/nightly 2026-12-31 --reason "the source sent half a file"
    """
    say(Client().clear_once(name, key, reason=reason).message)


@once.command()
@_key_and_reason
def mark(name: str, key: str, reason: str) -> None:
    """Record that the key's work is done, so that its runs are skipped. The change is audited.

    \b
    Example:
      lockctl once mark dw/nightly 2026-12-31 --reason "loaded by hand"
    """
    say(Client().mark_once(name, key, reason=reason).message)
