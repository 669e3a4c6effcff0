"""Asking a probe, which is a program that says whether work elsewhere goes on."""

import os
import selectors
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

_KEPT_BYTES = 4096
_QUOTED_CHARACTERS = 300


class NoAnswer(Exception):
    """The probe did not print `running` or `ended` and exit 0. The message says what it did instead."""


def says_running(
    command: Sequence[str], timeout_seconds: float, environment: Mapping[str, str] | None = None
) -> bool:
    """Return True for `running` and False for `ended`, or raise NoAnswer."""
    try:
        probe = subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        raise NoAnswer(f"the probe could not be started: {error}") from None
    with probe:
        try:
            printed, complaint = _finish(probe, timeout_seconds)
        except subprocess.TimeoutExpired:
            raise NoAnswer(f"the probe did not finish within {timeout_seconds:g} seconds") from None
        finally:
            if probe.returncode is None:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(probe.pid, signal.SIGKILL)
    if probe.returncode == 0 and printed.lower() in ("running", "ended"):
        return printed.lower() == "running"
    if probe.returncode < 0:
        cause = f"the probe was killed by signal {-probe.returncode}"
    elif probe.returncode > 0:
        cause = f"the probe exited {probe.returncode}"
    else:
        cause = f"the probe printed {printed[:_QUOTED_CHARACTERS]!r}, not `running` or `ended`"
    raise NoAnswer(f"{cause}: {complaint[-_QUOTED_CHARACTERS:]}" if complaint else cause)


def _finish(probe: "subprocess.Popen[bytes]", timeout_seconds: float) -> tuple[str, str]:
    """Return its stdout and stderr. `communicate` would keep all that a probe in a loop prints."""
    assert probe.stdout and probe.stderr
    deadline = time.monotonic() + timeout_seconds
    printed, complaint = bytearray(), bytearray()
    with selectors.DefaultSelector() as pipes:
        pipes.register(probe.stdout, selectors.EVENT_READ, printed)
        pipes.register(probe.stderr, selectors.EVENT_READ, complaint)
        while pipes.get_map():
            if (seconds_left := deadline - time.monotonic()) <= 0:
                raise subprocess.TimeoutExpired(probe.args, timeout_seconds)
            for pipe, _ in pipes.select(seconds_left):
                if chunk := os.read(pipe.fd, _KEPT_BYTES):
                    pipe.data.extend(chunk)
                else:
                    pipes.unregister(pipe.fileobj)
            if len(printed) > _KEPT_BYTES:
                raise NoAnswer("the probe printed far more than `running` or `ended`")
            del complaint[:-_KEPT_BYTES]
    probe.wait(deadline - time.monotonic())
    return _one_line(printed), _one_line(complaint)


def _one_line(output: bytearray) -> str:
    return " ".join(output.decode(errors="replace").split())
