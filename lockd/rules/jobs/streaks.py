"""Which of a job's repeated troubles are worth an alert, and when it has recovered.

This goes through the event log in order, and uses only the events' own times. A receiver stores the result
with its cursor. So it gets the same alerts whether or not it was down, and whichever replica serves it.
"""

from hashlib import blake2s
from typing import NamedTuple

from lockd.rules.leases.once import COMPLETE_IN_ADVANCE
from lockd.rules.state.model import Event, Outcome
from lockd.rules.state.records import Memory

# Under a day, so that a nightly job is heard of each night, whenever in the night it fails.
LONGEST_SILENCE_SECONDS = 20 * 3600
TOLD_IN_ONE_RUN = 3
# Memory is saved whole. A streak that is forgotten only makes its next alert come at once.
MOST_STREAKS = 2000
OUTAGES_UNTIL_FLAPPING = 3
SUCCESSES_UNTIL_STEADY = 5
# With this many failures in a row, a job that was flapping is plainly down.
_FAILURES_UNTIL_DOWN = 4

# The first success after one of these is a recovery.
_OUTAGES = ("failed", "expired", "missed")
_UNTIL_SUCCESS = (*_OUTAGES, "at_risk")
# One run can raise hundreds of these, and still succeed.
_OF_STEPS = ("rejected", "unreadable_log", "overrun")
_ENDINGS = frozenset(Outcome)


class Streak(NamedTuple):
    times: int
    # In seconds since 1970.
    since: int
    told_at: int
    # The tokens of the streak's first and last runs, which show whether another run came before or after.
    # They are 0 if there was no run.
    first_token: int
    last_token: int


class Relapses(NamedTuple):
    """A job's outages of one kind, each of which began before it was steady again."""

    times: int
    # In seconds since 1970. `told_at` is 0 until it has been called flapping.
    since: int
    told_at: int
    last_at: int
    successes_in_a_row: int

    @property
    def is_flapping(self) -> bool:
        return self.times >= OUTAGES_UNTIL_FLAPPING


class Notice(NamedTuple):
    """What to say of an event."""

    is_due: bool = False
    streak: Streak | None = None
    # By kind, the streaks that this success has ended.
    recovered_from: dict[str, Streak] = {}  # noqa: RUF012 (never changed in place)
    # By kind, how many of this run's alerts were left out.
    left_out: dict[str, int] = {}  # noqa: RUF012 (never changed in place)
    is_last_of_run: bool = False
    # Set if the alert is to say that the job is flapping, or that it no longer is.
    flapping: Relapses | None = None
    steady_after: Relapses | None = None

    @property
    def is_worth_sending(self) -> bool:
        return bool(self.is_due or self.recovered_from or self.steady_after or self.left_out)


def judge(memory: Memory, event: Event, is_wanted: bool) -> tuple[Memory, Notice]:
    """`is_wanted` says that the receiver takes such events of this job. `memory` is not changed."""
    if not (is_wanted or memory) or not event.name_keys:
        return memory, Notice(is_wanted)
    streaks, notice = _Streaks(memory, event), Notice(is_wanted)
    if is_wanted and event.kind in _UNTIL_SUCCESS:
        notice = streaks.relapse(streaks.extend())
    elif is_wanted and event.kind in _OF_STEPS and not _is_overrun_of_run(event):
        notice = streaks.extend_in_run()
    elif event.kind == "corrected":
        streaks.retract_expiry()
    elif event.kind == Outcome.COMPLETE or _is_marked_success(event):
        notice = streaks.steady(notice._replace(recovered_from=streaks.end()))
    if event.kind in _ENDINGS:
        notice = notice._replace(left_out=streaks.close_run())
    return streaks.memory, notice


def _is_marked_success(event: Event) -> bool:
    return event.kind == "once_marked" and not event.description.startswith(COMPLETE_IN_ADVANCE)


def _is_overrun_of_run(event: Event) -> bool:
    """A whole run's overrun is always told, since that run may be hung and holding up all the others."""
    return event.kind == "overrun" and not event.description.startswith("Step ")


