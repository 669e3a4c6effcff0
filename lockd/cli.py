"""The verbs and options of `lockd`."""

import asyncio
import logging
import os
import sys
from collections.abc import Callable
from contextlib import closing
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import click
from platformdirs import user_state_path
from sqlalchemy import URL
from sqlalchemy.exc import DBAPIError

from lockctl.options import DURATION, Verb, parse_time
from lockd import importing, server, status_table
from lockd.api.address import Address, CannotListen
from lockd.feeds.alert_text import OPTIONAL
from lockd.rules import limits, text
from lockd.rules.errors import Invalid
from lockd.store.database import Database, DatabaseError, explain, parse_url
from lockd_client.transport import DEFAULT_ADDRESS


def option(
    flag: str, *names: str, parse: Callable[[Any], object] | None = None, **settings: Any
) -> Callable[[Verb], Verb]:
    """Declare an option, with its LOCKD_* variable."""
    if parse:
        settings["callback"] = lambda _context, _option, typed: None if typed is None else parse(typed)
    variable = "LOCKD_" + flag.removeprefix("--").replace("-", "_").upper()
    return click.option(flag, *names, envvar=variable, show_envvar=True, **settings)


def parse_zone(typed: str) -> ZoneInfo:
    try:
        return ZoneInfo(typed.strip())
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise click.BadParameter(f"{typed!r} is not a time zone, such as UTC or Asia/Seoul") from None


def _alert_kinds(typed: tuple[str, ...]) -> list[str]:
    return [text.choice("--alert-on value", word, OPTIONAL) for each in typed for word in each.split(",")]


database_option = option(
    "--db",
    parse=parse_url,
    metavar="URL",
    default=lambda: str(user_state_path("lockd") / "lockd.db"),
    help="postgresql://..., sqlite:///... or a file. By default, lockd.db in your state directory.",
)


class _Verbs(click.Group):
    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except (CannotListen, DatabaseError, Invalid) as error:
            raise click.ClickException(str(error)) from None
        except DBAPIError as error:
            raise click.ClickException(explain(error)) from None


@click.group(cls=_Verbs, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="lockd")
def lockd() -> None:
    """The lock service for data teams. Jobs talk to it with lockctl."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%dT%H:%M:%S%z")
    logging.getLogger("lockd").setLevel(logging.INFO)
    # Its messages can quote a receiver's URL, secret and all.
    logging.getLogger("apprise").disabled = True


@lockd.command()
@database_option
@option(
    "--grpc",
    parse=Address.resolve,
    metavar="HOST:PORT",
    default=DEFAULT_ADDRESS,
    show_default=True,
    help="Where to listen. Port 0 takes a free one.",
)
@option("--alert", multiple=True, metavar="URL", help="Send alerts to this apprise URL. Repeat it for more.")
@option(
    "--alert-on", parse=_alert_kinds, multiple=True, metavar="refused|complete", help="Alert on these too."
)
@option("--redis", metavar="URL", help="Keep live state and a stream of events in this Redis.")
@option(
    "--overrun-floor",
    type=DURATION,
    default=str(int(limits.OVERRUN_FLOOR_SECONDS)),
    show_default=True,
    help="A baseline never gives a limit below this.",
)
def serve(**options: Any) -> None:
    """Run the service until TERM or Ctrl-C. Leases outlive a restart.

    \b
    Example:
      lockd serve --db postgresql://lockd@localhost/lockd
    """
    asyncio.run(server.serve(server.Options(**options)))
    # All is saved. A normal exit would wait for apprise's threads, which a frozen receiver can hold for ever.
    os._exit(0)


@lockd.command("import")
@option(
    "--from", "source", parse=status_table.parse_url, required=True, metavar="URL", help="A SQLAlchemy URL."
)
@database_option
@option("--schema", help="The source table's schema, if it is not the default one.")
@option(
    "--timezone",
    parse=parse_zone,
    metavar="ZONE",
    help="The zone of the source's times. By default, this machine's.",
)
@option(
    "--dead-before", metavar="TIME", help="Import R rows that started before this time or age, as failed."
)
def import_history(
    source: URL, db: URL, schema: str | None, timezone: ZoneInfo | None, dead_before: str | None
) -> None:
    """Copy an existing WC_SYSTEM_STATUS_D into the history, so that jobs have baselines from the first day.

    It is safe beside a running server, and a second import adds only what is new.

    \b
    Example:
      lockd import --from 'oracle+oracledb://etl:secret@db/?service_name=dw' --timezone Asia/Seoul
    """
    cutoff: datetime | None = None if dead_before is None else parse_time(dead_before, timezone)
    with (
        status_table.open_engine(source).connect() as connection,
        importing.source_rows(connection, schema) as (count, rows),
        closing(Database.open(db, as_server=False)) as database,
        click.progressbar(length=count, label="Importing", file=sys.stderr, show_pos=True) as progress,
    ):
        job = importing.Import(database, timezone, cutoff)
        for batch in rows.partitions(importing.BATCH_SIZE):
            job.take(batch)
            progress.update(len(batch))
    for row in job.maybe_alive:
        click.echo(f"Skipped {row}: it may still be running. If it is dead, use --dead-before.", err=True)
    for row in job.unreadable:
        click.echo(f"Skipped {row}.", err=True)
    click.echo(
        f"Imported {text.plural(job.added, 'run')} into {database.label}, "
        f"reading times as {timezone or 'local time'}. "
        f"{job.known} were there already, and {len(job.maybe_alive) + len(job.unreadable)} were skipped."
    )
    sys.exit(1 if job.unreadable else 0)
