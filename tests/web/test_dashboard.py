"""The dashboard over plain HTTP: who may see what, what is listed, and bad input."""

import csv
import html
import io
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

import pytest

from lockd.api import keys
from lockd.store.read.overview import Span
from lockd.web import charts, spreadsheet
from lockd.web.times import Times, browser_zone
from lockd_client import Busy
from tests.harness.http import fetch
from tests.harness.waiting import until
from tests.web.pages import enqueue, get, hidden_fields, post, section

NOW = datetime(2026, 3, 29, 12, tzinfo=UTC)


@pytest.mark.parametrize("backend", ["sqlite", "postgresql"])
def test_front_page_tells_what_is_wrong_and_who_waits_for_whom(shared_server, backend, name):
    server = shared_server(backend)
    client = server.client()
    client.acquire(f"{name}/stale", guid="g", ttl=1, on_expiry="hold")
    client.set_job(f"{name}/slow", max_duration=1)
    slow = client.acquire(f"{name}/slow", guid="g", write=f"{name}/table")
    client.set_job(f"{name}/absent", expect_every=1)
    for job in ("broken", "mended"):
        client.acquire(f"{name}/{job}", guid="g")
        client.fail(f"{name}/{job}", guid="g", reason="disk full")
    with client.lease(f"{name}/mended"):
        pass
    enqueue(server, f"{name}/report", reads=f"{name}/table")
    client.pause(f"{name}/hr/", prefix=True, reason="upgrade")

    def front():
        return get(server, "/", prefix=name)

    until(lambda: "4 jobs need attention" in front().text)
    page = front()
    assert re.findall(rf"(\w+) {name}/(\w+)", section(page, "attention")) == [
        ("Stale", "stale"),
        ("Overrunning", "slow"),
        ("Failed", "broken"),
        ("Missed", "absent"),
    ]
    assert f"Waits for run {slow.id} of {name}/slow, which holds {name}/table" in section(page, "waiting")
    assert "upgrade" in section(page, "paused")
    assert f"{name}/mended" in section(page, "timeline")
    assert f"{name}/slow" in section(get(server, "/job", name=f"{name}/table"), "running")
    assert "Last 2 finished runs" in section(get(server, "/job", name=f"{name}/mended"), "durations")
    client.resume(f"{name}/hr/", prefix=True)


def test_overrunning_step_lagging_feed_and_lockds_own_pause(start_server):
    server = start_server(None, "--overrun-floor", "1")
    client = server.client()
    client.acquire("dw/nightly", guid="g")
    work = client.work("dw/nightly", guid="g")
    work.start_step("merge")
    work.end_step("merge")
    work.start_step("merge")
    server.sql(
        "INSERT INTO lockd_feeds (key, cursor, owner, beat) VALUES "
        "('status-db-1', 0, NULL, 0), ('alert-2', 1, NULL, 0)"
    )
    server.sql("UPDATE lockd_events SET at = '2020-01-01 00:00:00.000000' WHERE number = 1")
    until(lambda: "Step merge has run for" in section(get(server, "/"), "attention"))
    attention = section(get(server, "/"), "attention")
    assert "The warehouse's copy of the status table is 5 events behind" in attention
    assert "alert-2" not in attention

    server.sql(
        "INSERT INTO lockd_pauses (name, name_key, prefix, reason, paused_by, paused_at) "
        "VALUES ('*', '', 1, 'It failed over', 'lockd', '2020-01-01 00:00:00.000000')"
    )
    for page in (get(server, "/"), get(server, "/", prefix="dw/"), get(server, "/job", name="dw/nightly")):
        assert "Every name Paused It failed over" in section(page, "paused")


def test_a_steps_name_cannot_make_it_late(server, client, name):
    client.acquire(name, guid="g")
    client.work(name, guid="g").start_step("f[a,true]")
    page = get(server, "/", prefix=name)
    assert "f[a,true]" in section(page, "running")
    assert "Nothing needs attention" in page.text


