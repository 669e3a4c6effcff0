"""What lockd has been told of a run's work, and how far its settling has got."""

from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from lockd.rules.state.signs import Sign

# It stands for remote work too.
EVERY_SERVER = "*"
# The id of the supervisor that holds the run. Each try of a step has another.
HOLDER = ""


class ConnectionState(StrEnum):
    OPEN = "open"
    # Its supervisor has proof that no statement is running on it.
    CLOSED = "closed"
    # Its supervisor has lost sight of it, and the server's session may live.
    UNKNOWN = "unknown"


class Connection(NamedTuple):
    # ADDRESS:PORT. Over a Unix socket, the client is empty and the server is a path.
    client: str
    server: str
    state: ConnectionState
    # A session that began before this moment is this connection's, since two cannot share a port.
    seen_at: datetime
    # On the lease clock. One that began after this has only reused the port.
    reusable_after: float
    # When it was reported, on its supervisor's own clock.
    reported: float
    # Other work may use it too, so its port is no ground for ending a session.
    shared: bool = False
    supervisor: str = HOLDER
    # The address from which the report really came. Unset if its sender may be taken at its word.
    reporter: str | None = None

    @property
    def is_summary(self) -> bool:
        """It stands for any number of connections to its server, from ports that are not known."""
        return self.client.endswith(":0")


def split_address(address: str) -> tuple[str, int | None]:
    """Return the host and the port. The path of a Unix socket has no port."""
    host, _, port = address.rpartition(":")
    return (host.strip("[]"), int(port)) if port.isdecimal() else (address, None)


class Oversight(StrEnum):
    """What lockd can expect to hear from a supervisor."""

    WATCHING = "watching"
    # The run was ended by a request that said nothing of its work.
    BLIND = "blind"
    # It fell silent after its programs had ended.
    SILENT = "silent"
    # It fell silent while its work went on, and that may have connected to a database since.
    CUT_OFF = "cut_off"
    # Its step has ended.
    FINISHED = "finished"


class Supervisor(NamedTuple):
    id: str
    oversight: Oversight
    # Its last word, on the lease clock and on its own.
    heard: float
    reported: float = 0
    programs: Sequence[str] = ()
    # Those of its last report, and every launcher and client that it has seen.
    signs: Sequence[Sign] = ()

    @property
    def is_in_touch(self) -> bool:
        return self.oversight in (Oversight.WATCHING, Oversight.BLIND)


class Settlement(NamedTuple):
    # The run's description once it has ended.
    ending: str
    # On the lease clock, and on the wall clock.
    began: float
    began_at: datetime
    # The prefix of each warehouse that has yet to be found clear, with the last word from there.
    warehouses: dict[str, str]
    is_covered: bool
    # The servers for which a warehouse or an admin answers.
    vouched: Sequence[str] = ()
    # A warehouse has had a session with the run's name that came by way of some other server.
    is_relayed: bool = False
    # Rises whenever the warehouses must look again, so that an earlier look clears nothing.
    look: int = 0
    # People have been told that a success is being waited for.
    is_announced: bool = False
    # For a success that was reported late: when its job had ended.
    finished_at: datetime | None = None
    # The kinds of place that cover the run, and those that have found it clear at this look.
    places: Sequence[str] = ()
    cleared_by: Sequence[str] = ()
    # When `look` last rose, on the lease clock. The run's work may have gone on until then.
    look_began: float = 0
    # Every probe had said that the work was over before this look began, so it is for warehouses alone.
    follows_probes: bool = False
    # Those of `warehouses` that lockd has since been started without.
    dropped: Sequence[str] = ()
