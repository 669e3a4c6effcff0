import os
import re
import subprocess
import sys
from pathlib import Path

from sqlalchemy import NullPool, create_engine, text

from lockd.rules import bounds
from lockd.store.database import parse_url
from lockd_client import Client
from tests.harness.forked import ForkedLockd
from tests.harness.waiting import free_port, until

BIN = Path(sys.executable).parent


def environment(**extra):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("LOCKD_")}
    return {**inherited, "LOCKD_HTTP": "127.0.0.1:0", "PATH": f"{BIN}:{os.environ['PATH']}", **extra}


def with_bounds(folder, **values):
    """Return the variables for a server with other bounds, so that a stall cannot make a timer run out."""
    assert values.keys() <= vars(bounds).keys()
    (folder / "sitecustomize.py").write_text(
        f"from lockd.rules import bounds\nvars(bounds).update({values})\n"
    )
    return {"PYTHONPATH": str(folder)}


def sql(url, statement, **values):
    with create_engine(parse_url(url), poolclass=NullPool).begin() as connection:
        result = connection.execute(text(statement), values)
        return result.all() if result.returns_rows else None


class Server:
    """A `lockd serve` process that keeps its ports over restarts."""

    programs = BIN

    def __init__(self, folder, db, *options, env=None):
        self.db = db
        self.options = list(options)
        self.env = env or {}
        self.log_file = folder / f"lockd-{id(self)}.log"
        self.address = f"127.0.0.1:{free_port()}"
        self.url = f"http://127.0.0.1:{free_port()}"

    def launch(self):
        ports = ["--grpc", self.address, "--http", self.url.partition("://")[2]]
        self.process = self._spawn(["serve", "--db", self.db, *ports, *self.options])
        return self

    def _spawn(self, arguments):
        with self.log_file.open("w") as log:
            return subprocess.Popen(
                [self.programs / "lockd", *arguments], stdout=log, stderr=log, env=environment(**self.env)
            )

    def await_ready(self):
        def listening():
            assert self.process.poll() is None, self.log()
            return re.search(r"(?s)listening on (\S+),.*? are at (\S+)\n", self.log())

        self.address, self.url = until(listening).groups()
        return self

    def start(self):
        return self.launch().await_ready()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def terminate(self):
        self.process.terminate()
        return self.process.wait(30)

    def log(self):
        return self.log_file.read_text()

    def client(self, **options):
        return Client(self.address, **options)

    def sql(self, statement, **values):
        return sql(self.db, statement, **values)


class ForkedServer(Server):
    """One that starts in a fifth of the time, for tests that are not about how it starts or its memory."""

    def _spawn(self, arguments):
        # Its variables may be meant for the interpreter.
        if self.env:
            return super()._spawn(arguments)
        return ForkedLockd(arguments, environment(), self.log_file, self.log_file)
