"""The cursors of the event log's readers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lockd.rules.access import WholeServiceRequest
from lockd.rules.admin_command import AdminCommand
from lockd.rules.errors import Invalid
from lockd.rules.state.ledger import Ledger
from lockd.rules.state.records import Feed, Memory
from lockd.rules.state.transaction import Command, Needs, Transaction
from lockd.rules.text.wording import Done


@dataclass(kw_only=True)
class TendFeed(Command[Feed]):
    """A replica claims a feed, or as its owner saves its progress. The reply shows who owns it."""

    key: str
    replica: str
    cursor: int = 0
    memory: Memory | None = None
    trouble: str | None = None
    # A new feed reads the whole log, not just what happens from now on.
    from_start: bool = False
    # Feeds that are no longer configured, whose unread events a new feed takes over.
    replaces: Sequence[str] = ()
    # Another new feed has yet to take them over too.
    keeps_replaced: bool = False
    # No other replica waits for signs of life.
    is_alone: bool = False
    # Take the feed from an owner that is still at this beat.
    silent_at_beat: int | None = None
    leaving: bool = False

    def declare(self, needs: Needs, ledger: Ledger) -> None:
        for key in (self.key, *self.replaces):
            needs.want(Feed, key)

    def apply(self, tx: Transaction) -> Feed:
        feed = tx.get(Feed, self.key)
        if feed is None:
            replaced = [old for key in self.replaces if (old := tx.get(Feed, key))]
            fresh = Feed(self.key, tx.counters.last_event, None, 0)
            last = min(replaced, key=lambda old: old.cursor, default=fresh)
            feed = Feed(self.key, 0 if self.from_start else last.cursor, None, 0, last.memory)
            if not self.keeps_replaced:
                for old in replaced:
                    tx.delete(old)
        if feed.owner in (None, self.replica) or feed.beat == self.silent_at_beat:
            cursor = min(max(feed.cursor, self.cursor), tx.counters.last_event)
            memory = self.memory if self.cursor > feed.cursor else feed.memory
            owner = None if self.leaving else self.replica
            beat = feed.beat if self.is_alone else feed.beat + 1
            feed = Feed(self.key, cursor, owner, beat, memory, self.trouble)
            if feed != tx.get(Feed, self.key):
                tx.save(feed)
        return feed


@dataclass(kw_only=True)
class ForgetFeed(WholeServiceRequest, AdminCommand[Done]):
    def declare(self, needs: Needs, ledger: Ledger) -> None:
        super().declare(needs, ledger)
        needs.want(Feed, self.name_key)

    def apply(self, tx: Transaction) -> Done:
        feed = tx.get(Feed, self.name_key)
        if feed is None and not tx.earlier(self.retry_ticket):
            raise Invalid(f"there is no feed {self.name}. `lockctl feeds` lists those that there are")
        if tx.is_first_try(self.retry_ticket) and feed:
            tx.delete(feed)
            tx.note("feed_forgotten", f"Feed {feed.key} forgotten by {self.admin}")
        return Done(f"forgot the feed {self.name}")


class FeedLag(NamedTuple):
    name: str
    cursor: int
    unread: int
    trouble: str | None


class Feeds(NamedTuple):
    feeds: list[FeedLag]
