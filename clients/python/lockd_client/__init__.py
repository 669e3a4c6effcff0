"""The Python client of lockd.

with Client().lease("dw/nightly", wait=300) as lease:
    ...
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lockd_client.api import *  # noqa: F403
else:
    # On first use, so that `lockctl run` loads only the few modules that it needs.
    def __getattr__(name: str) -> object:
        if name in _SUBMODULES:
            return import_module(f"lockd_client.{name}")
        if "__all__" not in globals():
            api = vars(import_module("lockd_client.api"))
            offered = {each: value for each, value in api.items() if not each.startswith("_")}
            globals().update(offered, __all__=list(offered))
        if name not in globals():
            raise AttributeError(f"module 'lockd_client' has no attribute {name!r}")
        return globals()[name]

    # `from lockd_client import error_log` looks for an attribute before it imports.
    _SUBMODULES = ("archive", "error_log", "errors", "records", "watchdog")
