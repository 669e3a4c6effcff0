"""Carrying on with a database that may have lost its last commits, after a failover or a restore.

Holders that it has forgotten may still be at work, and numbers that it has forgotten may be in use.
"""

from datetime import datetime, timedelta
from typing import NamedTuple

from lockd.rules import bounds
from lockd.rules.state.model import EVERY_NAME, Pause
from lockd.rules.state.transaction import Transaction
from lockd_shared.durations import format_duration


class Loss(NamedTuple):
    cause: str
    hold_seconds: float
    # More than lockd can have used of any counter in the commits that are gone.
    skip: int


def notice_loss(tx: Transaction, lineage: str, lost_until: datetime | None, hold_seconds: float) -> None:
    """`lineage` changes when a standby is promoted or the data is moved to another cluster.

    If commits that this replica saw are gone, `lost_until` is the time of the last.
    """
    hold = tx.ledger.settings.recovery_hold
    known, tx.counters.lineage = tx.counters.lineage, lineage
    # With --failover-hold 0, the admin has said that a failover loses nothing. lockd then holds only if it
    # sees that commits are gone, as below.
    if known and known != lineage and hold_seconds:
        recover(tx, Loss("The database has failed over", hold_seconds, bounds.FAILOVER_SKIP))
    # Every replica sees the same loss, and a hold that began after it means that another has dealt with it.
    elif lost_until and not (hold and hold.paused_at > lost_until):
        hold_seconds = hold_seconds or bounds.SUPERVISED_TTL_SECONDS
        recover(tx, Loss("The database has gone back in time", hold_seconds, bounds.RESTORE_SKIP))


def recover(tx: Transaction, loss: Loss) -> None:
    counters = tx.counters
    counters.recoveries += 1
    counters.last_run_id += loss.skip
    counters.last_event += loss.skip
    # Tables are asked for far less often, and their numbers must fit in a name.
    counters.last_table_number += loss.skip // 10
    counters.last_token = max(counters.last_token + loss.skip, int(tx.wall.timestamp() * 1_000_000))

    reason = f"{loss.cause}, and may have forgotten leases whose holders are still at work"
    earlier = tx.ledger.settings.recovery_hold
    clock_ends = max(tx.clock + loss.hold_seconds, (earlier and earlier.clock_ends) or 0)
    until = tx.wall + timedelta(seconds=clock_ends - tx.clock)
    hold = Pause("*", *EVERY_NAME, reason, "lockd", tx.wall, until, clock_ends)
    tx.save_pause(EVERY_NAME, hold)
    tx.note("recovered", f"{reason}. Nothing new starts for {format_duration(clock_ends - tx.clock)}", hold)
    # No lease expires within a TTL of this. There can be too many to renew in one transaction.
    counters.recovered_at = tx.clock
