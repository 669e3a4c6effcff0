"""What a success changes beyond its own run. That is written only when the run ends, and has settled.

Until then the run holds its once key, so the key cannot be used again, and nobody takes the work for done.
"""

from collections.abc import Iterable
from itertools import islice

from lockd.rules.jobs import alarms, anomalies, overruns
from lockd.rules.leases import once
from lockd.rules.state.ledger import Ledger
from lockd.rules.state.model import Outcome, Run
from lockd.rules.state.records import Baseline, Success
from lockd.rules.state.transaction import Needs, Transaction

_RECALLED_AT_A_TIME = 100


def declare(needs: Needs, runs: Iterable[Run | None]) -> None:
    """Ask for what `record` needs, for each of these that is a settling success."""
    for run in runs:
        if run and run.outcome is Outcome.COMPLETE:
            needs.want(Baseline, run.name_key)
            needs.want_successes([run])


def can_be_recorded(tx: Transaction, run: Run) -> bool:
    return tx.knows(Baseline, run.name_key) and (not run.once or tx.knows(Success, run.once_claim_key))


def declare_overdue(needs: Needs, ledger: Ledger) -> None:
    """Ask for the records of settling successes that fell due in a transaction which had not loaded them."""
    for run_id in list(islice(ledger.overdue_successes, _RECALLED_AT_A_TIME)):
        ledger.overdue_successes.remove(run_id)
        if run := ledger.runs.get(run_id):
            declare(needs, [run])
            ledger.deadlines.set(run_id, run.due_at)


def record(tx: Transaction, run: Run) -> None:
    assert run.started_at and run.ended_at
    before = tx.get(Baseline, run.name_key)
    if doubts := anomalies.doubts(before, run):
        tx.put(run, "suspect", doubts)
    tx.save(
        anomalies.with_rows(
            overruns.with_samples(before, run.name_key, [(run.started_at, run.ended_at)]), run
        )
    )
    alarms.note_success(tx, run)
    if not run.once or once.is_cleared(tx, run):
        return
    # A guarded success replaces an observed one, whose plan could take it back by running again.
    if not tx.get(Success, run.once_claim_key) or run.overlap_notice:
        tx.save(Success(run.once_claim_key, run.id, run.ended_at))
        tx.ledger.note_success(run.once_claim_key, run.id)
