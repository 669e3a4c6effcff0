"""A job's steps, reports and tables wait for lockd inside a run, for longer than a call usually tries."""

import shlex
import signal

import pytest

from tests.harness.runs import last_run
from tests.harness.shell import finish
from tests.harness.waiting import until
from tests.lockctl.test_contract import script_under

pytestmark = pytest.mark.slow

AWAIT_OUTAGE = "touch began.$LOCKD_NAME; until [ -e outage ]; do sleep 0.05; done"
WAITS = "waits here until it is back"


def start_jobs(cli, server, scripts):
    """Return the jobs, once each has begun, lost lockd and said that it waits."""
    jobs = {name: cli.start("run", name, "--", "sh", "-c", script) for name, script in scripts.items()}
    until(lambda: all((cli.folder / f"began.{name}").exists() for name in scripts))
    server.kill()
    (cli.folder / "outage").touch()
    for job in jobs.values():
        assert any(WAITS in line for line in job.stderr)
    return jobs


@pytest.mark.parametrize("client_kind", ["lockctl", "lockctl.sh"])
def test_reports_and_tables_outlast_an_outage(shell, start_server, client_kind):
    server = start_server()
    program = ["lockctl"] if client_kind == "lockctl" else script_under("dash")
    cli = shell(*program, LOCKD_ADDR=server.address, LOCKD_URL=server.url)
    calls = {"report": "report --rows 5", "table": "table T --session 7", "begin": "step-begin load"}
    again = shlex.join(map(str, program))
    jobs = start_jobs(cli, server, {name: f"{AWAIT_OUTAGE}; {again} {call}" for name, call in calls.items()})
    # A call that is outside any run gives up meanwhile.
    cli("report", "--name=report", "--guid=g", "--rows=1", exits=69)
    client = server.start().client()
    assert [finish(job).stdout for job in jobs.values()] == ["", "I$_7_T\n", ""]
    assert last_run(client, "report").rows == 5


def test_a_step_outlasts_an_outage_at_either_end_unless_it_is_signalled(shell, start_server):
    server = start_server()
    lockctl = shell("lockctl", LOCKD_ADDR=server.address)
    scripts = {
        "start": f"{AWAIT_OUTAGE}; lockctl step load -- true",
        "end": f"lockctl step load -- sh -c '{AWAIT_OUTAGE}'",
        "stopped": f"{AWAIT_OUTAGE}; exec lockctl step load -- touch ran",
    }
    jobs = start_jobs(lockctl, server, scripts)
    jobs["stopped"].send_signal(signal.SIGTERM)
    lockctl("status", exits=69)
    client = server.start().client()
    finish(jobs.pop("stopped"), 143)
    assert not (lockctl.folder / "ran").exists()
    for name, job in jobs.items():
        finish(job)
        assert [step.status for step in client.run(last_run(client, name).id).steps] == ["C"]


def test_a_signal_that_ends_nothing_is_kept_for_a_step_that_waits_to_start(shell, start_server):
    server = start_server()
    lockctl = shell("lockctl", LOCKD_ADDR=server.address)
    script = f"{AWAIT_OUTAGE}; exec lockctl step load -- sleep 600"
    [job] = start_jobs(lockctl, server, {"a": script}).values()
    job.send_signal(signal.SIGUSR1)
    client = server.start().client()
    finish(job, 128 + signal.SIGUSR1)
    assert [step.exit_code for step in client.run(last_run(client, "a").id).steps] == [128 + signal.SIGUSR1]
