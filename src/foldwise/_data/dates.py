"""Dates and times in any spelling, as seconds since 1970 or since midnight."""

import math
import re
from dataclasses import dataclass, field
from datetime import date
from functools import lru_cache
from typing import Literal

import numpy as np

from .cells import FEW_NUMBERS, is_placeholder, trimmed
from .columns import DictionaryColumn, factorize, to_string_forms

# How a column is read. A "date" has no day and month that could change places.
DateFormat = Literal["date", "day first", "month first", "duration"]

_DAY = 86_400
_EPOCH = date(1970, 1, 1).toordinal()
_MONTH_NAMES = "january february march april may june july august september october november december".split()  # noqa: SIM905
MONTHS = {name[:size]: number for number, name in enumerate(_MONTH_NAMES, 1) for size in (3, 9)} | {"sept": 9}
_CENTURY_STARTS = 69  # a year of two digits, as POSIX reads it
_COMPACT = 19000101, 21001231
_NEITHER = math.nan, math.nan

_ISO_LINES = re.compile(r"(?:\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)?\n)++", re.A)
_CLOCK = re.compile(
    r"(?:^|(?<=\d)T|(?<=\d{4}):|,?\s+(?:at\s+)?)(\d{1,2}):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?\s*(?:([ap])\.?m\.?)?"
    r"\s*(?P<zone>z|utc|gmt|[ecmp][sd]t|ces?t)?\s*(?:([-+])(\d\d):?(\d\d)?)?$",
    re.I | re.A,
)
_DURATION = re.compile(r"(?:(-?\d+) days?,? \+?)?(\d{1,6}):([0-5]\d):([0-5]\d(?:\.\d+)?)", re.A)
_DAYS = re.compile(r"(-?\d+) days?", re.A)
_YEAR_AFTER_CLOCK = re.compile(r"\s(\d\d:\d\d:\d\d(?: [A-Z]{3,4})?)(\s\d{4})$")  # as C's ctime writes it
_ZONES = {"cet": 1, "cest": 2} | {
    f"{zone}{kind}t": -5 - j + (kind == "d") for j, zone in enumerate("ecmp") for kind in "sd"
}
_UNMISTAKABLE = re.compile(r"\d{4}|\d\d:\d\d|jan|feb|mar|apr|may|ju[nl]|aug|sep|oct|nov|dec|[ap]m", re.I)
_YEAR_FIRST = re.compile(r"(\d{4})([-/.])(\d\d?)\2(\d\d?)|([12]\d{3})[-/](\d\d)", re.A)
_OTHER_YEAR_FIRST = re.compile(
    r"(\d{4})(\d\d)(\d\d)|(\d{4})[-/ ]([a-z]{3,9})[-/ ](\d\d?)|(\d{4})[年년] ?(\d\d?)[月월] ?(\d\d?)[日일]", re.I | re.A
)
_COMPACT_CLOCK = re.compile(r"(?<=^\d{8})T(\d\d)(\d\d)(\d\d)", re.A)
_YEAR_LAST = re.compile(
    r"(\d\d?)([-/])(\d\d?)\2(\d{4}|\d\d)|(\d\d?(?=\.\d\d?\.\d{4})|\d\d(?=\.\d\d\.))(\.)(\d\d?)\.(\d{4}|\d\d)", re.A
)
_WEEKDAY, _ORDINAL = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+)?", r"(\d\d?)(?:st|nd|rd|th|\.)?"
_DAY_THEN_NAME = re.compile(rf"{_WEEKDAY}(?:{_ORDINAL}[-/ ]?)?([a-z]{{3,9}})\.?,?[-/ ]?(\d{{4}}|\d\d)", re.I | re.A)
_NAME_THEN_DAY = re.compile(rf"{_WEEKDAY}([a-z]{{3,9}})\.?[-/ ] ?{_ORDINAL},?[-/ ](\d{{4}})", re.I | re.A)


