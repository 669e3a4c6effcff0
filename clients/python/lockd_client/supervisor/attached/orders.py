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
    """A block has ended, and its process is about to. See its work out, and end its run."""

    endpoints: list[Endpoint]
    grant: bytes
    outcome: WorkOutcome
    parent: int
    connections: list[DatabaseConnection]
    # When each started, by its id.
    programs: dict[int, float]
    # Those of them that are surely the block's own, if it was to stop its programs.
    to_stop: list[int]
    is_cut_short: bool
    findings: Findings


class Sockets(NamedTuple):
    """Those of the process, which the supervisor process may not be allowed to see."""

    held: dict[int, SocketPlace]
    has_driver: bool
    # The kind and place of each sign of remote work that its code has shown.
    signs: frozenset[tuple[str, str]]


class SocketCopy(NamedTuple):
    """From the supervisor process, a request for one. Back to it, word that the descriptor follows."""

    inode: int
    place: SocketPlace


class StepEnd(NamedTuple):
    failure: str | None = None
    # It was skipped, or will go on later.
    is_unfinished: bool = False
    is_cut_short: bool = False
    # Not merely by its own code's time-out.
    is_interrupted: bool = False
    # The inodes of the sockets that it left in mid statement.
    abandoned: frozenset[int] = frozenset()
