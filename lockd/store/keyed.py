"""Loading and saving the records of lockd.rules.records."""

from collections.abc import Collection, Iterable
from itertools import groupby

from sqlalchemy import Connection, Table, bindparam, delete, insert, select, update

from lockd.rules.records import Baseline, Feed, Kind, LogPiece, Record, Step, Success, TableOrder, WorkTable
from lockd.store import schema

TABLES: dict[type, Table] = {
    Success: schema.successes,
    Baseline: schema.baselines,
    Step: schema.steps,
    LogPiece: schema.error_logs,
    WorkTable: schema.work_tables,
    TableOrder: schema.table_orders,
    Feed: schema.feeds,
}
_LOAD = {
    kind: select(table).where(table.c.key.in_(bindparam("keys", expanding=True)))
    for kind, table in TABLES.items()
}
_INSERT = {kind: insert(table) for kind, table in TABLES.items()}
_UPDATE = {kind: update(table).where(table.c.key == bindparam("old_key")) for kind, table in TABLES.items()}


def load(connection: Connection, kind: type[Kind], keys: Collection[str]) -> list[Kind]:
    return [kind(**row) for row in connection.execute(_LOAD[kind], {"keys": list(keys)}).mappings()]


def load_one(connection: Connection, kind: type[Kind], key: str) -> Kind | None:
    return next(iter(load(connection, kind, [key])), None)


def add(connection: Connection, records: Iterable[Record]) -> None:
    # Never an upsert: the primary key is what makes a second owner of a name impossible.
    for kind, group in _by_kind(records):
        connection.execute(_INSERT[kind], [record._asdict() for record in group])


def replace(connection: Connection, records: Iterable[Record]) -> None:
    for kind, group in _by_kind(records):
        rows = [record._asdict() for record in group]
        for row in rows:
            row["old_key"] = row.pop("key")
        connection.execute(_UPDATE[kind], rows)


def remove(connection: Connection, kind: type, key: str) -> None:
    connection.execute(delete(TABLES[kind]).where(TABLES[kind].c.key == key))


def _by_kind(records: Iterable[Record]) -> Iterable[tuple[type, Iterable[Record]]]:
    return groupby(sorted(records, key=lambda record: type(record).__name__), key=type)
