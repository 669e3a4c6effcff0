"""The write transaction: lock the clock row, load what is needed, and save what the rules changed."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import MISSING, dataclass
from operator import attrgetter

from sqlalchemy import Connection

from lockd.rules.state.ledger import Ledger
from lockd.rules.state.model import Defaults, Event, Job, Meeting, Pause, Run, Scope
from lockd.rules.state.tickets import Remembered
from lockd.rules.state.transaction import Counters, Needs, Past, Transaction
from lockd.rules.text import notes
from lockd.store import postgresql, records_by_key
from lockd.store.database import Database
from lockd.store.rows import RUN_DEFAULTS
from lockd.store.schema import (
    claims,
    clock,
    events,
    job_defaults,
    jobs,
    meetings,
    past_claims,
    pauses,
    requests,
    runs,
)
from lockd.store.write import purging, recall
from lockd.store.write.ledger_copy import CLOCK_COLUMNS, Head, LedgerCopy, News
from lockd.store.write.statements import Cursor, Fields, Row

# A new row leaves out the other fields that are not set, which are then NULL.
_NEVER_NULL = {field: value for field, value in RUN_DEFAULTS.items() if value not in (None, MISSING)}
_JOB_STATE = (
    "name_key",
    "last_success_at",
    "expected_since",
    "missed",
    "deadline_at",
    "scheduled_at",
    "timetable",
    "last_attempt",
    "warned",
    "usual_seconds",
    "key_lag",
    "met_by",
    "missed_deadline",
    "miss_cause",
)
_PAST_CLAIM = ("name_key", "shared", "status", "started_at", "run_id", "ended_at", "job_key")
# After a longer gap, catching up under the lock would hold up the other replicas.
_LONGEST_GAP_SECONDS = 0.5


@dataclass
class Writing:
    connection: Connection
    cursor: Cursor
    copy: LedgerCopy
    counters: Counters
    stored_clock: float
    revision: int
    # None if anything may have changed.
    news: News | None
    lineage: str
    # The database has lost commits that this replica had seen.
    went_back: bool

    @property
    def ledger(self) -> Ledger:
        return self.copy.ledger

    def recall(self, needs: Needs, may_give_up: bool = False) -> Past | None:
        past = recall.recall(self.connection, self.cursor, self.copy, needs, may_give_up)
        if past and needs.to_purge:
            past.remains = purging.remains(self.connection, needs.to_purge, self.revision)
        return past

    def save(self, tx: Transaction) -> None:
        self.revision += 1
        self._save_runs(tx)
        self._save_claims(tx)
        self._save_meetings(tx)
        self.cursor.insert(events, Event._fields, tx.events)
        self.cursor.insert(requests, Remembered._fields, tx.new_requests.values())
        records_by_key.save(self.cursor, tx.changed_records, tx.past.records)
        self.copy.baselines.note_saved(tx.changed_records)
        if tx.purged:
            purging.delete(self.cursor, tx.purged)
        if tx.changed_jobs or tx.changed_job_states or tx.changed_pauses or tx.changed_defaults:
            self._save_settings(tx)
        self.cursor.update(clock, CLOCK_COLUMNS, [(1, tx.clock, self.revision, *vars(tx.counters).values())])

    def _save_settings(self, tx: Transaction) -> None:
        settings = tx.ledger.settings
        self.cursor.delete(jobs, "name_key", tx.changed_jobs)
        whole = filter(None, map(settings.jobs.get, tx.changed_jobs))
        self.cursor.insert(jobs, (*Job._fields, "revision"), [(*job, self.revision) for job in whole])
        states = (
            attrgetter(*_JOB_STATE)(settings.jobs[key]) for key in tx.changed_job_states - tx.changed_jobs
        )
        self.cursor.update(jobs, (*_JOB_STATE, "revision"), [(*state, self.revision) for state in states])
        self.cursor.delete(job_defaults, "name_key", tx.changed_defaults)
        defaults = filter(None, map(settings.defaults.get, tx.changed_defaults))
        self.cursor.insert(job_defaults, Defaults._fields, list(defaults))
        self.cursor.delete(pauses, "name_key", tx.changed_pauses)
        scopes = (Scope(key, is_prefix) for key in tx.changed_pauses for is_prefix in (False, True))
        self.cursor.insert(pauses, Pause._fields, list(filter(None, map(settings.pauses.get, scopes))))

    def _save_runs(self, tx: Transaction) -> None:
        created: dict[Fields, list[Row]] = defaultdict(list)
        updated: dict[Fields, list[Row]] = defaultdict(list)
        for run in tx.changed.values():
            row: dict[str, object] = {"id": run.id, "revision": self.revision}
            if (stored := tx.stored[run.id]) is None:
                row = {**row, **_NEVER_NULL, **vars(run), "params_text": notes.packed_params(run.params)}
            else:
                # Only what has changed is written: a heartbeat then costs three columns and one index.
                row |= {field: new for field, new in vars(run).items() if new is not getattr(stored, field)}
            if run.open_steps or (stored and stored.open_steps):
                row["has_late_step"] = any(step.overrun for step in run.open_steps)
            by_columns = updated if stored else created
            by_columns[tuple(row)].append(tuple(row.values()))
        for write, groups in ((self.cursor.insert, created), (self.cursor.update, updated)):
            for fields, rows in groups.items():
                write(runs, fields, rows)

    def _save_claims(self, tx: Transaction) -> None:
        outdated, current, ended = [], [], []
        for run in tx.changed.values():
            stored = tx.stored[run.id]
            if stored and stored.claims is run.claims and not run.has_ended:
                continue
            if stored:
                outdated.append(run.id)
            if not run.has_ended:
                current += [(run.id, claim.key, claim.slot) for claim in run.claims]
            elif len(run.claims) > (2 if run.once else 1):
                # It claimed more than its own name and its once key.
                ended.append(run)
        self.cursor.delete(claims, "run_id", outdated)
        self.cursor.insert(claims, ("run_id", "name_key", "slot"), current)
        if ended:
            self._save_past_claims(tx, ended)

    def _save_meetings(self, tx: Transaction) -> None:
        self.cursor.insert(meetings, Meeting._fields, tx.meetings)
        ends = [
            (run.id, run.ended_at.timestamp())
            for run in tx.changed.values()
            if run.ended_at and run.may_overlap
        ]
        self.cursor.update(meetings, ("earlier_id", "ended"), ends)

    def _save_past_claims(self, tx: Transaction, ended: list[Run]) -> None:
        """A run's start writes its live claims and its end writes these, so neither transaction has both."""
        corrected = [run.id for run in ended if (stored := tx.stored[run.id]) and stored.has_ended]
        self.cursor.delete(past_claims, "run_id", corrected)
        rows = [
            (claim.key, claim.shared, run.status, run.started_at, run.id, run.ended_at, run.name_key)
            for run in ended
            for claim in run.claims[1:]
            if not claim.is_once_key
        ]
        self.cursor.insert(past_claims, _PAST_CLAIM, rows)


