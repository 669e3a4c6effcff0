"""What every admin's command has in common."""

from dataclasses import dataclass

from lockd.rules.state.ledger import Ledger
from lockd.rules.state.transaction import Command, Needs, Reply
from lockd.rules.text import identifiers, wording


@dataclass(kw_only=True)
class AdminCommand(Command[Reply]):
    request_id: str = ""
    name: str = ""
    user: str = ""
    host: str = ""

    def __post_init__(self) -> None:
        self.name, self.name_key = identifiers.identifier("name", self.name)
        self.request_id = identifiers.request_id(self.request_id)

    @property
    def admin(self) -> str:
        return wording.caller(self.user, self.host, self.access.label)

    def gist(self) -> object:
        return self.name_key

    def declare(self, needs: Needs, ledger: Ledger) -> None:
        needs.recall(self.retry_ticket)
