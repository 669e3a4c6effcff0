"""A job's steps and reports go through its `lockctl run`, and do as well without it."""

import secrets
import sys

from lockctl.supervise import forwarding
from lockd_client.link import streams
from lockd_client.link.transport import Transport
from tests.harness.runs import last_run
from tests.harness.shell import finish
from tests.harness.waiting import until

WORK = "lockctl step load -- lockctl report --rows 3 && lockctl step-begin check && lockctl step-end check"
DONE = (3, [("load", "C", 1), ("check", "C", 1)])
# The command's parent is the watchdog, and the wrapper is that one's.
WRAPPER = "$(awk '/^PPid/ {print $2}' /proc/$PPID/status)"
IMPOSTOR = """
import socket, sys
listener = socket.create_server(f"\\0lockctl/run/{sys.argv[1]}", family=socket.AF_UNIX)
print("listening", flush=True)
caller, _ = listener.accept()
try:
    caller.sendall(b"1")
    print(caller.recv(4096))
except ConnectionError:
    print(b"")
"""
# It makes one try of a call that lockd holds for longer than the try lasts.
IMPATIENT_JOB = """
import sys
from lockctl.supervise.forwarding import Forwarded
from lockd_client.core.effects import Send
from lockd_proto.lockd_pb2 import WatchRequest
held = WatchRequest(name=sys.argv[1], after=int(sys.argv[2]), poll_seconds=15).SerializeToString()
print(Forwarded().send(Send(0, "Watch", held, 0.2)).message, "grpclib" in sys.modules)
"""


def recorded(client, name):
    detail = client.run(last_run(client, name).id)
    return detail.run.rows, [(step.name, step.status, step.passes) for step in detail.steps]


def test_they_need_no_connection_of_their_own(lockctl, client, name):
    def loads_no_grpc():
        imports = lockctl("run", name, "--", "env", "PYTHONPROFILEIMPORTTIME=1", "sh", "-c", WORK).stderr
        assert recorded(client, name) == DONE
        return "lockd_shared.wire" in imports and "grpclib" not in imports

    # A stall can make one of them give up on the wrapper.
    assert any(loads_no_grpc() for _ in range(5))


def test_a_frozen_wrapper_is_done_without_and_repeats_nothing_when_it_wakes(lockctl, client, name):
    script = f"kill -STOP {WRAPPER}; lockctl report --rows 3; kill -CONT {WRAPPER}; lockctl report --rows 4"
    assert lockctl("run", name, "--ttl", "10m", "--", "sh", "-c", script).stderr == ""
    assert last_run(client, name).rows == 7


def test_a_step_ends_though_its_wrapper_has_frozen_since_it_began(lockctl, client, name):
    script = f'lockctl step load -- sh -c "kill -STOP {WRAPPER}"; code=$?; kill -CONT {WRAPPER}; exit $code'
    lockctl("run", name, "--ttl", "10m", "--", "sh", "-c", script)
    assert recorded(client, name)[1] == [("load", "C", 1)]


def test_a_report_whose_reply_was_lost_counts_once(lockctl, client, name, proxy):
    script = "touch began; until [ -e go ]; do sleep 0.05; done; lockctl report --rows 3"
    job = lockctl.start("run", name, "--", "sh", "-c", script, env={"LOCKD_ADDR": proxy.address})
    until((lockctl.folder / "began").exists)
    proxy.lose_replies_with = name.encode()
    (lockctl.folder / "go").touch()
    until(lambda: proxy.replies_lost)
    proxy.lose_replies_with = None
    finish(job)
    assert last_run(client, name).rows == 3


def test_a_jobs_timeout_leaves_the_connection_that_carries_the_heartbeats(shell, server, name):
    wrapper, token = Transport(server.address), secrets.randbits(62)
    forwarding.offer(wrapper, token)
    job = shell(sys.executable, LOCKD_ADDR=server.address, LOCKD_TOKEN=str(token))

    def outlasts_a_timeout():
        cursor = wrapper.call("Watch", {"name": name}).message.cursor
        stream = streams.pool().stream(wrapper.endpoints[0])
        return job("-c", IMPATIENT_JOB, name, cursor).stdout == "timed out False\n" and not stream.failure

    # A stall can end a connection, or make the job give up on the wrapper.
    assert any(outlasts_a_timeout() for _ in range(5))


def test_the_wrapper_does_not_lend_its_key(lockd, start_server, shell, tmp_path):
    keys = tmp_path / "keys"
    key = lockd("keys", "add", "loader", "--role", "runner", "--keys", keys).stdout.strip()
    lockctl = shell("lockctl", LOCKD_ADDR=start_server(None, "--keys", keys).address, LOCKD_API_KEY=key)
    lockctl("run", "a", "--", "lockctl", "report", "--rows", "3")
    lockctl("run", "a", "--", "env", "-u", "LOCKD_API_KEY", "lockctl", "report", "--rows", "3", exits=77)


def test_a_job_that_names_another_lockd_reaches_that_one(lockctl, start_server, name):
    other = f"LOCKD_ADDR={start_server().address}"
    lockctl("run", name, "--", "env", other, "lockctl", "step", "load", "--", "touch", "ran", exits=76)
    assert not (lockctl.folder / "ran").exists()


def test_nothing_is_sent_to_a_stranger_in_the_wrappers_place(lockctl, shell, client, name):
    token = client.acquire(name, guid="g").token
    impostor = shell(sys.executable).start("-c", IMPOSTOR, token)
    assert impostor.stdout.readline() == "listening\n"
    lockctl("report", "--rows", "3", env={"LOCKD_NAME": name, "LOCKD_GUID": "g", "LOCKD_TOKEN": str(token)})
    assert finish(impostor).stdout == "b''\n"
    assert last_run(client, name).rows == 3
