"""The client's decisions, with no socket, no thread and no real time."""

import itertools
import json
from types import SimpleNamespace

import pytest

from lockd_client import AlreadyDone, Busy, InvalidInput, LeaseLost, NotPermitted, TooManyErrors, Unavailable
from lockd_client.core.effects import Detach, OnDisk, Send, Sleep
from lockd_client.core.findings import Findings, Sighting
from lockd_client.core.holding import Holding, WorkOutcome
from lockd_client.core.request import Request
from lockd_client.core.retries import Link, Reply
from lockd_proto import lockd_pb2
from lockd_shared import wire

DOWN = lockd_pb2.Result(code=14, message="connection refused")
SILENT = lockd_pb2.Result(code=4, message="timed out")
UNKNOWN_KEY = lockd_pb2.Result(code=16, message="unknown key")
GONE = lockd_pb2.Result(code=9, message="it has expired")
RUN = {"id": 7, "name": "a", "guid": "g", "token": 70, "ttl_seconds": 10, "on_expiry": "release"}
GRANTED, WAITING = {"answer": "granted", "run": RUN}, {"answer": "waiting", "position": 1}
OPEN, CLOSED = (Findings((), [Sighting("c:1", "pg:5432", state, 0)]) for state in ("open", "closed"))
SETTLING = {"run": RUN | {"state": "settling", "requested_at": {"seconds": 1}}}


class World:
    """A driver, a clock and an outbox. lockd's answers are given in advance."""

    def __init__(self, addresses="ab"):
        self.time, self.sent, self.detached, self.kept = 100.0, [], [], {}
        ids = map(str, itertools.count())
        caller = SimpleNamespace(
            now=lambda: self.time,
            jitter=lambda: 1,
            new_id=ids.__next__,
            identity=dict,
            enclosing_tokens=lambda _: [],
        )
        self.link = Link(addresses, 10, caller, self)

    def drive(self, routine, *answers, then=None):
        """`then` is the answer to every later try. With none, the routine is left at that try."""
        answers, advance, given = itertools.chain(answers, itertools.repeat(then)), routine.send, None
        for _ in range(10_000):
            try:
                effect, advance, given = advance(given), routine.send, None
            except StopIteration as finished:
                return finished.value
            match effect:
                case Sleep(seconds):
                    self.time += seconds
                case OnDisk(work):
                    given = work()
                case Detach(other):
                    self.detached.append(other)
                case Send(address, method, request, timeout):
                    fields = wire.read(wire.REQUESTS[method].FromString(request))
                    self.sent.append(SimpleNamespace(at=self.time, to=address, method=method, fields=fields))
                    if (given := next(answers)) is None:
                        return None
                    self.time += timeout if given is SILENT else 0
                    if isinstance(given, BaseException):
                        advance = routine.throw
                    elif isinstance(given, dict):
                        response = wire.write(wire.RESPONSES[method], given).SerializeToString()
                        given = lockd_pb2.Result(response=response)
        raise AssertionError("it never ends")

    def request(self, **terms):
        return Request.new(self.link, "a", "g", terms, supervised=True)

    def holding(self):
        holding = Holding(self.link, Reply(wire.write(wire.RESPONSES["Acquire"], GRANTED), self.time))
        holding.heartbeater = SimpleNamespace(wake=lambda: None, stop=lambda: None)
        return holding

    def methods(self):
        return [each.method for each in self.sent]

    def save(self, method, fields):
        self.kept[method] = fields
        return method

    def waiting(self):
        return [(method, method, fields) for method, fields in self.kept.items()]

    def was_empty_just_now(self):
        return False

    def discard(self, key):
        del self.kept[key]


@pytest.fixture
def world():
    return World()


def test_a_call_moves_to_the_next_address_and_the_next_call_stays_there(world):
    assert world.drive(world.link.ask("Check", name="a"), DOWN, {"free": True}) == {"free": True}
    world.drive(world.link.ask("Check", name="a"), {})
    assert [each.to for each in world.sent] == [0, 1, 1]


