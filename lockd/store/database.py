"""Opening the database: connections with the right settings, one server per SQLite file, migrations."""

import fcntl
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import orjson
from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Connection, Engine, create_engine, event, inspect, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError

from lockd.store import postgresql
from lockd.store.schema import clock


def to_json(value: object) -> str:
    # Records are named tuples, which are stored as lists.
    return orjson.dumps(value, default=list).decode()


_COMMON: dict[str, Any] = {
    "hide_parameters": True,
    "json_serializer": to_json,
    "json_deserializer": orjson.loads,
}
_SQLITE_WRITER = (
    "PRAGMA cache_size = -16000",
    "PRAGMA journal_mode = WAL",
    "PRAGMA synchronous = FULL",
    "PRAGMA foreign_keys = ON",
)


class DatabaseError(Exception):
    """The database cannot be used. The message is fit for users."""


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
        raise DatabaseError("the database URL cannot be parsed") from None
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
        self._write_lock: IO[str] | None = None
        self._connections = postgresql.Connections()
        self._writing: Connection | None = None
        self.is_shared = url.get_backend_name() != "sqlite"
        if url.get_backend_name() == "sqlite":
            self.label = str(url.database)
            self.writer = _sqlite_engine(url, _SQLITE_WRITER, "BEGIN IMMEDIATE")
            self._readers = _sqlite_engine(url, ("PRAGMA query_only = ON",), "BEGIN")
        else:
            self.label = postgresql.label(url)
            self.writer = _postgresql_engine(url, postgresql.WRITER_SETTINGS, "READ COMMITTED")
            self._readers = _postgresql_engine(url, postgresql.READER_SETTINGS, "REPEATABLE READ")
            for engine in (self.writer, self._readers):
                self._connections.follow(engine)

    @classmethod
    def open(cls, url: URL, *, as_server: bool = True, must_exist: bool = False) -> "Database":
        """Open the database, and bring its tables up to date. A SQLite file takes one server."""
        database = cls(url)
        try:
            if url.get_backend_name() == "sqlite":
                database._claim_file(Path(database.label), as_server)
            database._migrate(must_exist)
        except (OSError, DBAPIError) as error:
            database.close()
            reason = explain(error) if isinstance(error, DBAPIError) else error
            raise DatabaseError(f"cannot open {database.label}: {reason}") from None
        return database

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        # SQLite before 3.51.3 can corrupt a file when one process checkpoints while another writes, as
        # `lockd import` does beside a server. Its own lock does not cover the checkpoint. This one does.
        if self._write_lock:
            fcntl.flock(self._write_lock, fcntl.LOCK_EX)
        try:
            # Kept between transactions, to spare each one the pool.
            connection = self._writing = self._writing or self.writer.connect()
            with connection.begin():
                yield connection
            self._connections.require_replicated()
        except (DBAPIError, self.writer.dialect.loaded_dbapi.Error) as error:
            if postgresql.is_lock_timeout(error):
                postgresql.evict_frozen_replica(connection)
            else:
                self._drop_writing_connection()
            # lockd.store.direct uses the driver itself, whose errors Core has not wrapped.
            raise (
                error if isinstance(error, DBAPIError) else DBAPIError.instance(None, None, error, Exception)
            ) from None
        finally:
            if self._write_lock:
                fcntl.flock(self._write_lock, fcntl.LOCK_UN)

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """Yield a connection that sees one committed state."""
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
            if not self.is_shared:
                # A closed SQLite connection keeps its lock for as long as any of its cursors lives.
                with suppress(Exception):
                    self._writing.connection.rollback()
            self._writing.invalidate()
            self._writing.close()
        self._writing = None

    def _claim_file(self, path: Path, as_server: bool) -> None:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._write_lock = self._cleanup.enter_context(Path(f"{path}.write-lock").open("a"))  # noqa: SIM115
        if as_server:
            marker = self._cleanup.enter_context(Path(f"{path}.lock").open("a"))  # noqa: SIM115
            try:
                fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise OSError("another lockd is using it") from None

    def _migrate(self, must_exist: bool) -> None:
        config = Config()
        config.set_main_option("script_location", "lockd.store:migrations")
        with self.writing() as connection:
            if self.is_shared:
                postgresql.require_unicode(connection)
                postgresql.take_turn_to_migrate(connection)
            if must_exist and not inspect(connection).has_table(clock.name):
                raise OSError("it has no lockd tables")
            config.attributes["connection"] = connection
            try:
                command.upgrade(config, "head")
            except CommandError as error:
                raise OSError(f"it was written by a newer lockd ({error})") from None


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
