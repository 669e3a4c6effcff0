"""Moving old runs out of the database. The client writes the file between Export and Purge."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from lockd.rules import bounds
from lockd.rules.access import WholeServiceRequest
from lockd.rules.errors import Invalid
from lockd.rules.history.queries import RunDetail
from lockd.rules.state.ledger import Ledger
from lockd.rules.state.transaction import Command, Lane, Needs, Transaction
from lockd.rules.text import identifiers, notes, wording
from lockd.rules.text.wording import Done


class Exported(NamedTuple):
    runs: list[RunDetail]
    next_after_id: int | None
    # The feeds that keep some old runs from being exported.
    held_back_by: list[str]
    ended_before: datetime
    # On the first page: about how many runs all the pages will have.
    expected_runs: int | None


@dataclass(kw_only=True)
class Export(WholeServiceRequest):
    older_than_seconds: float = 0
    ended_before: datetime | None = None
    after_id: int = 0
    in_parts: bool = False

    def __post_init__(self) -> None:
        bounds.require_between("the age", self.older_than_seconds, 0, bounds.LONGEST_AGE_SECONDS, " seconds")


@dataclass(kw_only=True)
class Purge(WholeServiceRequest, Command[Done | None]):
    """Its reply is None while there is more to delete, and it has to be given again."""

    request_id: str = ""
    run_ids: Sequence[int] = ()
    user: str = ""
    host: str = ""
    lane = Lane.NEW_WORK

    def __post_init__(self) -> None:
        self.request_id = identifiers.request_id(self.request_id)
        bounds.require_between("the number of runs", len(self.run_ids), 1, bounds.PAGE_SIZE)

    def gist(self) -> object:
        return sorted(self.run_ids)

    def declare(self, needs: Needs, ledger: Ledger) -> None:
        needs.recall(self.retry_ticket)
        needs.to_purge = needs.to_purge or self.run_ids

    def apply(self, tx: Transaction) -> Done | None:
        for run_id in self.run_ids:
            if run_id in tx.ledger.runs or run_id in tx.changed:
                raise Invalid(f"run {run_id} has not ended")
        message = f"{notes.plural(len(self.run_ids), 'run')} archived"
        if tx.is_first_try(self.retry_ticket):
            tx.note("archived", f"{message} by {wording.caller(self.user, self.host, self.access.label)}")
        remains = tx.past.remains
        if remains is None or remains.of is not self.run_ids:
            return None
        tx.purged = remains
        if remains.are_recent:
            tx.counters.purges += 1
        tx.ledger.work += bounds.SHARE_OF_WORK
        return Done(message) if remains.is_last else None
