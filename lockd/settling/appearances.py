"""The ages of things whose start a database does not record, from when lockd saw each appear."""

import math
from collections.abc import Hashable, Iterable


class Appearances:
    def __init__(self) -> None:
        # The earliest and the latest time at which each can have begun, on the monotonic clock.
        self._began: dict[Hashable, tuple[float, float]] = {}
        self._asked_at = -math.inf

    def note(self, listed: Iterable[tuple[Hashable, float]], asked_at: float, now: float) -> None:
        """Take a whole listing, with the age that each is known to have reached."""
        began = {}
        for key, age in listed:
            earliest, latest = self._began.get(key, (self._asked_at, now))
            began[key] = (earliest, min(latest, now - age))
        self._began, self._asked_at = began, asked_at

    def age_of(self, key: Hashable, now: float) -> tuple[float, float]:
        """Return its least and greatest age in seconds."""
        earliest, latest = self._began[key]
        return now - latest, now - earliest
