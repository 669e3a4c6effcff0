"""Tables and exports as sites have them. The command runs in this process, which keeps these fast."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner

from lockd.cli import lockd
from lockd.importing.times import TimeReader
from tests.harness.server import sql

HEADER = "JOB_ID,JOB_NAME,START_TIMESTAMP,END_TIMESTAMP,STATUS_INDICATOR\n"
PLAIN = HEADER + "1,Kučera,2025-12-30 14:30:00,2025-12-30 14:40:00,C\n"
SHOWN = "Kučera C 30 Dec 2025 14:30:00 +0000 30 Dec 2025 14:40:00 +0000"
DB = "sqlite:///lockd.db"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(source, *options, exits=0, zone="UTC"):
    command = ["import", "--db", "lockd.db", "--timezone", zone, "--from", source, *options]
    result = CliRunner().invoke(lockd, command, catch_exceptions=False)
    assert result.exit_code == exits, result.output
    return " ".join(result.output.split())


def saved(content):
    Path("status.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return "status.csv"


def rows(*lines):
    return saved(HEADER + "".join(f"{number},a,{line}\n" for number, line in enumerate(lines, 1)))


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("30-DEC-26", "2026-12-30"),
        ("30-dec-99", "1999-12-30"),
        ("20261230", "2026-12-30"),
        ("2026-12-30 02.30", "2026-12-30 02:30:00"),
        ("2026-12-30-02.30.05.250000", "2026-12-30 02:30:05.250000"),
        ("30-DEC-26 02.30.00.000000000 PM", "2026-12-30 14:30:00"),
        ("30-DEC-26 12.30.00,000000 AM ASIA/SEOUL", "2026-12-30 00:30:00+09:00"),
        ("2026-12-30 02:30:00.0000000 -05:00", "2026-12-30 02:30:00-05:00"),
        ("2026-12-30 02:30:00+09", "2026-12-30 02:30:00+09:00"),
        ("2026/12/30 2:30", "2026-12-30 02:30:00"),
        ("12/30/2026 12:30 PM", "2026-12-30 12:30:00"),
        ("30.12.2026  14:30", "2026-12-30 14:30:00"),
        ("Dec 30 2026  2:30PM", "2026-12-30 14:30:00"),
        ("Wednesday, December 30, 2026 2:30 pm", "2026-12-30 14:30:00"),
        ("20261230023000", "2026-12-30 02:30:00"),
        ("14.12.2026 02:00:05 CET", "2026-12-14 02:00:05+01:00"),
        ("2026-10-25 02:30:00 CEST", "2026-10-25 02:30:00+02:00"),
        ("12/30/2026 2:30 PM EST", "2026-12-30 14:30:00-05:00"),
        ("Wed Dec 30 02:30:00 KST 2026", "2026-12-30 02:30:00+09:00"),
        ("2026-12-30 02:30:00 +0800 CST", "2026-12-30 02:30:00+08:00"),
        ("2026-12-30 02:30:00 GMT+01:00", "2026-12-30 02:30:00+01:00"),
        ("1798597800", "2026-12-30 02:30:00+00:00"),
        (1798597800.25, "2026-12-30 02:30:00.250000+00:00"),
        (1798597800250, "2026-12-30 02:30:00.250000+00:00"),
        ("0000-00-00 00:00:00", "None"),
        ("9999-12-31 23:59:59", "None"),
        (0, "None"),
    ],
)
def test_a_time_is_read_as_it_was_meant(written, meant):
    assert str(TimeReader(None).read(written)) == meant


@pytest.mark.parametrize(
    "written", ["01/02/2026", "26/12/30", "31-FEB-26", "2026-12-30 2.5", "2026-12-30 02:30 CST", "179859780"]
)
def test_a_time_with_no_one_reading_is_refused(written):
    with pytest.raises(ValueError):
        TimeReader(None).read(written)


@pytest.mark.parametrize(
    ("date_format", "written"),
    [
        ("dd/MM/yyyy", "01/02/2026 02:30"),
        ("%m/%d/%Y", "02/01/2026 02:30"),
        ("RR/MM/DD HH24:MI", "26/02/01 02:30"),
        ("%Y년 %m월 %d일 %H시 %M분", "2026년 2월 1일 2시 30분"),
    ],
)
def test_a_date_format_is_a_mask_or_a_pattern(date_format, written):
    assert str(TimeReader(date_format).read(written)) == "2026-02-01 02:30:00"


def test_a_pattern_keeps_the_zone_that_it_reads():
    assert (
        str(TimeReader("%d.%m.%Y at %Hh%M %Z").read("30.12.2026 at 02h30 EET")) == "2026-12-30 02:30:00+02:00"
    )


def test_epoch_seconds_abbreviations_and_zero_dates_are_imported():
    source = rows(
        "1765674005,1765674605,C",
        "14.12.2025 02:00:05 CET,14.12.2025 02:10:05 CET,C",
        "2025-12-14 10:00:05,0000-00-00 00:00:00,F",
    )
    shown = run(source, "--dry-run", zone="Asia/Seoul")
    assert shown.count("14 Dec 2025 10:00:05 +0900") == 3 and shown.count("14 Dec 2025 10:10:05 +0900") == 2
    assert "Imported 3 runs" in run(source, "--date-format", "%s")


@pytest.mark.parametrize(
    ("written", "advice", "options"),
    [
        ("14.12.2025 02:00:00 CST", "America/Chicago", []),
        ("14.12.2025 02:00:00 MEZ", "'%d.%m.%Y %H:%M:%S MEZ'", ["--date-format", "%d.%m.%Y %H:%M:%S MEZ"]),
        ("14.12.2025 at 02h00", "'%d.%m.%Y at %Hh%M'", ["--date-format", "%d.%m.%Y at %Hh%M"]),
    ],
)
def test_the_advice_for_a_time_works(written, advice, options):
    source = rows(f"{written},,F")
    assert advice in run(source, "--dry-run", exits=1)
    assert "14 Dec 2025 02:00:00 -0600" in run(source, "--dry-run", *options, zone="America/Chicago")


def test_a_date_that_could_be_read_two_ways_is_asked_about_before_anything_is_written():
    source = rows(*["2025-01-01 09:00,,F"] * 300, "01/02/2025 09:00,,F")
    assert "line 302: 01/02/2025 could be 01 February 2025 or 02 January 2025" in run(source, exits=1)
    assert not Path("lockd.db").exists()
    run(source, "--date-format", "DD/MM/YYYY")
    assert sql(DB, "SELECT date(MAX(start_timestamp)) FROM wc_system_status_d") == [("2025-02-01",)]


def test_other_dates_settle_the_order_only_if_they_agree():
    doubtful, day_first, month_first = (f"{day}/2025 09:00,,F" for day in ("01/02", "13/02", "02/13"))
    shown = run(rows(doubtful, day_first), "--dry-run")
    assert "read as DD/MM/YYYY" in shown and "01 Feb 2025" in shown
    assert "02 Jan 2025" in run(rows(doubtful, month_first), "--dry-run")
    assert "Give --date-format" in run(rows(doubtful, day_first, month_first), exits=1)


SAVED = {
    "Notepad": PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
    "PowerShell": ("#TYPE System.Data.DataRow\r\n" + PLAIN).encode("utf-16"),
    "Excel's Unicode text": PLAIN.replace(",", "\t").encode("utf-16"),
    "Excel for Mac": PLAIN.replace("\n", "\r"),
    "Excel in Europe": "sep=;\r\nLoads;;;;\r\nJob ID;Job name;Start time;End time;Status\r\n"
    "1;Kučera;30.12.2025 14:30;30.12.2025 14:40;c\r\n;;;;\r\n",
    "SQL Developer": '"JOB_ID","JOB_NAME","START_TIMESTAMP","END_TIMESTAMP","STATUS_INDICATOR","X"\r\n'
    '1,"Kučera",30-DEC-25 02.30.00.000000000 PM,30-DEC-25 02.40.00.000000000 PM,"D","a,""b""\r\nc"\r\n',
    "SQL*Plus markup": "SQL> select job_id, job_name, start_timestamp, end_timestamp, status_indicator, x\n\n"
    + PLAIN
    + "\n1 row selected.\n\nSQL> spool off\n",
    "SQL*Plus colsep": "\n  JOB_ID,JOB_NAME  ,START_TIMESTAMP    ,END_TIMESTAMP      ,STATUS_IND\n"
    "--------,----------,-------------------,-------------------,----------\n"
    "       1,Kučera    ,2025-12-30 14:30:00,2025-12-30 14:40:00,C\n\n"
    "\f  JOB_ID,JOB_NAME  ,START_TIMESTAMP    ,END_TIMESTAMP      ,STATUS_IND\n",
}


@pytest.mark.parametrize("tool", SAVED)
def test_a_file_is_read_as_each_tool_saves_it(tool):
    shown = run(saved(SAVED[tool]), "--dry-run")
    assert SHOWN in shown and "1 run would be imported" in shown


def test_a_code_page_is_asked_for():
    source = saved(PLAIN.replace("Kučera", "야간").encode("cp949"))
    assert "line 2: this is not utf-8 text. Give its --encoding" in run(source, exits=1)
    assert "야간 C" in run(source, "--encoding", "CP949", "--dry-run")


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (PLAIN + '2,"a,,,C\n3,b,,,C\n', [], "line 3: its quotes do not pair up"),
        (PLAIN.replace(",", " "), [], "SET MARKUP CSV ON"),
        (PLAIN.replace("END_TIMESTAMP", "DONE"), [], "Give --column END_TIMESTAMP=THEIRS"),
        (PLAIN.replace("JOB_ID", "job name"), [], "could each be JOB_NAME"),
        (PLAIN.encode("utf-16-le"), [], "--encoding"),
        (b"PK\x03\x04", [], "Save it as CSV"),
        (PLAIN, ["--column", "guid=batch"], "there is no column batch"),
        (PLAIN, ["--column", "plan=job_name"], "takes OURS=THEIRS"),
        (PLAIN, ["--status", "C=D"], "takes THEIRS=OURS"),
        (PLAIN, ["--status", "S=C", "--status", "s=F"], "as both C and F"),
        (PLAIN, ["--date-format", "iso"], "must have a day, a month and a year"),
    ],
)
def test_a_refusal_names_its_cause_and_writes_nothing(content, options, cause):
    assert cause in run(saved(content), *options, exits=1)
    assert not Path("lockd.db").exists()


def test_a_dry_run_says_what_would_be_skipped_and_why():
    source = rows("2025-01-01,,C", "2025-01-01,,S", "30:00.0,,C", "2025-01-01,,C,x", *["2025-01-01,,R"] * 25)
    shown = run(source, "--dry-run", exits=1)
    for part in (
        "Would skip line 3 ('a', started 2025-01-01): lockd cannot tell what its status 'S' means",
        "has '30:00.0'): a spreadsheet has replaced its time",
        "line 5: it has 6 cells, and the header has 5",
        "use --dead-before. The same goes for 5 more.",
        "1 run would be imported unless there already, and 28 would be skipped.",
    ):
        assert part in shown
    assert not Path("lockd.db").exists()


def test_d_and_e_are_odis_unless_the_table_has_c_too():
    assert "D as C, E as F" in run(rows("30-DEC-25,,D", "30-DEC-25,,e"))
    assert sql(DB, "SELECT status FROM lockd_runs ORDER BY id") == [("C",), ("F",)]
    source = rows("30-DEC-25,,C", "30-DEC-25,,D")
    assert "Give --status D=" in run(source, "--dry-run", exits=1)
    assert "a A 30 Dec" in run(source, "--dry-run", "--status", "d=a")


def test_a_run_of_unknown_length_stays_out_of_the_baseline():
    source = rows("30-DEC-25,30-DEC-25,C", "2025-10-26 02:50,2025-10-26 03:10,C")
    shown = run(source, zone="Europe/Helsinki")
    assert "Imported 2 runs" in shown and "no time of day" in shown and "clocks changed" in shown
    assert sql(DB, "SELECT * FROM lockd_baselines") == []


def test_a_table_and_its_export_are_the_same_rows_and_twins_are_both_kept():
    with closing(sqlite3.connect("old.db")) as old:
        old.execute(f"CREATE TABLE Load_Log ({HEADER})")
        twins = [(1, "a", "2025-12-30 14:30:00", None, "F")] * 2
        old.executemany("INSERT INTO Load_Log VALUES (?, ?, ?, ?, ?)", twins)
        old.commit()
    shown = run("sqlite:///old.db", "--table", "MAIN.LOAD_LOG")
    assert "Imported 2 runs" in shown and "STATUS_DESCRIPTION, PARAMS, GUID" in shown
    mirrored = "-1000001,b,30-DEC-25,,C\n"
    shown = run(saved(HEADER + mirrored + "1,a,30-DEC-25 02.30.00 PM,NULL,F\n" * 3))
    assert "Imported 1 run " in shown and "2 were there already" in shown


@pytest.mark.parametrize("packed", ["A - 1;{}\r\n", "A - 1\n{}", "A - 1, {}"])
def test_a_password_is_masked_however_it_is_parted(packed):
    row = f'1,a,2025-12-30 14:30:00,,C,"{packed.format("DB_PASSWORD - hunter2")}"\n'
    shown = run(saved(HEADER.replace("\n", ",PARAMS\n") + row), "--dry-run")
    assert "A - 1;DB_PASSWORD - ***" in shown and "hunter2" not in shown


def test_nor_is_one_shown_as_a_heading():
    shown = run(saved("1,a,2025-12-30 14:30:00,,C,A - 1;DB_PASSWORD - hunter2\n"), "--dry-run", exits=1)
    assert "there is no column" in shown and "hunter2" not in shown
