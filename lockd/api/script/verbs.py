"""What each verb of lockctl.sh asks of lockd, and makes of the reply. `given` holds its options by field."""

import asyncio
import math
import signal
import time
import zlib
from datetime import datetime, tzinfo
from typing import Any, NamedTuple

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
# Each name of a `wait` costs a call or two, and all must be answered before curl gives up.
_MOST_AWAITED = 200


class _Answer(NamedTuple):
    """Whether a name is free or, if the question was about a success, whether it has succeeded."""

    is_yes: bool
    reply: Any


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
    message = reply.message
    if given["on_expiry"] not in (None, "hold"):
        warning = (
            f"--on-expiry {given['on_expiry']} is ignored, since a shell cannot promise to stop a command "
            "in time. The lease is held on expiry: if heartbeats stop, it goes stale and keeps the name"
        )
        message = f"{warning}\n{message}".strip()
    return ScriptReply(message=message, grant=terms | _environment(exchange, reply))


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
    is_yes, reply = await _is_free_or_done(exchange, given | {"since": _since(exchange, given)})
    said = wire.to_json(wire.whole(reply)) if given["as_json"] else status_view.checked(given["name"], reply)
    if_not = exits.NO if _is_about_success(given) else exits.BUSY
    return ScriptReply(exits.OK if is_yes else if_not, reply.warning, stdout=f"{said}\n")


async def wait(exchange: Exchange, given: Given) -> ScriptReply:
    left = math.inf if given["timeout"] is None else _seconds_left(exchange, given["timeout"])
    again = exchange.text("again")
    questions = _questions_of_wait(exchange, given, again)
    answers = {name: await _is_free_or_done(exchange, question) for name, question in questions.items()}
    # The first reply is not held, so that a wrong address shows at once.
    if again and not all(answer.is_yes for answer in answers.values()):
        await _await_answers(exchange, questions, answers, min(left, _POLL_SECONDS))
    warnings = [reply.warning for _, reply in answers.values() if reply.warning and not again]
    missing = {name: answer.reply for name, answer in answers.items() if not answer.is_yes}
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
    utc_offset = exchange.utc_offset()
    question = {field: given[field] for field in ("name", "prefix") if given[field] is not None}
    report = await status_report.render(exchange.api, exchange.secret, question, utc_offset, given["as_json"])
    return ScriptReply(stdout=report)


async def overlaps(exchange: Exchange, given: Given) -> ScriptReply:
    reply = await exchange.call("ListOverlaps", given | {"since": _since(exchange, given)})
    zone = _zone(exchange)

    def said() -> str:
        report = wire.whole(reply)
        if given["as_json"]:
            return wire.to_json(report)
        return overlaps_view.as_text(report, given["prefix"], zone)

    return ScriptReply(stdout=f"{await asyncio.to_thread(said)}\n")


async def table(exchange: Exchange, given: Given) -> ScriptReply:
    owner = take_table_owner(given, exchange.text)
    return ScriptReply(stdout=f"{(await exchange.call('AllocateTable', given | owner)).table}\n")


async def step_begin(exchange: Exchange, given: Given) -> ScriptReply:
    await exchange.call("StartStep", require_run(given, exchange.text) | given)
    return ScriptReply()


async def step_end(exchange: Exchange, given: Given) -> ScriptReply:
    reply = await exchange.call("EndStep", require_run(given, exchange.text) | given)
    return ScriptReply(message=f"warning: {reply.warning}" if reply.warning else "")


async def report(exchange: Exchange, given: Given) -> ScriptReply:
    owner = require_run(given, exchange.text)
    trouble = exchange.text("log_trouble")
    fields = given | owner | {"step": or_variable(given, "step", exchange.text), "log_trouble": trouble}
    # The option of this name lists files on the script's host. The field is for their text.
    del fields["error_log"]
    if not trouble:
        fields |= exchange.log_fields()
        if given["error_log"] and given["errors"] is None:
            fields["errors"] = exchange.text("log_errors")
    reply = await exchange.call("Report", fields)
    rejection = reply.too_many_errors or trouble
    return ScriptReply(exits.REJECTED if rejection else exits.OK, rejection)


