"""Whole numbers as people type them, and as tools print them."""

import re

_MOST_CHARACTERS = 40
# Digits in groups, as in 1,200,000 or India's 12,00,000. 0,125 is a fraction, so a leading 0 is refused.
GROUPED = r"[1-9]\d{0,2}(?:[,_' \u00a0\u202f]\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3}"
# Zeros may follow a point, but not exactly three: in much of the world, 1.000 is a thousand.
_COUNT = rf"([+-]?)(\d+|{GROUPED})(?:\.(?:00?|0{{4,}}))?"


def parse_count(typed: str) -> int:
    """Return the number in `1200`, `1,200`, `1 200` or `1200.0`."""
    text = typed.strip()
    if len(text) > _MOST_CHARACTERS:
        raise ValueError(f"a number is longer than the limit of {_MOST_CHARACTERS} characters")
    if count := re.fullmatch(_COUNT, text):
        return int(count[1] + re.sub(r"\D", "", count[2]))
    if re.fullmatch(r"\d+(,\d+)+|\d{1,3}(\.\d{3})+", text):
        raise ValueError(
            f"{text!r} is ambiguous: it may be thousands, a fraction or a list. Give only digits"
        )
    raise ValueError(f"{text!r} is not a whole number, such as 1200 or 1,200")
