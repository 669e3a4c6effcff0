"""The tables. Each has a column for each field of its record, of the type that the field has."""

from collections.abc import Callable
from datetime import UTC, datetime
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Dialect,
    Double,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
    text,
)

from lockd.rules.state import records
from lockd.rules.state.model import Defaults, Event, Job, Meeting, Pause, Run
from lockd.rules.state.tickets import Remembered
from lockd.rules.state.transaction import Counters


class UtcTime(TypeDecorator[datetime]):
    """SQLite drops the offset and PostgreSQL answers in the session's zone. This is UTC on both."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def result_processor(self, dialect: Dialect, coltype: object) -> Callable[[Any], datetime | None]:
        # Not `process_result_value`, whose layers cost three times as much as the conversion.
        return _in_utc


def _in_utc(stored: str | datetime | None) -> datetime | None:
    moment = datetime.fromisoformat(stored) if isinstance(stored, str) else stored
    if moment is None:
        return None
    return moment.astimezone(UTC) if moment.tzinfo else datetime.combine(moment, moment.time(), UTC)


# Only a key declared INTEGER is SQLite's own row id, and needs no second index.
Serial = BigInteger().with_variant(Integer(), "sqlite")

# Keys sort by code point on both databases, so the names with one prefix are a range of an index.
Key = Text().with_variant(Text(collation="C"), "postgresql")

# Spelt out, since a partial index serves only a query that has its very condition.
IS_SETTLING = text("state = 'settling'")
IS_BACKFILL = text("backfill")
IS_OBSERVED = text("observed")
IS_REPEAT = text("repeat_of > 0")
_ONCE_ENDED: dict[str, Any] = dict.fromkeys(
    ("sqlite_where", "postgresql_where"), text("ended_at IS NOT NULL")
)

_TYPES: dict[type, Any] = {bool: Boolean, int: BigInteger, float: Double, str: Text, datetime: UtcTime}

metadata = MetaData()


def _table(name: str, record: type, key: str, *more: Any, rowid: bool = True, **types: Any) -> Table:
    """`key` names the fields of the primary key, and `types` has the columns that are not as usual."""
    columns = []
    for field, hint in get_type_hints(record).items():
        kind, *others = get_args(hint) if isinstance(hint, UnionType) else (hint,)
        usual = next((_TYPES[base] for base in (get_origin(kind) or kind).__mro__ if base in _TYPES), JSON)
        column = Column(
            field,
            types.get(field, Key if field.rpartition("_")[2] == "key" else usual),
            nullable=NoneType in others,
            primary_key=field in key.split(),
            autoincrement=False,
        )
        columns.append(column)
    return Table(f"lockd_{name}", metadata, *columns, *more, sqlite_with_rowid=rowid)


# One row. Every write locks it first, which puts all replicas' transactions in one order.
clock = _table(
    "clock",
    Counters,
    "",
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("lease_seconds", Double, nullable=False),
    Column("revision", BigInteger, nullable=False),
)

runs = _table(
    "runs",
    Run,
    "id",
    # That of the transaction which last wrote the row, so that other replicas can catch up.
    Column("revision", BigInteger, nullable=False),
    Column("params_text", Text, nullable=False),
    Column("has_late_step", Boolean, nullable=False),
    Index("lockd_runs_settling", "id", sqlite_where=IS_SETTLING, postgresql_where=IS_SETTLING),
    Index("lockd_runs_backfills", "id", sqlite_where=IS_BACKFILL, postgresql_where=IS_BACKFILL),
    Index(
        "lockd_runs_observed",
        "name_key",
        "started_at",
        sqlite_where=IS_OBSERVED,
        postgresql_where=IS_OBSERVED,
    ),
    Index("lockd_runs_repeats", "repeat_of", sqlite_where=IS_REPEAT, postgresql_where=IS_REPEAT),
    Index("lockd_runs_by_revision", "revision"),
    Index("lockd_runs_by_guid", "guid_key", "name_key", "id"),
    Index("lockd_runs_by_name", "name_key", "started_at", "id"),
    Index("lockd_runs_by_start", "started_at", "id"),
    # The name is here so that the dashboard can count a team's runs from the index alone.
    Index("lockd_runs_by_status", "status", "started_at", "id", "name_key"),
    # The dashboard goes by when runs ended. A run enters these two only then, so its start costs no more.
    Index("lockd_runs_by_end", "status", "ended_at", "name_key", "started_at", **_ONCE_ENDED),
    Index("lockd_runs_by_name_and_end", "name_key", "ended_at", "id", "status", **_ONCE_ENDED),
    id=Serial,
    attempt=Integer,
    pid=Integer,
    exit_code=Integer,
    error_log_bytes=Integer,
)

# The claims of live runs only. Those of waiters and readers have no slot.
claims = Table(
    "lockd_claims",
    metadata,
    Column("run_id", BigInteger, primary_key=True),
    Column("name_key", Key, primary_key=True),
    Column("slot", Integer),
    # Makes two holders in one place impossible, even if the rules were wrong.
    Index("lockd_claims_one_per_slot", "name_key", "slot", unique=True),
    sqlite_with_rowid=False,
)

# What ended runs claimed beside their own names. The key lets a page of any one kind be read in order.
past_claims = Table(
    "lockd_past_claims",
    metadata,
    Column("name_key", Key, primary_key=True),
    Column("shared", Boolean, primary_key=True),
    Column("status", Text, primary_key=True),
    Column("started_at", UtcTime, primary_key=True),
    Column("run_id", BigInteger, primary_key=True),
    Column("ended_at", UtcTime),
    # The run's own name, which says who may see it.
    Column("job_key", Key, nullable=False),
    Index("lockd_past_claims_by_run", "run_id"),
    sqlite_with_rowid=False,
)

# The key keeps the rows of a line of the report close together. PostgreSQL could not index a third name.
meetings = _table(
    "meetings",
    Meeting,
    "name_key job_key later_id earlier_id",
    Index("lockd_meetings_by_later", "later_id"),
    Index("lockd_meetings_by_earlier", "earlier_id"),
    rowid=False,
)

# Kept when their runs are archived, so that a retry or a second import never makes a new one.
requests = _table("requests", Remembered, "id", rowid=False, id=Key)
events = _table("events", Event, "number", Index("lockd_events_by_run", "run_id", "number"), number=Serial)
# Its key makes it impossible for a period's work to complete twice.
successes = _table("successes", records.Success, "key")
clearings = _table("clearings", records.Clearing, "key")
marks = _table("marks", records.Mark, "key")
jobs = _table(
    "jobs",
    Job,
    "name_key",
    # As for a run. It is unset in a row that 0.1.0 wrote.
    Column("revision", BigInteger),
    Index("lockd_jobs_by_revision", "revision"),
    limit=Integer,
)
job_defaults = _table("job_defaults", Defaults, "name_key")
pauses = _table("pauses", Pause, "name_key prefix")
baselines = _table("baselines", records.Baseline, "key", rowid=False)
steps = _table(
    "steps",
    records.Step,
    "key",
    Index("lockd_steps_by_run", "run_id", "first_seen_at", "key"),
    exit_code=Integer,
    earlier_failed_exit_code=Integer,
)
error_logs = _table(
    "error_logs", records.LogPiece, "key", Index("lockd_error_logs_by_run", "run_id"), offset=Integer
)
counted_logs = _table("counted_logs", records.CountedLog, "key", Index("lockd_counted_logs_by_run", "run_id"))
# Rows are never deleted, so a name never has a second owner.
work_tables = _table(
    "work_tables",
    records.WorkTable,
    "key",
    Index("lockd_work_tables_by_run", "run_id", "key"),
    Index("lockd_work_tables_by_release", "released_at", "key"),
)
table_orders = _table("table_orders", records.TableOrder, "key", UniqueConstraint("table_key"))
feeds = _table("feeds", records.Feed, "key")
