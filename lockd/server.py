"""Starting and stopping the parts of one server, in order."""

import asyncio
import logging
import shlex
import shutil
import signal
import sys
from contextlib import AsyncExitStack
from pathlib import Path

from sqlalchemy import URL

from lockd.api.address import Address, CannotListen
from lockd.api.grpc_server import GrpcServer
from lockd.engine.engine import Engine
from lockd.store.database import Database
from lockd_client.transport import DEFAULT_ADDRESS

log = logging.getLogger(__name__)


async def serve(url: URL, address: Address) -> None:
    if not address.is_loopback:
        raise CannotListen(f"refusing to listen on {address}: beyond loopback, anyone could break a lock")
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)

    async with AsyncExitStack() as parts:
        grpc_server = GrpcServer(address)
        database = Database.open(url)
        parts.callback(database.close)
        engine = Engine(database)
        parts.push_async_callback(engine.stop)
        await grpc_server.start(engine)
        parts.push_async_callback(grpc_server.stop)
        parts.callback(engine.release_held_calls)

        log.info("lockd is listening on %s, with its state in %s", grpc_server.address, database.label)
        print(_what_to_type(grpc_server.address), file=sys.stderr, flush=True)
        await stop.wait()
    log.info("lockd has stopped; its leases are kept")


def _what_to_type(address: Address) -> str:
    command = (
        "lockctl" if shutil.which("lockctl") else shlex.quote(str(Path(sys.executable).with_name("lockctl")))
    )
    if str(address) != DEFAULT_ADDRESS:
        command = f"LOCKD_ADDR={address} {command}"
    return (
        f"\nIn two other terminals, at the same time:\n  {command} run dw/nightly -- sleep 20\n"
        f"One runs and one is refused. Then see both:\n  {command} history\n"
    )
