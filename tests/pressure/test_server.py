"""A real server under what one caller, or its own surroundings, can do to it."""

import json
import resource
import socket
import sqlite3
import stat
import subprocess
from contextlib import ExitStack, closing, suppress
from urllib.parse import urlencode

import grpc
import psutil
import pytest

from lockd.rules.leases.holder import Complete
from lockd.rules.leases.pauses import SetPause
from lockd.rules.loads.steps import Report, StartStep
from lockd.rules.loads.tables import AllocateTable
from lockd.store.database import Database, parse_url
from lockd_client import InvalidInput, Unavailable, read_archive
from lockd_shared import wire
from tests.harness.http import fetch
from tests.harness.postgres import Postgres
from tests.harness.runs import last_run
from tests.harness.server import BIN, Server, environment
from tests.harness.service import Service
from tests.harness.shell import finish
from tests.harness.waiting import until

pytestmark = pytest.mark.slow


def http(server, path, body=None):
    return fetch(server.url + path, "POST" if body else "GET", body)


def ready(server):
    with suppress(OSError):
        reply = http(server, "/readyz")
        return reply.status, reply.text


def stock_call(server, method, **fields):
    """With gRPC's own client, which refuses a reply of more than 4 MiB."""
    with grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)]) as channel:
        request, response = wire.REQUESTS[method], wire.RESPONSES[method]
        call = channel.unary_unary(
            f"/{wire.SERVICE}/{method}", request.SerializeToString, response.FromString
        )
        return call(request(**fields))


def held_request(server, name):
    link = socket.create_connection(("127.0.0.1", int(server.url.rpartition(":")[2])))
    fields = {"name": name, "guid": link.getsockname()[1], "wait_seconds": 600, "poll_seconds": 30}
    query = urlencode({**fields, "request_id": fields["guid"]})
    link.sendall(
        f"POST /v1/Acquire?{query} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 0\r\n\r\n".encode()
    )
    return link


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"ttl_seconds": "9" * 20_000 + "x"}, "limit of 100 characters"),
        ({"params": dict.fromkeys(map(str, range(600_000)), "")}, "limit of 10,000 values"),
        ({"name": "é" * 1_000_000}, "limit of 255 characters"),
    ],
    ids=["a duration", "parameters", "a name"],
)
def test_a_length_is_checked_before_any_work_on_the_value(server, name, fields, complaint):
    reply = http(server, "/v1/Acquire", json.dumps({"request_id": name, "name": name, "guid": "g", **fields}))
    assert reply.status == 400 and complaint in reply.text


def test_commas_inside_values_are_no_fields_and_grpc_has_the_same_check(server, client, name):
    params = {f"P{n}": '\\",' * 600 for n in range(100)}
    request = {"request_id": name, "name": name, "guid": "g", "params": params}
    assert http(server, "/v1/Acquire", json.dumps(request)).status == 200
    with pytest.raises(InvalidInput, match="limit of 10,000 values"):
        client.acquire(name, guid="g", params=dict.fromkeys(range(20_000), ""))


@pytest.mark.parametrize(
    "token",
    ["00010101T000000+23:00_1", "20261231T000000Z_-99999999999999999999", "99991231T235959-23:00_1", "\0_"],
)
@pytest.mark.parametrize("method", ["History", "Status", "GetRun"])
def test_a_page_token_out_of_range_is_invalid_input(client, method, token):
    with pytest.raises(InvalidInput, match="page token"):
        client.transport.call(method, {"page_token": token})


def test_a_soft_limit_on_files_does_not_limit_the_waiters(start_server):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, hard))
    try:
        server = start_server(kind=Server)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))
        server.client().acquire("a", guid="g")
        with ExitStack() as links:
            for _ in range(1100):
                links.enter_context(held_request(server, "a"))
            until(lambda: len(server.client().status("a").waiters) == 1100)
            assert ready(server)[0] == 200
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


@pytest.mark.parametrize("what", ["file descriptors", "memory"])
def test_a_shortage_is_logged_and_shown_and_expires_nobody(start_server, what):
    server = start_server()
    client, process = server.client(), psutil.Process(server.process.pid)
    client.acquire("plan", guid="g", ttl=3)
    client.pause("timer", reason="to show that time has passed", duration=5)
    assert ready(server)[0] == 200 and client.status().runs
    if what == "memory":
        kind, tight = resource.RLIMIT_AS, process.memory_info().vms + (24 << 20)
    else:
        kind, tight = resource.RLIMIT_NOFILE, process.num_fds() + 20
    roomy = process.rlimit(kind)
    process.rlimit(kind, (tight, roomy[1]))
    until(lambda: f"lockd is out of {what}" in server.log())
    status, body = until(lambda: ready(server))
    assert status == 503 and what in body
    until(lambda: not server.sql("SELECT 1 FROM lockd_pauses"))
    assert server.sql("SELECT status FROM lockd_runs") == [("R",)]
    process.rlimit(kind, roomy)
    until(lambda: last_run(client, "plan").outcome == "expired")
    assert ready(server)[0] == 200


