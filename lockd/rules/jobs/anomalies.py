"""A success that does not look like its job's others: it was over too soon, or loaded nothing."""

from statistics import median_low

from lockd.rules.state.model import Run
from lockd.rules.state.records import Baseline
from lockd_shared.durations import format_duration

_FEWEST_SAMPLES = 5
_SHORTEST_USUAL_SECONDS = 60
_FEWEST_USUAL_ROWS = 100
# Enough to show that a daily job is idle on Sundays, or an hourly one at night.
_ROW_SAMPLES = 30


def doubts(baseline: Baseline | None, run: Run) -> str | None:
    """Say why a success looks wrong, if it does. `baseline` must not have this run yet."""
    # A later attempt may have had little left to do.
    if baseline is None or run.attempt > 1:
        return run.log_doubt
    haste, emptiness = _haste(baseline, run), run.log_doubt or _emptiness(baseline, run)
    return f"{haste}. {emptiness}" if haste and emptiness else haste or emptiness


def with_rows(baseline: Baseline, run: Run) -> Baseline:
    loaded = _loaded(run)
    if not (loaded or baseline.rows) or run.attempt > 1:
        return baseline
    rows = [loaded, *(baseline.rows or ())][:_ROW_SAMPLES]
    return baseline._replace(rows=rows if any(rows) else None)


def _haste(baseline: Baseline, run: Run) -> str | None:
    usual = run.expected_seconds or 0
    if usual < _SHORTEST_USUAL_SECONDS or len(baseline.samples) < _FEWEST_SAMPLES:
        return None
    assert run.started_at and run.ended_at
    took = (run.ended_at - run.started_at).total_seconds()
    shortest = min(duration for _, duration in baseline.samples) / 1_000_000
    # A job that has been about as quick before has its quiet days.
    if not 0 <= took < min(usual / 10, shortest / 3):
        return None
    return f"It took {format_duration(round(took, 1))}, and usually takes {format_duration(round(usual))}"


def _emptiness(baseline: Baseline, run: Run) -> str | None:
    rows = baseline.rows
    # One earlier run with no rows may have been a fault too. With more, that is normal for this job.
    if not rows or _loaded(run) or len(rows) < _FEWEST_SAMPLES or rows.count(0) > 1:
        return None
    usual = median_low(rows)
    return f"It reported no rows, and usually loads {usual:,}" if usual >= _FEWEST_USUAL_ROWS else None


def _loaded(run: Run) -> int:
    return run.rows or (run.inserted or 0) + (run.updated or 0) + (run.deleted or 0)
