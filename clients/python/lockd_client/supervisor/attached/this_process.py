"""The one lookout that all of a process's lease blocks share. It does not look at all for a short block."""

import logging
import os
import time
from _thread import RLock
from collections.abc import Callable

from lockd_client.link import exports
from lockd_client.link.per_process import PerProcess
from lockd_client.link.schedule import looks
from lockd_client.supervisor.attached.owners import BlockScope, Owners
from lockd_client.supervisor.pace import Pace
from lockd_client.supervisor.processes.offspring import Offspring
from lockd_client.supervisor.processes.tree import now
from lockd_client.supervisor.sockets.descriptors import SocketView
from lockd_client.supervisor.sockets.evidence import Evidence
from lockd_client.supervisor.sockets.lookout import Lookout

log = logging.getLogger("lockd_client")

# A block that succeeds in less time than this cannot have given up on a statement.
SHORT_SECONDS = 0.02
_TICK_SECONDS = 0.05
# After telling the blocks what was seen, rest for this many times as long as that took.
_REST_PER_TELLING = 200
# Blocks that succeed share a recent look, so that looking takes at most a tenth of the time.
_REST_PER_LAST_LOOK = 10


class ThisProcess:
    def __init__(self) -> None:
        # A real lock, even if gevent has patched `threading`. It is re-entrant for the sake of signal
        # handlers.
        self.lock = RLock()
        self.offspring, self.owners = Offspring(os.getpid()), Owners()
        self.lookout = Lookout(SocketView(self._pids), Evidence(ignored_ports=exports.lockd_ports([])))
        # The blocks whose work has not ended, oldest first, each with what to call when there is news.
        self.blocks: dict[BlockScope, Callable[[], object]] = {}
        self._is_ticking = self._has_told = False
        self._tellings, self._tell_at = Pace(_REST_PER_TELLING), 0.0

    @property
    def has_fresh_look(self) -> bool:
        return now() - self.lookout.looked_at < _REST_PER_LAST_LOOK * self.lookout.looks.cost_seconds

    def add(self, scope: BlockScope, tell: Callable[[], object]) -> None:
        self.blocks[scope] = tell
        self._tick_soon()

    def note_requests(self, is_last_word: bool) -> None:
        """Until a block is left, only a request that has been kept waiting is worth a look at the stacks."""
        known = self.lookout.connections
        waiting = [each for each in known if is_last_word or each.is_unanswered]
        self.owners.note_requests(known, waiting, list(self.blocks))

    def drop_copies(self) -> None:
        self.lookout.rest()

    def _pids(self) -> list[int]:
        self.offspring.count()
        self.owners.note_programs(self.offspring.programs, self.blocks)
        return [os.getpid(), *self.offspring.programs]

    def _tick_soon(self) -> None:
        if self.blocks and not self._is_ticking:
            self._is_ticking = True
            looks().set(self._tick, now() + _TICK_SECONDS)

    def _tick(self) -> None:
        try:
            with self.lock:
                oldest = next(iter(list(self.blocks)), None)
                if oldest is None or (oldest.is_open and now() - oldest.began_at < SHORT_SECONDS):
                    self.lookout.rest()
                else:
                    self._watch()
                self.lookout.forget(used_before=oldest.began_at - _TICK_SECONDS if oldest else now())
        except Exception:
            # Every block of the process counts on this thread.
            log.exception("cannot look at this process's connections")
        self._is_ticking = False
        self._tick_soon()

    def _watch(self) -> None:
        self.lookout.watch()
        has_news = bool(self.lookout.connections or self.offspring.programs or self.lookout.remote.signs)
        if (has_news or self._has_told) and now() >= self._tell_at:
            began = time.thread_time()
            self.note_requests(is_last_word=False)
            for tell in list(self.blocks.values()):
                tell()
            self._tellings.note(time.thread_time() - began)
            self._has_told, self._tell_at = has_news, now() + self._tellings.rest_seconds


this_process = PerProcess(ThisProcess, in_child=ThisProcess.drop_copies)