async def _ask_for_lease(exchange: Exchange, given: Given) -> Any:
    fields = {
        # This is only good to a second or two. lockd keeps the first deadline, and a repeat cannot extend it.
        "wait_seconds": _seconds_left(exchange, given["wait"]) if given["wait"] else 0,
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
    # The script sends this checksum back as `again`, so that it is told its place only when that changes.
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
        # The application name is left as it is, since lockd may need it for a guarded run around this one.
        kept = exchange.text("LOCKD_APP_NAME") or app_name(run.token)
        return variables | {"LOCKD_OBSERVED": run.token, "LOCKD_APP_NAME": kept}
    # A PGAPPNAME that the user chose is kept. One that an enclosing run set is replaced.
    if exchange.text("PGAPPNAME") in ("", exchange.text("LOCKD_APP_NAME")):
        variables["PGAPPNAME"] = app_name(run.token)
    return variables


def _enclosing_tokens(exchange: Exchange) -> list[str]:
    words = f"{exchange.text('LOCKD_OUTER_TOKENS')} {exchange.text('LOCKD_TOKEN')}"
    # The text is cut before it is split, since splitting a huge one would hold up the event loop.
    innermost = words[-_TOKEN_CHARACTERS * bounds.ENCLOSING_RUNS :].split()[-bounds.ENCLOSING_RUNS :]
    return [word for word in innermost if word.isdecimal() and word != "0"]


def _seconds_left(exchange: Exchange, limit: float) -> float:
    return max(0.0, limit - exchange.seconds_since(exchange.text("started_at")))


def _questions_of_wait(exchange: Exchange, given: Given, again: str) -> dict[str, Given]:
    """Return the question to ask about each name.

    The first request turns "this day" into a key, or "12h" into a time, and `again` brings that back.
    Otherwise what is awaited would change at midnight, or with every request.
    """
    names = dict.fromkeys(given["names"])
    if len(names) > _MOST_AWAITED:
        raise click.UsageError(f"lockctl.sh can wait for at most {_MOST_AWAITED} names at once")
    since = again if again and given["since"] is not None else _since(exchange, given)
    questions = {name: given | {"name": name, "since": since} for name in names}
    if again and given["once_per"]:
        for question, key in zip(questions.values(), again.split(","), strict=False):
            question.update(once=key, once_per=None)
    return questions


async def _await_answers(
    exchange: Exchange, questions: dict[str, Given], answers: dict[str, _Answer], seconds: float
) -> None:
    """Wait for each missing name in turn, for `seconds` in all, and bring `answers` up to date.

    Asking about every name whenever one arrives would take the square of their number in calls.
    """
    deadline = time.monotonic() + seconds
    missing = [name for name, answer in answers.items() if not answer.is_yes]
    for awaited in missing:
        poll = {"poll_seconds": max(0.0, deadline - time.monotonic())}
        answers[awaited] = await _is_free_or_done(exchange, questions[awaited] | poll)
        if not answers[awaited].is_yes:
            break
    # Only the last answer is fresh. A name that was free before it may have been taken meanwhile.
    for name in questions.keys() - {awaited}:
        answers[name] = await _is_free_or_done(exchange, questions[name])


def _is_about_success(given: Given) -> bool:
    return any(given.get(field) is not None for field in ("once", "once_per", "timezone", "since"))


async def _is_free_or_done(exchange: Exchange, given: Given) -> _Answer:
    if _is_about_success(given):
        reply = await exchange.call("Succeeded", given)
        return _Answer(reply.succeeded, reply)
    question = given | {"verify_name": True, "enclosing_tokens": _enclosing_tokens(exchange)}
    reply = await exchange.call("Check", question)
    return _Answer(reply.free, reply)


def _since(exchange: Exchange, given: Given) -> str | None:
    """A time that names no zone is read with the offset from UTC that the script's host has now."""
    if given["since"] is None:
        return None
    return parse_time(given["since"], _zone(exchange)).isoformat()


def _zone(exchange: Exchange) -> tzinfo | None:
    try:
        return datetime.strptime(exchange.utc_offset(), "%z").tzinfo
    except ValueError:
        raise click.UsageError("`date +%z` on this host must print an offset, such as +0200") from None


def _signal_name(number: int) -> str:
    """Signals go by name, since the script's host may give them other numbers."""
    return signal.Signals(number).name.removeprefix("SIG")
