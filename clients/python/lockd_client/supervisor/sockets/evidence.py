"""Telling a database from any other server. Without evidence, a peer is not one."""

import os
import re
import sys
from collections.abc import Collection
from contextlib import suppress
from enum import Enum, auto

from lockd_client.supervisor.processes import tree
from lockd_client.supervisor.sockets.descriptors import open_files
from lockd_client.supervisor.sockets.kernel import Ends, Table, Tcp
from lockd_shared.databases import (
    DATABASE_CLIENTS,
    DATABASE_PORTS,
    MYSQL_PORTS,
    OTHER_PORTS,
    POOLER_PORTS,
    WEB_PORTS,
)
from lockd_shared.remote import WAREHOUSE_PROGRAMS

PYTHON_DRIVERS = frozenset(
    {
        *("psycopg", "psycopg2", "asyncpg", "pg8000", "redshift_connector", "vertica_python"),
        *("pymysql", "MySQLdb", "mysql", "mariadb", "aiomysql", "asyncmy"),
        *("oracledb", "cx_Oracle", "pyodbc", "pymssql", "pytds", "ibm_db", "teradatasql"),
    }
)
# In the names of a process's libraries and jars, or in its command line.
_DRIVER_FILES = re.compile(
    rb"libpq|libmariadb|libmysqlclient|libclntsh|lib[a-z]*odbc|libdb2|libsybdb|psycopg|asyncpg|pg8000|pymysql|oracledb"
    rb"|pymssql|jdbc|(postgresql|mysql-connector|mariadb-java-client)[^/\s\0]*\.jar"
)
_SOCKET_PATHS = re.compile(r"\.s\.PGSQL\.\d+$|(?i:mysql|maria|proxysql|oracle|cloudsql)")
_HOST_PLUMBING = re.compile(r"^/dev/log$|/run/(systemd|user)/|nscd|nslcd|dbus|winbind|/sss/|kcm")
# Where a thread sleeps while it waits for a socket.
_SOCKET_WAITS = re.compile(rb"poll|sk_wait_data|wait_woken|unix_stream")


class Peer(Enum):
    # It can be neither a database nor a warehouse.
    OTHER = auto()
    # No database, but it may be a warehouse that is reached over HTTP.
    WEB = auto()
    # A database that answers whatever its client says, short of a goodbye.
    ANSWERS_ALL = auto()
    # With these two, a healthy client may have the last word. MySQL does not answer the closing of a prepared
    # statement, and a peer that only a driver in the process speaks for may as well be a gRPC service.
    MYSQL = auto()
    PRESUMED = auto()

    @property
    def is_database(self) -> bool:
        return self not in (Peer.OTHER, Peer.WEB)


_SERVERS = {
    **dict.fromkeys(("postgres", "postmaster", "pgbouncer", "pgpool", "sqlservr"), Peer.ANSWERS_ALL),
    **dict.fromkeys(("mariadbd", "mysqld", "proxysql"), Peer.MYSQL),
}
_RELAYS = ("pgbouncer", "pgpool", "proxysql", "haproxy")


