"""Blocks that are only recorded, and the choice between them and those that hold a lease."""

import os
import threading
from collections.abc import Callable
from typing import cast

from lockd_client.blocks.async_blocks import AsyncLease
from lockd_client.blocks.base_lease import BaseLease, Options, entered
from lockd_client.blocks.lease import Lease
from lockd_client.core.effects import Routine
from lockd_client.core.holding import WorkOutcome
from lockd_client.core.request import Terms
from lockd_client.errors import InvalidInput
from lockd_client.link import caller, enclosing, observed
from lockd_client.link.observation import Observation
from lockd_client.link.transport import Transport


class BaseObservedLease(BaseLease):
    """It watches no program, socket or signal, and lockd can make none of its methods raise."""

    def __init__(self, transport: Transport, name: str, options: Options) -> None:
        self._given_transport = transport
        self._observation = Observation(transport)
        super().__init__(self._observation.transport, name, {**options, "leftovers": "leave"})

    def check(self) -> None:
        """An observed block never has to stop."""

    def fence(self, connection: object) -> None:
        """An observed block fences nobody out, and leaves the connection alone."""

    def _entering(self) -> Routine[None]:
        self._pid, self._thread = os.getpid(), threading.current_thread()
        terms = {term: value for term, value in self._options.items() if term in Terms.__optional_keys__}
        guid = self._options.get("guid")
        self._granted = yield from self._observation.start(self._name, guid, cast("Terms", terms))
        entered.add(self)
        enclosing.enter(self)

    def _leaving(self, error: BaseException | None) -> Routine[None]:
        if ending := self._ending(self.failure(error) or self._given_failure):
            yield from ending

    def _abandon(self, failure: str | None = None, wait_seconds: float = 0) -> None:
        if ending := self._ending(failure or "Interrupted as it began or ended"):
            self.transport.detach(ending, min(wait_seconds, self._observation.patience))

    def _ending(self, failure: str | None) -> Routine[None] | None:
        # A forked child that unwinds through the block must not end its parent's run.
        if self._granted is None or os.getpid() != self._pid or self._outcome:
            return None
        self._outcome = WorkOutcome(failure, caller.now())
        entered.discard(self)
        return self._observation.end(self._granted.end(self._outcome, self._observation.patience))


class ObservedLease(BaseObservedLease, Lease):
    def _another(self) -> Lease:
        return ObservedLease(self._given_transport, self._name, self._options)


class AsyncObservedLease(BaseObservedLease, AsyncLease):
    def _cancel_if_lost(self) -> None:
        pass


def is_observed(options: Options) -> bool:
    return observed.is_wanted(options.get("observe"))


def new_lease(transport: Transport, name: str, options: Options) -> Lease:
    kind = ObservedLease if is_observed(options) else Lease
    return kind(transport, name, options)


def new_async_lease(transport: Transport, name: str, options: Options) -> AsyncLease:
    kind = AsyncObservedLease if is_observed(options) else AsyncLease
    return kind(transport, name, options)


def worked_out(
    transport: Transport, name: str, options: Options, fill: Callable[[], tuple[str, Options]]
) -> tuple[Transport, str, Options]:
    """Return a block's arguments. An observed call whose name or key cannot be made runs with no record."""
    try:
        return transport, *fill()
    except Exception as error:
        if not is_observed(options):
            raise
        return transport.refusing(InvalidInput(str(error))), name, options
