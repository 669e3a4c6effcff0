"""Maintenance: no new run starts on a paused name, and running ones go on."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import chain, islice
from typing import NamedTuple

from lockd.rules import bounds
from lockd.rules.access import Access
from lockd.rules.admin_command import AdminCommand
from lockd.rules.errors import Invalid, NotHeld
from lockd.rules.history.queries import OneName
from lockd.rules.state.claimants import starting_with
from lockd.rules.state.ledger import Ledger
from lockd.rules.state.model import EVERY_NAME, Pause, Run, Scope
from lockd.rules.state.transaction import Question, Transaction
from lockd.rules.text import notes, wording

_KIN_NAMED = 10


class Pauses(NamedTuple):
    message: str
    # Those that concern the name once the command is done.
    pauses: list[Pause]


@dataclass(kw_only=True)
class SetPause(AdminCommand[Pauses]):
    prefix: bool = False
    reason: str = ""
    for_seconds: float | None = None
    # For the dashboard, where one admin must not replace another's pause unseen.
    only_if_new: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.prefix and self.name == "*":
            raise Invalid(
                "names are literal, and the prefix * is kept for lockd's own pause after a failover"
            )
        # Such a pause would cover nothing, while its admin believed that the jobs were stopped.
        if self.name_key.endswith("*") or (self.name_key.endswith("/") and not self.prefix):
            raise Invalid(
                f"names are literal. To pause all that start with {self.name.rstrip('*')}, "
                "give that as the name, with no *, and choose the prefix option"
            )
        self.reason = notes.reason(self.reason)
        bounds.require_between("a pause", self.for_seconds, 1, bounds.LONGEST_PERIOD_SECONDS, " seconds")

    def gist(self) -> object:
        return self.name_key, self.prefix, self.for_seconds

    def apply(self, tx: Transaction) -> Pauses:
        pauses, scope = tx.ledger.settings.pauses, Scope(self.name_key, self.prefix)
        if not tx.earlier(self.retry_ticket):
            until = tx.wall + timedelta(seconds=self.for_seconds) if self.for_seconds else None
            if earlier := pauses.get(scope):
                if self.only_if_new:
                    raise NotHeld(f"nothing changed: {wording.paused(earlier, tx.wall)}")
                # Somebody else may still be relying on it, so only `resume` cuts a pause short.
                until = max(until, earlier.until) if until and earlier.until else None
            elif len(pauses) >= bounds.PAUSES:
                raise Invalid(f"lockd is at its limit of {bounds.PAUSES:,} pauses. Pause a prefix instead")
            pause = Pause(self.name, self.name_key, self.prefix, self.reason, self.admin, tx.wall, until)
            tx.remember(self.retry_ticket)
            tx.save_pause(scope, pause)
            tx.note("pause", wording.paused(pause, tx.wall), pause)
        if (current := pauses.get(scope)) is None:
            return Pauses(f"{self.name} was paused, and has since been resumed", [])
        lines = [wording.paused(current, tx.wall)]
        if not self.prefix and (kin := self._running_kin(tx.ledger)):
            lines.append(f"This does not cover {', '.join(kin)}. A pause of the prefix {self.name} would")
        return Pauses("\n".join(lines), [current])

    def doubted(self, done: Pauses) -> Pauses:
        """Return the reply for a name that lockd has never seen. A typo would leave the jobs running."""
        warning = wording.paused_unknown_name(self.name, self.prefix)
        return done._replace(message=f"{done.message}\n{warning}")

    def _running_kin(self, ledger: Ledger) -> list[str]:
        """List the runs under the name. Whoever pauses `dw` may believe that `dw/nightly` is paused too."""
        start = f"{self.name_key}/"
        runs = _holders(ledger, starting_with(ledger.held_keys, start), _KIN_NAMED)
        return [f"run {run.id} of {run.name}" for run in runs if run.name_key.startswith(start)]


@dataclass(kw_only=True)
class Resume(AdminCommand[Pauses]):
    prefix: bool = False
    # The dashboard gives these: why, and when the pause that its admin saw was set.
    reason: str = ""
    shown: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.reason = self.reason and notes.reason(self.reason)
        if self.prefix and self.name == "*":
            self.name_key = EVERY_NAME.key

    def admit(self, access: Access) -> None:
        super().admit(access)
        access.require_name(self.name_key)

    def gist(self) -> object:
        return self.name_key, self.prefix

    def apply(self, tx: Transaction) -> Pauses:
        settings = tx.ledger.settings
        lines = [f"resumed {wording.scope(self.name, self.prefix)}"]
        pause = settings.pauses.get(Scope(self.name_key, self.prefix))
        is_as_shown = self.shown is None or (pause and pause.paused_at.isoformat() == self.shown)
        if not is_as_shown and not tx.earlier(self.retry_ticket):
            raise NotHeld("nothing changed: this is no longer the pause that you were shown")
        if tx.is_first_try(self.retry_ticket):
            if pause:
                why = f": {self.reason}" if self.reason else ""
                _lift(tx, pause, f"Resumed by {self.admin}{why}")
            else:
                lines = [f"nothing changed: there is no pause on {wording.scope(self.name, self.prefix)}"]
        remaining = settings.covering(self.name_key)
        for pause in remaining:
            lines.append(
                f"But {wording.paused(pause, tx.wall)}. To lift that: {wording.resume_command(pause)}"
            )
        return Pauses("\n".join(lines), remaining)


def lift_one(tx: Transaction) -> bool:
    settings = tx.ledger.settings
    hold = settings.recovery_hold
    is_hold_over = hold and hold.clock_ends and hold.clock_ends <= tx.clock
    # By the wall clock, since a maintenance window is a time of day that an outage must not stretch.
    scope = EVERY_NAME if is_hold_over else settings.pause_ends.take_due(tx.wall)
    if scope is None:
        return False
    _lift(tx, settings.pauses[scope], "Resumed: the pause has run out")
    return True


def _lift(tx: Transaction, pause: Pause, description: str) -> None:
    tx.save_pause(pause.scope, None)
    tx.note("resume", description, pause)


class Holders(NamedTuple):
    runs: list[Run]
    paused: bool


@dataclass(kw_only=True)
class Drain(OneName, Question[Holders]):
    prefix: bool = False
    poll_seconds: float = 0

    def answer(self, ledger: Ledger, now: datetime) -> Holders:
        keys = starting_with(ledger.held_keys, self.name_key) if self.prefix else [self.name_key]
        holders = _holders(ledger, keys, bounds.HOLDERS_LISTED)
        paused = Scope(self.name_key, self.prefix) in ledger.settings.pauses
        return Holders(list(map(self.access.rival, holders)), paused)


def _holders(ledger: Ledger, keys: Iterable[str], most: int) -> list[Run]:
    ids = chain.from_iterable(chain(line.writers, line.readers) for line in map(ledger.claimants, keys))
    holders = sorted(set(islice(ids, most)))
    ledger.work += len(holders)
    return list(ledger.each(holders))
