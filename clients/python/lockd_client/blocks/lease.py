"""The lease of a `with client.lease(...)` block."""

from lockd_client.blocks.base_lease import BaseLease
from lockd_client.blocks.block import Block, is_generator_closing, patience_with_generator
from lockd_client.blocks.work import Work


class Lease(BaseLease, Work, Block):
    def _another(self) -> "Lease":
        return Lease(self.transport, self._name, self._options)

    def _enter(self) -> None:
        self.transport.run(self._entering())

    def _leave(self, error: BaseException | None) -> None:
        if is_generator_closing(error):
            self._abandon(self.failure(error), patience_with_generator(self._thread, self._waits_for_work))
        else:
            self.transport.run(self._leaving(error))