class _Streaks:
    def __init__(self, memory: Memory, event: Event) -> None:
        self.memory, self._event = memory, event
        self._now, self._token = int(event.at.timestamp()), event.token or 0
        self._job = blake2s(event.name_keys[0].encode(), digest_size=8).hexdigest()
        if event.backfill:
            # The success of an old period is no recovery from tonight's trouble.
            self._job += " backfill"
        self._run = f"run {event.run_id}"

    def extend(self) -> Notice:
        kind = self._event.kind
        was = self._get(self._job, kind) or Streak(0, self._now, 0, self._token, 0)
        streak = was._replace(times=was.times + 1, last_token=max(was.last_token, self._token))
        is_power_of_two = streak.times.bit_count() == 1
        is_due = is_power_of_two or self._is_long_ago(was.told_at)
        self._put(self._job, kind, streak._replace(told_at=self._now) if is_due else streak)
        return Notice(is_due, streak)

    def extend_in_run(self) -> Notice:
        """A run counts once in its job's streak, which decides whether any of its alerts are told."""
        kind, notice = self._event.kind, Notice()
        if (tally := self._get(self._run, kind)) is None:
            notice = self.extend()
            if self._is_flapping():
                notice = Notice()
            tally = Streak(0, self._now, self._now if notice.is_due else 0, self._token, self._token)
        is_total = kind == "rejected" and self._event.description.endswith(("row in all", "rows in all"))
        # The total speaks for all that were left out.
        times = 1 if is_total else tally.times + 1
        self._put(self._run, kind, tally._replace(times=times))
        is_due = bool(tally.told_at) and times <= TOLD_IN_ONE_RUN
        return notice._replace(is_due=is_due, is_last_of_run=times == TOLD_IN_ONE_RUN)

    def retract_expiry(self) -> None:
        streak = self._get(self._job, "expired")
        was_expiry = "Failed. Expired after" in self._event.description
        if streak and was_expiry and streak.first_token <= self._token <= streak.last_token:
            shorter = streak._replace(times=streak.times - 1)
            self._put(self._job, "expired", shorter if shorter.times else None)

    def end(self) -> dict[str, Streak]:
        for kind in _OF_STEPS:
            if not self._get(self._run, kind):
                self._put(self._job, kind, None)
        found = {kind: streak for kind in _UNTIL_SUCCESS if (streak := self._get(self._job, kind))}
        # Word of an old success says nothing of the failures or deadlines that came after it.
        # A mark has no token, and is never old.
        if self._token and any(streak.last_token > self._token for streak in found.values()):
            return {}
        if self._token and ". Reported late" in self._event.description:
            found = {kind: streak for kind, streak in found.items() if streak.last_token}
        for kind in found:
            self._put(self._job, kind, None)
        return {kind: streak for kind, streak in found.items() if kind in _OUTAGES}

    def relapse(self, notice: Notice) -> Notice:
        """While a job flaps, one alert a day says so, in place of one for each failure."""
        assert notice.streak
        kind, in_a_row = self._event.kind, notice.streak.times
        if (was := self._relapses(kind)) is None or self._is_long_ago(was.last_at):
            self._put(self._job, f"{kind} again", None)
            return notice
        outages = was.times + 1 if in_a_row == 1 else was.times
        relapses = was._replace(times=outages, last_at=self._now, successes_in_a_row=0)
        if relapses.is_flapping and in_a_row < _FAILURES_UNTIL_DOWN:
            notice = Notice()
            if self._is_long_ago(relapses.told_at):
                relapses = relapses._replace(told_at=self._now)
                notice = Notice(is_due=True, flapping=relapses)
        self._put(self._job, f"{kind} again", relapses)
        return notice

    def steady(self, notice: Notice) -> Notice:
        """Count a success. While a job flaps, no recovery is announced, since it would soon be untrue."""
        is_flapping = False
        for kind in _OUTAGES:
            relapses, ended = self._relapses(kind), notice.recovered_from.get(kind)
            if ended and not relapses:
                relapses = Relapses(1, ended.since, 0, self._now, 0)
            # An outage that is still open has outlasted this success.
            if relapses and not self._get(self._job, kind):
                successes = relapses.successes_in_a_row + 1
                if successes >= SUCCESSES_UNTIL_STEADY or self._is_long_ago(relapses.last_at):
                    notice = notice._replace(steady_after=relapses) if relapses.is_flapping else notice
                    relapses = None
                else:
                    relapses = relapses._replace(successes_in_a_row=successes)
                self._put(self._job, f"{kind} again", relapses)
            is_flapping = is_flapping or bool(relapses and relapses.is_flapping)
        return Notice(notice.is_due) if is_flapping else notice

    def close_run(self) -> dict[str, int]:
        left_out = {}
        for kind in _OF_STEPS:
            if (tally := self._get(self._run, kind)) and tally.told_at and tally.times > TOLD_IN_ONE_RUN:
                left_out[kind] = tally.times - TOLD_IN_ONE_RUN
            self._put(self._run, kind, None)
        return left_out

    def _is_flapping(self) -> bool:
        found = filter(None, map(self._relapses, _OUTAGES))
        return any(each.is_flapping and not self._is_long_ago(each.last_at) for each in found)

    def _is_long_ago(self, moment: int) -> bool:
        # The wall clock may have been set back.
        return abs(self._now - moment) >= LONGEST_SILENCE_SECONDS

    def _relapses(self, kind: str) -> Relapses | None:
        stored = self.memory.get(f"{self._job} {kind} again")
        return Relapses._make(stored) if stored else None

    def _get(self, subject: str, kind: str) -> Streak | None:
        stored = self.memory.get(f"{subject} {kind}")
        return Streak._make(stored) if stored else None

    def _put(self, subject: str, kind: str, streak: Streak | Relapses | None) -> None:
        key = f"{subject} {kind}"
        if streak is None and key not in self.memory:
            return
        self.memory = memory = dict(self.memory)
        memory.pop(key, None)
        if streak:
            memory[key] = list(streak)
        if len(memory) > MOST_STREAKS:
            # The first is the one that has gone longest unchanged.
            del memory[next(iter(memory))]
