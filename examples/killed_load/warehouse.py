"""A stand-in for a warehouse: SQLite behind a Unix socket. `python warehouse.py SOCKET DATABASE` serves it.

Like a real database, it runs a statement to its end even if the client is killed meanwhile.

A client sends its name and pid, and then statements. Each is a line of JSON, and is answered with its rows.
The statement SHOW SESSIONS lists the name, pid and current statement of every session.
"""

import json
import sqlite3
import sys
from contextlib import closing, suppress
from socketserver import StreamRequestHandler, ThreadingUnixStreamServer

LOCK_WAIT_SECONDS = 600

sessions: set["Session"] = set()


class Session(StreamRequestHandler):
    statement = ""

    def handle(self) -> None:
        self.name, self.pid = json.loads(self.rfile.readline())
        # It is listed before it can send a statement, so the probe cannot miss one that is on its way.
        sessions.add(self)
        try:
            # Only when it answers does it learn that the client has gone.
            with suppress(ConnectionError):
                self.answer([])
                self.run_statements()
        finally:
            sessions.remove(self)

    def run_statements(self) -> None:
        with closing(sqlite3.connect(sys.argv[2], timeout=LOCK_WAIT_SECONDS, isolation_level=None)) as db:
            for line in self.rfile:
                self.statement, parameters = json.loads(line)
                if self.statement == "SHOW SESSIONS":
                    rows = [(each.name, each.pid, each.statement) for each in sessions.copy()]
                else:
                    rows = db.execute(self.statement, parameters).fetchall()
                self.statement = ""
                self.answer(rows)

    def answer(self, rows: list[object]) -> None:
        self.wfile.write(json.dumps(rows).encode() + b"\n")


if __name__ == "__main__":
    with ThreadingUnixStreamServer(sys.argv[1], Session) as server:
        server.daemon_threads = True
        print("ready", flush=True)
        server.serve_forever()
