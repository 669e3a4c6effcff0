"""Reads for the dashboard. However busy the service is, each loads a bounded number of runs."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import Any, Generic, NamedTuple, TypeVar

from sqlalchemy import ColumnElement, Connection, ScalarSelect, Select, and_, bindparam, exists, func, select

from lockd.rules.access import Access
from lockd.rules.history.status import Status
from lockd.rules.leases.once import COMPLETE_IN_ADVANCE
from lockd.rules.state.model import EVERY_NAME, ONCE_SEPARATOR, Blocker, Letter, Pause, Run, Scope, State
from lockd.rules.state.settings import Settings
from lockd.store.read import chains, reader
from lockd.store.rows import ALL_RUNS, fetch_pauses, fetch_runs
from lockd.store.schema import IS_BACKFILL, claims, pauses, runs, successes

Item = TypeVar("Item")

DAY = timedelta(days=1)
_RUNNING_SHOWN = 40
OTHERS_SHOWN = 15
_RUNS_SEARCHED = 5000
_TIMELINE_ROWS = 16
_SPANS_PER_ROW = 300

ENDINGS = (Letter.COMPLETE, Letter.FAILED, Letter.ABORTED)
IS_RUNNING = (runs.c.status == Letter.RUNNING.value) & (runs.c.state != State.ENDED.value)
IS_TROUBLED = IS_RUNNING & (
    runs.c.stale
    | runs.c.overrun
    | runs.c.has_late_step
    | runs.c.leftovers.is_not(None)
    | (runs.c.state == State.SETTLING.value)
)
IS_WAITING = runs.c.status.is_(None)
_MARKED = runs.alias()
# A day that was marked as done in advance, such as a holiday, is not the job's latest result. These are found
# by their GUID, so that no other run's row is read.
_MARKED_IN_ADVANCE = select(_MARKED.c.id).where(
    reader.starts_with(_MARKED.c.guid_key, "marked-"), _MARKED.c.description.startswith(COMPLETE_IN_ADVANCE)
)
_BACKFILL = runs.alias()
# Nor is a backfill whose period has been loaded since, however its earlier tries went.
_DONE_BACKFILLS = select(_BACKFILL.c.id).where(
    IS_BACKFILL,
    exists().where(successes.c.key == _BACKFILL.c.name_key + ONCE_SEPARATOR + func.lower(_BACKFILL.c.once)),
)
_HAS_FINISHED = and_(
    # Written with NOT IN, so that SQLite walks one name's runs rather than every name's complete ones.
    runs.c.status.not_in([Letter.RUNNING.value, Letter.ABORTED.value]),
    runs.c.ended_at.is_not(None),
    runs.c.id.not_in(_MARKED_IN_ADVANCE),
)
_SPANS = select(runs.c.id, runs.c.status, runs.c.started_at, runs.c.ended_at)
_LAST_ENDED_FIRST = (runs.c.ended_at.desc(), runs.c.id.desc())
_OF_NAME = runs.c.name_key == bindparam("key")
_LAST_FINISHED = _SPANS.where(_OF_NAME, _HAS_FINISHED).order_by(*_LAST_ENDED_FIRST).limit(bindparam("most"))
_SPELLING = select(runs.c.name).where(_OF_NAME).order_by(runs.c.started_at.desc()).limit(1)


class Capped(NamedTuple, Generic[Item]):
    shown: Sequence[Item]
    total: int

    @property
    def left_out(self) -> int:
        return self.total - len(self.shown)


class Live(NamedTuple):
    running: Capped[Run]
    troubled: Capped[Run]
    waiters: Capped[chains.Waiting]
    pauses: Capped[Pause]
    # Other teams' runs that hold or await the names on show.
    rivals: Capped[Blocker]


class Span(NamedTuple):
    run_id: int
    status: str
    started_at: datetime
    ended_at: datetime | None


class TimelineRow(NamedTuple):
    name: str
    spans: list[Span]
    # The name has earlier runs in the day than these.
    is_cut: bool


class Day(NamedTuple):
    counts: dict[str, int]
    timeline: list[TimelineRow]
    has_more_names: bool


def live(connection: Connection, status: Status) -> Live:
    """Answer as Status does, but without loading every live run."""
    viewer, scope = status.access, live_scope(connection, status)
    counts = select(func.count(), reader.count_where(IS_TROUBLED)).where(scope, IS_RUNNING)
    running, troubled = connection.execute(counts).one()
    waiting = reader.count(connection, runs, scope, IS_WAITING)

    def first(
        total: int, condition: ColumnElement[bool], most: int, *order: ColumnElement[Any]
    ) -> Capped[Run]:
        query = ALL_RUNS.where(scope, condition).order_by(*order, runs.c.started_at, runs.c.id).limit(most)
        return Capped(fetch_runs(connection, query) if total else [], total)

    # Waiters have no start yet, so after those behind a stale run, these are the first to have come.
    shown = first(waiting, IS_WAITING, OTHERS_SHOWN, is_behind_stale_run(viewer).desc()).shown
    waiters = chains.trace(connection, shown, viewer)
    key = status.name_key
    stored = reader.pauses_that_may_cover(connection, [key]) if key else fetch_pauses(connection)
    paused = status.pauses(Settings(pauses=stored))
    # The newest is the one that an admin looks for, but lockd's own stops everything.
    paused.sort(key=lambda pause: (pause.scope == EVERY_NAME, pause.paused_at), reverse=True)
    return Live(
        running=first(running, IS_RUNNING, _RUNNING_SHOWN),
        troubled=first(troubled, IS_TROUBLED, OTHERS_SHOWN, runs.c.stale.desc()),
        waiters=Capped(waiters, waiting),
        pauses=Capped(paused[:OTHERS_SHOWN], len(paused)),
        rivals=_rivals(connection, status),
    )


def live_scope(connection: Connection, status: Status) -> ColumnElement[bool]:
    """Keep the live runs that Status would list, which goes by every name that a run claims."""
    seen, named = reader.visible(status.access), reader.visible(status.within)
    if not (status.name_key or status.prefix_key):
        return seen
    wanted = select(claims.c.run_id).where(_is_wanted_claim(status))
    if status.prefix_key:
        wanted = wanted.join(runs, runs.c.id == claims.c.run_id).where(~named).distinct()
    # As a subquery, PostgreSQL with stale estimates would read these claims again for each run.
    ids = connection.scalars(wanted).all()
    claiming = seen & runs.c.id.in_(bindparam("claimants", ids, literal_execute=True))
    return named | claiming if status.prefix_key else claiming


def _is_wanted_claim(status: Status) -> ColumnElement[bool]:
    if status.name_key:
        return claims.c.name_key == status.name_key
    return reader.in_prefixes(claims.c.name_key, status.within)


def _rivals(connection: Connection, status: Status) -> Capped[Blocker]:
    viewer = status.access
    if not (viewer.prefixes and (status.name_key or status.prefix_key)):
        return Capped([], 0)
    in_the_way = (_is_wanted_claim(status), ~reader.visible(viewer), ~runs.c.observed, ~runs.c.away)
    theirs = (
        select(runs.c.id, claims.c.name_key).join(claims, runs.c.id == claims.c.run_id).where(*in_the_way)
    )
    worst_first = theirs.order_by(runs.c.stale.desc(), IS_WAITING, runs.c.id)
    keys = {row.id: row.name_key for row in connection.execute(worst_first)}
    shown = [
        Blocker(claim.name, run)
        for run in reader.runs_by_id(connection, list(keys)[:OTHERS_SHOWN])
        for claim in run.claims
        if claim.key == keys[run.id]
    ]
    return Capped(viewer.shown(shown), len(keys))


def pause(connection: Connection, scope: Scope) -> Pause | None:
    found = fetch_pauses(connection, pauses.c.name_key == scope.key, pauses.c.prefix == scope.is_prefix)
    return found[0] if found else None


def day(connection: Connection, access: Access, urgent: Iterable[Run], now: datetime) -> Day:
    scope, since = reader.visible(access), now - DAY
    counts: dict[str, int] = {}
    used: list[Any] = []
    for letter in ENDINGS:
        ended = (scope, runs.c.status == letter.value, runs.c.ended_at >= since)
        counts[letter] = reader.count(connection, runs, *ended)
        recent = select(runs.c.name_key, runs.c.ended_at).where(*ended).order_by(runs.c.ended_at.desc())
        newest = recent.limit(_RUNS_SEARCHED).subquery()
        last_end = func.max(newest.c.ended_at)
        by_name = select(last_end, newest.c.name_key).group_by(newest.c.name_key)
        used += connection.execute(by_name.order_by(last_end.desc()).limit(_TIMELINE_ROWS + 1))
    keys = list(
        dict.fromkeys([*(run.name_key for run in urgent), *(key for _, key in sorted(used, reverse=True))])
    )
    timeline = _timeline(connection, sorted(keys[:_TIMELINE_ROWS]), since)
    return Day(counts, timeline, has_more_names=len(keys) > _TIMELINE_ROWS)


def durations(connection: Connection, name_key: str, most: int) -> list[Span]:
    """Return a name's last runs that completed or failed, in the order in which they did."""
    return _spans(connection, _LAST_FINISHED, key=name_key, most=most)[::-1]


