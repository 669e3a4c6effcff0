"""lockctl's start does not grow unnoticed. The work is counted, so no clock decides."""

import json
import os
import sys
from pathlib import Path

import pytest

from tests.harness.server import BIN

# On Python 3.11. Later ones run up to a twentieth fewer lines.
RECORDED = {
    "run": {
        "our lines": 4218,
        "our modules": 62,
        "libraries' modules": 89,
        "standard modules that we name": 43,
    },
    "step": {
        "our lines": 3315,
        "our modules": 54,
        "libraries' modules": 46,
        "standard modules that we name": 36,
    },
    "watchdog": {
        "our lines": 353,
        "our modules": 15,
        "libraries' modules": 0,
        "standard modules that we name": 14,
    },
}
# These take far more time than they add to the counts.
TOO_DEAR = {
    "run": {"lockd_client.records", "psutil"},
    "step": {"lockd_client.records", "psutil", "asyncio", "ssl", "grpclib"},
    "watchdog": {"lockd_client.records", "psutil", "asyncio", "ssl", "logging", "dataclasses", "pathlib"},
}
# A stall can only add work: a retry, or a step that stops waiting for its wrapper. So the best try counts.
TRIES = 5
COUNTED = (sys.executable, "-P", Path(__file__).with_name("count_start.py"), "start.json")


def measure(shell, server, name, process):
    command = {
        "run": (*COUNTED, "run", name, "--", "true"),
        "step": ("lockctl", "run", name, "--", *COUNTED, "step", "load", "--", "true"),
        "watchdog": COUNTED,
    }[process]
    bare = shell("env", "-i")
    # lockctl runs a few lines for each variable, so it gets the same ones on every machine.
    variables = {
        "PATH": f"{BIN}:{os.defpath}",
        "LOCKD_ADDR": server.address,
        "XDG_STATE_HOME": bare.folder,
        "TEST_FOLDER": bare.folder,
        "PYTHONDONTWRITEBYTECODE": os.environ.get("PYTHONDONTWRITEBYTECODE", ""),
    }
    bare(*(f"{variable}={value}" for variable, value in variables.items()), *command)
    found = json.loads((bare.folder / "start.json").read_text())
    return found["counts"], TOO_DEAR[process].intersection(found["loaded"])


@pytest.mark.parametrize("process", RECORDED)
def test_the_start_has_not_grown_by_a_tenth(shell, server, name, process):
    recorded = RECORDED[process]
    for _ in range(TRIES):
        counts, too_dear = measure(shell, server, name, process)
        risen = [what for what in recorded if counts[what] > 1.1 * recorded[what]]
        if not (risen or too_dear):
            break
    update = f"set RECORDED[{process!r}] in tests/pressure/test_start_cost.py to {counts}"
    assert not too_dear, f"{process} now imports {too_dear}. PYTHONPROFILEIMPORTTIME=1 shows from where"
    assert not risen, (
        f"The start of {process} has grown by over a tenth in: {', '.join(risen)}. It was {recorded}. "
        f"Import what is new only where it is used. If every start needs it, {update}"
    )
    assert counts["our lines"] > recorded["our lines"] / 2, f"To guard what has been gained, {update}"
