"""The process that looks after an Airflow task, tried without Airflow."""

import sys

import psutil
import pytest

from tests.harness.runs import last_run
from tests.harness.shell import finish
from tests.harness.waiting import until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux")

TASK = """
import subprocess, sys
from lockd_client import Client
from lockd_client.supervisor.attached.supervised_step import SupervisedStep
from lockd_client.supervisor.attached.orders import StepEnd, StepOrders

run = Client().acquire(sys.argv[1], guid="g")
credentials = {"name": run.name, "guid": run.guid, "token": run.token}
step = SupervisedStep(StepOrders(Client().transport.endpoints, credentials, "load", True, []))
own = subprocess.Popen(["sh", "-c", "exit 3"], start_new_session=True)
waits_for_an_orphan = "pid=$(sleep 0.1 >&- & echo $!); while kill -0 $pid; do sleep 0.05; done"
subprocess.run(["sh", "-c", waits_for_an_orphan], start_new_session=True)
print(own.wait())
step.finish(StepEnd())
"""


def test_a_detached_program_is_seen_to_end_and_the_tasks_own_keep_their_exit_codes(shell, server, name):
    assert shell("python", LOCKD_ADDR=server.address)("-c", TASK, name).stdout == "3\n"
    client = server.client()
    run = client.run(last_run(client, name).id)
    # Airflow may yet fail the task, so its run is left for the keeper to end.
    assert (run.run.status, [step.status for step in run.steps]) == ("R", ["C"])


def test_a_suspended_task_is_killed_if_its_supervisor_is(shell, client, proxy, name):
    script = TASK.partition("own =")[0].replace('guid="g"', 'guid="g", ttl=3, on_expiry="settle"')
    script += "program = subprocess.Popen(['sleep', '600']); print(program.pid, flush=True); program.wait()"
    job = shell("python", LOCKD_ADDR=proxy.address).start("-c", script, name)
    program, task = psutil.Process(int(job.stdout.readline())), psutil.Process(job.pid)
    [supervisor] = set(task.children()) - {program}
    proxy.silent = True
    until(lambda: task.status() == program.status() == psutil.STATUS_STOPPED)
    supervisor.kill()
    finish(job, -9)
    client.wait(name, timeout=60)
    assert last_run(client, name).outcome == "expired"
