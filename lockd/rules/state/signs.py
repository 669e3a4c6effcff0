"""Signs that a run's work may go on where no supervisor can see, and which places can clear each."""

from collections.abc import Collection, Iterable
from enum import StrEnum
from typing import NamedTuple

from lockd.rules import bounds
from lockd.rules.state.places import HTTP_WAREHOUSES, PROBE
from lockd_shared import remote

_OTHERS = "others"


class SignKind(StrEnum):
    # A supervisor reports these four.
    LAUNCHER = remote.LAUNCHER
    CLIENT = remote.CLIENT
    HIDDEN = remote.HIDDEN
    REQUEST = remote.REQUEST
    # A hidden process whose supervisor fell silent. The supervisor may not have been allowed to suspend it.
    UNSTOPPED = "unstopped"
    # The setting `remote` is true.
    DECLARED = "declared"
    # The ending said that its work may go on, as that of a launcher under `hold` does.
    ANNOUNCED = "announced"
    # A step that lockd had no room to follow. It may have left anything, a database connection included.
    UNTRACKED = "untracked"


class Sign(NamedTuple):
    kind: SignKind
    place: str
    was_abandoned: bool = False

    @property
    def is_lasting(self) -> bool:
        """What it started can go on long after it has gone itself."""
        return self.kind in (SignKind.LAUNCHER, SignKind.CLIENT)

    @property
    def key(self) -> str:
        return f"{self.kind} {self.place}"

    @classmethod
    def of_key(cls, key: str) -> "Sign":
        kind, _, place = key.partition(" ")
        return cls(SignKind(kind), place)

    def is_cleared_by(self, place_kinds: Collection[str]) -> bool:
        if self.kind is SignKind.UNTRACKED:
            return False
        if PROBE in place_kinds:
            return True
        if self.kind is SignKind.CLIENT:
            return self.place in place_kinds
        if self.kind in (SignKind.REQUEST, SignKind.DECLARED):
            return any(kind in HTTP_WAREHOUSES for kind in place_kinds)
        return self.kind is SignKind.HIDDEN and bool(place_kinds)

    def matters_with(self, place_kinds: Collection[str]) -> bool:
        """Return whether the sign counts, given these kinds of place for the name.

        Every sign does but a web request, which is only a guess. That counts if one of the places can clear
        it, or if there are no places and its client was still waiting for the answer.
        """
        if self.kind is not SignKind.REQUEST or self.is_cleared_by(place_kinds):
            return True
        return not (self.was_abandoned or place_kinds)


DECLARED = Sign(SignKind.DECLARED, "its job")
ANNOUNCED = Sign(SignKind.ANNOUNCED, "its command")
UNTRACKED = Sign(SignKind.UNTRACKED, "one of its steps")


def bounded(signs: Iterable[Sign], most: int = bounds.REMOTE_SIGNS) -> tuple[Sign, ...]:
    """Return the distinct signs. Those past the limit keep their kind, with "others" as their place."""
    distinct = list(dict.fromkeys(signs))
    vague = (each._replace(place=_OTHERS) for each in distinct[most:])
    return tuple(dict.fromkeys([*distinct[:most], *vague]))
