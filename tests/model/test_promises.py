import os

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test

from lockd.rules.leases import holder, late, nesting, queue, settling, successes, transitions
from lockd.rules.leases.acquire import Acquire
from lockd.rules.state import outstanding
from lockd.rules.state.lease_clock import LeaseClock
from lockd.rules.state.settings import Settings
from lockd.store.database import Database, parse_url
from tests.model.machine import Nesting, Observing, Service

SEED = int(os.environ.get("MODEL_SEED", 1))
EXAMPLES = int(os.environ.get("MODEL_EXAMPLES", 60))


def explore(url, examples, phases=(Phase.generate, Phase.shrink), machine=Service):
    database = Database.open(parse_url(url))
    chosen = settings(
        max_examples=examples,
        stateful_step_count=50,
        deadline=None,
        database=None,
        phases=phases,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    try:
        run_state_machine_as_test(seed(SEED)(lambda: machine(database)), settings=chosen)
    finally:
        database.close()


@pytest.mark.timeout(0)
def test_the_promises_hold(db):
    explore(db, EXAMPLES)


@pytest.mark.slow
@pytest.mark.timeout(0)
def test_the_promises_hold_among_nested_requests(new_database):
    explore(new_database("sqlite"), EXAMPLES // 2, machine=Nesting)


@pytest.mark.timeout(0)
def test_the_promises_hold_beside_observed_runs(new_database):
    explore(new_database("sqlite"), EXAMPLES // 2, machine=Observing)


def clock_that_counts_downtime(self, stored, monotonic):
    return max(stored, monotonic)


def judge_that_lets_nobody_pass(ledger, request):
    return REAL_JUDGE(ledger, request)._replace(passing={})


def apply_as_if_new(self, tx):
    tx.past.requests.pop(self.request_id, None)
    reply = REAL_APPLY(self, tx)
    tx.new_requests.pop(self.request_id, None)
    return reply


def any_run_of_the_name(self, tx):
    return next(
        (run for run in tx.ledger.runs.values() if run.name_key == self.name_key), None
    ) or REAL_OWN_RUN(self, tx)


REAL_JUDGE = nesting.judge
REAL_APPLY = Acquire.apply
REAL_OWN_RUN = holder.HolderCommand.own_run
PLANTED_BUGS = {
    "downtime counts": (LeaseClock, "read", clock_that_counts_downtime),
    "a retry is a new request": (Acquire, "apply", apply_as_if_new),
    "anyone can end a run": (holder.HolderCommand, "own_run", any_run_of_the_name),
    "the queue is ignored": (queue, "place_of", lambda _: queue.FIRST),
    "a success is forgotten": (successes, "record", lambda *_: None),
    "connections are ignored": (outstanding, "watched_connections", lambda *_: []),
    "programs are ignored": (outstanding, "_programs", lambda *_: []),
    "a success never settles": (settling, "has_reported_work", lambda *_: False),
    "warehouses are ignored": (settling, "covering", lambda *_: []),
    "a late success is refused": (late, "corrects", lambda *_: False),
    "every limit is two": (Settings, "slots", lambda *_: 2),
    "pauses are ignored": (Settings, "pauses_on", lambda *_: []),
    "waiters are never served": (transitions, "offer_one", lambda _: False),
}
NESTING_BUGS = {
    "nesting is ignored": (nesting, "judge", lambda *_: nesting.Resolution({}, [])),
    "a nested request never passes": (nesting, "judge", judge_that_lets_nobody_pass),
    "a nested request passes everybody": (queue, "place_of", lambda run: 0 if run.enclosing_ids else run.id),
    "a waiter is never looked at again": (transitions, "untangle_one", lambda _: False),
}


@pytest.mark.slow
@pytest.mark.timeout(0)
@pytest.mark.parametrize("bug", PLANTED_BUGS | NESTING_BUGS)
def test_a_planted_bug_is_caught(new_database, monkeypatch, bug):
    monkeypatch.setattr(*(PLANTED_BUGS | NESTING_BUGS)[bug])
    machine = Nesting if bug in NESTING_BUGS else Service
    with pytest.raises(AssertionError) as complaint:
        explore(new_database("sqlite"), 3000, phases=[Phase.generate], machine=machine)
    # A broken promise, not a plant that merely fails to run.
    assert "crashed" not in str(complaint.value)
