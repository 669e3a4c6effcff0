"""What matters is shown: it is found, it is not cut, and it does not look like calm."""

import html
import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from lockd.api import keys
from lockd.api.address import Address
from lockd.rules.access import OPEN
from lockd.rules.state.settlement import Connection, ConnectionState
from lockd.store.read.overview import Span
from lockd.web import charts, welcome
from lockd.web.times import Times
from tests.harness.http import fetch
from tests.harness.server import environment
from tests.harness.waiting import until
from tests.web.pages import backdate, enqueue, get, section


@pytest.mark.parametrize("backend", ["sqlite", "postgresql"])
def test_the_run_that_ended_last_decides(shared_server, backend, name):
    server = shared_server(backend)
    client = server.client()
    client.set_job(name, limit=2)
    first = client.acquire(name, guid="first")
    client.acquire(name, guid="second")
    client.complete(name, guid="second")
    client.fail(name, guid="first", reason="disk full")
    backdate(server, first.id, started_at=datetime.now(UTC) - timedelta(days=40))
    page = get(server, "/", prefix=name)
    assert "disk full" in section(page, "attention")
    assert "Failed, 24h</dt><dd>1<" in page.text
    assert f"Run {first.id}: failed" in section(page, "timeline")
    assert f"{name} Failed" in section(get(server, "/jobs", search=name), "jobs")


def test_a_waiter_behind_another_teams_stale_run_needs_attention(guarded, name):
    server, client, table = guarded.server, guarded.client, f"hr/{name}/table"
    headers = {"Authorization": f"Bearer {guarded.secrets['admin']}"}
    client.acquire(f"hr/{name}/busy", guid="g")
    for number in range(15):
        enqueue(server, f"hr/{name}/early{number}", headers=headers, writes=f"hr/{name}/busy")
    stale = client.acquire(f"dw/{name}", guid="their-guid", write=table, ttl=1, on_expiry="hold")
    enqueue(server, f"hr/{name}/report", headers=headers, reads=table)
    until(lambda: client.run(stale.id).run.stale)
    for page in (get(server, "/", guarded.hr), get(server, "/", guarded.admin, prefix=f"hr/{name}/report")):
        assert f"run {stale.id} of dw/{name}, which is stale" in section(page, "attention")
        assert f"which holds {table} and is stale" in section(page, "waiting")
        assert "their-guid" not in page.text


def test_a_chain_leads_to_its_root_but_not_through_another_team(guarded, name):
    server, client = guarded.server, guarded.client
    root = client.acquire(f"dw/{name}/root", guid="g", write=f"dw/{name}/a")

    # A waiter that does not keep asking is soon in nobody's way.
    def wait(job, **names):
        with client.lease(job, wait=60, **names):
            pass

    with ThreadPoolExecutor(3) as pool:
        for job, names in (
            (f"dw/{name}/second", {"read": f"dw/{name}/a", "write": f"dw/{name}/b"}),
            (f"dw/{name}/third", {"read": f"dw/{name}/b", "write": f"hr/{name}/c"}),
            (f"hr/{name}/last", {"read": f"hr/{name}/c"}),
        ):
            pool.submit(wait, job, **names)
            until(lambda job=job: client.status(job).waiters)
        whole = section(get(server, "/job", guarded.admin, name=f"hr/{name}/last"), "waiting")
        theirs = get(server, "/job", guarded.hr, name=f"hr/{name}/last").text
        client.complete(root.name, guid="g")
    assert re.findall(rf"of dw/{name}/(\w+)", whole) == ["third", "second", "root"]
    assert f"That waits for run {root.id} " in whole
    assert re.findall(rf"dw/{name}/(\w+)", theirs) == ["third"]


@pytest.mark.parametrize(("outlier", "limit"), [(9 * 3600, None), (360, 4 * 3600)])
def test_a_rise_shows_beside_an_outlier_or_a_far_limit(outlier, limit):
    now, lengths = datetime.now(UTC), [180, 240, outlier, 300, 360]
    spans = [Span(at, "C", now - timedelta(seconds=seconds), now) for at, seconds in enumerate(lengths)]
    chart = charts.durations(spans, 300, limit, Times(now, UTC))
    assert chart.bars[0].top - chart.bars[-1].top > 30
    assert [bar.seconds for bar in chart.labelled] == ([] if limit else [outlier])
    assert chart.limit is None


