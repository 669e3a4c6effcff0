"""Answers for people. The server words them, so that every client says the same."""

import shlex
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from lockd.rules import bounds
from lockd.rules.state.model import Blocker, Pause, Run
from lockd.rules.text import notes
from lockd.rules.text.secrets import MASK
from lockd_shared import outstanding_view
from lockd_shared.durations import format_age


class Done(NamedTuple):
    """The reply to a command that has only words to give."""

    message: str


def caller(user: str, host: str, key_label: str | None = None) -> str:
    """Return who the caller says it is, then the label of the key that it proved."""
    claimed = notes.note("@".join(filter(None, (user, host))), bounds.NAME_CHARACTERS) or "an unnamed caller"
    return f"{claimed} [key {key_label}]" if key_label else claimed


def label(run: Run) -> str:
    return f"run {run.id} of {run.name}"


def ended(run: Run) -> str:
    if run.settlement:
        return (
            f"{label(run)} has ended: {run.settlement.ending}. It is settling, and waits for {run.settling}"
        )
    return f"{label(run)} has ended: {run.description}"


def obstacles(blockers: Sequence[Blocker], now: datetime) -> str:
    more = ["and maybe more"] if len(blockers) >= bounds.BLOCKERS_NAMED else []
    return "; ".join([*(_obstacle(blocker, now) for blocker in blockers), *more])


def busy(name: str, blockers: Sequence[Blocker], now: datetime) -> str:
    holders = [blocker.run for blocker in blockers if blocker.run and blocker.run.has_lease]
    # A caller cannot free another team's run.
    holders = [run for run in holders if run.guid != MASK]
    advice = "Try again later, or start with --wait to queue."
    if pause := blockers[0].pause:
        advice += f" To lift the pause: {resume_command(pause)}"
    elif suspects := [run for run in holders if run.stale or not run.is_settling]:
        suspect = max(suspects, key=lambda run: run.stale)
        advice += f" If run {suspect.id} is dead: {force_release_command(suspect.name, suspect.id)}"
        advice = "\n".join([advice, *outstanding_view.lines(suspect.outstanding)])
    return (
        f"{name} {'cannot start' if blockers[0].pause else 'is busy'}: {obstacles(blockers, now)}.\n{advice}"
    )


def circle(blockers: Sequence[Blocker]) -> str:
    """Say why a nested request could never go. The last of these is a run that it is inside."""
    *others, own = [f"{each.name} is held by {label(each.run)}" for each in blockers if each.run]
    waits = f"{own}, which cannot end while this request waits inside it"
    if not others:
        return f"you already hold this: {waits}"
    links = notes.note(". A request inside that run is waiting, since ".join([*others, waits]))
    return (
        f"this would be a deadlock: {links}.\n"
        "Have the outer runs take these names at their start, with --write or --read"
    )


def force_release_command(name: str, run_id: int) -> str:
    return f"lockctl force-release {shlex.quote(name)} --run {run_id} --reason '...'"


def resume_command(pause: Pause) -> str:
    return f"lockctl resume {shlex.quote(pause.name)}{' --prefix' if pause.prefix else ''}"


def scope(name: str, prefix: bool) -> str:
    if prefix and name == "*":
        return "every name"
    return f"every name starting with {name}" if prefix else name


def paused(pause: Pause, now: datetime) -> str:
    left = f" for another {format_age((pause.until - now).total_seconds())}" if pause.until else ""
    return f"{scope(pause.name, pause.prefix)} is paused{left} by {pause.paused_by}: {pause.reason}"


def unknown_job(name: str) -> str:
    return _never_seen(f"a job named {name}")


def paused_unknown_name(name: str, prefix: bool) -> str:
    if prefix:
        return _never_seen(f"a name that starts with {name}, so the pause may stop nothing")
    return _never_seen(f"the name {name}, so the pause may stop nothing") + ", or pause it as a prefix"


def _never_seen(what: str) -> str:
    return f"lockd has never seen {what}. Check its spelling"


def _obstacle(blocker: Blocker, now: datetime) -> str:
    run = blocker.run
    if run is None:
        assert blocker.pause
        return paused(blocker.pause, now)
    who = f"run {run.id}" if run.name == blocker.name else label(run)
    marks = [caller(run.user, run.host)]
    if run.pid:
        marks.append(f"pid {run.pid}")
    if run.guid != MASK:
        marks.append(f"GUID {run.guid}")
    who += f" ({', '.join(marks)})"
    if run.started_at is None:
        return f"{who} is ahead in the queue for {blocker.name}"
    held = f"{who} has held {blocker.name} for {format_age((now - run.started_at).total_seconds())}"
    if run.is_settling:
        awaited = f", waiting for {run.settling}" if run.settling else ""
        return f"{held} and is {'stale' if run.stale else 'settling'}{awaited}"
    if run.stale and run.heartbeat_at:
        return f"{held} and is stale, silent for {format_age((now - run.heartbeat_at).total_seconds())}"
    return f"{held} and has been told to stop" if run.stop_reason else held
