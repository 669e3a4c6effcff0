"""A first command that works on this server, for this visitor."""

import ipaddress
import shlex
from contextlib import suppress
from typing import NamedTuple

from lockd.api.address import Address
from lockd.rules.access import Access
from lockd_shared import DEFAULT_ADDRESS

# A page never shows a key, and one that is typed at a prompt stays out of the shell's history.
_ASK_FOR_KEY = "printf 'API key: ' && read -rs LOCKD_API_KEY && export LOCKD_API_KEY &&\n"


class GrpcEndpoint(NamedTuple):
    """Where lockctl finds this server."""

    address: Address
    has_tls: bool


def command(endpoint: GrpcEndpoint, browsed_host: str, access: Access) -> str:
    address, has_tls = endpoint
    # A certificate is for the name that the browser used.
    by_name = has_tls or ipaddress.ip_address(address.ip).is_unspecified
    host = browsed_host if by_name else address.ip
    target = str(Address(host, address.port))
    words = [] if target == DEFAULT_ADDRESS else [f"LOCKD_ADDR={shlex.quote(target)}"]
    # lockctl uses TLS everywhere but on loopback, unless it is told otherwise.
    if has_tls == _is_loopback(host):
        words.append(f"LOCKD_TLS={has_tls:d}")
    name = shlex.quote(f"{access.prefixes[0] if access.prefixes else 'dw/'}nightly")
    command = " ".join([*words, f"lockctl run {name} -- sleep 20"])
    return _ASK_FOR_KEY + command if access.label else command


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"