def test_what_is_above_the_chart_is_labelled(server, client, name):
    client.set_job(name, max_duration="4h")
    for minutes in (3, 4, 540):
        run = client.acquire(name, guid=str(minutes))
        client.complete(name, guid=str(minutes))
        now = datetime.now(UTC)
        backdate(server, run.id, started_at=now - timedelta(minutes=minutes), ended_at=now)
    chart = section(get(server, "/job", name=name), "durations")
    assert "Limit 4h, above the chart" in chart
    assert f"run {run.id} took 9h" in chart


@pytest.mark.parametrize("backend", ["sqlite", "postgresql"])
def test_history_finds_part_of_a_name_and_every_day_of_a_run(shared_server, backend, name):
    server = shared_server(backend)
    client, job = server.client(), f"dw/{name}/Nightly"
    run = client.acquire(job, guid="g")
    client.fail(job, guid="g")
    backdate(
        server,
        run.id,
        started_at=datetime(2026, 7, 1, 12, tzinfo=UTC),
        ended_at=datetime(2026, 7, 3, 12, tzinfo=UTC),
    )
    for day in (1, 2, 3, 4):
        days = dict.fromkeys(("from", "to"), f"2026-07-0{day}")
        for path, wanted in (("/history", {"search": f"{name}/NIGHT"}), ("/job", {"name": job})):
            assert (f"run {run.id} " in section(get(server, path, **wanted, **days), "history")) == (day < 4)
        assert (job in get(server, "/history.csv", search=name, **days).text) == (day < 4)
    assert job in fetch(server.url + get(server, "/history", name=name).headers["Location"]).text
    for number in range(21):
        client.acquire(f"{name}%{number}", guid="g")
    found = section(get(server, "/history", search=f"{name}%"), "history")
    assert found.count(f"{name}%") == 21 and job not in found


@pytest.mark.slow
def test_an_early_failure_among_many_steps_is_kept(server, client, name):
    run = client.acquire(name, guid="g")
    work = client.work(name, guid="g")
    for number in range(230):
        work.start_step(f"s{number}")
        work.end_step(f"s{number}", failed=number == 5)
    page = get(server, "/run", id=run.id)
    assert re.search(r"s5 Failed.* s229 Complete.*Not shown: 30 other steps", section(page, "steps"))
    assert "Step s5 failed" in section(page, "events")


@pytest.mark.slow
def test_orphans_are_on_the_first_page_however_many_tables_are_in_use(start_server):
    server = start_server()
    client = server.client()
    for job in ("live", "ended"):
        client.acquire(job, guid="g")
    with ThreadPoolExecutor(16) as pool:
        list(
            pool.map(
                lambda number: client.work("live", guid="g").table(f"A{number}", prefix="A"), range(1050)
            )
        )
    orphan = client.work("ended", guid="g").table("Z", prefix="Z")
    client.complete("ended", guid="g")
    assert orphan in section(get(server, "/tables"), "orphans")


def test_an_unknown_name_or_prefix_says_so(server, client, name):
    job = get(server, "/job", name=name)
    assert job.status == 404 and "There is no such name" in job.text
    team = get(server, "/", prefix=name)
    assert "No such name" in section(team, "unknown") and "Nothing needs attention" not in team.text
    client.set_job(f"{name}/a", owner="Sales")
    assert get(server, "/job", name=f"{name}/a").status == 200
    assert get(server, "/job", name=name).status == 404
    assert "Nothing needs attention" in get(server, "/", prefix=name).text


