"""Working on one page of a long reply while lockd makes the next."""

import threading
from collections.abc import Iterator
from concurrent.futures import Future
from typing import TypeVar

Page = TypeVar("Page")


def one_ahead(pages: Iterator[Page]) -> Iterator[Page]:
    """Yield the same pages, and raise the same error, with the next one always being fetched."""
    coming = _fetch_next(pages)
    while (page := coming.result()) is not None:
        coming = _fetch_next(pages)
        yield page


def _fetch_next(pages: Iterator[Page]) -> Future[Page | None]:
    coming: Future[Page | None] = Future()

    def fetch() -> None:
        try:
            coming.set_result(next(pages, None))
        except BaseException as error:
            coming.set_exception(error)

    # Not an executor's thread, for which Ctrl-C would wait as long as lockd was silent.
    threading.Thread(target=fetch, daemon=True).start()
    return coming
