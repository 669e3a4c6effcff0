"""The names that one `wait` is for, and which of them are still missing."""

from collections.abc import Callable, Sequence
from typing import Any

from lockd_client.core.effects import Routine
from lockd_client.core.retries import Link
from lockd_client.errors import InvalidInput

# lockd's last reply about each name that is not yet free, or has not yet succeeded.
Missing = dict[str, dict[str, Any]]


def is_over(missing: Missing) -> bool:
    return not missing or any("waits_for_caller" in reply for reply in missing.values())


class Awaited:
    """`success` has the fields that say which success is wanted. With none, the names must be free."""

    def __init__(
        self,
        link: Link,
        names: Sequence[str],
        success: dict[str, Any],
        on_warning: Callable[[str], object] | None,
    ) -> None:
        if not names:
            raise InvalidInput("give at least one name to wait for")
        self._link, self._on_warning = link, on_warning
        self._method, self._answer = ("Succeeded", "succeeded") if success else ("Check", "free")
        tokens = link.caller.enclosing_tokens(link.addresses)
        question = success or {"verify_name": on_warning is not None, "enclosing_tokens": tokens}
        self._questions = dict.fromkeys(names, question)
        self._to_await = [names[0]]
        self._doubted: set[str] = set()

    def look(self, poll_seconds: float) -> Routine[Missing]:
        """Wait for each missing name in turn, and then ask about the others: one that was free may be taken.

        Asking about them all whenever one arrives would take the square of their number in calls.
        """
        ends, replies = self._link.now() + poll_seconds, {}
        for name in self._to_await:
            replies = {name: (yield from self._ask(name, max(0.0, ends - self._link.now())))}
            if self._answer not in replies[name]:
                break
        for name in self._questions:
            if name not in replies:
                replies[name] = yield from self._ask(name, 0)
        missing = {name: replies[name] for name in self._questions if self._answer not in replies[name]}
        self._to_await = list(missing)
        return missing

    def _ask(self, name: str, poll_seconds: float) -> Routine[dict[str, Any]]:
        question = self._questions[name]
        reply = yield from self._link.ask(self._method, name=name, poll_seconds=poll_seconds, **question)
        if self._on_warning and "warning" in reply and name not in self._doubted:
            self._doubted.add(name)
            self._on_warning(reply["warning"])
        if "once" in reply:
            # After midnight it must still wait for the same day. That day can differ from job to job.
            self._questions[name] = question | {"once": reply["once"], "once_per": None}
        return reply
