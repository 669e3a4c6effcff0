"""A lease block guards its work or refuses loudly, whatever Python does around it."""

import asyncio
import gc
import signal
import sys
import textwrap
import weakref

import pytest

from lockd_client import Busy, LeaseLost
from tests.harness.runs import last_run
from tests.harness.shell import finish
from tests.harness.waiting import until

PRELUDE = """
import gc, os, signal, sys, threading, time, lockd_client
client, name = lockd_client.Client(), sys.argv[1]
def rows(**terms):
    with client.lease(name, **terms) as lease, lease.step("read"):
        yield from range(10)
"""


@pytest.fixture
def python(shell, server, name):
    program = shell(sys.executable, LOCKD_ADDR=server.address)
    return lambda script, before="": program.start("-c", before + PRELUDE + textwrap.dedent(script), name)


async def coroutine():
    raise KeyError


def generator():
    yield


async def async_generator():
    yield


@pytest.mark.parametrize("function", [coroutine, generator, async_generator])
def test_a_decorator_refuses_work_that_would_happen_after_the_call(client, name, function):
    with pytest.raises(TypeError, match="would guard nothing"):
        client.lease(name, once="day")(function)
    with pytest.raises(TypeError, match="would guard nothing"):
        client.lease(name, once="day")(lambda: function())()
    with pytest.raises(TypeError, match="would guard nothing"):
        client.work(name, guid="g").step("load")(function)
    assert [run.status for run in client.history(name)] == ["F"]


def test_a_decorator_holds_the_same_names_at_each_call(client, name):
    guarded = client.lease(name, write=(f"{name}/{table}" for table in "ab"))(
        lambda: client.check(f"{name}/b")
    )
    assert not guarded() and not guarded()


def test_a_block_inside_a_task_fails_when_the_task_is_cancelled(client, name):
    async def load():
        with client.lease(name):
            await asyncio.sleep(600)

    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(load(), 0.1))
    assert last_run(client, name).description == "Failed. CancelledError"


def test_a_lease_is_held_until_it_is_ended_and_is_entered_once(client, name):
    unused = client.lease(name)
    with pytest.raises(LeaseLost, match="`with`"):
        unused.table("T")
    forgotten = weakref.ref(client.lease(f"{name}/forgotten").__enter__())
    gc.collect()
    assert not client.check(f"{name}/forgotten")
    forgotten().__exit__(None, None, None)
    with unused:
        with pytest.raises(RuntimeError, match="entered before"), unused:
            pass
        unused.check()
    assert last_run(client, name).status == "C"


def test_a_block_does_not_wait_for_the_block_around_it(client, name):
    with (
        client.lease(name),
        pytest.raises(Busy, match="you already hold this"),
        client.lease(name, wait="1h"),
    ):
        pass


@pytest.mark.parametrize(("code", "status"), [(0, "C"), (1, "F")])
def test_a_step_and_its_run_agree_on_an_exit(client, name, code, status):
    with pytest.raises(SystemExit), client.lease(name) as lease, lease.step("load"):
        sys.exit(code)
    detail = client.run(lease.run.id)
    assert (detail.run.status, detail.steps[0].status) == (status, status)


@pytest.mark.parametrize(
    ("before", "inside", "code", "said"),
    [
        ("", "", -signal.SIGTERM, "unwound\n"),
        ("signal.signal(15, lambda *_: sys.exit(0))", "", 0, "unwound\n"),
        ("", "signal.signal(15, lambda *_: sys.exit(0))", 0, "unwound\n"),
        ("signal.signal(15, lambda *_: stop.append(1))", "", 0, "unwound\nwent on\n"),
        ("", "signal.signal(15, lambda *_: stop.append(1))", 0, "unwound\nwent on\n"),
    ],
    ids=["no handler", "one that exits", "one installed inside", "one that sets a flag", "the same inside"],
)
def test_term_unwinds_a_block_and_fails_its_run(python, client, name, before, inside, code, said):
    job = python(f"""
        stop = []; {before}
        with client.lease(name, once="day") as lease, client.lease(name + "/inner"):
            try:
                # Python would throw away what a handler raised inside a finalizer of what was imported.
                gc.collect(); {inside}
                print(flush=True)
                while not stop: [[] for _ in range(100_000)]
            finally:
                print("unwound")
        print("went on")
    """)
    job.stdout.readline()
    job.terminate()
    assert finish(job, code).stdout == said
    for each in (name, f"{name}/inner"):
        assert last_run(client, each).description == "Failed. Interrupted by SIGTERM"


