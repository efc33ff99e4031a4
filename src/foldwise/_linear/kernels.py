"""Kernels that the linear models share: sums over training rows, medians, linear solves and predictions.

A vector holds LANE_COUNT float64 values, one in each lane. `load(array, *index)` and `store(vector, array, *index)`
access the LANE_COUNT items that start at `index` along the last axis, and `splat` repeats a scalar in every lane.
Sums and predictions put a row's columns in the lanes. Medians and solves put one split in each lane.

Arrays are C-ordered, and float64 unless a docstring says otherwise. `values` is always the model matrix, of shape
(padded_row_count, width). A padded size, and `width`, is a multiple of LANE_COUNT.
"""

import math

import numpy as np

from .._resampling.batch import SplitBatch, get_stored_rows
from .._simd.jit import inline_kernel, kernel
from .._simd.lanes import LANE_COUNT, reduce_any, reduce_sum, splat, where
from .._simd.memory import MIN_PREFETCH_SIZE, clear, copy, load, prefetch, store

# The first axis of `moments`: a column's sum, its sum of squares, and its number of nonzero values.
MOMENT_COUNT = 3
SUM, SUM_OF_SQUARES, NONZERO_COUNT = range(MOMENT_COUNT)

TILE_ROW_COUNT = 4  # the rows that an unrolled loop handles together, each with its own accumulator
_PREFETCH_DISTANCE = 12  # rows between prefetching a row and reading it
_PREFETCHES_PER_TILE = 2


@inline_kernel
def _prefetch_row(values: np.ndarray, rows: np.ndarray, i: int) -> None:
    """Prefetch `values[rows[i]]`, unless `i` is past the end of `rows`."""
    if i < len(rows):
        for j in range(0, values.shape[1], LANE_COUNT):
            prefetch(values, rows[i], j)


@inline_kernel
def _add_moments_and_gather(
    values: np.ndarray,
    sqrt_weights: np.ndarray,
    rows: np.ndarray,
    sign: float,
    block: np.ndarray,
    moments: np.ndarray,
    index: int,
) -> None:
    """Add `sign` times the unweighted moments of `values[rows]` to `moments[:, index]`.

    In the same pass, copy those rows to the start of `block`, each times its `sqrt_weights` unless that is empty.
    """
    for j in range(0, values.shape[1], LANE_COUNT):
        sums = squares = nonzero_counts = splat(0.0)
        for i, row in enumerate(rows):
            x = load(values, row, j)
            sums += x
            squares += x * x
            nonzero_counts += where(x == 0.0, 0.0, 1.0)
            store(x * sqrt_weights[row] if len(sqrt_weights) else x, block, i, j)
        store(load(moments, SUM, index, j) + sums * sign, moments, SUM, index, j)
        store(load(moments, SUM_OF_SQUARES, index, j) + squares * sign, moments, SUM_OF_SQUARES, index, j)
        store(load(moments, NONZERO_COUNT, index, j) + nonzero_counts * sign, moments, NONZERO_COUNT, index, j)


@inline_kernel
def _add_gram_tile(block: np.ndarray, row_count: int, i: int, j: int, sign: float, gram: np.ndarray) -> None:
    """Add `sign` * B.T @ B to the tile `gram[i : i + TILE_ROW_COUNT, j : j + LANE_COUNT]`. B is `block[:row_count]`."""
    sum_0 = sum_1 = sum_2 = sum_3 = splat(0.0)
    for row in range(row_count):
        x = load(block, row, j)
        sum_0 += x * block[row, i]
        sum_1 += x * block[row, i + 1]
        sum_2 += x * block[row, i + 2]
        sum_3 += x * block[row, i + 3]
    store(load(gram, i, j) + sum_0 * sign, gram, i, j)
    store(load(gram, i + 1, j) + sum_1 * sign, gram, i + 1, j)
    store(load(gram, i + 2, j) + sum_2 * sign, gram, i + 2, j)
    store(load(gram, i + 3, j) + sum_3 * sign, gram, i + 3, j)


