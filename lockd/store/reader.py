"""Reads, which never wait for the write loop."""

from sqlalchemy import Connection, literal, select, tuple_

from lockd.rules import limits
from lockd.rules.errors import Invalid
from lockd.rules.ledger import Ledger
from lockd.rules.model import Event
from lockd.rules.queries import Events, History, Page, Watch
from lockd.store.rows import ALL_RUNS, LIVE_RUNS, fetch_runs, fetch_settings
from lockd.store.schema import UtcTime, claims, clock, events, runs


def live(connection: Connection, name_key: str | None) -> Ledger:
    """Load every live run, or those on one name together with all that could block them."""
    if name_key is None:
        return Ledger(fetch_runs(connection, LIVE_RUNS), fetch_settings(connection))
    on_name = select(claims.c.run_id).where(claims.c.name_key == name_key)
    their_names = select(claims.c.name_key).where(claims.c.run_id.in_(on_name))
    neighbours = select(claims.c.run_id).where(claims.c.name_key.in_(their_names))
    query = ALL_RUNS.where(runs.c.id.in_(neighbours)).order_by(runs.c.id)
    return Ledger(fetch_runs(connection, query), fetch_settings(connection))


def history(connection: Connection, wanted: History) -> Page:
    query = ALL_RUNS.where(runs.c.started_at.is_not(None))
    if wanted.name_key is not None:
        query = query.where(runs.c.name_key == wanted.name_key)
    if wanted.statuses:
        query = query.where(runs.c.status.in_(wanted.statuses))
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
    return wanted.page(fetch_runs(connection, query))


def event_log(connection: Connection, watch: Watch) -> Events:
    last = connection.execute(select(clock.c.last_event)).scalar_one()
    if watch.after is None:
        return Events([], last)
    if not 0 <= watch.after <= last:
        raise Invalid(f"there is no event {watch.after}: the log ends at {last}")
    query = (
        select(events).where(events.c.number > watch.after).order_by(events.c.number).limit(limits.PAGE_SIZE)
    )
    found = [Event(**row) for row in connection.execute(query).mappings()]
    return Events([event for event in found if watch.wants(event)], found[-1].number if found else last)
