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
from lockd_shared.option_types import VALUE
from lockd_shared.repeats import refuse_repeats


def _verb(answer: Callable[..., Awaitable[ScriptReply]], *takes: Callable[[Any], Any]) -> click.Command:
    # click wants a plain function to hang the options on.
    taking = options.together(*takes)(lambda exchange, given: answer(exchange, given))
    return click.command(add_help_option=False)(taking)


# It stays text until the script's zone is known.
_since = options.option("--succeeded-since TIME", VALUE, "", "since")

VERBS = {
    "run": _verb(verbs.run, options.run, options.on_expiry),
    "acquire": _verb(verbs.acquire, options.acquire),
    "heartbeat": _verb(verbs.heartbeat, options.own_run),
    "complete": _verb(partial(verbs.relay, "Complete"), options.own_run),
    "fail": _verb(partial(verbs.relay, "Fail"), options.fail),
    "deliver": _verb(verbs.deliver),
    "check": _verb(verbs.check, options.name, options.success, _since, options.as_json),
    "wait": _verb(verbs.wait, options.wait, _since),
    "status": _verb(verbs.status, options.name_or_prefix, options.as_json),
    "overlaps": _verb(
        verbs.overlaps, options.jobs_prefix, options.option("--since TIME", VALUE, ""), options.as_json
    ),
    "table": _verb(verbs.table, options.table),
    "step-begin": _verb(verbs.step_begin, options.step_begin),
    "step-end": _verb(verbs.step_end, options.step_end),
    "report": _verb(verbs.report, options.report),
    "force-release": _verb(partial(verbs.relay, "ForceRelease"), options.force_release),
}

_HELP_OPTIONS = ("-h", "--help")
_HELP = """Usage: lockctl.sh VERB ...

{verbs}

`acquire` prints the token, and `table` the name. A verb with --name defaults to the enclosing run.
A duration is such as 90s, 5m, 1h30m, 7d or a number of seconds.

lockd is found at LOCKD_URL (default http://127.0.0.1:7421), or several with commas.
If it has API keys, put yours in LOCKD_API_KEY, or name its file in LOCKD_API_KEY_FILE.

Example:
  lockctl.sh run dw/nightly --wait 30m -- ./load.sh

{exits}
"""


def read(arguments: Sequence[str]) -> Callable[[Exchange], Awaitable[ScriptReply]]:
    """Return what answers this command line. The script never sends the command of `run`."""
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
    return ScriptReply(stdout=_HELP.format(verbs="\n".join(map(_usage, VERBS)), exits=exits.HELP))


def _usage(name: str) -> str:
    line = " ".join([name, *map(_spelling, VERBS[name].params)])
    if name == "run":
        line += " --~COMMAND..."
    wrapped = textwrap.fill(line, 100, initial_indent="  ", subsequent_indent=" " * 6, break_on_hyphens=False)
    return wrapped.replace("~", " ")


def _spelling(taken: click.Parameter) -> str:
    spelling = (
        "|".join([taken.opts[0], *taken.secondary_opts])
        if isinstance(taken, click.Option)
        else taken.human_readable_name
    )
    if isinstance(taken, click.Option) and not taken.is_flag:
        choices = "|".join(getattr(taken.type, "choices", ()))
        # A tie keeps an option on one line with its value.
        spelling += f"~{taken.metavar or choices or taken.type.name.upper()}"
    if taken.required:
        return spelling
    return f"[{spelling}]..." if taken.multiple else f"[{spelling}]"
