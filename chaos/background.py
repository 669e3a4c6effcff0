"""Loops that run beside a campaign, each on a thread of its own."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager


@contextmanager
def in_background(loops, is_over):
    """When the block ends, set the event that stops the loops, wait for them, and raise what any raised."""
    with ThreadPoolExecutor(len(loops)) as pool:
        running = [pool.submit(loop) for loop in loops]
        try:
            yield
        finally:
            is_over.set()
            for each in running:
                each.result()
