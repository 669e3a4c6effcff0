"""Whom a run waited for, in words that `show`, the dashboard and alerts share."""

from typing import Any

from lockd_shared.durations import format_age


def opening(run: Any, wait: Any) -> str:
    """Return the words that come before the blocker."""
    if run.outcome in ("busy", "paused") and not wait.seconds:
        return "Refused because of"
    if run.state == "waiting" and not wait.seconds:
        return "Waits for"
    return f"Waited {format_age(wait.seconds)} for"


def pause(pause: Any) -> str:
    if not pause.prefix:
        scope = pause.name
    elif pause.name == "*":
        scope = "every name"
    else:
        scope = f"every name starting with {pause.name}"
    return f"the pause of {scope} by {pause.paused_by} ({pause.reason})"


def sentence(run: Any, wait: Any) -> str:
    blocker = pause(wait.pause) if wait.pause else f"run {wait.run_id} of {wait.run_name}"
    return f"{opening(run, wait)} {blocker}, on {wait.name}"
