"""The arguments and options that lockctl and lockctl.sh share.

None may have click's `envvar`: for the script they are read by lockd, whose variables are not the caller's.
"""

import signal
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from lockd_shared import exits
from lockd_shared.line_patterns import parse_line_pattern
from lockd_shared.option_types import (
    COUNT,
    DURATION,
    EXIT_CODE,
    FILE,
    VALUE,
    Parsed,
    Verb,
    Word,
    parse_pairs,
)

EXPIRY = Word("settle", "release", "hold")
_PERIOD = Word("hour", "day", "week", "month")
_NEVER_ENDING = ("SIGSTOP", "SIGTSTP", "SIGTTIN", "SIGTTOU", "SIGCONT", "SIGCHLD")


def option(spelling: str, kind: Any, help: str, *field: str, **more: Any) -> Callable[[Verb], Verb]:
    """`spelling` looks like `--once KEY`. `field` names the parameter, if the option's name will not do."""
    word, _, metavar = spelling.partition(" ")
    more |= {"metavar": metavar or None, "show_default": bool(more.get("default"))}
    return click.option(word, *field, type=kind, help=help, **more)


def flag(word: str, help: str, *field: str) -> Callable[[Verb], Verb]:
    return click.option(word, *field, is_flag=True, help=help)


def remote(help: str) -> Callable[[Verb], Verb]:
    return click.option("--remote/--no-remote", default=None, help=help)


def together(*options: Callable[[Any], Any]) -> Callable[[Verb], Verb]:
    def decorate(verb: Verb) -> Verb:
        for each in reversed(options):
            verb = each(verb)
        return verb

    return decorate


def _signal(typed: str) -> int:
    word = typed.strip().upper().removeprefix("SIG")
    for known in signal.Signals:
        if word in (known.name.removeprefix("SIG"), str(known.value)) and known.name not in _NEVER_ENDING:
            return known.value
    raise ValueError(f"{typed!r} is not a signal that can end a command, such as TERM or INT")


def _one_for_all_logs(_context: click.Context, _option: object, typed: tuple[str, ...]) -> str | None:
    """Left to click, the last value would be applied in silence to a file that it was not meant for."""
    if len(set(typed)) > 1:
        raise click.BadParameter(
            "it applies to every log, so give it once. Use a `report` for each kind of log"
        )
    return typed[0] if typed else None


def _line_pattern(context: click.Context, _option: object, typed: tuple[str, ...]) -> str | None:
    if not typed:
        return None
    if len(set(typed)) > 1:
        raise click.BadParameter("give one pattern, with a | between its alternatives")
    if (log_format := context.params.get("log_format")) not in (None, "lines"):
        raise click.BadParameter(f"it counts matching lines, so it cannot go with --log-format {log_format}")
    try:
        parse_line_pattern(typed[0])
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    return typed[0]


def _required_by_log_options(context: click.Context, _option: object, logs: Sequence[Path]) -> Sequence[Path]:
    """Someone who forgot --error-log would otherwise believe that rejected rows are being counted."""
    # click handles the options that were typed before those that were left out, so `params` has them by now.
    for word in ("format", "encoding", "match", "optional"):
        if not logs and context.params.get(f"log_{word}"):
            raise click.UsageError(f"--log-{word} needs --error-log")
    return logs


def _exit_codes(_context: click.Context, _option: object, typed: tuple[str, ...]) -> tuple[int, ...]:
    words = [word.strip() for each in typed for word in each.split(",")]
    if not all(word.isdecimal() and len(word) <= 3 and int(word) <= 255 for word in words):
        raise click.BadParameter("give exit codes from 0 to 255 with commas, such as 0,2")
    return tuple(map(int, words))


_SIGNAL = Parsed("signal", _signal)

