"""The warehouse's copy of the status table, on SQLite, PostgreSQL and MariaDB."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from sqlalchemy import NullPool, create_engine, text
from sqlalchemy.dialects import mssql, oracle
from sqlalchemy.schema import CreateTable

from lockd.warehouse import mirrored_table
from lockd.warehouse.connecting import parse_url
from lockd_client import FENCE_DDL, LeaseLost
from tests.harness.http import fetch
from tests.harness.waiting import until

pytestmark = pytest.mark.slow

OLD_ROW = (50, "old", "2026-01-01 09:00:00", "2026-01-01 09:10:00", "C", "Complete", "", "g")


@pytest.fixture(params=["sqlite", "postgresql", "mariadb"])
def warehouse(request, new_database):
    return (
        request.getfixturevalue("mariadb").new_database()
        if request.param == "mariadb"
        else new_database(request.param)
    )


def sql(url, statement):
    with create_engine(parse_url(url), poolclass=NullPool).begin() as connection:
        result = connection.execute(text(statement))
        return result.all() if result.returns_rows else None


def old_table(url, options=""):
    time = {"sqlite": "DATE", "postgresql": "TIMESTAMP"}.get(url.partition(":")[0], "DATETIME")
    sql(
        url,
        "CREATE TABLE WC_SYSTEM_STATUS_D (JOB_ID NUMERIC(12) NOT NULL, JOB_NAME VARCHAR(1000), "
        f"START_TIMESTAMP {time}, END_TIMESTAMP {time}, STATUS_INDICATOR VARCHAR(10), "
        f"STATUS_DESCRIPTION VARCHAR(100), PARAMS VARCHAR(100), GUID VARCHAR(1000)) {options}",
    )
    sql(url, f"INSERT INTO WC_SYSTEM_STATUS_D VALUES {OLD_ROW}")


def copied(client, url):
    until(lambda: not client.feeds()[0].unread)
    return sql(url, "SELECT * FROM WC_SYSTEM_STATUS_D ORDER BY JOB_ID DESC")


def test_it_creates_the_table_and_fills_in_what_came_before(warehouse, start_server):
    server = start_server()
    client = server.client()
    client.acquire("야간", guid="g", params={"A": 1})
    server.terminate()
    server.options = ["--status-db", warehouse]
    server.start()
    assert [row[4] for row in copied(client, warehouse)] == ["R"]
    client.complete("야간", guid="g")
    [row] = copied(client, warehouse)
    assert (*row[:2], *row[4:]) == (-1_000_001, "야간", "C", "Complete", "A - 1", "g")


def test_it_adopts_a_table_and_catches_up_after_an_outage(warehouse, start_server, shell):
    old_table(warehouse)
    before = sql(warehouse, "SELECT * FROM WC_SYSTEM_STATUS_D")
    server = start_server(None, "--status-db", warehouse, "--status-db-timezone", "Asia/Seoul")
    client, lockd_import = server.client(), shell("lockd", "import", "--db", server.db, "--from", warehouse)
    assert "Imported 1 run " in lockd_import().stdout
    run = client.acquire("old", guid="g", params={"P": "가" * 200})
    _, row = copied(client, warehouse)
    assert row[6] == "P - " + "가" * 32
    assert datetime.fromisoformat(str(row[2])) == run.started_at.astimezone(ZoneInfo("Asia/Seoul")).replace(
        tzinfo=None, microsecond=0
    )

    sql(warehouse, "ALTER TABLE WC_SYSTEM_STATUS_D RENAME COLUMN GUID TO AWAY")
    client.fail("old", guid="g", reason="x" * 500)
    client.acquire("old", guid="g")
    until(lambda: "no column GUID" in server.log())
    assert '"} 2.0' in next(
        line for line in fetch(f"{server.url}/metrics").text.splitlines() if "status-db" in line
    )
    server.kill()
    server.sql("UPDATE lockd_feeds SET cursor = 0")
    sql(warehouse, "ALTER TABLE WC_SYSTEM_STATUS_D RENAME COLUMN AWAY TO GUID")
    server.start()
    rows = copied(client, warehouse)
    assert ([row[4] for row in rows], rows[:1], len(rows[1][5])) == (["C", "F", "R"], before, 100)
    assert "Imported 0 runs" in lockd_import().stdout


def test_it_asks_for_the_zone_of_a_table_that_has_local_times(warehouse, start_server):
    old_table(warehouse)
    server = start_server(None, "--status-db", warehouse)
    client = server.client()
    client.acquire("a", guid="g")
    until(lambda: "Give it with --status-db-timezone" in server.log())
    assert sql(warehouse, "SELECT JOB_NAME FROM WC_SYSTEM_STATUS_D") == [("old",)]
    server.terminate()
    server.options += ["--status-db-timezone", "UTC"]
    server.start()
    assert len(copied(client, warehouse)) == 2

    # A copy that is under way, as after an upgrade, is not stopped.
    server.terminate()
    del server.options[-2:]
    server.start()
    client.complete("a", guid="g")
    assert copied(client, warehouse)[1][4] == "C"
    until(lambda: "goes on writing UTC" in server.log())


def test_its_schema_may_be_typed_in_capitals(postgres, start_server):
    sql(url := postgres.new_database(), "CREATE SCHEMA dw")
    client = start_server(None, "--status-db", url, "--status-db-schema", "DW").client()
    client.acquire("a", guid="g")
    until(lambda: not client.feeds()[0].unread)
    assert sql(url, "SELECT job_name FROM dw.wc_system_status_d") == [("a",)]


def test_it_stops_rather_than_touch_a_row_that_it_did_not_write(warehouse, start_server):
    old_table(warehouse)
    sql(warehouse, "UPDATE WC_SYSTEM_STATUS_D SET JOB_ID = -1000001")
    server = start_server(None, "--status-db", warehouse, "--status-db-timezone", "UTC")
    server.client().acquire("a", guid="guid")
    until(lambda: "did not write" in server.log())
    assert sql(warehouse, "SELECT JOB_NAME FROM WC_SYSTEM_STATUS_D") == [("old",)]


@pytest.mark.parametrize("kind", ["mariadb", "postgresql"])
def test_a_name_that_the_character_set_lacks_holds_up_nothing(request, kind, start_server):
    if kind == "mariadb":
        old_table(warehouse := request.getfixturevalue("mariadb").new_database(), "CHARACTER SET latin1")
    else:
        old_table(warehouse := request.getfixturevalue("postgres").new_database("LATIN1"))
    client = start_server(None, "--status-db", warehouse, "--status-db-timezone", "UTC").client()
    for name in ("야간", "é"):
        with client.lease(name, guid=name):
            copied(client, warehouse)
    assert [(row[1], row[4]) for row in copied(client, warehouse)[1:]] == [("??", "C"), ("é", "C")]


@pytest.mark.parametrize(
    ("dialect", "text_type", "time_type"),
    [(oracle, "VARCHAR2(4000 CHAR)", "DATE"), (mssql, "NVARCHAR(4000)", "DATETIME")],
)
def test_the_statements_compile_for_oracle_and_sql_server(dialect, text_type, time_type):
    table = mirrored_table.new_table("dw")
    create, *others = (
        str(each.compile(dialect=dialect.dialect()))
        for each in (CreateTable(table), *mirrored_table.statements(table, [1]))
    )
    assert (
        f"PARAMS {text_type}" in create
        and f"START_TIMESTAMP {time_type}" in create
        and "IDENTITY" not in create
    )
    assert [each.split()[0] for each in others if "dw.WC_SYSTEM_STATUS_D" in each] == [
        "SELECT",
        "DELETE",
        "INSERT",
    ]


def test_the_fence_sees_past_mariadbs_snapshot(mariadb, client, name):
    engine = create_engine(mariadb.new_database(), poolclass=NullPool)
    with (
        engine.connect() as first,
        engine.connect() as second,
        pytest.raises(LeaseLost, match="newer holder"),
        client.lease(name) as old,
    ):
        first.exec_driver_sql(FENCE_DDL)
        old.fence(first)
        first.commit()
        first.exec_driver_sql("SELECT * FROM lockd_fence")
        client.force_release(name, run_id=old.run.id, reason="gone", now=True)
        with client.lease(name) as new:
            new.fence(second)
            second.commit()
        old.fence(first)
