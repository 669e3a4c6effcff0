"""A thread in each scheduler, which keeps leases between tasks and ends them when Airflow says so.

It goes by what is in Airflow's database, since some endings, such as `dagrun_timeout`, run no task's code.
"""

import asyncio
import atexit
import logging
import threading
import time
import uuid
from contextlib import suppress
from functools import cache
from typing import Any

from airflow.models import Connection, DagRun, TaskInstance, Variable
from airflow.utils.session import create_session
from sqlalchemy import delete, or_, select
from sqlalchemy.exc import IntegrityError

from lockd_client.airflow import reach
from lockd_client.airflow.hook import ConnectionSettings
from lockd_client.airflow.plan import AWAITED_KEYS, INSTALLATION_KEY, PLAN_KEYS, REACH_KEYS, Plan, step_name
from lockd_client.airflow.tending import tend
from lockd_client.airflow.verdict import TaskProgress, is_over
from lockd_client.errors import LockdError
from lockd_client.link import asyncio_driver
from lockd_client.link.transport import Transport

log = logging.getLogger("airflow.lockd")

# Well within the 5 seconds in which a waiter must ask again.
_ROUND_SECONDS = 2
_RETRY_SECONDS = 1
_LONGEST_QUIET_SECONDS = 60
# A secrets backend may be slow, and may charge for each request.
_CONNECTION_SECONDS = 60
# For how long it tries to tell lockd how an observed run ended.
_TELLING_SECONDS = 24 * 3600
_last_warned: dict[str, float] = {}
# By the connection's id: when it was last looked up, and a Transport's arguments if it was ever found.
_looked_up_at: dict[str, float] = {}
_options: dict[str, dict[str, Any]] = {}
_checks: dict[str, threading.Thread] = {}


@cache
def start() -> None:
    threading.Thread(target=_keep, name="lockd-keeper", daemon=True).start()


@cache
def start_for_dags_test() -> None:
    _name_installation()
    start()
    atexit.register(_one_round)


@cache
def _name_installation() -> None:
    with suppress(IntegrityError), create_session(scoped=False) as session:
        if not session.scalar(select(Variable.id).where(Variable.key == INSTALLATION_KEY)):
            about = (
                "Tells this Airflow's leases in lockd from another's. Delete it in a copy of this database."
            )
            session.add(Variable(key=INSTALLATION_KEY, val=uuid.uuid4().hex, description=about))


def _keep() -> None:
    while True:
        began = time.monotonic()
        _one_round()
        time.sleep(max(_ROUND_SECONDS - (time.monotonic() - began), _ROUND_SECONDS / 4))


def _one_round() -> None:
    try:
        _name_installation()
        is_wanted = or_(Variable.key.startswith(PLAN_KEYS), Variable.key.startswith(REACH_KEYS))
        with create_session(scoped=False) as session:
            rows = [
                (row.key, row.val, row._val) for row in session.scalars(select(Variable).where(is_wanted))
            ]
        for key, text, _ in rows:
            if key.startswith(REACH_KEYS) and text == reach.ASKED:
                _start_check(key.removeprefix(REACH_KEYS))
        if stored := [(text, encrypted) for key, text, encrypted in rows if key.startswith(PLAN_KEYS)]:
            asyncio.run(_tend_all(stored))
    except Exception as error:
        _warn(error)


def _start_check(conn_id: str) -> None:
    """Check in a thread of its own, since it may wait long for lockd, and the leases need their rounds."""
    if not (conn_id in _checks and _checks[conn_id].is_alive()):
        _checks[conn_id] = threading.Thread(target=_say_whether_reached, args=[conn_id], daemon=True)
        _checks[conn_id].start()


def _say_whether_reached(conn_id: str) -> None:
    try:
        _look_up(conn_id)
        Transport(**_options[conn_id]).call("History", {"page_size": 1})
    except Exception as error:
        _set_reach(conn_id, str(error))
    else:
        _set_reach(conn_id, reach.REACHED)


def _set_reach(conn_id: str, answer: str) -> None:
    with create_session(scoped=False) as session:
        for row in session.scalars(select(Variable).where(Variable.key == REACH_KEYS + conn_id)):
            row.val = answer


