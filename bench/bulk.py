"""Bulk work, through the commands that users type, beside a bystander that holds a lease."""

import os
import subprocess
import time
from contextlib import contextmanager, suppress
from functools import cache, partial

import psutil

from bench import inputs
from bench.bystander import capped, heartbeats, report_heartbeats
from bench.generator import cpu_seconds
from bench.tools import CHECKOUT, LOCKCTL, LOCKCTL_SH, LOCKD, PYTHON, chosen, every, lockd, report, scratch
from lockd_client import read_archive
from tests.harness.history import JOBS
from tests.harness.server import environment

_FULL_SIZE = 100_000
# The history is written in rounds of all its jobs.
RUNS = max(1, int(os.environ.get("BENCH_ROWS", _FULL_SIZE)) // JOBS) * JOBS
# At the full size, the log has 130 MB.
_REJECTS_PER_RUN = 13
# At the full size, on two cores.
_TARGET_SECONDS = {"import": 7.7, "history": 3, "csv": 2.3, "archive": 10.8, "log": 2.1, "log-sh": None}


@contextmanager
def memory_samples(pid):
    """Not from rusage, which would count the memory of this process, as it was at the fork."""
    root, samples = psutil.Process(pid), [0]

    def sample():
        with suppress(psutil.NoSuchProcess):
            samples.append(sum(each.memory_info().rss for each in (root, *root.children(recursive=True))))

    with every(0.1, sample):
        yield samples


def measure(what, command, server, folder, target):
    """Return the file that has the command's output."""
    output = folder / "output"
    env = environment(LOCKD_ADDR=server.address, LOCKD_URL=server.url)

    def cpu():
        return cpu_seconds([server.process.pid]) + sum(psutil.Process().cpu_times()[2:4])

    with capped(server) as server_peak, heartbeats(server) as times, output.open("w") as file:
        cpu_before, started = cpu(), time.perf_counter()
        with (
            subprocess.Popen(command, env=env, stdout=file) as process,
            memory_samples(process.pid) as memory,
        ):
            assert process.wait() == 0
        seconds, used = time.perf_counter() - started, cpu() - cpu_before
    report(what, seconds, "s", at_most=target if RUNS == _FULL_SIZE else None)
    report("  CPU of the command and the server", used, "s")
    report("  the command's peak", max(memory) / 2**20, "MiB", at_most=200)
    report("  the server's peak", server_peak() / 2**20, "MiB", at_most=512)
    report_heartbeats(times)
    return output


@cache
def history_in(folder):
    """The checkout that is timed writes it, since another's tables may be newer."""
    url = f"sqlite:///{folder}/history.db"
    program = f"from tests.harness.history import fill; fill({url!r}, {RUNS})"
    subprocess.run([PYTHON, "-c", program], cwd=CHECKOUT, check=True)
    return url


def importing(folder, target):
    inputs.write_status_table(folder / "status.csv", RUNS)
    with lockd() as server:
        command = [LOCKD, "import", "--from", folder / "status.csv", "--db", server.db, "--timezone", "UTC"]
        measure(f"lockd import, {RUNS:,} rows", command, server, folder, target)
        assert server.sql("SELECT COUNT(*) FROM lockd_runs WHERE imported") == [(RUNS,)]


def history_as_json(folder, target):
    with lockd(history_in(folder)) as server:
        command = [LOCKCTL, "history", "--json", "--limit", str(2 * RUNS)]
        output = measure(f"lockctl history --json, {RUNS:,} runs", command, server, folder, target)
    assert output.read_bytes().count(b'"host": "agent1"') == RUNS


def history_as_csv(folder, target):
    with lockd(history_in(folder)) as server:
        command = ["curl", "-sS", "--fail", "--noproxy", "*", f"{server.url}/history.csv"]
        output = measure(f"The CSV export, {RUNS:,} runs", command, server, folder, target)
    assert output.read_bytes().count(b"dw/job") == RUNS


def archive(folder, target):
    with lockd(history_in(folder)) as server:
        command = [LOCKCTL, "archive", "--older-than", "0", "--to", folder / "old.gz"]
        measure(f"lockctl archive, {RUNS:,} runs", command, server, folder, target)
    assert sum(run.name != "bystander" for run in read_archive(folder / "old.gz")) == RUNS


def count_log(program, folder, target):
    log, rejects = folder / "rejects.csv", RUNS * _REJECTS_PER_RUN
    inputs.write_rejects(log, rejects)
    with lockd() as server:
        run = server.client().acquire("load", guid="g")
        command = [*program, "report", "--name=load", "--guid=g", "--error-log", log, "--log-format", "csv"]
        what = f"{program[-1].name} report, a CSV log of {log.stat().st_size / 1e6:,.0f} MB"
        measure(what, command, server, folder, target)
        assert server.client().run(run.id).run.errors == rejects


# The archive empties the history, so it comes after the work that reads it.
_WORK = {
    "import": importing,
    "history": history_as_json,
    "csv": history_as_csv,
    "archive": archive,
    "log": partial(count_log, [LOCKCTL]),
    "log-sh": partial(count_log, ["sh", LOCKCTL_SH]),
}


def main():
    with scratch() as folder:
        for name in chosen("BENCH_WORK", _WORK):
            _WORK[name](folder, _TARGET_SECONDS[name])
