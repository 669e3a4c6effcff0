"""What only `lockctl.sh` has to get right. test_contract.py has what it shares with `lockctl`."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from lockd.api import keys
from tests.conftest import require
from tests.harness.http import fetch
from tests.harness.proxy import Proxy
from tests.harness.runs import await_heartbeat, last_run
from tests.harness.shell import finish
from tests.harness.waiting import until
from tests.lockctl.test_contract import SCRIPT, SHELLS, UNTIL_RELEASED, script_under

pytestmark = pytest.mark.slow

TERMS = """
    token=5 ttl=60 stop_reason= stop_signal=TERM ok_signals= ok_exits= leftovers=wait end_seconds=600
    max_errors= is_launcher= database_ports= database_clients=psql remote_programs= file_movers=
    LOCKD_NAME=n LOCKD_GUID=g
"""
GRANT = "exit=0\n" + "".join(f"grant.{each}\n" for each in TERMS.split())
QUICK_GRANT = GRANT.replace("ttl=60", "ttl=1")


@pytest.fixture
def script(shell, server):
    return shell(*script_under("dash"), LOCKD_URL=server.url)


@pytest.fixture
def link(server):
    with closing(Proxy(server.url.removeprefix("http://"))) as proxy:
        proxy.url = f"http://{proxy.address}"
        yield proxy


@pytest.fixture
def impostor():
    """Start a web server that gives one reply to everything, and notes each body and Authorization header."""
    started = []

    def start(body, status=200):
        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                self.server.bodies.append(self.rfile.read(int(self.headers.get("Content-Length", 0))))
                body, status = self.server.reply
                self.server.authorizations.append(self.headers.get("Authorization"))
                self.send_response(status)
                self.end_headers()
                self.wfile.write(body.encode())

            do_GET = do_POST

            def log_message(self, *_):
                """Keep requests out of the test's output."""

        web = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        web.url, web.authorizations = f"http://127.0.0.1:{web.server_port}", []
        web.reply, web.bodies = (body, status), []
        threading.Thread(target=web.serve_forever, args=(0.02,), daemon=True).start()
        started.append(web)
        return web

    yield start
    for web in started:
        web.shutdown()
        web.server_close()


def test_shellcheck_is_clean():
    checked = subprocess.run([require(shutil.which("shellcheck"), "shellcheck"), SCRIPT], capture_output=True)
    assert checked.returncode == 0, checked.stdout.decode()


def test_it_fails_over_past_silent_and_failing_addresses(script, server, client, link, impostor, name):
    link.silent = True
    failing = impostor("error=UNAVAILABLE\nmessage=no database\n", 503)
    urls = f"{link.url}, {failing.url},{server.url}/\r"
    assert script("run", name, "--", "echo", "ran", env={"LOCKD_URL": urls}).stdout == "ran\n"
    assert [run.status for run in client.history(name)] == ["C"]
    assert failing.authorizations


def test_it_stays_with_the_address_that_answered(script, impostor):
    failing, working = impostor("error=UNAVAILABLE\n", 503), impostor(GRANT)
    script("run", "n", "--", "true", env={"LOCKD_URL": f"{failing.url},{working.url}"})
    # A time-out on a loaded machine adds one to both.
    assert 0 < len(failing.authorizations) < len(working.authorizations)


def test_a_lost_reply_is_retried_as_the_same_request(script, server, client, link, name):
    link.lose_replies_with = b"HTTP/1.1"
    env = {"LOCKD_URL": f"{link.url},{server.url}"}
    script("run", name, "--", *script_under("dash"), "report", "--rows", "5", env=env)
    assert link.replies_lost == 2
    assert [(run.status, run.rows) for run in client.history(name)] == [("C", 5)]


def test_the_job_runs_on_through_an_outage_and_keeps_the_name(script, client, link, name):
    terms = ["--ttl", "1", "--on-expiry", "release"]
    wrapper = script.start("run", name, *terms, "--", "sh", "-c", UNTIL_RELEASED, env={"LOCKD_URL": link.url})
    until((script.folder / "started").exists)
    link.silent = True
    until(lambda: last_run(client, name).stale)
    assert not client.check(name).free
    link.silent = False
    link.cut()
    until(lambda: not last_run(client, name).stale)
    (script.folder / "release").touch()
    assert "held on expiry" in finish(wrapper).stderr
    assert last_run(client, name).status == "C"


