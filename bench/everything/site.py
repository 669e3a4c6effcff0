"""A server and a folder with so many items of each kind, and the things that one call uses up."""

import itertools
import subprocess
from contextlib import ExitStack, contextmanager

from bench import inputs
from bench.bystander import at_once
from bench.tools import LOCKD, lockd
from lockd.api import keys
from lockd_client import AsyncClient
from tests.harness.async_client import Blocking
from tests.harness.history import JOBS, fill
from tests.harness.server import environment
from tests.harness.shell import finish

_RUNS_PER_ITEM = 5
_REJECTS_PER_ITEM = 50
# lockctl.sh waits for no more at once.
_MOST_NAMES = 200
# Only the runs of status.csv are as old as this.
OLD_SECONDS = 365 * 86400


def _terms_of(job):
    """Half of the jobs are observed, and one in ten of those overlaps another."""
    is_observed = job < JOBS / 2
    written = job - 1 if is_observed and job % 10 == 1 else job
    return {"observe": is_observed, "writes": [f"table/t{written}"], "reads": ["table/calendar"]}


@contextmanager
def open_site(folder, url, size, warehouse):
    with lockd(fill(url, max(JOBS, size * _RUNS_PER_ITEM), _terms_of)) as server:
        site = Site(server, folder, size, warehouse)
        site.write_files()
        site.fill()
        yield site


class Site:
    """Every run that it starts has the GUID g. Each use of a property prepares something new."""

    def __init__(self, server, folder, size, warehouse):
        self.server, self.folder, self.size, self.warehouse = server, folder, size, warehouse
        # It undoes a sample's changes, so that the next finds the site as large as it was.
        self.tidying = ExitStack()
        self.jobs_file = inputs.jobs_file(size)
        self.names = [f"done/{number}" for number in range(min(size // 10 + 1, _MOST_NAMES))]
        self._numbers = itertools.count()
        self._client = server.client()
        self._async_client = Blocking(AsyncClient(server.address))

    def client(self):
        return self._client

    def async_client(self):
        return self._async_client

    def write_files(self):
        (self.folder / "jobs.toml").write_text(self.jobs_file)
        (self.folder / "crontab").write_text(inputs.crontab(self.size))
        inputs.write_status_table(self.folder / "status.csv", self.size)
        inputs.write_rejects(self.folder / "rejects.csv", self.size * _REJECTS_PER_ITEM)
        for number in range(self.size // 10 + 1):
            keys.add(self.folder / "keys.jsonl", f"agent{number}", "runner", ["dw/"])

    def fill(self):
        def each(method, fields_of):
            at_once([self.server], method, [fields_of(number) for number in range(self.size)])

        self._client.apply_jobs(self.jobs_file)
        each("Acquire", lambda n: {"name": f"live/{n}", "guid": "g", "reads": ["table/calendar"]})
        each("Pause", lambda n: {"name": f"paused/{n}", "reason": "r"})
        each("MarkOnce", lambda n: {"name": "daily", "once": f"key{n}", "reason": "r"})
        own = {"name": "long", "guid": "g"}
        self.long_run = self._client.acquire(**own).id
        each("Report", lambda n: {**own, "step": f"s{n}", "rows": 1})
        each("AllocateTable", lambda n: {**own, "target": f"T{n}"})
        self._client.complete(**own)
        for method in ("Acquire", "Complete"):
            at_once([self.server], method, [{"name": name, "guid": "g"} for name in self.names])

    def start(self, *command):
        env = environment(LOCKD_ADDR=self.server.address, LOCKD_URL=self.server.url)
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, cwd=self.folder, env=env, text=True, **pipes)

    def run(self, *command):
        finish(self.start(*command))

    @property
    def new(self):
        return f"new{next(self._numbers)}"

    @property
    def to_hold(self):
        name = self.new
        self.tidying.callback(self._client.fail, name, guid="g")
        return name

    @property
    def held_run(self):
        return self._client.acquire(self.to_hold, guid="g")

    @property
    def held(self):
        return self.held_run.name

    @property
    def in_step(self):
        """A name whose run has begun the step s."""
        name = self.held
        self._client.work(name, guid="g").start_step("s")
        return name

    @property
    def to_pause(self):
        name = self.new
        self.tidying.callback(self._client.resume, name)
        return name

    @property
    def prefix_to_pause(self):
        self.tidying.callback(self._client.resume, "live/", prefix=True)
        return "live/"

    @property
    def paused(self):
        name = self.to_pause
        self._client.pause(name, reason="r")
        return name

    @property
    def to_set(self):
        name = self.new
        self.tidying.callback(self._client.delete_job, name)
        return name

    @property
    def job(self):
        name = self.new
        self._client.set_job(name, limit=2)
        return name

    @property
    def marked(self):
        """A once key of the job daily."""
        key = self.new
        self._client.mark_once("daily", key, reason="r")
        return key

    @property
    def table(self):
        return self._client.table("T", scope="s")

    @property
    def feed(self):
        name = self.new
        self.server.sql("INSERT INTO lockd_feeds (key, cursor, beat) VALUES (:name, 0, 0)", name=name)
        return name

    @property
    def to_import(self):
        """A prefix under which the runs of status.csv are new."""
        self.tidying.callback(self._client.archive, older_than=OLD_SECONDS, to=self.folder / self.new)
        return f"{self.new}/"

    def import_old_runs(self):
        options = ("--db", self.server.db, "--timezone", "UTC", "--name-prefix", self.to_import)
        self.run(LOCKD, "import", "--from", "status.csv", *options)
        return [run_id for (run_id,) in self.server.sql("SELECT id FROM lockd_runs WHERE imported")]

    @property
    def archive(self):
        """A file to make, while there are old runs to put in it."""
        assert len(self.import_old_runs()) == self.size
        return self.folder / self.new

    @property
    def key(self):
        label = self.new
        keys.add(self.folder / "keys.jsonl", label, "reader", [])
        return label

    @property
    def stopped_db(self):
        self.server.terminate()
        self.tidying.callback(self.server.start)
        return self.server.db
