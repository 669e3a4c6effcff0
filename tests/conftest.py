import os
import uuid

import pytest

from tests.harness import postgres as postgres_harness
from tests.harness.proxy import Proxy
from tests.harness.server import Server
from tests.harness.shell import Shell

BACKENDS = ["sqlite", "postgresql"]


def require(found, package):
    """Skip a test whose program is missing. CI installs them all, so there a skip is a failure."""
    if not found:
        give_up = pytest.fail if os.environ.get("LOCKD_TESTS_REQUIRE_ALL") else pytest.skip
        give_up(f"needs {package}: apt-get install {package}")
    return found


@pytest.fixture(scope="session")
def postgres():
    require(postgres_harness.find_programs(), "postgresql")
    server = postgres_harness.Postgres().create()
    yield server
    server.destroy()


@pytest.fixture(scope="session")
def new_database(request, tmp_path_factory):
    def create(backend):
        if backend == "postgresql":
            return request.getfixturevalue("postgres").new_database()
        return f"sqlite:///{tmp_path_factory.mktemp('db')}/lockd.db"

    return create


@pytest.fixture(params=BACKENDS)
def db(request, new_database):
    """An empty database of each kind."""
    return new_database(request.param)


@pytest.fixture(scope="session")
def shared_server(new_database, tmp_path_factory):
    servers = {}

    def get(backend):
        if backend not in servers:
            servers[backend] = Server(tmp_path_factory.mktemp("server"), new_database(backend)).start()
        return servers[backend]

    yield get
    for server in servers.values():
        server.kill()


@pytest.fixture
def server(shared_server):
    """A server that many tests share, each on names of its own."""
    return shared_server("sqlite")


@pytest.fixture
def start_server(tmp_path):
    """Start a server that the test may kill."""
    servers = []

    def start(db=None, *options, **settings):
        servers.append(Server(tmp_path, db or f"sqlite:///{tmp_path}/lockd.db", *options, **settings))
        return servers[-1].start()

    yield start
    for server in servers:
        server.kill()


@pytest.fixture
def client(server):
    return server.client()


@pytest.fixture
def name():
    return f"dw/{uuid.uuid4().hex[:8]}"


@pytest.fixture
def shell(tmp_path):
    shells = []

    def open_shell(*program, **env):
        shells.append(Shell(tmp_path, program, **env))
        return shells[-1]

    yield open_shell
    for each in shells:
        each.close()


@pytest.fixture
def lockctl(shell, server):
    return shell("lockctl", LOCKD_ADDR=server.address)


@pytest.fixture
def proxy(server):
    link = Proxy(server.address)
    yield link
    link.close()
