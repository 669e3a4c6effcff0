"""Verbs for past runs: listing them, showing one, and archiving."""

import heapq
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import chain, islice
from pathlib import Path
from typing import Any

import click

from lockctl.output import print_json, say
from lockctl.progress import progress_bar
from lockctl.verbs.tables import work_table_row
from lockd_client import Client, Run, RunDetail, StepRecord, read_archive
from lockd_client.archive import write as write_archive
from lockd_client.core import calls
from lockd_client.errors import LockdError
from lockd_client.link.ahead import one_ahead
from lockd_shared import COUNTS, options, outstanding_view, steps_view, waits_view
from lockd_shared.columns import age, caller_of, length, local_time, table, table_of
from lockd_shared.names import app_name, fold
from lockd_shared.option_types import AGE, COUNT, FILE, TIME, CountRange
from lockd_shared.options import option
from lockd_shared.statuses import parse_statuses
from lockd_shared.wire import to_json

# A name may have any number of readers since its last write.
_MOST_SUCCESSES_SEARCHED = 1000
_RUNS_PRINTED_AT_A_TIME = 100


@click.command()
@options.name_or_prefix
@option("--claimed NAME", str, "Show only the runs that wrote or read this name, such as a table's.")
@option("--limit", CountRange(1, 1_000_000), "Show at most this many runs.", default=50)
@option(
    "--status R|C|F|A",
    str,
    "Show only running, complete, failed or aborted runs. Repeat it, or use commas.",
    multiple=True,
)
@option("--since", TIME, "Show only runs that started since this local time, or since this long ago.")
@option("--until", TIME, "Show only runs that started before this local time, or before this long ago.")
@option("--archive", FILE, "Read this archive instead of asking lockd.")
@options.as_json
def history(
    name: str | None, claimed: str | None, limit: int, archive: Path | None, as_json: bool, **filters: Any
) -> None:
    """Show runs, newest first.

    \b
    Example:
      lockctl history dw/nightly --status F,A --since 7d
      lockctl history --claimed table/sales
    """
    if archive and name and name.endswith(".gz") and Path(name).is_file():
        raise click.UsageError("--archive reads one file. To read several, join them first: cat *.gz > all")
    found = _newest(limit + 1, archive, name, claimed, filters)
    # A script that asks about a job must not be given other jobs' runs.
    if as_json:
        _print_as_they_come(found, limit)
        return
    rows = [_run_row(run, claimed) for run in found]
    if name and not (rows or claimed):
        rows = [_run_row(run, name) for run in _newest(limit + 1, archive, None, name, filters)]
        if rows:
            say(f"no run of a job named {name} matches, so these are the runs that wrote or read it")
            claimed = name
    click.echo(table_of(rows[:limit]) or "No runs.")
    if claimed:
        click.echo(f"\n{_last_write(claimed, archive)}")
    if len(rows) > limit:
        say(f"these are the newest {limit}; raise --limit or use --until for more")


@click.command()
@click.argument("run_id", metavar="RUN", type=COUNT)
@options.as_json
def show(run_id: int, as_json: bool) -> None:
    """Show one run in full.

    That includes its parameters, steps, work tables, events and error log. RUN is the run's number.

    \b
    Example:
      lockctl show 412
    """
    detail = Client().run(run_id)
    if as_json:
        print_json(detail.flat())
    else:
        _print_detail(detail)


@click.command()
@option("--older-than", AGE, "Move the runs that ended more than this long ago.", required=True)
@option("--to", FILE, "The file to write, as gzipped JSON Lines. It must not exist yet.", required=True)
def archive(older_than: float, to: Path) -> None:
    """Move old runs, with their steps and events, to a file. `history --archive` reads it.

    \b
    Example:
      lockctl archive --older-than 365d --to runs-2025.jsonl.gz
    """
    archived = write_archive(Client().transport, older_than, to, progress_bar)
    click.echo(
        f"Moved {archived.runs} runs to {to}." if archived.runs else "No run to move, so no file was written."
    )
    for feed in archived.held_back_by:
        say(
            f"some runs stay until {feed} has read their events. If it is gone: lockctl feeds --forget {feed}"
        )


def _print_as_they_come(found: Iterator[Run], limit: int) -> None:
    """Print `{"runs": [...], "more": false}`, without ever holding all the runs."""
    shown = islice(found, limit)

    def next_batch() -> str:
        """Return the next runs as a JSON list without its brackets, which is empty after the last."""
        return to_json(list(islice(shown, _RUNS_PRINTED_AT_A_TIME)))[1:-1]

    click.echo('{"runs": [' + next_batch(), nl=False)
    try:
        while batch := next_batch():
            click.echo(", " + batch, nl=False)
        click.echo(f'], "more": {to_json(next(found, None) is not None)}}}')
    except LockdError as error:
        error.add_note("The output is incomplete")
        raise


def _newest(
    most: int, archive: Path | None, name: str | None, claimed: str | None, filters: dict[str, Any]
) -> Iterator[Run]:
    if archive is None:
        transport = Client().transport
        asking = calls.history(transport.link, name, claimed=claimed, limit=most, **filters)
        return chain.from_iterable(one_ahead(transport.pages(asking)))
    matching = _matching(read_archive(archive), name, **filters)
    wanted = (run for run in matching if claimed is None or _claim(run, claimed))
    return _newest_once_each(wanted, most)


