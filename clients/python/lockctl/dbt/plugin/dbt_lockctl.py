"""The part of `lockctl dbt` that runs inside dbt, which loads any module named dbt_* on its path.

It notes what dbt does in a file, so that dbt never waits for lockd and its own logs stay as they are set.
It also fails any node that would touch a relation which the run has not claimed: the project can change
between `dbt ls` and the build, most of all while the run waits in the queue.
On a warehouse that is reached over HTTP, it puts the run's name in each statement.

dbt's environment may lack lockd and have an older Python, so this file stands alone.
"""

from __future__ import annotations

import json
import os
import threading
from collections import Counter
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import click
from dbt.adapters.base.connections import BaseConnectionManager
from dbt.adapters.sql.connections import SQLConnectionManager
from dbt.exceptions import DbtRuntimeError
from dbt.plugins.manager import dbtPlugin
from dbt.version import get_installed_version

# The database, the schema and the table.
Relation = tuple[str, ...]

_OLDEST_DBT = (1, 8)
_BUILT = ("model", "seed", "snapshot")
_TESTS = ("test", "unit_test")
# Other commands, such as `compile`, go through the models without building them.
_BUILDING_COMMANDS = ("build", "run", "seed", "snapshot", "retry")
_HTTP_WAREHOUSES = ("snowflake", "bigquery", "databricks", "trino", "clickhouse", "athena")


def _relation(*parts: str | None) -> Relation:
    return tuple((part or "").strip('"`') for part in parts)


class Graph:
    """Which relations a node touches."""

    def __init__(self, manifest: Any, deferred: dict[str, Any], stores_failures: bool) -> None:
        functions = getattr(manifest, "functions", {})
        self.nodes = {**manifest.nodes, **manifest.sources, **manifest.unit_tests, **functions}
        self._deferred = deferred
        self._stores_failures = stores_failures

    def parents(self, node_id: str) -> list[str]:
        depends_on = getattr(self.nodes.get(node_id), "depends_on", None)
        return list(dict.fromkeys(getattr(depends_on, "nodes", ())))

    def written(self, node_id: str) -> set[Relation]:
        kind = node_id.partition(".")[0]
        if kind == "test":
            chosen = self.nodes[node_id].config.store_failures
            return self._own(node_id) if (self._stores_failures if chosen is None else chosen) else set()
        return self._own(node_id) if kind in (*_BUILT, "function") else set()

    def read(self, node_id: str, seen: set[str]) -> set[Relation]:
        """Leave out the ancestors in `seen`, and add the rest to it."""
        relations: set[Relation] = set()
        unvisited = self.parents(node_id)
        while unvisited:
            if (parent := unvisited.pop()) in seen or parent not in self.nodes:
                continue
            seen.add(parent)
            relations |= self._own(parent)
            if other := self._deferred.get(parent):
                relations.add(_relation(other["database"], other["schema"], other["alias"]))
            # An ephemeral model or a view has no rows of its own, so to read it is to read its parents.
            if self._materialized(parent) in ("ephemeral", "view"):
                unvisited += self.parents(parent)
        return relations

    def _materialized(self, node_id: str) -> str | None:
        return getattr(self.nodes[node_id].config, "materialized", None)

    def _own(self, node_id: str) -> set[Relation]:
        node = self.nodes[node_id]
        if self._materialized(node_id) == "ephemeral":
            return set()
        return {_relation(node.database, node.schema, node.identifier)}


class NodeListener:
    def __init__(self, folder: Path, context: dict[str, Any]) -> None:
        self._folder, self._context = folder, context
        self._flags = context["flags"]
        self._lock = threading.Lock()

    def __call__(self, event: Any) -> None:
        if handle := getattr(self, f"on_{event.info.name}", None):
            with self._lock:
                handle(event.data)

    @cached_property
    def _graph(self) -> Graph:
        # dbt parses the project after it has loaded its plug-ins.
        stores_failures = bool(
            getattr(self._flags, "STORE_FAILURES", False) or os.environ.get("LOCKCTL_DBT_STORES_FAILURES")
        )
        return Graph(self._context["manifest"], self._deferred_nodes(), stores_failures)

    def _deferred_nodes(self) -> dict[str, Any]:
        if not (self._flags.DEFER and (state := self._flags.DEFER_STATE or self._flags.STATE)):
            return {}
        manifest = Path(self._context["project"].project_root, state, "manifest.json")
        return dict(json.loads(manifest.read_bytes())["nodes"])


