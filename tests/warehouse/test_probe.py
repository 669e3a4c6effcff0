"""What lockd tells a probe, and what it makes of each answer."""

from types import SimpleNamespace

import psutil
import pytest

from lockd.settling import probe
from lockd.settling.kinds import open_place, parse_coverage
from lockd.settling.place import Trouble
from lockd_shared import probes
from tests.harness.docs import recipe
from tests.harness.runs import last_run
from tests.harness.waiting import until


@pytest.fixture
def program(tmp_path):
    def write(script):
        path = tmp_path / "the probe"
        path.write_text(f"#!/bin/sh\ncd '{tmp_path}'\n{script}\n")
        path.chmod(0o755)
        return path

    return write


@pytest.fixture(autouse=True)
def little_patience(monkeypatch):
    monkeypatch.setattr(probe, "PATIENCE_SECONDS", 0.02)


def opened(path):
    return open_place(parse_coverage(f"pods/=probe:{path}").url)


def settling_run(number, look=0):
    given = {"name": f"pods/{number}", "guid": "g", "host": "", "pid": None, "app_name": f"lockd-{number}"}
    return SimpleNamespace(id=number, token=number, settlement=SimpleNamespace(look=look), **given)


def held(place, runs):
    """Ask about one at a time, as the server does."""

    def is_held(run):
        try:
            return bool(place.survey([run]).sessions)
        except Trouble:
            return True

    return {run.app_name for run in runs if is_held(run)}


def fail(client, name):
    run = client.acquire(name, guid="g")
    client.fail(name, guid="g")
    return run


@pytest.mark.parametrize(("script", "is_running"), [("echo running", True), (r"printf ' ENDED\r\n'", False)])
def test_an_answer(program, script, is_running):
    assert probes.says_running([program(script)], 60) is is_running


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("true", "printed '', not"),
        ("echo ended; echo running", "printed 'ended running', not"),
        (r"printf 'ended\377'", "not `running` or `ended`"),
        ("echo ended; echo no such cluster >&2; exit 3", "exited 3: no such cluster"),
        ("echo ended; kill -9 $$", "killed by signal 9"),
        ("yes ended", "far more"),
        ("seq 200000 >&2; exit 1", "exited 1: .{1,300}200000$"),
    ],
)
def test_anything_else_is_no_answer(program, script, cause):
    with pytest.raises(probes.NoAnswer, match=cause):
        probes.says_running([program(script)], 60)


@pytest.mark.parametrize("then", ["wait", "echo ended", "exec >&- 2>&-; wait"])
def test_a_time_out_kills_all_that_the_probe_started(program, tmp_path, then):
    quiet = ">&- 2>&-" if "exec" in then else ""
    with pytest.raises(probes.NoAnswer, match="within 2 seconds"):
        probes.says_running([program(f"sleep 100 {quiet} & echo $! >child; {then}")], 2)

    def has_gone():
        try:
            return psutil.Process(int((tmp_path / "child").read_text())).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    until(has_gone, 20)


def test_the_probe_gets_the_run_as_text_and_none_of_the_servers_secrets(start_server, program, tmp_path):
    secrets = {"LOCKD_SOMETHING": "hunter2", "PGPASSWORD": "hunter2", "DATABRICKS_TOKEN": "hunter2"}
    path = program('env >seen; echo "$#" >arguments; echo ended')
    client = start_server(None, f"--warehouse=pods/=probe:{path}", env=secrets).client()
    name = "pods/$(touch made); 'é"
    run = fail(client, name)
    client.wait(name, timeout=60)
    seen = dict(line.split("=", 1) for line in (tmp_path / "seen").read_text().splitlines())
    assert {name: value for name, value in seen.items() if name.startswith("LOCKD_")} == {
        "LOCKD_NAME": name,
        "LOCKD_GUID": "g",
        "LOCKD_RUN_ID": str(run.id),
        "LOCKD_TOKEN": str(run.token),
        "LOCKD_APP_NAME": f"lockd-{run.token}",
        "LOCKD_HOST": run.host,
        "LOCKD_PID": str(run.pid or ""),
    }
    assert "hunter2" not in seen.values() and not (tmp_path / "made").exists()
    assert (tmp_path / "arguments").read_text() == "0\n"


