"""A wall clock for one replica, which the campaign can step.

libfaketime would reach deeper, but under load it slows a replica fivefold and breaks its `time.sleep`.
"""

import time
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from types import SimpleNamespace

_READS_PER_SECOND = 10


def set_offset(offset_file, seconds):
    draft = offset_file.with_suffix(".next")
    draft.write_text(str(seconds))
    draft.replace(offset_file)


def follow(offset_file):
    """Call this in the replica, before the rest of lockd is imported."""
    from lockd.engine import committer

    @lru_cache(maxsize=1)
    def offset_seconds(_period):
        return float(Path(offset_file).read_text())

    true_time = time.time
    time.time = lambda: true_time() + offset_seconds(int(time.monotonic() * _READS_PER_SECOND))
    committer.datetime = SimpleNamespace(now=lambda zone: datetime.fromtimestamp(time.time(), zone))
