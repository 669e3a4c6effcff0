"""What the plug-ins of 0.2.0 spent stays spent."""

from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest

from lockd.rules.errors import NotHeld
from lockd.rules.history.queries import Succeeded
from lockd.rules.jobs.job_settings import SetJob
from lockd.rules.leases.acquire import Acquire
from lockd.rules.leases.holder import Complete
from lockd.rules.leases.once import ClearOnce, MarkOnce
from lockd.store.read import names
from lockd_shared.periods import terms_of

HELSINKI = "Europe/Helsinki"
MIDNIGHT = "2026-12-28T00:00:00+00:00"


def spend(story, *keys, **terms):
    for key in keys:
        story.as_holder(Complete, story.acquire("a", key, once=key, **terms))


def is_done(story, once, **terms):
    return story.read(names.succeeded, Succeeded(name="a", once=once, **terms), story.wall()).succeeded


def amend(story, kind, once):
    return story.ask(kind, name="a", once=once, reason="why").changed


@pytest.mark.parametrize(
    ("zone", "former", "key", "other"),
    [
        (None, MIDNIGHT, "2026-12-28", "2026-12-27"),
        (None, f"{MIDNIGHT}/2026-12-29T00:00:00+00:00", "2026-12-28", "2026-12-29"),
        (None, "2026-12-28T14:23:11.123456+00:00", "2026-12-28", "2026-12-29"),
        (None, f"{MIDNIGHT}[3]", "2026-12-28[3]", "2026-12-28"),
        (None, MIDNIGHT, "2026-W53", "2026-W52"),
        (HELSINKI, "2026-12-27T22:00:00+00:00", "2026-12-28", "2026-12-27"),
        (HELSINKI, "2026-11-30T22:00:00+00:00", "2026-12", "2026-11"),
        (HELSINKI, MIDNIGHT, "2026-12-28T02+0200", "2026-12-28T00+0200"),
        (HELSINKI, "2026-12-28-03:00", "2026-12-28T03+0200", "2026-12-28T05+0200"),
        (HELSINKI, "2026-10-25-03:00", "2026-10-25T03+0300", "2026-10-25T03+0200"),
        (HELSINKI, "2026-10-25-03:00+0200", "2026-10-25T03+0200", "2026-10-25T03+0300"),
        (HELSINKI, "2026-12-27", "2026-W52", "2026-W53"),
        (HELSINKI, "2026-12-01", "2026-12", "2026-11"),
    ],
)
def test_a_former_key_counts_for_its_period_until_that_is_cleared(story, zone, former, key, other):
    if zone:
        story.ask(SetJob, name="a", timezone=zone)
    spend(story, former, params={} if "T" in former else {"dagster_run": "1"})
    assert (is_done(story, key), is_done(story, other)) == (True, False)
    assert story.acquire("a", once=key).outcome == "skipped"
    assert not amend(story, MarkOnce, key)
    assert not amend(story, ClearOnce, other)
    assert amend(story, ClearOnce, key)
    assert not is_done(story, key)
    assert story.acquire("a", once=key, former_once=former).is_running


def test_cron_finds_the_day_that_airflow_loaded(story):
    spend(story, "2026-12-29T22:00:00+00:00", "2026-12-30T22:00:00+00:00")
    assert story.acquire("a", once_per="day", timezone=HELSINKI).outcome == "skipped"
    assert is_done(story, "2026-12-31", timezone=HELSINKI)
    story.seconds += 86400
    assert story.acquire("a", "next", once_per="day", timezone=HELSINKI).is_running


def test_shorter_periods_do_not_count_for_a_longer_one(story):
    spend(story, MIDNIGHT, "2026-12-28T01:00:00+00:00", "2026-11-01")
    assert [is_done(story, key) for key in ("2026-12-28", "2026-12", "2026-11")] == [False] * 3
    assert not amend(story, ClearOnce, "2026-12-28")
    assert is_done(story, "2026-12-28T01+0000")


@pytest.mark.parametrize("zone", [ZoneInfo("America/New_York"), timezone(timedelta(hours=-5))])
def test_a_plug_in_finds_its_own_former_key_and_no_other_days(story, zone):
    def terms(day):
        local = datetime(2026, 12, day, 22, tzinfo=zone)
        return terms_of("day", local, local.astimezone(UTC).isoformat())

    spend(story, terms(27)["former_once"])
    assert story.acquire("a", "27", **terms(27)).outcome == "skipped"
    assert story.acquire("a", "28", **terms(28)).once == "2026-12-28"
    assert story.acquire("a", "28", **terms(28)).is_running


def test_a_run_that_holds_a_former_key_holds_its_period(story):
    holder = story.acquire("a", once=MIDNIGHT)
    assert story.acquire("a", once="2026-12-28", former_once=MIDNIGHT).id == holder.id
    with pytest.raises(NotHeld, match="holds 2026-12-28"):
        amend(story, ClearOnce, "2026-12-28")
    request = {"name": "a", "guid": "cron", "request_id": "r", "once": "2026-12-28", "wait_seconds": 60}
    assert story.ask(Acquire, **request).answer == "waiting"
    story.as_holder(Complete, holder)
    assert story.ask(Acquire, **request).answer == "skipped"
