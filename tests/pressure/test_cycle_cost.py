"""A plain acquire and release costs what it did, so that speed cannot drain away a feature at a time."""

import json
import select
import subprocess
import sys
from itertools import pairwise
from statistics import median_low

import pytest

from tests.harness import counted_programs
from tests.harness.server import Server, environment

# For one empty lease block, on SQLite.
RECORDED = {
    "Python statements in the server": 1944,
    "Python statements in the client": 687,
    "SQL statements": 17,
    "rows written": 10,
}
CYCLES = 32
# The programs' clocks stand still, so neither would ever give up by itself.
PATIENCE_SECONDS = 60


def start_counted(*arguments, stderr=None):
    return subprocess.Popen(
        [sys.executable, "-m", counted_programs.__name__, *arguments],
        cwd=counted_programs.ROOT,
        env=environment(LOGNAME="etl"),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=stderr,
        text=True,
    )


class CountedServer(Server):
    def _spawn(self, arguments):
        with self.log_file.open("w") as log:
            return start_counted("server", *arguments, stderr=log)


def totals_of(program, server):
    print(file=program.stdin, flush=True)
    has_answered = select.select([program.stdout], [], [], PATIENCE_SECONDS)[0]
    answer = has_answered and program.stdout.readline()
    assert answer, f"A cycle did not end, so nothing was counted. The server's log:\n{server.log()}"
    return json.loads(answer)


@pytest.fixture
def cost(tmp_path, new_migrated_file, request):
    """That of the median cycle, since a few also fill a cache or tidy a heap."""
    server = CountedServer(tmp_path, new_migrated_file()).launch()
    request.addfinalizer(server.kill)
    client = start_counted("client", server.await_ready().address)
    request.addfinalizer(client.wait)
    request.addfinalizer(client.kill)
    totals = [totals_of(client, server) | totals_of(server.process, server) for _ in range(CYCLES)]
    return {
        what: median_low(after[what] - before[what] for before, after in pairwise(totals))
        for what in RECORDED
    }


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a lease block does not watch its work")
def test_a_cycle_costs_within_a_tenth_of_what_is_recorded(cost):
    moved = [
        f"{what}: {cost[what]}, where {recorded} is recorded"
        for what, recorded in RECORDED.items()
        if 10 * abs(cost[what] - recorded) >= recorded
    ]
    assert not moved, (
        "The work of one acquire and release has moved by a tenth or more.\n"
        + "\n".join(moved)
        + "\nIf it rose, take the new work off the path of a run that does not use it. If it fell, or every "
        f"run needs the new work, put this in {__file__}:\nRECORDED = {json.dumps(cost, indent=4)}"
    )
