"""What the SQL databases have in common: a login with which lockd sees and ends sessions."""

import re
import socket
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, ClassVar, NamedTuple

from sqlalchemy import URL, Connection, text
from sqlalchemy.exc import DBAPIError

from lockd.rules.errors import Invalid
from lockd.rules.state.database_sessions import Session, Survey
from lockd.rules.state.model import Run
from lockd.rules.state.settlement import split_address
from lockd.settling.addresses import LOOPBACK, addresses_of, without_loopback
from lockd.settling.local_time import LocalClock
from lockd.settling.place import RUN_NAME, Place, QuestionPace, Trouble
from lockd.store import database, postgresql
from lockd.warehouse import connecting

# PgBouncer can add the client's address.
_APP_NAME = re.compile(rf"^{RUN_NAME}(?=$| - )")
_TIMEOUTS = {"psycopg": postgresql.CONNECTION, "pymysql": {"connect_timeout": "2", "read_timeout": "10"}}

# In seconds, at least and at most.
Age = tuple[float, float]


class Blind(Exception):
    """The login cannot see other users' sessions, so it would find nothing and report all clear."""

    def __init__(self, grants: Iterable[str]) -> None:
        super().__init__(f"it cannot see other users' sessions until you run: {' '.join(grants)}")


class SessionRow(NamedTuple):
    id: Any
    proof: str
    login: str
    app_name: str | None
    # HOST:PORT, with no port for a local session, and port 0 where it is not shown.
    client: str
    is_busy: Any
    # Whatever the database records of when the session began. `ages` reads it.
    began: Any
    # In seconds, that of its statement or transaction.
    work_age: Any


