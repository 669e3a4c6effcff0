"""Alerts to one receiver, through apprise."""

import re
from collections.abc import Collection, Sequence
from datetime import timedelta
from functools import partial

import apprise
from apprise.attachment.memory import AttachMemory

from lockd.rules.jobs import streaks
from lockd.rules.state.model import Event
from lockd.rules.state.records import Memory
from lockd.store.database import Database
from lockd.store.read import logs, reader
from lockd.workers import alert_text
from lockd.workers.channel import Channel, Delivery
from lockd.workers.receivers import Receiver
from lockd.workers.runner import Consumer, FeedDown

# A chat service would turn <!channel>, @here or [text](link) in a job's name into a ping or a link.
_CHAT_MARKUP = re.compile(r"<(?=[!@#]|\w+:)|(?<![^\W_])@(?=\w)|](?=\()")
_ZERO_WIDTH_SPACE = "\u200b"
_MAIL_SERVICES = ("ses", "sendgrid", "mailgun", "smtp2go", "sparkpost", "o365", "azure", "resend", "brevo")
_TRIES_IN_FULL = 5


class Alerts(Consumer):
    def __init__(
        self,
        database: Database,
        receiver: Receiver,
        everyone: Sequence[Receiver],
        also: Collection[str],
        dashboard: str,
    ) -> None:
        self._database, self._receiver, self._everyone = database, receiver, everyone
        self.key, self._channel = receiver.key, Channel(receiver.scheme, receiver.url)
        self._takes_file_with_text = not self._channel.is_chat or receiver.scheme in _MAIL_SERVICES
        self._kinds = alert_text.ALWAYS.union(*(alert_text.OPTIONAL[each] for each in also))
        self._dashboard = dashboard
        self._failures = 0

    def predecessors(self, gone: Collection[str]) -> list[str]:
        return self._receiver.predecessors(gone)

    def advance(self, events: Sequence[Event], memory: Memory) -> tuple[int, Memory]:
        for done, event in enumerate(events, 1):
            memory, notice = streaks.judge(memory, event, event.kind in self._kinds and self._is_ours(event))
            if notice.is_worth_sending:
                self._send(event, notice)
                return done, memory
        return len(events), memory

    def _is_ours(self, event: Event) -> bool:
        return _concerns_every_job(event) or self._receiver.gets(event.notify, self._everyone)

    def _send(self, event: Event, notice: streaks.Notice) -> None:
        run, job, error_log = None, None, ""
        with self._database.reading() as connection:
            if event.run_id and (found := reader.runs_by_id(connection, [event.run_id])):
                run = found[0]
                if event.kind in ("rejected", "failed"):
                    error_log = logs.error_log(connection, run, event.step_key)
            if not _concerns_every_job(event):
                job = reader.job(connection, event.name, event.name_keys[0])
            waiter = run if event.kind in alert_text.OPTIONAL["refused"] else None
            if job and event.kind in ("missed", "at_risk"):
                allowed = timedelta(seconds=job.within_seconds or job.expect_every_seconds or 0)
                waiter = reader.last_to_wait(connection, job.name_key, event.at - allowed, event.at)
        alert = alert_text.compose(event, notice, run, job, self._dashboard, waiter)
        title, body = self._inert(alert.title), self._inert(alert.body)
        tone = apprise.NotifyType.SUCCESS if alert.is_good_news else apprise.NotifyType.FAILURE
        send = partial(self._channel.send, notify_type=tone)
        name = f"run-{event.run_id}-errors.txt"
        file = (
            AttachMemory(content=error_log.encode(), name=name, mimetype="text/plain") if error_log else None
        )
        delivery = Delivery(False)
        if file and self._takes_file_with_text:
            delivery = send(title=title, body=body, attach=file)
        if not delivery.has_arrived:
            delivery = send(title=title, body=body)
            # Such a service posts the two apart, and a refusal of the file says nothing of the text.
            if delivery.has_arrived and file and not self._takes_file_with_text and self._channel.takes_files:
                send(body="", attach=file)
        if delivery.has_arrived:
            self.shortfall = delivery.trouble and f"the last alert did not reach everyone: {delivery.trouble}"
        elif self._failures >= _TRIES_IN_FULL and self._send_pointer(event):
            self.shortfall = f"the last alert was refused in full: {delivery.trouble}"
        else:
            self._failures += 1
            raise FeedDown(f"the alert was not delivered: {delivery.trouble}")
        self._failures = 0

    def _send_pointer(self, event: Event) -> bool:
        """A receiver that is up, but refuses one text, must not hold back all later alerts."""
        pointer = f"An alert was refused in full. To see it: lockctl watch --after {event.number - 1}"
        tone = apprise.NotifyType.FAILURE
        return self._channel.send(title=f"lockd: {event.kind}", body=pointer, notify_type=tone).has_arrived

    def _inert(self, text: str) -> str:
        return _CHAT_MARKUP.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", text) if self._channel.is_chat else text


def _concerns_every_job(event: Event) -> bool:
    return event.prefix or not event.name_keys
