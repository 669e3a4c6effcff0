"""The programs that a process starts from now on, remembered so that its death does not scatter them."""

from collections.abc import Collection
from contextlib import suppress

import psutil

from lockd_watch import host, tree


class Offspring:
    """A program whose parent dies before it is counted is lost, unless the root adopts it or it is named."""

    def __init__(self, root: int) -> None:
        self._root = root
        self._strangers = set(tree.glimpse(root))
        self._ended: set[int] = set()
        self.living: dict[int, psutil.Process] = {}

    def count(self, from_root: bool = True, orphans: Collection[int] = ()) -> None:
        while True:
            found = set(tree.glimpse(self._root) if from_root else ())
            for pid in (*self.living, *orphans):
                if pid not in found:
                    found.update([pid], tree.glimpse(pid))
            found -= self._strangers
            # A copy, since another thread may be reading it.
            known = dict(self.living)
            for pid in found - known.keys():
                with suppress(psutil.Error):
                    known[pid] = psutil.Process(pid)
            self.living = {pid: each for pid, each in known.items() if host.is_at_work(each)}
            ended_before, self._ended = self._ended, found.union(known) - self.living.keys()
            # One that has just ended may have handed its children to the root, behind our back.
            if self.living or self._ended <= ended_before:
                return