def test_long_lists_are_cut_and_say_so(server, client, name):
    for number in range(43):
        client.acquire(f"{name}/{number}", guid="g")
    for number in range(17):
        enqueue(server, f"{name}/waiter{number}", writes=f"{name}/0")
    page = get(server, "/", prefix=name)
    assert "Not shown: 3 newer runs" in section(page, "running")
    assert "Not shown: 2 later waiters" in section(page, "waiting")
    assert re.findall(r"Place (\d+)", section(page, "waiting")) == [str(place) for place in range(1, 16)]
    assert "Only 16 jobs are shown" in section(page, "timeline")


def test_history_pages_keep_their_filter_and_the_export_has_every_page(start_server):
    server = start_server()
    client = server.client()
    client.acquire("dw/nightly", guid="holder")
    with ThreadPoolExecutor(32) as pool:
        tries = [pool.submit(client.acquire, "dw/nightly", guid=str(number)) for number in range(1005)]
    assert all(isinstance(each.exception(), Busy) for each in tries)
    first = get(server, "/job", name="dw/nightly", status="A")
    older = html.unescape(re.search(r'id="next-page"[^>]*href="([^"]*)"', first.text)[1])
    assert "status=A" in older
    listed = re.findall(r'id="history-(\d+)"', first.text + fetch(server.url + older).text)
    assert listed == [str(run_id) for run_id in range(1006, 906, -1)]
    assert len(get(server, "/history.csv", status="A").text.splitlines()) == 1 + 1005


def test_dates_are_days_in_the_browsers_zone(server, client, name):
    run = client.acquire(name, guid="g")
    client.complete(name, guid="g")
    server.sql(
        "UPDATE lockd_runs SET started_at = :at, ended_at = :at WHERE id = :id",
        id=run.id,
        at="2026-07-01 20:00:00.000000",
    )
    day = {"name": name, "from": "2026-07-02", "to": "2026-07-02"}
    in_seoul = get(server, "/job", "lockd_zone=Asia/Seoul|540", **day)
    assert "2026-07-02 05:00:00 +09:00" in section(in_seoul, "history")
    assert "No run matches" in section(get(server, "/job", **day), "history")


@pytest.mark.parametrize(
    ("cookie", "offset"),
    [("Europe/Berlin|60", "+02:00"), ("No/Where|-210", "-03:30"), ("../x|99999", "+00:00"), ("", "+00:00")],
)
def test_zone_falls_back_to_the_offset_and_then_to_utc(cookie, offset):
    assert Times(NOW, browser_zone(cookie)).offset(NOW) == offset


@pytest.mark.parametrize(
    ("moment", "zone", "expected"),
    [
        (datetime(2026, 7, 1, 20, 0, 0, 999_999, UTC), "America/St_Johns", "2026-07-01 17:30:00 -02:30"),
        (datetime(1900, 1, 1, tzinfo=UTC), "Asia/Seoul", "1900-01-01 08:27:52 +08:27"),
        (datetime(1, 1, 1, tzinfo=UTC), "America/New_York", "1-01-01 00:00:00 +00:00"),
    ],
)
def test_a_full_time_has_whole_seconds_and_whole_minutes_of_offset(moment, zone, expected):
    assert Times(NOW, browser_zone(zone)).full(moment) == expected


def test_export_loads_every_field_that_its_rows_use():
    used = set()

    class Noting:
        def __getattr__(self, field):
            used.add(field)
            return {"params": {}, "started_at": NOW, "ended_at": NOW}.get(field)

    spreadsheet.rows([Noting()], Times(NOW, UTC), None)
    assert "observed" in used and used <= set(spreadsheet.READS)


def test_export_holds_no_formula(server, client, name):
    job = f'=HYPERLINK("{name}", "매출")'
    client.acquire(job, guid="@g", params={"-A": "1;+2"})
    text = get(server, "/history.csv", name=job).text
    assert text.startswith("\ufeff")
    [row] = csv.DictReader(io.StringIO(text))
    assert (row["name"], row["guid"], row["params"]) == (f"'{job}", "'@g", "'-A - 1;'+2")


