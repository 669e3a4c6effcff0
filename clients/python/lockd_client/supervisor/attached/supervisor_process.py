"""A second process that supervises work in the first, and outlives it.

For a step, it holds the step open for exactly as long as its processes or statements may go on, even if the
first process is killed. For a block, it takes over what is outstanding when the first process exits.
"""

import os
import signal
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing import reduction
from multiprocessing.connection import Connection
from typing import Any

from lockd_client.core.findings import Findings
from lockd_client.core.holding import LONG_PATIENCE_SECONDS, WorkOutcome
from lockd_client.errors import LockdError, TooManyErrors, Unavailable
from lockd_client.link import caller
from lockd_client.link.transport import Transport
from lockd_client.supervisor.attached.family import Family
from lockd_client.supervisor.attached.orders import Handover, SocketCopy, Sockets, StepEnd, StepOrders
from lockd_client.supervisor.machine import Action, Policy
from lockd_client.supervisor.processes import host, tree
from lockd_client.supervisor.sockets.descriptors import adopted
from lockd_client.supervisor.sockets.evidence import Evidence
from lockd_client.supervisor.supervision import Supervision

_TICK_SECONDS = 0.05
_AGAIN_SECONDS = 2
_KILLED = StepEnd("Its process was killed", is_cut_short=True, is_interrupted=True)


class StepSupervisor:
    def __init__(self, channel: Connection, orders: StepOrders, inherited: Sockets) -> None:
        self._channel: Connection | None = channel
        self._orders = orders
        self._transport = Transport.to(orders.endpoints)
        self._evidence = Evidence(ignored_ports=orders.ignored_ports)
        self._family = Family(os.getppid(), self._evidence, self._say, inherited.held.keys())
        self._supervision = Supervision(Policy(after_failure="stop"), self._family)
        self._id = caller.new_id()
        self._end: StepEnd | None = None
        self._has_said_lost = False

    def run(self) -> None:
        self._family.begin(f"step {self._orders.step}")
        try:
            started = self._transport.call("StartStep", self._request(self._family.findings().programs))
        except LockdError as refusal:
            self._say(refusal)
            if isinstance(refusal, Unavailable):
                # lockd may still start the step, and an open step would keep its run from ending.
                with suppress(LockdError):
                    request = self._request() | {"failed": True}
                    self._transport.call("EndStep", request, retry_seconds=LONG_PATIENCE_SECONDS)
            return
        holding = self._holding = self._transport.hold(started, self._id, self._family.findings())
        self._evidence.database_ports.update(holding.database_ports)
        self._say(dict(started.message.vars))
        while not self._supervision.is_ready:
            self._listen(min(self._supervision.rest_seconds, _TICK_SECONDS))
            self._turn()
        holding.follow = self._follow
        end = self._end or _KILLED
        if self._supervision.machine.was_stopped or (holding.lost and not end.failure):
            end = StepEnd(holding.lost or "No heartbeat reached lockd for an hour")
            self._say_lost()
        trouble = None
        if end.failure:
            self._fail(end.failure, end.is_interrupted)
        else:
            trouble = self._succeed(end)
        # The task waits a while for this, since its exit may take its whole container down.
        self._say(trouble)

    def _turn(self) -> None:
        holding, machine = self._holding, self._supervision.machine
        machine.renewed(holding.stops_at)
        if holding.lost and self._family.is_at_work():
            machine.lost(tree.now(), has_passed_on=holding.gone)
        if machine.was_stopped:
            self._say_lost()
        if Action.NAME_LEFTOVERS in self._supervision.turn() and self._end and not self._end.failure:
            holding.note_leftovers(tree.names(self._family.processes()))
            self._say(None)
            self._family.parent_has_moved_on = True
        holding.note(self._family.findings())

    def _follow(self) -> Findings:
        self._listen(0)
        return self._supervision.follow()

    def _listen(self, seconds: float) -> None:
        try:
            if not self._channel:
                time.sleep(seconds)
            while self._channel and self._channel.poll(seconds):
                self._hear(self._channel, self._channel.recv())
                seconds = 0
        except (EOFError, OSError):
            # A dying process closes its files a moment before it stops being our parent.
            self._channel, self._family.view.parents_sockets = None, {}
        if not (self._end or (self._channel and self._family.view.parent_lives)):
            self._note_end(_KILLED)

    def _hear(self, channel: Connection, news: Sockets | SocketCopy | StepEnd) -> None:
        match news:
            case Sockets():
                self._family.view.parents_sockets = news.held
                self._evidence.with_driver = {os.getppid()} if news.has_driver else set()
                for kind, place in news.signs:
                    self._holding.note_remote(kind, place)
            case SocketCopy():
                self._family.view.sent_copies[news.inode] = adopted(reduction.recv_handle(channel))
            case StepEnd():
                self._note_end(news)

    def _note_end(self, end: StepEnd) -> None:
        lookout = self._family.lookout
        lookout.look(is_urgent=True)
        for connection in lookout.connections:
            if connection.inode in end.abandoned:
                connection.is_awaited = connection.is_abandoned = True
                connection.may_stay_silent = False
        self._end, self._family.parent_is_at_work = end, False
        self._family.has_only_given_up = end.is_cut_short and not (end.is_interrupted or self._holding.lost)
        self._supervision.machine.exited(tree.now(), bool(end.failure), end.is_cut_short)

    def _succeed(self, end: StepEnd) -> LockdError | None:
        """End the step but not the run, since the task can still fail. Return an error if it must fail."""
        if self._orders.is_whole_run and self._holding.findings.is_watched and not end.is_unfinished:
            # The run does not settle meanwhile, so nothing else would say why it still holds its names.
            self._holding.note_leftovers(["a statement running"])
        too_many_errors = self._end_step(unfinished=end.is_unfinished)
        return TooManyErrors(too_many_errors) if too_many_errors and not end.is_unfinished else None

    def _fail(self, failure: str, is_interrupted: bool) -> None:
        holding = self._holding
        # Other steps may be at work, and a retry should keep the lease, so at first the run goes on.
        settles_at = caller.now() + holding.run.ttl_seconds
        # Whoever interrupted a task may have marked it successful, which only its scheduler can tell.
        is_ending = self._orders.is_whole_run and (holding.findings.is_watched or not is_interrupted)
        while holding.findings.is_watched and not (is_ending or holding.gone):
            time.sleep(_TICK_SECONDS)
            holding.note(self._follow())
            if caller.now() >= settles_at:
                is_ending, settles_at = self._fail_run_if_alone(failure), caller.now() + _AGAIN_SECONDS
        if is_ending:
            self._transport.run(holding.end_patiently(WorkOutcome(failure, is_watched=True)))
        else:
            self._end_step(failed=True)

    def _fail_run_if_alone(self, failure: str) -> bool:
        """Fail the run if no other step is open, since lockd ends only a settling run's sessions."""
        owner = self._orders.credentials
        with suppress(LockdError):
            run = self._transport.call("Heartbeat", owner).fields["run"]
            if len(run.open_steps) == 1:
                fields = {
                    "request_id": caller.new_id(),
                    "reason": f"{self._orders.step} left a statement running. {failure}",
                    "if_silent_since": run.heartbeat_at,
                }
                reply = self._transport.call("Fail", owner | fields | self._holding.report_fields())
                return bool(reply.message.changed)
        return False

    def _end_step(self, **how: bool) -> str | None:
        """Return why the run's errors are too many, if they are."""
        with suppress(LockdError):
            fields = {"step": self._orders.step, "holder": self._id, **how}
            reply = self._transport.run(self._holding.end_step(fields, LONG_PATIENCE_SECONDS))
            return reply.message.run.too_many_errors or None
        return None

    def _request(self, programs: Sequence[str] = ()) -> dict[str, Any]:
        return {
            **self._orders.credentials,
            "step": self._orders.step,
            "request_id": caller.new_id(),
            "holder": self._id,
            "supervisor": {"id": self._id, "programs": programs, "reported": caller.now()},
        }

    def _say_lost(self) -> None:
        if not self._has_said_lost:
            self._has_said_lost = True
            why = self._holding.lost or "no heartbeat reached lockd for an hour"
            self._say(f"lost the lease on {self._holding.run.name}: {why}")

    def _say(self, message: object) -> None:
        if self._channel:
            with suppress(OSError):
                self._channel.send(message)


