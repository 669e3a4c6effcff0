"""What people are told of each kind of outstanding work."""

import shlex
from collections.abc import Sequence

from lockd.rules.state.places import HTTP_WAREHOUSES
from lockd.rules.state.signs import Sign, SignKind

_PLACES_NAMED = 3

# By kind and state. Each follows "it waits for".
AWAITED = {
    ("process", "watched"): "{} to end",
    ("process", "unknown"): "proof of the end of {}, which lockd cannot see",
    ("connection", "watched"): "{} to hang up",
    ("connection", "unknown"): "an admin to check its session on {}, which lockd cannot see",
    ("remote", "unknown"): "an admin's word that the work which it launched through {} has stopped",
}

WATCHED_PROGRAM = "It clears when the program ends. To hurry it, stop the program."
LAPSING_PROGRAM = "Its supervisor is silent. It clears once that has lasted for the run's whole TTL."
UNKNOWN_PROGRAM = (
    "Its supervisor is silent. Check that the program has ended, then force-release the run. "
    "To make this automatic, start it with `lockctl run` or `lockctl step`, under --on-expiry settle."
)
SILENT_JOB = (
    "It clears if its holder returns. If the job is dead, force-release the run. "
    "To make this automatic, start the job with `lockctl run`, under --on-expiry settle."
)
WATCHED_REMOTE = "It clears when the warehouse or the probe says that this work has ended."
LEFT_BEHIND = "It may still be at work, so the run will need proof of its end before its names pass on."
_PROBE = "probe:PROGRAM"
_BEFORE_RELEASING = "A waiting retry then starts at once, so first see docs/guard-a-job.md#free-a-stuck-lock."


def warehouse(last_word: str) -> str:
    progress = f"lockd waits for {last_word}" if last_word else "lockd is looking for the run's sessions"
    return f"{progress}. That clears by itself. To free the name without waiting, use force-release --now."


def watched_connection(name: str, is_covered: bool) -> str:
    remedy = "It clears when the statement ends. To hurry it, end the session."
    if is_covered:
        return remedy
    return f"{remedy} To have lockd end a failed run's sessions, start it with {_option(name)}."


def unknown_connection(name: str) -> str:
    return (
        "Check that the run's sessions there have ended, and whether they committed. "
        f"Then force-release the run. {_BEFORE_RELEASING} "
        f"To make this automatic, give lockd a login to that database with {_option(name)}. "
        "If this address is a connection pooler's, such as PgBouncer's, add it to that URL as lockd_via."
    )


def unknown_remote(name: str, sign: Sign) -> str:
    remedy = f"Check that this work has stopped, then force-release the run. {_BEFORE_RELEASING}"
    if sign.kind is SignKind.UNTRACKED:
        return remedy
    if sign.kind is SignKind.CLIENT and sign.place in HTTP_WAREHOUSES:
        means = f"a login with {_option(name, f'{sign.place}://...')}"
    elif sign.kind in (SignKind.HIDDEN, SignKind.REQUEST, SignKind.DECLARED):
        means = f"a login with {_option(name)}, or a probe with {_option(name, _PROBE)}"
    else:
        means = f"a probe with {_option(name, _PROBE)}"
    remedy += f" To make this automatic, give lockd {means}."
    if _PROBE in means:
        remedy += " A probe is a program of yours that tells lockd whether the work is still running."
    if sign.kind in (SignKind.DECLARED, SignKind.ANNOUNCED):
        return remedy
    if sign.place == "ssh":
        remedy += " Or make ssh's whole command a `lockctl step`."
    return (
        f"{remedy} Only if the job never leaves work running elsewhere, not even a query, "
        f"set `remote = false` with `lockctl job set {shlex.quote(name)} --no-remote`."
    )


def listed(places: Sequence[str]) -> str:
    named = ", ".join(places[:_PLACES_NAMED])
    return f"{named} and others" if len(places) > _PLACES_NAMED else named


def _option(name: str, place: str = "URL") -> str:
    team, slash, _ = name.partition("/")
    return f"--warehouse {shlex.quote(team + slash)}={place}"
