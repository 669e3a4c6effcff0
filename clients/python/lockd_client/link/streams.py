"""This process's connections to lockd: one gRPC stream to each address, shared by every thread.

They run on grpclib rather than grpcio, whose C core can hang or abort a forked child while a heartbeat is in
flight. Here a child just starts afresh.
"""

import asyncio
import itertools
import socket
import ssl
import threading
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache
from typing import Any

from grpclib.client import Channel, Stream
from grpclib.config import Configuration
from grpclib.const import Cardinality, Status
from grpclib.exceptions import GRPCError, StreamTerminatedError
from grpclib.protocol import H2Protocol

from lockd_client.errors import InvalidInput
from lockd_client.link import caller, threads
from lockd_client.link.endpoints import Endpoint
from lockd_client.link.per_process import PerProcess
from lockd_proto.lockd_pb2 import Call, Result, SessionRequest, SessionResponse
from lockd_shared import wire

# A call that is waiting at lockd must notice a dead connection in time to keep its place in the queue.
_KEEPALIVE = Configuration(
    _keepalive_time=1.0,
    _keepalive_timeout=2.0,
    _http2_max_pings_without_data=0,
    _http2_min_sent_ping_interval_without_data=0.5,
)


_START_SECONDS = 60
_CONNECT_SECONDS = 3
_HEAD_START_SECONDS = 0.25
_GOODBYE_SECONDS = 0.01
# The errors of OpenSSL that only its strict mode raises.
_STRICT_CHECKS = range(78, 94)
_TIMED_OUT = Result(code=Status.DEADLINE_EXCEEDED.value, message="timed out")


@cache
def _tls(ca_file: str | None) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise InvalidInput(f"cannot use {ca_file} as PEM certificates: {error}") from None
    context.set_alpn_protocols(["h2"])
    return context


class _Channel(Channel):
    """It notes a reply in HTTP/1, which grpclib reports only as a lost connection."""

    heard_http_1 = False

    def _protocol_factory(self) -> H2Protocol:
        protocol = super()._protocol_factory()
        receive = protocol.data_received

        def receive_first(data: bytes) -> None:
            del protocol.data_received
            self.heard_http_1 = data.startswith(b"HTTP/1.")
            receive(data)

        protocol.data_received = receive_first  # type: ignore[method-assign]
        return protocol


class Pending:
    __slots__ = ("number", "on_result", "result")

    def __init__(self, number: int, on_result: Callable[[], object]) -> None:
        self.number = number
        self.on_result = on_result
        self.result: Result | None = None


