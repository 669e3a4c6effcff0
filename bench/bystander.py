"""A bystander's heartbeats, while another caller does the most that the limits allow."""

import json
import os
import resource
import selectors
import socket
import statistics
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from bench.generator import processes
from bench.tools import every, lockd, milliseconds, postgres, report, scratch
from lockd.rules import bounds
from lockd_client import Client, InvalidInput
from lockd_client.link import caller
from lockd_client.link.transport import Background
from tests.harness.http import fetch
from tests.harness.waiting import until

MEMORY_CAP = 512 << 20
WAITERS = bounds.WAITERS_PER_NAME
PAUSES = bounds.PAUSES
LONG_ROUNDS = 5
JOBS = 5000
LARGE_RUNS = 200
STEPS = 100_000
TTL_SECONDS = 10
PAUSE_SECONDS = 30
POLLING_SECONDS = 25


def beat(address, pipe):
    client, times = Client(address), []
    with client.lease("bystander", ttl=TTL_SECONDS) as lease:
        pipe.send("holding")
        # A percentile takes two.
        while not pipe.poll(0.02) or len(times) < 2:
            times.append(milliseconds(lambda: client.transport.call("Heartbeat", lease.credentials)))
    pipe.send(times)


@contextmanager
def heartbeats(server):
    """Yield a list that has the times of a bystander's heartbeats, once the block is over."""
    ours, theirs = processes.Pipe()
    processes.Process(target=beat, args=(server.address, theirs), daemon=True).start()
    theirs.close()
    ours.recv()
    times = []
    yield times
    ours.send("stop")
    # A lost lease ends the bystander, and this with it.
    times += ours.recv()


def report_heartbeats(times):
    slow = statistics.quantiles(times, n=100, method="inclusive")[-1]
    report("  a heartbeat, 99th percentile", slow, "ms", at_most=250)
    report("  the slowest", max(times), "ms", at_most=1000)


def at_once(servers, method, requests):
    """Send them all without waiting, to each replica in turn, and again any that is refused as overload."""
    transports = [server.client().transport for server in servers]
    requests = [{"request_id": caller.new_id(), **each} for each in requests]
    answered = threading.Semaphore(0)

    def send(link, request):
        yield from link.call(method, request, retry_seconds=600, try_seconds=60)
        answered.release()

    for number, request in enumerate(requests):
        transport = transports[number % len(servers)]
        Background(transport.endpoints, send(transport.link, request), at=0)
    assert all(answered.acquire(timeout=120) for _ in requests)
    return requests


def waiters(names, **terms):
    return [{"name": name, "guid": "g", "supervised": True, "wait_seconds": 600, **terms} for name in names]


def pauses_run_out(servers):
    """10,000 pauses run out together, on 10,000 waiters of 10 names each"""
    ends = time.monotonic() + PAUSE_SECONDS
    for start in range(0, PAUSES, 200):
        terms = {"reason": "r", "for_seconds": max(1, ends - time.monotonic())}
        at_once(servers, "Pause", [{"name": f"t{start + n}", **terms} for n in range(200)])
    tables = [[f"t{(n + more) % PAUSES}" for more in range(9)] for n in range(WAITERS)]
    queued = waiters(map(str, range(WAITERS)))
    at_once(servers, "Acquire", [each | {"reads": reads} for each, reads in zip(queued, tables, strict=True)])
    if time.monotonic() >= ends:
        print(
            "  MISSED: the pauses ran out before the waiters had all come, so the next figures are too good"
        )
    until(
        lambda: not servers[0].sql("SELECT 1 FROM lockd_runs WHERE state IN ('waiting', 'offered') LIMIT 1"),
        120,
    )


def waiters_cancel(servers):
    """10,000 waiters that share a name all cancel"""
    servers[0].client().acquire("busy", guid="g")
    asked = at_once(servers, "Acquire", waiters(["busy"] * WAITERS, reads=["shared"]))
    at_once(servers, "Cancel", [{"request_id": each["request_id"]} for each in asked])


def a_period_ends(servers):
    """10,000 waiters are skipped at once, and 10,000 leases expire"""
    client = servers[0].client()
    client.acquire("daily", guid="g", once="day")
    at_once(servers, "Acquire", waiters(["daily"] * WAITERS, once="day"))
    client.complete("daily", guid="g")
    at_once(servers, "Acquire", waiters(map(str, range(WAITERS)), ttl_seconds=3))
    until(lambda: len(client.status().runs) == 1)


