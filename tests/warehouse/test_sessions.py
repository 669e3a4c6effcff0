"""Which sessions lockd ends, with what login, and what it does when it cannot."""

import os
import signal
import sys
from contextlib import closing

import psutil
import pymysql
import pytest

from lockd_client import Busy
from tests.harness.docs import recipe
from tests.harness.http import fetch
from tests.harness.mariadb import MariaDb
from tests.harness.proxy import Proxy
from tests.harness.runs import await_heartbeat, freeze_host, last_run
from tests.harness.server import with_bounds
from tests.harness.shell import finish
from tests.harness.waiting import free_port, until
from tests.lockctl.test_contract import script_under
from tests.warehouse.conftest import GUIDE, only
from tests.warehouse.loads import OLD, PASSWORD, MariaDbLoads

pytestmark = pytest.mark.slow

# Relays a client's connection from a chosen port, and leaves with a reset, so that the port is free at once.
FROM_PORT = """
import select, socket, struct, sys
listen, own, target = map(int, sys.argv[1:])
listener = socket.create_server(("127.0.0.1", listen)); print(flush=True)
near = listener.accept()[0]
far = socket.create_connection(("127.0.0.1", target), source_address=("127.0.0.1", own))
far.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
while True:
    for each in select.select([near, far], [], [])[0]:
        (far if each is near else near).sendall(each.recv(65536) or sys.exit())
"""


def marked(loads, app_name, statement=OLD):
    """The command of a step that gives its session the run's name, as the docs say."""
    if loads.kind == "postgresql":
        return ["env", f"PGAPPNAME={app_name}", *loads.cli(statement)]
    return loads.cli(f"DO GET_LOCK(CONCAT('{app_name}/', CONNECTION_ID()), 0); {statement}")


@pytest.mark.parametrize("is_busy", [False, True])
def test_a_bystander_that_reuses_the_port_lives(lockctl, shell, loads, client, covered, is_busy):
    own_port, target = free_port(), loads.port
    loads.port = free_port()
    relay = [sys.executable, "-c", FROM_PORT, loads.port, own_port, target]
    # Under `hold` no stall stops the job, and lockd looks for its sessions only when it is told to.
    job = lockctl.start("run", covered, "--ttl", "5", "--on-expiry", "hold", "--", *relay)
    job.stdout.readline()
    with closing(loads.connect()):
        until(lambda: last_run(client, covered).connections)
        for _ in range(4):
            await_heartbeat(client, covered)
        assert last_run(client, covered).connections[0].client == f"127.0.0.1:{own_port}"
        for process in freeze_host(job):
            process.kill()
    until(lambda: all(each.laddr.port != own_port for each in psutil.net_connections("tcp")))
    shell().start(*relay).stdout.readline()
    bystander = shell().start(*loads.cli(OLD)) if is_busy else loads.connect()
    if is_busy:
        loads.await_statement()
    until(lambda: last_run(client, covered).stale)
    client.force_release(covered, run_id=last_run(client, covered).id, reason="its host died")
    # It began just after the job's last word. MariaDB cannot show that, nor can a stalled lease clock.
    until(
        lambda: (
            client.check(covered) or (is_busy and "leaves it alone" in last_run(client, covered).description)
        )
    )
    loads.open_gate()
    client.wait(covered, timeout=60)
    if is_busy:
        finish(bystander)
    else:
        with closing(bystander):
            bystander.cursor().execute(OLD)
    assert loads.writers() == ["old"]


@only("postgresql")
def test_a_busy_bystander_on_a_port_that_was_left_long_before_delays_nobody(shell, loads, client, covered):
    bystander = shell().start(*marked(loads, covered))
    loads.await_statement()
    with closing(loads.connect()) as connection:
        query = "SELECT client_port FROM pg_stat_activity WHERE application_name = %s"
        [(port,)] = connection.execute(query, [covered])
    link = {"client": f"127.0.0.1:{port}", "server": f"127.0.0.1:{loads.port}", "state": "open"}
    client.acquire(covered, guid="g")
    heartbeat = {"name": covered, "guid": "g", "connections": [link | {"unseen_seconds": 600}]}
    client.transport.call("Heartbeat", heartbeat)
    client.acquire(covered, guid="g", ttl=1, on_expiry="settle")
    client.wait(covered, timeout=60)
    loads.open_gate()
    finish(bystander)
    assert loads.writers() == ["old"]


