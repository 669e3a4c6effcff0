"""A run's steps and their logs, as `show` and the dashboard both give them."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any


def seconds(step: Any, now: datetime) -> float | None:
    """A step can run several times. Return the time of all those passes, including any under way."""
    if not step.passes:
        return None
    under_way = (now - step.started_at).total_seconds() if step.status == "R" else 0
    return float(step.total_seconds + max(0, under_way))


def failed_first(logs: Iterable[Any]) -> list[Any]:
    return sorted(logs, key=lambda log: not log.failed)
