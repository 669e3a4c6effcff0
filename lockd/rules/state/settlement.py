"""What lockd has been told of a run's work, and how far its settling has got."""

from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from lockd.rules.state.signs import Sign

# In `Settlement.vouched`, this clears every server and all remote work.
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
    # When it was last seen open. A session on its port that began before then is this connection's, since two
    # cannot share a port.
    seen_at: datetime
    # A time on the lease clock. A session on its port that began after this is another connection's.
    reusable_after: float
    # When it was reported, on its supervisor's own clock.
    reported: float
    # Other work may use this connection too, so lockd never ends a session just for having its port.
    shared: bool = False
    supervisor: str = HOLDER
    # The address that the report came from. It is unset if the sender is an admin, who is believed.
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
    # When it last reported: on the lease clock, and on its own clock.
    heard: float
    reported: float = 0
    programs: Sequence[str] = ()
    # The signs of remote work in its last report, and every launcher and warehouse client that it has ever
    # seen.
    signs: Sequence[Sign] = ()

    @property
    def is_in_touch(self) -> bool:
        return self.oversight in (Oversight.WATCHING, Oversight.BLIND)


class Settlement(NamedTuple):
    """How far a run's settling has got."""

    # The run's description once it has ended.
    ending: str
    # When it began to settle: on the lease clock, and on the wall clock.
    began: float
    began_at: datetime
    # The prefix of each warehouse that has yet to be found clear, with what lockd last waited for there.
    warehouses: dict[str, str]
    # lockd was given a warehouse or a probe for one of the run's names.
    is_covered: bool
    # The servers for which a warehouse or an admin answers.
    vouched: Sequence[str] = ()
    # A warehouse has had a session with the run's name that came by way of some other server.
    is_relayed: bool = False
    # Numbers the rounds of asking the warehouses. It rises whenever they must be asked again, so that an
    # answer from an earlier round clears nothing.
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
    # Every probe has already said that the work is over, so this look asks only the warehouses.
    follows_probes: bool = False
    # The prefixes in `warehouses` whose --warehouse option was removed when lockd was restarted.
    dropped: Sequence[str] = ()
