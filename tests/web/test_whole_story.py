"""A page tells all of what happened, and agrees with the other pages and with lockctl."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from lockd.store.read.overview import Span
from lockd.web import charts
from lockd.web.times import Times
from tests.harness.waiting import until
from tests.web.pages import backdate, enqueue, get, hidden_fields, post, section

BOTH = pytest.mark.parametrize("backend", ["sqlite", "postgresql"])


@BOTH
def test_a_prefix_of_tables_shows_the_runs_that_claim_them(shared_server, backend, name):
    server = shared_server(backend)
    client, prefix = server.client(), f"table/{name}/"
    stale = client.acquire(f"{name}/load", guid="g", write=f"{prefix}sales", ttl=1, on_expiry="hold")
    client.acquire(f"{name}/unrelated", guid="g")
    enqueue(server, f"{name}/report", reads=f"{prefix}sales")
    until(lambda: client.run(stale.id).run.stale)
    page, status = get(server, "/", prefix=prefix), client.status(prefix=prefix)
    assert "2 jobs need attention" in page.text
    assert re.search(f"Stale {name}/load .* Blocked {name}/report ", section(page, "attention"))
    ids = [int(each) for each in re.findall(r'id="(?:running|waiting)-(\d+)"', page.text)]
    assert ids == [status.runs[0].id, status.waiters[0].run.id]


def test_a_prefix_shows_of_another_teams_run_only_what_status_does(guarded, name):
    client, table = guarded.client, f"hr/{name}/table"
    terms = {"write": [table, f"dw/{name}/secret"], "ttl": 1, "on_expiry": "hold"}
    stale = client.acquire(f"dw/{name}/load", guid="their-guid", **terms)
    until(lambda: client.run(stale.id).run.stale)
    page = get(guarded.server, "/", guarded.hr, prefix=f"hr/{name}/")
    for card in ("attention", "rivals"):
        assert f"run {stale.id} of {stale.name}, which holds {table} and is stale" in section(page, card)
    assert not re.search("their-guid|secret|/release", page.text)


@BOTH
def test_every_pass_of_a_step_counts(shared_server, backend, name, shell):
    server = shared_server(backend)
    client = server.client()
    run, work = client.acquire(name, guid="g"), client.work(name, guid="g")
    for number in range(5):
        work.start_step("merge")
        work.end_step("merge", failed=number == 1, exit_code=3 if number == 1 else 0)
        server.sql(
            "UPDATE lockd_steps SET started_at = '2026-01-01 02:00:00.000000', "
            "ended_at = '2026-01-01 02:02:00.000000' WHERE run_id = :id",
            id=run.id,
        )
    client.complete(name, guid="g")
    [step] = client.run(run.id).steps
    assert (step.passes, step.failed_passes, step.failed_exit_code, step.total_seconds) == (5, 1, 3, 600)
    shown = section(get(server, "/run", id=run.id), "steps")
    assert re.search("merge 1 of 5 passes failed exit code 3 The last pass completed .* 10m in all", shown)
    assert "merge 10m" in section(get(server, "/job", name=name), "time-spent")
    printed = shell("lockctl", LOCKD_ADDR=server.address)("show", run.id).stdout
    assert re.search(r"merge +C +5 \(1 failed\) +10m", printed)


@pytest.mark.parametrize("calm_runs", [0, 48])
@pytest.mark.parametrize(
    "minutes",
    [[5 + 48 * at / 11 for at in range(12)], [5, 5, 6, 6, 7, 8, 10, 13, 17, 24, 35, 53], [5, 53, 53]],
)
def test_a_climb_is_drawn_whole_with_its_median_and_limit(calm_runs, minutes):
    now, lengths = datetime.now(UTC), [5] * calm_runs + minutes
    spans = [Span(at, "C", now - timedelta(minutes=length), now) for at, length in enumerate(lengths)]
    chart = charts.durations(spans, 33 * 60, 43 * 60, Times(now, UTC))
    assert not chart.clipped and chart.bars[0].top - chart.bars[-1].top > 70
    assert 0 < chart.limit < chart.median < 100


def test_each_log_is_under_its_step_with_the_failed_one_first(server, client, name, shell):
    run, work = client.acquire(name, guid="g"), client.work(name, guid="g")
    for step in ("Extract", "<b>Load", "Check"):
        work.start_step(step)
        report(client, name, step, f"row of {step}\n")
        work.end_step(step, failed=step == "<b>Load")
    report(client, name, None, "own row\n")
    assert section(get(server, "/run", id=run.id), "error-log").endswith(
        "Step <b>Load Failed row of <b>Load Step Extract row of Extract Step Check row of Check "
        "Outside any step own row"
    )
    logs = [(log.step, log.failed) for log in client.run(run.id).logs]
    assert logs == [("Extract", False), ("<b>Load", True), ("Check", False), (None, False)]
    printed = shell("lockctl", LOCKD_ADDR=server.address)("show", run.id).stdout
    headings = re.findall("ERROR LOG(.*)", printed)
    assert headings == [" of step <b>Load, which failed", " of step Extract", " of step Check", ""]


def report(client, name, step, text):
    fields = {"request_id": f"{name}{step}", "name": name, "guid": "g", "errors": 1, "error_log": text}
    client.transport.call("Report", fields | ({"step": step} if step else {}))


def test_logs_that_fill_several_replies_come_once_each(start_server):
    server = start_server()
    client = server.client()
    run = client.acquire("a", guid="g")
    for number in range(8):
        report(client, "a", f"s{number}", "a long row\n" * 7000)
    # So large a run leaves its replies the least room.
    server.sql("UPDATE lockd_runs SET error_log_bytes = 4000000")
    detail = client.run(run.id)
    assert [log.step for log in detail.logs] == [f"s{number}" for number in range(8)]
    assert "".join(log.text for log in detail.logs) == detail.error_log


def test_a_drop_script_has_only_what_its_key_may_see(guarded, name):
    client = guarded.client
    run = client.acquire(f"dw/{name}", guid="g")
    table = client.work(run.name, guid="g").table("T", dialect="oracle")

    def script(cookie):
        return get(guarded.server, "/tables.sql", cookie, run_id=run.id, dialect="oracle").text

    assert script(guarded.reader) == ""
    client.fail(run.name, guid="g")
    assert script(guarded.reader).startswith(f'-- DROP TABLE "{table}"; Check first')
    assert script(guarded.hr) == ""


def test_a_settling_run_keeps_its_own_failure_through_force_releases(server, client, name):
    run = client.acquire(name, guid="g")
    statement = {"client": ":0", "server": "10.0.0.9:5432", "state": "open"}
    work = {"supervisor": {"reported": 1}, "connections": [statement]}
    client.transport.call(
        "Fail", {"request_id": name, "name": name, "guid": "g", "reason": "no disk", **work}
    )
    assert "no disk" in section(get(server, "/", prefix=name), "attention")
    for reason, more in (("first", {}), ("second", {"now": "on"})):
        form = get(server, "/release", id=run.id)
        assert "no disk" in form.text and "The name stays held" in form.text
        fields = hidden_fields(form) | {"reason": reason} | more
        address = f"/release?id={run.id}"
        assert post(server, address, **fields | {"expected_outcome": "complete"}).status == 412
        assert post(server, address, **fields).status == 303
    ended = client.run(run.id).run
    assert ended.status == "F"
    assert re.fullmatch(
        r"Failed. no disk. Force-released by \S+ first. Force-released by \S+ second", ended.description
    )


def test_the_newest_pause_is_shown_among_many_and_a_mistyped_one_is_doubted(server, client, name):
    for number in range(16):
        client.pause(f"{name}/{number}", reason="old")
    sent = post(server, "/pause", request_id=name, name=f"{name}/mine", reason="upgrade")
    assert sent.headers["Location"].startswith("/paused?")
    assert f"never seen the name {name}/mine" in get(server, "/paused", name=f"{name}/mine").text
    assert section(get(server, "/", prefix=name), "paused").startswith(f"Paused 17 {name}/mine")
    for pause in client.status(prefix=name).pauses:
        client.resume(pause.name)


@BOTH
def test_both_pages_count_the_same_jobs_and_say_why_and_whom_to_call(shared_server, backend, name):
    server = shared_server(backend)
    client = server.client()
    stale = client.acquire(f"{name}/stale", guid="g", ttl=1, on_expiry="hold")
    for job in ("twice", "blocked", "long-ago"):
        contacts = {"owner": f"Team {job}", "runbook": f"https://wiki.example/{job}"}
        client.set_job(f"{name}/{job}", schedule="0 2 1 1 *", within="1m", **contacts)
    for job in ("twice", "long-ago"):
        run = client.acquire(f"{name}/{job}", guid="g")
        client.fail(run.name, guid="g", reason=f"{job} had no disk")
    backdate(server, run.id, ended_at=datetime.now(UTC) - timedelta(days=2))
    enqueue(server, f"{name}/blocked", reads=stale.name)
    client.pause(f"{name}/twice", reason="forgotten")
    client.set_job(f"{name}/twice", expect_every=1)
    until(lambda: client.run(stale.id).run.stale and client.status(prefix=name).missed)
    front, jobs = get(server, "/", prefix=name), get(server, "/jobs", search=name)
    assert "3 jobs need attention" in front.text and "3 need attention" in jobs.text
    assert "1 other job failed more than a day ago" in jobs.text
    for page, card in ((front, "attention"), (jobs, "jobs")):
        words = section(page, card)
        assert re.search(r"No success by \w+ \d+ \w+ \d\d:\d\d .* It was paused: forgotten", words)
        assert (
            "twice had no disk" in words and f"behind run {stale.id} of {stale.name}, which is stale" in words
        )
        for job in ("twice", "blocked"):
            assert f"Team {job}" in words and f'href="https://wiki.example/{job}"' in page.text
    assert section(front, "attention").count("Next deadline:") == 3
    client.resume(f"{name}/twice")
