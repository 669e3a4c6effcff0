"""The programs and connections that a failed or terminated step leaves behind."""

import os
import signal
import threading
import time
from collections.abc import Callable, Collection

from lockd_client.link import caller, threads
from lockd_watch import host, sockets, tree
from lockd_watch.lookout import Lookout
from lockd_watch.offspring import Offspring

_GRACE_SECONDS = 10
_LOOK_SECONDS = 0.05
_COUNT_SECONDS = 0.2
# As lockctl.sh has it.
_MARKS = "LOCKD_JOB_MARK"


class Remains(Lookout):
    def __init__(self, lockd_ports: Collection[int]) -> None:
        super().__init__(lockd_ports, is_the_job=True)
        self._programs = Offspring(os.getpid())
        self._counting = threading.RLock()
        self._mark = caller.new_id()
        self._read_table({})
        # What had no process before the step began is not the step's.
        orphans = {ends: row for ends, row in self._table.tcp.items() if not row.inode}
        self._at_start, self._started_at = self._table._replace(tcp=orphans), tree.now()

    def keep_in_sight(self, is_at_work: Callable[[], bool]) -> None:
        """A program whose shell dies first is no descendant, so it is known by its mark or an earlier count.

        Adopting orphans would leave those of a healthy step as zombies, since Dagster collects none.
        """

        def keep_counting() -> None:
            while is_at_work():
                self._count()
                time.sleep(_COUNT_SECONDS)

        os.environ[_MARKS] = ":".join(filter(None, [os.environ.get(_MARKS), self._mark]))
        threads.start(keep_counting)

    def stop_marking(self) -> None:
        if others := [each for each in os.environ.pop(_MARKS, "").split(":") if each not in ("", self._mark)]:
            os.environ[_MARKS] = ":".join(others)

    def note(self) -> None:
        self._count(host.with_in_environment(self._mark))
        self.look()

    def spare_own_connections(self) -> None:
        """For a process that goes on to other steps."""
        self._own, self._inherited = [], set(sockets.held_by([os.getpid()]))

    def stop_programs(self) -> None:
        self.note()
        tree.signal_all(self._programs.living.values(), signal.SIGTERM)
        kills_at = tree.now() + _GRACE_SECONDS
        while self._programs.living:
            time.sleep(_LOOK_SECONDS)
            self.note()
            if tree.now() >= kills_at:
                tree.signal_all(self._programs.living.values(), signal.SIGKILL)

    def find_connections_of_the_dead(self) -> None:
        """A signal to the whole group can end a program before any look. Its socket shows once it is dead."""
        gives_up_at = tree.now() + _GRACE_SECONDS
        while host.any_of_group_is_dying() and tree.now() < gives_up_at:
            time.sleep(_LOOK_SECONDS)
        if self._read_table({}):
            self._open += self._new_orphans(self._at_start, self._started_at)

    def _count(self, marked: Collection[int] = ()) -> None:
        with self._counting:
            self._programs.count(orphans=marked)

    def _pids(self) -> list[int]:
        return list(self._programs.living)
