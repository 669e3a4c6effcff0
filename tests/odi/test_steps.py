"""The ODI steps, on real Groovy and a real server. ODI itself is a stand-in."""

import json
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from lockd.api import keys
from lockd_client import Busy
from tests.conftest import require
from tests.harness.docs import recipe
from tests.harness.loaders import PARTS, UNUSABLE_PATTERNS, check_logs
from tests.harness.proxy import Proxy
from tests.harness.waiting import free_port, until
from tests.lockctl import test_shell_client
from tests.odi.agent import CLIENT, Agent, Site, StepFailed

pytestmark = pytest.mark.slow

PAGE = "docs/how-to/odi.md"
# Like many SQL clients, it pads its rows and puts a heading above them.
SQL_CLIENT = """
import sqlite3, sys
print("PLAN_STATE\\n----------")
for (state,) in sqlite3.connect(sys.argv[1]).execute(sys.stdin.read()):
    print(f" {state}  ")
"""

impostor = test_shell_client.impostor


@pytest.fixture(scope="session")
def agent():
    with closing(Agent(require(shutil.which("groovy"), "groovy"))) as started:
        yield started


@pytest.fixture
def site(agent, server, tmp_path):
    made = Site(agent, tmp_path, server.url)
    with closing(made.repository):
        yield made


@pytest.fixture
def story(client, name):
    """The name's runs, oldest first."""
    return lambda: [(run.attempt, run.outcome or "running") for run in client.history(name)][::-1]


def fails(message):
    return pytest.raises(StepFailed, match=message)


def probe(site, guid):
    return [str(site.home / "probe.sh"), guid, sys.executable, "-c", SQL_CLIENT, str(site.repository_file)]


def test_a_normal_run_records_its_own_variables_and_counts(site, client, name, story):
    site.start(name, {"DW.DAY": "of another instance"})
    text = "a&b=c+d %20 'I$_X' \"${x}\" C:\\new 매출"
    variables = {"DW.DAY": "2026-12-31", "DW.TEXT": text, "DW.UNSET": None}
    plan = site.start(name, {**variables, "DW.DB_PASSWORD": "hunter2", "DW.LONG": "x" * 9000})
    assert plan("LP_START") == plan("LP_GUARD")
    plan.run_mapping("Load sales", rows=9, inserted=5, updated=3, deleted=1, errors=0)
    plan("LP_REPORT")
    plan("LP_COMPLETE")

    assert story() == [(1, "complete")]
    [run] = client.history(name)
    assert (run.guid, run.rows, run.inserted, run.updated, run.deleted) == (plan.guid, 9, 5, 3, 1)
    params = dict(run.params)
    assert 1900 < len(params.pop("DW.LONG")) < 2100
    assert params == {**variables, "DW.UNSET": "", "DW.DB_PASSWORD": "***"}


def test_a_double_run_is_refused_and_its_exception_steps_spare_the_holder(site, client, name):
    name += " C:\\new & 'x'"
    first, second = site.start(name), site.start(name)
    first("LP_START")
    with fails(f"(?s)is busy.*{first.guid[:8]}") as refusal:
        second("LP_START")
    assert name in str(refusal.value)
    second("LP_DOUBLE_RUN")
    second("LP_ERROR")
    assert [run.status for run in client.history(name)] == ["A", "R"]


def test_a_restart_that_skips_the_first_step_is_guarded(site, client, name, story):
    plan, rival = site.start(name, {"DW.DAY": "1"}), site.start(name)
    plan("LP_START")
    plan("LP_ERROR")
    assert story() == [(1, "failed")]
    with fails("failed"):
        plan("LP_COMPLETE")

    rival("LP_START")
    plan.restart()
    with fails("is busy"):
        plan("LP_GUARD")
    rival("LP_COMPLETE")
    plan.restart()
    plan("LP_GUARD")
    assert "has completed since this plan stopped" in plan.summary
    plan("LP_COMPLETE")
    assert story() == [(1, "failed"), (1, "complete"), (2, "busy"), (3, "complete")]
    assert next(iter(client.history(name))).params == {"DW.DAY": "1"}