@pytest.mark.parametrize(
    ("error", "status", "warning"),
    [("UNAUTHENTICATED\nexit=77", 401, "are refused"), ("UNAVAILABLE", 503, "have failed for a whole TTL")],
)
def test_failing_heartbeats_get_one_warning(script, impostor, error, status, warning):
    web = impostor(QUICK_GRANT)
    wrapper = script.start("run", "n", "--", "sh", "-c", UNTIL_RELEASED, env={"LOCKD_URL": web.url})
    until((script.folder / "started").exists)
    web.reply = (f"error={error}\nmessage=the cause\n", status)
    assert re.search(f"{warning}.*the cause", wrapper.stderr.readline())
    heard = len(web.authorizations)
    until(lambda: len(web.authorizations) > heard)
    web.reply = (GRANT, 200)
    (script.folder / "release").touch()
    assert wrapper.stderr.read() == ""
    finish(wrapper)


@pytest.mark.parametrize("interpreter", SHELLS)
def test_a_job_is_awaited_with_stderr_closed(shell, impostor, interpreter):
    script = shell("sh", "-c", 'exec "$@" 2>&-', "sh", *script_under(interpreter))
    web = impostor(GRANT)
    ended = script("run", "n", "--", "sh", "-c", "echo ran; exit 3", env={"LOCKD_URL": web.url}, exits=3)
    assert ended.stdout == "ran\n"


def test_rejects_fail_a_run_whose_end_lockd_never_hears_of(script, link, name):
    terms = ["--end-timeout", "0", "--error-log", "bad", "--max-errors", "0"]
    job = f"{UNTIL_RELEASED}; echo row >bad"
    wrapper = script.start("run", name, *terms, "--", "sh", "-c", job, env={"LOCKD_URL": link.url})
    until((script.folder / "started").exists)
    link.close()
    (script.folder / "release").touch()
    assert "lockd was not told" in finish(wrapper, 65).stderr


@pytest.mark.parametrize("interpreter", SHELLS)
def test_a_signal_that_kills_the_job_as_it_reaches_the_script(shell, server, client, name, interpreter):
    script = shell(*script_under(interpreter), LOCKD_URL=server.url)
    numbers = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]
    for number in numbers:
        wrapper = script.start("run", name, "--", "sh", "-c", "echo started; exec sleep 120")
        wrapper.stdout.readline()
        os.killpg(wrapper.pid, number)
        finish(wrapper, 128 + number)
    assert [run.exit_code - 128 for run in client.history(name)] == numbers[::-1]


@pytest.mark.parametrize("interpreter", SHELLS)
def test_a_storm_of_signals_costs_no_heartbeat_or_exit_code(shell, impostor, interpreter):
    web = impostor(QUICK_GRANT)
    script = shell(*script_under(interpreter), LOCKD_URL=web.url)
    wrapper = script.start("run", "n", "--", "sh", "-c", f"trap '' USR1; {UNTIL_RELEASED}; exit 3")
    until((script.folder / "started").exists)
    deadline = time.monotonic() + 60
    while len(web.authorizations) < 20 and wrapper.poll() is None:
        assert time.monotonic() < deadline, "the heartbeats stopped"
        wrapper.send_signal(signal.SIGUSR1)
        time.sleep(0.0005)
    (script.folder / "release").touch()
    assert finish(wrapper, 3).stderr == ""


@pytest.mark.parametrize("interpreter", SHELLS)
def test_signals_to_the_group_do_not_hide_a_leftover(shell, impostor, interpreter):
    script = shell(
        *script_under(interpreter), LOCKD_URL=impostor(GRANT.replace("ok_signals=", "ok_signals=TERM")).url
    )
    job = f"trap '' TERM USR1; ({UNTIL_RELEASED}) &"
    wrapper = script.start("run", "n", "--ok-signal", "TERM", "--", "sh", "-c", job)
    assert "keeping the lease" in wrapper.stderr.readline()
    for number in [signal.SIGTERM, signal.SIGUSR1] * 50:
        os.killpg(wrapper.pid, number)
        time.sleep(0.02)
        assert wrapper.poll() is None
    (script.folder / "release").touch()
    finish(wrapper)


