"""Deleting archived runs, in portions that keep each transaction short."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import islice

from sqlalchemy import BindParameter, Connection, bindparam, func, select

from lockd.rules.state.transaction import PurgePortion
from lockd.store.schema import counted_logs, error_logs, events, meetings, past_claims, runs, steps
from lockd.store.write.recall import LONGEST_CATCH_UP
from lockd.store.write.statements import Cursor, in_chunks

_MOST_RUNS, _MOST_ROWS, _MOST_BYTES = 250, 500, 4 << 20

# The rows that go in the same transaction as their run.
_OWNERS = (
    (past_claims, "run_id"),
    (meetings, "later_id"),
    (meetings, "earlier_id"),
    (counted_logs, "run_id"),
    (error_logs, "run_id"),
)
_IDS: BindParameter[int] = bindparam("ids", expanding=True)
_STILL_THERE = select(runs.c.id).where(runs.c.id.in_(_IDS)).order_by(runs.c.id).limit(_MOST_RUNS + 1)
# Runs in between that are not being purged are counted too, which can only make a portion smaller.
_OWNERS_OF_TOO_MANY = [
    select(owner)
    .where(owner.between(bindparam("first"), bindparam("last")))
    .order_by(owner)
    .offset(_MOST_ROWS)
    .limit(1)
    for owner in (table.c[field] for table, field in _OWNERS)
]
_STEPS_AND_EVENTS = [
    select(key).where(key.table.c.run_id.in_(_IDS)).limit(_MOST_ROWS + 1)
    for key in (steps.c.key, events.c.number)
]


def remains(connection: Connection, run_ids: Sequence[int], revision: int) -> PurgePortion:
    there = (
        run_id
        for some in in_chunks(sorted(set(run_ids)))
        for run_id in connection.scalars(_STILL_THERE, {"ids": some}).all()
    )
    left = list(islice(there, _MOST_RUNS + 1))
    revisions = dict(_within_bytes(connection, left[:_MOST_RUNS]))
    ids = list(revisions)
    # A run's names, overlaps and logs go together with it, so one with very many goes alone.
    for query in _OWNERS_OF_TOO_MANY:
        if len(ids) > 1 and (first_left := connection.scalar(query, {"first": ids[0], "last": ids[-1]})):
            ids = ids[: max(1, bisect_left(ids, first_left))]
    step_keys, numbers = (connection.scalars(query, {"ids": ids}).all() for query in _STEPS_AND_EVENTS)
    if max(len(step_keys), len(numbers)) > _MOST_ROWS:
        step_keys, numbers, ids = step_keys[:_MOST_ROWS], numbers[:_MOST_ROWS], []
    are_recent = any(revision - revisions[each] < LONGEST_CATCH_UP for each in ids)
    return PurgePortion(run_ids, step_keys, numbers, ids, are_recent, len(ids) == len(left))


def delete(cursor: Cursor, portion: PurgePortion) -> None:
    cursor.delete(steps, "key", portion.step_keys)
    cursor.delete(events, "number", portion.event_numbers)
    for table, field in (*_OWNERS, (runs, "id")):
        cursor.delete(table, field, portion.run_ids)


def _within_bytes(connection: Connection, ids: Sequence[int]) -> Iterator[tuple[int, int]]:
    """Yield the id and revision of the first few, since deleting a run takes longer the larger it is."""
    # PostgreSQL knows a value's size without reading it. SQLite reads it, but only in the rows that are used.
    size_of = func.pg_column_size if connection.dialect.name == "postgresql" else func.length
    sizes = (size_of(column) for column in (runs.c.params, runs.c.raw_vars, runs.c.claims))
    query = select(runs.c.id, runs.c.revision, runs.c.error_log_bytes, *sizes).where(runs.c.id.in_(_IDS))
    room = _MOST_BYTES
    with connection.execute(query.order_by(runs.c.id), {"ids": ids}) as rows:
        for run_id, revision, *parts in rows:
            yield run_id, revision
            if (room := room - sum(parts)) < 0:
                return