@pytest.mark.parametrize(
    "script",
    [
        """
        with client.lease(name):
            try: signal.raise_signal(2)
            except KeyboardInterrupt: pass
        """,
        """
        signal.signal(2, lambda *_: None)
        with client.lease(name + "/outer"):
            signal.raise_signal(2)
            with client.lease(name): pass
        """,
        """
        signal.signal(2, lambda *_: None)
        client.acquire(name, guid="g")
        def on_wait(_):
            signal.raise_signal(2); client.complete(name, guid="g")
        with client.lease(name, wait=60, on_wait=on_wait): pass
        """,
        """
        signal.signal(2, lambda *_: None)
        with client.lease(name):
            earlier = signal.signal(2, lambda *arguments: earlier(*arguments))
        with client.lease(name): signal.raise_signal(2)
        """,
        """
        import asyncio
        async def main():
            asyncio.get_running_loop().add_signal_handler(2, (stop := asyncio.Event()).set)
            with client.lease(name):
                signal.raise_signal(2); await stop.wait()
        asyncio.run(main())
        """,
    ],
    ids=["caught", "before an inner block", "while queued", "chained handlers", "an event loop's handler"],
)
def test_a_block_that_returns_after_a_signal_has_failed_and_says_so(python, client, name, script):
    assert "Interrupted by SIGINT. See ok_signals" in finish(python(script)).stderr
    assert last_run(client, name).description == "Failed. Interrupted by SIGINT"


UNTIL_GO = ["sh", "-c", "exec >&- 2>&-; until [ -e go ]; do sleep 0.05; done"]
ENDINGS = {
    "dies of TERM": "signal.raise_signal(15)",
    "exits from its handler": "signal.signal(15, lambda *_: sys.exit(0)); signal.raise_signal(15)",
    "raises": "raise KeyError",
}


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize(
    "start", [f"subprocess.Popen({UNTIL_GO})", f"subprocess.run(['sh', '-c', '\"$@\" &', '-', *{UNTIL_GO}])"]
)
def test_a_failed_block_keeps_its_name_for_its_program_though_the_process_exits(
    python, client, name, tmp_path, start, ending
):
    job = python(f"""
        import subprocess
        with client.lease(name):
            {start}
            {ENDINGS[ending]}
    """)
    job.communicate(timeout=90)
    run = last_run(client, name)
    assert (run.state, run.outcome) == ("settling", "failed")
    assert {(each.kind, each.state) for each in run.outstanding} == {("process", "watched")}
    (tmp_path / "go").touch()
    client.wait(name, timeout=60)
    assert "stale" not in [event.kind for event in client.run(run.id).events]


@pytest.mark.parametrize("leftovers", ["leave", "stop"])
def test_a_failed_block_can_leave_or_stop_its_program(python, client, name, leftovers):
    job = python(f"""
        import contextlib, subprocess
        with contextlib.suppress(KeyError), client.lease(name, leftovers={leftovers!r}):
            program = subprocess.Popen({UNTIL_GO})
            raise KeyError
        client.wait(name)
        print(program.poll())
    """)
    assert finish(job).stdout == {"leave": "None\n", "stop": "-15\n"}[leftovers]


def test_a_failed_block_does_not_wait_for_the_program_of_another_threads_block(python, client, name):
    job = python(f"""
        import contextlib, subprocess
        def other():
            with contextlib.suppress(KeyError), client.lease(name + "/other", leftovers="leave"):
                programs.append(subprocess.Popen({UNTIL_GO}))
                raise KeyError
        def fail():
            with contextlib.suppress(KeyError), client.lease(name, leftovers="stop"):
                (thread := threading.Thread(target=other)).start()
                thread.join()
                # Long enough for that program to start another.
                time.sleep(0.2)
                raise KeyError
        programs = []
        (failing := threading.Thread(target=fail)).start()
        failing.join()
        print(bool(client.check(name)), programs[0].poll())
    """)
    assert finish(job).stdout == "True None\n"


