"""Which of a warehouse's sessions are a settling run's, and what lockd has done about them.

Ending a stranger's session is as bad as an overlap. So one that may be the run's is only waited for.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import IntEnum
from typing import NamedTuple

from lockd.rules.leases import transitions
from lockd.rules.state.ledger import Ledger
from lockd.rules.state.model import Expiry, Run
from lockd.rules.state.settlement import EVERY_SERVER, Connection, ConnectionState, Holder
from lockd.rules.state.sparse import revised
from lockd.rules.state.transaction import Command, Needs, Transaction
from lockd.rules.text import notes

# The warehouse gives ages to the second at worst.
_AGE_ERROR_SECONDS = 1.0
# A connection can be this old before its holder has seen it and said so.
_UNSEEN_SECONDS = 3.0


class Session(NamedTuple):
    id: str
    # Tells it from a later session with the same id.
    proof: str
    login: str
    # Those of lockd's runs only.
    app_names: frozenset[str]
    # Each address that the client's host is known by. There is no port over a Unix socket.
    client_addresses: frozenset[str]
    client_port: int | None
    is_busy: bool
    # In seconds. They differ where the warehouse does not record when a session began.
    age_at_least: float
    age_at_most: float
    # That of its statement or transaction, where a name can pass from one client to the next.
    work_age: float | None = None


class Survey(NamedTuple):
    """A warehouse's sessions at one moment."""

    sessions: list[Session]
    # Where the warehouse is known to listen.
    addresses: frozenset[str]
    ports: frozenset[int]


class Owner(IntEnum):
    STRANGER = 0
    UNSURE = 1
    RUN = 2


@dataclass
class Inquiry:
    """Read the lease clock before the survey and the wall clock after it, so that a delay only adds doubt."""

    run: Run
    survey: Survey
    # Those that the name of the run's host resolves to.
    host_addresses: frozenset[str]
    clock: float
    wall: datetime

    def owner(self, session: Session) -> Owner:
        matches = [
            self._by_address(each, session) for each in self.run.connections if _has_port_of(each, session)
        ]
        if self.run.app_name in session.app_names:
            matches.append(self._by_name(session))
        elif not (session.client_port and matches) and self._may_be_unreported(session):
            matches.append(Owner.UNSURE)
        found = max(matches, default=Owner.STRANGER)
        # Its client has stopped, so an idle session of the run can write no more.
        return Owner.STRANGER if found is Owner.UNSURE and not session.is_busy else found

    def vouches_for(self) -> list[str]:
        """Return the servers whose connections this warehouse would show, or has shown by name."""
        if any(self.run.app_name in session.app_names for session in self.survey.sessions):
            return [EVERY_SERVER]
        return [each.server for each in self.run.connections if self._is_this_server(each)]

    def _by_name(self, session: Session) -> Owner:
        """PgBouncer leaves a session's name in place for its next client, if that one sets none."""
        settlement = self.run.settlement
        assert settlement
        if session.work_age is None or not session.is_busy:
            return Owner.RUN
        if session.work_age < self._since(settlement.began_at):
            return Owner.UNSURE
        unclosed = [each for each in self.run.connections if each.state is not ConnectionState.CLOSED]
        orphans = list(filter(_is_orphan, unclosed))
        direct = [each for each in orphans if split_address(each.server)[1] in self.survey.ports]
        if session.client_port and any(each.client == f":{session.client_port}" for each in direct):
            # Its own client has gone, so no pooler stands in between.
            return Owner.RUN
        live = len(unclosed) - len(orphans)
        named = sum(each.is_busy and self.run.app_name in each.app_names for each in self.survey.sessions)
        # A holder finds orphans only once the job has ended, so it has reported all that it will.
        if settlement.holder is Holder.WATCHING or orphans:
            return Owner.RUN if named <= live else Owner.UNSURE
        return Owner.RUN if named <= max(live, 1) or not self.run.connections else Owner.UNSURE

    def _by_address(self, connection: Connection, session: Session) -> Owner:
        assert self.run.started_at
        # The lease clock never runs ahead of real time, whatever is done to the wall clock.
        if session.age_at_most < self.clock - connection.reusable_after:
            return Owner.STRANGER
        began_in_time = session.age_at_least >= self._since(connection.seen_at) >= 0
        predates_run = session.age_at_least > self._since(self.run.started_at) + _AGE_ERROR_SECONDS
        # A host can use one port towards two servers at once.
        fits = (
            session.client_addresses
            and self._is_this_server(connection)
            and began_in_time
            and not predates_run
        )
        if connection.state is ConnectionState.CLOSED:
            return Owner.UNSURE if fits else Owner.STRANGER
        if predates_run and not session.client_port:
            return Owner.STRANGER
        return Owner.RUN if fits else Owner.UNSURE

    def _may_be_unreported(self, session: Session) -> bool:
        """A job that is cut off from lockd works on until its deadline, and may connect again."""
        run = self.run
        assert run.settlement and run.heartbeat_at
        if not run.is_minded or run.settlement.holder is not Holder.SILENT or session.app_names:
            return False
        clients = {split_address(each.client)[0] for each in run.connections} | self.host_addresses
        silence = self._since(run.heartbeat_at)
        standstill = (
            self._since(run.settlement.began_at)
            if run.on_expiry is Expiry.HOLD
            else silence - run.ttl_seconds
        )
        is_in_time = session.age_at_least <= silence + _UNSEEN_SECONDS and session.age_at_most >= standstill
        return is_in_time and not clients.isdisjoint(session.client_addresses)

    def _is_this_server(self, connection: Connection) -> bool:
        address, port = split_address(connection.server)
        is_on_its_host = (
            address == split_address(connection.client)[0] and self.host_addresses & self.survey.addresses
        )
        return port in self.survey.ports and bool(address in self.survey.addresses or is_on_its_host)

    def _since(self, moment: datetime) -> float:
        return (self.wall - moment).total_seconds()


