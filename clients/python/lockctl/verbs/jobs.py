"""`lockctl job`: the settings of jobs."""

import sys
from typing import Any, BinaryIO

import click

from lockctl.output import print_json, print_table, say
from lockd_client import Client, Job, job_file
from lockd_shared import exits, options
from lockd_shared.columns import length, local_time
from lockd_shared.option_types import COUNT, DURATION, PERIOD, parse_pairs
from lockd_shared.options import flag, option

_prefix = option("--prefix", str, "Only the names that start with this.")


@click.group()
def job() -> None:
    """Set, list, apply and export the settings of jobs.

    \b
    Example:
      lockctl job set dw/partitions --limit 3
    """


@job.command("set")
@options.name
@option("--limit", COUNT, "How many runs may hold the name at once. Lowering it stops no one.")
@option("--max-duration", DURATION, "Overrun after this long, whatever the baseline. 0 removes it.")
@option("--expect-every", PERIOD, "Alert if this long passes with no success. 0 removes it.")
@option("--var K=V", str, "Give the next runs LOCKD_VAR_K.", "vars", multiple=True, callback=parse_pairs)
@option("--unset-var K", str, "Remove a variable.", "unset_vars", multiple=True)
@option(
    "--schedule CRON",
    str,
    "When it is meant to start, such as '0 2 * * 1-5'. Repeat it for several.",
    multiple=True,
)
@option("--within", DURATION, "It is missed if it has not succeeded this long after that.")
@option("--timezone ZONE", str, "That of the schedule, such as Asia/Seoul. The default is UTC.")
@option("--owner", str, "Who answers for it.")
@option("--runbook URL", str, "What to read when it goes wrong.")
@option("--notify RECEIVER", str, "Who gets its alerts. Repeat it for several.", multiple=True)
@options.remote("Whether its work goes on elsewhere when a run is cut short.")
@options.flag("--unset-remote", "Go by signs again, such as ssh or a warehouse's client.")
def set_job(name: str, schedule: tuple[str, ...], notify: tuple[str, ...], **settings: Any) -> None:
    """Change the settings that are given; an empty value, '', removes one. The change is audited.

    \b
    Example:
      lockctl job set dw/nightly --max-duration 2h --expect-every 25h --var HINT='PARALLEL(8)'
    """
    _print(Client().set_job(name, schedule=schedule or None, notify=notify or None, **settings))


@job.command()
@options.name
@options.as_json
def show(name: str, as_json: bool) -> None:
    """Show a job's settings.

    \b
    Example:
      lockctl job show dw/partitions
    """
    found = Client().job(name)
    if as_json:
        print_json(found)
    else:
        _print(found)


@job.command("list")
@_prefix
@options.as_json
def list_jobs(prefix: str | None, as_json: bool) -> None:
    """List the jobs that have settings.

    \b
    Example:
      lockctl job list --prefix dw/
    """
    jobs = Client().jobs(prefix=prefix)
    if as_json:
        print_json({"jobs": jobs})
    elif jobs:
        rows = (
            (each.name, each.owner or "", _expected(each), local_time(each.deadline_at), _last_success(each))
            for each in jobs
        )
        print_table(("NAME", "OWNER", "EXPECTED", "NEXT DEADLINE", "LAST SUCCESS"), rows)
    else:
        say(f"no job has settings under {prefix}" if prefix else "no job has settings")


@job.command()
@click.argument("file", type=click.File("rb"))
@flag("--dry-run", "Only show what differs, and exit 1 if anything does.")
@flag("--prune", "Delete the settings under the file's [prefixes] that it lacks.")
def apply(file: BinaryIO, dry_run: bool, prune: bool) -> None:
    """Give prefixes and jobs the settings in a TOML file: all of them, or none.

    \b
    Example:
      lockctl job apply jobs.toml --prune
    """
    applied = Client().apply_jobs(file.read(job_file.MOST_BYTES + 1), dry_run=dry_run, prune=prune)
    click.echo("\n".join([*applied.diff, applied.message]))
    if dry_run and applied.diff:
        sys.exit(exits.NO)


@job.command()
@_prefix
def export(prefix: str | None) -> None:
    """Print the settings as a file for `apply`, with secrets masked.

    \b
    Example:
      lockctl job export > jobs.toml
    """
    # TOML is UTF-8, whatever the locale.
    click.echo(Client().export_jobs(prefix=prefix).encode(), nl=False)


@job.command()
@options.name
def delete(name: str) -> None:
    """Remove a job's own settings. Its history stays, and the change is audited.

    \b
    Example:
      lockctl job delete dw/retired
    """
    click.echo(Client().delete_job(name))


def _expected(job: Job) -> str:
    parts = []
    if job.schedule:
        parts.append(f"{job.schedule} {job.timezone or 'UTC'}, within {length(job.within_seconds)}")
    if job.expect_every_seconds:
        parts.append(f"every {length(job.expect_every_seconds)}")
    return "; ".join(parts)


def _last_success(job: Job) -> str:
    return f"{local_time(job.last_success_at) or 'none'}{' (MISSED)' if job.missed else ''}"


def _print(job: Job) -> None:
    optional = {
        "schedule": job.schedule,
        "within": length(job.within_seconds),
        "timezone": job.timezone or (job.schedule and "UTC"),
        "next deadline": local_time(job.deadline_at),
        "owner": job.owner,
        "runbook": job.runbook,
        "notify": ", ".join(job.notify),
        "remote": None if job.remote is None else str(job.remote).lower(),
    }
    rows = {
        "name": job.name,
        "limit": job.limit,
        "max-duration": length(job.max_duration_seconds),
        "expect-every": length(job.expect_every_seconds),
        **{name: value for name, value in optional.items() if value},
        **{f"var {name}": value for name, value in job.vars.items()},
        "usually takes": length(job.expected_seconds) or "no baseline",
        "overruns after": length(job.overrun_after_seconds),
        "last success": _last_success(job),
    }
    print_table(("SETTING", "VALUE"), rows.items())
