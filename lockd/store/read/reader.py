"""Reads, which never wait for the write loop."""

import sys
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from itertools import islice
from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, case, func, literal, or_, select, true, tuple_
from sqlalchemy.sql import FromClause

from lockd.rules import bounds
from lockd.rules.access import Access
from lockd.rules.errors import Invalid
from lockd.rules.history.pages import Room
from lockd.rules.history.queries import Events, History, Page, Watch
from lockd.rules.state.model import Event, Job, Pause, Run
from lockd.rules.state.settings import Settings
from lockd.store.rows import (
    ALL_RUNS,
    RUN_FIELDS,
    fetch_defaults,
    fetch_jobs,
    fetch_pauses,
    fetch_runs,
    runs_in_turn,
    stream,
    stream_runs,
)
from lockd.store.schema import IS_SETTLING, UtcTime, claims, clock, events, jobs, pauses, runs

LAST_CHARACTER = chr(sys.maxunicode)
_EVENT_PAGE_BYTES = 1 << 20
_FEW_RUNS = 5000
_LAST_TRIES = 10
_RECENT_RUNS = 100_000
_RECENT_NAMES = 10_000


def starts_with(key: ColumnElement[str], prefix: str) -> ColumnElement[bool]:
    # Not BETWEEN, in whose lower bound PostgreSQL allows no COLLATE.
    return (key >= prefix) & (key <= prefix + LAST_CHARACTER)


def in_prefixes(key: ColumnElement[str], access: Access) -> ColumnElement[bool]:
    return or_(*(starts_with(key, prefix) for prefix in access.prefixes)) if access.prefixes else true()


def visible(access: Access) -> ColumnElement[bool]:
    """Keep the runs whose names the caller's key may see."""
    # An expression rather than the column, so that the choice of index is left to the other conditions.
    return in_prefixes(func.coalesce(runs.c.name_key, ""), access)


def _visible_by_best_route(connection: Connection, access: Access) -> ColumnElement[bool]:
    """A page of a few runs is quickest found by name, and a page of very many by time."""
    ids = select(runs.c.id).where(in_prefixes(runs.c.name_key, access)).limit(_FEW_RUNS)
    return runs.c.id.in_(ids) if count(connection, ids.subquery()) < _FEW_RUNS else visible(access)


def count(connection: Connection, rows: FromClause, *conditions: ColumnElement[bool]) -> int:
    return connection.execute(select(func.count()).select_from(rows).where(*conditions)).scalar_one()


def count_where(condition: ColumnElement[bool]) -> ColumnElement[int]:
    # SQLite has FILTER only since 3.30.
    return func.count(case((condition, 1)))


def counts(connection: Connection) -> dict[str, int]:
    has_lease = runs.c.status.is_not(None)
    conditions = {
        "running": has_lease,
        "waiting": ~has_lease,
        "stale": runs.c.stale,
        "overrunning": runs.c.overrun,
    }
    of_live_runs = select(*(count_where(condition).label(name) for name, condition in conditions.items()))
    return {
        **connection.execute(of_live_runs.where(runs.c.id.in_(select(claims.c.run_id)))).one()._asdict(),
        "pauses": count(connection, pauses),
        "missed": count(connection, jobs, jobs.c.missed),
    }


def job(connection: Connection, name: str, name_key: str) -> Job:
    """Return it with the defaults of its prefixes, even if it has no settings of its own."""
    stored = fetch_jobs(connection, jobs.c.name_key == name_key)
    return with_defaults(connection, stored or [Job(name, name_key)])[0]


def with_defaults(connection: Connection, stored: Iterable[Job]) -> list[Job]:
    return list(map(Settings(defaults=fetch_defaults(connection)).with_defaults, stored))


def pauses_that_may_cover(connection: Connection, name_keys: Collection[str]) -> list[Pause]:
    """Return those of the names themselves, and those of every prefix."""
    return fetch_pauses(connection, pauses.c.prefix | pauses.c.name_key.in_(name_keys))


def settling(connection: Connection) -> tuple[list[Run], float]:
    """Return the settling runs, and the lease clock."""
    found = fetch_runs(connection, ALL_RUNS.where(IS_SETTLING))
    return found, connection.execute(select(clock.c.lease_seconds)).scalar_one()