class SqlDatabase(Place):
    pace = QuestionPace(0.1, 1.0)
    default_port: ClassVar[int]
    # Its columns are those of SessionRow.
    listing: ClassVar[str]
    # The server's own address and port, and how the path of its Unix socket ends. Any may be null.
    place: ClassVar[str]
    # The listing has whatever the client calls its host, and not where the connection came from.
    clients_name_their_hosts: ClassVar[bool] = False

    def __init__(self, url: URL) -> None:
        self._hosts = str(url.host or url.query.get("host", "localhost")).split(",")
        ports = str(url.port or url.query.get("port", self.default_port)).split(",")
        self.ports = frozenset(int(port) if port.isdecimal() else self.default_port for port in ports)
        self.label = f"{','.join(self._hosts)}:{','.join(map(str, sorted(self.ports)))}"
        timeouts = _TIMEOUTS.get(url.drivername.partition("+")[2], {})
        try:
            engine = connecting.open_engine(url.set(query={**timeouts, **url.query}))
        except (TypeError, ValueError) as error:
            raise Invalid(f"{url.drivername} cannot use this --warehouse URL: {error}") from None
        self._engine = engine.execution_options(isolation_level="AUTOCOMMIT")

    @abstractmethod
    def lacking_grants(self, connection: Connection) -> list[str]:
        """Raise Blind, or return the statements that would grant what else the login lacks."""

    @abstractmethod
    def ages(self, connection: Connection, rows: Sequence[SessionRow]) -> list[Age]:
        """Return the age of each session that was just listed."""

    @abstractmethod
    def end_session(self, connection: Connection, session: Session) -> bool:
        """Return whether it was still there to be ended."""

    def list_sessions(self, connection: Connection) -> list[SessionRow]:
        return [SessionRow(*row) for row in connection.execute(text(self.listing))]

    def marks(self, connection: Connection, app_names: Collection[str]) -> Iterable[tuple[Any, str]]:
        """Return the ids and application names of sessions that are marked in some other way."""
        return ()

    def prepared_transactions(self, connection: Connection) -> list[Session]:
        """Return those that have outlived their sessions, and can still be committed."""
        return []

    def check(self) -> list[str]:
        with self._connected() as connection:
            return self.lacking_grants(connection)

    def survey(self, runs: Sequence[Run]) -> Survey:
        """List the sessions that are busy, or have a run's name or one of these runs' ports."""
        app_names = [run.app_name for run in runs]
        with self._connected() as connection:
            # A grant can be revoked at any time, and the listing would then be short with no error.
            self.lacking_grants(connection)
            rows = self.list_sessions(connection)
            ages = self.ages(connection, rows)
            # After the sessions, so that one which prepares and leaves meanwhile is in one list or the other.
            prepared = self.prepared_transactions(connection)
            if not app_names:
                return Survey([], frozenset(), frozenset())
            marks = [*self.marks(connection, app_names), *((row.id, row.app_name) for row in rows)]
            own_address, own_port, own_socket = connection.execute(text(self.place)).one()
        names: dict[object, set[str]] = defaultdict(set)
        for session_id, marked in marks:
            names[session_id].update(_APP_NAME.findall(marked or ""))
        reported = _reported_clients(runs)
        resolve = cache(addresses_of)
        sessions = []
        for row, age in zip(rows, ages, strict=True):
            host, port = split_address(row.client)
            if row.is_busy or names[row.id] or port in reported:
                who = (str(row.id), row.proof, row.login, frozenset(names[row.id]))
                origin = self._origin(host, reported.get(port, set()), resolve) if port else frozenset()
                work_age = None if row.work_age is None else float(row.work_age)
                sessions.append(Session(*who, origin, port, bool(row.is_busy), *age, work_age))
        addresses = self._addresses(own_address, resolve)
        return Survey([*sessions, *prepared], addresses, self.ports | {int(own_port or 0)}, own_socket)

    def end(self, session: Session) -> bool:
        with self._connected() as connection:
            return self.end_session(connection, session)

    def _origin(
        self, host: str, reported: Collection[str], resolve: Callable[[str], frozenset[str]]
    ) -> frozenset[str]:
        """Return a client's addresses, or none if in doubt. A wrong one would pass for a stranger's."""
        if not reported:
            return frozenset() if self.clients_name_their_hosts else resolve(host)
        found = resolve(host)
        # A name may lead elsewhere from lockd's host than it does from the database's.
        is_only_a_name = self.clients_name_their_hosts or host not in found
        return frozenset() if is_only_a_name and found.isdisjoint(reported) else found

    def _addresses(self, own_address: str | None, resolve: Callable[[str], frozenset[str]]) -> frozenset[str]:
        """Loopback is among them only if the warehouse is on lockd's own host."""
        dialled = frozenset[str]().union(*map(resolve, self._hosts))
        if any(host.startswith("/") for host in self._hosts) or dialled != without_loopback(dialled):
            dialled |= LOOPBACK | resolve(socket.gethostname())
        return dialled | without_loopback(resolve(own_address)) if own_address else dialled

    @contextmanager
    def _connected(self) -> Iterator[Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except (DBAPIError, Blind) as error:
            # A session keeps the privileges that it had at its start.
            self._engine.dispose()
            raise Trouble(database.explain(error) if isinstance(error, DBAPIError) else str(error)) from None


class LocalTimeDatabase(SqlDatabase):
    """It records when a session began in its host's local time."""

    # The time now, locally and in UTC.
    clock: ClassVar[str]

    def ages(self, connection: Connection, rows: Sequence[SessionRow]) -> list[Age]:
        clock = LocalClock(*connection.execute(text(self.clock)).one())
        ages = [clock.age_of(row.began) for row in rows]
        # Both times may have been cut to the second.
        return [(at_least, at_most + 1) for at_least, at_most in ages]


def prepared_transaction(name: str, login: str, age: Age) -> Session:
    names = frozenset(re.findall(rf"(?<![\w-]){RUN_NAME}(?![^\W_])", name))
    who = (f"{name!r} (a prepared transaction)", "", login, names)
    return Session(*who, frozenset(), None, True, *age, work_age=age[0], is_detached=True)


def _reported_clients(runs: Iterable[Run]) -> dict[int | None, set[str]]:
    """Return the addresses from which the runs have used each port."""
    reported: dict[int | None, set[str]] = defaultdict(set)
    for run in runs:
        for connection in run.connections:
            address, port = split_address(connection.client)
            reported[port].add(address)
    return reported