def _midnight(year: str, month: str | int, day: str | int) -> float:
    full = int(year) + (0 if len(year) == 4 else 1900 if int(year) >= _CENTURY_STARTS else 2000)
    try:
        return float(date(full, int(month), int(day)).toordinal() - _EPOCH) * _DAY
    except ValueError:
        return math.nan


@lru_cache(2**16)
def _day(text: str) -> tuple[float, float]:
    if found := _OTHER_YEAR_FIRST.fullmatch(text):
        year, month, day = filter(None, found.groups())
        is_known = len(text) > 8 or _COMPACT[0] <= int(year + "0101") <= _COMPACT[1]
        return (_midnight(year, MONTHS.get(month.lower(), month), day) if is_known else math.nan,) * 2
    text = re.sub(r"(?<=\d\.) (?=\d)", "", text)
    if found := _YEAR_FIRST.fullmatch(text):
        return (_midnight(found[1] or found[5], found[3] or found[6], found[4] or 1),) * 2
    if found := _YEAR_LAST.fullmatch(text):
        first, _, second, year = filter(None, found.groups())
        return _midnight(year, second, first), _midnight(year, first, second)
    if found := _NAME_THEN_DAY.fullmatch(text):
        return (_midnight(found[3], MONTHS.get(found[1].lower(), 0), found[2]),) * 2
    # With no day, "Mar-24" may be a day or a year, and "mar24" a code.
    if (found := _DAY_THEN_NAME.fullmatch(text)) and (found[1] or len(found[3]) == 4):
        return (_midnight(found[3], MONTHS.get(found[2].lower(), 0), found[1] or 1),) * 2
    return _NEITHER


def _parse(text: str) -> tuple[float, float]:
    """Its seconds if the day comes first, and if the month does; NaN where it cannot be read so."""
    if len(text) > 60:
        return _NEITHER
    if text[8:9] == "T":
        text = _COMPACT_CLOCK.sub(r" \1:\2:\3", text)
    if ":" not in text:
        return (_DAY * float(found[1]),) * 2 if (found := _DAYS.fullmatch(text)) else _day(text)
    if found := _DURATION.fullmatch(text):
        return (_DAY * int(found[1] or 0) + 3600 * int(found[2]) + 60 * int(found[3]) + float(found[4]),) * 2
    if text[0].isalpha():
        text = _YEAR_AFTER_CLOCK.sub(r"\2 \1", text)
    if not (clock := _CLOCK.search(text)) or int(clock[1]) > (12 if clock[4] else 24):
        return _NEITHER
    hours = int(clock[1]) % 12 + 12 * (clock[4].lower() == "p") if clock[4] else int(clock[1])
    seconds = 3600 * hours + 60 * int(clock[2]) + float((clock[3] or "0").replace(",", "."))
    seconds -= 3600 * _ZONES.get((clock["zone"] or "").lower(), 0)
    if clock[6]:
        seconds -= int(f"{clock[6]}1") * (3600 * int(clock[7]) + 60 * int(clock[8] or 0))
    day_first, month_first = _day(text[: clock.start()]) if clock.start() else (0, 0)
    return day_first + seconds, month_first + seconds


def is_date(text: str) -> bool:
    return not all(map(math.isnan, _parse(text)))


def _seconds(values: np.ndarray) -> np.ndarray:
    """Of NumPy's dates or durations."""
    return values.astype(f"{values.dtype.kind}8[us]").astype(np.int64) / 1e6


