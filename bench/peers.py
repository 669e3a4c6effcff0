"""etcd and Redis, as servers to measure and as the calls of one cycle."""

import os
import platform
import subprocess
from contextlib import contextmanager
from types import SimpleNamespace

import grpc
import redis
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from bench.tools import scratch
from tests.harness.receivers import Redis
from tests.harness.waiting import free_port

_INT, _BYTES = descriptor_pb2.FieldDescriptorProto.TYPE_INT64, descriptor_pb2.FieldDescriptorProto.TYPE_BYTES
# Just the fields of etcd's API that a lock needs: each call's route, request and reply.
_ETCD_CALLS = {
    "grant": ("/etcdserverpb.Lease/LeaseGrant", {"ttl": (1, _INT)}, {"id": (2, _INT)}),
    "revoke": ("/etcdserverpb.Lease/LeaseRevoke", {"id": (1, _INT)}, {}),
    "lock": ("/v3lockpb.Lock/Lock", {"name": (1, _BYTES), "lease": (2, _INT)}, {"key": (2, _BYTES)}),
    "unlock": ("/v3lockpb.Lock/Unlock", {"key": (1, _BYTES)}, {}),
}
_RELEASE_IF_OURS = "if redis.call('get', KEYS[1]) == ARGV[1] then return redis.call('del', KEYS[1]) end"


@contextmanager
def etcd_server():
    address, peer = f"127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}"
    with scratch() as folder:
        command = ["etcd", "--data-dir", folder / "data", "--listen-client-urls", f"http://{address}"]
        command += ["--advertise-client-urls", f"http://{address}", "--listen-peer-urls", peer]
        command += ["--initial-advertise-peer-urls", peer, "--initial-cluster", f"default={peer}"]
        env = os.environ | ({"ETCD_UNSUPPORTED_ARCH": "arm64"} if platform.machine() == "aarch64" else {})
        with subprocess.Popen(command, env=env, stderr=subprocess.DEVNULL) as process:
            try:
                yield SimpleNamespace(address=address, process=process)
            finally:
                process.kill()


@contextmanager
def redis_server():
    server = Redis().start()
    try:
        yield SimpleNamespace(address=server.url, process=server.process)
    finally:
        server.kill()


def _message(fields):
    file = descriptor_pb2.FileDescriptorProto(name="m.proto", syntax="proto3")
    declared = file.message_type.add(name="M")
    for name, (number, kind) in fields.items():
        declared.field.add(name=name, number=number, type=kind)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("M"))


def etcd_client(address):
    channel = grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)])
    grpc.channel_ready_future(channel).result(30)

    def bind(route, request_fields, reply_fields):
        request = _message(request_fields)
        call = channel.unary_unary(route, request.SerializeToString, _message(reply_fields).FromString)
        return lambda **fields: call(request(**fields))

    return SimpleNamespace(**{name: bind(*call) for name, call in _ETCD_CALLS.items()})


def etcd_holder(address):
    etcd = etcd_client(address)

    @contextmanager
    def hold(name):
        lease = etcd.grant(ttl=60).id
        etcd.lock(name=name.encode(), lease=lease)
        yield
        etcd.revoke(id=lease)

    return hold


def etcd_holder_with_one_lease(address):
    etcd = etcd_client(address)
    lease = etcd.grant(ttl=600).id

    @contextmanager
    def hold(name):
        key = etcd.lock(name=name.encode(), lease=lease).key
        yield
        etcd.unlock(key=key)

    return hold


def redis_holder(url):
    client = redis.Redis.from_url(url)
    release = client.register_script(_RELEASE_IF_OURS)

    @contextmanager
    def hold(name):
        owner = os.urandom(16)
        assert client.set(name, owner, nx=True, ex=60)
        yield
        release([name], [owner])

    return hold