def _newest_once_each(runs: Iterator[Run], most: int) -> Iterator[Run]:
    """After an interrupted `archive`, two files have some of the same runs, and they may have been joined."""
    kept: dict[tuple[object, int], Run] = {}
    for run in runs:
        kept.setdefault((run.started_at, run.id), run)
        # So that memory follows the limit, and not the size of the archive.
        if len(kept) > 2 * most:
            kept = dict(heapq.nlargest(most, kept.items()))
    return (run for _, run in heapq.nlargest(most, kept.items()))


def _last_write(claimed: str, archive: Path | None) -> str:
    filters = {"prefix": None, "status": ("C",), "since": None, "until": None}
    successes = list(_newest(_MOST_SUCCESSES_SEARCHED, archive, None, claimed, filters))
    for run in successes:
        # A period that was only marked as done wrote nothing.
        if _claim(run, claimed) == "write" and (run.token or run.imported):
            return f"Last successful write: run {run.id} of {run.name}, at {local_time(run.ended_at)}."
    is_cut = len(successes) == _MOST_SUCCESSES_SEARCHED
    return f"No successful write{f' among the newest {len(successes)} successes' if is_cut else ''}."


def _claim(run: Run, name: str) -> str | None:
    key = fold(name.strip())
    if key in map(fold, (run.name, *run.writes)):
        return "write"
    return "read" if key in map(fold, run.reads) else None


def _matching(
    runs: Iterable[Run],
    name: str | None,
    prefix: str | None,
    status: Iterable[str],
    since: datetime | None,
    until: datetime | None,
) -> Iterable[Run]:
    """lockd is not asked about an archive, so what it would refuse is refused here."""
    if name is not None and prefix is not None:
        raise click.UsageError("give a name or a prefix, not both")
    try:
        letters = parse_statuses(status)
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    key = None if name is None else fold(name.strip())
    start = fold((prefix or "").strip())
    for run in runs:
        started = run.started_at or run.requested_at
        in_time = (since is None or started >= since) and (until is None or started < until)
        is_named = key in (None, fold(run.name)) and fold(run.name).startswith(start)
        if in_time and is_named and (not letters or run.status in letters):
            yield run


def _took(timed: Run) -> str | None:
    return age(timed.started_at, datetime.now(UTC) if timed.status == "R" else timed.ended_at)


def _run_row(run: Run, claimed: str | None = None) -> dict[str, object]:
    return {
        "RUN": run.id,
        "NAME": run.name,
        **({"CLAIM": _claim(run, claimed)} if claimed else {}),
        "STATUS": run.status,
        "STARTED": local_time(run.started_at),
        "TOOK": _took(run),
        "BY": caller_of(run),
        "DESCRIPTION": run.description,
    }


def _step_row(step: StepRecord) -> dict[str, object]:
    return {
        "STEP": step.name,
        "STATUS": step.status,
        "PASSES": f"{step.passes} ({step.failed_passes} failed)"
        if step.failed_passes
        else step.passes or None,
        "TOOK": length(steps_view.seconds(step, datetime.now(UTC))),
        "EXPECTED": length(step.expected_seconds),
        **{count.upper(): getattr(step, count) for count in COUNTS},
    }


def _facts(run: Run) -> dict[str, object]:
    return {
        "GUID": run.guid,
        "pid": run.pid,
        "attempt": run.attempt,
        "token": run.token,
        "observed": "yes, so it keeps nobody out" if run.observed else None,
        "once": run.once,
        "writes": ", ".join(run.writes) or None,
        "reads": ", ".join(run.reads) or None,
        "waits for": run.settling,
        "application name": run.token and app_name(run.token),
        **{
            f"connection {number}": outstanding_view.connection(each)
            for number, each in enumerate(run.connections, 1)
        },
        "expected": length(run.expected_seconds) or "no baseline",
        "limit": length(run.overrun_after_seconds),
        "overrun": "yes" if run.overrun else None,
        **{count: getattr(run, count) for count in COUNTS},
        **{f"param {name}": value for name, value in sorted(run.params.items())},
        **{f"var {name}": value for name, value in sorted(run.vars.items())},
    }


def _print_detail(detail: RunDetail) -> None:
    events = ((local_time(each.at), each.kind, each.description) for each in detail.events)
    parts = [
        table_of([_run_row(detail.run)]),
        table(("FACT", "VALUE"), (fact for fact in _facts(detail.run).items() if fact[1] is not None)),
        "\n".join(outstanding_view.lines(detail.run.outstanding)),
        "\n".join(waits_view.sentence(detail.run, wait) for wait in detail.run.waited_for),
        table_of(map(_step_row, detail.steps)),
        table_of(map(work_table_row, detail.tables)),
        table(("AT", "EVENT", "DESCRIPTION"), events) if detail.events else "",
    ]
    click.echo("\n\n".join(filter(None, parts)))
    for log in steps_view.failed_first(detail.logs):
        whose = f" of step {log.step}{', which failed' if log.failed else ''}" if log.step else ""
        click.echo(f"\nERROR LOG{whose}\n{log.text}", nl=not log.text.endswith("\n"))
