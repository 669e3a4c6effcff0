"""The settling worker and the real rules, against places that are made up."""

import threading
import time
from contextlib import closing

import pytest
from sqlalchemy import make_url

from lockd.engine.committer import Committer
from lockd.rules.errors import Invalid
from lockd.rules.leases.holder import Complete, Fail
from lockd.rules.state.places import Cover
from lockd.settling import asker as askers
from lockd.settling import kinds
from lockd.settling.asker import Asker
from lockd.settling.masking import MaskedPlace
from lockd.settling.place import Place, QuestionPace, Trouble, queries, query
from lockd.settling.sql import prepared_transaction
from lockd.settling.worker import Settler
from lockd.store.database import Database, parse_url
from tests.harness.waiting import until
from tests.rules.conftest import Story
from tests.rules.test_remote_work import ABANDONED, REQUEST, SSH, TRINO, saw
from tests.rules.work import block


class MadeUp(Place):
    label = "nowhere"

    def __init__(self, kind="trino", pace=QuestionPace(0.01, 0.05)):  # noqa: B008 (immutable)
        self.kind, self.pace = kind, pace
        self.running, self.listings, self.checks = [], [], 0
        self.fault = lambda runs: None

    def check(self):
        self.checks += 1
        return []

    def survey(self, runs):
        self.listings.append((time.monotonic(), [run.id for run in runs]))
        self.fault(runs)
        return queries(self.running)

    def end(self, session):
        self.running.remove(session)
        return True


class Stage(Story):
    def cover(self, prefix, *places, logins=()):
        coverage = kinds.WarehouseOption(prefix, make_url("trino://localhost"), frozenset(logins))
        self._settler = Settler(self.send, self._database, prefix, [Asker(coverage, each) for each in places])

    def restart_with(self, prefix, place):
        covers = {prefix: Cover([place.kind])}
        self._committer = Committer(
            self._database, warehouses=covers, monotonic=lambda: self.seconds, wall=self.wall
        )
        self.cover(prefix, place)

    def turn(self):
        self._settler.idle_seconds = 0
        self._settler.deliver([])

    def turn_until(self, condition):
        until(lambda: self.turn() or condition())

    def cut_short(self, name, sign=TRINO):
        return self.as_holder(Fail, block(self, name), **saw(sign, cut_short=True)).run


@pytest.fixture
def stage(new_migrated_file, monkeypatch):
    with closing(Database.open(parse_url(new_migrated_file()))) as database:
        made = Stage(database)
        monkeypatch.setattr(askers, "wall_time", made.wall)
        yield made


def throttle(_runs):
    raise Trouble("429")


def test_it_ends_the_runs_query_and_waits_for_an_untagged_one_and_leaves_the_rest(stage):
    stage.cover("lake/", place := MadeUp())
    run = stage.cut_short("lake/a")
    untagged, anothers = query("2", "etl", 0, []), query("3", "etl", 0, ["lockd-1700000000000001"])
    place.running = [query("1", "etl", 0, [run.app_name]), untagged, anothers]
    stage.turn_until(lambda: stage[run].settling.startswith("query 2 of etl on nowhere to end (it may be"))
    place.running.remove(untagged)
    stage.turn_until(lambda: stage[run].has_ended)
    assert place.running == [anothers]
    assert stage.of(run) == ["started", "settling", "session_ended", "failed"]


def test_a_success_is_only_waited_for_and_only_where_it_can_have_left_work(stage):
    stage.cover("lake/", place := MadeUp(), database := MadeUp("postgresql"))
    run = stage.as_holder(Complete, block(stage, "lake/a"), **saw(REQUEST | ABANDONED)).run
    place.running = [query("1", "etl", 0, [run.app_name])]
    stage.turn_until(lambda: len(place.listings) > 2)
    assert stage[run].is_settling and place.running.pop()
    stage.turn_until(lambda: stage[run].status == "C")
    assert not database.listings


def test_only_a_sql_database_is_checked_while_no_run_settles(stage):
    stage.cover("lake/", warehouse := MadeUp(), probe := MadeUp("probe"), database := MadeUp("postgresql"))
    stage.turn_until(lambda: database.checks)
    assert not (warehouse.checks or warehouse.listings or probe.checks or probe.listings or database.listings)


def test_one_listing_serves_all_runs_and_only_one_after_the_lag_clears_them(stage):
    stage.cover("lake/", place := MadeUp(pace=QuestionPace(0.01, 0.05, lag_seconds=1)))
    runs = [stage.cut_short(name) for name in ("lake/a", "lake/b")]
    stopped_at = time.monotonic()
    stage.turn_until(lambda: all(stage[run].has_ended for run in runs))
    assert sorted(place.listings[0][1]) == [run.id for run in runs]
    assert len(place.listings) <= 3 and place.listings[-1][0] >= stopped_at + 1


