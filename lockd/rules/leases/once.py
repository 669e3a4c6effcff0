"""Whether a once key's work is done. An admin can say that it is, or that it must be done again."""

from dataclasses import dataclass
from typing import NamedTuple

from lockd.rules import bounds
from lockd.rules.admin_command import AdminCommand
from lockd.rules.errors import NotHeld
from lockd.rules.jobs import alarms, start_periods
from lockd.rules.leases import placeholders
from lockd.rules.state import claims
from lockd.rules.state.former_keys import Search
from lockd.rules.state.given import Given
from lockd.rules.state.ledger import Ledger
from lockd.rules.state.model import Expiry, Job, Letter, Outcome, Run, State
from lockd.rules.state.records import Baseline, Clearing, Mark, Success
from lockd.rules.state.sparse import revised
from lockd.rules.state.transaction import Needs, Transaction
from lockd.rules.text import identifiers, notes, wording

COMPLETE_IN_ADVANCE = "Complete in advance"


class Amended(NamedTuple):
    changed: bool
    message: str


class Spellings(NamedTuple):
    """The keys under which one piece of work may have been done: its once key, and any former ones."""

    named: tuple[str, ...]
    search: Search | None

    @classmethod
    def of(cls, job: Job, once: str, timezone: str | None = None, former: str | None = None) -> "Spellings":
        named = tuple(claims.once_claim(job.name, key).key for key in (once, former) if key)
        # A plug-in that sends a former key and no time zone is in a zone that it cannot name. A search in UTC
        # could take another day's key for this one's, so there is none.
        if former and not timezone:
            return cls(named, None)
        return cls(named, Search.of(job.name_key, once, timezone or job.timezone))

    def declare(self, needs: Needs) -> None:
        for key in self.named:
            needs.want_once(key)
        if self.search:
            needs.former_keys.add(self.search)

    def keys(self, tx: Transaction) -> list[str]:
        found = tx.past.former_keys[self.search] if self.search else []
        return list(dict.fromkeys([*self.named, *found]))

    def successes(self, tx: Transaction) -> list[Success]:
        return [success for key in self.keys(tx) if (success := tx.get(Success, key))]


@dataclass(kw_only=True)
class _OnceCommand(AdminCommand[Amended]):
    once: str = ""
    reason: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.once = identifiers.identifier("once key", self.once)[0]
        self.claim = claims.once_claim(self.name, self.once)
        self.reason = notes.reason(self.reason)

    def gist(self) -> object:
        return self.claim.key

    def declare(self, needs: Needs, ledger: Ledger) -> None:
        super().declare(needs, ledger)
        self._spellings = Spellings.of(ledger.settings.job(self.name, self.name_key), self.once)
        self._spellings.declare(needs)

    def _require_no_holder(self, tx: Transaction) -> None:
        """Refuse while a run holds the key.

        That run's success would undo a clear, and a mark would let others read what it is still writing.
        """
        search = self._spellings.search
        for run in tx.ledger.each(tx.ledger.claimants(self.name_key).writers):
            key = run.once_claim_key
            is_former = search and run.name_key == self.name_key and search.matches([(key, False)])
            if run.has_lease and (key == self.claim.key or is_former):
                raise NotHeld(
                    f"nothing changed: {wording.label(run)} holds {self.once}. "
                    "Let it end, or force-release it, and try again"
                )


