"""What each verb of lockctl.sh asks of lockd, and makes of the reply. `given` holds its options by field."""

import asyncio
import math
import signal
import time
import zlib
from datetime import datetime, tzinfo
from typing import Any

import click

from lockd.api import status_report
from lockd.api.methods import CallFailed
from lockd.api.script import databases, remote
from lockd.api.script.exchange import EXIT_OF_ERROR, Exchange, ScriptReply
from lockd.rules import bounds
from lockd_shared import exits, overlaps_view, status_view, wire
from lockd_shared.inherited import Given, or_variable, require_run, take_table_owner
from lockd_shared.names import app_name
from lockd_shared.option_types import parse_time

_POLL_SECONDS = 15
# Brief, because sh acts on a signal only when curl has returned, and must then leave the queue.
_QUEUE_POLL_SECONDS = 1
_TOKEN_CHARACTERS = 17
# Each costs a call or two, and all must be answered before curl gives up.
_MOST_AWAITED = 200


async def relay(method: str, exchange: Exchange, given: Given) -> ScriptReply:
    return ScriptReply(message=(await exchange.call(method, given)).message)


async def run(exchange: Exchange, given: Given) -> ScriptReply:
    guid = exchange.text("id") if given["guid"] is None else given["guid"]
    held = {"guid": guid, "supervised": True, "on_expiry": "hold"}
    try:
        reply = await _ask_for_lease(exchange, given | held)
    except CallFailed as failure:
        if EXIT_OF_ERROR.get(failure.code) != exits.BUSY:
            raise
        return ScriptReply(given["busy_exit"], str(failure))
    if reply.answer != "granted":
        return _not_granted(exchange, reply, if_skipped=exits.OK, if_busy=given["busy_exit"])
    terms = {
        "token": reply.run.token,
        "ttl": int(reply.run.ttl_seconds),
        "stop_reason": reply.run.stop_reason,
        "stop_signal": _signal_name(given["stop_signal"]),
        "ok_signals": " ".join(map(_signal_name, given["ok_signals"])),
        "ok_exits": " ".join(map(str, given["ok_exits"])),
        "leftovers": given["leftovers"],
        "end_seconds": math.ceil(given["end_timeout"]),
        "max_errors": "" if given["max_errors"] is None else given["max_errors"],
        # Only a `hold` that was asked for says that the command is a launcher.
        "is_launcher": "true" if given["on_expiry"] == "hold" else "",
        **databases.terms(reply.database_ports),
        **remote.terms(given["remote"]),
    }
    if reply.run.observed:
        untouched = {"stop_reason": "", "stop_signal": "TERM", "end_seconds": 0, "is_launcher": ""}
        return ScriptReply(grant=terms | untouched | _environment(exchange, reply))
    warning = "a shell cannot promise to stop a process tree, so the lease is held on expiry"
    return ScriptReply(
        message=reply.message
        if given["on_expiry"] in (None, "hold")
        else f"{warning}\n{reply.message}".strip(),
        grant=terms | _environment(exchange, reply),
    )


async def acquire(exchange: Exchange, given: Given) -> ScriptReply:
    reply = await _ask_for_lease(exchange, given)
    if reply.answer != "granted":
        return _not_granted(exchange, reply, if_skipped=exits.ALREADY_DONE, if_busy=exits.BUSY)
    return ScriptReply(message=reply.message, stdout=f"{reply.run.token}\n")


async def heartbeat(exchange: Exchange, given: Given) -> ScriptReply:
    reply = await exchange.call("Heartbeat", given | {"brief": True})
    return ScriptReply(exits.LOST if reply.stop_reason else exits.OK, reply.stop_reason or reply.notice)


async def deliver(_exchange: Exchange, _given: Given) -> ScriptReply:
    """The script sends the endings itself, and asks only about a `deliver` that has arguments."""
    raise click.UsageError("deliver takes no arguments")


async def check(exchange: Exchange, given: Given) -> ScriptReply:
    since = None if given["since"] is None else _moment(exchange, given["since"])
    is_so, reply = await _is_free_or_done(exchange, given | {"since": since})
    said = wire.to_json(wire.whole(reply)) if given["as_json"] else status_view.checked(given["name"], reply)
    if_not = exits.NO if _is_about_success(given) else exits.BUSY
    return ScriptReply(exits.OK if is_so else if_not, reply.warning, stdout=f"{said}\n")