def test_run_page_and_orphans(server, client, name, tmp_path):
    (tmp_path / "bad").write_text("<b>row 17</b>\n")
    run = client.acquire(name, guid="g", params={"DAY": "monday", "DB_PASSWORD": "hunter2"})
    work = client.work(name, guid="g")
    with work.step("load") as step:
        step.report(inserted=12000, error_log=tmp_path / "bad")
    table = work.table("W_SALES_F", prefix="A")
    assert table not in section(get(server, "/tables"), "orphans")
    client.fail(name, guid="g")
    page = get(server, "/run", id=run.id)
    assert "DAY monday DB_PASSWORD ***" in section(page, "parameters")
    assert re.search("load Complete .* 12,000 1$", section(page, "steps"))
    assert "<b>row 17</b>" in section(page, "error-log")
    assert "Step load completed" in section(page, "events")
    assert table in section(page, "work-tables")
    assert re.search(f"{table} .* check first its run failed", section(get(server, "/tables"), "orphans"))


@pytest.mark.parametrize(
    ("address", "complaint"),
    [
        ("/run", "whole number"),
        ("/run?id=" + "9" * 30, "whole number"),
        ("/run?id=999999999", "there is no run 999999999"),
        ("/job", "the name is empty"),
        ("/job?name=a%00b", "control character"),
        ("/jobs?page=-1", "whole number"),
        ("/jobs?search=a%00b", "control character"),
        ("/history?status=X", "a status must be"),
        ("/history?to=9999-12-31", "a date must look like"),
        ("/history?page=nonsense", "page token"),
        ("/history.csv?from=lately", "a date must look like"),
        ("/?prefix=" + "x" * 300, "longer than the limit"),
    ],
)
def test_bad_input_gets_an_error_page(server, address, complaint):
    page = fetch(server.url + address)
    assert (page.status, page.headers.get_content_type()) == (400, "text/html")
    assert complaint in page.text


def test_there_is_no_sign_in_without_keys(server):
    assert get(server, "/sign-in").headers["Location"] == "/"
    assert "Sign out" not in get(server, "/").text


@pytest.mark.parametrize("cookie", ["", "lockd_key=lockd_unknown"])
def test_every_page_needs_a_key(guarded, cookie):
    for path in (
        "/",
        "/jobs",
        "/pause",
        "/resume",
        "/job",
        "/history",
        "/history.csv",
        "/run",
        "/release",
        "/tables",
        "/changes",
    ):
        assert get(guarded.server, path, cookie).headers["Location"].startswith("/sign-in?next=")
    assert post(guarded.server, "/release?id=1", cookie).headers["Location"].startswith("/sign-in")


@pytest.mark.parametrize(
    ("asked", "given"),
    [
        ("/job?name=a%2Fb", "/job?name=a%2Fb"),
        *((asked, "/") for asked in ("//a.invalid", "/\\a.invalid", "https://a.invalid", "/\t/a.invalid")),
    ],
)
def test_sign_in_leads_only_to_its_own_pages(guarded, asked, given):
    reply = post(guarded.server, f"/sign-in?{urlencode({'next': asked})}", key=guarded.secrets["reader"])
    assert reply.headers["Location"] == given


def test_cookie_is_secure_under_tls(start_server, certificate, tmp_path):
    secret = keys.add(tmp_path / "keys", "wall", "reader", [])
    tls = ("--tls-cert", certificate.cert, "--tls-key", certificate.key)
    server = start_server(None, "--keys", tmp_path / "keys", *tls)
    cookie = post(server, "/sign-in", ca_file=certificate.cert, key=secret).headers["Set-Cookie"]
    assert {"HttpOnly", "SameSite=Lax", "Secure"} <= set(cookie.split("; "))


