"""Reading a crontab as Debian's cron and cronie do."""

import json
import pwd
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from lockd_client.errors import InvalidInput

_VARIABLE = re.compile(r"""[ \t]*(["']?)([^\s="']+)\1[ \t]*=[ \t]*(["']?)(.*?)\3[ \t]*""")
# cronie takes a "-" before the schedule, to log nothing.
_SCHEDULE = re.compile(
    r"[ \t]*-?(@[a-z]+|[0-9*~][!-~]*[ \t]+[0-9*~][!-~]*(?:[ \t]+[\w*,/~?#-]+){3})[ \t]+(?=\S)"
)
# Then come the user if there is one, cronie's own options, the command, and its input from the first bare %.
_COMMAND = r"(?:-[nqs][ \t]+)*(?P<command>(?:\\.?|[^\\%])*)(?P<input>.*)"
_OF_USER = re.compile(f"(?P<user>){_COMMAND}")
_OF_SYSTEM = re.compile(rf"(?P<user>[\w.@-]+\$?)[ \t]+(?=\S){_COMMAND}")
_SHELL_WORDS = {
    ".",
    "cd",
    "command",
    "eval",
    "exec",
    "export",
    "for",
    "if",
    "set",
    "source",
    "umask",
    "while",
}


@dataclass(frozen=True)
class CronEntry:
    """A line that starts a job. It is `head`, `command` and `input` in a row, with their escapes as typed."""

    number: int
    head: str
    command: str
    input: str
    schedule: str
    user: str
    variables: Mapping[str, str]


def lines_of(content: bytes) -> list[str]:
    """Bytes that are not UTF-8 are kept as they are, since they may be part of a file's name."""
    try:
        text = content.decode(json.detect_encoding(content), errors="surrogateescape")
    except UnicodeDecodeError:
        raise InvalidInput("the crontab is not text. Save it as UTF-8") from None
    # A CR in the middle of a line can be meant, as an argument of `tr -d`.
    lines = [line.rstrip("\r") for line in text.split("\n" if "\n" in text else "\r")]
    return lines if lines[-1] else lines[:-1]


def entries(lines: Sequence[str], is_system: bool) -> Iterator[CronEntry]:
    variables: dict[str, str] = {}
    for number, line in enumerate(lines, 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        if variable := _VARIABLE.fullmatch(line):
            variables = variables | {variable[2]: variable[4]}
            continue
        if "%" not in line and not line.rstrip(" \t").endswith("\\"):
            # After a backslash, or in a command's input, a space at the end means something.
            line = line.rstrip(" \t")
        if not (schedule := _SCHEDULE.match(line)):
            raise InvalidInput(
                f"line {number} is not a comment, a NAME=VALUE, or a schedule of five fields and a command"
            )
        if not (rest := (_OF_SYSTEM if is_system else _OF_USER).fullmatch(line, schedule.end())):
            raise InvalidInput(f"line {number} needs a user and then a command, as this is a system crontab")
        head = line[: rest.start("command")]
        yield CronEntry(number, head, rest["command"], rest["input"], schedule[1], rest["user"], variables)


def has_users(path: Path, lines: Sequence[str]) -> bool:
    """Say whether this is a system crontab. A wrong guess would break every job, so doubt is an error."""
    path = path.absolute()
    if path == Path("/etc/crontab") or (path.parent.name == "cron.d" and path.is_file()):
        return True
    answers = {_starts_with_user(entry) for entry in entries(lines, is_system=False)}
    if not answers:
        return False
    # The lines that are clear must agree.
    clear = [answer for answer in answers if answer is not None]
    if len(clear) == 1:
        return clear[0]
    raise InvalidInput(
        "cannot tell whether the word after each schedule is a user or a program. "
        "Give --system if it is a user, as in /etc/cron.d, and --no-system if not"
    )


def _starts_with_user(entry: CronEntry) -> bool | None:
    """Return None if the first word names both an account and a program, or neither."""
    parts = _OF_SYSTEM.fullmatch(entry.command + entry.input)
    if not parts or parts["user"] in _SHELL_WORDS:
        return False
    word = parts["user"]
    is_program = bool(shutil.which(word, path=entry.variables.get("PATH")) or shutil.which(word))
    is_account = _is_account(word)
    return None if is_account == is_program else is_account


def _is_account(word: str) -> bool:
    try:
        return bool(pwd.getpwnam(word))
    except KeyError:
        return False
