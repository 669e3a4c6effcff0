"""The work of a lease block: its requests, its programs and its calls in other threads.

It may share its process with a web server. So it is never suspended, and nothing is stopped or hung up that
is not surely its own.
"""

import os
import signal
import time
from collections.abc import Callable, Collection
from concurrent.futures import Future
from contextlib import suppress
from contextvars import Context
from itertools import islice
from typing import Any, NoReturn

import psutil

from lockd_client.core.findings import OPEN, Findings
from lockd_client.core.holding import Holding
from lockd_client.supervisor.attached import callers
from lockd_client.supervisor.attached.owners import BlockScope
from lockd_client.supervisor.attached.this_process import SHORT_SECONDS, this_process
from lockd_client.supervisor.machine import GRACE_SECONDS
from lockd_client.supervisor.processes import host, tree
from lockd_client.supervisor.processes.offspring import Offspring, Program, at_work
from lockd_client.supervisor.processes.tree import now
from lockd_client.supervisor.remote.signs import RemoteSign
from lockd_client.supervisor.sockets.connection_watch import ConnectionWatch
from lockd_client.supervisor.sockets.connections import DatabaseConnection
from lockd_shared.remote import LAUNCHER

# The kernel's times are this coarse.
_TICK_SECONDS = 0.01
_PROGRAMS_NAMED = 3
# A signal can come while the main thread holds a lock for which the looking thread waits.
_HANDLER_PATIENCE_SECONDS = 0.5


