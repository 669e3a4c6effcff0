"""Where this user's clients keep what must outlive a process."""

import os
import threading
import time
from contextlib import suppress
from pathlib import Path

_KEPT_SECONDS = 7 * 86400


def state_folder() -> Path:
    # Unlike Path.expanduser, this does not raise for a user who has no home.
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")  # noqa: PTH111
    return Path(state, "lockd")


def read_note(subject: object) -> str | None:
    with suppress(OSError):
        return _note(subject).read_text(encoding="utf-8")
    return None


def write_note(subject: object, text: str) -> None:
    """Keep it for a week, if it can be kept."""
    note = _note(subject)
    with suppress(OSError):
        note.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Another process may be reading it.
        draft = note.with_suffix(f".{threading.get_native_id()}")
        draft.write_text(text, encoding="utf-8")
        draft.replace(note)
        for each in note.parent.iterdir():
            if time.time() - each.stat().st_mtime > _KEPT_SECONDS:
                each.unlink()


def _note(subject: object) -> Path:
    # Imported late, since it loads OpenSSL, and a step inside a run reads no note.
    import hashlib

    return state_folder() / "notes" / hashlib.sha256(ascii(subject).encode()).hexdigest()
