"""Subtracts all k folds of a repeat from the Gaussian statistics, in one sequential pass over a large table.

Subtracting one fold at a time reads the rows in random order, which is much slower once the table exceeds the cache.
Here each fold starts with a copy of the full sums, and each row is subtracted from the copy of its own fold.

For one class, the sums have shape (4, padded_column_count). With z = x - ORIGIN, OFFSET is the sum of z and SQUARES is
the sum of z^2. COUNT is the full count plus the number of held-out missing values, from which
`gaussian.subtract_held_out` later subtracts the number of held-out rows. `load` and `store` move SIMD vectors of
LANE_COUNT columns, and `z == z` is the mask of the values that are not missing.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from ..._metrics.design import Design
from ..._simd.jit import inline_kernel
from ..._simd.lanes import LANE_COUNT, splat, where
from ..._simd.memory import allocate_aligned, copy, load, load_row, prefetch, store
from ..kinds.gaussian import COUNT, OFFSET, ORIGIN, SQUARES, convert_moments_to_sums
from ..spec import FullFit, ModelSpec

_MIN_TABLE_SIZE = 3_000_000  # values; a smaller table stays in the cache
_MAX_SUMS_SIZE = 2**17  # values; larger sums do not
_MAX_FOLD_COUNT = 256  # a fold index is a uint8
_PREFETCH_DISTANCE = 1024  # values


class FoldSums(NamedTuple):
    fold_of_row: np.ndarray  # uint8 (row_count,)
    sums: np.ndarray  # float64 (k, class_count, 4, padded_column_count): of the rows outside each fold
    next_fold: np.ndarray  # int64 (1,): the fold whose sums are copied next, or k if all have been

    @classmethod
    def allocate_if_faster(cls, design: Design, spec: ModelSpec, row_count: int) -> Self | None:
        k = design.splits_per_repeat
        shape = (k, *spec.kinds.gaussian.statistics_shape)
        is_large_table = row_count * spec.kinds.gaussian.column_count >= _MIN_TABLE_SIZE
        if not (is_large_table and design.is_kfold and k <= _MAX_FOLD_COUNT and math.prod(shape) <= _MAX_SUMS_SIZE):
            return None
        (sums,) = allocate_aligned(shape)
        return cls(np.empty(row_count, np.uint8), sums, np.array([k]))


@inline_kernel
def _subtract_all_folds(full: FullFit, fold_sums: FoldSums) -> None:
    """Overwrite `fold_sums.sums`, for the folds in `fold_sums.fold_of_row`."""
    values = full.blocks.gaussian.values
    full_moments = full.statistics.per_kind.gaussian
    class_sizes = full.statistics.class_sizes
    is_complete = True  # no value is missing
    for fold in range(len(fold_sums.sums)):
        for c in range(len(full_moments)):
            is_complete &= convert_moments_to_sums(full_moments[c], class_sizes[c], fold_sums.sums[fold, c])
    for row in range(len(values)):
        c = full.labels[row]
        sums = fold_sums.sums[fold_sums.fold_of_row[row], c]
        for j in range(0, sums.shape[1], LANE_COUNT):
            prefetch(values, row, j + _PREFETCH_DISTANCE)
            z = load_row(splat(0.0), values, row, j) - load(full_moments, c, ORIGIN, j)
            if not is_complete:
                store(load(sums, COUNT, j) + where(z == z, 0.0, 1.0), sums, COUNT, j)
                z = where(z == z, z, 0.0)
            store(load(sums, OFFSET, j) - z, sums, OFFSET, j)
            store(load(sums, SQUARES, j) - z * z, sums, SQUARES, j)


@inline_kernel
def copy_next_fold_sums(
    full: FullFit, batch_rows: np.ndarray, splits: np.ndarray, fold_sums: FoldSums | None, out: np.ndarray
) -> bool:
    """Copy the sums of `splits[0]` to `out` (class_count, 4, padded_column_count). Return whether they were available.

    `splits` holds the remaining records of a `SplitBatch`, with offsets into `batch_rows`. It must be called for each
    split in order. If `splits` starts with a whole repeat, the sums of all of its folds are computed first.
    """
    if fold_sums is not None:
        k = len(fold_sums.sums)
        if len(splits) >= k and splits[0].split_index % k == 0:
            for fold in range(k):
                for row in batch_rows[splits[fold].test_start : splits[fold].test_stop]:
                    fold_sums.fold_of_row[row] = fold
            _subtract_all_folds(full, fold_sums)
            fold_sums.next_fold[0] = 0
        if fold_sums.next_fold[0] < k:
            copy(fold_sums.sums[fold_sums.next_fold[0]], out)
            fold_sums.next_fold[0] += 1
            return True
    return False
