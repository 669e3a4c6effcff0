"""The holders and pauses that have lately got out of the waiters' way.

When a name passes on, that is noted here once, however many runs wait for it. Each waiter adds it to its own
`waited_for` when it next asks. These notes are only in memory. After a restart, the time that they would have
explained is put down to whatever the waiter last saw in its way.
"""

from datetime import UTC, datetime
from typing import NamedTuple

from lockd.rules.state.model import Pause

# How many former holders are kept for each name, and how many former pauses in all.
KEPT = 50
LONG_AGO = datetime.min.replace(tzinfo=UTC)


class FormerHolder(NamedTuple):
    run_id: int
    run_name: str
    shared: bool
    # How many of the name's slots were free beside it.
    room: int
    since: datetime
    until: datetime


class FormerPause(NamedTuple):
    pause: Pause
    until: datetime
