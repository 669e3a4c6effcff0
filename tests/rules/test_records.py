from dataclasses import dataclass

import pytest

from lockd.rules.leases.acquire import Acquire
from lockd.rules.leases.holder import Complete
from lockd.rules.loads.steps import StartStep
from lockd.rules.state.given import GIVEN
from lockd.rules.state.model import Run
from lockd.rules.state.records import Baseline
from lockd.rules.state.sparse import revised
from lockd.rules.state.tickets import Ticket
from lockd.rules.state.transaction import Command, Undeclared
from lockd_shared import wire


@dataclass
class Reading(Command):
    ask: object
    read: object

    def declare(self, needs, ledger):
        self.ask(needs)

    def apply(self, tx):
        return self.read(tx)


READS = {
    "record": (lambda needs: needs.want(Baseline, "a"), lambda tx: tx.get(Baseline, "a")),
    "request": (lambda needs: needs.recall(Ticket("r")), lambda tx: tx.earlier(Ticket("r"))),
    "run": (lambda needs: needs.run_ids.add(7), lambda tx: tx.run(7)),
    "guid": (lambda needs: needs.guid_runs.add(("a", "g", None)), lambda tx: tx.last_run("a", "g")),
    "token": (lambda needs: needs.guid_runs.add(("a", "g", 7)), lambda tx: tx.run_with_token("a", "g", 7)),
}


@pytest.mark.parametrize("what", READS)
def test_only_what_was_declared_can_be_found_absent(story, what):
    ask, read = READS[what]
    assert story.send(Reading(ask, read)) is None
    with pytest.raises(Undeclared):
        story.send(Reading(lambda needs: None, read))


def test_a_step_can_start_in_the_transaction_that_starts_its_run(story, caplog):
    plan = {"name": "a", "guid": "g"}
    run = story.send(Acquire(request_id="1", **plan), StartStep(request_id="2", step="load", **plan)).run
    assert story.of(run) == ["started", "step_started"]
    assert not caplog.records


def test_an_unknown_field_cannot_be_written(story):
    run = story.acquire("a")
    with pytest.raises(TypeError, match="Run has no field stail"):
        revised(run, stail=True)
    with pytest.raises(TypeError, match="Run has no field stail"):
        Run(**vars(run), stail=True)


def test_a_run_cannot_be_changed_in_place(story):
    run = story.acquire("a")
    assert revised(run, stale=True).stale and not run.stale
    with pytest.raises(AttributeError):
        run.stale = True


def test_a_run_keeps_what_its_caller_gave(story):
    given = {"params": {"A": "1"}, "user": "etl", "host": "agent1", "pid": 0, "max_errors": 0}
    run = story.acquire("a", **given)
    assert {name: getattr(run, name) for name in given} == given
    assert story[run] == run
    ended = story.as_holder(Complete, run).run
    assert story[run] == ended


def test_a_caller_can_give_each_given_field():
    assert set(GIVEN) <= set(wire.REQUESTS["Acquire"].DESCRIPTOR.fields_by_name)
