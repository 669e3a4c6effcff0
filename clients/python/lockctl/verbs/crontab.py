"""`lockctl crontab`."""

import os
import stat
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import click

from lockctl.crontab import jobs_file, reading
from lockctl.crontab.conversion import Conversion
from lockctl.output import say
from lockd_shared.option_types import FILE, Parsed
from lockd_shared.options import option
from lockd_shared.zones import parse_zone

# Leaves room within a name for the part that comes from the command.
_MOST_PREFIX_CHARACTERS = 150


def _prefix(typed: str) -> str:
    prefix = typed.strip()
    if not prefix or len(prefix) > _MOST_PREFIX_CHARACTERS:
        raise ValueError(f"give 1 to {_MOST_PREFIX_CHARACTERS} characters, such as dw/")
    if not prefix.isprintable() or prefix.startswith("-") or set(prefix) & set("%\\'"):
        raise ValueError("it cannot start with -, or have a %, a \\, a ' or a control character")
    return f"{prefix}/" if prefix[-1].isalnum() else prefix


@click.command()
@click.argument("file", type=click.File("rb"))
@option("--prefix PREFIX", Parsed("text", _prefix), "What each job's name starts with.", required=True)
@option("--jobs FILE", FILE, "Write the jobs' schedules to this file, for `lockctl job apply`.")
@option(
    "--timezone ZONE",
    Parsed("zone", lambda typed: parse_zone(typed).key),
    "The time zone of schedules that have no CRON_TZ.  [default: this host's]",
)
@click.option(
    "--system/--no-system",
    default=None,
    help="Whether each line names a user, as in /etc/cron.d.  [default: worked out from the file]",
)
def crontab(
    file: BinaryIO, prefix: str, jobs: Path | None, timezone: str | None, system: bool | None
) -> None:
    """Print a copy of a crontab in which lockd records every job.

    Each job is wrapped in `lockctl run --observe`, which never delays or stops it. Nothing is installed.

    Run it on the host whose crontab it is, with LOCKD_ADDR set. A FILE of - is standard input.

    \b
    Example:
      crontab -l | lockctl crontab - --prefix dw/ --jobs jobs.toml > crontab.observed
    """
    lines = reading.lines_of(file.read())
    is_system = reading.has_users(Path(file.name), lines) if system is None else system
    conversion = Conversion(prefix, _lockctl(), _connection())
    converted = conversion.convert(lines, reading.entries(lines, is_system))
    for note in (*conversion.notes, *_cautions(conversion.wrapped, has_schedules=bool(jobs))):
        say(note)
    if not conversion.jobs and not conversion.notes:
        say("the crontab has no job to wrap")
    if jobs:
        jobs_file.write(jobs, jobs_file.text(conversion.jobs, timezone, say))
    click.echo("".join(f"{line}\n" for line in converted).encode(errors="surrogateescape"), nl=False)


def _lockctl() -> list[str]:
    """By its full path, since cron's PATH is short and a longer one could change what the jobs run."""
    program = Path(sys.argv[0]).absolute()
    return [sys.executable, "-P", "-m", "lockctl"] if program.suffix == ".py" else [str(program)]


def _connection() -> dict[str, str]:
    """The key itself is left out, since cron puts each command in its log and in its mail."""
    names = ("LOCKD_ADDR", "LOCKD_TLS", "LOCKD_CA_FILE", "LOCKD_API_KEY_FILE")
    found = {name: value for name in names if (value := os.environ.get(name, "").strip())}
    return {name: str(Path(value).absolute()) if "FILE" in name else value for name, value in found.items()}


def _cautions(wrapped: Sequence[reading.CronEntry], has_schedules: bool) -> Iterator[str]:
    variables = {name for entry in wrapped for name in entry.variables}
    known = variables | _connection().keys()
    if wrapped and "LOCKD_ADDR" not in known:
        yield "LOCKD_ADDR is not set, so the jobs will look for lockd on their own host"
    if wrapped and os.environ.get("LOCKD_API_KEY") and not known & {"LOCKD_API_KEY", "LOCKD_API_KEY_FILE"}:
        yield "LOCKD_API_KEY is not copied. Set LOCKD_API_KEY_FILE in the crontab, or no run will be recorded"
    if "BASH_ENV" in variables:
        yield "bash will read BASH_ENV twice for each job. Make sure that this does no harm"
    if has_schedules and "CRON_TZ" in variables:
        yield "the jobs file follows CRON_TZ. If your cron ignores that, as Debian's does, correct `timezone`"
    users = sorted({entry.user for entry in wrapped} - {"", "root"})
    if users and (private := _private_part()):
        yield f"other users may not be able to use {private}. Check that {', '.join(users)} can run lockctl"


def _private_part() -> Path | None:
    programs = (Path(each).resolve() for each in (_lockctl()[0], sys.executable))
    parts = (part for program in programs for part in (program, *program.parents))
    return next((part for part in parts if not part.stat().st_mode & stat.S_IXOTH), None)
