"""Whatever a user can run, open or call has an entry in the benchmark `everything`."""

import re
from pathlib import Path

import click
import pytest
from aiohttp import web

from bench.everything import INTERFACES
from lockctl.cli import lockctl
from lockd.api import gateway, http_server
from lockd.api.methods import METHODS
from lockd.api.script.command_line import VERBS
from lockd.cli import lockd
from lockd.web import pages
from lockd_client import AsyncClient, AsyncWork, Client, Work

# Each is a way in for the calls of another interface.
TIMED_ELSEWHERE = {"* /v1/{method}", "POST /v1/lockctl.sh"}
EXAMPLES = {
    "/v1/status.{format:txt|json}": ["/v1/status.txt", "/v1/status.json"],
    "/static": ["/static/dashboard.js"],
}


def verbs(group):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        is_group = isinstance(command, click.Group)
        if is_group:
            yield from (f"{name} {each}" for each in verbs(command))
        if not is_group or command.invoke_without_command:
            yield name


def calls(client, work):
    def methods(kind):
        return {name for name in dir(kind) if not name.startswith("_") and callable(getattr(kind, name))}

    # `call` and `failure` are what the others are made of.
    return methods(client) | {f"work.{name}" for name in methods(work) - {"call", "failure"}}


def addresses():
    # The server adds these as it starts, so there is no list to ask.
    yield from re.findall(r'web\.get\("([^"]+)"', Path(http_server.__file__).read_text())
    for route in (*pages.routes(None, None), *gateway.routes(None)):
        if isinstance(route, web.StaticDef):
            yield from EXAMPLES[route.prefix]
        elif route.method == "GET":
            yield from EXAMPLES.get(route.path, [route.path])
        elif (address := f"{route.method} {route.path}") not in TIMED_ELSEWHERE:
            yield address


OFFERED = {
    "python": lambda: calls(Client, Work),
    "asyncio": lambda: calls(AsyncClient, AsyncWork),
    "http": lambda: METHODS,
    "page": addresses,
    "lockctl.sh": lambda: VERBS,
    "lockctl": lambda: verbs(lockctl),
    "lockd": lambda: verbs(lockd),
}


@pytest.mark.parametrize("interface", OFFERED)
def test_all_that_an_interface_offers_is_timed(interface):
    timed = {label.partition(",")[0] for label in INTERFACES[interface].entries}
    assert timed == set(OFFERED[interface]()), "bench/everything/ needs an entry for each"