name = click.argument("name")
guid = option(
    "--guid GUID",
    VALUE,
    "The id of this start of the plan. All of its programs give the same one.",
    required=True,
)
as_json = flag("--json", "Print JSON.", "as_json")
name_or_prefix = together(
    click.argument("name", required=False),
    option("--prefix", VALUE, "Instead of one NAME, show every name that starts with this."),
)
jobs_prefix = option("--prefix", VALUE, "Show only the jobs whose names start with this.")
_timezone = option(
    "--timezone ZONE",
    VALUE,
    "The zone in which the hour, day, week or month begins, such as Europe/Helsinki. "
    "It is required, unless the job's settings have a timezone.",
)

# These reach Client.lease and Client.acquire under the same names.
_lease_terms = together(
    option("--wait", DURATION, "Queue for up to this long if the name is busy.", default="0"),
    option(
        "--write OTHER",
        VALUE,
        "Lock this name too, such as a table that the job writes. May be repeated.",
        multiple=True,
    ),
    option(
        "--read OTHER",
        VALUE,
        "Lock this name against writers, but let other readers in. May be repeated.",
        multiple=True,
    ),
    option("--once KEY", VALUE, "Skip the job if it has already succeeded with this key, such as a date."),
    option(
        "--once-per", _PERIOD, "Skip the job if it has already succeeded in this hour, day, week or month."
    ),
    _timezone,
    click.option(
        "--observe/--no-observe",
        default=None,
        help="Only record the job: never delay, skip, stop or fail it.  [default: as LOCKD_OBSERVE says]",
    ),
    remote(
        "Whether the job starts work that outlives it if it is killed, such as a query in a cloud "
        "warehouse. If so, a killed job keeps its name until that work has ended.  "
        "[default: the job's setting, or else a guess]"
    ),
    option(
        "--param K=V",
        str,
        "Record a parameter with the run. Secrets are masked.",
        "params",
        multiple=True,
        callback=parse_pairs,
    ),
)
_error_checks = together(
    option(
        "--error-log",
        FILE,
        "Count the rejected rows in this file. Put quotes around a pattern such as '*.bad'.",
        multiple=True,
        callback=_required_by_log_options,
    ),
    option(
        "--log-format",
        Word("lines", "csv", "sqlldr"),
        "Count non-blank lines, CSV rows after the header, or SQL*Loader's total.  [default: lines]",
        multiple=True,
        callback=_one_for_all_logs,
        # So that --log-match can be checked against it, in whichever order they are typed.
        is_eager=True,
    ),
    option(
        "--log-encoding ENCODING",
        VALUE,
        "The error log's encoding, unless it starts with a byte-order mark.  [default: utf-8]",
        multiple=True,
        callback=_one_for_all_logs,
    ),
    option(
        "--log-match PATTERN",
        VALUE,
        "Count only the lines that match this regular expression, as for grep -E.",
        multiple=True,
        callback=_line_pattern,
    ),
    flag("--no-excerpt", "Send lockd the count of rejected rows, but not their text."),
    flag("--log-optional", "Take a missing error log to mean that there were no errors."),
    option("--max-errors N", COUNT, "Exit 65 if there are more errors than this."),
)
command_ending = together(
    option(
        "--stop-signal",
        _SIGNAL,
        "The signal that asks the command to stop. psql and dbt cancel their statement on INT.",
        default="TERM",
    ),
    option(
        "--ok-signal",
        _SIGNAL,
        "Count the run as a success if the command exits 0 after this signal.",
        "ok_signals",
        multiple=True,
    ),
    option(
        "--ok-exit CODES",
        VALUE,
        "Count these exit codes as a success, such as 0,2 for sqlldr. lockctl then exits 0.",
        "ok_exits",
        multiple=True,
        callback=_exit_codes,
    ),
)
which_run = together(
    option("--name NAME", VALUE, "The run's name.  [default: that of the enclosing `lockctl run`]"),
    option("--guid GUID", VALUE, "The run's GUID."),
    option("--attempt N", COUNT, "Act only if this attempt is the one running."),
    option("--token N", COUNT, "Act only if the run has this token."),
)
own_run = together(
    name,
    guid,
    option("--attempt N", COUNT, "The --attempt that was given to `acquire`.  [default: 1]"),
    option("--token N", COUNT, "Act only on the run that was given this token."),
)
success = together(
    option(
        "--succeeded KEY",
        VALUE,
        "Ask whether the job has succeeded with this --once key, not whether it is free.",
        "once",
    ),
    option(
        "--succeeded-this",
        _PERIOD,
        "Ask whether the job has succeeded for this hour, day, week or month, as run with --once-per.",
        "once_per",
    ),
    _timezone,
)

