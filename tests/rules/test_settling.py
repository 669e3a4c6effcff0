from datetime import timedelta

import pytest

from lockd.rules.errors import Invalid, NotHeld
from lockd.rules.jobs.job_settings import SetJob
from lockd.rules.leases.acquire import Acquire
from lockd.rules.leases.holder import Complete, Fail, Heartbeat
from lockd.rules.leases.session_owners import Inquiry, Ownership
from lockd.rules.leases.warehouse_reports import ReportSessions
from lockd.rules.loads.steps import EndStep
from lockd.rules.state.database_sessions import Session, Survey
from tests.rules.work import link, release


def wrapped(story, name, connections=(), on_expiry="settle", **terms):
    run = story.acquire(name, supervised=True, ttl_seconds=2, on_expiry=on_expiry, **terms)
    return story.as_holder(Heartbeat, run, connections=connections).run


def test_a_failed_run_keeps_every_name_until_its_server_hangs_up(story):
    run = wrapped(story, "a", writes=["w"], reads=["r"], once="day")
    settling = story.as_holder(Fail, run, reason="Exit code 143", connections=link()).run
    assert (settling.status, settling.outcome, settling.settling) == (
        "R",
        "failed",
        "10.0.0.9:5432 to hang up",
    )
    assert [story.acquire(name, "next").outcome for name in "awr"] == ["busy"] * 3
    with pytest.raises(NotHeld, match="settling"):
        story.as_holder(Complete, run)
    story.as_holder(Heartbeat, run, connections=link("closed"))
    assert story[run].description == "Failed. Exit code 143"
    assert story.of(run) == ["started", "settling", "failed"]


@pytest.mark.parametrize(
    ("name", "on_expiry", "connections", "state"),
    [
        ("a", "settle", (), "ended"),
        ("a", "settle", link(), "stale"),
        ("a", "settle", link("closed"), "stale"),
        ("a", "release", link(), "ended"),
        ("dw/a", "settle", (), "settling"),
        ("dw/a", "settle", link(), "settling"),
        ("dw/a", "release", link(), "settling"),
        ("dw/a", "hold", link(), "stale"),
    ],
)
def test_what_silence_does(story, name, on_expiry, connections, state):
    run = wrapped(story, name, connections, on_expiry)
    story.wait(4)
    assert ("stale" if story[run].stale else story[run].state) == state


@pytest.mark.parametrize(("on_expiry", "ending"), [("release", "expired"), ("settle", "stale")])
def test_only_release_gives_up_on_a_warehouse(story, on_expiry, ending):
    run = wrapped(story, "dw/a", on_expiry=on_expiry)
    story.wait(70)
    assert story.of(run) == ["started", "settling", ending]


def test_a_warehouse_covers_what_a_run_writes_but_not_what_it_reads(story):
    writer, reader = wrapped(story, "a", writes=["DW/t"]), wrapped(story, "b", reads=["dw/u"])
    assert [story.as_holder(Fail, run).run.state for run in (writer, reader)] == ["settling", "ended"]


def test_a_clear_warehouse_does_not_answer_for_a_connection_that_is_known_to_be_open(story):
    run = wrapped(story, "dw/a")
    story.as_holder(Fail, run, connections=link())
    story.hear_from_warehouse(run, vouched=["10.0.0.9:5432"])
    story.wait(3)
    assert story[run].is_settling
    story.hear_from_warehouse(run)
    assert story[run].has_ended


def test_force_release_overrules_a_holder_only_once_it_is_silent(story):
    run = wrapped(story, "a")
    story.as_holder(Fail, run, connections=link())
    assert release(story, run).is_settling
    story.wait(3)
    assert story[run].stale
    ended = release(story, run, reason="looked")
    assert ended.has_ended and "stuck" in ended.description and "looked" in ended.description


def test_only_now_overrules_a_warehouse(story):
    run = story.acquire("dw/a")
    assert release(story, run).is_settling and release(story, run).is_settling
    assert release(story, run, now=True).has_ended


