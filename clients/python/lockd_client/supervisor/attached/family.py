"""A process and the programs that it has started, as its supervisor process sees them from outside."""

import os
import signal
from collections.abc import Callable, Collection

import psutil

from lockd_client.supervisor.attached.orders import SocketCopy
from lockd_client.supervisor.processes import tree
from lockd_client.supervisor.processes.offspring import Offspring
from lockd_client.supervisor.processes.suspension import GuardedSuspension, Suspension
from lockd_client.supervisor.sockets.connection_watch import ConnectionWatch
from lockd_client.supervisor.sockets.descriptors import RawSocket, SocketPlace, SocketView
from lockd_client.supervisor.sockets.evidence import Evidence
from lockd_client.supervisor.sockets.lookout import Lookout


class FamilySocketView(SocketView):
    """The parent tells us which sockets it has, and sends us copies of those that we may not open."""

    def __init__(
        self, parent: int, pids: Callable[[], list[int]], ask: Callable[[SocketCopy], object]
    ) -> None:
        super().__init__(pids)
        self.parents_sockets: dict[int, SocketPlace] = {}
        self.sent_copies: dict[int, RawSocket] = {}
        self._parent, self._ask = parent, ask
        self._asked: set[int] = set()

    @property
    def parent_lives(self) -> bool:
        return os.getppid() == self._parent

    def held(self, copies: set[int]) -> dict[int, SocketPlace]:
        held = (self.parents_sockets if self.parent_lives else {}) | super().held(copies)
        for inode in self.sent_copies.keys() - held.keys():
            self.sent_copies.pop(inode).close()
        self._asked &= held.keys()
        return held

    def still_holds(self, inode: int, place: SocketPlace) -> bool:
        if place.pid == self._parent:
            return self.parent_lives and inode in self.parents_sockets
        return super().still_holds(inode, place)

    def copy(self, inode: int, place: SocketPlace) -> RawSocket | None:
        if copy := self.sent_copies.pop(inode, None) or super().copy(inode, place):
            self._asked.discard(inode)
        elif inode not in self._asked:
            self._asked.add(inode)
            self._ask(SocketCopy(inode, place))
        return copy


class Family(ConnectionWatch):
    def __init__(
        self,
        parent: int,
        evidence: Evidence,
        ask: Callable[[SocketCopy], object],
        inherited: Collection[int] = (),
    ) -> None:
        # While this is set, the parent is part of the work. Afterwards only its programs are.
        self.parent_is_at_work = False
        # What the parent starts from now on is no longer the work's.
        self.parent_has_moved_on = True
        self.name: str | None = None
        # Programs that are only waited for, since they may be somebody else's.
        self.spared: set[int] = set()
        self._parent = parent
        self.offspring = Offspring(parent)
        self.view = FamilySocketView(parent, self._pids, ask)
        super().__init__(Lookout(self.view, evidence, inherited))
        self.lookout.remote.distrusted.add(parent)
        self._programs: list[psutil.Process] = []

    def begin(self, name: str) -> None:
        """The parent begins its work now. Its earlier programs, and we ourselves, are no part of that."""
        self.offspring = Offspring(self._parent, strangers=tree.glimpse(self._parent))
        self.name, self.parent_is_at_work, self.parent_has_moved_on = name, True, False

    def is_at_work(self) -> bool:
        if self.parent_is_at_work:
            # Count them at every turn. If the parent died, a program that is not yet known would be lost.
            self.offspring.count(self._counts_from_parent)
            return True
        self._programs = self.offspring.at_work(self._counts_from_parent)
        return bool(self._programs)

    def processes(self) -> list[psutil.Process]:
        programs = self._stoppable()
        is_included = self.parent_is_at_work and self.view.parent_lives
        return [psutil.Process(self._parent), *programs] if is_included else programs

    def terminate(self) -> None:
        """Signal only the programs. The parent gets a message instead, so that it can raise an exception."""
        tree.signal_all(self._stoppable(), signal.SIGTERM)

    def suspension(self) -> Suspension:
        return GuardedSuspension(self.processes)

    def let_go(self, has_failed: bool, is_cut_short: bool) -> None:
        self.lookout.look()
        super().let_go(has_failed, is_cut_short)

    def _program_names(self) -> list[str]:
        if self._has_ended:
            return []
        return [self.name] if self.name else tree.names(self._programs[:3])

    @property
    def _counts_from_parent(self) -> bool:
        return self.view.parent_lives and not self.parent_has_moved_on

    def _stoppable(self) -> list[psutil.Process]:
        return [
            each for each in self.offspring.at_work(self._counts_from_parent) if each.pid not in self.spared
        ]

    def _pids(self) -> list[int]:
        self.offspring.count(self._counts_from_parent)
        return list(self.offspring.programs)
