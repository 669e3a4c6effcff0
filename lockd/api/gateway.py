"""The HTTP gateway: every unary RPC at /v1/<Method>, with no code of its own for any of them."""

import asyncio
import json
from collections.abc import Callable, Mapping
from typing import TypeVar
from urllib.parse import parse_qsl

from aiohttp import web
from aiohttp.typedefs import Handler
from google.protobuf.message import Message
from grpc import StatusCode

from lockd.api import http_codec, keys, status_report
from lockd.api.address import peer_address
from lockd.api.methods import LARGE_REQUEST_BYTES, METHODS, Api, CallFailed
from lockd.api.script import steps
from lockd.api.script.exchange import EXIT_OF_ERROR
from lockd.rules.access import Role
from lockd.rules.errors import Invalid
from lockd_shared import wire

HTTP_STATUS = {
    StatusCode.INVALID_ARGUMENT: 400,
    StatusCode.UNAUTHENTICATED: 401,
    StatusCode.PERMISSION_DENIED: 403,
    StatusCode.UNIMPLEMENTED: 404,
    StatusCode.FAILED_PRECONDITION: 412,
    StatusCode.RESOURCE_EXHAUSTED: 429,
    StatusCode.INTERNAL: 500,
    StatusCode.UNAVAILABLE: 503,
}
_BY_PATH = {name.lower(): name for name in METHODS}
_FORM_FIELDS = 5000
_BODY_SECONDS = 10

Decoded = TypeVar("Decoded")


def routes(api: Api) -> list[web.RouteDef]:
    async def call(request: web.Request) -> web.Response:
        name = _BY_PATH.get(request.match_info["method"].lower().replace("-", "").replace("_", ""))
        if name is None:
            raise CallFailed(
                StatusCode.UNIMPLEMENTED, f"there is no such method. There are: {', '.join(METHODS)}"
            )
        allowed = ["GET", "POST"] if METHODS[name].role is Role.READER else ["POST"]
        if request.method not in allowed:
            raise web.HTTPMethodNotAllowed(
                request.method, allowed, text=f"{name} takes {' or '.join(allowed)}"
            )
        secret = _identify(api, request)
        question = await _read(
            api, request, lambda body: _decode(request, body, wire.REQUESTS[name]).SerializeToString()
        )
        reply = await api.call(name, question, secret, peer_address(request.remote or ""))
        encode = http_codec.to_text if _wants_text(request) else http_codec.to_json
        body = await asyncio.to_thread(encode, reply) if METHODS[name].bulky else encode(reply)
        # So that `curl --fail ... && ./load.sh` fails closed.
        status = 200 if getattr(reply, "answer", "granted") == "granted" else 409
        return _response(request, status, body)

    async def status_as_lockctl_prints_it(request: web.Request) -> web.Response:
        secret = _identify(api, request)
        query = dict(_form(request.rel_url.raw_query_string))
        utc_offset = query.pop("utc_offset", "+0000").replace(" ", "+")
        as_json = request.match_info["format"] == "json"
        report = await status_report.render(api, secret, query, utc_offset, as_json)
        return web.Response(text=report, content_type="application/json" if as_json else "text/plain")

    async def answer_the_script(request: web.Request) -> web.Response:
        secret = _identify(api, request)
        answer = await _read(api, request, lambda body: steps.read(api, secret, _form(body)))
        return web.Response(text=(await answer()).lines())

    return [
        web.get("/v1/status.{format:txt|json}", _reporting_errors(status_as_lockctl_prints_it)),
        web.post("/v1/lockctl.sh", _reporting_errors(answer_the_script, EXIT_OF_ERROR)),
        web.route("*", "/v1/{method}", _reporting_errors(call)),
    ]


def _identify(api: Api, request: web.Request) -> str | None:
    """Turn strangers away before their body is read."""
    secret = keys.bearer(request.headers.get("Authorization"))
    api.gate.identify(secret)
    return secret


async def _read(api: Api, request: web.Request, decode: Callable[[bytes], Decoded]) -> Decoded:
    if (request.content_length or 0) > wire.LARGEST_REQUEST_BYTES:
        raise web.HTTPRequestEntityTooLarge(wire.LARGEST_REQUEST_BYTES, request.content_length or 0)
    try:
        body = await asyncio.wait_for(request.read(), _BODY_SECONDS)
    except TimeoutError:
        raise web.HTTPRequestTimeout(text="the body did not arrive in time") from None
    except ConnectionError:
        raise Invalid("the connection closed before the end of the body") from None
    except web.RequestPayloadError:
        raise Invalid("the body is malformed") from None
    return (
        await api.aside(len(body), lambda: decode(body)) if len(body) > LARGE_REQUEST_BYTES else decode(body)
    )


def _decode(request: web.Request, body: bytes, request_type: type[Message]) -> Message:
    # curl calls whatever it sends a form, and no form starts with a brace.
    if body.strip() and (request.content_type == "application/json" or body.lstrip().startswith(b"{")):
        if request.query_string:
            raise Invalid("with a JSON body, put every field in it and none in the URL")
        return http_codec.from_json(request_type, body)
    if body.strip() and request.content_type != "application/x-www-form-urlencoded":
        raise web.HTTPUnsupportedMediaType(text="send application/json or application/x-www-form-urlencoded")
    return http_codec.from_form(request_type, [*_form(request.rel_url.raw_query_string), *_form(body)])


def _form(encoded: str | bytes) -> list[tuple[str, str]]:
    text = encoded if isinstance(encoded, str) else encoded.decode(errors="surrogateescape")
    try:
        return parse_qsl(text, keep_blank_values=True, errors="surrogateescape", max_num_fields=_FORM_FIELDS)
    except ValueError:
        raise Invalid(f"the form has more than the limit of {_FORM_FIELDS:,} fields") from None


def _wants_text(request: web.Request) -> bool:
    return request.headers.get("Accept", "").strip().lower().startswith("text/plain")


def _response(request: web.Request, status: int, body: str) -> web.Response:
    return web.Response(
        status=status, text=body, content_type="text/plain" if _wants_text(request) else "application/json"
    )


def _reporting_errors(handler: Handler, exits: Mapping[StatusCode, int] | None = None) -> Handler:
    async def handle(request: web.Request) -> web.StreamResponse:
        try:
            return await handler(request)
        except web.HTTPClientError as error:
            status, code, message = error.status, StatusCode.INVALID_ARGUMENT, error.text or error.reason
        except Exception as error:
            failed = CallFailed.of(error)
            status, code, message = HTTP_STATUS[failed.code], failed.code, str(failed)
        fields = {"error": code.name, "message": message.encode(errors="replace").decode()}
        if exits and code in exits:
            fields["exit"] = str(exits[code])
        body = http_codec.lines(fields.items()) if _wants_text(request) else json.dumps(fields) + "\n"
        return _response(request, status, body)

    return handle
