"""The work that the watchdog supervises: the command, and every process that descends from it."""

import importlib
import os
import signal
from collections.abc import Callable
from typing import TYPE_CHECKING

from lockctl.supervise.channel import Orders
from lockd_client.core.findings import Findings
from lockd_client.supervisor.machine import NEVER
from lockd_client.supervisor.processes import tree
from lockd_client.supervisor.processes.tree import now

if TYPE_CHECKING:
    import psutil

    from lockd_client.supervisor.processes.suspension import Suspension
    from lockd_client.supervisor.sockets.connection_watch import ConnectionWatch

# A command that ends before this has had no time to send a statement.
_FIRST_LOOK_SECONDS = 0.02
_UNPACK_SECONDS = 2.0


class SpawnedWork:
    def __init__(self, orders: Orders, on_exit: Callable[[int], object]) -> None:
        """`on_exit` is given the command's exit code, which is negative for a signal."""
        self.command_pid: int | None = None
        self._orders, self._on_exit = orders, on_exit
        self._started_at = now()
        self._watch: ConnectionWatch | None = None
        self._has_ended = self._has_every_module = self._is_cut_short = False

    @property
    def looks_at(self) -> float:
        if self._watch:
            return self._watch.lookout.looks_at
        return NEVER if self._has_ended else self._started_at + _FIRST_LOOK_SECONDS

    def holders_of_copied_sockets(self) -> set[int]:
        connections = self._watch.lookout.connections if self._watch else ()
        return {each.place.pid for each in connections if each.copy and each.place}

    def is_at_work(self) -> bool:
        """Collect the processes that have ended. Return whether any is left."""
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if pid == 0:
                return True
            # A suspended process is traced, and so is reported when it stops.
            if pid == self.command_pid and not os.WIFSTOPPED(status):
                self.command_pid = None
                self._on_exit(os.waitstatus_to_exitcode(status))

    def processes(self) -> "list[psutil.Process]":
        return tree.descendants()

    def terminate(self) -> None:
        processes = self.processes()
        tree.signal_all(processes, self._orders.stop_signal)
        # A stopped process would not see that until it was killed.
        tree.signal_all(processes, signal.SIGCONT)

    def suspension(self) -> "Suspension":
        from lockd_client.supervisor.processes.suspension import TracedSuspension

        return TracedSuspension(self.processes)

    def watch(self, is_cut_short: bool, is_hurried: bool) -> None:
        self._is_cut_short = is_cut_short
        if self._watch or (now() >= self.looks_at and self.is_at_work()):
            self._connections.watch(is_cut_short, is_hurried)
        if not (self._has_every_module or self._has_ended) and now() - self._started_at >= _UNPACK_SECONDS:
            # Load it before it is needed, since the package may be upgraded while a long job runs.
            importlib.import_module("lockd_client.supervisor.processes.suspension")
            self._has_every_module = True

    def secure(self) -> None:
        self._connections.secure()

    def let_go(self, has_failed: bool, is_cut_short: bool) -> None:
        self._has_ended = True
        if self._watch or (is_cut_short and now() - self._started_at >= _FIRST_LOOK_SECONDS):
            self._connections.lookout.look()
            self._connections.let_go(has_failed, is_cut_short)

    def findings(self) -> Findings:
        programs = () if self._has_ended else self._orders.programs
        findings = self._watch.findings() if self._watch else Findings(is_interrupted=self._is_cut_short)
        return findings._replace(programs=programs)

    @property
    def _connections(self) -> "ConnectionWatch":
        if self._watch is None:
            # Imported late, since a short command is over before this could load.
            from lockd_client.supervisor.sockets.connection_watch import ConnectionWatch
            from lockd_client.supervisor.sockets.descriptors import SocketView
            from lockd_client.supervisor.sockets.evidence import Evidence
            from lockd_client.supervisor.sockets.lookout import Lookout

            # Sockets that the command inherited from us belong to whoever started lockctl.
            inherited = SocketView(lambda: [os.getpid()]).held(copies=set()).keys()
            evidence = Evidence(self._orders.database_ports, self._orders.ignored_ports)
            self._watch = ConnectionWatch(Lookout(SocketView(tree.glimpse), evidence, inherited))
            self._watch.counts_held = not self._orders.is_inside_run
        return self._watch
