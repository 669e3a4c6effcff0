"""Calls and statements that must not multiply with the number of names."""

import asyncio
import subprocess
import sys
from contextlib import closing
from types import SimpleNamespace

import pytest
from sqlalchemy import event

from lockd.api.script import verbs
from lockd.rules.access import Access, Role
from lockd.rules.history.queries import ListNames
from lockd.rules.history.status import Status
from lockd.rules.jobs.job_settings import SetJob
from lockd.rules.leases.holder import Complete
from lockd.rules.leases.pauses import SetPause
from lockd.store.database import Database, parse_url
from lockd.store.read import catalogue, names, overview
from lockd_client.core.retries import Link
from lockd_proto import lockd_pb2
from tests.harness.counting import lines_of_python
from tests.harness.service import Service

AWAITED = 30
# Three questions for each name, and room for a few polls that run out on a slow machine.
MOST_QUESTIONS = 10 * AWAITED


@pytest.fixture
def service(db):
    with closing(Database.open(parse_url(db))) as database:
        yield Service(database)


def test_a_wait_asks_in_proportion_when_its_names_succeed_one_by_one(client, name, monkeypatch):
    asked, ask = [], Link.ask

    def succeed_once_awaited(link, method, **fields):
        asked.append(fields["name"])
        if fields["poll_seconds"]:
            yield from link.command("MarkOnce", name=fields["name"], once="k", reason="r")
        return (yield from ask(link, method, **fields))

    def ask_or_count(link, method, **fields):
        return (succeed_once_awaited if method == "Succeeded" else ask)(link, method, **fields)

    monkeypatch.setattr(Link, "ask", ask_or_count)
    client.wait([f"{name}/{number}" for number in range(AWAITED)], succeeded="k")
    assert AWAITED < len(asked) <= MOST_QUESTIONS


def test_the_scripts_wait_does_too():
    asked, succeeded, form = [], set(), {}

    async def call(_method, fields):
        asked.append(fields["name"])
        if fields.get("poll_seconds"):
            succeeded.add(fields["name"])
        return lockd_pb2.SucceededResponse(succeeded=fields["name"] in succeeded)

    exchange = SimpleNamespace(call=call, text=form.get)
    given = dict.fromkeys(("timeout", "since", "once_per")) | {
        "once": "k",
        "names": list(map(str, range(AWAITED))),
    }
    for _ in range(AWAITED + 1):
        form["again"] = asyncio.run(verbs.wait(exchange, given)).again
        if not form["again"]:
            break
    assert len(succeeded) == AWAITED and not form["again"]
    assert len(asked) <= MOST_QUESTIONS


def test_names_are_listed_in_a_few_statements(service):
    ran = [f"dw/Job{number:03}" for number in range(0, 500, 2)]
    with_settings = [f"dw/Job{number:03}" for number in range(0, 500, 3)]
    for _ in range(2):
        granted = service.send(*(service.acquire(name) for name in (*ran, "dv", "dx", "hr/pay")))
        service.send(*(service.as_holder(Complete, reply.run) for reply in granted))
    service.send(*(service.make(SetJob, name=name, limit=2) for name in with_settings))

    def listed(prefix, *allowed):
        query, statements = ListNames(prefix=prefix), []
        query.admit(Access("label", Role.READER, allowed))
        with service.database.reading() as connection:
            event.listen(connection, "before_cursor_execute", lambda *_: statements.append(None))
            found = names.listed(connection, query).names
        assert 0 < len(statements) <= 4
        return found

    of_dw = sorted({*ran, *with_settings})
    assert listed(None) == ["dv", *of_dw[:199]]
    assert listed("DW/") == of_dw[:200]
    assert listed("dw/job49") == [name for name in of_dw if name.startswith("dw/Job49")]
    assert listed(None, "hr/", "dx") == ["dx", "hr/pay"]
    assert listed("none") == []


def test_a_jobs_pages_do_not_load_the_pauses_of_other_names(service):
    def pause(*scopes, **terms):
        service.send(*(service.make(SetPause, name=name, reason="r", **terms) for name in scopes))

    def lines():
        with service.database.reading() as connection, lines_of_python() as counted:
            status = Status(name="dw/a")
            shown = overview.live(connection, status).pauses.shown
            listing = catalogue.listing(connection, status.access, "", 1, 50, service.wall())
        assert {each.name for each in shown} == {"dw/a", "dw/"}
        assert [entry.is_paused for entry in listing.entries] == [True, True, False, True]
        return counted.lines

    service.send(*(service.make(SetJob, name=name, limit=2) for name in ("dw/a", "dw/b", "hr/a", "hr/b")))
    pause("dw/a", "hr/b")
    pause("dw/", prefix=True)
    # The first time, the statements are compiled.
    lines()
    few = lines()
    pause(*(f"other/{number}" for number in range(500)))
    assert lines() < few + 500


def test_only_serve_loads_the_servers_libraries():
    program = "import sys, lockd.cli; print(*{'grpc', 'aiohttp', 'jinja2'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == []
