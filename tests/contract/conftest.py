import pytest

from tests.conftest import BACKENDS


@pytest.fixture(params=BACKENDS)
def server(request, shared_server):
    return shared_server(request.param)
