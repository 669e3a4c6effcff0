"""Two schedulers and an operator share one nightly load for a fortnight, over a change of the clocks.

For more seeds than the suite has time for, set FORTNIGHT_SEEDS to their number.
"""

import heapq
import itertools
import os
import random
from collections import Counter
from datetime import UTC, date, datetime, time, timedelta
from functools import partial
from zoneinfo import ZoneInfo

import pytest

from lockd.rules.history.queries import Succeeded
from lockd.rules.jobs import streaks
from lockd.rules.jobs.job_settings import SetJob
from lockd.rules.leases.holder import Complete, Fail
from lockd.rules.leases.once import MarkOnce
from lockd.store.read import names
from lockd_shared.periods import terms_of
from tests.rules.test_schedules import go_to

NIGHTS = 14
SECOND, MINUTE, HOUR, DAY = (timedelta(seconds=count) for count in (1, 60, 3600, 86400))
WITHIN = 3 * HOUR
CHANGES = [
    ("Europe/Berlin", date(2027, 3, 28)),
    ("Europe/Berlin", date(2027, 10, 31)),
    ("America/New_York", date(2027, 11, 7)),
    # Its clocks skip midnight.
    ("America/Santiago", date(2027, 9, 5)),
]


class Fortnight:
    """It knows which night each run is meant for, and works out the starts without lockd's help."""

    def __init__(self, story, seed):
        self.story, self.random = story, random.Random(seed)
        zone, change = CHANGES[seed % len(CHANGES)]
        self.zone, self.first = ZoneInfo(zone), change - self.random.randint(2, 11) * DAY
        self.at = self.random.choice([time(0), time(2, 30), time(23)])
        # Whether a night loads its own day, or the one before.
        self.lag = self.random.choice([0, 0, 1])
        self.loads, self.done_at, self.holidays, self.night_of = Counter(), {}, set(), {}
        self._agenda, self._order = [], itertools.count()

    def start(self, night):
        wanted = datetime.combine(self.first + night * DAY, self.at)
        moment = wanted.replace(tzinfo=self.zone).astimezone(UTC) - 2 * HOUR
        while moment.astimezone(self.zone).replace(tzinfo=None) < wanted:
            moment += 30 * MINUTE
        return moment

    def key(self, night):
        return f"{self.first + (night - self.lag) * DAY}"

    def former_key(self, night):
        return self.start(night - self.lag).isoformat()

    def cron(self, night):
        is_in_time = self.story.wall() <= self.start(night) + WITHIN
        return {"once_per": "day"} if is_in_time and not self.lag else self.by_hand(night)

    def airflow(self, night):
        return terms_of("day", self.start(night - self.lag).astimezone(self.zone), self.former_key(night))

    def by_hand(self, night):
        return {"once": self.key(night)}

    def plan(self):
        for night in (-3, -2):
            self.later(self.start(night), self.load_with_the_old_plug_in, night)
        go_to(self.story, self.start(-4))
        settings = {"schedule": f"{self.at.minute} {self.at.hour} * * *", "timezone": self.zone.key}
        self.later(
            self.start(0) - HOUR,
            partial(self.story.ask, SetJob, name="a", within_seconds=WITHIN.seconds, **settings),
        )
        for night in range(NIGHTS):
            start = self.start(night)
            self.later(start + WITHIN + SECOND, lambda: None)
            if night and self.chance(0.15):
                self.later(start - self.between(HOUR, 50 * HOUR), self.mark_holiday, night)
            for scheduler in (self.cron, self.airflow):
                # On the first night one of them starts, since that is how lockd learns the lag.
                if self.chance(0.6) or (night, scheduler) == (0, self.cron):
                    self.later(start + self.between(-24 * SECOND, MINUTE), self.attempt, night, scheduler, 3)
            if night and self.chance(0.1):
                self.later(start - self.between(MINUTE, HOUR), self.attempt, night, self.by_hand, 1)
            for latest in (WITHIN, 20 * HOUR):
                if night and self.chance(0.5):
                    old = night - self.random.choice([1, 1, 2, 3, 30])
                    self.later(start + self.between(3 * MINUTE, latest), self.attempt, old, self.by_hand, 1)
            if self.chance(0.3):
                self.later(start + self.between(WITHIN, 20 * HOUR), self.attempt, night, self.by_hand, 1)

    def play(self):
        while self._agenda:
            moment, _, action = heapq.heappop(self._agenda)
            go_to(self.story, moment)
            action()

    def load_with_the_old_plug_in(self, night):
        self.end(self.story.acquire("a", f"old {night}", once=self.former_key(night)), night, Complete)

    def mark_holiday(self, night):
        self.story.ask(MarkOnce, name="a", once=self.key(night), reason="holiday")
        self.holidays.add(night)
        self.done_at[night] = self.story.wall()

    def attempt(self, night, terms, tries):
        run = self.story.acquire(
            "a", str(next(self._order)), supervised=True, ttl_seconds=3600, **terms(night)
        )
        assert run.once == self.key(night)
        assert (run.outcome == "skipped") == (night in self.done_at)
        self.night_of[run.id], free_at = night, self.story.wall()
        if run.is_running:
            free_at += self.between(MINUTE, 70 * MINUTE)
            self.later(free_at, self.end, run, night, Fail if self.chance(0.4) else Complete)
        if tries > 1:
            self.later(free_at + self.between(3 * MINUTE, HOUR), self.attempt, night, terms, tries - 1)

    def end(self, run, night, ending):
        self.story.as_holder(ending, run)
        if ending is Complete:
            self.loads[night] += 1
            self.done_at[night] = self.story.wall()

    def was_done_by(self, night, moment):
        return night in self.done_at and self.done_at[night] <= moment

    def later(self, moment, action, *arguments):
        heapq.heappush(self._agenda, (moment, next(self._order), partial(action, *arguments)))

    def chance(self, share):
        return self.random.random() < share

    def between(self, least, most):
        return least + (most - least) * self.random.random()


@pytest.mark.parametrize("seed", range(int(os.environ.get("FORTNIGHT_SEEDS", "8"))))
def test_each_day_is_loaded_once_or_reported_missed_and_no_alarm_is_false(story, seed):
    world = Fortnight(story, seed)
    world.plan()
    world.play()

    assert set(world.loads.values()) == {1}
    assert not world.holidays & world.loads.keys()
    deadlines = {night: world.start(night) + WITHIN for night in range(NIGHTS)}
    missed = [night for night, deadline in deadlines.items() if not world.was_done_by(night, deadline)]
    alarms = [event.description.partition(". ")[0] for event in story.events if event.kind == "missed"]
    assert alarms == [
        f"No success by {deadlines[night].astimezone(world.zone):%a %F %H:%M} {world.zone}"
        for night in missed
    ]
    for night in range(-3, NIGHTS):
        reply = story.read(names.succeeded, Succeeded(name="a", once=world.key(night)), story.wall())
        assert reply.succeeded == (night in world.done_at)

    memory = {}
    for event in story.events:
        memory, notice = streaks.judge(memory, event, event.kind in ("failed", "missed"))
        if "missed" in notice.recovered_from and event.kind == "complete":
            assert world.night_of[event.run_id] >= max(each for each in missed if deadlines[each] < event.at)
        if event.kind == "at_risk":
            assert not world.was_done_by(
                min(each for each in deadlines if deadlines[each] >= event.at), event.at
            )
