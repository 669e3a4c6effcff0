"""Points the test's clients at its own lockd, and away from the user's lockd, key and outbox."""

import copy
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest

from lockd_client.blocks import base_lease, interruptions
from lockd_client.core.effects import Send
from lockd_client.core.holding import WorkOutcome
from lockd_client.link import asyncio_driver
from lockd_client.link.endpoints import Endpoint, resolve
from lockd_client.link.transport import Transport, Try


class _Pinned(Endpoint):
    """The lockd of the test in which a call began. Later tests leave it as it is."""


@contextmanager
def to(address: str, url: str, folder: Path) -> Iterator[None]:
    # Not the test's own `monkeypatch`, whose `undo` would bring the real lockd back.
    with pytest.MonkeyPatch.context() as patch:
        for name in [each for each in os.environ if each.startswith("LOCKD_")]:
            patch.delenv(name)
        patch.setenv("LOCKD_ADDR", address)
        patch.setenv("LOCKD_URL", url)
        patch.setenv("XDG_STATE_HOME", str(folder / "state"))
        [ours] = resolve(address, None, None, None)
        begin_try = Try.__init__

        def begin_at_ours(self: Try, theirs: Endpoint, send: Send, on_result: Callable[[], object]) -> None:
            begin_try(self, theirs if isinstance(theirs, _Pinned) else ours, send, on_result)

        # A client that was made on import, as for `@client.guard`, has read the environment already.
        patch.setattr(Try, "__init__", begin_at_ours)
        # A call that outlives its test, as a waiter may, would otherwise try again at the real lockd.
        for owner, driver in ((Transport, "run"), (Transport, "detach"), (asyncio_driver, "run")):
            patch.setattr(owner, driver, _pinning(getattr(owner, driver), _Pinned(*ours)))
        earlier = set(base_lease.entered)
        try:
            yield
        finally:
            _end_blocks(base_lease.entered - earlier)


def _pinning(drive: Callable[..., Any], ours: _Pinned) -> Callable[..., Any]:
    def drive_at_ours(transport: Transport, routine: Any, *more: Any) -> Any:
        pinned = copy.copy(transport)
        pinned.endpoints = [each if isinstance(each, _Pinned) else ours for each in transport.endpoints]
        return drive(pinned, routine, *more)

    return drive_at_ours


def _end_blocks(left_open: set[base_lease.BaseLease]) -> None:
    """They would otherwise send their heartbeats and endings to the real lockd, or to the next test's."""
    for block in left_open:
        block._outcome = block._outcome or WorkOutcome("Its test has ended")
        block._holding.fall_silent()
        block._aftermath_of(block._outcome).forget()
        interruptions.stop_listening(block._listener, lambda: None)
