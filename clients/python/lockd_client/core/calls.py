"""Each thing that lockd can be asked. The clients turn these routines into their methods."""

import logging
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, tzinfo
from functools import partial
from typing import Any, Unpack

from lockd_client.answers import (
    NESTED,
    Amendment,
    Applied,
    Availability,
    Ending,
    Job,
    OverlapReport,
    Pauses,
    RunDetail,
    Status,
    Success,
)
from lockd_client.core import work
from lockd_client.core.awaited import Awaited, is_over
from lockd_client.core.effects import Emit, OnDisk, Routine
from lockd_client.core.inputs import (
    Duration,
    Moment,
    PeriodName,
    as_text,
    key_text,
    names,
    to_moment,
    to_seconds,
    zone_name,
)
from lockd_client.core.observing import ObservingLink, link_for
from lockd_client.core.request import Request, Terms
from lockd_client.core.retries import FIRST_TRY_SECONDS, POLL_SECONDS, Link
from lockd_client.errors import Busy, Unavailable
from lockd_client.records import Feed, Rival, Run
from lockd_shared import wire
from lockd_shared.durations import parse_period
from lockd_shared.status_view import gave_up

log = logging.getLogger("lockd_client")

_LARGEST_PAGE = 1000
_APPLIED_BYTES_PER_SECOND = 30_000


def acquire(
    link: Link, name: str, *, guid: str, attempt: int = 1, restart: bool = False, **terms: Unpack[Terms]
) -> Routine[Run]:
    """Take or renew the lease of a plan whose steps are separate processes. Nothing heartbeats."""
    if link.caller.wants_observing(terms.get("observe")):
        asking = ObservingLink(link).start(name, guid, terms, attempt=attempt, restart=restart)
    else:
        asking = Request.new(link, name, guid, terms, attempt=attempt, restart=restart).obtain()
    run: Run = (yield from asking).fields["run"]
    yield OnDisk(partial(link.caller.note_plan, name, key_text(guid), run.observed))
    return run


def running(link: Link, name: str, *, guid: str) -> Routine[Run]:
    """Return the GUID's acquired run, of whatever attempt. Raise LeaseLost unless it is running."""
    run: Run = (yield from link.ask("FindRun", name=name, guid=key_text(guid)))["run"]
    return run


def heartbeat(
    link: Link, name: str, *, guid: str, attempt: int | None = None, token: int | None = None
) -> Routine[Run]:
    link = link_for(link, name, guid)
    reply = yield from link.ask("Heartbeat", name=name, guid=key_text(guid), attempt=attempt, token=token)
    run: Run = reply["run"]
    if "notice" in reply and not run.observed:
        yield OnDisk(partial(_show_once, link, run, reply["notice"]))
    return run


def complete(
    link: Link, name: str, *, guid: str, attempt: int | None = None, token: int | None = None
) -> Routine[Ending]:
    return _end(link, "Complete", name=name, guid=key_text(guid), attempt=attempt, token=token)


def fail(
    link: Link,
    name: str,
    *,
    guid: str,
    attempt: int | None = None,
    token: int | None = None,
    reason: str = "",
) -> Routine[Ending]:
    """End the run as Failed. If it is refused, ended or unknown, `changed` is False."""
    return _end(
        link, "Fail", name=name, guid=key_text(guid), attempt=attempt, token=token, reason=as_text(reason)
    )


def force_release(link: Link, name: str, *, run_id: int, reason: str, now: bool = False) -> Routine[Ending]:
    """Take the lease from that run. Unless `now`, a live holder is told to stop first."""
    reply = yield from link.command("ForceRelease", name=name, run_id=run_id, reason=as_text(reason), now=now)
    return Ending(**reply, changed=True)


def check(link: Link, name: str, *, verify_name: bool = False) -> Routine[Availability]:
    tokens = link.caller.enclosing_tokens(link.addresses)
    reply = yield from link.ask("Check", name=name, verify_name=verify_name, enclosing_tokens=tokens)
    return Availability(**reply)


def succeeded(link: Link, name: str, once: str | date) -> Routine[bool]:
    """Return whether a run with this name and once key has completed."""
    return "succeeded" in (yield from link.ask("Succeeded", name=name, once=key_text(once)))


