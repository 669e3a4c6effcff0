"""A durable acquire and release, beside etcd, a plain Redis lock, a plain status table and Prefect."""

import os
import shutil
import statistics
from collections import defaultdict
from collections.abc import Callable
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from bench import alternatives, peers
from bench.generator import Load, hand_over_ms, lockd_holder, measure
from bench.tools import chosen, lockd, postgres, report
from tests.harness.postgres import find_programs

ROUNDS = int(os.environ.get("BENCH_ROUNDS", 5))
CLIENTS = 64
# With this much of a core, the generator is at Python's limit or is taking CPU from the server.
_SATURATED = 0.8


class Round(NamedTuple):
    alone: Load
    together: Load
    hand_over_ms: float | None = None


class System(NamedTuple):
    title: str
    play_round: Callable[[], Round]
    # The command that installs it, if it is missing.
    missing: str | None = None


@contextmanager
def on_sqlite():
    with lockd() as server:
        yield server.address, [server.process.pid]


@contextmanager
def on_postgresql():
    with postgres() as database, lockd(database.new_database()) as server:
        yield server.address, [server.process.pid, database.pid]


@contextmanager
def peer(start):
    with start() as server:
        yield server.address, [server.process.pid]


def generated_round(start, connect, hands_over=False):
    with start() as (address, pids):
        return Round(
            measure(connect, address, pids, 1),
            # Each system gets whichever spread of the generator suits it better.
            max(measure(connect, address, pids, CLIENTS, count) for count in (1, 2)),
            hand_over_ms(connect, address, rounds=15) if hands_over else None,
        )


def prefect_round():
    with alternatives.prefect_server() as measure_with:
        return Round(measure_with(1), measure_with(CLIENTS))


def systems():
    def generated(*arguments, **options):
        return partial(generated_round, *arguments, **options)

    etcd, redis = partial(peer, peers.etcd_server), partial(peer, peers.redis_server)
    no_etcd = None if shutil.which("etcd") else "apt-get install etcd-server"
    no_redis = None if shutil.which("redis-server") else "apt-get install redis-server"
    no_postgresql = None if find_programs() else "apt-get install postgresql"
    no_prefect = None if alternatives.PREFECT.exists() else "make .venv-prefect/ready"
    table = generated(alternatives.status_table, alternatives.status_table_holder)
    return {
        "etcd": System("etcd", generated(etcd, peers.etcd_holder, hands_over=True), no_etcd),
        "sqlite": System("lockd on SQLite", generated(on_sqlite, lockd_holder, hands_over=True)),
        "postgresql": System("lockd on PostgreSQL", generated(on_postgresql, lockd_holder), no_postgresql),
        "etcd-one-lease": System(
            "etcd, one lease reused", generated(etcd, peers.etcd_holder_with_one_lease), no_etcd
        ),
        "redis": System("Redis, not durable", generated(redis, peers.redis_holder), no_redis),
        "table": System("A status table in PostgreSQL, not safe", table, no_postgresql),
        "prefect": System("Prefect's concurrency limits", prefect_round, no_prefect),
    }


def print_figures(title, rounds):
    def median(loads):
        return Load._make(map(statistics.median, zip(*loads, strict=True)))

    one, many = median(each.alone for each in rounds), median(each.together for each in rounds)
    bound = ", which may be the limit" if many.generator_cores > _SATURATED else ""
    cpu = f"{many.server_microseconds:,.0f} us of server CPU, generator on {many.generator_cores:.2f} cores"
    print(f"  {title}\n    {CLIENTS} clients: {many.per_second:,.0f} cycles a second, {cpu}{bound}")
    alone = f"{one.per_second:,.0f} cycles a second, {one.median_ms:.2f} ms"
    print(f"    one client: {alone}, {one.server_microseconds:,.0f} us of server CPU")
    if gaps := [each.hand_over_ms for each in rounds if each.hand_over_ms is not None]:
        print(f"    from a release to the next waiter's work: {statistics.median(gaps):.2f} ms")


def compare_with_etcd(rounds):
    def compare(what, name, figure, **target):
        if name in rounds:
            pairs = zip(rounds[name], rounds["etcd"], strict=True)
            ratio = statistics.median(figure(ours) / figure(theirs) for ours, theirs in pairs)
            report(f"{what} against etcd", ratio, "times", **target)

    def rate(each):
        return each.together.per_second

    compare("lockd on SQLite, cycles a second", "sqlite", rate, at_least=1.8)
    compare("lockd on PostgreSQL, cycles a second", "postgresql", rate, at_least=1)
    compare("One client's cycle", "sqlite", lambda each: each.alone.median_ms, at_most=1)
    compare("Hand-over", "sqlite", lambda each: each.hand_over_ms, at_most=3)


def main():
    known, installed, rounds = systems(), [], defaultdict(list)
    for name in chosen("BENCH_SYSTEMS", known):
        if known[name].missing:
            print(f"  Skipped: {known[name].title}. It needs `{known[name].missing}`")
        else:
            installed.append(name)
    for _ in range(ROUNDS):
        for name in installed:
            rounds[name].append(known[name].play_round())
    for name, played in rounds.items():
        print_figures(known[name].title, played)
    if "etcd" in rounds:
        compare_with_etcd(rounds)
