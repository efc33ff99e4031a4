"""The guesses about cells: numbers and dates that are held as text, -999, and row numbers.

Each is decided from all of a column's cells.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping

import numpy as np

from .._errors import InputError, format_list
from .cells import (
    FEW_NUMBERS,
    CellCounts,
    as_numbers,
    as_text,
    is_placeholder,
    numbers_of,
    spells_a_fraction_twice,
    trimmed,
)
from .columns import Column, DictionaryColumn, Frame, factorize, to_string_forms
from .dates import DateCounts, DateFormat, is_date, may_be_compact, seconds_of, seconds_of_compact, stated_form
from .numerals import MARKER, is_number
from .reading import Scan, scanned
from .table import PIECE_ROWS, Table
from .words import is_free_text

_PROBED_VALUES = 8
_CODE_DIGITS = 5  # whole numbers that all have so many digits, or more, are codes such as ZIP codes
_LEAST_NUMBERED_ROWS = 10
_FEW_LABELS = 1000
_REGIONS = "APAC", "EMEA", "LATAM"


def _first_values(column: DictionaryColumn) -> list[str]:
    return [text for text in map(trimmed, to_string_forms(column.values[:_PROBED_VALUES])) if not is_placeholder(text)]


def _looks_like(test: Callable[[str], bool], values: list[str]) -> bool:
    return 2 * sum(map(test, values)) >= len(values)


def guess_text(
    first: Frame, scan: Scan, may_be_numbers: Callable[[Hashable], bool], may_be_dates: Callable[[Hashable], bool]
) -> tuple[dict[Hashable, str], dict[Hashable, DateCounts]]:
    """The columns of text that hold numbers, with their decimal marks, and those that hold mostly dates.

    The `first` rows show which columns to scan.
    """
    numbers: dict[Hashable, CellCounts] = {}
    dates: dict[Hashable, DateCounts] = {}
    for name, column in first.items():
        if isinstance(column, DictionaryColumn) and column.values.dtype.kind in "OUmM":
            values = [] if column.values.dtype.kind in "mM" else _first_values(column)
            if values and not any(character.isdigit() for character in "".join(values)):
                continue
            if column.values.dtype.kind in "OU" and _looks_like(is_number, values) and may_be_numbers(name):
                numbers[name] = CellCounts()
            if _looks_like(is_date, values) and may_be_dates(name):
                dates[name] = DateCounts()
    widths: dict[Hashable, set[int]] = {name: set() for name in numbers}
    for name, column in scanned(scan, numbers | dates):
        if name in numbers and not numbers[name].words:
            numbers[name].add(text := as_text(column))
            widths[name].update(len(value) for value in text.values if not is_placeholder(value))
        if name in dates:
            dates[name].add(factorize(column))
    marks = {name: counts.mark or "." for name, counts in numbers.items() if _are_measurements(counts, widths[name])}
    return marks, {name: counts for name, counts in dates.items() if counts.are_dates and name not in marks}


def find_texts(first: Frame, is_open: Callable[[Hashable], bool]) -> frozenset[Hashable]:
    """The columns that the `first` rows show to be free text."""
    return frozenset(name for name, column in first.items() if is_free_text(column) and is_open(name))


def guess_compact_dates(first: Frame, scan: Scan, is_open: Callable[[Hashable], bool]) -> dict[Hashable, DateFormat]:
    """The columns of numbers that are all dates such as 20240301, and of more than a few days."""
    suspects = [
        name for name, c in first.items() if not isinstance(c, DictionaryColumn) and may_be_compact(c) and is_open(name)
    ]
    days = {name: set[float]() for name in suspects}
    for name, column in scanned(scan, suspects):
        if name in days and not isinstance(column, DictionaryColumn) and not np.isnan(column).all():
            if (seconds := seconds_of_compact(column)) is None:
                del days[name]
            else:
                days[name].update(np.unique(seconds)[: FEW_NUMBERS + 1].tolist())
    return {name: "date" for name, seen in days.items() if len(seen) > FEW_NUMBERS}


def _are_measurements(counts: CellCounts, widths: set[int]) -> bool:
    """People make text of a few numbers to say that they are levels."""
    if counts.holds != "number" or not counts.numbers or counts.are_codes:
        return False
    if any(not number.is_integer() for number in counts.some_numbers):
        return counts.many_numbers or 2 * len(counts.some_numbers) > counts.numbers
    return counts.many_numbers and not (len(widths) == 1 and min(widths) >= _CODE_DIGITS)


def date_forms(
    found: Mapping[Hashable, DateCounts], day_first: bool | None = None, file: str | None = None
) -> tuple[dict[Hashable, DateFormat], list[str]]:
    """How to read each column of dates, and warnings of those that stay levels. A `file` has an option to ask for."""
    dates = {name: counts for name, counts in found.items() if not counts.word}
    warnings = [
        f"Column {name!r} is dates except for {counts.word!r}, so it counts as categorical; mend that cell."
        for name, counts in found.items()
        if counts.word and counts.dates > _PROBED_VALUES
    ]
    shown = {counts.form() for counts in dates.values() if counts.day_first or counts.month_first}
    usual = shown.pop() if len(shown) == 1 else None
    forms: dict[Hashable, DateFormat] = {}
    for name, counts in dates.items():
        if day_first is not None and (contrary := counts.month_first if day_first else counts.day_first):
            raise InputError(
                f"Column {name!r} of {file} has {contrary!r}, against `File(path, {day_first=})`. Mend one."
            )
        if form := counts.form(stated_form(day_first) or usual):
            forms[name] = form
        elif file is not None:
            remedy = "Give `File(path, day_first=True)` or `File(path, day_first=False)`, or `guess=False` for levels"
            raise InputError(
                f"In column {name!r} of {file}, {counts.doubt}. {'Spell them alike' if counts.day_first else remedy}."
            )
        else:
            warnings.append(f"In column {name!r}, {counts.doubt}, so it counts as categorical; convert it to dates.")
    return forms, warnings


def guess_markers(
    table: Table, names: Iterable[Hashable], scan: Scan
) -> tuple[frozenset[Hashable], frozenset[Hashable]]:
    """Of a file's columns of numbers: those whose only negative value is the marker, and those with no other."""
    least = {name: table.least(name) for name in names}
    unsigned, marked = {name for name, value in least.items() if not value < 0 or value == MARKER}, set()
    doubtful = [name for name, value in least.items() if value == MARKER or math.isnan(value)]
    for name, column in scanned(scan, doubtful):
        if not isinstance(column, DictionaryColumn) and len(negative := column[column < 0]):
            marked.add(name)
            if (negative != MARKER).any():
                unsigned.discard(name)
    return frozenset(marked & unsigned), frozenset(unsigned)


