"""What a guard asks of lockd for one task instance, and the plan that it leaves for the keeper."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from airflow.sdk import BaseOperator, TaskGroup
from jinja2.meta import find_undeclared_variables

from lockd_client.airflow import periods
from lockd_client.airflow.plan import Plan, guid, step_name
from lockd_client.core.request import Request, Terms
from lockd_client.core.retries import Link
from lockd_client.errors import InvalidInput
from lockd_client.supervisor.remote import clients

# What a template reads if it differs from one index of a mapped task to the next.
_OF_THE_INSTANCE = {"task", "ti", "task_instance"}


@dataclass(kw_only=True, eq=False)
class Guard:
    name: str
    write: list[str]
    read: list[str]
    once: bool | str
    wait_seconds: float
    ttl_seconds: float
    max_errors: int | None
    remote: bool | None
    params: dict[str, object]
    ignored_ports: list[int]
    conn_id: str
    observe: bool
    # A task or a task group. A DAG is its root group.
    scope: Any
    tasks: Callable[[], list[Any]]

    @property
    def is_one_task(self) -> bool:
        return not isinstance(self.scope, TaskGroup)


class Planner:
    def __init__(self, guard: Guard, context: Any) -> None:
        self._guard, self._context = guard, context
        self._instance = instance = context["ti"]
        self._templates = context["task"].get_template_env()
        is_mapped = guard.is_one_task or any(guard.scope.iter_mapped_task_groups())
        self._map_index = instance.map_index if is_mapped and instance.map_index >= 0 else None

    def plan(self, link: Link, installation: str, enclosing_tokens: list[int], gives_up_at: float) -> Plan:
        guard, instance, tasks = self._guard, self._instance, self._guard.tasks()
        name = self._rendered(guard.name)
        scope = guard.scope.task_id if guard.is_one_task else guard.scope.group_id
        # A task that is guarded in the middle of a DAG run must not join a run that holds nothing.
        installation += "/observed" if guard.observe else ""
        request = Request.new(
            link,
            name,
            guid(installation, name, instance.dag_id, instance.run_id, scope, self._map_index),
            self._terms(),
            observe=guard.observe,
            restart=True,
            attended=True,
            # Clearing a run, by hand or for a backfill, asks for its work to be done again.
            redo=bool(self._context["dag_run"].clear_number) or instance.try_number > 1,
            enclosing_tokens=enclosing_tokens,
        )
        signs = {task.task_id: signs_of(task) for task in tasks if _may_defer(task) and not guard.observe}
        return Plan(
            conn_id=guard.conn_id,
            dag_id=instance.dag_id,
            run_id=instance.run_id,
            task_ids=[task.task_id for task in tasks],
            excused_ids=_excused_ids(tasks),
            follows={task.task_id: sorted(task.upstream_task_ids) for task in tasks if _is_plain(task)},
            map_index=self._map_index,
            is_one_task=guard.is_one_task,
            is_whole_dag=self._map_index is None and len(tasks) == len(self._context["dag"].tasks),
            request=request.fields,
            gives_up_at=gives_up_at,
            deferred_work={each: sorted(found) for each, found in signs.items() if found or guard.remote},
        )

    def _terms(self) -> Terms:
        guard, instance = self._guard, self._instance
        return self._once_terms() | {
            "write": list(map(self._rendered, guard.write)),
            "read": list(map(self._rendered, guard.read)),
            "ttl": guard.ttl_seconds,
            "on_expiry": "settle",
            "max_errors": guard.max_errors,
            "remote": guard.remote,
            "params": {
                "dag_id": instance.dag_id,
                "run_id": instance.run_id,
                **{key: self._rendered(value) for key, value in guard.params.items()},
                **({"try_number": instance.try_number} if guard.is_one_task else {}),
            },
        }

    def _once_terms(self) -> Terms:
        once = self._guard.once
        if once in (False, None):
            return {}
        if once is True:
            terms = periods.once_terms(self._context["dag"], self._context["dag_run"])
        elif (key := self._rendered(once).strip()) in ("", "None"):
            raise InvalidInput(
                f"the once key {once} came out as {key!r}. Its template must give a value for every DAG run"
            )
        else:
            terms = {"once": key}
        if find_undeclared_variables(self._templates.parse(f"{self._guard.name} {once}")) & _OF_THE_INSTANCE:
            return terms
        # Otherwise the first index to finish would have all the others skipped.
        for term in ("once", "former_once"):
            if term in terms:
                terms[term] = step_name(str(terms[term]), self._map_index)
        return terms

    def _rendered(self, template: object) -> str:
        # Not the operator's own rendering, which would take a name that ends in .sql for a file.
        return str(self._templates.from_string(str(template)).render(self._context))


def signs_of(task: Any) -> set[tuple[str, str]]:
    kind = task.operator_class if task.is_mapped else type(task)
    return clients.signs_in(each.__module__ for each in kind.__mro__)


def _may_defer(task: Any) -> bool:
    return bool(task.is_mapped or getattr(task, "deferrable", False))


def _excused_ids(tasks: list[Any]) -> list[str]:
    """Airflow judges a DAG run by its last tasks, and leaves out teardowns unless they ask to count."""
    counting = [task for task in tasks if not task.is_teardown or task.on_failure_fail_dagrun] or tasks
    ids = {task.task_id for task in counting}
    last_ids = {task.task_id for task in counting if ids.isdisjoint(task.downstream_task_ids)}
    return [task.task_id for task in tasks if task.task_id not in last_ids]


def _is_plain(task: Any) -> bool:
    """Return whether it is skipped without running only after a task before it was skipped."""
    if task.is_mapped or task.get_closest_mapped_task_group():
        return False
    # As with `@task.skip_if`.
    may_skip_itself = task._pre_execute_hook or type(task).pre_execute is not BaseOperator.pre_execute
    follows_a_branch = any(each.inherits_from_skipmixin for each in task.upstream_list)
    return task.trigger_rule == "all_success" and not (may_skip_itself or follows_a_branch)