@pytest.mark.parametrize("has_trouble", [False, True])
def test_it_backs_off(stage, has_trouble):
    stage.cover("lake/", place := MadeUp(pace=QuestionPace(0.1, 0.4)))
    run = stage.cut_short("lake/a")
    place.running = [query("1", "etl", 0, [])]
    if has_trouble:
        place.running, place.fault = [], throttle
    stage.turn_until(lambda: len(place.listings) >= 4)
    first, second, third, fourth = (at for at, _ in place.listings[:4])
    assert second - first >= 0.1 and third - second >= 0.2 and fourth - third >= 0.4
    assert stage[run].is_settling and ("(429)" in stage[run].settling) == has_trouble


def test_a_place_that_hangs_holds_the_name_but_delays_no_other_place(stage, monkeypatch):
    monkeypatch.setattr(askers, "PATIENCE_SECONDS", 0.5)
    stage.cover("lake/", hung := MadeUp(), healthy := MadeUp())
    answers = threading.Event()
    hung.fault = lambda _: answers.wait(60)
    run = stage.cut_short("lake/a")
    healthy.running = [query("1", "etl", 0, [run.app_name])]
    stage.turn_until(lambda: "session_ended" in stage.of(run) and "none has come" in stage[run].settling)
    answers.set()
    stage.turn_until(lambda: stage[run].has_ended)


def test_a_probe_is_waited_for_and_no_answer_about_one_run_holds_no_other(stage):
    stage.cover("pods/", probe := MadeUp("probe"))
    unanswered, run = (stage.cut_short(name, SSH) for name in ("pods/a", "pods/b"))
    probe.fault = lambda runs: runs[0].id == unanswered.id and throttle(runs)
    probe.running = [query("1", "", 0, [run.app_name])]
    stage.turn_until(lambda: "that the probe nowhere sees" in stage[run].settling)
    assert probe.running.pop()
    stage.turn_until(lambda: stage[run].has_ended)
    assert "an answer from the probe" in stage[unanswered].settling


def test_any_fault_of_an_adapter_is_trouble_with_its_cause_and_no_secret():
    def fail(_runs):
        raise RuntimeError("refused p w, p%20w and t0ken")

    place = MadeUp()
    place.fault = fail
    masked = MaskedPlace(make_url("trino://u:p%20w@localhost?access_token=t0ken"), lambda _: place)
    with pytest.raises(Trouble, match=r"^RuntimeError: refused \*+, \*+ and \*+$"):
        masked.survey([])


def test_an_adapter_never_sees_lockds_own_parameters(tmp_path):
    (tmp_path / "secret").write_text("p@ss\n")
    own = f"lockd_logins=ETL,dbt&lockd_via=pool:6432,[::1]:7000&lockd_password_file={tmp_path}/secret"
    coverage = kinds.parse_coverage(f"DW/=postgresql://u@pg1/dw?sslmode=require&{own}")
    assert (coverage.prefix, coverage.url.password, coverage.url.query) == (
        "dw/",
        "p@ss",
        {"sslmode": "require"},
    )
    assert (coverage.logins, coverage.via) == ({"etl", "dbt"}, (("pool", 6432), ("::1", 7000)))


@pytest.mark.parametrize("own", ["lockd_login=etl", "lockd_via=pool", "lockd_password_file=/no/such/file"])
def test_a_bad_parameter_of_lockds_is_refused(own):
    with pytest.raises(Invalid, match=own.partition("=")[0]):
        kinds.parse_coverage(f"dw/=trino://u@localhost?{own}")


def test_a_missing_library_is_named_with_its_extra(monkeypatch):
    def lack(_module):
        raise ModuleNotFoundError("No module named 'snowflake'")

    monkeypatch.setattr(kinds, "import_module", lack)
    with pytest.raises(Invalid, match=r'pip install "\.\[snowflake\]"'):
        kinds.open_place(make_url("snowflake://u@acme"))


@pytest.mark.parametrize(("name", "is_a_runs"), [("lockd-2", False), ("lockd-1700000000000002", True)])
def test_only_a_name_with_a_whole_token_is_a_runs(name, is_a_runs):
    found = [
        query("1", "etl", 0, [name]),
        query("1", "etl", 0, [], f'/* {{"target_name": "{name}"}} */ INSERT'),
        prepared_transaction(f"{name}_1", "etl", (0, 0)),
    ]
    assert [each.app_names for each in found] == [{name} if is_a_runs else set()] * 3


