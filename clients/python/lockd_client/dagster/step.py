"""One try of a guarded step, as the stream of events that Dagster consumes.

Dagster stores each output before it asks for the next event. So even a plain function becomes a generator
here: its I/O manager then writes under the lease, and a failed write spends no once key.
"""

import inspect
from collections.abc import Callable, Generator
from contextlib import closing
from typing import Any

from dagster import OpExecutionContext
from dagster._core.execution.plan.compute_generator import validate_and_coerce_op_result_to_iterator

from lockd_client.blocks.base_lease import Options
from lockd_client.blocks.observed import is_observed
from lockd_client.dagster import already_done, verdict
from lockd_client.dagster.coroutines import Coroutines
from lockd_client.dagster.step_lease import ObservedStepLease, StepLease
from lockd_client.errors import AlreadyDone, EndingUnconfirmed
from lockd_client.link.transport import Transport

_END = object()


def events(
    context: OpExecutionContext, work: Callable[[], Any], transport: Transport, name: str, options: Options
) -> Generator[Any, None, None]:
    params = {
        "dagster_run": context.run.run_id,
        "dagster_op": context.op_handle,
        **(options.get("params") or {}),
    }
    defaults: Options = {"on_wait": context.log.info, "leftovers": "stop"}
    kind = ObservedStepLease if is_observed(options) else StepLease
    lease = kind(transport, name, {**defaults, **options, "params": params})
    has_begun = has_finished = False
    failure: str | None = None
    try:
        with lease, closing(_results(context, work, lease)) as results:
            has_begun = True
            if lease.token:
                verb = "observes" if lease.run.observed else "granted"
                context.log.info(f"lockd {verb} {lease.name}, as run {lease.run.id}")
            while True:
                # Dagster installs its handlers afresh each time that it resumes a step.
                with lease.watching_for_termination():
                    event = next(results, _END)
                if event is _END:
                    break
                lease.check()
                yield event
                failure = failure or verdict.on_event(context, event)
            if failure := failure or verdict.on_outputs(context):
                lease.fail(failure)
            has_finished = True
    except AlreadyDone as done:
        # If a lease inside the op raised it, that is the op's own failure.
        if has_begun:
            raise
        yield from already_done.events(context, str(done))
    except EndingUnconfirmed as unconfirmed:
        if not has_finished:
            raise
        # Failing the step would have Dagster retry work that is done.
        context.log.warning(str(unconfirmed))


def _results(
    context: OpExecutionContext, work: Callable[[], Any], lease: StepLease
) -> Generator[Any, None, None]:
    result = work()
    if inspect.iscoroutine(result) or inspect.isasyncgen(result):
        with closing(Coroutines(context.get_step_execution_context().event_loop, lease)) as coroutines:
            if inspect.isasyncgen(result):
                yield from coroutines.iterate(result)
                return
            result = coroutines.run(result)
    yield from validate_and_coerce_op_result_to_iterator(result, context, context.op_def.output_defs)
