"""Why a supervised step cannot start yet.

The server decides by this. A waiting client applies it to a copy of the run, since asking to start the step
again and again would renew the lease.
"""

from typing import Any

MOST_OPEN_STEPS = 256


def has_unwatched_work(run: Any) -> bool:
    """Return whether the run has work that no supervisor can see end. Only settling can clear that."""
    is_remote = any(each.kind == "remote" for each in run.outstanding) and not run.stale
    return is_remote or any(each.state == "unknown" for each in run.connections)


def why_step_waits(run: Any, is_open: bool) -> str | None:
    """`is_open` says whether the run has an open step of that name."""
    if is_open:
        return "an earlier try of it may still be at work"
    if has_unwatched_work(run):
        return "the work of an earlier step may still be running"
    return "too many steps are open" if len(run.open_steps) >= MOST_OPEN_STEPS else run.stop_reason
