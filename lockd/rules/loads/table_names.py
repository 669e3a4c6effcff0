"""Work-table names that are legal, unquoted, in each warehouse."""

import re

from anyascii import anyascii

from lockd.rules.errors import Invalid
from lockd_shared.dialects import NamingRules

_BASE_36 = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"


def checked_prefix(typed: str) -> str:
    # No digits: what follows a prefix then starts with a digit, and a tag never does.
    prefix = typed.strip().removesuffix("_") + "_"
    if not re.fullmatch(r"[A-Za-z][A-Za-z$_]*", prefix) or prefix.lower().startswith("sqlite_"):
        raise Invalid("a prefix must start with a letter, and hold only letters, $ and _")
    return prefix


def candidates(
    dialect: NamingRules,
    limit: int,
    prefix: str,
    session: str | None,
    target: str,
    fresh: int,
    may_have_forgotten: bool,
) -> list[str]:
    """Return names to try in turn. `fresh` is a number that no other request gets.

    The first choices have a plain number before the target. They are left out once the database has lost
    commits, since lockd may then have forgotten giving such a name to somebody else.
    """
    prefix = prefix if dialect.allows_dollar else prefix.replace("$", "")
    limit = min(limit, dialect.limit)
    # The underscore after the number keeps session 123 of 10ORDERS from session 1231 of 0ORDERS.
    shapes = [(f"{prefix}0{fresh}", "")]
    if not may_have_forgotten:
        shapes.insert(0, (f"{prefix}{fresh}", ""))
    if session and re.fullmatch(r"[0-9]+", session):
        shapes.insert(0, (prefix + session, f"_{fresh}"))
        if not may_have_forgotten:
            shapes.insert(0, (prefix + session, ""))
    readable = _readable(target)
    names = [
        dialect.cased(head + f"_{readable}"[: limit - len(head + tail)].rstrip("_") + tail)
        for head, tail in shapes
        if len(head + tail) <= limit
    ]
    if not names:
        raise Invalid(f"{limit} characters leave no room for a unique name after the prefix {prefix}")
    return names


def tag(dialect: NamingRules, number: int) -> str:
    """Return T, a digit and five letters or digits, which is enough for 600 million tags."""
    if number >= 10 * 36**5:
        raise Invalid("every tag has been used")
    return dialect.cased("T" + "".join(_BASE_36[number // 36**power % 36] for power in reversed(range(6))))


def _readable(target: str) -> str:
    table = re.findall(r'"[^"]*"|\[[^]]*]|[^.]+', target)[-1:]
    return "_".join(re.findall(r"[A-Za-z0-9]+", anyascii("".join(table))))
