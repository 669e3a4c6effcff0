"""How names match."""

import unicodedata


def fold(name: str) -> str:
    """Return the key by which a name matches whatever its letter case or Unicode normal form."""
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", name).casefold())
