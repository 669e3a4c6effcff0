"""The history as a person searches it: by a part of a name, and by any day on which a run was live."""

from copy import copy
from datetime import datetime

from sqlalchemy import ColumnElement, Connection, func, select

from lockd.rules.history.queries import History, Page
from lockd.store.read import catalogue, claimed, overview, reader
from lockd.store.rows import RUN_FIELDS
from lockd.store.schema import runs

# The runs of more names than this are quickest found by time.
_FEW_NAMES = 20


def history(connection: Connection, wanted: History, part: str, only: tuple[str, ...] = RUN_FIELDS) -> Page:
    if wanted.claimed_key:
        live_since, wanted = wanted.since, copy(wanted)
        wanted.since = None
        return claimed.history(connection, wanted, live_since, only)
    conditions: list[ColumnElement[bool]] = []
    if part:
        keys = catalogue.names_containing(connection, wanted.access, part)
        is_few = len(keys) <= _FEW_NAMES
        conditions.append(
            runs.c.name_key.in_(keys) if is_few else runs.c.name_key.contains(part, autoescape=True)
        )
    if since := wanted.since:
        # The function keeps the choice of index to the other conditions.
        ended_since = func.coalesce(runs.c.ended_at, runs.c.started_at) >= since
        conditions.append(ended_since | (runs.c.started_at >= since) | overview.IS_RUNNING)
        wanted = copy(wanted)
        wanted.since = None if wanted.name_key else _first_start(connection, since)
    return reader.history(connection, wanted, *conditions, only=only)


def _first_start(connection: Connection, since: datetime) -> datetime:
    """Return how far back the search must go for the runs that were live then."""
    ended = runs.c.status.in_([letter.value for letter in overview.ENDINGS]) & (runs.c.ended_at >= since)
    # Without the function, min() would walk the whole history in order of start.
    first = select(func.min(func.coalesce(runs.c.started_at, runs.c.ended_at)))
    starts = (connection.scalar(first.where(condition)) for condition in (ended, overview.IS_RUNNING))
    return min([since, *filter(None, starts)])
