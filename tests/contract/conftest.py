import pytest

from lockd_client import AsyncClient
from tests.conftest import BACKENDS
from tests.harness.async_client import Blocking


def pytest_generate_tests(metafunc):
    """Both databases, and on one of them both clients."""
    if "server" in metafunc.fixturenames:
        uses_client = "client" in metafunc.fixturenames
        metafunc.parametrize("setting", [*BACKENDS, "asyncio"] if uses_client else BACKENDS)


@pytest.fixture
def server(setting, shared_server):
    return shared_server("sqlite" if setting == "asyncio" else setting)


@pytest.fixture
def client(setting, server):
    return Blocking(AsyncClient(server.address)) if setting == "asyncio" else server.client()
