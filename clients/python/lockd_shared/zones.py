"""Time zones as people type them."""

from contextlib import suppress
from functools import cache, lru_cache
from zoneinfo import ZoneInfo, available_timezones

_MOST_CHARACTERS = 100
# These follow the settings of the machine, which replicas need not share.
_NOT_ZONES = {"localtime", "posixrules", "factory"}


def parse_zone(typed: str) -> ZoneInfo:
    """Return the zone of that name in any letter case. Its `key` is the proper spelling."""
    name = typed.strip()[:_MOST_CHARACTERS]
    if zone := _find(name.replace(" ", "_")):
        return zone
    raise ValueError(f"{name!r} is not a time zone, such as UTC, Asia/Seoul or America/New_York")


@lru_cache(maxsize=1024)
def _find(name: str) -> ZoneInfo | None:
    if name.lower() in _NOT_ZONES:
        return None
    with suppress(KeyError, ValueError, OSError):
        return ZoneInfo(name)
    proper = _proper_names().get(name.lower())
    return ZoneInfo(proper) if proper else None


@cache
def _proper_names() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}
