"""The one file to which every process of a campaign appends what it saw.

Each wrapped job imports this, so it stays light.
"""

import json
import os
import time

FILE_NAME = "journal.jsonl"


def now():
    """One clock for all processes, which no fault steps."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


class Journal:
    def __init__(self, folder):
        self._file = os.open(f"{folder}/{FILE_NAME}", os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644)

    def write(self, record, **fields):
        # One unbuffered append, so that lines never mix and a kill loses nothing already written.
        os.write(self._file, json.dumps({"record": record, "at": now(), **fields}).encode() + b"\n")

    def close(self):
        os.close(self._file)
