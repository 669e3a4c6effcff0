"""Messages between the wrapper and its watchdog."""

import marshal
import os
import select
from contextlib import suppress
from typing import Any, NamedTuple


class Orders(NamedTuple):
    """How to look after a command."""

    # The fields of a Policy.
    policy: tuple[Any, ...]
    stop_signal: int
    # Those that do not count as an interruption.
    ok_signals: tuple[int, ...]
    ok_exits: tuple[int, ...]
    # lockd's own, and the user's choice.
    ignored_ports: list[int]
    database_ports: list[int]
    # The rest lets the watchdog tell lockd if the wrapper cannot. This is lockd's reply to the start.
    grant: bytes
    # For a run, the fields of a CommandLog.
    log: tuple[Any, ...] = ()
    # For a step, its name and the id of this try.
    step: str = ""
    step_id: str = ""
    # The step is among the processes of its own run, whose supervisor stops it and waits for what it leaves.
    is_inside_run: bool = False

    @property
    def programs(self) -> tuple[str, ...]:
        """What lockd is told is at work. A run's own command goes without saying."""
        return (f"step {self.step}",) if self.step and not self.is_inside_run else ()


class CommandExit(NamedTuple):
    """How a command, and all the processes that it started, ended."""

    # None if it never started.
    exit_code: int | None
    # lockctl cut it short.
    was_stopped: bool = False
    # The signals that were meant for it while it ran.
    signals: tuple[int, ...] = ()
    # On the clock since boot. None if that may have been past the deadline.
    ended_at: float | None = None
    # Its connections were followed to the end.
    is_watched: bool = False
    # The signal that killed an observed command. lockctl then dies of the same one.
    fatal_signal: int | None = None


def send(socket: int, *message: Any) -> None:
    body = marshal.dumps(message)
    unsent = len(body).to_bytes(4) + body
    with suppress(ConnectionError):
        while unsent:
            unsent = unsent[os.write(socket, unsent) :]


def has_room(socket: int) -> bool:
    poll = select.poll()
    poll.register(socket, select.POLLOUT)
    return bool(poll.poll(0))


class Inbox:
    """Messages from a socket. Half a message, from a sender frozen in the act, blocks nobody."""

    def __init__(self, socket: int) -> None:
        self._socket = socket
        self._buffer = b""

    def read(self) -> list[tuple[Any, ...]]:
        try:
            received = os.read(self._socket, 1 << 20)
        except ConnectionError:
            received = b""
        if not received:
            return [("gone",)]
        self._buffer += received
        messages = []
        while len(self._buffer) >= (end := 4 + int.from_bytes(self._buffer[:4])):
            messages.append(marshal.loads(self._buffer[4:end]))
            self._buffer = self._buffer[end:]
        return messages
