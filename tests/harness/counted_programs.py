"""A real server and a real client that count their work, and answer a line of input with their totals.

Their clocks stand still, so no timer ever falls due, and a slow machine does the same work as a fast one.
"""

import ast
import asyncio
import itertools
import json
import socket
import sys
import threading
import time
from collections import Counter
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SOURCES = (ROOT / "lockd", ROOT / "clients/python")
# These hand work from one thread to another, and their branches depend on which thread wakes first.
RACING = (ROOT / "lockd/engine/write_loop.py", ROOT / "lockd/log.py")

statements_by_thread = Counter()


@cache
def statements_by_line(filename):
    """For each line of one of lockd's own files, return where the statement that it is part of begins."""
    path = Path(filename).resolve()
    if path.suffix != ".py" or path in RACING or not any(map(path.is_relative_to, SOURCES)):
        return None
    # The walk comes to a statement before those inside it.
    return {
        line: node.lineno
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.stmt)
        for line in range(node.lineno, node.end_lineno + 1)
    }


def count_statements(frame, _kind, _argument):
    """Lines or calls would not do: each version of Python, and of a library, has its own number of them."""
    if not (statements := statements_by_line(frame.f_code.co_filename)):
        return None
    current = statements.get(frame.f_lineno)

    def follow(frame, kind, _argument):
        nonlocal current
        if kind == "line" and (statement := statements.get(frame.f_lineno)) != current:
            current = statement
            statements_by_thread[threading.get_ident()] += 1
        return follow

    return follow


def stop_clocks():
    time.monotonic, time.clock_gettime = cache(time.monotonic), cache(time.clock_gettime)
    # The client paces itself by what its work has cost, which a coarse clock can give as nothing.
    time.thread_time = itertools.count(step=0.001).__next__


def server():
    """Run `lockd` with the rest of the command line."""
    import uvloop
    from sqlalchemy import Engine, event

    from lockd.__main__ import main

    # Its timers go by a clock of its own, which cannot be stopped.
    uvloop.run = asyncio.run
    sql, rows_by_connection = [], {}

    @event.listens_for(Engine, "connect")
    def count_sql(driver, _record):
        def note(statement):
            sql.append(statement)
            rows_by_connection[driver] = driver.total_changes

        driver.set_trace_callback(note)

    def report():
        for _ in sys.stdin:
            totals = {
                "Python statements in the server": statements_by_thread.total(),
                "SQL statements": len(sql),
                "rows written": sum(rows_by_connection.values()),
            }
            print(json.dumps(totals), flush=True)

    threading.Thread(target=report, daemon=True).start()
    threading.settrace(count_statements)
    sys.settrace(count_statements)
    main()


def client():
    """Go through one empty lease block for each line. Only the calling thread is counted."""
    from lockd_client import Client

    # The server looks for secrets in what it is told, at a cost that depends on the text.
    socket.gethostname = lambda: "agent1"
    lockd = Client(sys.argv[1], retry=120)
    sys.settrace(count_statements)
    for _ in sys.stdin:
        with lockd.lease("dw/orders", ttl=60, wait=60):
            pass
        print(json.dumps({"Python statements in the client": statements_by_thread.total()}), flush=True)


if __name__ == "__main__":
    stop_clocks()
    {"server": server, "client": client}[sys.argv.pop(1)]()
