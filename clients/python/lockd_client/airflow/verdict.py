"""How a lease ends, given what Airflow says of its tasks. This imports nothing of Airflow's."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from lockd_client.airflow.plan import Plan, task_id_of

ALL_SKIPPED = "Airflow skipped its tasks"
_GOOD = ("success", "skipped", "removed")
_FINISHED = (*_GOOD, "failed", "upstream_failed")
_BETWEEN_TRIES = (None, "up_for_retry", "restarting")
_TASKS_NAMED = 5


class TaskProgress(NamedTuple):
    # None if the DAG run has been deleted.
    dag_run_state: str | None
    # Of the plan's task instances, by the names of their steps.
    states: dict[str, str | None]
    # When each ended, in seconds since 1970.
    ends: dict[str, float]
    # Those that have been on a worker, under this lease or an earlier one.
    started: set[str]
    # The ids of the DAG run's skipped tasks, in the plan or not.
    skipped_ids: set[str]


def is_over(plan: Plan, progress: TaskProgress) -> bool:
    ends = (*_FINISHED, *_BETWEEN_TRIES) if plan.is_one_task else _FINISHED
    return progress.dag_run_state not in ("queued", "running") or all(
        state in ends for state in progress.states.values()
    )


def shortfall(plan: Plan, progress: TaskProgress, steps: Mapping[str, str | None]) -> str | None:
    """Return why the run is not Complete, if it is not. `steps` has the status of each step in lockd."""
    states = progress.states
    bad = [step for step, state in states.items() if state not in _GOOD]
    excused_ids = set(plan.excused_ids)
    if any(task_id_of(step) not in excused_ids for step in bad):
        # The tasks that failed are the cause, so they come before those that could not run.
        bad.sort(key=lambda step: (states[step] != "failed", step))
        named = ", ".join(f"{step} is {states[step] or 'cleared'}" for step in bad[:_TASKS_NAMED])
        return f"In Airflow, {named}{' and more' if len(bad) > _TASKS_NAMED else ''}"
    if progress.dag_run_state is None:
        return "Its DAG run was deleted"
    for step, state in states.items():
        if state == "skipped" and _was_cut_off(plan, progress, steps, step):
            return f"Its DAG run timed out or was marked failed before {step} finished"
    if plan.is_whole_dag and progress.dag_run_state == "failed":
        return "In Airflow, its DAG run has failed"
    ran = progress.started | (steps.keys() & states.keys())
    return ALL_SKIPPED if all(states[step] == "skipped" for step in ran) else None


def _was_cut_off(plan: Plan, progress: TaskProgress, steps: Mapping[str, str | None], step: str) -> bool:
    """Airflow skips the unfinished tasks of such a DAG run, which may itself go on for its teardowns."""
    if step in steps:
        return steps[step] == "F" or (progress.dag_run_state == "failed" and step not in progress.ends)
    if step in plan.follows and progress.skipped_ids.isdisjoint(plan.follows[step]):
        return True
    successes = [progress.ends.get(each, 0) for each, state in progress.states.items() if state == "success"]
    return progress.dag_run_state == "failed" and progress.ends.get(step, math.inf) >= max(
        successes, default=0
    )
