"""What the `lockd_server` fixture gives a test."""

import contextvars
import uuid

from lockd_client import Client, Run
from lockd_client.blocks import base_lease

_REASON = "the test said so"
_HEARTBEAT_SECONDS = 10


class LockdServer:
    def __init__(self, address: str, url: str) -> None:
        # Of gRPC, and of the HTTP API and the dashboard.
        self.address, self.url = address, url
        self.client = Client(address)

    def make_busy(self, name: str) -> Run:
        """Have another job hold the name, until `free` or the end of the test."""
        guid = f"rival-{uuid.uuid4()}"
        # With no variables, so that it is not taken for a part of a lease block around this call.
        return contextvars.Context().run(self.client.acquire, name, guid=guid, on_expiry="hold")

    def free(self, name: str) -> None:
        """End the run that `make_busy` began, as Complete."""
        rivals = [run for run in self._holders(name) if run.guid.startswith("rival-")]
        if not rivals:
            raise LookupError(f"make_busy does not hold {name}")
        for run in rivals:
            self.client.complete(run.name, guid=run.guid)

    def lose_lease(self, name: str) -> None:
        """Take the name from its holders. A block in this process knows of it by the time this returns."""
        holders = self._holders(name)
        if not holders:
            raise LookupError(f"nothing holds {name}, so there is no lease to lose")
        for run in holders:
            self.client.force_release(run.name, run_id=run.id, reason=_REASON, now=True)
        tokens = {run.token for run in holders}
        for block in list(base_lease.entered):
            if block.token in tokens:
                block.transport.run(block._holding.heartbeat(_HEARTBEAT_SECONDS))
                block._holding.on_news()

    def history(self, name: str | None = None) -> list[Run]:
        """Return the runs of that name, or of all, oldest first."""
        return list(self.client.history(name))[::-1]

    def _holders(self, name: str) -> list[Run]:
        return list(self.client.status(name).runs)
