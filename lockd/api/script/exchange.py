"""One request of lockctl.sh, and its answer. docs/http.md lists the fields of both."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from grpc import StatusCode

from lockd.api import http_codec
from lockd.api.methods import Api
from lockd.rules.errors import Invalid
from lockd_shared import exits, wire

# After any other error nothing is known, and the script tries again.
EXIT_OF_ERROR = {
    StatusCode.INVALID_ARGUMENT: exits.USAGE,
    StatusCode.UNAUTHENTICATED: exits.NOT_PERMITTED,
    StatusCode.PERMISSION_DENIED: exits.NOT_PERMITTED,
    StatusCode.FAILED_PRECONDITION: exits.LOST,
    StatusCode.RESOURCE_EXHAUSTED: exits.BUSY,
}


@dataclass
class ScriptReply:
    exit: int = exits.OK
    message: str = ""
    stdout: str = ""
    # If this is set, the script repeats its request with it, and that reply may be held for `hold_seconds`.
    again: str = ""
    hold_seconds: int = 0
    grant: Mapping[str, object] = field(default_factory=dict)

    def lines(self) -> str:
        said = {name: value for name, value in vars(self).items() if value and name != "grant"}
        granted = {f"grant.{name}": value for name, value in self.grant.items()}
        fields = {"exit": self.exit} | said | granted
        return http_codec.lines((name, str(value)) for name, value in fields.items())


@dataclass
class Exchange:
    api: Api
    secret: str | None
    form: Mapping[str, list[str]]

    def text(self, name: str) -> str:
        return self.form.get(name, [""])[-1]

    def seconds_since(self, moment: str) -> float:
        """By the script's clock. That counts whole seconds, so one is taken off to claim no more."""
        try:
            return max(0.0, float(self.text("clock").partition(" ")[0]) - float(moment) - 1)
        except ValueError:
            raise Invalid("a time must be in seconds since 1970") from None

    def error_log(self) -> str:
        """The script sends the start of each file in UTF-8, as hexadecimal with a "-" after it."""
        try:
            starts = [bytes.fromhex(each) for each in "".join(self.form.get("log", ())).split("-") if each]
        except ValueError:
            raise Invalid("log must be hexadecimal") from None
        return b"".join(each.removesuffix(b"\n") + b"\n" for each in starts).decode(errors="replace")

    async def call(
        self, method: str, fields: Mapping[str, object], account: dict[str, object] | None = None
    ) -> Any:
        """Call with those of `fields` that the method has, and what the script says of itself."""
        request_type = wire.REQUESTS[method]
        caller = {name: self.text(name) or None for name in ("user", "host", "pid")}
        pairs = [
            (name, text)
            for name, value in {"request_id": self.text("id"), **caller, **fields}.items()
            if name in request_type.DESCRIPTOR.fields_by_name
            for text in _as_in_a_form(value)
        ]
        request = http_codec.from_form(request_type, pairs)
        request.MergeFrom(wire.write(request_type, account or {}))
        return await self.api.call(method, request.SerializeToString(), self.secret)


def _as_in_a_form(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        value = [f"{name}={each}" for name, each in value.items()]
    for each in value if isinstance(value, list | tuple) else [value]:
        if each is not None:
            yield f"{each:f}" if isinstance(each, float) else str(each)
