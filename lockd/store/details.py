"""Reads of what hangs on a run: its steps, events, error log and work tables."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, Connection, RowMapping, Table, exists, func, select

from lockd.rules import limits
from lockd.rules.archive import Export, Exported
from lockd.rules.feeds import FeedLag, Feeds
from lockd.rules.model import Event, Run, State
from lockd.rules.queries import RunDetail, settled_steps
from lockd.rules.records import Step, WorkTable
from lockd.rules.tables import ListTables, Owned, Tables
from lockd.rules.text import CUT_MARK
from lockd.store.reader import runs_by_id
from lockd.store.rows import ALL_RUNS, fetch_runs
from lockd.store.schema import error_logs, events, feeds, runs, steps, work_tables

_EXPORT_PAGE = 200


def run_details(connection: Connection, run_ids: Sequence[int], now: datetime) -> list[RunDetail]:
    return _details(connection, runs_by_id(connection, run_ids), now)


def export(connection: Connection, wanted: Export, now: datetime) -> Exported:
    ended_before = wanted.ended_before or now - timedelta(seconds=wanted.older_than_seconds)
    old = (runs.c.state == State.ENDED.value) & (
        func.coalesce(runs.c.ended_at, runs.c.started_at) < ended_before
    )
    query = ALL_RUNS.where(old, runs.c.id > wanted.after_id).order_by(runs.c.id).limit(_EXPORT_PAGE)
    page = _details(connection, fetch_runs(connection, query), now)
    lags = feed_lags(connection).feeds
    ready, held_back_by = [], set()
    for detail in page:
        behind = {feed.name for feed in lags if detail.events and feed.cursor < detail.events[-1].number}
        held_back_by |= behind
        if not behind:
            ready.append(detail)
    return Exported(
        ready, page[-1].run.id if len(page) == _EXPORT_PAGE else None, sorted(held_back_by), ended_before
    )


def feed_lags(connection: Connection) -> Feeds:
    # Counted, since event numbers jump after a failover or a restore.
    unread = select(func.count()).where(events.c.number > feeds.c.cursor).scalar_subquery()
    rows = connection.execute(select(feeds.c.key, feeds.c.cursor, unread).order_by(feeds.c.key))
    return Feeds([FeedLag._make(row) for row in rows])


def unreleased_tables(connection: Connection, wanted: ListTables, now: datetime) -> Tables:
    condition = work_tables.c.released_at.is_(None) & (work_tables.c.key > wanted.page_token)
    return wanted.answer(_owned(connection, condition, limits.PAGE_SIZE), now)


def _owned(connection: Connection, condition: ColumnElement[bool], limit: int | None = None) -> list[Owned]:
    same_owner = (runs.c.name_key == work_tables.c.job_key) & (runs.c.guid_key == work_tables.c.guid_key)
    is_live = exists().where(same_owner, runs.c.state != State.ENDED.value)
    # Of the run that last asked for the table. A restart that used other tables has not made this one good.
    status = (
        select(runs.c.status)
        .where(runs.c.id == work_tables.c.run_id)
        .correlate(work_tables)
        .scalar_subquery()
    )
    columns = [work_tables.c[field] for field in WorkTable._fields]
    query = select(*columns, is_live, status).where(condition).order_by(work_tables.c.key).limit(limit)
    return [Owned(WorkTable._make(row[:-2]), *row[-2:]) for row in connection.execute(query)]


def _details(connection: Connection, found: Sequence[Run], now: datetime) -> list[RunDetail]:
    ids = [run.id for run in found]

    def by_run(table: Table, order: ColumnElement[Any]) -> dict[int, list[RowMapping]]:
        grouped = defaultdict(list)
        for row in connection.execute(
            select(table).where(table.c.run_id.in_(ids)).order_by(order)
        ).mappings():
            grouped[row["run_id"]].append(row)
        return grouped

    step_rows, event_rows = by_run(steps, steps.c.first_seen_at), by_run(events, events.c.number)
    log_rows = by_run(error_logs, error_logs.c.offset)
    tables = ListTables().listed(_owned(connection, work_tables.c.run_id.in_(ids)), now)
    return [
        RunDetail(
            run=run,
            steps=settled_steps(run, [Step(**row) for row in step_rows[run.id]]),
            events=[Event(**row) for row in event_rows[run.id]],
            tables=[table for table in tables if table.run_id == run.id],
            error_log="".join(row["text"] for row in log_rows[run.id])
            + f"{CUT_MARK}\n" * (run.error_log_bytes == limits.ERROR_LOG_BYTES),
        )
        for run in found
    ]
