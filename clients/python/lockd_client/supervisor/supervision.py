"""Carrying out the machine's actions on a piece of work."""

import signal
from typing import TYPE_CHECKING, Protocol

from lockd_client.core.findings import Findings
from lockd_client.supervisor.machine import NEVER, Action, Machine, Phase, Policy
from lockd_client.supervisor.processes import tree
from lockd_client.supervisor.processes.tree import now

if TYPE_CHECKING:
    import psutil

    from lockd_client.supervisor.processes.suspension import Suspension

# A timed wait stands still while the host is suspended, so `now()` is read at least this often.
_LONGEST_REST_SECONDS = 0.25
_SHORTEST_REST_SECONDS = 0.02
# While the work's servers are given a moment to hang up, somebody is waiting for the outcome.
_BRISK_SECONDS = 0.002
# A look that took longer than this met a frozen host, and says nothing about how long the next will take.
_LONGEST_LOOK_SECONDS = 0.15


class SupervisedWork(Protocol):
    """What is supervised. Each kind differs in what may be stopped, but the same rule frees its names."""

    @property
    def looks_at(self) -> float:
        """When `watch` next has something to do."""

    def is_at_work(self) -> bool: ...

    def processes(self) -> "list[psutil.Process]":
        """Return those that may be suspended and killed, each parent before its children."""

    def terminate(self) -> None: ...

    def suspension(self) -> "Suspension": ...

    def watch(self, is_cut_short: bool, is_hurried: bool) -> None:
        """Look at its connections if that is due. In a hurry, at least see whether any has ended."""

    def secure(self) -> None:
        """It is about to be stopped, so look at once, and copy every socket to a database."""

    def let_go(self, has_failed: bool, is_cut_short: bool) -> None: ...

    def findings(self) -> Findings: ...


class Supervision:
    def __init__(self, policy: Policy, work: SupervisedWork) -> None:
        self.machine = Machine(policy)
        self.work = work
        # The outcome can be told.
        self.is_ready = False
        self._suspension: Suspension | None = None
        self._secured_for: Action | None = None
        self._look_seconds = 0.0

    @property
    def rest_seconds(self) -> float:
        """For how long its driver may wait for news before the next turn."""
        if self.is_hurried:
            return _BRISK_SECONDS
        is_loose = self._suspension and not self._suspension.is_secure
        due = 0 if is_loose else min(self.machine.wakes_at, self.work.looks_at)
        return min(max(due - now(), _SHORTEST_REST_SECONDS), _LONGEST_REST_SECONDS)

    def turn(self) -> list[Action]:
        """Do whatever is due, and return what that was."""
        machine = self.machine
        self._look()
        is_at_work = not machine.has_ended and self.work.is_at_work()
        is_watching = machine.has_ended and self.work.findings().is_watched
        actions = machine.advance(now(), is_at_work, is_watching)
        for action in actions:
            self._carry_out(action)
        return [*actions, *self.turn()] if Action.LET_GO in actions else actions

    def follow(self) -> Findings:
        self.turn()
        return self.work.findings()

    @property
    def is_hurried(self) -> bool:
        """The work has ended, and its servers have a moment to hang up before the outcome is told."""
        return self.machine.has_ended and not self.is_ready

    def _look(self) -> None:
        machine, began = self.machine, now()
        # Nothing may make us late for the deadline.
        is_running = machine.phase in (Phase.WORKING, Phase.STOPPING) and machine.deadline != NEVER
        if not (is_running and began + 3 * self._look_seconds >= machine.deadline):
            self.work.watch(machine.is_cut_short, self.is_hurried)
            self._look_seconds = min(max(now() - began, self._look_seconds / 2), _LONGEST_LOOK_SECONDS)

    def _carry_out(self, action: Action) -> None:
        match action:
            case Action.SUSPEND:
                self._suspension = self._suspension or self.work.suspension()
                self._suspension.tighten()
            case Action.RESUME:
                assert self._suspension
                self._suspension.lift()
                self._suspension = None
            case Action.TERMINATE:
                self._secure(action)
                self.work.terminate()
            case Action.KILL:
                self._secure(action)
                tree.signal_all(self.work.processes(), signal.SIGKILL)
            case Action.LET_GO:
                self._suspension = None
                self.work.let_go(self.machine.has_failed, self.machine.is_cut_short)
            case Action.REPORT:
                self.is_ready = True

    def _secure(self, action: Action) -> None:
        has_time = self._suspension or now() + 3 * self._look_seconds < self.machine.deadline
        if has_time and action is not self._secured_for:
            self._secured_for = action
            self.work.secure()
