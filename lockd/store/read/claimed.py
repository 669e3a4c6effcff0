"""The runs that have claimed a name: as their own, or to write or read it."""

from collections.abc import Iterator
from datetime import datetime
from heapq import nlargest
from itertools import product
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, Table, exists, func, literal, select, tuple_

from lockd.rules.access import Access
from lockd.rules.history.queries import History, Page
from lockd.rules.state.model import Letter, Run
from lockd.store.read import overview, reader
from lockd.store.rows import RUN_FIELDS, runs_in_turn
from lockd.store.schema import UtcTime, claims, past_claims, runs


def has_runs(connection: Connection, name_key: str) -> bool:
    """Return whether a run that has ended had it beside its own name."""
    return bool(connection.scalar(select(exists().where(past_claims.c.name_key == name_key))))


def history(
    connection: Connection,
    wanted: History,
    live_since: datetime | None = None,
    only: tuple[str, ...] = RUN_FIELDS,
) -> Page:
    """`live_since` keeps the runs that had not ended by then."""
    found: set[tuple[datetime, int]] = set()
    for table, source in _sources(connection, wanted):
        started_at, run_id, job_key = source.selected_columns
        # An expression rather than the column, so that the choice of index is left to the source.
        job_key = func.coalesce(job_key, "")
        query = source.with_only_columns(started_at, run_id).where(reader.in_prefixes(job_key, wanted.within))
        if wanted.name_key:
            query = query.where(job_key == wanted.name_key)
        if wanted.since:
            query = query.where(started_at >= wanted.since)
        if wanted.until:
            query = query.where(started_at < wanted.until)
        if live_since:
            is_running = table.c.status == Letter.RUNNING.value
            query = query.where((func.coalesce(table.c.ended_at, started_at) >= live_since) | is_running)
        if wanted.before:
            last = tuple_(literal(wanted.before[0], UtcTime), literal(wanted.before[1]))
            query = query.where(tuple_(started_at, run_id) < last)
        newest = query.order_by(started_at.desc(), run_id.desc()).limit(wanted.page_size + 1)
        found.update((row[0], row[1]) for row in connection.execute(newest))
    ids = [each for _, each in nlargest(wanted.page_size + 1, found)]
    return wanted.page(runs_in_turn(connection, ids, only))


def last_write(connection: Connection, name_key: str, access: Access) -> Run | None:
    """Return the last run to have held the name exclusively and completed, of those that the key may see."""
    as_other = select(past_claims.c.run_id).where(
        _range(name_key, False, Letter.COMPLETE), reader.in_prefixes(past_claims.c.job_key, access)
    )
    as_own = select(runs.c.id).where(
        runs.c.name_key == name_key,
        runs.c.status.concat("") == Letter.COMPLETE.value,
        # A period that was only marked as done wrote nothing.
        runs.c.token.is_not(None) | runs.c.imported,
    )
    ids = (
        connection.scalar(as_other.order_by(past_claims.c.started_at.desc()).limit(1)),
        connection.scalar(as_own.order_by(runs.c.started_at.desc()).limit(1)),
    )
    found = reader.runs_by_id(connection, list(filter(None, ids)))
    return max(found, key=lambda run: run.ended_at or run.requested_at, default=None)


def _range(name_key: str, shared: bool, status: Letter) -> ColumnElement[bool]:
    """Within one of these, the rows are stored in order of start."""
    row = past_claims.c
    return (row.name_key == name_key) & (row.shared == shared) & (row.status == status.value)


def _sources(connection: Connection, wanted: History) -> Iterator[tuple[Table, Select[Any]]]:
    """Yield queries for a start, a run's id and its own name, none of which reads another name's runs."""
    assert wanted.claimed_key
    letters = [Letter(letter) for letter in wanted.statuses] or list(Letter)
    of_runs = select(runs.c.started_at, runs.c.id, runs.c.name_key).where(
        runs.c.started_at.is_not(None), runs.c.status.concat("").in_([letter.value for letter in letters])
    )
    yield runs, of_runs.where(runs.c.name_key == wanted.claimed_key)
    if Letter.RUNNING in letters:
        holders = select(claims.c.run_id).where(claims.c.name_key == wanted.claimed_key)
        yield runs, of_runs.where(runs.c.id.in_(holders), overview.IS_RUNNING)
    of_past = select(past_claims.c.started_at, past_claims.c.run_id, past_claims.c.job_key)
    for shared, letter in product((False, True), letters):
        yield past_claims, of_past.where(_range(wanted.claimed_key, shared, letter))
