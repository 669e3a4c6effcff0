"""What the row of a run that holds its names says."""

from lockd.rules.state.model import Run
from lockd.rules.state.outstanding import Kind
from lockd.rules.text import remedies
from lockd_shared.durations import format_duration

RESTARTED = "Restarted after another run had completed"
OBSERVED = "Observed"


def of_holder(run: Run) -> str:
    return ". ".join(["Running", *(_of_settling(run) if run.settlement else _of_running(run))])


def of_ended(run: Run, ending: str) -> str:
    marked = f"{ending}. {OBSERVED}" if run.observed else ending
    return f"{marked}. {RESTARTED}" if run.overtaken_at else marked


def _of_settling(run: Run) -> list[str]:
    assert run.settlement
    remarks = [f"Settling after its job ended ({run.settlement.ending})", f"It waits for {run.settling}"]
    return ["Stale", *remarks] if run.stale else remarks


def _of_running(run: Run) -> list[str]:
    remarks = [OBSERVED] if run.observed else []
    if run.overtaken_at:
        remarks.append(RESTARTED)
    if run.stale:
        remarks.append(f"Stale: silent past its TTL of {format_duration(run.ttl_seconds)}")
    if servers := list(dict.fromkeys(item.place for item in run.outstanding if item.kind is Kind.CONNECTION)):
        remarks.append(f"A statement may still be running on {remedies.listed(servers)}")
    if run.leftovers:
        remarks.append(f"The command has ended, but left {run.leftovers}")
    if run.stop_reason:
        remarks.append(f"Told to stop. {run.stop_reason}")
    return remarks
