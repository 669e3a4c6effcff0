"""Endings that lockd has yet to hear of. They outlive their process and a reboot.

Each is a file of `field=value` lines, named after its token and its method. lockctl.sh shares them.
`ended_at`, in seconds since 1970, stands for late_seconds.
`reported` and `was_cut_short` are the supervisor's.
"""

import logging
import os
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

from lockd_client.link import caller
from lockd_client.link.state import state_folder

log = logging.getLogger("lockd_client")

_TYPES = {"token": int, "exit_code": int, "errors": int, "ended_at": float, "reported": float}
_FLAGS = ("all_closed", "work_may_go_on", "was_cut_short")
# An ending that this lockd does not know may be for another, such as production's on a test host.
_KEPT_SECONDS = 90 * 86400
# A process that takes thousands of leases a second does not look for each.
_LOOK_AGAIN_SECONDS = 1.0


def folder() -> Path:
    return state_folder() / "endings"


class DiskOutbox:
    # For the whole process, since a program may make a client for each lease.
    _found_empty_at = -_LOOK_AGAIN_SECONDS
    # Endings that a lockd did not know, each with that lockd's addresses. They are not offered to it again.
    _not_known: ClassVar[set[tuple[str, tuple[object, ...]]]] = set()

    def __init__(self, addresses: Sequence[object]) -> None:
        self._addresses = tuple(addresses)

    def save(self, method: str, fields: dict[str, Any]) -> str | None:
        DiskOutbox._found_empty_at = -_LOOK_AGAIN_SECONDS
        path = folder() / f"{fields['token']}.{method}"
        if (late_seconds := fields.pop("late_seconds", None)) is not None:
            fields["ended_at"] = round(time.time() - late_seconds)
        lines = (
            f"{name}={'true' if value is True else ' '.join(str(value).splitlines())}\n"
            for name, value in fields.items()
            if value is not None and value is not False
        )
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            draft = path.with_suffix(f".{threading.get_native_id()}")
            with draft.open("w", encoding="utf-8", errors="replace") as file:
                file.writelines(lines)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
            sync_folder(path.parent)
        except OSError as error:
            log.warning(
                "cannot keep a run's ending in %s: %s. Set XDG_STATE_HOME to a folder that you can write to",
                path.parent,
                error.strerror,
            )
            return None
        return str(path)

    def was_empty_just_now(self) -> bool:
        return caller.now() - DiskOutbox._found_empty_at < _LOOK_AGAIN_SECONDS

    def waiting(self) -> list[tuple[str, str, dict[str, Any]]]:
        paths = []
        with suppress(OSError):
            paths = sorted(path for path in folder().iterdir() if path.suffix in (".Complete", ".Fail"))
        paths = [path for path in paths if (str(path), self._addresses) not in self._not_known]
        if not paths:
            DiskOutbox._found_empty_at = caller.now()
        endings = []
        for path in paths:
            # Another process may have delivered it.
            with suppress(FileNotFoundError):
                try:
                    endings.append((str(path), path.suffix[1:], _read(path)))
                except (PermissionError, ValueError) as error:
                    log.warning("cannot deliver the ending in %s: %s", path, error)
        return endings

    def discard(self, key: str) -> None:
        with suppress(OSError):
            Path(key).unlink()

    def set_aside(self, key: str) -> None:
        self._not_known.add((key, self._addresses))
        with suppress(OSError):
            if time.time() - Path(key).stat().st_mtime > _KEPT_SECONDS:
                self.discard(key)


def sync_folder(path: Path) -> None:
    # Windows cannot open a folder, and needs no such step.
    if sys.platform == "win32":
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _read(path: Path) -> dict[str, Any]:
    lines = (line.partition("=") for line in path.read_text(encoding="utf-8").splitlines())
    # A flag is written only when it is true.
    fields: dict[str, Any] = {
        name: True if name in _FLAGS else _TYPES.get(name, str)(value) for name, _, value in lines
    }
    if "ended_at" in fields:
        fields["late_seconds"] = max(0.0, time.time() - fields.pop("ended_at"))
    supervisor = {name: fields.pop(name) for name in ("was_cut_short", "reported") if name in fields}
    if supervisor and "work_may_go_on" not in fields:
        fields["supervisor"] = supervisor
    return fields
