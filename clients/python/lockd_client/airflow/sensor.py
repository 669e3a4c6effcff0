"""A sensor by which a DAG follows jobs that run anywhere."""

import time
from collections.abc import AsyncIterator, Iterable
from datetime import timedelta
from typing import Any

from airflow.sdk import BaseSensorOperator, exceptions
from airflow.triggers.base import BaseTrigger, TriggerEvent

from lockd_client.airflow import periods
from lockd_client.airflow.hook import DEFAULT_CONNECTION, ConnectionSettings, LockdHook
from lockd_client.core import calls, inputs
from lockd_client.core.inputs import Moment, PeriodName
from lockd_client.errors import Busy, InvalidInput, LockdError, Unavailable
from lockd_client.link import asyncio_driver
from lockd_shared.periods import FORMATS

# The trigger gives up first, since it can say which names it was still waiting for.
_TRIGGER_GRACE = timedelta(minutes=1)


class LockdSensor(BaseSensorOperator):
    """Wait until all of `names` are free or, given one of these options, until all have succeeded.

    `succeeded` is a once key, or True for the key that `once=True` would give this DAG run.
    `succeeded_this` is the hour, day, week or month of its logical date. `succeeded_since` is a time.
    """

    template_fields = ("names", "succeeded", "succeeded_since")

    def __init__(
        self,
        *,
        names: str | Iterable[str],
        succeeded: bool | str = False,
        succeeded_this: PeriodName | None = None,
        succeeded_since: Moment | None = None,
        conn_id: str = DEFAULT_CONNECTION,
        deferrable: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        are_given = [succeeded is not False, succeeded_this is not None, succeeded_since is not None]
        if are_given.count(True) > 1:
            raise InvalidInput("give only one of succeeded, succeeded_this and succeeded_since")
        if succeeded_this not in (None, *FORMATS):
            raise InvalidInput(f"succeeded_this must be one of {', '.join(FORMATS)}")
        self.names, self.conn_id, self.deferrable = names, conn_id, deferrable
        self.succeeded, self.succeeded_this, self.succeeded_since = succeeded, succeeded_this, succeeded_since
        # A template can come out as None, which must not turn this into a wait for free names.
        self._is_for_key = succeeded is not False
        self._is_for_time = succeeded_since is not None

    def execute(self, context: Any) -> Any:
        if not self.deferrable:
            return super().execute(context)
        wanted = self._wanted(context)
        if not self._is_there(wanted):
            self.defer(
                trigger=NamesTrigger(self.conn_id, wanted, time.time() + self.timeout),
                method_name="execute_complete",
                timeout=timedelta(seconds=self.timeout) + _TRIGGER_GRACE,
            )
        return None

    def execute_complete(self, context: Any, event: dict[str, str]) -> None:
        if "timed_out" in event:
            raise exceptions.AirflowSensorTimeout(event["timed_out"])
        if "refusal" in event:
            raise LockdError(event["refusal"])

    def poke(self, context: Any) -> bool:
        return self._is_there(self._wanted(context))

    def _is_there(self, wanted: dict[str, Any]) -> bool:
        transport = LockdHook(self.conn_id).settings().transport
        try:
            transport.run(calls.wait(transport.link, **wanted, timeout=0, on_warning=self.log.warning))
        except Busy as busy:
            self.log.info("Not yet: %s", str(busy).removeprefix("gave up waiting: "))
        except Unavailable as outage:
            self.log.warning("%s", outage)
        else:
            return True
        return False

    def _wanted(self, context: Any) -> dict[str, Any]:
        """Return the arguments of `wait` as plain JSON, fixed so that midnight does not change them."""
        if not (names := inputs.names(self.names)):
            raise InvalidInput("the sensor has no names to wait for")
        if self.succeeded is True or self.succeeded_this:
            key, zone = periods.awaited_key(context["dag"], context["dag_run"], self.succeeded_this)
            return {"name": names, "succeeded": key, "timezone": zone}
        if self._is_for_key:
            if (key := str(self.succeeded).strip()) in ("", "None"):
                raise InvalidInput(f"succeeded came out as {key!r}. Its template must give a once key")
            return {"name": names, "succeeded": key}
        if self._is_for_time:
            return {"name": names, "succeeded_since": periods.moment(context["dag"], self.succeeded_since)}
        return {"name": names}


class NamesTrigger(BaseTrigger):
    def __init__(self, conn_id: str, wanted: dict[str, Any], gives_up_at: float) -> None:
        super().__init__()
        self._conn_id, self._wanted, self._gives_up_at = conn_id, wanted, gives_up_at

    def serialize(self) -> tuple[str, dict[str, Any]]:
        arguments = {"conn_id": self._conn_id, "wanted": self._wanted, "gives_up_at": self._gives_up_at}
        return f"{__name__}.{type(self).__name__}", arguments

    async def run(self) -> AsyncIterator[Any]:
        event = {}
        try:
            transport = ConnectionSettings(await LockdHook.aget_connection(self._conn_id)).transport
            seconds = max(0.0, self._gives_up_at - time.time())
            await asyncio_driver.run(transport, calls.wait(transport.link, **self._wanted, timeout=seconds))
        except (Busy, Unavailable) as error:
            event = {"timed_out": str(error)}
        except LockdError as error:
            event = {"refusal": str(error)}
        yield TriggerEvent(event)
