"""The record of an observed job whose own process starts it, heartbeats for it and ends it."""

from contextlib import suppress

from lockd_client.core.effects import Routine
from lockd_client.core.holding import Holding
from lockd_client.core.observing import UNRECORDED, ObservingLink
from lockd_client.core.request import Terms
from lockd_client.core.retries import Reply
from lockd_client.errors import LockdError, TooManyErrors
from lockd_client.link.transport import Transport


class Observation:
    """Nothing here raises a LockdError, or waits long for lockd."""

    holding: Holding

    def __init__(self, transport: Transport) -> None:
        self._strict = transport
        self._link = ObservingLink(transport.link)
        # For the job's steps, reports and tables.
        self.transport = transport.through(self._link)
        self.patience = self._link.retry_seconds

    def start(self, name: str, guid: str | None, terms: Terms) -> Routine[Holding]:
        return self.hold((yield from self._link.start(name, guid, terms, supervised=True)))

    def hold(self, grant: Reply) -> Holding:
        is_recorded = grant.message.run.token != UNRECORDED
        self.holding = self._strict.hold(grant) if is_recorded else Holding(self._link, grant)
        return self.holding

    def end(self, telling: Routine[object]) -> Routine[None]:
        """Carry out `telling`, the routine that ends the run.

        If lockd is away, the outbox keeps the ending.
        """
        try:
            if self.holding.run.token != UNRECORDED:
                with suppress(TooManyErrors):
                    yield from telling
        except (LockdError, OSError) as trouble:
            self._link.warn(f"{self.holding.run.name} has ended, but that is not recorded: {trouble}")
        finally:
            self.holding.fall_silent()
