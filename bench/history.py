"""The same calls with ten thousand runs in the history, and with a million."""

import itertools
from contextlib import ExitStack, closing, contextmanager
from functools import partial

from bench.tools import lockd, medians, report, scratch
from lockd.engine.committer import Committer
from lockd.store.database import Database, parse_url
from lockd_client.link import caller
from tests.harness.history import JOBS, fill
from tests.harness.http import fetch

SIZES = (10_000, 1_000_000)
SAMPLES = 300


def cycle(server, job):
    with server.client().lease(job):
        pass


def plan_cycle(server, job):
    client, guid = server.client(), caller.new_id()
    client.acquire(job, guid=guid)
    client.complete(job, guid=guid)


CALLS = {
    "Acquire and release": cycle,
    "Acquire and release by GUID": plan_cycle,
    "Status": lambda server, job: server.client().status(),
    "A page of history": lambda server, job: list(server.client().history(limit=50)),
    "A page of one job's history": lambda server, job: list(server.client().history(job, limit=15)),
    "A page of failures": lambda server, job: list(server.client().history(status="F", limit=50)),
    "The overrun limit of a job": lambda server, job: server.client().job(job),
}


PAGES = (
    *(
        "/",
        "/?prefix=dw/job1",
        "/job?name=dw/job1",
        "/job?name=dw/job1&status=F",
        "/job?name=dw/job2&status=C",
    ),
    *("/history", "/history?status=F", "/run?id={middle}", "/tables"),
)


@contextmanager
def overrun_check(server):
    with closing(Database.open(parse_url(server.db), as_server=False)) as database:
        committer = Committer(database)
        yield lambda: committer.commit([])


def get(url):
    assert fetch(url).status == 200


def on_every_job(call, server):
    """Return a call that asks about the next job each time."""
    jobs = itertools.cycle(range(JOBS - 20))
    return lambda: call(server, f"dw/job{next(jobs)}")


def main():
    with ExitStack() as stack:
        folder = stack.enter_context(scratch())
        servers = [stack.enter_context(lockd(fill(f"sqlite:///{folder}/{size}.db", size))) for size in SIZES]
        for server in servers:
            for number in range(20):
                server.client().acquire(f"dw/job{JOBS - 1 - number}", guid="g")
        for what, call in CALLS.items():
            small, large = medians([on_every_job(call, server) for server in servers], SAMPLES)
            report(f"{what}: {small:.2f} ms, then {large:.2f} ms", large / small, "times", at_most=1.2)
        # The live runs have limits, so a commit with no command is the continuous overrun check.
        checkers = [stack.enter_context(overrun_check(server)) for server in servers]
        small, large = medians(checkers, SAMPLES)
        report(f"The overrun check: {small:.2f} ms, then {large:.2f} ms", large / small, "times", at_most=1.2)
        for page in (each.format(middle=SIZES[-1] // 2) for each in PAGES):
            [took] = medians([partial(get, servers[-1].url + page)], 15)
            report(f"The page {page}", took, "ms", at_most=100)
        report("On disk, for each run", (folder / f"{SIZES[-1]}.db").stat().st_size / SIZES[-1], "bytes")
