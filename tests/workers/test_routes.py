import re
import shlex
from contextlib import closing

import pytest

from lockd.rules.errors import Invalid
from lockd.workers import receivers
from tests.harness.docs import recipe
from tests.harness.receivers import Mailbox, Webhook
from tests.harness.waiting import free_port, until


def fail(client, name, times=1):
    for _ in range(times):
        with pytest.raises(ZeroDivisionError), client.lease(name):
            raise ZeroDivisionError


def caught_up(client):
    until(lambda: not any(feed.unread for feed in client.feeds()))


def test_the_recipe_routes_each_team_its_own_while_one_is_down(start_server, shell, webhook, tmp_path):
    serve, job_set = recipe("docs/alerts.md", "lockd serve").replace("\\\n", "").splitlines()
    webhook.down = True
    with closing(Mailbox()) as mailbox:
        serve = re.sub("jsons://[^']+", webhook.url, re.sub("mailtos://[^']+", mailbox.url, serve))
        server = start_server(None, *shlex.split(serve)[2:])
        lockctl = shell("lockctl", LOCKD_ADDR=server.address)
        lockctl(*shlex.split(job_set)[1:])
        (tmp_path / "jobs.toml").write_text('[prefixes."gl/"]\nowner = "Accounts"\nnotify = ["finance"]')
        lockctl("job", "apply", str(tmp_path / "jobs.toml"))
        client = server.client()
        for name in ("dw/nightly", "gl/ledger", "stray"):
            fail(client, name)
        until(lambda: len(mailbox.mails) >= 2 and webhook.refusals)
        webhook.down = False
        caught_up(client)
    assert [mail["Subject"] for mail in mailbox.mails] == ["lockd: dw/nightly failed", "lockd: stray failed"]
    assert webhook.titles() == ["lockd: gl/ledger failed", "lockd: stray failed"]
    assert "Owner: Accounts" in webhook.alerts[0]["message"]
    assert {
        "Owner: Sales data",
        "Runbook: https://wiki.example.com/nightly",
        "Link: https://lockd.example.com/run?id=1",
    } <= set(mailbox.mails[0].get_body(("plain",)).get_content().splitlines())


def test_a_job_that_changes_hands_while_its_receiver_is_down_loses_no_alert(start_server, webhook):
    webhook.down = True
    with closing(Webhook()) as other:
        client = start_server(None, f"--alert=old={webhook.url}", f"--alert=new={other.url}").client()
        client.set_job("a", notify="old")
        fail(client, "a")
        until(lambda: not all(feed.unread for feed in client.feeds()))
        client.set_job("a", notify="new")
        client.mark_once("a", "k", reason="by hand")
        fail(client, "a")
        webhook.down = False
        caught_up(client)
    assert webhook.titles() == ["lockd: a failed", "lockd: a has recovered"]
    assert other.titles() == ["lockd: a failed"]


def test_a_new_url_carries_on_with_the_cursor_and_the_count_of_its_name(start_server, webhook):
    server = start_server(None, "--alert", f"sales={webhook.url}")
    fail(server.client(), "a", 3)
    caught_up(server.client())
    webhook.down = True
    fail(server.client(), "a", 2)
    server.kill()
    with closing(Mailbox()) as mailbox:
        server.options = ["--alert", f"Sales={mailbox.url}"]
        client = server.start().client()
        with client.lease("a"):
            pass
        until(lambda: len(mailbox.mails) >= 2)
    assert webhook.titles() == ["lockd: a failed", "lockd: a failed (2 times)"]
    assert f"Link: {server.url}/run?id=1" in webhook.alerts[0]["message"]
    assert [mail["Subject"] for mail in mailbox.mails] == [
        "lockd: a failed (4 times)",
        "lockd: a has recovered",
    ]
    assert "It follows 5 failures" in mailbox.mails[1].get_body(("plain",)).get_content()
    assert [feed.name for feed in client.feeds()] == ["alert-to:sales"]


@pytest.mark.slow
def test_mending_one_url_of_a_name_repeats_nothing_to_the_other(start_server, webhook):
    server = start_server(None, f"--alert=s={webhook.url}", f"--alert=s=json://127.0.0.1:{free_port()}")
    fail(server.client(), "a")
    until(lambda: not all(feed.unread for feed in server.client().feeds()))
    server.terminate()
    with closing(Webhook()) as mended:
        server.options = [f"--alert=s={mended.url}", f"--alert=s={webhook.url}"]
        caught_up(server.start().client())
    assert webhook.titles() == mended.titles() == ["lockd: a failed"]


@pytest.mark.slow
def test_another_replica_carries_on_the_count(postgres, start_server, webhook):
    db = postgres.new_database()
    first, second = (start_server(db, "--alert", f"sales={webhook.url}") for _ in range(2))
    fail(second.client(), "a", 2)
    caught_up(second.client())
    first.kill()
    fail(second.client(), "a", 2)
    caught_up(second.client())
    assert webhook.titles() == [f"lockd: a failed{count}" for count in ("", " (2 times)", " (4 times)")]


@pytest.mark.parametrize(
    ("given", "notify", "reached"),
    [
        (["a=x://1", "b=x://2", "x://3?k=v"], ["A"], ["a", None]),
        (["a=x://1", "x://3"], [], [None]),
        (["a=x://1", "b=x://2"], ["gone"], ["a", "b"]),
        (["a=x://1", "b=x://2", "a=x://3"], ["gone", "a"], ["a", "a"]),
    ],
)
def test_who_gets_an_alert(given, notify, reached):
    everyone = receivers.parse(given)
    assert [each.name for each in everyone if each.gets(notify, everyone)] == reached


@pytest.mark.parametrize(
    ("before", "after", "heir_of"),
    [
        (["x://1", "x://2"], ["a=x://2"], [[1]]),
        (["a=x://1"], ["a=x://1", "a=y://2"], [[0], [0]]),
        (["a=x://1", "a=x://2"], ["a=x://2"], [[1]]),
        (["a=x://1", "a=y://2"], ["a=y://3", "a=x://4"], [[1], [0]]),
        (["ab=x://1"], ["a=x://1", "x://2"], [[], []]),
    ],
)
def test_which_cursor_a_changed_receiver_takes_over(before, after, heir_of):
    keys = [each.key for each in receivers.parse(before)]
    assert [list(map(keys.index, each.predecessors(keys))) for each in receivers.parse(after)] == heir_of


@pytest.mark.parametrize("typed", ["=json://hunter2", "two words=json://hunter2", "sales=hunter2"])
def test_a_bad_receiver_is_refused_without_its_secret(typed):
    with pytest.raises(Invalid, match="--alert") as refusal:
        receivers.parse([typed])
    assert "hunter2" not in str(refusal.value)


def test_a_public_url_must_be_one(lockd):
    assert "https://" in lockd("serve", "--public-url", "lockd.example.com", exits=2).stderr
