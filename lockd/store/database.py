"""Opening the database: connections with the right settings, one server per SQLite file, migrations."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import orjson
from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Connection, Engine, create_engine, event, inspect, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError

from lockd.store import postgresql, sqlite
from lockd.store.schema import clock


def to_json(value: object) -> str:
    # Records are named tuples, which are stored as lists.
    return orjson.dumps(value, default=list).decode()


_COMMON: dict[str, Any] = {
    "hide_parameters": True,
    "json_serializer": to_json,
    "json_deserializer": orjson.loads,
}


class DatabaseError(Exception):
    """The database cannot be used. The message is fit for users."""


class DatabaseAway(DatabaseError):
    """The database is down or not ready, so it is worth trying again."""


def explain(error: DBAPIError) -> str:
    """Return the driver's own reason, without the statement and the values that SQLAlchemy adds."""
    return str(error.orig).strip().partition("\n")[0]


def parse_url(typed: str) -> URL:
    """Accept a PostgreSQL or SQLite URL, or the path of a SQLite file."""
    typed = typed.strip()
    if "://" not in typed and ("=" in typed or ":" in typed):
        raise DatabaseError(
            "--db takes a URL such as postgresql://user@host/db, or the path of a SQLite file"
        )
    try:
        if re.match(r"postgres[\w+]*://([^/?]*@)?[^/?@]*,[^@]*$", typed):
            return postgresql.url_with_several_hosts(typed)
        url = make_url(typed) if "://" in typed else URL.create("sqlite", database=typed)
    except (ArgumentError, ValueError):
        raise DatabaseError(
            "the database URL cannot be parsed. Write it as postgresql://user@host:port/db"
        ) from None
    if url.get_backend_name() in ("postgresql", "postgres"):
        return url.set(drivername=postgresql.DRIVER)
    if url.get_backend_name() != "sqlite":
        raise DatabaseError(f"lockd keeps its state in SQLite or PostgreSQL, not {url.get_backend_name()}")
    if not url.database or url.database == ":memory:":
        raise DatabaseError("lockd needs a SQLite file: in memory, a restart would forget the holders")
    return URL.create("sqlite", database=str(Path(url.database).expanduser().resolve()))