def success(
    link: Link,
    name: str,
    once: str | date | None = None,
    *,
    this: PeriodName | None = None,
    timezone: str | tzinfo | None = None,
    since: Moment | None = None,
) -> Routine[Success]:
    """Say whether the name has succeeded with a once key, for `this` period, or `since` a time."""
    since = to_moment(since)
    fields = _which_success(once, this, timezone)
    return Success(**(yield from link.ask("Succeeded", name=name, since=since, **fields)))


def wait(
    link: Link,
    name: str | Iterable[str],
    *others: str,
    timeout: Duration | None = None,
    succeeded: str | date | None = None,
    succeeded_this: PeriodName | None = None,
    succeeded_since: Moment | None = None,
    timezone: str | tzinfo | None = None,
    on_warning: Callable[[str], object] | None = None,
) -> Routine[None]:
    """Return once all the names are free, or have succeeded for a once key, this period or since a time.

    Raise Busy after `timeout`. `on_warning` is told of each name that lockd has never seen.
    """
    which = _which_success(succeeded, succeeded_this, timezone)
    if succeeded_since is not None:
        which["since"] = to_moment(succeeded_since)
    awaited = Awaited(link, [*names(name), *others], which, on_warning)
    missing = yield from _poll_until(link, awaited.look, timeout, is_over)
    if missing:
        message = gave_up({each: reply["message"] for each, reply in missing.items()})
        blockers = [blocker for reply in missing.values() for blocker in reply.get("blockers", ())]
        raise Busy(message, blockers=blockers, missing=list(missing))


def _which_success(once: str | date | None, period: str | None, zone: str | tzinfo | None) -> dict[str, Any]:
    fields = {"once": once, "once_per": period, "timezone": zone_name(zone)}
    return {field: key_text(value) for field, value in fields.items() if value is not None}


def mark_once(link: Link, name: str, once: str | date, *, reason: str) -> Routine[Amendment]:
    """Record that the key's work is done. Raise LeaseLost while a run holds the key."""
    reply = yield from link.command("MarkOnce", name=name, once=key_text(once), reason=as_text(reason))
    return Amendment(**reply)


def clear_once(link: Link, name: str, once: str | date, *, reason: str) -> Routine[Amendment]:
    """Let the key's work be done again. Raise LeaseLost while a run holds the key."""
    reply = yield from link.command("ClearOnce", name=name, once=key_text(once), reason=as_text(reason))
    return Amendment(**reply)


def list_names(link: Link, *, prefix: str | None = None) -> Routine[Sequence[str]]:
    """Return the first 200 names that have runs or settings."""
    return list((yield from link.ask("ListNames", prefix=prefix)).get("names", ()))


def pause(
    link: Link, name: str, *, reason: str, prefix: bool = False, duration: Duration | None = None
) -> Routine[Pauses]:
    """Refuse or queue new runs on the name, or on every name that starts with it. Running ones go on."""
    fields = {"name": name, "prefix": prefix, "reason": as_text(reason), "for_seconds": to_seconds(duration)}
    return Pauses(**(yield from link.command("Pause", **fields)))


def resume(link: Link, name: str, *, prefix: bool = False) -> Routine[Pauses]:
    """Lift that pause. The answer lists any others that still cover the name."""
    return Pauses(**(yield from link.command("Resume", name=name, prefix=prefix)))


def drain(
    link: Link, name: str, *, prefix: bool = False, timeout: Duration | None = None
) -> Routine[Sequence[Rival]]:
    """Wait until nothing holds a paused name, and return up to 500 holders that remain after `timeout`.

    Raise Busy if that pause has ended, since new runs could then start at any moment.
    """

    def look(poll_seconds: float) -> Routine[dict[str, Any]]:
        return link.ask("Drain", name=name, prefix=prefix, poll_seconds=poll_seconds)

    reply = yield from _poll_until(
        link, look, timeout, lambda reply: "runs" not in reply or "paused" not in reply
    )
    if "paused" not in reply:
        raise Busy(f"the pause on {name} has ended, so jobs may be running")
    return list(reply.get("runs", ()))


