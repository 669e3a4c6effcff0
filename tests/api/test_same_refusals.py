"""One table of mistakes, each tried through every interface that can make it."""

import json
import shlex
from collections.abc import Callable
from html import unescape
from typing import NamedTuple
from urllib.parse import urlencode

import pytest

from lockd.api.script.command_line import VERBS
from lockd_client import InvalidInput
from tests.harness.http import fetch
from tests.lockctl.test_contract import script_under
from tests.web.pages import get, post

FORM = {"Content-Type": "application/x-www-form-urlencoded"}


class Mistake(NamedTuple):
    cause: str
    command: str
    method: str
    # Pairs, since a field may be repeated.
    fields: list[tuple[str, object]]
    # None where Python has no way to say it.
    python: Callable | None
    dashboard: Callable | None = None


def pausing(name, prefix):
    form = {"request_id": "r", "name": name, "reason": "r"} | ({"prefix": "on"} if prefix else {})
    return Mistake(
        "names are literal",
        f"pause {name} --reason r {'--prefix' if prefix else ''}",
        "Pause",
        [("name", name), ("prefix", prefix), ("reason", "r")],
        lambda client: client.pause(name, prefix=prefix, reason="r"),
        lambda server: post(server, "/pause", headers=FORM, **form),
    )


def acquiring(cause, options, fields, python=None):
    return Mistake(
        cause,
        f"acquire refused/a --guid g {options}",
        "Acquire",
        [("name", "refused/a"), ("guid", "g"), *fields],
        python and (lambda client: client.acquire("refused/a", guid="g", **python)),
    )


MISTAKES = {
    "a pause with a star": pausing("refused/*", prefix=False),
    "a pause of a prefix with a star": pausing("refused/*", prefix=True),
    "a pause of a family with no prefix": pausing("refused/", prefix=False),
    "settings for a family": Mistake(
        "names are literal",
        "job set refused/* --limit 2",
        "SetJob",
        [("name", "refused/*"), ("limit", 2)],
        lambda client: client.set_job("refused/*", limit=2),
    ),
    "two names to write as one": acquiring(
        "has a comma", "--write a,b", [("writes", ["a,b"])], {"write": "a,b"}
    ),
    "two names to read as one": acquiring(
        "has a comma", "--read a,b", [("reads", ["a,b"])], {"read": ["a,b"]}
    ),
    "a switch for a once key": acquiring("a switch", "--once true", [("once", "true")], {"once": True}),
    "two once keys": acquiring("one value", "--once 1 --once 2", [("once", "1"), ("once", "2")]),
    "two attempts": acquiring("one value", "--attempt 1 --attempt 2", [("attempt", 1), ("attempt", 2)]),
    "two values of a parameter": acquiring(
        "one value", "--param A=1 --param A=2", [("params", {"A": "1"}), ("params", {"A": "2"})]
    ),
    "an empty report": Mistake(
        "nothing to report",
        "report --name refused/a --guid g --step s",
        "Report",
        [("name", "refused/a"), ("guid", "g"), ("step", "s")],
        lambda client: client.work("refused/a", guid="g").report(step="s"),
    ),
    "no target and no tag": Mistake(
        "a target or a tag", "table", "AllocateTable", [], lambda client: client.table(None)
    ),
    "a target and a tag": Mistake(
        "a target or a tag", "table T --tag", "AllocateTable", [("target", "T"), ("tag", True)], None
    ),
    "a name and a prefix": Mistake(
        "not both",
        "history a --prefix b",
        "History",
        [("name", "a"), ("prefix", "b")],
        lambda client: list(client.history("a", prefix="b")),
    ),
    "an unknown status": Mistake(
        "a status must be",
        "history --status F,X",
        "History",
        [("statuses", ["F,X"])],
        lambda client: list(client.history(status="F,X")),
        lambda server: get(server, "/history", status="F,X"),
    ),
    "minutes or months": Mistake(
        "minutes or months",
        "archive --older-than 6m --to runs.gz",
        "Export",
        [("older_than_seconds", "6m")],
        lambda client: client.archive(older_than="6m", to="runs.gz"),
    ),
}


def as_form(fields):
    for name, value in fields:
        if isinstance(value, dict):
            value = [f"{key}={each}" for key, each in value.items()]
        yield from ((name, each) for each in (value if isinstance(value, list) else [value]))


@pytest.mark.parametrize("mistake", MISTAKES.values(), ids=MISTAKES)
def test_every_interface_refuses_it(mistake, server, client, lockctl, shell):
    arguments = shlex.split(mistake.command)
    said = {"lockctl": lockctl(*arguments, exits=2).stderr}
    if arguments[0] in VERBS:
        said["lockctl.sh"] = shell(*script_under("dash"), LOCKD_URL=server.url)(*arguments, exits=2).stderr
    if mistake.python:
        with pytest.raises(InvalidInput) as refusal:
            mistake.python(client)
        said["Python"] = str(refusal.value)
    fields = (
        mistake.fields if mistake.method in ("History", "Export") else [("request_id", "r"), *mistake.fields]
    )
    as_json = "{" + ",".join(f'"{name}": {json.dumps(value)}' for name, value in fields) + "}"
    url = f"{server.url}/v1/{mistake.method}"
    replies = {
        "a form": fetch(url, "POST", urlencode(list(as_form(fields))), FORM),
        "JSON": fetch(url, "POST", as_json, {"Content-Type": "application/json"}),
    }
    if mistake.dashboard:
        replies["the dashboard"] = mistake.dashboard(server)
    assert {reply.status for reply in replies.values()} == {400}
    said |= {way: unescape(reply.text) for way, reply in replies.items()}
    assert not {way: words for way, words in said.items() if mistake.cause not in words.lower()}
    status = client.status(prefix="refused/")
    assert not (status.runs or status.pauses)


def test_a_comma_that_is_part_of_a_name_is_written_alike_everywhere(client, name):
    assert list(client.acquire(name, guid="g", write=[rf"{name}/a\,b"]).writes) == [f"{name}/a,b"]
    assert list(client.acquire(name, guid="g", attempt=2).writes) == [f"{name}/a,b"]


def test_a_pause_of_one_name_says_which_of_its_family_go_on(client, name):
    run = client.acquire(f"{name}/nightly", guid="g")
    assert f"does not cover run {run.id} of {name}/nightly" in client.pause(name, reason="r").message


def test_python_is_warned_of_a_mistyped_step_too(client, name, caplog):
    client.acquire(name, guid="g")
    work = client.work(name, guid="g")
    work.start_step("load")
    work.end_step("lod")
    work.end_step("load")
    assert caplog.messages == ["step lod was not begun in this run, so nothing changed. Open steps: load"]
