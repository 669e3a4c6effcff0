"""One transaction as the rules see it: what is known when it starts, and what it changes."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import IntEnum
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar, cast
from zlib import crc32

from lockd.rules import bounds
from lockd.rules.access import Request
from lockd.rules.state.former_keys import Search
from lockd.rules.state.ledger import Ledger
from lockd.rules.state.model import Defaults, Event, Job, Meeting, Outcome, Pause, Run, Scope
from lockd.rules.state.places import Cover
from lockd.rules.state.records import Clearing, Record, RecordType, Success
from lockd.rules.state.tickets import Remembered, Ticket

Reply = TypeVar("Reply")
# By prefix.
Covers = Mapping[str, Cover]


class Undeclared(Exception):
    """A bug: a command has read what it never asked the store for, and would have taken it for absent."""


@dataclass
class Counters:
    last_run_id: int
    last_event: int
    last_token: int
    settings_version: int
    last_table_number: int
    purges: int = 0
    lineage: str = ""
    # On the lease clock: when the database was last found to have lost commits.
    recovered_at: float = 0
    recoveries: int = 0


@dataclass
class Needs:
    """What a batch of commands must know of the past, beyond the live runs."""

    counters: Counters
    # The wall time just before the transaction, for a command whose needs depend on the date.
    wall: datetime | None = None
    requests: set[str] = field(default_factory=set)
    run_ids: set[int] = field(default_factory=set)
    # (name key, GUID key, token). Without a token, the GUID's last run is meant.
    guid_runs: set[tuple[str, str, int | None]] = field(default_factory=set)
    # (name key, GUID key) of plans whose last once key is wanted, even if that run was skipped.
    plan_keys: set[tuple[str, str]] = field(default_factory=set)
    # Tokens of runs that may be corrected. The runs that have had their once key since are wanted too.
    late_tokens: set[int] = field(default_factory=set)
    records: dict[type, set[str]] = field(default_factory=dict)
    # Periods that may have been done under another key. The successes and clearings of those are wanted too.
    former_keys: set[Search] = field(default_factory=set)
    # Runs that are being purged, of which the first few rows are wanted.
    to_purge: Sequence[int] = ()

    @property
    def count(self) -> int:
        queries = len(self.guid_runs) + len(self.plan_keys) + len(self.former_keys)
        lookups = len(self.requests) + len(self.run_ids) + 10 * queries
        return lookups + sum(map(len, self.records.values()))

    def recall(self, ticket: Ticket) -> None:
        self.requests.add(ticket.id)
        if ticket.label:
            self.requests.add(ticket.own_id)

    def want(self, kind: type[Record], key: str) -> None:
        self.records.setdefault(kind, set()).add(key)

    def want_once(self, key: str) -> None:
        self.want(Success, key)
        self.want(Clearing, key)

    def want_successes(self, runs: Iterable[Run]) -> None:
        """Ask whether the once key of each has succeeded."""
        for run in runs:
            if run.once:
                self.want_once(run.once_claim_key)

    def fresh_table_number(self) -> int:
        """Take one now, so that the names made from it can be looked up."""
        self.counters.last_table_number += 1
        return self.counters.last_table_number


class PurgePortion(NamedTuple):
    """As much of the runs that are being purged as one transaction can delete."""

    of: Sequence[int]
    step_keys: Sequence[str]
    event_numbers: Sequence[int]
    # The runs that can go now, since they have no steps or events left.
    run_ids: Sequence[int]
    # One of them ended so lately that another replica may still take it for live.
    are_recent: bool
    is_last: bool


@dataclass
class Past:
    """The answers to `Needs`, kept current as the turn goes on."""

    needs: Needs
    requests: dict[str, Remembered] = field(default_factory=dict)
    ended: dict[int, Run] = field(default_factory=dict)
    # None for one that was looked for, and is not there.
    records: dict[tuple[type, str], Record | None] = field(default_factory=dict)
    former_keys: dict[Search, list[str]] = field(default_factory=dict)
    remains: PurgePortion | None = None


@dataclass
class Transaction:
    ledger: Ledger
    counters: Counters
    past: Past
    # The lease clock decides every expiry. Wall time is for the record, for alarms and for pauses.
    clock: float
    wall: datetime
    overrun_floor_seconds: float = bounds.OVERRUN_FLOOR_SECONDS
    # The prefixes of the names for which lockd can end sessions, folded like names.
    warehouses: Covers = field(default_factory=dict)

    changed: dict[int, Run] = field(default_factory=dict)
    # How each changed run is stored. None if it is new.
    stored: dict[int, Run | None] = field(default_factory=dict)
    events: list[Event] = field(default_factory=list)
    meetings: list[Meeting] = field(default_factory=list)
    new_requests: dict[str, Remembered] = field(default_factory=dict)
    # None is a deletion.
    changed_records: dict[tuple[type, str], Record | None] = field(default_factory=dict)
    purged: PurgePortion | None = None
    # By the keys of their names.
    changed_jobs: set[str] = field(default_factory=set)
    changed_job_states: set[str] = field(default_factory=set)
    changed_pauses: set[str] = field(default_factory=set)
    changed_defaults: set[str] = field(default_factory=set)

    @property
    def has_changes(self) -> bool:
        records = self.changed_records or self.changed_jobs or self.changed_job_states
        return bool(self.changed or self.events or self.new_requests or records or self.purged)

    def new_run_id(self) -> int:
        self.counters.last_run_id += 1
        return self.counters.last_run_id

    def put(
        self, run: Run, event: str | None = None, description: str | None = None, step_key: str | None = None
    ) -> Run:
        if run.id not in self.stored:
            self.stored[run.id] = self.ledger.runs.get(run.id) or self.past.ended.get(run.id)
        self.ledger.put(run)
        self.changed[run.id] = run
        if run.has_ended:
            self.past.ended[run.id] = run
        if event:
            # An event that has its own description is about the run's work, so it is filed only under the
            # run's own name. Any other is filed under every name that the run claims.
            keys = (
                [run.name_key]
                if description
                else [claim.key for claim in run.claims if not claim.is_once_key]
            )
            about = (run.id, run.guid, run.token, run.status)
            self.events.append(
                Event(
                    self._next_event(),
                    self.wall,
                    event,
                    run.name,
                    keys,
                    description or run.description,
                    *about,
                    notify=self.ledger.settings.receivers(run.name_key),
                    step_key=step_key,
                    backfill=run.backfill,
                )
            )
        return run

    def put_ended(self, run: Run) -> None:
        """Add a run that was over before lockd heard of it, and so is of no concern to the live ones."""
        self.stored[run.id] = None
        self.changed[run.id] = self.past.ended[run.id] = run

    def note(self, event: str, description: str, about: Job | Defaults | Pause | None = None) -> None:
        """Log an event that concerns no run."""
        name, keys = (about.name, [about.name_key]) if about else ("", [])
        prefix = about.prefix if isinstance(about, Pause) else isinstance(about, Defaults)
        notify = self.ledger.settings.receivers(about.name_key) if about else []
        self.events.append(
            Event(self._next_event(), self.wall, event, name, keys, description, prefix=prefix, notify=notify)
        )

    def save_job(self, job: Job) -> None:
        self.ledger.charge(sum(map(len, job.raw_vars.values())))
        self._put_job(job, self.changed_jobs)

    def save_job_state(self, job: Job) -> None:
        """Save when it last succeeded and whether it is overdue, but not its settings."""
        self.ledger.charge(0)
        self._put_job(job, self.changed_job_states)

    def delete_job(self, name_key: str) -> None:
        self.ledger.charge(0)
        self.counters.settings_version += 1
        self.changed_jobs.add(name_key)
        self.ledger.settings.drop_job(name_key)

    def save_defaults(self, changes: Mapping[str, Defaults | None]) -> None:
        self.counters.settings_version += 1
        self.changed_defaults.update(changes)
        self.ledger.settings.put_defaults(changes)

    def save_pause(self, scope: Scope, pause: Pause | None) -> None:
        self.counters.settings_version += 1
        self.changed_pauses.add(scope.key)
        self.ledger.put_pause(scope, pause)

    def get(self, kind: type[RecordType], key: str) -> RecordType | None:
        """Return a record that was declared as needed, or saved in this turn."""
        for known in (self.changed_records, self.past.records):
            if (kind, key) in known:
                return cast("RecordType | None", known[kind, key])
        raise Undeclared(f"{kind.__name__} {key!r}")

    def knows(self, kind: type[Record], key: str) -> bool:
        return (kind, key) in self.past.records

    def record_of(self, run: Run, kind: type[RecordType], key: str) -> RecordType | None:
        """Return a record that belongs to the run."""
        if self.has_started(run):
            # The run started in this transaction, so nobody asked for its records. It can have none stored.
            self.past.records.setdefault((kind, key), None)
        return self.get(kind, key)

    def save(self, record: Record) -> None:
        self.ledger.work += 3
        self.changed_records[type(record), record.key] = record

    def delete(self, record: Record) -> None:
        self.changed_records[type(record), record.key] = None

    def earlier(self, ticket: Ticket) -> Remembered | None:
        """Return what is known of the request, if this is a retry."""
        if ticket.id not in self.past.needs.requests:
            raise Undeclared(f"request {ticket.id!r}")
        return ticket.find_in(self.past.requests)

    def remember(self, ticket: Ticket, run: Run | None = None) -> None:
        """Store a request with its effect, so that a retry cannot have a second one."""
        self.remember_run_id(ticket, run.id if run else None)

    def remember_run_id(self, ticket: Ticket, run_id: int | None) -> None:
        remembered = ticket.remembered(self.past.requests, run_id)
        self.past.requests[remembered.id] = self.new_requests[remembered.id] = remembered

    def is_first_try(self, ticket: Ticket) -> bool:
        """Remember the request if it is new. A late retry must not undo what others have done since."""
        if self.earlier(ticket):
            return False
        self.remember(ticket)
        return True

    def has_started(self, run: Run) -> bool:
        """Return whether it got its token in this transaction."""
        stored = self.stored.get(run.id, run)
        return run.token != (stored.token if stored else None)

    def run(self, run_id: int) -> Run | None:
        run = self.ledger.runs.get(run_id) or self.past.ended.get(run_id)
        if run is None and run_id not in self.past.needs.run_ids:
            raise Undeclared(f"run {run_id}")
        return run

    def run_of_request(self, ticket: Ticket) -> Run | None:
        earlier = self.earlier(ticket)
        return self.run(earlier.run_id) if earlier and earlier.run_id else None

    def run_with_token(self, name_key: str, guid_key: str, token: int) -> Run | None:
        if run := self.ledger.with_token(name_key, guid_key, token):
            return run
        for run in self._ended_of(name_key, guid_key):
            if run.token == token:
                return run
        self._require_declared(name_key, guid_key, token)
        return None

    def last_run(self, name_key: str, guid_key: str) -> Run | None:
        """Return the run that a step means when it gives only its GUID."""
        self._require_declared(name_key, guid_key, None)
        live = self.ledger.of_plan(name_key, guid_key)
        for run in live:
            if not run.is_settling:
                return run
        # A skip, an imported row, or a refused `lockctl run` with the GUID says nothing about the plan.
        ended = [
            run
            for run in self._ended_of(name_key, guid_key)
            if run.token or not (run.supervised or run.imported or run.outcome is Outcome.SKIPPED)
        ]
        return max([*live, *ended], key=lambda run: run.id, default=None)

    def once_of_plan(self, name_key: str, guid_key: str) -> str | None:
        """Return the last once key that the GUID has asked for."""
        if (name_key, guid_key) not in self.past.needs.plan_keys:
            raise Undeclared(f"the once key of {name_key!r} with the GUID {guid_key!r}")
        runs = (*self.ledger.of_plan(name_key, guid_key), *self._ended_of(name_key, guid_key))
        keys = {run.id: run.once for run in runs if run.once and not run.supervised}
        return keys[max(keys)] if keys else None

    def _require_declared(self, name_key: str, guid_key: str, token: int | None) -> None:
        if (name_key, guid_key, token) not in self.past.needs.guid_runs:
            raise Undeclared(f"the runs of {name_key!r} with the GUID {guid_key!r}")

    def _put_job(self, job: Job, changed: set[str]) -> None:
        self.counters.settings_version += 1
        changed.add(job.name_key)
        self.ledger.put_job(job)

    def _next_event(self) -> int:
        self.counters.last_event += 1
        return self.counters.last_event

    def _ended_of(self, name_key: str, guid_key: str) -> Iterator[Run]:
        self.ledger.work += len(self.past.ended) // 100
        for run in self.past.ended.values():
            if run.guid_key == guid_key and run.name_key == name_key:
                yield run


class Lane(IntEnum):
    """Commands wait only behind others of their own lane."""

    HEARTBEATS = 0
    # What frees a lease, keeps a place in a queue, or comes from an admin.
    URGENT = 1
    NEW_WORK = 2
    QUESTIONS = 3


class Command(Request, ABC, Generic[Reply]):
    """A request that the write loop decides. Building one checks its input."""

    lane = Lane.URGENT
    request_id = ""

    @cached_property
    def retry_ticket(self) -> Ticket:
        # The ticket is stored. If a command's class is renamed, a retry that spans the upgrade is refused.
        digest = crc32(ascii(self.gist()).encode())
        return Ticket(self.request_id, self.access.label, f"{type(self).__name__}:{digest:08x}")

    def is_premature(self, ledger: Ledger) -> bool:
        """Return whether it must wait for a later transaction, until some of the ledger's upkeep is done."""
        return False

    def gist(self) -> object:
        """Return the fields by which a true retry is told from another request with the same id."""
        return ()

    @abstractmethod
    def declare(self, needs: Needs, ledger: Ledger) -> None:
        """Say what the store must load before `apply`."""

    @abstractmethod
    def apply(self, tx: Transaction) -> Reply:
        """Decide. Changes made before a `Rejection` is raised are committed like any others."""


class Question(Command[Reply]):
    """A command that changes nothing. The write loop answers it, since that has the live runs in memory."""

    lane = Lane.QUESTIONS

    def declare(self, needs: Needs, ledger: Ledger) -> None:
        pass

    def apply(self, tx: Transaction) -> Reply:
        return self.answer(tx.ledger, tx.wall)

    @abstractmethod
    def answer(self, ledger: Ledger, now: datetime) -> Reply: ...