# Each group below is for the verb of the same name. Each client adds its own --on-expiry to `run`.
run = together(
    name,
    option(
        "--ttl",
        DURATION,
        "How long lockd waits for a heartbeat before it counts the run as silent.",
        default="2m",
    ),
    option(
        "--guid GUID",
        VALUE,
        "Your own id for this start of the job, such as the scheduler's.  [default: a new one]",
    ),
    _lease_terms,
    option("--busy-exit N", EXIT_CODE, "Exit with this if the name is busy or paused.", default=exits.BUSY),
    command_ending,
    option(
        "--leftovers",
        Word("wait", "stop"),
        "Wait for the processes that the command leaves running, or stop them.",
        default="wait",
    ),
    option(
        "--end-timeout",
        DURATION,
        "How long to keep trying to tell lockd that the command has ended.",
        default="10m",
    ),
    _error_checks,
)
on_expiry = option(
    "--on-expiry",
    EXPIRY,
    "What lockd does after a TTL with no heartbeat. `release` frees the name. `settle` frees it once "
    "none of the run's work is outstanding. `hold` keeps it, and the lease goes stale.  "
    "[default: release with --ttl, and hold without]",
)
acquire = together(
    name,
    guid,
    option(
        "--attempt N",
        COUNT,
        "Raise this when the plan restarts, to take the lease from its earlier attempt.",
        default=1,
    ),
    flag("--restart", "Let this GUID run again although it completed, expired or was force-released."),
    option(
        "--ttl",
        DURATION,
        "Free the name after this long with no heartbeat. Without it, a silent lease goes stale after 12h.",
    ),
    on_expiry,
    _lease_terms,
)
fail = together(own_run, option("--reason", str, "Why it failed, for the status table.", default=""))
wait = together(
    click.argument("names", nargs=-1, required=True, metavar="NAME..."),
    option("--timeout", DURATION, "Give up after this long, and exit 75."),
    success,
)
table = together(
    click.argument("target", required=False),
    flag("--tag", "Print a short tag instead, for a tool that builds the name itself."),
    option(
        "--kind integration|loading|error",
        VALUE,
        "Start the name with I$_, C$_ or E$_, in that order.  [default: integration]",
    ),
    option("--session ID", VALUE, "Your tool's session number. The same session always gets the same name."),
    option(
        "--scope",
        VALUE,
        "Outside a run, where the session number comes from, such as an ODI repository.  "
        "[default: LOCKD_SCOPE]",
    ),
    option(
        "--dialect",
        VALUE,
        "The kind of warehouse, which sets the name's length and case.  [default: LOCKD_DIALECT, or oracle]",
    ),
    option("--max-length N", COUNT, "Keep the name to this many characters, if the dialect allows more."),
    option("--prefix", str, "Start the name with this, whatever --kind says."),
    which_run,
)
step_begin = together(click.argument("step"), which_run)
step_end = together(
    step_begin,
    flag("--failed", "Record it as failed. Its time does not count towards the step's usual time."),
)
report = together(
    option(
        "--step STEP",
        VALUE,
        "Add the counts to this step as well as to the run.  [default: the enclosing `lockctl step`]",
    ),
    option("--rows N", COUNT, "Rows processed."),
    option("--inserted N", COUNT, "Rows inserted."),
    option("--updated N", COUNT, "Rows updated."),
    option("--deleted N", COUNT, "Rows deleted."),
    option("--errors N", COUNT, "Rows rejected."),
    _error_checks,
    which_run,
)
force_release = together(
    name,
    option("--run ID", COUNT, "The run's id, as `status` shows it.", "run_id", required=True),
    option("--reason", str, "Why you are freeing it. This is recorded with your name.", required=True),
    flag("--now", "Free the name at once, even if the job or its database statements are still running."),
)
