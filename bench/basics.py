"""What one user feels: the wrapper's cost, a hand-over, and an idle server."""

import multiprocessing
import statistics
import sys
import time

import psutil

from bench.tools import command_medians, lockd, report
from lockd_client import Client
from tests.harness.server import BIN
from tests.harness.waiting import until


def wait_and_work(address, pipe):
    client = Client(address)
    while pipe.recv():
        with client.lease("handed", wait=30):
            began = time.monotonic()
        pipe.send(began)


def hand_over_ms(holder_address, waiter_address, rounds=100):
    """Return the median time from leaving one process's block to entering another's."""
    ours, theirs = multiprocessing.Pipe()
    waiter = multiprocessing.Process(target=wait_and_work, args=(waiter_address, theirs), daemon=True)
    waiter.start()
    client, gaps = Client(holder_address), []
    for _ in range(rounds):
        with client.lease("handed"):
            ours.send(True)
            until(lambda: client.status("handed").waiters)
            time.sleep(0.02)
            released = time.monotonic()
        gaps.append(1000 * (ours.recv() - released))
    ours.send(False)
    waiter.join()
    return statistics.median(gaps)


def cpu_percent(process, seconds=10):
    process.cpu_percent()
    time.sleep(seconds)
    return process.cpu_percent()


def main():
    with lockd() as server:
        process = psutil.Process(server.process.pid)
        report("Idle server, CPU", cpu_percent(process), "%", at_most=2)
        server.client().acquire("held", guid="g")
        report("Idle server with a lease, CPU", cpu_percent(process), "%", at_most=2)
        report("Idle server, memory", process.memory_info().rss / 1e6, "MB", at_most=100)
        commands = [[sys.executable, "-c", "import grpc, click"], [BIN / "lockctl", "run", "x", "--", "true"]]
        bare, wrapped = command_medians(commands, LOCKD_ADDR=server.address)
        report("lockctl run x -- true", wrapped, "ms")
        report("  against importing grpc and click", wrapped / bare, "times", at_most=2)
        report(
            "From a release to the next waiter's work",
            hand_over_ms(server.address, server.address),
            "ms",
            at_most=10,
        )
