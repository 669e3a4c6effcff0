"""Rewriting a crontab's lines, so that each job runs as before but is observed."""

import itertools
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePath

from lockctl.crontab.naming import name_of
from lockctl.crontab.reading import CronEntry
from lockctl.crontab.shell_text import without_comment

# Debian's cron ignores a whole crontab that has a longer command.
_MOST_COMMAND_BYTES = 998
_BOURNE_SHELLS = ("sh", "ash", "bash", "dash", "ksh", "ksh93", "mksh", "zsh")
_CALLS_LOCKCTL = re.compile(r"""(?<![\w.-])(?:lockctl(?:\.sh)?|LOCKCTL\}?)["']?\s+[a-z]""")
_NAME = r"""('[^']+'|[^\s'"$`]+)"""
_OBSERVED = re.compile(rf"LOCKD_RUN_NAME={_NAME} .* --from-env --observe\b| run {_NAME} --observe ")
# These do not change which work a command does.
_NOT_ABOUT_THE_WORK = re.compile(r"MAIL\w+|CONTENT_\w+|RANDOM_DELAY|PATH|SHELL|LOCKD_\w+")


class Conversion:
    """`lockctl` is the words that start it, and `connection` the variables by which it finds lockd."""

    def __init__(self, prefix: str, lockctl: Sequence[str], connection: Mapping[str, str]) -> None:
        self._prefix, self._lockctl, self._connection = prefix, lockctl, connection
        self.jobs: dict[str, list[CronEntry]] = {}
        self.wrapped: list[CronEntry] = []
        self.notes: list[str] = []

    def convert(self, lines: Sequence[str], entries: Iterable[CronEntry]) -> list[str]:
        converted = list(lines)
        for entry in entries:
            if _calls_lockctl(entry) and (observed := _OBSERVED.search(without_comment(entry.command))):
                if (name := (observed[1] or observed[2]).strip("'")).startswith(self._prefix):
                    self.jobs.setdefault(name, []).append(entry)
                continue
            name = self._name(entry)
            command = self._wrap(entry, name)
            if obstacle := _obstacle(entry, command):
                self.notes.append(f"line {entry.number} is left as it is: {obstacle}")
                continue
            converted[entry.number - 1] = entry.head + command
            self.jobs.setdefault(name, []).append(entry)
            self.wrapped.append(entry)
        return converted

    def _name(self, entry: CronEntry) -> str:
        """Lines with the same command are one job, unless a variable has changed between them."""
        first = self._prefix + name_of(entry)
        names = itertools.chain([first], (f"{first}-{number}" for number in itertools.count(2)))
        return next(name for name in names if all(_agree(entry, other) for other in self.jobs.get(name, ())))

    def _wrap(self, entry: CronEntry, name: str) -> str:
        """Return the command that runs this line's job as an observed run.

        Many jobs search `ps` for a copy of themselves, and must not find lockctl instead. So the name and the
        command go in variables, not in arguments. `exec` takes cron's shell out of that list too, and out of
        the way of the job's signals.
        """
        # The variables go on the line itself. Set for the whole crontab, they would also send its guarded
        # jobs to this lockd.
        variables = self._lacking(entry) | {"LOCKD_RUN_NAME": name}
        settings = " ".join(f"{variable}={shlex.quote(value)}" for variable, value in variables.items())
        run = shlex.join(["exec", *self._lockctl, "run", "--from-env", "--observe"])
        # The quoting adds no backslash and no %, so cron undoes the command's own escapes just as before.
        quoted = entry.command.replace("'", "'\"'\"'")
        return f"{_escaped(settings)} LOCKD_RUN_COMMAND='{quoted}' {_escaped(run)}{entry.input}"

    def _lacking(self, entry: CronEntry) -> dict[str, str]:
        address = self._connection.get("LOCKD_ADDR")
        if entry.variables.get("LOCKD_ADDR", address) != address:
            # Our key and certificates are for another lockd.
            return {}
        return {name: value for name, value in self._connection.items() if name not in entry.variables}


def _escaped(text: str) -> str:
    return text.replace("%", r"\%")


def _calls_lockctl(entry: CronEntry) -> bool:
    return bool(_CALLS_LOCKCTL.search(without_comment(entry.command)))


def _shell(entry: CronEntry) -> str:
    return entry.variables.get("SHELL") or "/bin/sh"


def _agree(one: CronEntry, other: CronEntry) -> bool:
    shared = (name for name in one.variables if name in other.variables)
    return one.variables.get("CRON_TZ") == other.variables.get("CRON_TZ") and all(
        one.variables[name] == other.variables[name] or _NOT_ABOUT_THE_WORK.fullmatch(name) for name in shared
    )


def _obstacle(entry: CronEntry, wrapped: str) -> str | None:
    if _calls_lockctl(entry):
        return "it already uses lockctl"
    if PurePath(_shell(entry)).name not in _BOURNE_SHELLS:
        return f"its SHELL, {_shell(entry)}, may not read quotes as sh does. Wrap it by hand"
    if entry.variables.get("PYTHONHOME"):
        return "its PYTHONHOME would stop lockctl from starting. Set that in the command instead"
    if len(wrapped.encode(errors="surrogateescape")) > _MOST_COMMAND_BYTES:
        return f"it would pass cron's limit of {_MOST_COMMAND_BYTES} bytes. Move the command into a script"
    return None
