"""What a warehouse lists when lockd asks it: its sessions, or its queries if it has no sessions."""

from typing import NamedTuple


class Session(NamedTuple):
    """A database session. In a warehouse that has no sessions, it stands for one query."""

    id: str
    # Something, such as its start time, that tells it from a later session with the same id.
    proof: str
    login: str
    # The application names of lockd's runs, such as `lockd-TOKEN`, that it is marked with.
    app_names: frozenset[str]
    # Each address that the client's host is known by. There are none where that is in doubt.
    client_addresses: frozenset[str]
    # It is None over a Unix socket, and 0 where the warehouse does not show it.
    client_port: int | None
    is_busy: bool
    # In seconds. They differ where the warehouse does not record when a session began.
    age_at_least: float
    age_at_most: float
    # The age of its current statement or transaction. A pooler can pass a session from one client to the
    # next, so its work may be much younger than it is.
    work_age: float | None = None
    # It outlives even a client that leaves in good order, as a prepared transaction does.
    is_detached: bool = False


class Survey(NamedTuple):
    """A warehouse's sessions at one moment."""

    sessions: list[Session]
    # Where the warehouse is known to listen.
    addresses: frozenset[str]
    ports: frozenset[int]
    # How the path of its Unix socket ends.
    socket: str | None = None
