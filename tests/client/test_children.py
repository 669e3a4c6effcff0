"""Which programs keep an interrupted block's name held."""

import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux")

START = """
import multiprocessing, os, psutil, subprocess, sys, time
from lockd_client.blocks.children import Children

children = Children()
"""

HELPERS = """
worker = multiprocessing.get_context("forkserver").Process(target=time.sleep, args=[60])
worker.start()
print(children.any_left_running())
worker.kill()
worker.join()
print(len(psutil.Process().children()), children.any_left_running())
"""

THREAD = """
code = "import ctypes, threading; threading.Thread(target=input).start(); ctypes.CDLL(None).pthread_exit(0)"
program = psutil.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE)
while program.status() != psutil.STATUS_ZOMBIE:
    time.sleep(0.01)
print(children.any_left_running())
program.kill()
os.waitid(os.P_PID, program.pid, os.WEXITED | os.WNOWAIT)
print(children.any_left_running())
"""


def test_the_helpers_of_multiprocessing_count_only_while_they_have_a_worker(shell):
    assert shell("python")("-c", START + HELPERS).stdout == "True\n2 False\n"


def test_a_zombie_counts_only_while_it_has_another_thread(shell):
    assert shell("python")("-c", START + THREAD).stdout == "True\nFalse\n"