class Evidence:
    def __init__(self, database_ports: Collection[int] = (), ignored_ports: Collection[int] = ()) -> None:
        typed = map(int, re.findall(r"\d+", os.environ.get("LOCKD_DATABASE_PORTS", "")))
        # Those of lockd's warehouses, and the user's.
        self.database_ports = {*database_ports, *typed}
        # lockd's own, and the user's.
        self.ignored_ports = set(ignored_ports)
        # Processes that have told us that they have a database driver, since we may not look into them.
        self.with_driver: set[int] = set()
        # By the inode of the listener.
        self._local_servers: dict[int, str] = {}

    def peer(self, ends: Ends, table: Table, pid: int | None = None) -> Peer:
        """`pid` is the process that has the connection, if any has."""
        port = ends[1][1]
        if port in self.ignored_ports or ends[0][1] in table.listeners:
            return Peer.OTHER
        if pid and is_client(pid):
            return Peer.ANSWERS_ALL
        if port in self.database_ports or port in DATABASE_PORTS:
            return Peer.MYSQL if port in MYSQL_PORTS else Peer.ANSWERS_ALL
        if port in OTHER_PORTS or port in WEB_PORTS:
            return Peer.WEB if port in WEB_PORTS else Peer.OTHER
        if pid and tree.name(pid) in WAREHOUSE_PROGRAMS:
            # clickhouse-client is linked with other databases' drivers.
            return Peer.WEB
        if local := _SERVERS.get(self._local_server(ends, table)):
            return local
        has_driver = pid is not None and (pid in self.with_driver or _has_driver(pid))
        return Peer.PRESUMED if has_driver else Peer.WEB

    def is_relay(self, ends: Ends, table: Table) -> bool:
        return ends[1][1] in POOLER_PORTS or self._local_server(ends, table) in _RELAYS

    def _local_server(self, ends: Ends, table: Table) -> str:
        """Return the name of the program at its far end, if that is a known one on this host."""
        for listener in local_listeners(ends, table):
            if listener.inode not in self._local_servers:
                names = ((pid, tree.name(pid)) for pid in _all_pids())
                found = (
                    name for pid, name in names if name in (*_SERVERS, *_RELAYS) and _listens(pid, listener)
                )
                self._local_servers[listener.inode] = next(found, "")
            if name := self._local_servers[listener.inode]:
                return name
        return ""


def local_listeners(ends: Ends, table: Table) -> list[Tcp]:
    """Return the sockets that listen at its far end, if that is on this host."""
    (here, _), (there, port) = ends
    return table.listeners.get(port, []) if here == there or there.startswith("127.") else []


def is_database_path(path: str, pid: int | None = None) -> bool:
    if _SOCKET_PATHS.search(path):
        return True
    return bool(path and pid and is_client(pid) and not _HOST_PLUMBING.search(path))


def is_pooler_path(path: str) -> bool:
    """PostgreSQL keeps a lock file beside its socket. A pooler that borrows the socket's name does not."""
    if ".s.PGSQL." in path and path.startswith("/"):
        return not os.path.exists(f"{path}.lock")
    return "proxysql" in path or path.endswith(tuple(f".{port}" for port in POOLER_PORTS))


def is_client(pid: int) -> bool:
    """Return whether it is a program such as psql, whose only sockets are to its database."""
    return tree.name(pid) in DATABASE_CLIENTS


def waits_for_socket(pid: int) -> bool:
    """For a program such as psql, this means that a statement is running, even if a notice has come since."""
    return bool(_SOCKET_WAITS.search(tree.read(pid, "wchan"))) and not _reads_a_terminal(pid)


def has_python_driver() -> bool:
    return not PYTHON_DRIVERS.isdisjoint(sys.modules.copy())


def _reads_a_terminal(pid: int) -> bool:
    """Waiting for a person to type looks the same."""
    with suppress(OSError):
        return os.readlink(f"/proc/{pid}/fd/0").startswith(("/dev/pts/", "/dev/tty"))
    return False


def _has_driver(pid: int) -> bool:
    if pid == os.getpid():
        return has_python_driver()
    if _DRIVER_FILES.search(tree.read(pid, "cmdline") + tree.read(pid, "maps")):
        return True
    with suppress(PermissionError):
        return any(
            target.endswith(".jar") and _DRIVER_FILES.search(os.fsencode(target))
            for _, target in open_files(pid)
        )
    return False


def _listens(pid: int, listener: Tcp) -> bool:
    try:
        return any(target == f"socket:[{listener.inode}]" for _, target in open_files(pid))
    except PermissionError:
        owner = re.search(rb"Uid:\s*(\d+)", tree.read(pid, "status"))
        return owner is not None and int(owner[1]) == listener.uid


def _all_pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdecimal()]
