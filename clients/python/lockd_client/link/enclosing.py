"""The leases that the current thread or task is inside."""

import os
from contextvars import Context, ContextVar
from typing import Protocol

from lockd_client.link.endpoints import Endpoint


class Enclosure(Protocol):
    @property
    def token(self) -> int: ...
    @property
    def is_open(self) -> bool: ...
    @property
    def endpoints(self) -> list[Endpoint]: ...


# lockd takes no more.
_MOST_TOKENS = 100
_entered: ContextVar[tuple[Enclosure, ...]] = ContextVar("lockd_leases", default=())


def enter(block: Enclosure) -> None:
    _entered.set((*blocks(), block))


def blocks() -> list[Enclosure]:
    return [block for block in _entered.get() if block.is_open]


def is_inside(block: Enclosure, context: Context) -> bool:
    return block in context.get(_entered, ())


def inherited_tokens() -> list[int]:
    """Return the tokens of the runs whose command this process is part of, outermost first."""
    words = f"{os.environ.get('LOCKD_OUTER_TOKENS', '')} {os.environ.get('LOCKD_TOKEN', '')}".split()
    return [int(word) for word in words if word.isdecimal() and len(word) <= 16]


def tokens(endpoints: object) -> list[int]:
    """Return the inherited tokens, and those of the open blocks on this lockd."""
    of_blocks = (block.token for block in blocks() if block.endpoints == endpoints)
    # An observed run that lockd has not recorded has the token 0.
    return list(filter(None, [*inherited_tokens(), *of_blocks]))[-_MOST_TOKENS:]
