"""The pattern of --log-match. It may have only what Python, grep -E and Java all read in the same way."""

import re

_LONGEST = 1000
_CLASSES = {
    "[:alnum:]": "0-9A-Za-z",
    "[:alpha:]": "A-Za-z",
    "[:blank:]": r" \t",
    "[:digit:]": "0-9",
    "[:lower:]": "a-z",
    "[:space:]": r"\s",
    "[:upper:]": "A-Z",
}
_ANY_CASE = "(?i)"
# One of: a set in brackets, an escape, a repeat, the start of a group, or any other character.
# LinePattern.groovy has the same.
_TOKEN = r"""(?x)
    (?P<set> \[ \^?+ \]?+
        (?: \[:(?:alnum|alpha|blank|digit|lower|space|upper):\] | (?!\[[:.=]) [\t\ -\[^-~] )*+ \] )
    | \\ (?! [<>'`] ) [bdDsStwW\ -/:-@\[-`{-~]
    | (?: \*\?? | [+?] | \{\d{1,3}(?:,\d{0,3})?\} ) (?! [*+?{] )
    | \( (?: \?: | (?!\?) )
    | [^\\\[{(*+?\r\n]"""
_ADVICE = {
    "[": "Close the brackets, and put only ASCII and no backslash between them",
    "{": r"A plain brace is written \{",
}


def parse_line_pattern(typed: str) -> re.Pattern[bytes]:
    """The result matches bytes and not characters, as lockctl.sh's grep does: a log may have any bytes."""
    # A script saved on Windows ends its last argument with a CR.
    text = typed.removesuffix("\r")
    flags = re.IGNORECASE if text.startswith(_ANY_CASE) else re.NOFLAG
    text = text.removeprefix(_ANY_CASE)
    if not 0 < len(text) <= _LONGEST:
        raise ValueError(f"a pattern must have from 1 to {_LONGEST} characters")
    tokens, at = [], 0
    while at < len(text):
        if not (token := re.compile(_TOKEN).match(text, at)):
            advice = _ADVICE.get(text[at], r"Use the syntax of grep -E, with \d, \s, \w and \b")
            raise ValueError(f"the pattern cannot be used from {text[at : at + 20]!r} on. {advice}")
        tokens.append(_spelt_for_python(token[0]) if token["set"] else token[0])
        at = token.end()
    try:
        return re.compile("".join(tokens).encode(errors="surrogateescape"), flags)
    except (re.error, RecursionError, UnicodeError) as error:
        raise ValueError(f"the pattern is not a regular expression: {error}") from None


def _spelt_for_python(bracketed: str) -> str:
    inside = re.sub(
        r"\[:\w+:\]|[\[\]&|~]", lambda sign: _CLASSES.get(sign[0], "\\" + sign[0]), bracketed[1:-1]
    )
    return f"[{inside}]"