@dataclass(kw_only=True)
class MarkOnce(_OnceCommand):
    def __post_init__(self) -> None:
        super().__post_init__()
        placeholders.refuse("once key", self.once)

    def declare(self, needs: Needs, ledger: Ledger) -> None:
        super().declare(needs, ledger)
        needs.want(Baseline, self.name_key)
        needs.want(Mark, self.name_key)

    def apply(self, tx: Transaction) -> Amended:
        if not tx.earlier(self.retry_ticket):
            self._require_no_holder(tx)
            tx.remember(self.retry_ticket, None if self._spellings.successes(tx) else self._mark(tx))
        earlier = tx.earlier(self.retry_ticket)
        if earlier and earlier.run_id:
            message = f"marked {self.claim.name} as done, in run {earlier.run_id}"
            if usual := self._unlike_its_keys(tx):
                message += (
                    f". But this job's keys are written like {usual}, so none of its runs will be skipped"
                )
            return Amended(True, message)
        return Amended(False, f"nothing changed: {self.claim.name} had already succeeded")

    def _unlike_its_keys(self, tx: Transaction) -> str | None:
        job = tx.ledger.settings.job(self.name, self.name_key)
        return start_periods.unlike_its_keys(job, self.once, tx.get(Baseline, self.name_key))

    def _mark(self, tx: Transaction) -> Run:
        """The work gets a row in the history. It took no time here, so it is no part of the baseline."""
        run_id = tx.new_run_id()
        # Marking a day in advance, such as a holiday, must not count as today's success.
        job = tx.ledger.settings.job(self.name, self.name_key)
        is_early = start_periods.is_in_advance(job, self.once, tx.wall)
        verdict = COMPLETE_IN_ADVANCE if is_early else "Complete"
        user, host = (notes.note(text, bounds.NAME_CHARACTERS) for text in (self.user, self.host))
        run = Run(
            id=run_id,
            name=self.name,
            name_key=self.name_key,
            guid=f"marked-{run_id}",
            guid_key=f"marked-{run_id}",
            attempt=1,
            claims=claims.requested(self.name, (), (), self.once),
            once=self.once,
            key_label=self.access.label,
            raw_vars={},
            ttl_seconds=0,
            on_expiry=Expiry.HOLD,
            state=State.ENDED,
            status=Letter.COMPLETE,
            outcome=Outcome.COMPLETE,
            description=f"{verdict}. {self.once} marked as done by {self.admin}: {self.reason}",
            requested_at=tx.wall,
            started_at=tx.wall,
            ended_at=tx.wall,
            **vars(Given(user=user, host=host)),
        )
        # A key that is not written like the job's others may be mistyped. It is treated as a backfill, so
        # that it meets no deadline.
        run = revised(run, backfill=True) if self._unlike_its_keys(tx) else start_periods.judged(tx, run)
        tx.put(run, "once_marked")
        tx.save(Success(self.claim.key, run_id, tx.wall))
        tx.ledger.note_success(self.claim.key, run_id)
        if not is_early:
            tx.save(Mark(self.name_key, tx.wall))
            alarms.note_success(tx, run)
        return run


@dataclass(kw_only=True)
class ClearOnce(_OnceCommand):
    def apply(self, tx: Transaction) -> Amended:
        if not tx.earlier(self.retry_ticket):
            self._require_no_holder(tx)
            job = tx.ledger.settings.job(self.name, self.name_key)
            why = f"cleared by {self.admin}: {self.reason}"
            _bar_earlier_runs(tx, self._spellings)
            tx.remember_run_id(self.retry_ticket, _clear(tx, job, self.once, self._spellings, why))
        earlier = tx.earlier(self.retry_ticket)
        if earlier and earlier.run_id:
            return Amended(True, f"cleared {self.claim.name}, which run {earlier.run_id} had completed")
        return Amended(
            False, f"nothing to clear: {self.claim.name} had not succeeded. Are the name and the key right?"
        )


def clear_if_own(tx: Transaction, last: Run, spellings: Spellings) -> None:
    """Clear the once key if the plan's own last run spent it. Another run's success is left alone."""
    if not (last.once and last.outcome is Outcome.COMPLETE and last.once_claim_key in spellings.keys(tx)):
        return
    successes = spellings.successes(tx)
    # A success that is still settling has yet to spend its key.
    if any(each.run_id == last.id for each in successes) or (last.is_settling and not successes):
        job = tx.ledger.settings.job(last.name, last.name_key)
        # A guarded run may be at work beside an observed success, and its own must still count.
        is_shared = last.observed and bool(tx.ledger.claimants(last.once_claim_key).writers)
        if not is_shared:
            _bar_earlier_runs(tx, spellings)
        _clear(tx, job, last.once, spellings, f"cleared since {last.guid} is run again")


def _bar_earlier_runs(tx: Transaction, spellings: Spellings) -> None:
    """Stop the runs that have already started from spending these keys.

    This is needed even with no success on record, since word of one may still be on its way.
    """
    for key in spellings.keys(tx):
        tx.save(Clearing(key, tx.counters.last_token))


def _clear(tx: Transaction, job: Job, once: str, spellings: Spellings, why: str) -> int | None:
    """Return the run whose success no longer counts."""
    successes = spellings.successes(tx)
    for success in successes:
        tx.delete(success)
        tx.ledger.note_success(success.key, None)
    run_id = successes[0].run_id if successes else None
    was = f"completed by run {run_id}" if run_id else "which had not succeeded"
    tx.note("once_cleared", f"{once}, {was}, {why}", job)
    return run_id


def is_cleared(tx: Transaction, run: Run) -> bool:
    """Return whether its once key has been cleared since it started."""
    clearing = tx.get(Clearing, run.once_claim_key)
    return bool(clearing and run.token and run.token <= clearing.last_token)
