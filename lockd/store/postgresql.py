"""What only PostgreSQL needs: failover, and getting free of replicas and servers that freeze.

The driver takes 10 MB, so it is imported only where it is used.
"""

import logging
import os
import re
import socket
from contextlib import suppress
from functools import cache
from typing import Any

from sqlalchemy import URL, Connection, Engine, event, text
from sqlalchemy.exc import DBAPIError, OperationalError

log = logging.getLogger(__name__)

DRIVER = "postgresql+psycopg"
CONNECTION = {
    "application_name": "lockd",
    "client_encoding": "utf8",
    "connect_timeout": "2",
    "keepalives_idle": "5",
    "keepalives_interval": "1",
    "keepalives_count": "5",
    "tcp_user_timeout": "10000",
    "target_session_attrs": "read-write",
}
# The driver can read times in no other style.
ISO_DATES = "SET DateStyle = ISO"
READER_SETTINGS = (
    ISO_DATES,
    # Every statement finds its rows by an index. Left to its estimates, which lag a table that
    # fills and empties as fast as the claims do, the planner would scan the whole history.
    "SET enable_seqscan = off",
    "SET enable_hashjoin = off",
    "SET enable_mergejoin = off",
    "SET jit = off",
    "SET max_parallel_workers_per_gather = 0",
)
WRITER_SETTINGS = (
    *READER_SETTINGS,
    # Short, so that a waiting replica soon looks for a frozen one to evict.
    "SET lock_timeout = '750ms'",
    "SET idle_in_transaction_session_timeout = '30s'",
    "SET plan_cache_mode = force_generic_plan",
    # Anything weaker would acknowledge a grant that a synchronous standby does not have.
    "SELECT set_config('synchronous_commit', 'on', false) "
    "WHERE current_setting('synchronous_commit') <> 'remote_apply'",
)

_LOCK_NOT_AVAILABLE = "55P03"
_MIGRATION_LOCK = 0x6C6F636B64  # "lockd"
# The cluster, and the timeline that each promotion starts.
_LINEAGE = (
    "SELECT system_identifier || '/' || left(pg_walfile_name(pg_current_wal_lsn()), 8) "
    "FROM pg_control_system()"
)
_CLUSTER = "SELECT system_identifier FROM pg_control_system()"
# The classes of error for what a server does not have or allow.
_REFUSED = ("0A", "42", "55", "P0", "XX")
_POOLER_PROBES = 50
# The idle time-out would miss a replica that froze half way through sending a batch.
_EVICT = text(
    """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user AND wait_event_type = 'Client'
      AND state_change < clock_timestamp() - interval '1.4 seconds'
      AND pid IN (SELECT pid FROM pg_locks WHERE relation = 'lockd_clock'::regclass AND mode = 'RowShareLock')
    """
)


def url_with_several_hosts(typed: str) -> URL:
    """Read libpq's postgresql://a:5432,b:5432/db, which SQLAlchemy cannot."""
    import psycopg

    try:
        parts = psycopg.conninfo.conninfo_to_dict("postgresql://" + typed.partition("://")[2])
    except psycopg.Error:
        raise ValueError from None
    query = {name: str(value) for name, value in parts.items()}
    return URL.create(
        DRIVER,
        query.pop("user", None),
        query.pop("password", None),
        database=query.pop("dbname", None),
        query=query,
    )


def label(url: URL) -> str:
    # The query string can hold a password too.
    where = {name: value for name, value in url.query.items() if name in ("host", "port")}
    return (
        url.set(drivername="postgresql", query=where).render_as_string(hide_password=True).replace("%2C", ",")
    )


def require_unicode(connection: Connection) -> None:
    encoding = connection.exec_driver_sql("SHOW server_encoding").scalar_one()
    # SQL_ASCII keeps whatever bytes it is given.
    if encoding not in ("UTF8", "SQL_ASCII"):
        raise OSError(
            f"its encoding is {encoding}, which cannot hold every name. Create it with ENCODING 'UTF8'"
        )


def take_turn_to_migrate(connection: Connection) -> None:
    connection.exec_driver_sql("SET LOCAL lock_timeout = 0")
    connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")


