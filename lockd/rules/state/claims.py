"""The names that a request asks for."""

from collections.abc import Sequence

from lockd.rules import bounds
from lockd.rules.errors import Invalid
from lockd.rules.state.model import ONCE_SEPARATOR, Claim
from lockd.rules.text import identifiers


def unescaped(typed_names: Sequence[str]) -> list[str]:
    """Return the names to write or read. As one name, `table/a,table/b` would leave both tables unlocked."""
    for typed in typed_names:
        if "," in typed.replace("\\,", ""):
            raise Invalid(
                f"{typed[:100]!r} has a comma: repeat the option for each name, or give a list of names. "
                "A comma that is part of a name is written \\,"
            )
    return [typed.replace("\\,", ",") for typed in typed_names]


def requested(name: str, writes: Sequence[str], reads: Sequence[str], once: str | None) -> tuple[Claim, ...]:
    """Return one claim for each name, the run's own first. Writing a name includes reading it."""
    if not (writes or reads) and once is None:
        return (Claim(*identifiers.identifier("name", name)),)
    if len(writes) + len(reads) > bounds.OTHER_NAMES:
        raise Invalid(
            f"{len(writes) + len(reads):,} other names are more than the limit of {bounds.OTHER_NAMES:,}"
        )
    claims: dict[str, Claim] = {}
    for what, typed_names, shared in (
        ("name", [name], False),
        ("name to write", writes, False),
        ("name to read", reads, True),
    ):
        for typed in typed_names:
            shown, key = identifiers.identifier(what, typed)
            claims.setdefault(key, Claim(shown, key, shared))
    _, *others = claims.values()
    if (characters := sum(len(claim.name) for claim in others)) > bounds.OTHER_NAMES_CHARACTERS:
        raise Invalid(
            f"the other names have {characters:,} characters in all, "
            f"more than the limit of {bounds.OTHER_NAMES_CHARACTERS:,}"
        )
    # A claim on the period keeps two runs of it apart even when the name's limit is above one.
    once_claims = [] if once is None else [once_claim(name, once)]
    return (*claims.values(), *once_claims)


def once_claim(name: str, once: str) -> Claim:
    name, name_key = identifiers.identifier("name", name)
    once, once_key = identifiers.identifier("once key", once)
    return Claim(f"{name} for {once}", name_key + ONCE_SEPARATOR + once_key)
