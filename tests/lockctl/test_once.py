"""Once keys and the queries, through both command lines and the recipes of the manual."""

import re
import socket
import ssl
import subprocess
from datetime import UTC, datetime
from functools import partial
from zoneinfo import ZoneInfo

import pytest

from lockd.api import keys
from lockd.api.certificate import expiry
from lockd_client import AlreadyDone, InvalidInput, NotPermitted
from tests.harness.docs import ROOT, recipe
from tests.harness.http import fetch
from tests.harness.shell import finish
from tests.harness.waiting import until


@pytest.fixture(params=["lockctl", "lockctl.sh"])
def either(request, shell, server):
    program = ("lockctl",) if request.param == "lockctl" else ("sh", ROOT / "clients/shell/lockctl.sh")
    return shell(*program, LOCKD_ADDR=server.address, LOCKD_URL=server.url)


@pytest.fixture
def follow(shell, server, name, zone, tmp_path):
    for job in ("orders", "nightly", "reports", "load"):
        (tmp_path / f"{job}.sh").write_text(f"#!/bin/sh\necho {job}\n")
        (tmp_path / f"{job}.sh").chmod(0o755)

    def run(text, address=server.address, **options):
        text = text.replace("dw/", f"{name}/").replace("/opt/etl", ".").replace("Europe/Helsinki", zone)
        return shell("sh", "-ec", LOCKD_ADDR=address)(text, **options).stdout

    return run


def test_once_per_day_and_a_wait_for_today(either, client, name, zone):
    today = f"{datetime.now(ZoneInfo(zone)):%F}"
    waiting = either.start("wait", name, "--succeeded-this", "day", "--timezone", zone)
    assert "never seen" in waiting.stderr.readline()
    assert either("run", name, "--once-per", "day", "--timezone", zone, "--", "echo", "ran").stdout == "ran\n"
    finish(waiting)
    either("acquire", name, "--guid", "g", "--once-per", "day", "--timezone", zone, exits=73)
    assert "Give a timezone" in either("acquire", name, "--guid", "h", "--once-per", "day", exits=2).stderr
    found = either.json("check", name, "--succeeded-this", "day", "--timezone", zone)
    assert (found["succeeded"], found["once"], found["warning"]) == (True, today, None)
    with pytest.raises(AlreadyDone), client.lease(name, once_per="day", timezone=ZoneInfo(zone)):
        pass


def test_an_empty_once_key_is_refused(either, client, name):
    refused = either("run", name, "--once", "", "--", "echo", "ran", exits=2)
    assert refused.stdout == "" and "once key" in refused.stderr
    with pytest.raises(InvalidInput, match="once key"), client.lease(name, once=""):
        pass


def test_a_job_with_no_keys_can_be_waited_for(either, name, zone):
    today = ("--succeeded-this", "day", "--timezone", zone)
    waiting = either.start("wait", name, *today)
    assert "never seen" in waiting.stderr.readline()
    either("run", name, "--", "true")
    finish(waiting)
    either("check", name, *today)


def test_check(either, client, name):
    assert "never seen" in either("check", name).stderr
    assert "never seen" in either("check", name, "--succeeded-since", "1h", exits=1).stderr
    with client.lease(name):
        pass
    assert either.json("check", name) == {
        "free": True,
        "message": f"{name} is free",
        "blockers": [],
        "warning": None,
        "waits_for_caller": False,
    }
    assert either.json("check", name, "--succeeded-since", "1h")["succeeded_at"]
    assert "last success" in either("check", name, "--succeeded-since", "2999-01-01", exits=1).stdout
    either("check", name, "--succeeded-since", "soon", exits=2)


def test_the_cron_page(follow):
    crontab = recipe("docs/how-to/cron.md", "PATH=").splitlines()
    orders, nightly, reports = (line.split(maxsplit=5)[5] for line in crontab if "lockctl" in line)
    assert follow("\n".join([orders, nightly, nightly, reports])).split() == ["orders", "nightly", "reports"]
    assert "/nightly" in follow(recipe("docs/how-to/cron.md", "lockctl job"))


def test_a_day_is_loaded_again(follow, client, name):
    client.mark_once(f"{name}/nightly", "2026-12-30", reason="r")
    assert follow(recipe("docs/coordinate.md", "once clear")) == "load\n"
    assert client.succeeded(f"{name}/nightly", "2026-12-25")


@pytest.mark.slow
def test_the_emergency_procedure(follow, start_server, db, name):
    server = start_server(db)
    server.kill()
    assert (
        follow(recipe("docs/operations.md", "./load.sh && echo"), server.address) == "load\nloaded by hand\n"
    )
    client = server.start().client()
    assert "loaded by hand" in follow(recipe("docs/operations.md", "once mark"), server.address)
    with pytest.raises(AlreadyDone):
        client.acquire(f"{name}/nightly", guid="g", once="2026-12-31")
    assert client.names() == [f"{name}/nightly"]
    assert client.clear_once(f"{name}/nightly", "2026-12-31", reason="r").changed
    assert client.acquire(f"{name}/nightly", guid="h", once="2026-12-31").token


