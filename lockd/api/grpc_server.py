"""The gRPC port: LockService, with standard health and reflection."""

import asyncio
import socket
import ssl
from contextlib import suppress
from typing import Any

import grpc
from google.protobuf import descriptor_pool
from google.protobuf.message import Message
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from lockd.api import keys
from lockd.api.address import Address, CannotListen, Tls, peer_address
from lockd.api.call_stream import CallStream
from lockd.api.methods import Api, CallFailed
from lockd.engine.write_loop import TICK_SECONDS
from lockd_proto import lockd_pb2
from lockd_proto.lockd_pb2 import SessionRequest, SessionResponse
from lockd_shared import wire

_OPTIONS = (
    # Or a second server would share the port without a word.
    ("grpc.so_reuseport", 0),
    # Clients ping during a call to notice a silent link.
    ("grpc.http2.min_ping_interval_without_data_ms", 500),
    ("grpc.http2.max_ping_strikes", 0),
    ("grpc.max_receive_message_length", wire.LARGEST_REQUEST_BYTES + 4 * wire.FRAME_BYTES),
    # The defaults cancel calls when a thousand arrive at once, as waiters do after a restart.
    ("grpc.server.max_pending_requests", 30_000),
    ("grpc.server.max_pending_requests_hard_limit", 40_000),
)
_SHUTDOWN_GRACE_SECONDS = 3
_UNFIT_CERTIFICATE = (
    "gRPC cannot use this certificate. Its key must be RSA, P-256 or P-384, and not Ed25519 or P-521"
)


class GrpcServer:
    def __init__(self, address: Address, tls: Tls | None, most_connections: int) -> None:
        """Take the port. Calls are answered only after `start`."""
        self._server = grpc.aio.server(
            options=(*_OPTIONS, ("grpc.max_allowed_incoming_connections", most_connections))
        )
        self._has_tls = tls is not None
        self._streams: set[CallStream] = set()
        self._health = health.aio.HealthServicer()
        try:
            if tls:
                port = self._server.add_secure_port(
                    str(address), grpc.ssl_server_credentials([(tls.key, tls.chain)])
                )
            else:
                port = self._server.add_insecure_port(str(address))
        except RuntimeError:
            if tls and _is_free(address):
                raise CannotListen(_UNFIT_CERTIFICATE) from None
            raise CannotListen(f"cannot listen on {address}: is another lockd using the port?") from None
        self.address = address._replace(port=port)

    async def start(self, api: Api) -> None:
        handlers = {name: _handler(api, name) for name in wire.REQUESTS}
        handlers["Session"] = self._stream_handler(api)
        self._server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(wire.SERVICE, handlers)])
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        # Reflection looks in the default pool.
        descriptor_pool.Default().AddSerializedFile(lockd_pb2.DESCRIPTOR.serialized_pb)
        reflection.enable_server_reflection(
            [wire.SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME], self._server
        )
        self._reporting = asyncio.create_task(self._report_health(api))
        await self._server.start()
        if self._has_tls:
            await self._require_handshake()

    async def stop(self) -> None:
        self._reporting.cancel()
        await self._health.enter_graceful_shutdown()
        for stream in self._streams:
            stream.close()
        await self._server.stop(_SHUTDOWN_GRACE_SECONDS)

    async def _require_handshake(self) -> None:
        """gRPC's TLS takes fewer kinds of key than Python's, and says so only by failing every caller."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        # It is only this process that answers.
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        context.set_alpn_protocols(["h2"])
        ip = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.address.ip, self.address.ip)
        try:
            _, writer = await asyncio.open_connection(ip, self.address.port, ssl=context)
        except OSError:
            raise CannotListen(_UNFIT_CERTIFICATE) from None
        writer.transport.abort()

    def _stream_handler(self, api: Api) -> "grpc.RpcMethodHandler[Any, Any]":
        async def handle(_frames: object, context: "grpc.aio.ServicerContext[Any, Any]") -> None:
            stream = CallStream(api, _secret(context), context)
            self._streams.add(stream)
            try:
                await stream.serve()
            finally:
                self._streams.remove(stream)

        return grpc.stream_stream_rpc_method_handler(
            handle, SessionRequest.FromString, SessionResponse.SerializeToString
        )

    async def _report_health(self, api: Api) -> None:
        statuses = health_pb2.HealthCheckResponse
        reported = None
        while True:
            status = statuses.NOT_SERVING if api.engine.trouble else statuses.SERVING
            if status != reported:
                reported = status
                for service in ("", wire.SERVICE):
                    await self._health.set(service, status)
            await asyncio.sleep(TICK_SECONDS)


def _handler(api: Api, name: str) -> "grpc.RpcMethodHandler[Any, Any]":
    async def handle(request: bytes, context: "grpc.aio.ServicerContext[Any, Any]") -> Message:
        try:
            return await api.call(name, request, _secret(context), peer_address(context.peer()))
        except CallFailed as failed:
            await context.abort(failed.code, str(failed))

    return grpc.unary_unary_rpc_method_handler(handle, None, wire.RESPONSES[name].SerializeToString)


def _is_free(address: Address) -> bool:
    with suppress(OSError), socket.create_server(address, family=address.family):
        return True
    return False


def _secret(context: "grpc.aio.ServicerContext[Any, Any]") -> str | None:
    presented = (value for name, value in context.invocation_metadata() or () if name == "authorization")
    return keys.bearer(str(next(presented, "")))