def long_values(servers):
    """Values far too long, and 600,000 parameters"""
    params = dict.fromkeys(map(str, range(600_000)), "")
    for _ in range(LONG_ROUNDS):
        for fields in ({"ttl_seconds": "9" * 8_000_000 + "x"}, {"params": params}, {"name": "é" * 1_000_000}):
            assert fetch(f"{servers[0].url}/v1/Acquire", "POST", json.dumps(fields)).status == 400
        with suppress(InvalidInput):
            servers[0].client().acquire("a", guid="g", params=params)


def a_connection_each(servers):
    """10,000 waiters poll over a connection each, then all hang up"""
    servers[0].client().acquire("busy", guid="g")
    with ExitStack() as links, selectors.DefaultSelector() as selector:
        for number in range(WAITERS):
            port = int(servers[number % len(servers)].url.rpartition(":")[2])
            link = links.enter_context(socket.create_connection(("127.0.0.1", port)))
            query = f"name=busy&guid={number}&request_id={number}&wait_seconds=600&poll_seconds=15"
            request = f"POST /v1/Acquire?{query} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 0\r\n\r\n"
            link.sendall(request.encode())
            selector.register(link, selectors.EVENT_READ, request.encode())
        ends = time.monotonic() + POLLING_SECONDS
        while time.monotonic() < ends:
            for key, _ in selector.select(1):
                if key.fileobj.recv(1 << 16).startswith(b"HTTP"):
                    key.fileobj.sendall(key.data)
        until(lambda: len(servers[0].client().status("busy").waiters) == WAITERS)
    until(lambda: not servers[0].sql("SELECT 1 FROM lockd_runs WHERE state = 'waiting' AND NOT away"))


def many_jobs(servers):
    """5,000 jobs get settings, miss them, and succeed"""
    names = [f"job{n}" for n in range(JOBS)]
    at_once(servers, "SetJob", [{"name": name, "expect_every_seconds": 2} for name in names])
    until(lambda: len(servers[-1].client().status().missed) == len(names))
    for method in ("Acquire", "Complete"):
        at_once(servers, method, [{"name": name, "guid": "g"} for name in names])


def large_runs(servers):
    """200 runs with 500 long parameters and 1,000 names are listed and archived"""
    client, names = servers[0].client(), [f"table/{n}" for n in range(1000)]
    for number in range(LARGE_RUNS):
        params = {f"P{n}": f"day {number} key {n} " * 200 for n in range(bounds.PARAMS)}
        with client.lease("large", params=params, write=names):
            pass
    assert sum(1 for _ in client.history("large")) == LARGE_RUNS
    with scratch() as folder:
        assert client.archive(older_than=0, to=folder / "old.gz").runs == LARGE_RUNS


def a_long_run(servers):
    """A run with 100,000 steps is shown and archived"""
    client = servers[0].client()
    run = client.acquire("long", guid="g")
    for start in range(0, STEPS, STEPS // 10):
        steps = [
            {"name": "long", "guid": "g", "step": f"s{start + n}", "rows": 1} for n in range(STEPS // 10)
        ]
        at_once(servers, "Report", steps)
    client.complete("long", guid="g")
    assert len(client.run(run.id).steps) == STEPS
    assert fetch(f"{servers[0].url}/run?id={run.id}").status == 200
    with scratch() as folder:
        assert client.archive(older_than=0, to=folder / "old.gz").runs == 1


LOADS = [
    pauses_run_out,
    waiters_cancel,
    a_period_ends,
    long_values,
    a_connection_each,
    many_jobs,
    large_runs,
    a_long_run,
]


@contextmanager
def capped(server):
    """Kill it as a container's limit would. Yield a function that gives its peak."""
    status = Path(f"/proc/{server.process.pid}/status")

    def peak():
        return 1024 * int(status.read_text().partition("VmHWM:")[2].split()[0])

    def enforce():
        if server.process.poll() is None and peak() > MEMORY_CAP:
            server.kill()

    with every(0.05, enforce):
        yield peak


def measure(load, databases):
    with ExitStack() as parts:
        servers = [parts.enter_context(lockd(each)) for each in databases]
        peaks = [parts.enter_context(capped(each)) for each in servers]
        with heartbeats(servers[0]) as times:
            load(servers)
        print(f"  {load.__doc__}")
        report_heartbeats(times)
        report("  the server's peak", max(peak() for peak in peaks) / 2**20, "MiB", at_most=512)


def main():
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    chosen = [load for load in LOADS if load.__name__.startswith(os.environ.get("BENCH_LOAD", ""))]
    print("On SQLite")
    for load in chosen:
        measure(load, [None])
    print("On two PostgreSQL replicas")
    with postgres() as database:
        for load in chosen:
            measure(load, [database.new_database()] * 2)
