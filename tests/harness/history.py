from contextlib import closing
from datetime import UTC, datetime, timedelta

from lockd.engine.committer import Committer
from lockd.rules.acquire import Acquire
from lockd.rules.holder import Complete, Fail
from lockd.store.database import Database, parse_url
from lockd_client import caller

JOBS = 500


def fill(url, runs):
    """Write a history through the real rules, each job running every five minutes until now."""
    rounds = runs // JOBS
    now = datetime.now(UTC) - timedelta(minutes=5 * rounds)
    with closing(Database.open(parse_url(url))) as database:
        committer = Committer(database, wall=lambda: now)
        for number in range(rounds):
            terms = {"supervised": True, "params": {"DAY": "2026-12-31"}, "user": "etl", "host": "agent1"}
            starts = [
                Acquire(request_id=caller.new_id(), name=f"dw/job{job}", guid=caller.new_id(), **terms)
                for job in range(JOBS)
            ]
            granted = [reply.run for reply in committer.commit(starts).replies]
            now += timedelta(seconds=30 + number % 7)
            ending = Fail if number % 50 == 7 else Complete
            committer.commit(
                [ending(request_id="-", name=run.name, guid=run.guid, token=run.token) for run in granted]
            )
            now += timedelta(seconds=270 - number % 7)
    return url
