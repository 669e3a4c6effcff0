"""Reads lockd's live runs all through a campaign, for those who act on them."""

import threading
from contextlib import contextmanager, suppress

from chaos.background import in_background
from lockd_client import Unavailable

_LOOK_EVERY_SECONDS = 0.2


@contextmanager
def looking_on(client, *readers):
    """Pass each reader the list of live runs, several times a second."""
    is_over = threading.Event()

    def keep_looking():
        while not is_over.wait(_LOOK_EVERY_SECONDS):
            with suppress(Unavailable):
                runs = client.status().runs
                for read in readers:
                    read(runs)

    with in_background([keep_looking], is_over):
        yield
