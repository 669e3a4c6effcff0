"""Databricks SQL, through a workspace's query history."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from databricks.sdk import errors
from databricks.sdk.clock import RealClock
from databricks.sdk.core import ApiClient, Config
from databricks.sdk.credentials_provider import credentials_strategy
from databricks.sdk.oauth import ClientCredentials
from databricks.sdk.service import sql
from sqlalchemy import URL

from lockd.rules.errors import Invalid
from lockd.rules.state.database_sessions import Session, Survey
from lockd.rules.state.model import Run
from lockd.settling import cloud
from lockd.settling.place import Place, QuestionPace, Trouble, queries

cloud.silence("databricks")

_UNENDED = ("QUEUED", "STARTED", "COMPILING", "COMPILED", "RUNNING")
_ENDED = (sql.QueryStatus.FINISHED, sql.QueryStatus.FAILED, sql.QueryStatus.CANCELED)
_LEVELS_THAT_SEE = {"CAN_VIEW", "CAN_MONITOR", "CAN_MANAGE", "IS_OWNER"}


class Databricks(Place):
    kind = "databricks"
    # Listing wakes no warehouse, but the workspace limits its rate. The history is a service apart from the
    # warehouses, and Databricks does not say how far behind it runs, so the allowance is a generous one.
    pace = QuestionPace(shortest_seconds=2, longest_seconds=15, lag_seconds=15)

    def __init__(self, url: URL) -> None:
        options = cloud.options(url, "job_warehouses")
        if not (url.username and url.password and url.host) or url.database:
            raise Invalid(
                "a Databricks URL is databricks://CLIENT_ID:SECRET@HOST or databricks://token:TOKEN@HOST"
            )
        address = f"{url.host}:{url.port}" if url.port else url.host
        self.label = f"databricks://{address}"
        self._host = f"https://{address}"
        self._client_id, self._secret = url.username, url.password
        self._job_warehouses = [each for each in options.get("job_warehouses", "").split(",") if each]
        self._client: Any = None

    def check(self) -> list[str]:
        """No grant is known to make a cancel reliable, so none is asked for."""
        self.survey([])
        return []

    def survey(self, runs: Sequence[Run]) -> Survey:
        with self._connect() as client:
            me = client.do("GET", "/api/2.0/preview/scim/v2/Me", response_headers=["date"])
            self._require_sight(client, me)
            now = cloud.server_time(me["date"])
            return queries(_describe(each, now) for each in _history(client) if each.status not in _ENDED)

    def end(self, session: Session) -> bool:
        with self._connect() as client:
            try:
                sql.StatementExecutionAPI(client).cancel_execution(session.id)
            except (errors.NotFound, errors.BadRequest, errors.PermissionDenied):
                # It is documented only for that API's own statements. lockd waits for the others.
                return False
        return True

    def _require_sight(self, client: Any, me: dict[str, Any]) -> None:
        """Databricks silently leaves out the queries of each warehouse that the login may not view."""
        groups = {group.get("display") for group in me.get("groups", [])}
        if "admins" in groups:
            return
        login = me["userName"]
        if not self._job_warehouses:
            raise Trouble(
                f"its login cannot see other users' queries. Add {login} to the group admins, "
                "or give it CAN MANAGE on each SQL warehouse and name their ids in job_warehouses"
            )
        hidden = [each for each in self._job_warehouses if not _can_view(client, each, login, groups)]
        if hidden:
            raise Trouble(
                f"its login cannot see other users' queries. Give {login} CAN MANAGE "
                f"on these SQL warehouses: {', '.join(hidden)}"
            )

    @contextmanager
    def _connect(self) -> Iterator[Any]:
        try:
            self._client = self._client or ApiClient(
                Config(
                    host=self._host,
                    # Named outright, so that the library does not look for other credentials.
                    auth_type="lockd",
                    credentials_strategy=credentials_strategy("lockd", [])(self._authorizer),
                    http_timeout_seconds=cloud.TIMEOUT_SECONDS,
                    retry_timeout_seconds=cloud.RETRY_SECONDS,
                    clock=_ImpatientClock(),
                )
            )
            yield self._client
        except TimeoutError as error:
            # The library gives the reason for its retries only as the cause.
            raise Trouble(str(error.__cause__ or error)) from None
        except (OSError, ValueError) as error:
            raise Trouble(str(error)) from None

    def _authorizer(self, config: Any) -> Callable[[], dict[str, str]]:
        """The library's own OAuth login first looks up the token's URL, and retries that for five minutes."""
        if self._client_id == "token":
            return lambda: {"Authorization": f"Bearer {self._secret}"}
        source = ClientCredentials(
            client_id=self._client_id,
            client_secret=self._secret,
            token_url=f"{self._host}/oidc/v1/token",
            scopes="all-apis",
            use_header=True,
            http_timeout_seconds=cloud.TIMEOUT_SECONDS,
        )
        return lambda: {"Authorization": f"Bearer {source.token().access_token}"}


class _ImpatientClock(RealClock):
    """The library would sleep for as long as any Retry-After says, even past its own deadline."""

    def sleep(self, seconds: float) -> None:
        super().sleep(min(seconds, cloud.RETRY_SECONDS))


def _can_view(client: Any, warehouse_id: str, login: str, groups: set[str]) -> bool:
    try:
        entries = sql.WarehousesAPI(client).get_permissions(warehouse_id).as_dict()
    except (errors.PermissionDenied, errors.NotFound):
        return False
    return any(
        permission.get("permission_level") in _LEVELS_THAT_SEE
        for entry in entries.get("access_control_list", [])
        if login in (entry.get("user_name"), entry.get("service_principal_name"))
        or entry.get("group_name", "") in groups
        for permission in entry.get("all_permissions", [])
    )


def _history(client: Any) -> Iterator[Any]:
    history = sql.QueryHistoryAPI(client)
    # Databricks prefers a request for each status, but a query could slip from one to another between two.
    unended = sql.QueryFilter(statuses=[sql.QueryStatus(name) for name in _UNENDED])
    page = history.list(filter_by=unended, max_results=1000)
    for _ in range(cloud.MOST_PAGES):
        yield from page.res or []
        if not page.next_page_token:
            if page.has_next_page:
                raise Trouble("its query history was cut short, with no token for the next page")
            return
        if page.has_next_page is False:
            return
        # The token stands for the filter, and the two have been refused together.
        page = history.list(page_token=page.next_page_token, max_results=1000)
    raise Trouble(f"its query history was cut short at {cloud.MOST_PAGES} pages")


def _describe(listed: Any, now: float) -> Session:
    if not (listed.query_id and listed.user_name and listed.query_start_time_ms):
        raise Trouble(f"it hides who began query {listed.query_id}, or when")
    tags = [tag.value or tag.key for tag in listed.query_tags or []]
    age_seconds = now - listed.query_start_time_ms / 1000
    return cloud.dated_query(listed.query_id, listed.user_name, age_seconds, tags, listed.query_text or "")