class Writer:
    """A replica's one writing connection, and its copy of the live runs.

    The copy saves loading every queue for every command. It is never trusted: under the row lock it is
    brought up to the stored revision, and after any failure it is thrown away. It is kept in the connection's
    `info`, which a new connection does not inherit, since that may lead to another database.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._last_revision = 0
        self._committed_at = 0.0

    @contextmanager
    def transaction(self) -> Iterator[Writing]:
        with self._database.writing() as connection:
            kept = connection.info
            copy: LedgerCopy | None = kept.pop(self, None)
            if copy is None or time.monotonic() - self._committed_at > _LONGEST_GAP_SECONDS:
                copy = _nearly_current(connection, copy)
            cursor = Cursor(connection)
            try:
                head = Head.of(cursor.lock_row(clock, CLOCK_COLUMNS))
            except Exception as error:
                if postgresql.is_lock_timeout(error):
                    # Nothing has changed.
                    kept[self] = copy
                raise
            copy.catch_up(connection, head)
            writing = Writing(
                connection=connection,
                cursor=cursor,
                copy=copy,
                counters=head.counters,
                stored_clock=head.seconds,
                revision=head.revision,
                news=copy.news,
                # A failover breaks the connection, so it is always followed by a fresh copy.
                lineage=head.counters.lineage if copy.news else self._database.lineage(connection),
                went_back=head.revision < self._last_revision,
            )
            yield writing
        copy.head, copy.news = Head(head.seconds, writing.revision, head.counters), News()
        kept[self], self._last_revision, self._committed_at = copy, writing.revision, time.monotonic()


def _nearly_current(connection: Connection, copy: LedgerCopy | None) -> LedgerCopy:
    """Do most of the loading before the lock is taken."""
    if copy is None or Head.read(connection).revision - copy.head.revision >= recall.LONGEST_CATCH_UP:
        copy = LedgerCopy(connection)
    copy.catch_up(connection, Head.read(connection))
    return copy
