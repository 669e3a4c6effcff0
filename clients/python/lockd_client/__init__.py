"""The Python client of lockd.

with Client().lease("dw/nightly", wait=300) as lease:
    ...
"""

from lockd_client.client import Client
from lockd_client.errors import Busy, InvalidInput, LeaseLost, LockdError, Unavailable
from lockd_client.lease import Lease
from lockd_client.records import Availability, Blocker, Ending, Event, Run, Status, Waiter

__all__ = [
    "Availability",
    "Blocker",
    "Busy",
    "Client",
    "Ending",
    "Event",
    "InvalidInput",
    "Lease",
    "LeaseLost",
    "LockdError",
    "Run",
    "Status",
    "Unavailable",
    "Waiter",
]