@kernel
def sum_train_rows(
    values: np.ndarray,
    sqrt_weights: np.ndarray,
    batch: SplitBatch,
    total_moments: np.ndarray,
    total_gram: np.ndarray,
    block: np.ndarray,
    moments: np.ndarray,
    grams: np.ndarray,
) -> None:
    """Write the column moments of each split's training rows X to `moments`, and X.T @ diag(weights) @ X to `grams`.

    A split that stores its training rows is summed over them. For a split that stores only its held-out rows, their
    sums are subtracted from the totals over all rows.

    sqrt_weights   (row_count,), or empty for unit weights. The moments are never weighted.
    total_moments  (MOMENT_COUNT, width), read only for a split that holds rows out.
    total_gram     (at least gram_row_count, width), likewise.
    block          (block_row_count, width), workspace for the rows whose products are being summed.
    moments        (MOMENT_COUNT, split_count, width), output.
    grams          (split_count, gram_row_count, width), output, valid only in the lower triangles. `gram_row_count` is
                   a multiple of TILE_ROW_COUNT, and may be 0.
    """
    for index, split in enumerate(batch.splits):
        rows, is_held_out = get_stored_rows(batch.rows, split)
        for moment in range(len(moments)):
            for j in range(0, values.shape[1], LANE_COUNT):
                store(load(total_moments, moment, j) if is_held_out else splat(0.0), moments, moment, index, j)
        gram = grams[index]
        sign = -1.0 if is_held_out else 1.0
        if is_held_out:
            copy(total_gram[: len(gram)], gram)
        else:
            clear(gram)

        for block_start in range(0, len(rows), len(block)):
            block_rows = rows[block_start : block_start + len(block)]
            _add_moments_and_gather(values, sqrt_weights, block_rows, sign, block, moments, index)
            # Prefetches of the next block are interleaved with the tiles' arithmetic. A small matrix needs none.
            prefetch_index = block_start + len(block) if values.size > MIN_PREFETCH_SIZE else len(rows)
            next_block_stop = block_start + 2 * len(block)
            for i in range(0, len(gram), TILE_ROW_COUNT):
                for j in range(0, i + 1, LANE_COUNT):
                    for _ in range(_PREFETCHES_PER_TILE if prefetch_index < next_block_stop else 0):
                        _prefetch_row(values, rows, prefetch_index)
                        prefetch_index += 1
                    _add_gram_tile(block, len(block_rows), i, j, sign, gram)
            for i in range(prefetch_index, min(next_block_stop, len(rows))):
                _prefetch_row(values, rows, i)


@inline_kernel
def write_train_counts(batch: SplitBatch, first_split: int, row_count: int, train_counts: np.ndarray) -> None:
    """Set `train_counts[row, lane]` to the number of times that split `first_split` + lane trains on the row.

    `train_counts` is (at least row_count, LANE_COUNT). Lanes past the batch's last split repeat that split.
    """
    last_split = len(batch.splits) - 1
    # Start from 1 in the lanes whose stored rows are held out, and from 0 in the others.
    for lane in range(LANE_COUNT):
        _, is_held_out = get_stored_rows(batch.rows, batch.splits[min(first_split + lane, last_split)])
        train_counts[0, lane] = is_held_out
    for row in range(1, row_count):
        store(load(train_counts, 0, 0), train_counts, row, 0)
    for lane in range(LANE_COUNT):
        stored_rows, is_held_out = get_stored_rows(batch.rows, batch.splits[min(first_split + lane, last_split)])
        for row in stored_rows:
            train_counts[row, lane] += -1.0 if is_held_out else 1.0


@kernel
def compute_train_medians(
    sorted_rows: np.ndarray,
    sorted_values: np.ndarray,
    batch: SplitBatch,
    observed_counts: np.ndarray,
    train_counts: np.ndarray,
    medians: np.ndarray,
) -> None:
    """Write the upper median of each column over each split's training rows to `medians`, ignoring NaN.

    Of n sorted values, the upper median has the index n // 2. It is 0 if n is 0.

    sorted_rows      uint32 (column_count, row_count): the row of each of `sorted_values`.
    sorted_values    (column_count, row_count): each column in ascending order, with NaN last.
    observed_counts  (column_count, padded_split_count): n, the number of training values that are not NaN.
    train_counts     (row_count, LANE_COUNT), workspace.
    medians          (column_count, padded_split_count), output.
    """
    for first_split in range(0, len(batch.splits), LANE_COUNT):
        write_train_counts(batch, first_split, len(train_counts), train_counts)
        for j in range(len(sorted_rows)):
            median = splat(0.0)
            remaining_count = load(observed_counts, j, first_split) * 0.5  # training values to pass before the median
            for i, row in enumerate(sorted_rows[j]):
                if math.isnan(sorted_values[j, i]) or not reduce_any(remaining_count >= 0.0):
                    break
                median = where(remaining_count >= 0.0, sorted_values[j, i], median)
                remaining_count -= load(train_counts, row, 0)
            store(where(load(observed_counts, j, first_split) > 0.0, median, 0.0), medians, j, first_split)


