"""Each parser of the project's own refuses what it cannot read, and takes time in proportion."""

import json
import time
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lockd.api import gateway, http_codec, keys
from lockd.api.methods import METHODS
from lockd.rules.errors import Invalid
from lockd.rules.history import pages
from lockd.rules.jobs import cron
from lockd.rules.text import notes
from lockd_shared import wire
from lockd_shared.counts import parse_count
from lockd_shared.durations import parse_duration
from lockd_shared.times import parse_time
from lockd_shared.zones import parse_zone

PIECES = [
    *"09.-_=:;,/@\\'\"{}[<>%&#TZ+smé\0٣\ud800",
    *(
        " ",
        "\n",
        "\t",
        "20261231T000000",
        "9" * 30,
        "://",
        "password",
        "token",
        "key",
        "--",
        "-p",
        "a",
        "eyJ",
    ),
    *(
        "sqlldr ",
        "mysql ",
        "curl ",
        ".logon ",
        "identified by ",
        "Authorization",
        "-----BEGIN ",
        "connect to ",
    ),
]
TYPED_PIECES = [
    *"0159.,:-/+ '_٣²\0TZMPhmd",
    *("00", "30", ",200", "2026", "0001-01-01", "9999/12/31", "2026-10-25 ", "03:30", "23:59:59", "9" * 30),
    *("PT", "ms", " min", " hours", " and ", " ago", "pm", "month", "yesterday", "asia/seoul", "\ud800"),
]
typed_values = st.lists(st.sampled_from(TYPED_PIECES), max_size=6).map("".join)
texts = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)
values = st.recursive(
    texts | st.none() | st.booleans() | st.floats() | st.integers(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=5,
)
fuzz = settings(max_examples=300, derandomize=True, deadline=None, database=None)


def keys_line(typed):
    return keys._parsed(typed).is_broken


PARSERS = {
    "a duration": lambda typed: http_codec.from_form(wire.REQUESTS["Acquire"], [("ttl_seconds", typed)]),
    "a count": lambda typed: http_codec.from_form(wire.REQUESTS["Report"], [("rows", typed)]),
    "a time": lambda typed: http_codec.from_form(wire.REQUESTS["History"], [("since", typed)]),
    "a zone": cron.checked_zone,
    "a form": gateway._form,
    "a page token": pages.Bookmark.parse,
    "a history token": pages.parse_history_token,
    "a parameter": lambda typed: notes.params({"LOGON": typed, f"x{typed}": "x"}),
    "a reason": notes.note,
    "a log": notes.log_excerpt,
    "a line of keys": keys_line,
}


def seconds(parse, typed):
    """CPU time, which other tests do not add to. Each try differs, so that no cache answers."""

    def one(mark):
        began = time.thread_time()
        with suppress(Invalid):
            parse(typed + mark)
        return time.thread_time() - began

    return min(map(one, "123"))


@pytest.mark.parametrize("what", PARSERS)
@fuzz
@given(typed=texts)
def test_nothing_crashes_a_parser(what, typed):
    with suppress(Invalid):
        assert PARSERS[what](typed) is not None


@pytest.mark.parametrize("what", PARSERS)
@settings(fuzz, max_examples=60)
@given(start=texts, unit=st.lists(st.sampled_from(PIECES), min_size=1, max_size=3).map("".join))
def test_no_repetition_makes_a_parser_slower_than_linear(what, start, unit):
    short, long = (seconds(PARSERS[what], start + unit * (length // len(unit))) for length in (500, 8000))
    # Sixteen times the text. A quadratic one would take 256 times as long.
    assert long < 64 * short + 0.005


@settings(fuzz, max_examples=1000)
@given(typed=typed_values)
def test_a_typed_value_is_either_understood_or_refused(typed):
    now = datetime(2026, 12, 31, tzinfo=UTC)
    with suppress(ValueError):
        assert parse_duration(typed) >= 0
    with suppress(ValueError):
        assert parse_time(typed, now, parse_zone("europe/helsinki")).tzinfo is UTC
    with suppress(ValueError):
        assert abs(parse_count(typed)) == int("".join(filter(str.isdecimal, typed.partition(".")[0])))
    with suppress(ValueError):
        assert parse_zone(typed).key == "Asia/Seoul"


@fuzz
@given(h=st.integers(0, 9999), m=st.integers(0, 59), s=st.integers(0, 59))
def test_every_spelling_of_a_duration_agrees(h, m, s):
    total = 3600 * h + 60 * m + s
    spellings = [f"{h}:{m:02}:{s:02}", f"PT{h}H{m}M{s}S", f"{h} hours, {m} min and {s}s", f"{total:,}"]
    assert set(map(parse_duration, spellings)) == {total}


@fuzz
@given(moment=st.datetimes(timezones=st.just(UTC)).filter(lambda moment: moment.year >= 1000))
def test_every_spelling_of_a_time_agrees(moment):
    patterns = ["%Y-%m-%dT%H:%M:%S.%f%z", "%Y%m%dT%H%M%S.%fZ", "%Y/%m/%d %I.%M.%S.%f %p utc"]
    assert {parse_time(moment.strftime(each), moment) for each in patterns} == {moment}


@settings(fuzz, max_examples=1000)
@given(data=st.data(), method=st.sampled_from(list(METHODS)), as_form=st.booleans())
def test_any_request_is_either_understood_or_invalid(data, method, as_form):
    kind = wire.REQUESTS[method]
    names = st.sampled_from([*kind.DESCRIPTOR.fields_by_name, "nosuch"])
    usual = {name: "a" for name in ("request_id", "name", "guid") if name in kind.DESCRIPTOR.fields_by_name}
    fields = usual | data.draw(st.dictionaries(names, texts if as_form else values, max_size=2))
    with suppress(Invalid, wire.Unrepresentable):
        if as_form:
            request = http_codec.from_form(kind, fields.items())
        else:
            request = http_codec.from_json(kind, json.dumps(fields).encode())
        assert METHODS[method].request(**wire.read(request))


@fuzz
@given(fields=st.fixed_dictionaries(dict.fromkeys(keys.Key._fields, values | st.just("admin") | st.just([]))))
def test_a_line_of_keys_is_either_a_usable_key_or_broken(fields):
    line = keys._parsed(json.dumps(fields))
    assert line.is_broken or (line.key.id is not None and line.key.access().label)
