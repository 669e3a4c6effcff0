"""`lockctl keep`: heartbeats for an acquired run while something else does the work."""

import os
import sys
import time
from collections.abc import Callable
from enum import Enum
from typing import Any

import click
import psutil

from lockctl.output import say
from lockd_client import Client, LeaseLost, LockdError, Run, Unavailable
from lockd_client.core.holding import heartbeat_interval
from lockd_client.core.observing import is_observing
from lockd_client.link import observed
from lockd_client.supervisor.processes.host import is_at_work
from lockd_shared import options, probes
from lockd_shared.options import flag, option

_PROBE_SECONDS = 60
_LONGEST_INTERVAL_SECONDS = 5


class Liveness(Enum):
    RUNNING = "running"
    ENDED = "ended"
    UNKNOWN = "unknown"


@click.command()
@options.name
@options.guid
@option("--pid", click.IntRange(1, 2**31 - 1), "The plan is alive for as long as this process is.")
@option(
    "--probe COMMAND",
    str,
    "Ask this shell command whether the plan is alive. It must exit 0, and print `running` or `ended`.",
)
@flag("--detach", "Go into the background, and close stdin, stdout and stderr.")
def keep(name: str, guid: str, pid: int | None, probe: str | None, detach: bool) -> None:
    """Send a plan's heartbeats, and fail its run if it dies.

    Start this after `acquire`, with either --pid or --probe. It ends when that run does, and never touches
    a later run with the same GUID.

    \b
    Example:
      lockctl keep dw/nightly --guid "$BATCH_GUID" --pid $$ --detach
    """
    if sys.platform == "win32" and (detach or probe):
        raise click.UsageError("keep needs Unix for --probe and --detach")
    if pid is not None and probe is None:
        look, reason = _watch_process(pid), f"Process {pid} has gone"
    elif probe is not None and pid is None:
        look, reason = (lambda: _probe(probe)), "The probe says that the plan has ended"
    else:
        raise click.UsageError("give either --pid or --probe")
    transport = Client().work(name, guid=guid).transport
    is_observed = transport.run(is_observing(transport.link))
    client = Client(retry=observed.seconds()) if is_observed else Client()
    try:
        _keep(client, client.running(name, guid=guid), look, reason, detach)
    except LockdError as trouble:
        if not is_observed:
            raise
        say(f"warning: the observed job {name} goes on, but its record is incomplete: {trouble}")


def _keep(client: Client, run: Run, look: Callable[[], Liveness], reason: str, detach: bool) -> None:
    own: dict[str, Any] = {"name": run.name, "guid": run.guid, "token": run.token}
    while True:
        began = time.monotonic()
        liveness = look()
        if (took := time.monotonic() - began) > run.ttl_seconds / 2:
            say(f"warning: the probe took {took:.0f}s, which is too slow for a TTL of {run.ttl_seconds:.0f}s")
        try:
            if liveness is Liveness.ENDED:
                say(client.fail(**own, reason=reason).message)
                return
            if liveness is Liveness.RUNNING:
                # Not `client.heartbeat`, which would not say that an observed run has ended.
                run = client.transport.call("Heartbeat", own).fields["run"]
            elif (run := client.run(run.id).run).ended_at:
                raise LeaseLost(f"run {run.id} of {run.name} has ended: {run.description}")
        except Unavailable as outage:
            say(f"{outage}; still trying")
        except LeaseLost:
            if client.run(run.id).run.outcome in ("complete", "failed"):
                return
            raise
        if detach:
            # Only after the first round, so that a wrong pid or a broken probe is seen.
            _detach()
            detach = False
        time.sleep(max(0.1, min(heartbeat_interval(run.ttl_seconds), _LONGEST_INTERVAL_SECONDS) - took))


def _watch_process(pid: int) -> Callable[[], Liveness]:
    try:
        # It remembers the start time, so a reused pid is not mistaken for the process.
        process = psutil.Process(pid)
    except psutil.NoSuchProcess:
        return lambda: Liveness.ENDED
    return lambda: Liveness.RUNNING if is_at_work(process) else Liveness.ENDED


def _probe(command: str) -> Liveness:
    try:
        is_running = probes.says_running(["/bin/sh", "-c", command], _PROBE_SECONDS)
    except probes.NoAnswer as cause:
        say(f"{cause}; no heartbeat is sent until the probe answers")
        return Liveness.UNKNOWN
    return Liveness.RUNNING if is_running else Liveness.ENDED


def _detach() -> None:
    if os.fork():
        sys.exit(0)
    os.setsid()
    # A parent that reads our output would wait for as long as any stream stays open.
    nothing = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(nothing, stream)
