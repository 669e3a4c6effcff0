"""An admin takes a lease from its holder."""

from dataclasses import dataclass
from typing import NamedTuple

from lockd.rules import limits, text, transitions, wording
from lockd.rules.errors import NotHeld
from lockd.rules.ledger import Ledger
from lockd.rules.model import Outcome, Run, State
from lockd.rules.turn import Command, Needs, Turn
from lockd_client.durations import format_duration


class Released(NamedTuple):
    run: Run
    message: str


@dataclass(kw_only=True)
class ForceRelease(Command[Released]):
    request_id: str = ""
    name: str = ""
    run_id: int = 0
    reason: str = ""
    now: bool = False
    user: str = ""
    host: str = ""

    def __post_init__(self) -> None:
        self.name, self.name_key = text.identifier("name", self.name)
        self.request_id = text.request_id(self.request_id)
        admin = text.note(wording.caller(self.user, self.host), limits.NAME_CHARACTERS)
        self.detail = f"Force-released by {admin}: {text.reason(self.reason)}"

    def declare(self, needs: Needs, ledger: Ledger) -> None:
        needs.requests.add(self.request_id)
        needs.run_ids.add(self.run_id)

    def apply(self, turn: Turn) -> Released:
        run = turn.run(self.run_id)
        if run is None or all(claim.key != self.name_key for claim in run.claims):
            raise NotHeld(f"{self.name} has no run {self.run_id}")
        if self.request_id not in turn.past.requests:
            run = self._release(turn, run)
        if run.state is State.ENDED:
            return Released(run, wording.ended(run))
        return Released(
            run,
            f"{wording.label(run)} is still heartbeating, and has been told to stop. The name passes on when "
            f"it has stopped, or after {format_duration(run.ttl_seconds)} of silence. --now does not wait.",
        )

    def _release(self, turn: Turn, run: Run) -> Run:
        if run.state is State.ENDED:
            raise NotHeld(f"nothing changed: {wording.ended(run)}")
        turn.remember(self.request_id, run)
        if run.state is State.RUNNING and run.supervised and not run.stale and not self.now:
            return transitions.ask_to_stop(turn, run, self.detail)
        return transitions.end(turn, run._replace(stop_reason=self.detail), Outcome.FORCE_RELEASED)
