from types import SimpleNamespace

import pytest

from lockd.api import keys
from tests.harness.server import ForkedServer


@pytest.fixture(scope="package")
def guarded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guarded")
    file = folder / "keys.jsonl"
    secrets = {role: keys.add(file, role, role, []) for role in ("reader", "runner", "admin")}
    secrets["hr"] = keys.add(file, "hr", "admin", ["hr/"])
    server = ForkedServer(folder, f"sqlite:///{folder}/lockd.db", "--keys", file).start()
    cookies = {who: f"lockd_key={secret}" for who, secret in secrets.items()}
    client = server.client(api_key=secrets["admin"])
    yield SimpleNamespace(server=server, secrets=secrets, client=client, **cookies)
    server.kill()
