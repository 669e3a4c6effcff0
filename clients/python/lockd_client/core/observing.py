"""The calls of an observed run, which lockd may record but must never fail or hold up."""

import hashlib
import logging
import math
import re
from base64 import b32encode
from contextlib import suppress
from functools import partial
from typing import Any

from lockd_client.core.delivery import deliver
from lockd_client.core.effects import Detach, OnDisk, Routine
from lockd_client.core.inputs import as_text, key_text
from lockd_client.core.request import Request, Terms
from lockd_client.core.retries import Fields, Link, Reply
from lockd_client.errors import Busy, LeaseLost, LockdError, Unavailable
from lockd_proto.lockd_pb2 import AllocateTableResponse
from lockd_shared import wire
from lockd_shared.dialects import DIALECTS, PREFIXES
from lockd_shared.names import dialect_name

log = logging.getLogger("lockd_client")

# The token of a run that lockd has not recorded. Nothing is sent for it, and its start has given the warning.
UNRECORDED = 0
# After lockd fails to answer, it is not asked for this long. Otherwise an outage would make a job of a
# thousand steps wait a thousand times.
_REST_SECONDS = 30
_TAG_LENGTH, _UNIQUE_LENGTH = 7, 12
_SAME_TABLE = ("name", "guid", "session", "kind", "target", "tag", "dialect", "max_length", "prefix")


