"""The Python client of lockd.

with Client().lease("dw/nightly", wait=300) as lease:
    ...
"""

from lockd_client.client import Client
from lockd_client.errors import AlreadyDone, Busy, InvalidInput, LeaseLost, LockdError, Unavailable
from lockd_client.fence import FENCE_DDL
from lockd_client.lease import Lease
from lockd_client.records import Availability, Blocker, Ending, Event, Job, Pause, Pauses, Run, Status, Waiter

__all__ = [
    "FENCE_DDL",
    "AlreadyDone",
    "Availability",
    "Blocker",
    "Busy",
    "Client",
    "Ending",
    "Event",
    "InvalidInput",
    "Job",
    "Lease",
    "LeaseLost",
    "LockdError",
    "Pause",
    "Pauses",
    "Run",
    "Status",
    "Unavailable",
    "Waiter",
]