def _both_ways(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind in "mM":
        return np.stack([_seconds(values)] * 2)
    texts = to_string_forms(values)
    if _ISO_LINES.fullmatch("\n".join([*texts, ""])):  # NumPy reads these ten times as fast
        try:
            return np.stack([_seconds(np.array(texts, "M8[us]"))] * 2)
        except ValueError:
            pass
    return np.array([_parse(trimmed(text)) for text in texts], np.float64).reshape(-1, 2).T


def _are_durations(dates: np.ndarray) -> bool:
    """Or times of day. Text is judged by its first cell."""
    if dates.dtype.kind in "mM":
        return dates.dtype.kind == "m"
    first = map(trimmed, to_string_forms(dates[:1]))
    return all(_CLOCK.match(cell) or _DURATION.fullmatch(cell) or _DAYS.match(cell) for cell in first)


@dataclass
class DateCounts:
    """What has been seen of a column that may hold dates. Each field of text is a cell that shows it."""

    dates: int = 0
    is_duration: bool = True
    some: set[str] = field(default_factory=set)
    word: str | None = None
    day_first: str | None = None
    month_first: str | None = None
    ambiguous: str | None = None

    def add(self, column: DictionaryColumn) -> None:
        """Its values must all occur."""
        day, month = _both_ways(values := column.values)
        by_day, by_month = ~np.isnan(day), ~np.isnan(month)
        dates = values[by_day | by_month]
        self.dates += len(dates)
        self.is_duration &= _are_durations(dates)
        if len(self.some) <= FEW_NUMBERS:
            self.some.update(to_string_forms(dates[: FEW_NUMBERS + 1]))
        unread = (text for text in to_string_forms(values[~(by_day | by_month)]) if not is_placeholder(trimmed(text)))
        self.word = self.word or next(unread, None)
        self.day_first = self.day_first or next(iter(values[by_day & ~by_month]), None)
        self.month_first = self.month_first or next(iter(values[by_month & ~by_day]), None)
        self.ambiguous = self.ambiguous or next(iter(values[by_day & by_month & (day != month)]), None)

    @property
    def are_dates(self) -> bool:
        """A few values such as 5-10-10 or 1:20 may well be levels."""
        return len(self.some) > FEW_NUMBERS or any(map(_UNMISTAKABLE.search, self.some))

    def form(self, otherwise: DateFormat | None = None) -> DateFormat | None:
        """None if the cells disagree, or if neither they nor `otherwise` tell. Dotted dates start with the day."""
        if self.day_first and self.month_first:
            return None
        if self.day_first or self.month_first:
            return "day first" if self.day_first else "month first"
        if not self.ambiguous:
            return "duration" if self.is_duration else "date"
        if otherwise in ("day first", "month first"):
            return otherwise
        return "day first" if re.match(r"\s*\d+\.", self.ambiguous) else None

    @property
    def doubt(self) -> str:
        if self.day_first and self.month_first:
            return f"{self.day_first!r} starts with the day but {self.month_first!r} with the month"
        return f"{self.ambiguous!r} could start with the day or the month"


def stated_form(day_first: bool | None) -> DateFormat | None:
    if day_first is None:
        return None
    return "day first" if day_first else "month first"


def seconds_of(column: DictionaryColumn, form: DateFormat) -> np.ndarray:
    return column.lookup(_both_ways(column.values)[int(form == "month first")], np.nan)


def seconds_of_compact(numbers: np.ndarray) -> np.ndarray | None:
    """If every number is a date such as 20240301."""
    present = numbers[~np.isnan(numbers)] if numbers.dtype.kind == "f" else numbers
    if not len(present) or not _COMPACT[0] <= present.min() <= present.max() <= _COMPACT[1] or (present % 1).any():
        return None
    coded = factorize(numbers)
    seconds = np.array([_midnight(text[:4], text[4:6], text[6:]) for text in to_string_forms(coded.values)])
    return None if np.isnan(seconds).any() else coded.lookup(seconds, np.nan)


def may_be_compact(numbers: np.ndarray) -> bool:
    return len(numbers) > 0 and _COMPACT[0] <= numbers[:1].item() <= _COMPACT[1]


def as_dates(seconds: np.ndarray, form: DateFormat) -> DictionaryColumn:
    """The reverse of `seconds_of`."""
    distinct, codes = np.unique(seconds, return_inverse=True)
    ticks = np.round(distinct[~np.isnan(distinct)] * 1e6).astype(np.int64)
    return DictionaryColumn(
        ticks.astype("m8[us]" if form == "duration" else "M8[us]"), np.where(np.isnan(seconds), -1, codes)
    )


def date_texts(seconds: np.ndarray, form: DateFormat) -> list[str]:
    """To the nearest second."""
    dates = as_dates(seconds.round(), form)
    return to_string_forms(dates.values[dates.codes])