@pytest.mark.parametrize("ending", ["fail", "force-release", "expiry", "settle", "a higher attempt"])
def test_a_plan_takes_part_by_name(shell, lockctl, loads, client, covered, name, ending):
    terms = {"expiry": {"ttl": 2}, "settle": {"ttl": 2, "on_expiry": "settle"}}.get(ending, {})
    run = client.acquire(name, guid="g", write=covered)
    shell().start(*marked(loads, f"lockd-{run.token}"))
    loads.await_statement()
    client.acquire(name, guid="g", **terms)
    if ending == "a higher attempt":
        lockctl.start("acquire", covered, "--guid", "other", "--wait", "2m")
        until(lambda: client.status(covered).waiters)
        assert client.acquire(name, guid="g", attempt=2, wait=60).writes == [covered]
    else:
        if ending == "fail":
            client.fail(name, guid="g")
        elif ending == "force-release":
            client.force_release(name, run_id=run.id, reason="stuck")
        client.acquire(covered, guid="next", wait=60)
    loads.open_gate()
    assert loads.writers() == []


def test_an_immediate_retry_is_not_refused(start_server, logins, loads, covered, tmp_path):
    patient = with_bounds(tmp_path, SETTLING_GRACE_SECONDS=60)
    client = start_server(None, f"--warehouse={covered}={logins[loads.kind]}", env=patient).client(retry=60)
    for attempt in range(1, 4):
        client.acquire(covered, guid="g", attempt=attempt)
        client.fail(covered, guid="g", attempt=attempt)
        client.acquire(covered, guid="g", attempt=attempt)
    assert [run.status for run in client.history(covered)] == ["R", *"FFFFF"]


@only("postgresql")
@pytest.mark.parametrize("example", ["lease.app_name", "lockctl acquire"])
def test_the_recipes_for_postgresql(shell, server, loads, client, covered, tmp_path, example):
    code = recipe(GUIDE, example).replace("dw/nightly", covered).replace("ttl=60", "ttl=3")
    (tmp_path / "load.sql").write_text(OLD)
    program = ["sh", "-c", code]
    if example == "lease.app_name":
        program = [sys.executable, "-c", f"DSN, STATEMENT = {loads.url(), OLD}\n{code}"]
    job = shell(LOCKD_ADDR=server.address, GUID="g", DSN=loads.url()).start(*program)
    loads.await_statement()
    freeze_host(job)
    if example == "lockctl acquire":
        client.force_release(covered, run_id=last_run(client, covered).id, reason="its host died")
    client.wait(covered, timeout=60)
    loads.open_gate()
    assert loads.writers() == []


@only("mariadb")
def test_the_recipe_for_mariadb(shell, server, loads, client, covered, tmp_path):
    (tmp_path / "load.sql").write_text(OLD + ";")
    (tmp_path / ".my.cnf").write_text(f"[client]\nuser=etl\nhost=127.0.0.1\nport={loads.port}\n")
    code = recipe(GUIDE, "GET_LOCK").replace(" dw ", f" {loads.database} ")
    script = shell(*script_under("dash"), LOCKD_URL=server.url, HOME=str(tmp_path))
    job = script.start("run", covered, "--", "sh", "-c", code)
    loads.await_statement()
    os.killpg(job.pid, signal.SIGTERM)
    client.wait(covered, timeout=60)
    loads.open_gate()
    assert loads.writers() == []


def test_program_name_marks_a_session_where_mariadb_shows_it(start_server, shell, tmp_path, name):
    (tmp_path / "maria").mkdir()
    with closing(MariaDb(tmp_path / "maria", "--performance-schema")) as mariadb:
        for statement in (
            "CREATE USER etl",
            "CREATE USER lockd",
            "GRANT PROCESS, CONNECTION ADMIN ON *.* TO lockd",
        ):
            mariadb.execute(statement)
        loads = MariaDbLoads(mariadb)
        server = start_server(None, "--warehouse", f"=mysql://lockd@127.0.0.1:{mariadb.port}")
        until(lambda: "GRANT SELECT ON performance_schema.session_connect_attrs" in server.log())
        mariadb.execute("GRANT SELECT ON performance_schema.session_connect_attrs TO lockd")
        with pytest.raises(KeyError), server.client().lease(name) as lease:
            connection = pymysql.connect(**loads.settings, program_name=lease.app_name)
            raise KeyError
        server.client().wait(name, timeout=60)
        with pytest.raises(pymysql.OperationalError):
            connection.query("SELECT 1")
        assert loads.writers() == []