class BlockWork(ConnectionWatch):
    # For a block that has its process to itself: what its programs inherit in their environment.
    mark: str | None = None

    def __init__(
        self,
        holding: Holding,
        scope: BlockScope,
        lockd_ports: Collection[int],
        ignored_ports: Collection[int],
        counts_programs: bool,
    ) -> None:
        self._process = this_process()
        super().__init__(self._process.lookout)
        self.scope, self._holding = scope, holding
        self._ignored_ports, self._counts_programs = ignored_ports, counts_programs
        self._is_cut_short = False
        # Every program that it has been seen to have, and the orphans that have its mark.
        self._started: set[int] = set()
        self._marked: set[int] = set()
        # Once it has been left: the programs, the calls and the drivers for which it waits.
        self._offspring: Offspring | None = None
        # The pids of those programs, ended or not, since a statement outlives its client.
        self._awaited: set[int] = set()
        self._calls: list[Future[Any]] = []
        self._drivers: dict[DatabaseConnection, callers.Wait] = {}
        self._last_signs: list[RemoteSign] | None = None
        self._handed_over: Findings | None = None
        self.lookout.evidence.ignored_ports.update(lockd_ports)
        self.lookout.evidence.database_ports.update(holding.database_ports)
        self._process.add(scope, self._tell)

    @property
    def is_short(self) -> bool:
        return now() - self.scope.began_at < SHORT_SECONDS

    @property
    def has_long_request(self) -> bool:
        with self._process.lock:
            return any(each.state == OPEN and each.is_unanswered for each in self.connections())

    def leave(
        self,
        error: BaseException | None,
        has_failed: bool,
        is_interrupted: bool,
        is_own_context: Callable[[Context], bool],
    ) -> bool:
        """Note what the block leaves behind as it ends, and return whether it was cut short."""
        if self.mark and has_failed:
            self._find_marked(self.mark)
        with self._process.lock:
            if has_failed or not self._process.has_fresh_look:
                with suppress(OSError):
                    self._process.offspring.count(
                        orphans=[*self._marked, *host.orphans_of_group(self.scope.began_at)]
                    )
                self.lookout.look(is_urgent=has_failed)
            else:
                self.lookout.check()
            self._process.note_requests(is_last_word=True)
            self.scope.is_open, self.scope.has_failed = False, has_failed
            self._is_cut_short = is_interrupted or callers.was_cut_short(error)
            self.has_only_given_up = not (is_interrupted or callers.was_interrupted(error))
            self._note_drivers(callers.abandoned_by(error), are_abandoned=True)
            if has_failed:
                self._calls = callers.calls_in_threads(is_own_context)
            if not self._calls:
                self._stop_counting_new_work()
        return self._is_cut_short

    def close(self) -> None:
        self.scope.is_open = False
        self._process.blocks.pop(self.scope, None)

    def hand_over(self) -> tuple[list[DatabaseConnection], dict[int, float]]:
        """Return its connections, and its programs with their starts, for another process to follow."""
        with self._process.lock:
            self.lookout.secure()
            self._handed_over, connections = self.findings(), self.connections()
            self.lookout.connections = [each for each in self.lookout.connections if each not in connections]
            self.close()
            return connections, {pid: each.started_at for pid, each in self._programs().items()}

    def is_at_work(self) -> bool:
        with self._process.lock:
            if self._calls and all(each.done() for each in self._calls):
                self._calls = []
                self.lookout.look()
                self._stop_counting_new_work()
            return bool(self._calls or (self._offspring and self._offspring.at_work(from_root=False)))

    def processes(self) -> list[psutil.Process]:
        def is_surely_own(pid: int, program: Program) -> bool:
            is_any_threads = self.mark and (program.thread or pid in self._marked)
            return bool(is_any_threads or program.thread == self.scope.thread_id)

        return list(at_work(each for pid, each in self._programs().items() if is_surely_own(pid, each)))

    def terminate(self) -> None:
        tree.signal_all(self.processes(), signal.SIGTERM)

    def suspension(self) -> NoReturn:
        raise AssertionError("a block is given no deadline, since it may share its process")

    def watch(self, is_cut_short: bool, is_hurried: bool = False) -> None:
        with self._process.lock:
            for connection, still_waits in self._drivers.items():
                if connection.is_held and not still_waits():
                    connection.is_awaited = connection.is_abandoned = False
            if not self._handed_over:
                super().watch(is_cut_short, is_hurried)

    def secure(self) -> None:
        if self._process.lock.acquire(timeout=_HANDLER_PATIENCE_SECONDS):
            try:
                super().secure()
            finally:
                self._process.lock.release()

    def let_go(self, has_failed: bool, is_cut_short: bool) -> None:
        with self._process.lock:
            if self._started:
                self.lookout.look()
            super().let_go(has_failed, is_cut_short)
            self._last_signs = self._own_signs()

    def findings(self) -> Findings:
        with self._process.lock:
            return self._handed_over or super().findings()

    def _tell(self) -> None:
        """While the block is open, its heartbeats carry its findings, in case this process dies."""
        if self.scope.is_open and not self.is_short:
            self._holding.note(self.findings())

    def _program_names(self) -> list[str]:
        programs = self._programs().values() if self._counts_programs or self._offspring else ()
        names = tree.names(islice(at_work(programs), _PROGRAMS_NAMED))
        return [*names, "a call in another thread"] if self._calls else names

    def _own(self) -> list[DatabaseConnection]:
        pids, ignored = {*self._programs(), *self._awaited}, tuple(f":{port}" for port in self._ignored_ports)
        return [
            each
            for each in self.lookout.connections
            if (each.pid in pids or self._may_have_used(each)) and not each.server.endswith(ignored)
        ]

    def _may_have_used(self, connection: DatabaseConnection) -> bool:
        if self._offspring or not connection.pid or connection.used_at < self.scope.began_at - _TICK_SECONDS:
            return False
        owners = self._process.owners
        return not (
            owners.is_anothers_program(connection.pid, self.scope)
            or owners.is_anothers_request(connection, self.scope)
        )

    def _own_signs(self) -> list[RemoteSign]:
        if self._last_signs is not None:
            return self._last_signs
        pids, since = {os.getpid(), *self._programs(), *self._started}, self.scope.began_at - _TICK_SECONDS
        return [each for each in self.lookout.remote.signs if each.seen_at >= since and each.pid in pids]

    def _may_have_orphans(self) -> bool:
        return bool(self._started) and not self.has_only_given_up

    def _programs(self) -> dict[int, Program]:
        programs = (
            self._offspring.programs
            if self._offspring
            else {
                pid: each
                for pid, each in self._process.offspring.programs.items()
                if each.started_at > self.scope.began_at
                and not self._process.owners.is_anothers_program(pid, self.scope)
            }
        )
        self._started.update(programs)
        if self._offspring:
            self._awaited.update(programs)
        return programs

    def _stop_counting_new_work(self) -> None:
        """From now on, only the programs that it waits for, and their descendants, can add to its work."""
        connections, programs = self._own(), self._programs()
        if any(each.is_held and each.pid == os.getpid() for each in connections):
            self._note_drivers(callers.waits_in_threads(), are_abandoned=False)
        if not (self.scope.has_failed and self._counts_programs):
            busy = {each.pid for each in connections if each.has_client_program and each.request is not None}
            busy.update(each.pid for each in self._own_signs() if each.kind == LAUNCHER)
            programs = {pid: each for pid, each in programs.items() if pid in busy}
        self._offspring = Offspring(os.getpid())
        self._offspring.programs, self._awaited = programs, set(programs)
        self.leave_connections((each for each in connections if each.pid not in programs), is_cut_short=False)

    def _note_drivers(self, waits: dict[int, callers.Wait], are_abandoned: bool) -> None:
        """A driver knows better than counts of bytes do whether it has had its answer."""
        for connection in self._own() if waits else ():
            if connection.inode in waits and connection.is_held:
                self._drivers[connection] = waits[connection.inode]
                connection.is_awaited, connection.may_stay_silent = True, False
                connection.is_abandoned |= are_abandoned

    def _find_marked(self, mark: str) -> None:
        """Find the programs that have the block's mark.

        One whose shell has ended is no longer a descendant.
        """
        # A signal to the whole group can end a program before any look. Its socket shows once it is dead.
        gives_up_at = now() + GRACE_SECONDS
        with suppress(OSError):
            while host.any_of_group_is_dying() and now() < gives_up_at:
                time.sleep(_TICK_SECONDS)
            self._marked = set(host.with_in_environment(mark))