def require_sessions(engine: Engine) -> None:
    """A pooler in transaction mode would lose our settings and statements, and hide a failover."""
    import psycopg

    def connect() -> psycopg.Connection[Any]:
        _, settings = engine.dialect.create_connect_args(engine.url)
        return psycopg.connect(**settings, autocommit=True, prepare_threshold=None)

    def backend(connection: psycopg.Connection[Any]) -> int:
        return int(connection.execute("SELECT pg_backend_pid()").fetchall()[0][0])

    try:
        with connect() as one:
            if backend(one) == one.info.backend_pid:
                return
            with connect() as other:
                pairs = {(backend(one), backend(other)) for _ in range(_POOLER_PROBES)}
    except psycopg.Error as error:
        raise OperationalError(None, None, error) from None
    # With a session each, the two connections would always reach the same two, different, processes.
    if len(pairs) > 1 or any(first == second for first, second in pairs):
        raise OSError(
            "it is behind a pooler in transaction mode. Use session mode, or connect straight to PostgreSQL"
        )


def is_away(engine: Engine, error: DBAPIError) -> bool:
    """Return whether the server is down, full or yet to be promoted, rather than refusing us."""
    from psycopg import conninfo, pq

    settings = {
        name: value
        for name, value in engine.dialect.create_connect_args(engine.url)[1].items()
        if name != "context"
    }
    is_up = pq.PGconn.ping(conninfo.make_conninfo(**settings).encode()) in (pq.Ping.OK, pq.Ping.NO_ATTEMPT)
    return (
        not is_up
        or error.connection_invalidated
        or bool(re.search("read-only|too many|slots|cannot connect", str(error.orig)))
    )


def lineage(connection: Connection) -> str:
    """A managed service may refuse these functions. Aurora does, and loses no commit when it fails over."""
    for query in (_LINEAGE, _CLUSTER):
        try:
            with connection.begin_nested():
                return str(connection.exec_driver_sql(query).scalar_one())
        except DBAPIError as error:
            is_refusal = str(getattr(error.orig, "sqlstate", "")).startswith(_REFUSED)
            if not is_refusal or connection.exec_driver_sql("SELECT pg_is_in_recovery()").scalar_one():
                raise
            _warn_of_blindness(str(error.orig).partition("\n")[0])
    return ""


@cache
def _warn_of_blindness(reason: str) -> None:
    log.warning(
        "lockd cannot see this database fail over (%s). That is safe only if a failover loses no commit",
        reason,
    )


def is_lock_timeout(error: BaseException) -> bool:
    return getattr(error, "sqlstate", None) == _LOCK_NOT_AVAILABLE


def evict_frozen_replica(connection: Connection) -> None:
    """End the session of a holder of the clock row that has gone quiet."""
    with suppress(DBAPIError), connection.begin():
        if connection.execute(_EVICT).all():
            log.warning("a replica froze in the middle of a write, so its session was ended")


class OpenConnections:
    """Keeps sight of the open connections, for two things that the driver does not do."""

    def __init__(self) -> None:
        self._in_use: set[Any] = set()
        self._unreplicated = False

    def follow(self, engine: Engine) -> None:
        event.listen(engine, "connect", lambda driver, _: driver.add_notice_handler(self._read_notice))
        event.listen(engine, "checkout", lambda _driver, record, _proxy: self._in_use.add(record))
        event.listen(engine, "checkin", lambda _driver, record: self._in_use.discard(record))

    def cut(self) -> None:
        """Fail every statement in progress. A frozen server acknowledges packets, so nothing times out."""
        for record in list(self._in_use):
            # Its own thread may be closing it.
            with suppress(Exception), socket.socket(fileno=os.dup(record.dbapi_connection.fileno())) as link:
                link.shutdown(socket.SHUT_RDWR)

    def require_replicated(self) -> None:
        """A commit whose wait for the standby is cancelled reports success, with only a warning."""
        if self._unreplicated:
            self._unreplicated = False
            raise OperationalError(
                None, None, OSError("a commit may not have reached the synchronous standby")
            )

    def _read_notice(self, notice: Any) -> None:
        # The message is translated, but the function that sends it is not.
        self._unreplicated |= notice.source_function == "SyncRepWaitForLSN"
