"""Alerts to one receiver, through apprise."""

import hashlib
import re
from collections.abc import Collection, Sequence

import apprise
from apprise.attachment.memory import AttachMemory

from lockd.engine.committer import wall_time
from lockd.feeds import alert_text
from lockd.feeds.runner import FeedDown, Sink
from lockd.rules.errors import Invalid
from lockd.rules.model import Event
from lockd.store import details
from lockd.store.database import Database

# A chat service would turn <!channel>, @here or [text](link) in a job's name into a ping or a link.
_CHAT_MARKUP = re.compile(r"<(?=[!@#]|\w+:)|(?<!\w)@(?=\w)|](?=\()")
_ZERO_WIDTH_SPACE = "\u200b"
_PLAIN_SERVICES = re.compile(r"(mailto|json|xml|form)s?")
_TRIES_WITH_ATTACHMENT = 5


class Alerts(Sink):
    def __init__(self, database: Database, url: str, also: Collection[str]) -> None:
        self._database = database
        url = url.strip()
        scheme = url.partition("://")[0].lower() if "://" in url else ""
        # The URL holds a secret, so only its digest is ever stored or shown.
        self.key = f"alert-{scheme}-{hashlib.sha256(url.encode()).hexdigest()[:8]}"
        self._apprise = apprise.Apprise(
            asset=apprise.AppriseAsset(async_mode=False, app_id="lockd", app_desc="lockd")
        )
        if not self._apprise.add(url):
            raise Invalid(f"the --alert URL that starts with {scheme}:// is not one that apprise can use")
        self._is_chat = not _PLAIN_SERVICES.fullmatch(scheme)
        self._kinds = alert_text.ALWAYS.union(*(alert_text.OPTIONAL[each] for each in also))
        self._failures = 0

    def deliver(self, events: Sequence[Event]) -> int:
        for done, event in enumerate(events, 1):
            if event.kind in self._kinds:
                self._send(event)
                return done
        return len(events)

    def _send(self, event: Event) -> None:
        detail = None
        if event.run_id:
            with self._database.reading() as connection:
                detail = next(iter(details.run_details(connection, [event.run_id], wall_time())), None)
        title, body = map(self._inert, alert_text.compose(event, detail and detail.run))
        attachment = None
        # A receiver that is up but refuses files must not hold back this alert and all after it.
        with_file = self._failures % (_TRIES_WITH_ATTACHMENT + 1) < _TRIES_WITH_ATTACHMENT
        if detail and detail.error_log and event.kind in ("rejected", "failed") and with_file:
            name = f"run-{event.run_id}-errors.txt"
            attachment = AttachMemory(content=detail.error_log.encode(), name=name, mimetype="text/plain")
        tone = apprise.NotifyType.SUCCESS if event.kind == "complete" else apprise.NotifyType.FAILURE
        if not self._apprise.notify(
            title=title, body=body, notify_type=tone, body_format=apprise.NotifyFormat.TEXT, attach=attachment
        ):
            self._failures += 1
            raise FeedDown("the receiver did not take the alert")
        self._failures = 0

    def _inert(self, text: str) -> str:
        return _CHAT_MARKUP.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", text) if self._is_chat else text
