"""Verbs that only look."""

import sys
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import islice
from typing import Any

import click

from lockctl import exits, options
from lockctl.output import age, local_time, print_json, print_table, say
from lockd_client import Client, Run, Status, Waiter

_LONGEST_HISTORY = 1_000_000


@click.command()
@click.argument("name")
@click.option(
    "--succeeded", metavar="KEY", help="Instead, exit 0 if a run with this --once key has completed, else 1."
)
def check(name: str, succeeded: str | None) -> None:
    """Exit 0 if a name is free, and 75 if not. It reserves nothing.

    \b
    Example:
      lockctl check dw/nightly || echo "still loading"
    """
    if succeeded is not None:
        done = Client().succeeded(name, succeeded)
        click.echo(f"{name.strip()} has {'' if done else 'not '}succeeded for {succeeded.strip()}")
        sys.exit(0 if done else 1)
    availability = Client().check(name)
    click.echo(availability.message)
    sys.exit(0 if availability.free else exits.BUSY)


@click.command()
@click.argument("name")
@click.option("--timeout", type=options.DURATION, help="Exit 75 after this long.")
@click.option(
    "--succeeded", metavar="KEY", help="Instead, wait until a run with this --once key has completed."
)
def wait(name: str, timeout: float | None, succeeded: str | None) -> None:
    """Wait until a name is free, without taking it.

    \b
    Example:
      lockctl wait dw/nightly --timeout 2h && ./refresh-reports.sh
    """
    Client().wait(name, timeout=timeout, succeeded=succeeded)


@click.command()
@click.argument("name", required=False)
@options.as_json
def status(name: str | None, as_json: bool) -> None:
    """Show what is running, what is waiting and what is paused.

    \b
    Example:
      lockctl status dw/nightly --json
    """
    found = Client().status(name)
    if as_json:
        print_json({**vars(found), "waiters": [_flat(waiter) for waiter in found.waiters]})
        return
    if found.runs:
        _print_running(found)
    else:
        click.echo("Nothing is running.")
    if found.waiters:
        click.echo()
        _print_waiters(found)
    if found.pauses:
        click.echo()
        _print_pauses(found)


def _split_commas(_context: click.Context, _option: click.Parameter, typed: tuple[str, ...]) -> list[str]:
    return [word for each in typed for word in each.split(",")]


@click.command()
@click.argument("name", required=False)
@click.option(
    "--limit",
    type=click.IntRange(1, _LONGEST_HISTORY),
    default=50,
    show_default=True,
    help="Most runs to show.",
)
@click.option(
    "--status",
    multiple=True,
    callback=_split_commas,
    metavar="R|C|F|A",
    help="Keep only running, complete, failed or aborted runs. Repeat it, or use commas.",
)
@click.option(
    "--since", type=options.TIME, help="Keep runs that started at or after this local time, or this long ago."
)
@click.option("--until", type=options.TIME, help="Keep runs that started before it.")
@options.as_json
def history(name: str | None, limit: int, as_json: bool, **filters: Any) -> None:
    """Show runs, newest first.

    \b
    Example:
      lockctl history dw/nightly --status F,A --since 7d
    """
    found = Client().history(name, limit=limit + 1, **filters)
    runs = list(islice(found, limit))
    more = next(found, None) is not None
    if as_json:
        print_json({"runs": runs, "more": more})
        return
    _print_history(runs)
    if more:
        say(f"these are the newest {limit}; raise --limit or use --until for more")


@click.command()
@click.argument("name", required=False)
@click.option(
    "--after", type=int, metavar="NUMBER", help="Start after this event, rather than now. 0 is the beginning."
)
@options.as_json
def watch(name: str | None, after: int | None, as_json: bool) -> None:
    """Print events as they happen. After an outage it resumes with no gap.

    \b
    Example:
      lockctl watch dw/nightly --json
    """
    events = Client().watch(name, after=after, on_outage=lambda outage: say(f"{outage}; still trying"))
    say(f"watching {name or 'every name'}")
    for event in events:
        if as_json:
            print_json(event)
        else:
            run = f"  run {event.run_id}" if event.run_id else ""
            click.echo(f"{local_time(event.at)}  {event.kind:<14}  {event.name}{run}  {event.description}")


def _flat(waiter: Waiter) -> dict[str, object]:
    return {**vars(waiter.run), "position": waiter.position, "blockers": waiter.blockers}


def _caller(run: Run) -> str:
    return "@".join(filter(None, (run.user, run.host)))


def _print_running(found: Status) -> None:
    print_table(
        ("RUN", "NAME", "HOLDER", "STARTED", "ELAPSED", "HEARTBEAT", "GUID", "STATE"),
        (
            (
                run.id,
                run.name,
                _caller(run),
                local_time(run.started_at),
                age(run.started_at, found.now),
                f"{age(run.heartbeat_at, found.now)} ago",
                run.guid,
                run.description + _other_names(run),
            )
            for run in found.runs
        ),
    )


def _print_waiters(found: Status) -> None:
    print_table(
        ("RUN", "WAITING", "WAITER", "PLACE", "WAITED", "BEHIND"),
        (
            (
                waiter.run.id,
                waiter.run.name,
                _caller(waiter.run),
                waiter.position,
                age(waiter.run.requested_at, found.now),
                ", ".join(
                    f"{f'run {blocker.run.id}' if blocker.run else 'a pause'} on {blocker.name}"
                    for blocker in waiter.blockers
                ),
            )
            for waiter in found.waiters
        ),
    )


def _print_pauses(found: Status) -> None:
    print_table(
        ("PAUSED", "BY", "SINCE", "UNTIL", "REASON"),
        (
            (
                pause.name + " (prefix)" * pause.prefix,
                pause.paused_by,
                local_time(pause.paused_at),
                local_time(pause.until) or "resumed",
                pause.reason,
            )
            for pause in found.pauses
        ),
    )


def _other_names(run: Run) -> str:
    claimed = (("Writes", run.writes), ("Reads", run.reads))
    return "".join(f". {verb} {', '.join(names)}" for verb, names in claimed if names)


def _print_history(runs: Sequence[Run]) -> None:
    if not runs:
        click.echo("No runs.")
        return
    now = datetime.now(UTC)
    print_table(
        ("RUN", "NAME", "STATUS", "STARTED", "TOOK", "BY", "DESCRIPTION"),
        (
            (
                run.id,
                run.name,
                run.status,
                local_time(run.started_at),
                age(run.started_at, run.ended_at or now),
                _caller(run),
                run.description,
            )
            for run in runs
        ),
    )
