"""The one load generator: threads that each take and release a name of their own, over and over."""

import multiprocessing
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import psutil

from lockd_client import Client

# grpcio, which speaks to etcd, does not survive a fork.
processes = multiprocessing.get_context("spawn")


class Load(NamedTuple):
    per_second: float
    median_ms: float
    server_microseconds: float
    generator_cores: float


def lockd_holder(address):
    client = Client(address)
    return lambda name: client.lease(name, ttl=60, wait=60)


def cpu_seconds(pids):
    roots = [psutil.Process(pid) for pid in pids]
    return sum(sum(each.cpu_times()[:2]) for root in roots for each in (root, *root.children(recursive=True)))


def names_of(clients):
    return [f"bench-{number}" for number in range(clients)]


def _generate(connect, address, names, ready, warm_up_seconds, seconds, results):
    hold, took = connect(address), []
    with hold(names[0]):
        pass
    ready.wait()
    begin = time.perf_counter() + warm_up_seconds

    def cycle(name):
        while (started := time.perf_counter()) < begin + seconds:
            with hold(name):
                pass
            if started > begin:
                took.append(time.perf_counter() - started)

    with ThreadPoolExecutor(len(names)) as pool:
        cycles = [pool.submit(cycle, name) for name in names]
        time.sleep(max(0, begin - time.perf_counter()))
        cpu = time.process_time()
        for each in cycles:
            # An error leaves no result, which fails the round.
            each.result()
    results.put((took, (time.process_time() - cpu) / seconds))
    # PostgreSQL has a process for each connection, whose CPU time has yet to be read.
    ready.wait(60)


def measure(connect, address, server_pids, clients, process_count=1, seconds=3, warm_up_seconds=0.5):
    names = names_of(clients)
    ready, results = processes.Barrier(process_count + 1), processes.Queue()
    workers = [
        processes.Process(
            target=_generate,
            args=(connect, address, names[index::process_count], ready, warm_up_seconds, seconds, results),
        )
        for index in range(process_count)
    ]
    for worker in workers:
        worker.start()
    ready.wait(60)
    time.sleep(warm_up_seconds)
    cpu = cpu_seconds(server_pids)
    times, loads = zip(*(results.get(timeout=seconds + 60) for _ in workers), strict=True)
    cpu = cpu_seconds(server_pids) - cpu
    ready.wait(60)
    for worker in workers:
        worker.join()
    took = [each for one in times for each in one]
    return Load(len(took) / seconds, 1000 * statistics.median(took), 1e6 * cpu / len(took), sum(loads))


def _wait_and_work(connect, address, pipe):
    hold = connect(address)
    while pipe.recv():
        pipe.send("asking")
        with hold("handed"):
            began = time.monotonic()
        pipe.send(began)


def hand_over_ms(connect, holder_address, waiter_address=None, rounds=40):
    """Return the median time from leaving one process's block to entering another's."""
    ours, theirs = processes.Pipe()
    waiter = processes.Process(
        target=_wait_and_work, args=(connect, waiter_address or holder_address, theirs), daemon=True
    )
    waiter.start()
    hold, gaps = connect(holder_address), []
    for _ in range(rounds):
        with hold("handed"):
            ours.send(True)
            ours.recv()
            # Long enough for etcd's watch to catch up, which it does ten times a second.
            time.sleep(0.25)
            released = time.monotonic()
        gaps.append(1000 * (ours.recv() - released))
    ours.send(False)
    waiter.join()
    return statistics.median(gaps)
