"""BigQuery, through the list of one project's jobs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import google.auth
from google.api_core import exceptions
from google.auth.exceptions import GoogleAuthError
from google.auth.transport.requests import AuthorizedSession
from google.cloud import bigquery
from google.oauth2 import service_account
from sqlalchemy import URL

from lockd.rules.errors import Invalid
from lockd.rules.state.database_sessions import Session, Survey
from lockd.rules.state.model import Run
from lockd.settling import cloud
from lockd.settling.place import Place, QuestionPace, Trouble, queries

cloud.silence("google")

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_TO_SEE = "bigquery.jobs.listAll"
_TO_CANCEL = "bigquery.jobs.update"
_RETRY = bigquery.DEFAULT_RETRY.with_timeout(cloud.RETRY_SECONDS)


class BigQuery(Place):
    kind = "bigquery"
    # Listing is free, but it shares a quota of requests with the project's jobs. Google documents no lag.
    # The allowance is for a job that is still on its way in.
    pace = QuestionPace(shortest_seconds=1, longest_seconds=10, lag_seconds=5)

    def __init__(self, url: URL) -> None:
        self._options = cloud.options(url, "credentials_file", "endpoint", "resource_manager_endpoint")
        if not url.host or url.username or url.password or url.port or url.database:
            raise Invalid("a BigQuery URL is bigquery://PROJECT, or bigquery://PROJECT?credentials_file=PATH")
        self.label = f"bigquery://{url.host}"
        self._project = url.host
        self._credentials: Any = None

    def check(self) -> list[str]:
        with self._connect() as (client, http):
            granted, now = self._permissions(http)
            self._list(client, now)
        if _TO_CANCEL in granted:
            return []
        return [f"{_TO_CANCEL} on project {self._project}, from a custom role or roles/bigquery.admin"]

    def survey(self, runs: Sequence[Run]) -> Survey:
        with self._connect() as (client, http):
            _, now = self._permissions(http)
            return queries(self._list(client, now))

    def end(self, session: Session) -> bool:
        location, _, job_id = session.id.partition(".")
        with self._connect() as (client, _):
            try:
                job = client.cancel_job(
                    job_id, location=location, retry=_RETRY, timeout=cloud.TIMEOUT_SECONDS
                )
            except exceptions.NotFound:
                return False
        # One that this very request has stopped can be DONE already.
        return job.state != "DONE" or (job.error_result or {}).get("reason") == "stopped"

    def _permissions(self, http: Any) -> tuple[list[str], float]:
        """Return them with Google's time. Without the right one, BigQuery lists less and does not say so."""
        endpoint = self._options.get(
            "resource_manager_endpoint", "https://cloudresourcemanager.googleapis.com"
        )

        def ask() -> Any:
            reply = http.post(
                f"{endpoint}/v1/projects/{self._project}:testIamPermissions",
                json={"permissions": [_TO_SEE, _TO_CANCEL]},
                timeout=cloud.TIMEOUT_SECONDS,
            )
            if not reply.ok:
                raise exceptions.from_http_response(reply)
            return reply

        reply = _RETRY(ask)()
        granted = reply.json().get("permissions", [])
        if _TO_SEE not in granted:
            raise Trouble(
                f"its login cannot see other users' jobs without {_TO_SEE} on project {self._project}, "
                "from a custom role or roles/bigquery.resourceViewer"
            )
        return granted, cloud.server_time(reply.headers.get("Date"))

    def _list(self, client: Any, now: float) -> list[Session]:
        listing = client.list_jobs(
            all_users=True,
            # In one request, so that a job cannot slip from one state to the other between two.
            state_filter=["pending", "running"],
            page_size=1000,
            retry=_RETRY,
            timeout=cloud.TIMEOUT_SECONDS,
        )
        found: list[Session] = []
        for page in listing.pages:
            # The library's own objects leave this out.
            if unreachable := page.raw_page.get("unreachable"):
                raise Trouble(f"it could not list the jobs in {', '.join(unreachable)}")
            found += [_describe(job, now) for job in page.raw_page.get("jobs", [])]
            if listing.next_page_token and listing.page_number >= cloud.MOST_PAGES:
                raise Trouble(f"its list of jobs was cut short at {cloud.MOST_PAGES} pages")
        return found

    @contextmanager
    def _connect(self) -> Iterator[tuple[Any, Any]]:
        try:
            self._credentials = self._credentials or self._find_credentials()
            with AuthorizedSession(self._credentials) as http:
                options = {"api_endpoint": self._options.get("endpoint")}
                yield bigquery.Client(self._project, self._credentials, http, client_options=options), http
        except (exceptions.GoogleAPIError, GoogleAuthError, OSError) as error:
            # The key may have been replaced.
            self._credentials = None
            raise Trouble(str(error)) from None

    def _find_credentials(self) -> Any:
        path = self._options.get("credentials_file")
        if not path:
            return google.auth.default(scopes=_SCOPES)[0]
        try:
            return service_account.Credentials.from_service_account_file(path, scopes=_SCOPES)
        except ValueError:
            # The library's message can quote the file.
            raise Trouble(f"{path} is not the JSON key of a service account") from None


def _describe(job: dict[str, Any], now: float) -> Session:
    reference, configuration = job.get("jobReference", {}), job.get("configuration")
    login = job.get("user_email") or job.get("principal_subject")
    created_ms = job.get("statistics", {}).get("creationTime")
    if not (reference.get("jobId") and configuration and login and created_ms):
        raise Trouble(f"it redacts other users' jobs, as it does for a login without {_TO_SEE}")
    return cloud.dated_query(
        f"{reference.get('location', '')}.{reference['jobId']}",
        login,
        now - int(created_ms) / 1000,
        configuration.get("labels", {}).values(),
        configuration.get("query", {}).get("query", ""),
    )