def find_row_numbers(table: Table, first: Frame, scan: Scan) -> list[Hashable]:
    """The columns that count up from 0 or 1, through the table or through each of its files."""
    if table.rows < _LEAST_NUMBERED_ROWS * table.files or len(first) < 3:
        return []
    counted = {}  # by column: its start, its last value, and how often it may still start again
    for name, column in first.items():
        top = (
            _as_counter(column[:3]) if name in table.code_columns or not isinstance(column, DictionaryColumn) else None
        )
        if top is not None and top.tolist() in ([0, 1, 2], [1, 2, 3]):
            counted[name] = top[0], top[0] - 1, table.files - 1
    for name, column in scanned(scan, list(counted)):
        if name in counted:
            (start, last, restarts), numbers = counted.pop(name), _as_counter(column)
            breaks = numbers[np.diff(numbers, prepend=last) != 1]
            if len(breaks) <= restarts and (breaks == start).all():
                counted[name] = start, numbers[-1], restarts - len(breaks)
        if not counted:
            break
    return [name for name in first.names if name in counted]


def _as_counter(column: Column) -> np.ndarray:
    return numbers_of(as_text(column)) if isinstance(column, DictionaryColumn) else column


def holds_codes(table: Table, name: Hashable, first: Column) -> bool:
    """Whether a file's column of labels spells one fraction in two ways, as in versions 3.1 and 3.10."""
    if table.columns_with_words is None or isinstance(first, DictionaryColumn) or not (np.floor(first) < first).any():
        return False
    if len(np.unique(first[:PIECE_ROWS])) > _FEW_LABELS:
        return False
    texts: set[str] = set()
    for piece in table.batches(PIECE_ROWS, [name], [name]):
        texts.update(to_string_forms(factorize(piece.columns[0]).values))
        if len(texts) > 2 * _FEW_LABELS:
            return False
    return spells_a_fraction_twice(texts)


def check_missing_label(table: Table, name: Hashable, labels: Column) -> tuple[str, ...]:
    """NA may be a class. Beside codes such as EU, it is as likely as not, so the user must say."""
    if not isinstance(labels, DictionaryColumn) or not (count := table.spelled_na(name)):
        return ()
    others, remedy = to_string_forms(labels.values), '`File(path, keep="NA")`'
    are_codes = all(text.isalpha() and text.isupper() and 2 <= len(text) <= 5 for text in others)
    like_regions = any(len(text) == 2 or text in _REGIONS for text in others) and not {"NO", "OK"} & {*others}
    if are_codes and like_regions and 20 * count > table.rows:
        raise InputError(
            f"In {name!r} of {table.name}, 'NA' could be a class like {format_list(others, 2)}, or a missing label. "
            f'Give {remedy} for a class, or `File(path, missing="NA")` to leave those rows out.'
        )
    return (f"'NA' in {name!r} was read as a missing label; if it is a class, give {remedy}.",)


def as_times(column: Column) -> np.ndarray:
    """A column that the user has named as the time."""
    if not isinstance(column, DictionaryColumn):
        return column
    (counts := DateCounts()).add(column := factorize(column))
    if counts.word or not counts.dates:
        return as_numbers(column, "`time`", "Give dates, or numbers in the order of time")
    forms, doubts = date_forms({"time": counts})
    if doubts:
        raise InputError(f"In `time`, {counts.doubt}; convert it to dates.")
    return seconds_of(column, forms["time"])
