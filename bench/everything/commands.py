"""The verbs of lockctl, lockctl.sh and lockd. A word in braces is an attribute of the site."""

import shlex
from functools import partial

from bench.everything.site import OLD_SECONDS
from bench.tools import LOCKCTL, LOCKCTL_SH, LOCKD, PYTHON

_OF_BOTH_CLIENTS = {
    "run": "{site.new} -- true",
    "run, observed": "{site.new} --observe --write table/t1 -- true",
    "run, once a day": "{site.new} --once-per day --timezone UTC -- true",
    "run, many names": "{site.new} {writes} -- true",
    "acquire": "{site.to_hold} --guid g",
    "heartbeat": "live/0 --guid g",
    "complete": "{site.held} --guid g",
    "fail": "{site.held} --guid g",
    "deliver": "",
    "check": "dw/job300",
    "check, a success": "daily --succeeded key0",
    "wait": "dw/job300",
    "wait, many names": "{names} --succeeded-since 1d",
    "status": "",
    "status, as JSON": "--json",
    "status, one name": "live/0",
    "overlaps": "",
    "table": "T --name {site.held} --guid g",
    "step-begin": "s --name {site.held} --guid g",
    "step-end": "s --name {site.in_step} --guid g",
    "report": "--rows 1 --name {site.held} --guid g",
    "report, a log": "--error-log rejects.csv --name {site.held} --guid g",
    "report, a CSV log": "--error-log rejects.csv --log-format csv --name {site.held} --guid g",
    "report, a pattern": "--error-log rejects.csv --log-match ORA-[0-9]+ --name {site.held} --guid g",
}
_OF_LOCKCTL = {
    "archive": f"--older-than {OLD_SECONDS} --to {{site.archive}}",
    "crontab": "crontab --prefix cron/ --jobs {site.new}.toml --timezone UTC",
    "dbt, around a program that does nothing": "{site.new} --dbt true -- build",
    "feeds": "",
    "history": "",
    "history, of a claimed name": "--claimed table/calendar",
    "history, many runs": "--limit {site.size}",
    "history, many runs as JSON": "--limit {site.size} --json",
    "job apply": "jobs.toml",
    "job delete": "{site.job}",
    "job export": "",
    "job list": "",
    "job list, as JSON": "--json",
    "job set": "{site.to_set} --limit 2",
    "job show": "team0/job0",
    "keep": "{site.held} --guid g --probe 'echo ended'",
    "once clear": "daily {site.marked} --reason r",
    "once mark": "daily {site.new} --reason r",
    "pause": "{site.to_pause} --reason r",
    "resume": "{site.paused}",
    "show": "{site.long_run}",
    "show, as JSON": "{site.long_run} --json",
    "step": "s --name {site.held} --guid g -- true",
    "tables": "",
    "tables, to drop": "--orphans --drop-sql",
    "tables release": "{site.table}",
}
_OF_LOCKD = {
    "import": "--from status.csv --db {site.server.db} --timezone UTC --name-prefix {site.to_import}",
    "keys add": "{site.new} --role reader --keys keys.jsonl",
    "keys list": "--keys keys.jsonl",
    "keys remove": "{site.key} --keys keys.jsonl",
    "warehouse check": "--warehouse dw/={site.warehouse}",
    "recover": "--db {site.stopped_db} --hold 0",
}


def _command(program, arguments, site):
    names, writes = " ".join(site.names), " ".join(f"--write {name}" for name in site.names)
    return partial(site.run, *program, *shlex.split(arguments.format(site=site, names=names, writes=writes)))


def _entries(program, table):
    return {
        label: partial(_command, [*program, *label.partition(",")[0].split()], arguments)
        for label, arguments in table.items()
    }


def _force_release(program, site):
    run = site.held_run
    return partial(site.run, *program, "force-release", run.name, f"--run={run.id}", "--reason=r", "--now")


def _watch(site):
    def read_events():
        with site.start(LOCKCTL, "watch", "--after", "0") as watcher:
            lines = [watcher.stdout.readline() for _ in range(site.size)]
            watcher.kill()
        assert all(lines)

    return read_events


def _serve(site):
    site.server.terminate()
    return site.server.start


_SHELL = ["sh", LOCKCTL_SH]
SHELL_ENTRIES = _entries(_SHELL, _OF_BOTH_CLIENTS) | {"force-release": partial(_force_release, _SHELL)}
SHELL_FLOOR = partial(_command, ["curl"], "-sS --fail --noproxy * {site.server.url}/healthz")
LOCKCTL_ENTRIES = _entries([LOCKCTL], _OF_BOTH_CLIENTS | _OF_LOCKCTL) | {
    "force-release": partial(_force_release, [LOCKCTL]),
    "watch": _watch,
}
LOCKCTL_FLOOR = partial(_command, [PYTHON], "-c 'import click, socket'")
LOCKD_ENTRIES = {"serve": _serve} | _entries([LOCKD], _OF_LOCKD)
LOCKD_FLOOR = partial(_command, [PYTHON], "-c 'import click, sqlalchemy'")
