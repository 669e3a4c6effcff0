"""Snowflake, through the query history of its Information Schema."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

import snowflake.connector
from sqlalchemy import URL

from lockd.rules.errors import Invalid
from lockd.rules.state.database_sessions import Session, Survey
from lockd.rules.state.model import Run
from lockd.settling import cloud
from lockd.settling.place import Place, QuestionPace, Trouble, queries, query

cloud.silence("snowflake.connector")

_DRIVER_OPTIONS = ("warehouse", "role", "private_key_file", "host", "port", "protocol")
_OWN_TAG = "lockd is asking"
# Any other status, even one that Snowflake adds later, may still write.
_ENDED = {"SUCCESS", "FAILED_WITH_ERROR", "FAILED_WITH_INCIDENT"}
_MOST_ROWS = 10_000
# There is no paging, and the limit applies before any WHERE. So this keeps the rows of ended queries, to show
# whether the limit was reached. A range with no end includes all that still run, however old they are.
_HISTORY = f"""
    SELECT query_id, user_name, query_tag, query_text, execution_status, CURRENT_USER() AS asker,
        DATEDIFF('millisecond', start_time, CURRENT_TIMESTAMP()) AS age_ms
    FROM TABLE(INFORMATION_SCHEMA.QUERY_HISTORY(
        END_TIME_RANGE_START => DATEADD('second', -5, CURRENT_TIMESTAMP()),
        RESULT_LIMIT => {_MOST_ROWS},
        INCLUDE_CLIENT_GENERATED_STATEMENT => TRUE))
"""
_CONTEXT = "SELECT CURRENT_ROLE() AS role, CURRENT_WAREHOUSE() AS warehouse, CURRENT_DATABASE() AS db"


class Snowflake(Place):
    kind = "snowflake"
    # A listing wakes lockd's warehouse for a minute at least, so asking less often than this would save
    # nothing. Snowflake documents no lag. The allowance is for a query that is still on its way in.
    pace = QuestionPace(shortest_seconds=2, longest_seconds=15, lag_seconds=5)

    def __init__(self, url: URL) -> None:
        options = cloud.options(url, *_DRIVER_OPTIONS, "job_warehouses")
        if not (url.username and url.host and url.database and options.get("warehouse")) or url.port:
            raise Invalid("a Snowflake URL is snowflake://USER@ACCOUNT/DATABASE?warehouse=WAREHOUSE")
        if not (url.password or options.get("private_key_file")):
            raise Invalid("a Snowflake URL needs private_key_file, or a token as its password")
        self.label = f"snowflake://{url.host}"
        self._job_warehouses = [name.upper() for name in options.pop("job_warehouses", "").split(",") if name]
        self._login = {"account": url.host, "user": url.username, "database": url.database, **options}
        if url.password:
            self._login["private_key_password" if "private_key_file" in options else "password"] = (
                url.password
            )

    def check(self) -> list[str]:
        """None of its statements needs a running warehouse, so it wakes none."""
        with self._cursor() as cursor:
            return self._check(cursor)

    def survey(self, runs: Sequence[Run]) -> Survey:
        with self._cursor() as cursor:
            self._check(cursor)
            rows = cursor.execute(_HISTORY).fetchall()
        if len(rows) >= _MOST_ROWS:
            raise Trouble(f"its query history was cut short at {_MOST_ROWS} rows")
        return queries(_describe(row) for row in rows if _may_write(row))

    def end(self, session: Session) -> bool:
        with self._cursor() as cursor:
            [row] = cursor.execute("SELECT SYSTEM$CANCEL_QUERY(%s) AS answer", (session.id,)).fetchall()
        return "terminated" in row["ANSWER"]

    def _check(self, cursor: Any) -> list[str]:
        """Snowflake silently leaves out the queries of each warehouse that the role may not monitor."""
        [context] = cursor.execute(_CONTEXT).fetchall()
        role = _identifier(context["ROLE"])
        grants = cursor.execute(f"SHOW GRANTS TO ROLE {role}").fetchall()
        to_see, to_cancel = self._lacking_on_warehouses(grants)
        if not context["WAREHOUSE"]:
            to_see.append(f"USAGE ON WAREHOUSE {self._login['warehouse']}")
        if not context["DB"]:
            to_see.append(f"USAGE ON DATABASE {self._login['database']}")
        statements = [f"GRANT {grant} TO ROLE {role};" for grant in (*to_see, *to_cancel)]
        if to_see:
            raise Trouble(f"its login cannot see other users' queries without: {' '.join(statements)}")
        return statements

    def _lacking_on_warehouses(self, grants: list[dict[str, str]]) -> tuple[list[str], list[str]]:
        """Return the grants that it lacks to see queries, and those that it lacks only to cancel them."""
        if any(grant["privilege"] == "MANAGE WAREHOUSES" for grant in grants):
            return [], []
        if not self._job_warehouses:
            # A role cannot even list a warehouse on which it has no grant.
            return ["MANAGE WAREHOUSES ON ACCOUNT"], []
        to_see: list[str] = []
        to_cancel: list[str] = []
        for name in self._job_warehouses:
            held = {
                grant["privilege"]
                for grant in grants
                if grant["granted_on"] == "WAREHOUSE" and grant["name"] == _identifier(name)
            }
            if held.isdisjoint({"OPERATE", "OWNERSHIP"}):
                lacking = to_cancel if "MONITOR" in held else to_see
                lacking.append(f"OPERATE ON WAREHOUSE {_identifier(name)}")
        return to_see, to_cancel

    @contextmanager
    def _cursor(self) -> Iterator[Any]:
        """Questions can be days apart, and an idle session expires. So each has a session of its own."""
        try:
            connection = snowflake.connector.connect(
                **self._login,
                application="lockd",
                autocommit=True,
                server_session_keep_alive=False,
                enable_server_session_keep_alive_auto_detection=False,
                session_parameters={"QUERY_TAG": _OWN_TAG},
                login_timeout=cloud.TIMEOUT_SECONDS,
                query_timeout=cloud.TIMEOUT_SECONDS,
                request_timeout=cloud.TIMEOUT_SECONDS,
                retry_timeout=cloud.TIMEOUT_SECONDS,
                retry_max_attempts=3,
            )
            with closing(connection):
                yield connection.cursor(snowflake.connector.DictCursor)
        except snowflake.connector.Error as error:
            raise Trouble(str(error)) from None


def _may_write(row: dict[str, Any]) -> bool:
    # Not by its user alone, since a job may have been given lockd's login.
    is_lockds = row["QUERY_TAG"] == _OWN_TAG and row["USER_NAME"] == row["ASKER"]
    return not is_lockds and str(row["EXECUTION_STATUS"]).upper() not in _ENDED


def _describe(row: dict[str, Any]) -> Session:
    if not row["USER_NAME"] or row["AGE_MS"] is None:
        raise Trouble(f"it hides who began query {row['QUERY_ID']}, or when")
    age_seconds = max(int(row["AGE_MS"]) / 1000, 0)
    tags, text = [row["QUERY_TAG"] or ""], row["QUERY_TEXT"] or ""
    return query(row["QUERY_ID"], row["USER_NAME"], age_seconds, tags, text)


def _identifier(name: str) -> str:
    if re.fullmatch(r"[A-Z_][A-Z0-9_$]*", name):
        return name
    return '"' + name.replace('"', '""') + '"'
