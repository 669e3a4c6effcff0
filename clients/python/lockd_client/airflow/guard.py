"""Putting tasks under a lease, as a DAG's file is read."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from airflow.sdk import DAG, BaseOperator, TaskGroup, XComArg
from airflow.sdk.definitions.mappedoperator import MappedOperator

from lockd_client.airflow.hook import DEFAULT_CONNECTION
from lockd_client.airflow.plan import digest
from lockd_client.airflow.task import Guarded, RunLink
from lockd_client.airflow.terms import Guard
from lockd_client.core.inputs import Duration, names, to_seconds
from lockd_client.errors import InvalidInput
from lockd_client.link import observed

Target = TypeVar("Target")
_NAME_CHARACTERS = 255


def guard(
    target: Target,
    name: str,
    *,
    write: str | Iterable[str] = (),
    read: str | Iterable[str] = (),
    once: bool | str = False,
    wait: Duration = "12h",
    ttl: Duration = "5m",
    max_errors: int | None = None,
    params: Mapping[str, object] | None = None,
    ignore_ports: Iterable[int] = (),
    remote: bool | None = None,
    leave_out: object = (),
    observe: bool | None = None,
    conn_id: str = DEFAULT_CONNECTION,
) -> Target:
    """Hold `name` for a task, a task group or a whole DAG run, and return the target.

    The names, `once` and `params` are Jinja templates. `once=True` is once for each period of the schedule.
    `leave_out` takes the tasks or groups that run without the lease, or their ids.
    With `observe`, or else LOCKD_OBSERVE=1, the tasks are only recorded, and run as they would without lockd.
    """
    dag, scope, all_tasks = _scope_of(target)
    left_out = _ids(leave_out)

    def tasks() -> list[Any]:
        return [task for task in all_tasks() if left_out.isdisjoint(_ids_around(task))]

    terms = Guard(
        name=name,
        write=names(write),
        read=names(read),
        once=once,
        wait_seconds=to_seconds(wait),
        ttl_seconds=to_seconds(ttl),
        max_errors=max_errors,
        remote=remote,
        params=dict(params or {}),
        ignored_ports=list(ignore_ports),
        conn_id=conn_id,
        observe=observed.is_wanted(observe),
        scope=scope,
        tasks=tasks,
    )
    validate = dag.validate

    def guard_tasks() -> None:
        for task in tasks():
            _put_under(task, terms)

    def validate_too() -> None:
        """Airflow calls this once it has read the whole file, so tasks added after `guard` are covered."""
        if unknown := left_out.difference(*map(_ids_around, all_tasks())):
            raise InvalidInput(f"the guard of {name} cannot leave out {min(unknown)}: it has no such task")
        guard_tasks()
        validate()

    guard_tasks()
    dag.validate = validate_too
    return target


def observe_unless_guarded(dag: Any, prefix: str, **options: Any) -> None:
    """Observe a DAG that has no guard, under `prefix` and its id. It is for a cluster policy.

    The options are those of `guard`.
    """
    if any(issubclass(_class_of(task), Guarded) for task in dag.tasks):
        return
    name = prefix + dag.dag_id
    if len(name) > _NAME_CHARACTERS:
        mark = f"~{digest(name)}"
        name = name[: _NAME_CHARACTERS - len(mark)] + mark
    guard(dag, name, observe=True, **options)


def _ids(given: Any) -> set[str]:
    if isinstance(given, list | tuple | set | frozenset):
        return {each for part in given for each in _ids(part)}
    return {given if isinstance(given, str) else _scope_of(given)[1].node_id}


def _ids_around(task: Any) -> Iterator[str]:
    """Yield its own id, and those of the groups that it is in."""
    while task is not None and task.node_id:
        yield task.node_id
        task = task.parent_group if isinstance(task, TaskGroup) else task.task_group


def _scope_of(target: Any) -> tuple[Any, Any, Callable[[], list[Any]]]:
    if isinstance(target, XComArg):
        target = getattr(target, "operator", target)
    if isinstance(target, DAG):
        return target, target.task_group, lambda: list(target.tasks)
    if not isinstance(target, TaskGroup | BaseOperator | MappedOperator):
        raise TypeError(
            "guard takes a DAG, a task group or a task. Call a decorated function first: guard(load(), ...)"
        )
    if isinstance(target, TaskGroup):
        return target.dag, target, lambda: list(target.iter_tasks())
    if not target.has_dag():
        raise InvalidInput(f"put {target.task_id} in its DAG before you guard it")
    return target.dag, target, lambda: [target]


def _class_of(task: Any) -> Any:
    return task.operator_class if isinstance(task, MappedOperator) else type(task)


def _put_under(task: Any, terms: Guard) -> None:
    kind = _class_of(task)
    if issubclass(kind, Guarded):
        if kind.lockd_guard is not terms:
            raise InvalidInput(
                f"{task.task_id} is under both {kind.lockd_guard.name} and {terms.name}. "
                "A task has one lease, so that no two can deadlock: give the other name as `write` or `read`"
            )
        return
    if not terms.observe:
        _make_fit_to_wait(task, terms)
    links = (*task.operator_extra_links, RunLink())
    # A subclass, because Airflow makes each instance of a mapped task from its class.
    metaclass: Any = type(kind)
    guarded = metaclass(
        kind.__name__,
        (Guarded, kind),
        {"__module__": kind.__module__, "lockd_guard": terms, "operator_extra_links": links},
    )
    if isinstance(task, MappedOperator):
        task.operator_class = guarded
    else:
        object.__setattr__(task, "__class__", guarded)
    task.operator_extra_links = links


def _make_fit_to_wait(task: Any, terms: Guard) -> None:
    if getattr(task, "is_stub", False):
        raise InvalidInput(f"{task.task_id} does not run in Python, so it cannot be guarded")
    looks_back = task.depends_on_past or task.wait_for_downstream
    if looks_back and terms.scope is not task and task.dag.max_active_runs != 1:
        raise InvalidInput(
            f"{task.task_id} could hold {terms.name} while it waits for an earlier DAG run that needs it. "
            "Give its DAG max_active_runs=1"
        )
    if isinstance(task, MappedOperator):
        task.partial_kwargs.pop("start_from_trigger", None)
    # Such a task would begin in the triggerer, with no lease.
    task.start_from_trigger = False
