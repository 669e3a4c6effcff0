"""A replica's copy of the live runs and the settings, and how it catches up with the other replicas."""

from dataclasses import dataclass, field, fields
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select

from lockd.rules.state.ledger import Ledger
from lockd.rules.state.model import Outcome, Run, Scope, State
from lockd.rules.state.sparse import revised
from lockd.rules.state.transaction import Counters
from lockd.store.database import DatabaseError
from lockd.store.records_by_key import RecentBaselines
from lockd.store.rows import (
    ALL_RUNS,
    fetch_defaults,
    fetch_jobs,
    fetch_ledger,
    fetch_pauses,
    fetch_runs,
    note_successes,
)
from lockd.store.schema import claims, clock, events, jobs, pauses, runs, successes
from lockd.store.write.statements import Row, in_chunks

CLOCK_COLUMNS = ("id", "lease_seconds", "revision", *(counter.name for counter in fields(Counters)))
_READ_CLOCK = select(*(clock.c[name] for name in CLOCK_COLUMNS))
# With ORDER BY id, a planner would walk the whole history by its primary key.
# Imported runs come by the thousand, and were never live.
_RUNS_SINCE = ALL_RUNS.where(runs.c.revision > bindparam("known"), ~runs.c.imported)
_JOB_EVENTS, _PAUSE_EVENTS = ("job_set", "job_deleted"), ("pause", "resume", "recovered")
_SETTINGS_SINCE = select(events.c.kind, events.c.name_keys, events.c.prefix).where(
    events.c.number > bindparam("known"), events.c.kind.in_([*_JOB_EVENTS, *_PAUSE_EVENTS])
)


class Head(NamedTuple):
    """The clock row."""

    seconds: float
    revision: int
    counters: Counters

    @classmethod
    def of(cls, row: Row) -> "Head":
        return cls(row[1], row[2], Counters(*row[3:]))

    @classmethod
    def read(cls, connection: Connection) -> "Head":
        return cls.of(connection.execute(_READ_CLOCK).one())


@dataclass
class News:
    """What other replicas have changed."""

    runs: list[Run] = field(default_factory=list)
    # Those whose pause or limit is different.
    scopes: list[Scope] = field(default_factory=list)


class LedgerCopy:
    def __init__(self, connection: Connection) -> None:
        # The ledger is at least as new as this.
        self.head = Head.read(connection)
        self.ledger: Ledger = fetch_ledger(connection)
        self.baselines = RecentBaselines()
        # None while it is fresh, when anything may have changed.
        self.news: News | None = None

    def catch_up(self, connection: Connection, head: Head) -> None:
        known, ledger = self.head, self.ledger
        if head.revision == known.revision:
            return
        if head.revision < known.revision:
            raise DatabaseError("lockd's database has gone back in time")
        self.baselines = RecentBaselines()
        changed = fetch_runs(connection, _RUNS_SINCE, {"known": known.revision})
        changed.sort(key=lambda run: run.id)
        for run in changed:
            ledger.put(run)
        self._reload_successes(connection, changed)
        if self.news:
            self.news.runs += changed
        if head.counters.settings_version != known.counters.settings_version:
            self._reload_settings(connection)
        if head.counters.purges != known.counters.purges:
            self._forget_purged(connection)
        self.head = head

    def _reload_successes(self, connection: Connection, changed: list[Run]) -> None:
        """A complete run does not prove that its once key stands, since that may have been cleared."""
        completed = {run.once_claim_key for run in changed if run.once and run.outcome is Outcome.COMPLETE}
        claimants = self.ledger.claimants
        claimed = {key for key in completed if claimants(key).waiting or claimants(key).writers}
        for keys in in_chunks(claimed | self.ledger.spent_keys):
            standing = select(successes.c.key, successes.c.run_id).where(successes.c.key.in_(keys))
            done_by = {row.key: row.run_id for row in connection.execute(standing)}
            for key in keys:
                self.ledger.note_success(key, done_by.get(key))

    def _reload_settings(self, connection: Connection) -> None:
        """Reload the jobs, defaults and pauses that other replicas have changed."""
        job_keys: set[str] = set()
        scopes: set[Scope] = set()
        prefixes: set[str] = set()
        for kind, [key], is_prefix in connection.execute(
            _SETTINGS_SINCE, {"known": self.head.counters.last_event}
        ):
            if kind not in _JOB_EVENTS:
                scopes.add(Scope(key, is_prefix))
            elif is_prefix:
                prefixes.add(key)
            else:
                job_keys.add(key)
        if prefixes:
            defaults = {each.name_key: each for each in fetch_defaults(connection)}
            self.ledger.settings.put_defaults({key: defaults.get(key) for key in prefixes})
        self._reload_jobs(connection, job_keys)
        for some in in_chunks(scopes):
            found = fetch_pauses(connection, pauses.c.name_key.in_([scope.key for scope in some]))
            current = {pause.scope: pause for pause in found}
            for scope in some:
                self.ledger.put_pause(scope, current.get(scope))
        if self.news:
            self.news.scopes += [*scopes, *(Scope(key, False) for key in job_keys)]

    def _reload_jobs(self, connection: Connection, set_or_deleted: set[str]) -> None:
        written = {job.name_key: job for job in fetch_jobs(connection, jobs.c.revision > self.head.revision)}
        for job in written.values():
            self.ledger.put_job(job)
        # A job that was set has a newer row, so these were deleted.
        for key in set_or_deleted - written.keys():
            self.ledger.settings.drop_job(key)

    def _forget_purged(self, connection: Connection) -> None:
        """A run that has both ended and been archived since has left no row to catch up from."""
        for run_id in self.ledger.runs.keys() - connection.scalars(select(claims.c.run_id)).all():
            run = self.ledger.runs[run_id]
            self.ledger.put(revised(run, state=State.ENDED))
            for job in fetch_jobs(connection, jobs.c.name_key == run.name_key):
                self.ledger.put_job(job)
        note_successes(connection, self.ledger)
