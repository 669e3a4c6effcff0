"""The write loop's statements: compiled once by Core, then run on the driver with plain tuples.

Core's own execution binds by name, row by row, and took longer than the database took to do the work.
"""

import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from itertools import chain
from types import NoneType
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import (
    JSON,
    Boolean,
    Connection,
    Dialect,
    Table,
    Text,
    bindparam,
    delete,
    func,
    insert,
    literal_column,
    select,
    update,
)

from lockd.rules.state.model import Expiry, Letter, Outcome, State
from lockd.store.database import to_json
from lockd.store.schema import UtcTime

# SQLite before 3.32 takes 999 in one statement.
MOST_PARAMETERS = 512

Value = TypeVar("Value")
Row = Sequence[Any]
Fields = tuple[str, ...]
_Converters = list[tuple[int, Callable[[Any], Any]]]


# For each value whose type has no adapter, the driver raises and discards an AttributeError, which is slow.
# The adapter for None is a dict's `get` because that runs in C, where a lambda would not.
sqlite3.register_adapter(NoneType, {None: None}.get)
for _words in (Expiry, Letter, Outcome, State):
    sqlite3.register_adapter(_words, str.__str__)


class _Compiled(NamedTuple):
    sql: str
    # For each of the statement's parameters, which of a row's values it takes.
    places: list[int]
    converters: _Converters


