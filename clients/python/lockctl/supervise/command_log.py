"""The error logs of a wrapped command."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from lockd_client.error_log import NO_EXCERPT_VARIABLE, Logs, Rejects
from lockd_client.errors import TooManyErrors


@dataclass
class CommandLog:
    logs: Logs
    max_errors: int | None
    before: Sequence[str] = ()

    def packed(self) -> tuple[Any, ...]:
        """Return it in the plain types that the watchdog can be sent."""
        return tuple(self.logs), self.max_errors, self.before

    @classmethod
    def unpacked(cls, packed: tuple[Any, ...]) -> Self:
        return cls(Logs(*packed[0]), *packed[1:])

    @property
    def variables(self) -> dict[str, str]:
        return {NO_EXCERPT_VARIABLE: "1"} if self.logs.no_excerpt else {}

    def note_state(self) -> None:
        """Call this just before the command starts, so that an earlier run's log is not taken for its own."""
        self.before = self.logs.fingerprints()

    def read(self) -> Rejects | None:
        return self.logs.read(self.before) if self.logs.patterns else None

    def excess(self, errors: int) -> TooManyErrors | None:
        """Return an error if there are too many rejects. It asks nothing of lockd, which may be away."""
        if self.max_errors is None or errors <= self.max_errors:
            return None
        return TooManyErrors(f"{errors} errors, more than the {self.max_errors} allowed")
