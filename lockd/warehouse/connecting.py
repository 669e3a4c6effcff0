"""Connecting to a user's own database, of any kind that SQLAlchemy has a driver for."""

from sqlalchemy import URL, Engine, create_engine, make_url
from sqlalchemy.exc import ArgumentError

from lockd.store import postgresql
from lockd.store.database import DatabaseError, with_settings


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
