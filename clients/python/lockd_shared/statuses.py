"""The statuses by which runs are looked for, in lockd's history or in an archive."""

from collections.abc import Iterable

_LETTERS = {"RUNNING": "R", "COMPLETE": "C", "FAILED": "F", "ABORTED": "A"}


def parse_statuses(typed: Iterable[str]) -> list[str]:
    """Return the letters. Each of `typed` is a letter or its word, or several with commas."""
    words = {word.strip().upper() for each in typed for word in each.split(",", 100)}
    letters = {_LETTERS.get(word, word) for word in words}
    if not letters <= set(_LETTERS.values()):
        raise ValueError("a status must be R, C, F or A")
    return sorted(letters)
