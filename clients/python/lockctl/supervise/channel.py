"""Messages between the wrapper and its watchdog."""

import marshal
import os
import select
from contextlib import suppress
from typing import Any, NamedTuple


class Orders(NamedTuple):
    """What the watchdog needs to know to supervise a command."""

    # The fields of a Policy.
    policy: tuple[Any, ...]
    stop_signal: int
    # The signals and exit codes that do not fail the run.
    ok_signals: tuple[int, ...]
    ok_exits: tuple[int, ...]
    # Connections to these are not waited for. They are lockd's own ports, and those of --ignore-port.
    ignored_ports: list[int]
    # The ports of lockd's warehouses.
    database_ports: list[int]
    # With the fields from here on, the watchdog can end the run or step if the wrapper cannot. This one is
    # lockd's reply to the request that started it.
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
        """The programs to report to lockd as outstanding. A run's own command needs no mention."""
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
    """Messages from a socket. Reading never blocks on half a message, which a frozen sender can leave."""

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
