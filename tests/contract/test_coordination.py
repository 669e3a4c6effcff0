import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from lockd_client import AlreadyDone, Busy, InvalidInput
from tests.harness.shell import finish
from tests.harness.waiting import until


def waiting(client, name, count):
    return until(lambda: len(waiters := client.status(name).waiters) == count and waiters)


def test_readers_share_and_a_writer_names_every_blocker(client, name):
    table = f"{name}/table"
    readers = [client.acquire(f"{name}/r{number}", guid="g", read=table) for number in range(2)]
    with pytest.raises(Busy) as refusal:
        client.acquire(name, guid="g", write=[f"{name}/free", table])
    assert [(each.name, each.run.id) for each in refusal.value.blockers] == [
        (table, run.id) for run in readers
    ]
    assert all(f"run {run.id} of {run.name}" in str(refusal.value) for run in readers)
    assert client.check(f"{name}/free")
    assert [run.id for run in client.status(table).runs] == [run.id for run in readers]
    assert len(list(client.history(name))) == 1


def test_a_writer_amid_endless_readers_runs(client, name):
    done = threading.Event()

    def read(number):
        for _ in range(5000):
            with client.lease(f"{name}/r{number}", read=name, wait=60):
                if done.wait(0.01):
                    return True
        return False

    with ThreadPoolExecutor() as pool:
        readers = [pool.submit(read, number) for number in range(4)]
        until(lambda: len(client.status(name).runs) > 1)
        with client.lease(name, wait=30) as lease:
            assert [run.id for run in client.status(name).runs] == [lease.run.id]
            done.set()
        assert all(reader.result() for reader in readers)


def test_opposite_orders_never_deadlock(client, name):
    def work(job, order):
        for _ in range(100):
            with client.lease(f"{name}/{job}", write=[f"{name}/{each}" for each in order], wait=60):
                pass
        return True

    with ThreadPoolExecutor() as pool:
        assert all(pool.map(work, "xy", ["ab", "ba"]))


def test_a_wide_waiter_keeps_its_place_delays_no_stranger_and_holds_nothing_after(client, name):
    a, b = f"{name}/a", f"{name}/b"
    client.acquire(a, guid="g")
    wide = {"request_id": name, "name": name, "guid": "g", "writes": [a, b], "wait_seconds": 60}
    client.transport.call("Acquire", wide)
    with pytest.raises(Busy, match=f"ahead in the queue for {b}"):
        client.acquire(b, guid="narrow")
    client.acquire(f"{name}/c", guid="stranger")
    assert client.transport.call("Acquire", {**wide, "wait_seconds": 0}).fields["run"].outcome == "timed_out"
    assert client.check(b) and client.check(name)


def test_a_later_step_cannot_widen_the_run(client, name):
    run = client.acquire(name, guid="g", write=f"{name}/a", read=f"{name}/b")
    assert client.acquire(name, guid="g").id == client.acquire(name, guid="g", read=f"{name}/a").id == run.id
    for more in ({"write": f"{name}/b"}, {"read": f"{name}/c"}, {"once": "key"}):
        with pytest.raises(InvalidInput, match="first acquire"):
            client.acquire(name, guid="g", **more)


def test_a_new_run_of_the_guid_inherits_its_names_and_period(client, name):
    client.acquire(name, guid="g", write=f"{name}/t", once="k")
    client.pause(name, reason="a retry is no new start")
    retry = client.acquire(name, guid="g", attempt=2)
    client.resume(name)
    client.fail(name, guid="g", attempt=2)
    restart = client.acquire(name, guid="g", attempt=2)
    assert [(run.writes, run.once) for run in (retry, restart)] == [([f"{name}/t"], "k")] * 2
    client.complete(name, guid="g", attempt=2)
    with pytest.raises(AlreadyDone):
        client.acquire(name, guid="g", attempt=3)


def test_a_refusal_of_the_widest_request_names_each_rival_once(client, name):
    tables = [f"{name}/{number}" for number in range(5000)]
    client.acquire(f"{name}/a", guid="g", write=tables)
    with pytest.raises(Busy) as refusal:
        client.acquire(f"{name}/b", guid="g", write=tables)
    assert [each.name for each in refusal.value.blockers] == tables[:1]


def test_waiters_for_one_period_use_one_slot(client, name):
    client.set_job(name, limit=2)
    for guid in "abc":
        client.transport.call(
            "Acquire",
            {"request_id": name + guid, "name": name, "guid": guid, "once": "k", "wait_seconds": 60},
        )
    assert client.acquire(name, guid="d", once="other").token


