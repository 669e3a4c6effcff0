"""An import of many rows: its batches, and what it shows meanwhile."""

import os
import pty
import re
import signal
import subprocess
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta

import pytest

from lockd.importing import writing
from lockd.rules.history.imported import OldRow
from lockd.store.database import Database, parse_url
from tests.harness.server import environment, sql
from tests.harness.shell import finish

START = datetime(2025, 1, 1, tzinfo=UTC)
ROWS = 1234


def old_row(number, **params):
    started = START + timedelta(hours=number)
    ended = started + timedelta(seconds=number)
    return OldRow(f"import-{number}", f"job{number % 2}", "g", "C", "Complete", params, started, ended, True)


def write(db, rows):
    with closing(Database.open(parse_url(db), as_server=False)) as database:
        return writing.write(iter(rows), database)


def test_an_import_that_was_cut_short_is_completed_by_the_next(db, start_server):
    client = start_server(db).client()
    rows = [old_row(number) for number in range(500)]
    assert write(db, rows[:250]) == (250, 0)
    assert write(db, reversed(rows)) == (250, 250)
    assert [run.started_at for run in client.history("job0")] == [row.started_at for row in rows[-2::-2]]
    # The median of the last ten, which took from 480 to 498 seconds.
    assert client.acquire("job0", guid="g").expected_seconds == 489


def test_large_rows_come_in_small_batches(new_database):
    db = new_database("sqlite")
    write(db, [old_row(number, NOTE="x" * 300_000) for number in range(10)])
    assert sql(db, "SELECT count(*) FROM lockd_runs GROUP BY revision ORDER BY revision") == [
        (4,),
        (4,),
        (2,),
    ]


@pytest.mark.parametrize(
    ("added", "seconds", "expected"),
    [(100, 0.001, 200), (1000, 0.16, 500), (1000, 30, 100), (0, 0.001, 100), (5000, 0.001, 5000)],
    ids=["grows gently", "shrinks to fit", "after a stall", "after known rows", "has a bound"],
)
def test_a_batch_is_as_large_as_heartbeats_can_wait_for(added, seconds, expected):
    assert writing.next_size(added, seconds) == expected


@pytest.fixture
def options(tmp_path):
    lines = (f"a,{START + timedelta(hours=number)},,F\n" for number in range(ROWS))
    (tmp_path / "status.csv").write_text("JOB_NAME,START,END,STATUS\n" + "".join(lines))
    return ["import", "--from", str(tmp_path / "status.csv"), "--db", str(tmp_path / "lockd.db")]


def test_a_terminal_is_shown_a_bar_that_ends_at_the_last_row(options):
    screen, terminal = pty.openpty()
    with subprocess.Popen(
        ["lockd", *options], stdout=subprocess.PIPE, stderr=terminal, env=environment(), text=True
    ) as process:
        os.close(terminal)
        shown = b""
        # Linux tells of a terminal's closing with an error.
        with os.fdopen(screen, "rb", buffering=0) as output, suppress(OSError):
            while more := output.read(4096):
                shown += more
        assert process.stdout.read().startswith(f"Imported {ROWS} runs")
    assert process.returncode == 0
    assert re.search(rf"Checking +\[#+\] +{ROWS}\b", shown.decode())
    assert re.search(rf"Importing +\[#+-+\] +\d+/{ROWS}", shown.decode())
    assert re.search(rf"Importing +\[#+\] +{ROWS}/{ROWS}", shown.decode())


def test_a_log_is_shown_no_bar(lockd, options):
    said = lockd(*options).stderr.splitlines()
    assert [line for line in said if not line.startswith(("Columns", "Left empty"))] == [
        "Checking",
        "Importing",
    ]


def test_an_interrupted_import_says_that_it_can_be_repeated(shell, tmp_path):
    rows = (f"job,2025-01-01 00:00:00,2025-01-01 01:00:00,C,g{number}\n" for number in range(100_000))
    header = "JOB_NAME,START_TIMESTAMP,END_TIMESTAMP,STATUS_INDICATOR,GUID\n"
    (tmp_path / "old.csv").write_text(header + "".join(rows))
    importing = shell("lockd").start("import", "--from=old.csv", "--db=lockd.db", "--timezone=UTC")
    assert importing.stderr.readline() == "Checking\n"
    importing.send_signal(signal.SIGINT)
    assert "safe to run this again" in finish(importing, 130).stderr
