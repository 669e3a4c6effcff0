"""The steps that lockctl.sh asks for: its command line, and what `run` needs afterwards."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from grpc import StatusCode

from lockd.api.methods import Api, CallFailed
from lockd.api.script import command_line, databases, remote, verbs
from lockd.api.script.exchange import Exchange, ScriptReply
from lockd.rules import bounds
from lockd.rules.errors import Invalid
from lockd_shared import exits

_KEPT_NOTE = "database="


def read(
    api: Api, secret: str | None, pairs: Iterable[tuple[str, str]]
) -> Callable[[], Awaitable[ScriptReply]]:
    """Return the function that answers a request. Reading needs no event loop, so a thread can do it."""
    form: dict[str, list[str]] = {}
    for name, value in pairs:
        form.setdefault(name, []).append(value)
    exchange = Exchange(api, secret, form)
    step = exchange.text("step")
    answer = command_line.read(form.get("argument", ())) if step == "command" else _STEPS.get(step)
    if answer is None:
        raise Invalid(f"step must be one of: command, {', '.join(_STEPS)}")
    return lambda: answer(exchange)


async def _cancel(exchange: Exchange) -> ScriptReply:
    await exchange.call("Cancel", {})
    return ScriptReply()


async def _heartbeat(exchange: Exchange) -> ScriptReply:
    return await verbs.heartbeat(exchange, _lines(exchange))


async def _deliver(exchange: Exchange) -> ScriptReply:
    reply = await _send_ending(exchange, exchange.text("method"), _lines(exchange))
    return ScriptReply(exits.LOST if reply.verdict == "unknown" else exits.OK, reply.message)


async def _end(exchange: Exchange) -> ScriptReply:
    method, ending = exchange.text("method"), _lines(exchange)
    if excess := await _report_log(exchange, ending):
        # lockd's reason replaces the script's, which counts only the errors in the command's own log.
        others = ending.get("reason", "").removesuffix(exchange.text("rejection")).removesuffix("; ")
        method, ending["reason"] = "Fail", f"{others}; {excess}" if others else excess
    reply = await _send_ending(exchange, method, ending)
    run = reply.run
    held = f"{run.name} stays held: {run.description}" if run.stale else ""
    if reply.verdict in ("lost", "unknown"):
        return ScriptReply(exits.LOST, f"{reply.message.removeprefix('nothing changed: ')}\n{held}".strip())
    if excess or reply.verdict:
        return ScriptReply(exits.REJECTED, f"{excess or run.too_many_errors}\n{held}".strip())
    return ScriptReply(message=held)


async def _report_log(exchange: Exchange, ending: dict[str, Any]) -> str:
    """Return why the errors in the command's log are too many, if they are."""
    if not exchange.text("log_errors") or exchange.text("log_trouble"):
        return ""
    report = {
        "request_id": f"{exchange.text('id')}-report",
        "errors": exchange.text("log_errors"),
        "only_new_logs": True,
        **exchange.log_fields(),
    }
    try:
        reply = await exchange.call("Report", ending | report)
    except CallFailed as failure:
        # A refused report must not cost the run its ending, which carries the count too.
        if failure.code in (StatusCode.FAILED_PRECONDITION, StatusCode.INVALID_ARGUMENT):
            return ""
        raise
    return str(reply.too_many_errors)


async def _send_ending(exchange: Exchange, method: str, ending: dict[str, Any]) -> Any:
    if method not in ("Complete", "Fail"):
        raise Invalid("method must be Complete or Fail")
    late_seconds = exchange.seconds_since(ending["ended_at"]) if "ended_at" in ending else None
    kept = [line for line in exchange.form.get("line", ()) if line.startswith(_KEPT_NOTE)]
    notes = [*exchange.form.get("database", ()), *(line.removeprefix(_KEPT_NOTE) for line in kept)]
    nested: dict[str, object] = {
        "connections": databases.connections([note for note in notes if not note.startswith(remote.NOTE)])
    }
    if "was_cut_short" in ending or "reported" in ending:
        nested["supervisor"] = {
            "remote": remote.signs(notes),
            "was_cut_short": "was_cut_short" in ending,
            # A Python client puts `reported` in a kept ending only when none of its work is left.
            # The highest number makes this report newer than any that it sent before.
            "reported": bounds.COUNT if "reported" in ending else 0,
        }
    return await exchange.call(method, ending | {"late_seconds": late_seconds, "explain": True}, nested)


def _lines(exchange: Exchange) -> dict[str, Any]:
    """Return the fields of a run, which come as the lines of a kept ending."""
    return {name: value for name, _, value in (line.partition("=") for line in exchange.form.get("line", ()))}


_STEPS: dict[str, Callable[[Exchange], Awaitable[ScriptReply]]] = {
    "cancel": _cancel,
    "heartbeat": _heartbeat,
    "end": _end,
    "deliver": _deliver,
}
