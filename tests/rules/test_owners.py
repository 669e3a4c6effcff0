"""What is left alone, what is ended and what is waited for, where a name or a port does not settle it."""

from dataclasses import replace
from datetime import timedelta

import pytest

from lockd.rules.access import Access, Role
from lockd.rules.leases.holder import Complete, Fail, Heartbeat
from lockd.rules.leases.session_owners import Ownership
from tests.rules.test_places import BUSY, ELSEWHERE, POOLER, inquiry, look, named
from tests.rules.test_remote_work import ABANDONED, REQUEST, SUDO, saw
from tests.rules.work import block, left, link, says

PGBOUNCER = "10.0.0.7:6432"
POOLED = BUSY._replace(client_addresses=frozenset({"10.0.0.7"}), client_port=50000)
QUERY = BUSY._replace(client_addresses=frozenset(), client_port=None, work_age=None)


def ended(story, name="dw/a", ending=Fail, **said):
    """It ran for ten seconds."""
    run = block(story, name, ttl_seconds=60)
    story.wait(10)
    return story.as_holder(ending, run, **said).run


def whose(story, run, session, *others, **more):
    return inquiry(story, run, session, *others, **more).owner(session)


@pytest.mark.parametrize(
    ("kind", "name", "session", "said"),
    [
        ("trino", "lake/a", QUERY, saw()),
        ("postgresql", "dw/a", POOLED, says(connections=link("unknown", server=PGBOUNCER))),
        ("postgresql", "dw/a", POOLED, says(connections=link("unknown"))),
        ("postgresql", "dw/a", POOLED, saw(SUDO, cut_short=True)),
    ],
    ids=["http", "pooler", "nat", "sudo"],
)
def test_the_three_rows(story, kind, name, session, said):
    run = ended(story, name, **said)

    def aged(seconds):
        return dict.fromkeys(["age_at_least", "age_at_most"] if kind == "trino" else ["work_age"], seconds)

    def owner(**differences):
        found = session._replace(**aged(9) | differences)
        return whose(story, run, found, kind=kind, logins=frozenset({"etl"}), seconds_later=4)

    assert owner() is owner(login="ETL") is Ownership.UNSURE
    assert owner(app_names=frozenset({"lockd-1"})) is Ownership.STRANGER
    assert owner(login="analyst") is Ownership.STRANGER
    assert owner(login="analyst", app_names=frozenset({run.app_name})) is Ownership.STRANGER
    assert owner(**aged(16)) is owner(**aged(2)) is Ownership.STRANGER
    assert owner(is_busy=False) is Ownership.STRANGER


@pytest.mark.parametrize(("ending", "owner"), [(Fail, Ownership.RUN), (Complete, Ownership.UNSURE)])
def test_a_tagged_query_is_ended_only_after_a_failure(story, ending, owner):
    run = ended(story, "lake/a", ending, **saw(REQUEST | ABANDONED))
    assert whose(story, run, QUERY._replace(app_names=frozenset({run.app_name})), kind="trino") is owner
    assert whose(story, run, QUERY, kind="trino") is Ownership.UNSURE


def test_nothing_unmarked_is_awaited_once_the_runs_own_sessions_were_found(story):
    direct = ended(story, **says(connections=link("unknown")))
    assert whose(story, direct, POOLED, BUSY) is Ownership.STRANGER
    assert whose(story, direct, POOLED, earlier=[BUSY]) is Ownership.STRANGER
    pooled = ended(story, "dw/b", **says(connections=link("unknown", server=PGBOUNCER)))
    own = named(pooled, id="2", client_port=50001)
    assert whose(story, pooled, POOLED, own) is Ownership.STRANGER
    assert whose(story, pooled, POOLED, own._replace(is_busy=False)) is Ownership.UNSURE


def test_after_clients_that_ended_in_good_order_only_detached_work_is_awaited(story):
    run = ended(story, **says(connections=link("closed", server=PGBOUNCER)))
    assert whose(story, run, POOLED) is Ownership.STRANGER
    assert whose(story, run, POOLED._replace(is_detached=True)) is Ownership.UNSURE
    plan = story.as_holder(Fail, story.acquire("dw/b")).run
    assert whose(story, plan, named(plan, is_detached=True)) is Ownership.UNSURE


def test_a_plan_that_nobody_watched_may_have_any_session(story):
    run = story.acquire("dw/a")
    story.wait(10)
    story.as_holder(Fail, run)
    assert whose(story, run, POOLED) is Ownership.UNSURE
    assert whose(story, run, POOLED, named(run, id="2")) is Ownership.STRANGER


