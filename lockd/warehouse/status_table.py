"""A WC_SYSTEM_STATUS_D in somebody else's database."""

from collections.abc import Sequence

from sqlalchemy import URL, Connection, Engine, create_engine, inspect, make_url
from sqlalchemy.exc import ArgumentError

from lockd.store import postgresql
from lockd.store.database import DatabaseError, with_settings

NAME = "wc_system_status_d"
# The mirror counts down from here. No sequence gives such ids, and MAX(JOB_ID) + 1 never sees them.
MIRRORED_IDS_BELOW = -1_000_000
COLUMNS = (
    *("job_id", "job_name", "start_timestamp", "end_timestamp"),
    *("status_indicator", "status_description", "params", "guid"),
)


def parse_url(typed: str) -> URL:
    try:
        url = make_url(typed.strip())
    except (ArgumentError, ValueError):
        raise DatabaseError(
            "expected a SQLAlchemy URL, such as oracle+oracledb://user:password@host/?service_name=dw"
        ) from None
    return url.set(drivername=postgresql.DRIVER) if url.drivername in ("postgresql", "postgres") else url


def open_engine(url: URL) -> Engine:
    settings: tuple[str, ...] = ()
    if url.drivername == postgresql.DRIVER:
        # Or a SQL_ASCII database would answer in bytes.
        url, settings = url.set(query={"client_encoding": "utf8", **url.query}), (postgresql.ISO_DATES,)
    try:
        return with_settings(create_engine(url, hide_parameters=True, pool_pre_ping=True), settings)
    except (ArgumentError, ImportError) as error:
        raise DatabaseError(f"no driver for {url.drivername}: {error}. Install one beside lockd") from None


def find_schema(connection: Connection, typed: str | None) -> str | None:
    """Return the schema's name as this database spells it."""
    if not typed or not (typed := typed.strip()):
        return None
    # One that is not listed may still work, as SQL Server's `database.schema` does.
    return _spelt(typed, inspect(connection).get_schema_names()) or typed


def find(connection: Connection, schema: str | None, typed: str = NAME) -> str | None:
    """Return the table's name as this database spells it."""
    inspector = inspect(connection)
    return _spelt(typed, [*inspector.get_table_names(schema), *inspector.get_view_names(schema)])


def _spelt(typed: str, names: Sequence[str]) -> str | None:
    if typed in names:
        return typed
    alike = [name for name in names if name.lower() == typed.lower()]
    if len(alike) > 1:
        raise DatabaseError(f"{typed} could be {' or '.join(alike)}, which differ only in case")
    return alike[0] if alike else None