def test_callers_that_use_up_every_descriptor_are_shed(start_server):
    server = start_server()
    process = psutil.Process(server.process.pid)
    server.client().acquire("a", guid="g")
    process.rlimit(resource.RLIMIT_NOFILE, (process.num_fds() + 100,) * 2)
    port = int(server.url.rpartition(":")[2])
    with ExitStack() as links:
        for _ in range(150):
            links.enter_context(socket.create_connection(("127.0.0.1", port)))
        until(lambda: "can hear every caller again" in server.log())
        assert ready(server)[0] == 200


@pytest.mark.parametrize("tool", ["lockctl", "http"])
def test_waiters_whose_connections_have_closed_delay_nobody(lockctl, server, client, name, tool):
    client.acquire(name, guid="g")
    if tool == "http":
        hang_ups = [held_request(server, name).close for _ in range(5)]
    else:
        hang_ups = [lockctl.start("run", name, "--wait", "1h", "--", "true").kill for _ in range(5)]
    polling = "SELECT count(*) FROM lockd_runs WHERE name = :name AND expected_back > deadline - 50"
    until(lambda: server.sql(polling, name=name) == [(5,)])
    live = lockctl.start("run", name, "--wait", "1h", "--", "true")
    until(lambda: server.sql(polling, name=name) == [(6,)])
    [(missed_at,)] = server.sql("SELECT min(expected_back) FROM lockd_runs WHERE name = :name", name=name)
    for hang_up in hang_ups:
        hang_up()
    # A process takes a moment to die. One whose turn came in that moment would get an offer, and lapse.
    until(
        lambda: server.sql("SELECT count(*) FROM lockd_runs WHERE name = :name AND away", name=name) == [(5,)]
    )
    assert server.sql("SELECT lease_seconds FROM lockd_clock")[0][0] < missed_at
    client.complete(name, guid="g")
    finish(live)
    assert [waiter.run.description for waiter in client.status(name).waiters] == [
        "Waiting, but out of touch"
    ] * 5


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def crowded(request, new_database, tmp_path_factory):
    """Large runs, ended and live; a long run; and many long pauses."""
    url, params = new_database(request.param), {f"P{n}": "값" * 2000 for n in range(100)}
    with closing(Database.open(parse_url(url))) as database:
        service = Service(database)
        long = service.start("long")
        service.send(*(service.as_holder(Report, long, step=f"{n:0200}", rows=1) for n in range(14_000)))
        service.send(*(service.as_holder(StartStep, long, step=f"open {n}") for n in range(200)))
        service.send(*(service.as_holder(AllocateTable, long, target="T") for _ in range(50)))
        service.send(service.as_holder(Complete, long))
        for number in range(20):
            run = service.start(f"large/{number}", params=params, ttl_seconds=3600)
            if number % 2:
                service.send(service.as_holder(Complete, run))
        service.send(*(service.make(SetPause, name=f"p{n}", reason="값 " * 500) for n in range(1500)))
    server = Server(tmp_path_factory.mktemp("crowded"), url).start()
    yield server
    server.kill()


def test_every_page_is_within_what_stock_grpc_takes_and_the_clients_get_the_whole(crowded, tmp_path):
    client = crowded.client()
    assert stock_call(crowded, "Status").next_page_token
    assert stock_call(crowded, "History", page_size=1000).next_page_token
    assert stock_call(crowded, "GetRun", run_id=1).next_page_token
    assert stock_call(crowded, "Watch", after=0).events
    status, detail = client.status(), client.run(1)
    assert (len(status.runs), len({pause.name for pause in status.pauses}), len(status.pauses)) == (
        10,
        1500,
        1500,
    )
    assert len(http(crowded, "/v1/status.json").json()["pauses"]) == 1500
    assert len(list(client.history())) == 21
    assert (len({step.name for step in detail.steps}), len(detail.steps)) == (14_200, 14_200)
    assert (len(detail.events), len(detail.tables)) == (202, 50)
    assert "14,200" in http(crowded, "/run?id=1").text

    # The story's clock is not the server's.
    long_after = wire.TIMESTAMP(seconds=2**32)
    without_parts = stock_call(crowded, "Export", ended_before=long_after)
    assert not without_parts.runs and "in_parts" in without_parts.held_back_by[0]
    assert 0 < len(stock_call(crowded, "Export", ended_before=long_after, after_id=1).runs) < 10
    crowded.sql("UPDATE lockd_runs SET ended_at = '2020-01-01 00:00:00.000000' WHERE ended_at IS NOT NULL")
    assert client.archive(older_than="1d", to=tmp_path / "old.gz").runs == 11
    assert len(list(read_archive(tmp_path / "old.gz"))) == 11
    first = json.loads(subprocess.check_output(["zcat", tmp_path / "old.gz"]).splitlines()[0])
    assert [len(first[part]) for part in ("steps", "events", "tables")] == [14_200, 202, 50]
    assert crowded.sql("SELECT count(*) FROM lockd_steps") == [(0,)]


