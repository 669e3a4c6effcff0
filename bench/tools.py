import os
import statistics
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import click

from tests.harness.postgres import Postgres
from tests.harness.server import BIN, Server, environment

COMMAND_ROUNDS = 30
_OTHER = os.environ.get("BENCH_CHECKOUT")
CHECKOUT = Path(_OTHER).absolute() if _OTHER else Path(__file__).parents[1]
PROGRAMS = CHECKOUT / ".venv/bin" if _OTHER else BIN
LOCKD, LOCKCTL, PYTHON = (PROGRAMS / name for name in ("lockd", "lockctl", "python"))
LOCKCTL_SH = CHECKOUT / "clients/shell/lockctl.sh"


@contextmanager
def scratch():
    # Not /tmp, which may be in memory and make fsync free.
    with tempfile.TemporaryDirectory(prefix="lockd-bench-", dir="/var/tmp") as folder:
        yield Path(folder)


@contextmanager
def lockd(db=None, *options, env=None):
    with scratch() as folder:
        server = Server(folder, db or f"sqlite:///{folder}/lockd.db", *options, env=env)
        server.programs = PROGRAMS
        server.start()
        try:
            yield server
        finally:
            server.kill()


@contextmanager
def postgres():
    server = Postgres(durable=True).create()
    try:
        yield server
    finally:
        server.destroy()


@contextmanager
def every(seconds, call):
    """Make the call again and again, on another thread, for as long as the block lasts."""
    is_over = threading.Event()

    def repeat():
        while not is_over.wait(seconds):
            call()

    threading.Thread(target=repeat, daemon=True).start()
    try:
        yield
    finally:
        is_over.set()


def milliseconds(call):
    started = time.perf_counter()
    call()
    return 1000 * (time.perf_counter() - started)


def medians(calls, rounds):
    """Time the calls in turn, so that a noisy moment hits them all alike."""
    times = [[milliseconds(call) for call in calls] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def command_medians(commands, **env):
    run = partial(subprocess.run, env=environment(**env), check=True, capture_output=True)
    return medians([partial(run, command) for command in commands], COMMAND_ROUNDS)


def chosen(variable, names):
    """Return the names that the variable lists, with commas between them, or else all."""
    wanted = [each.strip().lower() for each in os.environ.get(variable, "").split(",") if each.strip()]
    if unknown := set(wanted) - set(names):
        raise click.ClickException(f"{variable} takes {', '.join(names)}, not {', '.join(sorted(unknown))}")
    return [name for name in names if name in wanted or not wanted]


def report(what, value, unit="", at_most=None, at_least=None):
    verdict = ""
    if at_most is not None:
        verdict = f"{'met' if value <= at_most else 'MISSED'}: at most {at_most}"
    if at_least is not None:
        verdict = f"{'met' if value >= at_least else 'MISSED'}: at least {at_least}"
    print(f"  {what:<66}{value:>11,.2f} {unit:<6}{verdict}", flush=True)
