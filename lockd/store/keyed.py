"""Loading and saving the records of lockd.rules.records."""

from collections import defaultdict
from collections.abc import Collection, Container, Mapping
from typing import Any, cast

from sqlalchemy import Connection, Select, Table, bindparam, select

from lockd.rules.records import Baseline, Feed, Kind, LogPiece, Record, Step, Success, TableOrder, WorkTable
from lockd.store import bulk, schema

Key = tuple[type, str]

TABLES: dict[type[Record], Table] = {
    Success: schema.successes,
    Baseline: schema.baselines,
    Step: schema.steps,
    LogPiece: schema.error_logs,
    WorkTable: schema.work_tables,
    TableOrder: schema.table_orders,
    Feed: schema.feeds,
}
_LOAD: dict[type, Select[Any]] = {
    kind: select(*(table.c[field] for field in kind._fields)).where(
        table.c.key.in_(bindparam("keys", expanding=True))
    )
    for kind, table in TABLES.items()
}


def load(connection: Connection, kind: type[Kind], keys: Collection[str]) -> list[Kind]:
    return [
        cast(Kind, kind._make(row)) for row in connection.execute(_LOAD[kind], {"keys": list(keys)}).all()
    ]


def load_one(connection: Connection, kind: type[Kind], key: str) -> Kind | None:
    return next(iter(load(connection, kind, [key])), None)


def save(connection: Connection, changes: Mapping[Key, Record | None], stored: Container[Key]) -> None:
    groups: dict[tuple[type[Record], bool], list[Record]] = defaultdict(list)
    for (kind, key), record in changes.items():
        if record is None:
            bulk.delete_rows(connection, TABLES[kind], "key", [key])
        else:
            groups[kind, (kind, key) in stored].append(record)
    for (kind, exists), records in groups.items():
        # Never an upsert: the primary key is what makes a second owner of a name impossible.
        write = bulk.update_rows if exists else bulk.insert_rows
        write(connection, TABLES[kind], kind._fields, records)
