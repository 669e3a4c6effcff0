import json
import socket
from functools import partial
from types import SimpleNamespace

import grpc
import pytest

from lockd.api import keys
from lockd_client import Client, LockdError, NotPermitted, Unavailable
from lockd_shared import wire
from tests.harness.http import fetch
from tests.harness.server import ForkedServer
from tests.harness.waiting import until

ROLES = ["nobody", "stranger", "reader", "runner", "admin"]
# Written out, not derived, so that a new RPC or a changed role has to be decided here too.
LEAST_ROLE = {
    **dict.fromkeys(
        ("Check", "Succeeded", "Drain", "FindRun", "Status", "History", "GetRun", "Watch"), "reader"
    ),
    **dict.fromkeys(("GetJob", "ListTables", "ListOverlaps", "ListFeeds"), "reader"),
    **dict.fromkeys(("ListJobs", "ExportJobs"), "reader"),
    **dict.fromkeys(("ApplyJobs", "DeleteJob"), "admin"),
    "ListNames": "reader",
    "MarkOnce": "admin",
    "ClearOnce": "admin",
    **dict.fromkeys(("Acquire", "Cancel", "Heartbeat", "Complete", "Fail", "StartStep", "EndStep"), "runner"),
    **dict.fromkeys(("Report", "AllocateTable", "ReleaseTables"), "runner"),
    **dict.fromkeys(("ForceRelease", "Pause", "Resume", "SetJob", "Export", "Purge", "ForgetFeed"), "admin"),
}


@pytest.fixture(scope="module")
def guarded(request, new_database, tmp_path_factory, certificate):
    folder = tmp_path_factory.mktemp("guarded")
    file = folder / "keys.jsonl"
    secrets = {role: keys.add(file, role, role, []) for role in ROLES[2:]}
    secrets |= {
        "other": keys.add(file, "other", "runner", []),
        "dw": keys.add(file, "dw", "admin", ["DW/", "t_"]),
    }
    secrets |= {"nobody": None, "stranger": "lockd_unknown"}
    tls = ("--tls-cert", certificate.cert, "--tls-key", certificate.key)
    server = ForkedServer(
        folder, new_database(getattr(request, "param", "sqlite")), "--keys", file, *tls
    ).start()
    clients = {
        who: server.client(api_key=secret, ca_file=certificate.cert) for who, secret in secrets.items()
    }
    yield SimpleNamespace(server=server, file=file, secrets=secrets, ca_file=certificate.cert, **clients)
    server.kill()


def by_session(guarded, method, who, fields):
    fields = {key: fields[key] for key in fields.keys() & wire.REQUESTS[method].DESCRIPTOR.fields_by_name}
    try:
        getattr(guarded, who).transport.call(method, fields)
    except LockdError as error:
        assert not isinstance(error, Unavailable)
        return not isinstance(error, NotPermitted)
    return True


def by_unary(guarded, method, who, fields):
    metadata = [("authorization", f"Bearer {guarded.secrets[who]}")] if guarded.secrets[who] else []
    with open(guarded.ca_file, "rb") as authority:  # noqa: PTH123
        credentials = grpc.ssl_channel_credentials(authority.read())
    with grpc.secure_channel(guarded.server.address, credentials, [("grpc.enable_http_proxy", 0)]) as channel:
        request = wire.write(wire.REQUESTS[method], fields).SerializeToString()
        try:
            channel.unary_unary(f"/{wire.SERVICE}/{method}")(request, metadata=metadata)
        except grpc.RpcError as error:
            assert error.code().name not in ("UNAVAILABLE", "INTERNAL", "UNIMPLEMENTED")
            return error.code().name not in ("UNAUTHENTICATED", "PERMISSION_DENIED")
    return True


def by_http(guarded, method, who, fields):
    known = {
        name: value
        for name, value in fields.items()
        if name in wire.REQUESTS[method].DESCRIPTOR.fields_by_name
    }
    headers = {"Authorization": f"Bearer {guarded.secrets[who]}"} if guarded.secrets[who] else {}
    status = fetch(
        f"{guarded.server.url}/v1/{method}", "POST", json.dumps(known), headers, guarded.ca_file
    ).status
    assert status < 500 and status != 404
    return status not in (401, 403)


@pytest.mark.parametrize("transport", [by_session, by_unary, by_http])
@pytest.mark.parametrize("method", wire.REQUESTS)
def test_every_rpc_against_every_role(guarded, transport, method):
    allowed = [who for who in ROLES if transport(guarded, method, who, {})]
    assert allowed == ROLES[ROLES.index(LEAST_ROLE[method]) :]


@pytest.mark.parametrize("transport", [by_session, by_http])
@pytest.mark.parametrize("method", wire.REQUESTS)
def test_every_rpc_keeps_a_key_inside_its_prefixes(guarded, transport, method, name):
    name = f"hr/{name}"
    request = {"request_id": name, "name": name, "guid": "g"}
    run = guarded.admin.transport.call("Acquire", request).fields["run"]
    table = guarded.admin.work(name, guid="g").table("T")
    request |= {"run_id": run.id, "run_ids": [run.id], "tables": [table], "target": "T"}
    request |= {"prefix": "hr/"} if method in ("ListNames", "ListOverlaps") else {}
    request |= {"once": "k", "step": "s", "reason": "r", "limit": 2, "rows": 1}
    request["document"] = json.dumps({"jobs": {name: {}}})
    # Lists leave out rather than refuse, which is checked apart. Cancel finds no request of its own.
    assert transport(guarded, method, "dw", request) == (
        method in ("ListTables", "ListJobs", "ExportJobs", "Cancel")
    )
    assert guarded.admin.run(run.id).run.status == "R"


