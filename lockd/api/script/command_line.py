"""The table of verbs, which both reads a command line and writes the help."""

import textwrap
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import click

from lockd.api.script import verbs
from lockd.api.script.exchange import Exchange, ScriptReply
from lockd.rules.errors import Invalid
from lockd_shared import exits, options
from lockd_shared.inherited import Given
from lockd_shared.option_types import VALUE
from lockd_shared.repeats import refuse_repeats


def _verb(
    summary: str, answer: Callable[..., Awaitable[ScriptReply]], *takes: Callable[[Any], Any]
) -> click.Command:
    # click stores the options on the function that it decorates, so each verb needs a function of its own.
    def callback(exchange: Exchange, given: Given) -> Awaitable[ScriptReply]:
        return answer(exchange, given)

    return click.command(help=summary, add_help_option=False)(options.together(*takes)(callback))


# These times stay text until the script's zone is known.
_succeeded_since = options.option("--succeeded-since TIME", VALUE, "", "since")
_since = options.option("--since TIME", VALUE, "")

VERBS = {
    "run": _verb("Run a command while holding NAME.", verbs.run, options.run, options.on_expiry),
    "acquire": _verb("Take or renew a plan's lease, and print its token.", verbs.acquire, options.acquire),
    "heartbeat": _verb("Tell lockd that a plan is alive.", verbs.heartbeat, options.own_run),
    "complete": _verb("End a plan's run as a success.", partial(verbs.relay, "Complete"), options.own_run),
    "fail": _verb("End a plan's run as a failure.", partial(verbs.relay, "Fail"), options.fail),
    "deliver": _verb("Tell lockd of the runs that ended here while it was unreachable.", verbs.deliver),
    "check": _verb(
        "Exit 0 if NAME is free, and 75 if not. With a --succeeded option, exit 0 or 1.",
        verbs.check,
        options.name,
        options.success,
        _succeeded_since,
        options.as_json,
    ),
    "wait": _verb(
        "Wait until every NAME is free or, with a --succeeded option, has succeeded.",
        verbs.wait,
        options.wait,
        _succeeded_since,
    ),
    "status": _verb(
        "Show what is running, waiting or paused.", verbs.status, options.name_or_prefix, options.as_json
    ),
    "overlaps": _verb(
        "Show which jobs that ran with --observe would have waited for each other.",
        verbs.overlaps,
        options.jobs_prefix,
        _since,
        options.as_json,
    ),
    "table": _verb("Print a name for a work table that no other job will get.", verbs.table, options.table),
    "step-begin": _verb("Record the start of a step.", verbs.step_begin, options.step_begin),
    "step-end": _verb("Record the end of a step.", verbs.step_end, options.step_end),
    "report": _verb("Add counts of rows to a run.", verbs.report, options.report),
    "force-release": _verb(
        "Free a stuck lease. First check that its work is dead.",
        partial(verbs.relay, "ForceRelease"),
        options.force_release,
    ),
}

# It keeps an option and its value on one line of the help.
_NO_BREAK_SPACE = "\N{NO-BREAK SPACE}"
_HELP_OPTIONS = ("-h", "--help")
_HELP = """Usage: lockctl.sh VERB ...

{verbs}

Inside `lockctl.sh run`, leave out --name and --guid to act on that run.
Write a duration as 90s, 5m, 1h30m, 7d or a number of seconds.

Set LOCKD_URL to lockd's address, or to several with commas. The default is http://127.0.0.1:7421.
If lockd has API keys, put yours in LOCKD_API_KEY, or name its file in LOCKD_API_KEY_FILE.

Example:
  lockctl.sh run dw/nightly --wait 30m -- ./load.sh

{exits}
"""


def read(arguments: Sequence[str]) -> Callable[[Exchange], Awaitable[ScriptReply]]:
    """Return the function that answers this command line. The script never sends the command of `run`."""
    if not arguments or arguments[0] in _HELP_OPTIONS:
        return _help
    name, *rest = arguments
    # The script sends the "--" of `run` only if a command follows. No option may take it for a value.
    lacks_command = name == "run" and rest[-1:] != ["--"]
    if name == "run" and not lacks_command:
        rest.pop()
    with _as_misuse():
        if not (verb := VERBS.get(name)):
            raise click.UsageError(f"there is no verb {name[:50]!r}")
        refuse_repeats(click.Context(verb), rest)
        try:
            given = verb.make_context(name, rest).params
        except click.NoSuchOption as unknown:
            if unknown.option_name in _HELP_OPTIONS:
                return _help
            raise
        if lacks_command:
            raise click.UsageError("Missing `-- COMMAND...` at the end. The command goes after `--`.")

    async def answer(exchange: Exchange) -> ScriptReply:
        assert verb.callback
        with _as_misuse():
            answered: ScriptReply = await verb.callback(exchange, given)
        return answered

    return answer


@contextmanager
def _as_misuse() -> Iterator[None]:
    try:
        yield
    except click.UsageError as error:
        raise Invalid(f"{error.format_message()}\nTry 'lockctl.sh --help'.") from None


async def _help(_exchange: Exchange) -> ScriptReply:
    return ScriptReply(stdout=_HELP.format(verbs="\n\n".join(map(_usage, VERBS)), exits=exits.HELP))


def _usage(name: str) -> str:
    line = " ".join([name, *map(_spelling, VERBS[name].params)])
    if name == "run":
        line += f" --{_NO_BREAK_SPACE}COMMAND..."
    wrapped = textwrap.fill(line, 100, initial_indent="  ", subsequent_indent=" " * 8, break_on_hyphens=False)
    return f"{wrapped.replace(_NO_BREAK_SPACE, ' ')}\n    {VERBS[name].help}"


def _spelling(taken: click.Parameter) -> str:
    if not isinstance(taken, click.Option):
        spelling = taken.human_readable_name
    elif taken.is_flag:
        spelling = "|".join([taken.opts[0], *taken.secondary_opts])
    else:
        choices = "|".join(getattr(taken.type, "choices", ()))
        spelling = f"{taken.opts[0]}{_NO_BREAK_SPACE}{taken.metavar or choices or taken.type.name.upper()}"
    if taken.required:
        return spelling
    return f"[{spelling}]..." if taken.multiple else f"[{spelling}]"
