"""Many leases, long queues, and more load than lockd can serve."""

import os
import statistics
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import pairwise

import psutil

from bench.generator import lockd_holder, measure, processes
from bench.tools import lockd, milliseconds, report
from lockd_client import Client
from lockd_client.link import caller, streams
from lockd_proto.lockd_pb2 import AcquireRequest
from tests.harness.waiting import until

LEASES = 50_000
HOLD_SECONDS = int(os.environ.get("BENCH_HOLD_SECONDS", 300))
FLOOD_SECONDS = 20
FLOODED_TTL_SECONDS = 5
QUEUES = (200, 2000)
HAND_OVERS = 1000


def hold(address, count, ttl, pipe):
    """Keep that many lease blocks open until told to stop. Report how many were lost."""
    client = Client(address)

    def enter(numbers):
        with ExitStack() as stack:
            leases = [stack.enter_context(client.lease(f"held/{number}", ttl=ttl)) for number in numbers]
            return leases, stack.pop_all()

    with ThreadPoolExecutor(50) as pool:
        opened = list(pool.map(enter, (range(start, count, 50) for start in range(50))))
        pipe.send("holding")
        pipe.recv()
        # Each raises LeaseLost if its lease was lost, or ever went a TTL without a heartbeat.
        checks = [pool.submit(lease.check) for leases, _ in opened for lease in leases]
        list(pool.map(lambda each: each[1].close(), opened))
    pipe.send(sum(check.exception() is not None for check in checks))


class Holder:
    def __init__(self, server, count, ttl):
        self._server = server
        self._pipe, theirs = processes.Pipe()
        processes.Process(target=hold, args=(server.address, count, ttl, theirs), daemon=True).start()
        theirs.close()
        self._pipe.recv()

    def lost(self):
        self._pipe.send("stop")
        unfinished = "SELECT count(*) FROM lockd_runs WHERE name LIKE 'held/%' AND status <> 'C'"
        return self._pipe.recv() + self._server.sql(unfinished)[0][0]


def megabytes(server):
    return psutil.Process(server.process.pid).memory_info().rss / 1e6


def many_leases():
    with lockd() as server:
        holder, client = Holder(server, LEASES, 60), server.client()
        times, memory, ends = [], 0, time.monotonic() + HOLD_SECONDS
        # A percentile takes two.
        while time.monotonic() < ends or len(times) < 2:
            with ExitStack() as stack:
                times.append(
                    milliseconds(lambda stack=stack: stack.enter_context(client.lease("probe", ttl=60)))
                )
            memory = max(memory, megabytes(server))
            time.sleep(0.02)
        report(f"{LEASES:,} leases for {HOLD_SECONDS} s: lost", holder.lost(), at_most=0)
        report("  server memory", memory, "MB", at_most=400)
        report("  acquire, 99th percentile", statistics.quantiles(times, n=100)[-1], "ms", at_most=50)


def queue_hand_over_ms(waiters):
    """Every waiter goes straight back to the end of the queue, so it stays that long."""
    with lockd() as server:
        client, entered, done = server.client(), [], threading.Event()

        def wait_in_turn():
            while not done.is_set():
                with client.lease("queue", wait=600):
                    entered.append(time.perf_counter())
                    if len(entered) > HAND_OVERS:
                        done.set()

        with ThreadPoolExecutor(waiters) as pool:
            with client.lease("queue"):
                futures = [pool.submit(wait_in_turn) for _ in range(waiters)]
                until(lambda: server.sql("SELECT count(*) FROM lockd_claims")[0][0] > waiters, 120)
                time.sleep(1)
            for future in futures:
                future.result()
        return 1000 * statistics.median(
            later - earlier for earlier, later in pairwise(entered[: HAND_OVERS + 1])
        )


def flood(address, per_second, seconds, results):
    """Offer new runs at that rate, without waiting for answers as a polite client would."""
    stream = streams.pool().stream(Client(address).transport.endpoints[0])
    codes, sent, began = Counter(), 0, time.monotonic()

    def offer(identity):
        request = AcquireRequest(request_id=identity, name=identity, guid="g", supervised=True, ttl_seconds=1)
        pending = []
        pending.append(
            stream.send(
                "Acquire",
                request.SerializeToString(),
                lambda: codes.update(each.result.code for each in pending),
            )
        )

    while (elapsed := time.monotonic() - began) < seconds:
        for _ in range(due := min(2000, int(elapsed * per_second) - sent)):
            offer(caller.new_id())
        sent += due
        time.sleep(0.002)
    results.put((sent, dict(codes)))


def overload():
    with lockd() as server:
        capacity = measure(lockd_holder, server.address, [server.process.pid], 64).per_second
        holder, results = Holder(server, 500, FLOODED_TTL_SECONDS), processes.Queue()
        flooder = processes.Process(
            target=flood, args=(server.address, 11 * capacity, FLOOD_SECONDS, results), daemon=True
        )
        flooder.start()
        memory = 0
        while results.empty():
            memory = max(memory, megabytes(server))
            time.sleep(0.1)
        sent, codes = results.get()
        flooder.kill()
        answered = sum(codes.values())
        what = f"Overload for {FLOOD_SECONDS} s: starts answered, against {capacity:,.0f} cycles a second"
        report(what, answered / FLOOD_SECONDS / capacity, "times", at_least=10)
        report("  still unanswered at the end", sent - answered)
        report("  granted a second", codes.pop(0, 0) / FLOOD_SECONDS)
        report("  refused a second, as UNAVAILABLE", codes.pop(14, 0) / FLOOD_SECONDS)
        report("  other answers", sum(codes.values()), at_most=0)
        report("  server memory", memory, "MB", at_most=400)
        report(f"  lost, of 500 leases with a TTL of {FLOODED_TTL_SECONDS} s", holder.lost(), at_most=0)


def main():
    short, long = map(queue_hand_over_ms, QUEUES)
    report(
        f"Hand-over with {QUEUES[0]} waiters, {short:.2f} ms, and {QUEUES[1]:,}, {long:.2f} ms",
        long / short,
        "times",
        at_most=2,
    )
    overload()
    many_leases()