def test_a_key_with_prefixes_sees_only_its_names(guarded, name):
    hidden = guarded.client.acquire(name, guid="g")
    guarded.client.acquire("hr/payroll", guid="g")
    guarded.client.acquire(f"{name}/failed", guid="g")
    guarded.client.fail(f"{name}/failed", guid="g")
    for path, query in (
        ("/", {}),
        ("/jobs", {}),
        ("/history", {"search": "l"}),
        ("/", {"prefix": "h"}),
        ("/history", {}),
        ("/history.csv", {}),
    ):
        text = get(guarded.server, path, guarded.hr, **query).text
        assert "hr/payroll" in text
        assert name not in text
    for path in ("/", "/job", "/history.csv", "/run", "/release"):
        assert get(guarded.server, path, guarded.hr, prefix="dw/", name=name, id=hidden.id).status == 403


def test_only_an_admin_can_force_release(guarded, name):
    run = guarded.client.acquire(name, guid="g")
    address, form = f"/release?id={run.id}", {"request_id": name, "reason": "host died"}
    for cookie in (guarded.reader, guarded.runner):
        assert "Force-release" not in get(guarded.server, "/run", cookie, id=run.id).text
        assert post(guarded.server, address, cookie, **form).status == 403
    foreign = {"Origin": "https://a.invalid"}
    assert post(guarded.server, address, guarded.admin, foreign, **form).status == 403
    blank = post(guarded.server, address, guarded.admin, request_id=name, reason=" ")
    assert "The reason is empty" in blank.text
    assert f'name="request_id" value="{name}"' in blank.text
    assert guarded.client.run(run.id).run.status == "R"

    for _ in ("sent", "sent again"):
        assert post(guarded.server, address, guarded.admin, **form).status == 303
    assert guarded.client.run(run.id).run.description.endswith("[key admin]: host died")
    assert get(guarded.server, "/release", guarded.admin, id=run.id).status == 412


def confirm(server, run_id, page):
    return post(server, f"/release?id={run_id}", reason="not needed", **hidden_fields(page))


def test_a_run_that_has_gone_stale_or_come_back_is_confirmed_again(server, client, name):
    run = client.acquire(name, guid="g")
    healthy = get(server, "/release", id=run.id)
    client.acquire(name, guid="g", ttl=1, on_expiry="hold")
    until(lambda: client.run(run.id).run.stale)
    stale = confirm(server, run.id, healthy)
    assert stale.status == 412 and "Nothing changed" in stale.text and "is now stale" in stale.text
    client.acquire(name, guid="g", ttl="1h")
    revived = confirm(server, run.id, stale)
    assert revived.status == 412 and client.run(run.id).run.status == "R"
    assert confirm(server, run.id, revived).status == 303


def test_a_waiter_that_has_started_is_confirmed_again(server, client, name):
    client.acquire(name, guid="holder")
    enqueue(server, name)
    run_id = client.status(name).waiters[0].run.id
    shown = get(server, "/release", id=run_id)
    assert "leaves the queue" in shown.text
    client.complete(name, guid="holder")
    enqueue(server, name, answer="granted")

    again = confirm(server, run_id, shown)
    assert again.status == 412 and client.run(run_id).run.status == "R"
    assert "is now running" in again.text and 'value="not needed"' in again.text
    assert confirm(server, run_id, again).status == 303
    assert client.run(run_id).run.outcome == "force_released"


def test_timeline_merges_neighbours_but_never_hides_a_failure():
    def span(run_id, status, from_hours, to_hours):
        return Span(run_id, status, NOW - timedelta(hours=from_hours), NOW - timedelta(hours=to_hours))

    spans = [span(1, "C", 30, 18), span(2, "F", 18, 18), span(3, "C", 18, 12), span(4, "C", 6, 0)]
    drawn = [(mark.first.run_id, *mark[1:]) for mark in charts.stretches(spans, Times(NOW, UTC))]
    assert drawn == [(1, 2, 0, 50), (4, 1, 75, 100), (2, 1, 25, 25.25)]


def test_chart_puts_bars_median_and_limit_on_one_scale():
    chart = charts.durations([Span(1, "C", NOW - timedelta(minutes=30), NOW)], 900, 2700, Times(NOW, UTC))
    assert [tick.label for tick in chart.grid] == ["0s", "15m", "30m", "45m", "1h"]
    assert (chart.median, chart.bars[0].top, chart.limit) == (75, 50, 25)
