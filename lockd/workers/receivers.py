"""The receivers that `--alert` gives: which alerts each one gets, and which cursor is its own."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from lockd.rules.errors import Invalid
from lockd.workers.runner import feed_key

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")


class Receiver(NamedTuple):
    name: str | None
    url: str
    # Other --alert URLs have the same receiver's name.
    has_company: bool = False

    @property
    def scheme(self) -> str:
        return self.url.partition("://")[0].lower()

    @property
    def key(self) -> str:
        """Each URL has a cursor, so that one which is down neither delays another nor repeats to it."""
        if self.name is None:
            return f"alert-{self._fingerprint}"
        named = f"alert-to:{self._folded}"
        return f"{named}:{self._fingerprint}" if self.has_company else named

    def predecessors(self, gone: Collection[str]) -> list[str]:
        """Of the cursors that are no longer configured, return those that are likeliest to have been its."""
        named = f"alert-to:{self._folded}"
        likeliest_first = (
            (f"{named}:{self._fingerprint}:", f"{named}:{self.scheme}-", f"{named}:") if self.name else ()
        )
        unnamed = f"alert-{self._fingerprint}:" if self.name else f"alert-{self.scheme}-"
        for start in (*likeliest_first, unnamed):
            if found := [key for key in gone if f"{key}:".startswith(start)]:
                return found
        return []

    def gets(self, notify: Collection[str], everyone: Iterable["Receiver"]) -> bool:
        """Return whether an alert about a job with this `notify` is for it."""
        wanted = {"", *map(str.lower, notify)}
        return self._folded in wanted or not any(other._folded in wanted for other in everyone)

    @property
    def _folded(self) -> str:
        return (self.name or "").lower()

    @property
    def _fingerprint(self) -> str:
        return feed_key(self.scheme, self.url)


def parse(typed: Sequence[str]) -> list[Receiver]:
    pairs = dict.fromkeys((name, each) for name, url in map(_name_and_url, typed) for each in _singly(url))
    names = [name for name, _ in pairs]
    spellings = set(filter(None, names))
    if len(spellings) > len({name.lower() for name in spellings}):
        raise Invalid("two --alert receivers have names that differ only in case")
    return [Receiver(name, url, names.count(name) > 1) for name, url in pairs]


def _name_and_url(typed: str) -> tuple[str | None, str]:
    before, separator, _ = typed.partition("://")
    if not separator:
        raise Invalid("an --alert URL has no ://. Give one such as jsons://alerts.example.com/lockd")
    if "=" not in before:
        return None, typed.strip()
    name, _, url = typed.partition("=")
    if not _NAME.fullmatch(name := name.strip()):
        raise Invalid(
            "in --alert RECEIVER=URL, a receiver's name has 1 to 64 letters, digits, dots, dashes and "
            "underscores, and starts with a letter or digit"
        )
    return name, url.strip()


def _singly(url: str) -> list[str]:
    """Split `to=a,b`. In one feed, a bad address would repeat each alert to the good ones for ever."""
    if not (listed := re.search(r"(?<=[?&]to=)[^&]+", url)):
        return [url]
    return [
        url[: listed.start()] + each + url[listed.end() :]
        for each in re.split("(?i),|%2C", listed[0])
        if each
    ]
