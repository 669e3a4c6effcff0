"""Which connections count, and what is made of their ending. tests/warehouse has the real databases."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import closing

import pytest

from lockd_watch import connections, sockets
from lockd_watch.tree import now
from tests.harness.runs import await_heartbeat, last_run, watchdog_of
from tests.harness.shell import finish
from tests.harness.waiting import until

CONNECT = "import os, socket, sys; link = socket.socket({family}); link.connect({address!r})\n"
WAIT = "print(flush=True); input()"


@pytest.fixture(params=["tcp", "unix"])
def database(request, tmp_path):
    """A server that hangs up when the test says so."""
    if request.param == "tcp":
        listener = socket.create_server(("127.0.0.1", 0))
    else:
        listener = socket.create_server(str(tmp_path / "db"), family=socket.AF_UNIX)
    with listener:
        listener.settimeout(60)
        yield listener


def start(lockctl, name, database, script, *options, **settings):
    connect = CONNECT.format(family=int(database.family), address=database.getsockname())
    command = [sys.executable, "-c", connect + script]
    return lockctl.start("run", name, *options, "--", *command, stdin=subprocess.PIPE, **settings)


def test_a_connection_younger_than_the_last_look_is_waited_for(lockctl, client, name, database):
    late = "import time; time.sleep(1)\n" + CONNECT.format(
        family=int(database.family), address=database.getsockname()
    )
    job = lockctl.start("run", name, "--", sys.executable, "-c", late + "link.recv(1); os._exit(1)")
    with database.accept()[0] as session:
        session.send(b"!")
        assert "to hang up" in job.stderr.readline()
        run = last_run(client, name)
        assert run.settling
        if database.family == socket.AF_INET:
            assert run.connections[0].client.endswith(f":{session.getpeername()[1]}")
    finish(job, 1)
    assert client.check(name)


def test_a_job_that_ends_well_does_not_wait(lockctl, client, name, database):
    job = start(lockctl, name, database, WAIT)
    with database.accept()[0]:
        until(lambda: last_run(client, name).connections)
        assert finish(job, 0, "\n").stderr == ""
        assert last_run(client, name).status == "C"


def test_the_server_sees_a_job_close_its_connection(lockctl, client, name, database):
    job = start(lockctl, name, database, "input(); link.close(); input()")
    with database.accept()[0] as session:
        until(lambda: last_run(client, name).connections)
        print(file=job.stdin, flush=True)
        session.settimeout(60)
        assert session.recv(1) == b""
    finish(job, 0, "\n")


def test_an_event_loop_hears_no_more_of_a_socket_that_it_has_closed(lockctl, client, name, database):
    script = "from select import *; e = epoll(); e.register(link); input(); link.close(); print(e.poll(0))"
    job = start(lockctl, name, database, script, "--ttl", "3")
    with database.accept()[0]:
        until(lambda: last_run(client, name).connections)
        await_heartbeat(client, name)
        assert finish(job, 0, "\n").stdout == "[]\n"


def test_a_second_signal_leaves_the_waiting_to_the_watchdog(lockctl, client, name, database):
    job = start(lockctl, name, database, WAIT, "--ttl", "3")
    with database.accept()[0]:
        until(lambda: last_run(client, name).connections)
        job.terminate()
        assert "to hang up" in job.stderr.readline()
        job.terminate()
        assert "stays held" in finish(job, 143).stderr
        await_heartbeat(client, name)
        assert last_run(client, name).settling
    assert until(lambda: last_run(client, name).ended_at)


def test_with_the_watchdog_gone_nothing_is_known(lockctl, client, name, database):
    job = start(lockctl, name, database, WAIT)
    with database.accept()[0]:
        until(lambda: last_run(client, name).connections)
        watchdog_of(job).kill()
        assert "is stale" in finish(job, 137).stderr
    lockctl("force-release", name, "--run", last_run(client, name).id, "--reason", "looked")
    assert client.check(name)


def test_a_port_can_be_ignored(lockctl, client, name):
    with socket.create_server(("127.0.0.1", 0)) as service:
        port = service.getsockname()[1]
        finish(start(lockctl, name, service, "import time; time.sleep(1); exit(1)", "--ignore-port", port), 1)
        assert last_run(client, name).status == "F"


def test_what_says_nothing_of_a_database_does_not_count(lockctl, client, name, tmp_path):
    script = f"""
import lockd_client, socket
lockd_client.Client().status()
own = socket.create_server(("127.0.0.1", 0))
kept = [socket.create_connection(own.getsockname()), own.accept(), socket.socketpair(), socket.socket(type=2)]
bus = socket.socket(socket.AF_UNIX); bus.connect("dbus")
{WAIT}; raise SystemExit(1)"""
    listener = socket.create_server(("127.0.0.1", 0))
    inherited = socket.create_connection(listener.getsockname())
    with listener, inherited, socket.create_server(str(tmp_path / "dbus"), family=socket.AF_UNIX) as bus:
        settings = {"stdin": subprocess.PIPE, "pass_fds": [inherited.fileno()]}
        job = lockctl.start("run", name, "--ttl", "5", "--", sys.executable, "-c", script, **settings)
        job.stdout.readline()
        with bus.accept()[0]:
            for _ in range(2):
                await_heartbeat(client, name)
            assert not last_run(client, name).connections
            finish(job, 1, "\n")
    assert last_run(client, name).status == "F"


@pytest.mark.parametrize(("hangs_up", "state"), [(True, "closed"), (False, "unknown")])
def test_an_orphan_that_the_kernel_drops_is_not_known_to_have_ended(monkeypatch, hangs_up, state):
    seconds = 60 if hangs_up else 1
    monkeypatch.setattr(connections, "_orphan_seconds", lambda: seconds)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with closing(socket.create_connection(listener.getsockname())) as link:
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_LINGER2, seconds)
            orphan = connections.TcpConnection(0, (link.getsockname(), link.getpeername()), now())
        with listener.accept()[0] as session:
            if hangs_up:
                session.close()
            until(lambda: orphan.follow(sockets.table()) or orphan.state != "open")
    assert orphan.state == state


@pytest.mark.parametrize("repeat", range(4))
def test_a_script_that_exits_0_at_a_groups_signal_is_waited_for(lockctl, client, name, database, repeat):
    connect = CONNECT.format(family=int(database.family), address=database.getsockname())
    script = 'trap "exit 0" TERM; "$@" & wait'
    holder = [sys.executable, "-c", connect + "import time; time.sleep(600)"]
    job = lockctl.start("run", name, "--", "sh", "-c", script, "sh", *holder)
    with database.accept()[0]:
        until(lambda: last_run(client, name).connections)
        os.killpg(job.pid, signal.SIGTERM)
        until(lambda: last_run(client, name).outcome)
        assert last_run(client, name).settling
    finish(job, 143)
