"""The adapters for Oracle and SQL Server, which cannot run here, against imitations."""

from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest

from lockd.rules.leases.holder import Fail, Heartbeat
from lockd.rules.leases.session_owners import Inquiry, Ownership, Setup
from lockd.settling.kinds import open_place, parse_coverage
from lockd.settling.place import Trouble
from lockd.warehouse import connecting
from tests.rules.work import block, link, says
from tests.warehouse.imitations import OWN_SESSION, OracleImitation, SqlServerImitation

PORT = 50123
both = pytest.mark.parametrize("kind", [OracleImitation, SqlServerImitation])


@pytest.fixture
def imitate(monkeypatch):
    def start(kind):
        database = kind()
        monkeypatch.setattr(connecting, "open_engine", lambda _: database.engine)
        return database, open_place(parse_coverage(f"dw/={kind.url}").url)

    return start


def sessions(place):
    run = SimpleNamespace(app_name="lockd-7", connections=[SimpleNamespace(client=f"127.0.0.1:{PORT}")])
    return place.survey([run]).sessions


@both
@pytest.mark.parametrize(
    ("zone", "now", "minutes"),
    [
        # The clocks have gone back, so that it seems to have begun in the future, or only just now.
        ("America/New_York", "2026-11-01 06:10", 20),
        ("America/New_York", "2026-11-01 06:10", 61),
        ("Europe/London", "2026-10-25 09:00", 600),
        ("Australia/Lord_Howe", "2026-04-04 15:10", 20),
        # They have gone forward, so that it seems older than its run.
        ("Europe/Berlin", "2026-03-29 01:10", 20),
        # They are about to go back.
        ("America/New_York", "2026-11-01 05:50", 20),
    ],
)
def test_an_age_allows_for_a_change_of_the_clocks(imitate, kind, zone, now, minutes):
    database, place = imitate(kind)
    database.zone, database.now = ZoneInfo(zone), datetime.fromisoformat(f"{now}Z")
    database.connect(7, database.now - timedelta(minutes=minutes))
    [session] = sessions(place)
    assert 0 <= session.age_at_least <= minutes * 60 <= session.age_at_most <= minutes * 60 + 7201


@both
@pytest.mark.parametrize("zone", ["UTC", "America/New_York", "Asia/Kathmandu"])
def test_on_any_other_night_an_age_is_exact(imitate, kind, zone):
    database, place = imitate(kind)
    database.zone, database.now = ZoneInfo(zone), datetime(2026, 12, 28, 2, tzinfo=UTC)
    database.connect(7, database.now - timedelta(hours=5), busy_for=30)
    database.connect(8, database.now - timedelta(seconds=5), port=PORT, busy_for=None)
    ages = [(each.age_at_least, each.age_at_most, each.work_age) for each in sessions(place)]
    assert ages == [(18000, 18001, 30), (5, 6, None)]


@both
def test_a_clock_that_was_set_back_by_hand_shows_nothing(imitate, kind):
    database, place = imitate(kind)
    database.connect(7, database.now + timedelta(hours=5))
    assert [(each.age_at_least, each.age_at_most) for each in sessions(place)] == [(0, float("inf"))]


def test_oracle_leaves_out_lockds_own_session_and_its_workers(imitate):
    database, place = imitate(OracleImitation)
    database.connect(7, database.now, inst_id=2, ownerid=65536 + OWN_SESSION)
    database.connect(OWN_SESSION, database.now, inst_id=2)
    database.connect(8, database.now, username="LOCKD")
    assert [each.id for each in sessions(place)] == [f"{OWN_SESSION},9,@2", "8,9,@1"]


@pytest.mark.parametrize(
    ("machine", "port", "addresses"),
    [("127.0.0.1", PORT, {"127.0.0.1"}), ("127.0.1.1", PORT, set()), ("127.0.1.1", PORT + 1, set())],
)
def test_oracles_machine_counts_only_where_the_run_bears_it_out(imitate, machine, port, addresses):
    database, place = imitate(OracleImitation)
    database.connect(7, database.now, host=machine, port=port)
    assert [each.client_addresses for each in sessions(place)] == [addresses]


def test_oracles_grants(imitate):
    database, place = imitate(OracleImitation)
    assert place.check() == []
    database.db.execute("DELETE FROM session_privs")
    assert place.check() == ['GRANT ALTER SYSTEM TO "LOCKD";']
    database.refusals = {r"gv\$session": "ORA-00942: table or view does not exist"}
    with pytest.raises(Trouble, match=r'GRANT SELECT ON SYS.GV_\$SESSION TO "LOCKD"; GRANT ALTER SYSTEM'):
        place.check()
    database.move_to_rds()
    with pytest.raises(Trouble, match=r"grant_sys_object\('GV_\$SESSION', 'LOCKD', 'SELECT'\)"):
        place.check()
    database.refusals = {}
    assert place.check() == ['GRANT EXECUTE ON rdsadmin.rdsadmin_util TO "LOCKD";']
    database.insert("all_objects", owner="RDSADMIN", object_name="RDSADMIN_UTIL")
    assert place.check() == []


