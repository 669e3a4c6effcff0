"""Times as databases and spreadsheets write them. Whether the day or the month is first is never guessed."""

import calendar
import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from decimal import Decimal
from functools import lru_cache
from itertools import combinations

from lockd.importing import zones
from lockd.rules.errors import Invalid

_ISO = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d)?")
_COMPACT = re.compile(r"(\d{4})-?(\d\d)-?(\d\d)[ T_]?(\d\d)(\d\d)(\d\d)?(Z?)")
# Seconds since 1970, or thousandths, millionths or billionths of them.
_EPOCH = re.compile(r"([12]\d{9})((?:\d{3}){0,3})(?:[.,](\d{1,12}))?")
# What stands for "no time" in a column that cannot be null: a zero, or the last day that it can hold.
_NO_TIME = re.compile(r"0[-0/.,:T ]*Z?|(9999|4712)-12-31([ T].*)?")
# As the date command and Java write it.
_YEAR_LAST = re.compile(r"(?i)([a-z]{3} [a-z]{3} \d\d?) (\d\d:\d\d:\d\d(?: \S+){0,2}) (\d{4})")
_WRITTEN = re.compile(
    r"""(?ix) (?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\ )?
    (?P<day> \d{8} | \d\d[a-z]{3}\d{4}
        | (?:\d{1,4}|[a-z]{3,9}) [-/.,\ ]+ (?:\d\d?|[a-z]{3,9}) [-/.,\ ]+ \d{1,4} )
    \.?
    (?: [-T:,\ ]+ (?P<hour>\d\d?) [:.] (?P<minute>\d\d)
        (?: [:.] (?P<second>\d\d) (?:[.,](?P<part>\d{1,12}))? )?
        \ ?(?P<half>[ap]\.?m\.?)?
        \ ?(?: (?:UTC|GMT)? (?P<offset>[+-]\d\d(?::?\d\d)?) (?:\ [a-z]{3,5})?
            | (?P<zone> Z | [a-z]{3,5} | [a-z]+/[-+\w/]+ ) )? )?"""
)
_MONTHS = {
    name.lower(): number
    for names in (calendar.month_name, calendar.month_abbr)
    for number, name in enumerate(names)
} | {"sept": 9}
_FORMATS = {"dmy": "DD/MM/YYYY", "mdy": "MM/DD/YYYY", "ymd": "YY/MM/DD", "ydm": "YYYY/DD/MM"}
_LONGEST = 80


class TimeReader:
    """Show it every value with `survey`, call `settle`, and then `read`."""

    def __init__(self, date_format: str | None, zone: tzinfo | None = None) -> None:
        self._zone = zone
        # Seconds since 1970 are read with no format, and strptime does not know this one.
        date_format = None if date_format and date_format.strip() == "%s" else date_format
        self._pattern = date_format.strip() if date_format and "%" in date_format else None
        self._order = _order_of(date_format) if date_format else None
        # By a date's shape, such as 9/9/9999: the orders that fit every date, and dates that tell two apart.
        self._fitting: dict[str, set[str]] = {}
        self._doubts: dict[tuple[str, str, str], tuple[str, str]] = {}
        self._last_surveyed = ""
        self._day = lru_cache(4096)(self._only_reading)

    def survey(self, value: object, place: str) -> None:
        if self._order or not isinstance(value, str) or _ISO.fullmatch(value):
            return
        # Most rows are of the same day as the one before, and so have nothing new to show.
        if not (found := _parts(value)) or (day := found["day"]) == self._last_surveyed:
            return
        self._last_surveyed = day
        if readings := _readings(day, None):
            shape = _shape(day)
            self._fitting.setdefault(shape, set(readings)).intersection_update(readings)
            for one, other in combinations(readings, 2):
                if readings[one] != readings[other]:
                    self._doubts.setdefault((shape, one, other), (place, day))

    def settle(self) -> list[str]:
        """Return what the other dates have shown about the doubtful ones, or raise the question."""
        shown = set()
        for (shape, one, other), (place, day) in self._doubts.items():
            fitting, readings = self._fitting[shape], _readings(day, None)
            if not fitting or {one, other} <= fitting:
                raise Invalid(
                    f"{place}: {day} could be {readings[one]:%d %B %Y} or {readings[other]:%d %B %Y}. "
                    f"Give --date-format {_FORMATS[one]} or --date-format {_FORMATS[other]}. "
                    "Nothing was imported"
                )
            shown.add(f"Dates are read as {_FORMATS[min(fitting)]}, the only order that fits them all.")
        return sorted(shown)

    def read(self, value: object) -> datetime | date | None:
        """Return a date if there is no time of day. Raise ValueError if there is no one reading."""
        if value is None or isinstance(value, date):
            return value
        if not (text := str(value).strip()) or _NO_TIME.fullmatch(text):
            return None
        if self._pattern and (moment := self._by_pattern(text, self._pattern)):
            return moment
        if found := _EPOCH.fullmatch(text):
            microseconds = Decimal(f"{found[1]}.{found[2]}{found[3] or ''}") * 1_000_000
            return datetime.fromtimestamp(0, UTC) + timedelta(microseconds=int(microseconds))
        if self._order != "ydm" and _ISO.fullmatch(text):
            return datetime.fromisoformat(text)
        if not (found := _parts(text)):
            raise ValueError(text)
        day = self._day(found["day"])
        if not found["hour"]:
            return day
        moment = datetime.combine(day, _time_of_day(found))
        return zones.placed(moment, found["zone"], self._zone) if found["zone"] else moment

    def _only_reading(self, written: str) -> date:
        readings = _readings(written, self._order)
        fitting = self._fitting.get(_shape(written)) or readings
        [day] = {readings[order] for order in fitting if order in readings}
        return day

    def _by_pattern(self, text: str, pattern: str) -> date | None:
        # strptime's own %Z knows few zones, and drops the one that it reads.
        for zone in re.findall(r"[A-Za-z]+(?:/[-+\w/]+)?", text[:_LONGEST]) if "%Z" in pattern else [""]:
            try:
                moment = datetime.strptime(text, pattern.replace("%Z", zone))  # noqa: DTZ007
            except (ValueError, re.error):
                continue
            if not re.search("%[HIXc]", pattern):
                return moment.date()
            return zones.placed(moment, zone, self._zone) if zone and not moment.tzinfo else moment
        return None