def test_each_run_is_held_by_its_own_answer(start_server, program, tmp_path):
    (tmp_path / "pods").mkdir()
    for name, answer in {"busy": "running", "done": "ended"}.items():
        (tmp_path / "pods" / name).write_text(answer)
    path = program('cat "$LOCKD_NAME"')
    client = start_server(None, f"--warehouse=pods/=probe:{path}").client()
    for name in ("pods/busy", "pods/broken", "pods/done"):
        fail(client, name)
    client.wait("pods/done", timeout=60)
    until(lambda: last_run(client, "pods/broken").stale)
    assert "the probe exited 1: cat: pods/broken: No such file" in last_run(client, "pods/broken").settling
    busy = last_run(client, "pods/busy")
    assert not busy.stale and str(path) in busy.settling and "cannot" not in busy.settling
    for name in ("pods/busy", "pods/broken"):
        (tmp_path / name).write_text("ended")
        client.wait(name, timeout=60)
        assert "Ended" not in last_run(client, name).description


def test_a_slow_answer_delays_no_other_run_and_is_collected_later(program, tmp_path):
    place = opened(program('[ "$LOCKD_RUN_ID" = 2 ] || until [ -e go ]; do sleep 0.1; done; echo ended'))
    runs = [settling_run(1), settling_run(2)]
    until(lambda: held(place, runs) == {"lockd-1"}, 20)
    (tmp_path / "go").touch()
    until(lambda: not held(place, runs))


def test_an_answer_to_an_earlier_look_clears_nothing(program, tmp_path):
    (tmp_path / "answer").write_text("ended")
    place = opened(program("a=$(cat answer); touch asked; until [ -e go ]; do sleep 0.1; done; echo $a"))
    assert held(place, [settling_run(1)])
    until((tmp_path / "asked").exists)
    (tmp_path / "answer").write_text("running")
    (tmp_path / "go").touch()
    assert all(held(place, [settling_run(1, look=1)]) for _ in range(20))


def test_many_runs_share_a_few_processes(program, tmp_path):
    place = opened(program('touch "began-$LOCKD_RUN_ID"; until [ -e go ]; do sleep 0.1; done; echo ended'))
    runs = [settling_run(number) for number in range(1, 41)]
    held(place, runs)
    until(lambda: len(list(tmp_path.glob("began-*"))) >= probe.PROCESSES_AT_ONCE)
    assert len(held(place, runs)) == 40
    assert len(list(tmp_path.glob("began-*"))) == probe.PROCESSES_AT_ONCE
    (tmp_path / "go").touch()
    until(lambda: not held(place, runs))


def test_a_program_that_is_removed_later_is_no_answer(program, monkeypatch):
    monkeypatch.setattr(probe, "PATIENCE_SECONDS", 60)
    path = program("echo ended")
    place = opened(path)
    path.unlink()
    with pytest.raises(Trouble, match="could not be started"):
        place.survey([settling_run(1)])
    with pytest.raises(Trouble, match="is not a file"):
        place.check()


@pytest.mark.parametrize(
    ("name", "complaint"), [("missing", "not a file"), ("", "not a file"), ("plain", "not executable")]
)
def test_a_program_that_cannot_run_is_named_at_start(shell, tmp_path, name, complaint):
    (tmp_path / "plain").touch()
    options = ("--db=l.db", "--grpc=127.0.0.1:0", "--http=127.0.0.1:0")
    refusal = shell("lockd")("serve", *options, f"--warehouse=pods/=probe:{tmp_path / name}", exits=1)
    assert f"{tmp_path / name} is {complaint}" in refusal.stderr


def test_the_recipe_for_a_probe_of_your_own(program, tmp_path):
    path = program(recipe("docs/how-to/probe.md", "/mnt/loads").replace("/mnt/loads", str(tmp_path)))
    run = {"LOCKD_APP_NAME": "lockd-7"}
    with pytest.raises(probes.NoAnswer):
        probes.says_running([path], 60, run)
    (tmp_path / "active").mkdir()
    assert not probes.says_running([path], 60, run)
    (tmp_path / "active/lockd-7").touch()
    assert probes.says_running([path], 60, run)
