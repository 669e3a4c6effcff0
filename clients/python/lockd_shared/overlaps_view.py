"""What `overlaps` prints. It takes the client's record, or the message as `wire.whole` gives it."""

from datetime import tzinfo
from typing import Any

from lockd_shared.columns import length, local_time, table_of


def as_text(report: Any, prefix: str | None, zone: tzinfo | None = None) -> str:
    if not (report.overlaps or report.done_twice or report.safe):
        whose = f" of jobs that start with {prefix}" if prefix else ""
        return f"No observed runs{whose}. To observe a job: lockctl run NAME --observe -- COMMAND..."
    overlaps = table_of(_overlap(each, zone) for each in report.overlaps)
    periods = table_of(_period(each, zone) for each in report.done_twice)
    parts = [f"These jobs would have waited for each other:\n{overlaps}" if overlaps else "No overlaps."]
    if periods:
        parts.append(f"These periods were done more than once:\n{periods}")
    if report.safe:
        parts.append("\n  ".join(["These jobs had no overlap, and are safe to guard:", *report.safe]))
    if report.more:
        parts.append("There is more than fits in one report. Narrow it with --prefix or --since.")
    return "\n\n".join(parts)


def _overlap(overlap: Any, zone: tzinfo | None) -> dict[str, object]:
    job, other_job = overlap.jobs
    return {
        "NAME": overlap.name,
        "JOB": job,
        "OTHER JOB": "(itself)" if other_job == job else other_job,
        "TIMES": overlap.count,
        "WAIT IN ALL": f"{length(overlap.seconds)}{' so far' if overlap.ongoing else ''}",
        "LAST": local_time(overlap.last_at, zone),
        "LAST RUN": overlap.last_run_id,
    }


def _period(period: Any, zone: tzinfo | None) -> dict[str, object]:
    return {
        "JOB": period.job,
        "PERIOD": period.once,
        "REPEATS": period.repeats,
        "LAST": local_time(period.last_at, zone),
        "LAST RUN": period.last_run_id,
    }
