"""What lockd needs of each kind of place in which a run's work can go on."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sqlalchemy import URL

from lockd.rules.state.database_sessions import Session, Survey
from lockd.rules.state.model import Run

# A token is a time in microseconds. A host named lockd-0 must not make a run's query seem another run's.
RUN_NAME = r"lockd-[0-9]{16}"
_RUN_NAME = re.compile(rf"(?<![\w-]){RUN_NAME}(?!\w)")
# Only at either end, so that a query which searches for a run's name is not taken for the run's.
_COMMENTS = re.compile(r"\A\s*(?:/\*.*?\*/\s*)+|/\*[^*]{0,200}\*/[\s;]*\Z", re.DOTALL)
_LONGEST_COMMENTS = 10_000


class Trouble(Exception):
    """The place gave no answer, or only part of one. That is never taken for an all clear."""


class QuestionPace(NamedTuple):
    # From one question to the next, at first and at most.
    shortest_seconds: float
    longest_seconds: float
    # How long a query that has been sent can be missing from the listing.
    lag_seconds: float = 0

    def after(self, delay_seconds: float) -> float:
        """Return the delay that follows this one."""
        return min(max(2 * delay_seconds, self.shortest_seconds), self.longest_seconds)


class Place(ABC):
    """A warehouse or a probe: somewhere that lockd can ask whether a run's work is still going on."""

    # As in its URL, and as a supervisor names the client of such a warehouse.
    kind: str
    pace: QuestionPace
    # Where it is, for people. It has no secret.
    label: str
    # The ports of a SQL database, by which a supervisor recognises a connection to it.
    ports: frozenset[int] = frozenset()
    # It does not record when a session began, so lockd has to see each one appear.
    must_be_watched = False

    @abstractmethod
    def __init__(self, url: URL) -> None:
        """This makes no connection. It raises Invalid for a URL that cannot work."""

    @abstractmethod
    def check(self) -> list[str]:
        """Connect, and return the grants without which it can only wait. Raise Trouble if it cannot see."""

    @abstractmethod
    def survey(self, runs: Sequence[Run]) -> Survey:
        """List all that may be these runs'. Raise Trouble if the listing may have left anything out."""

    @abstractmethod
    def end(self, session: Session) -> bool:
        """Ask for it to be stopped, and return whether it was still there. Only a later survey is proof."""


def query(query_id: str, login: str, age_seconds: float, tags: Iterable[str], text: str = "") -> Session:
    """Describe a running query as a session, for a warehouse that has no sessions."""
    ends = text[:_LONGEST_COMMENTS], text[-_LONGEST_COMMENTS:]
    comments = [comment for end in ends for comment in _COMMENTS.findall(end)]
    names = frozenset(name for tag in (*tags, *comments) for name in _RUN_NAME.findall(tag))
    return Session(query_id, "", login, names, frozenset(), None, True, age_seconds, age_seconds)


def queries(listed: Iterable[Session]) -> Survey:
    return Survey(list(listed), frozenset(), frozenset())
