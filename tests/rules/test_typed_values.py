"""What people type is understood, or refused with its cause."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from lockd.api import http_codec
from lockd.rules.errors import Invalid
from lockd.rules.jobs import cron
from lockd.web.times import Times
from lockd_shared import wire
from lockd_shared.counts import parse_count
from lockd_shared.durations import parse_age, parse_duration, parse_period
from lockd_shared.times import parse_time
from lockd_shared.zones import parse_zone

HELSINKI = ZoneInfo("Europe/Helsinki")
# It is already the 31st in Helsinki.
NOW = datetime(2026, 12, 30, 23, tzinfo=UTC)
DURATIONS = {
    5400: ["90 min", "1h30m\r", "1H30M", "01:30:00", "PT1H30M", "1.5 Hours", "1 hour and 30 minutes", "5400"],
    7200: ["2 hours", "2hrs", "1 hr, 60 mins"],
    300: ["PT5M", "5m", "5 MIN", "300 seconds", "4m 60000ms", "0:05:00"],
    1200: ["1,200"],
    93600: ["P1DT2H", "26:00:00", "1 day 2 hours"],
}


def moment(typed):
    return parse_time(typed, NOW, HELSINKI)


@pytest.mark.parametrize("seconds", DURATIONS)
def test_durations(seconds):
    assert {typed: parse_duration(typed) for typed in DURATIONS[seconds]} == dict.fromkeys(
        DURATIONS[seconds], seconds
    )


@pytest.mark.parametrize(
    ("utc", "spellings"),
    [
        ("2026-12-29 22:00", ["yesterday", "2026/12/30", "2026.12.30", "20261230", " 2026-12-30\r", "25h"]),
        (
            "2026-12-30 00:30",
            ["2026-12-30 02.30", "20261230T0230", "Yesterday 2:30 AM", "2026-12-30T00:30:00Z"],
        ),
        ("2026-12-30 00:30", ["2026-12-30 09:30 asia/seoul", "2026-12-29 19:30:00.000 -0500"]),
        ("2026-12-30 21:00", ["2 hours ago", "PT2H", "2026-12-30 11pm", "2026-12-30T23"]),
        ("2026-12-30 23:00", ["now", "0", "today 01:00"]),
        ("2026-10-25 01:30", ["2026-10-25 03:30+02:00"]),
    ],
)
def test_times(utc, spellings):
    assert {typed: moment(typed) for typed in spellings} == dict.fromkeys(
        spellings, datetime.fromisoformat(f"{utc}Z")
    )


def test_a_capital_m_is_minutes_where_months_cannot_be_meant():
    assert parse_duration("30M") == 1800
    assert set(map(parse_period, ["0H30M", "PT30M", "30 MIN", "30m", "29M60S"])) == {1800}


def test_counts_ages_and_zones():
    assert set(map(parse_count, ["1200", "1,200", "1 200", "1\u202f200", "1'200", "1200.0", " 01200\r"])) == {
        1200
    }
    assert parse_count("1,20,000") == 120_000
    assert list(map(parse_age, ["0", "365s", "365d", "31536000"])) == [0, 365, 31536000, 31536000]
    assert parse_zone("america/new york\r").key == "America/New_York"
    assert cron.checked_zone("asia/seoul") == "Asia/Seoul"


@pytest.mark.parametrize(
    ("parse", "cause", "spellings"),
    [
        (parse_age, "minutes or months", ["6M"]),
        (parse_period, "minutes or months", ["6M", "1 M", "1D6M"]),
        (parse_duration, "vary in length", ["6 months", "P6M", "1y", "P1YT5M"]),
        (parse_duration, "hours or minutes", ["01:30"]),
        (parse_duration, "comma", ["1,2", "1,5h", "1,500h"]),
        (
            parse_duration,
            "not a duration",
            ["", "P", "PT", "1h30", "-5m", "1 30m", "1:75:00", "nan", "1.5.5h"],
        ),
        (parse_age, "days or seconds", ["365", "3,650"]),
        (parse_count, "ambiguous", ["1,2", "1.200", "1.000", "0,125", "12,34"]),
        (parse_count, "not a whole number", ["", "1.5", "1k", "1 2"]),
        (moment, "with its unit", ["2026", "202612", "1798761600"]),
        (moment, "minutes or months", ["1M"]),
        (moment, "day or the month", ["01/02/2026", "1.2.2026"]),
        (moment, "give its day", ["01:30", "01:30:00"]),
        (moment, "clocks change", ["2026-10-25 03:30", "2026-03-29 03:30"]),
        (
            moment,
            "neither a time",
            ["2026-02-30", "2026-12", "2026-12-30 02-15", "2026-12-30-05", "today 3 EST"],
        ),
        (parse_zone, "not a time zone", ["", "KST", "UTC+9", "asia", "../x", "LocalTime"]),
    ],
)
def test_what_could_be_misread_is_refused(parse, cause, spellings):
    for typed in spellings:
        with pytest.raises(ValueError, match=cause):
            parse(typed)


def test_the_http_api_and_the_dashboard_read_the_same_forms():
    def read(method, **fields):
        return wire.read(http_codec.from_form(wire.REQUESTS[method], fields.items()))

    assert read("Acquire", ttl_seconds="90 min")["ttl_seconds"] == 5400
    assert read("Report", rows="1,200")["rows"] == 1200
    assert read("History", since="2026/12/30 europe/helsinki")["since"] == moment("yesterday")
    with pytest.raises(Invalid, match="needs a zone"):
        read("History", since="2026/12/30")
    assert set(map(Times(NOW, HELSINKI).midnight, ["yesterday", "2026/12/30"])) == {moment("yesterday")}
