"""What lockctl.sh is told to look for, and what it has seen, as the connections of its run."""

import ipaddress
from collections.abc import Iterable, Sequence

from lockd.rules import bounds
from lockd.rules.errors import Invalid
from lockd_shared.databases import DATABASE_CLIENTS, DATABASE_PORTS


def terms(warehouse_ports: Iterable[int]) -> dict[str, str]:
    return {
        "database_ports": " ".join(map(str, sorted({*DATABASE_PORTS, *warehouse_ports}))),
        "database_clients": " ".join(DATABASE_CLIENTS),
    }


def connections(notes: Sequence[str]) -> list[dict[str, object]]:
    """The script sees only some connections, so each note stands for all of the job's to that server."""
    bounds.require_between("the number of databases", len(notes), 0, bounds.CONNECTIONS)
    # A note that a client such as psql ran matters only if no note names a server.
    telling = [note for note in notes if not note.startswith("client ")] or notes
    return [
        {"client": client, "server": server, "state": "unknown", "shared": True}
        for client, server in map(_ends, telling)
    ]


def _ends(note: str) -> tuple[str, str]:
    kind, _, place = note.partition(" ")
    if kind == "unix":
        return ":0", place
    if kind != "tcp":
        return ":0", f"the database of {place}"
    try:
        client, server, port = place.replace(":", " ").split()
        return f"{_address(client)}:0", f"{_address(server)}:{int(port, 16)}"
    except ValueError:
        raise Invalid("a database's addresses must be as in /proc/net/tcp") from None


def _address(hexadecimal: str) -> str:
    """Linux prints an address in words of four bytes, each in the order of a little-endian machine."""
    printed = bytes.fromhex(hexadecimal)
    words = (printed[start : start + 4][::-1] for start in range(0, len(printed), 4))
    address = ipaddress.ip_address(b"".join(words))
    return str(getattr(address, "ipv4_mapped", None) or address)
