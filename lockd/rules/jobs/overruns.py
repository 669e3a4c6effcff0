"""How long a run or a step is expected to take, and when it has taken too long."""

import math
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from lockd.rules.state.records import Baseline

_SAMPLES = 10
_MICROSECOND = timedelta(microseconds=1)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# The limit is the median times a factor. Each pair is the minutes that the median is under, and the factor in
# tenths. Teams already know these bands, so their odd edges are kept.
_BANDS = ((5, 40), (10, 30), (20, 15), (math.inf, 13))


def baseline_key(name_key: str, step_key: str | None = None) -> str:
    return name_key if step_key is None else f"{name_key}\n{step_key}"


def expectation(baseline: Baseline | None, floor_seconds: float) -> tuple[float | None, float | None]:
    """Return the median and the limit, in seconds."""
    if baseline is None or not baseline.samples:
        return None, None
    durations = sorted([duration for _, duration in baseline.samples])
    # Twice the median is a whole number of microseconds, so all of this is exact.
    doubled = durations[len(durations) // 2] + durations[(len(durations) - 1) // 2]
    tenths = next(tenths for minutes, tenths in _BANDS if doubled < minutes * 120_000_000)
    # Elapsed time is whole microseconds too, so rounding the limit down changes no comparison.
    return doubled / 2_000_000, max(floor_seconds, doubled * tenths // 20 / 1_000_000)


def threshold_for(median_seconds: float | None, floor_seconds: float) -> float | None:
    if median_seconds is None:
        return None
    return expectation(Baseline("", [[0, round(median_seconds * 1_000_000)]]), floor_seconds)[1]


def with_samples(baseline: Baseline | None, key: str, spans: Iterable[tuple[datetime, datetime]]) -> Baseline:
    """Each span is a run's start and its end."""
    new = [[(start - _EPOCH) // _MICROSECOND, max(0, (end - start) // _MICROSECOND)] for start, end in spans]
    samples = sorted([*new, *(baseline.samples if baseline else ())], reverse=True)[:_SAMPLES]
    return baseline._replace(samples=samples) if baseline else Baseline(key, samples)


def last_success(baseline: Baseline | None) -> datetime | None:
    return _EPOCH + max(map(sum, baseline.samples)) * _MICROSECOND if baseline and baseline.samples else None
