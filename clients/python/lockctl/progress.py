"""Progress bars, for a person at a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import click


@contextmanager
def progress_bar(label: str, expected: int) -> Iterator[Callable[[int], object]]:
    """Yield a function to call with each further amount that is done. A log or a pipe gets nothing."""
    if not (expected and sys.stderr and sys.stderr.isatty()):
        yield lambda _amount: None
        return
    bar = click.progressbar(length=expected, label=label, file=sys.stderr)

    def advance(amount: int) -> None:
        # A closed terminal must not stop the work.
        with suppress(OSError):
            bar.update(amount)

    try:
        with suppress(OSError):
            bar.render_progress()
        yield advance
        # The amount was an estimate.
        advance(max(0, expected - bar.pos))
    finally:
        with suppress(OSError):
            bar.render_finish()
