"""Carrying out the core's routines in the calling thread, however their tries reach lockd.

It imports neither grpclib nor asyncio, which a `lockctl step` inside a run can do without.
"""

import copy
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

from lockd_client.core.effects import Detach, Effect, Emit, OnDisk, Routine, Send, Sleep, Value
from lockd_client.core.retries import Fields, Link, Reply
from lockd_client.errors import InvalidInput
from lockd_client.link import caller, threads
from lockd_client.link.endpoints import Endpoint, resolve
from lockd_client.link.outbox import DiskOutbox
from lockd_proto.lockd_pb2 import Result


class Driver(ABC):
    """What it is not given comes from the environment."""

    def __init__(
        self,
        address: str | None = None,
        retry_seconds: float = 10,
        api_key: str | None = None,
        tls: bool | None = None,
        ca_file: str | None = None,
    ) -> None:
        self.endpoints = resolve(address, api_key, tls, ca_file)
        self.link = Link(self.endpoints, retry_seconds, caller, DiskOutbox(self.endpoints))

    @classmethod
    def lenient(cls, *settings: Any) -> Self:
        """Bad settings fail each call, and not this one, since an observed job must run whatever they are."""
        try:
            return cls(*settings)
        except InvalidInput as refusal:
            return cls.__new__(cls).refusing(refusal)

    def refusing(self, refusal: InvalidInput) -> Self:
        """Return a copy that reaches no lockd."""
        other = self.through(Link([], 0, caller, DiskOutbox([])))
        other.endpoints, other.link.refusal = [], refusal
        return other

    def through(self, link: Link) -> Self:
        other = copy.copy(self)
        other.link = link
        return other

    @classmethod
    def to(cls, endpoints: list[Endpoint]) -> Self:
        first = endpoints[0]
        transport = cls(",".join(map(repr, endpoints)), api_key=first.api_key, ca_file=first.ca_file)
        transport.endpoints[:] = endpoints
        return transport

    @abstractmethod
    def send(self, effect: Send) -> Result:
        """Make one try, and wait for what becomes of it."""

    def run(self, routine: Routine[Value]) -> Value:
        advance: Callable[[Any], Effect] = routine.send
        given: object = None
        while True:
            try:
                while True:
                    effect, advance = advance(given), routine.send
                    given = self._perform(effect)
            except StopIteration as finished:
                value: Value = finished.value
                return value
            except BaseException as interruption:
                if not routine.gi_frame:  # type: ignore[attr-defined]
                    raise
                advance, given = routine.throw, interruption

    def iterate(self, routine: Routine[None]) -> Iterator[Any]:
        for page in self.pages(routine):
            yield from page

    def pages(self, routine: Routine[None]) -> Iterator[Iterable[Any]]:
        while emitted := self.run(until_emit(routine)):
            yield emitted.items

    def call(self, method: str, fields: Fields, **patience: Any) -> Reply:
        return self.run(self.link.call(method, fields, **patience))

    def detach(self, routine: Routine[None], wait_seconds: float = 0) -> None:
        """This takes no lock of the client's, so a signal handler or the garbage collector may call it."""
        is_done = threads.real_lock()
        is_done.acquire()

        def run() -> None:
            try:
                self.run(routine)
            finally:
                is_done.release()

        threads.start(run)
        is_done.acquire(timeout=wait_seconds)

    def _perform(self, effect: Effect) -> object:
        match effect:
            case Send():
                return self.send(effect)
            case Sleep():
                time.sleep(effect.seconds)
            case OnDisk():
                return effect.work()
            case Detach():
                self.detach(effect.routine)
        return None


def until_emit(routine: Routine[None]) -> Routine[Emit | None]:
    """Go on with the routine as far as its next items."""
    given = None
    try:
        while not isinstance(effect := routine.send(given), Emit):
            given = yield effect
    except StopIteration:
        return None
    return effect
