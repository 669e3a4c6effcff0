"""What a warehouse lists when lockd asks it: its sessions, or its queries if it has no sessions."""

from typing import NamedTuple


class Session(NamedTuple):
    id: str
    # Tells it from a later session with the same id.
    proof: str
    login: str
    # Those of lockd's runs only.
    app_names: frozenset[str]
    # Each address that the client's host is known by. There are none where that is in doubt.
    client_addresses: frozenset[str]
    # There is none over a Unix socket. It is 0 where the warehouse does not show it.
    client_port: int | None
    is_busy: bool
    # In seconds. They differ where the warehouse does not record when a session began.
    age_at_least: float
    age_at_most: float
    # That of its statement or transaction, where a name can pass from one client to the next.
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
