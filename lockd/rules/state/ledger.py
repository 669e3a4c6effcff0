"""The live runs and the settings, indexed so that no question has to look through them all.

One change can affect thousands of waiters. The ledger only marks them, and each transaction then handles a
few. A *prospect* is a waiter whose turn may have come. A *suspect* is a waiter inside another run, which may
now be part of a deadlock. To *file* a run is to list it under each of its names, as a holder or as a waiter.
"""

import heapq
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from datetime import datetime

from lockd.rules import bounds
from lockd.rules.state.agenda import Agenda
from lockd.rules.state.claimants import (
    Claimants,
    Standing,
    choose_seeker,
    include,
    include_in_set,
    starting_with,
)
from lockd.rules.state.departures import KEPT, LONG_AGO, FormerHolder, FormerPause
from lockd.rules.state.model import INSTANT, Claim, Job, Pause, Run, Scope, State
from lockd.rules.state.settings import Settings

_NOBODY = Claimants()
# A waiter is not listed, since its standing also depends on pauses and on whether it is away.
_STANDINGS = {
    State.OFFERED: Standing.HOLDER,
    State.RUNNING: Standing.HOLDER,
    State.SETTLING: Standing.HOLDER,
    State.ENDED: None,
}
_IN_THE_WAY = (Standing.HOLDER, Standing.WAITER)
_RUN_WORK = 10
_BYTES_PER_WORK = 400
_IDS_PER_WORK = 20

# The keys of a name and a GUID, and whether the runs are supervised.
_Plan = tuple[str, str, bool]


