"""The one in-memory form of columns, whatever file or library they came from."""

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass
from datetime import timedelta
from numbers import Integral, Real
from typing import Any

import numpy as np

from .._errors import InputError, format_list
from .numerals import EXACT_BELOW

NARROW_RANGE = 4  # times the rows: whole numbers within it are factorised by a table, with no sort
_CACHED_ROWS = 2**15  # large temporary arrays cost more to allocate than to fill


@dataclass(frozen=True, eq=False)
class DictionaryColumn:
    """A column of text, booleans or categories: `values[codes]`, with code -1 for a missing cell.

    The values are distinct and in any order, and some may be unused.
    """

    values: np.ndarray
    codes: np.ndarray

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice | np.ndarray) -> "DictionaryColumn":
        return type(self)(self.values, self.codes[rows])

    def _serialize_settings(self) -> dict[str, Any]:
        return {"dictionary": self.values.tolist(), "codes": self.codes.astype(np.int64)}

    def lookup(self, by_value: np.ndarray, missing: object) -> np.ndarray:
        """For each row, the item of `by_value` that goes with its value, or `missing`."""
        return np.append(by_value, np.array([missing], by_value.dtype))[self.codes]

    def sizes(self) -> np.ndarray:
        """How many rows have each value."""
        return np.bincount(np.add(self.codes, 1, dtype=np.intp), minlength=len(self.values) + 1)[1:]


class FreeText(DictionaryColumn):
    """A column that is read as sentences, not as levels."""

    def _serialize_settings(self) -> dict[str, Any]:
        return super()._serialize_settings() | {"free_text": True}


# Numbers are a one-dimensional array of integers, or of floats with NaN for a missing cell.
Column = np.ndarray | DictionaryColumn


@dataclass(frozen=True, eq=False)
class Frame:
    names: Sequence[Hashable]  # a range, if the columns have only positions
    columns: tuple[Column, ...]
    matrix: np.ndarray | None = None  # the same columns as one array of numbers, if they came so

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def _serialize_settings(self) -> dict[str, Any]:
        return {"names": list(self.names), "columns": self.columns}

    def column(self, name: Hashable) -> Column:
        return self.columns[self.names.index(name)]

    def items(self) -> Iterator[tuple[Hashable, Column]]:
        return zip(self.names, self.columns, strict=True)

    def select(self, names: Iterable[Hashable]) -> "Frame":
        wanted, columns = tuple(names), dict(self.items())
        return Frame(wanted, tuple(columns[name] for name in wanted))

    def take(self, rows: slice | np.ndarray) -> "Frame":
        return Frame(self.names, tuple(column[rows] for column in self.columns))

    def compacted(self, rows: slice) -> "Frame":
        """Like `take`, and with no value that those rows lack."""
        columns = (column[rows] for column in self.columns)
        return Frame(self.names, tuple(factorize(c) if isinstance(c, DictionaryColumn) else c for c in columns))

    def with_columns(self, changed: Mapping[Hashable, Column]) -> "Frame":
        if not changed:
            return self
        return Frame(self.names, tuple(changed.get(name, c) for name, c in self.items()))

    def without(self, *names: Hashable) -> "Frame":
        unwanted = set(names)
        kept = [j for j, name in enumerate(self.names) if name not in unwanted]
        names_left = range(len(kept)) if isinstance(self.names, range) else tuple(self.names[j] for j in kept)
        return Frame(names_left, tuple(self.columns[j] for j in kept))


def is_missing(column: Column) -> np.ndarray:
    if isinstance(column, DictionaryColumn):
        return column.codes < 0
    return np.isnan(column) if column.dtype.kind == "f" else np.zeros(len(column), np.bool_)


def to_string_form(value: object) -> str:
    """A value as text, the same for 1, 1.0 and "1"."""
    if type(value) is float:  # the tests for abstract types are slow
        return str(int(value)) if value.is_integer() else repr(value)
    if type(value) is int or isinstance(value, str | bool | np.bool_):
        return str(value)
    if isinstance(value, timedelta | np.timedelta64):
        return str(np.timedelta64(value, "us").item())
    if isinstance(value, Integral):
        return str(int(value))
    if isinstance(value, Real):
        return to_string_form(float(value))
    return str(value)


def to_string_forms(values: np.ndarray) -> list[str]:
    if values.dtype.kind == "M":
        return [text.replace("T", " ") for text in np.datetime_as_string(values, unit="auto").tolist()]
    if values.dtype.kind == "m":
        return list(map(to_string_form, values))
    if values.dtype.kind in "iu":
        return list(map(str, values.tolist()))
    return [value if type(value) is str else to_string_form(value) for value in values.tolist()]


