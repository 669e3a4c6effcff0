"""Writing imported rows in batches, between which a server on the same database gets its turn."""

import time
from collections.abc import Iterator
from functools import partial
from itertools import islice

from lockd.engine.committer import maintenance
from lockd.rules.history import imported
from lockd.rules.history.imported import OldRow
from lockd.store.database import Database
from lockd.store.write.writer import Writer

# A commit rewrites pages all over the indexes, so large batches are much cheaper. But a server's heartbeats
# wait for one batch, and how many rows fit in this time depends on the disk and on the size of the history.
_BATCH_SECONDS = 0.08
_FEWEST_ROWS, _MOST_ROWS = 100, 5000
_MOST_CHARACTERS = 1_000_000


def write(rows: Iterator[OldRow], database: Database) -> tuple[int, int]:
    """Return how many were added, and how many were there already."""
    writer, size = Writer(database), _FEWEST_ROWS
    added = offered = 0
    # A batch is read with no lock held, which is when a server gets its turn.
    while batch := list(_until_full(islice(rows, size))):
        started = time.perf_counter()
        with maintenance(writer, partial(imported.declare, batch)) as tx:
            new = imported.add(tx, batch)
        size = next_size(new, time.perf_counter() - started)
        added, offered = added + new, offered + len(batch)
    return added, offered - added


def next_size(added: int, seconds: float) -> int:
    """Rows that were there already cost little, so they say nothing of how many new ones would fit."""
    fitting = int(added * _BATCH_SECONDS / seconds)
    return max(_FEWEST_ROWS, min(fitting, 2 * added, _MOST_ROWS))


def _until_full(rows: Iterator[OldRow]) -> Iterator[OldRow]:
    room = _MOST_CHARACTERS
    for row in rows:
        yield row
        if (room := room - row.characters) <= 0:
            return