def test_a_plan_that_lost_its_lease_can_neither_write_nor_complete(site, client, lockctl, name, story):
    plan = site.start(name)
    plan("LP_START")
    lockctl("force-release", name, "--run", client.status(name).runs[0].id, "--reason", "the agent crashed")
    for step in ("LP_GUARD", "LP_COMPLETE"):
        with fails("the agent crashed"):
            plan(step)
    assert story() == [(1, "force_released")]


def test_a_restart_may_begin_at_the_last_step(site, server, impostor, name, story):
    site.configure(f"url = {impostor('<html>Please sign in</html>').url}, {server.url}", "retry_seconds = 0")
    never_started, plan = site.start(name), site.start(name)
    never_started.restart()
    with fails("has no run"):
        never_started("LP_COMPLETE")
    plan("LP_START")
    for _ in range(2):
        plan.restart()
        plan("LP_COMPLETE")
        assert story() == [(1, "superseded"), (2, "complete")]


def test_a_restart_finds_its_run_behind_a_thousand_others(site, client, name):
    plan = site.start(name)
    plan("LP_START")
    plan("LP_COMPLETE")
    client.acquire(name, guid="holder")
    for rival in range(1000):
        with pytest.raises(Busy):
            client.acquire(name, guid=f"rival-{rival}")
    plan.restart()
    plan("LP_COMPLETE")


def test_the_sweep_frees_only_stopped_plans(site, client, name, story):
    stopped, restarted = site.start(name), site.start(f"{name}/restarted")
    stopped("LP_START")
    restarted("LP_START")
    client.acquire(f"{name}/foreign", guid="of another repository")
    stopped.stop()
    restarted.restart()
    site.start(None)("LP_SWEEP")
    assert story() == [(1, "failed")]
    assert client.status(f"{name}/restarted").runs
    assert client.status(f"{name}/foreign").runs


def test_keep_frees_a_stopped_plan(site, server, client, shell, tmp_path, name, story):
    plan = site.start(name)
    plan("LP_START")
    # A short TTL makes keep look often.
    client.acquire(name, guid=plan.guid, ttl=3, on_expiry="hold")
    renewed_at = client.status(name).runs[0].heartbeat_at
    sqlplus = tmp_path / "sqlplus"
    sqlplus.write_text(f"#!/bin/sh\nexec {shlex.join(probe(site, plan.guid)[2:])}\n")
    sqlplus.chmod(0o755)
    script = (
        recipe(PAGE, "lockctl keep").replace("dw/LP_NIGHTLY", name).replace("/opt/lockd/odi", str(CLIENT))
    )
    sh = shell("sh", "-c", LOCKD_ADDR=server.address, BATCH_GUID=plan.guid, STAND_INS=str(tmp_path))
    sh(f'PATH="$STAND_INS:$PATH"\n{script}')
    until(lambda: client.status(name).runs[0].heartbeat_at > renewed_at)
    plan.stop()
    until(lambda: story() == [(1, "failed")])


