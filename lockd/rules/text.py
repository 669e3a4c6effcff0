"""Users' text on its way in: names are checked and folded, notes and parameters made safe to store."""

import re
import unicodedata
from collections.abc import Collection, Mapping

from lockd.rules import limits
from lockd.rules.errors import Invalid
from lockd_client.names import fold as fold

MASK = "***"
CUT_MARK = "...[cut]"

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")
# PostgreSQL cannot index much more than two keys of this size together.
_KEY_BYTES = 4 * limits.NAME_CHARACTERS

_SECRET_ANYWHERE = re.compile(r"passw(or)?d|passphrase|pwd|secret|credential|(api|access|private)_?key")
_SECRET_WORD = re.compile(r"(^|_)(pass|pw|auth|authorization|[a-z]{0,12}token|(pg|db)pass)\d*($|_)")
# A bare KEY is a secret, but a warehouse is full of DATE_KEY and PARTITION_KEY.
_SECRET_KEY = re.compile(r"(^|(^|_)(account|app|aws|encryption|license|master|sas|sign(ing)?|ssh)_)key$")
# What precedes the password in scheme://user:password@host, and in Oracle's user/password@host.
_LOGIN = re.compile(r"://[^:/]*:|(?:^|[:=])[A-Za-z][\w$#]*/(?=[^,;|]{1,128}$)")
# password=... in a query string, a connection string or JSON.
_ASSIGNED_SECRET = re.compile(
    r"""(?i)((?:passw(?:or)?d|pwd|secret|token|api[_-]?key|\bsig)(?:\s?=|["']\s?:)\s*)"""
    r"""("[^"]*"?|'[^']*'?|\{[^}]*\}?|[^\s;&]+)"""
)
# The ways that tools echo a password into a log. A value ends with its column, or the row would be lost.
_LOGGED_SECRET = re.compile(
    r"""(?i)((?:passw(?:or)?d|pwd|secret|token|api[_-]?key)["']? ?[=:] ?|--password |identified by """
    r"""|\bbearer |userid=\w+/)("[^"\n]*"?|'[^'\n]*'?|[^\s;&,|]+)"""
)


def identifier(what: str, typed: str) -> tuple[str, str]:
    """Return a name or GUID as it is shown, and the key by which it matches."""
    # A file saved on Windows can bring a byte-order mark as well as a CR.
    shown = typed.strip().removeprefix("\ufeff").strip()
    if shown.isascii() and shown.isprintable() and 0 < len(shown) <= limits.NAME_CHARACTERS:
        return shown, shown.lower()
    if not shown:
        raise Invalid(f"the {what} is empty")
    key = fold(shown)
    if len(unicodedata.normalize("NFC", shown)) > limits.NAME_CHARACTERS or len(key.encode()) > _KEY_BYTES:
        raise Invalid(f"the {what} is longer than the limit of {limits.NAME_CHARACTERS} characters")
    if control := _CONTROL.search(shown):
        raise Invalid(f"the {what} contains the control character {control.group()!r}")
    return shown, key


def optional_identifier(what: str, typed: str | None) -> tuple[str, str] | tuple[None, None]:
    return (None, None) if typed is None else identifier(what, typed)


def choice(what: str, typed: str, allowed: Collection[str]) -> str:
    if (word := typed.strip().lower()) not in allowed:
        raise Invalid(f"the {what} must be one of {', '.join(allowed)}")
    return word


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def one_line(text: str) -> str:
    return _CONTROL.sub(" ", text)


def request_id(typed: str) -> str:
    return identifier("request_id", typed)[0]


def note(typed: str, most: int = limits.NOTE_CHARACTERS) -> str:
    """Return free text as one line, with passwords masked, cut and marked if it is too long."""
    if len(typed) <= most and typed.isalnum():
        return typed
    # Masking looks well past the cut, which could otherwise part a password from the @ that betrays it.
    text = _masked(one_line(typed.strip()[: 2 * most]))
    if len(text) > most or len(typed.strip()) > 2 * most:
        return text[: most - len(CUT_MARK)] + CUT_MARK
    return text


def log_excerpt(typed: str) -> str:
    # Tabs part a rejected row's columns. Other control characters could take over a terminal.
    rows = (line.split("\t") for line in typed[: 2 * limits.ERROR_LOG_BYTES].splitlines())
    kept = "".join("\t".join(_mask_logins(one_line(column)) for column in row) + "\n" for row in rows)
    return _LOGGED_SECRET.sub(rf"\g<1>{MASK}", kept)


def reason(typed: str) -> str:
    if not (text := note(typed)):
        raise Invalid("the reason is empty")
    return text


def params(typed: Mapping[str, str]) -> dict[str, str]:
    if len(typed) > limits.PARAMS:
        raise Invalid(f"{len(typed)} parameters are more than the limit of {limits.PARAMS}")
    stored = {
        note(name, limits.NAME_CHARACTERS): (
            MASK if _suggests_secret(name) else note(value, limits.PARAM_VALUE_CHARACTERS)
        )
        for name, value in typed.items()
    }
    if "" in stored:
        raise Invalid("a parameter's name is empty")
    return dict(sorted(stored.items()))


def _masked(text: str) -> str:
    text = _mask_logins(text)
    return _ASSIGNED_SECRET.sub(rf"\g<1>{MASK}", text) if "=" in text or ":" in text else text


def _mask_logins(text: str) -> str:
    return " ".join(map(_mask_login, text.split(" "))) if "@" in text else text


def _mask_login(word: str) -> str:
    # Real passwords hold an unescaped @ or /, so everything up to the last @ goes.
    before, _, host = word.rpartition("@")
    login = _LOGIN.search(before)
    return f"{before[: login.end()]}{MASK}@{host}" if login else word


def _suggests_secret(name: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|\W+", "_", name.strip()[: limits.NOTE_CHARACTERS]).lower()
    return any(pattern.search(words) for pattern in (_SECRET_ANYWHERE, _SECRET_WORD, _SECRET_KEY))
