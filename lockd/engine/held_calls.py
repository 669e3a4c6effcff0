"""The calls that are held for news. Waking one only shortens a wait: listeners look for themselves."""

import asyncio
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress

from lockd.rules import bounds
from lockd.rules.state.model import Scope


class NewsListener:
    def __init__(self) -> None:
        self.woken = asyncio.Event()

    async def wait(self, seconds: float) -> None:
        if seconds > 0:
            with suppress(TimeoutError):
                async with asyncio.timeout(min(seconds, bounds.LONGEST_POLL_SECONDS)):
                    await self.woken.wait()


class HeldCalls:
    def __init__(self) -> None:
        self._listeners: dict[Hashable, set[NewsListener]] = {}

    @contextmanager
    def listen(self, topic: Hashable) -> Iterator[NewsListener]:
        """Start listening before looking, so that news cannot fall between the look and the wait."""
        listener = NewsListener()
        listeners = self._listeners.setdefault(topic, set())
        listeners.add(listener)
        try:
            yield listener
        finally:
            listeners.remove(listener)
            if not listeners:
                del self._listeners[topic]

    def __bool__(self) -> bool:
        return bool(self._listeners)

    def wake(self, topic: Hashable) -> None:
        for listener in self._listeners.get(topic, ()):
            listener.woken.set()

    def wake_names(self, scopes: Sequence[Scope]) -> None:
        for scope in scopes:
            self.wake(scope.key)
        if prefixes := tuple(scope.key for scope in scopes if scope.is_prefix):
            for topic in self._listeners:
                if isinstance(topic, str) and topic.startswith(prefixes):
                    self.wake(topic)

    def wake_all(self) -> None:
        for topic in self._listeners:
            self.wake(topic)
