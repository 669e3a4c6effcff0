"""The database's work for a call does not grow with the history. It is counted, so no test is timed."""

from contextlib import closing, contextmanager
from datetime import UTC, datetime

import psycopg
import pytest
from sqlalchemy import Engine, event

from lockd.engine.committer import Committer
from lockd.rules.acquire import Acquire
from lockd.rules.holder import Complete
from lockd.rules.queries import History, Status
from lockd.store import overview, reader
from lockd.store.database import Database, parse_url
from lockd_client import caller
from tests.harness.history import fill
from tests.harness.server import sql
from tests.harness.waiting import until

OTHER_SESSIONS = (
    "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
)
ROWS_READ = """
    SELECT (SELECT sum(seq_tup_read) FROM pg_stat_user_tables)
         + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes)
"""


@contextmanager
def sqlite_steps(_url):
    steps = []

    def count_steps(driver, _record):
        driver.set_progress_handler(lambda: steps.append(None), 1)

    event.listen(Engine, "connect", count_steps)
    try:
        yield lambda: len(steps)
    finally:
        event.remove(Engine, "connect", count_steps)


@contextmanager
def postgresql_rows(url):
    def rows_read():
        # A session reports its counts as it ends.
        until(lambda: not sql(url, OTHER_SESSIONS))
        return int(sql(url, ROWS_READ)[0][0])

    before = rows_read()
    yield lambda: rows_read() - before


def work(url, call):
    counter = sqlite_steps if url.startswith("sqlite") else postgresql_rows
    with counter(url) as count:
        with closing(Database.open(parse_url(url))) as database:
            call(database)
        return count()


def fill_postgresql(url, runs, analysed):
    """Write a history, and leave the planner with no statistics or with those of an idle service."""
    Database.open(parse_url(url)).close()
    with psycopg.connect(url, autocommit=True) as connection:
        for (table,) in connection.execute("SELECT relname FROM pg_stat_user_tables").fetchall():
            connection.execute(f"ALTER TABLE {table} SET (autovacuum_enabled = false)")
        fill(url, runs)
        connection.execute("VACUUM ANALYZE" if analysed else "VACUUM lockd_runs")


def start(committer, name, count=1, **terms):
    starts = [
        Acquire(request_id=caller.new_id(), name=name, guid=caller.new_id(), **terms) for _ in range(count)
    ]
    return [reply.run for reply in committer.commit(starts).replies]


def hand_over_between_replicas(database):
    first, second = Committer(database), Committer(database)
    second.commit([])
    [run] = start(first, "dw/job2")
    [ended] = second.commit([Complete(request_id=caller.new_id(), name=run.name, guid=run.guid)]).replies
    assert ended.changed


def read(query, *arguments):
    def call(database):
        with database.reading() as connection:
            query(connection, *arguments)

    return call


CALLS = {
    "a run across replicas": hand_over_between_replicas,
    "status": read(reader.live, None),
    "one name's status": read(reader.live, "dw/job1"),
    "metrics": read(reader.counts),
    "history": read(reader.history, History(page_size=20)),
    "one name's history": read(reader.history, History(name="dw/job1", page_size=1)),
    "failures": read(reader.history, History(statuses=["F"], page_size=20)),
    "the dashboard": read(overview.live, Status(), datetime.now(UTC)),
    "a job's page": read(overview.live, Status(name="dw/job1"), datetime.now(UTC)),
}


def growth(small, large):
    """Return each call's work on the large database, as a multiple of that on the small one."""
    # The constant keeps a handful of rows from counting as growth.
    return {what: work(large, call) / (work(small, call) + 50) for what, call in CALLS.items()}


@pytest.fixture(params=[("sqlite", False), ("postgresql", False), ("postgresql", True)], ids=str)
def database_with(request, new_database):
    backend, analysed = request.param

    def create(runs, waiters):
        url = new_database(backend)
        if backend == "sqlite":
            fill(url, runs)
        else:
            fill_postgresql(url, runs, analysed)
        with closing(Database.open(parse_url(url))) as database:
            start(Committer(database), "dw/job1", 1 + waiters, wait_seconds=600)
        return url

    return create


def test_a_longer_history_adds_no_work(database_with):
    ratios = growth(database_with(runs=1000, waiters=5), database_with(runs=3000, waiters=5))
    assert {what: ratio for what, ratio in ratios.items() if ratio > 1.2} == {}


def test_a_longer_queue_adds_work_in_proportion(database_with):
    ratios = growth(database_with(runs=500, waiters=200), database_with(runs=500, waiters=800))
    assert {what: ratio for what, ratio in ratios.items() if ratio > 5} == {}