def from_objects(cells: Sequence[Any], dtype: Any = object) -> DictionaryColumn:
    """Python objects as a column, whose values are in order of appearance. None, NaN and pandas's NA are missing."""
    code_of = dict.fromkeys(cells, -1)
    values = [value for value in code_of if type(value) is str or not _is_null(value)]
    code_of.update(zip(values, range(len(values)), strict=True))
    codes = np.fromiter(map(code_of.__getitem__, cells), np.int32, len(cells))
    return DictionaryColumn(np.fromiter(values, dtype, len(values)), codes)


def _is_null(value: object) -> bool:
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def respelled(column: DictionaryColumn, new_values: Sequence[Any]) -> DictionaryColumn:
    """`column` with each value replaced. Values may merge, or become missing."""
    merged = from_objects(new_values)
    same = len(merged.values) == len(new_values)
    return DictionaryColumn(merged.values, column.codes if same else column.lookup(merged.codes, -1))


def summed_without_gaps(numbers: np.ndarray) -> tuple[np.ndarray, float]:
    """The numbers that are not missing, and their sum. A column with no gaps is read once and not copied."""
    if math.isnan(total := float(numbers.sum(dtype=np.float64))):
        numbers = numbers[~np.isnan(numbers)]
        total = float(numbers.sum(dtype=np.float64))
    return numbers, total


def has_inexact(numbers: np.ndarray) -> bool:
    """Whether any is so large that floats merge the whole numbers around it."""
    return bool((np.abs(numbers) >= EXACT_BELOW).any())


def exact_integers(numbers: np.ndarray) -> np.ndarray | None:
    """The numbers as int64, unless that would change one."""
    with np.errstate(invalid="ignore"):
        whole = numbers.astype(np.int64)
    return whole if np.array_equal(whole, numbers) else None


def factorize(column: Column) -> DictionaryColumn:
    """The column with just the values that occur, sorted."""
    if isinstance(column, DictionaryColumn):
        used = np.zeros(len(column.values) + 1, np.bool_)
        used[column.codes] = True
        kept = np.flatnonzero(used[:-1])
        return _with_values(column, kept[sort_order(column.values[kept])])
    if not len(column):
        return DictionaryColumn(column, np.empty(0, np.int32))
    if column.dtype.kind == "f":
        if (whole := exact_integers(column)) is None:
            values, codes = np.unique(column, return_inverse=True)
            return _with_values(DictionaryColumn(values, codes), np.flatnonzero(~np.isnan(values)))
        coded = factorize(whole)
        return DictionaryColumn(coded.values.astype(column.dtype), coded.codes)
    low, high = int(column.min()), int(column.max())
    if high > 2**62 or len(column) >= 2**31 or (high - low + 1) << len(column).bit_length() > 2**62:
        return DictionaryColumn(*np.unique(column, return_inverse=True))
    if high - low > NARROW_RANGE * len(column) + 256:
        return _factorize_by_sorting(column, low)
    offsets = column.astype(np.intp, copy=False) - low if low else column
    used = np.zeros(high - low + 1, np.bool_)
    used[offsets[:4096]] = True
    if not used.all():
        used[offsets] = True
    kept = used.nonzero()[0]
    return DictionaryColumn(
        (kept + low).astype(column.dtype), offsets if len(kept) == len(used) else _recoded(offsets, kept, len(used))
    )


def _factorize_by_sorting(column: np.ndarray, low: int) -> DictionaryColumn:
    """With each row's number in the low bits of its value, a plain sort does the work of a far slower argsort."""
    bits, packed, codes = len(column).bit_length(), np.empty(len(column), np.int64), np.empty(len(column), np.int32)
    blocks = [slice(start, start + _CACHED_ROWS) for start in range(0, len(column), _CACHED_ROWS)]
    for rows in blocks:
        own = np.subtract(column[rows], low, dtype=np.int64, casting="unsafe")
        packed[rows] = (own << bits) + np.arange(rows.start, rows.start + len(own))
    packed.sort()
    count, last = 0, -1
    for rows in blocks:  # the distinct values take the place of those that have been passed
        values = packed[rows] >> bits
        is_first, last = values != np.append(last, values[:-1]), values[-1]
        codes[packed[rows] & (1 << bits) - 1] = is_first.astype(np.int32).cumsum(dtype=np.int32) + (count - 1)
        distinct = values.compress(is_first) + low
        packed[count : count + len(distinct)] = distinct
        count += len(distinct)
    return DictionaryColumn(packed[:count].astype(column.dtype, copy=2 * count < len(packed)), codes)


