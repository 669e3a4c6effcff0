"""The dashboard's pages and forms, and the server's other addresses."""

import html
import re
from functools import partial
from urllib.parse import urlencode

from tests.harness.http import fetch

_QUERIES = {
    "/": "",
    "/, a prefix": "prefix=dw/job1",
    "/changes": "after=0",
    "/healthz": "",
    "/history": "",
    "/history, a search": "search=job12",
    "/history, a claimed name": "claimed=table/calendar",
    "/history.csv": "",
    "/job": "name=dw/job300",
    "/job, with many once keys": "name=daily",
    "/jobs": "",
    "/jobs, a search": "search=team+7",
    "/metrics": "",
    "/overlaps": "",
    "/pause": "name=dw/job300",
    "/paused": "name=paused/0",
    "/readyz": "",
    "/release": "id={site.held_run.id}",
    "/resume": "name=paused/0",
    "/run": "id={site.long_run}",
    "/sign-in": "",
    "/static/dashboard.js": "",
    "/tables": "",
    "/tables.sql": "run_id={site.long_run}&dialect=oracle",
    "/v1/status.json": "",
    "/v1/status.txt": "",
}


def _ask(url, method="GET", body=None):
    reply = fetch(url, method, body)
    assert reply.status < 400, reply.text
    return reply.text


def _get(address, site):
    return partial(_ask, site.server.url + address.format(site=site))


def _post(site, address, **typed):
    """Send the hidden fields of the page that asks for confirmation, as a browser would."""
    url = site.server.url + address
    hidden = re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', _ask(url))
    return partial(
        _ask, url, "POST", urlencode({name: html.unescape(value) for name, value in hidden} | typed)
    )


ENTRIES = {
    label: partial(_get, f"{label.partition(',')[0]}?{query}") for label, query in _QUERIES.items()
} | {
    "POST /pause": lambda site: _post(site, "/pause", name=site.to_pause, reason="r"),
    "POST /release": lambda site: _post(site, f"/release?id={site.held_run.id}", reason="r", now="yes"),
    "POST /resume": lambda site: _post(site, f"/resume?name={site.paused}", reason="r"),
    "POST /sign-in": lambda site: _post(site, "/sign-in"),
    "POST /sign-out": lambda site: partial(_ask, f"{site.server.url}/sign-out", "POST"),
}
FLOOR = ENTRIES["/static/dashboard.js"]
