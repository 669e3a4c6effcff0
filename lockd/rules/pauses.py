"""Maintenance: no new run starts on a paused name, and running ones go on."""

from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple

from lockd.rules import limits, text, wording
from lockd.rules.access import Access, Request
from lockd.rules.admin import AdminCommand
from lockd.rules.errors import Invalid
from lockd.rules.ledger import Ledger
from lockd.rules.model import EVERY_NAME, Pause, Run, covers
from lockd.rules.turn import Turn


class Pauses(NamedTuple):
    message: str
    # Those that concern the name once the command is done.
    pauses: list[Pause]


@dataclass(kw_only=True)
class SetPause(AdminCommand[Pauses]):
    prefix: bool = False
    reason: str = ""
    for_seconds: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.prefix and self.name == "*":
            raise Invalid(
                "names are literal, and the prefix * is kept for lockd's own pause after a failover"
            )
        self.reason = text.reason(self.reason)
        limits.require_between("a pause", self.for_seconds, 1, limits.LONGEST_PERIOD_SECONDS, " seconds")

    def apply(self, turn: Turn) -> Pauses:
        if turn.is_first_try(self.request_id):
            until = turn.wall + timedelta(seconds=self.for_seconds) if self.for_seconds else None
            if earlier := turn.ledger.settings.pauses.get((self.name_key, self.prefix)):
                # Somebody else may still be relying on it, so only `resume` cuts a pause short.
                until = until and earlier.until and max(until, earlier.until)
            pause = Pause(self.name, self.name_key, self.prefix, self.reason, self.admin, turn.wall, until)
            turn.ledger.settings.pauses[pause.name_key, pause.prefix] = pause
            turn.pause_changed("pause", pause, wording.paused(pause, turn.wall))
        current = turn.ledger.settings.pauses.get((self.name_key, self.prefix))
        if current is None:
            return Pauses(f"{self.name} was paused, and has since been resumed", [])
        return Pauses(wording.paused(current, turn.wall), [current])


@dataclass(kw_only=True)
class Resume(AdminCommand[Pauses]):
    prefix: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.prefix and self.name == "*":
            self.name_key = EVERY_NAME

    def admit(self, access: Access) -> None:
        super().admit(access)
        access.require_name(self.name_key)

    def apply(self, turn: Turn) -> Pauses:
        pauses = turn.ledger.settings.pauses
        lines = [f"resumed {wording.scope(self.name, self.prefix)}"]
        if turn.is_first_try(self.request_id):
            if pause := pauses.get((self.name_key, self.prefix)):
                _lift(turn, pause, f"Resumed by {self.admin}")
            else:
                lines = [f"nothing changed: there is no pause on {wording.scope(self.name, self.prefix)}"]
        remaining = [pause for pause in pauses.values() if pause.covers(self.name_key)]
        for pause in remaining:
            lines.append(
                f"But {wording.paused(pause, turn.wall)}. To lift that: {wording.resume_command(pause)}"
            )
        return Pauses("\n".join(lines), remaining)


def lift_due(turn: Turn) -> None:
    # By the wall clock, since a maintenance window is a time of day that an outage must not stretch.
    for pause in list(turn.ledger.settings.pauses.values()):
        if pause.until and (pause.clock_ends <= turn.clock if pause.clock_ends else pause.until <= turn.wall):
            _lift(turn, pause, "Resumed: the pause has run out")


def _lift(turn: Turn, pause: Pause, description: str) -> None:
    del turn.ledger.settings.pauses[pause.name_key, pause.prefix]
    turn.pause_changed("resume", pause, description)


class Holders(NamedTuple):
    runs: list[Run]
    paused: bool


@dataclass(kw_only=True)
class Drain(Request):
    name: str = ""
    prefix: bool = False
    poll_seconds: float = 0

    def __post_init__(self) -> None:
        self.name, self.name_key = text.identifier("name", self.name)

    def answer(self, ledger: Ledger) -> Holders:
        def is_concerned(run: Run) -> bool:
            return run.holds and any(covers(self.name_key, self.prefix, claim.key) for claim in run.claims)

        paused = (self.name_key, self.prefix) in ledger.settings.pauses
        return Holders(list(filter(is_concerned, ledger.runs.values())), paused)
