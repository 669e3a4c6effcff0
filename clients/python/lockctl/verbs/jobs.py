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
@option(
    "--max-duration",
    DURATION,
    "Alert if a run takes longer than this, however long the job usually takes. 0 removes it.",
)
@option("--expect-every", PERIOD, "Alert if this long passes with no success. 0 removes it.")
@option(
    "--var K=V",
    str,
    "Give later runs the environment variable LOCKD_VAR_K, set to V.",
    "vars",
    multiple=True,
    callback=parse_pairs,
)
@option("--unset-var K", str, "Remove a variable.", "unset_vars", multiple=True)
@option(
    "--schedule CRON",
    str,
    "When the job is meant to start, such as '0 2 * * 1-5'. Repeat it for several.",
    multiple=True,
)
@option("--within", DURATION, "Alert if the job has not succeeded this long after a scheduled start.")
@option("--timezone ZONE", str, "The schedule's time zone, such as Asia/Seoul. The default is UTC.")
@option("--owner", str, "The person or team that is responsible for the job.")
@option("--runbook URL", str, "A page that says what to do when the job goes wrong.")
@option(
    "--notify RECEIVER", str, "The receiver that gets the job's alerts. Repeat it for several.", multiple=True
)
@options.remote("Whether the job starts remote work, which goes on elsewhere if a run is killed.")
@options.flag("--unset-remote", "Let lockd guess that again, from signs such as ssh or a warehouse's client.")
def set_job(name: str, schedule: tuple[str, ...], notify: tuple[str, ...], **settings: Any) -> None:
    """Change a job's settings.

    Only the settings that you give change. An empty value, '', removes one. The change is audited.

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
@flag("--prune", "Also delete the settings that are not in the file, but only under its [prefixes].")
def apply(file: BinaryIO, dry_run: bool, prune: bool) -> None:
    """Apply the settings of jobs and prefixes from a TOML file.

    If any of them is wrong, nothing changes.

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
