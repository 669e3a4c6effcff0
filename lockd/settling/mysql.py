"""How MySQL and MariaDB list their sessions and end one."""

import re
import time
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from sqlalchemy import URL, Connection, text
from sqlalchemy.exc import DBAPIError

from lockd.rules.state.database_sessions import Session
from lockd.settling.appearances import Appearances
from lockd.settling.sql import Age, Blind, SessionRow, SqlDatabase, prepared_transaction

_NO_GRANT_TABLES, _NO_SUCH_SESSION, _TABLE_DENIED = 1290, 1094, 1142
# The second is XAER_RMERR, with which MySQL 8 refuses XA RECOVER.
_XA_DENIED = (1227, 1401)
_PROGRAMS = """
    SELECT processlist_id, attr_value FROM performance_schema.session_connect_attrs
    WHERE attr_name = 'program_name'"""
# A lock of its own is the one mark that any client can make, and that a default server shows.
_LOCKS = """
    SELECT id, :name FROM information_schema.processlist
    WHERE IS_USED_LOCK(CONCAT(:name, '/', id)) = id"""


class MySql(SqlDatabase):
    kind = "mysql"
    default_port = 3306
    must_be_watched = True
    # All that it tells of a session's start is the time since its latest statement began or ended.
    # MySQL's whole seconds may have been rounded up. Only MariaDB reads the comments.
    # MySQL gives no work_age: its count may restart inside a procedure, which would seem a later job's.
    listing = """
        SELECT id, '', user, '', host, command <> 'Sleep',
               GREATEST(time - 1, 0 /*M! + time_ms / 1000 */),
               CASE WHEN command <> 'Sleep' THEN COALESCE(/*M! time_ms / 1000, */ NULL) END
        FROM information_schema.processlist WHERE id <> CONNECTION_ID() AND host <> ''"""
    place = "SELECT NULL, @@port, @@socket"

    def __init__(self, url: URL) -> None:
        super().__init__(url)
        self._sessions, self._transactions = Appearances(), Appearances()

    def lacking_grants(self, connection: Connection) -> list[str]:
        grants = _own_grants(connection)
        to_see, others = [], []
        if not _is_granted(grants, "PROCESS"):
            to_see.append("PROCESS ON *.*")
        if _shows_programs(connection) and not _can_read_programs(connection):
            to_see.append("SELECT ON performance_schema.session_connect_attrs")
        is_mariadb = getattr(connection.dialect, "is_mariadb", False)
        if not _is_granted(grants, "CONNECTION[ _]ADMIN|SUPER"):
            others.append("CONNECTION ADMIN ON *.*" if is_mariadb else "CONNECTION_ADMIN ON *.*")
        if not is_mariadb and _xa_transactions(connection) is None:
            others.append("XA_RECOVER_ADMIN ON *.*")
        if not (to_see or others):
            return []
        user, _, host = str(connection.scalar(text("SELECT CURRENT_USER()"))).rpartition("@")
        statements = [f"GRANT {each} TO '{user}'@'{host}';" for each in (*to_see, *others)]
        if to_see:
            raise Blind(statements)
        return statements

    def list_sessions(self, connection: Connection) -> list[SessionRow]:
        asked_at = time.monotonic()
        rows = super().list_sessions(connection)
        listed = {(row.id, row.client): float(row.began or 0) for row in rows}
        self._sessions.note(listed.items(), asked_at, time.monotonic())
        return rows

    def ages(self, connection: Connection, rows: Sequence[SessionRow]) -> list[Age]:
        now = time.monotonic()
        return [self._sessions.age_of((row.id, row.client), now) for row in rows]

    def prepared_transactions(self, connection: Connection) -> list[Session]:
        asked_at = time.monotonic()
        names = _xa_transactions(connection)
        if names is None:
            return []
        now = time.monotonic()
        self._transactions.note(((name, 0) for name in names), asked_at, now)
        return [prepared_transaction(name, "", self._transactions.age_of(name, now)) for name in names]

    def marks(self, connection: Connection, app_names: Collection[str]) -> Iterable[tuple[Any, str]]:
        if app_names and _shows_programs(connection):
            yield from connection.execute(text(_PROGRAMS)).all()
        for name in app_names:
            yield from connection.execute(text(_LOCKS), {"name": name}).all()

    def end_session(self, connection: Connection, session: Session) -> bool:
        try:
            connection.execute(text(f"KILL CONNECTION {int(session.id)}"))
        except DBAPIError as error:
            if _code(error) == _NO_SUCH_SESSION:
                return False
            raise
        return True


def _shows_programs(connection: Connection) -> bool:
    return bool(connection.scalar(text("SELECT @@performance_schema")))


def _can_read_programs(connection: Connection) -> bool:
    try:
        connection.execute(text(_PROGRAMS + " LIMIT 1"))
    except DBAPIError as error:
        if _code(error) == _TABLE_DENIED:
            return False
        raise
    return True


def _xa_transactions(connection: Connection) -> list[str] | None:
    """Return the names of those that are prepared, or None if the login may not ask."""
    try:
        names = [row.data for row in connection.execute(text("XA RECOVER"))]
    except DBAPIError as error:
        if _code(error) in _XA_DENIED:
            return None
        raise
    return [name.decode(errors="backslashreplace") if isinstance(name, bytes) else name for name in names]


def _own_grants(connection: Connection) -> Sequence[str]:
    try:
        return connection.scalars(text("SHOW GRANTS")).all()
    except DBAPIError as error:
        if _code(error) == _NO_GRANT_TABLES:
            return ["GRANT ALL PRIVILEGES ON *.* TO anybody"]
        raise


def _is_granted(grants: Iterable[str], privilege: str) -> bool:
    return any(re.match(rf"GRANT .*\b({privilege}|ALL PRIVILEGES)\b.* ON \*\.\* ", each) for each in grants)


def _code(error: DBAPIError) -> object:
    return error.orig.args[0] if error.orig and error.orig.args else None
