"""The client's side of the stand-in warehouse."""

import json
import os
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

Execute = Callable[..., list[Any]]


def address() -> str:
    # TMPDIR is one of the few variables that lockd passes on to a probe.
    return f"{os.environ['TMPDIR']}/warehouse"


@contextmanager
def connect(name: str) -> Iterator[Execute]:
    """Open a session with this name. Yield a function that runs a statement, and returns its rows."""
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile() as answers:

        def ask(*request: object) -> list[Any]:
            connection.sendall(json.dumps(request).encode() + b"\n")
            return json.loads(answers.readline())

        def execute(statement: str, *parameters: object) -> list[Any]:
            return ask(statement, parameters)

        connection.connect(address())
        ask(name, os.getpid())
        yield execute
