"""Those who watch a run's work, and what follows when one falls silent."""

from collections.abc import Iterator

from lockd.rules import bounds
from lockd.rules.state import outstanding, signs
from lockd.rules.state.model import Run
from lockd.rules.state.settlement import HOLDER, Oversight, Supervisor
from lockd.rules.state.sparse import revised
from lockd.rules.state.transaction import Transaction

# A finished step is remembered only so that a heartbeat which its ending overtook is ignored.
_FINISHED_KEPT = 32


def find(run: Run, supervisor_id: str) -> Supervisor | None:
    return next((each for each in run.supervisors if each.id == supervisor_id), None)


def put(run: Run, supervisor: Supervisor) -> Run:
    others = [each for each in run.supervisors if each.id != supervisor.id]
    finished = [each.id for each in others if each.oversight is Oversight.FINISHED]
    forgotten = finished[:-_FINISHED_KEPT]
    return revised(run, supervisors=(*(each for each in others if each.id not in forgotten), supervisor))


def with_holder(tx: Transaction, run: Run, oversight: Oversight) -> Run:
    """Set what lockd expects to hear from the run's holder, and leave its programs as they are."""
    holder = find(run, HOLDER) or Supervisor(HOLDER, oversight, tx.clock)
    heard = holder.heard if oversight is Oversight.CUT_OFF else tx.clock
    return put(run, holder._replace(oversight=oversight, heard=heard))


def with_one_program(run: Run, supervisor_id: str) -> Run:
    supervisor = find(run, supervisor_id)
    return put(run, supervisor._replace(programs=supervisor.programs[:1])) if supervisor else run


def with_vague_signs(run: Run, supervisor_id: str) -> Run:
    supervisor = find(run, supervisor_id)
    return put(run, supervisor._replace(signs=signs.bounded(supervisor.signs, 1))) if supervisor else run


def without_unwatched_programs(run: Run) -> Run:
    kept = (each if each.is_in_touch else each._replace(programs=()) for each in run.supervisors)
    return revised(run, supervisors=tuple(kept))


def watchers(run: Run) -> list[Supervisor]:
    """Return those that are in touch, and have something to watch."""
    connected = {each.supervisor for each in outstanding.watched_connections(run)}
    return [each for each in run.supervisors if each.is_in_touch and (each.programs or each.id in connected)]


def with_silences(tx: Transaction, run: Run) -> Run:
    """Stop counting on those that have not been heard for too long."""
    if not run.supervisors:
        return run
    watching = {each.id for each in watchers(run)}
    return revised(
        run, supervisors=tuple(_aged(tx, run, each, each.id in watching) for each in run.supervisors)
    )


def due_times(tx: Transaction, run: Run) -> Iterator[float]:
    """Yield each moment, on the lease clock, at which `with_silences` would change something."""
    for each in watchers(run):
        yield _silent_at(tx, run, each)
    for each in run.supervisors:
        if each.programs and run.lets_programs_lapse(each):
            yield ttl_ends(tx, run, each)


def ttl_ends(tx: Transaction, run: Run, supervisor: Supervisor) -> float:
    return _after(tx, supervisor, run.ttl_seconds)


def _aged(tx: Transaction, run: Run, supervisor: Supervisor, is_watching: bool) -> Supervisor:
    if is_watching and tx.clock >= _silent_at(tx, run, supervisor):
        oversight = Oversight.CUT_OFF if supervisor.programs else Oversight.SILENT
        supervisor = supervisor._replace(oversight=oversight)
    if (
        supervisor.programs
        and run.lets_programs_lapse(supervisor)
        and tx.clock >= ttl_ends(tx, run, supervisor)
    ):
        return supervisor._replace(oversight=Oversight.CUT_OFF, programs=())
    return supervisor


def _silent_at(tx: Transaction, run: Run, supervisor: Supervisor) -> float:
    return _after(tx, supervisor, min(run.ttl_seconds, bounds.SUPERVISOR_SILENCE_SECONDS))


def _after(tx: Transaction, supervisor: Supervisor, seconds: float) -> float:
    # After a recovery the count starts again, since its last reports may be among the lost commits. One step
    # of the clock is added, as it is to a lease's deadline.
    return max(supervisor.heard, tx.counters.recovered_at) + seconds + bounds.CLOCK_STEP_SECONDS
