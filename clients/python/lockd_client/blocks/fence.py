"""The fencing check, made inside the caller's warehouse transaction.

Updating a name's row locks it until that transaction ends, so two fenced transactions cannot
interleave, and the one with the older token finds the newer one's there.
"""

import re
import sys
from collections.abc import Collection, Iterable
from contextlib import closing, suppress
from typing import Any

from lockd_client.errors import InvalidInput, LeaseLost

FENCE_DDL = "CREATE TABLE lockd_fence (name VARCHAR(600) NOT NULL PRIMARY KEY, token NUMERIC(16) NOT NULL)"

_RAISE = "UPDATE lockd_fence SET token = CASE WHEN token < {} THEN {} ELSE token END WHERE name = {}"
_TOUCH = "UPDATE lockd_fence SET token = token WHERE 1 = 0"
_READ = "SELECT token FROM lockd_fence WHERE name = {}"
_ADD = "INSERT INTO lockd_fence (name, token) VALUES ({}, 0)"

_MYSQL_DRIVERS = ("pymysql", "MySQLdb", "mysql", "mariadb")
# Two first writers may both find no row. Elsewhere the second fails on the key, which is safe too.
_IF_MISSING = {
    **dict.fromkeys(("sqlite3", "psycopg", "psycopg2", "pg8000"), " ON CONFLICT DO NOTHING"),
    **dict.fromkeys(_MYSQL_DRIVERS, " ON DUPLICATE KEY UPDATE token = token"),
}
# A plain SELECT on MySQL reads the transaction's snapshot, which can be older than the row just locked.
_LATEST = dict.fromkeys(_MYSQL_DRIVERS, " FOR UPDATE")
# How to ask whether a transaction is open, for databases that have no standard savepoints.
_TRANSACTION = {"snowflake": "SELECT CURRENT_TRANSACTION()", "pymssql": "SELECT @@TRANCOUNT"}
_MISSING_TABLE = re.compile(r"(?i)not exist|n't exist|no such table|invalid object name")
_PLACEHOLDERS = {"qmark": "?", "format": "%s", "pyformat": "%s", "numeric": ":{}", "named": ":p{}"}


class FencedConnection:
    """A DB-API connection, or a SQLAlchemy connection or session."""

    def __init__(self, connection: Any) -> None:
        self._given: Any = connection
        if hasattr(connection, "get_bind"):
            connection = connection.connection()
        self._sqlalchemy: Any = connection if hasattr(connection, "exec_driver_sql") else None
        if self._sqlalchemy is not None:
            connection = connection.connection
        # A pool hands out a proxy.
        self._driver_connection = getattr(connection, "dbapi_connection", connection)
        self._driver, self._paramstyle = _identify(self._driver_connection)

    def fence(self, keys: Collection[str], checks: Iterable[str], token: int) -> None:
        try:
            # Sorted, so that two runs with several names cannot deadlock.
            newest: dict[str, int | None] = {key: self._claim(key, token) for key in sorted(keys)}
            if not keys:
                # Some drivers begin a transaction only at a write.
                self._execute(_TOUCH)
            newest |= {key: self._read(key) for key in checks}
        except Exception as error:
            if _MISSING_TABLE.search(str(error)):
                error.add_note(f"lease.fence needs this table in the warehouse: {FENCE_DDL}")
            raise
        for key, found in newest.items():
            if found and found > token:
                raise LeaseLost(f"a newer holder of {key!r} has written (its token is {found}, ours {token})")
        if not self._in_transaction():
            raise InvalidInput(
                "lease.fence needs a transaction, and cannot tell that this connection is in one"
            )

    def roll_back(self) -> None:
        try:
            owner = self._given.get_transaction() if self._given is self._sqlalchemy else self._given
            owner.rollback()
        except Exception:
            # psycopg refuses inside its own transaction block. There, any error dooms the transaction.
            with suppress(Exception):
                self._execute("SELECT 1 / 0")

    def _claim(self, key: str, token: int) -> int:
        self._execute(_RAISE, token, token, key)
        if (found := self._read(key, locking=True)) is None:
            self._execute(_ADD + _IF_MISSING.get(self._driver, ""), key)
            self._execute(_RAISE, token, token, key)
            found = self._read(key, locking=True)
        if found is None or found < token:
            raise InvalidInput(
                "lockd_fence did not keep the token. Can its columns hold the name and 16 digits?"
            )
        return found

    def _read(self, key: str, locking: bool = False) -> int | None:
        statement = _READ + _LATEST.get(self._driver, "") if locking else _READ
        row = self._execute(statement, key)
        return None if row is None else int(_first(row))

    def _execute(self, template: str, *values: object) -> Any:
        numbers = range(1, len(values) + 1)
        statement = template.format(*(_PLACEHOLDERS[self._paramstyle].format(number) for number in numbers))
        by_name = {f"p{number}": value for number, value in enumerate(values, 1)}
        bound = by_name if self._paramstyle == "named" else values
        wants_row = statement.startswith("SELECT")
        if self._sqlalchemy is not None:
            result = self._sqlalchemy.exec_driver_sql(statement, bound)
            return result.first() if wants_row else None
        with closing(self._driver_connection.cursor()) as cursor:
            cursor.execute(statement, bound)
            return next(iter(cursor.fetchall()), None) if wants_row else None

    def _in_transaction(self) -> bool:
        connection = self._driver_connection
        if self._sqlalchemy is not None and not self._sqlalchemy.in_transaction():
            return False
        if self._driver in ("psycopg", "psycopg2"):
            return bool(connection.info.transaction_status)
        if self._driver == "sqlite3":
            return bool(connection.in_transaction)
        if getattr(connection, "autocommit", None) is False:
            return True
        # Elsewhere the database is asked: in autocommit, a savepoint is gone by the next statement.
        try:
            if question := _TRANSACTION.get(self._driver):
                return bool(_first(self._execute(question)))
            self._execute("SAVEPOINT lockd_fence")
            self._execute("ROLLBACK TO SAVEPOINT lockd_fence")
        except Exception:
            return False
        return True


def _first(row: Any) -> Any:
    return next(iter(row.values())) if isinstance(row, dict) else row[0]


def _identify(connection: Any) -> tuple[str, str]:
    """Return the driver's package and its way of marking parameters."""
    if "duckdb" in type(connection).__module__:
        raise InvalidInput("lease.fence cannot guard DuckDB, whose cursors are separate transactions")
    if hasattr(connection, "cursor"):
        for kind in type(connection).__mro__:
            module = kind.__module__
            while module:
                if paramstyle := getattr(sys.modules.get(module), "paramstyle", None):
                    return module.partition(".")[0], paramstyle
                module = module.rpartition(".")[0]
    raise InvalidInput(
        f"lease.fence needs a DB-API or SQLAlchemy connection, not a {type(connection).__name__}"
    )
