"""When a step that has a holder cannot start yet. A waiter asks this of the run, which renews nothing."""

from typing import Any

MOST_OPEN_STEPS = 256


def has_unwatched_work(run: Any) -> bool:
    """Only a run that settles can have such work cleared."""
    is_remote = any(each.kind == "remote" for each in run.outstanding) and not run.stale
    return is_remote or any(each.state == "unknown" for each in run.connections)


def why_step_waits(run: Any, is_open: bool) -> str | None:
    """`is_open` says whether the run has an open step of that name."""
    if is_open:
        return "an earlier try of it may still be at work"
    if has_unwatched_work(run):
        return "the work of an earlier step may still be running"
    return "too many steps are open" if len(run.open_steps) >= MOST_OPEN_STEPS else run.stop_reason
