"""The minder itself. It heartbeats, suspends or stops the work when it must, and closes the step."""

import math
import signal
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from lockd_client.core.holding import LONG_PATIENCE_SECONDS, Result, reported
from lockd_client.core.inputs import as_text
from lockd_client.errors import LeaseLost, LockdError, TooManyErrors, Unavailable
from lockd_client.link import caller
from lockd_client.link.transport import Transport
from lockd_client.minder.family import Family
from lockd_client.minder.orders import HangUp, StepEnd, StepOrders
from lockd_watch import Sighting, tree

_TICK_SECONDS = 0.05
# From TERM to KILL.
_GRACE_SECONDS = 10
_AGAIN_SECONDS = 2
_LONGEST_SUSPENSION_SECONDS = 3600
_KILLED = StepEnd("Its process was killed")


class Minder:
    def __init__(self, channel: Connection) -> None:
        self._channel = channel
        self._orders: StepOrders = channel.recv()
        self._transport = Transport(**self._orders.lockd)
        self._family = Family(self._orders.ignored_ports, self._orders.inherited)
        self._id = caller.new_id()
        self._end: StepEnd | None = None
        self._ended_at = self._kill_at = self._suspended_at = math.inf

    def run(self) -> None:
        try:
            started = self._transport.call("StartStep", self._request())
        except LockdError as refusal:
            self._say(refusal)
            if isinstance(refusal, Unavailable):
                # lockd may yet open it.
                self._end_step((), failed=True)
            return
        self._holding = self._transport.hold(started)
        self._say(dict(started.message.vars))
        while self._end is None or self._family.children:
            self._listen()
            self._family.count(parent_is_at_work=self._end is None)
            self._keep_within_lease()
            if caller.now() >= self._family.next_look:
                self._family.look()
                self._holding.note_connections(self._family.sightings())
        if self._end.failure:
            self._fail(self._end.failure)
            # The task waits a while for this, since its exit may take its whole container down.
            self._say(None)
        else:
            self._succeed(self._end)

    def _listen(self) -> None:
        if self._end:
            time.sleep(_TICK_SECONDS)
            return
        try:
            news = self._channel.recv() if self._channel.poll(_TICK_SECONDS) else None
        except (EOFError, OSError):
            news = _KILLED
        if isinstance(news, dict):
            self._family.parents_sockets = news
        elif news or not self._family.parent_lives:
            self._note_end(news or _KILLED)

    def _note_end(self, end: StepEnd) -> None:
        self._family.count(parent_is_at_work=True)
        self._family.look()
        self._end = StepEnd(self._holding.lost) if self._holding.lost else end
        self._ended_at = caller.now()
        if self._suspended_at < math.inf:
            tree.signal_all([self._family.parent], signal.SIGCONT)
        if self._end.failure:
            self._stop(_GRACE_SECONDS)
        if self._holding.lost:
            self._say(self._why_lost())
        if self._family.children and not self._end.failure:
            self._say(None)

    def _keep_within_lease(self) -> None:
        holding, now = self._holding, caller.now()
        working = [self._family.parent] * (self._end is None) + self._family.children
        is_cut_off = now >= (holding.deadline or math.inf) - holding.margin_seconds
        if now - self._suspended_at >= _LONGEST_SUSPENSION_SECONDS:
            holding.lost = holding.lost or "no heartbeat reached lockd for an hour"
        if holding.lost and working and self._kill_at == math.inf:
            self._say(self._why_lost())
            self._end = self._end and StepEnd(holding.lost)
            # Once the name may have passed on, every moment of grace is a moment of overlap.
            self._stop(0 if holding.gone or is_cut_off else _GRACE_SECONDS)
        if now >= self._kill_at or (is_cut_off and self._kill_at < math.inf):
            tree.signal_all(working, signal.SIGKILL)
        elif is_cut_off:
            self._suspended_at = min(self._suspended_at, now)
            tree.signal_all(working, signal.SIGSTOP)
        elif self._suspended_at < math.inf:
            self._suspended_at = math.inf
            tree.signal_all(reversed(working), signal.SIGCONT)
        if working and now - self._ended_at > holding.run.ttl_seconds:
            holding.leftovers = as_text(", ".join(tree.names(working)))

    def _stop(self, grace_seconds: float) -> None:
        if self._kill_at == math.inf:
            tree.signal_all(self._family.children, signal.SIGTERM)
        self._kill_at = min(self._kill_at, caller.now() + grace_seconds)

    def _succeed(self, end: StepEnd) -> None:
        holding = self._holding
        holding.connections = [
            (client, server, "closed", at) for client, server, _, at in holding.connections
        ]
        result = Result(None, None if holding.is_past_deadline else caller.now())
        is_last = self._orders.is_whole_run and not (end.is_unfinished or end.leaves_run_open)
        on_trouble = (lambda: holding.save(result)) if is_last else None
        self._end_step(holding.connections, on_trouble, unfinished=end.is_unfinished)
        trouble = None
        try:
            if is_last:
                self._transport.run(holding.end(result, LONG_PATIENCE_SECONDS))
        except LockdError as error:
            # Otherwise the work is done all the same, and its ending is in the outbox.
            trouble = error if isinstance(error, LeaseLost | TooManyErrors) else None
        self._say(trouble)

    def _fail(self, failure: str) -> None:
        holding = self._holding
        if self._orders.may_hang_up:
            self._say(HangUp(self._family.take_over_parents_sockets()))
        self._family.job_has_ended(was_cut_short=True)
        holding.follow = self._family.follow_abandoned
        holding.note_connections(self._family.sightings())
        # Other steps may be at work, and a retry should keep the lease, so at first the run goes on.
        settles_at = caller.now() + holding.run.ttl_seconds
        is_ending = self._orders.is_whole_run
        while holding.open_servers and not (is_ending or holding.gone):
            time.sleep(_TICK_SECONDS)
            holding.note_connections(holding.follow())
            if caller.now() >= settles_at:
                is_ending, settles_at = self._fail_run_if_alone(failure), caller.now() + _AGAIN_SECONDS
        if is_ending:
            self._transport.run(holding.end_patiently(Result(failure, is_watched=True)))
        else:
            self._end_step(holding.connections, failed=True)

    def _fail_run_if_alone(self, failure: str) -> bool:
        """Only a run that is settling has its sessions ended by lockd."""
        owner = self._orders.credentials
        with suppress(LockdError):
            run = self._transport.call("Heartbeat", owner).fields["run"]
            if len(run.open_steps) == 1:
                fields = {
                    "request_id": caller.new_id(),
                    "reason": f"{self._orders.step} left a statement running. {failure}",
                    "connections": reported(self._holding.connections, caller.now()),
                    "if_silent_since": run.heartbeat_at,
                }
                return bool(self._transport.call("Fail", owner | fields).message.changed)
        return False

    def _end_step(
        self, seen: Sequence[Sighting], on_trouble: Callable[[], object] | None = None, **how: bool
    ) -> None:
        request = self._request(**how, connections=reported(seen, caller.now()))
        with suppress(LockdError):
            self._transport.call(
                "EndStep", request, retry_seconds=LONG_PATIENCE_SECONDS, on_trouble=on_trouble
            )

    def _request(self, **fields: object) -> dict[str, Any]:
        return {
            **self._orders.credentials,
            "step": self._orders.step,
            "request_id": caller.new_id(),
            "holder": self._id,
            **fields,
        }

    def _why_lost(self) -> str:
        return f"lost the lease on {self._holding.run.name}: {self._holding.lost}"

    def _say(self, message: object) -> None:
        with suppress(OSError):
            self._channel.send(message)


if __name__ == "__main__":
    # A worker that is being shut down signals every process, and this one is needed most then.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    with suppress(LockdError):
        Minder(Connection(int(sys.argv[1]))).run()
