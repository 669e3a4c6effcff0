import gzip
import json
import resource
from datetime import UTC, datetime
from functools import partial

import pytest

from lockd_client import AlreadyDone
from tests.harness.server import sql
from tests.harness.waiting import until


def test_an_archive_moves_runs_and_keeps_what_they_taught(db, start_server, shell, tmp_path):
    server = start_server(db)
    client, lockctl = server.client(), shell("lockctl", LOCKD_ADDR=server.address)
    with client.lease("dw/야간", once="k") as lease, lease.step("load") as step:
        step.report(rows=3)
        table = lease.table("T", session=1)
    for number in range(450):
        with client.lease("many", guid=str(number)):
            pass
    live = client.acquire("live", guid="g")
    before = lockctl.json("history", "DW/야간")

    assert "No run" in lockctl("archive", "--older-than", "1h", "--to", "a.gz").stdout
    full_disk = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))  # noqa: E731
    lockctl("archive", "--older-than", "0", "--to", "a.gz", preexec_fn=full_disk, exits=2)
    assert len(list(client.history())) == 452
    assert "451" in lockctl("archive", "--older-than", "0", "--to", "a.gz").stdout
    assert "never overwritten" in lockctl("archive", "--older-than", "0", "--to", "a.gz", exits=2).stderr
    assert [each.name for each in tmp_path.glob("*a.gz*")] == ["a.gz"]

    assert [run.id for run in client.history()] == [live.id]
    assert server.sql("SELECT count(*) FROM lockd_steps") == [(0,)]
    assert lockctl.json("history", "DW/야간", "--archive", "a.gz") == before
    with gzip.open(tmp_path / "a.gz") as lines:
        first = json.loads(next(lines))
    assert (first["steps"][0]["rows"], first["events"][-1]["kind"]) == (3, "complete")

    with pytest.raises(AlreadyDone):
        client.acquire("dw/야간", guid="g", once="k")
    again = client.acquire("dw/야간", guid="g")
    assert again.id > live.id and again.token > live.token and again.expected_seconds
    assert client.work("dw/야간", guid="g").table("T", session=1) != table
    (tmp_path / "cut.gz").write_bytes((tmp_path / "a.gz").read_bytes()[:-30])
    assert "cannot read" in lockctl("history", "--archive", "cut.gz", exits=2).stderr


def test_an_archive_waits_for_a_feed_until_it_is_forgotten(db, start_server, webhook, tmp_path):
    webhook.down = True
    server = start_server(db, "--alert", webhook.url)
    client = server.client()
    client.acquire("a", guid="g")
    client.fail("a", guid="g")
    until(lambda: webhook.refusals)
    server.terminate()
    server.options = []
    server.start()
    held = client.archive(older_than=0, to=tmp_path / "a.gz")
    assert (held.runs, held.held_back_by) == (0, [feed.name for feed in client.feeds()])
    client.forget_feed(held.held_back_by[0])
    assert client.archive(older_than=0, to=tmp_path / "a.gz").runs == 1


OLD_ROWS = [
    (50, "Nightly", "2026-01-01 09:00:00", "2026-01-01 09:10:00", "C", "Complete", "B - 2;DB_PWD - x;y", "g"),
    (51, "nightly ", "2026-01-02 09:00:00", "2026-01-02 09:20:00", "c ", "done", "cut off;A -", "g"),
    (51, "nightly ", "2026-01-02 09:00:00", "2026-01-02 09:20:00", "c ", "done", "cut off;A -", "g"),
    (52, "Nightly", "2026-01-03 09:00:00", None, "F", None, None, None),
    (53, "Nightly", "2026-01-04 09:00:00", "2026-01-04 09:00:00", "A", "Abort. Currently another", "", "h"),
    (54, "Nightly", "2026-01-05 09:00:00", None, "R", "Running", "", "dead"),
    (55, "Nightly", "2026-12-30 09:00:00", None, "R", "Running", "", "maybe"),
]


def old_table(url):
    kind = "DATE" if url.startswith("sqlite") else "TIMESTAMP"
    sql(
        url,
        f"CREATE TABLE WC_SYSTEM_STATUS_D (JOB_ID NUMERIC NOT NULL, JOB_NAME TEXT, START_TIMESTAMP {kind}, "
        f"END_TIMESTAMP {kind}, STATUS_INDICATOR TEXT, STATUS_DESCRIPTION TEXT, PARAMS TEXT, GUID TEXT)",
    )
    for row in OLD_ROWS:
        sql(
            url,
            "INSERT INTO WC_SYSTEM_STATUS_D VALUES (:a, :b, :c, :d, :e, :f, :g, :h)",
            **dict(zip("abcdefgh", row, strict=True)),
        )
    return url


def test_import_beside_a_running_server(db, new_database, start_server, lockd, webhook, tmp_path):
    source = old_table(new_database(db.partition(":")[0]))
    client = start_server(db, "--alert", webhook.url).client()
    lockd_import = partial(lockd, "import", "--from", source, "--db", db, "--timezone", "Asia/Seoul")
    done = lockd_import()
    assert "Imported 5 runs" in done.stdout
    assert "JOB_ID 54" in done.stderr and "JOB_ID 55" in done.stderr
    assert "Imported 1 run " in lockd_import("--dead-before", "2026-06-01").stdout
    runs = list(client.history("NIGHTLY"))
    assert [run.status for run in runs] == list("FAFCCC")
    assert (runs[-1].started_at, runs[-1].params) == (
        datetime(2026, 1, 1, tzinfo=UTC),
        {"B": "2", "DB_PWD": "***"},
    )
    assert (runs[-2].description, runs[-2].params) == ("Complete. done", {"PARAMS": "cut off", "A": ""})

    assert client.archive(older_than=0, to=tmp_path / "a.gz").runs == 6
    assert "Imported 0 runs" in lockd_import("--dead-before", "2026-06-01").stdout
    assert client.acquire("nightly", guid="g").expected_seconds == 1200
    client.fail("nightly", guid="g")
    assert until(webhook.titles) == ["lockd: nightly failed"]


def test_import_names_what_it_cannot_read(lockd, new_database):
    source = new_database("sqlite")
    lockd_import = partial(lockd, "import", "--db", "lockd.db", "--from")
    assert "no file" in lockd_import(source, exits=1).stderr
    sql(source, "CREATE TABLE other (id INTEGER)")
    assert "no table" in lockd_import(source, exits=1).stderr
    assert "no driver" in lockd_import("oracle://127.0.0.1/x", exits=1).stderr
    sql(old_table(source), "UPDATE WC_SYSTEM_STATUS_D SET START_TIMESTAMP = '31/02/2026' WHERE JOB_ID = 50")
    sql(source, "UPDATE WC_SYSTEM_STATUS_D SET END_TIMESTAMP = '9999-12-30' WHERE JOB_ID = 53")
    done = lockd_import(source, exits=1)
    assert "31/02/2026" in done.stderr and "future" in done.stderr and "Imported 3 runs" in done.stdout
