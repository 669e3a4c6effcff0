"""The name of a crontab's job. It depends on that line alone, so other lines can come and go."""

import hashlib
import re
from collections.abc import Iterator
from pathlib import PurePath

from lockctl.crontab.reading import CronEntry
from lockctl.crontab.shell_text import without_comment, without_output_redirections

_MOST_CHARACTERS = 50
_TOKEN = re.compile(r"""[0-9]*[<>]+&?\s*[^\s;&|]+|[;&|()]+|(?:"[^"]*"|'[^']*'|[^\s;&|()<>])+""")
_PREPARATION = re.compile(
    r"\.|\[\[?|cd|command|date|echo|export|for|mkdir|set|sleep|source|test|ulimit|umask"
)
_LEADS_TO_PROGRAM = re.compile(
    r"[!{]|if|then|do|exec|env|nice|ionice|nohup|setsid|time|timeout|flock|chronic|cronic|run-one|sudo"
    r"|(ba|da|k|z)?sh|(python|perl|php|ruby)[0-9.]*|node|java|Rscript|-.*|[0-9][0-9.]*[smhd]?|\w+=.*"
)
_SCRIPT = re.compile(r"@?[\w./${}~-]+\.(sh|py|pl|php|rb|js|jar|sql|ktr|kjb|R)")


def name_of(entry: CronEntry) -> str:
    """Return a few of the command's words, and a digest that tells it from others with the same words."""
    words = "-".join(_telling_words(entry.command))
    label = re.sub(r"\W+", "-", words).lower()[:_MOST_CHARACTERS].strip("-") or "job"
    command = without_comment(entry.command)
    # A command that only empties a file has nothing else to be known by.
    work = without_output_redirections(command) or command
    identity = f"{entry.user}\n{work}{entry.input}".encode(errors="surrogateescape")
    return f"{label}-{hashlib.sha256(identity).hexdigest()[:6]}"


def _telling_words(command: str) -> list[str]:
    """Most arguments are left out, since one may be a password."""
    programs = [words for step in _steps(command) if (words := _from_program(step))]
    if not programs:
        return []
    program, *arguments = next(
        (each for each in programs if not _PREPARATION.fullmatch(each[0])), programs[0]
    )
    subject = [word for word in arguments[:1] if re.fullmatch(r"[a-z_][a-z_-]*", word)]
    scripts = [PurePath(word).stem for word in arguments if _SCRIPT.fullmatch(word)]
    is_file = "/" in program or _SCRIPT.fullmatch(program)
    return [PurePath(program).stem if is_file else program, *subject, *scripts[:1]]


def _steps(command: str) -> Iterator[list[str]]:
    """Yield the words of each simple command, roughly: they only go into a name."""
    words: list[str] = []
    for token in _TOKEN.findall(command):
        if token[0] in ";&|()":
            yield words
            words = []
        elif token.startswith("#"):
            break
        elif token[0] in "'\"" and words and re.fullmatch("-l?c", words[-1]) and not _from_program(words):
            yield from _steps(token[1:-1])
        elif not re.match("[0-9]*[<>]", token):
            words.append(re.sub("['\"]", "", token))
    yield words


def _from_program(words: list[str]) -> list[str]:
    awaits_lock_file = False
    for place, word in enumerate(words):
        if _LEADS_TO_PROGRAM.fullmatch(word) or _LEADS_TO_PROGRAM.fullmatch(PurePath(word).name):
            awaits_lock_file |= PurePath(word).name == "flock"
        elif awaits_lock_file:
            awaits_lock_file = False
        elif words[place - 1] != "-u" or "sudo" not in words[:place]:
            return words[place:]
    return []