@pytest.mark.parametrize("doomed", ["lockd.db*", "lockd.db", "lockd.db-wal"])
def test_a_server_whose_files_are_deleted_grants_nothing_and_says_why(start_server, tmp_path, doomed):
    server = start_server()
    server.client().acquire("a", guid="g")
    for path in tmp_path.glob(doomed):
        path.unlink()
    with pytest.raises(Unavailable, match="deleted or replaced"):
        server.client(retry=1).acquire("b", guid="g")
    until(lambda: "deleted or replaced" in server.log())
    assert ready(server)[0] == 503


def test_a_new_file_is_its_owners_alone(start_server, tmp_path):
    start_server().client().set_job("a", vars={"PASSWORD": "x"})
    modes = {stat.S_IMODE((tmp_path / f"lockd.db{part}").stat().st_mode) for part in ("", "-wal", "-shm")}
    assert modes == {0o600}


def test_a_log_that_an_outside_reader_keeps_growing_is_reported(start_server, tmp_path):
    server = start_server()
    client, variables = server.client(), {f"V{n}": "1" * 10_000 for n in range(100)}
    with closing(sqlite3.connect(tmp_path / "lockd.db")) as outsider:
        outsider.executescript("BEGIN; SELECT * FROM lockd_clock")
        for number in range(70):
            client.set_job(f"job{number}", vars=variables)
        until(lambda: "SQLite's log has grown" in server.log())


def test_a_server_waits_for_a_postgresql_that_is_away(tmp_path):
    postgres = Postgres().create()
    postgres.stop()
    server = Server(tmp_path, postgres.url("postgres").replace("lockd@", "lockd:hunter2@")).launch()
    try:
        until(lambda: "waiting for its database" in server.log())
        assert (http(server, "/healthz").status, ready(server)[0]) == (200, 503)
        with pytest.raises(Unavailable, match="waiting for its database"):
            server.client(retry=0).acquire("a", guid="g")
        postgres.start()
        assert server.await_ready().client().acquire("a", guid="g").token
        assert "hunter2" not in server.log()
    finally:
        server.kill()
        postgres.destroy()


def test_a_postgresql_that_refuses_is_not_waited_for(shell, postgres):
    said = shell("lockd")("serve", "--db", postgres.url("nosuch"), "--grpc", "127.0.0.1:0", exits=1).stderr
    assert '"nosuch" does not exist' in said


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_the_log_has_a_line_for_each_grant_ending_and_admin_action(tmp_path, log_format):
    server = Server(tmp_path, f"{tmp_path}/lockd.db", "--log-format", log_format).launch()
    client = server.client(retry=60)
    with client.lease("a"):
        pass
    client.force_release("b", run_id=client.acquire("b", guid="g").id, reason="password=hunter2\nnew line")
    client.pause("c", reason="r"), client.resume("c"), client.set_job("c", limit=2)
    assert server.terminate() == 0
    lines = server.log().splitlines()
    if log_format == "json":
        kinds = [entry["kind"] for entry in map(json.loads, lines) if "kind" in entry]
    else:
        kinds = [line.split()[2] for line in lines if " INFO " in line][3:-1]
    assert kinds == ["started", "complete", "started", "force_released", "pause", "resume", "job_set"]
    assert "hunter2" not in server.log()


def test_a_start_with_too_few_descriptors_is_refused_in_the_logs_format(shell):
    lockd = shell("sh", "-c", "ulimit -n 64; exec lockd serve --db a.db --log-format json")
    assert "at least 128 file descriptors" in json.loads(lockd(exits=1).stderr)["message"]


def test_a_log_that_nobody_reads_holds_nothing_up(tmp_path):
    server = Server(tmp_path, "")
    command = [BIN / "lockd", "serve", "--db", tmp_path / "lockd.db", "--grpc", server.address]
    with subprocess.Popen(command, stderr=subprocess.PIPE, env=environment()) as process:
        try:
            client = server.client(retry=60)
            for number in range(300):
                client.pause(f"p{number}", reason="long " * 200)
        finally:
            process.terminate()
        assert process.wait(30) == 0