def test_every_try_of_a_command_has_the_same_id(world):
    world.drive(world.link.command("Resume", name="a"), SILENT, DOWN, {})
    assert len({each.fields["request_id"] for each in world.sent}) == 1


@pytest.mark.parametrize("trouble", [DOWN, SILENT])
def test_a_call_gives_up_on_time_and_says_why(world, trouble):
    with pytest.raises(Unavailable, match=trouble.message):
        world.drive(world.link.ask("Check", name="a"), then=trouble)
    assert 110 <= world.time <= 111
    assert len(world.sent) < 40


def test_a_refusal_is_not_retried(world):
    with pytest.raises(InvalidInput, match="too long"):
        world.drive(world.link.ask("Check"), lockd_pb2.Result(code=3, message="too long"))
    assert len(world.sent) == 1


def test_a_field_that_the_proto_lacks_is_never_dropped(world):
    with pytest.raises(InvalidInput, match="Check has no field nmae"):
        world.drive(world.link.ask("Check", nmae="a"))


def test_a_key_is_refused_only_when_every_replica_has(world):
    assert world.drive(world.link.ask("Check"), UNKNOWN_KEY, {"free": True})
    with pytest.raises(NotPermitted):
        world.drive(world.link.ask("Check"), UNKNOWN_KEY, UNKNOWN_KEY)


def test_a_waiter_polls_and_is_told_only_of_changes(world):
    told = []
    places = [WAITING | {"position": place, "message": f"number {place}"} for place in (2, 2, 1)]
    assert world.drive(world.request(wait=60, on_wait=told.append).obtain(), *places, GRANTED).message.run.id
    assert told == ["number 2", "number 1"]
    assert [each.fields.get("poll_seconds") for each in world.sent] == [None, 15, 15, 15]


def test_a_waiter_rides_out_an_outage_within_its_wait(world):
    assert world.drive(world.request(wait=60).obtain(), WAITING, *[DOWN] * 70, GRANTED)
    assert world.time > 120


@pytest.mark.parametrize(("answer", "error"), [("refused", Busy), ("skipped", AlreadyDone)])
def test_an_answer_needs_no_withdrawal(world, answer, error):
    with pytest.raises(error):
        world.drive(
            world.request().obtain(), {"answer": answer, "run": RUN | {"requested_at": {"seconds": 1}}}
        )
    assert world.methods() == ["Acquire"]


def test_an_interrupted_waiter_withdraws_now_and_again_in_the_background(world):
    with pytest.raises(KeyboardInterrupt):
        world.drive(world.request(wait=60).obtain(), WAITING, KeyboardInterrupt(), then=DOWN)
    world.drive(world.detached[0], DOWN, {})
    assert set(world.methods()[2:]) == {"Cancel"}
    assert len({each.fields["request_id"] for each in world.sent}) == 1


def test_a_request_is_queued_in_one_process_taken_up_in_another_and_withdrawn_in_a_third():
    first, second, third = World(), World(), World()
    request = first.request(wait=60, write="t")
    assert first.drive(request.queue(), WAITING) is None
    handed_on = json.loads(json.dumps(request.fields))
    with pytest.raises(KeyboardInterrupt):
        second.drive(Request(second.link, handed_on).await_grant(), WAITING, KeyboardInterrupt())
    third.drive(Request(third.link, handed_on).withdraw(), {})
    assert second.methods() == ["Acquire", "Acquire"]
    assert second.sent[0].fields == first.sent[0].fields
    assert third.sent[0].fields == {"request_id": first.sent[0].fields["request_id"]}


def test_heartbeats_come_five_to_a_ttl_and_outlast_a_request_to_stop(world):
    holding = world.holding()
    world.drive(holding.heartbeats(), {}, {"stop_reason": "released by ann"}, {}, GONE)
    assert [each.at for each in world.sent] == [102, 104, 106, 108]
    assert (holding.lost, holding.gone) == ("released by ann", True)