def test_a_program_that_follows_another_is_reported_at_once(python, client, name):
    """The regular heartbeat is 15 seconds away, and a KILL meanwhile must not free the name."""
    job = python(f"""
        import subprocess
        with client.lease(name, ttl=100) as lease:
            subprocess.run(["sleep", "0.3"])
            time.sleep(2)
            heard = client.run(lease.run.id).run.heartbeat_at
            subprocess.Popen({UNTIL_GO})
            while (latest := client.run(lease.run.id).run.heartbeat_at) == heard: time.sleep(0.05)
            print((latest - heard).total_seconds() < 14)
    """)
    assert finish(job).stdout == "True\n"


def test_children_that_are_forked_inside_a_block_can_take_leases(python, name):
    job = python("""
        import multiprocessing
        def load(number):
            with client.lease(f"{name}/{number}"): time.sleep(0.1)
        with client.lease(name):
            workers = [multiprocessing.Process(target=load, args=[number]) for number in range(12)]
            for worker in workers: worker.start(); time.sleep(0.01)
            for worker in workers: worker.join()
        print({worker.exitcode for worker in workers})
    """)
    assert finish(job).stdout == "{0}\n"


def test_the_helpers_of_multiprocessing_count_only_while_they_have_a_worker(python, client, name):
    job = python("""
        import contextlib, multiprocessing, psutil
        with contextlib.suppress(KeyError), client.lease(name):
            worker = multiprocessing.get_context("forkserver").Process(target=time.sleep, args=[60])
            worker.start()
            raise KeyError
        print(bool(client.check(name)))
        worker.kill()
        client.wait(name)
        print(len(psutil.Process().children()))
    """)
    assert finish(job).stdout == "False\n2\n"


def test_a_worker_of_multiprocessing_hands_its_program_over_too(python, client, name, tmp_path):
    job = python(f"""
        import multiprocessing, subprocess
        def load():
            with client.lease(name):
                subprocess.Popen({UNTIL_GO})
                raise KeyError
        (worker := multiprocessing.Process(target=load)).start()
        worker.join()
    """)
    finish(job)
    assert not client.check(name)
    (tmp_path / "go").touch()
    client.wait(name, timeout=60)


def test_a_zombie_counts_for_as_long_as_it_has_another_thread(python, client, name):
    job = python("""
        import contextlib, psutil, subprocess
        code = "import ctypes, threading; threading.Thread(target=input).start()"
        code += "; ctypes.CDLL(None).pthread_exit(0)"
        with contextlib.suppress(KeyError), client.lease(name):
            program = psutil.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE)
            while program.status() != psutil.STATUS_ZOMBIE: time.sleep(0.01)
            raise KeyError
        print(bool(client.check(name)))
        program.kill()
        client.wait(name)
    """)
    assert finish(job).stdout == "False\n"


def test_an_interrupted_block_that_launches_work_elsewhere_needs_a_person(python, client, name):
    job = python("with client.lease(name, on_expiry='hold'): signal.raise_signal(15)")
    assert "stays held" in finish(job, -signal.SIGTERM).stderr
    assert last_run(client, name).stale


def test_a_block_leaves_alone_a_forked_child_and_a_handler_that_python_does_not_know(python, client, name):
    job = python("""
        import faulthandler
        faulthandler.register(signal.SIGHUP)
        with client.lease(name):
            if os.fork() == 0:
                is_untouched = signal.getsignal(15) == signal.SIG_DFL
                signal.signal(15, lambda *_: None); signal.raise_signal(15)
                os._exit(not is_untouched)
            assert os.wait()[1] == 0
        signal.raise_signal(signal.SIGHUP)
    """)
    assert "most recent call first" in finish(job).stderr
    assert last_run(client, name).status == "C"


def test_term_that_arrives_inside_a_finalizer_still_ends_the_process(python, client, name):
    job = python("""
        class Doomed:
            def __del__(self): signal.raise_signal(15)
        with client.lease(name):
            Doomed()
            time.sleep(600)
    """)
    finish(job, -signal.SIGTERM)
    assert last_run(client, name).description == "Failed. Interrupted by SIGTERM"


