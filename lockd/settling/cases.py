"""What one place has said of one settling run, and what lockd has done about it there."""

import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from lockd.rules.leases.session_owners import Inquiry, Ownership
from lockd.rules.state.database_sessions import Session
from lockd.rules.state.model import Outcome, Run
from lockd.rules.state.places import DATABASES, PROBE
from lockd.settling.place import Place, Trouble


class Finding(NamedTuple):
    """It is replaced whole, since another thread reads it."""

    is_clear: bool = False
    awaited: Sequence[str] = ()
    has_trouble: bool = False
    vouched: Sequence[str] = ()
    is_relayed: bool = False


@dataclass
class Case:
    """It lasts for one `look` of the run's settlement. Its times are on the monotonic clock."""

    place: Place
    look: int
    # These three are handed on from one look to the next. A session's key is its id and its proof.
    ended: set[tuple[str, str]] = field(default_factory=set)
    unreported: deque[str] = field(default_factory=deque)
    identified: Sequence[Session] = ()
    finding: Finding = field(default_factory=Finding)
    host_addresses: frozenset[str] | None = None
    # When lockd began to ask. The run's job had stopped by then.
    opened_at: float = field(default_factory=time.monotonic)
    due_at: float = 0
    _delay_seconds: float = 0
    # The keys of the sessions that may have been the run's, in the last listing that was late enough to show
    # them all. It is unset until there is one.
    _suspects: set[tuple[str, str]] | None = None
    # All of those sessions are detached, so none could start anything more.
    _are_suspects_detached: bool = False

    def reopened(self, look: int) -> "Case":
        return Case(self.place, look, self.ended, self.unreported, self.identified)

    def note_trouble(self, trouble: Trouble) -> None:
        source = "the probe" if self.place.kind == PROBE else "the warehouse at"
        awaited = f"an answer from {source} {self.place.label} ({trouble})"
        self.finding = self.finding._replace(awaited=[awaited], has_trouble=True)
        self._back_off()

    def note_listing(self, inquiry: Inquiry, asked_at: float) -> None:
        """End what is the run's, and note what is to be waited for."""
        awaited, suspects, has_trouble = [], [], False
        for session in inquiry.survey.sessions:
            if (whose := self._owner(inquiry, session)) is Ownership.STRANGER:
                continue
            suspects.append(session)
            remark = self._remark(inquiry.run, whose)
            if whose is Ownership.RUN:
                try:
                    self._end(session)
                except Trouble as trouble:
                    remark, has_trouble = f" (lockd cannot end it: {trouble})", True
            awaited.append(f"{self._named(session)} to end{remark}")
        self.identified = inquiry.identified
        full_at = self.opened_at + self.place.pace.lag_seconds
        is_full = asked_at >= full_at
        if is_full:
            self._suspects = set(map(_key, suspects))
            self._are_suspects_detached = all(each.is_detached for each in suspects)
        self._back_off()
        if not (awaited or is_full):
            # Nothing could come of asking sooner.
            self.due_at = full_at
        self.finding = Finding(
            is_clear=is_full and not awaited,
            awaited=awaited,
            has_trouble=has_trouble,
            vouched=inquiry.own_servers,
            is_relayed=self.finding.is_relayed or inquiry.is_relayed(),
        )

    def _owner(self, inquiry: Inquiry, session: Session) -> Ownership:
        # A dying session can lose its marks. But a query's id may be its client's choice, and so be reused.
        if self.place.kind in DATABASES and _key(session) in self.ended:
            return Ownership.RUN
        whose = inquiry.owner(session)
        # Where a statement has no age, this is what shows that it began after the work had stopped.
        is_new = self._suspects is not None and _key(session) not in self._suspects
        if self.place.kind in DATABASES:
            is_too_late = is_new and session.work_age is None
        else:
            # A mutation can begin after the run has stopped, but only through a query of the run's.
            is_too_late = is_new and session.is_detached and self._are_suspects_detached
        return Ownership.STRANGER if whose is Ownership.UNSURE and is_too_late else whose

    def _end(self, session: Session) -> None:
        if _key(session) in self.ended:
            if self.place.kind not in DATABASES:
                # A query's cancellation can be lost in silence.
                self.place.end(session)
        elif self.place.end(session):
            self.ended.add(_key(session))
            self.unreported.append(f"Ended {self._named(session)}")
            self._delay_seconds = 0

    def _back_off(self) -> None:
        self._delay_seconds = self.place.pace.after(self._delay_seconds)
        self.due_at = time.monotonic() + self._delay_seconds

    def _remark(self, run: Run, whose: Ownership) -> str:
        if whose is Ownership.RUN or run.outcome is Outcome.COMPLETE or self.place.kind == PROBE:
            return ""
        return " (it may be another job's, so lockd leaves it alone)"

    def _named(self, session: Session) -> str:
        if self.place.kind == PROBE:
            return f"the work that the probe {self.place.label.removeprefix('probe:')} sees"
        what = "session" if self.place.kind in DATABASES else "query"
        login = f" of {session.login}" if session.login else ""
        return f"{what} {session.id}{login} on {self.place.label}"


def _key(session: Session) -> tuple[str, str]:
    return session.id, session.proof
