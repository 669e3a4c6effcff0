import json
import subprocess
from contextlib import suppress

import psutil

from tests.harness.server import environment


class Shell:
    """Runs a command line program as a user would, and ends whatever it leaves behind."""

    def __init__(self, folder, program, **env):
        self.folder = folder
        self._program = program
        self._env = {"TEST_FOLDER": str(folder), **env}
        self._started = []

    def start(self, *arguments, env=None, **options):
        pipes = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "text": True,
        }
        process = subprocess.Popen(
            [*self._program, *(each if isinstance(each, bytes) else str(each) for each in arguments)],
            cwd=self.folder,
            env=environment(**{**self._env, **(env or {})}),
            **{"start_new_session": True, **pipes, **options},
        )
        self._started.append(process)
        return process

    def __call__(self, *arguments, exits=0, input=None, **options):
        process = self.start(*arguments, stdin=subprocess.PIPE, **options)
        return finish(process, exits, input)

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json").stdout)

    def close(self):
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("TEST_FOLDER") == str(self.folder):
                    process.kill()
        for process in self._started:
            process.wait()


def finish(process, exits=0, input=None):
    stdout, stderr = process.communicate(input, timeout=90)
    assert process.returncode == exits, f"exit {process.returncode}, not {exits}:\n{stdout}{stderr}"
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)
