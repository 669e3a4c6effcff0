"""Keeping a lease while Airflow has work for it, and then ending it. This imports nothing of Airflow's."""

import time
from contextlib import suppress
from typing import Any

from lockd_client.airflow import verdict
from lockd_client.airflow.plan import Plan, task_id_of
from lockd_client.airflow.verdict import TaskProgress
from lockd_client.core import calls
from lockd_client.core.effects import Routine
from lockd_client.core.retries import Link
from lockd_client.errors import AlreadyDone, Busy, LeaseLost
from lockd_client.records import Run
from lockd_shared.step_waits import has_unwatched_work

# Airflow skips the running tasks of a DAG run that times out.
_CUT_OFF = ("failed", "up_for_retry", "restarting", "skipped", None)


def tend(link: Link, plan: Plan, run: Run | None, progress: TaskProgress) -> Routine[bool]:
    """Return whether the plan needs no more care. `run` must have been read before `progress`."""
    is_over = verdict.is_over(plan, progress)
    if run and run.outcome == "expired" and is_over:
        return (yield from _correct_expiry(link, plan, run, progress))
    if run is None or run.outcome:
        return is_over
    if plan.is_observed and (abandoned := _abandoned_steps(plan, run, progress)):
        yield from _end_steps(link, plan, run, {step: progress.states.get(step) for step in abandoned})
    elif run.state == "running":
        yield from _tend_running(link, plan, run, progress, is_over)
    elif is_over:
        yield from fail(link, plan, run)
    else:
        # Asking again keeps the request's place in the queue, and takes its turn if no triggerer does.
        with suppress(Busy, AlreadyDone, LeaseLost):
            yield from plan.taken_up(link).queue()
    return False


def fail(link: Link, plan: Plan, run: Run, **fields: Any) -> Routine[None]:
    supervisor = yield from plan.abandoned_work(link, run)
    # With no step open, each task's supervisor has seen its connections close, or has reported them as
    # unknown.
    yield from link.command("Fail", **_own(plan, run), all_closed=True, supervisor=supervisor, **fields)


def _abandoned_steps(plan: Plan, run: Run, progress: TaskProgress) -> list[str]:
    task_ids = set(plan.task_ids)
    own = [each.name for each in run.open_steps if task_id_of(each.name) in task_ids]
    return [step for step in own if progress.states.get(step) != "running"]


def _end_steps(link: Link, plan: Plan, run: Run, states: dict[str, str | None]) -> Routine[None]:
    """End the steps that observed tasks left open, because they were killed or lockd was away."""
    for step, state in states.items():
        how = {"failed": state in _CUT_OFF, "unfinished": state != "success"}
        yield from link.command("EndStep", **plan.owner, token=run.token, step=step, **how)


def _tend_running(link: Link, plan: Plan, run: Run, progress: TaskProgress, is_over: bool) -> Routine[None]:
    task_ids = set(plan.task_ids)
    open_steps = [each.name for each in run.open_steps if task_id_of(each.name) in task_ids]
    # A task's step ends a moment before the task has its state, and that may be the last one wanted.
    is_at_work = "running" in progress.states.values()
    must_settle = run.stop_reason or (has_unwatched_work(run) and not is_at_work)
    if open_steps or not (is_over or must_settle):
        # Do not renew for a try that Airflow has given up. If its supervisor is alive, that sends the
        # heartbeats. If not, the lease must run out.
        if all(progress.states.get(step) == "running" for step in open_steps):
            with suppress(LeaseLost):
                yield from link.ask("Heartbeat", **plan.owner, token=run.token, brief=True)
    elif not is_over:
        yield from fail(link, plan, run, reason="A task may have left its work running")
    elif reason := run.too_many_errors or verdict.shortfall(plan, progress, (yield from _steps(link, run))):
        yield from fail(link, plan, run, reason=reason, nothing_done=reason == verdict.ALL_SKIPPED)
    else:
        yield from _complete(link, plan, run, progress)


def _correct_expiry(link: Link, plan: Plan, run: Run, progress: TaskProgress) -> Routine[bool]:
    """The work may have been done while the scheduler was away. Return whether that is settled."""
    steps = yield from _steps(link, run)
    if verdict.shortfall(plan, progress, steps):
        return True
    if run.state == "settling" and "R" in steps.values():
        # lockd never ends the statements of a success, and nobody has said that this step has none.
        return False
    yield from _complete(link, plan, run, progress)
    return True


def _steps(link: Link, run: Run) -> Routine[dict[str, str | None]]:
    return {step.name: step.status for step in (yield from calls.run(link, run.id)).steps}


def _complete(link: Link, plan: Plan, run: Run, progress: TaskProgress) -> Routine[None]:
    late_seconds = max(0.0, time.time() - max(progress.ends.values(), default=time.time()))
    # A task that is marked successful while it is deferred leaves its pod or query running.
    supervisor = yield from plan.abandoned_work(link, run)
    yield from link.command(
        "Complete", **_own(plan, run), late_seconds=late_seconds, supervisor=supervisor, explain=True
    )


def _own(plan: Plan, run: Run) -> dict[str, Any]:
    # A task that was cleared a moment ago may have joined the run since we looked.
    return {**plan.owner, "token": run.token, "if_silent_since": run.heartbeat_at}
