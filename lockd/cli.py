"""The verbs and options of `lockd`."""

import logging
import os
import re
import signal
import sys
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import click
import uvloop
from platformdirs import user_state_path
from sqlalchemy import URL
from sqlalchemy.exc import DBAPIError

from lockd import log
from lockd.api import keys
from lockd.api.address import Address, CannotListen
from lockd.engine.committer import maintenance
from lockd.importing import command as importing
from lockd.importing.reading import Choices
from lockd.rules import bounds
from lockd.rules.errors import Invalid
from lockd.rules.leases import recovery
from lockd.rules.text import identifiers, notes
from lockd.settling.kinds import parse_coverage
from lockd.store.database import Database, DatabaseError, explain, parse_url
from lockd.store.write.writer import Writer
from lockd.warehouse import connecting, status_table
from lockd.warehouse_check import warehouse_verbs
from lockd.workers import receivers
from lockd.workers.alert_text import OPTIONAL
from lockd_shared import DEFAULT_ADDRESS, VERSION, repeats, zones
from lockd_shared.columns import table
from lockd_shared.option_types import DURATION, FILE, CountRange, Parsed, Verb, Word, parse_time

ZONE = Parsed("zone", zones.parse_zone)
# Their messages say all, so they get no traceback.
_FORESEEN = (CannotListen, DatabaseError, Invalid)


def option(
    flag: str, *names: str, parse: Callable[[Any], object] | None = None, **settings: Any
) -> Callable[[Verb], Verb]:
    """Declare an option, with its LOCKD_* variable."""
    settings["show_default"] = isinstance(settings.get("default"), str | int)
    if parse:
        settings["callback"] = lambda _context, _option, typed: None if typed is None else parse(typed)
    variable = "LOCKD_" + flag.removeprefix("--").replace("-", "_").upper()
    return click.option(flag, *names, envvar=variable, show_envvar=True, **settings)


def _require_file(url: URL) -> None:
    """SQLite would make an empty database out of a mistyped name."""
    if url.get_backend_name() == "sqlite" and not Path(url.database or "").is_file():
        raise Invalid(f"there is no file {url.database}")


def _alert_kinds(typed: tuple[str, ...]) -> list[str]:
    return [
        identifiers.choice("--alert-on value", word, OPTIONAL) for each in typed for word in each.split(",")
    ]


def _public_url(typed: str) -> str:
    if not re.fullmatch(r"(?i)https?://[^\s/?#@]+(/[^\s?#]*)?", typed.strip()):
        raise click.BadParameter("give a URL such as https://lockd.example.com, with no password or query")
    return typed.strip().rstrip("/")


database_option = option(
    "--db",
    parse=parse_url,
    metavar="URL",
    default=lambda: str(user_state_path("lockd") / "lockd.db"),
    help="Where lockd keeps its state: a postgresql:// or sqlite:/// URL, or the path of a SQLite file. "
    "By default, lockd.db in your state directory, such as ~/.local/state/lockd.",
)


class _ServerVerbs(repeats.Verbs):
    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except _FORESEEN as error:
            raise click.ClickException(str(error)) from None
        except DBAPIError as error:
            raise click.ClickException(explain(error)) from None


