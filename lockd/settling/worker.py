"""Has the places of one prefix asked about settling runs, and reports what they have found."""

import math
import time
from collections.abc import Callable, Sequence

from lockd.rules.leases.warehouse_reports import ReportSessions, ReviewCoverage
from lockd.rules.state.model import Event, Run
from lockd.rules.text import notes
from lockd.settling.asker import Asker
from lockd.settling.cases import Case
from lockd.store.database import Database
from lockd.store.read import reader
from lockd.workers.runner import Sink, feed_key

_BUSY_SECONDS = 0.1
_IDLE_SECONDS = 1.0
# A restart of the warehouse is not worth waking anybody for.
_TROUBLE_PATIENCE_SECONDS = 5.0
_SESSIONS_NAMED = 3


class Settler(Sink):
    """It runs as a feed does, on one replica and a thread of its own. An event only shortens its wait."""

    def __init__(
        self, submit: Callable[..., object], database: Database, prefix: str, askers: Sequence[Asker]
    ) -> None:
        self.key = feed_key("warehouse", prefix)
        self._submit, self._database, self._prefix, self._askers = submit, database, prefix, askers
        self._looked_at = -math.inf
        self._has_reviewed = False
        # By run id.
        self._troubled_since: dict[int, float] = {}

    def deliver(self, events: Sequence[Event]) -> int:
        is_due = time.monotonic() - self._looked_at >= self.idle_seconds
        if is_due or any(event.kind == "settling" for event in events):
            self._looked_at = time.monotonic()
            self._look()
        return len(events)

    def _review_coverage(self) -> None:
        """If lockd has been restarted with a new login, use it for the runs that were already settling."""
        with self._database.reading() as connection:
            settling, _ = reader.settling(connection)
        if settling:
            self._submit(*(ReviewCoverage(run_id=run.id) for run in settling))
        self._has_reviewed = True

    def _look(self) -> None:
        if not self._has_reviewed:
            self._review_coverage()
        with self._database.reading() as connection:
            settling, clock = reader.settling(connection)
        runs = [run for run in settling if run.settlement and self._prefix in run.settlement.warehouses]
        for asker in self._askers:
            asker.tend(runs, clock)
        # A quick answer is reported in this same round.
        patience_ends = time.monotonic() + _BUSY_SECONDS
        if runs:
            for asker in self._askers:
                asker.await_answer(patience_ends)
        # Before the reports are made, so that an answer which comes meanwhile does not wait a long round.
        next_question = min(asker.due_at for asker in self._askers) - time.monotonic()
        self.idle_seconds = min(max(next_question, _BUSY_SECONDS), _IDLE_SECONDS)
        self._troubled_since = {
            run.id: self._troubled_since.get(run.id, self._looked_at)
            for run in runs
            if self._has_trouble(run)
        }
        if reports := [report for run in runs if (report := self._report(run))]:
            self._submit(*reports)
            for report in reports:
                self._forget_told(report)

    def _cases(self, run_id: int) -> list[Case]:
        return [asker.cases[run_id] for asker in self._askers if run_id in asker.cases]

    def _has_trouble(self, run: Run) -> bool:
        return any(case.finding.has_trouble for case in self._cases(run.id))

    def _report(self, run: Run) -> ReportSessions | None:
        assert run.settlement
        cases = self._cases(run.id)
        findings = [case.finding for case in cases]
        waits = [each for finding in findings for each in finding.awaited]
        more = ["others"] if len(waits) > _SESSIONS_NAMED else []
        is_clear = all(finding.is_clear for finding in findings)
        awaited = None if is_clear else notes.note(" and ".join([*waits[:_SESSIONS_NAMED], *more]))
        troubled_seconds = time.monotonic() - self._troubled_since.get(run.id, math.inf)
        needs_attention = troubled_seconds >= _TROUBLE_PATIENCE_SECONDS
        ended = [line for case in cases for line in case.unreported.copy()]
        is_news = awaited != run.settlement.warehouses[self._prefix] or (needs_attention and not run.stale)
        if not (is_news or ended):
            return None
        return ReportSessions(
            run_id=run.id,
            prefix=self._prefix,
            look=run.settlement.look,
            ended=ended,
            awaited=awaited,
            needs_attention=needs_attention,
            vouched=[server for finding in findings for server in finding.vouched],
            is_relayed=any(finding.is_relayed for finding in findings),
            kinds=[case.place.kind for case in cases],
        )

    def _forget_told(self, report: ReportSessions) -> None:
        """Forget the ended sessions only once they are on record, so that a failed report loses no event."""
        for case in self._cases(report.run_id):
            while case.unreported and case.unreported[0] in report.ended:
                case.unreported.popleft()
