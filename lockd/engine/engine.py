"""What the API calls: commands go to the write loop, and questions to the readers."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Concatenate, ParamSpec, TypeVar

from sqlalchemy import Connection

from lockd.engine.committer import Committed, Committer, wall_time
from lockd.engine.held_calls import HeldCalls
from lockd.engine.write_loop import Overloaded, Totals, WriteLoop
from lockd.rules import bounds
from lockd.rules.errors import TryAgain
from lockd.rules.history.archive import Export, Exported, Purge
from lockd.rules.history.feed_cursors import Feeds
from lockd.rules.history.overlap_report import ListOverlaps, OverlapReport
from lockd.rules.history.queries import (
    Availability,
    Check,
    Events,
    GetRun,
    History,
    ListNames,
    Names,
    Page,
    RunDetail,
    Succeeded,
    SuccessReply,
    Watch,
)
from lockd.rules.history.status import Snapshot, Status
from lockd.rules.jobs import job_settings, setting_values
from lockd.rules.jobs.applying import Applied, ApplyJobs, Rescheduled, Switch
from lockd.rules.jobs.job_settings import GetJob, JobSettings, SetJob
from lockd.rules.jobs.listing import Jobs, JobsAsText, ListJobs
from lockd.rules.leases.acquire import Acquire, Acquired, Answer, BriefGrant, WaiterHungUp
from lockd.rules.leases.pauses import Drain, Holders, Pauses, SetPause
from lockd.rules.loads.tables import ListTables, Tables
from lockd.rules.state.model import Event, Run, State
from lockd.rules.state.records import Baseline, Mark
from lockd.rules.state.transaction import Command, Covers
from lockd.rules.text.wording import Done
from lockd.store import records_by_key
from lockd.store.database import Database, DatabaseError
from lockd.store.read import claimed, details, job_lists, names, overlaps, reader
from lockd.store.rows import fetch_ledger

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_ANY_EVENT = object()
_MOST_READS = 500


class Engine:
    def __init__(
        self,
        database: Database,
        overrun_floor_seconds: float,
        failover_hold_seconds: float,
        warehouses: Covers | None = None,
    ) -> None:
        self._has_warehouses = bool(warehouses)
        self._overrun_floor_seconds = overrun_floor_seconds
        self._own_event_listeners: list[Callable[[Sequence[Event]], object]] = []
        self._event_listeners: list[Callable[[], object]] = []
        self._database = database
        self._event_loop = asyncio.get_running_loop()
        self._held_calls = HeldCalls()
        self._last_event: int | None = None
        self._stopping = False
        self._reads = 0
        self._applying = asyncio.Lock()
        self._committer = Committer(
            database,
            overrun_floor_seconds,
            failover_hold_seconds,
            warehouses,
            is_alone=not database.is_shared,
        )
        self._write_loop = WriteLoop(self._committer, self._announce, self._wake_if_replica)
        # The names that a job can `notify`.
        self.receivers: frozenset[str] = frozenset()
        self.shortage: str | None = None
        # Why no caller is served yet.
        self.starting: str | None = "lockd is starting"

    def start(self) -> None:
        self._write_loop.start()

    @property
    def trouble(self) -> str | None:
        """Why this replica should be sent no calls, if there is a reason."""
        if self._stopping:
            return "it is shutting down"
        return self.starting or self.shortage or self._write_loop.trouble

    @property
    def log_bytes(self) -> int:
        return self._database.log_bytes

    def note_shortage(self, shortage: str | None) -> None:
        """While lockd lacks what it needs to hear every holder, no lease expires."""
        self.shortage, self._committer.is_deaf = shortage, shortage is not None

    @property
    def totals(self) -> Totals:
        return self._write_loop.totals

    @property
    def backlog(self) -> int:
        return self._write_loop.backlog

    def release_held_calls(self) -> None:
        """Answer every held call now, and hold no more."""
        self._stopping = True
        self._held_calls.wake_all()

    def on_event(self, listener: Callable[[], object]) -> None:
        self._event_listeners.append(listener)

    def on_own_event(self, listener: Callable[[Sequence[Event]], object]) -> None:
        self._own_event_listeners.append(listener)

    def look_now(self) -> None:
        """Another replica has committed something that a held call may be waiting for."""
        if self._held_calls:
            self._write_loop.commit_now()

    async def stop(self) -> None:
        await self._write_loop.stop()

    def submit(self, command: Command[Result]) -> Awaitable[Result]:
        self._require_progress()
        return self._write_loop.submit(command)

    def submit_from_thread(self, *commands: Command[Result]) -> list[Result]:
        async def submit() -> list[Result]:
            return await asyncio.gather(*map(self.submit, commands))

        return asyncio.run_coroutine_threadsafe(submit(), self._event_loop).result()

    def acquire(self, command: Acquire) -> Awaitable[object]:
        if command.poll_seconds > 0:
            return self._acquire_or_hold(command)
        if self._has_warehouses and not command.wait_seconds:
            return self._acquire_with_grace(command)
        return self.submit(command)

    async def _acquire_with_grace(self, command: Acquire) -> object:
        """Wait a moment on behalf of a caller that will not queue, and so must never be told "waiting"."""
        ends = time.monotonic() + bounds.SETTLING_GRACE_SECONDS
        while True:
            command.has_grace = time.monotonic() < ends and not self._stopping
            with self._held_calls.listen((command.name_key, command.guid_key)) as listener:
                acquired = await self.submit(command)
                if not _waiter(acquired):
                    return acquired
                await listener.wait(ends - time.monotonic())

    async def _acquire_or_hold(self, command: Acquire) -> object:
        with self._held_calls.listen((command.name_key, command.guid_key)) as listener:
            acquired = await self.submit(command)
            if (waiter := _waiter(acquired)) and not self._stopping:
                # Even when its turn comes, the waiter is only told to ask again. That next call is
                # the proof that it is still alive.
                try:
                    await listener.wait(min(command.poll_seconds, command.wait_seconds))
                except asyncio.CancelledError:
                    with suppress(Overloaded):
                        self._write_loop.submit(WaiterHungUp(waiter=waiter)).cancel()
                    raise
                self._require_progress()
            return acquired

    async def check(self, query: Check) -> Availability:
        def is_final(found: Availability) -> bool:
            return found.free or found.waits_for_caller

        found = await self._poll(query.name_key, query.poll_seconds, lambda: self.submit(query), is_final)
        if (
            query.verify_name
            and found.free
            and not await self.read(names.is_known_or_claimed, query.name_key)
        ):
            return query.doubted(found)
        return found

    async def succeeded(self, query: Succeeded) -> SuccessReply:
        async def look() -> SuccessReply:
            return await self.read(names.succeeded, query, wall_time())

        return await self._poll(query.topic, query.poll_seconds, look, lambda found: found.succeeded)

    async def list_names(self, query: ListNames) -> Names:
        return await self.read(names.listed, query)

    async def pause(self, command: SetPause) -> Pauses:
        done = await self.submit(command)
        is_known = await self.read(names.is_known_scope, command.name_key, command.prefix)
        return done if is_known else command.doubted(done)

    async def drained(self, query: Drain) -> Holders:
        return await self._poll(
            _ANY_EVENT,
            query.poll_seconds,
            lambda: self.submit(query),
            lambda found: not found.runs or not found.paused,
        )

    async def job(self, query: GetJob) -> JobSettings:
        job = await self.read(reader.job, query.name, query.name_key)
        baseline = await self.read(records_by_key.load_one, Baseline, query.name_key)
        mark = await self.read(records_by_key.load_one, Mark, query.name_key)
        return job_settings.describe(job, baseline, mark, self._overrun_floor_seconds)

    def set_job(self, command: SetJob) -> Awaitable[JobSettings]:
        setting_values.require_receivers(command.given.get("notify", ()), self.receivers, command.access)
        return self.submit(command)

    async def jobs(self, query: ListJobs) -> Jobs:
        return await self.read(job_lists.page, query)

    async def export_jobs(self, query: ListJobs) -> JobsAsText:
        return await self.read(job_lists.export, query)

    async def apply_jobs(self, request: ApplyJobs) -> Applied:
        def prepare(connection: Connection) -> tuple[Switch, Applied]:
            change_set = request.compare(
                job_lists.stored_settings(connection, request.access), self.receivers
            )
            records = job_lists.track_records(
                connection, [each.entry.name_key for each in change_set.changes]
            )
            return Switch(request=request, change_set=change_set, records=records), change_set.outcome(
                request.dry_run
            )

        # One file at a time, since each competes with the write loop for the interpreter's lock.
        async with self._applying:
            switch, applied = await self.read(prepare)
            if request.dry_run or not switch.change_set.changes:
                return applied
            if not await self.submit(switch):
                raise TryAgain("the settings of jobs changed while the file was being compared with them")
        await self.submit(Rescheduled())
        return applied

    async def run_detail(self, query: GetRun) -> RunDetail:
        return await self.read(details.run_detail, query, wall_time())

    async def purge(self, command: Purge) -> Done:
        while (purged := await self.submit(command)) is None:
            pass
        return purged

    async def tables(self, query: ListTables) -> Tables:
        return await self.read(details.unreleased_tables, query, wall_time())

    async def overlaps(self, query: ListOverlaps) -> OverlapReport:
        return await self.read(overlaps.report, query, wall_time())

    async def export(self, query: Export) -> Exported:
        return await self.read(details.export, query, wall_time())

    async def feeds(self, _query: object = None) -> Feeds:
        return await self.read(details.feed_lags)

    async def status(self, query: Status) -> Snapshot:
        def from_the_database(connection: Connection) -> Snapshot:
            afresh, ledger = replace(query), fetch_ledger(connection)
            afresh.admit(query.access)
            while (page := afresh.answer(ledger, wall_time())) is None:
                pass
            return page

        with suppress(DatabaseError):
            while not (self._write_loop.trouble or self._write_loop.is_stalled):
                if page := await self.submit(query):
                    return page
        # It is wanted most when lockd cannot write.
        return await self.read(from_the_database)

    async def history(self, query: History) -> Page:
        return await self.read(claimed.history if query.claimed_key else reader.history, query)

    async def watch(self, query: Watch) -> Events:
        return await self._poll(
            _ANY_EVENT,
            query.poll_seconds,
            lambda: self.read(reader.event_log, query),
            lambda found: found.cursor != query.after,
        )

    async def read(
        self,
        query: Callable[Concatenate[Connection, Arguments], Result],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        def run() -> Result:
            with self._database.reading() as connection:
                return query(connection, *args, **kwargs)

        if self._reads >= _MOST_READS:
            raise Overloaded("lockd is overloaded with questions")
        self._reads += 1
        try:
            return await asyncio.to_thread(run)
        finally:
            self._reads -= 1

    async def _poll(
        self,
        topic: Hashable,
        seconds: float,
        look: Callable[[], Awaitable[Result]],
        is_news: Callable[[Result], bool],
    ) -> Result:
        with self._held_calls.listen(topic) as listener:
            found = await look()
            if is_news(found) or not seconds > 0 or self._stopping:
                return found
            await listener.wait(seconds)
            self._require_progress()
            return await look()

    def _require_progress(self) -> None:
        """A replica that is not committing sends its callers to the others, and keeps none waiting."""
        if self._database.is_shared and self._write_loop.is_stalled and not self.starting:
            raise DatabaseError(self._write_loop.trouble or "lockd's database is not answering")

    def _wake_if_replica(self) -> None:
        if self._database.is_shared:
            self._held_calls.wake_all()

    def _announce(self, committed: Committed) -> None:
        if committed.news is None:
            self._held_calls.wake_all()
        elif self._held_calls:
            for run in committed.news.runs:
                if run.state is not State.WAITING:
                    self._held_calls.wake((run.name_key, run.guid_key))
                if run.has_ended or run.away:
                    for claim in run.claims:
                        self._held_calls.wake(claim.key)
            self._held_calls.wake_names(committed.news.scopes)
        if committed.last_event not in (None, self._last_event):
            self._last_event = committed.last_event
            self._held_calls.wake(_ANY_EVENT)
            for listener in self._event_listeners:
                listener()
        if committed.events:
            for own_listener in self._own_event_listeners:
                own_listener(committed.events)


def _waiter(reply: Acquired | BriefGrant) -> Run | None:
    return reply.run if isinstance(reply, Acquired) and reply.answer is Answer.WAITING else None