@pytest.mark.parametrize(
    ("is_rds", "kill"),
    [
        (False, ("ALTER SYSTEM KILL SESSION '7,9,@1' IMMEDIATE",)),
        (
            True,
            ("BEGIN rdsadmin.rdsadmin_util.kill(sid => ?, serial => ?, method => 'IMMEDIATE'); END;", 7, 9),
        ),
    ],
)
def test_oracles_kill(imitate, is_rds, kill):
    database, place = imitate(OracleImitation)
    if is_rds:
        database.move_to_rds()
    database.connect(7, database.now)
    [session] = sessions(place)
    assert place.end(session) and database.kills == [kill]
    database.refusals = {"IMMEDIATE": "ORA-00031: session marked for kill"}
    assert place.end(session)
    database.refusals = {"IMMEDIATE": "ORA-00030: User session ID does not exist"}
    assert not place.end(session)
    database.refusals = {"IMMEDIATE": "ORA-01031: insufficient privileges"}
    with pytest.raises(Trouble, match="insufficient privileges"):
        place.end(session)


def test_sql_servers_grants(imitate):
    database, place = imitate(SqlServerImitation)
    assert place.check() == []
    database.granted = {(None, "VIEW SERVER STATE")}
    assert place.check() == ["USE master; GRANT ALTER ANY CONNECTION TO [lockd_login];"]
    database.granted = {("DATABASE", "VIEW DATABASE STATE")}
    with pytest.raises(Trouble, match=r"GRANT VIEW SERVER STATE TO \[lockd_login\];"):
        sessions(place)


def test_azure_sql_has_grants_of_its_own(imitate):
    database, place = imitate(SqlServerImitation)
    database.move_to_azure()
    database.connect(77, database.now)
    with pytest.raises(Trouble, match=r"GRANT VIEW DATABASE STATE TO \[lockd_user\];"):
        sessions(place)
    database.granted.add(("DATABASE", "VIEW DATABASE STATE"))
    assert place.check() == ["GRANT KILL DATABASE CONNECTION TO [lockd_user];"]
    database.granted.add(("DATABASE", "KILL DATABASE CONNECTION"))
    assert place.check() == []
    [session] = sessions(place)
    assert place.end(session)
    [(statement, proof)] = database.kills
    assert "KILL 77;" in statement and proof == "c77"

    database.refusals = {"dm_exec_connections": "VIEW SERVER PERFORMANCE STATE permission was denied"}
    with pytest.raises(Trouble, match="permission was denied"):
        place.check()
    database.database = "master"
    with pytest.raises(Trouble, match="one database only"):
        sessions(place)


def owners(story, run, place):
    survey = place.survey([story[run]])
    hosts = frozenset({"127.0.0.1"})
    inquiry = Inquiry(story[run], survey, hosts, story.seconds, story.wall(), Setup(place.kind))
    return list(map(inquiry.owner, survey.sessions))


@pytest.mark.parametrize(
    ("kind", "now", "client", "whose"),
    [
        (OracleImitation, "12-28", {"port": PORT}, Ownership.RUN),
        (SqlServerImitation, "12-28", {"port": PORT}, Ownership.RUN),
        (SqlServerImitation, "12-28", {"port": PORT + 1}, Ownership.STRANGER),
        (OracleImitation, "12-28", {"port": PORT, "host": "127.0.1.1"}, Ownership.UNSURE),
        (SqlServerImitation, "12-28", {"port": None}, Ownership.UNSURE),
        # The clocks went back ten seconds ago.
        (OracleImitation, "11-01", {"port": PORT}, Ownership.RUN),
        (SqlServerImitation, "11-01", {"port": PORT}, Ownership.RUN),
    ],
)
def test_a_failed_runs_statement_is_never_taken_for_a_strangers(imitate, story, kind, now, client, whose):
    database, place = imitate(kind)
    database.zone, database.now = (
        ZoneInfo("America/New_York"),
        datetime.fromisoformat(f"2026-{now} 06:00:10Z"),
    )
    run = story.acquire("dw/a")
    story.wait(20)
    used = link("unknown", client=f"127.0.0.1:{PORT}", server=f"127.0.0.1:{kind.port}")
    story.as_holder(Fail, run, connections=used)
    story.wait(10)
    database.connect(7, database.now - timedelta(seconds=25), busy_for=20, **client)
    assert owners(story, run, place) == [whose]


def test_an_oracle_session_that_a_silent_run_never_reported_is_waited_for(imitate, story):
    database, place = imitate(OracleImitation)
    run = block(story, "dw/a")
    used = link(client=f"127.0.0.1:{PORT}", server="127.0.0.1:1521")
    story.as_holder(Heartbeat, run, **says(connections=used))
    story.wait(3)
    database.connect(7, database.now - timedelta(seconds=3), port=PORT, busy_for=None)
    database.connect(8, database.now - timedelta(seconds=2), host="127.0.1.1", busy_for=2)
    assert owners(story, run, place)[1] is Ownership.UNSURE