def test_prefixes_and_other_teams(start_server, shell, tmp_path):
    secrets = {
        team: keys.add(tmp_path / "keys", team, "admin", [f"{team}/", "table/"]) for team in ("dw", "hr")
    }
    server = start_server(None, "--keys", tmp_path / "keys")
    dw, hr = (server.client(api_key=secret) for secret in secrets.values())
    events = dw.watch(prefix="DW/a")
    hr.acquire("hr/pay", guid="private", write=["table/x", "hr/hidden"], params={"P": "private"})
    for job in ("dw/b", "dw/a1", "dw/a2"):
        dw.acquire(job, guid="g", once="k")
    dw.pause("dw/b", reason="r")

    assert [next(events).name, next(events).name] == ["dw/a1", "dw/a2"]
    assert [run.name for run in dw.history(prefix="dw/a")] == ["dw/a2", "dw/a1"]
    narrow, broad = dw.status(prefix="dw/a"), dw.status(prefix="d")
    assert (len(narrow.runs), len(narrow.pauses), len(broad.runs), len(broad.pauses)) == (2, 0, 3, 1)
    assert dw.names() == ["dw/a1", "dw/a2", "dw/b"]
    for query in (dw.status, dw.watch, dw.names, lambda **scope: list(dw.history(**scope))):
        with pytest.raises(NotPermitted):
            query(prefix="h")
    with pytest.raises(InvalidInput, match="not both"):
        dw.status("dw/b", prefix="dw/")

    assert dw.status("table/x").rivals == dw.status(prefix="t").rivals == dw.check("table/x").blockers
    lockctl = shell(LOCKD_ADDR=server.address, LOCKD_URL=server.url, LOCKD_API_KEY=secrets["dw"])
    shown = lockctl("lockctl", "status", "table/x").stdout
    assert "hr/pay" in shown and not re.search("Nothing|private|hidden", shown)
    assert lockctl("sh", ROOT / "clients/shell/lockctl.sh", "status", "--prefix", "table/").stdout == shown
    assert len(lockctl.json("lockctl", "history", "--prefix", "dw/a")["runs"]) == 2


def complete(lockctl, line, **env):
    words = {"_LOCKCTL_COMPLETE": "bash_complete", "COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
    return re.findall("plain,(.*)", lockctl(env=words | env).stdout)


def test_completion(lockctl, client, name):
    for job in ("a", "b", "$(x)"):
        client.acquire(f"{name}/{job}", guid="g")
    assert complete(lockctl, "lockctl onc") == ["once"]
    for verb in ("run", "once clear"):
        # On a busy machine, a try may run out of patience.
        names = until(partial(complete, lockctl, f"lockctl {verb} {name}"))
        assert names == [f"{name}/a", f"{name}/b"]
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert complete(lockctl, "lockctl status d", LOCKD_ADDR=f"127.0.0.1:{silent.getsockname()[1]}") == []


def test_the_certificates_expiry_is_measured(start_server, certificate):
    def openssl(*arguments):
        return subprocess.run(["openssl", *arguments], check=True, capture_output=True).stdout

    server = start_server(None, "--tls-cert", certificate.cert, "--tls-key", certificate.key)
    metrics = fetch(f"{server.url}/metrics", "GET", None, {}, certificate.cert).text
    ends = openssl("x509", "-in", certificate.cert, "-noout", "-enddate").decode().strip().partition("=")[2]
    [measured] = re.findall(r"\nlockd_certificate_expiry_timestamp_seconds (\S+)", metrics)
    assert float(measured) == ssl.cert_time_to_seconds(ends)
    # From 2050 on, a certificate writes its dates another way.
    lasting = openssl("req", "-x509", "-key", certificate.key, "-subj", "/CN=x", "-days", "36500")
    assert (expiry(lasting) - datetime.now(UTC)).days in (36499, 36500)


@pytest.mark.parametrize("how", [[], ["--prefix"]])
def test_a_pause_of_a_name_that_was_never_seen_says_so(lockctl, client, name, how):
    def said():
        paused = lockctl("pause", name, *how, "--reason", "r")
        lockctl("resume", name, *how)
        return paused.stdout + paused.stderr

    assert "never seen" in said()
    with client.lease(name):
        pass
    assert "never seen" not in said()


def test_a_pause_knows_a_name_that_runs_have_only_written(lockctl, client, name):
    with client.lease(name, write=f"{name}/table"):
        pass
    paused = lockctl("pause", f"{name}/table", "--reason", "r")
    lockctl("resume", f"{name}/table")
    assert "never seen" not in paused.stdout + paused.stderr
