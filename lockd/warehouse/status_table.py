"""A WC_SYSTEM_STATUS_D in somebody else's database."""

from collections.abc import Sequence

from sqlalchemy import Connection, inspect

from lockd.store.database import DatabaseError

NAME = "wc_system_status_d"
# The mirror counts down from here. No sequence gives such ids, and MAX(JOB_ID) + 1 never sees them.
MIRRORED_IDS_BELOW = -1_000_000
COLUMNS = (
    "job_id",
    "job_name",
    "start_timestamp",
    "end_timestamp",
    "status_indicator",
    "status_description",
    "params",
    "guid",
)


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
