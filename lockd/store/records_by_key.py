"""Loading and saving the records of lockd.rules.state.records."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import cast

from sqlalchemy import Connection, Table, select

from lockd.rules.state.records import (
    Baseline,
    Clearing,
    CountedLog,
    Feed,
    LogPiece,
    Mark,
    Record,
    RecordType,
    Step,
    Success,
    TableOrder,
    WorkTable,
)
from lockd.store import schema
from lockd.store.write.statements import Cursor

Key = tuple[type, str]

_MOST_BASELINES_KEPT = 2000

TABLES: dict[type[Record], Table] = {
    Success: schema.successes,
    Clearing: schema.clearings,
    Mark: schema.marks,
    Baseline: schema.baselines,
    Step: schema.steps,
    LogPiece: schema.error_logs,
    CountedLog: schema.counted_logs,
    WorkTable: schema.work_tables,
    TableOrder: schema.table_orders,
    Feed: schema.feeds,
}


class RecentBaselines:
    """Every run needs its name's baseline as it starts and as it ends, so a writer keeps those it has seen.

    They hold only until another writer commits.
    """

    def __init__(self) -> None:
        self._known: dict[Key, Record | None] = {}

    def load(self, cursor: Cursor, keys: Collection[str]) -> dict[Key, Record | None]:
        if len(self._known) > _MOST_BASELINES_KEPT:
            self._known.clear()
        self._known |= load(cursor, Baseline, [key for key in keys if (Baseline, key) not in self._known])
        return {(Baseline, key): self._known[Baseline, key] for key in keys}

    def note_saved(self, changes: Mapping[Key, Record | None]) -> None:
        self._known |= {key: record for key, record in changes.items() if key in self._known}


def load(cursor: Cursor, kind: type[Record], keys: Collection[str]) -> dict[Key, Record | None]:
    found = {row[0]: kind._make(row) for row in cursor.select(TABLES[kind], kind._fields, keys)}
    return {(kind, key): found.get(key) for key in keys}


def load_one(connection: Connection, kind: type[RecordType], key: str) -> RecordType | None:
    table = TABLES[cast("type[Record]", kind)]
    row = connection.execute(select(table).where(table.c.key == key)).mappings().first()
    return None if row is None else kind(**row)


def save(cursor: Cursor, changes: Mapping[Key, Record | None], stored: Mapping[Key, Record | None]) -> None:
    groups: dict[tuple[type[Record], bool], list[Record]] = defaultdict(list)
    for (kind, key), record in changes.items():
        if record is None:
            cursor.delete(TABLES[kind], "key", [key])
        else:
            groups[kind, stored.get((kind, key)) is not None].append(record)
    for (kind, exists), records in groups.items():
        # Never an upsert: the primary key is what makes a second owner of a name impossible.
        write = cursor.update if exists else cursor.insert
        write(TABLES[kind], kind._fields, records)
