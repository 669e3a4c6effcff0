"""How long a run or a step is expected to take, and when it has taken too long."""

from datetime import UTC, datetime, timedelta
from fractions import Fraction
from statistics import median

from lockd.rules.records import Baseline

_SAMPLES = 10
_MICROSECOND = timedelta(microseconds=1)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# The factor for a median under so many minutes. Teams know these bands, drop at each edge and all.
_BANDS = ((5, Fraction(4)), (10, Fraction(3)), (20, Fraction(3, 2)))
_LONG_FACTOR = Fraction(13, 10)


def baseline_key(name_key: str, step_key: str | None = None) -> str:
    return name_key if step_key is None else f"{name_key}\n{step_key}"


def expectation(baseline: Baseline | None, floor_seconds: float) -> tuple[float | None, float | None]:
    """Return the median and the limit, in seconds."""
    if baseline is None:
        return None, None
    middle = median(Fraction(duration) for _, duration in baseline.samples)
    factor = next((factor for minutes, factor in _BANDS if middle < minutes * 60_000_000), _LONG_FACTOR)
    # Elapsed time is whole microseconds, so rounding down changes no comparison.
    return float(middle / 1_000_000), max(floor_seconds, int(middle * factor) / 1_000_000)


def with_sample(baseline: Baseline | None, key: str, started_at: datetime, ended_at: datetime) -> Baseline:
    sample = [(started_at - _EPOCH) // _MICROSECOND, max(0, (ended_at - started_at) // _MICROSECOND)]
    return Baseline(key, sorted([sample, *(baseline.samples if baseline else ())], reverse=True)[:_SAMPLES])


def last_success(baseline: Baseline | None) -> datetime | None:
    return _EPOCH + max(map(sum, baseline.samples)) * _MICROSECOND if baseline else None
