"""The verbs and options of `lockd`."""

import asyncio
import logging

import click
from platformdirs import user_state_path

from lockd import server
from lockd.api.address import Address, CannotListen
from lockd.store.database import DatabaseError, parse_url
from lockd_client.transport import DEFAULT_ADDRESS

database_option = click.option(
    "--db",
    envvar="LOCKD_DB",
    show_envvar=True,
    metavar="URL",
    default=lambda: str(user_state_path("lockd") / "lockd.db"),
    help="postgresql://..., sqlite:///... or a file. By default, lockd.db in your state directory.",
)


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="lockd")
def lockd() -> None:
    """The lock service for data teams. Jobs talk to it with lockctl."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%dT%H:%M:%S%z")
    logging.getLogger("lockd").setLevel(logging.INFO)


@lockd.command()
@database_option
@click.option(
    "--grpc",
    envvar="LOCKD_GRPC",
    show_envvar=True,
    metavar="HOST:PORT",
    default=DEFAULT_ADDRESS,
    show_default=True,
    help="Where to listen. Port 0 takes a free one.",
)
def serve(db: str, grpc: str) -> None:
    """Run the service until TERM or Ctrl-C. Leases outlive a restart.

    \b
    Example:
      lockd serve --db postgresql://lockd@localhost/lockd
    """
    try:
        asyncio.run(server.serve(parse_url(db), Address.resolve(grpc)))
    except (CannotListen, DatabaseError) as error:
        raise click.ClickException(str(error)) from None
