"""Exactly what `lockctl status` prints, for callers that have no Python."""

import asyncio
from datetime import datetime
from types import SimpleNamespace
from typing import Any

from lockd.api import http_codec
from lockd.api.methods import Api
from lockd.rules.errors import Invalid
from lockd_shared import status_view, wire


async def render(api: Api, secret: str | None, query: dict[str, str], utc_offset: str, as_json: bool) -> str:
    try:
        zone = datetime.strptime(utc_offset, "%z").tzinfo
    except ValueError:
        raise Invalid("utc_offset must look like +0900") from None
    pages: list[Any] = []
    while not pages or (token := pages[-1].next_page_token):
        pairs = (query | {"page_token": token} if pages else query).items()
        question = http_codec.from_form(wire.REQUESTS["Status"], pairs).SerializeToString()
        pages.append(await api.call("Status", question, secret))

    def whole() -> str:
        status = SimpleNamespace(**wire.joined(vars(wire.whole(page)) for page in pages))
        return (status_view.as_json(status) if as_json else status_view.as_text(status, zone)) + "\n"

    return await asyncio.to_thread(whole)