def test_a_job_that_may_not_be_signalled_keeps_its_lease(shell, server, client, name):
    # Only root could start another user's process, so an exported function makes kill refuse instead.
    refusing = {"BASH_FUNC_kill%%": "() { return 1; }"}
    script = shell(*script_under("bash"), LOCKD_URL=server.url, **refusing)
    wrapper = script.start("run", name, "--ttl", "2", "--ok-signal", "TERM", "--", "sh", "-c", UNTIL_RELEASED)
    until((script.folder / "started").exists)
    wrapper.terminate()
    await_heartbeat(client, name)
    assert last_run(client, name).status == "R"
    (script.folder / "release").touch()
    finish(wrapper)


def test_leftovers_are_flagged_after_a_ttl(script, client, name):
    wrapper = script.start("run", name, "--ttl", "1", "--", "sh", "-c", f"({UNTIL_RELEASED}) & echo $!")
    assert wrapper.stdout.readline().strip() in until(lambda: last_run(client, name).leftovers)
    (script.folder / "release").touch()
    finish(wrapper)


# busybox would use its own sleep.
@pytest.mark.parametrize("interpreter", ["dash", "bash", "ksh"])
@pytest.mark.parametrize("signal_name", ["TERM", "INT"])
def test_a_signal_as_the_job_ends_reaches_its_leftovers(
    shell, server, name, tmp_path, interpreter, signal_name
):
    sleep = shutil.which("sleep")
    # In one of the script's naps, the job dies and then the signal comes.
    (tmp_path / "sleep").write_text(f"""#!/bin/sh
        [ -s job ] || exec {sleep} "$@"
        read -r job <job && rm job && kill -9 "$job"
        while kill -0 "$job"; do :; done
        kill -s {signal_name} $PPID
    """)
    (tmp_path / "sleep").chmod(0o755)
    env = {"LOCKD_URL": server.url, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    # The output ends only when the leftover, which holds it too and ignores INT, is dead.
    job = f"{sleep} 120 & echo $$ >job; exec {sleep} 120"
    shell(*script_under(interpreter), **env)("run", name, "--", "sh", "-c", job, exits=137)


def test_a_closed_stderr_does_not_fail_a_verb(shell, impostor):
    script = shell(
        "sh",
        "-c",
        'exec "$@" 2>&-',
        "sh",
        *script_under("dash"),
        LOCKD_URL=impostor("exit=0\nmessage=done\n").url,
    )
    script("complete", "n", "--guid", "g", exits=0)


def test_leftovers_can_be_stopped(script, client, name):
    # The output ends only when the sleep, which holds it too, is dead.
    stopped = script("run", name, "--leftovers", "stop", "--", "sh", "-c", "sleep 120 &")
    assert "stopping what it left running" in stopped.stderr
    assert last_run(client, name).status == "C"


def test_a_run_finds_the_processes_of_a_run_inside_it(script, name):
    # The job kills the inner script, so only the outer one is left to stop the sleep.
    inner = [*script_under("dash"), "run", f"{name}/inner", "--", "sh", "-c", "sleep 120 & kill -9 $PPID"]
    stopped = script("run", name, "--leftovers", "stop", "--", *inner, exits=137)
    assert "stopping what it left running" in stopped.stderr


def test_a_reply_that_is_not_lockds_fails_closed(script, impostor, start_server, certificate):
    page = impostor("<html>Please sign in</html>")
    run = ["run", "n", "--", "echo", "unguarded"]
    # They all run at once, since each retries for ten seconds.
    attempts = [
        script.start(*arguments, env={"LOCKD_URL": web.url})
        for web, arguments in [
            (page, run),
            (page, ["check", "n"]),
            (page, ["status"]),
            (page, ["complete", "n", "--guid", "g"]),
            (impostor(GRANT, 302), run),
            (impostor(GRANT.replace("ttl=60", "ttl=x[$(touch evaluated)]")), run),
        ]
    ]
    secure = start_server(None, "--tls-cert", certificate.cert, "--tls-key", certificate.key)
    mistakes = {
        hint: script.start("check", "n", env={"LOCKD_URL": url})
        for hint, url in [("LOCKD_CA_FILE", secure.url), ("need https", secure.url.replace("https", "http"))]
    }
    for hint, attempt in mistakes.items():
        assert hint in finish(attempt, 69).stderr
    for attempt in attempts:
        refused = finish(attempt, 69)
        assert refused.stdout == "" and "not from lockd" in refused.stderr
    assert not (script.folder / "evaluated").exists()


@pytest.mark.slow
def test_a_refusal_by_a_proxy_is_no_outage_to_wait_out(script, impostor):
    url = impostor("Too large", 413).url
    script("report", "--name=n", "--guid=g", env={"LOCKD_URL": url, "LOCKD_RUN_URL": url}, exits=69)


def test_a_grant_that_lacks_a_term_is_given_back(script, impostor):
    web = impostor(GRANT.replace("grant.file_movers=\n", ""))
    refused = script("run", "n", "--", "echo", "ran", env={"LOCKD_URL": web.url}, exits=69)
    assert refused.stdout == "" and "Upgrade the server first" in refused.stderr
    assert b"step=cancel" in web.bodies[-1]


@pytest.mark.parametrize("interpreter", SHELLS)
def test_what_the_server_sends_is_never_evaluated(shell, impostor, interpreter):
    text = "$(touch evaluated) `touch evaluated` '\"; touch evaluated; * %s"
    variables = [f"LOCKD_NAME={text}", f"LOCKD_VAR_A={text}", "LOCKD_VAR_B[$(touch evaluated)]=1", "PATH=/"]
    granted = "".join(f"grant.{each}\n" for each in [*variables, f"note={text}", "x[$(touch evaluated)]=1"])
    web = impostor(f"{GRANT}{granted}message={text}\n")
    script = shell(*script_under(interpreter), LOCKD_URL=web.url)
    assert script("run", "n", "--", "printenv", "LOCKD_NAME", "LOCKD_VAR_A").stdout == f"{text}\n" * 2
    assert script("fail", "n", "--guid", "g").stderr == f"lockctl: {text}\n"
    assert not (script.folder / "evaluated").exists()


def test_tls_and_keys(shell, start_server, certificate, tmp_path):
    key = keys.add(tmp_path / "keys.jsonl", "agents", "runner", [])
    tls = ("--tls-cert", certificate.cert, "--tls-key", certificate.key)
    server = start_server(None, "--keys", tmp_path / "keys.jsonl", *tls)
    script = shell(*script_under("dash"), LOCKD_URL=server.url, LOCKD_CA_FILE=certificate.cert)

    (tmp_path / "key").write_text(f"\ufeff{key}\r\n")
    script("run", "n", "--", "true", env={"LOCKD_API_KEY_FILE": "key"})
    assert last_run(server.client(api_key=key, ca_file=certificate.cert), "n").key_label == "agents"
    script("check", "n", exits=77)
    script("force-release", "n", "--run", "1", "--reason", "r", env={"LOCKD_API_KEY": key}, exits=77)
    misplaced = script("check", "n", env={"LOCKD_API_KEY_FILE": key}, exits=2).stderr
    assert "cannot read" in misplaced and key not in misplaced
    assert "one line" in script("check", "n", env={"LOCKD_API_KEY": f"{key}\nverbose"}, exits=2).stderr


@pytest.mark.parametrize("interpreter", SHELLS)
def test_the_key_is_in_no_argument_list_or_trace(shell, impostor, tmp_path, interpreter):
    web, key = impostor(GRANT), f"lockd_{os.urandom(8).hex()}"
    spy = tmp_path / "curl"
    spy.write_text(f'#!/bin/sh\nps -A -ww -o args >>seen\nexec {shutil.which("curl")} "$@"\n')
    spy.chmod(0o755)
    env = {"LOCKD_URL": web.url, "LOCKD_API_KEY": key, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    traced = shell(*script_under(interpreter)[:-1], "-x", SCRIPT, **env)("run", "n", "--", "true")
    seen = (tmp_path / "seen").read_text(errors="replace") + traced.stderr
    is_shown, spied_on_curl = key in seen, f"{web.url}/v1/lockctl.sh" in seen
    assert spied_on_curl and not is_shown
    assert set(web.authorizations) == {f"Bearer {key}"}


def test_a_key_goes_in_the_clear_only_to_loopback_or_when_told(script, impostor):
    web = impostor("exit=0\n")
    # This is 127.0.0.1 to curl, but not to the script, so the test sends nothing off the machine.
    env = {"LOCKD_URL": f"http://2130706433:{web.server_port}", "LOCKD_API_KEY": "k"}
    assert "LOCKD_TLS=0" in script("check", "n", env=env, exits=2).stderr
    assert "not https" in script("check", "n", env={"LOCKD_URL": web.url, "LOCKD_TLS": "1"}, exits=2).stderr
    assert web.authorizations == []
    script("check", "n", env={**env, "LOCKD_TLS": "0"})
    assert web.authorizations == ["Bearer k"]


def test_proxy_variables_and_curlrc_do_not_apply(script, impostor, name):
    proxy = impostor("exit=75\n")
    (script.folder / ".curlrc").write_text("trace = traced\n")
    env = {"http_proxy": proxy.url, "ALL_PROXY": proxy.url, "no_proxy": "", "NO_PROXY": ""}
    assert script("check", name, env={**env, "CURL_HOME": str(script.folder)}).stdout == f"{name} is free\n"
    assert proxy.authorizations == [] and not (script.folder / "traced").exists()


def test_status_prints_what_lockctl_does(script, lockctl, client, name):
    client.pause(name, reason="판매 \\n rebuild")
    assert script.json("status", name)["pauses"] == lockctl.json("status", name)["pauses"]
    assert script("status", f"{name}/idle").stdout == lockctl("status", f"{name}/idle").stdout


@pytest.mark.parametrize("interpreter", SHELLS)
def test_awkward_logs_and_parameters(shell, server, client, tmp_path, name, interpreter):
    script = shell(*script_under(interpreter), LOCKD_URL=server.url, LOCKD_NAME=name, LOCKD_GUID="g")
    script("acquire", name, "--guid", "g", "--param", "LONG=" + "가" * 40_000)
    (tmp_path / "large").write_text('\\"\n' * 50_000)
    (tmp_path / "wide").write_text("one\r\n\r\ntwo", encoding="utf-16")
    os.mkfifo(tmp_path / "pipe")
    script("report", "--error-log", "large")
    script("report", "--error-log", "wide")
    assert "not a regular file" in script("report", "--rows", "9", "--error-log", "pipe", exits=65).stderr
    detail = client.run(last_run(client, name).id)
    assert (detail.run.rows, detail.run.errors) == (9, 50_002)
    assert detail.error_log.startswith('\\"\n' * 10_000) and detail.run.params["LONG"].startswith("가" * 1000)


def test_a_command_without_its_dashes_is_explained(script):
    assert "goes after `--`" in script("run", "n", "./load.sh", exits=2).stderr


def test_the_command_is_not_sent_to_lockd(script, impostor):
    web = impostor(GRANT)
    script("run", "n", "--", "true", "--password", "hunter2", env={"LOCKD_URL": web.url})
    assert b"argument=run" in web.bodies[0] and b"hunter2" not in b"".join(web.bodies)


def test_help_comes_from_lockd_and_does_not_fail_without_it(script, impostor):
    listed = script("--help").stdout
    assert "force-release NAME --run ID --reason TEXT [--now]" in listed
    assert script("acquire", "-h").stdout == listed
    away = script("--help", env={"LOCKD_URL": impostor("", 502).url})
    assert away.stdout.startswith("Usage") and "cannot use lockd" in away.stderr


def test_mistakes_in_a_command_line_are_named(script, client, name):
    for complaint, *arguments in [
        ("give a verb",),
        ("requires an argument", "run", name, "--once", "--", "true"),
        ("has no value", "run", name, "--once", "-h"),
        ("once key", "run", name, "--once", "", "--", "true"),
        ("once key", "acquire", name, "--guid", "g", "--once="),
        ("no verb 'lock'", "lock", name),
        ("--colour", "check", name, "--colour"),
        ("Missing argument 'NAME'", "run", "--", "true"),
        ("-- COMMAND", "run", name, "--"),
        ("unexpected extra argument", "deliver", name),
        ("not a signal", "run", name, "--stop-signal", "STOP", "--", "true"),
        ("NAME=VALUE", "run", name, "--param", "x", "--", "true"),
        ("name", "run", name.encode() + b"\xff", "--", "true"),
        ("a target or a tag", "table", "T", "--tag"),
        ("nothing to report", "report", "--name", name, "--guid", "g"),
    ]:
        assert complaint in script(*arguments, exits=2).stderr
    assert not list(client.history(name))


def test_a_wait_outlasts_an_outage_from_its_start(script, impostor):
    web = impostor("error=UNAVAILABLE\n", 503)
    waiter = script.start("acquire", "n", "--guid", "g", "--wait", "0h 2M", env={"LOCKD_URL": web.url})
    with pytest.raises(subprocess.TimeoutExpired):
        waiter.wait(12)
    web.reply = ("exit=0\nstdout=5\\n\n", 200)
    assert finish(waiter).stdout == "5\n"


def test_a_waiter_is_told_its_place_once(script, client, name):
    client.acquire(name, guid="holder")
    refused = script("acquire", name, "--guid", "g", "--wait", "2.5", exits=75)
    assert refused.stderr.count("in the queue") == 1


def test_the_record_has_all_of_a_runs_errors_beside_its_exit_code(script, client, name):
    job = f"{shlex.join(script_under('dash'))} report --errors 1; printf 'a\\nb\\n' >bad; exit 3"
    script("run", name, "--error-log", "bad", "--max-errors", "1", "--", "sh", "-c", job, exits=3)
    assert "Exit code 3; 3 errors, more than the 1 allowed" in last_run(client, name).description


@pytest.mark.parametrize("interpreter", SHELLS)
def test_an_ending_that_lockd_does_not_know_is_kept_for_90_days(shell, start_server, outbox, interpreter):
    server = start_server()
    outbox.mkdir(parents=True)
    for days in (89, 91):
        ending = outbox / f"{days}.Complete"
        ending.write_text(f"name=a\nguid=g\ntoken={days}\nrequest_id={days}-end\nended_at=1.5e9\n")
        os.utime(ending, (time.time() - days * 86400,) * 2)
    shell(*script_under(interpreter), LOCKD_URL=server.url)("run", "a", "--", "true")
    assert [each.name for each in outbox.iterdir()] == ["89.Complete"]
    assert 'method="Fail"' not in fetch(f"{server.url}/metrics").text


@pytest.mark.parametrize("interpreter", SHELLS)
def test_a_large_status_is_printed_promptly(shell, impostor, interpreter):
    row = "12  dw/판매  etl@host  Running " + "x" * 70
    web = impostor("exit=0\nstdout=" + f"{row}\\n" * 20_000 + "\n")
    started = time.monotonic()
    printed = shell(*script_under(interpreter), LOCKD_URL=web.url)("status").stdout
    is_whole = printed == f"{row}\n" * 20_000
    assert is_whole and time.monotonic() - started < 10


def test_a_warning_from_every_utility_spoils_no_count(script, client, name):
    job = ("sh", "-c", ": >e.log")
    script("run", name, "--error-log", "e.log", "--", *job, env={"LD_PRELOAD": "/nonexistent.so"})
    assert (last_run(client, name).status, last_run(client, name).errors) == ("C", 0)


def test_only_the_innermost_enclosing_tokens_are_read(script, client, name):
    script("run", name, "--", "true", env={"LOCKD_OUTER_TOKENS": "1 " * 1000})
    assert last_run(client, name).status == "C"
