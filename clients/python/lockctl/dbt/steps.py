"""Turns the plug-in's notes into steps, on a thread of its own so that nothing waits for lockd."""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lockctl.output import say
from lockd_client.errors import LeaseLost, LockdError
from lockd_shared.remote import CLIENT

if TYPE_CHECKING:
    from lockd_client.core.holding import Holding
    from lockd_client.link.transport import Transport

# lockd alerts once for each step that has errors, so past these the failed tests share one step.
MOST_STEPS_WITH_ERRORS = 20
OTHER_MODELS = "(other models)"
_STEP_CHARACTERS = 255
_LOOK_SECONDS = 0.02
_RETRY_SECONDS = 86400
# After dbt has ended, the lease is kept while the remaining steps are recorded. That stops when lockd has
# been silent for the first of these times, or after the second in any case.
_SILENCE_SECONDS, _CATCH_UP_SECONDS = 3, 30

# A method of the API, and its fields.
ApiCall = tuple[str, dict[str, Any]]


class Steps:
    """What to tell lockd for each note."""

    def __init__(self) -> None:
        self._open: dict[str, None] = {}
        self._with_errors: set[str] = set()

    def calls_for(self, note: dict[str, Any]) -> Iterator[ApiCall]:
        step = note.get("step", "")[:_STEP_CHARACTERS]
        match note["kind"]:
            case "started":
                self._open[step] = None
                yield "StartStep", {"step": step}
            case "ended":
                self._open.pop(step, None)
                yield "EndStep", {"step": step, "failed": note["failed"]}
                if note["rows"] is not None:
                    yield "Report", {"step": step, "rows": note["rows"]}
            case "test_failed":
                if len(self._with_errors) < MOST_STEPS_WITH_ERRORS:
                    self._with_errors.add(step)
                counted_on = step if step in self._with_errors else OTHER_MODELS
                yield (
                    "Report",
                    {"step": counted_on, "errors": 1, "error_log": f"{step}: {note['test']} failed\n"},
                )

    def last_calls(self) -> list[ApiCall]:
        """dbt has ended, so any model that it had not finished has failed."""
        return [("EndStep", {"step": step, "failed": True}) for step in self._open]


class Reporter:
    """Records dbt's steps while dbt runs. It is the wrapper's `Companion`."""

    def __init__(self, folder: Path, variables: dict[str, str]) -> None:
        self._notes = folder / "notes.jsonl"
        self._variables = variables
        self._dbt_has_ended = threading.Event()
        self._thread = threading.Thread(target=self._report, daemon=True)
        self._answered_at = 0.0
        self._first_refusal: LockdError | None = None

    def start(self, transport: "Transport", holding: "Holding") -> dict[str, str]:
        self._transport, self._holding = transport, holding
        self._notes.touch()
        self._thread.start()
        return self._variables

    def finish(self) -> None:
        self._dbt_has_ended.set()
        ended_at = time.monotonic()
        while self._thread.is_alive():
            silent_at = max(ended_at, self._answered_at) + _SILENCE_SECONDS
            if (patience := min(silent_at, ended_at + _CATCH_UP_SECONDS) - time.monotonic()) <= 0:
                say("warning: lockd is slow or away, so some models are not recorded as steps")
                break
            self._thread.join(patience)
        if self._first_refusal:
            say(f"warning: some models are not recorded in full: {self._first_refusal}")
        with suppress(OSError):
            if not self._notes.stat().st_size:
                say("no steps are recorded, since lockctl's plug-in needs dbt Core 1.8 or newer on this host")

    def _report(self) -> None:
        steps = Steps()
        # The wrapper learns of a lost lease from its own heartbeats.
        with suppress(LeaseLost):
            for note in self._follow():
                if note["kind"] == "remote":
                    self._holding.note_remote(CLIENT, note["warehouse"])
                for call in steps.calls_for(note):
                    self._send(*call)
            for call in steps.last_calls():
                self._send(*call)

    def _follow(self) -> Iterator[dict[str, Any]]:
        unfinished, is_last_look = b"", False
        with self._notes.open("rb") as notes:
            while not is_last_look:
                is_last_look = self._dbt_has_ended.wait(_LOOK_SECONDS)
                *lines, unfinished = (unfinished + notes.read()).split(b"\n")
                for line in lines:
                    # A full disk can tear a line.
                    with suppress(ValueError):
                        yield json.loads(line)

    def _send(self, method: str, fields: dict[str, Any]) -> None:
        request = {**self._holding.credentials, **fields, "request_id": self._transport.link.caller.new_id()}
        try:
            self._transport.call(method, request, retry_seconds=_RETRY_SECONDS)
        except LeaseLost:
            raise
        except LockdError as refusal:
            # Such as one open step too many. That model's rows and tests are still counted.
            self._first_refusal = self._first_refusal or refusal
        self._answered_at = time.monotonic()
