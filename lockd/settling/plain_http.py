"""A warehouse's HTTP port. This follows no redirect and uses no proxy, so a password goes nowhere else."""

import base64
import json
import ssl
from collections.abc import Collection, Mapping
from contextlib import closing
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any, NamedTuple

from sqlalchemy import URL

from lockd.rules.errors import Invalid
from lockd.settling.place import Trouble

TIMEOUT_SECONDS = 10
_LARGEST_REPLY_BYTES = 128 * 1024 * 1024
_QUOTED_CHARACTERS = 300
_TLS_PORTS = (443, 8443)


class HttpReply(NamedTuple):
    status: int
    body: bytes

    def json(self) -> Any:
        if self.status != 200:
            raise self.trouble()
        try:
            return json.loads(self.body.decode(errors="replace"))
        except ValueError:
            raise Trouble("its answer was cut short, or is not JSON") from None

    def trouble(self) -> Trouble:
        words = " ".join(self.body[:_QUOTED_CHARACTERS].decode(errors="replace").split())
        return Trouble(f"it answered {self.status}: {words}")


class HttpEndpoint:
    def __init__(self, url: URL, plain_port: int, other_parameters: Collection[str]) -> None:
        known = sorted(["tls", "ca_file", *other_parameters])
        for name, value in url.query.items():
            if name not in known or not isinstance(value, str):
                raise Invalid(f"a {url.drivername} URL takes only {', '.join(known)}, and each only once")
        if not (url.host and url.username):
            raise Invalid(f"write the URL as {url.drivername}://USER@HOST:PORT")
        self.parameters = {name: str(value) for name, value in url.query.items()}
        self._tls = _tls_context(self.parameters, url.port)
        self.has_tls = self._tls is not None
        self._host, self._port = url.host, url.port or (8443 if self.has_tls else plain_port)
        self.user = url.username
        self.label = URL.create(
            url.drivername, self.user, host=self._host, port=self._port
        ).render_as_string()

    def ask(self, method: str, path: str, headers: Mapping[str, str], body: str | None = None) -> HttpReply:
        try:
            with closing(self._connection()) as connection:
                connection.request(method, path, body and body.encode(), {"User-Agent": "lockd", **headers})
                response = connection.getresponse()
                content = response.read(_LARGEST_REPLY_BYTES)
                if response.read(1) or response.length:
                    raise Trouble("its answer was cut short, or is too long to read")
                return HttpReply(response.status, content)
        except (OSError, HTTPException) as error:
            raise Trouble(f"it did not answer: {error}") from None
        except ValueError:
            # The error would quote the header, and so the secret.
            raise Trouble("its URL has a character that HTTP does not allow") from None

    def _connection(self) -> HTTPConnection:
        if self._tls:
            return HTTPSConnection(self._host, self._port, timeout=TIMEOUT_SECONDS, context=self._tls)
        return HTTPConnection(self._host, self._port, timeout=TIMEOUT_SECONDS)


def basic_authorization(url: URL) -> str:
    return "Basic " + base64.b64encode(f"{url.username}:{url.password or ''}".encode()).decode()


def _tls_context(parameters: Mapping[str, str], port: int | None) -> ssl.SSLContext | None:
    ca_file = parameters.get("ca_file")
    wanted = parameters.get("tls", "true" if ca_file or port in _TLS_PORTS else "false")
    if wanted not in ("true", "false"):
        raise Invalid("in a --warehouse URL, tls is true or false")
    if wanted == "false":
        return None
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise Invalid(f"cannot read certificates from {ca_file}: {error.strerror}") from None