@click.group(
    cls=_ServerVerbs, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(VERSION)
def lockd() -> None:
    """The lock service for data teams. Jobs talk to it with lockctl."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%dT%H:%M:%S%z")
    logging.getLogger("lockd").setLevel(logging.INFO)


@lockd.command()
@database_option
@option(
    "--grpc",
    parse=Address.resolve,
    metavar="HOST:PORT",
    default=DEFAULT_ADDRESS,
    help="Where to serve gRPC, which lockctl and the Python client use. Port 0 takes a free one.",
)
@option(
    "--http",
    parse=Address.resolve,
    metavar="HOST:PORT",
    default="127.0.0.1:7421",
    help="Where to serve the dashboard and the HTTP API.",
)
@option("--keys", type=FILE, help="Require API keys, from this file. See `lockd keys`.")
@option("--tls-cert", type=FILE, help="Serve TLS on both ports, with this PEM certificate chain.")
@option("--tls-key", type=FILE, help="The certificate's private key.")
@option("--insecure-no-keys", is_flag=True, help="Let other hosts connect without API keys.")
@option("--insecure-no-tls", is_flag=True, help="Let other hosts connect without TLS.")
@option(
    "--allowed-host",
    multiple=True,
    metavar="NAME",
    help="Also answer HTTP requests that use this host name. Without API keys, lockd answers only "
    "those for localhost or an IP address. Repeat it for more.",
)
@option(
    "--alert",
    parse=receivers.parse,
    multiple=True,
    metavar="[RECEIVER=]URL",
    help="Send alerts to this URL, written as the Apprise library takes it, such as slack://... or "
    "mailto://... With RECEIVER=, it gets the alerts of the jobs whose `notify` setting has that name. "
    "Repeat it for more.",
)
@option(
    "--alert-on",
    parse=_alert_kinds,
    multiple=True,
    metavar="refused|complete",
    help="Also send an alert when a run is refused, or when one completes.",
)
@option(
    "--public-url",
    parse=_public_url,
    metavar="URL",
    help="Where people reach the dashboard, for the links in alerts. By default, the --http address.",
)
@option(
    "--warehouse",
    parse=lambda typed: list(map(parse_coverage, typed)),
    multiple=True,
    metavar="PREFIX=URL",
    help="Give lockd a login to the warehouse of the jobs whose names start with PREFIX. It then ends "
    "the statements that their failed runs leave there, so that a retry starts sooner. Repeat it for more.",
)
@option(
    "--redis",
    metavar="URL",
    help="Copy each name's state, and every event, to this Redis for other programs to read.",
)
@option(
    "--overrun-floor",
    type=DURATION,
    default=str(int(bounds.OVERRUN_FLOOR_SECONDS)),
    help="lockd alerts when a run takes much longer than its job usually does, but never before the run "
    "has taken this long.",
)
@option(
    "--failover-hold",
    type=DURATION,
    default="2m",
    help="Start no run for this long after lockd's PostgreSQL fails over, since it may have lost the "
    "latest leases. Give 0 only if its standby is synchronous.",
)
@option(
    "--status-db",
    parse=connecting.parse_url,
    metavar="URL",
    help="Keep a copy of the status table in this database, as the table WC_SYSTEM_STATUS_D.",
)
@option("--status-db-schema", help="The schema of that copy, if it is not the default one.")
@option(
    "--status-db-timezone",
    type=ZONE,
    help="The time zone of that copy. You must give it if the table has rows already. By default, UTC.",
)
@option(
    "--status-db-ids-below",
    type=CountRange(max=status_table.MIRRORED_IDS_BELOW),
    default=status_table.MIRRORED_IDS_BELOW,
    help="In that copy, a run's JOB_ID is this number minus the run's id. Lower it if those ids are taken.",
)
@option("--log-format", type=Word(*log.FORMATS), default="text", help="The format of the log on stderr.")
def serve(**options: Any) -> None:
    """Run the service until TERM or Ctrl-C. Leases outlive a restart.

    \b
    Example:
      lockd serve --db postgresql://lockd@localhost/lockd
    """
    # Not before now, since gRPC and the dashboard would nearly double the start of every other verb.
    from lockd import server

    server_log = log.Log(options["log_format"])
    logging.root.handlers = [server_log]
    try:
        uvloop.run(server.serve(server.ServeOptions(**options), server_log))
    except _FORESEEN as error:
        if options["log_format"] == "text":
            raise
        logging.getLogger("lockd").error("%s", error)
        sys.exit(1)
    finally:
        server_log.finish()
    # All is saved. A normal exit would wait for apprise's threads, which a frozen receiver can hold for ever.
    os._exit(0)


@lockd.command("import")
@option(
    "--from",
    "source",
    parse=importing.parse_source,
    required=True,
    metavar="URL_OR_CSV",
    help="The SQLAlchemy URL of the database that has your table, or a CSV file exported from it.",
)
@database_option
@option("--schema", help="The source table's schema, if it is not the default one.")
@option("--timezone", type=ZONE, help="The zone of the source's times. By default, this machine's.")
@option(
    "--dead-before",
    metavar="TIME",
    help="Import a row that still says R, for running, as failed if it started before this time or "
    "age, such as 2d. Other such rows are skipped.",
)
@click.option("--table", "table_name", help="The source table, if it is not WC_SYSTEM_STATUS_D.")
@click.option(
    "--column",
    multiple=True,
    metavar="OURS=THEIRS",
    help="Say what your table calls one of lockd's columns, such as JOB_NAME=PLAN. Repeat it for more.",
)
@click.option(
    "--status",
    multiple=True,
    metavar="THEIRS=OURS",
    help="Say whether one of your statuses means R, C, F or A, such as S=C. Repeat it for more.",
)
@click.option(
    "--date-format",
    metavar="FORMAT",
    help="The format of dates that are stored as text, such as DD/MM/YYYY or %d/%m/%Y.",
)
@click.option("--encoding", help="The file's encoding, if it has no byte-order mark. By default, UTF-8.")
@click.option(
    "--name-prefix",
    default="",
    help="Put this before each name, such as dw/, so that it matches the name that the job will lock.",
)
@click.option(
    "--dry-run", is_flag=True, help="Write nothing. Show the first rows, and what would be skipped."
)
def import_history(
    source: URL | Path, db: URL, timezone: ZoneInfo | None, dead_before: str | None, **options: Any
) -> None:
    """Copy your own status table into lockd's history.

    lockd then knows from the first day how long each job usually takes.

    It is safe beside a running server, and a second import adds only what is new.

    \b
    Example:
      lockd import --from status.csv --timezone Asia/Seoul --name-prefix dw/ --dry-run
    """
    if isinstance(source, URL):
        _require_file(source)
    choices = Choices(
        zone=timezone,
        dead_before=None if dead_before is None else parse_time(dead_before, timezone),
        statuses=importing.parse_statuses(options["status"]),
        date_format=options["date_format"],
        name_prefix=options["name_prefix"].strip(),
    )
    columns = importing.parse_columns(options["column"])
    with importing.open_source(
        source, options["schema"], options["table_name"], options["encoding"], columns
    ) as rows:
        try:
            is_whole = importing.run(rows, choices, None if options["dry_run"] else db)
        except KeyboardInterrupt:
            click.echo("Interrupted. It is safe to run this again, since no row is imported twice.", err=True)
            sys.exit(128 + signal.SIGINT)
    sys.exit(0 if is_whole else 1)


@lockd.command()
@database_option
@option(
    "--hold",
    type=DURATION,
    default="2m",
    help="Start no run for this long once lockd is up, since jobs that the backup does not know of "
    "may still be at work.",
)
@option(
    "--skip",
    type=CountRange(1000, 10**9),
    default=bounds.RESTORE_SKIP,
    help="How far to move the numbers. It must be more than the number of events since the backup.",
)
def recover(db: URL, hold: float, skip: int) -> None:
    """Make a restored backup safe to serve. Run it before starting lockd.

    It moves tokens, run ids, table numbers and event numbers past any that were given out after the backup.

    \b
    Example:
      lockd recover --db postgresql://lockd@localhost/lockd
    """
    _require_file(db)
    with closing(Database.open(db, must_exist=True)) as database, maintenance(Writer(database)) as tx:
        recovery.recover(tx, recovery.Loss("The database was restored from a backup", hold, skip))
        tx.counters.lineage = ""
    click.echo(f"{database.label} is ready. The next run is number {tx.counters.last_run_id + 1}.")


lockd.add_command(warehouse_verbs)


@lockd.group("keys")
def key_verbs() -> None:
    """Manage API keys. A running server follows changes to the file.

    \b
    Example:
      lockd keys add etl-agents --role runner --prefix dw/ --keys keys.jsonl
    """


keys_option = option("--keys", "path", type=FILE, required=True, help="The file of keys.")


@key_verbs.command("add")
@click.argument("label")
@click.option(
    "--role",
    type=Word("reader", "runner", "admin"),
    required=True,
    help="A reader can only look. A runner can also run jobs. An admin can also force-release, pause "
    "and change settings.",
)
@click.option("--prefix", multiple=True, help="Allow only names that start with this. Repeat it for more.")
@keys_option
def add_key(label: str, role: str, prefix: tuple[str, ...], path: Path) -> None:
    """Make a key and print it. Only its hash is stored, so it cannot be shown again.

    \b
    Example:
      lockd keys add etl-agents --role runner --prefix dw/ --prefix table/ --keys keys.jsonl
    """
    click.echo(keys.add(path, label, role, prefix))


@key_verbs.command("list")
@keys_option
def list_keys(path: Path) -> None:
    """List the keys, oldest first.

    \b
    Example:
      lockd keys list --keys keys.jsonl
    """
    rows = ((key.id, key.label, key.role, " ".join(key.prefixes) or "every name") for key in keys.read(path))
    click.echo(table(("ID", "LABEL", "ROLE", "PREFIXES"), rows))


@key_verbs.command("remove")
@click.argument("label_or_id")
@keys_option
def remove_keys(label_or_id: str, path: Path) -> None:
    """Revoke one key by its id, or all with a label.

    \b
    Example:
      lockd keys remove etl-agents --keys keys.jsonl
    """
    click.echo(f"Removed {notes.plural(keys.remove(path, label_or_id), 'key')}.", err=True)
