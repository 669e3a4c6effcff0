"""The demo's first story: a load is killed in mid statement and retried, under a file lock and under lockd.

The programs that it runs are in killed_load/. lockd learns of the stand-in warehouse's sessions from a probe,
so the story needs no right to copy another process's sockets, which most containers withhold.
"""

import fcntl
import json
import os
import signal
import subprocess
import sys
import textwrap
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from subprocess import PIPE, Popen
from typing import Any

from killed_load import driver
from killed_load.driver import Execute
from scratch import scratch_folder, scratch_lockd

PROGRAMS = Path(__file__).absolute().parent / "killed_load"
NAME, DAY, ROWS = "dw/sales", "2026-12-31", 1000
LOAD = ["load.py", DAY]
PATIENCE_SECONDS = 120
INTRODUCTION = f"""\
PART 1. load.py inserts a day's {ROWS:,} sales, unless they are there already. We kill it and retry it.
The warehouse is a small stand-in. Like a real one, it finishes the statement of a killed client."""


def play() -> None:
    print(INTRODUCTION)
    if sys.platform != "linux":
        print("This demo needs a Unix, and is tested only on Linux. Elsewhere lockctl watches less of a job.")
    with scratch_folder() as folder, warehouse(folder) as execute:
        os.environ["PATH"] = f"{PROGRAMS}:{os.environ['PATH']}"
        under_a_file_lock(execute, folder / "sales.lock")
        execute("DELETE FROM sales")
        with scratch_lockd(folder, "--warehouse", "dw/=probe:ask_warehouse.py"):
            under_lockd(execute)


def under_a_file_lock(execute: Execute, lock: Path) -> None:
    print("\nWith a file lock (flock):")
    with inserts_held_up(execute):
        kill_during_insert(start_with_flock(lock), execute)
        print("  The lock died with the load, so the retry starts at once.")
        retry = start_with_flock(lock)
        wait_until(lambda: len(inserting_pids(execute)) == 2, "the retry's INSERT")
    assert retry.wait(PATIENCE_SECONDS) == 0
    print("  Both INSERTs commit.")
    check_rows(execute, 2 * ROWS, "Every sale is there twice.")


def under_lockd(execute: Execute) -> None:
    print("\nWith lockd, which has a short script (a probe) to ask this warehouse what is still running:")
    # Even if a check fails, the retry is awaited. It would otherwise outlive the lockd that it reports to.
    with ExitStack() as awaited:
        with inserts_held_up(execute):
            kill_during_insert(start_with_lockctl(), execute)
            # On stderr it says why it waits, which the story tells once, from the status.
            retry = awaited.enter_context(start_with_lockctl("--wait", "5m", stderr=PIPE))
            show_why_the_retry_waits()
            print("  The INSERT commits. Only then does the retry start.")
        _, complaints = retry.communicate(timeout=PATIENCE_SECONDS)
    assert retry.returncode == 0, complaints
    check_rows(execute, ROWS, "Every sale is there once.")


def show_why_the_retry_waits() -> None:
    wait_until(lambda: status()["waiters"], "the retry to wait")
    wait_until(lambda: "probe" in status()["runs"][0]["description"], "lockd to ask the probe")
    [killed] = status()["runs"]
    assert killed["state"] == "settling", killed
    print(f"  The retry waits, since the killed run still holds {NAME}. `lockctl status` says why:")
    print(textwrap.indent(textwrap.fill(killed["description"], 80), "    "))


@contextmanager
def warehouse(folder: Path) -> Iterator[Execute]:
    command = [sys.executable, PROGRAMS / "warehouse.py", driver.address(), folder / "warehouse.db"]
    with Popen(command, stdout=PIPE, text=True) as server:
        try:
            assert server.stdout and server.stdout.readline() == "ready\n"
            with driver.connect("demo") as execute:
                execute("CREATE TABLE sales (day TEXT, id INTEGER)")
                execute(
                    "CREATE TABLE new_sales AS "
                    "WITH RECURSIVE ids (id) AS (SELECT 1 UNION SELECT id + 1 FROM ids LIMIT ?) "
                    "SELECT ? AS day, id FROM ids",
                    ROWS,
                    DAY,
                )
                yield execute
        finally:
            server.terminate()


@contextmanager
def inserts_held_up(execute: Execute) -> Iterator[None]:
    """Hold SQLite's write lock, so that an INSERT lasts as long as the story needs on any machine."""
    execute("BEGIN IMMEDIATE")
    try:
        yield
    finally:
        execute("ROLLBACK")


def start_with_flock(lock: Path) -> Popen[bytes]:
    """Do as `flock --nonblock --no-fork` does, since not every system has that program."""
    with lock.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return Popen(LOAD, pass_fds=[file.fileno()])


def start_with_lockctl(*options: str, stderr: int | None = None) -> Popen[bytes]:
    command = ["lockctl", "run", NAME, *options, "--", *LOAD]
    print(f"$ {' '.join(command)}")
    return Popen(command, stderr=stderr)


def status() -> dict[str, Any]:
    return json.loads(subprocess.check_output(["lockctl", "status", NAME, "--json"]))


def kill_during_insert(job: Popen[bytes], execute: Execute) -> None:
    wait_until(lambda: inserting_pids(execute), "the load's INSERT")
    [pid] = inserting_pids(execute)
    print("  We kill load.py during its INSERT, which runs on in the warehouse.")
    os.kill(pid, signal.SIGKILL)
    job.wait(PATIENCE_SECONDS)


def inserting_pids(execute: Execute) -> list[int]:
    return [pid for _name, pid, statement in execute("SHOW SESSIONS") if statement.startswith("INSERT")]


def check_rows(execute: Execute, expected: int, verdict: str) -> None:
    wait_until(lambda: not inserting_pids(execute), "every INSERT to end")
    [[rows, sales]] = execute("SELECT count(*), count(DISTINCT id) FROM sales")
    assert (rows, sales) == (expected, ROWS), (rows, sales)
    print(f"  The warehouse has {rows:,} rows. {verdict}")


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
