"""Calls from inside a run, sent on by its `lockctl run`, which is already connected to lockd.

Loading gRPC would be a third of a step's time. The wrapper only carries bytes, and only for a caller with its
own address and key, so it decides nothing and lends no rights. If it does not answer, for whatever reason,
the caller sends the same request itself, which lockd takes for a retry.
"""

import marshal
import os
import socket
import struct
import sys
import threading
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING

from lockctl.output import say
from lockd_client.core.effects import Send
from lockd_client.core.holding import LONG_PATIENCE_SECONDS
from lockd_client.core.retries import TIMED_OUT, UNAVAILABLE
from lockd_client.link import threads
from lockd_client.link.driver import Driver
from lockd_client.supervisor.processes import tree
from lockd_proto.lockd_pb2 import Result

if TYPE_CHECKING:
    from lockd_client.link.transport import Transport

_READY = b"1"
# A wrapper that takes longer than this over its own part is frozen.
_PATIENCE_SECONDS = 1
# Longer than a change of replica takes, and well short of the time after which a call would give up.
_OUTAGE_SECONDS = 5
# The job must not use up the descriptors and threads that keep its lease.
_MOST_AT_ONCE = 16
_NO_ANSWER = (OSError, EOFError, ValueError, TypeError)


def offer(transport: "Transport", token: int) -> None:
    """In the wrapper: forward the calls of this run's job, for as long as this process lives."""
    if sys.platform == "linux":
        with suppress(OSError):
            listener = socket.create_server(_address(token), family=socket.AF_UNIX)
            threads.start(partial(_accept, listener, transport))


def _accept(listener: socket.socket, transport: "Transport") -> None:
    room = threading.Semaphore(_MOST_AT_ONCE)
    # If this loop fails, the listener closes. Callers are then refused at once, and call lockd themselves.
    with listener, suppress(OSError, RuntimeError):
        while True:
            job, _ = listener.accept()
            if _process_at(job) and room.acquire(blocking=False):
                threads.start(partial(_forward, job, transport, room))
            else:
                job.close()


def _forward(job: socket.socket, transport: "Transport", room: threading.Semaphore) -> None:
    with job, suppress(*_NO_ANSWER):
        job.settimeout(_PATIENCE_SECONDS)
        job.sendall(_READY)
        endpoint, *call = marshal.loads(_read_all(job))
        if endpoint in transport.endpoints:
            # When lockd is slow, the job's impatience must not cut off a heartbeat that awaits its reply.
            result = transport.send(Send(transport.endpoints.index(endpoint), *call), may_hang_up=False)
            job.sendall(marshal.dumps(result.SerializeToString()))
    room.release()


class Forwarded(Driver):
    """In the job: it sends through the wrapper, until that first fails to answer, or a try times out."""

    _trusts_wrapper = True
    _has_reached_wrapper = False
    _unanswered_since: float | None = None

    def send(self, effect: Send) -> Result:
        result = self._send_either_way(effect)
        if result.code not in (TIMED_OUT, UNAVAILABLE):
            self._unanswered_since = None
        elif self._has_reached_wrapper:
            self._outlast_outage()
        return result

    def _send_either_way(self, effect: Send) -> Result:
        if self._trusts_wrapper:
            with suppress(*_NO_ANSWER):
                result = self._send_through_wrapper(effect)
                self._has_reached_wrapper = True
                # The wrapper's connection may be dead, and it does not replace that for our sake.
                self._trusts_wrapper = result.code != TIMED_OUT
                return result
            self._trusts_wrapper = False
        return self._direct.send(effect)

    def _outlast_outage(self) -> None:
        """Giving up would fail a job whose lease still stands.

        The wrapper took the call, so the address is right. If the run must end first, the wrapper stops us.
        """
        now = self.link.now()
        if self._unanswered_since is None:
            self._unanswered_since = now
        is_outage = now - self._unanswered_since >= _OUTAGE_SECONDS
        if is_outage and self.link.retry_seconds < LONG_PATIENCE_SECONDS:
            self.link.retry_seconds = LONG_PATIENCE_SECONDS
            say("lockd is not answering, so the job waits here until it is back")

    @cached_property
    def _direct(self) -> Driver:
        from lockd_client.link.transport import Transport

        return Transport.to(self.endpoints)

    def _send_through_wrapper(self, effect: Send) -> Result:
        if sys.platform != "linux":
            raise ConnectionError("only Linux has such sockets")
        with socket.socket(socket.AF_UNIX) as wrapper:
            wrapper.settimeout(_PATIENCE_SECONDS)
            wrapper.connect(_address(int(os.environ.get("LOCKD_TOKEN", ""))))
            # Any process could listen at that address to steal our API key, so it must be an ancestor. It
            # must also answer first, or a frozen wrapper would send our call much later, when it woke.
            if _process_at(wrapper) not in set(tree.ancestors()) or wrapper.recv(1) != _READY:
                raise ConnectionError("that is not our wrapper, or it has no room")
            wrapper.sendall(marshal.dumps((tuple(self.endpoints[effect.address]), *effect[1:])))
            wrapper.shutdown(socket.SHUT_WR)
            wrapper.settimeout(effect.timeout_seconds + _PATIENCE_SECONDS)
            return Result.FromString(marshal.loads(_read_all(wrapper)))


def _address(token: int) -> str:
    """Return an abstract socket's address. It leaves no file behind, and only this host can reach it."""
    return f"\0lockctl/run/{token}"


def _process_at(connection: socket.socket) -> int | None:
    """Return the id of the process at its far end, if that is this user's."""
    pid, user, _group = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return pid if user == os.geteuid() else None


def _read_all(connection: socket.socket) -> bytes:
    with connection.makefile("rb") as stream:
        return stream.read()
