"""Writing many rows as plain tuples.

Core compiles each statement once, for whichever database is in use. Binding by name, row by row, took
longer than the database took to store the rows, so that one step is done here.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from sqlalchemy import Connection, Dialect, Table, bindparam, delete, insert, update
from sqlalchemy.sql.compiler import SQLCompiler

from lockd.store.schema import UtcTime

Row = Sequence[Any]


class _Compiled(NamedTuple):
    sql: str
    # For each of the statement's parameters, its place in a row.
    places: list[int]
    converters: list[tuple[int, Callable[[Any], Any]]]


def insert_rows(connection: Connection, table: Table, fields: tuple[str, ...], rows: Iterable[Row]) -> None:
    _execute(connection, "insert", table, fields, rows)


def update_rows(connection: Connection, table: Table, fields: tuple[str, ...], rows: Iterable[Row]) -> None:
    """The first field finds the row, and the others are set."""
    _execute(connection, "update", table, fields, rows)


def delete_rows(connection: Connection, table: Table, field: str, values: Iterable[object]) -> None:
    _execute(connection, "delete", table, (field,), ((value,) for value in values))


def _execute(
    connection: Connection, verb: str, table: Table, fields: tuple[str, ...], rows: Iterable[Row]
) -> None:
    sql, places, converters = _compile(connection.dialect, verb, table, fields)
    bound = []
    for row in rows:
        values = [row[place] for place in places]
        for index, convert in converters:
            if values[index] is not None:
                values[index] = convert(values[index])
        bound.append(tuple(values))
    if bound:
        connection.exec_driver_sql(sql, bound)


@lru_cache(maxsize=1024)
def _compile(dialect: Dialect, verb: str, table: Table, fields: tuple[str, ...]) -> _Compiled:
    parameters = {
        field: bindparam(f"p{place}", type_=table.c[field].type) for place, field in enumerate(fields)
    }
    if verb == "insert":
        statement: Any = insert(table).values(parameters).inline()
    else:
        found = table.c[fields[0]] == parameters.pop(fields[0])
        statement = (
            delete(table).where(found) if verb == "delete" else update(table).where(found).values(parameters)
        )
    compiled: SQLCompiler = statement.compile(dialect=dialect)
    places = [int(name[1:]) for name in compiled.positiontup or ()]
    converters: list[tuple[int, Callable[[Any], Any]]] = []
    for index, place in enumerate(places):
        kind = table.c[fields[place]].type
        if convert := kind.dialect_impl(dialect).bind_processor(dialect):
            # Nearly every time in one transaction is the same time.
            converters.append(
                (index, lru_cache(maxsize=8)(convert) if isinstance(kind, UtcTime) else convert)
            )
    return _Compiled(compiled.string, places, converters)
