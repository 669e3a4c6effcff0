"""An insert-only incremental load of a fact table, guarded by lockd.

    lockctl job set dw/nightly --var HINT='NOT INDEXED'
    python examples/incremental_load.py warehouse.db

Each region is staged by its own session: new, changed and kept rows go into a work table. Then one
fenced transaction empties the target and fills it from there, with no UPDATE at all.
"""

import sqlite3
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from lockd_client import Client, Lease

REGIONS = ("east", "west")
CHECKS = {"amount is negative": "amount < 0", "customer is missing": "customer IS NULL"}
_BAD = " OR ".join(CHECKS.values())


def load(warehouse: str, while_staging: Callable[[], object] = lambda: None) -> None:
    client = Client()
    with client.lease("dw/nightly", write="table/w_sales_f", ttl=30, max_errors=10) as lease:
        with ThreadPoolExecutor() as pool:
            flows = list(pool.map(lambda region: stage(lease, warehouse, region, while_staging), REGIONS))
        check(lease, warehouse)
        publish(lease, warehouse, flows)
        client.release_tables(*flows)


def connect(warehouse: str) -> "closing[sqlite3.Connection]":
    return closing(sqlite3.connect(warehouse, timeout=30))


def stage(lease: Lease, warehouse: str, region: str, while_staging: Callable[[], object]) -> str:
    # Both sessions load the same target. With one shared I$ table, each would wipe the other's rows.
    flow = lease.table("W_SALES_F", session=909001 + REGIONS.index(region), dialect="sqlite")
    # The hint is SQL by design. Only an admin can set it.
    hint = lease.vars.get("HINT", "")
    with lease.step(f"stage {region}") as step, connect(warehouse) as db:
        db.execute(f"CREATE TABLE {flow} AS SELECT * FROM w_sales_f WHERE 0")
        while_staging()
        fresh = db.execute(
            f"INSERT INTO {flow} SELECT * FROM src_sales {hint} WHERE region = ? AND NOT ({_BAD})", [region]
        )
        kept = f"SELECT * FROM w_sales_f WHERE region = ? AND id NOT IN (SELECT id FROM {flow})"
        db.execute(f"INSERT INTO {flow} {kept}", [region])
        db.commit()
        step.report(rows=fresh.rowcount)
    return flow


def check(lease: Lease, warehouse: str) -> None:
    with connect(warehouse) as db, tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "rejects.txt")
        for complaint, condition in CHECKS.items():
            rejects = db.execute(f"SELECT * FROM src_sales WHERE {condition}")
            log.write_text("".join(f"{complaint}: {row}\n" for row in rejects), encoding="utf-8")
            lease.report(step=complaint, error_log=log)


def publish(lease: Lease, warehouse: str, flows: list[str]) -> None:
    with lease.step("publish") as step, connect(warehouse) as db:
        lease.fence(db)
        db.execute("DELETE FROM w_sales_f")
        inserted = sum(db.execute(f"INSERT INTO w_sales_f SELECT * FROM {flow}").rowcount for flow in flows)
        for flow in flows:
            db.execute(f"DROP TABLE {flow}")
        db.commit()
        step.report(inserted=inserted)


if __name__ == "__main__":
    load(sys.argv[1])
