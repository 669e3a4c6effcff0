"""Which servers a silent run may have used, and which of them a login speaks for."""

from datetime import timedelta

import pytest

from lockd.rules.leases.holder import Complete, Fail, Heartbeat
from lockd.rules.leases.session_owners import Inquiry, Ownership, Setup
from lockd.rules.state.database_sessions import Session, Survey
from tests.rules.work import PG, block, left, link, release, says

# Nothing about its port says that it is one.
POOLER, ELSEWHERE = "10.0.0.7:7000", "10.0.0.8:5432"
BUSY = Session("1", "", "etl", frozenset(), frozenset({"10.0.0.5"}), 40000, True, 5, 5, 5)


def inquiry(story, run, *sessions, host="10.0.0.5", seconds_later=0, earlier=(), **setup):
    survey = Survey(list(sessions), frozenset({"10.0.0.9"}), frozenset({5432}), "/.s.PGSQL.5432")
    wall = story.wall() + timedelta(seconds=seconds_later)
    return Inquiry(
        story[run], survey, frozenset({host}), story.seconds + seconds_later, wall, Setup(**setup), earlier
    )


def look(story, run, *sessions, **where):
    """The warehouse has these sessions, and then none."""
    found = inquiry(story, run, *sessions, **where)
    story.hear_from_warehouse(run, vouched=found.own_servers, is_relayed=found.is_relayed())


def named(run, **differences):
    return BUSY._replace(app_names=frozenset({run.app_name}), **differences)


@pytest.mark.parametrize("ending", [Complete, Fail])
@pytest.mark.parametrize(("runs_between", "is_remembered"), [(0, True), (9, True), (10, False)])
def test_silence_needs_proof_for_ten_runs_after_a_connection(story, ending, runs_between, is_remembered):
    story.as_holder(ending, block(story), **says(connections=link("closed")))
    for _ in range(runs_between):
        story.as_holder(ending, block(story))
    run = block(story)
    story.wait(3)
    assert story[run].state == ("running" if is_remembered else "ended")
    assert left(story, run) == ([("connection", PG, "unknown")] if is_remembered else [])


def test_a_connection_is_remembered_after_its_supervisor_has_dropped_it(story):
    run = block(story)
    story.as_holder(Heartbeat, run, **says(at=1, connections=link()))
    story.as_holder(Heartbeat, run, **says(at=2))
    story.wait(3)
    assert story[run].stale and f"running on {PG}" in story[run].description
    assert "--warehouse a=URL" in story[run].outstanding[0].remedy
    assert story.as_holder(Heartbeat, run, **says(at=3)).run.outstanding == ()


def test_a_job_that_has_only_failed_has_no_usual_time(story):
    story.as_holder(Fail, block(story), **says(connections=link("closed")))
    assert block(story).expected_seconds is None


@pytest.mark.parametrize("is_remembered", [False, True])
@pytest.mark.parametrize(("server", "is_freed"), [(PG, True), (ELSEWHERE, False)])
def test_a_login_clears_only_its_own_server(story, is_remembered, server, is_freed):
    run = block(story, "dw/a")
    story.as_holder(Heartbeat, run, **says(connections=link(server=server)))
    if is_remembered:
        story.as_holder(Complete, run)
        run = block(story, "dw/a")
    story.wait(3)
    look(story, run)
    assert (story[run].has_ended, story[run].stale) == (is_freed, not is_freed)
    assert is_freed or release(story, run).has_ended


@pytest.mark.parametrize(
    ("connections", "port", "is_freed"),
    [
        (link(server=POOLER), 50000, True),
        (link(server=POOLER), None, False),
        (link(server=POOLER) + link(client="10.0.0.5:40001"), 50000, True),
        (link(server=POOLER) + link(server=ELSEWHERE), 50000, False),
        (link("closed", server=POOLER) + link(server=ELSEWHERE), 50000, False),
        (link() + link(server=ELSEWHERE), 40000, False),
        (link(client=":0") + link(server=ELSEWHERE), 50000, False),
    ],
)
def test_a_session_with_the_runs_name_explains_one_pooler(story, connections, port, is_freed):
    run = block(story, "dw/a")
    story.as_holder(Heartbeat, run, **says(connections=connections))
    story.wait(3)
    client = frozenset({"10.0.0.5" if port == 40000 else "10.0.0.7"})
    look(story, run, *([named(run, client_port=port, client_addresses=client)] if port else []))
    assert story[run].has_ended == is_freed


@pytest.mark.parametrize(
    ("server", "host", "is_freed"),
    [
        ("/run/postgresql/.s.PGSQL.5432", "10.0.0.9", True),
        ("/run/postgresql/.s.PGSQL.5432", "10.0.0.5", False),
        ("/run/postgresql/.s.PGSQL.5433", "10.0.0.9", False),
        ("/run/mysqld/mysqld.sock", "10.0.0.9", False),
        ("127.0.0.1:5432", "10.0.0.9", True),
        ("127.0.0.1:5432", "10.0.0.5", False),
    ],
)
def test_a_local_server_is_the_warehouse_only_on_its_own_host(story, server, host, is_freed):
    run = block(story, "dw/a")
    story.as_holder(Fail, run, **says(connections=link("unknown", "", server)))
    look(story, run, host=host)
    assert story[run].has_ended == is_freed


def ended_after_ten_seconds(story, ending, connections):
    run = block(story, "dw/a", ttl_seconds=60)
    story.wait(10)
    story.as_holder(ending, run, **says(connections=connections))
    return run


@pytest.mark.parametrize(
    ("ending", "shared", "by_port", "by_name"),
    [
        (Fail, False, Ownership.RUN, Ownership.RUN),
        (Fail, True, Ownership.UNSURE, Ownership.RUN),
        (Complete, False, Ownership.UNSURE, Ownership.UNSURE),
    ],
)
def test_what_is_ended_and_what_is_only_waited_for(story, ending, shared, by_port, by_name):
    run = ended_after_ten_seconds(story, ending, link("unknown", shared=shared))
    for session, whose in ((BUSY, by_port), (named(run), by_name)):
        assert inquiry(story, run, session).owner(session) == whose
        idle = session._replace(is_busy=False)
        assert inquiry(story, run, idle).owner(idle) == (
            whose if whose is Ownership.RUN else Ownership.STRANGER
        )


@pytest.mark.parametrize(
    ("differences", "host", "whose"),
    [
        ({}, "10.0.0.5", Ownership.UNSURE),
        ({"is_busy": False}, "10.0.0.5", Ownership.STRANGER),
        ({"client_addresses": frozenset({"10.0.0.6"})}, "10.0.0.5", Ownership.UNSURE),
        ({}, "127.0.1.1", Ownership.UNSURE),
        ({"app_names": frozenset({"lockd-1"})}, "10.0.0.5", Ownership.STRANGER),
        ({"age_at_least": 1, "age_at_most": 1}, "10.0.0.5", Ownership.STRANGER),
        ({"age_at_least": 99, "age_at_most": 99}, "10.0.0.5", Ownership.UNSURE),
        ({"age_at_least": 99, "age_at_most": 99, "work_age": 99}, "10.0.0.5", Ownership.STRANGER),
    ],
)
def test_a_summary_stands_for_any_busy_session_from_the_runs_host_or_from_nat(
    story, differences, host, whose
):
    run = ended_after_ten_seconds(story, Fail, link("unknown", ":0", shared=True))
    session = BUSY._replace(**differences)
    assert inquiry(story, run, session, host=host, seconds_later=4).owner(session) == whose
