from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import NullPool, create_engine, inspect

from lockd.store.database import parse_url
from lockd_client import InvalidInput, LeaseLost
from tests.harness.server import sql


def test_a_name_belongs_to_one_owner_for_good(db, start_server, shell):
    server = start_server(db)
    lockctl = shell("lockctl", LOCKD_ADDR=server.address)

    def table(scope, *more):
        return lockctl("table", "W_SALES_F", "--session", "909001", "--scope", scope, *more).stdout.strip()

    assert table("prod") == "I$_909001_W_SALES_F"
    assert table("prod", "--kind", "error", "--dialect", "BigQuery") == "e_909001_w_sales_f"
    lockctl("tables", "release", "i$_909001_w_sales_f\r")
    server.kill()
    server.start()
    other = table("test", "--dialect", "postgresql")
    assert other.startswith("i$_909001_w_sales_f_")
    assert (table("PROD\r"), table("test", "--dialect", "postgresql")) == ("I$_909001_W_SALES_F", other)
    assert "--scope" in lockctl("table", "T", "--session", "1", exits=2).stderr
    assert "single quotes" in lockctl("tables", "release", other, "I", exits=2).stderr
    assert len(lockctl.json("tables")["tables"]) == 3


def test_a_restarted_plan_gets_its_names_again_and_a_lost_one_gets_none(client, name):
    work = client.work(name, guid="g")
    client.acquire(name, guid="g")
    first = (work.table("T", session=1), work.tag(session=1))
    assert work.table("T") != work.table("T")
    client.fail(name, guid="g")
    with pytest.raises(LeaseLost):
        work.table("T", session=1)
    client.acquire(name, guid="g", attempt=2)
    assert (work.table("T", session=1), work.tag(session=1)) == first
    abandoned = work.table("T", session=2)
    client.acquire(name, guid="g", attempt=3)
    work.table("T", session=1)
    client.complete(name, guid="g", attempt=3)
    kept = {table.name: bool(table.keep_reason) for table in client.tables(orphans=True)}
    assert (kept[first[0]], kept[abandoned]) == (False, True)


@pytest.mark.parametrize(
    "bad", [{"dialect": "excel"}, {"kind": "x"}, {"prefix": "1;"}, {"max_length": 3}, {"prefix": "P" * 30}]
)
def test_a_request_that_cannot_be_met_says_why(client, bad):
    with pytest.raises(InvalidInput, match=r"dialect|kind|prefix|length"):
        client.table("T", **bad)


def test_real_tables_are_created_in_parallel_and_only_safe_orphans_are_dropped(
    db, new_database, start_server, shell
):
    dialect = "sqlite" if db.startswith("sqlite") else "postgresql"
    server, warehouse = start_server(db), new_database(dialect)
    client, lockctl = server.client(), shell("lockctl", LOCKD_ADDR=server.address)
    targets = ["dw.매출_사실", "W" * 100 + "_A", "W" * 100 + "_B", 'x"; DROP TABLE y; --']

    def plan(guid):
        client.acquire(guid, guid=guid)
        work = client.work(guid, guid=guid)
        kinds = ("integration", "loading", "error")
        return {
            kind: {work.table(each, kind=kind, session=7, dialect=dialect) for each in targets}
            for kind in kinds
        }

    def existing():
        return set(inspect(create_engine(parse_url(warehouse), poolclass=NullPool)).get_table_names())

    def drop(*options):
        for statement in lockctl("tables", "--orphans", "--drop-sql", *options).stdout.splitlines():
            sql(warehouse, statement)

    with ThreadPoolExecutor() as pool:
        _, failed, running = plans = list(pool.map(plan, ["done", "failed", "running"]))
    loose = client.table("T", kind="loading", session=7, scope="prod", dialect=dialect)
    for table in (loose, *(table for each in plans for tables in each.values() for table in tables)):
        sql(warehouse, f"CREATE TABLE {table} (id INTEGER)")
    assert len(existing()) == 37
    client.complete("done", guid="done")
    client.fail("failed", guid="failed")
    assert "only copy" in lockctl("tables", "--orphans").stdout
    in_use = set().union(*running.values())
    drop()
    assert existing() == in_use | failed["integration"] | failed["error"] | plans[0]["error"] | {loose}
    drop("--all", "--older-than", "0")
    assert existing() == in_use
