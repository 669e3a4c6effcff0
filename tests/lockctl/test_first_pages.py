"""What a newcomer tries first: the quickstart, and the demo that the README quotes."""

import os
import sys

import pytest

from tests.harness.docs import ROOT, recipe
from tests.harness.server import BIN
from tests.harness.shell import finish
from tests.harness.waiting import until

QUICKSTART = "docs/quickstart.md"


def test_the_quickstart(shell, start_server, tmp_path):
    server = start_server()
    client = server.client()
    # This `sleep` lasts until the test ends it.
    (tmp_path / "sleep").write_text("#!/bin/sh\nuntil [ -e over ]; do /bin/sleep 0.05; done\n")
    (tmp_path / "sleep").chmod(0o755)
    terminal = shell("sh", "-ec", LOCKD_ADDR=server.address, PATH=f"{tmp_path}:{BIN}:{os.environ['PATH']}")

    terminal.start(recipe(QUICKSTART, "sleep"))
    until(lambda: client.status().runs)
    assert terminal(recipe(QUICKSTART, "this never runs"), exits=75).stdout == ""
    queued = terminal.start(recipe(QUICKSTART, "my turn"))
    until(lambda: client.status().waiters)
    (tmp_path / "over").touch()
    assert finish(queued).stdout.endswith("my turn\n")
    _heading, *rows = terminal(recipe(QUICKSTART, "history")).stdout.splitlines()
    assert [row.split()[2] for row in rows] == ["C", "A", "C"]


@pytest.mark.slow
def test_the_readme_quotes_the_demo(shell):
    printed = iter(shell(sys.executable)(ROOT / "examples/demo.py").stdout.splitlines())
    # Each search goes on from the last match, so the order counts too.
    assert [line for line in recipe("README.md", "flock").splitlines() if line not in printed] == []
