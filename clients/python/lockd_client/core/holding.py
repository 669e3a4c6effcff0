"""A run or a step that this process holds: its heartbeats, its deadline and its ending."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from lockd_client.core.effects import OnDisk, Routine, Sleep
from lockd_client.core.findings import NOTHING_FOUND, Findings, RemoteWork
from lockd_client.core.inputs import as_text
from lockd_client.core.retries import FIRST_TRY_SECONDS, Link, Reply
from lockd_client.errors import Busy, LeaseLost, LockdError, NotPermitted, TooManyErrors

if TYPE_CHECKING:
    from lockd_client.records import Run

# After a new connection is found, heartbeats go at the first of these intervals for the second of these
# times. lockd can end a session only if it knows that the session began before the latest heartbeat.
_HURRIED_INTERVAL_SECONDS, _HURRY_SECONDS = 0.6, 1.5
_FOLLOW_SECONDS = 0.05
_MOST_REMOTE = 20
# For a call that must outlast an outage, such as an ending that is delivered in the background.
LONG_PATIENCE_SECONDS = 86400


class WorkOutcome(NamedTuple):
    """How a run's work ended, whatever that work was. It becomes a Complete or a Fail request."""

    failure: str | None
    # When the work ended, on the link's clock. None if that was past the deadline, since only lockd can then
    # say whether the lease was still held.
    ended_at: float | None = None
    exit_code: int | None = None
    errors: int | None = None
    work_may_go_on: bool = False
    # A supervisor watched its connections, so finding none proves that there are none.
    is_watched: bool = False
    # The files that `errors` came from.
    counted_logs: str = ""


class Heartbeater(Protocol):
    """Sends a holding's heartbeats in the background."""

    def wake(self) -> None: ...
    def stop(self) -> None: ...


def why_held(run: "Run") -> str:
    remedies = " ".join(dict.fromkeys(each.remedy for each in run.outstanding))
    return f"{run.name} stays held: run {run.id} is stale, and waits for {run.settling}. {remedies}".strip()


def heartbeat_interval(ttl_seconds: float) -> float:
    # The cap is how soon a holder with a long TTL hears of a force-release.
    return min(ttl_seconds / 5, 15)


