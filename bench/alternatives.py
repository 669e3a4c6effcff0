"""What a data team would pick instead: Prefect's concurrency limits, or a status table kept by hand."""

import json
import os
import subprocess
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import psycopg

from bench.generator import Load
from bench.tools import postgres, scratch
from tests.harness.http import fetch
from tests.harness.waiting import free_port, until

_ROOT = Path(__file__).parents[1]
PREFECT = _ROOT / ".venv-prefect/bin/prefect"
# With many clients, one of its cycles takes seconds.
PREFECT_SECONDS = 20
_NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
    "PREFECT_SERVER_UI_ENABLED": "false",
    "OTEL_SDK_DISABLED": "true",
}
_STATUS_TABLE = """
    CREATE TABLE job_status (
        id bigserial PRIMARY KEY, job text, status char, started_at timestamptz, ended_at timestamptz
    );
    CREATE INDEX ON job_status (job) WHERE status = 'R'
"""
_CHECK = "SELECT 1 FROM job_status WHERE job = %s AND status = 'R'"
_START = "INSERT INTO job_status (job, status, started_at) VALUES (%s, 'R', now()) RETURNING id"
_END = "UPDATE job_status SET status = 'C', ended_at = now() WHERE id = %s"


@contextmanager
def prefect_server():
    """Yield a function that measures it with so many clients. It has its default store, which is SQLite."""
    port = free_port()
    url = f"http://127.0.0.1:{port}/api"

    def is_up():
        assert server.poll() is None, "Prefect's server did not start"
        with suppress(ConnectionError):
            return fetch(f"{url}/health").status == 200

    def measure(clients):
        arguments = json.dumps([server.pid, clients, PREFECT_SECONDS])
        command = [PREFECT.with_name("python"), "-m", "bench.prefect_limits", arguments]
        return Load(*json.loads(subprocess.check_output(command, cwd=_ROOT, env=env)))

    with scratch() as home:
        # Nothing else is inherited, so that no proxy and no account of the user's is used.
        env = {"PATH": os.environ["PATH"], "HOME": str(home), "PREFECT_API_URL": url, **_NO_TELEMETRY}
        command = [PREFECT, "server", "start", "--host", "127.0.0.1", "--port", str(port)]
        with subprocess.Popen(command, cwd=home, env=env, stdout=subprocess.DEVNULL) as server:
            try:
                until(is_up, 180)
                yield measure
            finally:
                server.kill()


@contextmanager
def status_table():
    with postgres() as database:
        database.execute(_STATUS_TABLE)
        yield database.url("postgres"), [database.pid]


def status_table_holder(url):
    """Two jobs can both pass its check, and one that dies leaves its row running for ever."""

    @cache
    def connection_of(_name):
        return psycopg.connect(url, autocommit=True)

    @contextmanager
    def hold(name):
        execute = connection_of(name).execute
        assert not execute(_CHECK, [name]).fetchone()
        row_id = execute(_START, [name]).fetchone()
        yield
        execute(_END, row_id)

    return hold
