"""A real Airflow on PostgreSQL: scheduler, triggerer, DAG processor and API server."""

import json
import os
import shlex
import signal
import subprocess
import time
import urllib.error
import urllib.request
import uuid
from contextlib import suppress
from urllib.parse import quote

import psutil

from tests.harness.server import sql
from tests.harness.shell import Shell
from tests.harness.waiting import free_port, until

_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def patiently(condition, what=None, seconds=120):
    """Asking Airflow is costly."""
    return until(lambda: condition() or time.sleep(0.3), seconds, what)


def psql(loads, *statements):
    return [shlex.join(loads.cli(statement)) for statement in statements]


def outcomes(client, name):
    """Oldest first, once the name is free."""
    client.wait(name, timeout=90)
    return [run.outcome for run in client.history(name)][::-1]


class Airflow:
    def __init__(self, folder, programs, database, **env):
        self.folder, self.url, self.parts = folder, f"http://127.0.0.1:{free_port()}", {}
        self.database, self.programs = database, programs
        settings = {
            "DATABASE__SQL_ALCHEMY_CONN": database.replace("postgresql:", "postgresql+psycopg2:"),
            "CORE__EXECUTOR": "LocalExecutor",
            "CORE__PARALLELISM": 4,
            "CORE__LOAD_EXAMPLES": False,
            "CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS": True,
            "CORE__EXECUTION_API_SERVER_URL": f"{self.url}/execution/",
            "API__BASE_URL": self.url,
            "API__HOST": "127.0.0.1",
            "API__PORT": self.url.rpartition(":")[2],
            "API_AUTH__JWT_SECRET": uuid.uuid4().hex * 2,
            "DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": 3600,
            "SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": 0.3,
            "WORKERS__MIN_HEARTBEAT_INTERVAL": 1,
            # Otherwise a task fails whenever the API server stalls for five seconds.
            "WORKERS__EXECUTION_API_TIMEOUT": 60,
        }
        env |= {f"AIRFLOW__{name}": str(value) for name, value in settings.items()}
        # Otherwise a process that sets its title loses the mark by which it is ended.
        env["SPT_NOENV"] = "1"
        path = f"{programs}:{os.environ['PATH']}"
        self.shell = Shell(folder, (), AIRFLOW_HOME=str(folder), PATH=path, no_proxy="*", **env)
        (folder / "dags").mkdir()

    def start(self):
        for part in ("api-server", "scheduler", "triggerer", "dag-processor"):
            self.start_part(part)
        self._token = patiently(self._sign_in, "the API server", seconds=300)

    def start_part(self, part):
        # The log servers would listen beyond loopback.
        options = ["--skip-serve-logs"] if part in ("scheduler", "triggerer") else []
        with (self.folder / f"{part}.log").open("a") as log:
            self.parts[part] = self.shell.start(
                "airflow", part, *options, stdout=log, stderr=subprocess.STDOUT
            )

    def stop_part(self, part):
        self.parts[part].send_signal(signal.SIGTERM)
        self.parts[part].wait(60)

    def ask(self, method, path, body=None):
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(f"{self.url}/api/v2/{path}", data, headers, method=method)
        with _OPENER.open(request, timeout=60) as reply:
            return json.load(reply)

    def unpause(self, dag_id):
        self.ask("PATCH", f"dags/{dag_id}", {"is_paused": False})

    def trigger(self, dag_id, logical_date=None, **conf):
        self.unpause(dag_id)
        made = self.ask("POST", f"dags/{dag_id}/dagRuns", {"logical_date": logical_date, "conf": conf})
        return DagRun(self, dag_id, made["dag_run_id"])

    def runs(self, dag_id):
        found = self.ask("GET", f"dags/{dag_id}/dagRuns")["dag_runs"]
        return [DagRun(self, dag_id, each["dag_run_id"]) for each in found]

    def _sign_in(self):
        with suppress(OSError), _OPENER.open(f"{self.url}/auth/token", timeout=10) as reply:
            return json.load(reply)["access_token"]
        return None


class DagRun:
    def __init__(self, airflow, dag_id, run_id):
        self.airflow, self.dag_id, self.run_id = airflow, dag_id, run_id
        self.path = f"dags/{dag_id}/dagRuns/{quote(run_id)}"

    def task(self, task_id="load"):
        return self.airflow.ask("GET", f"{self.path}/taskInstances/{task_id}")

    def await_task(self, state, task_id="load", try_number=None):
        def is_there():
            task = self.task(task_id)
            return task["state"] == state and try_number in (None, task["try_number"])

        patiently(is_there, f"{task_id} to be {state}")

    def outcome(self):
        def finished():
            state = self.airflow.ask("GET", self.path)["state"]
            return state in ("success", "failed") and state

        return patiently(finished, f"{self.dag_id} to finish")

    def mark(self, state, task_id="load"):
        self.airflow.ask("PATCH", f"{self.path}/taskInstances/{task_id}", {"new_state": state})

    def time_out_task(self):
        """An `execution_timeout` is an alarm in the task's process."""
        self.process().send_signal(signal.SIGALRM)

    def time_out(self):
        sql(
            self.airflow.database,
            "UPDATE dag_run SET start_date = start_date - interval '1 day' WHERE run_id = :id",
            id=self.run_id,
        )

    def clear(self, task_id="load"):
        body = {"dry_run": False, "only_failed": False, "dag_run_id": self.run_id, "task_ids": [task_id]}
        self.airflow.ask("POST", f"dags/{self.dag_id}/clearTaskInstances", body)

    def clear_all(self):
        self.airflow.ask("POST", f"{self.path}/clear", {"dry_run": False})

    def process(self):
        return psutil.Process(self.task()["pid"])

    def log(self):
        files = (self.airflow.folder / f"logs/dag_id={self.dag_id}/run_id={self.run_id}").rglob("*.log")
        return "".join(file.read_text() for file in sorted(files))
