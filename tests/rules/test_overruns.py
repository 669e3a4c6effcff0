from datetime import UTC, datetime, timedelta

import pytest

from lockd.engine.committer import Committer
from lockd.rules.jobs import overruns
from lockd.rules.leases.acquire import Acquire
from lockd.rules.leases.holder import Complete, Fail
from lockd.store.database import Database, parse_url

START = datetime(2026, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    ("newest_first", "median", "limit"),
    [
        ([], None, None),
        ([2], 2, 60),
        ([60], 60, 240),
        ([299] * 3, 299, 1196),
        ([300] * 3, 300, 900),
        ([480, 720], 600, 900),
        ([1200] * 3, 1200, 1560),
        ([600] * 5 + [1800] * 7, 1200, 1560),
        ([3600], 3600, 4680),
    ],
)
def test_the_bands(newest_first, median, limit):
    baseline = None
    for age, seconds in enumerate(newest_first):
        started = START - timedelta(days=age)
        baseline = overruns.with_samples(baseline, "job", [(started, started + timedelta(seconds=seconds))])
    assert overruns.expectation(baseline, 60) == (median, limit)


def test_the_limit_is_strict_and_ignores_failures_and_queueing(db):
    database, now = Database.open(parse_url(db)), [START]
    committer = Committer(database, monotonic=lambda: 0, wall=lambda: now[0])

    def after(seconds, *commands):
        now[0] += timedelta(seconds=seconds)
        return committer.commit(commands)

    def acquire(guid):
        return Acquire(request_id=guid, name="job", guid=guid, wait_seconds=9000)

    after(0, acquire("good"))
    after(60, Complete(request_id="1", name="job", guid="good"), acquire("bad"), acquire("slow"))
    after(5, Fail(request_id="2", name="job", guid="bad"))
    run = after(1000, acquire("slow")).replies[0].run
    assert (run.expected_seconds, run.overrun_after_seconds) == (60, 240)
    assert after(240).news.runs == []
    assert [(run.overrun, run.status) for run in after(0.000001).news.runs] == [(True, "R")]
    assert after(1000).news.runs == []
    database.close()
