"""Decides which of a warehouse's sessions belong to a settling run.

Ending somebody else's session is as bad as an overlap. So lockd ends a session only if it is sure that the
session belongs to the run. If it is unsure, it waits for the session to finish.

A session's *marks* are its application name and its client's port. A *relay* is a pooler or a proxy in front
of the warehouse, which can hide both.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

from lockd.rules.leases import supervisors
from lockd.rules.state import outstanding
from lockd.rules.state.database_sessions import Session, Survey
from lockd.rules.state.model import Expiry, Outcome, Run
from lockd.rules.state.places import DATABASES, PROBE
from lockd.rules.state.settlement import HOLDER, Connection, ConnectionState, Oversight, split_address
from lockd.rules.state.signs import SignKind
from lockd_shared.databases import MYSQL_PORTS, POOLER_PORTS

# The warehouse gives ages to the second at worst.
_AGE_ERROR_SECONDS = 1.0
# A connection can be this old before its holder has seen it and said so.
_UNSEEN_SECONDS = 3.0


class Setup(NamedTuple):
    """What lockd knows of a place before it asks."""

    kind: str = "postgresql"
    # The logins that the prefix's jobs use, folded. If none are given, any login may be theirs.
    logins: frozenset[str] = frozenset()
    # The address and port of each pooler or proxy in front of it.
    via: frozenset[tuple[str, int]] = frozenset()
    lag_seconds: float = 0
    # The addresses of lockd's own host, which is where a request over loopback comes from.
    own_addresses: frozenset[str] = frozenset()


class Ownership(IntEnum):
    STRANGER = 0
    UNSURE = 1
    RUN = 2


@dataclass
class Inquiry:
    """One run, compared with one listing of a warehouse's sessions.

    Read `clock` before the listing and `wall` after it. A delay can then only make lockd less sure.
    """

    run: Run
    survey: Survey
    # The addresses of the run's host. Loopback is among them only if that is lockd's own host.
    host_addresses: frozenset[str]
    clock: float
    wall: datetime
    setup: Setup = field(default_factory=Setup)
    # What `identified` was at earlier looks. Those sessions may have gone since.
    earlier: Sequence[Session] = ()

    def owner(self, session: Session) -> Ownership:
        if self.setup.kind == PROBE:
            return Ownership.UNSURE
        found = self._by_marks(session)
        if found is Ownership.STRANGER and self._may_be_unmarked(session):
            found = Ownership.UNSURE
        if self.run.outcome is Outcome.COMPLETE:
            # A statement that a successful run left is part of its work, so it is waited for and never ended.
            found = min(found, Ownership.UNSURE)
        # Its client has stopped, so an idle session of the run can write no more.
        return Ownership.STRANGER if found is Ownership.UNSURE and not session.is_busy else found

    @cached_property
    def own_servers(self) -> list[str]:
        """The run's servers that are this warehouse, or that lead to it. Its answer clears no others."""
        return list(dict.fromkeys([*self._direct_servers, *self._relays]))

    @cached_property
    def identified(self) -> list[Session]:
        """The sessions that account for one of the run's connections each, now or at an earlier look."""
        now = [
            each
            for each in self.survey.sessions
            if self._is_at_reported_port(each) or (each.is_busy and self._by_marks(each) is Ownership.RUN)
        ]
        return list({(each.id, each.proof): each for each in (*now, *self.earlier)}.values())

    def is_relayed(self) -> bool:
        """Return whether a session with the run's name can only have come through a relay that is unknown."""
        if self._relays or self.setup.kind not in DATABASES:
            return False
        seen = (*self.survey.sessions, *self.earlier)
        named = [each for each in seen if self.run.app_name in each.app_names and not each.is_detached]
        return not all(map(self._may_be_direct, named))

    def _by_marks(self, session: Session) -> Ownership:
        if self._has_other_login(session):
            return Ownership.STRANGER
        is_named = self.run.app_name in session.app_names
        if session.is_detached:
            # Only its transaction manager knows whether to commit it.
            return Ownership.UNSURE if is_named else Ownership.STRANGER
        if self.setup.kind not in DATABASES:
            return Ownership.RUN if is_named else Ownership.STRANGER
        ports = [each for each in self.run.connections if _has_port_of(each, session)]
        if session.app_names and not is_named:
            is_nested = any(self._may_be_nested(each, session) for each in ports)
            return Ownership.UNSURE if is_nested else Ownership.STRANGER
        matches = [self._by_address(each, session) for each in ports]
        if is_named:
            matches.append(self._by_name(session))
        elif (not (session.client_port and ports) and self._may_be_unreported(session)) or any(
            self._may_stand_for(each, session) for each in self._summaries
        ):
            matches.append(Ownership.UNSURE)
        return max(matches, default=Ownership.STRANGER)

    def _has_other_login(self, session: Session) -> bool:
        logins = self.setup.logins
        return bool(logins and session.login) and session.login.casefold() not in logins

    def _may_be_nested(self, connection: Connection, session: Session) -> bool:
        """Return whether a session with another run's name may still be this run's.

        A Python block's sessions can have the name of a run around it. A job's programs can start later runs,
        whose names their sessions then have.
        """
        if not session.client_port or self._by_address(connection, session) is Ownership.STRANGER:
            return False
        return connection.shared or max(session.app_names) > self.run.app_name

    def _may_be_unmarked(self, session: Session) -> bool:
        """Return whether it may be the run's, though it has neither its name nor its port."""
        if session.app_names or self._has_other_login(session) or not self._began_in_the_run(session):
            return False
        if self.setup.kind not in DATABASES:
            return self._may_have_left_queries
        if session.is_detached or self._has_work_anywhere:
            return True
        # NAT changes an address. A session that still has the run's host's would have its port too.
        is_over_tcp = session.client_port is not None
        may_be_translated = is_over_tcp and self._clients.isdisjoint(session.client_addresses)
        return may_be_translated and any(split_address(each.server)[1] for each in self._unfound)

    def _began_in_the_run(self, session: Session) -> bool:
        run = self.run
        assert run.settlement
        # A query has no session around it, so its own age is that of its work.
        least_age = (session.work_age or 0) if self.setup.kind in DATABASES else session.age_at_least
        if least_age > self._longest_life:
            return False
        if session.is_detached:
            # A statement that outlived the job may have prepared it at any time since.
            return True
        stopped = max(run.settlement.began, run.settlement.look_began)
        # What was sent at the last moment begins a little later.
        margin = _AGE_ERROR_SECONDS + self.setup.lag_seconds
        age = session.age_at_most if session.work_age is None else session.work_age
        return age >= self.clock - stopped - margin

    @cached_property
    def _may_have_left_queries(self) -> bool:
        """Whether the run may have left a query in this HTTP warehouse.

        No supervisor can count a client's queries, or see that one which the client polled for has ended.
        """
        assert self.run.settlement
        if self.run.outcome is not Outcome.COMPLETE or self.own_servers or self.run.settlement.follows_probes:
            return True
        return any(sign.is_cleared_by([self.setup.kind]) for sign in outstanding.remote_signs(self.run))

    @cached_property
    def _has_work_anywhere(self) -> bool:
        """Whether a session of the run's may show neither its name nor the address that it came from."""
        run = self.run
        if any(sign.kind in (SignKind.HIDDEN, SignKind.UNSTOPPED) for sign in outstanding.remote_signs(run)):
            return True
        is_relayed = self.is_relayed()
        for each in self._unfound:
            if each.server in self._relays or (is_relayed and each.server not in self._direct_servers):
                return True
        if any(run.app_name in each.app_names for each in self.identified):
            return False
        is_unwatched = not run.is_supervised_or_attended and all(
            each.id == HOLDER for each in run.supervisors
        )
        is_bare_plan = is_unwatched and not run.connections and self._holder is not Oversight.WATCHING
        return is_bare_plan or bool(self._relays and outstanding.is_cut_off(run))

    @cached_property
    def _unfound(self) -> list[Connection]:
        """The connections that may have a session here which lockd has not been able to pick out."""
        is_relayed = self.is_relayed()
        unmatched = [
            each
            for each in outstanding.unwatched_connections(self.run)
            if (is_relayed or each.server in self.own_servers)
            and not any(session.client_port and _has_port_of(each, session) for session in self.identified)
        ]
        found_by_name = sum(not self._is_at_reported_port(each) for each in self.identified)
        return unmatched if len(unmatched) > found_by_name else []

    def _is_at_reported_port(self, session: Session) -> bool:
        same_port = self._by_port.get(session.client_port, ())
        return bool(session.client_port) and any(_has_port_of(each, session) for each in same_port)

    @cached_property
    def _by_port(self) -> dict[int | None, list[Connection]]:
        """The run's connections straight to this warehouse, by the client's port."""
        found: dict[int | None, list[Connection]] = {}
        for each in self.run.connections:
            if each.server in self._direct_servers:
                found.setdefault(split_address(each.client)[1], []).append(each)
        return found

    @cached_property
    def _direct_servers(self) -> list[str]:
        return [server for server in outstanding.possible_servers(self.run) if self._is_this_server(server)]

    @cached_property
    def _relays(self) -> list[str]:
        return [server for server in outstanding.possible_servers(self.run) if self._is_relay(server)]

    def _is_relay(self, server: str) -> bool:
        if split_address(server) in self.setup.via:
            return True
        if self.setup.kind not in DATABASES:
            return False
        # The path of PgBouncer's Unix socket ends in its port.
        digits = server.rpartition(".s.PGSQL.")[2]
        port = int(digits) if digits.isdecimal() else split_address(server)[1]
        if port in POOLER_PORTS:
            # ProxySQL leads to no PostgreSQL, and PgBouncer to nothing else.
            return self.setup.kind == ("mysql" if port in MYSQL_PORTS else "postgresql")
        return server in (self.run.relays or ())

    def _may_be_direct(self, session: Session) -> bool:
        direct = [each for each in self.run.connections if each.server in self._direct_servers]
        if any(each.is_summary or _has_port_of(each, session) for each in direct):
            return True
        # It may be on a connection that was never reported, or is no longer.
        may_be_unlisted = outstanding.is_cut_off(self.run) or not direct
        is_near = not session.client_port or not self._clients.isdisjoint(session.client_addresses)
        return bool(self._direct_servers) and may_be_unlisted and is_near

    def _by_name(self, session: Session) -> Ownership:
        """Judge a session that has the run's application name.

        The name is not proof. PgBouncer leaves it in place for the session's next client, if that sets none.
        """
        settlement = self.run.settlement
        assert settlement
        if session.work_age is None:
            return Ownership.RUN
        if not session.is_busy:
            return Ownership.UNSURE if self._may_be_lent(session) else Ownership.RUN
        if session.work_age < self._since(settlement.began_at):
            return Ownership.UNSURE
        if self._summaries:
            # Nobody has counted the run's connections.
            return Ownership.RUN
        unclosed = [each for each in self.run.connections if each.state is not ConnectionState.CLOSED]
        orphans = list(filter(_is_orphan, unclosed))
        direct = [each for each in orphans if split_address(each.server)[1] in self.survey.ports]
        if session.client_port and any(each.client == f":{session.client_port}" for each in direct):
            # Its own client has gone, so no pooler stands in between.
            return Ownership.RUN
        live = len(unclosed) - len(orphans)
        named = sum(each.is_busy and self.run.app_name in each.app_names for each in self.survey.sessions)
        # An orphan is a socket that no process has any more. A holder finds those only once the job has
        # ended, so it has no more connections to report.
        if self._holder is Oversight.WATCHING or orphans:
            return Ownership.RUN if named <= live else Ownership.UNSURE
        return Ownership.RUN if named <= max(live, 1) or not self.run.connections else Ownership.UNSURE

    def _may_be_lent(self, session: Session) -> bool:
        """Return whether an idle session with the run's name may by now be a pooler's next client's."""
        assert self.run.started_at
        if any(_has_port_of(each, session) for each in self._by_port.get(session.client_port, ())):
            return False
        if any(address in session.client_addresses for address, _ in self.setup.via):
            return True
        if self._relays or set(outstanding.possible_servers(self.run)) - set(self._direct_servers):
            return True
        if session.age_at_least > self._since(self.run.started_at) + _AGE_ERROR_SECONDS:
            return True
        # A supervisor that can count connections would have listed one of the run's own.
        return self.run.is_supervised_or_attended and not (
            self._summaries or outstanding.is_cut_off(self.run)
        )

    def _by_address(self, connection: Connection, session: Session) -> Ownership:
        """Judge a session that has the port of one of the run's connections."""
        assert self.run.started_at
        # The lease clock never runs ahead of real time, whatever is done to the wall clock.
        if session.age_at_most < self.clock - connection.reusable_after:
            return Ownership.STRANGER
        began_in_time = session.age_at_least >= self._since(connection.seen_at) >= 0
        predates_run = session.age_at_least > self._since(self.run.started_at) + _AGE_ERROR_SECONDS
        # A host can use one port towards two servers at once.
        fits = (
            session.client_addresses
            and connection.server in self._direct_servers
            and began_in_time
            and not predates_run
        )
        if connection.state is ConnectionState.CLOSED:
            return Ownership.UNSURE if fits else Ownership.STRANGER
        if session.age_at_least > self._longest_life and not (session.client_port or connection.shared):
            return Ownership.STRANGER
        is_sure = fits and not connection.shared and self._is_from_its_reporter(connection, session)
        return Ownership.RUN if is_sure else Ownership.UNSURE

    def _is_from_its_reporter(self, connection: Connection, session: Session) -> bool:
        """Return whether the session comes from the host that reported the connection.

        A caller can report any host and any port, but cannot choose the address that its request came from.
        """
        if connection.reporter is None or connection.reporter in session.client_addresses:
            return True
        is_from_here = not self.setup.own_addresses.isdisjoint(session.client_addresses)
        return _is_loopback(connection.reporter) and is_from_here

    def _may_stand_for(self, summary: Connection, session: Session) -> bool:
        """Return whether the session may be one of the connections that a summary stands for."""
        if session.age_at_most < self.clock - summary.reusable_after:
            return False
        # A shared connection can be older than the run, but the run's statement cannot.
        age = (session.work_age or 0) if summary.shared else session.age_at_least
        if age > self._longest_life:
            return False
        address, port = split_address(summary.server)
        if session.client_port is None:
            return port is None
        if _is_loopback(address) and any(map(_is_loopback, session.client_addresses)):
            return True
        # A step may be on any host, and a name that leads only to loopback does not say where a host is.
        is_placed = split_address(summary.client)[0] or (
            summary.supervisor == HOLDER and not all(map(_is_loopback, self.host_addresses))
        )
        if not (is_placed and session.client_addresses):
            return True
        return not self._clients.isdisjoint(session.client_addresses)

    def _may_be_unreported(self, session: Session) -> bool:
        """Return whether the session may be a connection that the run made after its last report.

        Work that is cut off from lockd goes on until its deadline, and may connect again.
        """
        run = self.run
        assert run.settlement and run.heartbeat_at
        is_placed = bool(session.client_addresses) or session.client_port is None
        if is_placed and self._clients.isdisjoint(session.client_addresses) and not self._may_be_behind_nat:
            return False
        if session.age_at_least <= self._longest_life and any(
            session.age_at_most >= self.clock - step.heard - run.ttl_seconds
            for step in run.supervisors
            if step.id != HOLDER and step.oversight is Oversight.CUT_OFF
        ):
            return True
        if not run.is_supervised_or_attended or self._holder is not Oversight.CUT_OFF:
            return False
        silence = self._since(run.heartbeat_at)
        standstill = (
            self._since(run.settlement.began_at)
            if run.on_expiry is Expiry.HOLD
            else silence - run.ttl_seconds
        )
        return session.age_at_least <= silence + _UNSEEN_SECONDS and session.age_at_most >= standstill

    @cached_property
    def _may_be_behind_nat(self) -> bool:
        seen = (*self.survey.sessions, *self.earlier)
        is_over_tcp = any(split_address(server)[1] for server in self._direct_servers)
        return is_over_tcp and not any(map(self._is_at_reported_port, seen))

    def _is_this_server(self, server: str) -> bool:
        address, port = split_address(server)
        is_on_its_host = not self.host_addresses.isdisjoint(self.survey.addresses)
        if port is None:
            return is_on_its_host and bool(self.survey.socket and server.endswith(self.survey.socket))
        if port not in self.survey.ports:
            return False
        # Every host has a loopback of its own.
        if _is_loopback(address):
            return is_on_its_host
        return address in self.survey.addresses or (is_on_its_host and address in self._clients)

    @cached_property
    def _clients(self) -> frozenset[str]:
        """The addresses that the run's work is known to come from."""
        return self.host_addresses | {split_address(each.client)[0] for each in self.run.connections}

    @cached_property
    def _summaries(self) -> list[Connection]:
        return [
            each
            for each in self.run.connections
            if each.is_summary and each.state is not ConnectionState.CLOSED
        ]

    @cached_property
    def _holder(self) -> Oversight:
        holder = supervisors.find(self.run, HOLDER)
        assert holder
        return holder.oversight

    @cached_property
    def _longest_life(self) -> float:
        """The run's age in seconds, at most. Work that is older began before the run did."""
        assert self.run.started_at
        by_wall = self._since(self.run.started_at) + _AGE_ERROR_SECONDS
        # The lease clock misses outages, but never runs ahead. If it seems to, the wall clock has gone back.
        if self.run.started is not None and self.clock - self.run.started > by_wall:
            return math.inf
        return by_wall

    def _since(self, moment: datetime) -> float:
        return (self.wall - moment).total_seconds()


def _is_orphan(connection: Connection) -> bool:
    """Return whether only a socket with no process was seen, which may be another program's."""
    return not split_address(connection.client)[0] and split_address(connection.server)[1] is not None


def _has_port_of(connection: Connection, session: Session) -> bool:
    """Return whether both have the same client port. Over a Unix socket, both have none."""
    address, port = split_address(connection.client)
    is_same_kind = bool(port) == bool(split_address(connection.server)[1])
    is_same_host = address in session.client_addresses or not session.client_addresses
    return port == session.client_port and is_same_kind and is_same_host


def _is_loopback(address: str) -> bool:
    return address.startswith("127.") or address == "::1"
