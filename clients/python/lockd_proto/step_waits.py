"""When a step that has a holder cannot start yet. A waiter asks this of the run, which renews nothing."""

from typing import Any

MOST_OPEN_STEPS = 256


def why_step_waits(run: Any, is_open: bool) -> str | None:
    """`is_open` says whether the run has an open step of that name."""
    if is_open:
        return "an earlier try of it may still be at work"
    if any(each.state == "unknown" for each in run.connections):
        return "a statement of an earlier step may still be running"
    return "too many steps are open" if len(run.open_steps) >= MOST_OPEN_STEPS else run.stop_reason