class CallStream:
    def __init__(self, loop: asyncio.AbstractEventLoop, endpoint: Endpoint) -> None:
        self._loop = loop
        self._ids = itertools.count(1)
        self._pending: dict[int, Pending] = {}
        self._unsent: deque[Call] = deque()
        self._has_unsent = asyncio.Event()
        self._has_woken_writer = False
        self._heard_at = 0.0
        self.failure: Result | None = None
        self._task = asyncio.run_coroutine_threadsafe(
            self._run(endpoint, _tls(endpoint.ca_file) if endpoint.tls else None), loop
        )

    def send(self, method: str, request: bytes, on_result: Callable[[], object]) -> Pending:
        pending = Pending(next(self._ids), on_result)
        self._pending[pending.number] = pending
        self._unsent.append(Call(id=pending.number, method=method, request=request))
        if self.failure is not None:
            self._settle(pending.number, self.failure)
        elif not self._has_woken_writer:
            self._has_woken_writer = True
            self._loop.call_soon_threadsafe(self._has_unsent.set)
        return pending

    def conclude(self, pending: Pending, sent_at: float, may_hang_up: bool) -> Result:
        """Stop waiting for a call, and return what has become of it."""
        if pending.result is not None:
            return pending.result
        self._pending.pop(pending.number, None)
        # Other replies show that the link is good. Dropping it would make everyone resend.
        if may_hang_up and self._heard_at < sent_at:
            self._fail(Status.UNAVAILABLE, "timed out")
            self._task.cancel()
        return _TIMED_OUT

    async def _run(self, endpoint: Endpoint, tls: ssl.SSLContext | None) -> None:
        channel = _Channel(endpoint.host, endpoint.port, ssl=tls, config=_KEEPALIVE)
        metadata = {"authorization": f"Bearer {endpoint.api_key}"} if endpoint.api_key else {}
        route = f"/{wire.SERVICE}/Session"
        try:
            async with channel.request(
                route, Cardinality.STREAM_STREAM, SessionRequest, SessionResponse, metadata=metadata
            ) as stream:
                # Without a limit, a long poll would wait all its time for a host that is gone.
                await asyncio.wait_for(stream.send_request(), _CONNECT_SECONDS)
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(self._write(stream))
                    await self._read(stream)
        except Exception as error:
            cause = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
            if isinstance(cause, GRPCError):
                self._fail(cause.status, cause.message or cause.status.name)
            elif channel.heard_http_1:
                self._fail(
                    Status.UNAVAILABLE,
                    "that is an HTTP port. LOCKD_ADDR must name lockd's gRPC port, which is 7420 by default",
                )
            elif isinstance(cause, ConnectionRefusedError):
                self._fail(
                    Status.UNAVAILABLE, "connection refused. Is lockd running, and is LOCKD_ADDR right?"
                )
            elif isinstance(cause, ssl.SSLCertVerificationError) and cause.verify_code in _STRICT_CHECKS:
                self._fail(
                    Status.UNAVAILABLE,
                    f"{cause.verify_message}. Python 3.13 and newer need a certificate and its authority "
                    "to have their extensions. docs/security.md shows how to make them",
                )
            elif isinstance(cause, StreamTerminatedError) and not tls and not self._heard_at:
                self._fail(
                    Status.UNAVAILABLE, f"{cause}. If lockd uses TLS, set LOCKD_CA_FILE or LOCKD_TLS=1"
                )
            else:
                self._fail(Status.UNAVAILABLE, str(cause) or repr(cause))
        finally:
            self._fail(Status.UNAVAILABLE, "the connection was closed")
            channel.close()

    async def _write(self, stream: Stream[SessionRequest, SessionResponse]) -> None:
        while True:
            await self._has_unsent.wait()
            self._has_unsent.clear()
            self._has_woken_writer = False
            while self._unsent:
                calls, size = [], 0
                while self._unsent and size < wire.FRAME_BYTES:
                    calls.append(self._unsent.popleft())
                    size += len(calls[-1].request)
                await stream.send_message(SessionRequest(calls=calls))

    async def _read(self, stream: Stream[SessionRequest, SessionResponse]) -> None:
        async for frame in stream:
            self._heard_at = caller.now()
            for result in frame.results:
                self._settle(result.id, result)
        await stream.end()
        await stream.recv_trailing_metadata()
        raise ConnectionError("lockd closed the connection")

    def _fail(self, code: Status, message: str) -> None:
        self.failure = self.failure or Result(code=code.value, message=message)
        for number in list(self._pending):
            self._settle(number, self.failure)

    def _settle(self, number: int, result: Result) -> None:
        if pending := self._pending.pop(number, None):
            pending.result = result
            pending.on_result()


class _Loop(asyncio.SelectorEventLoop):
    def __init__(self) -> None:
        super().__init__()
        self._lookups: Counter[tuple[str, int]] = Counter()

    async def create_connection(self, *arguments: Any, **options: Any) -> Any:
        # Closing would wait 30 seconds for a frozen server's goodbye, and keep its calls from the next one.
        if options.get("ssl"):
            options["ssl_shutdown_timeout"] = _GOODBYE_SECONDS
        # A name's first address may be dead.
        return await super().create_connection(
            *arguments, **options, happy_eyeballs_delay=_HEAD_START_SECONDS
        )

    async def getaddrinfo(self, host: Any, port: Any, **options: Any) -> Any:
        # The default executor takes no work once the main thread has ended, but leases may outlive it.
        found: Future[Any] = Future()
        found.set_running_or_notify_cancel()

        def resolve() -> None:
            try:
                found.set_result(socket.getaddrinfo(host, port, **options))
            except (OSError, UnicodeError) as error:
                found.set_exception(error)

        threads.start(resolve)
        addresses = await asyncio.wrap_future(found)
        # A frozen server still accepts connections, so each new one begins with the next address.
        first = self._lookups[host, port] % len(addresses)
        self._lookups[host, port] += 1
        return addresses[first:] + addresses[:first]


class Pool:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._streams: dict[Endpoint, CallStream] = {}
        self._loop: Future[_Loop] = Future()
        threads.start(self._serve)

    def _serve(self) -> None:
        # Under gevent, a loop works only in the thread that made it.
        try:
            self._loop.set_result(_Loop())
        except OSError as error:
            self._loop.set_exception(error)
        else:
            self._loop.result().run_forever()

    def run_there(self, work: Callable[[], None]) -> None:
        self._loop.result(_START_SECONDS).call_soon_threadsafe(work)

    def has_stream(self, endpoint: Endpoint) -> bool:
        return endpoint in self._streams and self._streams[endpoint].failure is None

    def stream(self, endpoint: Endpoint) -> CallStream:
        if not self.has_stream(endpoint):
            loop = self._loop.result(_START_SECONDS)
            with self._lock:
                if not self.has_stream(endpoint):
                    self._streams[endpoint] = CallStream(loop, endpoint)
        return self._streams[endpoint]


pool = PerProcess(Pool)
