"""What a run keeps of the signs of remote work that its supervisors report."""

from collections.abc import Mapping, Sequence
from typing import Any

from lockd.rules import bounds
from lockd.rules.leases import recent
from lockd.rules.state import signs
from lockd.rules.state.model import Run
from lockd.rules.state.settlement import Supervisor
from lockd.rules.state.signs import Sign, SignKind
from lockd.rules.state.sparse import revised
from lockd.rules.state.transaction import Transaction
from lockd.rules.text import identifiers, notes

_REPORTED = (SignKind.LAUNCHER, SignKind.CLIENT, SignKind.HIDDEN, SignKind.REQUEST)


def checked(reported: Sequence[Mapping[str, Any]]) -> list[Sign]:
    bounds.require_between("the number of signs of remote work", len(reported), 0, bounds.REMOTE_SIGNS)
    return [
        Sign(
            SignKind(identifiers.choice("kind of remote work", each.get("kind", ""), _REPORTED)),
            notes.note(each.get("place", ""), bounds.PROGRAM_CHARACTERS) or "a program",
            each.get("was_abandoned", False),
        )
        for each in reported
    ]


def current(run: Run, known: Supervisor | None, reported: Sequence[Sign]) -> tuple[Sign, ...]:
    """Return a supervisor's signs: those that it reports now, and the lasting ones that it had before."""
    if run.remote is False:
        return ()
    earlier = [each for each in known.signs if each.is_lasting] if known else []
    return signs.bounded([*earlier, *reported])


def noted(tx: Transaction, run: Run, seen: Sequence[Sign], was_cut_short: bool) -> Run:
    run = recent.noted(tx, run, "remote_used", [each.key for each in seen if each.is_lasting])
    left = [each for each in seen if was_cut_short or each.was_abandoned]
    if was_cut_short and run.remote:
        left.append(signs.DECLARED)
    return with_left(run, left)


def with_left(run: Run, left: Sequence[Sign]) -> Run:
    return revised(run, remote_left=signs.bounded([*run.remote_left, *left])) if left else run
