"""The files that a run's reports have counted, so that the wrapper around them does not count them again."""

import re

from lockd.rules import bounds
from lockd.rules.state.model import Run
from lockd.rules.state.records import CountedLog
from lockd.rules.state.transaction import Needs, Transaction

_LONGEST_MARK = 100
_MARK = re.compile(r"([0-9]{1,18})@([0-9-]{1,80})")


class CountedLogs:
    def __init__(self, marks: str) -> None:
        # A mark that cannot be read is passed over, since it must not cost a run its ending.
        words = marks[: _LONGEST_MARK * bounds.COUNTED_LOGS].split()[: bounds.COUNTED_LOGS]
        self._errors = {found[2]: int(found[1]) for word in words if (found := _MARK.fullmatch(word))}

    def declare(self, needs: Needs, token: int | None) -> None:
        for key in self._errors_by_key(token):
            needs.want(CountedLog, key)

    def note(self, tx: Transaction, run: Run) -> None:
        for key in self._errors_by_key(run.token):
            if not tx.record_of(run, CountedLog, key):
                tx.save(CountedLog(key, run.id))

    def uncounted(self, tx: Transaction, run: Run, errors: int) -> int:
        """Return the errors that no report has counted.

        A file that has grown is counted whole again, since it cannot be told from one that was written
        afresh.
        """
        marked = self._errors_by_key(run.token).items()
        return max(0, errors - sum(count for key, count in marked if tx.record_of(run, CountedLog, key)))

    def _errors_by_key(self, token: int | None) -> dict[str, int]:
        return {f"{token}\n{fingerprint}": count for fingerprint, count in self._errors.items()}
