"""One group commit: many commands, one transaction."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from sqlalchemy.exc import DBAPIError, InterfaceError, InternalError, OperationalError

from lockd.rules import batch, bounds
from lockd.rules.jobs import schedules
from lockd.rules.leases import recovery, successes
from lockd.rules.state.lease_clock import LeaseClock
from lockd.rules.state.model import Event, Scope
from lockd.rules.state.transaction import Command, Covers, Lane, Needs, Past, Transaction
from lockd.store.database import Database, DatabaseError, explain
from lockd.store.write.ledger_copy import News
from lockd.store.write.writer import Writer, Writing

log = logging.getLogger(__name__)


_UNSAVED_SHARE = 0.02
_REOPENING = ("resume", "job_set")


def wall_time() -> datetime:
    return datetime.now(UTC)


@dataclass
class Committed:
    # For each command, its reply, an exception or DEFERRED.
    replies: list[object]
    # What changed, here or on another replica. None means that anything may have.
    news: News | None = field(default_factory=News)
    last_event: int | None = None
    events: Sequence[Event] = ()
    has_chores_left: bool = False
    failure: Exception | None = None


@contextmanager
def maintenance(writer: Writer, declare: Callable[[Needs], object] = lambda _: None) -> Iterator[Transaction]:
    """A turn for a command-line tool. The lease clock stands still, since the service may be down."""
    with writer.transaction() as writing:
        needs = Needs(writing.counters)
        declare(needs)
        past = writing.recall(needs)
        assert past
        tx = Transaction(writing.ledger, writing.counters, past, writing.stored_clock, wall_time())
        yield tx
        writing.save(tx)


class Committer:
    def __init__(
        self,
        database: Database,
        overrun_floor_seconds: float = bounds.OVERRUN_FLOOR_SECONDS,
        failover_hold_seconds: float = bounds.SUPERVISED_TTL_SECONDS,
        warehouses: Covers | None = None,
        monotonic: Callable[[], float] = time.monotonic,
        wall: Callable[[], datetime] = wall_time,
        is_alone: bool = False,
    ) -> None:
        """`is_alone` says that no other server has the database."""
        # While it is set the lease clock stands still, since a heartbeat might not get through.
        self.is_deaf = False
        self._is_alone = is_alone
        self._unsaved_clock = 0.0
        self._writer = Writer(database)
        self._overrun_floor_seconds = overrun_floor_seconds
        self._failover_hold_seconds = failover_hold_seconds
        self._warehouses = warehouses or {}
        self.give_up_waiting = database.give_up_waiting
        self._clock = LeaseClock()
        self._monotonic = monotonic
        self._wall = wall
        self._committed_at: datetime | None = None
        self._last_fault: str | None = None

    def commit(self, commands: Sequence[Command[Any]]) -> Committed:
        """Commit the commands and what has fallen due, or as much as fits. With none, the clock ticks."""
        try:
            return self._commit_together(commands)
        except Exception as error:
            failure: Exception = error
            if isinstance(error, DBAPIError):
                failure = DatabaseError(f"lockd cannot write to its database: {explain(error)}")
            if not isinstance(error, OperationalError | InterfaceError | InternalError | DatabaseError):
                if str(failure) != self._last_fault:
                    self._last_fault = str(failure)
                    # A driver's traceback can quote a whole row, secrets and all.
                    log.error("a transaction failed: %s", failure, exc_info=failure is error)
                if len(commands) > 1:
                    # The database is there, so one of the commands is at fault. It must fail alone.
                    middle = len(commands) // 2
                    first, second = self.commit(commands[:middle]), self.commit(commands[middle:])
                    return Committed(
                        first.replies + second.replies, None, events=[*first.events, *second.events]
                    )
            return Committed([failure] * len(commands), failure=failure)

    def _commit_together(self, commands: Sequence[Command[Any]]) -> Committed:
        with self._writer.transaction() as writing:
            taken, past = _recall_for_most(writing, commands, self._wall())
            # Both times are read under the row lock, since waiting for it can take long.
            monotonic = self._monotonic()
            known = max(writing.stored_clock, self._unsaved_clock)
            clock = known if self.is_deaf else self._clock.read(known, monotonic)
            tx = Transaction(
                writing.ledger,
                writing.counters,
                past,
                clock,
                self._wall(),
                self._overrun_floor_seconds,
                self._warehouses,
            )
            is_new_lineage = writing.lineage != tx.counters.lineage
            lost_until = self._committed_at if writing.went_back else None
            recovery.notice_loss(tx, writing.lineage, lost_until, self._failover_hold_seconds)
            decided = batch.decide(tx, [commands[at] for at in taken])
            # A retry that only read could confirm a grant that a synchronous standby does not have.
            must_replicate = not self._is_alone and any(
                commands[at].lane is not Lane.QUESTIONS for at in taken
            )
            if tx.has_changes or is_new_lineage or must_replicate or self._must_save_clock(tx, writing):
                writing.save(tx)
            elif not self._is_alone:
                clock = writing.stored_clock
        self._clock.committed(clock, monotonic)
        self._unsaved_clock = clock if self._is_alone else 0.0
        self._committed_at, self._last_fault = tx.wall, None
        if news := writing.news:
            news.runs += tx.changed.values()
            news.scopes += [
                Scope(event.name_keys[0], event.prefix) for event in tx.events if event.kind in _REOPENING
            ]
        replies = dict(zip(taken, decided.replies, strict=True))
        in_order = [replies.get(at, batch.DEFERRED) for at in range(len(commands))]
        return Committed(in_order, news, tx.counters.last_event, tx.events, decided.has_chores_left)

    def _must_save_clock(self, tx: Transaction, writing: Writing) -> bool:
        """Return whether to save the lease clock, in a transaction that changed nothing else."""
        hold = tx.ledger.settings.recovery_hold
        moments = [
            each for each in (tx.ledger.deadlines.soonest, hold and hold.clock_ends) if each is not None
        ]
        # The settling worker reads the clock from the database.
        if tx.ledger.settling and self._warehouses:
            return True
        if not moments or not self._is_alone:
            return bool(moments)
        # A lone server saves it only now and then. Time that a restart forgets only lengthens a lease, by a
        # small share of what it had left.
        return tx.clock - writing.stored_clock >= _UNSAVED_SHARE * (min(moments) - tx.clock)


def _recall_for_most(
    writing: Writing, commands: Sequence[Command[Any]], wall: datetime
) -> tuple[list[int], Past]:
    """Load what the commands need, for as many of them as fit in one transaction.

    Return their positions in `commands`, and what was loaded.
    """
    most = len(commands)
    while True:
        needs, taken = Needs(writing.counters, wall), []
        successes.declare_overdue(needs, writing.ledger)
        schedules.declare_due(needs, writing.ledger)
        lookups, count = dict.fromkeys(Lane, 0), needs.count
        for at, command in enumerate(commands[:most]):
            if lookups[command.lane] < bounds.SHARE_OF_WORK:
                command.declare(needs, writing.ledger)
                before, count = count, needs.count
                lookups[command.lane] += count - before
                taken.append(at)
        if past := writing.recall(needs, may_give_up=len(taken) > 1):
            return taken, past
        most = taken[len(taken) // 2]
