import socket
from contextlib import closing, suppress

import pytest

from lockd_client import Busy
from tests.harness.receivers import Mailbox
from tests.harness.waiting import free_port, until


def fail(client, name):
    client.acquire(name, guid="g")
    client.fail(name, guid="g")


def test_each_kind_of_trouble_alerts_and_says_what_to_do(db, start_server, webhook):
    client = start_server(db, "--alert", webhook.url).client()
    with client.lease("fine"), pytest.raises(Busy):
        client.acquire("fine", guid="refused")
    fail(client, "a")
    client.acquire("b", guid="g", ttl=1)
    client.acquire("c", guid="g", ttl=1, on_expiry="hold")
    client.force_release("d", run_id=client.acquire("d", guid="g").id, reason="r")
    client.set_job("e", max_duration=1, expect_every=1)
    client.acquire("e", guid="g")
    for _ in range(3):
        client.work("e", guid="g").report(errors=1)
    client.transport.call("Heartbeat", {"name": "e", "guid": "g", "leftovers": "sleep (pid 7)"})
    expected = [
        *(
            "a failed",
            "b lost its lease",
            "c is stale",
            "d was force-released",
            "e has not succeeded in time",
        ),
        *("e is taking too long", "e left processes behind", "e rejected rows"),
    ]
    until(lambda: len(webhook.alerts) >= len(expected))
    assert sorted(webhook.titles()) == [f"lockd: {title}" for title in expected]
    assert (
        "lockctl force-release c --run 5"
        in webhook.alerts[webhook.titles().index("lockd: c is stale")]["message"]
    )
    assert any("--leftovers stop" in alert["message"] for alert in webhook.alerts)
    client.complete("e", guid="g")
    until(lambda: any("3 rejected rows in all" in alert["message"] for alert in webhook.alerts))


def test_refusals_and_successes_are_opt_in(start_server, webhook):
    client = start_server(None, "--alert", webhook.url, "--alert-on", "refused,complete").client()
    with client.lease("a"), suppress(Busy):
        client.acquire("a", guid="g")
    until(lambda: webhook.titles() == ["lockd: a was refused", "lockd: a completed"])


def test_a_mail_has_the_count_the_log_and_users_text_as_text(start_server, tmp_path):
    name = "<b>야간</b> {show} & Bcc: x@example.com"
    (tmp_path / "log").write_text("bad 1\nbad 둘\n")
    with closing(Mailbox()) as mailbox:
        with start_server(None, "--alert", mailbox.url).client().lease(name) as lease:
            lease.report(error_log=tmp_path / "log")
        [mail] = until(lambda: mailbox.mails)
    assert (mail["Subject"], mail["Bcc"]) == (f"lockd: {name} rejected rows", None)
    body = mail.get_body(("plain",)).get_content()
    assert "2 rejected rows" in body and name in body
    assert not any(
        "<b>" in part.get_content() for part in mail.walk() if part.get_content_type() == "text/html"
    )
    assert [part.get_payload(decode=True).decode() for part in mail.iter_attachments()][
        -1
    ] == "bad 1\nbad 둘\n"


def test_each_steps_alert_has_its_own_rows(start_server, tmp_path):
    (tmp_path / "sales").write_text("a sale\n" * 20_000)
    (tmp_path / "stock").write_text("an item\n")
    with closing(Mailbox()) as mailbox:
        with start_server(None, "--alert", mailbox.url).client().lease("a") as lease:
            for step in ("sales", "stock"):
                lease.report(step=step, error_log=tmp_path / step)
        until(lambda: len(mailbox.mails) == 2)
    sales, stock = ([*mail.iter_attachments()][-1].get_payload(decode=True) for mail in mailbox.mails)
    assert sales.startswith(b"a sale\n") and b"item" not in sales and stock == b"an item\n"


def test_a_chat_service_is_not_made_to_ping_everyone(start_server, webhook):
    fail(
        start_server(None, "--alert", f"mmost://{webhook.address}/token").client(),
        "_@channel_ <!here> [x](y)",
    )
    [alert] = until(lambda: webhook.alerts)
    assert "channel" in alert["text"]
    assert not any(markup in alert["text"] for markup in ("@channel", "<!here>", "](y)"))


def test_delivery_outlasts_a_receiver_that_is_down_and_a_restart(db, start_server, webhook):
    webhook.down = True
    server = start_server(db, "--alert", webhook.url)
    for name in "abc":
        fail(server.client(), name)
    until(lambda: webhook.refusals >= 2)
    assert "hunter2" not in server.log() + str(server.sql("SELECT * FROM lockd_feeds"))
    server.kill()
    webhook.down = False
    server.start()
    until(lambda: len(webhook.alerts) >= 3)
    assert webhook.titles() == [f"lockd: {name} failed" for name in "abc"]


def test_a_frozen_receiver_delays_nothing_else(start_server, webhook):
    with socket.create_server(("127.0.0.1", 0)) as frozen:
        server = start_server(
            None, "--alert", f"json://127.0.0.1:{frozen.getsockname()[1]}?rto=600", "--alert", webhook.url
        )
        for name in "abc":
            fail(server.client(), name)
        until(lambda: len(webhook.alerts) == 3)
        assert server.terminate() == 0


def test_a_bad_receiver_is_refused_at_the_start(lockd):
    said = lockd(
        "serve", "--db", "a.db", "--grpc", "127.0.0.1:0", "--alert", "nosuch://hunter2", exits=1
    ).stderr
    assert "nosuch://" in said and "hunter2" not in said


def test_a_mended_url_gets_what_the_broken_one_missed(start_server, webhook):
    server = start_server(None, "--alert", f"json://127.0.0.1:{free_port()}")
    fail(server.client(), "a")
    server.terminate()
    server.options = ["--alert", webhook.url]
    assert len(server.start().client().feeds()) == 1
    assert until(webhook.titles) == ["lockd: a failed"]


def test_each_recipient_is_a_feed_of_its_own(start_server):
    with closing(Mailbox()) as mailbox:
        client = start_server(None, "--alert", f"{mailbox.url},dba@example.com").client()
        fail(client, "a")
        until(lambda: sorted(mail["To"] for mail in mailbox.mails) == ["dba@example.com", "ops@example.com"])
    assert len(client.feeds()) == 2


def test_two_urls_that_change_at_once_both_get_the_backlog(start_server, webhook):
    server = start_server(None, *(f"--alert=json://127.0.0.1:{free_port()}" for _ in range(2)))
    fail(server.client(), "a")
    server.terminate()
    server.options = ["--alert", webhook.url, "--alert", f"{webhook.url}2"]
    assert len(server.start().client().feeds()) == 2
    until(lambda: webhook.titles() == ["lockd: a failed"] * 2)


@pytest.mark.parametrize("service", ["json", "discord"])
def test_an_alert_whose_file_is_refused_arrives_once_without_it(start_server, webhook, tmp_path, service):
    webhook.refuses_files = True
    (tmp_path / "sitecustomize.py").write_text(
        "from apprise.plugins.discord import NotifyDiscord\n"
        f"NotifyDiscord.notify_url = 'http://{webhook.address}'"
    )
    url = webhook.url if service == "json" else f"discord://{'1' * 18}/{'t' * 64}"
    client = start_server(None, "--alert", url, env={"PYTHONPATH": str(tmp_path)}).client()
    (tmp_path / "log").write_text("bad row\n")
    with client.lease("a") as lease:
        lease.report(error_log=tmp_path / "log")
    until(lambda: not client.feeds()[0].unread)
    assert (webhook.refusals, ["rejected rows" in str(alert) for alert in webhook.alerts]) == (1, [True])
