"""A variable that was never filled in. As a GUID it makes two plans one, and as a once key every day."""

import re

from lockd.rules.errors import Invalid

_UNFILLED = re.compile(
    r"""(?ix)
      (?<![a-z0-9]) (\#|\$\$?|%%) [a-z_]          # ODI, a shell, Informatica, Control-M
    | [$@]\{ | \$\( | \{\{ | \{% | <[%?@] | `     # templates and commands
    | %(?![a-f]\d|[a-f]{2}%)[a-z_]\w+%            # cmd.exe, but not a URL's escapes
    | ^ (%[a-z][-_/:. T]?)+ $                     # a date's format
    | ^ (?!.[0-9a-f]{32}.$) ([:{] [a-z_][\w.]* }? | < [a-z_][\w.]{2,} >) $
    """
)
_NOTHING = ("none", "null", "nil", "undefined")


def refuse(what: str, typed: str) -> None:
    if typed.lower() in ("true", "false"):
        raise Invalid(
            f"the {what} {typed!r} looks like a switch. "
            "Give a text that differs from one piece of work to the next, such as a batch's id"
        )
    # Every pattern has some punctuation, and most GUIDs have none.
    if typed.lower() in _NOTHING or (not typed.isalnum() and _UNFILLED.search(typed)):
        raise Invalid(f"the {what} {typed!r} looks like a placeholder that was never filled in")
