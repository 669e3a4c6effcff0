"""The dashboard's routes."""

from aiohttp import web

from lockd.api.methods import Api


def routes(api: Api) -> list[web.AbstractRouteDef]:
    return []
