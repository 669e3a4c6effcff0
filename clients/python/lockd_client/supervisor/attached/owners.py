"""Which of a process's lease blocks a program or a request belongs to.

A block counts all that began while it was open, unless that is known to be another block's. Without the
exception, each of a pool of loaders would wait for all the others.
"""

import asyncio
import os
import sys
import threading
from collections.abc import Collection, Iterable
from typing import Any

from lockd_client.core.findings import OPEN
from lockd_client.supervisor.attached import callers
from lockd_client.supervisor.processes import tree
from lockd_client.supervisor.processes.offspring import Program
from lockd_client.supervisor.processes.tree import now
from lockd_client.supervisor.sockets.connections import DatabaseConnection


class BlockScope:
    """When and where one block runs."""

    def __init__(self, task: "asyncio.Task[Any] | None", around: Collection["BlockScope"]) -> None:
        self.began_at, self.task, self._around = now(), task, around
        self.thread, self.thread_id = threading.current_thread(), threading.get_native_id()
        self.is_open, self.has_failed = True, False

    def includes(self, other: "BlockScope") -> bool:
        """Return whether the other's work is this one's too."""
        if self.thread is other.thread:
            return self.task is other.task or self in other._around
        # A pool's threads inherit no context, so nothing says who gave them their work.
        may_have_given_it = self.thread is threading.main_thread() and other.began_at >= self.began_at
        return self in other._around or (self.has_failed and may_have_given_it)


class Owners:
    def __init__(self) -> None:
        self._of_programs: dict[int, BlockScope | None] = {}
        # For each connection: the block whose code was seen waiting on it, and the request that it waited
        # for.
        self._of_requests: dict[DatabaseConnection, tuple[BlockScope | None, int | None]] = {}

    def note_programs(self, programs: dict[int, Program], scopes: Iterable[BlockScope]) -> None:
        """Decide each program's block when the program is first seen.

        That holds after the block has ended.
        """
        if not programs.keys() <= self._of_programs.keys():
            outermost = {each.thread_id: each for each in reversed(list(scopes)) if each.is_open}
            for pid, program in programs.items():
                if pid not in self._of_programs:
                    self._of_programs[pid] = self._first_owner(pid, program, outermost.get(program.thread))
        self._of_programs = {pid: self._of_programs[pid] for pid in programs}

    def _first_owner(self, pid: int, program: Program, of_its_thread: BlockScope | None) -> BlockScope | None:
        if of_its_thread and program.started_at > of_its_thread.began_at:
            return of_its_thread
        # A program can start others long after its block has ended.
        fields = tree.stat(pid)
        return self._of_programs.get(int(fields[1])) if fields else None

    def note_requests(
        self,
        known: Iterable[DatabaseConnection],
        waiting: Iterable[DatabaseConnection],
        scopes: Collection[BlockScope],
    ) -> None:
        self._of_requests = {each: self._of_requests[each] for each in known if each in self._of_requests}
        new = {
            each.inode: each
            for each in waiting
            if each.state == OPEN and each.place and each.pid == os.getpid()
            if each not in self._of_requests or self._of_requests[each][1] != each.request
        }
        if not new or len(scopes) < 2:
            return
        self._of_requests |= {each: (None, each.request) for each in new.values()}
        stacks = sys._current_frames()
        for scope in scopes:
            if scope.is_open:
                frames = callers.frames_of(scope.task or stacks.get(scope.thread.ident or 0))
                for inode in callers.waits_in(frames).keys() & new.keys():
                    self._of_requests[new[inode]] = (scope, new[inode].request)

    def is_anothers_program(self, pid: int, scope: BlockScope) -> bool:
        owner = self._of_programs.get(pid)
        # Tasks and green threads share one thread, and Linux knows only which thread started a program.
        return owner is not None and owner.thread_id != scope.thread_id and not scope.includes(owner)

    def is_anothers_request(self, connection: DatabaseConnection, scope: BlockScope) -> bool:
        owner, request = self._of_requests.get(connection, (None, None))
        is_latest = not connection.is_held or connection.state != OPEN or connection.request == request
        return owner is not None and is_latest and not scope.includes(owner)
