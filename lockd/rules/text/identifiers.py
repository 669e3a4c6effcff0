"""Names, GUIDs and other words by which things are found. They are checked and folded, never mended."""

import unicodedata
from collections.abc import Collection

from lockd.rules import bounds
from lockd.rules.errors import Invalid
from lockd.rules.text.notes import CONTROL
from lockd_shared.names import fold

# PostgreSQL cannot index much more than two keys of this size together.
_KEY_BYTES = 4 * bounds.NAME_CHARACTERS
# Room for white space around a name, and for its accents to be decomposed.
_LONGEST_TYPED = 8 * bounds.NAME_CHARACTERS


def identifier(what: str, typed: str) -> tuple[str, str]:
    """Return a name or GUID as it is shown, and the key by which it matches."""
    if len(typed) > _LONGEST_TYPED:
        raise _too_long(what)
    # A file saved on Windows can bring a byte-order mark as well as a CR.
    shown = typed.strip().removeprefix("\ufeff").strip()
    if shown.isascii() and shown.isprintable() and 0 < len(shown) <= bounds.NAME_CHARACTERS:
        return shown, shown.lower()
    if not shown:
        raise Invalid(f"the {what} is empty")
    key = fold(shown)
    if len(unicodedata.normalize("NFC", shown)) > bounds.NAME_CHARACTERS or len(key.encode()) > _KEY_BYTES:
        raise _too_long(what)
    if control := CONTROL.search(shown):
        raise Invalid(f"the {what} contains the control character {control.group()!r}")
    return shown, key


def optional_identifier(what: str, typed: str | None) -> tuple[str, str] | tuple[None, None]:
    return (None, None) if typed is None else identifier(what, typed)


def choice(what: str, typed: str, allowed: Collection[str]) -> str:
    if (word := typed.strip()[:100].lower()) not in allowed:
        raise Invalid(f"the {what} must be one of {', '.join(allowed)}")
    return word


def request_id(typed: str) -> str:
    return identifier("request_id", typed)[0]


def _too_long(what: str) -> Invalid:
    return Invalid(f"the {what} is longer than the limit of {bounds.NAME_CHARACTERS} characters")
