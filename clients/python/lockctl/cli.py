"""The list of verbs, and the one place where errors become messages and exit codes."""

import logging
import os
import signal
import sys
from importlib import import_module
from typing import Any

import click

from lockctl.output import say
from lockd_client import errors
from lockd_shared import VERSION, exits, repeats

# The verbs that each file in verbs/ defines. Only the file of the verb that is run is imported.
_VERBS = {
    "run": "run",
    "dbt": "dbt",
    "plans": "acquire heartbeat complete fail deliver",
    "keep": "keep",
    "queries": "check wait status watch",
    "history": "history show archive",
    "overlaps": "overlaps",
    "admin": "force-release pause resume feeds",
    "jobs": "job",
    "crontab": "crontab",
    "once": "once",
    "tables": "table tables",
    "step": "step",
    "work": "step-begin step-end report",
}
_FILE_OF = {verb: file for file, verbs in _VERBS.items() for verb in verbs.split()}
_EXIT_OF_ERROR = {
    errors.InvalidInput: exits.USAGE,
    errors.TooManyErrors: exits.REJECTED,
    errors.Unavailable: exits.UNREACHABLE,
    errors.AlreadyDone: exits.ALREADY_DONE,
    errors.Busy: exits.BUSY,
    errors.NotPermitted: exits.NOT_PERMITTED,
    errors.LeaseLost: exits.LOST,
}


class _Verbs(repeats.Verbs):
    def list_commands(self, context: click.Context) -> list[str]:
        return sorted(_FILE_OF)

    def get_command(self, context: click.Context, verb: str) -> click.Command | None:
        file = _FILE_OF.get(verb)
        command = getattr(import_module(f"lockctl.verbs.{file}"), verb.replace("-", "_")) if file else None
        if command and "_LOCKCTL_COMPLETE" in os.environ:
            import_module("lockctl.completion").offer_names(command)
        return command

    def invoke(self, context: click.Context) -> Any:
        logging.basicConfig(format="lockctl: warning: %(message)s")
        try:
            return super().invoke(context)
        except errors.LockdError as error:
            say(str(error))
            _say_notes(error)
            sys.exit(next(code for kind, code in _EXIT_OF_ERROR.items() if isinstance(error, kind)))
        except KeyboardInterrupt as interruption:
            _say_notes(interruption)
            sys.exit(128 + signal.SIGINT)


def _say_notes(error: BaseException) -> None:
    for note in getattr(error, "__notes__", ()):
        say(note)


@click.group(
    cls=_Verbs,
    epilog=f"\b\n{exits.HELP}",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(VERSION)
def lockctl() -> None:
    """Guard jobs with leases from lockd, which is found at LOCKD_ADDR (default 127.0.0.1:7420).

    If lockd has API keys, put yours in LOCKD_API_KEY, or name its file in LOCKD_API_KEY_FILE.

    Most jobs need only `run`. `lockctl COMMAND --help` explains a command, and docs/concepts.md explains
    words such as lease, plan and stale.

    \b
    Example:
      lockctl run dw/nightly -- ./load.sh
    """
