"""The live runs and the settings, indexed for the questions that the rules ask."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

from lockd.rules.model import Run, State
from lockd.rules.settings import Settings


@dataclass(slots=True)
class Line:
    """The runs that hold one name, and those that wait for it in order of arrival."""

    writers: dict[int, Run] = field(default_factory=dict)
    readers: dict[int, Run] = field(default_factory=dict)
    waiting_writers: dict[int, Run] = field(default_factory=dict)
    waiting_readers: dict[int, Run] = field(default_factory=dict)
    _waiting_ids: tuple[list[int], list[int]] | None = None

    def put(self, run: Run, shared: bool) -> None:
        waiting = self.waiting()
        _keep_if(run.holds, self.readers if shared else self.writers, run)
        _keep_if(run.state is State.WAITING, self.waiting_readers if shared else self.waiting_writers, run)
        if waiting != self.waiting():
            self._waiting_ids = None

    def waiting_ids(self) -> tuple[list[int], list[int]]:
        """Return the writers' and the readers'. Kept, since `status` asks once for every waiter."""
        self._waiting_ids = self._waiting_ids or (list(self.waiting_writers), list(self.waiting_readers))
        return self._waiting_ids

    def waiting(self) -> int:
        return len(self.waiting_writers) + len(self.waiting_readers)


class Ledger:
    def __init__(self, runs: Iterable[Run] = (), settings: Settings | None = None) -> None:
        self.settings = settings or Settings()
        self.runs: dict[int, Run] = {}
        self._lines: dict[str, Line] = {}
        self._by_guid: dict[tuple[str, str], dict[int, Run]] = {}
        # No deadline is earlier than this, which spares most transactions a scan.
        self._next_due = math.inf
        for run in runs:
            self.put(run)

    def put(self, run: Run) -> None:
        """Add, replace or, once it has ended, drop a run. New waiters must come in order of id."""
        live = run.state is not State.ENDED
        _keep_if(live, self.runs, run)
        guid = (run.name_key, run.guid_key)
        _keep_if(live, self._by_guid.setdefault(guid, {}), run)
        if not self._by_guid[guid]:
            del self._by_guid[guid]
        for claim in run.claims:
            line = self._lines[claim.key] = self.line(claim.key)
            line.put(run, claim.shared)
            if not (line.writers or line.readers or line.waiting()):
                del self._lines[claim.key]
        if run.deadline is not None:
            self._next_due = min(self._next_due, run.deadline)

    def line(self, key: str) -> Line:
        return self._lines.get(key) or Line()

    def contested(self) -> list[str]:
        return [key for key, line in self._lines.items() if line.waiting()]

    def of_guid(self, name_key: str, guid_key: str) -> Iterable[Run]:
        return self._by_guid.get((name_key, guid_key), {}).values()

    def can_expire(self) -> bool:
        return any(run.deadline is not None for run in self.runs.values())

    def take_due(self, clock: float) -> list[Run]:
        """Return the runs whose deadline has come. The caller must deal with each."""
        if clock < self._next_due:
            return []
        timed = [(run.deadline, run) for run in self.runs.values() if run.deadline is not None]
        self._next_due = min((deadline for deadline, _ in timed if deadline > clock), default=math.inf)
        return [run for deadline, run in timed if deadline <= clock]


def _keep_if(wanted: bool, runs: dict[int, Run], run: Run) -> None:
    if wanted:
        runs[run.id] = run
    else:
        runs.pop(run.id, None)
