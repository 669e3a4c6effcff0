import gzip
import json
import os
import pty
import re
import resource
import signal
from contextlib import closing, suppress
from datetime import UTC, datetime
from functools import partial

import pytest

from lockd.rules.leases.holder import Complete
from lockd.rules.loads.steps import Report
from lockd.store.database import Database, parse_url
from lockd_client import AlreadyDone, LockdError, read_archive
from lockd_shared.wire import to_json
from tests.harness.history import fill
from tests.harness.proxy import Proxy
from tests.harness.server import sql
from tests.harness.service import Service
from tests.harness.shell import finish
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


def test_many_pages_are_listed_and_archived_whole_and_in_silence(db, start_server, shell, tmp_path):
    server = start_server(fill(db, 2000))
    lockctl, runs = shell("lockctl", LOCKD_ADDR=server.address), list(server.client().history())
    assert [run.id for run in runs] == list(range(2000, 0, -1))
    assert list(server.client().history(until=runs[0].started_at)) == runs[500:]
    for limit in (1000, 2000):
        expected = to_json({"runs": runs[:limit], "more": limit < 2000}) + "\n"
        assert lockctl("history", "--json", "--limit", limit).stdout == expected

    done = lockctl("archive", "--older-than", "0", "--to", "a.gz")
    assert (done.stdout, done.stderr) == ("Moved 2000 runs to a.gz.\n", "")
    assert list(map(to_json, read_archive(tmp_path / "a.gz"))) == list(map(to_json, runs[::-1]))
    assert server.sql("SELECT count(*) FROM lockd_events WHERE run_id IS NOT NULL") == [(0,)]
    assert lockctl("history", "--json").stdout == '{"runs": [], "more": false}\n'


def test_an_archive_shows_its_progress_on_a_terminal(new_migrated_file, start_server, shell):
    lockctl = shell("lockctl", LOCKD_ADDR=start_server(fill(new_migrated_file(), 1000)).address)
    screen, terminal = pty.openpty()
    archiving = lockctl.start("archive", "--older-than", "0", "--to", "a.gz", stderr=terminal)
    os.close(terminal)
    shown = b""
    # Linux reports the end of a terminal as an error.
    with os.fdopen(screen, "rb", buffering=0) as reading, suppress(OSError):
        while more := reading.read(4096):
            shown += more
    assert finish(archiving).stdout == "Moved 1000 runs to a.gz.\n"
    drawn = dict.fromkeys(re.findall(r"([A-Z]\w+) +\[[#-]+\] +(\d+)%", shown.decode()))
    assert list(drawn) == [(stage, done) for stage in ("Writing", "Deleting") for done in ("0", "50", "100")]
    assert shown.endswith(b"\x1b[?25h\r\n"), "the cursor stays hidden"


def test_an_interrupted_archive_says_to_keep_its_file_and_the_two_files_read_as_one(
    new_migrated_file, start_server, shell, tmp_path
):
    server = start_server(fill(new_migrated_file(), 1000))
    lockctl = shell("lockctl", LOCKD_ADDR=server.address)
    with closing(Proxy(server.address)) as proxy:
        proxy.lose_replies_with = b"500 runs archived"
        first = lockctl.start("archive", "--older-than=0", "--to=a.gz", env={"LOCKD_ADDR": proxy.address})
        until(lambda: proxy.replies_lost)
        first.send_signal(signal.SIGINT)
        assert "Keep a.gz: it has all 1000 runs" in finish(first, 130).stderr
    assert "Keep it" in lockctl("archive", "--older-than=0", "--to=a.gz", exits=2).stderr
    assert "Moved 500 runs" in lockctl("archive", "--older-than=0", "--to=b.gz").stdout
    assert "join them" in lockctl("history", "--archive", "a.gz", "b.gz", exits=2).stderr
    shell("sh", "-c")("cat *.gz > all")
    whole = lockctl.json("history", "--archive=all", "--limit=5000")["runs"]
    assert len(whole) == 1000
    assert lockctl.json("history", "--archive=all", "--limit=7")["runs"] == whole[:7]


def test_runs_whose_steps_overflow_a_page_lose_none(db, start_server, tmp_path):
    counts = [2, 3200, 0, 3200, 1]
    with closing(Database.open(parse_url(db))) as database:
        service = Service(database)
        for count in counts:
            run = service.start("a")
            service.send(*(service.as_holder(Report, run, step=f"s{n}", rows=n) for n in range(count)))
            service.send(service.as_holder(Complete, run))
    assert start_server(db).client().archive(older_than=0, to=tmp_path / "a.gz").runs == len(counts)
    with gzip.open(tmp_path / "a.gz") as lines:
        stored = list(map(json.loads, lines))
    assert [sorted(step["rows"] for step in run["steps"]) for run in stored] == [[*range(n)] for n in counts]
    assert [run["events"][-1]["kind"] for run in stored] == ["complete"] * len(counts)


@pytest.mark.slow
def test_an_archive_that_cannot_fetch_a_page_deletes_nothing(new_migrated_file, start_server, tmp_path):
    server = start_server(fill(new_migrated_file(), 1000))
    server.sql("UPDATE lockd_runs SET params = 'damaged' WHERE id = 900")
    with pytest.raises(LockdError):
        server.client(retry=0).archive(older_than=0, to=tmp_path / "a.gz")
    assert not list(tmp_path.glob("*a.gz*"))
    assert server.sql("SELECT count(*) FROM lockd_runs") == [(1000,)]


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
