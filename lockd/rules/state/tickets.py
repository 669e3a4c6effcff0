"""Request ids, which make a retry the same request. Each belongs to the label of the key that sent it."""

from collections.abc import Mapping
from typing import NamedTuple

from lockd.rules.errors import Invalid


class Remembered(NamedTuple):
    id: str
    # The run that it acted on, if any.
    run_id: int | None
    key_label: str | None
    purpose: str | None


class Ticket(NamedTuple):
    id: str
    label: str | None = None
    # The kind of request, a colon, and a digest of its fields. With no digest, it matches any request of that
    # kind.
    purpose: str = ""

    @property
    def own_id(self) -> str:
        """The id to store if a key with another label has already used the plain one."""
        return f"{self.label}\n{self.id}"

    def find_in(self, known: Mapping[str, Remembered]) -> Remembered | None:
        found = known.get(self._stored_id(known))
        if found and found.purpose:
            is_same_request = found.purpose.startswith(self.purpose) or self.purpose.startswith(found.purpose)
            if not is_same_request:
                raise Invalid(f"the request_id {self.id} was used for another request")
        return found

    def remembered(self, known: Mapping[str, Remembered], run_id: int | None) -> Remembered:
        return Remembered(self._stored_id(known), run_id, self.label, self.purpose or None)

    def _stored_id(self, known: Mapping[str, Remembered]) -> str:
        first = known.get(self.id)
        # What was asked while the server had no keys belongs to no label.
        is_taken = first and self.label and first.key_label not in (None, self.label)
        return self.own_id if is_taken else self.id
