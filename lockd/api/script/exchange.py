"""One request of lockctl.sh, and its answer.

The request is a form, whose `step` is "command" (with each `argument` as typed), "heartbeat", "end" or
"deliver" (with each `line` of the run's credentials or ending), or "cancel" (with the command's `id`).
The script prints the answer's `stdout` and `message` and exits, asks `again`, or runs its job on a `grant`.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from grpc import StatusCode

from lockd.api import http_codec
from lockd.api.methods import Api
from lockd.rules.errors import Invalid
from lockd_shared import exits, wire

# Any other error does not say whether the call took effect, so the script tries again.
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

    def utc_offset(self) -> str:
        """The script sends its clock as `date '+%s %z'` prints it."""
        return self.text("clock").partition(" ")[2]

    def seconds_since(self, moment: str) -> float:
        """By the script's clock. It counts whole seconds, so taking one off avoids an overestimate."""
        try:
            return max(0.0, float(self.text("clock").partition(" ")[0]) - float(moment) - 1)
        except ValueError:
            raise Invalid("a time must be in seconds since 1970") from None

    def log_fields(self) -> dict[str, str]:
        """Return what a Report says about the error logs that the script has counted."""
        return {
            "error_log": self._error_log(),
            "counted_logs": self.text("counted_logs"),
            "log_doubt": self.text("log_doubt"),
        }

    def _error_log(self) -> str:
        """The script sends the start of each file in UTF-8, as hexadecimal with a "-" after it."""
        try:
            starts = [bytes.fromhex(each) for each in "".join(self.form.get("log", ())).split("-") if each]
        except ValueError:
            raise Invalid("log must be hexadecimal") from None
        return b"".join(each.removesuffix(b"\n") + b"\n" for each in starts).decode(errors="replace")

    async def call(
        self, method: str, fields: Mapping[str, object], nested: dict[str, object] | None = None
    ) -> Any:
        """Call the method with those of `fields` that it has, and the script's user, host and pid.

        `fields` are read as those of an HTTP form are. `nested` has the fields that a form cannot hold.
        """
        request_type = wire.REQUESTS[method]
        caller = {name: self.text(name) or None for name in ("user", "host", "pid")}
        pairs = [
            (name, text)
            for name, value in {"request_id": self.text("id"), **caller, **fields}.items()
            if name in request_type.DESCRIPTOR.fields_by_name
            for text in _as_in_a_form(value)
        ]
        request = http_codec.from_form(request_type, pairs)
        request.MergeFrom(wire.write(request_type, nested or {}))
        return await self.api.call(method, request.SerializeToString(), self.secret)


def _as_in_a_form(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        value = [f"{name}={each}" for name, each in value.items()]
    values = value if isinstance(value, list | tuple) else [value]
    for each in values:
        if each is not None:
            yield f"{each:f}" if isinstance(each, float) else str(each)
