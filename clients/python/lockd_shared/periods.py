"""How the once key of an hour, day, week or month is spelled, whoever asks for it."""

from datetime import datetime
from typing import TypedDict

# An hour has its offset, since the clocks show one of them twice when they go back.
FORMATS = {"hour": "%Y-%m-%dT%H%z", "day": "%Y-%m-%d", "week": "%G-W%V", "month": "%Y-%m"}


class PeriodTerms(TypedDict):
    once: str
    former_once: str
    timezone: str | None


def key_of(length: str, local: datetime) -> str:
    """Return the key of the period that contains `local`, by the clock of its own zone."""
    return local.strftime(FORMATS[length])


def terms_of(length: str, local: datetime, former_once: str) -> PeriodTerms:
    """Return the terms with which a plug-in asks for the period of a logical date or a partition.

    `local` is that date, or the partition's start, in the scheduler's zone. `former_once` is the key that
    the plug-in of 0.2.0 gave the same work. For a mapped task, add its index to both keys, as in `[3]`.
    """
    # A fixed offset has no name.
    zone = getattr(local.tzinfo, "key", None) or (None if local.utcoffset() else "UTC")
    return {"once": key_of(length, local), "former_once": former_once, "timezone": zone}