@pytest.mark.parametrize("guarded", ["sqlite", "postgresql"], indirect=True)
def test_prefixes_filter_what_is_listed(guarded, name):
    events = guarded.dw.watch()
    for job in (f"hr/{name}", f"tx{name}", name):
        guarded.admin.acquire(job, guid="g", read="t_shared")
        guarded.admin.work(job, guid="g").table("T")
        guarded.admin.pause(job, reason="r")
    status = guarded.dw.status()
    listed = [
        *status.runs,
        *status.pauses,
        *guarded.dw.history(),
        *guarded.dw.status("t_shared").runs,
        next(events),
        next(events),
    ]
    assert {each.name[:3] for each in listed} == {table.job[:3] for table in guarded.dw.tables()} == {"dw/"}
    with pytest.raises(NotPermitted):
        guarded.dw.acquire(f"{name}/x", guid="g", write="hr/table")
    with pytest.raises(NotPermitted, match="needs a scope"):
        guarded.dw.table("T")


def test_a_client_without_tls_is_told_what_to_set(guarded):
    with pytest.raises(Unavailable, match="set LOCKD_CA_FILE"):
        guarded.server.client(retry=0).status()


def test_a_runner_touches_only_runs_of_its_own_label(guarded, name):
    run = guarded.runner.acquire(name, guid="g")
    other = guarded.other
    calls = (other.acquire, other.heartbeat, other.complete, other.fail)
    for call in (
        *calls,
        lambda name, guid: other.acquire(name, guid=guid, attempt=2),
        lambda name, guid: other.work(name, guid=guid).report(errors=1),
    ):
        with pytest.raises(NotPermitted, match="started with the key runner"):
            call(name, guid="g")
    table, work = guarded.runner.work(name, guid="g").table("T"), other.work(name, guid="g")
    for action in (work.start_step, work.end_step, work.table, other.release_tables):
        with pytest.raises(NotPermitted):
            action(table)
    ended = guarded.admin.force_release(name, run_id=run.id, reason="r").run
    assert (ended.key_label, ended.description) == (
        "runner",
        f"Failed. Force-released by {run.user}@{run.host} [key admin]: r",
    )


def test_keys_come_and_go_without_a_restart(guarded, lockd, shell, tmp_path, name):
    lockd_keys = partial(lockd, "keys", env={"LOCKD_KEYS": str(guarded.file)})
    secret = lockd_keys("add", "cron", "--role", "runner").stdout.strip()
    (tmp_path / "key").write_text(f"\ufeff{secret}\r\n")
    lockctl = shell("lockctl", LOCKD_ADDR=guarded.server.address, LOCKD_CA_FILE=guarded.ca_file)
    lockctl("run", name, "--", "true", exits=77)
    lockctl("run", name, "--", "true", env={"LOCKD_API_KEY_FILE": "key"})
    assert "cron" in lockd_keys("list").stdout

    stored, client = guarded.file.read_text(), guarded.server.client(api_key=secret, ca_file=guarded.ca_file)
    guarded.file.write_text(stored + "oops\n")
    until(lambda: client.check(name) and "is not a key" in guarded.server.log())
    guarded.file.write_text(stored)
    lockd_keys("remove", "cron")
    guarded.cron = client
    until(lambda: not by_session(guarded, "Status", "cron", {}))
    assert secret not in stored + guarded.server.log()
    assert guarded.file.stat().st_mode & 0o777 == 0o600


def test_an_unverified_or_plain_connection_gets_nowhere(guarded):
    for tls in (True, False):
        with pytest.raises(Unavailable, match="CERTIFICATE" if tls else None):
            Client(guarded.server.address, api_key=guarded.secrets["admin"], tls=tls, retry=3).status()


def test_a_malformed_request_does_not_put_its_key_in_the_log(start_server):
    server = start_server()
    with socket.create_connection(("127.0.0.1", int(server.url.rpartition(":")[2]))) as raw:
        raw.sendall(b"GET / HTTP/1.1\r\nAuthorization: Bearer lockd_secret\x01\r\n\r\n")
        assert b" 400 " in raw.recv(1000)
    assert server.terminate() == 0
    assert "lockd_secret" not in server.log()


@pytest.mark.parametrize("port", ["--grpc", "--http"])
@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ([], "--keys"),
        (["--insecure-no-tls"], "--keys"),
        (["--insecure-no-keys"], "--tls-cert"),
        (["--keys", "k"], "--tls-cert"),
    ],
)
def test_beyond_loopback_needs_keys_and_tls(lockd, port, options, complaint):
    env = {"LOCKD_GRPC": "127.0.0.1:0", "LOCKD_DB": "a.db"}
    assert complaint in lockd("serve", port, "0.0.0.0:0", *options, exits=1, env=env).stderr
