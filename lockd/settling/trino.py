"""Trino, through its coordinator's HTTP port."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote, urlsplit

from sqlalchemy import URL

from lockd.rules.errors import Invalid
from lockd.rules.state.database_sessions import Session, Survey
from lockd.rules.state.model import Run
from lockd.settling.place import Place, QuestionPace, Trouble, queries, query
from lockd.settling.plain_http import HttpEndpoint, HttpReply, basic_authorization

ListedQuery = dict[str, Any]

_SOURCE = "lockd"
_DONE = ("FINISHED", "FAILED")
_FORBIDDEN, _ALREADY_DONE, _GONE = 403, 409, 410
_UNIT_SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600, "d": 86400}
# A query is FINISHING while it commits, and then until its client has read the result. A kill makes it
# FAILED at once but does not stop the commit, so it would hide the only sign that one is under way.
_COMMIT_SECONDS = 30
# By then Trino has given up on a worker that does not answer.
_WINDING_DOWN_SECONDS = 300
_MOST_POLLS = 20


class Trino(Place):
    kind = "trino"
    # A query that was sent just before its client died is listed a moment later.
    pace = QuestionPace(shortest_seconds=0.2, longest_seconds=1, lag_seconds=0.5)

    def __init__(self, url: URL) -> None:
        self._endpoint = HttpEndpoint(url, 8080, ["auth"])
        self.label, self._user = self._endpoint.label, self._endpoint.user
        self._headers = {"X-Trino-User": self._user, "X-Trino-Source": _SOURCE}
        auth = self._endpoint.parameters.get("auth", "password")
        if auth not in ("password", "jwt"):
            raise Invalid("in a Trino URL, auth is password or jwt")
        if url.password and not self._endpoint.has_tls:
            raise Invalid("Trino takes a password only over TLS: add ?tls=true to its URL")
        if url.password:
            authorization = f"Bearer {url.password}" if auth == "jwt" else basic_authorization(url)
            self._headers["Authorization"] = authorization
        self._wound_down: set[str] = set()

    def check(self) -> list[str]:
        others = [each for each in self._listing() if _login(each) != self._user]
        if not others:
            return ['perhaps "view" and "kill" on queries: run any query as another user, and check again']
        # Trino checks the right first, so asking to kill a query that is done tells, and harms nothing.
        done = [each["queryId"] for each in others if each["state"] in _DONE]
        if done and self._kill(done[0]).status == _FORBIDDEN:
            return [self._rule("kill")]
        return []

    def survey(self, runs: Sequence[Run]) -> Survey:
        listing = self._listing()
        self._wound_down &= {each["queryId"] for each in listing}
        return queries(
            _described(each) for each in listing if not self._is_own(each) and self._may_write(each)
        )

    def end(self, session: Session) -> bool:
        if not (details := self._details(session.id)) or details["state"] in _DONE:
            return False
        if details["state"] == "FINISHING":
            committing, _ = _seconds(details["queryStats"]["finishingTime"])
            if committing < _COMMIT_SECONDS:
                return False
        reply = self._kill(session.id)
        if reply.status == _FORBIDDEN:
            raise Trouble(f"it needs {self._rule('kill')}")
        if reply.status not in (200, 202, _ALREADY_DONE, _GONE):
            raise reply.trouble()
        return reply.status not in (_ALREADY_DONE, _GONE)

    def _listing(self) -> list[ListedQuery]:
        """Return the queries, once it is clear that access control is not hiding other users'.

        Trino gives no error when it hides them. But it lists its last hundred queries, so some should show.
        """
        listing = self._get_listing()
        if any(_login(each) != self._user for each in listing):
            return listing
        # Or nobody else has come since Trino started. Then a new query's number will leave no gap.
        if _has_no_gap(listing):
            newest = self._run_a_query()
            listing = self._get_listing()
            if any(_login(each) != self._user for each in listing):
                return listing
            if listing and _has_no_gap(listing) and self._started_on_the_day_of(newest):
                return listing
        raise Trouble(
            f"{self._user} sees no other user's queries. If the jobs share that user, "
            f"give lockd a user of its own. It needs {self._rule('view')}"
        )

    def _get_listing(self) -> list[ListedQuery]:
        listing = self._ask("GET", "/v1/query").json()
        if not isinstance(listing, list):
            raise Trouble("its answer is not a list of queries")
        return listing

    def _run_a_query(self) -> str:
        progress = self._ask("POST", "/v1/statement", "SELECT 1").json()
        for _ in range(_MOST_POLLS):
            if "nextUri" not in progress:
                break
            progress = self._ask("GET", urlsplit(progress["nextUri"]).path).json()
        return str(progress["id"])

    def _started_on_the_day_of(self, query_id: str) -> bool:
        """The numbers start again at midnight, so they say nothing about earlier days."""
        time = query_id.split("_")[1]
        since_midnight = int(time[:2]) * 3600 + int(time[2:4]) * 60 + int(time[4:])
        uptime, _ = _seconds(self._ask("GET", "/v1/info").json()["uptime"])
        return uptime < since_midnight

    def _may_write(self, listed: ListedQuery) -> bool:
        """A query reads FAILED before its workers have stopped."""
        if listed["state"] not in _DONE:
            return True
        if listed["state"] == "FINISHED" or listed.get("queryType") == "SELECT":
            return False
        if listed["queryId"] in self._wound_down or _seconds_since_end(listed) > _WINDING_DOWN_SECONDS:
            return False
        if (details := self._details(listed["queryId"])) and not details["finalQueryInfo"]:
            return True
        self._wound_down.add(listed["queryId"])
        return False

    def _is_own(self, listed: ListedQuery) -> bool:
        return _login(listed) == self._user and listed["session"].get("source") == _SOURCE

    def _details(self, query_id: str) -> ListedQuery | None:
        reply = self._ask("GET", f"/v1/query/{quote(query_id)}?pruned=true")
        return None if reply.status == _GONE else dict(reply.json())

    def _kill(self, query_id: str) -> HttpReply:
        return self._ask("PUT", f"/v1/query/{quote(query_id)}/killed", "lockd: its run has ended")

    def _ask(self, method: str, path: str, body: str | None = None) -> HttpReply:
        return self._endpoint.ask(method, path, self._headers, body)

    def _rule(self, right: str) -> str:
        return f'"{right}" in the "queries" rule for the user {self._user}, in Trino\'s access control'


def _described(listed: ListedQuery) -> Session:
    session = listed["session"]
    tags = [session.get("source") or "", *session.get("clientTags", ())]
    age, error = _seconds(listed["queryStats"]["elapsedTime"])
    age += _seconds_since_end(listed)
    described = query(listed["queryId"], _login(listed), age, tags, listed["query"])
    return described._replace(age_at_least=age - error, age_at_most=age + error)


def _login(listed: ListedQuery) -> str:
    return str(listed["session"]["user"])


def _has_no_gap(listing: list[ListedQuery]) -> bool:
    """An id is a day, a time, a number that counts from 0, and the coordinator."""
    return sorted(int(each["queryId"].split("_")[2]) for each in listing) == list(range(len(listing)))


def _seconds_since_end(listed: ListedQuery) -> float:
    ended = listed["queryStats"].get("endTime")
    return max((datetime.now(UTC) - datetime.fromisoformat(ended)).total_seconds(), 0) if ended else 0


def _seconds(duration: str) -> tuple[float, float]:
    """Return it and its rounding error. Trino gives two decimals, so "1.50h" can be 18 seconds out."""
    if not (found := re.fullmatch(r"([\d.]+)(ns|us|ms|s|m|h|d)", duration)):
        raise Trouble(f"it gave {duration!r} as a duration")
    unit = _UNIT_SECONDS[found[2]]
    return float(found[1]) * unit, 0.005 * unit
