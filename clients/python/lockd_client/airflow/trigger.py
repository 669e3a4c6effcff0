"""A guarded task's wait, in the triggerer."""

import time
from collections.abc import AsyncIterator, Callable
from typing import Any

from airflow.triggers.base import BaseTrigger, TriggerEvent

from lockd_client.airflow.hook import ConnectionSettings, LockdHook
from lockd_client.airflow.plan import Plan
from lockd_client.core.effects import Routine, Sleep
from lockd_client.core.retries import Link
from lockd_client.errors import AlreadyDone, Busy, LeaseLost, LockdError, Unavailable
from lockd_client.link import asyncio_driver
from lockd_client.records import Run
from lockd_shared.names import fold
from lockd_shared.step_waits import why_step_waits

_LOOK_SECONDS = 1


class TurnTrigger(BaseTrigger):
    """Waits for the task's turn.

    When cancelled, it stays in lockd's queue, since it may only be moving to another triggerer. The keeper
    withdraws a request that is no longer wanted.
    """

    def __init__(self, plan: str, step: str) -> None:
        super().__init__()
        self._plan, self._step = plan, step

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{__name__}.{type(self).__name__}", {"plan": self._plan, "step": self._step}

    async def run(self) -> AsyncIterator[Any]:
        plan, event = Plan.from_json(self._plan), {}
        try:
            transport = ConnectionSettings(await LockdHook.aget_connection(plan.conn_id)).transport
            await asyncio_driver.run(transport, await_turn(transport.link, plan, self._step, self.log.info))
        except AlreadyDone as skipped:
            event = {"skipped": str(skipped)}
        except LockdError as error:
            event = {"refusal": f"the task did not run: {error}"}
        yield TriggerEvent(event)


def await_turn(link: Link, plan: Plan, step: str, say: Callable[[str], object]) -> Routine[None]:
    """Return when a worker that asks again is likely to be let in."""
    try:
        yield from plan.taken_up(link, say).await_grant()
    except LeaseLost:
        return
    except Busy as busy:
        if busy.run and busy.run.outcome in ("lapsed", "cancelled"):
            return
        raise
    # These questions renew nothing, so the lease of a try whose host has died can run out.
    while time.time() < plan.gives_up_at:
        try:
            if not _must_wait((yield from plan.latest_run(link)), step):
                return
        except Unavailable as outage:
            say(str(outage))
        yield Sleep(_LOOK_SECONDS)


def _must_wait(run: Run | None, step: str) -> bool:
    if run is None or run.state != "running":
        return False
    is_open = any(fold(each.name) == fold(step) for each in run.open_steps)
    return bool(why_step_waits(run, is_open))