def split_address(address: str) -> tuple[str, int | None]:
    host, _, port = address.rpartition(":")
    return (host.strip("[]"), int(port)) if port.isdecimal() else (address, None)


def _is_orphan(connection: Connection) -> bool:
    """Its holder saw only the TCP socket that it left behind, so it may be another program's."""
    return not split_address(connection.client)[0] and split_address(connection.server)[1] is not None


def _has_port_of(connection: Connection, session: Session) -> bool:
    """Over a Unix socket neither has one."""
    address, port = split_address(connection.client)
    is_same_kind = bool(port) == bool(split_address(connection.server)[1])
    is_same_host = address in session.client_addresses or not session.client_addresses
    return port == session.client_port and is_same_kind and is_same_host


@dataclass(kw_only=True)
class ReportSessions(Command[None]):
    """What the warehouses of one prefix hold of a settling run."""

    run_id: int
    prefix: str
    # A line for each session that lockd has just ended.
    ended: Sequence[str] = ()
    # What is still awaited there. Nothing means that the warehouses are clear.
    awaited: str | None = None
    needs_attention: bool = False
    vouched: Sequence[str] = ()

    def declare(self, needs: Needs, ledger: Ledger) -> None:
        pass

    def apply(self, tx: Transaction) -> None:
        run = tx.ledger.runs.get(self.run_id)
        if run is None or run.settlement is None or self.prefix not in run.settlement.warehouses:
            return
        for line in self.ended:
            tx.put(run, "session_ended", notes.note(line))
        warehouses = {**run.settlement.warehouses, self.prefix: notes.note(self.awaited or "")}
        if self.awaited is None:
            del warehouses[self.prefix]
        settlement = run.settlement._replace(
            warehouses=warehouses, vouched=sorted({*run.settlement.vouched, *self.vouched})
        )
        transitions.go_on_settling(tx, revised(run, settlement=settlement), self.needs_attention)