def test_only_resume_cuts_a_pause_short_and_a_drain_notices(lockctl, client, name):
    lockctl("pause", f"{name}/", "--reason", "forgot the prefix", exits=2)
    client.pause(name, reason="first")
    assert client.pause(name, reason="second", duration=1).pauses[0].until is None
    client.resume(name)
    client.acquire(name, guid="g")
    assert "has ended" in lockctl("pause", name, "--reason", "r", "--for", "1", "--wait", exits=75).stderr


def test_odd_claims_get_the_obvious_meaning_or_an_error(client, name):
    too_many, too_long = [str(each) for each in range(5001)], [f"{each:0255}" for each in range(1001)]
    for bad in ({"write": too_many}, {"read": too_long}, {"read": [""]}, {"once": " "}):
        with pytest.raises(InvalidInput, match=r"limit of (5|255),000|empty"):
            client.acquire(name, guid="g", **bad)
    run = client.acquire(name, guid="g", write=[f"{name}/T", f"{name}/t"], read=[f"{name}/t ", name])
    assert (run.writes, run.reads) == ([f"{name}/T"], ())
    assert len(list(client.history(name))) == 1


def test_limits(client, name):
    with pytest.raises(InvalidInput, match="pause"):
        client.set_job(name, limit=0)
    client.acquire(name, guid="0")
    with ThreadPoolExecutor() as pool:
        queued = [pool.submit(client.acquire, name, guid=guid, wait=60) for guid in "12"]
        waiting(client, name, 2)
        client.set_job(name, limit=3)
        assert all(each.result().token for each in queued)
    assert not client.check(name)
    client.set_job(name, limit=1)
    for guid in "01":
        client.complete(name, guid=guid)
        assert not client.check(name)
    client.complete(name, guid="2")
    assert client.check(name)


@pytest.mark.parametrize("limit", [1, 3])
def test_one_cron_line_on_three_hosts_works_once(lockctl, server, name, limit):
    client = server.client()
    lockctl("job", "set", name, "--limit", limit)
    lockctl("run", name, "--once", "2026-12-31", "--", "false", exits=1)
    lockctl("check", name, "--succeeded", "2026-12-31", exits=1)
    downstream = lockctl.start("wait", name, "--succeeded", "2026-12-31")
    script = "echo ran >> log; until [ -e go ]; do sleep .02; done"
    hosts = [
        lockctl.start("run", name, "--once", "2026-12-31", "--wait", "1m", "--", "sh", "-c", script)
        for _ in range(3)
    ]
    waiting(client, name, 2)
    assert downstream.poll() is None
    (lockctl.folder / "go").touch()
    assert sum("Already done" in finish(host).stderr for host in hosts) == 2
    finish(downstream)
    assert (lockctl.folder / "log").read_text() == "ran\n"
    assert sorted(run.status for run in client.history(name)) == ["A", "A", "C", "F"]
    lockctl("check", name, "--succeeded", "2026-12-31\r")
    lockctl("acquire", name, "--guid", "g", "--once", "2026-12-31", exits=73)
    lockctl("acquire", name, "--guid", "g", "--once", "2027-01-01")


def test_a_skip_does_not_reopen_a_completed_guid(client, name):
    client.acquire(name, guid="g", once="k")
    client.complete(name, guid="g")
    with pytest.raises(AlreadyDone):
        client.acquire(name, guid="g", once="K")
    assert client.complete(name, guid="g").run.status == "C"
    assert not client.succeeded(f"{name}/other", "k")


def test_maintenance(db, start_server, shell):
    server = start_server(db)
    lockctl, client = shell("lockctl", LOCKD_ADDR=server.address), server.client(retry=60)
    client.acquire("dw/running", guid="g")
    lockctl("pause", "DW/", "--prefix", "--reason", "rebuild", "--wait", "0.1", exits=75)
    drain = lockctl.start("pause", "DW/", "--prefix", "--wait", "--reason", "rebuild")
    until(lambda: "waiting for" in drain.stderr.readline())
    client.acquire("dw/running", guid="g")
    client.complete("dw/running", guid="g")
    finish(drain)

    server.kill()
    server.start()
    assert "rebuild" in lockctl("run", "report", "--read", "dw/sales", "--", "true", exits=75).stderr
    assert next(client.history()).description.startswith("Abort. Paused by")
    queued = lockctl.start("run", "dw/nightly", "--write", "table/x", "--wait", "1m", "--", "true")
    assert "rebuild" in queued.stderr.readline()
    assert "rebuild" in lockctl("status", "dw/nightly").stdout
    lockctl("run", "repair", "--write", "table/x", "--", "true")
    assert "--prefix" in lockctl("resume", "dw/", exits=75).stderr
    lockctl("resume", "dw/", "--prefix")
    finish(queued)
    events = client.watch("dw/other", after=0)
    assert [next(events).kind for _ in range(3)] == ["pause", "pause", "resume"]
