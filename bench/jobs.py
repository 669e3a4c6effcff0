"""10,000 scheduled jobs: applying them, and what they cost afterwards. BENCH_JOBS sets another number."""

import os
import time
from functools import partial

import psutil

from bench.bystander import heartbeats
from bench.inputs import jobs_file
from bench.tools import lockd, medians, milliseconds, postgres, report
from tests.harness.postgres import find_programs

COUNT = int(os.environ.get("BENCH_JOBS", 10_000))
IDLE_SECONDS = 10
SAMPLES = 300


def apply_beside_a_bystander(server):
    apply = partial(server.client().apply_jobs, jobs_file(COUNT))
    with heartbeats(server) as times:
        report(f"Applying {COUNT:,} jobs", milliseconds(apply) / 1000, "s", at_most=5)
        report("Applying them again", milliseconds(apply) / 1000, "s", at_most=5)
    report("A bystander's slowest heartbeat meanwhile", max(times), "ms", at_most=1000)
    assert sum(job.deadline_at is not None for job in server.client().jobs()) == COUNT


def cycle(client):
    with client.lease("team0/job0"):
        pass


CALLS = {
    "A lease": cycle,
    "check": lambda client: client.check("team0/job0"),
    "status": lambda client: client.status(),
    "job show": lambda client: client.job("team0/job0"),
}


def measure(new_database):
    with lockd(new_database()) as many, lockd(new_database()) as one:
        apply_beside_a_bystander(many)
        one.client().apply_jobs(jobs_file(1))
        for what, call in CALLS.items():
            crowded, alone = medians([partial(call, server.client()) for server in (many, one)], SAMPLES)
            report(f"{what}, against a server with one job", crowded / alone, "times", at_most=1.2)
        process = psutil.Process(many.process.pid)
        process.cpu_percent()
        time.sleep(IDLE_SECONDS)
        report("The idle server's share of a core", process.cpu_percent(), "%", at_most=2)


def main():
    print("On SQLite")
    measure(lambda: None)
    if find_programs():
        print("On PostgreSQL")
        with postgres() as database:
            measure(database.new_database)
