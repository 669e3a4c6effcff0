"""How names match."""

import unicodedata

_OTHER_DIALECT_NAMES = {
    "postgres": "postgresql",
    "pg": "postgresql",
    "sqlserver": "mssql",
    "sqlite3": "sqlite",
}


def fold(name: str) -> str:
    """Return the key by which a name matches whatever its letter case or Unicode normal form."""
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", name).casefold())


def escaped(name: str) -> str:
    """Return a name as it is given to write or read, where a bare comma is refused."""
    return name.replace(",", "\\,")


def app_name(token: int) -> str:
    """Return the application name by which lockd knows a run's sessions in a warehouse."""
    return f"lockd-{token}"


def dialect_name(typed: str) -> str:
    """Return lockd's name for a dialect that goes by several."""
    word = typed.strip()[:100].lower()
    return _OTHER_DIALECT_NAMES.get(word.replace(" ", ""), word)