async def wait(exchange: Exchange, given: Given) -> ScriptReply:
    left = math.inf if given["timeout"] is None else _seconds_left(exchange, given["timeout"])
    again = exchange.text("again")
    questions = _questions_of_wait(exchange, given, again)
    answers = {name: await _is_free_or_done(exchange, question) for name, question in questions.items()}
    # The first reply is not held, so that a wrong address shows at once.
    if again and (to_await := [name for name, (is_so, _) in answers.items() if not is_so]):
        ends = time.monotonic() + min(left, _POLL_SECONDS)
        # In turn, since asking about them all at each arrival would take the square of their number in calls.
        for awaited in to_await:
            held = questions[awaited] | {"poll_seconds": max(0.0, ends - time.monotonic())}
            answers[awaited] = await _is_free_or_done(exchange, held)
            if not answers[awaited][0]:
                break
        # A name that was free may have been taken meanwhile.
        for name in questions.keys() - {awaited}:
            answers[name] = await _is_free_or_done(exchange, questions[name])
    warnings = [reply.warning for _, reply in answers.values() if reply.warning and not again]
    missing = {name: reply for name, (is_so, reply) in answers.items() if not is_so}
    if not missing:
        return ScriptReply(message="\n".join(warnings))
    is_hopeless = not _is_about_success(given) and any(reply.waits_for_caller for reply in missing.values())
    if left <= 0 or is_hopeless:
        reasons = {name: reply.message for name, reply in missing.items()}
        return ScriptReply(exits.BUSY, "\n".join([*warnings, status_view.gave_up(reasons)]))
    if given["once_per"]:
        again = ",".join(reply.once for _, reply in answers.values())
    else:
        again = questions[given["names"][0]]["since"] or "waiting"
    hold_seconds = math.ceil(min(left, _POLL_SECONDS))
    return ScriptReply(message="\n".join(warnings), again=again, hold_seconds=hold_seconds)


async def status(exchange: Exchange, given: Given) -> ScriptReply:
    utc_offset = exchange.text("clock").partition(" ")[2]
    question = {field: given[field] for field in ("name", "prefix") if given[field] is not None}
    report = await status_report.render(exchange.api, exchange.secret, question, utc_offset, given["as_json"])
    return ScriptReply(stdout=report)


async def overlaps(exchange: Exchange, given: Given) -> ScriptReply:
    since = None if given["since"] is None else _moment(exchange, given["since"])
    reply, zone = await exchange.call("ListOverlaps", given | {"since": since}), _zone(exchange)

    def said() -> str:
        report = wire.whole(reply)
        return (
            wire.to_json(report) if given["as_json"] else overlaps_view.as_text(report, given["prefix"], zone)
        )

    return ScriptReply(stdout=f"{await asyncio.to_thread(said)}\n")


async def table(exchange: Exchange, given: Given) -> ScriptReply:
    owner = take_table_owner(given, exchange.text)
    return ScriptReply(stdout=f"{(await exchange.call('AllocateTable', given | owner)).table}\n")


async def step_begin(exchange: Exchange, given: Given) -> ScriptReply:
    await exchange.call("StartStep", require_run(given, exchange.text) | given)
    return ScriptReply()


async def step_end(exchange: Exchange, given: Given) -> ScriptReply:
    reply = await exchange.call("EndStep", require_run(given, exchange.text) | given)
    return ScriptReply(message=reply.warning and f"warning: {reply.warning}")


async def report(exchange: Exchange, given: Given) -> ScriptReply:
    owner = require_run(given, exchange.text)
    trouble = exchange.text("log_trouble")
    fields = given | owner | {"step": or_variable(given, "step", exchange.text), "log_trouble": trouble}
    if given["error_log"] and given["errors"] is None and not trouble:
        fields["errors"] = exchange.text("log_errors")
    found = {name: exchange.text(name) for name in ("counted_logs", "log_doubt")}
    log = {} if trouble else {"error_log": exchange.error_log(), **found}
    reply = await exchange.call("Report", fields | {"error_log": None} | log)
    rejection = reply.too_many_errors or trouble
    return ScriptReply(exits.REJECTED if rejection else exits.OK, rejection)


async def _ask_for_lease(exchange: Exchange, given: Given) -> Any:
    fields = {
        # lockd keeps the exact deadline, which a repeat can only shorten.
        "wait_seconds": given["wait"] and _seconds_left(exchange, given["wait"]),
        "ttl_seconds": given["ttl"],
        "writes": given["write"],
        "reads": given["read"],
        "poll_seconds": _QUEUE_POLL_SECONDS if exchange.text("again") else 0,
        "enclosing_tokens": _enclosing_tokens(exchange),
        "brief": True,
        # The script decides, from the option and its own variables.
        "observe": exchange.text("observe") or None,
    }
    return await exchange.call("Acquire", given | fields)


