"""Where lockd is, and how to talk to it."""

import ipaddress
import os
import re
from pathlib import Path
from typing import NamedTuple

from lockd_client.errors import InvalidInput
from lockd_shared import DEFAULT_ADDRESS

_SWITCH = {
    "1": True,
    "true": True,
    "yes": True,
    "on": True,
    "0": False,
    "false": False,
    "no": False,
    "off": False,
}


class Endpoint(NamedTuple):
    host: str
    port: int
    tls: bool
    ca_file: str | None
    api_key: str | None

    def __repr__(self) -> str:
        # Without the key, which must reach no log or traceback.
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def resolve(
    address: str | None, api_key: str | None, tls: bool | None, ca_file: str | None
) -> list[Endpoint]:
    """Fill in what is not given from the environment."""
    typed = address or _variable("LOCKD_ADDR") or DEFAULT_ADDRESS
    found = [
        re.fullmatch(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]+)):(\d{1,5})", each.strip())
        for each in typed.split(",")
        if each.strip()
    ]
    if not found or not all(found):
        raise InvalidInput(f"lockd's address must be HOST:PORT, or several with commas, not {typed!r}")
    ca_file = ca_file or _variable("LOCKD_CA_FILE")
    if ca_file and not Path(ca_file).is_file():
        raise InvalidInput(f"there is no certificate file {ca_file}")
    if tls is None:
        tls = switch("LOCKD_TLS")
    api_key = _api_key(api_key)
    hosts = [(match[1] or match[2], int(match[3])) for match in found if match]
    if not all(0 < port < 2**16 for _, port in hosts):
        raise InvalidInput(f"the port in lockd's address {typed!r} must be from 1 to 65535")
    # A key never crosses a network in the clear unless the caller says so.
    return [
        Endpoint(
            host, port, (bool(ca_file) or not _is_loopback(host)) if tls is None else tls, ca_file, api_key
        )
        for host, port in hosts
    ]


def switch(name: str) -> bool | None:
    if (typed := _variable(name)) and typed.lower() not in _SWITCH:
        raise InvalidInput(f"{name} must be 1 or 0")
    return _SWITCH[typed.lower()] if typed else None


def _variable(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None


def _api_key(given: str | None) -> str | None:
    key = given or _variable("LOCKD_API_KEY")
    if key is None and (path := _variable("LOCKD_API_KEY_FILE")):
        try:
            key = Path(path).read_text(encoding="utf-8-sig", errors="replace")
        except OSError as error:
            raise InvalidInput(
                f"cannot read the file that LOCKD_API_KEY_FILE names: {error.strerror}"
            ) from None
    if key is not None and not re.fullmatch(r"[!-~]+", key.strip()):
        raise InvalidInput("the API key must be the one line that `lockd keys add` printed")
    return key and key.strip()


def _is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
