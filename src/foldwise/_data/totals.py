"""A spreadsheet's rows of sums or means at the foot of a table, known by their arithmetic and not by their words."""

import math
import re
from collections.abc import Hashable, Mapping
from itertools import product

import numpy as np

from .._formatting import Note
from .columns import Column, DictionaryColumn, Frame, summed_without_gaps
from .numerals import MARKER

MOST_CHECKED_COLUMNS = 100
_LEAST_ROWS, _MOST_TOTALS = 10, 5
_DESIGN_LEVELS = 5  # an experiment's factors have no more, and its centre point lies at their means
_TIGHT = 0.02  # of a column's deviation; an ordinary cell is seldom this near a given number

_Sums = Mapping[Hashable, tuple[float, int, int]]


def totals_note(count: int) -> Note:
    rows = "the last row, which holds" if count == 1 else f"the last {count} rows, which start with"
    return Note(f"Left out {rows} totals or means of the others; `guess=False` reads them as data.")


def totals_warning(first: Column) -> tuple[str, ...]:
    """For a last row that is kept, if it is headed like a row of totals."""
    if not isinstance(first, DictionaryColumn) or first.codes[-1] < 0:
        return ()
    cell = first.values[first.codes[-1]]
    if not re.fullmatch(r"(grand )?totals?:?|sum|mean|average", cell, re.I) or first.codes[-1] in first.codes[:-1]:
        return ()
    return (f"The last row starts with {cell!r} and was read as data. Remove it if it holds totals.",)


def may_end_in_totals(target: Column) -> bool:
    """A quick look at one column: its last cell is missing, a word of its own, or near a sum or a mean."""
    if len(target) <= _LEAST_ROWS:
        return False
    if isinstance(target, DictionaryColumn):
        return bool(target.codes[-1] < 0 or np.count_nonzero(target.codes == target.codes[-1]) <= _MOST_TOTALS)
    last = target[-1]
    return bool(last != last or target.dtype.kind == "f" or np.count_nonzero(target == last) == 1)


def totals_rows_of(frame: Frame) -> int:
    return count_totals_rows(dict(enumerate(frame.columns[:MOST_CHECKED_COLUMNS])))


@np.errstate(all="ignore")
def count_totals_rows(columns: Mapping[Hashable, Column], sums: _Sums | None = None) -> int:
    """The last rows that are totals, with any lines of text under them.

    `columns` hold all the rows, or the last of them if `sums` has each numeric column's sum, count and markers.
    """
    numeric = {name: column for name, column in columns.items() if not isinstance(column, DictionaryColumn)}
    if len(numeric) < 2 or (rows := len(next(iter(numeric.values())))) <= _LEAST_ROWS:
        return 0
    totals, counts, markers = np.array([_sums(c) if sums is None else sums[name] for name, c in numeric.items()]).T
    last = np.array([column[-_MOST_TOTALS:] for column in numeric.values()], np.float64)
    # Whoever made the totals may have counted the markers, or not.
    for count, skipped in product(range(min(_MOST_TOTALS, rows - _LEAST_ROWS), 0, -1), range(1 + markers.any())):
        foot = last[:, -count:]
        is_text = np.asarray(np.isnan(foot).all(0))
        total = totals - np.nansum(foot, 1) - skipped * markers * MARKER
        mean = total / (counts - np.count_nonzero(~np.isnan(foot), 1) - skipped * markers)
        near = (np.abs(foot - total[:, None]) <= 0.5 + 1e-4 * np.abs(foot)) | (np.abs(foot - mean[:, None]) <= 0.5)
        if is_text[0] or (np.count_nonzero(near & (foot != 0), 0) < 2)[~is_text].any():
            continue
        if all(_is_totals_row(columns, row - count, count, total, mean) for row in np.flatnonzero(~is_text).tolist()):
            return count
    return 0


def _sums(column: np.ndarray) -> tuple[float, int, int]:
    column, total = summed_without_gaps(column)
    return total, len(column), int(np.count_nonzero(column == MARKER))


def _is_totals_row(
    columns: Mapping[Hashable, Column], row: int, foot: int, totals: np.ndarray, means: np.ndarray
) -> bool:
    """Two sums that no ordinary cell could reach decide it. Otherwise every number in the row must fit."""
    labels = [column.codes for column in columns.values() if isinstance(column, DictionaryColumn)]
    if any(codes[row] >= 0 and codes[row] in codes[:-foot] for codes in labels):
        return False
    numeric = [column for column in columns.values() if not isinstance(column, DictionaryColumn)]
    # A word of its own marks the row out only in a column whose other cells repeat.
    is_labelled = any(codes[row] < 0 or 2 * len(np.unique(codes[-1000:])) < len(codes[-1000:]) for codes in labels)
    is_labelled = is_labelled or any(math.isnan(column[row]) for column in numeric)
    beyond_reach = tight = 0
    all_fit = True
    for column, total, mean in zip(numeric, totals, means, strict=True):
        value, body = float(column[row]), column[:-foot][-1000:]
        if math.isnan(value) or (np.diff(column[: len(column) + row + 1][-_LEAST_ROWS:]) == 1).all():  # a row number
            continue
        rounding, body = _rounding(value), body[body != MARKER]
        is_sum, is_mean = abs(value - total) <= rounding + 1e-4 * abs(value), abs(value - mean) <= rounding
        if is_sum and value and abs(value) > 2 * np.nanmax(np.abs(body), initial=0) and np.count_nonzero(body) > 2:
            beyond_reach += 1
        elif not (is_sum or is_mean):
            all_fit = False
            continue
        is_sharp = rounding <= _TIGHT * np.nanstd(body) or (is_labelled and value not in body)
        tight += bool(value and is_sharp and (is_labelled or len(np.unique(body)) > _DESIGN_LEVELS))
    return beyond_reach >= 2 or (all_fit and tight >= 2)


def _rounding(value: float) -> float:
    """Half a unit of the last decimal that the value shows."""
    decimals = next((places for places in range(12) if round(value, places) == value), 12)
    return 0.5 * 10.0**-decimals + 1e-12 * abs(value)