def _not_granted(exchange: Exchange, reply: Any, if_skipped: int, if_busy: int) -> ScriptReply:
    if reply.answer != "waiting":
        return ScriptReply(if_skipped if reply.answer == "skipped" else if_busy, reply.message)
    # The script sends this back, so that a waiter is told only of changes.
    place = " ".join([str(reply.position), *(each.pause.name or str(each.run.id) for each in reply.blockers)])
    place = f"{zlib.crc32(place.encode()):x}"
    news = "" if place == exchange.text("again") else reply.message
    return ScriptReply(message=news, again=place, hold_seconds=_QUEUE_POLL_SECONDS)


def _environment(exchange: Exchange, reply: Any) -> dict[str, object]:
    run = reply.run
    variables = {f"LOCKD_VAR_{name}": value for name, value in reply.vars.items()}
    variables |= {"LOCKD_NAME": run.name, "LOCKD_GUID": run.guid, "LOCKD_RUN_ID": run.id}
    variables |= {"LOCKD_TOKEN": run.token, "LOCKD_APP_NAME": app_name(run.token)}
    if outer := _enclosing_tokens(exchange):
        variables["LOCKD_OUTER_TOKENS"] = " ".join(outer)
    if run.observed:
        # Its sessions keep their names, by which lockd may know them as those of a guarded run around it.
        kept = exchange.text("LOCKD_APP_NAME") or app_name(run.token)
        return variables | {"LOCKD_OBSERVED": run.token, "LOCKD_APP_NAME": kept}
    # An enclosing run's name is not the user's choice.
    if exchange.text("PGAPPNAME") in ("", exchange.text("LOCKD_APP_NAME")):
        variables["PGAPPNAME"] = app_name(run.token)
    return variables


def _enclosing_tokens(exchange: Exchange) -> list[str]:
    words = f"{exchange.text('LOCKD_OUTER_TOKENS')} {exchange.text('LOCKD_TOKEN')}"
    # Cut before it is split, since this runs on the event loop.
    innermost = words[-_TOKEN_CHARACTERS * bounds.ENCLOSING_RUNS :].split()[-bounds.ENCLOSING_RUNS :]
    return [word for word in innermost if word.isdecimal() and word != "0"]


def _seconds_left(exchange: Exchange, limit: float) -> float:
    return max(0.0, limit - exchange.seconds_since(exchange.text("started_at")))


def _questions_of_wait(exchange: Exchange, given: Given, again: str) -> dict[str, Given]:
    """`again` has what the first request meant by its period or its age, so that neither moves on."""
    names = dict.fromkeys(given["names"])
    if len(names) > _MOST_AWAITED:
        raise click.UsageError(f"lockctl.sh can wait for at most {_MOST_AWAITED} names at once")
    since = None if given["since"] is None else again or _moment(exchange, given["since"])
    questions = {name: given | {"name": name, "since": since} for name in names}
    if again and given["once_per"]:
        for question, key in zip(questions.values(), again.split(","), strict=False):
            question.update(once=key, once_per=None)
    return questions


def _is_about_success(given: Given) -> bool:
    return any(given.get(field) is not None for field in ("once", "once_per", "timezone", "since"))


async def _is_free_or_done(exchange: Exchange, given: Given) -> tuple[bool, Any]:
    if _is_about_success(given):
        reply = await exchange.call("Succeeded", given)
        return reply.succeeded, reply
    question = given | {"verify_name": True, "enclosing_tokens": _enclosing_tokens(exchange)}
    reply = await exchange.call("Check", question)
    return reply.free, reply


def _moment(exchange: Exchange, typed: str) -> str:
    """A time with no offset is at the one that the script's host has now."""
    return parse_time(typed, _zone(exchange)).isoformat()


def _zone(exchange: Exchange) -> tzinfo | None:
    try:
        return datetime.strptime(exchange.text("clock").partition(" ")[2], "%z").tzinfo
    except ValueError:
        raise click.UsageError("the script's clock has no offset from UTC") from None


def _signal_name(number: int) -> str:
    """The script's host may number its signals otherwise."""
    return signal.Signals(number).name.removeprefix("SIG")
