"""Progress bars, for a person at a terminal."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import click

_STDERR = 2


@contextmanager
def progress_bar(label: str, expected: int) -> Iterator[Callable[[int], object]]:
    """Yield a function to call with each further amount that is done. A log or a pipe gets nothing."""
    if not (expected and os.isatty(_STDERR)):
        yield lambda _amount: None
        return
    bar = click.progressbar(length=expected, label=label, file=click.get_text_stream("stderr"))

    def advance(amount: int) -> None:
        # A closed terminal must not stop the work.
        with suppress(OSError):
            bar.update(amount)

    try:
        advance(0)
        yield advance
        # The amount was an estimate.
        advance(max(0, expected - bar.pos))
    finally:
        with suppress(OSError):
            bar.render_finish()
