"""Starting a supervisor process, which watches this process's work from outside and can outlive it."""

import os
import subprocess
import sys
from collections.abc import Iterable
from multiprocessing import Pipe
from multiprocessing.connection import Connection

from lockd_client.supervisor.attached.orders import Handover


def hand_over(handover: Handover) -> None:
    """Leave a block's outstanding work to a supervisor process, since this process is exiting."""
    _, channel = start_supervisor(each.copy.fileno() for each in handover.connections if each.copy)
    with channel:
        channel.send(handover)


def start_supervisor(descriptors: Iterable[int] = ()) -> "tuple[subprocess.Popen[bytes], Connection]":
    ours, theirs = Pipe()
    with theirs:
        process = subprocess.Popen(
            [
                sys.executable,
                "-P",
                "-m",
                "lockd_client.supervisor.attached.supervisor_process",
                str(theirs.fileno()),
            ],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[theirs.fileno(), *descriptors],
            # Whatever kills our process group must miss it.
            start_new_session=True,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        )
    return process, ours