def take_over_block(handover: Handover) -> None:
    family = Family(handover.parent, Evidence(), ask=lambda _: None)
    family.offspring.count(
        from_root=False, orphans=[pid for pid, at in handover.programs.items() if host.started_at(pid) == at]
    )
    family.view.parents_sockets = {
        each.inode: each.place for each in handover.connections if each.place and each.pid == handover.parent
    }
    family.lookout.connections += handover.connections
    family.spared = handover.programs.keys() - handover.to_stop
    supervision = Supervision(Policy(after_failure="stop" if handover.to_stop else "wait"), family)
    supervision.machine.exited(tree.now(), has_failed=True, is_cut_short=handover.is_cut_short)
    family.has_only_given_up = not handover.findings.is_interrupted
    transport = Transport.to(handover.endpoints)
    holding = transport.take_over("Acquire", handover.grant, "", supervision.follow())
    holding.follow, holding.are_connections_shared = supervision.follow, True
    for remote in handover.findings.remote:
        holding.note_remote(*remote)
    transport.run(holding.end_patiently(handover.outcome))


def main() -> None:
    # A worker that is being shut down signals every process, and this one is needed most then.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    channel = Connection(int(sys.argv[1]))
    if isinstance(orders := channel.recv(), Handover):
        take_over_block(orders)
    else:
        StepSupervisor(channel, orders, inherited=channel.recv()).run()


if __name__ == "__main__":
    main()
