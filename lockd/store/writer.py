"""The write transaction: lock the clock row, load what is needed, and save what the rules changed."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields
from typing import Any

from sqlalchemy import Connection, Row, Table, bindparam, delete, insert, or_, select, update

from lockd.rules.ledger import Ledger
from lockd.rules.model import Outcome, Run, State
from lockd.rules.records import Record, Success, TableOrder, WorkTable
from lockd.rules.turn import Counters, Needs, Past, Turn
from lockd.store import keyed
from lockd.store.database import Database
from lockd.store.rows import ALL_RUNS, LIVE_RUNS, fetch_runs, fetch_settings, run_row
from lockd.store.schema import claims, clock, error_logs, events, jobs, pauses, requests, runs, steps

_LOCK_CLOCK = select(clock).with_for_update()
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

_FIXED_AT_REQUEST = (
    *("id", "name", "name_key", "guid", "guid_key", "attempt", "once", "params"),
    *("user", "host", "pid", "supervised", "requested_at", "max_errors", "imported", "key_label"),
)
_CHANGING = [field for field in Run._fields if field not in _FIXED_AT_REQUEST]
_UPDATE_RUN = update(runs).where(runs.c.id == bindparam("run_id"))
_DELETE_CLAIMS = delete(claims).where(claims.c.run_id.in_(bindparam("ids", expanding=True)))
_CHANGES_OF_STATE = {"queued", "offered", "started", *Outcome}
_IDS_PER_STATEMENT = 5000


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
        self._save_runs(turn)
        self._save_claims(turn)
        self._insert(events, [event._asdict() for event in turn.events])
        self._insert(
            requests, [{"id": request, "run_id": run_id} for request, run_id in turn.new_requests.items()]
        )
        self._save_records(turn)
        if turn.purged:
            for column in (runs.c.id, events.c.run_id, steps.c.run_id, error_logs.c.run_id):
                self.connection.execute(delete(column.table).where(column.in_(turn.purged)))
        if turn.changed_jobs:
            self.connection.execute(delete(jobs).where(jobs.c.name_key.in_(turn.changed_jobs)))
            self._insert(jobs, [job._asdict() for job in turn.changed_jobs.values()])
        if turn.pauses_changed:
            self.connection.execute(delete(pauses))
            self._insert(pauses, [pause._asdict() for pause in turn.ledger.settings.pauses.values()])
        head = {"seconds": turn.clock, "revision": self.revision, **asdict(turn.counters)}
        self.connection.execute(update(clock), head)

    def _save_runs(self, turn: Turn) -> None:
        created, updated = [], []
        for run in turn.changed.values():
            if run.id in turn.created:
                created.append(run_row(run, self.revision))
            else:
                changing = {field: getattr(run, field) for field in _CHANGING}
                updated.append({"run_id": run.id, "revision": self.revision, **changing})
        self._insert(runs, created)
        if updated:
            self.connection.execute(_UPDATE_RUN, updated)

    def _save_records(self, turn: Turn) -> None:
        stored = turn.past.records
        changes = turn.changed_records.items()
        keyed.add(self.connection, (record for key, record in changes if record and key not in stored))
        keyed.replace(self.connection, (record for key, record in changes if record and key in stored))
        for (kind, key), record in changes:
            if record is None:
                keyed.remove(self.connection, kind, key)

    def _save_claims(self, turn: Turn) -> None:
        moved = {event.run_id for event in turn.events if event.run_id and event.kind in _CHANGES_OF_STATE}
        outdated = list(moved - turn.created)
        for start in range(0, len(outdated), _IDS_PER_STATEMENT):
            self.connection.execute(_DELETE_CLAIMS, {"ids": outdated[start : start + _IDS_PER_STATEMENT]})
        rows = [
            {"run_id": run.id, "name_key": claim.key, "slot": claim.slot}
            for run in map(turn.ledger.runs.get, moved)
            if run
            for claim in run.claims
        ]
        self._insert(claims, rows)

    def _insert(self, table: Table, rows: list[dict[str, Any]]) -> None:
        if rows:
            self.connection.execute(insert(table), rows)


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
            counters = Counters(**{counter.name: getattr(head, counter.name) for counter in fields(Counters)})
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
