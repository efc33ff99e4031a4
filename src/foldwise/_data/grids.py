"""The grid of a kernel column: bins of equal rank, placed by a sample of its cells and by no label."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .containers import is_sparse

BINS = 64
_SAMPLED_ROWS = 2**14
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # its multiples spread evenly, and follow no period of the rows


class GridSample:
    """The same rows are sampled whether they come whole or in batches."""

    def __init__(self, positions: np.ndarray) -> None:
        self._positions, self._rows = positions.tolist(), 0
        self._keys, self._numbers = np.empty(0, np.uint64), np.empty((0, len(positions)))

    def add(self, rows: int, numbers_of: Callable[[np.ndarray], Any]) -> None:
        """So many more rows, of which `numbers_of` gives any."""
        keys = np.arange(self._rows, self._rows + rows, dtype=np.uint64) * _GOLDEN
        numbers, self._rows = numbers_of(chosen := _least(keys)), self._rows + rows
        numbers = np.vstack([self._numbers, numbers.toarray() if is_sparse(numbers) else numbers])
        kept = _least(keys := np.append(self._keys, keys[chosen]))
        self._keys, self._numbers = keys[kept], numbers[kept] if len(kept) < len(keys) else numbers

    def grids(self) -> dict[int, np.ndarray]:
        """By position: the edges between a column's bins. A common value is several of them."""
        columns = np.ascontiguousarray(self._numbers.T)
        columns.sort()
        places = np.count_nonzero(columns == columns, axis=1)[:, None] * np.arange(1, BINS) // BINS
        return dict(zip(self._positions, np.nan_to_num(np.take_along_axis(columns, places, 1)), strict=True))


def grid_of(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For cells that are known only as weighted points."""
    order = points.argsort()
    ranks = weights[order].cumsum()
    return points[order][ranks.searchsorted(ranks[-1] * np.arange(1, BINS) / BINS, "right")]


def _least(keys: np.ndarray) -> np.ndarray:
    if len(keys) <= _SAMPLED_ROWS:
        return np.arange(len(keys))
    return np.sort(keys.argpartition(_SAMPLED_ROWS)[:_SAMPLED_ROWS])
