"""Verbs that look at the present."""

import sys
from datetime import datetime

import click

from lockctl import exits, options
from lockctl.output import age, caller_of, length, local_time, print_json, print_table, say
from lockd_client import Client, Run, Status, Waiter


@click.command()
@click.argument("name")
@click.option(
    "--succeeded",
    type=options.VALUE,
    metavar="KEY",
    help="Instead, exit 0 if a run with this --once key has completed, else 1.",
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
    "--succeeded",
    type=options.VALUE,
    metavar="KEY",
    help="Instead, wait until a run with this --once key has completed.",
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
    if found.missed:
        click.echo()
        print_table(
            ("MISSED", "EXPECTED EVERY", "LAST SUCCESS"),
            (
                (job.name, length(job.expect_every_seconds), local_time(job.last_success_at))
                for job in found.missed
            ),
        )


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


def _print_running(found: Status) -> None:
    print_table(
        ("RUN", "NAME", "HOLDER", "STARTED", "ELAPSED", "EXPECTED", "LIMIT", "HEARTBEAT", "GUID", "STATE"),
        (
            (
                run.id,
                run.name,
                caller_of(run),
                local_time(run.started_at),
                age(run.started_at, found.now),
                length(run.expected_seconds) or "no baseline",
                length(run.overrun_after_seconds),
                f"{age(run.heartbeat_at, found.now)} ago",
                run.guid,
                _state(run, found.now),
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
                caller_of(waiter.run),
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
                local_time(pause.until) or "further notice",
                pause.reason,
            )
            for pause in found.pauses
        ),
    )


def _state(run: Run, now: datetime) -> str:
    notes = [run.description, *["OVERRUNNING"] * run.overrun]
    for step in run.open_steps:
        over = f", OVERRUNNING its limit of {length(step.overrun_after_seconds)}" * step.overrun
        notes.append(f"Step {step.name} for {age(step.started_at, now)}{over}")
    notes += [f"Errors: {run.errors}"] * bool(run.errors)
    notes += [
        f"{verb} {', '.join(names)}"
        for verb, names in (("Writes", run.writes), ("Reads", run.reads))
        if names
    ]
    return ". ".join(notes)
