"""Loading what a batch of commands needs to know of the past."""

from collections.abc import Iterator

from sqlalchemy import Connection, bindparam, func, or_

from lockd.rules.state.ledger import Ledger
from lockd.rules.state.model import Outcome, Run, State
from lockd.rules.state.records import Baseline, TableOrder, WorkTable
from lockd.rules.state.tickets import Remembered
from lockd.rules.state.transaction import Needs, Past
from lockd.store import former_keys, records_by_key
from lockd.store.rows import ALL_RUNS, fetch_runs, runs_in_turn
from lockd.store.schema import requests, runs
from lockd.store.write.ledger_copy import LedgerCopy
from lockd.store.write.statements import Cursor

_MOST_BYTES = 4 << 20
# A replica that is this many revisions behind loads everything afresh.
LONGEST_CATCH_UP = 100_000

_ENDED_OF_GUID = ALL_RUNS.where(
    runs.c.name_key == bindparam("name_key"),
    runs.c.guid_key == bindparam("guid_key"),
    runs.c.state == State.ENDED.value,
).order_by(runs.c.id.desc())
_LAST_OF_GUID = _ENDED_OF_GUID.where(
    or_(
        runs.c.token.is_not(None),
        ~runs.c.supervised & ~runs.c.imported & (runs.c.outcome != Outcome.SKIPPED.value),
    )
).limit(1)
_LAST_WITH_KEY = _ENDED_OF_GUID.where(runs.c.once.is_not(None), ~runs.c.supervised).limit(1)
_OF_TOKEN = _ENDED_OF_GUID.where(runs.c.token == bindparam("token")).limit(1)
_REPEATS = (
    ALL_RUNS.where(
        runs.c.name_key == bindparam("name_key"),
        runs.c.started_at >= bindparam("since"),
        runs.c.token > bindparam("token"),
        func.lower(runs.c.once) == func.lower(bindparam("once")),
        runs.c.state == State.ENDED.value,
    )
    .order_by(runs.c.started_at.desc())
    .limit(10)
)


def recall(
    connection: Connection, cursor: Cursor, copy: LedgerCopy, needs: Needs, may_give_up: bool
) -> Past | None:
    """Return None if the ended runs that are needed turn out to be too much for one transaction."""
    known = map(Remembered._make, cursor.select(requests, Remembered._fields, needs.requests))
    past = Past(needs, {each.id: each for each in known})
    needs.run_ids.update(each.run_id for each in past.requests.values() if each.run_id)
    room = _MOST_BYTES
    for run in _ended_runs(connection, copy.ledger, needs, past):
        past.ended[run.id] = run
        if (room := room - run.size) < 0 and may_give_up:
            return None
    # The GUID's next run may inherit the key.
    needs.want_successes(past.ended.values())
    for search in needs.former_keys:
        past.former_keys[search] = former_keys.find(connection, search)
        for key in past.former_keys[search]:
            needs.want_once(key)
    for kind, keys in needs.records.items():
        if kind is Baseline:
            past.records |= copy.baselines.load(cursor, keys)
        else:
            past.records |= records_by_key.load(cursor, kind, keys)
    if ordered := [record.table_key for record in past.records.values() if isinstance(record, TableOrder)]:
        past.records |= records_by_key.load(cursor, WorkTable, ordered)
    return past


def _ended_runs(connection: Connection, ledger: Ledger, needs: Needs, past: Past) -> Iterator[Run]:
    yield from runs_in_turn(connection, [run_id for run_id in needs.run_ids if run_id not in ledger.runs])
    for name_key, guid_key, token in needs.guid_runs:
        values: dict[str, object] = {"name_key": name_key, "guid_key": guid_key, "token": token}
        yield from fetch_runs(connection, _LAST_OF_GUID if token is None else _OF_TOKEN, values)
    for name_key, guid_key in needs.plan_keys:
        yield from fetch_runs(connection, _LAST_WITH_KEY, {"name_key": name_key, "guid_key": guid_key})
    for run in [run for run in past.ended.values() if run.once and run.token in needs.late_tokens]:
        values = {"name_key": run.name_key, "since": run.started_at, "token": run.token, "once": run.once}
        yield from fetch_runs(connection, _REPEATS, values)
