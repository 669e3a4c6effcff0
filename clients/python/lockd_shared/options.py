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
    """`spelling` is such as `--once KEY`. The value goes to `field`, or else by the option's own name."""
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
        raise click.BadParameter("it applies to every log, so use a `report` for each kind of log")
    return typed[0] if typed else None


def _line_pattern(context: click.Context, _option: object, typed: tuple[str, ...]) -> str | None:
    if not typed:
        return None
    if len(set(typed)) > 1:
        raise click.BadParameter("give one pattern, with a | between its alternatives")
    if (log_format := context.params.get("log_format")) not in (None, "lines"):
        raise click.BadParameter(f"it picks lines, so it cannot go with --log-format {log_format}")
    try:
        parse_line_pattern(typed[0])
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    return typed[0]


def _required_by_log_options(context: click.Context, _option: object, logs: Sequence[Path]) -> Sequence[Path]:
    """Whoever forgot the log would believe that rejects are being counted."""
    # click comes to an option that was left out only after all that were given.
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
guid = option("--guid GUID", VALUE, "The id of this instance of the plan.", required=True)
as_json = flag("--json", "Print JSON.", "as_json")
name_or_prefix = together(
    click.argument("name", required=False),
    option("--prefix", VALUE, "In place of NAME: every name that starts with this."),
)
jobs_prefix = option("--prefix", VALUE, "Keep the jobs whose names start with this.")
_timezone = option(
    "--timezone ZONE", VALUE, "The period's zone, such as Europe/Helsinki.  [default: the job's]"
)

# These reach Client.lease and Client.acquire under the same names.
_lease_terms = together(
    option("--wait", DURATION, "Queue for up to this long if the name is busy.", default="0"),
    option("--write OTHER", VALUE, "Hold this name too, exclusively.", multiple=True),
    option("--read OTHER", VALUE, "Hold this name too, shared with other readers.", multiple=True),
    option("--once KEY", VALUE, "Skip if a run of this name with this key has completed."),
    option("--once-per", _PERIOD, "As --once, with the key of the current period."),
    _timezone,
    click.option(
        "--observe/--no-observe",
        default=None,
        help="Only record the job: never delay, skip, stop or fail it.  [default: as LOCKD_OBSERVE says]",
    ),
    remote("Whether work goes on elsewhere if this is cut short.  [default: the job's, or else a guess]"),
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
        "Count the rejected rows in this file, or quoted glob.",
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
        "Of a log with no byte-order mark.  [default: utf-8]",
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
    flag("--no-excerpt", "Send lockd the count, but none of the rows."),
    flag("--log-optional", "The tool writes its log only when there are errors."),
    option("--max-errors N", COUNT, "Exit 65 if there are more errors than this."),
)
command_ending = together(
    option(
        "--stop-signal",
        _SIGNAL,
        "What asks the command to stop. psql and dbt cancel their statement on INT.",
        default="TERM",
    ),
    option(
        "--ok-signal",
        _SIGNAL,
        "This signal is a normal way to end the command, so an exit 0 after it is a success.",
        "ok_signals",
        multiple=True,
    ),
    option(
        "--ok-exit CODES",
        VALUE,
        "These exit codes are a success too, such as 0,2 for sqlldr. lockctl then exits 0.",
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
    option("--attempt N", COUNT, "The attempt that was acquired.  [default: 1]"),
    option("--token N", COUNT, "Act only on the run that was given this token."),
)
success = together(
    option("--succeeded KEY", VALUE, "Instead: has a run with this --once key completed?", "once"),
    option("--succeeded-this", _PERIOD, "The same, with the key that --once-per has now.", "once_per"),
    _timezone,
)

# Each of the rest is for the verb of its name. `run` lacks --on-expiry, in which the two clients differ.
run = together(
    name,
    option("--ttl", DURATION, "How long the lease outlives silence.", default="2m"),
    option("--guid GUID", VALUE, "Your id for this instance of the plan.  [default: a new one]"),
    _lease_terms,
    option("--busy-exit N", EXIT_CODE, "Exit with this if the name is busy or paused.", default=exits.BUSY),
    command_ending,
    option(
        "--leftovers",
        Word("wait", "stop"),
        "What to do with processes that outlive the command.",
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
on_expiry = option("--on-expiry", EXPIRY, "Choose what silence does.")
acquire = together(
    name,
    guid,
    option("--attempt N", COUNT, "A higher attempt supersedes the GUID's lower one.", default=1),
    flag("--restart", "Run again a GUID that completed, expired or was force-released."),
    option(
        "--ttl",
        DURATION,
        "Free the name after this much silence. Without it, the lease goes stale after 12h.",
    ),
    on_expiry,
    _lease_terms,
)
fail = together(own_run, option("--reason", str, "Record why.", default=""))
wait = together(
    click.argument("names", nargs=-1, required=True, metavar="NAME..."),
    option("--timeout", DURATION, "Exit 75 after this long."),
    success,
)
table = together(
    click.argument("target", required=False),
    flag("--tag", "Print a short tag instead, for a tool that builds the name itself."),
    option("--kind integration|loading|error", VALUE, "Chooses the prefix.  [default: integration]"),
    option("--session ID", VALUE, "Give the same name each time this session asks."),
    option("--scope", VALUE, "Whose session it is, outside a run.  [default: LOCKD_SCOPE]"),
    option("--dialect", VALUE, "The warehouse.  [default: LOCKD_DIALECT, or oracle]"),
    option("--max-length N", COUNT, "A limit below the dialect's own."),
    option("--prefix", str, "Use this in place of the kind's prefix."),
    which_run,
)
step_begin = together(click.argument("step"), which_run)
step_end = together(
    step_begin, flag("--failed", "Record it as failed, and keep its time out of the baseline.")
)
report = together(
    option("--step STEP", VALUE, "Count for this step too.  [default: the enclosing `lockctl step`]"),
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
    option("--reason", str, "Why. It is recorded with your name.", required=True),
    flag("--now", "Do not wait for a live holder to stop, or for its sessions to end."),
)