@pytest.mark.parametrize(("guid", "exits"), [("no-such-plan", 1), ("it's", 2), ("", 2)])
def test_the_probe_does_not_guess(site, guid, exits):
    done = subprocess.run(probe(site, guid), capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (exits, "")
    assert done.stderr.startswith("probe.sh: ")


def test_a_session_keeps_its_tag(site, server, name):
    plan = site.start(name)
    tag = plan("WORK_TABLE_TAG")
    plan.restart()
    assert plan.generate("WORK_TABLE_TAG", "I$_<?=vSess?>") == f"I$_{tag}"

    plan.instance.clear()
    with fails("needs a scope"):
        plan("WORK_TABLE_TAG")
    site.configure(f"url = {server.url}", "scope = prod")
    other = plan("WORK_TABLE_TAG")
    assert other != tag
    assert len(other) == len(tag) == 7


def test_a_plan_learns_its_application_name(site, client, name):
    statement = site.start(name).generate("APP_NAME")
    assert f"SET_IDENTIFIER('lockd-{client.status(name).runs[0].token}')" in statement


def test_rejects_and_unreadable_logs_fail_the_report(site, name, tmp_path):
    plan, log = site.start(name), tmp_path / "sales.bad"
    plan.run_mapping("Check", errors=3)
    with fails("3 errors in step Check, more than the 2 allowed"):
        plan("LP_REPORT", ("maxErrors: null", "maxErrors: 2"))

    plan.run_mapping("Load", errors=0)
    with_log = ("null, errorLog: null", f"0, errorLog: '{log}'")
    with fails("cannot read the error log"):
        plan("LP_REPORT", with_log)
    plan("LP_REPORT", ("null, logOptional: false", f"'{log}', logOptional: true"))
    with fails("type cp1252"):
        plan("LP_REPORT", ("errorLog: null", f"errorLog: '{log}', logEncoding: 'WE8MSWIN1252'"))
    log.write_text("\r\n" + "bad row\r\n \r\n" * 5000 + "last", encoding="utf-16")
    with fails("5,?001 errors in step Load"):
        plan("LP_REPORT", with_log)


@pytest.mark.slow
@pytest.mark.parametrize("part", PARTS)
def test_every_sample_log_is_counted_or_refused(site, client, name, tmp_path, part):
    plan = site.start(name)

    def report(step, file, options):
        plan.run_mapping(step)
        # Groovy reads JSON's strings, if no $ in them is left to be expanded.
        typed = [f"log{name[4:].title()}: {json.dumps(value)}" for name, value in options.items()]
        arguments = ", ".join([f"errorLog: '{file}'", *typed]).replace("$", "\\$")
        try:
            plan("LP_REPORT", ("errorLog: null, logOptional: false", arguments))
        except StepFailed as error:
            return str(error)
        return ""

    check_logs(part, client, name, tmp_path, report)


def test_a_pattern_that_not_every_client_would_read_alike_is_refused(site, name):
    plan = site.start(name)
    plan.run_mapping("Load")
    for pattern in UNUSABLE_PATTERNS:
        with fails("logMatch (cannot be used|is not a regular expression)"):
            plan("LP_REPORT", ("errorLog: null", f"errorLog: 'a.bad', logMatch: {json.dumps(pattern)}"))


def test_several_logs_are_counted_with_no_excerpt(site, client, name, tmp_path):
    plan = site.start(name)
    plan.run_mapping("Load")
    for file in ("a.bad", "r_1.bad", "r_2.bad"):
        (tmp_path / file).write_text("Kim\n")
    logs = [f"{tmp_path}/{each}" for each in ("a.bad", "r_*.bad", "r_1.bad", "none_*")]
    plan("LP_REPORT", ("null, logOptional: false", f"{logs}, logOptional: true, noExcerpt: true"))
    detail = client.run(next(iter(client.history(name))).id)
    assert (detail.run.errors, detail.error_log) == (3, "")


def test_an_enclosing_runs_no_excerpt_holds(site, client, name, tmp_path, monkeypatch):
    monkeypatch.setenv("LOCKD_NO_EXCERPT", "1")
    (tmp_path / "a.bad").write_text("Kim\n")
    with closing(Agent(shutil.which("groovy"))) as site.agent:
        plan = site.start(name)
        plan.run_mapping("Load")
        plan("LP_REPORT", ("errorLog: null", f"errorLog: '{tmp_path}/a.bad'"))
    detail = client.run(next(iter(client.history(name))).id)
    assert (detail.run.errors, detail.error_log) == (1, "")


def test_a_plan_queues_for_the_names_in_its_section(site, server, client, name):
    table = f"{name}/table"
    site.configure(
        f"url = {server.url}", "[lp_backfill]", f"name = {name}", "wait = 1m", "ttl = 2h", f"write = {table}"
    )
    client.acquire(table, guid="holder")

    def make_way():
        until(lambda: client.status(name).waiters)
        client.complete(table, guid="holder")

    with ThreadPoolExecutor() as pool:
        made_way = pool.submit(make_way)
        site.start("LP_BACKFILL")("LP_START")
        made_way.result()
    [run] = client.status(name).runs
    assert (list(run.writes), run.ttl_seconds) == ([table], 7200)


def test_a_lost_reply_is_retried_elsewhere_and_counts_once(site, server, client, name):
    plan = site.start(name)
    plan.run_mapping("Load", rows=7)
    with closing(Proxy(server.url.removeprefix("http://"))) as link:
        link.lose_replies_with = b"run.rows=7"
        site.configure(f"url = http://127.0.0.1:{free_port()}, http://{link.address}, {server.url}")
        plan("LP_REPORT")
        assert link.replies_lost
    assert [run.rows for run in client.history(name)] == [7]


def test_only_an_answer_from_lockd_lets_a_plan_start(site, server, name):
    site.configure(f"url = http://127.0.0.1:{free_port()}, {server.url}/elsewhere", "retry_seconds = 1")
    with fails("no answer to Acquire in 1s.*ConnectException.*elsewhere"):
        site.start(name)("LP_START")


def test_keys_and_tls(site, start_server, certificate, tmp_path, name):
    key_file = tmp_path / "keys.jsonl"
    (site.home / "odi.key").write_text(keys.add(key_file, "odi", "runner", ["dw/"]) + "\r\n")
    (site.home / "other.key").write_text(keys.add(key_file, "other", "runner", []))
    secure = start_server(
        None, "--keys", key_file, "--tls-cert", certificate.cert, "--tls-key", certificate.key
    )
    common = [f"url = {secure.url}", "retry_seconds = 0", "prefix = dw/"]
    trust, key = f"ca_file = {certificate.cert}", "api_key_file = odi.key"
    plan = site.start("LP_NIGHTLY")

    site.configure(*common, key)
    with fails("SSLHandshakeException"):
        plan("LP_START")
    site.configure(*common, trust)
    with fails("API key"):
        plan("LP_START")
    site.configure(*common, trust, key)
    plan("LP_START")
    assert secure.sql("SELECT job_name, status_indicator FROM wc_system_status_d") == [("dw/LP_NIGHTLY", "R")]

    plan.stop()
    site.configure(*common, trust, "api_key_file = other.key")
    with fails("may not end run 1 of dw/LP_NIGHTLY"):
        plan("LP_SWEEP")


def test_a_key_goes_in_the_clear_only_to_loopback_or_when_told(site, impostor):
    web, plan = impostor("answer=granted\nrun.token=5\n"), site.start("LP_NIGHTLY")
    (site.home / "odi.key").write_text("k")
    # This is 127.0.0.1 to Java, but not to the steps, so the test sends nothing off the machine.
    far, key = f"url = http://2130706433:{web.server_port}", "api_key_file = odi.key"
    site.configure(far, key)
    with fails("in the clear.*insecure_no_tls"):
        plan("LP_START")
    assert web.authorizations == []
    for lines in ([far, key, "insecure_no_tls = true"], [f"url = {web.url}", key]):
        site.configure(*lines)
        plan("LP_START")
    assert web.authorizations == ["Bearer k"] * 2


def test_variables_never_fail_a_start(site, client, name):
    site.start(name, {f"V{number}": "1" for number in range(600)})("LP_START")
    assert client.status(name).runs[0].params["LOCKD_NOTE"] == "101 more variables were left out"
    site.repository.execute("DROP TABLE SNP_LPI_VAR")
    site.start(f"{name}/2")("LP_START")
    assert "could not be read" in client.status(f"{name}/2").runs[0].params["LOCKD_NOTE"]


def test_a_variables_latest_logged_value_is_the_one_recorded(site, client, name):
    plan = site.start(name, {"DW.DAY": None})
    site.repository.executescript(
        """CREATE TABLE SNP_LPI_VAR_LOG AS
           SELECT I_LP_INST, VAR_NAME, day AS VAR_VALUE, day AS START_DATE
           FROM SNP_LPI_VAR, (SELECT '2026-12-31' AS day UNION ALL SELECT '2026-12-30')"""
    )
    plan("LP_START")
    assert client.status(name).runs[0].params == {"DW.DAY": "2026-12-31"}


def test_mistakes_are_named(site, server, name, story):
    plan, url = site.start(name), f"url = {server.url}"
    for lines, message in [
        ([url, "[LP_X]", "writes = t"], "line 3 of .* The keys here are: .*write"),
        ([url, "write = t"], "line 2 of .* write goes under a"),
        ([url, "[LP_X]", "prefix = dw/"], "line 3 of .* prefix goes above the first section"),
        (["url = 127.0.0.1:7421"], "must look like https://HOST:PORT"),
        ([url, "api_key_file = missing.key"], "cannot read .*missing.key"),
        ([url, "ttl = soon"], "ttl_seconds"),
    ]:
        site.configure(*lines)
        with fails(message):
            plan("LP_START")

    site.configure(url)
    plan.instance["RESTART_ATTEMPTS"] = 0
    with fails("first_attempt = 0"):
        plan("LP_START")
    site.configure(url, "first_attempt = 0")
    plan("LP_START")
    assert story() == [(1, "running")]
    plan.instance.clear()
    with fails("inside a load plan"):
        plan("LP_GUARD")


def test_each_scenario_is_a_step_with_its_own_baseline(site, client, name):
    plan = site.start(name)
    plan("LP_STEP_BEGIN")
    plan.run_mapping("Load")
    plan("LP_STEP_END")
    plan("LP_STEP_BEGIN")
    plan("LP_STEP_BEGIN", ("(null)", "('Check')"))
    [run] = client.status(name).runs
    limits = {step.name: bool(step.overrun_after_seconds) for step in run.open_steps}
    assert limits == {"LOAD_SALES": True, "Check": False}
    plan.previous_step["STATUS"] = "E"
    with fails("step Load failed"):
        plan("LP_STEP_END", ("(null)", "('Check')"))
    assert {step.name: step.status for step in client.run(run.id).steps} == {"LOAD_SALES": "R", "Check": "F"}


def test_a_dbas_hint_reaches_a_module(site, server, shell, name):
    plan, insert = site.start(name), recipe(PAGE, "vJobVars")
    shell("sh", "-c", LOCKD_ADDR=server.address)(recipe(PAGE, "job set").replace("dw/LP_NIGHTLY", name))
    assert plan.generate("JOB_VARS", insert).startswith("INSERT /*+ PARALLEL(8) */ INTO")
    plan.instance.clear()
    assert plan.generate("JOB_VARS", insert).startswith("INSERT /*+ APPEND */ INTO")


@pytest.mark.parametrize("setting", ["once_per = month", "once_variable = dw.day"])
def test_a_period_is_loaded_once(site, server, name, story, zone, setting):
    site.configure(f"url = {server.url}", f"timezone = {zone}", f"[{name}]", setting)
    first, second = (site.start(name, {"DW.DAY": "2026-12-31"}) for _ in range(2))
    first("LP_START")
    site.repository.execute("UPDATE SNP_LPI_VAR SET VAR_VALUE = '2027-01-01' WHERE I_LP_INST = 1")
    first("LP_GUARD")
    first("LP_COMPLETE")
    with fails("Already done"):
        second("LP_START")
    second("LP_ERROR")
    assert story() == [(1, "complete"), (1, "skipped")]
    if "variable" in setting:
        for variables in ({}, {"DW.DAY": None}, {"DW.DAY": " "}):
            with fails("dw.day, which has no value"):
                site.start(name, variables)("LP_START")


def test_the_settings_lock_what_they_say(site, server, client, name):
    for number, (heading, written, encoding, newline) in enumerate(
        [
            ("[LP_X]  # the facts", "t/a, t/판매  # fact, it's big", "utf-8-sig", "\r\n"),
            (f"[{name}/lp_x]", "\"t/a\",\xa0't/판매',", "utf-16", "\r\n"),
            ('[ "LP_X" ]', "t/a,t/판매\t# fact", "utf-8", "\r"),
        ]
    ):
        lines = ["; a note", f"URL = '{server.url}'", f"prefix = {name}/", heading, f" Write={written}"]
        (site.home / "lockd.conf").write_bytes(newline.join([*lines, 'read = "t/b #1"']).encode(encoding))
        plan = site.start("LP_X")
        plan("LP_START")
        [run] = client.status(f"{name}/LP_X").runs
        assert (list(run.writes), list(run.reads)) == (["t/a", "t/판매"], ["t/b #1"]), number
        plan("LP_COMPLETE")


def test_what_could_be_read_two_ways_is_refused_with_its_line(site, server, name, story):
    plan = site.start(name)
    for written in ["a; b", "a b", '"a, b"', "[a, b]", "a#fact", "“a”", "t/*", " #TABLE", "a\u200b"]:
        site.configure(f"url = {server.url}", f"[{name}]", f"write = {written}")
        with fails("line 3 of"):
            plan("LP_START")
    (site.home / "lockd.conf").write_bytes(f"# é\nurl = {server.url}\nprefix = é/".encode("cp1252"))
    with fails("line 3 of .* UTF-8"):
        plan("LP_START")
    assert story() == []


def test_a_section_that_names_no_plan_is_never_passed_over(site, server, client, name):
    plan, common = site.start("LP_SALES"), [f"url = {server.url}", f"prefix = {name}/"]
    for heading in ("[other/LP_SALES]", "[LP-SALES]"):
        site.configure(*common, heading, "write = t")
        with fails("line 3 of .* but this plan is LP_SALES"):
            plan("LP_START")
    site.start("LP_SALES2")
    site.configure(*common, "[LP_SALES2]", "[LP_SALSE]")
    plan("LP_START")
    assert "line 4 of" in plan.summary
    assert "[LP_SALSE]" in client.status(f"{name}/LP_SALES").runs[0].params["LOCKD_WARNING"]


def test_another_plans_section_stops_no_load(site, server, client, name):
    others = ["[LP_AP]", "[LP_LOAD_2025]", "[LP_SALES_EU]", "name = Sales (EU)"]
    site.configure(f"url = {server.url}", f"prefix = {name}/", *others)
    for plan in ("LP_AR", "LP_LOAD_2026", "LP_SALES_US"):
        site.start(plan)("LP_START")
        assert client.status(f"{name}/{plan}").runs


def test_the_example_settings_work(site, server, client, name):
    example = (CLIENT / "lockd.conf.example").read_text().replace("dw/", f"{name}/").splitlines()
    local = [line for line in example if not line.startswith(("url", "api_key_file", "ca_file"))]
    site.configure(f"url = {server.url}", *local)
    site.start("LP_NIGHTLY")("LP_START")
    assert client.status(f"{name}/LP_NIGHTLY").runs[0].once


def test_steps_hold_nothing_that_odi_would_substitute():
    steps = {path.name: path.read_text() for path in CLIENT.glob("steps/*.groovy")}
    marks = ("<%", "<?", "<@", "<$", "#")
    assert steps
    assert [name for name, source in steps.items() if any(mark in source for mark in marks)] == []


def test_an_observed_plan_is_recorded_beside_a_holder_and_may_be_guarded_alone(site, server, client, name):
    client.acquire(name, guid="holder")
    settings = [f"url = {server.url}", "observe = true", "observe_timeout_seconds = 60"]
    site.configure(*settings)
    plan = site.start(name)
    plan("LP_START")
    plan.run_mapping("MAP", rows=5, errors=2)
    plan("LP_REPORT", ("maxErrors: null", "maxErrors: 1"))
    assert "only observed" in plan.summary
    plan("LP_COMPLETE")
    run = next(client.history(name))
    assert (run.observed, run.rows, run.state) == (True, 5, "ended")

    site.configure(*settings, f"[{name}]", "observe = false")
    with fails("holder"):
        site.start(name)("LP_START")


@pytest.mark.parametrize("setting", ["", "api_key_file = missing"])
def test_no_step_of_an_observed_plan_needs_lockd(site, name, setting):
    site.configure(f"url = http://127.0.0.1:{free_port()}", setting, f"[{name}]", "observe = true")
    plan = site.start(name)
    assert (plan("LP_START"), plan("APP_NAME")) == ("0", "lockd-0") and "only observed" in plan.summary
    plan.run_mapping("MAP", rows=5)
    for step in (
        "LP_GUARD",
        "JOB_VARS",
        "LP_STEP_BEGIN",
        "LP_REPORT",
        "LP_STEP_END",
        "LP_ERROR",
        "LP_COMPLETE",
    ):
        plan(step)
    tag = plan("WORK_TABLE_TAG")
    assert len(tag) == 7 and tag == plan("WORK_TABLE_TAG") != site.start(name)("WORK_TABLE_TAG")
    plan.previous_step["STATUS"] = "E"
    with fails("step MAP failed"):
        plan("LP_STEP_END")
