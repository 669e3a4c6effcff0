"""Routines carried out over this process's own connections: in the calling thread, or in the background."""

import atexit
import logging
import threading
from collections.abc import Callable
from functools import partial

from lockd_client.core.effects import OnDisk, Routine, Send, Sleep
from lockd_client.core.findings import NOTHING_FOUND, Findings
from lockd_client.core.holding import Holding
from lockd_client.core.retries import Reply
from lockd_client.link import caller, streams, threads
from lockd_client.link.driver import Driver
from lockd_client.link.endpoints import Endpoint
from lockd_client.link.schedule import looks, schedule
from lockd_proto.lockd_pb2 import Result
from lockd_shared import wire

log = logging.getLogger("lockd_client")


class Try:
    """A Send that is under way. `on_result` is called from any thread when it has an answer or has failed."""

    def __init__(self, endpoint: Endpoint, send: Send, on_result: Callable[[], object]) -> None:
        self._sent_at = caller.now()
        self.times_out_at = self._sent_at + send.timeout_seconds
        self._stream = streams.pool().stream(endpoint)
        self._pending = self._stream.send(send.method, send.request, on_result)

    @property
    def is_over(self) -> bool:
        return self._pending.result is not None or caller.now() >= self.times_out_at

    def conclude(self, may_hang_up: bool = True) -> Result:
        return self._stream.conclude(self._pending, self._sent_at, may_hang_up)


class Transport(Driver):
    """A driver with this process's own connections, which can keep a lease as well."""

    def send(self, effect: Send, may_hang_up: bool = True) -> Result:
        """Make one try. With `may_hang_up`, a time-out on a silent connection closes it for every caller."""
        arrived = threading.Lock()
        arrived.acquire()
        attempt = Try(self.endpoints[effect.address], effect, arrived.release)
        arrived.acquire(timeout=effect.timeout_seconds)
        return attempt.conclude(may_hang_up)

    def hold(self, grant: Reply, step_id: str = "", findings: Findings = NOTHING_FOUND) -> Holding:
        """Start the heartbeats of a supervised run, or of a step."""
        holding = Holding(self.link, grant, step_id, findings)
        if not holding.run.observed:
            # A full stderr must not stop the heartbeats.
            holding.on_notice = lambda notice: threads.start(partial(log.warning, "%s", notice))
        holding.heartbeater = Background(self.endpoints, holding.heartbeats(), holding.beats_at)
        return holding

    def take_over(self, method: str, grant: bytes, step_id: str, findings: Findings) -> Holding:
        """Hold what another process was granted. The first heartbeat is due at once."""
        holding = self.hold(Reply(wire.RESPONSES[method].FromString(grant), sent_at=0), step_id, findings)
        holding.has_found_any = True
        return holding


class Background:
    """A routine on the schedule's thread, which never waits for a reply and so can drive thousands."""

    def __init__(self, endpoints: list[Endpoint], routine: Routine[None], at: float) -> None:
        self._endpoints = endpoints
        self._routine: Routine[None] | None = routine
        self._try: Try | None = None
        self._schedule = schedule()
        self._schedule.set(self._step, at)

    def wake(self) -> None:
        # This cannot schedule `_step` itself, since a step that is in progress would overwrite that time.
        self._schedule.set(self._step_early, 0)

    def stop(self) -> None:
        self._routine = None
        self._schedule.cancel(self._step)

    def _step_early(self) -> None:
        self._step()

    def _step(self) -> None:
        if (routine := self._routine) is None:
            return
        if self._try and not self._try.is_over:
            self._schedule.set(self._step, self._try.times_out_at)
            return
        result = self._try.conclude() if self._try else None
        self._try = None
        try:
            effect = routine.send(result)
            while isinstance(effect, OnDisk):
                effect = routine.send(effect.work())
        except StopIteration:
            return
        if isinstance(effect, Send):
            self._try = Try(self._endpoints[effect.address], effect, self.wake)
            self._schedule.set(self._step, self._try.times_out_at)
        elif isinstance(effect, Sleep):
            self._schedule.set(self._step, caller.now() + effect.seconds)


@atexit.register
def _park_threads() -> None:
    if threads.are_green():
        for chores in filter(None, (looks.retire(), schedule.retire())):
            threads.park(partial(chores.set, at=0))
        if pool := streams.pool.retire():
            threads.park(pool.run_there)