@pytest.mark.slow
@pytest.mark.parametrize("has_tls", [False, True])
def test_the_welcome_command_works_as_shown(start_server, certificate, tmp_path, has_tls):
    secret = keys.add(tmp_path / "keys", "hr", "runner", ["hr/"])
    tls = ("--tls-cert", certificate.cert, "--tls-key", certificate.key) if has_tls else ()
    server = start_server(None, "--keys", tmp_path / "keys", *tls)
    page = fetch(
        server.url, "GET", None, {"Cookie": f"lockd_key={secret}"}, certificate.cert if has_tls else None
    )
    assert secret not in page.text and ("LOCKD_CA_FILE" in page.text) == has_tls
    command = html.unescape(re.search(r"(?s)<pre>(.*?)</pre>", page.text)[1]).replace("sleep 20", "echo ran")
    trust = {"LOCKD_CA_FILE": str(certificate.cert)} if has_tls else {}
    done = subprocess.run(
        ["bash", "-c", command],
        input=f"{secret}\n",
        env=environment(**trust),
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert done.stdout == "API key: ran\n", done.stderr


@pytest.mark.parametrize(
    ("ip", "has_tls", "settings"),
    [
        ("127.0.0.1", False, ""),
        ("0.0.0.0", False, "LOCKD_ADDR=lockd.example:7420 LOCKD_TLS=0 "),
        ("10.0.0.1", True, "LOCKD_ADDR=lockd.example:7420 "),
    ],
)
def test_the_welcome_command_names_a_host_that_the_visitor_can_reach(ip, has_tls, settings):
    command = welcome.command(welcome.GrpcEndpoint(Address(ip, 7420), has_tls), "lockd.example", OPEN)
    assert command == f"{settings}lockctl run dw/nightly -- sleep 20"


@pytest.mark.parametrize("backend", ["sqlite", "postgresql"])
def test_excusing_a_day_to_come_does_not_hide_a_failure(shared_server, backend, name):
    server = shared_server(backend)
    client = server.client()
    client.acquire(name, guid="g")
    client.fail(name, guid="g", reason="disk full")
    for day, is_failed in (("2099-12-25", True), ("2020-01-01", False)):
        client.mark_once(name, day, reason="by hand")
        assert ("disk full" in section(get(server, "/", prefix=name), "attention")) == is_failed
        assert ("1 needs attention" in get(server, "/jobs", search=name).text) == is_failed


def test_a_mark_says_nothing_of_how_long_the_work_takes(server, client, name):
    run, now = client.acquire(name, guid="g"), datetime.now(UTC)
    client.complete(name, guid="g")
    began = now - timedelta(minutes=10)
    backdate(server, run.id, requested_at=began, started_at=began, ended_at=now)
    client.mark_once(name, "2020-01-01", reason="by hand")
    page = get(server, "/job", name=name)
    assert "10m from request to end, on average over 1 complete run" in section(page, "time-spent")
    assert "Clipped" not in section(page, "durations")


def test_a_missed_job_has_its_prefixs_owner_and_both_of_its_terms(server, client, name):
    client.apply_jobs(
        f'[prefixes."{name}/"]\nowner = "Sales"\n'
        f'[jobs."{name}/a"]\nexpect_every = "1s"\nschedule = "0 2 * * *"\nwithin = "4h"'
    )
    attention = until(lambda: section(get(server, "/", prefix=name), "attention"))
    assert "Expected by each deadline, and every 1s. It has never succeeded." in attention
    assert "Owner: Sales" in attention


def test_a_job_that_needs_attention_for_a_late_step_does_not_look_well(server, client, name):
    run = client.acquire(name, guid="g")
    client.work(name, guid="g").start_step("merge")
    late = [["merge", "merge", run.started_at.isoformat(), 1, 1, True]]
    server.sql(
        "UPDATE lockd_runs SET open_steps = :steps, has_late_step = 1 WHERE id = :id",
        steps=json.dumps(late),
        id=run.id,
    )
    assert f"{name} Overrunning" in section(get(server, "/jobs", search=name), "jobs")


def test_a_runs_connections_say_when_they_are_cut(server, client, name):
    run = client.acquire(name, guid="g")
    client.complete(name, guid="g")
    seen = Connection("10.0.0.1:1", "10.0.0.2:5432", ConnectionState.UNKNOWN, run.started_at, 0, 0)
    stored = json.dumps([seen] * 203, default=datetime.isoformat)
    server.sql("UPDATE lockd_runs SET connections = :stored WHERE id = :id", stored=stored, id=run.id)
    assert "Not shown: 3 other connections" in section(get(server, "/run", id=run.id), "facts")


def test_an_imported_time_at_the_start_of_the_calendar_is_shown_in_any_zone(server, client, name):
    run = client.acquire(name, guid="g")
    client.complete(name, guid="g")
    server.sql("UPDATE lockd_runs SET ended_at = '0001-01-01 00:00:00.000000' WHERE id = :id", id=run.id)
    for path in ("/run", "/history.csv"):
        page = get(server, path, "lockd_zone=America/Chicago|-360", id=run.id, name=name)
        assert "1-01-01 00:00:00" in page.text
