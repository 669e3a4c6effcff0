"""Replies that are bounded in bytes, and the tokens that ask for the rest."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import NamedTuple, TypeVar

from lockd.rules import bounds
from lockd.rules.errors import Invalid
from lockd.rules.state.model import Run

Item = TypeVar("Item", bound=Run | tuple[object, ...])

_LONGEST_TOKEN = 2000
# However small a record is, it takes time to read and to encode.
_LEAST_BYTES = 500
_TEXTS = (str, list, dict)
MOST_RECORDS = bounds.PAGE_BYTES // _LEAST_BYTES


class Room:
    """What is left of one page. The first record always fits, so that a reader makes progress."""

    def __init__(self, left: int = bounds.PAGE_BYTES) -> None:
        self.left = self._whole = left
        self.is_full = False

    def take(self, size: int) -> bool:
        is_first = self.left == self._whole
        if size > self.left and not is_first:
            self.is_full = True
        if not self.is_full:
            self.left -= size
        return not self.is_full

    def fitting(self, records: Iterable[Item]) -> Iterator[Item]:
        for record in records:
            if not self.take(size_of(record)):
                return
            yield record


def size_of(record: Run | tuple[object, ...]) -> int:
    if isinstance(record, Run):
        return record.size
    texts = [str(each) for each in record if isinstance(each, _TEXTS)]
    return max(_LEAST_BYTES, 100 + len("".join(texts).encode()))


class Bookmark(NamedTuple):
    """Where a page ended: in which of a reply's lists, and after what."""

    part: int = 0
    number: int = 0
    moment: datetime = datetime(1900, 1, 1, tzinfo=UTC)
    key: str = ""

    def __str__(self) -> str:
        return f"{self.part}_{self.number}_{self.moment:%Y%m%dT%H%M%S.%f}Z_{self.key.encode().hex()}"

    @classmethod
    def parse(cls, token: str | None) -> "Bookmark":
        if not token:
            return cls()
        try:
            part, number, moment, key = token[: _LONGEST_TOKEN * 2].split("_")
            return cls(
                _whole(part), _whole(number), _moment(moment), bytes.fromhex(key).decode().replace("\0", "")
            )
        except (ValueError, OverflowError):
            raise foreign_token() from None


def history_token(run: Run) -> str:
    assert run.started_at
    return f"{run.started_at.year:04}{run.started_at:%m%dT%H%M%S.%f}Z_{run.id}"


def parse_history_token(token: str) -> tuple[datetime, int]:
    started_at, _, run_id = token[:_LONGEST_TOKEN].partition("_")
    try:
        return _moment(started_at), _whole(run_id)
    except (ValueError, OverflowError):
        raise foreign_token() from None


def _whole(text: str) -> int:
    if not 0 <= (number := int(text)) < 2**62:
        raise ValueError
    return number


def _moment(text: str) -> datetime:
    return datetime.fromisoformat(text).astimezone(UTC)


def foreign_token() -> Invalid:
    return Invalid("the page token is not one that lockd gave. Start again from the first page")
