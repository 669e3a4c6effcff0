"""The zone that is written after a time, by its name or by an abbreviation such as CET."""

from collections import defaultdict
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo, available_timezones

from lockd_shared.zones import parse_zone


class UnclearZone(ValueError):
    """Its text says what to do about it."""


def placed(moment: datetime, written: str, site: tzinfo | None) -> datetime:
    """Give `moment` its zone. `site` is that of --timezone, and decides what an abbreviation means."""
    if "/" in written:
        return moment.replace(tzinfo=parse_zone(written))
    if (abbreviation := written.upper()) in ("Z", "UTC", "GMT"):
        return moment.replace(tzinfo=UTC)
    if not 1970 <= moment.year < 9999:
        raise ValueError(written)
    offsets = _offsets_in(site, moment).get(abbreviation) or _offsets_anywhere(moment.year).get(abbreviation)
    if not offsets:
        raise UnclearZone(
            f"{abbreviation} is not a time zone that lockd knows. Give --timezone, and a --date-format "
            f"that ends in those letters, such as '%d.%m.%Y %H:%M:%S {abbreviation}'"
        )
    if len(offsets) > 1:
        raise UnclearZone(
            f"{abbreviation} stands for several time zones. Give --timezone the region and city "
            "whose clocks show it, as in America/Chicago for CST"
        )
    [offset] = offsets
    return moment.replace(tzinfo=timezone(offset))


def _offsets_in(zone: tzinfo | None, moment: datetime) -> dict[str, set[timedelta]]:
    """Return the offset of each abbreviation that the zone has in that year."""
    found = {}
    for naive in (moment.replace(month=1, day=15), moment.replace(month=7, day=15), moment):
        local = naive.replace(tzinfo=zone) if zone else naive.astimezone()
        found[str(local.tzname()).upper()] = {local.utcoffset() or timedelta()}
    return found


@lru_cache(100)
def _offsets_anywhere(year: int) -> dict[str, set[timedelta]]:
    """Return the offsets that each abbreviation has somewhere."""
    found: dict[str, set[timedelta]] = defaultdict(set)
    for name in available_timezones():
        for abbreviation, offsets in _offsets_in(ZoneInfo(name), datetime(year, 1, 15)).items():  # noqa: DTZ001
            found[abbreviation] |= offsets
    return found