@pytest.mark.parametrize("on_expiry", ["settle", "hold"])
def test_a_holder_that_never_hears_of_its_release_goes_stale(story, on_expiry):
    run = wrapped(story, "a", link(), on_expiry)
    release(story, run)
    story.wait(4)
    assert story[run].stale


def test_what_a_step_lost_sight_of_is_not_forgotten(story):
    run = wrapped(story, "a")
    story.as_holder(EndStep, run, step="load", failed=True, connections=link("unknown"))
    assert story.as_holder(Fail, run, connections=link("closed")).run.stale


def test_a_higher_attempt_waits_for_the_lower_and_then_goes_before_others(story):
    story.ask(SetJob, name="dw/a", limit=2)
    first = story.acquire("dw/a", writes=["t"])
    other = story.acquire("t", "other", wait_seconds=60)
    second = story.acquire("dw/a", attempt=2, wait_seconds=60)
    assert (story[first].outcome, story[second].state) == ("superseded", "waiting")
    story.send(ReportSessions(run_id=first.id, prefix="dw/"))
    assert (story[second].state, story[other].state) == ("offered", "waiting")


def test_a_plans_retry_waits_for_its_own_sessions_though_the_limit_has_room(story):
    story.ask(SetJob, name="dw/a", limit=3)
    story.as_holder(Fail, story.acquire("dw/a"))
    assert story.acquire("dw/a").outcome == "busy"
    waiter = story.acquire("dw/a", wait_seconds=60)
    story.as_holder(Complete, story.acquire("dw/a", "other"))
    assert story[waiter].state == "waiting"


@pytest.mark.parametrize(("seconds", "answer"), [(1.5, "granted"), (2.5, "refused")])
def test_an_immediate_retry_gives_the_warehouse_two_seconds(story, seconds, answer):
    failed = story.as_holder(Fail, story.acquire("dw/a")).run
    retry = Acquire(request_id="retry", name="dw/a", guid="g")
    retry.has_grace = True
    assert story.send(retry).answer == "waiting"
    story.wait(seconds)
    story.send(ReportSessions(run_id=failed.id, prefix="dw/"))
    assert story.send(retry).answer == answer


@pytest.mark.parametrize("connections", [link("half open"), link(server=" "), link() * 1001])
def test_bad_connections_are_refused(story, connections):
    with pytest.raises(Invalid):
        wrapped(story, "a", connections)


THE_RUNS = Session("1", "", "etl", frozenset(), frozenset({"10.0.0.5"}), 40000, True, 25, 25)


@pytest.mark.parametrize(
    ("differences", "wall_step", "whose"),
    [
        ({}, 0, Ownership.RUN),
        ({"client_port": 40001}, 0, Ownership.STRANGER),
        ({"client_addresses": frozenset({"10.0.0.6"})}, 0, Ownership.STRANGER),
        ({"client_addresses": frozenset()}, 0, Ownership.UNSURE),
        ({"age_at_least": 5, "age_at_most": 5}, 0, Ownership.STRANGER),
        ({"age_at_least": 5}, 0, Ownership.UNSURE),
        ({"age_at_least": 5, "is_busy": False}, 0, Ownership.STRANGER),
        ({"age_at_least": 99, "age_at_most": 99}, 0, Ownership.UNSURE),
        ({"port": 6432}, 0, Ownership.UNSURE),
        ({}, 3600, Ownership.UNSURE),
        ({}, -3600, Ownership.UNSURE),
        ({"age_at_least": 5, "age_at_most": 5}, -15, Ownership.STRANGER),
    ],
)
def test_whose_session_it_is(story, differences, wall_step, whose):
    """The run began 30 seconds ago, and its connection was last seen 20 seconds ago."""
    run = story.acquire("a")
    story.wait(10)
    run = story.as_holder(Fail, run, connections=link()).run
    port = differences.pop("port", 5432)
    assert owners(story, run, [THE_RUNS._replace(**differences)], 20, wall_step, port) == [whose]


def owners(story, run, sessions, seconds_later=0, wall_step=0, port=5432):
    survey = Survey(sessions, frozenset({"10.0.0.9"}), frozenset({port}))
    wall = story.wall() + timedelta(seconds=seconds_later + wall_step)
    inquiry = Inquiry(story[run], survey, frozenset({"10.0.0.5"}), story.seconds + seconds_later, wall)
    return list(map(inquiry.owner, sessions))


