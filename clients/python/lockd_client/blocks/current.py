"""The run that the calling code is inside."""

import os
from typing import Any

from lockd_client.blocks.async_blocks import AsyncLease, AsyncWork
from lockd_client.blocks.base_lease import open_blocks
from lockd_client.blocks.lease import Lease
from lockd_client.blocks.work import Work
from lockd_client.core.observing import link_for
from lockd_client.errors import LeaseLost
from lockd_client.link.transport import Transport


def current() -> Work:
    """Return the innermost lease block, or else the run that started this program."""
    blocks = open_blocks()
    return blocks[-1] if blocks and isinstance(blocks[-1], Lease) else Work(*_enclosing_run())


def current_async() -> AsyncWork:
    """`current`, with methods to await."""
    blocks = open_blocks()
    return blocks[-1] if blocks and isinstance(blocks[-1], AsyncLease) else AsyncWork(*_enclosing_run())


def _enclosing_run() -> tuple[Transport, dict[str, Any], str | None]:
    if blocks := open_blocks():
        return blocks[-1].transport, blocks[-1].credentials, None
    name, guid, token = (os.environ.get(f"LOCKD_{each}", "") for each in ("NAME", "GUID", "TOKEN"))
    if not (name and guid and token.isdecimal()):
        raise LeaseLost("this code is not inside `lockctl run`, a guarded task or a lease block")
    transport = Transport.lenient()
    return (
        transport.through(link_for(transport.link, name, guid)),
        {"name": name, "guid": guid, "token": int(token)},
        os.environ.get("LOCKD_STEP") or None,
    )
