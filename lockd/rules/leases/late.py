"""A success that lockd hears of late. The work was done, whatever became of the lease afterwards."""

from datetime import datetime, timedelta

from lockd.rules.leases import once
from lockd.rules.state.model import Outcome, Run
from lockd.rules.state.transaction import Transaction

# Less than this is only the time that a request takes.
_NOTICEABLE_SECONDS = 1.0


def corrects(tx: Transaction, run: Run, late_seconds: float) -> bool:
    """Return whether the run lost its lease only after its work had ended."""
    if run.is_supervised_or_attended and run.too_many_errors:
        return False
    if run.outcome is not Outcome.FORCE_RELEASED:
        return run.outcome is Outcome.EXPIRED
    if run.settlement:
        return tx.clock - late_seconds < run.settlement.began
    assert run.ended_at
    return tx.wall - timedelta(seconds=late_seconds) < run.ended_at


def ended_at(tx: Transaction, run: Run, late_seconds: float) -> datetime:
    assert run.started_at
    if late_seconds < _NOTICEABLE_SECONDS:
        return tx.wall
    return max(run.started_at, tx.wall - timedelta(seconds=late_seconds))


def repeats(tx: Transaction, run: Run) -> list[Run]:
    """Return the runs that have started with its once key since it did."""
    if not run.once or once.is_cleared(tx, run):
        return []
    assert run.token
    key = run.once_claim_key
    candidates = (*tx.past.ended.values(), *tx.ledger.each(tx.ledger.claimants(key).writers))
    return [other for other in candidates if (other.token or 0) > run.token and other.once_claim_key == key]
