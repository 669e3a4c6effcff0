"""A thread that does the background work of every lease in the process, each piece at its time."""

import math
import threading
from collections.abc import Callable

from lockd_client.link import caller, threads
from lockd_client.link.per_process import PerProcess

# Heartbeats that fall due in one slot leave in one frame.
_SLOT_SECONDS = 0.02
# A timed wait stands still while the host is suspended, so `caller.now()` is read at least this often.
_LONGEST_SLEEP_SECONDS = 1.0

Beat = Callable[[], None]


class Schedule:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)
        self._slots: dict[int, set[Beat]] = {}
        self._slot_of: dict[Beat, int] = {}
        self._wakes_at = math.inf
        threads.start(self._run)

    def set(self, beat: Beat, at: float) -> None:
        """Call `beat` once, at that time on `caller.now()` and no longer at any other."""
        slot = math.ceil(at / _SLOT_SECONDS)
        with self._lock:
            self._remove(beat)
            self._slot_of[beat] = slot
            self._slots.setdefault(slot, set()).add(beat)
            if at < self._wakes_at:
                self._changed.notify()
                self._wakes_at = at

    def cancel(self, beat: Beat) -> None:
        with self._lock:
            self._remove(beat)

    def _remove(self, beat: Beat) -> None:
        # A signal handler's exception can leave any of these changes half made, so each is forgiving.
        if (slot := self._slot_of.pop(beat, -1)) in self._slots:
            self._slots[slot].discard(beat)
            if not self._slots[slot]:
                del self._slots[slot]

    def _run(self) -> None:
        while True:
            for beat in self._await_due():
                beat()

    def _await_due(self) -> list[Beat]:
        with self._lock:
            while True:
                now, first = caller.now(), min(self._slots, default=None)
                if first is not None and first * _SLOT_SECONDS <= now:
                    due = list(self._slots.pop(first))
                    for beat in due:
                        self._remove(beat)
                    return due
                soonest = math.inf if first is None else first * _SLOT_SECONDS
                self._wakes_at = min(soonest, now + _LONGEST_SLEEP_SECONDS)
                self._changed.wait(self._wakes_at - now)


schedule = PerProcess(Schedule)
# Looking at the work of lease blocks has a thread of its own, since a heartbeat must never wait for it.
looks = PerProcess(Schedule)
