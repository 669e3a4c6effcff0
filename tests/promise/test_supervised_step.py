"""A step with a supervisor process, as an Airflow task has, that succeeds while its statement runs."""

import subprocess

import pytest

from tests.harness.runs import last_run
from tests.harness.waiting import until
from tests.promise.facts import OLD
from tests.promise.trial import several_looks

TASK = """
import psycopg, sys
from lockd_client import Client
from lockd_client.supervisor.attached.supervised_step import SupervisedStep
from lockd_client.supervisor.attached.orders import StepEnd, StepOrders

name, url, statement = sys.argv[1:]
run = Client().acquire(name, guid="g", ttl=4, on_expiry="hold")
credentials = {"name": run.name, "guid": run.guid, "token": run.token}
step = SupervisedStep(StepOrders(Client().transport.endpoints, credentials, "load", True, []))
connection = psycopg.connect(url, autocommit=True)
connection.pgconn.send_query(statement.encode())
input()
step.finish(StepEnd())
"""


@pytest.mark.slow
def test_a_statement_that_outlives_a_successful_task_raises_an_alert(shell, server, client, new_route, name):
    route = new_route("direct")
    python = shell("python", LOCKD_ADDR=server.address)
    task = python.start("-c", TASK, name, route.url, OLD, stdin=subprocess.PIPE)
    route.facts.await_statement()
    several_looks()
    print(file=task.stdin, flush=True)
    until(lambda: "leftovers" in [each.kind for each in client.run(last_run(client, name).id).events])
    assert last_run(client, name).open_steps
    route.facts.open_gate()
    until(lambda: not last_run(client, name).open_steps)