def test_a_block_can_say_that_term_is_its_normal_end_and_leaves_the_handlers_as_they_were(
    python, client, name
):
    job = python("""
        signal.signal(15, handler := lambda *_: None)
        with client.lease(name, ok_signals=[signal.SIGTERM]):
            signal.raise_signal(15)
        assert (signal.getsignal(15), signal.getsignal(1)) == (handler, signal.SIG_DFL)
    """)
    finish(job)
    assert last_run(client, name).status == "C"


@pytest.mark.slow
def test_an_exception_from_a_handler_at_any_moment_leaves_nothing_held(python, client, name):
    job = python("""
        import random
        class Alarm(Exception): pass
        def ring(*_): raise Alarm
        signal.signal(signal.SIGALRM, ring)
        began = time.monotonic()
        for _ in range(20):
            with client.lease(name): pass
        cycle = (time.monotonic() - began) / 20
        for number in range(1500):
            try:
                signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-6, cycle))
                with client.lease(f"{name}/{number}"): pass
                signal.setitimer(signal.ITIMER_REAL, 0)
            except Alarm:
                pass
        print(flush=True)
        time.sleep(600)
    """)
    assert job.stdout.readline(), job.stderr.read()
    until(lambda: not [run for run in client.status().runs if run.name.startswith(name)])


@pytest.mark.parametrize(
    ("script", "description"),
    [
        ("for row in rows(): break\nassert client.check(name)", "Its generator was closed before the end"),
        ("kept = rows(); next(kept)", "The process exited inside the block"),
        ("client.lease(name).__enter__()", "The process exited inside the block"),
        (
            # Collected on the client's own thread, and under the lock that its heartbeats need.
            "cycle = [rows()]; next(cycle[0]); cycle.append(cycle); del cycle\n"
            "with lockd_client.link.schedule.schedule()._lock: gc.collect()\n"
            "client.wait(name)",
            "Its generator was closed before the end",
        ),
    ],
    ids=["break", "alive at exit", "never left", "collected"],
)
def test_an_abandoned_block_ends_promptly_and_says_why(python, client, name, script, description):
    assert finish(python(script)).stderr == ""
    assert last_run(client, name).description == f"Failed. {description}"


def test_a_daemon_thread_that_is_still_at_work_keeps_its_lease(python, client, name):
    job = python("""
        inside = threading.Event()
        def work():
            with client.lease(name): inside.set(); time.sleep(600)
        threading.Thread(target=work, daemon=True).start()
        inside.wait()
    """)
    finish(job)
    assert last_run(client, name).status == "R"


@pytest.mark.parametrize("patched", ["before", "after"])
def test_green_threads_neither_starve_a_heartbeat_nor_see_our_loop(python, client, name, patched):
    patch = "import gevent.monkey; gevent.monkey.patch_all()\n"
    before, after = (patch, "") if patched == "before" else ("", patch)
    script = f"""
        {after}
        import asyncio, gevent
        def load(number):
            with client.lease(f"{{name}}/{{number}}"): gevent.sleep(0.1)
        gevent.joinall([gevent.spawn(load, number) for number in range(20)], raise_error=True)
        asyncio.run(asyncio.sleep(0))
        with client.lease(name, ttl=3) as lease:
            ends = time.monotonic() + 5
            while time.monotonic() < ends: gevent.monkey.get_original("time", "sleep")(0.1)
            lease.check()
    """
    finish(python(script, before=before))
    assert last_run(client, name).status == "C"


def test_eventlets_threads_are_refused(python, client, name):
    job = python("with client.lease(name): pass", before="import eventlet; eventlet.monkey_patch()")
    assert "needs real threads" in finish(job, 1).stderr
    assert not list(client.history(name))


def test_eventlet_without_its_threads_works(python, client, name):
    finish(
        python("with client.lease(name): pass", before="import eventlet; eventlet.monkey_patch(thread=False)")
    )
    assert last_run(client, name).status == "C"


@pytest.mark.parametrize(
    "patch",
    [
        "import eventlet; eventlet.monkey_patch(thread=False)",
        "import gevent.monkey; gevent.monkey.patch_all()",
    ],
)
def test_a_slow_exit_under_green_threads_does_not_crash(python, patch):
    script = """
        class Slow:
            def __del__(self, sleep=real_sleep): sleep(1.5)
        slow = Slow()
        with client.lease(name): pass
    """
    finish(python(script, before=f"from time import sleep as real_sleep\n{patch}\n"))
