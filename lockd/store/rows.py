"""Records to rows and back."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields
from datetime import datetime
from enum import StrEnum
from functools import cache
from itertools import starmap
from typing import Any

import orjson
from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    ColumnElement,
    Connection,
    Integer,
    Row,
    Select,
    Text,
    bindparam,
    cast,
    select,
    type_coerce,
)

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
from lockd.rules.state.signs import Sign, SignKind
from lockd.store.schema import claims, job_defaults, jobs, pauses, runs, successes

RUN_DEFAULTS = {field.name: field.default for field in fields(Run)}
RUN_FIELDS = tuple(RUN_DEFAULTS)
_RUNS_AT_A_TIME = 25
_ID_NAMES = [f"id{place}" for place in range(_RUNS_AT_A_TIME)]
ALL_JOBS = select(*(jobs.c[field] for field in Job._fields))


def _as_stored(column: Column[Any]) -> ColumnElement[Any]:
    """Most of a run's flags and lists are at their defaults, so `_runs` converts only the others."""
    if isinstance(column.type, JSON):
        return cast(column, Text)
    return type_coerce(column, Integer) if isinstance(column.type, Boolean) else column


ALL_RUNS = select(*(_as_stored(runs.c[field]) for field in RUN_FIELDS))
LIVE_RUNS = ALL_RUNS.where(runs.c.id.in_(select(claims.c.run_id))).order_by(runs.c.id)


def fetch_runs(connection: Connection, query: Select[Any], values: dict[str, Any] | None = None) -> list[Run]:
    return _runs(connection.execute(query, values).all(), RUN_FIELDS)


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


def stream_runs(
    connection: Connection, query: Select[Any], only: tuple[str, ...] = RUN_FIELDS
) -> Iterator[Run]:
    return runs_in_turn(connection, connection.scalars(query.with_only_columns(runs.c.id)).all(), only)


def runs_in_turn(
    connection: Connection, ids: Sequence[int], only: tuple[str, ...] = RUN_FIELDS
) -> Iterator[Run]:
    """Fetch few more than are used, since one can be megabytes. Fields outside `only` are left unset."""
    for start in range(0, len(ids), _RUNS_AT_A_TIME):
        some = ids[start : start + _RUNS_AT_A_TIME]
        rows = connection.execute(
            _runs_by_id(only, len(some)), dict(zip(_ID_NAMES, some, strict=False))
        ).all()
        found = {run.id: run for run in _runs(rows, only)}
        yield from filter(None, map(found.get, some))


@cache
def _runs_by_id(only: tuple[str, ...], count: int) -> Select[Any]:
    columns = (_as_stored(runs.c[field]) for field in only)
    # Core would spell out an expanding list each time, which costs a tenth of reading the runs.
    return select(*columns).where(runs.c.id.in_([bindparam(name) for name in _ID_NAMES[:count]]))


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


def _runs(rows: Sequence[Row[Any]], selected: tuple[str, ...]) -> list[Run]:
    """A column at a time, since most columns are at their default in every row, and need no work."""
    if not rows:
        return []
    columns: dict[str, Sequence[object]] = {}
    for (field, usual, read), stored in zip(_readings(selected), zip(*rows, strict=True), strict=True):
        if stored.count(usual) < len(rows):
            default = RUN_DEFAULTS[field]
            columns[field] = [default if each == usual else read(each) for each in stored] if read else stored
    return [Run(**dict(zip(columns, values, strict=True))) for values in zip(*columns.values(), strict=True)]


@cache
def _readings(selected: tuple[str, ...]) -> list[tuple[str, object, Callable[[Any], object] | None]]:
    """For each field: its name, its default as that is stored, and what converts any other value."""
    readings: list[tuple[str, object, Callable[[Any], object] | None]] = []
    for field in selected:
        kind, default, read = runs.c[field].type, RUN_DEFAULTS[field], _READERS.get(field)
        if isinstance(kind, JSON):
            readings.append((field, "[]" if default == () else None, _from_json(read)))
        else:
            readings.append((field, default, bool if isinstance(kind, Boolean) else read))
    return readings


def _from_json(read: Callable[[Any], object] | None) -> Callable[[str], object]:
    if read is None:
        return orjson.loads
    return lambda text: None if (stored := orjson.loads(text)) is None else read(stored)


def _member_of(words: type[StrEnum]) -> Callable[[str], StrEnum]:
    return {word.value: word for word in words}.__getitem__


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
    return tuple(Sign(SignKind(kind), *rest) for kind, *rest in stored)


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
    "claims": lambda stored: tuple(starmap(Claim, stored)),
    "enclosing_ids": tuple,
    "open_steps": lambda stored: tuple(map(_open_step, stored)),
    "connections": lambda stored: tuple(map(_connection, stored)),
    "supervisors": lambda stored: tuple(map(_supervisor, stored)),
    "settlement": _settlement,
    "remote_left": _signs,
    "waited_for": lambda stored: tuple(map(_wait, stored)),
    "wait_count": _wait_count,
    "on_expiry": _member_of(Expiry),
    "state": _member_of(State),
    "status": _member_of(Letter),
    "outcome": _member_of(Outcome),
}
