"""Runs that would have waited for each other, had neither been observed. A start notes them."""

from collections.abc import Iterator
from itertools import chain, islice

from lockd.rules import bounds
from lockd.rules.state.ledger import Ledger
from lockd.rules.state.model import Claim, Meeting, Run
from lockd.rules.state.records import Success
from lockd.rules.state.sparse import revised
from lockd.rules.state.transaction import Transaction
from lockd.rules.text import notes, wording

# Pairs of a name and a rival that one start looks at.
_MOST_LOOKED_AT = 20 * bounds.OVERLAPS_PER_START
_LOOKS_PER_WORK = 20


def note_start(tx: Transaction, run: Run) -> Run:
    """Record whom a run that has just started would have waited for, and tell those that are guarded."""
    if not (tx.ledger.observed_ids and (rivals := _rivals(tx.ledger, run))):
        return run
    # Each rival gets one name before any gets a second, so that none passes for a job with no overlap.
    firsts = ((other, claims[0]) for other, claims in rivals)
    others = ((other, claim) for other, claims in rivals for claim in claims[1:])
    for other, claim in islice(chain(firsts, others), bounds.OVERLAPS_PER_START):
        tx.ledger.work += 2
        tx.meetings.append(Meeting.of(claim, other, run))
    if not run.observed:
        other, claims = rivals[0]
        return _tell(tx, run, other, claims[0], len(rivals) - 1)
    guarded = [(other, claims) for other, claims in rivals if not other.observed]
    for other, claims in guarded:
        # If there are many, each is told only once. Otherwise each observed start would rewrite all their
        # rows.
        if not other.overlap_notice or len(guarded) <= bounds.BLOCKERS_NAMED:
            _tell(tx, other, run, claims[0])
    return run


def with_repeat(tx: Transaction, run: Run) -> Run:
    """Mark a success whose period was done already, which guarding every run would have prevented."""
    success = tx.get(Success, run.once_claim_key) if run.once and run.may_overlap else None
    return revised(run, repeat_of=success.run_id) if success else run


def _rivals(ledger: Ledger, run: Run) -> list[tuple[Run, list[Claim]]]:
    """Return the runs in its way, each with the names on which it is."""
    contested: dict[int, list[Claim]] = {}
    pairs = ((claim, run_id) for claim in run.claims for run_id in _in_the_way(ledger, run, claim))
    for claim, run_id in islice(pairs, _MOST_LOOKED_AT):
        contested.setdefault(run_id, []).append(claim)
    ledger.work += sum(map(len, contested.values())) // _LOOKS_PER_WORK
    # One whose turn has come, but that has yet to start, will meet this run when it does.
    started = (other for other in ledger.each(contested) if other.has_lease and other.id != run.id)
    return [
        (other, _worth_naming(run, other, contested[other.id]))
        for other in islice(started, bounds.OVERLAPS_PER_START)
    ]


def _in_the_way(ledger: Ledger, run: Run, claim: Claim) -> Iterator[int]:
    claimants = ledger.claimants(claim.key)
    # The run itself is among them.
    is_over_limit = len(claimants.writers) + len(claimants.observed_writers) > ledger.settings.slots(
        claim.key
    )
    if claim.shared or is_over_limit:
        yield from chain(claimants.writers if run.observed else (), claimants.observed_writers)
    if not claim.shared:
        yield from chain(claimants.readers if run.observed else (), claimants.observed_readers)


def _worth_naming(run: Run, other: Run, claims: list[Claim]) -> list[Claim]:
    """Return the names to report. A job that overlaps itself does so on all its tables, so one is enough."""
    own = run.claims[0]
    is_own_way = other.name_key == run.name_key and (claims[0] == own or claims[-1].is_once_key)
    return [own] if is_own_way else claims


def _tell(tx: Transaction, guarded: Run, observed: Run, claim: Claim, more: int = 0) -> Run:
    others = f", as {'is' if more == 1 else 'are'} {notes.plural(more, 'other')}" if more else ""
    news = f"overlaps this run on {claim.name}. It is only observed{others}, so nothing keeps them apart"
    told = revised(guarded, overlap_notice=f"{wording.label(observed)} {news}")
    # By its id alone, since whoever may read this run's events may not know of the other's name.
    return tx.put(told, "overlapped", f"Run {observed.id} {news}")