@pytest.mark.parametrize(
    ("connections", "setup", "is_freed"),
    [
        (link("unknown", server=PGBOUNCER), {}, True),
        (link("unknown", "", "/run/postgresql/.s.PGSQL.6432"), {}, True),
        (link("unknown", server=POOLER, relay=True), {}, True),
        (link("unknown", server=POOLER), {"via": frozenset({("10.0.0.7", 7000)})}, True),
        (link("unknown", server=POOLER), {}, False),
        (link("unknown", server="10.0.0.7:6033"), {}, False),
        (link("unknown", server=PGBOUNCER), {"kind": "trino"}, False),
    ],
)
def test_a_login_speaks_for_a_known_relay_though_the_statement_has_ended(story, connections, setup, is_freed):
    run = ended(story, **says(connections=connections))
    look(story, run, **setup)
    assert story[run].has_ended == is_freed


def test_a_session_through_a_known_relay_explains_no_other_server(story):
    run = ended(
        story, **says(connections=link("unknown", server=PGBOUNCER) + link("unknown", server=ELSEWHERE))
    )
    look(story, run, named(run, client_port=50000))
    assert left(story, run) == [("connection", ELSEWHERE, "unknown")]


@pytest.mark.parametrize("is_reported", [False, True])
def test_a_relay_is_remembered_for_a_later_run_that_falls_silent(story, is_reported):
    first = ended(story, **says(connections=link("unknown", server=POOLER, relay=is_reported)))
    look(story, first, named(first, client_port=50000))
    second = block(story, "dw/a")
    story.wait(3)
    assert whose(story, second, POOLED._replace(work_age=2)) is Ownership.UNSURE
    look(story, second)
    assert story[second].has_ended


@pytest.mark.parametrize(
    "connections", [(), link("closed", server=PGBOUNCER), link("unknown", server=PGBOUNCER)]
)
def test_an_idle_session_whose_name_a_pooler_may_have_lent_is_left_alone(story, connections):
    run = ended(story, **says(connections=connections))
    assert whose(story, run, named(run, client_port=50000, is_busy=False)) is Ownership.STRANGER


@pytest.mark.parametrize(
    ("token_offset", "shared", "owner"),
    [(-1, False, Ownership.STRANGER), (-1, True, Ownership.UNSURE), (1, False, Ownership.UNSURE)],
)
def test_another_runs_name_at_a_reported_port_is_never_ended(story, token_offset, shared, owner):
    """It is waited for where the two runs may be nested."""
    run = ended(story, **says(connections=link("unknown", shared=shared)))
    assert (
        whose(story, run, BUSY._replace(app_names=frozenset({f"lockd-{run.token + token_offset}"}))) is owner
    )


@pytest.mark.parametrize(
    ("peer", "own_address", "owner"),
    [
        ("10.0.0.5", "10.0.0.1", Ownership.RUN),
        ("10.0.0.6", "10.0.0.1", Ownership.UNSURE),
        ("", "10.0.0.1", Ownership.UNSURE),
        ("127.0.0.1", "10.0.0.1", Ownership.UNSURE),
        ("127.0.0.1", "10.0.0.5", Ownership.RUN),
    ],
)
def test_a_keys_port_counts_only_on_the_host_that_its_request_came_from(story, peer, own_address, owner):
    run = block(story, "dw/a", ttl_seconds=60, host="10.0.0.5")
    story.wait(10)
    report = Heartbeat(name=run.name, guid=run.guid, token=run.token, **says(connections=link("unknown")))
    report.admit(Access("dw", Role.RUNNER, ("dw/",), peer))
    story.send(report)
    story.as_holder(Fail, run, **says())
    assert whose(story, run, BUSY, own_addresses=frozenset({own_address})) is owner


def test_a_wall_clock_that_has_gone_back_makes_no_stranger_of_the_runs_query(story):
    run, query = ended(story, "lake/a", **saw()), QUERY._replace(age_at_least=9, age_at_most=9)
    asked = inquiry(story, run, query, kind="trino")
    assert replace(asked, wall=asked.wall - timedelta(hours=1)).owner(query) is Ownership.UNSURE


def test_an_orphaned_socket_is_not_remembered_against_the_next_run(story):
    orphan = [{"client": ":40000", "server": "10.0.0.9:5432", "state": "closed"}]
    assert ended(story, "a", **says(connections=orphan)).has_ended
    run = block(story, "a")
    story.wait(3)
    assert story[run].has_ended
