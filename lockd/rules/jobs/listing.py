"""Asking for the jobs that have settings, a page at a time."""

from dataclasses import dataclass
from typing import NamedTuple

from lockd.rules import bounds
from lockd.rules.access import Request
from lockd.rules.history import pages
from lockd.rules.state.model import Job
from lockd.rules.text import identifiers


class Jobs(NamedTuple):
    jobs: list[Job]
    next_page_token: str | None


class JobsAsText(NamedTuple):
    text: str
    next_page_token: str | None


@dataclass(kw_only=True)
class ListJobs(Request):
    prefix: str = ""
    page_token: str = ""

    def __post_init__(self) -> None:
        self.prefix_key = identifiers.identifier("prefix", self.prefix)[1] if self.prefix else ""
        if len(self.page_token) > 8 * bounds.NAME_CHARACTERS or "\0" in self.page_token:
            raise pages.foreign_token()
