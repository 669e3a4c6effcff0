"""Which runs are observed: a new one by its option or LOCKD_OBSERVE, and a running one as it was started."""

import os

from lockd_client.core.inputs import to_seconds
from lockd_client.link.endpoints import switch
from lockd_client.link.state import read_note, write_note


def is_wanted(observe: bool | None) -> bool:
    return bool(switch("LOCKD_OBSERVE")) if observe is None else observe


def seconds() -> float:
    """Return how long an observed job waits for each answer."""
    return to_seconds(os.environ.get("LOCKD_OBSERVE_TIMEOUT", "").strip() or 1)


def is_inside() -> bool:
    """LOCKD_OBSERVED holds the run's token, so it says nothing of a guarded run inside that one."""
    return bool(token := os.environ.get("LOCKD_TOKEN")) and token == os.environ.get("LOCKD_OBSERVED")


def is_observed(name: str, guid: str) -> bool | None:
    """Return None if this host does not know how the run was started."""
    is_enclosing_run = name == os.environ.get("LOCKD_NAME") and guid == os.environ.get("LOCKD_GUID")
    if is_enclosing_run and "LOCKD_TOKEN" in os.environ:
        return is_inside()
    kind = read_note(("plan", name, guid))
    return kind == "observed" if kind else None


def may_be(name: str, guid: str) -> bool:
    """Return False if the run is guarded, and there is no need to ask lockd."""
    known = is_observed(name, guid)
    return is_wanted(None) if known is None else known


def note_plan(name: str, guid: str, is_observed: bool) -> None:
    """The plan's later steps are other processes, and may have no lockd to ask."""
    if is_observed or os.environ.get("LOCKD_OBSERVE") or read_note(("plan", name, guid)):
        write_note(("plan", name, guid), "observed" if is_observed else "guarded")