def set_job(
    link: Link,
    name: str,
    *,
    limit: int | None = None,
    max_duration: Duration | None = None,
    expect_every: Duration | None = None,
    vars: Mapping[str, str] | None = None,
    unset_vars: Iterable[str] = (),
    schedule: str | Iterable[str] | None = None,
    within: Duration | None = None,
    timezone: str | None = None,
    owner: str | None = None,
    runbook: str | None = None,
    notify: str | Iterable[str] | None = None,
    remote: bool | None = None,
    unset_remote: bool = False,
) -> Routine[Job]:
    """Change the settings that are given. A duration of 0, or an empty text or list, removes one."""
    reply = yield from link.command(
        "SetJob",
        name=name,
        limit=limit,
        max_duration_seconds=to_seconds(max_duration),
        expect_every_seconds=to_seconds(expect_every, parse_period),
        vars=dict(vars or {}),
        unset_vars=list(unset_vars),
        schedule=schedule if schedule is None or isinstance(schedule, str) else "\n".join(schedule),
        within_seconds=to_seconds(within),
        timezone=timezone,
        owner=owner,
        runbook=runbook,
        notify=[] if notify is None else names(notify) or [""],
        remote=remote,
        unset_remote=unset_remote,
    )
    return _job(**reply)


def job(link: Link, name: str) -> Routine[Job]:
    return _job(**(yield from link.ask("GetJob", name=name)))


def jobs(link: Link, *, prefix: str | None = None) -> Routine[Sequence[Job]]:
    """Return the jobs that have settings of their own, with their defaults filled in."""
    return list((yield from link.whole("ListJobs", prefix=prefix)).get("jobs", ()))


def export_jobs(link: Link, *, prefix: str | None = None) -> Routine[str]:
    """Return the settings as TOML, with secrets masked."""
    pages = [(yield from link.ask("ExportJobs", prefix=prefix))]
    while token := pages[-1].get("next_page_token"):
        pages.append((yield from link.ask("ExportJobs", prefix=prefix, page_token=token)))
    return "".join(page.get("text", "") for page in pages).removesuffix("\n")


def apply_jobs(
    link: Link, toml: str | bytes, *, dry_run: bool = False, prune: bool = False
) -> Routine[Applied]:
    """Apply the contents of a file of jobs, all or none."""
    # Not before now, since no other call needs a TOML parser.
    from lockd_client.job_file import as_document

    document = as_document(toml)
    # A large file takes a busy server longer than any other call may.
    extra = len(document) / _APPLIED_BYTES_PER_SECOND
    fields = {"document": document, "dry_run": dry_run, "prune": prune}
    fields |= {**link.caller.identity(), "request_id": link.caller.new_id()}
    reply = yield from link.call(
        "ApplyJobs", fields, retry_seconds=link.retry_seconds + extra, try_seconds=FIRST_TRY_SECONDS + extra
    )
    return Applied(**reply.fields)


def delete_job(link: Link, name: str) -> Routine[str]:
    """Remove the name's own settings, and return a message for people."""
    return str((yield from link.command("DeleteJob", name=name))["message"])


def table(
    link: Link, target: str, *, scope: str | None = None, **options: Unpack[work.TableOptions]
) -> Routine[str]:
    """Return a work-table name outside any run. A session needs a scope."""
    return work.table(work.WorkOwner(link, {"scope": scope}), target, **options)


def tag(link: Link, *, scope: str | None = None, **options: Unpack[work.TableOptions]) -> Routine[str]:
    return work.tag(work.WorkOwner(link, {"scope": scope}), **options)


def tables(link: Link, *, orphans: bool = False, older_than: Duration | None = None) -> Routine[None]:
    """Yield the unreleased work tables. One with no run is an orphan after `older_than`, or a day."""
    fields: dict[str, Any] = {"orphans": orphans, "older_than_seconds": to_seconds(older_than, parse_period)}
    while True:
        page = yield from link.ask("ListTables", **fields)
        yield Emit(page.get("tables", ()))
        if "next_page_token" not in page:
            return
        fields["page_token"] = page["next_page_token"]


def release_tables(link: Link, *tables: str) -> Routine[str]:
    """Record that the tables have been dropped, and return a message for people."""
    return str((yield from link.command("ReleaseTables", tables=list(tables)))["message"])


def overlaps(link: Link, *, prefix: str | None = None, since: Moment | None = None) -> Routine[OverlapReport]:
    """Say which observed jobs would have waited for each other, and which are safe to guard."""
    return OverlapReport(**(yield from link.ask("ListOverlaps", prefix=prefix, since=to_moment(since))))


