import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from lockd.api.methods import METHODS
from lockd_proto import lockd_pb2
from lockd_shared import wire
from tests.harness.waiting import until


@pytest.fixture
def channel(server):
    with grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)]) as opened:
        yield opened


def test_health_and_reflection(channel):
    health, request = health_pb2_grpc.HealthStub(channel), health_pb2.HealthCheckRequest(service=wire.SERVICE)
    # It is brought up to date at each tick, so a server that has just started is not serving yet.
    until(lambda: health.Check(request).status == health_pb2.HealthCheckResponse.SERVING)
    reflected = ProtoReflectionDescriptorDatabase(channel)
    assert wire.SERVICE in reflected.get_services()
    assert reflected.FindFileContainingSymbol(wire.SERVICE).package == "lockd.v1"


def test_plain_unary_calls_serve_other_languages(channel, name):
    acquire = channel.unary_unary(
        f"/{wire.SERVICE}/Acquire",
        lockd_pb2.AcquireRequest.SerializeToString,
        lockd_pb2.AcquireResponse.FromString,
    )
    assert acquire(lockd_pb2.AcquireRequest(request_id=name, name=name, guid="g")).answer == "granted"
    with pytest.raises(grpc.RpcError) as error:
        acquire(lockd_pb2.AcquireRequest(name=name, guid="g"))
    assert (error.value.code(), error.value.details()) == (
        grpc.StatusCode.INVALID_ARGUMENT,
        "the request_id is empty",
    )


def test_every_rpc_has_a_method():
    assert METHODS.keys() == wire.REQUESTS.keys()


def test_a_second_server_on_the_port_or_the_file_refuses_to_start(lockd, server, tmp_path):
    assert "another lockd" in lockd("serve", "--db", "other.db", "--grpc", server.address, exits=1).stderr
    (tmp_path / "link.db").symlink_to(server.db.removeprefix("sqlite:///"))
    assert "another lockd" in lockd("serve", "--db", "link.db", "--grpc", "127.0.0.1:0", exits=1).stderr


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--grpc", "0.0.0.0:0"], "beyond loopback"),
        (["--grpc", "7420"], "HOST:PORT"),
        (["--db", "sqlite://"], "needs a SQLite file"),
        (["--db", "mysql://127.0.0.1/x"], "SQLite or PostgreSQL"),
    ],
)
def test_a_bad_start_says_why(lockd, options, complaint):
    said = lockd("serve", *options, exits=1, env={"LOCKD_GRPC": "127.0.0.1:0", "LOCKD_DB": "a.db"}).stderr
    assert complaint in said
    assert "hunter2" not in said
    assert "Traceback" not in said


def test_the_default_file_is_in_the_state_directory(shell, tmp_path):
    lockd = shell("lockd", XDG_STATE_HOME=str(tmp_path / "state")).start("serve", "--grpc", "127.0.0.1:0")
    assert f"{tmp_path}/state/lockd/lockd.db" in lockd.stderr.readline()
    until((tmp_path / "state/lockd/lockd.db").exists)


def test_a_database_that_cannot_hold_every_name_is_refused(postgres, lockd):
    latin = postgres.new_database("LATIN1")
    said = lockd("serve", "--db", latin, "--grpc", "127.0.0.1:0", exits=1).stderr
    assert "its encoding is LATIN1" in said


def test_an_old_fashioned_postgresql_serves_as_database_and_warehouse(postgres, start_server):
    state, warehouse = (postgres.new_database("SQL_ASCII", DateStyle="SQL, DMY") for _ in range(2))
    client = start_server(state, "--status-db", warehouse).client()
    run = client.acquire("dw/서울", guid="g")
    assert [each.started_at for each in client.history("dw/서울")] == [run.started_at]
    until(lambda: [feed.unread for feed in client.feeds()] == [0])
    mirrored = postgres.execute("SELECT job_name FROM wc_system_status_d", warehouse.rpartition("/")[2])
    assert mirrored == [("dw/서울".encode(),)]
