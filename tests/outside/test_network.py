import shutil
import socket
import ssl
import subprocess
import sys

import grpc
import pytest
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from lockd_client import Client, Unavailable
from lockd_proto import lockd_pb2
from tests.conftest import require
from tests.harness.docs import recipe

pytestmark = pytest.mark.slow

STUBS_OF_ANOTHER_VERSION = """
from google.protobuf import descriptor_pb2, descriptor_pool, timestamp_pb2
import lockd_client
file = descriptor_pb2.FileDescriptorProto.FromString(bytes.fromhex(input()))
del file.message_type[0].field[0]
descriptor_pool.Default().AddSerializedFile(file.SerializeToString())
import lockd_shared.wire
print(lockd_shared.wire.REQUESTS["Check"](name="a").name)
"""


@pytest.mark.parametrize(
    "key", ["ed25519", "ec -pkeyopt ec_paramgen_curve:secp521r1"], ids=["ed25519", "p521"]
)
def test_a_certificate_that_grpc_cannot_use_is_refused_at_the_start(shell, key):
    request = ("req", "-x509", "-nodes", "-subj", "/CN=lockd", "-out", "cert.pem", "-keyout", "key.pem")
    shell(require(shutil.which("openssl"), "openssl"))(*request, "-newkey", *key.split())
    options = ("--db", "a.db", "--grpc", "127.0.0.1:0", "--tls-cert", "cert.pem", "--tls-key", "key.pem")
    said = shell("lockd")("serve", *options, exits=1).stderr
    assert "gRPC cannot use this certificate" in said and "listening" not in said


@pytest.fixture
def strict_python(monkeypatch):
    """Verify as Python does since 3.13."""
    create = ssl.create_default_context

    def strict(**options):
        context = create(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict)


@pytest.mark.parametrize("is_plain", [False, True])
def test_the_recipe_for_certificates_passes_the_strict_checks(
    shell, start_server, tmp_path, strict_python, is_plain
):
    script = recipe("docs/security.md", "openssl req").replace("lockd.example.com", "localhost")
    shell("sh", "-ec")(script.replace("-addext keyUsage=critical,keyCertSign", "") if is_plain else script)
    server = start_server(None, "--tls-cert", tmp_path / "cert.pem", "--tls-key", tmp_path / "key.pem")
    address, authority = server.address.replace("127.0.0.1", "localhost"), str(tmp_path / "ca.pem")
    if is_plain:
        with pytest.raises(Unavailable, match=r"Python 3\.13 and newer"):
            Client(address, ca_file=authority, retry=3).check("a")
    else:
        assert Client(address, ca_file=authority, retry=60).check("a")


@pytest.mark.parametrize("accepts", [False, True], ids=["dead", "frozen"])
def test_a_names_silent_first_address_gives_way_to_the_next(start_server, monkeypatch, accepts):
    server = start_server()
    port, host, resolve = int(server.address.rpartition(":")[2]), f"lockd-{accepts}", socket.getaddrinfo

    def two_addresses(name, *arguments, **options):
        names = ["127.0.0.2", "127.0.0.1"] if name == host else [name]
        return [found for each in names for found in resolve(each, *arguments, **options)]

    monkeypatch.setattr(socket, "getaddrinfo", two_addresses)
    with socket.create_server(("127.0.0.2", port), backlog=100 * accepts), socket.socket() as filler:
        # With its queue full, a listener drops every SYN.
        filler.connect(("127.0.0.2", port))
        assert Client(f"{host}:{port}", tls=False, retry=60).check("free")


def test_stubs_of_any_version_can_be_imported_beside_the_client():
    command, serialized = [sys.executable, "-c", STUBS_OF_ANOTHER_VERSION], lockd_pb2.DESCRIPTOR.serialized_pb
    assert subprocess.check_output(command, input=serialized.hex(), text=True) == "a\n"


def test_reflection_finds_the_file_by_its_path_in_proto(server):
    with grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)]) as channel:
        found = ProtoReflectionDescriptorDatabase(channel).FindFileByName("lockd/v1/lockd.proto")
    assert found.package == "lockd.v1"