def _look_up(conn_id: str) -> None:
    _looked_up_at[conn_id] = time.monotonic()
    _options[conn_id] = ConnectionSettings(Connection.get_connection_from_secrets(conn_id)).options


def _transport(conn_id: str) -> Transport | None:
    """If the connection can no longer be looked up, go on with the settings that it last had."""
    if conn_id not in _looked_up_at or time.monotonic() - _looked_up_at[conn_id] >= _CONNECTION_SECONDS:
        try:
            _look_up(conn_id)
        except Exception as error:
            _warn(error)
            _set_reach(conn_id, str(error))
    return Transport(**_options[conn_id], retry_seconds=_RETRY_SECONDS) if conn_id in _options else None


async def _tend_all(stored: list[tuple[str, str]]) -> None:
    transport_of = cache(_transport)

    async def tend_one(text: str, encrypted: str) -> None:
        plan = Plan.from_json(text)
        if _is_given_up(plan):
            _forget(plan, encrypted)
            return
        if not (transport := transport_of(plan.conn_id)):
            return
        run = await asyncio_driver.run(transport, plan.latest_run(transport.link))
        if await asyncio_driver.run(transport, tend(transport.link, plan, run, _progress(plan))):
            _forget(plan, encrypted)

    for outcome in await asyncio.gather(*(tend_one(*each) for each in stored), return_exceptions=True):
        if outcome:
            _warn(outcome)


def _is_given_up(plan: Plan) -> bool:
    """Observed tasks go on while lockd is away, so their plans would pile up for ever."""
    long_ago = time.time() - _TELLING_SECONDS
    if not plan.is_observed or plan.gives_up_at > long_ago:
        return False
    progress = _progress(plan)
    return is_over(plan, progress) and all(end < long_ago for end in progress.ends.values())


def _forget(plan: Plan, encrypted: str) -> None:
    # Unless a task has written it again since.
    unchanged = delete(Variable).where(Variable.key == plan.key, Variable._val == encrypted)
    parts = delete(Variable).where(
        Variable.key.startswith(AWAITED_KEYS), Variable.description == plan.description_of_parts
    )
    with create_session(scoped=False) as session:
        if session.execute(unchanged).rowcount:
            session.execute(parts)


def _progress(plan: Plan) -> TaskProgress:
    columns = (TaskInstance.task_id, TaskInstance.map_index, TaskInstance.state, TaskInstance.end_date)
    wanted = {*plan.task_ids, *(each for before in plan.follows.values() for each in before)}
    # In one statement, so that tasks which a time-out has skipped are never seen beside a DAG run that runs.
    instances = (
        select(*columns, TaskInstance.pid, DagRun.state.label("dag_run_state"))
        .join(DagRun, (DagRun.dag_id == TaskInstance.dag_id) & (DagRun.run_id == TaskInstance.run_id))
        .where(DagRun.dag_id == plan.dag_id, DagRun.run_id == plan.run_id, TaskInstance.task_id.in_(wanted))
    )
    if plan.map_index is not None:
        # A task that has yet to be expanded has the index -1.
        instances = instances.where(TaskInstance.map_index.in_([plan.map_index, -1]))
    with create_session(scoped=False) as session:
        rows = session.execute(instances).all()
    own_ids = set(plan.task_ids)
    own = {step_name(row.task_id, row.map_index): row for row in rows if row.task_id in own_ids}
    return TaskProgress(
        rows[0].dag_run_state if rows else None,
        {step: row.state for step, row in own.items()},
        {step: row.end_date.timestamp() for step, row in own.items() if row.end_date},
        {step for step, row in own.items() if row.pid},
        {row.task_id for row in rows if row.state == "skipped"},
    )


def _warn(error: BaseException) -> None:
    kind, now = type(error).__name__, time.monotonic()
    if kind not in _last_warned or now - _last_warned[kind] >= _LONGEST_QUIET_SECONDS:
        _last_warned[kind] = now
        log.warning(
            "cannot renew or end a lease in lockd, and will try again: %s",
            error,
            exc_info=None if isinstance(error, LockdError) else error,
        )
