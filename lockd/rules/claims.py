"""The names that a request asks for."""

from collections.abc import Sequence

from lockd.rules import limits, text
from lockd.rules.errors import Invalid
from lockd.rules.model import ONCE_SEPARATOR, Claim


def requested(name: str, writes: Sequence[str], reads: Sequence[str], once: str | None) -> tuple[Claim, ...]:
    """Return one claim for each name, the run's own first. Writing a name includes reading it."""
    if not (writes or reads) and once is None:
        return (Claim(*text.identifier("name", name)),)
    if len(writes) + len(reads) > limits.OTHER_NAMES:
        raise Invalid(
            f"{len(writes) + len(reads):,} other names are more than the limit of {limits.OTHER_NAMES:,}"
        )
    claims: dict[str, Claim] = {}
    for what, typed_names, shared in (
        ("name", [name], False),
        ("name to write", writes, False),
        ("name to read", reads, True),
    ):
        for typed in typed_names:
            shown, key = text.identifier(what, typed)
            claims.setdefault(key, Claim(shown, key, shared))
    # A claim on the period keeps two runs of it apart even when the name's limit is above one.
    return (*claims.values(), *([] if once is None else [once_claim(name, once)]))


def once_claim(name: str, once: str) -> Claim:
    name, name_key = text.identifier("name", name)
    once, once_key = text.identifier("once key", once)
    return Claim(f"{name} for {once}", name_key + ONCE_SEPARATOR + once_key)
