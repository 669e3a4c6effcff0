"""`lockd` in a process of its own, forked from one that has done the imports, which are most of a start."""

import multiprocessing
import os
import subprocess
import sys
import time
from pathlib import Path

from lockd.__main__ import main

_FORK_SERVER = multiprocessing.get_context("forkserver")
_FORK_SERVER.set_forkserver_preload([__name__, "tests.harness.preloaded"])


class ForkedLockd:
    """It answers as a Popen does.

    It inherits none of the test's limits, and ignores the variables that Python reads as it starts.
    """

    def __init__(self, arguments, env, stdout, stderr, cwd=None):
        self.args = ["lockd", *map(str, arguments)]
        for log in (stdout, stderr):
            log.write_text("")
        self._process = _FORK_SERVER.Process(
            target=_become_lockd, args=(self.args, env, stdout, stderr, cwd or Path.cwd()), daemon=True
        )
        self._process.start()
        self.pid, self.kill, self.terminate = self._process.pid, self._process.kill, self._process.terminate

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()

    def send_signal(self, number):
        os.kill(self.pid, number)


def _become_lockd(command, env, stdout, stderr, cwd):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    for stream, log in ((sys.stdout, stdout), (sys.stderr, stderr)):
        with log.open("a") as file:
            os.dup2(file.fileno(), stream.fileno())
    sys.argv = command
    main()
