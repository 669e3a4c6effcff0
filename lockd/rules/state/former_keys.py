"""The keys that the plug-ins of 0.2.0 spent, which still count for the periods that they stood for.

Airflow's was the logical date in UTC, or both ends of a data interval. Dagster's was the partition's key.
Neither says how long its period is, so that is judged by how far apart the name's keys are.
"""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from lockd.rules.state import periods
from lockd.rules.state.model import ONCE_SEPARATOR
from lockd.rules.state.periods import Period

_DAY = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
_AIRFLOW = re.compile(rf"({_DAY}T[0-9:.]{{8,15}}\+00:00)(?:/.*)?")
# The second of two hours that the clocks show alike has its offset.
_DAGSTER_HOUR = re.compile(rf"{_DAY}-[0-9]{{2}}:[0-9]{{2}}(?:[+-][0-9]{{4}})?")
_SHORTEST = {
    "hour": timedelta(hours=1),
    "day": timedelta(hours=23),
    "week": timedelta(days=7, hours=-1),
    "month": timedelta(days=28, hours=-1),
}


class Search(NamedTuple):
    """The name's spent keys from `lowest` to `highest`, among which are all that may stand for the period."""

    name_key: str
    period: Period
    # The index of an Airflow mapped task, such as `[3]`.
    map_index: str

    @classmethod
    def of(cls, name_key: str, once: str | None, timezone: str | None) -> "Search | None":
        period = Period.of_key(once, periods.zone(timezone))
        return cls(name_key, period, periods.split_index(once)[1]) if once and period else None

    @property
    def lowest(self) -> str:
        # A day's margin, since some are in UTC and some are not.
        return f"{self.name_key}{ONCE_SEPARATOR}{self.period.shifted(-1).begin - timedelta(days=1):%Y-%m-%d}"

    @property
    def highest(self) -> str:
        return f"{self.name_key}{ONCE_SEPARATOR}{self.period.shifted(1).end + timedelta(days=2):%Y-%m-%d}"

    def matches(self, spent: Iterable[tuple[str, bool]]) -> list[str]:
        """Return those that stand for the period. Each claim's key comes with whether Dagster spent it."""
        moments = {key: moment for key, by_dagster in spent if (moment := self._moment(key, by_dagster))}
        # The key of a run that was started by hand has the exact time, with seconds. It says nothing of how
        # far apart the periods are.
        scheduled = sorted({each for each in moments.values() if not (each.second or each.microsecond)})
        if any(later - earlier < _SHORTEST[self.period.length] for earlier, later in pairwise(scheduled)):
            return []
        return [key for key, moment in moments.items() if moment in self.period]

    def _moment(self, claim_key: str, by_dagster: bool) -> datetime | None:
        key, index = periods.split_index(claim_key.partition(ONCE_SEPARATOR)[2].upper())
        if index != self.map_index:
            return None
        # Dagster calls a week or a month by its first day. From anyone else, that is just the day.
        is_first_day = by_dagster and self.period.length in ("week", "month") and re.fullmatch(_DAY, key)
        if airflow := _AIRFLOW.fullmatch(key):
            key = airflow[1]
        elif not (is_first_day or (self.period.length == "hour" and _DAGSTER_HOUR.fullmatch(key))):
            return None
        try:
            moment = datetime.fromisoformat(key)
        except ValueError:
            return None
        return moment.replace(tzinfo=moment.tzinfo or self.period.zone).astimezone(UTC)