def sort_order(values: np.ndarray) -> np.ndarray:
    """The order of `values`, by their spelling if they are of types that do not compare."""
    if values.dtype.kind != "O":
        return np.argsort(values)
    items = values.tolist()
    try:
        order = sorted(range(len(items)), key=items.__getitem__)
    except TypeError:
        order = sorted(range(len(items)), key=lambda i: to_string_form(items[i]))
    return np.array(order, np.intp)


def _with_values(column: DictionaryColumn, kept: np.ndarray) -> DictionaryColumn:
    """The column with values `kept`, in that order; any other becomes missing."""
    if len(kept) == len(column.values) and (kept[1:] > kept[:-1]).all():
        return column
    return DictionaryColumn(column.values[kept], _recoded(column.codes, kept, len(column.values)))


def _recoded(codes: np.ndarray, kept: np.ndarray, count: int) -> np.ndarray:
    """Each of `count` possible codes becomes its place among those `kept`, or -1."""
    places = np.full(count + 1, -1, np.int32)
    places[kept] = np.arange(len(kept))
    return places[codes]


def split_like(joined: np.ndarray, parts: Sequence[Sized]) -> list[np.ndarray]:
    """`joined` in pieces as long as the `parts`."""
    return np.split(joined, np.cumsum([len(part) for part in parts[:-1]], dtype=np.intp))


def concatenate(parts: Sequence[Any]) -> Column:
    """Parts of one column, end to end."""
    if not isinstance(parts[0], DictionaryColumn):
        return _joined_numbers(parts)
    values = np.concatenate([part.values for part in parts])
    merged = from_objects(values.tolist(), values.dtype)
    recodings = split_like(merged.codes, [part.values for part in parts])
    codes = [part.lookup(recoding, -1) for part, recoding in zip(parts, recodings, strict=True)]
    return DictionaryColumn(merged.values, np.concatenate(codes))


def _joined_numbers(parts: Sequence[np.ndarray]) -> np.ndarray:
    """One file's long identifiers stay apart, though another's short ones come as floats."""
    joined = np.concatenate(parts)
    exact = (part.dtype for part in parts if part.dtype.kind in "iu" and has_inexact(part))
    if joined.dtype.kind != "f" or (dtype := next(exact, None)) is None:
        return joined
    with np.errstate(invalid="ignore"):
        whole = np.concatenate(parts, dtype=dtype, casting="unsafe")
    return whole if np.array_equal(whole, joined) else joined


def stack_frames(frames: Sequence[Frame]) -> Frame:
    """Frames with the same columns, one under another."""
    if len(frames) == 1:
        return frames[0]
    return Frame(frames[0].names, tuple(map(concatenate, zip(*(f.columns for f in frames), strict=True))))


def _name_key(name: Hashable) -> str:
    return str(name).strip().casefold()


def find_column(names: Sequence[Hashable], wanted: Hashable) -> Hashable:
    """The name meant by `wanted`: a real name in any letter case, first, last, or a position from 1."""
    if wanted in names:
        return wanted
    text = _name_key(wanted)
    alike = [name for name in names if _name_key(name) == text]
    if len(alike) > 1:
        raise InputError(f"{wanted!r} could be any of the columns {format_list(alike)}; spell it exactly.")
    if alike:
        return alike[0]
    position = {"first": 1, "last": len(names)}.get(text, int(text) if text.isdecimal() else 0)
    if 1 <= position <= len(names):
        return names[position - 1]
    raise InputError(
        f"There is no column {wanted!r}. Use one of {format_list(names, 20)}, "
        f"or first, last or a position from 1 to {len(names)}."
    )


def match_names(have: Sequence[Hashable], wanted: Sequence[Hashable]) -> list[Hashable]:
    """The name in `have` of each of a model's columns, allowing another letter case."""
    exact = set(have)
    loose: dict[str, list[Hashable]] = {}
    for name in exact.difference(wanted):
        loose.setdefault(_name_key(name), []).append(name)
    found = [[name] if name in exact else loose.get(_name_key(name), []) for name in wanted]
    if absent := [name for name, matches in zip(wanted, found, strict=True) if len(matches) != 1]:
        raise InputError(
            f"The model needs the columns {format_list(absent)}, but the data has only {format_list(have, 8)}; "
            "add or rename them."
        )
    return [matches[0] for matches in found]
