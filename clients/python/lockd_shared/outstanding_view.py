"""A run's outstanding work and its connections, as lockctl, alerts and the dashboard word them."""

from collections.abc import Sequence
from typing import Any

_ITEMS_SHOWN = 10


def item(outstanding: Any) -> str:
    place = outstanding.place or "every name"
    what = {
        "connection": f"a statement on {place}",
        "remote": f"work launched through {place}",
        "warehouse": f"the warehouse of {place}",
    }.get(outstanding.kind, place)
    return f"{what} ({outstanding.state}). {outstanding.remedy}"


def lines(items: Sequence[Any]) -> list[str]:
    shown = [f"Outstanding: {item(each)}" for each in items[:_ITEMS_SHOWN]]
    if len(items) > _ITEMS_SHOWN:
        shown.append(f"Outstanding: {len(items) - _ITEMS_SHOWN} more.")
    return shown


def connection(each: Any) -> str:
    # The client's address is empty if it is not known, as with a Unix socket. Port 0 stands for several.
    client = each.client.removesuffix(":0") if each.client.rpartition(":")[0] else "its host"
    return f"{client} to {each.server}, {each.state}"
