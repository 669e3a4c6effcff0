"""The demo's second story: it runs the incremental load, and checks what that did."""

import json
import queue
import shlex
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import incremental_load
from scratch import scratch_folder, scratch_lockd

from lockd_client import FENCE_DDL, Client

INTRODUCTION = """\
PART 2. lockd also keeps the record of a load. examples/incremental_load.py stages two regions at once,
each in a work table of its own. A second start is refused, and rejected rows raise alerts."""
WAREHOUSE = f"""
    {FENCE_DDL};
    CREATE TABLE w_sales_f (id INTEGER, region TEXT, customer TEXT, amount INTEGER);
    CREATE TABLE src_sales AS SELECT * FROM w_sales_f;
    INSERT INTO w_sales_f VALUES (1, 'east', 'C1', 10), (2, 'east', 'C2', 20), (3, 'west', 'C3', 30);
    INSERT INTO src_sales VALUES (2, 'east', 'C2', 25), (4, 'west', 'C4', 40),
                                 (3, 'west', 'C3', -1), (5, 'east', NULL, 50);
"""
# 1 is kept, 2 is changed, 4 is new. The change to 3 and the new 5 are rejected.
EXPECTED = [(1, 10), (2, 25), (3, 30), (4, 40)]

alerts: "queue.Queue[dict[str, str]]" = queue.Queue()


class Webhook(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        alerts.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(200)
        self.end_headers()

    def log_message(self, format: str, *args: object) -> None:
        pass


@contextmanager
def alert_receiver() -> Iterator[str]:
    with HTTPServer(("127.0.0.1", 0), Webhook) as webhook:
        threading.Thread(target=webhook.serve_forever, daemon=True).start()
        try:
            yield f"json://127.0.0.1:{webhook.server_port}"
        finally:
            webhook.shutdown()


def lockctl(*arguments: str, exits: int = 0) -> None:
    print(f"\n$ lockctl {shlex.join(arguments)}")
    assert subprocess.run(["lockctl", *arguments], stderr=subprocess.STDOUT).returncode == exits


def look_while_both_sessions_stage() -> None:
    lockctl("tables")
    assert len({table.name for table in Client().tables()}) == 2
    lockctl("run", "dw/nightly", "--", "true", exits=75)


def play() -> None:
    print(INTRODUCTION)
    with scratch_folder() as folder, alert_receiver() as url, scratch_lockd(folder, "--alert", url):
        warehouse = f"{folder}/warehouse.db"
        with incremental_load.connect(warehouse) as db:
            db.executescript(WAREHOUSE)
        lockctl("job", "set", "dw/nightly", "--var", "HINT=NOT INDEXED")
        both_staging = threading.Barrier(2, look_while_both_sessions_stage, timeout=60)
        incremental_load.load(warehouse, both_staging.wait)
        lockctl("show", "1")
        for _ in incremental_load.CHECKS:
            alert = alerts.get(timeout=60)
            print(f"\nALERT {alert['title']}: {alert['message'].splitlines()[0]}")
        with incremental_load.connect(warehouse) as db:
            loaded = db.execute("SELECT id, amount FROM w_sales_f ORDER BY id").fetchall()
        assert loaded == EXPECTED, loaded
        print(f"\nw_sales_f holds {loaded}, as it should.")
