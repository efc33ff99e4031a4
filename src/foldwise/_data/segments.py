"""Segments: the values of one column, or the combinations of several columns' values."""

import re
from collections.abc import Mapping, Sequence, Sized
from typing import Any, NamedTuple

import numpy as np

from .._errors import InputError
from .cells import as_text, numbers_of
from .columns import Column, DictionaryColumn, factorize, from_objects, sort_order, to_string_form, to_string_forms
from .containers import as_frame, is_table
from .dates import MONTHS, DateCounts, is_date, seconds_of, seconds_of_compact, stated_form
from .limits import MAX_SEGMENTS
from .numerals import has_leading_zero, is_number

_PERIOD = re.compile(r"((?:19|20)\d\d)(?:[- ]?[WQ](\d\d?)|(0[1-9]|1[0-2]))", re.I)  # 2024-W07, 2024Q1 or 202403
_LARGEST_PADDED = 366  # a month, week or day may have a leading zero; larger such numbers are codes


def by_columns(by: Any, by_name: bool) -> list[Any]:
    """The names, or the values, of each column that `by` gives."""
    if is_table(by):
        return list(by.values()) if isinstance(by, Mapping) else list(as_frame(by).columns)
    if isinstance(by, list | tuple) and len(by) and (by_name or any(_is_column(item) for item in by[:2])):
        return list(by)
    return [] if by is None else [by]


def _is_column(item: Any) -> bool:
    return isinstance(item, Sized) and not isinstance(item, str | bytes | tuple)


def as_objects(column: DictionaryColumn) -> DictionaryColumn:
    """With values as a result shows them: dates as text, and whole numbers as integers."""
    values = to_string_forms(column.values) if column.values.dtype.kind in "mM" else column.values.tolist()
    shown = (int(value) if isinstance(value, float) and value.is_integer() else value for value in values)
    is_full = len(values) >= np.iinfo(column.codes.dtype).max  # callers need one more code, for a missing cell
    return DictionaryColumn(
        np.fromiter(shown, object, len(values)), column.codes.astype(np.intp) if is_full else column.codes
    )


def crossed(columns: Sequence[Column]) -> DictionaryColumn:
    """Each row's segment. Those of several columns are tuples, in which None is a missing cell."""
    coded = [as_objects(factorize(column)) for column in columns]
    if len(coded) == 1:
        return coded[0]
    codes = np.zeros(len(coded[0]), np.int64)
    for column in coded:
        found = factorize(codes.astype(np.int64) * (len(column.values) + 1) + column.codes % (len(column.values) + 1))
        codes = found.codes
        check_segment_count(len(found.values))
    examples = np.empty(len(found.values), np.intp)
    examples[codes] = np.arange(len(codes))
    names = zip(*(column[examples].lookup(column.values, None).tolist() for column in coded), strict=True)
    return DictionaryColumn(np.fromiter(names, object, len(examples)), codes)


class Ordering(NamedTuple):
    """Of segments that are dates or numbers, or are crossed with such."""

    places: np.ndarray  # numbers or dates; NaN or NaT for a missing segment
    labels: list[str]  # if the places are only positions among these
    others: list[tuple[Any, ...]]  # the rest of each crossed segment


def ordering_of(names: Sequence[Any], day_first: bool | None = None) -> Ordering | None:
    """By the first of their columns that has an order."""
    first = next((name for name in names if name is not None), None)
    width = len(first) if isinstance(first, tuple) else 0
    for j in range(width or 1):
        if found := _places([name[j] for name in names] if width else names, day_first):
            return Ordering(*found, [name[:j] + name[j + 1 :] if width else () for name in names])
    return None


def _places(cells: Sequence[Any], day_first: bool | None) -> tuple[np.ndarray, list[str]] | None:
    first = to_string_form(next((cell for cell in cells if cell is not None), ""))
    if not (is_number(first) or is_date(first) or _PERIOD.fullmatch(first) or first.lower() in MONTHS):
        return None
    column = as_text(from_objects(list(cells)))
    texts, numbers = column.values.tolist(), numbers_of(column)
    if all(map(_PERIOD.fullmatch, texts)):
        periods = filter(None, map(_PERIOD.fullmatch, texts))
        return _positions(column, np.array([int(own[1]) * 100 + int(own[2] or own[3]) for own in periods]))
    if all(text.lower() in MONTHS for text in texts):
        return _positions(column, np.array([MONTHS[text.lower()] for text in texts]))
    if np.array_equal(np.isnan(numbers), column.codes < 0):
        if has_leading_zero(texts) and np.nanmax(numbers) > _LARGEST_PADDED:
            return None
        if (seconds := seconds_of_compact(numbers)) is None:
            return numbers, []
    else:
        (counts := DateCounts()).add(column)
        if counts.word or not counts.are_dates:
            return None
        if (form := counts.form(stated_form(day_first))) is None:
            each = DictionaryColumn(column.values, np.arange(len(texts)))
            by_day, by_month = seconds_of(each, "day first"), seconds_of(each, "month first")
            return _positions(column, by_day) if np.array_equal(by_day.argsort(), by_month.argsort()) else None
        seconds = seconds_of(column, form)
    return (seconds * 1e3).round().astype("M8[ms]"), []


def _positions(column: DictionaryColumn, keys: np.ndarray) -> tuple[np.ndarray, list[str]]:
    return column.lookup(keys.argsort().argsort().astype(float), np.nan), column.values[keys.argsort()].tolist()


def in_order(names: np.ndarray, day_first: bool | None = None) -> np.ndarray | None:
    """The order of segments that are numbers or dates."""
    if (found := ordering_of(names.tolist(), day_first)) is None:
        return None
    by_name = sort_order(names)
    return by_name[found.places[by_name].argsort(kind="stable")]


def check_segment_count(count: int) -> None:
    if count > MAX_SEGMENTS:
        raise InputError(f"There are more than {MAX_SEGMENTS:,} segments; give `by` a coarser column.")
