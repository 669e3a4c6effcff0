"""What a request says about who sends it."""

import getpass
import os
import socket
import time
from collections.abc import Collection, Iterable
from functools import cache


def new_id() -> str:
    """Return a unique id. It starts with the time, so that the server's indexes grow at one end."""
    return f"{time.time_ns() // 1_000_000:012x}{os.urandom(10).hex()}"


def identity() -> dict[str, object]:
    return {"user": _user(), "host": socket.gethostname(), "pid": os.getpid()}


def as_text(value: object, most: int = 10_000) -> str:
    """Make free text fit to send. lockd cuts it shorter still, and marks the cut."""
    return str(value)[:most].encode(errors="replace").decode()


def require_known(options: Iterable[str], known: Collection[str]) -> None:
    """A misspelt keyword must not be ignored: `wirte=` would leave a table unguarded."""
    for option in options:
        if option not in known:
            raise TypeError(f"unexpected keyword argument {option!r}")


@cache
def _user() -> str:
    try:
        return as_text(getpass.getuser())
    except (KeyError, OSError):
        # A container often runs under a user id that has no name.
        return f"uid {os.getuid()}"
