"""Which events are worth an alert, and what each alert says."""

import shlex
from datetime import UTC, datetime
from typing import NamedTuple
from urllib.parse import urlencode

from lockd.rules.jobs.streaks import SUCCESSES_UNTIL_STEADY, Notice, Streak
from lockd.rules.state.model import Event, Job, Outcome, Run
from lockd.rules.state.outstanding import Kind, Visibility
from lockd.rules.text import notes, wording
from lockd_shared import outstanding_view, waits_view

# What happened, and what to do next.
_ALERTS = {
    "failed": ("failed", "Look at the job's own log, then run it again. Details: {show}"),
    "expired": (
        "lost its lease",
        "Its holder went silent, and the name was freed. Check the host before you run it again: "
        "if the job had succeeded, the host says so when it is back.",
    ),
    "stale": ("is stale", "It blocks every later run. If its work is dead, free the name: {release}"),
    "outlived": (
        "succeeded, but left work running",
        "It keeps its names, and counts as a success once that work has ended. See what is left: {show}\n"
        "To stop waiting, and record it as Complete: {release}",
    ),
    "force_released": ("was force-released", "Check what it left half done before it runs again: {show}"),
    "overrun": ("is taking too long", "It keeps its lease. See where it is: {show}\nTo stop it: {release}"),
    "leftovers": (
        "left processes behind",
        "They keep the lease. End them on its host, or: {release}\n"
        "If the job always leaves a helper, such as gpg-agent, run it with --leftovers stop.",
    ),
    "missed": (
        "has not succeeded in time",
        "Whatever needs its data is working with old data. See what it is doing now: {status}\n"
        "Check its scheduler, and what became of its last runs: {history}",
    ),
    "at_risk": (
        "may miss its deadline",
        "It is not late yet. If it is not running, start it or clear what is in its way: {status}",
    ),
    "suspect": (
        "succeeded, but may have done nothing",
        "Check that its input had arrived. It counts as a success, so what waits for it goes ahead: {show}",
    ),
    "rejected": (
        "rejected rows",
        "Correct them and load them again. See the counts, and the start of any error log: {show}",
    ),
    "unreadable_log": (
        "may have rejected rows",
        "Its error log could not be read, so nothing shows that its load was clean. Find the log: {show}",
    ),
    "corrected": (
        "had in fact succeeded",
        "Its success was reported late. Do not run it again. Details: {show}",
    ),
    "repeated": ("was done twice", "Check its tables for rows that were loaded twice, or undone: {history}"),
    "recovered": (
        "is on hold",
        "Check on your hosts which jobs are really running, since lockd may not know of them all. "
        "The hold ends by itself. To end it sooner: {resume}",
    ),
    "busy": ("was refused", "Another run was in the way. See who: {history}"),
    "paused": ("was refused", "A pause was in the way. Run it again once that is lifted: {status}"),
    "timed_out": ("gave up waiting", "See who was in the way, then run it again: {history}"),
    "lapsed": (
        "lost its turn",
        "It was waiting in the queue, and stopped answering. Check its host, then run it again.",
    ),
    "complete": ("completed", "There is nothing to do."),
}
# An observed run has no lease to keep or lose, and a force-release would not stop it.
_OF_OBSERVED = {
    "expired": (
        "went silent",
        "It may still be running. Check its host: if the job succeeds, the host says so when it is back.",
    ),
    "force_released": ("was force-released", "Only its record was ended, so it may still be running: {show}"),
    "overrun": ("is taking too long", "See where it is: {show}\nIt can be stopped only on its host."),
    "leftovers": ("left processes behind", "They block nobody. End them on its host."),
}
OPTIONAL = {"refused": ("busy", "paused", "timed_out", "lapsed"), "complete": ("complete",)}
ALWAYS = frozenset(_ALERTS).difference(*OPTIONAL.values())

_RECOVERY = (
    "has recovered",
    "There is nothing to do, unless the runs that it lost must be made up: {history}",
)
_FLAPPING = ("is flapping", "Its successes hide a fault that keeps coming back. See its last runs: {history}")
_SUMMARY = ("had more trouble in its steps", "See all of its steps: {show}")
_COUNTED_AS = {
    "failed": "failure",
    "expired": "lost lease",
    "missed": "missed deadline",
    "at_risk": "warning",
    "rejected": "run",
    "unreadable_log": "run",
    "overrun": "run",
}
_WAITS_NAMED = 3
_LEFT_OUT_AS = {"rejected": "rejected rows", "unreadable_log": "unreadable logs", "overrun": "slow steps"}


class Alert(NamedTuple):
    title: str
    body: str
    is_good_news: bool


def compose(
    event: Event, notice: Notice, run: Run | None, job: Job | None, dashboard: str, waiter: Run | None = None
) -> Alert:
    headline, advice = _wording(event, notice, run)
    if notice.is_due and notice.streak and notice.streak.times > 1:
        headline += f" ({notice.streak.times} times)"
    lines = [event.description, *_remarks(event, notice)]
    if run and event.kind in ("stale", "outlived"):
        lines += outstanding_view.lines(run.outstanding)
    if waiter and waiter.waited_for:
        lines += ["", *_waits(waiter, dashboard)]
    lines += ["", *_facts(event, run, job, dashboard)]
    return Alert(
        f"lockd: {'every job' if event.prefix else event.name} {headline}",
        "\n".join([*lines, "", advice.format(**_commands(event))]),
        event.kind in ("complete", "once_marked") and not notice.left_out,
    )


