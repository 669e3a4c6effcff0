"""What a guard has asked of lockd. Tasks store it in an Airflow Variable, for the scheduler's keeper."""

import hashlib
import json
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from lockd_client.core import calls
from lockd_client.core.effects import Routine
from lockd_client.core.request import Request
from lockd_client.core.retries import Link
from lockd_client.errors import LeaseLost
from lockd_client.records import Run

# Airflow Variables: one that tells this Airflow from any other, and one for each plan, for each
# connection, and for each DAG run that a guarded task waits for.
INSTALLATION_KEY = "lockd/installation"
PLAN_KEYS = "lockd/lease/"
REACH_KEYS = "lockd/reach/"
AWAITED_KEYS = "lockd/awaited/"
_READABLE_CHARACTERS = 200


@dataclass(kw_only=True)
class Plan:
    conn_id: str
    dag_id: str
    run_id: str
    task_ids: list[str]
    # The tasks whose failure does not itself fail the run. As in a DAG run, only the last tasks count.
    excused_ids: list[str] = field(default_factory=list)
    # For each task that is skipped only when a task before it was: the tasks just before it.
    follows: dict[str, list[str]]
    # Set if each index of a mapped task or group has a lease of its own.
    map_index: int | None
    # The lease is for one try of one task.
    is_one_task: bool
    # It is for every task of its DAG.
    is_whole_dag: bool = False
    # The fields of its latest Acquire, and when that gives up, in seconds since 1970.
    request: dict[str, Any]
    gives_up_at: float
    # The kind and place of the remote work that each task can leave running while it is deferred.
    deferred_work: dict[str, list[tuple[str, str]]] = field(default_factory=dict)

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls(**json.loads(text))

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    def without_tasks(self) -> Self:
        """Return what a waiter needs. In MySQL, a trigger's arguments must fit in 64 KiB."""
        return replace(self, task_ids=[], excused_ids=[], follows={}, deferred_work={})

    @property
    def key(self) -> str:
        return PLAN_KEYS + str(self.request["guid"]).rpartition("#")[2]

    @property
    def description_of_parts(self) -> str:
        """The description that marks the other Variables which are deleted with this plan."""
        return f"Part of {self.key}. The scheduler removes this."

    @property
    def is_observed(self) -> bool:
        return bool(self.request.get("observe"))

    @property
    def owner(self) -> dict[str, Any]:
        return {"name": self.request["name"], "guid": self.request["guid"]}

    def taken_up(self, link: Link, on_wait: Callable[[str], object] | None = None) -> Request:
        return Request(
            link, self.request | {"wait_seconds": max(0.0, self.gives_up_at - time.time())}, on_wait
        )

    def latest_run(self, link: Link) -> Routine[Run | None]:
        try:
            run: Run = (yield from link.ask("FindRun", **self.owner, latest=True))["run"]
        except LeaseLost:
            return None
        return run

    def abandoned_work(self, link: Link, run: Run, only: str | None = None) -> Routine[dict[str, Any] | None]:
        """Return a `supervisor` field for remote work that deferred steps started and never returned to."""
        steps = (yield from calls.run(link, run.id)).steps if self.deferred_work else ()
        task_ids = {task_id_of(each.name) for each in steps if not each.status and only in (None, each.name)}
        if not (deferred := task_ids & self.deferred_work.keys()):
            return None
        signs = {(kind, place) for each in deferred for kind, place in self.deferred_work[each]}
        remote = [{"kind": kind, "place": place} for kind, place in sorted(signs)]
        return {"remote": remote, "was_cut_short": True}


def guid(installation: str, name: str, *place: object) -> str:
    """A run id alone will not do: two DAGs on one schedule share it, and so do two Airflows."""
    readable = "/".join(str(part) for part in place if part is not None)
    return f"{readable[:_READABLE_CHARACTERS]}#{digest(installation, name, *place)}"


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:20]


def step_name(task_id: str, map_index: int | None) -> str:
    return task_id if map_index is None or map_index < 0 else f"{task_id}[{map_index}]"


def task_id_of(step: str) -> str:
    return step.partition("[")[0]
