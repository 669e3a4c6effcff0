"""Released clients work with today's server, also while it is being upgraded."""

from pathlib import Path

import pytest

from lockd.api import keys
from tests.harness.http import fetch
from tests.harness.runs import last_run
from tests.harness.shell import finish
from tests.harness.waiting import until
from tests.upgrade.release import upgrade

pytestmark = pytest.mark.slow
SCRIPT = Path(__file__).parents[2] / "clients/shell/lockctl.sh"
UNTIL_GO = "touch started; until [ -e go ]; do sleep 0.02; done"
BLOCK = """
import os, sys, lockd_client
with lockd_client.Client().lease("a", wait=120):
    os.system(sys.argv[1])
"""


def addresses(server):
    return {"LOCKD_ADDR": server.address, "LOCKD_URL": server.url}


def command_of(release, program):
    return [release.lockctl] if program == "lockctl" else ["sh", release.script]


@pytest.fixture(params=["lockctl", "lockctl.sh"])
def program_of(request):
    return lambda release: command_of(release, request.param)


@pytest.mark.parametrize(
    ("version", "program"), [("0.1.0", "lockctl"), ("0.2.0", "lockctl"), ("0.2.0", "lockctl.sh")]
)
def test_a_released_job_runs_across_the_upgrade(
    releases, version, program, db, start_server, shell, tmp_path
):
    """Not the script of 0.1.0, whose --wait sends a field twice and is refused."""
    released = releases[version]
    server = start_server(db, env=released.server_env)
    lockctl, client = shell(*command_of(released, program), **addresses(server)), server.client()
    job = lockctl.start("run", "a", "--ttl", "60", "--", "sh", "-c", UNTIL_GO)
    until((tmp_path / "started").exists)
    waiter = lockctl.start("run", "a", "--wait", "2m", "--", "true")
    until(lambda: client.status().waiters)
    upgrade(server)
    lockctl("run", "a", "--", "true", exits=75)
    (tmp_path / "go").touch()
    for each in (job, waiter):
        finish(each)
    assert [(run.id, run.status) for run in client.history("a")] == [(2, "C"), (3, "A"), (1, "C")]


def test_a_released_python_block_runs_across_the_upgrade(released, db, start_server, shell, tmp_path):
    server = start_server(db, env=released.server_env)
    block, client = shell(released.python, "-c", BLOCK, **addresses(server)), server.client()
    job = block.start(UNTIL_GO)
    until((tmp_path / "started").exists)
    waiter = block.start("true")
    until(lambda: client.status().waiters)
    upgrade(server)
    (tmp_path / "go").touch()
    for each in (job, waiter):
        finish(each)
    assert [(run.id, run.status) for run in client.history("a")] == [(2, "C"), (1, "C")]


def test_a_released_step_ends_across_the_upgrade(released, start_server, shell, tmp_path):
    server = start_server(env=released.server_env)
    lockctl = shell(released.lockctl, **addresses(server))
    lockctl("acquire", "a", "--guid", "g")
    step = lockctl.start("step", "load", "--name", "a", "--guid", "g", "--", "sh", "-c", UNTIL_GO)
    until((tmp_path / "started").exists)
    upgrade(server)
    (tmp_path / "go").touch()
    finish(step)
    lockctl("complete", "a", "--guid", "g")
    detail = server.client().run(1)
    assert (detail.run.status, [step.status for step in detail.steps]) == ("C", ["C"])


def test_the_released_python_client_stores_every_kind_of_record(
    releases, start_server, shell, webhook, absent_warehouse
):
    server = start_server(
        None, "--alert", f"sales={webhook.url}", "--warehouse", f"covered/={absent_warehouse}"
    )
    python = shell(releases["0.2.0"].python, **addresses(server))
    for script in ("records_of_0_1.py", "records_of_0_2.py"):
        python(Path(__file__).with_name(script))


def test_the_released_clients_meet_a_settling_run(
    released, program_of, start_server, shell, absent_warehouse
):
    server = start_server(None, "--warehouse", f"dw/={absent_warehouse}")
    lockctl = shell(*program_of(released), **addresses(server))
    lockctl("acquire", "dw/a", "--guid", "first")
    lockctl("fail", "dw/a", "--guid", "first")
    assert "settling" in lockctl("status").stdout.lower()
    assert "waiting for" in lockctl("acquire", "dw/a", "--guid", "g", exits=75).stderr
    lockctl("force-release", "dw/a", "--run", 1, "--reason", "looked", "--now")
    token = lockctl("acquire", "dw/a", "--guid", "g").stdout.strip()
    lockctl("report", "--name", "dw/a", "--guid", "g", "--rows", 5)
    lockctl("complete", "dw/a", "--guid", "g", "--token", token)
    assert last_run(server.client(), "dw/a").rows == 5
    lockctl("run", "dw/a", "--", "sh", "-c", "exit 3", exits=3)
    assert last_run(server.client(), "dw/a").outcome == "failed"


@pytest.mark.parametrize("deliverer", [["lockctl"], ["sh", SCRIPT]], ids=["lockctl", "lockctl.sh"])
@pytest.mark.parametrize(("exit_code", "status"), [(0, "C"), (3, "F")])
def test_an_ending_that_a_released_client_kept_is_delivered(
    releases, program_of, deliverer, exit_code, status, start_server, shell, outbox, tmp_path
):
    server = start_server(env=releases["0.2.0"].server_env)
    host = shell(*program_of(releases["0.2.0"]), **addresses(server))
    host.start("run", "a", "--once", "day", "--", "sh", "-c", f"{UNTIL_GO}; exit {exit_code}")
    until((tmp_path / "started").exists)
    server.terminate()
    (tmp_path / "go").touch()
    until(lambda: [*outbox.glob("*.Complete"), *outbox.glob("*.Fail")])
    # As in a reboot, so that the released client cannot deliver it.
    host.close()
    upgrade(server)
    shell(*deliverer, **addresses(server))("deliver")
    run = last_run(server.client(), "a")
    assert (run.status, run.exit_code) == (status, exit_code)
    assert server.client().succeeded("a", "day") == (status == "C")
    assert not [*outbox.glob("*.Complete"), *outbox.glob("*.Fail")]


def test_the_script_says_that_the_first_server_is_too_old_for_it(releases, start_server, shell):
    old = start_server(env=releases["0.1.0"].server_env)
    refused = shell("sh", SCRIPT, LOCKD_URL=old.url)("run", "a", "--", "echo", "ran", exits=69)
    assert refused.stdout == "" and "Upgrade the server first" in refused.stderr


def test_a_scraper_with_no_key_gets_every_series_that_it_got(released, start_server, tmp_path):
    keys.add(tmp_path / "keys.jsonl", "all", "admin", [])
    server = start_server(None, "--keys", tmp_path / "keys.jsonl", env=released.server_env)

    def series():
        lines = fetch(f"{server.url}/metrics").text.splitlines()
        return {line for line in lines if line.startswith("# TYPE")}

    before = series()
    upgrade(server)
    assert "# TYPE lockd_missed gauge" in before and before <= series()
