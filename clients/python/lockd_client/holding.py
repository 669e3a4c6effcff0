"""A supervised run that this process holds: its heartbeats, its deadline and its ending."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from lockd_client import caller, clock
from lockd_client.acquisition import Grant
from lockd_client.errors import LeaseLost, LockdError, TooManyErrors
from lockd_client.transport import Transport


def heartbeat_interval(ttl_seconds: float) -> float:
    # The cap is how soon a holder with a long TTL hears of a force-release.
    return min(ttl_seconds / 5, 15)


class Holding:
    def __init__(
        self, transport: Transport, grant: Grant, on_news: Callable[[], object] = lambda: None
    ) -> None:
        self._transport = transport
        self._on_news = on_news
        self._finished = threading.Event()
        self.run = grant.run
        self.vars = grant.vars
        self.interval = heartbeat_interval(self.run.ttl_seconds)
        self.renewed_at = grant.sent_at
        # Why the work must stop, once lockd has said so, and whether the name has already passed on.
        self.lost = self.run.stop_reason
        self.gone = False
        self.leftovers: str | None = None
        self.credentials = {"name": self.run.name, "guid": self.run.guid, "token": self.run.token}
        threading.Thread(target=self._keep_alive, name="lockd-heartbeat", daemon=True).start()

    @property
    def deadline(self) -> float | None:
        """The moment, on `clock.now()`, from which another holder may exist. None under `hold`."""
        return None if self.run.on_expiry == "hold" else self.renewed_at + self.run.ttl_seconds

    def heartbeat(self) -> None:
        """Try for a while to renew the lease."""
        try:
            reply, sent_at = self._transport.call(
                "Heartbeat",
                {**self.credentials, "leftovers": self.leftovers},
                retry_seconds=min(self.run.ttl_seconds, self._transport.retry_seconds),
                try_seconds=min(self.interval, 3),
            )
            self.renewed_at = sent_at
            self.lost = self.lost or reply["run"].stop_reason
        except LeaseLost as error:
            if not self._finished.is_set():
                self.lost = self.lost or str(error)
            self.gone = True
        except LockdError:
            # No answer is no news. The deadline deals with it.
            self._finished.wait(0.05)

    def end(self, failure: str | None, retry_seconds: float, exit_code: int | None = None) -> None:
        """End the run, as Complete if there is no failure. Raise LeaseLost if it had ended another way."""
        self._finished.set()
        fields: dict[str, Any] = {**self.credentials, "request_id": caller.new_id(), "exit_code": exit_code}
        call = partial(self._transport.call, retry_seconds=retry_seconds, try_seconds=min(self.interval, 3))
        if failure is None:
            with suppress(LeaseLost):
                call("Complete", fields)
                return
        # If the run has already ended, Fail changes nothing and says how.
        run = call("Fail", {**fields, "reason": failure}).fields.get("run")
        if run is None:
            raise LeaseLost(f"lockd has no record of run {self.run.id}")
        if failure is None and run.outcome == "failed" and run.too_many_errors:
            raise TooManyErrors(run.too_many_errors)
        if run.outcome not in ("complete", "failed"):
            raise LeaseLost(f"run {run.id} of {run.name} has ended: {run.description}", run)

    def _keep_alive(self) -> None:
        # Heartbeats go on after a request to stop: the name must stay held until the work has stopped.
        while not self.gone and not self._finished.wait(
            max(0.01, self.renewed_at + self.interval - clock.now())
        ):
            self.heartbeat()
            self._on_news()
