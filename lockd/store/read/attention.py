"""Which jobs need attention, and why. Every page that counts them asks here, so that all agree."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, bindparam, case, exists, func, literal_column, select

from lockd.rules.access import Access
from lockd.rules.history.feed_cursors import FeedLag
from lockd.rules.history.status import Status
from lockd.rules.state.model import Job, Letter, Run
from lockd.rules.state.settings import Settings
from lockd.store.read import chains, details, overview, reader
from lockd.store.read.overview import OTHERS_SHOWN, Live
from lockd.store.rows import fetch_defaults, fetch_jobs
from lockd.store.schema import events, jobs, runs

_FAILURES_SEARCHED = 100_000
_JOBS_TRACED = 50


class JobsInTrouble(NamedTuple):
    """All by the keys of jobs' names."""

    troubled: set[str]
    # One waiter of each, which a stale run holds up.
    blocked: dict[str, chains.Waiting]
    # The ids of the runs that failed, with the newest first.
    failed: dict[str, int]
    missed: list[str]

    @property
    def keys(self) -> set[str]:
        return {*self.troubled, *self.blocked, *self.failed, *self.missed}


class Concerns(NamedTuple):
    """The rows of the front page."""

    troubled: list[Run]
    blocked: list[chains.Waiting]
    failed: list[Run]
    missed: list[Job]
    # Those of the runs above, by key, with their prefixes' defaults.
    jobs: dict[str, Job]
    # Both are numbers of jobs, however many rows each has.
    total: int
    left_out: int


def find(connection: Connection, status: Status, now: datetime) -> JobsInTrouble:
    scope, within = overview.live_scope(connection, status), status.within
    missed = select(jobs.c.name_key).where(jobs.c.missed, reader.in_prefixes(jobs.c.name_key, within))
    return JobsInTrouble(
        troubled=set(connection.scalars(select(runs.c.name_key).where(scope, overview.IS_TROUBLED))),
        blocked=_blocked(connection, scope, status.access),
        failed=_still_failed(connection, within, now - overview.DAY),
        missed=sorted(connection.scalars(missed)),
    )


def concerns(connection: Connection, status: Status, live: Live, now: datetime) -> Concerns:
    found = find(connection, status, now)
    troubled, missed = list(live.troubled.shown), found.missed[:OTHERS_SHOWN]
    blocked = list(found.blocked.values())[:OTHERS_SHOWN]
    failed_ids = list(found.failed.values())[:OTHERS_SHOWN]
    failed = sorted(reader.runs_by_id(connection, failed_ids), key=lambda run: failed_ids.index(run.id))
    shown = {*missed, *(run.name_key for run in (*troubled, *failed, *(each.run for each in blocked)))}
    named = _jobs(connection, shown)
    total = len(found.keys | shown)
    return Concerns(
        troubled, blocked, failed, [named[key] for key in missed], named, total, total - len(shown)
    )


def troubled_feeds(connection: Connection, before: datetime) -> list[tuple[FeedLag, datetime | None]]:
    """Return the feeds that are in trouble, or have yet to read an event from before then.

    Each comes with the time of its first unread event.
    """
    first = select(events.c.at).where(events.c.number > bindparam("read")).order_by(events.c.number).limit(1)
    feeds = details.feed_lags(connection).feeds
    found = ((feed, connection.scalar(first, {"read": feed.cursor})) for feed in feeds)
    return [(feed, at) for feed, at in found if feed.trouble or (at and at < before)]


def _jobs(connection: Connection, name_keys: Iterable[str]) -> dict[str, Job]:
    if not (keys := list(name_keys)):
        return {}
    settings = Settings(
        fetch_jobs(connection, jobs.c.name_key.in_(keys)), defaults=fetch_defaults(connection)
    )
    return {key: settings.job(key, key) for key in keys}


def _blocked(connection: Connection, scope: ColumnElement[bool], viewer: Access) -> dict[str, chains.Waiting]:
    if not connection.scalar(select(exists().where(overview.IS_RUNNING, runs.c.stale))):
        return {}
    behind_stale = func.min(case((overview.is_behind_stale_run(viewer), runs.c.id))).label("behind_stale")
    by_job = select(behind_stale, func.min(runs.c.id).label("first")).where(scope, overview.IS_WAITING)
    # By an expression, so that the planner is not tempted to walk every name's past in order.
    each = by_job.group_by(runs.c.name_key + literal_column("''")).subquery()
    likeliest = select(func.coalesce(each.c.behind_stale, each.c.first)).limit(_JOBS_TRACED)
    ids = connection.scalars(likeliest.order_by(each.c.behind_stale.is_(None), each.c.first)).all()
    waiters = chains.trace(connection, reader.runs_by_id(connection, ids), viewer)
    return {waiter.run.name_key: waiter for waiter in waiters if waiter.stale_root}


def _still_failed(connection: Connection, access: Access, since: datetime) -> dict[str, int]:
    """Return the last run to end of each name that has failed since then, unless that run completed."""
    failures = select(runs.c.name_key).where(
        reader.visible(access), runs.c.status == Letter.FAILED.value, runs.c.ended_at >= since
    )
    # Through a limit of its own, so that DISTINCT cannot tempt the planner to walk every name's runs.
    every = failures.order_by(runs.c.ended_at.desc()).limit(_FAILURES_SEARCHED).subquery()
    names = select(every.c.name_key).distinct().subquery()
    last = overview.last_finished(names.c.name_key, runs.c.id)
    still = select(runs.c.name_key, runs.c.id).where(
        runs.c.id.in_(select(last).select_from(names)), runs.c.status != Letter.COMPLETE.value
    )
    return {row.name_key: row.id for row in connection.execute(still.order_by(runs.c.ended_at.desc()))}
