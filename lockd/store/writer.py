"""The write transaction: lock the clock row, load what is needed, and save what the rules changed."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from itertools import compress
from operator import is_not
from typing import Any

from sqlalchemy import Connection, Row, bindparam, delete, or_, select

from lockd.rules.ledger import Ledger
from lockd.rules.model import Event, Job, Outcome, Pause, Run, State
from lockd.rules.records import Record, Success, TableOrder, WorkTable
from lockd.rules.turn import Counters, Needs, Past, Turn
from lockd.store import bulk, keyed
from lockd.store.database import Database
from lockd.store.rows import ALL_RUNS, LIVE_RUNS, fetch_runs, fetch_settings, params_text
from lockd.store.schema import claims, clock, error_logs, events, jobs, pauses, requests, runs, steps

_RUNS_SINCE = ALL_RUNS.where(runs.c.revision > bindparam("known")).order_by(runs.c.id)
_RUNS_BY_ID = ALL_RUNS.where(runs.c.id.in_(bindparam("ids", expanding=True)))
_REQUESTS = select(requests).where(requests.c.id.in_(bindparam("ids", expanding=True)))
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
_OF_TOKEN = _ENDED_OF_GUID.where(runs.c.token == bindparam("token")).limit(1)

_RUN_COLUMNS = (*Run._fields, "revision", "params_text")
_CLOCK_COLUMNS = ("id", "seconds", "revision", *(counter.name for counter in fields(Counters)))
_LOCK_CLOCK = select(*(clock.c[name] for name in _CLOCK_COLUMNS)).with_for_update()


@dataclass
class Transaction:
    connection: Connection
    ledger: Ledger
    counters: Counters
    stored_clock: float
    revision: int
    # The runs that other replicas changed since this one last looked. None if anything may have changed.
    caught_up: list[Run] | None

    def recall(self, needs: Needs) -> Past:
        past = Past()
        if needs.requests:
            known = self.connection.execute(_REQUESTS, {"ids": list(needs.requests)})
            past.requests = {row.id: row.run_id for row in known}
        wanted = needs.run_ids | {run_id for run_id in past.requests.values() if run_id}
        ended_ids = [run_id for run_id in wanted if run_id not in self.ledger.runs]
        found = fetch_runs(self.connection, _RUNS_BY_ID, {"ids": ended_ids}) if ended_ids else []
        for name_key, guid_key, token in needs.guid_runs:
            values = {"name_key": name_key, "guid_key": guid_key, "token": token}
            found += fetch_runs(self.connection, _LAST_OF_GUID if token is None else _OF_TOKEN, values)
        past.ended = {run.id: run for run in found}
        for run in found:
            if run.once:
                # The GUID's next run may inherit the key.
                needs.want(Success, run.claims[-1].key)
        records: list[Record] = []
        for kind, keys in needs.records.items():
            records += keyed.load(self.connection, kind, keys)
        if ordered := [record.table_key for record in records if isinstance(record, TableOrder)]:
            records += keyed.load(self.connection, WorkTable, ordered)
        past.records = {(type(record), record.key): record for record in records}
        return past

    def save(self, turn: Turn) -> None:
        self.revision += 1
        connection = self.connection
        self._save_runs(turn)
        self._save_claims(turn)
        bulk.insert_rows(connection, events, Event._fields, turn.events)
        bulk.insert_rows(connection, requests, ("id", "run_id"), turn.new_requests.items())
        keyed.save(connection, turn.changed_records, turn.past.records)
        if turn.purged:
            for column in (runs.c.id, events.c.run_id, steps.c.run_id, error_logs.c.run_id):
                connection.execute(delete(column.table).where(column.in_(turn.purged)))
        if turn.changed_jobs:
            bulk.delete_rows(connection, jobs, "name_key", turn.changed_jobs)
            bulk.insert_rows(connection, jobs, Job._fields, turn.changed_jobs.values())
        if turn.pauses_changed:
            connection.execute(delete(pauses))
            bulk.insert_rows(connection, pauses, Pause._fields, turn.ledger.settings.pauses.values())
        bulk.update_rows(
            connection, clock, _CLOCK_COLUMNS, [(1, turn.clock, self.revision, *vars(turn.counters).values())]
        )

    def _save_runs(self, turn: Turn) -> None:
        created = []
        # Only what has changed is written: a heartbeat then costs three columns and one index.
        updates: dict[tuple[str, ...], list[bulk.Row]] = defaultdict(list)
        for run in turn.changed.values():
            if (stored := turn.stored[run.id]) is None:
                created.append((*run, self.revision, params_text(run)))
            else:
                differs = list(map(is_not, stored, run))
                updates[tuple(compress(Run._fields, differs))].append(
                    (run.id, self.revision, *compress(run, differs))
                )
        bulk.insert_rows(self.connection, runs, _RUN_COLUMNS, created)
        for changed, rows in updates.items():
            bulk.update_rows(self.connection, runs, ("id", "revision", *changed), rows)

    def _save_claims(self, turn: Turn) -> None:
        outdated, current = [], []
        for run in turn.changed.values():
            stored = turn.stored[run.id]
            if stored and stored.claims is run.claims and run.state is not State.ENDED:
                continue
            if stored:
                outdated.append(run.id)
            if run.state is not State.ENDED:
                current += [(run.id, claim.key, claim.slot) for claim in run.claims]
        bulk.delete_rows(self.connection, claims, "run_id", outdated)
        bulk.insert_rows(self.connection, claims, ("run_id", "name_key", "slot"), current)


class Writer:
    """A replica's one writing connection, and its copy of the live runs.

    The copy saves loading every queue for every command. It is never trusted: under the row lock it is
    brought up to the stored revision, and after any failure it is thrown away.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._last: Transaction | None = None

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        last, self._last = self._last, None
        with self._database.writing() as connection:
            head = connection.execute(_LOCK_CLOCK).one()
            ledger, caught_up = _current_ledger(connection, head, last)
            counters = Counters(*head[3:])
            transaction = Transaction(connection, ledger, counters, head.seconds, head.revision, caught_up)
            yield transaction
        self._last = transaction


def _current_ledger(
    connection: Connection, head: Row[Any], last: Transaction | None
) -> tuple[Ledger, list[Run] | None]:
    if last is None or head.revision < last.revision:
        return Ledger(fetch_runs(connection, LIVE_RUNS), fetch_settings(connection)), None
    if head.revision == last.revision:
        return last.ledger, []
    changed = fetch_runs(connection, _RUNS_SINCE, {"known": last.revision})
    for run in changed:
        last.ledger.put(run)
    if head.settings_version == last.counters.settings_version:
        return last.ledger, changed
    last.ledger.settings = fetch_settings(connection)
    last.ledger.refile()
    return last.ledger, None
