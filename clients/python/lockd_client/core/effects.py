"""What a routine may ask of its driver.

A routine is a generator. It yields an effect, and is sent the result. Whatever interrupts the driver,
such as Ctrl-C or a task's cancellation, is thrown into the routine.
"""

from collections.abc import Callable, Generator, Iterable
from typing import Any, NamedTuple, TypeVar

Value = TypeVar("Value")


class Send(NamedTuple):
    """One try at one of the addresses. It gives the proto's Result, whose code may say that time ran out."""

    address: int
    method: str
    request: bytes
    timeout_seconds: float


class Sleep(NamedTuple):
    """It may end early."""

    seconds: float


class OnDisk(NamedTuple):
    """Work on files, which must stay off an event loop. It gives what `work` returns."""

    work: Callable[[], Any]


class Detach(NamedTuple):
    """Carry this out in the background, where nothing waits for it or can cancel it."""

    routine: "Routine[None]"


class Emit(NamedTuple):
    """The next items, from a routine that stands for an iterator."""

    items: Iterable[Any]


Effect = Send | Sleep | OnDisk | Detach | Emit
Routine = Generator[Effect, Any, Value]