def test_a_login_that_would_see_nothing_clears_nothing(start_server, loads, postgres, mariadb, name):
    if loads.kind == "postgresql":
        postgres.execute(f"CREATE ROLE blind_{loads.database} LOGIN IN ROLE pg_signal_backend")
    else:
        mariadb.execute(f"GRANT CONNECTION ADMIN ON *.* TO blind_{loads.database} IDENTIFIED BY '{PASSWORD}'")
    url = f"{loads.kind}://blind_{loads.database}:{PASSWORD}@127.0.0.1:{loads.port}/"
    database = "postgres" if loads.kind == "postgresql" else ""
    server = start_server(None, "--warehouse", f"dw/={url}{database}")
    lacking = "pg_read_all_stats" if loads.kind == "postgresql" else "PROCESS"
    until(lambda: lacking in server.log())
    client = server.client()
    client.acquire(name, guid="g")
    client.fail(name, guid="g")
    until(lambda: lacking in last_run(client, name).settling)
    if loads.kind == "postgresql":
        postgres.execute(f"GRANT pg_read_all_stats TO blind_{loads.database}")
    else:
        mariadb.execute(f"GRANT PROCESS ON *.* TO blind_{loads.database}")
    client.wait(name, timeout=60)


@only("postgresql")
def test_a_superusers_session_is_waited_for(shell, loads, client, covered):
    run = client.acquire(covered, guid="g")
    shell(PGAPPNAME=f"lockd-{run.token}").start(*loads.cli(OLD, user="lockd"))
    loads.await_statement()
    client.fail(covered, guid="g")
    until(lambda: "lockd cannot end it" in last_run(client, covered).settling)
    loads.open_gate()
    client.wait(covered, timeout=60)
    assert loads.writers() == ["old"]


def test_a_warehouse_that_is_down_holds_only_its_own_names(
    start_server, start_redis, shell, postgres, logins, webhook
):
    link, redis = Proxy(f"127.0.0.1:{postgres.port}"), start_redis()
    link.silent = True
    down = logins["postgresql"].replace(f"127.0.0.1:{postgres.port}", link.address)
    options = ("--warehouse", f"dw/={down}", "--warehouse", f"hr/={logins['mariadb']}")
    server = start_server(None, *options, "--alert", webhook.url, "--redis", redis.url)
    client, lockctl = server.client(), shell("lockctl", LOCKD_ADDR=server.address)
    for name in ("dw/a", "hr/a", "other"):
        lockctl("run", name, "--read", "dw/source", "--", "false", exits=1)
    for name in ("hr/a", "other"):
        client.wait(name, timeout=60)
    [alert] = until(lambda: [each for each in webhook.alerts if each["title"] == "lockd: dw/a is stale"])
    with pytest.raises(Busy) as refusal:
        client.acquire("dw/source", guid="g")

    awaited = f"an answer from the warehouse at {link.address}"
    until(lambda: awaited in (redis.client.get("lockd:state:dw/a") or ""))
    metrics = fetch(f"{server.url}/metrics").text
    assert 'lockd_settling{waits_for="warehouse"} 1.0' in metrics
    views = [alert["message"], str(refusal.value), lockctl("status").stdout, lockctl("show", 1).stdout]
    views += [fetch(server.url + page).text for page in ("/", "/run?id=1", "/release?id=1")]
    assert all(awaited in view for view in views)
    assert all(PASSWORD not in each for each in (*views, metrics, server.log(), lockctl("feeds").stdout))

    assert "--now" in lockctl("force-release", "dw/a", "--run", 1, "--reason", "stuck").stderr
    assert not client.check("dw/a")
    link.silent = False
    client.wait("dw/a", timeout=60)
    link.close()


def test_another_replica_takes_over_the_settling(start_server, shell, postgres, logins, loads, covered):
    options = (postgres.new_database(), "--warehouse", f"={logins[loads.kind]}")
    first, second = start_server(*options), start_server(*options)
    run = second.client().acquire(covered, guid="g")
    shell().start(*marked(loads, f"lockd-{run.token}"))
    loads.await_statement()
    first.kill()
    second.client().fail(covered, guid="g")
    second.client().wait(covered, timeout=60)
    loads.open_gate()
    assert loads.writers() == []


@pytest.mark.parametrize(
    ("typed", "complaint"),
    [
        (f"postgresql://lockd:{PASSWORD}@pg1/dw?sslmode=require", "PREFIX=URL"),
        (f"dw/={PASSWORD}", "PREFIX=URL"),
        (f"dw/*=postgresql://lockd:{PASSWORD}@pg1/dw", "literal"),
        (f"dw/=postgresql://lockd:a@{PASSWORD}@pg1/dw", "%40"),
        (f"dw/=postgresql://lockd:a@{PASSWORD}/x@pg1/dw", "%40"),
        (f"dw/=teradata://lockd:{PASSWORD}@acme/dw", "not in teradata"),
        (f"dw/=oracle+oracledb://lockd:{PASSWORD}@db/", "no driver"),
    ],
)
def test_a_bad_option_is_explained_without_its_password(shell, tmp_path, typed, complaint):
    refusal = shell("lockd")("serve", "--db", "l.db", "--grpc", "127.0.0.1:0", "--warehouse", typed, exits=1)
    assert complaint in refusal.stderr and PASSWORD not in refusal.stderr