class Holding:
    """The holder's side of a lease, from the grant to the end of the run or step."""

    # None if it sends no heartbeats, as for a step that its run's own supervisor covers.
    heartbeater: Heartbeater | None = None
    # Other work in the process may use its connections too.
    are_connections_shared = False

    def __init__(
        self, link: Link, grant: Reply, step_id: str = "", findings: Findings = NOTHING_FOUND
    ) -> None:
        """`step_id` is made up for each try of a step, and is empty for a run."""
        self._link, self._step_id = link, step_id
        # Called after each try at a heartbeat.
        self.on_news: Callable[[], object] = _do_nothing
        # Called with what lockd has to tell the user, when that changes. It must not block.
        self.on_notice: Callable[[str], object] = _do_nothing
        # The last notice that the user saw. The request has already shown the one in the grant.
        self._notice: str = getattr(grant.message, "message", "")
        self._is_silent = False
        self.grant = grant
        # The message itself: most holders read only a few of its fields.
        self.run = run = grant.message.run
        self.interval = heartbeat_interval(run.ttl_seconds)
        self._try_seconds = min(self.interval, FIRST_TRY_SECONDS)
        self.renewed_at = grant.sent_at
        self.beats_at = self.renewed_at + self.interval
        # Why the work must stop, once lockd has said so, and whether the name has already passed on.
        self.lost: str | None = run.stop_reason or None
        self.gone = False
        self.findings = findings
        # lockd may have been told of some work, and then has to hear that it has ended.
        self.has_found_any = bool(step_id or findings.gist)
        # Remote work that the holder has declared, besides what the supervisor has found.
        self._known_remote: list[RemoteWork] = []
        self._is_short_of_room = self._has_failed = False
        self._has_told_of_programs = bool(findings.programs)
        self._leftovers: str | None = None
        self._flag_leftovers_at = math.inf
        self.is_settling = False
        self._hurry_ends = 0.0
        # Returns fresh findings. It is set by a holder that has no thread to keep them up to date.
        self.follow: Callable[[], Findings] | None = None
        # The outcome that was last put in the outbox, and its key there if it could be written.
        self._saved_outcome: WorkOutcome | None = None
        self._saved_key: str | None = None
        self.credentials = {"name": run.name, "guid": run.guid, "token": run.token}

    @property
    def deadline(self) -> float | None:
        """The moment, on the link's clock, from which another holder may exist. None under `hold`."""
        return None if self.run.on_expiry == "hold" else self.renewed_at + self.run.ttl_seconds

    @property
    def is_past_deadline(self) -> bool:
        return (deadline := self.deadline) is not None and self._link.now() >= deadline

    @property
    def stops_at(self) -> float:
        """When work that can be stopped must stand still."""
        return math.inf if (deadline := self.deadline) is None else deadline - self.margin_seconds

    @property
    def database_ports(self) -> Sequence[int]:
        ports: Sequence[int] = self.grant.message.database_ports
        return ports

    @property
    def is_saved(self) -> bool:
        return self._saved_key is not None

    @property
    def margin_seconds(self) -> float:
        """How long before the deadline the work is stopped."""
        return float(min(0.1 * self.run.ttl_seconds, 5))

    def why_stop(self, margin_seconds: float = 0) -> str | None:
        """Return why work that nothing can suspend must stop, if it must."""
        if (deadline := self.deadline) is not None and self._link.now() >= deadline - margin_seconds:
            self.lost = self.lost or "no heartbeat reached lockd for a whole TTL"
        return self.lost

    def note(self, findings: Findings, is_final: bool = False) -> None:
        # A program is news only if lockd knows of no other. Otherwise a job that starts many programs would
        # send hurried heartbeats all the time.
        is_news = not findings._replace(programs=()).gist <= self.findings.gist
        is_news |= bool(findings.programs) and not self._has_told_of_programs
        self.findings = findings
        self.has_found_any |= is_news
        if is_news and not is_final:
            self._hurry()

    def note_remote(self, kind: str, place: str, was_abandoned: bool = False) -> None:
        if (remote := RemoteWork(kind, place, was_abandoned)) not in self._known_remote:
            self._known_remote.append(remote)
            self.has_found_any = True
            self._hurry()

    def note_leftovers(self, names: Sequence[str]) -> None:
        """lockd flags them if they are still there after about a TTL."""
        self._leftovers = as_text(", ".join(names))
        self._flag_leftovers_at = self._link.now() + self.run.ttl_seconds - self.interval

    def report_fields(self) -> dict[str, Any]:
        """Return what a request says of the work."""
        findings, was_cut_short = self.findings, self._was_cut_short(self._has_failed)
        if not (self.has_found_any or was_cut_short):
            return {}
        now, self._has_told_of_programs = self._link.now(), bool(findings.programs)
        remote = self._remote[:_MOST_REMOTE]
        said = {"programs": findings.programs, "remote": remote, "was_cut_short": was_cut_short}
        return {
            "supervisor": {"id": self._step_id, "reported": now, **said},
            "connections": findings.reported(now, self.are_connections_shared, self._is_short_of_room),
        }

    def heartbeats(self) -> Routine[None]:
        """Send heartbeats, even after a request to stop. The name must stay held until the work stops."""
        while not (self._is_silent or self.gone):
            if (rest := self.beats_at - self._link.now()) > 0:
                yield Sleep(rest)
                continue
            self.beats_at = math.inf
            was_answered = yield from self.heartbeat(math.inf, self.on_news)
            is_hurried = self.renewed_at < self._hurry_ends
            interval = min(self.interval, _HURRIED_INTERVAL_SECONDS) if is_hurried else self.interval
            due = self.renewed_at + interval if was_answered else self._link.now() + self._try_seconds / 4
            self.beats_at = min(self.beats_at, due)
            self.on_news()

    def heartbeat(
        self, retry_seconds: float, on_trouble: Callable[[], object] | None = None
    ) -> Routine[bool]:
        def fields() -> dict[str, Any]:
            leftovers = self._leftovers if self._link.now() >= self._flag_leftovers_at else None
            return {**self.credentials, **self.report_fields(), "leftovers": leftovers, "brief": True}

        try:
            reply = yield from self._link.call(
                "Heartbeat",
                fields,
                retry_seconds=retry_seconds,
                try_seconds=self._try_seconds,
                on_trouble=on_trouble,
            )
        except LeaseLost as error:
            if not self._is_silent:
                self.lost = self.lost or str(error)
            self.gone = True
        except Busy:
            self._is_short_of_room = True
            return False
        except LockdError:
            # A key that lockd refuses may be put right. Meanwhile the deadline does its work.
            return False
        else:
            self.renewed_at = reply.sent_at
            self.lost = self.lost or reply.message.stop_reason or None
            if (notice := reply.message.notice) and notice != self._notice:
                self._notice = notice
                self.on_notice(notice)
        return True

    def report(
        self, counts: dict[str, object], outcome: WorkOutcome, retry_seconds: float
    ) -> Routine[str | None]:
        """Send the last counts, just before `end`. Return why the errors are too many, if they are."""
        fields = {**self.credentials, **counts, "request_id": f"{self.run.token}-report"}
        reply = yield from self._link.call(
            "Report", fields, retry_seconds=retry_seconds, on_trouble=partial(self.save, outcome)
        )
        return reply.message.too_many_errors or None

    def announce(self, outcome: WorkOutcome, retry_seconds: float) -> "Routine[Run | None]":
        """Have the outcome recorded while something is outstanding. Heartbeats go on, until `end`."""
        reply = yield from self._tell(outcome, retry_seconds)
        self.is_settling = reply.message.run.state == "settling"
        self._hurry()
        return self._judged(reply)

    def end(
        self,
        outcome: WorkOutcome,
        retry_seconds: float,
        on_settling: Callable[[Findings], object] | None = None,
    ) -> "Routine[Run | None]":
        """End the run, once nothing is watched any more. Raise LeaseLost if it had ended another way."""
        if self.findings.is_watched and not self.is_settling:
            # The final request, below, raises the same error.
            with suppress(LeaseLost, TooManyErrors):
                yield from self.announce(outcome, retry_seconds)
        if self.is_settling:
            yield from self._await_quiet(on_settling or _do_nothing)
        self.fall_silent()
        reply = yield from self._tell(outcome, retry_seconds)
        if self._saved_key:
            yield OnDisk(partial(self._link.outbox.discard, self._saved_key))
        return self._judged(reply)

    def end_step(
        self,
        how: dict[str, Any],
        retry_seconds: float | None,
        on_settling: Callable[[Findings], object] | None = None,
    ) -> Routine[Reply]:
        """End the step, once nothing is watched any more."""
        yield from self._await_quiet(on_settling or _do_nothing)
        self.fall_silent()
        self.findings, self._has_failed = self.findings.unwatched(), bool(how.get("failed"))
        request = {**self.credentials, **how, **self.report_fields(), "request_id": f"{self._step_id}-end"}
        return (yield from self._link.call("EndStep", request, retry_seconds=retry_seconds))

    def end_patiently(self, outcome: WorkOutcome) -> Routine[None]:
        with suppress(LockdError):
            yield from self.end(outcome, LONG_PATIENCE_SECONDS)

    def fall_silent(self) -> None:
        self._is_silent = True
        if self.heartbeater:
            self.heartbeater.stop()

    def save(self, outcome: WorkOutcome) -> None:
        """Put the ending in the outbox, in case this process does not live to deliver it."""
        # An ending is not kept while work is outstanding. Whoever delivered it later could not say when that
        # work had ended, and lockd may not know of the work at all.
        if self._saved_outcome == outcome or not self.findings._replace(remote=self._remote).is_clear:
            return
        ending = self._ending(outcome) | {
            "was_cut_short": self._was_cut_short(has_failed=bool(outcome.failure)),
            # It supersedes the last heartbeat, which may have listed some work.
            "reported": self._link.now() if self.has_found_any else None,
        }
        key = self._link.outbox.save(_method(outcome), ending)
        if self._saved_key and self._saved_key != key:
            self._link.outbox.discard(self._saved_key)
        self._saved_outcome, self._saved_key = outcome, key

    @property
    def _remote(self) -> list[RemoteWork]:
        """All known remote work. Web requests sort last, so they are what a limit cuts off."""
        return sorted({*self._known_remote, *self.findings.remote})

    def _was_cut_short(self, has_failed: bool) -> bool:
        """Work that was interrupted and succeeded all the same does not count as cut short."""
        return has_failed and self.findings.is_interrupted

    def _judged(self, reply: Reply) -> "Run | None":
        """Return the run if it keeps its names, or if it has failed."""
        match reply.message.verdict:
            case "unknown":
                raise LeaseLost(f"lockd has no record of run {self.run.id}")
            case "too_many_errors":
                raise TooManyErrors(reply.message.run.too_many_errors)
            case "lost":
                raise LeaseLost(reply.message.message.removeprefix("nothing changed: "), reply.fields["run"])
        run: Run | None = reply.fields["run"] if reply.message.HasField("run") else None
        return run

    def _await_quiet(self, on_settling: Callable[[Findings], object]) -> Routine[None]:
        if self.findings.is_watched:
            on_settling(self.findings)
        while self.findings.is_watched and not self.gone:
            yield Sleep(_FOLLOW_SECONDS)
            self._refresh()

    def _tell(self, outcome: WorkOutcome, retry_seconds: float) -> Routine[Reply]:
        self._has_failed = bool(outcome.failure)

        def fields() -> dict[str, Any]:
            self._refresh()
            answer = {} if outcome.failure else {"brief": True, "explain": True}
            return {**self._ending(outcome), **self.report_fields(), **answer}

        save = partial(self.save, outcome)
        try:
            return (
                yield from self._link.call(
                    _method(outcome),
                    fields,
                    retry_seconds=retry_seconds,
                    try_seconds=self._try_seconds,
                    on_trouble=save,
                )
            )
        except NotPermitted:
            # The key may be put right.
            yield OnDisk(save)
            raise

    def _ending(self, outcome: WorkOutcome) -> dict[str, Any]:
        ending = {**self.credentials, "request_id": f"{self.run.token}-end", "exit_code": outcome.exit_code}
        if outcome.failure:
            return ending | {
                "reason": outcome.failure,
                "work_may_go_on": outcome.work_may_go_on,
                "all_closed": outcome.is_watched and self.findings.is_clear,
            }
        return ending | {
            "late_seconds": max(0.0, self._link.now() - outcome.ended_at) if outcome.ended_at else None,
            "errors": outcome.errors,
            "counted_logs": outcome.counted_logs or None,
            "report_id": f"{self.run.token}-report" if outcome.errors else None,
        }

    def _refresh(self) -> None:
        if self.follow:
            self.note(self.follow())

    def _hurry(self) -> None:
        now = self._link.now()
        was_hurried, self._hurry_ends = now < self._hurry_ends, now + _HURRY_SECONDS
        if self.heartbeater and not was_hurried:
            self.beats_at = now
            self.heartbeater.wake()


def _do_nothing(*_: object) -> None:
    pass


def _method(outcome: WorkOutcome) -> str:
    return "Fail" if outcome.failure else "Complete"