class ObservingLink(Link):
    """Where lockd is away or refuses, this warns once and makes up an answer that lets the work go on."""

    is_observing = True

    def __init__(self, link: Link) -> None:
        super().__init__(link.addresses, link.caller.observing_seconds(), link.caller, link.outbox)
        self._link = link
        self._has_warned = False
        self._rests_until = -math.inf

    def start(self, name: str, guid: str | None, terms: Terms, **more: Any) -> Routine[Reply]:
        """Return the grant of an observed run, whose token may be UNRECORDED."""
        request = None
        try:
            request = Request.new(self._link, name, guid, {**terms, "observe": True, "wait": 0}, **more)
            grant = yield from self._briefly("Acquire", request.fields)
            if grant.message.answer != "granted":
                raise Busy(grant.message.message)
        except (LockdError, OSError) as trouble:
            self.warn(f"{as_text(name)} runs without a record: {trouble}")
            if request and isinstance(trouble, Unavailable) and more.get("supervised"):
                # lockd may yet commit it, and would then report a failure for its silence.
                yield Detach(request.withdraw_patiently())
            guid = self.caller.new_id() if guid is None else key_text(guid)
            return self._made_up("Acquire", {"name": name, "guid": guid})
        if not self.outbox.was_empty_just_now():
            yield Detach(self._deliver_earlier_endings())
        return grant

    def call(self, method: str, fields: Fields, **_patience: Any) -> Routine[Reply]:
        fields = fields() if callable(fields) else fields
        if method == "AllocateTable" and fields.get("session"):
            return self._table_of_session(fields)
        return self._answer(method, fields)

    def _table_of_session(self, fields: dict[str, Any]) -> Routine[Reply]:
        """A session must find its table again, whether lockd has come or gone meanwhile."""
        subject = [fields.get(field) or None for field in _SAME_TABLE]
        if table := (yield OnDisk(partial(self.caller.read_note, subject))):
            return Reply(AllocateTableResponse(table=table), self.now())
        reply = yield from self._answer("AllocateTable", fields)
        yield OnDisk(partial(self.caller.write_note, subject, reply.message.table))
        return reply

    def _answer(self, method: str, fields: dict[str, Any]) -> Routine[Reply]:
        if fields.get("token") != UNRECORDED and self.now() >= self._rests_until:
            try:
                return _without_verdicts((yield from self._briefly(method, fields)))
            except (LockdError, OSError) as trouble:
                self._go_on(fields.get("name"), trouble)
        return self._made_up(method, fields)

    def _go_on(self, name: object, trouble: Exception) -> None:
        if isinstance(trouble, Unavailable):
            self._rests_until = self.now() + _REST_SECONDS
        self.warn(f"{name} goes on, but its record is incomplete: {trouble}")

    def warn(self, warning: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            log.warning("the observed job %s", " ".join(warning.splitlines()))

    def _briefly(self, method: str, fields: dict[str, Any]) -> Routine[Reply]:
        # A replica that hangs must leave time for the next.
        try_seconds = self.retry_seconds / (len(self.addresses) or 1)
        # The second round is for a connection that broke unnoticed. A lockd that is down costs no wait.
        return self._link.call(
            method, fields, retry_seconds=self.retry_seconds, try_seconds=try_seconds, most_rounds=2
        )

    def _deliver_earlier_endings(self) -> Routine[None]:
        with suppress(LockdError):
            yield from deliver(self._link)

    def _made_up(self, method: str, fields: dict[str, Any]) -> Reply:
        message: Any = wire.RESPONSES[method]()
        if method == "AllocateTable":
            message.table = _table_name(fields)
        else:
            run = message.run
            run.name, run.guid = as_text(fields.get("name")), as_text(fields.get("guid"))
            run.token, run.observed, run.state = UNRECORDED, True, "running"
            run.requested_at.GetCurrentTime()
        return Reply(message, self.now())


class PresumingLink(ObservingLink):
    """For a run that may be observed, going only by LOCKD_OBSERVE.

    It asks lockd. If the run turns out to be guarded, this acts as an ordinary link from then on.
    """

    def __init__(self, link: Link, name: str, guid: str) -> None:
        super().__init__(link)
        self._question = {"name": name, "guid": guid, "latest": True}
        self._is_certain = False

    def find_out(self) -> Routine[None]:
        if self._is_certain or self.now() < self._rests_until:
            return
        try:
            run = (yield from self._briefly("FindRun", self._question)).message.run
        except LeaseLost:
            return
        except (LockdError, OSError) as trouble:
            self._go_on(self._question["name"], trouble)
            return
        if not run.observed:
            self.is_observing, self.retry_seconds = False, self._link.retry_seconds
        self._is_certain = True

    def call(self, method: str, fields: Fields, **patience: Any) -> Routine[Reply]:
        yield from self.find_out()
        if self.is_observing:
            return (yield from super().call(method, fields))
        return (yield from self._link.call(method, fields, **patience))


def is_observing(link: Link) -> Routine[bool]:
    """For a caller that must know before its first call."""
    if isinstance(link, PresumingLink):
        yield from link.find_out()
    return link.is_observing


def link_for(link: Link, name: str, guid: str) -> Link:
    """Return the link for calls under a run that something else has started."""
    is_observed = link.caller.is_observed(name, key_text(guid))
    if is_observed is None and link.caller.wants_observing(None):
        return PresumingLink(link, name, key_text(guid))
    return ObservingLink(link) if is_observed else link


def _without_verdicts(reply: Reply) -> Reply:
    """Remove the fields that would stop the work. The run's record in lockd still has them."""
    known = reply.message.DESCRIPTOR.fields_by_name
    for verdict in {"too_many_errors", "stop_reason"}.intersection(known):
        reply.message.ClearField(verdict)
    if "run" in known:
        reply.message.run.ClearField("stop_reason")
    return reply


def _table_name(request: dict[str, Any]) -> str:
    """Make up a name without lockd. It cannot clash with lockd's, which have a digit where this has an X."""
    about = _SAME_TABLE if request.get("session") else ("request_id",)
    digest = hashlib.sha256(ascii([request.get(field) for field in about]).encode()).digest()
    unique = "X" + b32encode(digest).decode()
    dialect = DIALECTS.get(dialect_name(request.get("dialect") or ""), DIALECTS["oracle"])
    if request.get("tag"):
        return dialect.cased(unique[:_TAG_LENGTH])
    prefix = request.get("prefix") or PREFIXES.get(str(request.get("kind")).lower(), PREFIXES["integration"])
    prefix = (
        prefix.strip().removesuffix("_") if dialect.allows_dollar else prefix.strip("_ ").replace("$", "")
    )
    target = re.findall(r"[A-Za-z0-9]+", (request.get("target") or "").rpartition(".")[2])
    limit = min(request.get("max_length") or dialect.limit, dialect.limit)
    # The prefix gives way before the part that makes the name unique.
    parts = [prefix[: max(0, limit - _UNIQUE_LENGTH - 1)], unique[:_UNIQUE_LENGTH], *target]
    return dialect.cased("_".join(filter(None, parts))[:limit].rstrip("_"))
