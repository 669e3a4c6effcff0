"""What the adapters of the cloud warehouses have in common."""

import logging
from collections.abc import Iterable
from email.utils import parsedate_to_datetime

from sqlalchemy import URL

from lockd.rules.errors import Invalid
from lockd.rules.state.database_sessions import Session
from lockd.settling.place import Trouble, query

TIMEOUT_SECONDS = 20
# The worker asks again, so a library need only ride out a brief refusal.
RETRY_SECONDS = 5
MOST_PAGES = 100


def silence(logger_name: str) -> None:
    """A library may log its requests and settings, secrets included. Its errors reach lockd as exceptions."""
    logger = logging.getLogger(logger_name)
    logger.addHandler(logging.NullHandler())
    logger.propagate = False


def options(url: URL, *known: str) -> dict[str, str]:
    """A misspelt option would otherwise leave lockd looking at the wrong queries."""
    found = {}
    for name, value in url.query.items():
        if name not in known or not isinstance(value, str):
            raise Invalid(f"a {url.drivername} URL takes only these options, once each: {', '.join(known)}")
        found[name] = value
    return found


def server_time(date_header: str | None) -> float:
    if not date_header:
        raise Trouble("its reply has no Date header, so the ages of its queries are unknown")
    return parsedate_to_datetime(date_header).timestamp()


def dated_query(query_id: str, login: str, age_seconds: float, tags: Iterable[str], text: str) -> Session:
    """Describe a query whose age was measured from a Date header, which has only whole seconds."""
    found = query(query_id, login, max(age_seconds, 0), tags, text)
    return found._replace(age_at_most=found.age_at_most + 1)
