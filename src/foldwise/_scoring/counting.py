"""The distinct rows of a log and their counts, in one pass, where its columns combine in few ways."""

import math

import numpy as np

from .._data.columns import Column, DictionaryColumn, Frame
from .._formatting import as_read_only
from .._simd.jit import autovectorized_kernel, inline_kernel
from .._simd.memory import prefetch

_MOST_COMBINATIONS = 2**20
_BLOCK_ROWS = 256
_FIRST_ROWS = 2**10


def distinct_rows(frame: Frame) -> tuple[Frame, np.ndarray] | None:
    """None if the columns can combine in too many ways."""
    # The first rows usually show a numeric column's range, which saves a pass to find it.
    for rows in (_FIRST_ROWS, len(frame)):
        ranges = [_range(column[:rows]) for column in frame.columns]
        shape = [size + 1 for _, size in ranges]
        if math.prod(shape) > min(_MOST_COMBINATIONS, 4 * len(frame)) or len(frame) <= _FIRST_ROWS:
            return None
        counts, block = np.zeros(math.prod(shape), np.int64), np.zeros(_BLOCK_ROWS, np.uint32)
        if _count_combinations(_of_one_type(frame), np.array(ranges, np.int64), block, counts):
            keys = np.flatnonzero(counts)
            values = map(_at_places, frame.columns, ranges, np.unravel_index(keys, shape))
            return Frame(frame.names, tuple(values)), counts[keys]
    return None


def _range(column: Column) -> tuple[int, int]:
    """The least value, and how many whole numbers run from it to the greatest."""
    if isinstance(column, DictionaryColumn):
        return -1, len(column.values) + 1
    low, high = float(np.fmin.reduce(column)), float(np.fmax.reduce(column))
    if math.isnan(low):
        return 0, 1
    return (int(low), int(high - low) + 1) if max(-low, high) < 2**31 else (0, _MOST_COMBINATIONS)


def _of_one_type(frame: Frame) -> tuple[np.ndarray, ...]:
    """The numbers or codes of each column, all in one of a few types, which each need a compiled kernel."""
    arrays = [column.codes if isinstance(column, DictionaryColumn) else column for column in frame.columns]
    fitting = (kind for kind in (np.int8, np.int32, np.int64) if all(np.can_cast(a.dtype, kind) for a in arrays))
    dtype = next(fitting, np.float64)
    return tuple(as_read_only(np.ascontiguousarray(array, dtype)) for array in arrays)


def _at_places(column: Column, span: tuple[int, int], places: np.ndarray) -> Column:
    low, size = span
    if isinstance(column, DictionaryColumn):
        return DictionaryColumn(column.values, places + low)
    return np.where(places == size, np.nan, places + low)


@inline_kernel
def _place(value: float, low: int, size: int) -> tuple[np.uint32, bool]:
    """A value's place among `size` whole numbers from `low`, and whether it has one. NaN's is `size`."""
    offset = value - low
    if not isinstance(offset, float):
        return np.uint32(offset), np.uint64(offset) < np.uint64(size)  # a negative offset wraps past any size
    inside = (offset >= 0) & (offset < size)
    place = np.uint32(offset if inside else size)
    return place, (inside & (place == offset)) | (offset != offset)


@autovectorized_kernel
def _count_combinations(
    columns: tuple[np.ndarray, ...], ranges: np.ndarray, keys: np.ndarray, counts: np.ndarray
) -> bool:
    """Count rows by their values, or return False if a value is outside its column's (low, size) in `ranges`.

    A row's key has its places for digits, each in base size + 1. `keys` is a block of zeros to work in:
    finding a block's keys runs on vectors, while counting them cannot.
    """
    for start in range(0, len(columns[0]), len(keys)):
        placed = True
        for j in range(len(columns)):
            block, low, size = columns[j][start : start + len(keys)], ranges[j, 0], ranges[j, 1]
            for row in range(len(block)):
                place, found = _place(block[row], low, size)
                keys[row] = keys[row] * np.uint32(size + 1) + place
                placed &= found
        if not placed:
            return False
        for row in range(len(block)):
            if row % 8 == 0:
                for column in columns:
                    prefetch(column, start + len(keys) + row)
            counts[keys[row]] += 1
        keys[:] = 0
    return True