def test_another_hosts_loopback_is_not_the_runs(story):
    run = story.acquire("a")
    story.wait(30)
    story.as_holder(Fail, run, connections=link(client="127.0.0.1:40000", server="127.0.0.1:5432"))
    assert owners(story, run, [THE_RUNS._replace(client_addresses=frozenset({"127.0.0.1"}))]) == [
        Ownership.UNSURE
    ]


@pytest.mark.parametrize(
    ("connections", "work_ages", "whose"),
    [
        (link(), [5], Ownership.RUN),
        (link(), [1], Ownership.UNSURE),
        (link(), [5, 5], Ownership.UNSURE),
        (link("closed"), [5], Ownership.UNSURE),
        (link() + link(client=""), [5], Ownership.RUN),
        (link() + link(client=""), [5, 5], Ownership.UNSURE),
        (link("closed") + link(client=""), [5], Ownership.UNSURE),
        (link("closed") + link("unknown", client=""), [5], Ownership.UNSURE),
        (link(client=""), [5], Ownership.UNSURE),
        (link(client=":49999"), [5], Ownership.UNSURE),
        (link(client=":50000"), [5], Ownership.RUN),
        (link(client=":50000", server="10.9.9.9:6432"), [5], Ownership.UNSURE),
        (link(client="", server="/run/postgresql/.s.PGSQL.5432"), [5], Ownership.RUN),
    ],
)
def test_a_pooler_may_have_lent_the_runs_name_to_another_client(story, connections, work_ages, whose):
    run = story.as_holder(Fail, story.acquire("dw/a"), connections=connections).run
    pooled = THE_RUNS._replace(app_names=frozenset({run.app_name}), client_port=50000)
    assert set(owners(story, run, [pooled._replace(work_age=age) for age in work_ages], 2)) == {whose}


def test_an_orphan_is_no_proof_though_its_wrapper_falls_silent_while_it_waits(story):
    run = story.as_holder(Fail, wrapped(story, "dw/a"), connections=link("closed") + link(client="")).run
    story.wait(4)
    assert story[run].supervisors[0].oversight == "silent"
    pooled = THE_RUNS._replace(app_names=frozenset({run.app_name}), client_port=50000, work_age=9)
    assert owners(story, run, [pooled]) == [Ownership.UNSURE]


@pytest.mark.parametrize(
    ("differences", "whose"),
    [
        ({}, Ownership.UNSURE),
        ({"client_addresses": frozenset({"10.0.0.6"})}, Ownership.UNSURE),
        ({"app_names": frozenset({"lockd-1"})}, Ownership.STRANGER),
        ({"age_at_least": 1, "age_at_most": 1}, Ownership.STRANGER),
        ({"age_at_least": 99, "age_at_most": 99}, Ownership.STRANGER),
    ],
)
def test_a_job_may_have_connected_again_while_it_was_cut_off(story, differences, whose):
    run = wrapped(story, "dw/a", link("closed"))
    story.wait(10)
    unreported = THE_RUNS._replace(client_port=40001, age_at_least=9, age_at_most=9)
    assert owners(story, run, [unreported._replace(**differences)]) == [whose]


@pytest.mark.parametrize(("vouched", "is_freed"), [([], False), (["10.0.0.9:5432"], True), (["*"], True)])
def test_a_warehouse_answers_only_for_connections_that_it_could_see(story, vouched, is_freed):
    run = wrapped(story, "dw/a")
    assert not story.as_holder(Fail, run, connections=link("unknown")).run.stale
    story.send(ReportSessions(run_id=run.id, prefix="dw/", vouched=vouched))
    story.wait(70)
    assert (story[run].has_ended, story[run].stale) == (is_freed, not is_freed)


def test_a_heartbeat_that_was_overtaken_frees_nothing(story):
    run = wrapped(story, "a")
    story.as_holder(Fail, run, connections=link(client="10.0.0.5:40001", reported=2))
    story.as_holder(Heartbeat, run, connections=link("closed", reported=1))
    assert story[run].is_settling
