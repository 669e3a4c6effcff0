"""What lockd knows of names: which there are, and what has succeeded under one."""

from datetime import datetime
from typing import Any

from sqlalchemy import Connection, exists, select

from lockd.rules.history.queries import ListNames, Names, Succeeded, SuccessReply
from lockd.rules.leases.once import Spellings
from lockd.rules.state import periods
from lockd.rules.state.model import Job
from lockd.rules.state.periods import Period
from lockd.rules.state.records import Success
from lockd.store import former_keys
from lockd.store.read import claimed, job_lists, keyless, reader, run_names
from lockd.store.schema import baselines, claims, jobs, past_claims, runs, successes

_NAMES_LISTED = 200


def is_known(connection: Connection, name_key: str, is_prefix: bool = False) -> bool:
    """Whether such a name is in use, has settings or has run. A baseline outlives archived runs."""
    keys = [runs.c.name_key, baselines.c.key, jobs.c.name_key, claims.c.name_key]
    if is_prefix:
        keys.append(past_claims.c.name_key)
    matches = (reader.starts_with(key, name_key) if is_prefix else key == name_key for key in keys)
    return any(connection.scalar(select(exists().where(match))) for match in matches)


def is_known_scope(connection: Connection, name_key: str, is_prefix: bool) -> bool:
    """Whether a pause of this name or prefix would cover anything that lockd has seen."""
    return is_known(connection, name_key, True) if is_prefix else is_known_or_claimed(connection, name_key)


def is_known_or_claimed(connection: Connection, name_key: str) -> bool:
    return is_known(connection, name_key) or claimed.has_runs(connection, name_key)


def succeeded(connection: Connection, query: Succeeded, now: datetime) -> SuccessReply:
    if query.since:
        record = job_lists.track_records(connection, [query.name_key]).get(query.name_key)
        found = query.answer_since(record.last_success_at if record else None)
    else:
        job = reader.job(connection, query.name, query.name_key)
        query.settle_key(now, job)
        found = query.answer(_with_key(connection, query, job) or _with_no_key(connection, query, job))
    return found if found.succeeded or is_known(connection, query.name_key) else query.doubted(found)


def _with_key(connection: Connection, query: Succeeded, job: Job) -> Success | None:
    named, search = Spellings.of(job, query.once, query.period.timezone)
    keys = [*named, *(former_keys.find(connection, search) if search else ())]
    row = connection.execute(select(successes).where(successes.c.key.in_(keys))).first()
    return Success(*row) if row else None


def _with_no_key(connection: Connection, query: Succeeded, job: Job) -> Success | None:
    timezone = query.period.timezone or job.timezone
    period = Period.of_key(query.once, periods.zone(timezone)) if timezone else None
    return keyless.success(connection, job, period) if period else None


def listed(connection: Connection, query: ListNames) -> Names:
    found: list[Any] = []
    for names in run_names.under_each_prefix(query.within, _NAMES_LISTED):
        spelling = select(runs.c.name).where(runs.c.name_key == names.c.key).order_by(runs.c.started_at)
        of_runs = select(names.c.key, spelling.limit(1).scalar_subquery()).where(names.c.key.is_not(None))
        found += connection.execute(of_runs)
    of_jobs = select(jobs.c.name_key, jobs.c.name).where(reader.in_prefixes(jobs.c.name_key, query.within))
    found += connection.execute(of_jobs.order_by(jobs.c.name_key).limit(_NAMES_LISTED))
    # A job's settings come last, so their spelling wins.
    spelled = dict(found)
    return Names([spelled[key] for key in sorted(spelled)[:_NAMES_LISTED]])
