"""A supervised run that this process holds: its heartbeats, its deadline and its ending."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from lockd_client import caller, clock, heartbeats
from lockd_client.errors import LeaseLost, LockdError, TooManyErrors
from lockd_client.transport import FIRST_TRY_SECONDS, Exchange, Reply, Transport


def heartbeat_interval(ttl_seconds: float) -> float:
    # The cap is how soon a holder with a long TTL hears of a force-release.
    return min(ttl_seconds / 5, 15)


class Holding:
    def __init__(
        self, transport: Transport, grant: Reply, on_news: Callable[[], object] = lambda: None
    ) -> None:
        self._transport = transport
        self._on_news = on_news
        self._finished = False
        self._exchange: Exchange | None = None
        self._in_flight = False
        self.grant = grant
        # The message itself: most holders read only a few of its fields.
        self.run = run = grant.message.run
        self.interval = heartbeat_interval(run.ttl_seconds)
        self._try_seconds = min(self.interval, FIRST_TRY_SECONDS)
        self.renewed_at = grant.sent_at
        # Why the work must stop, once lockd has said so, and whether the name has already passed on.
        self.lost: str | None = run.stop_reason or None
        self.gone = False
        self.leftovers: str | None = None
        self.credentials = {"name": run.name, "guid": run.guid, "token": run.token}
        self._schedule = heartbeats.schedule()
        self._schedule.set(self._beat, self.renewed_at + self.interval)

    @property
    def deadline(self) -> float | None:
        """The moment, on `clock.now()`, from which another holder may exist. None under `hold`."""
        return None if self.run.on_expiry == "hold" else self.renewed_at + self.run.ttl_seconds

    def heartbeat_now(self) -> None:
        patience = min(self.run.ttl_seconds, self._transport.retry_seconds)
        with suppress(LockdError):
            self._learn(lambda: self._transport.call("Heartbeat", self._heartbeat(), retry_seconds=patience))

    def end(self, failure: str | None, retry_seconds: float, exit_code: int | None = None) -> None:
        """End the run, as Complete if there is no failure. Raise LeaseLost if it had ended another way."""
        self._finished = True
        self._schedule.cancel(self._beat)
        fields = {**self.credentials, "request_id": caller.new_id(), "exit_code": exit_code}
        patience = {"retry_seconds": retry_seconds, "try_seconds": self._try_seconds}
        if failure is None:
            with suppress(LeaseLost):
                self._transport.call("Complete", {**fields, "brief": True}, **patience)
                return
        # If the run has already ended, Fail changes nothing and says how.
        run = self._transport.call("Fail", {**fields, "reason": failure}, **patience).fields.get("run")
        if run is None:
            raise LeaseLost(f"lockd has no record of run {self.run.id}")
        if failure is None and run.outcome == "failed" and run.too_many_errors:
            raise TooManyErrors(run.too_many_errors)
        if run.outcome not in ("complete", "failed"):
            raise LeaseLost(f"run {run.id} of {run.name} has ended: {run.description}", run)

    def _heartbeat(self) -> dict[str, Any]:
        return {**self.credentials, "leftovers": self.leftovers, "brief": True}

    def _beat(self) -> None:
        """Send a heartbeat, or deal with the one in flight, which has been answered or has timed out.

        They go on after a request to stop: the name must stay held until the work has stopped.
        """
        if self._finished or self.gone:
            return
        exchange = self._exchange = self._exchange or Exchange(
            self._transport, "Heartbeat", self._heartbeat(), self._try_seconds
        )
        if not self._in_flight:
            self._in_flight = True
            self._schedule.set(self._beat, clock.now() + exchange.try_seconds)
            exchange.send(lambda: self._schedule.set(self._beat, 0))
            return
        self._in_flight = False
        # A key that lockd refuses may be put right. Meanwhile the deadline does its work.
        with suppress(LockdError):
            if self._learn(exchange.conclude):
                self._exchange = None
        at = clock.now() + max(exchange.pause(), 0.05) if self._exchange else self.renewed_at + self.interval
        self._schedule.set(self._beat, at)
        self._on_news()

    def _learn(self, answer: Callable[[], Reply | None]) -> bool:
        try:
            reply = answer()
        except LeaseLost as error:
            if not self._finished:
                self.lost = self.lost or str(error)
            self.gone = True
            return True
        if reply:
            self.renewed_at = reply.sent_at
            self.lost = self.lost or reply.message.stop_reason or None
        return reply is not None
