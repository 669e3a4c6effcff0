"""Decides when to ask one place. Each question has a thread, so that a place which hangs delays no other."""

import logging
import math
import socket
import threading
import time
from collections.abc import Sequence

from lockd.engine.committer import wall_time
from lockd.rules.leases import settling
from lockd.rules.leases.session_owners import Inquiry, Setup
from lockd.rules.state import outstanding
from lockd.rules.state.database_sessions import Survey
from lockd.rules.state.model import Run
from lockd.rules.state.places import DATABASES, HTTP_WAREHOUSES, PROBE
from lockd.settling.addresses import LOOPBACK, addresses_of, addresses_of_client
from lockd.settling.cases import Case
from lockd.settling.kinds import WarehouseOption, listening_ports
from lockd.settling.place import Place, Trouble

log = logging.getLogger(__name__)

_CHECK_SECONDS = 60.0
# A little under the worker's longest wait, so that no round is skipped.
_WATCH_SECONDS = 0.9
PATIENCE_SECONDS = 60.0

_Open = Sequence[tuple[Run, Case]]


class Asker:
    def __init__(self, option: WarehouseOption, place: Place) -> None:
        self._option, self.place = option, place
        # By run id. A run that this place has nothing to say about has none.
        self.cases: dict[int, Case] = {}
        self._question: threading.Thread | None = None
        self._asked_at = self._checked_at = self._quiet_until = -math.inf
        self._trouble_delay_seconds, self._patience_seconds = 0.0, PATIENCE_SECONDS
        self._lacking: list[str] = []
        self._has_answered = False
        self._logged: str | None = None

    @property
    def due_at(self) -> float:
        """When it next has a question about a run, on the monotonic clock."""
        moments = (case.due_at for case in self.cases.values() if not case.finding.is_clear)
        return max(min(moments, default=math.inf), self._quiet_until)

    def tend(self, runs: Sequence[Run], clock: float) -> None:
        """Start a question if one is due. Read the lease clock before this."""
        self.cases = {
            run.id: self._case(run) for run in runs if settling.is_worth_asking(run, self.place.kind)
        }
        cases = [(run, self.cases[run.id]) for run in runs if run.id in self.cases]
        unclear = [(run, case) for run, case in cases if not case.finding.is_clear]
        now = time.monotonic()
        if self._question and self._question.is_alive():
            if now - self._asked_at < self._patience_seconds:
                return
            # Not every driver has a time-out, and a thread cannot be stopped, so it is left behind.
            self._question = None
            self._note_trouble(unclear, Trouble(f"none has come in {self._patience_seconds:.0f} seconds"))
            self._patience_seconds *= 2
        if now >= self.due_at or (now >= self._quiet_until and self._needs_upkeep(now)):
            self._asked_at = now
            # A daemon, since a frozen warehouse must not hold up a shutdown.
            self._question = threading.Thread(target=self._ask, args=(unclear, clock), daemon=True)
            self._question.start()

    def await_answer(self, until: float) -> None:
        if self._question:
            self._question.join(max(0, until - time.monotonic()))

    def _case(self, run: Run) -> Case:
        assert run.settlement
        look = run.settlement.look
        case = self.cases.get(run.id) or Case(self.place, look)
        return case if case.look == look else case.reopened(look)

    def _needs_upkeep(self, now: float) -> bool:
        is_watch_due = self.place.must_be_watched and now - self._asked_at >= _WATCH_SECONDS
        # The login is checked until it first works, so that a bad one is in the log before a run needs it.
        # More checks would keep a serverless database awake.
        return is_watch_due or (not self._has_answered and self._is_check_due(now))

    def _is_check_due(self, now: float) -> bool:
        # Any other place may charge for being woken.
        return self.place.kind in DATABASES and now - self._checked_at >= _CHECK_SECONDS

    def _ask(self, cases: _Open, clock: float) -> None:
        if self.place.kind != PROBE:
            self._list(cases, clock)
            return
        # A probe is asked about one run at a time, so that a missing answer about one run holds up no other.
        for run, case in cases:
            if case.due_at <= time.monotonic():
                self._list([(run, case)], clock)

    def _list(self, cases: _Open, clock: float) -> None:
        asked_at = time.monotonic()
        try:
            if self._is_check_due(asked_at):
                self._checked_at = asked_at
                self._lacking = self.place.check()
                self._has_answered = True
            if cases or self.place.must_be_watched:
                survey = self.place.survey([run for run, _ in cases])
                self._judge(cases, survey, clock, asked_at)
        except Trouble as trouble:
            if self._question is threading.current_thread():
                self._note_trouble(cases, trouble)
            return
        if self._question is not threading.current_thread():
            # Its answer came too late to be used, so the next question needs the longer patience.
            return
        self._trouble_delay_seconds, self._patience_seconds = 0, PATIENCE_SECONDS
        self._quiet_until = asked_at + self.place.pace.shortest_seconds
        self._log("; ".join(self._lacking))

    def _judge(self, cases: _Open, survey: Survey, clock: float, asked_at: float) -> None:
        if not cases or self._question is not threading.current_thread():
            return
        wall, setup = wall_time(), self._setup()
        # A name is looked up only where an address can matter.
        has_servers = any(outstanding.possible_servers(run) for run, _ in cases)
        if self.place.kind in HTTP_WAREHOUSES and has_servers:
            survey = self._placed(survey)
        for run, case in cases:
            if case.host_addresses is None and (has_servers or self.place.kind in DATABASES):
                case.host_addresses = addresses_of_client(run.host)
            host = case.host_addresses or frozenset()
            case.note_listing(Inquiry(run, survey, host, clock, wall, setup, case.identified), asked_at)

    def _setup(self) -> Setup:
        via = frozenset((each, port) for host, port in self._option.via for each in addresses_of(host))
        own = LOOPBACK | addresses_of(socket.gethostname()) if self.place.kind in DATABASES else LOOPBACK
        return Setup(self.place.kind, self._option.logins, via, self.place.pace.lag_seconds, own)

    def _placed(self, survey: Survey) -> Survey:
        """Add where this HTTP warehouse listens, since a supervisor may report connections to it."""
        url = self._option.url
        return survey._replace(addresses=addresses_of(url.host or ""), ports=listening_ports(url))

    def _note_trouble(self, cases: _Open, trouble: Trouble) -> None:
        self._log(f"cannot look for sessions, so runs that fail keep their names: {trouble}")
        for _, case in cases:
            case.note_trouble(trouble)
        if self.place.kind != PROBE:
            # A run that begins to settle is no reason to press a place that is throttling lockd.
            self._trouble_delay_seconds = self.place.pace.after(self._trouble_delay_seconds)
            self._quiet_until = time.monotonic() + self._trouble_delay_seconds

    def _log(self, trouble: str) -> None:
        if trouble != self._logged:
            self._logged = trouble
            where = f"the warehouse of {self._option.prefix or 'every name'} at {self.place.label}"
            log.log(logging.WARNING if trouble else logging.INFO, "%s: %s", where, trouble or "ready")
