"""The names that lockd knows, and how each job stands."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, or_, select

from lockd.rules.access import Access
from lockd.rules.history.status import Status
from lockd.rules.state.model import Job, Letter, Run
from lockd.rules.state.settings import Settings
from lockd.store.read import attention, chains, overview, reader, run_names
from lockd.store.read.overview import Span
from lockd.store.rows import fetch_defaults, fetch_jobs
from lockd.store.schema import jobs, runs
from lockd_shared.names import fold

RECENT_RUNS = 10


class JobSummary(NamedTuple):
    job: Job
    # The live run that matters most.
    live: Run | None
    # Oldest first.
    recent: list[Span]
    is_paused: bool
    needs_attention: bool
    # Its last run, if that failed, and a waiter of its that a stale run holds up.
    failure: Run | None
    blocked: chains.Waiting | None


class Listing(NamedTuple):
    entries: list[JobSummary]
    total: int
    need_attention: int
    # Others, whose last run failed more than a day ago.
    failed_earlier: int
    # How many come before these.
    skipped: int


def names_containing(connection: Connection, access: Access, part: str) -> list[str]:
    found = (connection.scalars(select(names.c.key)).all() for names in run_names.under_each_prefix(access))
    return [key for keys in found for key in keys if key and part in key]


def listing(
    connection: Connection, access: Access, search: str, page: int, size: int, now: datetime
) -> Listing:
    """Return a page of the jobs whose name or owner has the folded text. Those in trouble come first."""
    keys: set[str] = set()
    failed: set[str] = set()
    for names in run_names.under_each_prefix(access):
        results = select(names.c.key, overview.last_finished(names.c.key, runs.c.status))
        rows = connection.execute(results.where(names.c.key.is_not(None))).all()
        keys.update([key for key, _ in rows])
        failed.update([key for key, status in rows if status == "F"])
    seen = reader.in_prefixes(jobs.c.name_key, access)
    keys.update(connection.scalars(select(jobs.c.name_key).where(seen)).all())
    everything = Status()
    everything.admit(access)
    found = attention.find(connection, everything, now)
    if search:
        keys = _matching(connection, keys, seen, search)
    troubled = found.keys & keys
    failed_earlier = (failed & keys) - troubled
    skipped = min(page - 1, max(0, len(keys) - 1) // size) * size
    in_order = sorted(troubled) + sorted(failed_earlier) + sorted(keys - troubled - failed_earlier)
    entries = _entries(connection, in_order[skipped : skipped + size], found)
    return Listing(list(entries), len(keys), len(troubled), len(failed_earlier), skipped)


def _matching(connection: Connection, keys: set[str], seen: ColumnElement[bool], search: str) -> set[str]:
    owned = select(jobs.c.name_key, jobs.c.owner).where(seen, jobs.c.owner.is_not(None))
    owners = {key: owner for key, owner in connection.execute(owned).all()}  # noqa: C416 (rows, not pairs)
    defaults = {each.name_key: each.owner for each in fetch_defaults(connection) if each.owner}
    wanted = {owner for owner in {*owners.values(), *defaults.values()} if search in fold(owner)}
    unowned = keys - owners.keys() if wanted else set()
    # The longest prefix comes last, and so wins.
    for length in sorted(set(map(len, defaults))):
        owners |= {key: defaults[key[:length]] for key in unowned if key[:length] in defaults}
    return {key for key in keys if search in key or owners.get(key) in wanted}


def _entries(connection: Connection, keys: list[str], found: attention.JobsInTrouble) -> Iterator[JobSummary]:
    settings = Settings(
        fetch_jobs(connection, jobs.c.name_key.in_(keys)),
        reader.pauses_that_may_cover(connection, keys),
        fetch_defaults(connection),
    )
    is_live = or_(runs.c.status == Letter.RUNNING.value, runs.c.status.is_(None))
    # By the status, so that no name's past is read.
    live = select(runs.c.name_key, runs.c.id).where(is_live, runs.c.name_key.concat("").in_(keys))
    least_first = (overview.IS_TROUBLED.is_(True), runs.c.stale, runs.c.status.is_not(None))
    ids = {key: run_id for key, run_id in connection.execute(live.order_by(*least_first))}  # noqa: C416
    current = {run.name_key: run for run in reader.runs_by_id(connection, ids.values())}
    recent = {key: overview.durations(connection, key, RECENT_RUNS) for key in keys}
    last_failed = {
        key: spans[-1].run_id for key, spans in recent.items() if spans and spans[-1].status == "F"
    }
    # A backfill may have ended since the failure that needs attention.
    failed_ids = [run_id for key in keys if (run_id := found.failed.get(key) or last_failed.get(key))]
    failures = {run.name_key: run for run in reader.runs_by_id(connection, failed_ids)}
    troubled = found.keys
    for key in keys:
        yield JobSummary(
            job=settings.job(key if key in settings.jobs else overview.spelling(connection, key), key),
            live=current.get(key),
            recent=recent[key],
            is_paused=bool(settings.covering(key)),
            needs_attention=key in troubled,
            failure=failures.get(key),
            blocked=found.blocked.get(key),
        )
