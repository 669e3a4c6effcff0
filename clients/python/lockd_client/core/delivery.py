"""Telling lockd of the endings that earlier runs could not."""

import logging
from contextlib import suppress
from functools import partial

from lockd_client.core.effects import OnDisk, Routine
from lockd_client.core.retries import Link, field_names
from lockd_client.errors import InvalidInput, NotPermitted

log = logging.getLogger("lockd_client")


def deliver(link: Link) -> Routine[list[str]]:
    """Send the endings that this user's runs on this host could not, and return lockd's word on each."""
    link.require_usable()
    messages = []
    for key, method, fields in (yield OnDisk(link.outbox.waiting)):
        # An ending may belong to a run that another API key started. It then stays in the outbox.
        with suppress(NotPermitted):
            try:
                # The file may have been written by another version, with fields that this one does not have.
                known = {
                    name: value
                    for name, value in (fields | {"explain": True}).items()
                    if name in field_names(method)
                }
                reply = (yield from link.call(method, known)).message
            except InvalidInput as error:
                log.warning("cannot deliver the ending in %s: %s", key, error)
                continue
            if reply.verdict == "unknown":
                yield OnDisk(partial(link.outbox.set_aside, key))
            else:
                yield OnDisk(partial(link.outbox.discard, key))
                messages.append(reply.message)
    return messages
