"""Reading the settings of many jobs."""

from collections.abc import Collection, Iterator
from itertools import chain, islice
from operator import attrgetter

from sqlalchemy import ColumnElement, Connection, Table, select

from lockd.rules import bounds
from lockd.rules.access import Access
from lockd.rules.history.pages import Room
from lockd.rules.jobs import job_file
from lockd.rules.jobs.job_settings import TrackRecord
from lockd.rules.jobs.listing import Jobs, JobsAsText, ListJobs
from lockd.rules.state.model import Defaults, Job
from lockd.rules.state.records import Baseline, Mark
from lockd.rules.state.settings import Settings
from lockd.store.read import reader
from lockd.store.rows import ALL_JOBS, fetch_defaults, stream
from lockd.store.schema import baselines, job_defaults, jobs, marks

_AT_A_TIME = 500
# A page token of an export starts with one of these, and goes on with the last key.
_PREFIXES, _JOBS = "p", "q"


def page(connection: Connection, query: ListJobs) -> Jobs:
    settings, room = Settings(defaults=fetch_defaults(connection)), Room()
    stored = islice(_jobs(connection, query, query.page_token), bounds.PAGE_SIZE)
    found = list(room.fitting(map(settings.with_defaults, stored)))
    is_cut = room.is_full or len(found) == bounds.PAGE_SIZE
    return Jobs(_with_records(connection, found), found[-1].name_key if is_cut else None)


def export(connection: Connection, query: ListJobs) -> JobsAsText:
    token, room = query.page_token, Room()
    tables: list[str] = []
    defaults = sorted(fetch_defaults(connection, _wanted(job_defaults, query)), key=attrgetter("name_key"))
    entries: Iterator[Defaults | Job] = chain(
        (each for each in defaults if _PREFIXES + each.name_key > token),
        _jobs(connection, query, token[1:] if token.startswith(_JOBS) else ""),
    )
    for entry in entries:
        table = job_file.written(entry)
        if len(tables) == bounds.PAGE_SIZE or not room.take(len(table.encode())):
            return JobsAsText("".join(tables), token)
        tables.append(table)
        token = (_JOBS if isinstance(entry, Job) else _PREFIXES) + entry.name_key
    return JobsAsText("".join(tables), None)


def measured(connection: Connection, access: Access) -> tuple[list[Job], int]:
    """Return the jobs that have metrics, and how many others there are. Missed ones are the last to go."""
    visible = reader.in_prefixes(jobs.c.name_key, access)
    query = ALL_JOBS.where(visible).order_by(jobs.c.missed.desc(), jobs.c.name_key)
    found = list(map(Job._make, connection.execute(query.limit(bounds.JOBS_IN_METRICS))))
    return _with_records(connection, found), max(0, reader.count(connection, jobs, visible) - len(found))


def stored_settings(connection: Connection, access: Access) -> Settings:
    """Return the jobs that the key may see, with no indexes or alarms, and every prefix."""
    query = ListJobs()
    query.admit(access)
    settings = Settings(defaults=fetch_defaults(connection))
    settings.jobs = {job.name_key: job for job in _jobs(connection, query, "")}
    return settings


def track_records(connection: Connection, name_keys: Collection[str]) -> dict[str, TrackRecord]:
    keys, records = list(name_keys), {}
    for start in range(0, len(keys), _AT_A_TIME):
        some = keys[start : start + _AT_A_TIME]
        ran, marked = (
            connection.execute(select(table).where(table.c.key.in_(some))).all()
            for table in (baselines, marks)
        )
        baseline_of = {row.key: Baseline._make(row) for row in ran}
        mark_of = {row.key: Mark._make(row) for row in marked}
        for key in baseline_of.keys() | mark_of.keys():
            records[key] = TrackRecord.of(baseline_of.get(key), mark_of.get(key))
    return records


def _with_records(connection: Connection, found: list[Job]) -> list[Job]:
    records = track_records(connection, [job.name_key for job in found])
    return [job._replace(**records.get(job.name_key, TrackRecord())._asdict()) for job in found]


def _jobs(connection: Connection, query: ListJobs, after: str) -> Iterator[Job]:
    wanted = ALL_JOBS.where(jobs.c.name_key > after, _wanted(jobs, query))
    return map(Job._make, stream(connection, wanted, jobs.c.name_key, _AT_A_TIME))


def _wanted(table: Table, query: ListJobs) -> ColumnElement[bool]:
    seen = reader.in_prefixes(table.c.name_key, query.access)
    return seen & reader.starts_with(table.c.name_key, query.prefix_key) if query.prefix else seen
