"""What a lease and a step share as `with` blocks."""

import functools
import inspect
import sys
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from types import TracebackType
from typing import TYPE_CHECKING, Any, ParamSpec, Self, TypeVar

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")

_CAN_BE_SUSPENDED = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_CLOSING_SECONDS = 2.0


def is_generator_closing(error: BaseException | None) -> bool:
    """Return whether the block is being left because its generator is being closed.

    The garbage collector closes generators in any thread and under any lock. So the block must be ended from
    another thread, or it could deadlock.
    """
    return error is not None and any(isinstance(each, GeneratorExit) for each in (error, error.__context__))


def patience_with_generator(owner: threading.Thread, is_kept_alive: bool = False) -> float:
    """Return how long to wait for the thread that ends a closing generator's block.

    Only the thread that entered the block waits, since no other can be counting on its end.
    """
    if threading.current_thread() is not owner:
        return 0
    return threading.TIMEOUT_MAX if is_kept_alive else _CLOSING_SECONDS


class _Exit:
    """A block's `__exit__`, which ends the block even if `__exit__` itself is interrupted.

    A signal handler can raise at the very first instruction of `__exit__`, before any `try`. The lease would
    then be renewed for ever, and Python offers no way to prevent that.

    But a `with` statement fetches its `__exit__` before it enters, and drops it when it is over, however it
    ends. So each statement gets an object of its own, and a weak reference to that calls `_abandon` if the
    statement is over and the block was never left.
    """

    def __get__(self, block: "Block | None", _kind: type) -> Callable[..., None]:
        if block is None:
            return _exit
        bound = functools.partial(_exit, block)
        # Not in a generator: the collector drops its statement before closing it, which would be too early.
        if not (block._is_used or sys._getframe(1).f_code.co_flags & _CAN_BE_SUSPENDED):
            block._statement = weakref.ref(bound, lambda _: block._abandon())
        return bound


def _exit(block: "Block", _kind: object, error: BaseException | None, _traceback: object) -> None:
    block._leave(error)
    # The block was left properly, so cancel the weak reference. If its callback ran, an exception that a
    # signal handler raised there would be lost.
    block._statement = None


class Block(ABC):
    _is_used = False
    _statement: "weakref.ref[Any] | None" = None

    if TYPE_CHECKING:

        def __exit__(
            self,
            kind: type[BaseException] | None,
            error: BaseException | None,
            traceback: TracebackType | None,
        ) -> None: ...

    else:
        __exit__ = _Exit()

    def __enter__(self) -> Self:
        if self._is_used:
            raise RuntimeError(
                f"this {type(self).__name__} has been entered before. Ask for a new one each time"
            )
        self._is_used = True
        self._enter()
        return self

    def __call__(self, function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
        """As a decorator, it makes each call a block of its own."""
        checks = (inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction)
        if any(is_lazy(function) for is_lazy in checks):
            raise self._too_late(function)

        @functools.wraps(function)
        def guarded(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Returned:
            with self._another():
                returned = function(*arguments, **keywords)
                if inspect.iscoroutine(returned) or inspect.isgenerator(returned):
                    returned.close()
                    raise self._too_late(function)
                if inspect.isawaitable(returned) or inspect.isasyncgen(returned):
                    raise self._too_late(function)
                return returned

        return guarded

    def _too_late(self, function: object) -> TypeError:
        return TypeError(
            f"{getattr(function, '__name__', function)} does its work after it has returned, so a decorator "
            "would guard nothing. Put a `with` block inside it, or for an `async def` use `guard`"
        )

    @abstractmethod
    def _another(self) -> "Block": ...

    @abstractmethod
    def _enter(self) -> None: ...

    @abstractmethod
    def _leave(self, error: BaseException | None) -> None: ...

    def _abandon(self) -> None:  # noqa: B027
        """The `with` statement is over. Unless it has been left properly, end it, and without blocking."""