class Ledger:
    def __init__(self, runs: Iterable[Run] = (), settings: Settings | None = None) -> None:
        self.settings = settings or Settings()
        self.runs: dict[int, Run] = {}
        # These three are sorted.
        self.ids: list[int] = []
        self.held_keys: list[str] = []
        self.awaited_keys: list[str] = []
        self.settling: set[int] = set()
        self.observed_ids: set[int] = set()
        # Settling successes that are due, and whose records the next transaction is to load.
        self.overdue_successes: set[int] = set()
        # Once keys that have succeeded and are still claimed.
        self.spent_keys: set[str] = set()
        self.deadlines: Agenda[int, float] = Agenda()
        self.overruns: Agenda[int, datetime] = Agenda()
        # Runs whose job's longest duration may have changed.
        self.to_retime: set[int] = set()
        # For each run's id, the sorted ids of the waiters that asked from inside it. Waiters that are aside
        # are left out.
        self.waiting_inside: dict[int, list[int]] = {}
        # The wall time of the latest transaction. It dates the end of a hold or a pause, for `waited_for`.
        self.now = LONG_AGO
        self.former_pauses: deque[FormerPause] = deque(maxlen=KEPT)
        self._sizes: dict[int, int] = {}
        # The bytes of the large runs, by owner.
        self._bulk: Counter[str] = Counter()
        # A running count of effort, by which each transaction is kept short. One unit takes about ten
        # microseconds.
        self.work = 0
        self._claimants: dict[str, Claimants] = {}
        self._standings: dict[int, Standing] = {}
        self._by_token: dict[int, int] = {}
        self._by_guid: dict[_Plan, dict[int, None]] = {}
        # Waiters whose turn may have come, as a set and as a heap.
        self._prospects: set[int] = set()
        self._next_prospects: list[int] = []
        # The scope of each pause that has changed, with the last name that has been checked against it. Then
        # the waiters for that name, which have yet to be refiled.
        self._to_sweep: dict[Scope, str] = {}
        self._to_refile: list[int] = []
        self._put_off: list[int] = []
        # The sorted ids of the suspects. The flag makes a suspect of every waiter that is inside a run.
        self._suspects: list[int] = []
        self._all_are_suspect = False
        for run in runs:
            self.put(run)

    @property
    def has_news_for_waiters(self) -> bool:
        has_suspects = self._suspects or self._all_are_suspect
        return bool(self._prospects or self._to_sweep or self._to_refile or self._put_off or has_suspects)

    def is_in_flux(self, claims: Iterable[Claim]) -> bool:
        """Return whether one of the names has a waiter whose pause may have just been lifted.

        Until that waiter is back in the queue, nobody can tell whose turn it is.
        """
        return bool(self._to_sweep or self._to_refile) and any(
            self.claimants(claim.key).aside for claim in claims
        )

    def put_off(self, prospect: Run) -> None:
        """Make it a prospect again once every changed pause has been dealt with."""
        self._put_off.append(prospect.id)

    def claimants(self, key: str) -> Claimants:
        return self._claimants.get(key, _NOBODY)

    def each(self, ids: Iterable[int]) -> Iterator[Run]:
        return map(self.runs.__getitem__, ids)

    def with_token(self, name_key: str, guid_key: str, token: int) -> Run | None:
        run = self.runs.get(self._by_token.get(token, 0))
        return run if run and (run.name_key, run.guid_key) == (name_key, guid_key) else None

    def with_tokens(self, tokens: Iterable[int]) -> list[Run]:
        return list(self.each(filter(None, map(self._by_token.get, tokens))))

    def of_plan(self, name_key: str, guid_key: str) -> list[Run]:
        """Return the runs that the GUID has acquired. There is one, and maybe one before it that settles."""
        return list(self.each(self._by_guid.get((name_key, guid_key, False), ())))

    def supervised(self, name_key: str, guid_key: str) -> Iterator[Run]:
        """Yield the supervised runs with this name and GUID that are running."""
        return self.each(self._by_guid.get((name_key, guid_key, True), ()))

    def has_room_for(self, run: Run) -> bool:
        """Return whether there is memory for the run. Each owner always has room for a few large ones."""
        growth = _bulk(run.size) - _bulk(self._sizes.get(run.id, 0))
        if growth <= 0:
            return True
        is_crowded = self._bulk.total() + growth > bounds.BULK_BYTES
        return self._bulk[run.owner] + growth <= (
            bounds.ASSURED_BULK_BYTES if is_crowded else bounds.OWN_BULK_BYTES
        )

    def charge(self, size: int) -> None:
        """Count the work of storing a record of so many bytes."""
        self.work += _RUN_WORK + size // _BYTES_PER_WORK

    def put(self, run: Run) -> None:
        """Add, replace or, once it has ended, drop a run."""
        run_id, is_live = run.id, not run.has_ended
        old, old_size = self.runs.get(run_id), self._sizes.get(run_id, 0)
        size = old_size if old and not is_live else run.size
        self.charge(size)
        if max(size, old_size) > bounds.LARGE_RUN_BYTES:
            self._bulk += {run.owner: (_bulk(size) if is_live else 0) - _bulk(old_size)}
        if is_live:
            self.runs[run_id], self._sizes[run_id] = run, size
        elif old:
            del self.runs[run_id], self._sizes[run_id]
        if old is None or old.state is not run.state:
            self._index(run, is_live)
        if self.awaited_keys and not is_live:
            self._note_departure(run, was_live=old is not None)
        self._file(run, old)
        self.deadlines.set(run_id, run.due_at if is_live else None)
        self.overruns.set(run_id, moment + INSTANT if is_live and (moment := run.overruns_at) else None)

    def note_success(self, once_key: str, run_id: int | None) -> None:
        """Tell the key's claimants which run has completed it, or that none has after all."""
        if (claimants := self._claimants.get(once_key)) and claimants.done_by != run_id:
            claimants.done_by = run_id
            include_in_set(self.spent_keys, once_key, bool(run_id))
            self._add_prospects([*claimants.waiter_ids(), *claimants.writers])

    def put_job(self, job: Job) -> None:
        claimants, slots = self.claimants(job.name_key), self.settings.slots(job.name_key)
        self.settings.put_job(job)
        if job.limit > slots:
            self._add_prospects(claimants.seekers[claimants.room(slots) : claimants.room(job.limit)])
            self._add_prospects(claimants.passers)
        elif job.limit < slots and self.waiting_inside:
            self._all_are_suspect = True

    def put_pause(self, scope: Scope, pause: Pause | None) -> None:
        self.charge(0)
        if (former := self.settings.pauses.get(scope)) and former != pause:
            self.former_pauses.append(FormerPause(former, self.now))
        self.settings.put_pause(scope, pause)
        self._to_sweep[scope] = ""

    def take_prospect(self) -> Run | None:
        """Return the earliest waiter that may be able to go, or has nothing left to do."""
        while self._next_prospects:
            run_id = heapq.heappop(self._next_prospects)
            self._prospects.remove(run_id)
            if (run := self.runs.get(run_id)) and run.is_queued:
                # It may have been paused meanwhile. Filing it sets it aside, so that it becomes a prospect
                # again when the pause is lifted.
                self._file(run, run)
                return run
        return None

    def take_suspect(self) -> Run | None:
        """Return the latest nested waiter that may be waiting in a circle."""
        if self._all_are_suspect:
            self._all_are_suspect = False
            self._suspects = sorted({run_id for ids in self.waiting_inside.values() for run_id in ids})
            self.work += len(self._suspects) // _IDS_PER_WORK
        return self.runs[self._suspects.pop()] if self._suspects else None

    def refile_one(self) -> bool:
        """Move a waiter aside or back, after a change of the pauses. Return whether there was more to do."""
        self.work += 1
        if self._to_refile:
            if run := self.runs.get(self._to_refile.pop()):
                self.work += len(run.claims)
                self._file(run, run)
            return True
        for scope, last in self._to_sweep.items():
            del self._to_sweep[scope]
            key = (
                next(starting_with(self.awaited_keys, scope.key, last), None)
                if scope.is_prefix
                else scope.key
            )
            if key is not None:
                self._to_refile = self.claimants(key).waiter_ids()[::-1]
                self.work += len(self._to_refile) // _IDS_PER_WORK
                if scope.is_prefix:
                    self._to_sweep[scope] = key
            return True
        put_off, self._put_off = self._put_off, []
        self._add_prospects(put_off)
        return False

    def _index(self, run: Run, is_live: bool) -> None:
        include(self.ids, run.id, is_live)
        include_in_set(self.settling, run.id, run.is_settling)
        if run.observed:
            include_in_set(self.observed_ids, run.id, is_live)
        if run.token and is_live:
            self._by_token[run.token] = run.id
        elif run.token:
            self._by_token.pop(run.token, None)
        plan = (run.name_key, run.guid_key, run.supervised)
        is_found_by_guid = run.is_running if run.supervised else is_live
        if is_found_by_guid:
            self._by_guid.setdefault(plan, {})[run.id] = None
        elif ids := self._by_guid.get(plan):
            ids.pop(run.id, None)
            if not ids:
                del self._by_guid[plan]
            elif not run.supervised:
                # The plan's next run may have waited for this one to settle.
                self._add_prospects(list(ids))

    def _file(self, run: Run, old: Run | None) -> None:
        """List the run under each of its names as it now stands, and mark the waiters that this may free."""
        was, standing = self._standings.get(run.id), self._standing_of(run)
        if standing is was and (old is None or _asks_the_same(old, run)):
            return
        if old and was:
            del self._standings[run.id]
            for claim in old.claims:
                self._claimants[claim.key].remove(old, claim, was)
            if old.enclosing_ids:
                self._note_nested(old, False)
        if standing:
            self._standings[run.id] = standing
            for claim in run.claims:
                claimants = self._claimants.get(claim.key) or self._claimants.setdefault(
                    claim.key, Claimants()
                )
                claimants.add(run, claim, standing)
        if run.once:
            choose_seeker(self._claimants, run)
        if standing is Standing.WAITER:
            self._add_prospects([run.id])
            if run.enclosing_ids:
                self._note_nested(run, True)
            if was is Standing.ASIDE and self.waiting_inside:
                # It is back in the way of later waiters.
                self._all_are_suspect = True
        for claim in run.claims:
            claimants = self._claimants[claim.key]
            is_held, is_awaited = claimants.user_count > 0, claimants.waiting > 0
            if is_awaited and (was in _IN_THE_WAY or (standing and run.once and claim.key == run.name_key)):
                behind = 0 if was is Standing.HOLDER else run.id
                self._add_prospects(claimants.freed_by(claim, behind, self.settings.slots(claim.key)))
                self._add_prospects(claimants.passers)
            include(self.held_keys, claim.key, is_held)
            if is_awaited or self.awaited_keys:
                include(self.awaited_keys, claim.key, is_awaited)
            if not (is_held or is_awaited):
                del self._claimants[claim.key]
                self.spent_keys.discard(claim.key)

    def _note_departure(self, run: Run, was_live: bool) -> None:
        """Remember a holder that has let go, so that its waiters can say whom they waited for."""
        if run.observed or not (run.token and run.started_at and run.ended_at):
            return
        # A run that was never live here may have started and ended on another replica since the last
        # transaction. If it ended earlier than that, it is only being corrected.
        if not was_live and run.ended_at <= self.now:
            return
        until = max(self.now, run.ended_at)
        for claim in run.claims:
            if (claimants := self.claimants(claim.key)).waiting:
                others = len(claimants.writers) - (1 if run.id in claimants.writers else 0)
                room = self.settings.slots(claim.key) - others - 1
                former = FormerHolder(run.id, run.name, claim.shared, room, run.started_at, until)
                claimants.former_holders = (*claimants.former_holders[1 - KEPT :], former)

    def _standing_of(self, run: Run) -> Standing | None:
        if run.observed:
            return None if run.has_ended else Standing.OBSERVED
        if run.state in _STANDINGS:
            return _STANDINGS[run.state]
        return Standing.ASIDE if run.away or self.settings.pauses_on(run.claims) else Standing.WAITER

    def _note_nested(self, run: Run, is_waiting: bool) -> None:
        for holder_id in run.enclosing_ids or ():
            inside = self.waiting_inside.setdefault(holder_id, [])
            include(inside, run.id, is_waiting)
            if not inside:
                del self.waiting_inside[holder_id]
        include(self._suspects, run.id, is_waiting)

    def _add_prospects(self, ids: list[int]) -> None:
        self.work += len(ids) // _IDS_PER_WORK
        if not ids:
            return
        for run_id in set(ids) - self._prospects:
            self._prospects.add(run_id)
            heapq.heappush(self._next_prospects, run_id)


def _asks_the_same(old: Run, run: Run) -> bool:
    is_nested_alike = old.enclosing_ids == run.enclosing_ids and old.passes_from == run.passes_from
    return is_nested_alike and (old.claims is run.claims or old.claims == run.claims)


def _bulk(size: int) -> int:
    return size if size > bounds.LARGE_RUN_BYTES else 0
