"""The verb that says what guarding the observed jobs would change."""

from datetime import datetime

import click

from lockctl.output import print_json
from lockd_client import Client
from lockd_shared import options, overlaps_view
from lockd_shared.option_types import TIME


@click.command()
@options.jobs_prefix
@options.option("--since", TIME, "Look only at what happened since this local time, or this long ago.")
@options.as_json
def overlaps(prefix: str | None, since: datetime | None, as_json: bool) -> None:
    """Show which observed jobs would have waited for each other.

    An observed job is one that runs with --observe, so that lockd records it but locks nothing. Those that
    would never have waited are listed as safe to guard.

    \b
    Example:
      lockctl overlaps --prefix dw/ --since 7d
    """
    report = Client().overlaps(prefix=prefix, since=since)
    if as_json:
        print_json(report)
    else:
        click.echo(overlaps_view.as_text(report, prefix))
