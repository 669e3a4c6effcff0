"""The calls of Client and AsyncClient, and of the handle that their `work` returns."""

import itertools
from functools import partial

from bench.everything.site import OLD_SECONDS


def _enter(make, *arguments, **options):
    with make(*arguments, **options):
        pass


def _all(call, **options):
    return list(call(**options))


def _force_release(client, site):
    run = site.held_run
    return partial(client.force_release, run.name, run_id=run.id, reason="r", now=True)


def _work(client, name):
    return client.work(name, guid="g")


# Each is given the client and the site.
_CALLS = {
    "acquire": lambda c, s: partial(c.acquire, s.to_hold, guid="g"),
    "apply_jobs": lambda c, s: partial(c.apply_jobs, s.jobs_file),
    "archive": lambda c, s: partial(c.archive, older_than=OLD_SECONDS, to=s.archive),
    "check": lambda c, s: partial(c.check, "dw/job300"),
    "check, a name with many readers": lambda c, s: partial(c.check, "table/calendar"),
    "clear_once": lambda c, s: partial(c.clear_once, "daily", s.marked, reason="r"),
    "complete": lambda c, s: partial(c.complete, s.held, guid="g"),
    "delete_job": lambda c, s: partial(c.delete_job, s.job),
    "deliver": lambda c, s: c.deliver,
    "drain": lambda c, s: partial(c.drain, "paused/0"),
    "export_jobs": lambda c, s: c.export_jobs,
    "fail": lambda c, s: partial(c.fail, s.held, guid="g"),
    "feeds": lambda c, s: c.feeds,
    "force_release": _force_release,
    "forget_feed": lambda c, s: partial(c.forget_feed, s.feed),
    "guard": lambda c, s: c.guard(s.new)(lambda: None),
    "heartbeat": lambda c, s: partial(c.heartbeat, "live/0", guid="g"),
    "history": lambda c, s: partial(_all, c.history, limit=50),
    "history, of a claimed name": lambda c, s: partial(_all, c.history, claimed="table/calendar", limit=50),
    "history, of a prefix": lambda c, s: partial(_all, c.history, prefix="dw/job1", limit=50),
    "history, many runs": lambda c, s: partial(_all, c.history, limit=s.size),
    "job": lambda c, s: partial(c.job, "team0/job0"),
    "jobs": lambda c, s: c.jobs,
    "lease": lambda c, s: partial(_enter, c.lease, s.new),
    "lease, observed": lambda c, s: partial(_enter, c.lease, s.new, observe=True, write="table/t1"),
    "lease, observed over many readers": lambda c, s: partial(
        _enter, c.lease, s.new, observe=True, write="table/calendar"
    ),
    "lease, one more reader": lambda c, s: partial(_enter, c.lease, s.new, read="table/calendar"),
    "lease, with a once key": lambda c, s: partial(_enter, c.lease, "daily", once=s.new),
    "lease, many names": lambda c, s: partial(_enter, c.lease, s.new, write=s.names),
    "mark_once": lambda c, s: partial(c.mark_once, "daily", s.new, reason="r"),
    "names": lambda c, s: c.names,
    "overlaps": lambda c, s: c.overlaps,
    "pause": lambda c, s: partial(c.pause, s.to_pause, reason="r"),
    "pause, a prefix": lambda c, s: partial(c.pause, s.prefix_to_pause, prefix=True, reason="r"),
    "release_tables": lambda c, s: partial(c.release_tables, s.table),
    "resume": lambda c, s: partial(c.resume, s.paused),
    "run": lambda c, s: partial(c.run, s.long_run),
    "running": lambda c, s: partial(c.running, "live/0", guid="g"),
    "set_job": lambda c, s: partial(c.set_job, s.to_set, limit=2),
    "status": lambda c, s: c.status,
    "status, one name": lambda c, s: partial(c.status, "live/0"),
    "succeeded": lambda c, s: partial(c.succeeded, "daily", "key0"),
    "success": lambda c, s: partial(c.success, "daily", this="day", timezone="UTC"),
    "table": lambda c, s: partial(c.table, "T", scope="s"),
    "tables": lambda c, s: partial(_all, c.tables),
    "tag": lambda c, s: partial(c.tag, scope="s"),
    "wait": lambda c, s: partial(c.wait, "dw/job300"),
    "wait, many names": lambda c, s: partial(c.wait, s.names, succeeded_since="1d"),
    "watch": lambda c, s: lambda: list(itertools.islice(c.watch(after=0), s.size)),
    "work": lambda c, s: partial(_work, c, "live/0"),
    "work.end_step": lambda c, s: partial(_work(c, s.in_step).end_step, "s"),
    "work.report": lambda c, s: partial(_work(c, s.held).report, rows=1),
    "work.start_step": lambda c, s: partial(_work(c, s.held).start_step, "s"),
    "work.step": lambda c, s: partial(_enter, _work(c, s.held).step, "s"),
    "work.table": lambda c, s: partial(_work(c, s.held).table, "T"),
    "work.tag": lambda c, s: _work(c, s.held).tag,
}


def entries(client_of):
    """Return the entries for one kind of client, and their floor."""

    def entry(call, site):
        return call(client_of(site), site)

    bound = {label: partial(entry, call) for label, call in _CALLS.items()}
    return bound, bound["check"]
