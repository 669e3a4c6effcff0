"""The benchmarks run to their end, at sizes so small that their figures mean nothing."""

import shutil
from functools import partial

import pytest

from bench import alternatives, basics, bystander, cycles, generator, tools
from bench.__main__ import PARTS
from tests.conftest import require
from tests.harness.postgres import find_programs
from tests.harness.server import ForkedServer

pytestmark = pytest.mark.slow

SMALL = {
    "basics": {
        "cpu_percent": partial(basics.cpu_percent, seconds=0),
        "hand_over_ms": partial(generator.hand_over_ms, rounds=1),
    },
    "bulk": {"RUNS": 500},
    "bystander": {"WAITERS": 5, "LOADS": [bystander.waiters_cancel]},
    "claimed": {"RUNS": 500, "SAMPLES": 1},
    "everything": {"SIZES": (2,), "SAMPLES": 1},
    "history": {"SIZES": (500, 1000), "SAMPLES": 1},
    "jobs": {"COUNT": 5, "SAMPLES": 1, "IDLE_SECONDS": 0},
    "jobs-page": {"JOBS": 5},
    "overlaps": {"RUNS": 500, "SAMPLES": 1},
    "pressure": {
        "QUEUES": (2, 3),
        "HAND_OVERS": 5,
        "FLOOD_SECONDS": 0.1,
        "FLOODED_TTL_SECONDS": 60,
        "LEASES": 5,
        "HOLD_SECONDS": 0,
    },
    "settling": {"ROUNDS": 1},
    "supervising": {
        "BLOCK_ROUNDS": 1,
        "BLOCKS_PER_ROUND": 2,
        "PROCESSES": 5,
        "CONNECTED_PROCESSES": 2,
        "WARM_UP_SECONDS": 0,
        "WATCH_SECONDS": 0.1,
    },
}
SMALL_LOADS = {
    **dict.fromkeys(("WAITERS", "JOBS", "STEPS"), 10),
    **dict.fromkeys(("LONG_ROUNDS", "LARGE_RUNS", "PAUSE_SECONDS", "POLLING_SECONDS"), 1),
    "PAUSES": 200,
}


@pytest.fixture
def shrink(monkeypatch):
    monkeypatch.setattr(tools, "Server", ForkedServer)
    monkeypatch.setattr(tools, "COMMAND_ROUNDS", 1)
    monkeypatch.setenv("BENCH_DB", "sqlite")

    def set_sizes(module, sizes):
        for name, size in sizes.items():
            monkeypatch.setattr(module, name, size)

    return set_sizes


# `cycles` has a test of its own. `remote` needs Trino, so it is only imported.
@pytest.mark.parametrize("part", [part for part in PARTS if part not in ("cycles", "remote")])
def test_a_part_reports_its_figures(shrink, capsys, part):
    require(find_programs(), "postgresql")
    require(shutil.which("redis-server"), "redis-server")
    shrink(PARTS[part], SMALL[part])
    PARTS[part].main()
    assert ": at most " in capsys.readouterr().out


def test_cycles_measures_the_chosen_systems_and_skips_a_missing_one(shrink, monkeypatch, capsys, tmp_path):
    require(find_programs(), "postgresql")
    monkeypatch.setenv("BENCH_SYSTEMS", "table, Prefect")
    monkeypatch.setattr(alternatives, "PREFECT", tmp_path / "prefect")
    # Cycles count if they start within the time, so there has to be enough of it to outlast a stall.
    briefly = partial(generator.measure, seconds=2, warm_up_seconds=0)
    shrink(cycles, {"ROUNDS": 1, "CLIENTS": 2, "measure": briefly})
    cycles.main()
    printed = capsys.readouterr().out
    assert "Skipped: Prefect" in printed
    assert "A status table in PostgreSQL, not safe\n    2 clients: " in printed
    assert "lockd" not in printed


@pytest.mark.parametrize("load", bystander.LOADS)
def test_a_bystanders_load_reaches_the_server(shrink, start_server, load):
    shrink(bystander, SMALL_LOADS)
    server = start_server()
    server.client().acquire("bystander", guid="g")
    load([server])
    assert "Traceback" not in server.log()