class Cursor:
    def __init__(self, connection: Connection) -> None:
        self._dialect = connection.dialect
        self._cursor = connection.connection.cursor()

    def lock_row(self, table: Table, fields: Fields) -> Row:
        """Lock and return the table's only row. Its values must need no conversion."""
        self._cursor.execute(_locking(self._dialect, table, fields))
        row: Row = self._cursor.fetchall()[0]
        return row

    def select(self, table: Table, fields: Fields, keys: Collection[str]) -> list[Row]:
        """Return the rows whose first field is one of the keys."""
        if not keys:
            return []
        if len(keys) > MOST_PARAMETERS:
            return [row for some in in_chunks(keys) for row in self.select(table, fields, some)]
        # Padded to a power of two, so that few statements have to be compiled and prepared.
        size = _power_of_two_at_least(len(keys))
        self._cursor.execute(
            _selection(self._dialect, table, fields, size), [*keys, *[""] * (size - len(keys))]
        )
        rows = self._cursor.fetchall()
        if not rows:
            return []
        type_codes: Any = tuple(each[1] for each in self._cursor.description or ())
        converters = _readers(self._dialect, table, fields, type_codes)
        return list(zip(*_converted(rows, converters), strict=True))

    def insert(self, table: Table, fields: Fields, rows: Collection[Row]) -> None:
        self._write("insert", table, fields, rows)

    def update(self, table: Table, fields: Fields, rows: Collection[Row]) -> None:
        """The first field finds the row, and the others are set."""
        self._write("update", table, fields, rows)

    def delete(self, table: Table, field: str, values: Iterable[object]) -> None:
        self._write("delete", table, (field,), [(value,) for value in values])

    def _write(self, verb: str, table: Table, fields: Fields, rows: Collection[Row]) -> None:
        if not rows:
            return
        if self._dialect.name == "postgresql":
            # Over a connection, one statement for all the rows costs a fraction of one for each.
            batch = to_json([dict(zip(fields, row, strict=True)) for row in rows])
            self._cursor.execute(_for_all_rows(self._dialect, verb, table, fields), [batch])
        else:
            sql, places, converters = _for_each_row(self._dialect, verb, table, fields)
            columns = _converted(rows, converters)
            values = list(zip(*map(columns.__getitem__, places), strict=True))
            if verb == "insert":
                self._insert_together(sql, values)
            elif verb == "delete":
                self._delete_together(sql, values)
            else:
                self._cursor.executemany(sql, values)

    def _insert_together(self, sql_for_one: str, rows: Sequence[Row]) -> None:
        """Insert many rows with one statement.

        The driver releases the interpreter's lock at each statement, and under load waits long to get it
        back.
        """
        another = "," + sql_for_one.rpartition("VALUES")[2]
        while rows:
            # A power of two, so that few statements have to be prepared.
            size = _power_of_two_at_most(min(len(rows), MOST_PARAMETERS // len(rows[0])))
            self._cursor.execute(sql_for_one + another * (size - 1), [*chain.from_iterable(rows[:size])])
            rows = rows[size:]

    def _delete_together(self, sql_for_one: str, rows: Sequence[Row]) -> None:
        """Delete many rows with one statement. The last key is repeated to make up a power of two."""
        for keys in in_chunks([key for (key,) in rows]):
            size = _power_of_two_at_least(len(keys))
            sql = sql_for_one.replace("= ?", f"IN ({','.join('?' * size)})")
            self._cursor.execute(sql, keys + keys[-1:] * (size - len(keys)))


def in_chunks(values: Collection[Value]) -> Iterator[list[Value]]:
    listed = list(values)
    return (listed[start : start + MOST_PARAMETERS] for start in range(0, len(listed), MOST_PARAMETERS))


def _power_of_two_at_least(count: int) -> int:
    return 1 << (count - 1).bit_length()


def _power_of_two_at_most(count: int) -> int:
    return 1 << (count.bit_length() - 1)


def _converted(rows: Iterable[Row], converters: _Converters) -> list[Iterable[Any]]:
    """Return their columns. Converting a column at a time leaves no loop over the rows to the interpreter."""
    columns: list[Iterable[Any]] = list(zip(*rows, strict=True))
    for place, convert in converters:
        columns[place] = map(convert, columns[place])
    return columns


def _json_or_null(value: object) -> str | None:
    return None if value is None else to_json(value)


# Most transactions have only a few different times.
@lru_cache(maxsize=64)
def _time_text(value: datetime | None) -> str | None:
    """Spell it as Core does for SQLite, but more quickly."""
    return value.astimezone(UTC).isoformat(" ", "microseconds").removesuffix("+00:00") if value else None


def _statement(verb: str, table: Table, values: dict[str, Any]) -> Any:
    if verb == "insert":
        return insert(table).values(values).inline()
    key, *others = values
    found = table.c[key] == values[key]
    if verb == "delete":
        return delete(table).where(found)
    return update(table).where(found).values({field: values[field] for field in others})


@lru_cache(maxsize=1024)
def _for_each_row(dialect: Dialect, verb: str, table: Table, fields: Fields) -> _Compiled:
    parameters = {
        field: bindparam(f"p{place}", type_=table.c[field].type) for place, field in enumerate(fields)
    }
    statement = _statement(verb, table, parameters)
    if verb == "insert":
        # To be able to undo one statement, SQLite would copy each page that it touches to a temporary
        # file. Any error rolls back the whole transaction anyway.
        statement = statement.prefix_with("OR FAIL")
    compiled = statement.compile(dialect=dialect)
    places = [int(name[1:]) for name in compiled.positiontup]
    converters: _Converters = []
    for place, field in enumerate(fields):
        kind = table.c[field].type
        if isinstance(kind, JSON):
            converters.append((place, _json_or_null if table.c[field].nullable else to_json))
        elif isinstance(kind, UtcTime):
            converters.append((place, _time_text))
        elif isinstance(kind, Boolean) and (convert := kind.dialect_impl(dialect).bind_processor(dialect)):
            converters.append((place, lru_cache(maxsize=64)(convert)))
    return _Compiled(compiled.string, places, converters)


@lru_cache(maxsize=1024)
def _for_all_rows(dialect: Dialect, verb: str, table: Table, fields: Fields) -> str:
    shape: Any = literal_column(f"NULL::{table.name}")
    given = func.json_populate_recordset(shape, bindparam("rows", type_=Text).cast(JSON)).table_valued(
        *fields
    )
    if verb == "insert":
        return str(insert(table).from_select(fields, select(given)).compile(dialect=dialect))
    return str(_statement(verb, table, {field: given.c[field] for field in fields}).compile(dialect=dialect))


@lru_cache
def _locking(dialect: Dialect, table: Table, fields: Fields) -> str:
    return str(select(*(table.c[field] for field in fields)).with_for_update().compile(dialect=dialect))


@lru_cache(maxsize=1024)
def _selection(dialect: Dialect, table: Table, fields: Fields, size: int) -> str:
    wanted = table.c[fields[0]].in_([bindparam(f"p{place}") for place in range(size)])
    return str(select(*(table.c[field] for field in fields)).where(wanted).compile(dialect=dialect))


@lru_cache
def _readers(dialect: Dialect, table: Table, fields: Fields, type_codes: tuple[Any, ...]) -> _Converters:
    kinds = (table.c[field].type.dialect_impl(dialect) for field in fields)
    readers = (kind.result_processor(dialect, code) for kind, code in zip(kinds, type_codes, strict=True))
    return [(index, reader) for index, reader in enumerate(readers) if reader]
