"""Starting and stopping the parts of one server, in order."""

import asyncio
import logging
import shlex
import shutil
import signal
import sys
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import URL

from lockd.api.address import Address, CannotListen
from lockd.api.grpc_server import GrpcServer
from lockd.engine.engine import Engine
from lockd.feeds.runner import Runner, Sink
from lockd.store.database import Database
from lockd_client import caller
from lockd_client.transport import DEFAULT_ADDRESS

log = logging.getLogger(__name__)


@dataclass(kw_only=True)
class Options:
    db: URL
    grpc: Address
    overrun_floor: float
    alert: Sequence[str]
    alert_on: Sequence[str]
    redis: str | None


async def serve(options: Options) -> None:
    address = options.grpc
    if not address.is_loopback:
        raise CannotListen(f"refusing to listen on {address}: beyond loopback, anyone could break a lock")
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)

    async with AsyncExitStack() as parts:
        grpc_server = GrpcServer(address)
        database = Database.open(options.db)
        parts.callback(database.close)
        engine = Engine(database, options.overrun_floor)
        parts.push_async_callback(engine.stop)
        # Only one server can have a SQLite file, so the next need not wait to take over its feeds.
        replica = caller.new_id() if database.is_shared else "only"
        for sink in _sinks(database, options):
            runner = Runner(engine, database, sink, replica)
            await runner.start()
            parts.push_async_callback(runner.stop)
        await grpc_server.start(engine)
        parts.push_async_callback(grpc_server.stop)
        parts.callback(engine.release_held_calls)

        log.info("lockd is listening on %s, with its state in %s", grpc_server.address, database.label)
        print(_what_to_type(grpc_server.address), file=sys.stderr, flush=True)
        await stop.wait()
    log.info("lockd has stopped; its leases are kept")


def _sinks(database: Database, options: Options) -> list[Sink]:
    # These libraries are large, so a server that does not use them does not load them.
    sinks: list[Sink] = []
    if options.alert:
        from lockd.feeds.alerts import Alerts

        sinks += [Alerts(database, url, options.alert_on) for url in dict.fromkeys(options.alert)]
    if options.redis:
        from lockd.feeds import redis_view

        sinks.append(redis_view.RedisView(database, redis_view.connect(options.redis)))
    return sinks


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
