"""An observed task, in its worker. It has no supervisor, since nothing may stop it or wait for it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lockd_client.airflow.environment import exported
from lockd_client.airflow.terms import Guard
from lockd_client.airflow.tries import TaskTry, end_by
from lockd_client.core.observing import UNRECORDED
from lockd_client.core.retries import Reply
from lockd_client.errors import Busy
from lockd_client.link import caller, exports, observed
from lockd_client.records import Run


@contextmanager
def observing(operator: Any, guard: Guard, context: Any) -> Iterator[None]:
    of_connection: dict[str, str] = {}
    recorded = None
    # Not only lockd's own errors: a template or a secrets backend can raise anything.
    try:
        attempt = _ObservedTry(operator, guard, context)
        of_connection = attempt.connection_variables
        attempt.begin()
        recorded, of_run = attempt, attempt.run_variables
    except Exception as trouble:
        operator.log.warning("lockd does not record this task, which runs anyway: %s", trouble)
        # With these, its `lockctl report` or `current().table()` goes on without lockd too.
        of_run = exports.of_observed_run({}, UNRECORDED, NAME=guard.name, GUID=caller.new_id())
    try:
        with exported(operator, of_connection, of_run):
            yield
    except BaseException as error:
        if recorded:
            recorded.finish(error)
        raise
    if recorded:
        recorded.finish(None)


class _ObservedTry(TaskTry):
    def begin(self) -> None:
        self._make_plan(gives_up_at=time.time())
        self._store_plan()
        # One allowance for all these calls, so that a slow lockd costs no more than one that hangs.
        self._gives_up_at = caller.now() + observed.seconds()
        run = self._acquire()
        if self._is_of_an_earlier_try(run):
            self._call("Fail", **self._plan.owner, token=run.token, reason=self._why_earlier_try_failed)
            run = self._acquire()
        self._own_step = {**self._plan.owner, "token": run.token, "step": self._step}
        self._set_run_variables(run, self._call("StartStep", **self._own_step).message.vars)
        self._link_to(run, "Observing")

    def finish(self, error: BaseException | None) -> None:
        """If lockd does not hear of this, the keeper ends the step."""
        self._gives_up_at = caller.now() + observed.seconds()
        try:
            self.note_awaited(error)
            end = end_by(error)
            self._call("EndStep", **self._own_step, failed=bool(end.failure), unfinished=end.is_unfinished)
        except Exception as trouble:
            self._operator.log.warning("lockd has not recorded the end of this task: %s", trouble)

    def _acquire(self) -> Run:
        reply = self._call("Acquire", **self._plan.request)
        if reply.message.answer != "granted":
            raise Busy(reply.message.message)
        run: Run = reply.fields["run"]
        return run

    def _call(self, method: str, **fields: Any) -> Reply:
        seconds = max(0.0, self._gives_up_at - caller.now())
        # An address that hangs must leave time for the others.
        share = observed.seconds() / len(self._transport.endpoints)
        fields["request_id"] = caller.new_id()
        return self._transport.call(method, fields, retry_seconds=seconds, try_seconds=share)
