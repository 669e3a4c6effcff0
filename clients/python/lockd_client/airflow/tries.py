"""One try of a task: what a guarded one and an observed one share."""

from collections.abc import Mapping
from typing import Any

from airflow.sdk import Variable, exceptions
from airflow.sdk.execution_time import task_runner

from lockd_client.airflow import nesting
from lockd_client.airflow import plan as plans
from lockd_client.airflow.hook import ConnectionSettings, LockdHook
from lockd_client.airflow.plan import Plan
from lockd_client.airflow.terms import Guard, Planner
from lockd_client.core import work
from lockd_client.errors import InvalidInput
from lockd_client.link import exports
from lockd_client.link.enclosing import inherited_tokens
from lockd_client.records import Run
from lockd_client.supervisor.attached import callers
from lockd_client.supervisor.attached.orders import StepEnd

_NOT_OVER = (
    exceptions.TaskDeferred,
    exceptions.TaskAwaitingInput,
    exceptions.AirflowRescheduleException,
    exceptions.AirflowSkipException,
)


class TaskTry:
    def __init__(self, operator: Any, guard: Guard, context: Any) -> None:
        self._operator, self._guard, self._context = operator, guard, context
        self._instance = instance = context["ti"]
        self._step = plans.step_name(instance.task_id, instance.map_index)
        self._settings: ConnectionSettings = LockdHook(guard.conn_id).settings()
        self._transport = self._settings.transport
        # Under `airflow dags test` there is no scheduler, and the task's process goes on to the next task.
        self._is_dags_test = type(task_runner.SUPERVISOR_COMMS).__name__.startswith("InProcess")
        # The tokens of the runs that cannot end until this task has.
        self._enclosing_tokens = [*inherited_tokens(), *nesting.awaiting_tokens(context["dag_run"])]
        self.connection_variables = self._settings.variables()
        self.run_variables: dict[str, str] = {}

    def note_awaited(self, error: BaseException | None) -> None:
        """`error` is what the operator raised, which is how it has Airflow trigger another DAG."""
        if isinstance(error, exceptions.DagRunTriggerException) and error.wait_for_completion:
            tokens = [*self._enclosing_tokens, int(self.run_variables["LOCKD_TOKEN"])]
            nesting.note_awaited(error.trigger_dag_id, error.dag_run_id, self._plan, tokens)

    def _installation(self) -> str:
        if self._is_dags_test:
            from lockd_client.airflow import keeper

            keeper.start_for_dags_test()
        if installation := Variable.get(plans.INSTALLATION_KEY, default=None):
            return str(installation)
        raise InvalidInput(
            "no scheduler has started with lockd's provider installed, so nothing would end the lease. "
            "Install it where the scheduler runs, and restart the scheduler"
        )

    def _make_plan(self, gives_up_at: float) -> Plan:
        planner = Planner(self._guard, self._context)
        self._plan = planner.plan(
            self._transport.link, self._installation(), self._enclosing_tokens, gives_up_at
        )
        return self._plan

    def _store_plan(self) -> None:
        """Call this before asking lockd, so that the keeper ends the run whatever happens to this task."""
        about = "A lease in lockd. The scheduler removes this."
        Variable.set(self._plan.key, self._plan.to_json(), description=about)

    def _is_of_an_earlier_try(self, run: Run) -> bool:
        """A prompt retry can begin before the keeper has seen that Airflow gave up the try before."""
        own = str(self._instance.try_number)
        return self._guard.is_one_task and run.params.get("try_number", own) != own

    @property
    def _why_earlier_try_failed(self) -> str:
        return f"In Airflow, {self._step} was retried or cleared"

    def _link_to(self, run: Run, verb: str) -> None:
        self._operator.lockd_url = f"{self._settings.dashboard}/run?id={run.id}"
        self._operator.log.info("%s %s as run %s: %s", verb, run.name, run.id, self._operator.lockd_url)

    def _set_run_variables(self, run: Run, of_job: Mapping[str, str]) -> None:
        assert run.token
        of_run = exports.of_observed_run if run.observed else exports.of_run
        self.run_variables = of_run(
            of_job, run.token, NAME=run.name, GUID=run.guid, RUN_ID=run.id, STEP=self._step
        )
        if self._enclosing_tokens:
            self.run_variables["LOCKD_OUTER_TOKENS"] = " ".join(map(str, self._enclosing_tokens))


def end_by(error: BaseException | None) -> StepEnd:
    if error is None or isinstance(
        error, exceptions.DownstreamTasksSkipped | exceptions.DagRunTriggerException
    ):
        return StepEnd()
    if isinstance(error, _NOT_OVER):
        return StepEnd(is_unfinished=True)
    return StepEnd(
        work.failure(error) or "SystemExit",
        is_cut_short=callers.was_cut_short(error),
        is_interrupted=callers.was_interrupted(error),
        abandoned=frozenset(callers.abandoned_by(error)),
    )
