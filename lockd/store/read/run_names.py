"""The distinct names of the runs."""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import CTE, ColumnElement, ScalarSelect, literal, select

from lockd.rules.access import Access
from lockd.store.read.reader import LAST_CHARACTER
from lockd.store.schema import runs


def under_each_prefix(access: Access, most: int | None = None) -> Iterator[CTE]:
    """Step from each name to the next in the index, which costs the same however often each has run.

    The names are in the column `key`, and a NULL follows the last of them.
    """
    for prefix in access.prefixes or ("",):
        first = _first(prefix, runs.c.name_key >= prefix)
        names = select(first.label("key"), literal(1).label("place")).cte("names", recursive=True)
        following = select(_first(prefix, runs.c.name_key > names.c.key), names.c.place + 1)
        following = following.where(names.c.key.is_not(None))
        yield names.union_all(following if most is None else following.where(names.c.place < most))


def _first(prefix: str, condition: ColumnElement[bool]) -> ScalarSelect[Any]:
    within = select(runs.c.name_key).where(condition, runs.c.name_key <= prefix + LAST_CHARACTER)
    return within.order_by(runs.c.name_key).limit(1).correlate_except(runs).scalar_subquery()