def _wording(event: Event, notice: Notice, run: Run | None) -> tuple[str, str]:
    """Return what happened, and what to do next."""
    if notice.recovered_from or notice.steady_after:
        return _RECOVERY
    if notice.flapping:
        return _FLAPPING
    headline, advice = _ALERTS[event.kind] if notice.is_due else _SUMMARY
    if notice.is_due and run and run.observed:
        return _OF_OBSERVED.get(event.kind, (headline, advice))
    if event.kind != "stale" or run is None:
        return headline, advice
    unknown = {item.kind for item in run.outstanding if item.state is Visibility.UNKNOWN}
    if Kind.REMOTE in unknown:
        advice = "It blocks every later run. Once the work that it launched has stopped: {release}"
    elif any(item.kind is Kind.WAREHOUSE for item in run.outstanding):
        advice = (
            "lockd keeps trying, and frees the name when it can. To free it with no check: {release} --now"
        )
    elif run.is_settling and not unknown:
        headline, advice = "is still settling", "It ends by itself when that work does. Details: {show}"
    elif Kind.CONNECTION in unknown:
        advice = (
            "It blocks every later run. Its ports and application name are in: {show}\n"
            "If its sessions have ended, free the name: {release}"
        )
    if run.outcome is Outcome.COMPLETE:
        advice += "\nIts job succeeded, so it is recorded as Complete when it is freed."
    return headline, advice


def _remarks(event: Event, notice: Notice) -> list[str]:
    remarks = [f"It follows {_counted(kind, streak)}." for kind, streak in notice.recovered_from.items()]
    if notice.streak and notice.streak.times > 1:
        remarks.append(
            f"That makes {_counted(event.kind, notice.streak)}. "
            "While this goes on, alerts come ever more rarely, but at least daily."
        )
    if relapses := notice.flapping:
        remarks.append(
            f"It fails and succeeds by turns, and has gone wrong {relapses.times} times since "
            f"{_minute(relapses.since)}. While this goes on, you will hear of it once a day. "
            f"It has recovered once it succeeds {SUCCESSES_UNTIL_STEADY} times in a row."
        )
    if relapses := notice.steady_after:
        remarks.append(
            f"It has stopped flapping, after going wrong {relapses.times} times "
            f"since {_minute(relapses.since)}."
        )
    if notice.is_last_of_run:
        remarks.append("Any more like this in this run will be summed up when it ends.")
    for kind, count in notice.left_out.items():
        remarks.append(
            f"Left out: {notes.plural(count, 'more alert')} about {_LEFT_OUT_AS[kind]} in this run."
        )
    return remarks


def _waits(run: Run, dashboard: str) -> list[str]:
    lines = [f"What was in the way of run {run.id} ({dashboard}/run?id={run.id}):"]
    for wait in sorted(run.waited_for, key=lambda wait: -wait.seconds)[:_WAITS_NAMED]:
        page = f"run?id={wait.run_id}" if wait.run_id else f"history?{urlencode({'claimed': wait.name})}"
        lines.append(f"{waits_view.sentence(run, wait)}: {dashboard}/{page}")
    if (others := len(run.waited_for) - _WAITS_NAMED) > 0:
        lines.append(f"And {others} more: lockctl show {run.id}")
    return lines


def _counted(kind: str, streak: Streak) -> str:
    return f"{notes.plural(streak.times, _COUNTED_AS[kind])} since {_minute(streak.since)}"


def _minute(seconds: int) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC"


def _facts(event: Event, run: Run | None, job: Job | None, dashboard: str) -> list[str]:
    lines = [f"Name: {event.name}", f"At: {event.at:%Y-%m-%d %H:%M:%S} UTC"]
    if run:
        lines += [
            f"Run: {run.id}, GUID {run.guid}",
            f"Started by: {wording.caller(run.user, run.host, run.key_label)}",
        ]
        if run.observed:
            lines.append("Observed: this run waits for nobody, and keeps nobody out")
        if run.errors:
            lines.append(f"Errors in this run: {run.errors}")
    if job and job.owner:
        lines.append(f"Owner: {job.owner}")
    if job and job.runbook:
        lines.append(f"Runbook: {job.runbook}")
    page = ""
    if run:
        page = f"run?id={run.id}"
    elif job:
        page = f"job?{urlencode({'name': event.name})}"
    return [*lines, f"Link: {dashboard}/{page}"]


def _commands(event: Event) -> dict[str, str]:
    name = shlex.quote(event.name)
    return {
        "show": f"lockctl show {event.run_id}",
        "release": wording.force_release_command(event.name, event.run_id or 0),
        "history": f"lockctl history {name}",
        "resume": f"lockctl resume {name} --prefix",
        "status": f"lockctl status {name}",
    }
