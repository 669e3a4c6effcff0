"""Reads of what hangs on a run: its steps, events, error log and work tables."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from sqlalchemy import BindParameter, ColumnElement, Connection, bindparam, exists, func, null, select, tuple_

from lockd.rules import bounds
from lockd.rules.access import Access
from lockd.rules.errors import Invalid
from lockd.rules.history.archive import Export, Exported
from lockd.rules.history.feed_cursors import FeedLag, Feeds
from lockd.rules.history.pages import MOST_RECORDS, Bookmark, Room
from lockd.rules.history.queries import GetRun, RunDetail, settled_step
from lockd.rules.loads.tables import ListedTable, ListTables, Owned, Tables
from lockd.rules.state.model import Event, Run, State
from lockd.rules.state.records import Step, WorkTable
from lockd.store.read.logs import error_log, step_logs
from lockd.store.read.reader import count, in_prefixes, runs_by_id
from lockd.store.rows import runs_in_turn, stream
from lockd.store.schema import UtcTime, events, feeds, runs, steps, work_tables

_EXPORT_PAGE = 500
_ROWS_AT_A_TIME = 250
_STEPS, _EVENTS, _TABLES, _LOGS = range(4)
_TOO_LARGE = "a run too large for one page, which needs in_parts"

_RUN_IDS: BindParameter[int] = bindparam("runs", expanding=True)
_STEP_ORDER = (steps.c.first_seen_at, steps.c.key)
_STEPS_AFTER = (
    select(*(steps.c[field] for field in Step._fields))
    .where(steps.c.run_id.in_(_RUN_IDS))
    .where(tuple_(*_STEP_ORDER) > tuple_(bindparam("moment", type_=UtcTime), bindparam("key")))
    .order_by(steps.c.run_id, *_STEP_ORDER)
    .limit(MOST_RECORDS + 1)
)
_EVENTS_AFTER = (
    # A reply has no use for the keys, of which a run can have a thousand, nor for the receivers.
    select(*(null() if field in ("name_keys", "notify") else events.c[field] for field in Event._fields))
    .where(events.c.run_id.in_(_RUN_IDS), events.c.number > bindparam("number"))
    .order_by(events.c.run_id, events.c.number)
    .limit(MOST_RECORDS + 1)
)
_LAST_EVENTS = select(
    runs.c.id, select(func.max(events.c.number)).where(events.c.run_id == runs.c.id).scalar_subquery()
).where(runs.c.id.in_(_RUN_IDS))
_WITH_TABLES = select(runs.c.id).where(
    runs.c.id.in_(_RUN_IDS), exists().where(work_tables.c.run_id == runs.c.id)
)


class _Attached:
    """The steps and events of one page's runs, by run.

    Each query stops at more records than a page has room for, in the order in which the page takes them.
    So the page is full before it comes to a run that lacks some.
    """

    def __init__(self, connection: Connection, run_ids: Sequence[int], after: Bookmark) -> None:
        self.steps: dict[int, list[Step]] = defaultdict(list)
        self.events: dict[int | None, list[Event]] = defaultdict(list)
        values = {"runs": run_ids, "moment": after.moment, "key": after.key, "number": after.number}
        if after.part == _STEPS:
            for step in map(Step._make, connection.execute(_STEPS_AFTER, values).all()):
                self.steps[step.run_id].append(step)
        if after.part <= _EVENTS:
            for event in map(Event._make, connection.execute(_EVENTS_AFTER, values).all()):
                self.events[event.run_id].append(event)
        self.with_tables = set(connection.scalars(_WITH_TABLES, values))


def run(connection: Connection, run_id: int, access: Access) -> Run:
    if not (found := runs_by_id(connection, [run_id])):
        raise Invalid(f"there is no run {run_id}; it may have been archived")
    access.require_name(found[0].name_key)
    return access.run(found[0])


def run_detail(connection: Connection, wanted: GetRun, now: datetime) -> RunDetail:
    of = run(connection, wanted.run_id, wanted.access)
    attached = _Attached(connection, [of.id], wanted.bookmark)
    return _detail(connection, of, attached, wanted.bookmark, Room(), now)


def export(connection: Connection, wanted: Export, now: datetime) -> Exported:
    ended_before = wanted.ended_before or now - timedelta(seconds=wanted.older_than_seconds)
    old = (runs.c.state == State.ENDED.value) & (
        func.coalesce(runs.c.ended_at, runs.c.started_at) < ended_before
    )
    query = select(runs.c.id).where(old, runs.c.id > wanted.after_id).order_by(runs.c.id).limit(_EXPORT_PAGE)
    ids = connection.scalars(query).all()
    behind = _feeds_behind(connection, ids)
    free_ids = [each for each in ids if each not in behind]
    room, start = Room(), Bookmark()
    attached = _Attached(connection, free_ids, start)
    page: list[RunDetail] = []
    held_back_by: set[str] = set()
    next_after_id = ids[-1] if len(ids) == _EXPORT_PAGE else None
    for each in runs_in_turn(connection, free_ids):
        detail = _detail(connection, each, attached, start, room, now)
        if not room.is_full:
            page.append(detail)
            continue
        next_after_id = page[-1].run.id if page else each.id
        if not page and wanted.in_parts:
            page.append(detail)
        elif not page:
            # A client that would not ask for the rest would archive a part, and delete the whole.
            held_back_by.add(_TOO_LARGE)
        break
    held_back_by.update(*(behind[each] for each in behind if next_after_id is None or each <= next_after_id))
    # By their starts, which an index has. Counting by the very condition would read every row.
    expected = None if wanted.after_id else count(connection, runs, runs.c.started_at < ended_before)
    return Exported(page, next_after_id, sorted(held_back_by), ended_before, expected)


def _feeds_behind(connection: Connection, run_ids: Sequence[int]) -> dict[int, set[str]]:
    """Return the runs with an event that some feeds have yet to read, each with those feeds."""
    cursors = connection.execute(select(feeds.c.key, feeds.c.cursor)).all()
    last_events = connection.execute(_LAST_EVENTS, {"runs": run_ids}).all() if cursors else ()
    return {
        run_id: behind
        for run_id, last_event in last_events
        if (behind := {name for name, cursor in cursors if cursor < (last_event or 0)})
    }


def feed_lags(connection: Connection) -> Feeds:
    # Counted, since event numbers jump after a failover or a restore.
    unread = select(func.count()).where(events.c.number > feeds.c.cursor).scalar_subquery()
    lags = select(feeds.c.key, feeds.c.cursor, unread, feeds.c.trouble)
    rows = connection.execute(lags.order_by(feeds.c.key))
    return Feeds([FeedLag._make(row) for row in rows])


def unreleased_tables(connection: Connection, wanted: ListTables, now: datetime) -> Tables:
    condition = work_tables.c.released_at.is_(None) & (work_tables.c.key > wanted.page_token)
    condition &= work_tables.c.job_key.is_(None) | in_prefixes(work_tables.c.job_key, wanted.access)
    return wanted.answer(owned(connection, condition), now)


def tables_of(connection: Connection, run_id: int, after: str, now: datetime) -> Iterator[ListedTable]:
    return ListTables().listed(
        owned(connection, (work_tables.c.run_id == run_id) & (work_tables.c.key > after)), now
    )


def owned(connection: Connection, condition: ColumnElement[bool]) -> Iterator[Owned]:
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
    query = select(*columns, is_live, status).where(condition)
    return (
        Owned._make((WorkTable._make(row[:-2]), *row[-2:]))
        for row in stream(connection, query, work_tables.c.key, _ROWS_AT_A_TIME)
    )


def _detail(
    connection: Connection, of: Run, attached: _Attached, after: Bookmark, room: Room, now: datetime
) -> RunDetail:
    """Return its steps, then its events, its tables and its logs, for as long as there is room."""
    detail = RunDetail(of, [], [], [], error_log(connection, of), [])
    # However large the run itself is, its page must have room to get further.
    room.take(min(of.size + of.error_log_bytes, bounds.PAGE_BYTES - 2 * bounds.ERROR_LOG_BYTES))
    if room.is_full:
        return detail._replace(next_page_token=str(after))
    for step in room.fitting(attached.steps[of.id]):
        detail.steps.append(settled_step(of, step))
        after = Bookmark(_STEPS, moment=step.first_seen_at, key=step.key)
    for event in room.fitting(attached.events[of.id]):
        detail.events.append(event)
        after = Bookmark(_EVENTS, event.number)
    if after.part <= _TABLES and of.id in attached.with_tables and not room.is_full:
        for table in room.fitting(
            tables_of(connection, of.id, after.key if after.part == _TABLES else "", now)
        ):
            detail.tables.append(table)
            after = Bookmark(_TABLES, key=table.name.lower())
    if not room.is_full:
        sent = after.number if after.part == _LOGS else 0
        for log in room.fitting(step_logs(connection, of)[sent:]):
            detail.logs.append(log)
            after = Bookmark(_LOGS, sent + len(detail.logs))
    return detail._replace(next_page_token=str(after)) if room.is_full else detail
