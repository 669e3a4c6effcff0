"""What settling costs: watching a job, and the time from its last session's end to the next holder."""

import statistics
import subprocess
import time
from contextlib import closing

import psutil
import psycopg

from bench.tools import command_medians, lockd, postgres, report, scratch
from tests.harness.runs import watchdog_of
from tests.harness.server import BIN
from tests.harness.shell import Shell, finish
from tests.harness.waiting import until
from tests.upgrade.release import unpack

ROUNDS = 15
WATCH_SECONDS = 30
# Its two seconds begin when the lock is let go, however long the waiter takes to come.
STATEMENT = "SELECT pg_sleep(2) FROM pg_advisory_lock(1)"
IS_ACTIVE = f"SELECT pid FROM pg_stat_activity WHERE query = '{STATEMENT}'"


def a_run_that_ends_well(server, folder):
    run = [BIN / "lockctl", "run", "x", "--on-expiry", "release", "--", "true"]
    released = ["env", f"PYTHONPATH={unpack(folder).env['PYTHONPATH']}", *run]
    before, now = command_medians([released, ["env", *run[:3], *run[5:]]], LOCKD_ADDR=server.address)
    report("lockctl run x -- true", now, "ms")
    report("  against release 0.1.0", now / before, "times", at_most=1.02)


def watching(lockctl, url):
    idle = "for n in $(seq 90); do sleep 600 & done"
    script = f'{idle}; for n in $(seq 9); do psql {url} -c "SELECT pg_sleep(600)" & done'
    job = lockctl.start("run", "covered/big", "--", "sh", "-c", f"{script}; wait")
    watchdog = watchdog_of(job)
    until(lambda: len(watchdog.children(recursive=True)) == 100)
    time.sleep(3)
    both = [psutil.Process(job.pid), watchdog]
    for process in both:
        process.cpu_percent()
    time.sleep(WATCH_SECONDS)
    report(
        "Watching 100 processes, CPU of lockctl and its watchdog",
        sum(p.cpu_percent() for p in both),
        "%",
        at_most=1,
    )
    job.terminate()
    finish(job, 143)


def hand_over_ms(lockctl, client, warehouse, name):
    with psycopg.connect(warehouse.url("postgres")) as gate:
        gate.execute("SELECT pg_advisory_lock(1)")
        job = lockctl.start("run", name, "--", "psql", warehouse.url("postgres"), "-c", STATEMENT)
        until(lambda: warehouse.execute(IS_ACTIVE))
        waiter = lockctl.start("run", name, "--wait", "1m", "--", "date", "+%s.%N", stderr=subprocess.DEVNULL)
        until(lambda: client.status(name).waiters)
    last_seen = time.time()
    job.terminate()
    while (asked := time.time()) and warehouse.execute(IS_ACTIVE):
        last_seen = asked
    return 1000 * (float(finish(waiter).stdout) - last_seen)


def main():
    with postgres() as warehouse, scratch() as folder:
        url = warehouse.url("postgres")
        with (
            lockd(None, "--warehouse", f"covered/={url}") as server,
            closing(Shell(folder, ["lockctl"], LOCKD_ADDR=server.address)) as lockctl,
        ):
            a_run_that_ends_well(server, folder)
            watching(lockctl, url)
            for name, how in (("x", "with no set-up"), ("covered/x", "with a login")):
                gaps = [hand_over_ms(lockctl, server.client(), warehouse, name) for _ in range(ROUNDS)]
                report(f"From a session's end to the next job, {how}", statistics.median(gaps), "ms")
                report(f"  the longest of {ROUNDS}", max(gaps), "ms", at_most=1000)
