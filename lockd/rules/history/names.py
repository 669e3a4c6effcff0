"""How each name stands, for schedulers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import chain, islice
from typing import NamedTuple

from lockd.rules import bounds
from lockd.rules.leases import queue
from lockd.rules.state.ledger import Ledger
from lockd.rules.state.model import ONCE_SEPARATOR, Claim, Run
from lockd.rules.state.transaction import Question


class NameState(NamedTuple):
    name: str
    free: bool
    running: list[Run]
    waiting: int
    paused: str | None


class EveryName(Question[Iterator[str]]):
    """The key of every name that is held, awaited or has a setting of its own."""

    def answer(self, ledger: Ledger, now: datetime) -> Iterator[str]:
        # Only the copying is done in the write loop.
        keys = [*ledger.held_keys, *ledger.awaited_keys, *ledger.settings.jobs]
        scopes = list(ledger.settings.pauses)
        paused = (scope.key for scope in scopes if not scope.is_prefix)
        return chain((key for key in keys if ONCE_SEPARATOR not in key), paused)


@dataclass(kw_only=True)
class NameStates(Question[list[NameState]]):
    keys: Sequence[str]

    def answer(self, ledger: Ledger, now: datetime) -> list[NameState]:
        """Answer for as many of the first keys as one share of work allows."""
        states, stops_at = [], ledger.work + bounds.SHARE_OF_WORK
        for key in self.keys:
            claimants = ledger.claimants(key)
            blockers = queue.blockers_of_name(ledger, Claim(key, key))
            holders = list(ledger.each(islice(claimants.users, bounds.HOLDERS_LISTED)))
            running = [run for run in holders if run.has_lease]
            pause = blockers[0].pause if blockers else None
            states.append(
                NameState(key, not blockers, running, claimants.waiting, pause.reason if pause else None)
            )
            ledger.work += 1 + len(holders) // 10
            if ledger.work >= stops_at:
                break
        return states