def last_finished(name_key: ColumnElement[str], column: ColumnElement[Any]) -> ScalarSelect[Any]:
    """One column of the name's run that completed or failed last."""
    is_telling = and_(_HAS_FINISHED, runs.c.id.not_in(_DONE_BACKFILLS))
    of_name = select(column).where(runs.c.name_key == name_key, is_telling).order_by(*_LAST_ENDED_FIRST)
    return of_name.limit(1).correlate_except(runs).scalar_subquery()


def spelling(connection: Connection, name_key: str) -> str:
    return connection.scalar(_SPELLING, {"key": name_key}) or name_key


def is_behind_stale_run(viewer: Access) -> ColumnElement[bool]:
    holder, held = runs.alias(), claims.alias()
    stale = select(holder.c.id).where(holder.c.status == Letter.RUNNING.value, holder.c.stale)
    names = select(held.c.name_key).where(
        held.c.run_id.in_(stale), reader.in_prefixes(held.c.name_key, viewer)
    )
    return runs.c.id.in_(select(claims.c.run_id).where(claims.c.name_key.in_(names)))


def _timeline(connection: Connection, keys: Sequence[str], since: datetime) -> list[TimelineRow]:
    ended = _SPANS.where(_OF_NAME, runs.c.ended_at >= since, runs.c.status != Letter.RUNNING.value)
    ended = ended.order_by(*_LAST_ENDED_FIRST).limit(_SPANS_PER_ROW + 1)
    # By the status, so that the name's past is not read.
    running = _SPANS.where(IS_RUNNING, runs.c.name_key.concat("") == bindparam("key")).limit(_SPANS_PER_ROW)
    rows = []
    for key in keys:
        spans = _spans(connection, ended, key=key)
        is_cut = len(spans) > _SPANS_PER_ROW
        spans += _spans(connection, running, key=key)
        rows.append(TimelineRow(spelling(connection, key), spans, is_cut))
    return rows


def _spans(connection: Connection, query: Select[Any], **values: object) -> list[Span]:
    return [Span._make(row) for row in connection.execute(query, values).all()]
