"""Starting and stopping the parts of one server, in order."""

import asyncio
import gc
import logging
import shlex
import shutil
import signal
import socket
import sys
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from datetime import tzinfo
from pathlib import Path
from urllib.parse import urlsplit

from sqlalchemy import URL

from lockd.api.address import Address, CannotListen, Tls
from lockd.api.grpc_server import GrpcServer
from lockd.api.http_server import HttpServer
from lockd.api.keys import Gate
from lockd.api.methods import Api
from lockd.engine import shortages
from lockd.engine.engine import Engine
from lockd.log import Log
from lockd.rules.state.places import Cover
from lockd.settling.asker import Asker
from lockd.settling.kinds import WarehouseOption, open_place
from lockd.settling.worker import Settler
from lockd.store.database import Database, DatabaseAway
from lockd.web import pages
from lockd.web.welcome import GrpcEndpoint
from lockd.workers import runner
from lockd.workers.mirror import Mirror
from lockd.workers.receivers import Receiver
from lockd.workers.runner import Consumer
from lockd_shared import DEFAULT_ADDRESS

log = logging.getLogger(__name__)

_RETRY_SECONDS = 1
_SWITCH_SECONDS = 0.001


@dataclass(kw_only=True)
class ServeOptions:
    db: URL
    grpc: Address
    http: Address
    keys: Path | None
    tls_cert: Path | None
    tls_key: Path | None
    insecure_no_keys: bool
    insecure_no_tls: bool
    allowed_host: Sequence[str]
    overrun_floor: float
    alert: Sequence[Receiver]
    alert_on: Sequence[str]
    public_url: str | None
    redis: str | None
    failover_hold: float
    status_db: URL | None
    status_db_schema: str | None
    status_db_timezone: tzinfo | None
    status_db_ids_below: int
    warehouse: Sequence[WarehouseOption]
    log_format: str


async def serve(options: ServeOptions, server_log: Log) -> None:
    gate, tls = _security(options)
    if (most_files := shortages.take_all_files()) < shortages.FEWEST_FILES:
        raise CannotListen(
            f"lockd needs at least {shortages.FEWEST_FILES} file descriptors, and may have {most_files}"
        )
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    # The write loop releases the interpreter's lock at every row, and must not wait long to have it back.
    sys.setswitchinterval(_SWITCH_SECONDS)

    async with AsyncExitStack() as parts:
        grpc_server = GrpcServer(options.grpc, tls, most_files - shortages.SPARE_FILES)
        http_server = HttpServer(options.http, tls, options.allowed_host)
        database = Database(options.db)
        parts.callback(database.close)
        askers = _askers(options.warehouse)
        covers = {prefix: _cover(of_prefix) for prefix, of_prefix in askers.items()}
        engine = Engine(database, options.overrun_floor, options.failover_hold, covers)
        engine.receivers = frozenset(each.name for each in options.alert if each.name)
        engine.on_own_event(server_log.note_events)
        parts.push_async_callback(engine.stop)
        consumers = _consumers(engine, database, options, options.public_url or _reachable(http_server.url))
        consumers += [Settler(engine.submit_from_thread, database, *each) for each in askers.items()]
        feeds = await parts.enter_async_context(AsyncExitStack())
        api = Api(engine, gate)
        await http_server.start(api, pages.routes(api, GrpcEndpoint(grpc_server.address, tls is not None)))
        parts.push_async_callback(http_server.stop)
        await grpc_server.start(api)
        parts.push_async_callback(grpc_server.stop)
        parts.callback(engine.release_held_calls)
        if not await _await_database(database, engine, stop):
            return
        engine.start()
        await runner.start_all(engine, database, consumers, feeds)
        parts.callback(asyncio.create_task(shortages.keep_watch(engine, http_server.shed_connections)).cancel)
        engine.starting = None

        log.info(
            "lockd is listening on %s, with its state in %s",
            grpc_server.address,
            f"{database.label}, which is new" if database.is_new else database.label,
        )
        log.info("the dashboard and the HTTP API are at %s", http_server.url)
        if not gate.has_keys and not tls and options.log_format == "text":
            log.info("to try it:\n%s", _what_to_type(grpc_server.address))
        gc.freeze()
        await stop.wait()
    log.info("lockd has stopped; its leases are kept")


async def _await_database(database: Database, engine: Engine, stop: asyncio.Event) -> bool:
    """Return False if lockd is told to stop first."""
    while not stop.is_set():
        try:
            await asyncio.to_thread(database.prepare)
        except DatabaseAway as away:
            if engine.starting != (reason := f"lockd is waiting for its database: {away}"):
                log.warning("%s", reason)
            engine.starting = reason
            with suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), _RETRY_SECONDS)
        else:
            return True
    return False


def _askers(warehouses: Sequence[WarehouseOption]) -> dict[str, list[Asker]]:
    by_prefix: dict[str, list[Asker]] = {}
    for option in sorted(dict.fromkeys(warehouses), key=lambda each: each.prefix):
        by_prefix.setdefault(option.prefix, []).append(Asker(option, open_place(option.url)))
    return by_prefix


def _cover(askers: Sequence[Asker]) -> Cover:
    return Cover({each.place.kind for each in askers}, {port for each in askers for port in each.place.ports})


def _security(options: ServeOptions) -> tuple[Gate, Tls | None]:
    if bool(options.tls_cert) != bool(options.tls_key):
        raise CannotListen("give both --tls-cert and --tls-key")
    for address in (options.grpc, options.http):
        if not (address.is_loopback or options.keys or options.insecure_no_keys):
            raise CannotListen(
                f"refusing to listen on {address}: beyond loopback, anyone could break a lock. "
                "Give --keys, or --insecure-no-keys if something else controls access"
            )
        if not (address.is_loopback or options.tls_cert or options.insecure_no_tls):
            raise CannotListen(
                f"refusing to listen on {address}: beyond loopback, API keys would travel in the clear. "
                "Give --tls-cert and --tls-key, or --insecure-no-tls if a mesh or proxy ends TLS"
            )
    tls = Tls(options.tls_cert, options.tls_key) if options.tls_cert and options.tls_key else None
    return Gate(options.keys), tls


def _reachable(url: str) -> str:
    """An address that means "every interface" leads nowhere as a link."""
    parts = urlsplit(url)
    if parts.hostname in ("0.0.0.0", "::"):
        return f"{parts.scheme}://{socket.gethostname()}:{parts.port}"
    return url


def _consumers(engine: Engine, database: Database, options: ServeOptions, dashboard: str) -> list[Consumer]:
    # These libraries are large, so a server that does not use them does not load them.
    consumers: list[Consumer] = []
    if options.alert:
        from lockd.workers.alerts import Alerts

        consumers += [
            Alerts(database, each, options.alert, options.alert_on, dashboard) for each in options.alert
        ]
    if options.redis:
        from lockd.workers import redis_view, wakeups

        client = redis_view.connect(options.redis)
        consumers.append(redis_view.RedisView(engine.submit_from_thread, database, client))
        if database.is_shared:
            wakeups.Wakeups(engine, client).start()
    if options.status_db:
        where = (options.status_db, options.status_db_schema)
        consumers.append(Mirror(database, *where, options.status_db_timezone, options.status_db_ids_below))
    return consumers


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