def test_the_deadline_counts_from_when_the_answered_heartbeat_left(world):
    holding = world.holding()
    world.drive(holding.heartbeats(), SILENT, {}, SILENT, SILENT)
    assert holding.deadline == world.sent[1].at + 10
    assert not holding.why_stop()
    world.time = holding.deadline
    assert "a whole TTL" in holding.why_stop()


def test_heartbeats_outlast_a_refused_key(world):
    holding = world.holding()
    world.drive(holding.heartbeats(), *[UNKNOWN_KEY] * 4, {})
    assert holding.renewed_at == world.sent[4].at


def test_a_new_connection_is_reported_at_once_and_again_soon(world):
    holding = world.holding()
    holding.note(OPEN)
    world.drive(holding.heartbeats(), {}, {}, {}, {})
    assert [round(each.at - 100, 1) for each in world.sent] == [0, 0.6, 1.2, 1.8, 3.8]


@pytest.mark.parametrize(
    ("verdict", "error"), [("lost", LeaseLost), ("unknown", LeaseLost), ("too_many_errors", TooManyErrors)]
)
def test_one_call_ends_a_run_or_says_how_it_had_ended(world, verdict, error):
    ended = {"verdict": verdict, "run": RUN | {"requested_at": {"seconds": 1}}}
    with pytest.raises(error):
        world.drive(world.holding().end(WorkOutcome(None), 10), ended)
    assert world.methods() == ["Complete"]


def test_a_success_is_told_at_once_and_again_when_its_statement_has_ended(world):
    holding = world.holding()
    holding.note(OPEN)
    holding.follow = lambda: CLOSED if world.time > 105 else OPEN
    world.drive(holding.end(WorkOutcome(None), 10), SETTLING, {})
    told = [(each.method, each.at > 105, each.fields["connections"][0]["state"]) for each in world.sent]
    assert told == [("Complete", False, "open"), ("Complete", True, "closed")]


@pytest.mark.parametrize("failure", [None, "Exit code 1"])
def test_an_ending_is_not_kept_for_others_to_deliver_while_work_is_outstanding(world, failure):
    holding = world.holding()
    holding.note(OPEN)
    with pytest.raises(Unavailable):
        world.drive(holding.end(WorkOutcome(failure), 5), then=DOWN)
    assert not world.kept


def test_connections_for_which_lockd_has_no_room_are_summed_up(world):
    holding = world.holding()
    holding.note(Findings((), [Sighting(f"c:{port}", "pg:5432", "open", 0) for port in range(1, 500)]))
    world.drive(holding.heartbeats(), lockd_pb2.Result(code=8, message="no room"), {})
    assert [len(each.fields["connections"]) for each in world.sent[:2]] == [499, 1]


def test_an_undelivered_success_is_kept_and_goes_before_the_next_request(world):
    with pytest.raises(Unavailable):
        world.drive(world.holding().end(WorkOutcome(None, ended_at=100), 5), then=DOWN)
    assert world.sent[-1].fields["late_seconds"] >= 5
    world.sent.clear()
    world.drive(world.request().obtain(), {}, GRANTED)
    assert world.methods() == ["Complete", "Acquire"]
    assert not world.kept


def test_an_ending_that_another_version_kept_is_delivered(world):
    world.kept["Complete"] = {"name": "a", "token": 70, "newer_field": True}
    world.drive(world.request().obtain(), {}, GRANTED)
    assert world.sent[0].fields == {"name": "a", "token": 70, "explain": True}


@pytest.mark.parametrize("terms", [{"once": "day"}, {"once_per": "day"}])
def test_a_request_with_a_once_key_looks_for_kept_endings_however_recently_there_were_none(world, terms):
    world.was_empty_just_now = lambda: True
    world.waiting = lambda: [("kept", "Complete", {"name": "a", "guid": "earlier"})]
    world.kept["kept"] = None
    world.drive(world.request(**terms).obtain(), {}, GRANTED)
    assert world.methods() == ["Complete", "Acquire"]
