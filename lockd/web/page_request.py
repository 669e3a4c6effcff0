"""One request for a page: who asks, in which time zone, and what they are shown when it fails."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from typing import Any
from urllib.parse import parse_qsl
from uuid import uuid4

from aiohttp import web
from aiohttp.typedefs import Handler
from grpc import StatusCode

from lockd.api.gateway import HTTP_STATUS
from lockd.api.keys import Unauthenticated
from lockd.api.methods import Api, CallFailed
from lockd.rules.access import Access, Role
from lockd.rules.errors import Invalid
from lockd.rules.text import identifiers
from lockd.web import rendering
from lockd.web.times import Times, browser_zone

KEY_COOKIE = "lockd_key"
# dashboard.js sets this one.
_ZONE_COOKIE = "lockd_zone"
_FORM_SECONDS = 10
_FORM_FIELDS = 20
_WORTH_ANOTHER_TRY = (StatusCode.INVALID_ARGUMENT, StatusCode.FAILED_PRECONDITION, StatusCode.UNAVAILABLE)
_HEADINGS = {
    StatusCode.INVALID_ARGUMENT: "That cannot be shown",
    StatusCode.PERMISSION_DENIED: "Your key does not allow this",
    StatusCode.FAILED_PRECONDITION: "That run holds no lease",
    StatusCode.UNAVAILABLE: "lockd is unavailable",
}


class PageRequest:
    # Unset until the visitor is known, which on the sign-in page is never.
    access: Access

    def __init__(self, api: Api, request: web.Request) -> None:
        self.api = api
        self.request = request
        self.read = api.engine.read
        self.secret = request.cookies.get(KEY_COOKIE)
        self._zone_cookie = request.cookies.get(_ZONE_COOKIE, "")
        self.times = Times(datetime.now(UTC), browser_zone(self._zone_cookie))
        self._cursor: int | None = None

    async def ask(self, method: str, **fields: Any) -> Any:
        return await self.api.answer(method, fields, self.secret)

    async def act(self, method: str, form: dict[str, str], **fields: Any) -> None:
        """Give the command that an admin has confirmed."""
        signed = {field: form.get(field, "") for field in ("request_id", "reason")}
        await self.ask(method, user="dashboard", host=self.request.remote or "", **signed, **fields)

    async def go_live(self) -> None:
        """Have the page refresh itself. Call this before reading, so that no change falls in between."""
        # Reads can still work, or hang, while no lease can be granted. Neither must look like calm.
        if trouble := self.api.engine.trouble:
            raise CallFailed(StatusCode.UNAVAILABLE, trouble)
        self._cursor = (await self.ask("Watch")).cursor

    def text(self, field: str) -> str:
        return self.request.query.get(field, "").strip()

    def search(self) -> str:
        """Return the text to look for, folded as names are."""
        return self.text("search") and identifiers.identifier("search", self.text("search"))[1]

    def number(self, field: str) -> int:
        if not re.fullmatch(r"[0-9]{1,18}", self.text(field)):
            raise Invalid(f"the address needs a whole number as its {field}")
        return int(self.text(field))

    async def form(self) -> dict[str, str]:
        try:
            body = await asyncio.wait_for(self.request.read(), _FORM_SECONDS)
            return dict(parse_qsl(body.decode(), max_num_fields=_FORM_FIELDS))
        except (TimeoutError, ConnectionError, ValueError, web.RequestPayloadError):
            raise Invalid("the form is malformed") from None

    async def page(self, template: str, status: int = 200, **values: object) -> web.Response:
        access: Access | None = getattr(self, "access", None)
        html = await asyncio.to_thread(
            rendering.render,
            template,
            access=access,
            is_admin=access is not None and access.role >= Role.ADMIN,
            times=self.times,
            zone_cookie=self._zone_cookie,
            cursor=self._cursor,
            path=self.request.path,
            **values,
        )
        # Bytes that are not UTF-8 can come back in an echoed address.
        body = html.encode(errors="replace")
        return web.Response(status=status, body=body, content_type="text/html", charset="utf-8")

    async def confirmation(
        self, template: str, form: dict[str, str], error: Exception | None = None, **values: object
    ) -> web.Response:
        """Ask an admin to confirm, or to try again after an error."""
        failed = CallFailed.of(error) if error else None
        if failed and failed.code not in _WORTH_ANOTHER_TRY:
            raise failed
        # The id is fixed here, so that sending the form twice is one request and its retry.
        form = {"request_id": uuid4().hex, **form}
        status = HTTP_STATUS[failed.code] if failed else 200
        return await self.page(template, status, form=form, problem=str(failed or ""), **values)


def redirect(location: str) -> web.Response:
    return web.Response(status=303, headers={"Location": location})


def handler(api: Api, role: Role | None, page: Callable[[PageRequest], Awaitable[web.Response]]) -> Handler:
    """A page with no role is public."""

    async def handle(request: web.Request) -> web.Response:
        visit = PageRequest(api, request)
        try:
            if role:
                visit.access = api.gate.identify(visit.secret)
                visit.access.require_role(role)
            return await page(visit)
        except Unauthenticated:
            return redirect(rendering.link("/sign-in", next=request.rel_url.raw_path_qs))
        except web.HTTPException:
            raise
        except Exception as error:
            failed = CallFailed.of(error)
        return await visit.page(
            "error.html",
            HTTP_STATUS[failed.code],
            heading=_HEADINGS.get(failed.code, "Something went wrong"),
            message=str(failed),
            retries=failed.code is StatusCode.UNAVAILABLE and request.method == "GET",
        )

    return handle
