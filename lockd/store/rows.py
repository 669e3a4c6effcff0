"""Records to rows and back."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields
from datetime import datetime
from typing import Any

from sqlalchemy import Column, ColumnElement, Connection, Row, Select, bindparam, select

from lockd.rules.state import settlement
from lockd.rules.state.ledger import Ledger
from lockd.rules.state.model import (
    Claim,
    Defaults,
    Expiry,
    Job,
    Letter,
    OpenStep,
    Outcome,
    Pause,
    Run,
    State,
    Wait,
    WaitCount,
)
from lockd.rules.state.settings import Settings
from lockd.rules.state.signs import Clue, Sign
from lockd.store.schema import claims, job_defaults, jobs, pauses, runs, successes

RUN_DEFAULTS = {field.name: field.default for field in fields(Run)}
ALL_RUNS = select(*(runs.c[field] for field in RUN_DEFAULTS))
LIVE_RUNS = ALL_RUNS.where(runs.c.id.in_(select(claims.c.run_id))).order_by(runs.c.id)
_RUNS_BY_ID = ALL_RUNS.where(runs.c.id.in_(bindparam("ids", expanding=True)))
_RUNS_AT_A_TIME = 25
ALL_JOBS = select(*(jobs.c[field] for field in Job._fields))


def fetch_runs(connection: Connection, query: Select[Any], values: dict[str, Any] | None = None) -> list[Run]:
    return list(map(_run, connection.execute(query, values)))


def stream(
    connection: Connection, query: Select[Any], key: Column[Any], at_a_time: int
) -> Iterator[Row[Any]]:
    """Yield rows in order of the key, fetching few more than are used."""
    rest = query = query.order_by(key).limit(at_a_time)
    while True:
        yield from (rows := connection.execute(rest).all())
        if len(rows) < at_a_time:
            return
        rest = query.where(key > rows[-1]._mapping[key])


def stream_runs(connection: Connection, query: Select[Any]) -> Iterator[Run]:
    return runs_in_turn(connection, connection.scalars(query.with_only_columns(runs.c.id)).all())


def runs_in_turn(connection: Connection, ids: Sequence[int]) -> Iterator[Run]:
    """Fetch few more than are used, since one can be megabytes."""
    for start in range(0, len(ids), _RUNS_AT_A_TIME):
        some = ids[start : start + _RUNS_AT_A_TIME]
        found = {run.id: run for run in fetch_runs(connection, _RUNS_BY_ID, {"ids": some})}
        yield from filter(None, map(found.get, some))


def fetch_jobs(connection: Connection, *conditions: ColumnElement[bool]) -> list[Job]:
    """Return them as they are stored, with no defaults."""
    return list(map(Job._make, connection.execute(ALL_JOBS.where(*conditions)).all()))


def fetch_defaults(connection: Connection, *conditions: ColumnElement[bool]) -> list[Defaults]:
    return list(map(Defaults._make, connection.execute(select(job_defaults).where(*conditions))))


def fetch_pauses(connection: Connection, *conditions: ColumnElement[bool]) -> list[Pause]:
    return list(map(Pause._make, connection.execute(select(pauses).where(*conditions)).all()))


def fetch_ledger(connection: Connection) -> Ledger:
    ledger = Ledger(
        fetch_runs(connection, LIVE_RUNS),
        Settings(fetch_jobs(connection), fetch_pauses(connection), fetch_defaults(connection)),
    )
    note_successes(connection, ledger)
    return ledger


def note_successes(connection: Connection, ledger: Ledger) -> None:
    """Tell it of once keys whose runs it never saw complete. Their waiters may not all have been skipped."""
    claimed = select(successes.c.key, successes.c.run_id).where(
        successes.c.key.in_(select(claims.c.name_key))
    )
    for key, run_id in connection.execute(claimed):
        ledger.note_success(key, run_id)


def params_text(run: Run) -> str:
    return ";".join([f"{name} - {value}" for name, value in run.params.items()])


def _run(row: Row[Any]) -> Run:
    stored = zip(RUN_DEFAULTS.items(), row, strict=True)
    values = {field: value for (field, default), value in stored if value is not default}
    for field, read in _READERS.items():
        if field in values:
            values[field] = read(values[field])
    return Run(**values)


def _open_step(stored: Any) -> OpenStep:
    name, key, started_at, *timing = stored
    return OpenStep(name, key, datetime.fromisoformat(started_at), *timing)


def _connection(stored: Any) -> settlement.Connection:
    client, server, state, seen_at, *rest = stored
    return settlement.Connection(
        client, server, settlement.ConnectionState(state), datetime.fromisoformat(seen_at), *rest
    )


def _supervisor(stored: Any) -> settlement.Supervisor:
    own_id, oversight, *rest = stored
    found = settlement.Supervisor(own_id, settlement.Oversight(oversight), *rest)
    return found._replace(signs=_signs(found.signs))


def _signs(stored: Any) -> tuple[Sign, ...]:
    return tuple(Sign(Clue(kind), *rest) for kind, *rest in stored)


def _settlement(stored: Any) -> settlement.Settlement:
    found = settlement.Settlement(*stored)
    return found._replace(
        began_at=datetime.fromisoformat(str(found.began_at)),
        finished_at=datetime.fromisoformat(str(found.finished_at)) if found.finished_at else None,
    )


def _wait(stored: Any) -> Wait:
    wait = Wait(*stored)
    if wait.pause is None:
        return wait
    pause = Pause(*wait.pause)
    until = datetime.fromisoformat(str(pause.until)) if pause.until else None
    return wait._replace(
        pause=pause._replace(paused_at=datetime.fromisoformat(str(pause.paused_at)), until=until)
    )


def _wait_count(stored: Any) -> WaitCount:
    until, first, ahead = stored
    return WaitCount(datetime.fromisoformat(until), first and _wait(first), ahead and _wait(ahead))


_READERS: dict[str, Callable[[Any], object]] = {
    "claims": lambda stored: tuple(Claim(*claim) for claim in stored),
    "enclosing_ids": tuple,
    "open_steps": lambda stored: tuple(map(_open_step, stored)),
    "connections": lambda stored: tuple(map(_connection, stored)),
    "supervisors": lambda stored: tuple(map(_supervisor, stored)),
    "settlement": _settlement,
    "remote_left": _signs,
    "waited_for": lambda stored: tuple(map(_wait, stored)),
    "wait_count": _wait_count,
    "on_expiry": Expiry,
    "state": State,
    "status": Letter,
    "outcome": Outcome,
}
