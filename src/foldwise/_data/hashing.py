"""A hash of each row, the same in any container, and the columns that are worth hashing."""

import zlib
from functools import lru_cache
from typing import Any

import numpy as np

from .columns import Column, DictionaryColumn, Frame, to_string_forms
from .containers import Features, count_columns, count_rows, is_sparse, matrix_of
from .numerals import normal_spelling

FINE_VALUES = 20  # different ones, in a fine-grained column
_MOST_COLUMNS, _PROBED_ROWS, _CACHED_CELLS = 32, 256, 2**15
_HALF = np.uint64(32)


@lru_cache(4)
def column_weights(columns: int) -> np.ndarray:
    """A row's hash is a weighted sum of its cells' bits, so that one column's part can be taken out again."""
    return np.random.default_rng(list(b"copies")).integers(2**63, size=columns + 1, dtype=np.uint64) * 2 + 1


def bits_of(cells: Any) -> np.ndarray:
    if isinstance(cells, DictionaryColumn):
        texts = (normal_spelling(text).encode(errors="replace") for text in to_string_forms(cells.values))
        return cells.lookup(np.fromiter(map(zlib.crc32, texts), np.uint64, len(cells.values)), 2**32)
    bits = np.add(cells, 0.0, dtype=np.float64).view(np.uint64)  # the sum makes -0.0 into 0.0
    bits ^= bits >> _HALF
    return bits


def row_hashes(features: Features, positions: np.ndarray | None = None) -> np.ndarray:
    """Of each row's cells in these columns, or in all."""
    weights, matrix = column_weights(count_columns(features)), matrix_of(features)
    if matrix is None:
        chosen = range(len(features.columns)) if positions is None else positions.tolist()
        return sum((bits_of(features.columns[j]) * weights[j] for j in chosen), np.zeros(len(features), np.uint64))
    if is_sparse(matrix):
        sums = np.append(np.uint64(0), np.cumsum(bits_of(matrix.data) * weights[matrix.indices]))
        return np.diff(sums[matrix.indptr])
    columns = slice(-1) if positions is None else positions
    own, step = weights[columns], max(16, _CACHED_CELLS // len(weights[columns]))
    blocks = (matrix[first : first + step] for first in range(0, len(matrix), step))
    parts = [bits_of(block if positions is None else block[:, positions]) @ own for block in blocks]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def with_labels(hashes: np.ndarray, features: Features, target: Column) -> np.ndarray:
    return hashes + bits_of(target) * column_weights(count_columns(features))[-1]


def numbers_at(features: Features, positions: np.ndarray, rows: Any = slice(None)) -> np.ndarray:
    if (matrix := matrix_of(features)) is None:
        columns = (features.columns[j][rows] for j in positions.tolist())
        return np.array(
            [np.full(len(c), np.nan) if isinstance(c, DictionaryColumn) else c for c in columns], np.float64
        ).T
    block = matrix[rows][:, positions]
    return block.toarray() if is_sparse(block) else block


def numeric_positions(features: Features) -> np.ndarray:
    if isinstance(features, Frame) and features.matrix is None:
        return np.array(
            [j for j, column in enumerate(features.columns) if not isinstance(column, DictionaryColumn)], np.intp
        )
    return np.arange(count_columns(features))


def count_repeats(hashes: np.ndarray) -> int:
    ordered = np.sort(hashes)
    return int(np.count_nonzero(ordered[1:] == ordered[:-1]))


def different_values(numbers: np.ndarray) -> np.ndarray:
    ordered = np.sort(numbers, axis=0)
    return 1 + (ordered[1:] > ordered[:-1]).sum(0)


def finest_positions(features: Features, least: int = FINE_VALUES) -> np.ndarray:
    """The numeric columns with the most different values in some evenly spaced rows, finest first."""
    positions, rows = numeric_positions(features), count_rows(features)
    if is_sparse(features):
        filled = np.bincount(features.indices, minlength=len(positions))
        positions = np.flatnonzero(filled >= FINE_VALUES)
        positions = positions[np.argsort(-filled[positions], kind="stable")[: 4 * _MOST_COLUMNS]]
    if not len(positions):
        return positions
    counts = different_values(numbers_at(features, positions, slice(None, None, rows // _PROBED_ROWS | 1)))
    order = np.argsort(-counts, kind="stable")[:_MOST_COLUMNS]
    return positions[order[counts[order] >= least]]


def column_at(features: Features, position: int) -> Any:
    return features.columns[position] if isinstance(features, Frame) else features[:, position]
