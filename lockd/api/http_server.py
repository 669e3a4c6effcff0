"""The HTTP port: the gateway, probes and metrics, and a guard against other sites' pages."""

import ipaddress
import logging
import os
import socket
from collections.abc import Collection, Iterable
from contextlib import suppress
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.http_exceptions import HttpProcessingError
from aiohttp.typedefs import Handler, Middleware

from lockd.api import gateway, keys, metrics
from lockd.api.address import Address, CannotListen, Tls
from lockd.api.methods import Api
from lockd_shared import wire

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; frame-ancestors 'none'; form-action 'self'; base-uri 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_SHUTDOWN_GRACE_SECONDS = 3


class HttpServer:
    def __init__(self, address: Address, tls: Tls | None, allowed_hosts: Collection[str]) -> None:
        """Take the port. Requests are answered only after `start`."""
        self._tls = tls
        self._busy: set[web.RequestHandler] = set()
        self._seen: set[web.RequestHandler] = set()
        self._allowed_hosts = {"localhost", *(host.strip().lower() for host in allowed_hosts)}
        try:
            self._socket = socket.create_server(address, family=address.family, backlog=1024)
        except OSError as error:
            reason = os.strerror(error.errno or 0)
            raise CannotListen(f"cannot listen on {address}: {reason}. Is another lockd using it?") from None
        self.url = f"{'https' if tls else 'http'}://{address._replace(port=self._socket.getsockname()[1])}"

    async def start(self, api: Api, pages: Iterable[web.AbstractRouteDef]) -> None:
        async def alive(_request: web.Request) -> web.Response:
            return web.Response(text="ok\n")

        async def ready(_request: web.Request) -> web.Response:
            trouble = api.engine.trouble
            # A database's trouble can name its host and user, and this needs no key.
            reason = f": {api.engine.shortage}" if api.engine.shortage else ""
            return web.Response(
                status=503 if trouble else 200, text=f"not ready{reason}\n" if trouble else "ok\n"
            )

        async def measured(request: web.Request) -> web.Response:
            # The names of jobs are only for a key that may see them.
            access = None
            with suppress(keys.Unauthenticated):
                access = api.gate.identify(keys.bearer(request.headers.get("Authorization")))
            return web.Response(
                body=await metrics.render(api.engine, access, self._tls),
                headers={"Content-Type": metrics.CONTENT_TYPE},
            )

        app = web.Application(middlewares=[self._guard(api)], client_max_size=wire.LARGEST_REQUEST_BYTES)
        app.add_routes([web.get("/healthz", alive), web.get("/readyz", ready), web.get("/metrics", measured)])
        app.add_routes([*gateway.routes(api), *pages])
        app.on_response_prepare.append(_add_headers)
        # aiohttp's log of a malformed request quotes it, API key and all.
        logging.getLogger("aiohttp.server").addFilter(_is_our_fault)
        # Without handler_cancellation, a held call would outlive a caller that has hung up.
        self._runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=_SHUTDOWN_GRACE_SECONDS
        )
        await self._runner.setup()
        await web.SockSite(
            self._runner, self._socket, ssl_context=self._tls.context if self._tls else None, backlog=1024
        ).start()

    async def stop(self) -> None:
        await self._runner.cleanup()

    def shed_connections(self) -> None:
        """Close those that have been idle since the last call, and the others after their reply."""
        assert self._runner.server
        current = self._runner.server.connections
        for connection in self._seen.intersection(current):
            if connection in self._busy:
                connection.close()
            else:
                connection.force_close()
        self._seen = set(current)

    def _guard(self, api: Api) -> Middleware:
        @web.middleware
        async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
            # A site can point its own name at this address, and then read whatever needs no key.
            is_browser = request.headers.get("User-Agent", "").startswith("Mozilla/")
            exposed = not api.gate.has_keys or (request.path == "/metrics" and is_browser)
            if exposed and not self._is_our_name(request.host):
                raise web.HTTPForbidden(
                    text="lockd does not know this host name. Add it with --allowed-host\n"
                )
            origin = request.headers.get("Origin")
            foreign = origin is not None and origin.partition("://")[2].lower() != request.host.lower()
            # Following a link to a page is the one thing that another site may have a browser do.
            is_link = request.method == "GET" and request.headers.get("Sec-Fetch-Dest") == "document"
            if foreign or (
                request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site") and not is_link
            ):
                raise web.HTTPForbidden(text="a page of another site may not use lockd\n")
            self._busy.add(request.protocol)
            try:
                return await handler(request)
            finally:
                self._busy.discard(request.protocol)

        return guard

    def _is_our_name(self, host_header: str) -> bool:
        try:
            host = urlsplit(f"//{host_header}").hostname or ""
            return host in self._allowed_hosts or bool(ipaddress.ip_address(host))
        except ValueError:
            return False


async def _add_headers(_request: web.Request, response: web.StreamResponse) -> None:
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)


def _is_our_fault(record: logging.LogRecord) -> bool:
    return not (
        record.exc_info and isinstance(record.exc_info[1], HttpProcessingError | web.RequestPayloadError)
    )
