"""What a name's last runs have used: database servers, and remote work. A silent run may have used any.

Each is kept with how many runs ago that was. They are in the name's baseline, which every start reads anyway.
"""

from collections.abc import Iterable
from itertools import islice
from typing import Any, Literal, get_args

from lockd.rules import bounds
from lockd.rules.state.model import Run
from lockd.rules.state.records import Baseline
from lockd.rules.state.sparse import revised
from lockd.rules.state.transaction import Transaction

# A field that both a run and a baseline have.
UsageField = Literal["servers", "relays", "remote_used"]

_RUNS_REMEMBERED = 10


def inherited(tx: Transaction, run: Run, baseline: Baseline | None) -> Run:
    """Give a run that is starting what its name's last runs used, and make each of those one run older."""
    # An observed run reports none of them, so it must not make them seem older.
    if run.observed or baseline is None or not (baseline.servers or baseline.relays or baseline.remote_used):
        return run
    older: dict[str, Any] = {}
    kept: dict[str, Any] = {}
    for field in get_args(UsageField):
        if known := getattr(baseline, field):
            older[field] = {used: runs_ago + 1 for used, runs_ago in known.items()}
            kept[field] = {used: ago for used, ago in older[field].items() if ago < _RUNS_REMEMBERED} or None
    tx.save(baseline._replace(**kept))
    return revised(run, **older)


def noted(tx: Transaction, run: Run, field: UsageField, used: Iterable[str]) -> Run:
    """Remember that the run has used these, both in the run and in its name's baseline."""
    latest = dict.fromkeys(used, 0)
    if not (latest and run.token):
        return run
    of_run = _with(run, field, latest)
    if of_run[field] == getattr(run, field):
        return run
    baseline = tx.get(Baseline, run.name_key) or Baseline(run.name_key, [])
    tx.save(baseline._replace(**_with(baseline, field, latest)))
    return revised(run, **of_run)


def _with(record: Run | Baseline, field: UsageField, latest: dict[str, int]) -> dict[str, Any]:
    """Return the change to the record's field."""
    newest_first = sorted(((getattr(record, field) or {}) | latest).items(), key=lambda each: each[1])
    return {field: dict(islice(newest_first, bounds.SERVERS))}
