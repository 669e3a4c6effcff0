import gc
import signal
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from lockd_client import Busy, Client, EndingUnconfirmed, LeaseLost, Unavailable
from tests.harness.shell import finish
from tests.harness.waiting import free_port, until


def is_lost(lease):
    try:
        lease.check()
    except LeaseLost:
        return True
    return False


def test_the_block_ends_the_run(client, name):
    with client.lease(name) as lease:
        assert (lease.run.ttl_seconds, lease.run.on_expiry) == (120, "hold")
    with pytest.raises(KeyError), client.lease(name, ttl="1m") as second:
        raise KeyError("hunter2")
    with pytest.raises(SystemExit), client.lease(name):
        sys.exit(0)
    assert (second.run.on_expiry, second.token > lease.token, is_lost(lease)) == ("settle", True, True)
    assert [run.description for run in client.history(name)] == ["Complete", "Failed. KeyError", "Complete"]


def test_a_force_released_block_keeps_the_name_until_it_leaves(client, name):
    with pytest.raises(LeaseLost, match="maintenance"), client.lease(name, ttl=4) as lease:
        client.force_release(name, run_id=lease.run.id, reason="maintenance")
        until(lambda: is_lost(lease))
        assert not client.check(name)
    assert next(client.history(name)).outcome == "force_released"


def test_a_block_that_is_cut_off_knows_before_its_successor_starts(client, proxy, name):
    with pytest.raises(LeaseLost), Client(proxy.address).lease(name, ttl=2) as lease:
        proxy.silent = True
        client.acquire(name, guid="successor", wait=30)
        assert is_lost(lease)
        proxy.silent = False
    assert [run.outcome for run in client.history(name)] == [None, "expired"]


def test_as_a_decorator_each_call_is_a_run_of_its_own(client, name):
    @client.lease(name)
    def load(again):
        return load(False) if again else "loaded"

    assert load(False) == "loaded"
    with pytest.raises(Busy):
        load(True)


def test_a_grant_that_the_caller_never_heard_of_is_withdrawn(client, proxy, name):
    proxy.lose_replies_with = name.encode()
    with pytest.raises(Unavailable), Client(proxy.address, retry=1).lease(name):
        pytest.fail("the block ran")
    client.wait(name, timeout=30)
    assert [run.outcome for run in client.history(name)] == ["cancelled"]


def test_finished_work_is_told_apart_from_work_that_never_began(proxy, name):
    said = f"the block that held {name} has ended"
    with pytest.raises(EndingUnconfirmed, match=said), Client(proxy.address).lease(name, end_timeout=0.2):
        proxy.silent = True


def test_no_server_no_block():
    with pytest.raises(Unavailable), Client(f"127.0.0.1:{free_port()}", retry=0.2).lease("a"):
        pytest.fail("the block ran")


def test_threads_share_a_client_and_exclude_each_other(client, name):
    inside, tokens = [], []

    def work(_):
        with client.lease(name, wait=60) as lease:
            inside.append(lease)
            tokens.append(lease.token)
            assert inside == [lease]
            inside.pop()

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(work, range(200)))
    assert tokens == sorted(set(tokens))


FORKS = """
import multiprocessing, os, subprocess, sys, threading, time
from lockd_client import Client

client, name = Client(), sys.argv[1]

def in_child(number):
    lease.check()
    with client.lease(f"{name}/{number}", ttl=60):
        pass

def keep_calls_in_flight():
    while True:
        client.check(name)

threading.Thread(target=keep_calls_in_flight, daemon=True).start()
with client.lease(name, ttl=3) as lease:
    for _ in range(15):
        with multiprocessing.get_context("fork").Pool(2) as pool:
            pool.map(in_child, range(4))
        subprocess.run(["true"], preexec_fn=os.getpid, check=True)
    if os.fork() == 0:
        time.sleep(4)
        lease.check()
        sys.exit(0)
    assert os.wait()[1] == 0
    assert not client.check(name)
"""


def test_forks_inside_a_block_neither_hang_nor_end_it(shell, server, client, name):
    done = shell(sys.executable, LOCKD_ADDR=server.address)("-c", FORKS, name)
    assert done.stderr == ""
    assert [run.status for run in client.history(name)] == ["C"]


def test_a_frozen_block_finds_out_at_once(shell, server, client, name):
    script = (
        "import os, signal, sys, lockd_client\n"
        "with lockd_client.Client().lease(sys.argv[1], ttl=2) as lease:\n"
        "    os.kill(os.getpid(), signal.SIGSTOP)\n"
        "    lease.check()\n"
        "    print('wrote')"
    )
    holder = shell(sys.executable, LOCKD_ADDR=server.address).start("-c", script, name)
    until(lambda: psutil.Process(holder.pid).status() == psutil.STATUS_STOPPED)
    client.acquire(name, guid="successor", wait=30)
    holder.send_signal(signal.SIGCONT)
    done = finish(holder, 1)
    assert (done.stdout, "LeaseLost" in done.stderr) == ("", True)


def test_a_block_that_has_ended_is_freed_without_the_garbage_collector(client, name, request):
    gc.disable()
    request.addfinalizer(gc.enable)
    with client.lease(name) as lease:
        remains = weakref.ref(lease)
    # The thread remembers its last block until it enters another.
    with client.lease(name) as lease:
        until(lambda: remains() is None)
