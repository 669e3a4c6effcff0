"""All that an adapter says passes through here, so that none can leak a secret or fail with no cause."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from sqlalchemy import URL

from lockd.rules.errors import Invalid
from lockd.rules.state.database_sessions import Session, Survey
from lockd.rules.state.model import Run
from lockd.rules.text import notes
from lockd.rules.text.secrets import MASK, spellings
from lockd.settling.place import Place, Trouble
from lockd.store.database import DatabaseError

_SECRET_PARAMETER = re.compile(r"(?i)pass|pwd|secret|token|credentials|odbc_connect|key$")


class MaskedPlace(Place):
    def __init__(self, url: URL, adapter: Callable[[URL], Place]) -> None:
        self._secrets = _secrets_of(url)
        try:
            self._place = adapter(url)
        except (Invalid, DatabaseError) as error:
            raise Invalid(self._masked(str(error))) from None
        self.kind, self.pace, self.label = self._place.kind, self._place.pace, self._place.label
        self.ports, self.must_be_watched = self._place.ports, self._place.must_be_watched

    def check(self) -> list[str]:
        with self._as_trouble():
            return list(map(self._masked, self._place.check()))

    def survey(self, runs: Sequence[Run]) -> Survey:
        with self._as_trouble():
            return self._place.survey(runs)

    def end(self, session: Session) -> bool:
        with self._as_trouble():
            return self._place.end(session)

    @contextmanager
    def _as_trouble(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            cause = str(error) if isinstance(error, Trouble) else f"{type(error).__name__}: {error}"
            raise Trouble(notes.one_line(self._masked(cause))) from None

    def _masked(self, words: str) -> str:
        for secret in self._secrets:
            words = words.replace(secret, MASK)
        return words


def _secrets_of(url: URL) -> list[str]:
    """Return each as a driver might quote it, with the longest first since one may hold another."""
    given = [str(url.password or "")]
    for name, values in url.normalized_query.items():
        if _SECRET_PARAMETER.search(name):
            given += values
    every_way = {spelt for each in filter(None, given) for spelt in spellings(each)}
    return sorted(every_way, key=len, reverse=True)
