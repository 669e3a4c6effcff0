"""Commands given by the work inside a run."""

from dataclasses import dataclass
from itertools import islice

from lockd.rules import bounds
from lockd.rules.errors import Invalid, NotHeld
from lockd.rules.leases import transitions
from lockd.rules.state.ledger import Ledger
from lockd.rules.state.model import Run
from lockd.rules.state.transaction import Command, Needs, Reply, Transaction
from lockd.rules.text import identifiers, wording


@dataclass(kw_only=True)
class WorkCommand(Command[Reply]):
    """A command that cannot end a run. So a name and a GUID are enough to find its run, of any attempt."""

    request_id: str = ""
    name: str | None = None
    guid: str | None = None
    attempt: int | None = None
    token: int | None = None

    def __post_init__(self) -> None:
        self.request_id = identifiers.request_id(self.request_id)
        self.name_key = self.guid_key = ""
        if self.name is not None or self.guid is not None:
            self.name, self.name_key = identifiers.identifier("name", self.name or "")
            self.guid, self.guid_key = identifiers.identifier("GUID", self.guid or "")
        bounds.require_between("the attempt", self.attempt, 1, bounds.ATTEMPTS)

    def declare(self, needs: Needs, ledger: Ledger) -> None:
        needs.recall(self.retry_ticket)

    def matches(self, ledger: Ledger) -> list[Run]:
        plan = (self.name_key, self.guid_key)
        if self.token is None:
            # Two are enough to show that the GUID does not say which is meant.
            found = [*ledger.of_plan(*plan), *islice(ledger.supervised(*plan), 2)]
        else:
            found = list(filter(None, [ledger.with_token(*plan, self.token)]))
        return [run for run in found if self.may_concern(run) and self.attempt in (None, run.attempt)]

    def may_concern(self, run: Run) -> bool:
        return run.is_running

    def running_run(self, tx: Transaction) -> Run:
        runs = self.matches(tx.ledger)
        if not runs:
            proof = f"GUID {self.guid} and this token" if self.token else f"GUID {self.guid}"
            raise NotHeld(f"{self.name} has no running run with {proof}")
        if len(runs) > 1:
            raise Invalid(
                f"{wording.label(runs[0])} and run {runs[1].id} have the same GUID, so give the token"
            )
        self.access.require_own(runs[0])
        # For a plan of separate steps, any word from it breaks the silence.
        run = runs[0]
        return run if run.supervised or run.is_settling else transitions.renew(tx, run)
