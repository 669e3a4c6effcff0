"""What is running, waiting, paused and overdue."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain
from typing import NamedTuple

from lockd.rules import bounds
from lockd.rules.history.pages import Bookmark, Room, size_of
from lockd.rules.history.queries import OneNameOrAll
from lockd.rules.leases import queue
from lockd.rules.state.claimants import starting_with
from lockd.rules.state.ledger import Ledger
from lockd.rules.state.model import Blocker, Claim, Job, Pause, Run
from lockd.rules.state.settings import Settings
from lockd.rules.state.transaction import Question

_RUNS, _PAUSES, _MISSED = range(3)
_FEW_CLAIMS = 500


class Waiter(NamedTuple):
    run: Run
    position: int
    blockers: list[Blocker]


@dataclass
class Snapshot:
    now: datetime
    runs: list[Run] = field(default_factory=list)
    waiters: list[Waiter] = field(default_factory=list)
    pauses: list[Pause] = field(default_factory=list)
    missed: list[Job] = field(default_factory=list)
    rivals: list[Blocker] = field(default_factory=list)
    next_page_token: str | None = None

    def add(self, found: Run | Pause | Job) -> None:
        if isinstance(found, Run):
            self.runs.append(found)
        elif isinstance(found, Pause):
            self.pauses.append(found)
        else:
            self.missed.append(found)


@dataclass(kw_only=True)
class Status(OneNameOrAll, Question[Snapshot | None]):
    page_token: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._bookmark = Bookmark.parse(self.page_token)
        self._room = Room()
        self._page: Snapshot | None = None

    def answer(self, ledger: Ledger, now: datetime) -> Snapshot | None:
        """Add one share of work to the page. Return None if it has to be asked again."""
        page = self._page = self._page or Snapshot(now)
        stops_at = ledger.work + bounds.SHARE_OF_WORK
        for bookmark, found in self._entries(ledger):
            if isinstance(found, Run) and found.is_queued:
                waiter = self.waiter(ledger, found)
                if self._room.take(found.size + sum(map(_blocker_size, waiter.blockers))):
                    page.waiters.append(waiter)
            elif isinstance(found, Blocker):
                if self._room.take(_blocker_size(found)):
                    page.rivals.append(found)
            elif found and self._room.take(size_of(found)):
                page.add(found)
            if self._room.is_full:
                page.next_page_token = str(self._bookmark)
                break
            self._bookmark = bookmark
            ledger.work += 2
            if ledger.work >= stops_at:
                return None
        return page

    def waiter(self, ledger: Ledger, run: Run) -> Waiter:
        if run.holds:
            return Waiter(run, 1, [])
        blockers = self.access.shown(queue.blockers(ledger, run))
        return Waiter(run, queue.position(ledger, run), blockers)

    def pauses(self, settings: Settings) -> list[Pause]:
        if self.name_key is not None:
            return settings.covering(self.name_key)
        return [pause for scope, pause in settings.pauses.items() if self.concerns(scope)]

    def missed(self, settings: Settings) -> list[Job]:
        keys = settings.missed if self.name_key is None else settings.missed & {self.name_key}
        return [settings.jobs[key] for key in sorted(filter(self.within.sees, keys))]

    def _entries(self, ledger: Ledger) -> Iterator[tuple[Bookmark, Run | Blocker | Pause | Job | None]]:
        part, last_id, _, last_key = self._bookmark
        if part == _RUNS:
            ids = self._candidates(ledger)
            for at in range(bisect_right(ids, last_id), len(ids)):
                run = ledger.runs[ids[at]]
                yield Bookmark(_RUNS, run.id), self._shown(ledger, run)
        if part <= _PAUSES:
            if self.name_key is None:
                ledger.work += len(ledger.settings.pauses) // 10
            for pause in sorted(self.pauses(ledger.settings), key=lambda pause: pause.scope):
                if part < _PAUSES or pause.scope > (last_key, last_id):
                    yield Bookmark(_PAUSES, int(pause.prefix), key=pause.name_key), pause
        for job in self.missed(ledger.settings):
            if part < _MISSED or job.name_key > last_key:
                yield Bookmark(_MISSED, key=job.name_key), job

    def _candidates(self, ledger: Ledger) -> list[int]:
        """Return the ids of the runs that may be wanted, in order."""
        if self.name_key is not None:
            claimants = ledger.claimants(self.name_key)
            return sorted([*claimants.users, *claimants.waiter_ids()])
        if self.prefix_key is None:
            return ledger.ids
        ids: list[int] = []
        for key in chain(
            *(starting_with(keys, self.prefix_key) for keys in (ledger.held_keys, ledger.awaited_keys))
        ):
            claimants = ledger.claimants(key)
            users = claimants.user_count
            if len(ids) + users + claimants.waiting > _FEW_CLAIMS:
                # So many cannot be gathered in one turn, but all the runs can be sifted over several.
                return ledger.ids
            ids += (*claimants.users, *claimants.waiter_ids())
        return sorted(set(ids))

    def _shown(self, ledger: Ledger, run: Run) -> Run | Blocker | None:
        is_seen = self.access.sees(run.name_key)
        if not (self.name_key or self.prefix_key):
            return self.access.run(run) if is_seen else None
        key = self.name_key
        if key is None:
            ledger.work += len(run.claims) // 20
            sees = self.within.sees
            key = next((claim.key for claim in run.claims if sees(claim.key) and not claim.is_once_key), None)
        if key is None or is_seen:
            return self.access.run(run) if key else None
        # Of another team's run, exactly what `check` would say.
        in_the_way = queue.blockers_of_name(ledger, Claim(key, key))
        return next(iter(self.access.shown([each for each in in_the_way if each.run is run])), None)


def _blocker_size(blocker: Blocker) -> int:
    run = blocker.run
    texts = (run.name, run.guid, run.user, run.host, run.description) if run else ()
    return (
        50 + len("".join((blocker.name, *texts)).encode()) + (size_of(blocker.pause) if blocker.pause else 0)
    )