def test_a_strangers_query_with_the_id_of_one_that_was_ended_is_left_alone(stage):
    stage.cover("lake/", place := MadeUp())
    run = stage.cut_short("lake/a")
    strangers = query("daily", "analyst", 0, ["lockd-1700000000000001"])
    place.running = [query("daily", "etl", 0, [run.app_name]), strangers]
    stage.turn_until(lambda: stage[run].has_ended)
    assert place.running == [strangers]


@pytest.mark.parametrize("url", ["postgresql://h:5432/db?user=u&password=SEK@RET", "mysql://u:SEK@RET@h/db"])
def test_an_at_sign_that_would_put_a_password_in_the_label_is_refused(url):
    with pytest.raises(Invalid, match="%40") as refusal:
        kinds.parse_coverage(f"dw/={url}")
    assert "RET" not in str(refusal.value)
    assert kinds.parse_coverage(f"dw/={url.replace('K@', 'K%40')}").url.host == "h"


def test_a_place_that_always_answers_a_little_late_clears_in_the_end(stage, monkeypatch):
    monkeypatch.setattr(askers, "PATIENCE_SECONDS", 1)
    stage.cover("lake/", place := MadeUp())
    place.fault = lambda _: time.sleep(1.5)
    run = stage.cut_short("lake/a")
    stage.turn_until(lambda: stage[run].has_ended or len(place.listings) > 4)
    assert stage[run].has_ended


def test_a_database_that_has_answered_once_is_left_to_sleep_until_a_run_settles(stage, monkeypatch):
    monkeypatch.setattr(askers, "_CHECK_SECONDS", 0)
    stage.cover("dw/", database := MadeUp("postgresql", QuestionPace(0, 0)))
    checks = []

    def check():
        checks.append(None)
        return throttle([]) if len(checks) < 3 else []

    database.check = check
    stage.turn_until(lambda: len(checks) >= 3)
    for _ in range(10):
        stage.turn()
        time.sleep(0.01)
    assert len(checks) == 3 and not database.listings
    run = stage.cut_short("dw/a", REQUEST)
    stage.turn_until(lambda: stage[run].has_ended)
    assert len(checks) > 3


def test_a_query_sent_before_a_slow_probe_first_answers_is_ended(stage):
    stage.cover("both/", probe := MadeUp("probe"), warehouse := MadeUp())
    probe.fault = throttle
    run = stage.cut_short("both/a", SSH)
    stage.turn_until(lambda: warehouse.listings and len(probe.listings) > 2)
    warehouse.running = [query("1", "etl", 0, [run.app_name])]
    probe.fault = lambda _: None
    stage.turn_until(lambda: stage[run].has_ended)
    assert not warehouse.running


def test_a_login_that_is_added_clears_a_run_that_was_already_stale(stage):
    run, uncovered = stage.cut_short("hr/a"), stage.cut_short("ops/a")
    assert stage[run].stale
    stage.wait(30)
    stage.restart_with("hr/", place := MadeUp())
    later = query("2", "etl", 5, [])
    place.running = [query("1", "etl", 30, [run.app_name]), later]
    stage.turn_until(lambda: stage[run].has_ended)
    assert place.running == [later] and stage[uncovered].is_settling


def test_a_run_whose_prefix_was_dropped_says_so_and_clears_when_it_is_back(stage):
    run = stage.cut_short("lake/a")
    stage.restart_with("other/", MadeUp())
    stage.turn()
    assert stage[run].stale and "no longer has a --warehouse" in stage[run].settling
    assert "--now" in stage[run].outstanding[0].remedy and "by itself" not in stage[run].outstanding[0].remedy
    stage.restart_with("lake/", MadeUp())
    stage.turn_until(lambda: stage[run].has_ended)


def test_a_mutation_is_waited_for_if_a_query_of_the_runs_can_have_started_it(stage):
    def mutation(name, age):
        return query(name, "", age, [])._replace(is_detached=True)

    stage.cover("lake/", place := MadeUp(), logins=["etl"])
    run = stage.cut_short("lake/a")
    older, ours, later = mutation("older", 600), mutation("ours", 0), mutation("later", 0)
    place.running = [older, query("alter", "etl", 0, [])]
    stage.turn_until(lambda: "query alter" in stage[run].settling)
    stage.wait(10)
    place.running = [older, ours]
    stage.turn_until(lambda: stage[run].settling.startswith("query ours on nowhere to end"))
    place.running = [older, later]
    stage.turn_until(lambda: stage[run].has_ended)
    assert "session_ended" not in stage.of(run)
