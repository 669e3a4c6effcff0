"""What `status` and `check` print. The gateway prints the same for lockctl.sh.

It takes the client's records, or the messages as `wire.whole` gives them.
"""

from datetime import datetime, tzinfo
from typing import Any

from lockd_shared import outstanding_view
from lockd_shared.columns import age, caller_of, length, local_time, table_of
from lockd_shared.wire import to_json


def as_json(found: Any) -> str:
    return to_json({**vars(found), "waiters": [_flat(waiter) for waiter in found.waiters]})


def as_text(found: Any, zone: tzinfo | None = None) -> str:
    is_idle = not (found.runs or any(rival.run.started_at for rival in found.rivals))
    parts = [
        "Nothing is running." if is_idle else table_of(_running(run, found.now, zone) for run in found.runs),
        *(_outstanding(run) for run in found.runs if run.outstanding),
        table_of(_rival(rival, zone) for rival in found.rivals),
        table_of(_waiter(waiter, found.now) for waiter in found.waiters),
        table_of(_pause(pause, zone) for pause in found.pauses),
        table_of(_missed(job, zone) for job in found.missed),
    ]
    return "\n\n".join(filter(None, parts))


def checked(name: str, found: Any) -> str:
    """Return the line that `check` prints."""
    if once := getattr(found, "once", None):
        verdict = "has succeeded" if found.succeeded else "has not succeeded"
        return f"{name.strip()} {verdict} for {once}"
    return str(found.message)


def gave_up(reasons: dict[str, str]) -> str:
    """Return what `wait` says at the end, given the reason for each name that is still missing."""
    if len(reasons) == 1:
        return f"gave up waiting: {next(iter(reasons.values()))}"
    return "\n  ".join([f"gave up waiting for {', '.join(map(str.strip, reasons))}:", *reasons.values()])


def _flat(waiter: Any) -> dict[str, object]:
    return {**vars(waiter.run), "position": waiter.position, "blockers": waiter.blockers}


def _running(run: Any, now: datetime, zone: tzinfo | None) -> dict[str, object]:
    return {
        "RUN": run.id,
        "NAME": run.name,
        "HOLDER": caller_of(run),
        "STARTED": local_time(run.started_at, zone),
        "ELAPSED": age(run.started_at, now),
        "EXPECTED": length(run.expected_seconds) or "no baseline",
        "LIMIT": length(run.overrun_after_seconds),
        "HEARTBEAT": f"{age(run.heartbeat_at, now)} ago",
        "GUID": run.guid,
        "STATE": _state(run, now),
    }


def _outstanding(run: Any) -> str:
    return "\n  ".join([f"Run {run.id} keeps {run.name}.", *outstanding_view.lines(run.outstanding)])


def _rival(rival: Any, zone: tzinfo | None) -> dict[str, object]:
    return {
        "RUN": rival.run.id,
        "ANOTHER TEAM'S": rival.run.name,
        "CLAIMS": rival.name,
        "BY": f"{rival.run.user}@{rival.run.host}",
        "STARTED": local_time(rival.run.started_at, zone),
        "STATE": "stale" if rival.run.stale else rival.run.state,
    }


def _waiter(waiter: Any, now: datetime) -> dict[str, object]:
    return {
        "RUN": waiter.run.id,
        "WAITING": waiter.run.name,
        "WAITER": caller_of(waiter.run),
        "PLACE": waiter.position,
        "WAITED": age(waiter.run.requested_at, now),
        "BEHIND": ", ".join(map(_blocker, waiter.blockers)),
    }


def _blocker(blocker: Any) -> str:
    return f"run {blocker.run.id} on {blocker.name}" if blocker.run else f"a pause on {blocker.name}"


def _pause(pause: Any, zone: tzinfo | None) -> dict[str, object]:
    return {
        "PAUSED": f"{pause.name} (prefix)" if pause.prefix else pause.name,
        "BY": pause.paused_by,
        "SINCE": local_time(pause.paused_at, zone),
        "UNTIL": local_time(pause.until, zone) or "further notice",
        "REASON": pause.reason,
    }


def _missed(job: Any, zone: tzinfo | None) -> dict[str, object]:
    return {
        "MISSED": job.name,
        "SCHEDULE": job.schedule or f"every {length(job.expect_every_seconds)}",
        "LAST SUCCESS": local_time(job.last_success_at, zone),
    }


def _state(run: Any, now: datetime) -> str:
    notes = [run.description]
    if run.overrun:
        notes.append("OVERRUNNING")
    for step in run.open_steps:
        over = f", OVERRUNNING its limit of {length(step.overrun_after_seconds)}" if step.overrun else ""
        notes.append(f"Step {step.name} for {age(step.started_at, now)}{over}")
    if run.errors:
        notes.append(f"Errors: {run.errors}")
    if run.writes:
        notes.append(f"Writes {', '.join(run.writes)}")
    if run.reads:
        notes.append(f"Reads {', '.join(run.reads)}")
    return ". ".join(notes)
