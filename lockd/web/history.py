"""The history of one job, of one claimed name or of all, as a page and as a file."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

from aiohttp import web

from lockd.rules import bounds
from lockd.rules.history.queries import History, Page
from lockd.rules.history.status import Status
from lockd.rules.text import identifiers
from lockd.store.read import claimed, overview, search
from lockd.store.rows import RUN_FIELDS
from lockd.web import spreadsheet
from lockd.web.page_request import PageRequest, redirect
from lockd.web.rendering import link

_ROWS_PER_PAGE = 50
_FILTERS = ("search", "status", "from", "to")


async def show_all(visit: PageRequest) -> web.Response:
    if visit.text("claimed"):
        return await _show_name(visit)
    if name := visit.text("name"):
        # This page's form has no field for a whole name, and must show all that filters its list.
        return redirect(link("/history", **_filters(visit) | {"search": name}))
    await visit.go_live()
    is_claimed = visit.access.sees(visit.search()) and await visit.read(claimed.has_runs, visit.search())
    return await visit.page("history.html", is_claimed=is_claimed, **await listing(visit))


async def _show_name(visit: PageRequest) -> web.Response:
    name, key = identifiers.identifier("name", visit.text("claimed"))
    status = Status(name=name)
    status.admit(visit.access)
    await visit.go_live()
    blockers = (await visit.ask("Check", name=name)).blockers
    return await visit.page(
        "name.html",
        name=name,
        live=await visit.read(overview.live, status),
        rivals=[each for each in blockers if each.run and not visit.access.sees(each.run.name_key)],
        last_write=await visit.read(claimed.last_write, key, visit.access),
        **await listing(visit, claimed=name),
    )


async def export(visit: PageRequest) -> web.Response:
    # Read before the reply begins, while a bad filter can still get an error page.
    first = await _page(visit, bounds.PAGE_SIZE, None, spreadsheet.READS)
    claimed_key = identifiers.optional_identifier("name", visit.text("claimed") or None)[1]

    async def pieces(page: Page) -> AsyncIterator[bytes]:
        yield spreadsheet.heading(claimed_key)
        while True:
            yield await asyncio.to_thread(spreadsheet.rows, page.runs, visit.times, claimed_key)
            if page.next_page_token is None:
                return
            page = await _page(visit, bounds.PAGE_SIZE, page.next_page_token, spreadsheet.READS)

    return web.Response(
        body=pieces(first),
        headers={
            "Content-Type": "text/csv; charset=utf-8",
            "Content-Disposition": 'attachment; filename="lockd-history.csv"',
        },
    )


async def listing(visit: PageRequest, **fixed: str) -> dict[str, Any]:
    token = visit.text("page")
    return {
        "history": await _page(visit, _ROWS_PER_PAGE, token),
        "filters": fixed | _filters(visit),
        "is_first_page": not token,
    }


def _filters(visit: PageRequest) -> dict[str, str]:
    return {field: visit.text(field) for field in _FILTERS}


async def _page(visit: PageRequest, size: int, token: str | None, only: tuple[str, ...] = RUN_FIELDS) -> Page:
    wanted = History(
        name=visit.text("name") or None,
        claimed=visit.text("claimed") or None,
        statuses=[visit.text("status")] if visit.text("status") else [],
        since=visit.times.midnight(visit.text("from")),
        until=visit.times.midnight(visit.text("to"), days_later=1),
        page_size=size,
        page_token=token,
    )
    # Asked again for each page, so that a long export ends when its key is revoked.
    wanted.admit(visit.api.gate.identify(visit.secret))
    return await visit.read(search.history, wanted, visit.search(), only)
