"""What a process and its supervisor process say to each other."""

from typing import Any, NamedTuple

from lockd_client.core.findings import Findings
from lockd_client.core.holding import WorkOutcome
from lockd_client.link.endpoints import Endpoint
from lockd_client.supervisor.sockets.connections import DatabaseConnection
from lockd_client.supervisor.sockets.descriptors import SocketPlace


class StepOrders(NamedTuple):
    """Start this step, and look after me while I do it."""

    endpoints: list[Endpoint]
    # The fields that find the run.
    credentials: dict[str, Any]
    step: str
    # The run has no other step, so a failure of this one is the run's.
    is_whole_run: bool
    ignored_ports: list[int]


class Handover(NamedTuple):
    """A block has ended, and its process is exiting. Wait for the block's work, and then end its run."""

    endpoints: list[Endpoint]
    grant: bytes
    outcome: WorkOutcome
    parent: int
    connections: list[DatabaseConnection]
    # When each started, by its id.
    programs: dict[int, float]
    # The programs to stop. They are surely the block's own, and it was given `leftovers="stop"`.
    to_stop: list[int]
    is_cut_short: bool
    findings: Findings


class Sockets(NamedTuple):
    """The supervised process's sockets. The supervisor process may not be allowed to see them itself."""

    held: dict[int, SocketPlace]
    has_driver: bool
    # The kind and place of each sign of remote work that its code has shown.
    signs: frozenset[tuple[str, str]]


class SocketCopy(NamedTuple):
    """From the supervisor, this asks for a copy of a socket. Sent back, it says that the copy follows."""

    inode: int
    place: SocketPlace


class StepEnd(NamedTuple):
    failure: str | None = None
    # It was skipped, or will go on later.
    is_unfinished: bool = False
    is_cut_short: bool = False
    # It was cut short from outside, and not merely by a time-out in its own code.
    is_interrupted: bool = False
    # The inodes of the sockets that it left in mid statement.
    abandoned: frozenset[int] = frozenset()