def runs_by_id(connection: Connection, run_ids: Collection[int]) -> list[Run]:
    return (
        fetch_runs(connection, ALL_RUNS.where(runs.c.id.in_(run_ids)).order_by(runs.c.id)) if run_ids else []
    )


def last_to_wait(connection: Connection, name_key: str, since: datetime, until: datetime) -> Run | None:
    """Return the job's latest run that was kept waiting or refused, of those that were live in that time."""
    of_job = select(runs.c.id).where(runs.c.name_key == name_key, runs.c.requested_at <= until)
    queued = of_job.where(runs.c.started_at.is_(None)).order_by(runs.c.id)
    others = of_job.where(runs.c.started_at.is_not(None)).order_by(runs.c.started_at.desc())
    ids = [each for query in (queued, others) for each in connection.scalars(query.limit(_LAST_TRIES))]
    recent = (run for run in runs_in_turn(connection, ids) if (run.ended_at or until) > since)
    # One that still waits or runs says more than a later start that it has turned away.
    waited = [run for run in recent if run.waited_for and not run.backfill and run.status != "C"]
    return max(waited, key=lambda run: (not run.has_ended, run.id), default=None)


def last_finished(connection: Connection, after_event: int | None) -> Iterator[Run]:
    """Return the runs that finished after that event, or else the last one of each recently used name.

    The oldest is first.
    """
    wanted: Any
    if after_event is None:
        recent = select(runs.c.name_key, runs.c.id).where(
            runs.c.status.in_(["C", "F"]), runs.c.ended_at.is_not(None)
        )
        recent = recent.order_by(runs.c.started_at.desc()).limit(_RECENT_RUNS)
        # Oldest first, so that each name is left with its newest run.
        last_of_name = dict(reversed(connection.execute(recent).all()))
        ids = list(last_of_name.values())[-_RECENT_NAMES:]
        wanted = bindparam("ids", ids, literal_execute=True)
    else:
        wanted = select(events.c.run_id).where(events.c.number > after_event, events.c.status.in_(["C", "F"]))
    return stream_runs(connection, ALL_RUNS.where(runs.c.id.in_(wanted)).order_by(runs.c.ended_at))


def history(
    connection: Connection,
    wanted: History,
    *conditions: ColumnElement[bool],
    only: tuple[str, ...] = RUN_FIELDS,
) -> Page:
    query = select(runs.c.id).where(runs.c.started_at.is_not(None), *conditions)
    if wanted.name_key is not None:
        query = query.where(runs.c.name_key == wanted.name_key)
    elif wanted.within.prefixes:
        query = query.where(_visible_by_best_route(connection, wanted.within))
    if wanted.statuses:
        # With a name, the concatenation keeps SQLite off the status index, which would scan every name.
        status = runs.c.status if wanted.name_key is None else runs.c.status.concat("")
        query = query.where(status.in_(wanted.statuses))
    if wanted.since:
        query = query.where(runs.c.started_at >= wanted.since)
    if wanted.until:
        query = query.where(runs.c.started_at < wanted.until)
    if wanted.before:
        started_at, run_id = wanted.before
        query = query.where(
            tuple_(runs.c.started_at, runs.c.id) < tuple_(literal(started_at, UtcTime), literal(run_id))
        )
    query = query.order_by(runs.c.started_at.desc(), runs.c.id.desc()).limit(wanted.page_size + 1)
    return wanted.page(stream_runs(connection, query, only))


def last_event(connection: Connection) -> int:
    number: int = connection.execute(select(clock.c.last_event)).scalar_one()
    return number


def event_log(connection: Connection, watch: Watch) -> Events:
    last = last_event(connection)
    if watch.after is None:
        return Events([], last)
    if not 0 <= watch.after <= last:
        raise Invalid(f"there is no event {watch.after}: the log ends at {last}")
    rows = stream(connection, select(events).where(events.c.number > watch.after), events.c.number, 50)
    found = list(
        Room(_EVENT_PAGE_BYTES).fitting(Event(**row._asdict()) for row in islice(rows, bounds.PAGE_SIZE))
    )
    return Events([event for event in found if watch.wants(event)], found[-1].number if found else last)