class Database:
    def __init__(self, url: URL) -> None:
        self._cleanup = ExitStack()
        self._file: sqlite.File | None = None
        self._connections = postgresql.OpenConnections()
        self._writing: Connection | None = None
        self.is_new = False
        self.is_shared = url.get_backend_name() != "sqlite"
        if url.get_backend_name() == "sqlite":
            self.label = str(url.database)
            self.writer = _sqlite_engine(url, sqlite.WRITER_SETTINGS, "BEGIN IMMEDIATE")
            self._readers = _sqlite_engine(url, ("PRAGMA query_only = ON",), "BEGIN")
        else:
            self.label = postgresql.label(url)
            self.writer = _postgresql_engine(url, postgresql.WRITER_SETTINGS, "READ COMMITTED")
            self._readers = _postgresql_engine(url, postgresql.READER_SETTINGS, "REPEATABLE READ")
            for engine in (self.writer, self._readers):
                self._connections.follow(engine)

    @classmethod
    def open(cls, url: URL, *, as_server: bool = True, must_exist: bool = False) -> "Database":
        database = cls(url)
        try:
            database.prepare(as_server, must_exist)
        except DatabaseError:
            database.close()
            raise
        return database

    def prepare(self, as_server: bool = True, must_exist: bool = False) -> None:
        """Bring its tables up to date. A SQLite file takes one server."""
        try:
            if self.is_shared:
                postgresql.require_sessions(self.writer)
            else:
                self._file = sqlite.File(Path(self.label), as_server, self._cleanup)
            self._migrate(must_exist)
        except (OSError, DBAPIError) as error:
            reason = explain(error) if isinstance(error, DBAPIError) else error
            is_away = (
                self.is_shared and isinstance(error, DBAPIError) and postgresql.is_away(self.writer, error)
            )
            message = f"cannot open {self.label}: {reason}"
            if is_away:
                raise DatabaseAway(message) from None
            raise DatabaseError(message) from None

    @property
    def log_bytes(self) -> int:
        """The size of SQLite's write-ahead log."""
        return self._file.log_bytes if self._file else 0

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        with self._file.locked() if self._file else nullcontext():
            try:
                # Kept between transactions, to spare each one the pool.
                if is_new := self._writing is None:
                    self._require_file()
                connection = self._writing = self._writing or self.writer.connect()
                with connection.begin():
                    if is_new and self._file:
                        self._file.note_log(is_open=True)
                    yield connection
                    self._require_file()
                self._connections.require_replicated()
            except (DBAPIError, self.writer.dialect.loaded_dbapi.Error) as error:
                if postgresql.is_lock_timeout(error):
                    postgresql.evict_frozen_replica(connection)
                else:
                    self._drop_writing_connection()
                # lockd.store.write.statements uses the driver itself, whose errors Core has not wrapped.
                raise (
                    error
                    if isinstance(error, DBAPIError)
                    else DBAPIError.instance(None, None, error, Exception)
                ) from None

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """Yield a connection that sees one committed state."""
        self._require_file()
        try:
            with self._readers.begin() as connection:
                yield connection
        except DBAPIError as error:
            raise DatabaseError(f"lockd cannot read its database: {explain(error)}") from error

    def lineage(self, connection: Connection) -> str:
        """Return what tells this database from a promoted or moved copy of it."""
        return postgresql.lineage(connection) if self.is_shared else ""

    def give_up_waiting(self) -> None:
        """Fail whatever waits for a PostgreSQL that has stopped answering, so that the next host is tried."""
        self._connections.cut()
        if self.is_shared:
            self._readers.dispose()

    def close(self) -> None:
        self._drop_writing_connection()
        self._readers.dispose()
        self.writer.dispose()
        self._cleanup.close()

    def _drop_writing_connection(self) -> None:
        if self._writing:
            if self._file:
                self._file.note_log(is_open=False)
                # A closed SQLite connection keeps its lock for as long as any of its cursors lives.
                with suppress(Exception):
                    self._writing.connection.rollback()
            self._writing.invalidate()
            self._writing.close()
        self._writing = None

    def _require_file(self) -> None:
        if self._file and self._file.is_lost():
            raise DatabaseError(
                f"{self.label} or its log has been deleted or replaced, so lockd grants nothing. "
                "Stop the jobs that are running, then restart lockd"
            )

    def _migrate(self, must_exist: bool) -> None:
        config = Config()
        config.set_main_option("script_location", "lockd.store:migrations")
        with self.writing() as connection:
            if self.is_shared:
                postgresql.require_unicode(connection)
                postgresql.take_turn_to_migrate(connection)
            self.is_new = not inspect(connection).has_table(clock.name)
            if must_exist and self.is_new:
                raise OSError("it has no lockd tables. Check that --db names the restored database")
            config.attributes["connection"] = connection
            try:
                command.upgrade(config, "head")
            except CommandError as error:
                raise OSError(
                    f"it was written by a newer lockd ({error}). Start that version, or restore a backup"
                ) from None


def _sqlite_engine(url: URL, settings: tuple[str, ...], begin: str) -> Engine:
    # Left to itself, the driver would open no transaction until the first write.
    engine = create_engine(url, connect_args={"isolation_level": None}, **_COMMON)
    event.listen(engine, "begin", lambda connection: connection.connection.cursor().execute(begin))
    return with_settings(engine, settings)


def _postgresql_engine(url: URL, settings: tuple[str, ...], isolation: str) -> Engine:
    url = url.set(query={**postgresql.CONNECTION, **url.query})
    engine = create_engine(url, isolation_level=isolation, paramstyle="format", **_COMMON)
    return with_settings(engine, settings)


def with_settings(engine: Engine, settings: tuple[str, ...]) -> Engine:
    @event.listens_for(engine, "connect")
    def configure(driver_connection: Any, _record: object) -> None:
        for statement in settings:
            driver_connection.execute(statement)
        driver_connection.commit()

    return engine