@inline_kernel
def _factorize_ldl(factors: np.ndarray) -> None:
    """Factorize each lane's symmetric matrix in place as L D L.T, without pivoting. L is unit lower triangular.

    `factors` (n, n, LANE_COUNT) holds the lower triangle on entry. On return, `factors[k, k]` is 1 / D[k], and for
    i > k both `factors[i, k]` and `factors[k, i]` are L[i, k] * D[k].
    """
    for k in range(len(factors)):
        inverse_pivot = 1.0 / load(factors, k, k, 0)
        store(inverse_pivot, factors, k, k, 0)
        for i in range(k + 1, len(factors)):
            multiplier = load(factors, i, k, 0) * inverse_pivot
            store(load(factors, i, k, 0), factors, k, i, 0)  # column k is mirrored to row k, to be read contiguously
            for j in range(k + 1, i + 1):
                store(load(factors, i, j, 0) - multiplier * load(factors, k, j, 0), factors, i, j, 0)


@inline_kernel
def _solve_ldl(factors: np.ndarray, vector: np.ndarray) -> None:
    """Replace b in `vector` (n, LANE_COUNT) with the solution of L D L.T x = b, given `_factorize_ldl`'s `factors`."""
    for k in range(len(factors)):  # forward substitution: L z = b
        x = load(vector, k, 0) * load(factors, k, k, 0)
        for i in range(k + 1, len(factors)):
            store(load(vector, i, 0) - x * load(factors, k, i, 0), vector, i, 0)
    for k in range(len(factors) - 1, -1, -1):  # back substitution: D L.T x = z
        x = load(vector, k, 0) * load(factors, k, k, 0)
        store(x, vector, k, 0)
        for i in range(k):
            store(load(vector, i, 0) - x * load(factors, k, i, 0), vector, i, 0)


@kernel
def solve_symmetric_systems(
    matrices: np.ndarray,
    penalties: np.ndarray,
    right_sides: np.ndarray,
    factors: np.ndarray,
    vector: np.ndarray,
    inverse_pivots: np.ndarray,
) -> None:
    """For each split, replace each b of `right_sides` with the solution of (matrix + diag(penalties)) x = b.

    The systems have n = len(factors) unknowns, and any further rows and columns of the other arrays are ignored. An
    unknown with an infinite penalty is 0.

    matrices        (split_count, at least n, at least n), of which only the lower triangles are read.
    penalties       (split_count, at least n).
    right_sides     (split_count, side_count, at least n), input and output.
    factors         (n, n, LANE_COUNT), workspace.
    vector          (n, LANE_COUNT), workspace.
    inverse_pivots  (split_count, at least n), output: 1 / D of the factorization L D L.T. A large or negative value
                    means that the matrix is nearly singular.
    """
    for first_split in range(0, len(matrices), LANE_COUNT):
        used_lane_count = min(LANE_COUNT, len(matrices) - first_split)
        for lane in range(used_lane_count):
            matrix = matrices[first_split + lane]
            for i in range(len(factors)):
                for j in range(i):
                    factors[i, j, lane] = matrix[i, j]
                factors[i, i, lane] = matrix[i, i] + penalties[first_split + lane, i]
        _factorize_ldl(factors)
        for side in range(right_sides.shape[1]):
            for lane in range(used_lane_count):
                for i in range(len(factors)):
                    vector[i, lane] = right_sides[first_split + lane, side, i]
            _solve_ldl(factors, vector)
            for lane in range(used_lane_count):
                for i in range(len(factors)):
                    right_sides[first_split + lane, side, i] = vector[i, lane]
                    inverse_pivots[first_split + lane, i] = factors[i, i, lane]


@kernel
def compute_split_outputs(
    values: np.ndarray, rows: np.ndarray, split_stops: np.ndarray, coefficients: np.ndarray, outputs: np.ndarray
) -> None:
    """Set `outputs[i, k]` to `values[rows[i]] @ coefficients[index, k]`, where split `index` predicts `rows[i]`.

    rows          int64 (prediction_count,): the rows that each split predicts, concatenated.
    split_stops   int64 (split_count,): the offset in `rows` at which each split's rows end.
    coefficients  (split_count, output_count, width).
    outputs       (prediction_count, output_count), output.
    """
    should_prefetch = values.size > MIN_PREFETCH_SIZE
    start = 0
    for index, stop in enumerate(split_stops):
        for i in range(start, stop):
            if should_prefetch:
                _prefetch_row(values, rows, i + _PREFETCH_DISTANCE)
            for k in range(outputs.shape[1]):
                sums = splat(0.0)
                for j in range(0, values.shape[1], LANE_COUNT):
                    sums += load(values, rows[i], j) * load(coefficients, index, k, j)
                outputs[i, k] = reduce_sum(sums)
        start = stop
