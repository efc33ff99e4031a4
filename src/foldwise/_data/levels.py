"""Categorical columns as a schema's codes."""

from collections.abc import Hashable, Sequence
from itertools import islice
from typing import Any

import numpy as np

from .columns import Column, DictionaryColumn, Frame, factorize, is_missing, to_string_forms
from .containers import Features, is_sparse, matrix_of
from .labels import distinct_levels
from .schema import CATEGORICAL, Schema, check_category_count, refuse_extreme

_NO_CODES = np.empty((0, 0), np.uint32)
_CACHED_CELLS = 2**16  # coded at a time


def learn_levels(
    features: Features, names: tuple[Hashable, ...] | None, kinds: np.ndarray, numbered: bool
) -> tuple[Schema, np.ndarray]:
    """The schema of training rows, and their codes. `numbered` levels are 0 to the largest, seen or not."""
    positions = (kinds == CATEGORICAL).nonzero()[0]
    if not len(positions):
        return Schema(names, kinds, ()), _NO_CODES
    matrix = _as_matrix(features, positions)
    levels = None if matrix is None else _integer_levels(matrix, numbered)
    columns = None
    if levels is None:
        columns = [factorize(column) for column in columns_at(features, positions)]
        if numbered:
            columns = [DictionaryColumn(np.arange(c.values[-1] + 1), c.values[c.codes]) for c in columns]
        levels = [distinct_levels(to_string_forms(column.values)) for column in columns]
    for position, own in zip(positions.tolist(), levels, strict=True):
        check_category_count(names[position] if names else position, len(own))
    schema = Schema(names, kinds, tuple(levels))
    return schema, find_codes(features, schema) if columns is None else _codes_by_spelling(columns, schema)


def find_codes(features: Features, schema: Schema) -> np.ndarray:
    """A uint32 for each row and categorical column. A level that the schema lacks gets the code for missing."""
    positions = schema.positions[CATEGORICAL]
    if not len(positions):
        return _NO_CODES
    matrix = _as_matrix(features, positions)
    if matrix is not None and (codes := _codes_of_integers(matrix, schema)) is not None:
        return codes
    columns = columns_at(features, positions)
    coded = [c if isinstance(c, DictionaryColumn) and len(c.values) <= len(c) else factorize(c) for c in columns]
    return _codes_by_spelling(coded, schema)


def count_unseen(features: Features, schema: Schema, codes: np.ndarray) -> dict[Hashable, int]:
    """For each column that has any, the cells whose level the schema lacks."""
    positions = schema.positions[CATEGORICAL]
    skipped = (codes == schema.first_codes[:-1]).sum(0)
    suspects = skipped.nonzero()[0]
    missing = (np.count_nonzero(is_missing(column)) for column in columns_at(features, positions[suspects]))
    counts = {schema.name(positions[j]): int(skipped[j] - m) for j, m in zip(suspects, missing, strict=True)}
    return {name: count for name, count in counts.items() if count}


def _as_matrix(features: Features, positions: np.ndarray) -> Any:
    """These columns as one array, if that is how they are held."""
    matrix = matrix_of(features)
    if matrix is None:
        return None
    chosen = matrix if len(positions) == matrix.shape[1] else matrix[:, positions]
    return chosen.toarray() if is_sparse(chosen) else chosen


def columns_at(features: Features, positions: np.ndarray) -> Sequence[Column]:
    if isinstance(features, Frame):
        return [features.columns[position] for position in positions]
    return list(_as_matrix(features, positions).T)


def _codes_by_spelling(columns: list[DictionaryColumn], schema: Schema) -> np.ndarray:
    by_column = np.empty((len(columns), len(columns[0])), np.uint32)
    for j, column in enumerate(columns):
        if column.values.dtype.kind == "f" and np.isinf(column.values).any():
            refuse_extreme(schema.name(schema.positions[CATEGORICAL][j]), np.inf)
        codes = np.append(schema.indexes[j].find(to_string_forms(column.values)), -1) + (schema.first_codes[j] + 1)
        codes.astype(np.uint32).take(column.codes, out=by_column[j], mode="wrap")
    return np.ascontiguousarray(by_column.T)


def _grid_places(matrix: np.ndarray, low: int, span: int) -> np.ndarray | None:
    """Each cell's place in a grid of `span` numbers a column, from `low`. None if a cell is not a whole number.

    The first and last of a column's numbers stand for everything outside, and the first for NaN too.
    """
    if matrix.dtype.kind == "f":
        if np.isinf(matrix).any() or (np.floor(matrix) < matrix).any():
            return None
        places = np.fmin(np.fmax(matrix, low, dtype=np.float64), low + span - 1).astype(np.intp)
    else:
        wide = matrix if matrix.dtype == np.uint64 else matrix.astype(np.intp, copy=False)
        places = np.clip(wide, low, low + span - 1)
    return places.astype(np.intp, copy=False) + (np.arange(matrix.shape[1]) * span - low)


def _row_slices(matrix: np.ndarray) -> list[slice]:
    rows = max(1, _CACHED_CELLS // matrix.shape[1])
    return [slice(first, first + rows) for first in range(0, len(matrix), rows)]


def _integer_levels(matrix: np.ndarray, numbered: bool) -> list[tuple[str, ...]] | None:
    """Levels of whole numbers in a narrow range, found for all columns at once."""
    least, most = float(np.fmin.reduce(matrix, None)), float(np.fmax.reduce(matrix, None))
    if not (abs(least) + abs(most) < 2**40 and (most - least) * matrix.shape[1] <= 4 * matrix.size + 2**16):
        return None
    low = -1 if numbered else int(least) - 1
    seen = np.zeros((matrix.shape[1], int(most) + 2 - low), np.bool_)
    for rows in _row_slices(matrix):
        if (places := _grid_places(matrix[rows], low, seen.shape[1])) is None:
            return None
        seen.ravel()[places] = True
    seen = np.logical_or.accumulate(seen[:, :0:-1], axis=1)[:, ::-1] if numbered else seen[:, 1:]
    texts = iter(map(str, (seen.nonzero()[1] + (low + 1)).tolist()))
    return [tuple(islice(texts, count)) for count in seen.sum(1).tolist()]


def _codes_of_integers(matrix: np.ndarray, schema: Schema) -> np.ndarray | None:
    if schema.integer_codes is None:
        return None
    (low, grid), codes = schema.integer_codes, np.empty(matrix.shape, np.uint32)
    for rows in _row_slices(matrix):
        if (places := _grid_places(matrix[rows], low, grid.shape[1])) is None:
            return None
        grid.take(places, out=codes[rows], mode="clip")
    return codes