class Lister(NodeListener):
    """Under `dbt ls`: saves the relations that the selection touches."""

    def __init__(self, folder: Path, context: dict[str, Any], kinds: list[str]) -> None:
        super().__init__(folder, context)
        self._kinds = kinds

    def install(self) -> None:
        """Take the listing from `ls` itself, since not every version of dbt has an event for it."""
        from dbt.task.list import ListTask

        output_results = ListTask.output_results

        def output_and_save(task: Any, results: Any) -> Any:
            lines = list(results)
            self._save([json.loads(line)["unique_id"] for line in lines])
            return output_results(task, lines)

        ListTask.output_results = output_and_save

    def _save(self, selected: list[str]) -> None:
        written: set[Relation] = set()
        read: set[Relation] = set()
        seen: set[str] = set()
        for node_id in selected:
            if node_id.partition(".")[0] in self._kinds:
                written |= self._graph.written(node_id)
                read |= self._graph.read(node_id, seen)
        touched = {"written": sorted(written), "read": sorted(read - written)}
        (self._folder / "touched.json").write_text(json.dumps(touched))


class ClaimGuard(NodeListener):
    """Fails a node that would touch an unclaimed table, before it sends any statement."""

    def __init__(self, folder: Path, context: dict[str, Any]) -> None:
        super().__init__(folder, context)
        touched = json.loads((folder / "touched.json").read_text())
        self._writable = set(map(tuple, touched["written"]))
        self._readable = self._writable | set(map(tuple, touched["read"]))
        self._cleared: set[str] = set()

    def on_NodeCompiling(self, data: Any) -> None:
        node_id, seen = data.node_info.unique_id, set(self._cleared)
        unclaimed = self._graph.written(node_id) - self._writable
        unclaimed |= self._graph.read(node_id, seen) - self._readable
        if unclaimed:
            raise DbtRuntimeError(
                f"lockctl has not claimed {'.'.join(filter(None, min(unclaimed)))}, since `dbt ls` did not "
                "show it. If the project has changed since then, run the command again"
            )
        self._cleared = seen


class Recorder(NodeListener):
    """Notes each model's start and end, and each failed test."""

    def __init__(self, folder: Path, context: dict[str, Any]) -> None:
        super().__init__(folder, context)
        # A microbatch model starts and finishes once more for each of its batches.
        self._depth: Counter[str] = Counter()
        # The rows written by each node that has begun. A node that is skipped never begins.
        self._rows: dict[str, int | None] = {}
        self._note(kind="loaded")

    def on_NodeStart(self, data: Any) -> None:
        self._depth[data.node_info.unique_id] += 1

    def on_NodeCompiling(self, data: Any) -> None:
        node = data.node_info
        is_built = node.resource_type in _BUILT and node.materialized != "ephemeral"
        if is_built and self._flags.WHICH in _BUILDING_COMMANDS and node.unique_id not in self._rows:
            self._rows[node.unique_id] = None
            self._note(kind="started", step=self._step(node.unique_id))

    def on_NodeFinished(self, data: Any) -> None:
        node_id, result = data.node_info.unique_id, data.run_result
        self._depth[node_id] -= 1
        if data.node_info.resource_type in _TESTS and result.status in ("fail", "error"):
            self._note(
                kind="test_failed", step=self._step(self._tested(node_id)), test=data.node_info.node_name
            )
        if node_id not in self._rows:
            return
        rows = dict(result.adapter_response.items()).get("rows_affected")
        # A view gives -1.
        if isinstance(rows, (int, float)) and rows >= 0:
            self._rows[node_id] = (self._rows[node_id] or 0) + int(rows)
        if not self._depth[node_id]:
            rows, failed = self._rows.pop(node_id), result.status != "success"
            self._note(kind="ended", step=self._step(node_id), rows=rows, failed=failed)

    def _tested(self, test_id: str) -> str:
        """Return the model that the test is about, or the test itself if it is about no single model."""
        # `dbt retry` keeps its manifest to itself.
        if "manifest" not in self._context:
            return test_id
        parents = self._graph.parents(test_id)
        attached = getattr(self._graph.nodes.get(test_id), "attached_node", None)
        return attached or (parents[0] if len(parents) == 1 else test_id)

    def _step(self, node_id: str) -> str:
        _, package, name = node_id.split(".", 2)
        return name if package == self._context["project"].project_name else f"{package}.{name}"

    def _note(self, **fields: object) -> None:
        _note(self._folder, **fields)


