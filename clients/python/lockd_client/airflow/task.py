"""A guarded task, in its worker."""

import time
from collections.abc import Callable
from typing import Any, ClassVar

from airflow.sdk import BaseOperatorLink, exceptions

from lockd_client.airflow import reach, tending
from lockd_client.airflow.environment import exported
from lockd_client.airflow.observation import observing
from lockd_client.airflow.terms import Guard, signs_of
from lockd_client.airflow.tries import TaskTry, end_by
from lockd_client.airflow.trigger import TurnTrigger
from lockd_client.errors import AlreadyDone, Busy, LeaseLost, LockdError, Unavailable
from lockd_client.link import caller, exports
from lockd_client.records import Run
from lockd_client.supervisor.attached.orders import StepEnd, StepOrders
from lockd_client.supervisor.attached.supervised_step import SupervisedStep

_TURN = "lockd_turn"
# Airflow's word for a resumption that only raises.
_FAILING = "__fail__"
_AGAIN_SECONDS = 2


class RunLink(BaseOperatorLink):
    name = "lockd run"

    def get_link(self, operator: Any, *, ti_key: object) -> str:
        return str(getattr(operator, "lockd_url", ""))


class Guarded:
    """A mixin that is put ahead of an operator's own class, and wraps its `execute`."""

    lockd_guard: ClassVar[Guard]
    _lockd_is_inside = False

    def execute(self, context: Any, **more: Any) -> Any:
        return self._lockd_run(context, lambda: super(Guarded, self).execute(context, **more))  # type: ignore[misc]

    def resume_execution(self, next_method: str, next_kwargs: dict[str, Any] | None, context: Any) -> Any:
        def own() -> Any:
            return super(Guarded, self).resume_execution(next_method, next_kwargs, context)  # type: ignore[misc]

        if next_method == _FAILING and not self.lockd_guard.observe:
            return own()
        if next_method != _TURN:
            return self._lockd_run(context, own, is_resumed=True)
        assert next_kwargs
        if refusal := next_kwargs["event"].get("refusal"):
            raise exceptions.AirflowException(refusal)
        if skipped := next_kwargs["event"].get("skipped"):
            raise exceptions.AirflowSkipException(skipped)
        return self._lockd_run(context, lambda: self.execute(context), gives_up_at=next_kwargs["gives_up_at"])

    def _lockd_run(
        self, context: Any, do: Callable[[], Any], is_resumed: bool = False, gives_up_at: float | None = None
    ) -> Any:
        if self._lockd_is_inside:
            return do()
        self._lockd_is_inside = True
        try:
            if self.lockd_guard.observe:
                with observing(self, self.lockd_guard, context):
                    return do()
            return self._lockd_hold(context, do, is_resumed, gives_up_at)
        finally:
            self._lockd_is_inside = False

    def _lockd_hold(
        self, context: Any, do: Callable[[], Any], is_resumed: bool, gives_up_at: float | None
    ) -> Any:
        attempt = _GuardedTry(self, self.lockd_guard, context)
        try:
            step = attempt.resume() if is_resumed else attempt.begin(gives_up_at)
        except AlreadyDone as skipped:
            raise exceptions.AirflowSkipException(str(skipped)) from None
        except LockdError as error:
            raise exceptions.AirflowException(f"the task did not run: {error}") from error
        try:
            with exported(self, attempt.connection_variables, attempt.run_variables):
                result = do()
        except BaseException as error:
            step.finish(end_by(error))
            attempt.note_awaited(error)
            raise
        step.finish(StepEnd())
        return result


class _GuardedTry(TaskTry):
    def begin(self, gives_up_at: float | None) -> SupervisedStep:
        """Start the step, or defer the task until it can."""
        plan = self._make_plan(gives_up_at or time.time() + self._guard.wait_seconds)
        if not self._is_dags_test:
            reach.require(self._guard.conn_id)
        self._store_plan()
        grant = self._transport.run(plan.taken_up(self._transport.link).queue())
        try:
            if grant and self._is_of_an_earlier_try(run := grant.fields["run"]):
                self._fail_earlier_try(run)
            elif grant:
                self._report_last_try(run)
                return self._start_step(run)
        except (Busy, LeaseLost):
            if time.time() >= plan.gives_up_at:
                raise
        self._operator.log.info("Waiting for %s", plan.request["name"])
        raise exceptions.TaskDeferred(
            trigger=TurnTrigger(plan.without_tasks().to_json(), self._step),
            method_name=_TURN,
            kwargs={"gives_up_at": plan.gives_up_at},
        )

    def resume(self) -> SupervisedStep:
        """The operator deferred itself, so its work has begun and needs the lease that it had."""
        plan = self._make_plan(time.time() + self._guard.ttl_seconds)
        while True:
            try:
                return self._start_step(self._transport.call("FindRun", plan.owner).fields["run"])
            except (Busy, Unavailable):
                # If this try failed, its retry would submit the same work again.
                if time.time() >= plan.gives_up_at:
                    raise
                time.sleep(_AGAIN_SECONDS)

    def _fail_earlier_try(self, run: Run) -> None:
        if any(each.name == self._step for each in run.open_steps):
            raise Busy(f"an earlier try of {self._step} may still be at work", run, ())
        reason = self._why_earlier_try_failed
        self._transport.run(tending.fail(self._transport.link, self._plan, run, reason=reason))

    def _report_last_try(self, run: Run) -> None:
        """Report what the previous try left running. If it ended while deferred, no process could."""
        transport, plan = self._transport, self._plan
        if self._instance.try_number > 1 and (
            left := transport.run(plan.abandoned_work(transport.link, run, only=self._step))
        ):
            step = {"token": run.token, "step": self._step, "supervisor": {"id": caller.new_id(), **left}}
            transport.run(transport.link.command("EndStep", **plan.owner, **step))

    def _start_step(self, run: Run) -> SupervisedStep:
        self._link_to(run, "Holding")
        step = SupervisedStep(
            StepOrders(
                self._transport.endpoints,
                {"name": run.name, "guid": run.guid, "token": run.token},
                self._step,
                self._guard.is_one_task,
                [*exports.lockd_ports(self._transport.endpoints), *self._guard.ignored_ports],
            ),
            signs_of(self._operator),
        )
        self._set_run_variables(run, step.vars)
        return step