def run(link: Link, run_id: int) -> Routine[RunDetail]:
    return RunDetail(**(yield from link.whole("GetRun", run_id=run_id)))


def feeds(link: Link) -> Routine[Sequence[Feed]]:
    return list((yield from link.ask("ListFeeds")).get("feeds", ()))


def forget_feed(link: Link, name: str) -> Routine[str]:
    return str((yield from link.command("ForgetFeed", name=name))["message"])


def status(link: Link, name: str | None = None, *, prefix: str | None = None) -> Routine[Status]:
    return Status(**(yield from link.whole("Status", name=name, prefix=prefix)))


def history(
    link: Link,
    name: str | None = None,
    *,
    prefix: str | None = None,
    claimed: str | None = None,
    status: Iterable[str] = (),
    since: Moment | None = None,
    until: Moment | None = None,
    limit: int | None = None,
) -> Routine[None]:
    """Yield runs, newest first, fetching pages as needed. `status` holds letters, such as "F,A".

    `name` and `prefix` go by a run's own name. `claimed` also finds the runs that wrote or read that name.
    """
    since, until = to_moment(since), to_moment(until)
    statuses = names(status)
    fields: dict[str, Any] = {"name": name, "statuses": statuses, "since": since, "until": until}
    fields["claimed"] = claimed
    left = math.inf if limit is None else limit
    while left > 0:
        reply = yield from link.call(
            "History", {**fields, "prefix": prefix, "page_size": min(left, _LARGEST_PAGE)}
        )
        page = reply.message
        # Each is decoded as it is used, so the next page can be asked for before any has been.
        yield Emit(Run(**wire.read(each, NESTED)) for each in page.runs)
        if not page.next_page_token:
            return
        left -= len(page.runs)
        fields["page_token"] = page.next_page_token


def watch(
    link: Link,
    name: str | None = None,
    *,
    prefix: str | None = None,
    after: int | None = None,
    on_outage: Callable[[Unavailable], object] | None = None,
) -> Routine[Routine[None]]:
    """Return the events after number `after`, or from this call on. They ride out outages with no gap."""
    scope = {"name": name, "prefix": prefix}
    if after is None:
        after = (yield from link.ask("Watch", **scope)).get("cursor", 0)
    return _follow(link, scope, after, on_outage)


def _follow(
    link: Link, scope: dict[str, str | None], cursor: int, on_outage: Callable[[Unavailable], object] | None
) -> Routine[None]:
    reached = False
    while True:
        # Until lockd has answered, ask for a prompt reply, so that an outage shows at once.
        poll_seconds = POLL_SECONDS if reached else 0
        try:
            reply = yield from link.ask("Watch", **scope, after=cursor, poll_seconds=poll_seconds)
        except Unavailable as outage:
            if on_outage:
                on_outage(outage)
            reached = False
            continue
        yield Emit(reply.get("events", ()))
        cursor, reached = reply.get("cursor", 0), True


def _poll_until(
    link: Link,
    look: Callable[[float], Routine[dict[str, Any]]],
    timeout: Duration | None,
    done: Callable[[dict[str, Any]], object],
) -> Routine[dict[str, Any]]:
    """Return the first reply that is `done`, or the last one when time is up."""
    ends = link.now() + (math.inf if timeout is None else to_seconds(timeout))
    reached = False
    while True:
        poll_seconds = min(max(0.0, ends - link.now()), POLL_SECONDS) if reached else 0
        try:
            reply = yield from look(poll_seconds)
        except Unavailable:
            # With no time limit, a wrong address would otherwise hang for ever.
            if link.now() >= ends or (timeout is None and not reached):
                raise
            continue
        if done(reply) or link.now() >= ends:
            return reply
        reached = True


def _show_once(link: Link, run: Run, notice: str) -> None:
    """A plan's heartbeats come from many processes."""
    if link.caller.read_note(("notice", run.token)) != notice:
        link.caller.write_note(("notice", run.token), notice)
        log.warning("%s", notice)


def _end(link: Link, method: str, **fields: Any) -> Routine[Ending]:
    reply = yield from link_for(link, fields["name"], fields["guid"]).command(method, **fields)
    return Ending(run=reply.get("run"), changed="changed" in reply, message=reply.get("message", ""))


def _job(job: Job, **expectation: Any) -> Job:
    return Job(**vars(job) | expectation)
