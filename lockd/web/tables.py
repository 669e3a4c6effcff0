"""The work tables that their runs left behind."""

from aiohttp import web

from lockd.rules.loads.tables import ListedTable, Tables
from lockd.rules.text import identifiers
from lockd.store.read import orphans
from lockd.web.page_request import PageRequest

_ROWS_PER_PAGE = 100


async def show(visit: PageRequest) -> web.Response:
    await visit.go_live()
    found: Tables = await visit.ask("ListTables", orphans=True, page_token=visit.text("page"))
    shown = found.tables[:_ROWS_PER_PAGE]
    # The API's page token is the last name in lower case, so its page can be cut anywhere.
    next_page = shown[-1].name.lower() if len(found.tables) > len(shown) else found.next_page_token
    return await visit.page(
        "tables.html",
        tables=shown,
        batches=await visit.read(orphans.batches, shown, visit.times.now),
        next_page=next_page,
        is_first_page=not visit.text("page"),
    )


async def drop_script(visit: PageRequest) -> web.Response:
    """It is fetched only when it is copied, since a run can have far more tables than a page."""
    run_id = visit.number("run_id") if visit.text("run_id") else None
    scope = identifiers.optional_identifier("scope", visit.text("scope") or None)[0]
    batch = orphans.OrphanGroup(run_id, scope, identifiers.identifier("dialect", visit.text("dialect"))[0])
    found = await visit.read(orphans.of_batch, batch, visit.access, visit.times.now)
    return web.Response(text="\n".join(map(_statement, found)))


def _statement(table: ListedTable) -> str:
    # Pasting a script must not drop what may be the only copy of some data.
    return (
        f"-- {table.drop_sql} Check first: {table.keep_reason}" if table.keep_reason else table.drop_sql or ""
    )
