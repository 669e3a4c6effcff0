"""ClickHouse, through its HTTP port."""

import re
import uuid
from collections.abc import Sequence
from typing import Any

from sqlalchemy import URL

from lockd.rules.state.database_sessions import Session, Survey
from lockd.rules.state.model import Run
from lockd.settling.place import Place, QuestionPace, Trouble, queries, query
from lockd.settling.plain_http import HttpEndpoint, HttpReply, basic_authorization

# Every replica of lockd starts its query ids with this, so that none waits for another's listing.
_OWN = "lockd_asks_"
_TAG_COLUMNS = ("query_id", "initial_query_id", "client_name", "http_user_agent")
_ACCESS_DENIED = 497
_UNLISTED = (
    "SELECT toInt32((SELECT value FROM system.metrics WHERE metric = 'Query') - count()) AS unlisted "
    "FROM system.processes"
)
# A query can start or end between the two counts.
_COUNTS = 5


class ClickHouse(Place):
    kind = "clickhouse"
    # A query that was sent just before its client died is listed a moment later.
    pace = QuestionPace(shortest_seconds=0.1, longest_seconds=1, lag_seconds=0.5)

    def __init__(self, url: URL) -> None:
        self._endpoint = HttpEndpoint(url, 8123, ["cluster"])
        self._headers = {"Authorization": basic_authorization(url)}
        self._cluster = self._endpoint.parameters.get("cluster")
        self.label = self._endpoint.label

    def check(self) -> list[str]:
        self.survey([])
        self._rows(_UNLISTED)
        missing = []
        if self._rows("SELECT value FROM system.settings WHERE name = 'readonly'")[0]["value"] != "0":
            missing.append(f"a settings profile for {self._endpoint.user} with readonly = 0")
        for privilege in ("KILL QUERY", "CLUSTER") if self._cluster else ("KILL QUERY",):
            if self._lacks(privilege):
                missing.append(f"GRANT {privilege} ON *.* TO {self._endpoint.user}")
        return missing

    def survey(self, runs: Sequence[Run]) -> Survey:
        # The columns differ from version to version.
        rows = self._rows_of_every_replica("*", "system.processes")
        if not any(map(_is_own, rows)):
            raise Trouble("system.processes lacks lockd's own query, so it may lack others")
        if all(_login(row) == self._endpoint.user for row in rows) and self._hides_queries():
            raise Trouble(f"a row policy hides other users' queries from {self._endpoint.user}")
        # After the queries, so that one which starts a mutation and returns is in one list or the other.
        mutations = self._mutations()
        return queries([*(_described(row) for row in rows if not _is_own(row)), *mutations])

    def end(self, session: Session) -> bool:
        everywhere = f" ON CLUSTER {_literal(self._cluster)}" if self._cluster else ""
        # Clients choose their own ids, so two users can have the same one.
        login = _literal(session.login)
        condition = f"query_id = {_literal(session.id)} AND (user = {login} OR initial_user = {login})"
        reply = self._send(f"KILL QUERY{everywhere} WHERE {condition} ASYNC")
        if reply.status != 200:
            raise reply.trouble()
        return bool(reply.body.strip())

    def _mutations(self) -> list[Session]:
        """ALTER ... DELETE and UPDATE go on after their query has returned or been killed."""
        # Without it, system.mutations leaves out tables in silence.
        if self._lacks("SHOW TABLES"):
            raise self._blindness()
        columns = "DISTINCT database, table, mutation_id, toInt32(now() - create_time) AS age"
        return list(
            map(_mutation, self._rows_of_every_replica(columns, "system.mutations", " WHERE is_done = 0"))
        )

    def _lacks(self, privilege: str) -> bool:
        """Older versions refuse the question, and do not say what is granted until it is used."""
        return self._send(f"CHECK GRANT {privilege} ON *.*").body.strip() == b"0"

    def _blindness(self) -> Trouble:
        grants = [f"SELECT ON system.{table}" for table in ("processes", "metrics", "mutations")]
        grants += ["SHOW TABLES ON *.*", "REMOTE ON *.*"] if self._cluster else ["SHOW TABLES ON *.*"]
        return Trouble(f"it needs GRANT {', '.join(grants)} TO {self._endpoint.user}")

    def _rows_of_every_replica(self, columns: str, table: str, where: str = "") -> list[dict[str, Any]]:
        if not self._cluster:
            return self._rows(f"SELECT {columns} FROM {table}{where}")
        source = f"clusterAllReplicas({_literal(self._cluster)}, {table})"
        return self._rows(f"SELECT {columns} FROM {source}{where} SETTINGS skip_unavailable_shards = 0")

    def _hides_queries(self) -> bool:
        """A row policy hides them in silence, but the server still counts them."""
        return all(self._rows(_UNLISTED)[0]["unlisted"] > 0 for _ in range(_COUNTS))

    def _rows(self, statement: str) -> list[dict[str, Any]]:
        reply = self._send(f"{statement} FORMAT JSON")
        if _error_code(reply) == _ACCESS_DENIED:
            raise self._blindness()
        match answer := reply.json():
            # The status is sent first, so an error can follow a 200.
            case {"exception": error}:
                raise Trouble(f"its answer was cut short: {error}")
            case {"data": list(rows)} if answer.get("rows_before_limit_at_least", 0) <= len(rows):
                return rows
        raise Trouble(f"its answer was cut short: remove any limit from {self._endpoint.user}'s profile")

    def _send(self, statement: str) -> HttpReply:
        return self._endpoint.ask("POST", f"/?query_id={_OWN}{uuid.uuid4().hex}", self._headers, statement)


def _described(row: dict[str, Any]) -> Session:
    tags = [row.get(column, "") for column in _TAG_COLUMNS]
    tags.append(row.get("Settings", {}).get("log_comment", ""))
    return query(row["query_id"], _login(row), float(row["elapsed"]), tags, row["query"])


def _mutation(row: dict[str, Any]) -> Session:
    """It has no login and no tag, so it is only ever waited for."""
    name = f"{row['mutation_id']} (a mutation of {row['database']}.{row['table']})"
    age = float(row["age"])
    # Both times were cut to the second.
    return query(name, "", age, ())._replace(age_at_least=age - 1, age_at_most=age + 1, is_detached=True)


def _login(row: dict[str, Any]) -> str:
    """A part of a distributed query runs under the cluster's own login."""
    return str(row["initial_user"] or row["user"])


def _is_own(row: dict[str, Any]) -> bool:
    return bool(row["query_id"].startswith(_OWN) or row["initial_query_id"].startswith(_OWN))


def _error_code(reply: HttpReply) -> int | None:
    found = re.search(rb"Code: (\d+)", reply.body) if reply.status != 200 else None
    return int(found[1]) if found else None


def _literal(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"
