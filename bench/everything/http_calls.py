"""The methods of the HTTP API."""

import json
from functools import partial

from bench.everything.site import OLD_SECONDS
from lockd.rules import bounds
from lockd_client.job_file import as_document
from lockd_client.link import caller
from tests.harness.http import fetch


def _command(**fields):
    return {"request_id": caller.new_id(), **fields}


def _own(name, **fields):
    return _command(name=name, guid="g", **fields)


def _waiter(site):
    request = _own("live/0", wait_seconds=60) | {"guid": "another"}
    assert fetch(f"{site.server.url}/v1/Acquire", "POST", json.dumps(request)).status == 409
    return {"request_id": request["request_id"]}


def _release(site):
    run = site.held_run
    return _command(name=run.name, run_id=run.id, reason="r", now=True)


def _export(site):
    site.import_old_runs()
    return {"older_than_seconds": OLD_SECONDS}


_FIELDS = {
    "Acquire": lambda site: _own(site.to_hold),
    "AllocateTable": lambda site: _own(site.held, target="T"),
    "ApplyJobs": lambda site: _command(document=as_document(site.jobs_file)),
    "Cancel": _waiter,
    "Check": lambda site: {"name": "dw/job300"},
    "ClearOnce": lambda site: _command(name="daily", once=site.marked, reason="r"),
    "Complete": lambda site: _own(site.held),
    "DeleteJob": lambda site: _command(name=site.job),
    "Drain": lambda site: {"name": "live/", "prefix": True},
    "EndStep": lambda site: _own(site.in_step, step="s"),
    "Export": _export,
    "ExportJobs": lambda site: {},
    "Fail": lambda site: _own(site.held),
    "FindRun": lambda site: {"name": "live/0", "guid": "g"},
    "ForceRelease": _release,
    "ForgetFeed": lambda site: _command(name=site.feed),
    "GetJob": lambda site: {"name": "team0/job0"},
    "GetRun": lambda site: {"run_id": site.long_run},
    "Heartbeat": lambda site: {"name": "live/0", "guid": "g"},
    "History": lambda site: {"page_size": min(site.size, bounds.PAGE_SIZE)},
    "ListFeeds": lambda site: {},
    "ListJobs": lambda site: {},
    "ListNames": lambda site: {},
    "ListOverlaps": lambda site: {},
    "ListTables": lambda site: {},
    "MarkOnce": lambda site: _command(name="daily", once=site.new, reason="r"),
    "Pause": lambda site: _command(name=site.to_pause, reason="r"),
    "Purge": lambda site: _command(run_ids=site.import_old_runs()[: bounds.PAGE_SIZE]),
    "ReleaseTables": lambda site: _command(tables=[site.table]),
    "Report": lambda site: _own(site.held, rows=1),
    "Resume": lambda site: _command(name=site.paused),
    "SetJob": lambda site: _command(name=site.to_set, limit=2),
    "StartStep": lambda site: _own(site.held, step="s"),
    "Status": lambda site: {},
    "Succeeded": lambda site: {"name": "daily", "once": "key0"},
    "Watch": lambda site: {"after": 0},
}


def _post(url, body):
    reply = fetch(url, "POST", body)
    assert reply.status == 200, reply.text


def _entry(method, site):
    return partial(_post, f"{site.server.url}/v1/{method}", json.dumps(_FIELDS[method](site)))


ENTRIES = {method: partial(_entry, method) for method in _FIELDS}
FLOOR = ENTRIES["Check"]
