"""What one user feels: the cost of a run and of a step, a hand-over, and an idle server."""

import shlex
import subprocess
import time
from functools import partial

import psutil

from bench import tools
from bench.generator import hand_over_ms, lockd_holder
from bench.peers import redis_server
from bench.tools import LOCKCTL, LOCKCTL_SH, PYTHON, command_medians, lockd, medians, postgres, report
from tests.harness.server import environment


def cpu_percent(process, seconds=10):
    process.cpu_percent()
    time.sleep(seconds)
    return process.cpu_percent()


def shell_client(server):
    curl = ["curl", "-sS", "--fail", "--noproxy", "*", f"{server.url}/v1/Heartbeat", "-d", "name=held&guid=g"]
    bare, acquire = command_medians(
        [curl, ["sh", LOCKCTL_SH, "acquire", "held", "--guid", "g"]], LOCKD_URL=server.url
    )
    report("lockctl.sh acquire", acquire, "ms")
    report("  against one curl call", acquire / bare, "times", at_most=3)


def step_inside_a_run(server):
    job = [LOCKCTL, "run", "stepped", "--", "sh", "-c", 'while read -r line; do eval "$line"; echo $?; done']
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(job, env=environment(LOCKD_ADDR=server.address), **pipes) as run:

        def inside(*command):
            print(shlex.join(map(str, command)), file=run.stdin, flush=True)
            assert run.stdout.readline() == "0\n"

        inside("true")
        commands = [(PYTHON, "-c", "import click, socket"), (LOCKCTL, "step", "s", "--", "true")]
        bare, step = medians([partial(inside, *command) for command in commands], tools.COMMAND_ROUNDS)
    report("lockctl step s -- true, inside a run", step, "ms", at_most=90)
    report("  against importing click and socket", step / bare, "times")


def across_replicas():
    with postgres() as database, redis_server() as redis:
        options = (database.new_database(), "--redis", redis.address)
        with lockd(*options) as first, lockd(*options) as second:
            gap = hand_over_ms(lockd_holder, first.address, second.address)
    report("The same across two replicas, with Redis", gap, "ms", at_most=20)


def main():
    with lockd() as server:
        process = psutil.Process(server.process.pid)
        report("Idle server, CPU", cpu_percent(process), "%", at_most=2)
        server.client().acquire("held", guid="g")
        report("Idle server with a lease, CPU", cpu_percent(process), "%", at_most=2)
        report("Idle server, memory", process.memory_info().rss / 1e6, "MB", at_most=100)
        commands = [[PYTHON, "-c", "import grpc, click"], [LOCKCTL, "run", "x", "--", "true"]]
        bare, wrapped = command_medians(commands, LOCKD_ADDR=server.address)
        report("lockctl run x -- true", wrapped, "ms")
        report("  against importing grpc and click", wrapped / bare, "times")
        step_inside_a_run(server)
        report(
            "From a release to the next waiter's work",
            hand_over_ms(lockd_holder, server.address),
            "ms",
            at_most=10,
        )
        shell_client(server)
    across_replicas()
