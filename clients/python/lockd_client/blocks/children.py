"""The programs that a lease block starts. They can outlive it, and so can their statements."""

import sys
from contextlib import suppress

from lockd_client.link import caller

# Linux gives a process's start in hundredths of a second.
_TICK_SECONDS = 0.01


class Children:
    def __init__(self) -> None:
        self._since = caller.now()
        self._work_of_the_dead = _work_of_the_dead()

    def any_at_all(self) -> bool:
        """Return whether the process has a child, or has had one since the block began."""
        import psutil

        return bool(psutil.Process().children()) or _work_of_the_dead() != self._work_of_the_dead

    def any_left_running(self) -> bool:
        """Return whether one that began inside the block still runs."""
        import psutil

        from lockd_watch.host import is_at_work, is_idle_forkserver

        began = psutil.boot_time() + self._since - _TICK_SECONDS if sys.platform == "linux" else 0
        for child in psutil.Process().children():
            with suppress(psutil.NoSuchProcess):
                if child.create_time() >= began and is_at_work(child) and not is_idle_forkserver(child):
                    return True
        return False


def _work_of_the_dead() -> int:
    """Return a number that grows whenever a child is collected."""
    if sys.platform == "win32":
        return 0
    import resource

    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt
