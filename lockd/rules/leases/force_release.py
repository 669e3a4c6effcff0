"""An admin takes a lease from its holder."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from lockd.rules import bounds
from lockd.rules.admin_command import AdminCommand
from lockd.rules.errors import NotHeld
from lockd.rules.leases import successes, transitions
from lockd.rules.state.ledger import Ledger
from lockd.rules.state.model import Expiry, Run
from lockd.rules.state.sparse import revised
from lockd.rules.state.transaction import Needs, Transaction
from lockd.rules.text import notes, wording

_HURRY = "To free the name without waiting, add --now."


class Released(NamedTuple):
    run: Run
    message: str


def can_be_told_to_stop(run: Run) -> bool:
    return run.is_running and run.is_supervised_or_attended and not (run.stale or run.observed)


@dataclass(kw_only=True)
class ForceRelease(AdminCommand[Released]):
    run_id: int = 0
    reason: str = ""
    now: bool = False
    expected_state: str | None = None
    expected_stale: bool | None = None
    expected_heartbeat_at: datetime | None = None
    expected_outcome: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.reason = notes.reason(self.reason)

    def gist(self) -> object:
        return self.run_id, self.now

    def declare(self, needs: Needs, ledger: Ledger) -> None:
        super().declare(needs, ledger)
        needs.run_ids.add(self.run_id)
        successes.declare(needs, [ledger.runs.get(self.run_id)])

    def apply(self, tx: Transaction) -> Released:
        run = tx.run(self.run_id)
        if run is None or all(claim.key != self.name_key for claim in run.claims):
            raise NotHeld(f"{self.name} has no run {self.run_id}")
        self.access.require_own(run)
        if not tx.earlier(self.retry_ticket):
            run = self._release(tx, run)
        if run.has_ended:
            return Released(run, wording.ended(run))
        if run.is_settling:
            return Released(run, f"{wording.label(run)} is settling, and waits for {run.settling}. {_HURRY}")
        message = (
            f"{wording.label(run)} is still heartbeating, and has been told to stop. "
            f"The name passes on when its work has ended. {_HURRY}"
        )
        if run.on_expiry is Expiry.HOLD:
            message += (
                " Since its --on-expiry is hold, it goes stale instead if it falls silent, "
                "or if it has launched remote work, as through ssh."
            )
        return Released(run, message)

    def _news_of(self, run: Run) -> str | None:
        """Say how the run differs from the one that the admin decided on."""
        if self.expected_state not in (None, run.state) or self.expected_stale not in (None, run.stale):
            return f"is now {'stale' if run.stale else run.state}"
        if self.expected_heartbeat_at not in (None, run.heartbeat_at):
            return "has been heard from in the meantime"
        if self.expected_outcome not in (None, run.outcome):
            return "is now on record with another ending"
        return None

    def _release(self, tx: Transaction, run: Run) -> Run:
        if run.has_ended:
            raise NotHeld(f"nothing changed: {wording.ended(run)}")
        if news := self._news_of(run):
            raise NotHeld(f"nothing changed: {wording.label(run)} {news}, so look at it again")
        tx.remember(self.retry_ticket, run)
        detail = f"Force-released by {self.admin}: {self.reason}"
        if run.stop_reason and detail in run.stop_reason:
            detail = run.stop_reason
        elif run.stop_reason:
            detail = notes.note(f"{run.stop_reason}. {detail}", 3 * bounds.NOTE_CHARACTERS)
        if can_be_told_to_stop(run) and not self.now:
            return transitions.ask_to_stop(tx, run, detail)
        return transitions.release(tx, revised(run, stop_reason=detail), self.now)