class Tagger:
    """Names the run in each statement, so that lockd can end it.

    dbt's `query-comment` would not do: it is the user's, and a variable in it has dbt parse the project anew.
    """

    def __init__(self, folder: Path, app_name: str) -> None:
        self._folder, self._comment = folder, f"/* {app_name} */"
        self._noted: set[str] = set()

    def install(self) -> None:
        add_comment, add_query = BaseConnectionManager._add_query_comment, SQLConnectionManager.add_query

        def add_comment_and_tag(manager: Any, sql: str) -> str:
            return self._tagged(manager.TYPE, add_comment(manager, sql))

        def add_tagged_query(manager: Any, sql: str, *arguments: Any, **options: Any) -> Any:
            return add_query(manager, self._tagged(manager.TYPE, sql), *arguments, **options)

        # Both are needed. Some adapters never call `add_query`. Others add the comment to a whole script, and
        # then split that into statements for `add_query`.
        BaseConnectionManager._add_query_comment = add_comment_and_tag
        SQLConnectionManager.add_query = add_tagged_query

    def _tagged(self, warehouse: str, sql: str) -> str:
        if warehouse not in _HTTP_WAREHOUSES or not sql.strip():
            return sql
        if warehouse not in self._noted:
            _note(self._folder, kind="remote", warehouse=warehouse)
            self._noted.add(warehouse)
        if warehouse == "athena":
            # Athena refuses such a comment in some of its DDL.
            return sql
        if warehouse == "snowflake":
            # Snowflake drops a leading comment from its history, so this one goes last.
            statement = sql.rstrip().rstrip(";")
            return sql if statement.endswith(self._comment) else f"{statement}\n{self._comment}"
        return sql if sql.startswith(self._comment) else f"{self._comment} {sql}"


def _note(folder: Path, **fields: object) -> None:
    # A full disk may cost the record, but not the build.
    with suppress(OSError), (folder / "notes.jsonl").open("a") as notes:
        notes.write(json.dumps(fields) + "\n")


class Lockctl(dbtPlugin):  # type: ignore[misc]
    def initialize(self) -> None:
        # Here, since an older dbt lacks it and must still run.
        from dbt_common.events.event_manager_client import add_callback_to_manager

        folder, context = Path(os.environ["LOCKCTL_DBT_FOLDER"]), click.get_current_context().obj
        if kinds := os.environ.get("LOCKCTL_DBT_LISTED_KINDS"):
            Lister(folder, context, kinds.split()).install()
            return
        add_callback_to_manager(Recorder(folder, context))
        duties = os.environ["LOCKCTL_DBT_DUTIES"].split()
        if "tag" in duties:
            Tagger(folder, os.environ["LOCKD_APP_NAME"]).install()
        if "guard" in duties:
            add_callback_to_manager(ClaimGuard(folder, context))


_version = get_installed_version()
plugins = [Lockctl] if (int(_version.major), int(_version.minor)) >= _OLDEST_DBT else []