def _order_of(date_format: str) -> str:
    """Take strptime's `%d/%m/%Y`, or a mask such as Oracle's `DD/MM/RR HH24:MI`."""
    if "%" in date_format:
        letters = "".join(re.findall("%-?([dmbByY])", date_format)).lower().replace("b", "m")
    else:
        mask = date_format.lower().replace("rr", "yy")
        letters = "".join(dict.fromkeys(re.findall("[dmy]", mask)))
    if letters not in _FORMATS:
        raise Invalid(f"--date-format {date_format!r} must have a day, a month and a year, as DD/MM/YYYY has")
    return letters


def _parts(typed: str) -> re.Match[str] | None:
    if len(text := " ".join(typed.split())) > _LONGEST or _EPOCH.fullmatch(text):
        return None
    if compact := _COMPACT.fullmatch(text):
        year, month, day, hour, minute, second, zone = compact.groups("00")
        text = f"{year}-{month}-{day} {hour}:{minute}:{second}{zone}"
    elif found := _YEAR_LAST.fullmatch(text):
        text = f"{found[1]} {found[3]} {found[2]}"
    return _WRITTEN.fullmatch(text)


@lru_cache(4096)
def _shape(day: str) -> str:
    digits = re.sub(r"\d+", lambda number: "9999" if len(number[0]) > 2 else "9", day)
    return re.sub("(?i)[a-z]+", "M", digits)


@lru_cache(4096)
def _readings(day: str, given: str | None) -> dict[str, date]:
    """Return the date that it is in each order that it could be in."""
    words = re.findall(r"\d+|[a-z]+", day.lower())
    if len(words) == 1:
        given = given or "ymd"
        is_year_first = given[0] == "y"
        words = [day[:4], day[4:6], day[6:]] if is_year_first else [day[:2], day[2:4], day[4:]]
    if words[0].isalpha():
        orders = ["mdy"]
    elif len(words[0]) == 4:
        orders = ["ydm" if given == "ydm" else "ymd"]
    elif words[1].isalpha():
        # Oracle's DD-MON-RR.
        orders = ["ymd" if given == "ymd" else "dmy"]
    else:
        orders = [given] if given else ["dmy", "mdy", "ymd"]
    readings = {}
    for order in orders:
        year, month, number = (words[order.index(letter)] for letter in "ymd")
        if len(year) in (2, 4) and len(number) <= 2:
            with suppress(ValueError):
                readings[order] = date(_full_year(year), _MONTHS.get(month) or int(month), int(number))
    return readings


def _full_year(digits: str) -> int:
    """Read a year of two digits as strptime does."""
    year = int(digits)
    if len(digits) == 4:
        return year
    return 2000 + year if year < 69 else 1900 + year


def _time_of_day(found: re.Match[str]) -> time:
    hours, minutes, seconds, part, half, offset = found.group(
        "hour", "minute", "second", "part", "half", "offset"
    )
    hour = int(hours)
    if half:
        is_afternoon = half[0] in "pP"
        if hour > 12 and not is_afternoon:
            raise ValueError(found[0])
        hour = hour % 12 + (12 if is_afternoon else 0)
    microseconds = int(part.ljust(6, "0")[:6]) if part else 0
    zone = time.fromisoformat(f"00:00{offset}").tzinfo if offset else None
    return time(hour, int(minutes), int(seconds or 0), microseconds, zone)
