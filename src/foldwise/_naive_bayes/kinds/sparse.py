"""What the multinomial, complement, Bernoulli and Poisson kinds share: CSR blocks, dot products and patches.

Their statistics have shape (class_count, width), and are the weighted sum of each class's sparse rows. A row's score
is its dot product with a weight matrix of shape (width, padded_class_count).

Holding out a few rows changes few weights. So the multinomial and Bernoulli kinds do not recompute the matrix for each
split. They apply a `Patch` to it, score the split's rows, and undo the patch.

The kernels use explicit SIMD: `load(array, *index)` and `store(vector, array, *index)` move LANE_COUNT consecutive
items. `c` indexes classes, and `entry` the stored values of a block. A block is None if the model has no columns of
its kind, and numba then omits the code. Arrays are float64 unless stated, and a padded size is rounded up to a
multiple of LANE_COUNT.
"""

from abc import abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ..._data.containers import is_sparse
from ..._data.encoding import EncodedFeatures
from ..._data.limits import MAX_MAGNITUDE
from ..._data.schema import KIND_TITLES, refuse_extreme
from ..._errors import InputError
from ..._resampling.strata import RowPartition
from ..._simd.jit import inline_kernel, kernel
from ..._simd.lanes import LANE_COUNT, splat
from ..._simd.memory import MIN_PREFETCH_SIZE, copy, load, prefetch, store
from .base import ColumnKind, Tile, as_kernel_array

RANDOM_ACCESS_COST = 16  # of one random read, in sequential reads
ZERO_TOLERANCE = 1e-14  # if a subtraction leaves at most this fraction of a sum, the rest is rounding error
STALE = -1.0  # in `Patch.base_class_sizes`

_PREFETCH_DISTANCE = 32  # in entries
_MAX_UNCOUNTED_SIZE = 2**22  # for a larger dense matrix, the non-zeros are counted before their arrays are allocated


class SparseBlock(NamedTuple):
    """A matrix in compressed sparse row (CSR) form. The dtypes are those after `to_kernel_types`."""

    starts: np.ndarray  # int64 (row_count + 1,): row i has the entries starts[i]:starts[i + 1]
    columns: np.ndarray  # uint32 (entry_count,)
    values: np.ndarray  # float64 (entry_count,), none of which is 0

    @classmethod
    def from_csr(cls, matrix: Any, rows: slice) -> "SparseBlock":
        """Take `rows` of a SciPy CSR matrix. The entries are views, which slicing the matrix itself would copy."""
        starts = matrix.indptr[rows.start : rows.stop + 1]
        entries = slice(starts[0], starts[-1])
        return cls(starts - starts[0], matrix.indices[entries], matrix.data[entries])

    def filter_entries(self, mask: np.ndarray) -> "SparseBlock":
        entries = mask.nonzero()[0]
        return SparseBlock(np.searchsorted(entries, self.starts), self.columns[entries], self.values[entries])

    def to_kernel_types(self) -> "SparseBlock":
        return SparseBlock(
            as_kernel_array(self.starts, np.int64),
            as_kernel_array(self.columns, np.int32).view(np.uint32),
            as_kernel_array(self.values, np.float64),
        )

    def list_entry_rows(self) -> np.ndarray:
        """Return the row index of each entry."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))


class Patch(NamedTuple):
    """A reversible list of assignments to a weight matrix, with the workspace to compute it."""

    remaining_counts: np.ndarray  # workspace (width,): one class's statistics minus its held-out rows
    indices: np.ndarray  # uint32 (capacity,): into the flattened matrix. An index may repeat
    values: np.ndarray  # (capacity,): the new weights or, after `apply_patch`, those that they replaced
    size: np.ndarray  # int64 (1,): the number of assignments
    # (class_count,): STALE if a class's unpatched weights must be recomputed. Otherwise the class size for which they
    # were computed, if they depend on it.
    base_class_sizes: np.ndarray


class SparseKind(ColumnKind):
    """A kind whose block is a `SparseBlock`."""

    is_patched: ClassVar[bool] = True  # False if holding out a row changes most weights, so that all are recomputed

    @abstractmethod
    def get_entry_weights(self, parameters: Any, columns: np.ndarray, class_indices: np.ndarray) -> np.ndarray:
        """Return what an entry of 1 in each of `columns` adds to the score of the corresponding class."""

    def get_zero_scores(self, parameters: Any) -> np.ndarray:
        """Return the log likelihood of the value 0, of shape (class_count, column_count)."""
        return np.zeros((self.class_count, self.column_count))

    def extract_entries(self, encoded: EncodedFeatures, rows: slice) -> SparseBlock:
        """Return the stored values of sparse input, or the non-zero values of dense input, without validation."""
        matrix = encoded.features
        if not is_sparse(matrix) or self.column_count < matrix.shape[1]:
            matrix = encoded.numbers(self.positions, rows)
            rows = slice(0, matrix.shape[0])
        if is_sparse(matrix):
            return SparseBlock.from_csr(matrix, rows)
        matrix = as_kernel_array(matrix, np.float64)
        capacity = np.count_nonzero(matrix) + 1 if matrix.size > _MAX_UNCOUNTED_SIZE else matrix.size
        starts = np.empty(len(matrix) + 1, np.int64)
        columns = np.empty(capacity, np.int32)
        values = np.empty(capacity)
        _compress_rows(matrix, starts, columns, values)
        return SparseBlock(starts, columns[: starts[-1]], values[: starts[-1]])

    def extract_counts(self, encoded: EncodedFeatures, rows: slice, keep_missing: bool = False) -> SparseBlock:
        """Return the positive values, and NaN if `keep_missing`. Raise `InputError` for a negative or huge value."""
        block = self.extract_entries(encoded, rows)
        values = block.values
        if not len(values) or 0 < values.min() <= float(values.max()) <= MAX_MAGNITUDE:
            return block
        invalid_entries = np.flatnonzero((values < 0) | (values > np.float64(MAX_MAGNITUDE)))
        if len(invalid_entries):
            entry = invalid_entries[0]
            name = self.schema.name(self.positions[block.columns[entry]])
            value = float(values[entry])
            if abs(value) > MAX_MAGNITUDE:
                refuse_extreme(name, value)
            # scikit-learn's estimator checks require the first four words.
            raise InputError(
                f"Negative values in data: column {name!r} holds {value:g}, but {KIND_TITLES[self.name]} columns are "
                'counts. For continuous values, use `kinds="gaussian"`.'
            )
        return block.filter_entries(values != 0 if keep_missing else values > 0)

    def allocate_workspace(self, block: SparseBlock | None, row_count: int) -> Patch | None:
        if block is None or not self.is_patched:
            return None
        # An entry needs at most two assignments. Memory pages that are never written cost nothing.
        capacity = 2 * len(block.values) + _PREFETCH_DISTANCE
        return Patch(
            remaining_counts=np.zeros(self.statistics_shape[1]),
            indices=np.zeros(capacity, np.uint32),
            values=np.zeros(capacity),
            size=np.zeros(1, np.int64),
            base_class_sizes=np.full(self.class_count, STALE),
        )

    def compute_entry_contributions(
        self, block: SparseBlock, parameters: Any, predicted: np.ndarray, runner_up: np.ndarray
    ) -> SparseBlock:
        """Return `compute_contributions` minus the contributions of a row of zeros, which is sparse."""
        rows = block.list_entry_rows()
        predicted_weights = self.get_entry_weights(parameters, block.columns, predicted[rows])
        runner_up_weights = self.get_entry_weights(parameters, block.columns, runner_up[rows])
        columns = block.columns % self.column_count  # a missing-value indicator belongs to its feature's column
        return SparseBlock(block.starts, columns, block.values * (predicted_weights - runner_up_weights))

    def compute_contributions(
        self, block: SparseBlock, parameters: Any, predicted: np.ndarray, runner_up: np.ndarray
    ) -> np.ndarray:
        from scipy.sparse import csr_array

        starts, columns, values = self.compute_entry_contributions(block, parameters, predicted, runner_up)
        entry_contributions = csr_array((values, columns, starts), (len(predicted), self.column_count))
        zero_scores = self.get_zero_scores(parameters)
        return zero_scores[predicted] - zero_scores[runner_up] + entry_contributions.toarray()


@kernel
def _compress_rows(matrix: np.ndarray, starts: np.ndarray, columns: np.ndarray, values: np.ndarray) -> None:
    """Write the non-zero values of `matrix`, including NaN, to the CSR arrays `starts`, `columns` and `values`.

    To avoid a branch, every value is written and a zero is then overwritten. So unless `matrix` has no zeros, `columns`
    and `values` need capacity for one extra entry.
    """
    starts[0] = 0
    entry_count = 0
    for row in range(len(matrix)):
        for j in range(matrix.shape[1]):
            value = matrix[row, j]
            columns[entry_count] = j
            values[entry_count] = value
            entry_count += value != 0
        starts[row + 1] = entry_count


@inline_kernel
def prefetch_entries(block: SparseBlock | None, rows: np.ndarray, i: int) -> None:
    """Prefetch the entries of `rows[i]`, unless `i` is past the end of `rows`."""
    if block is None:
        return
    if i < len(rows):
        for entry in range(block.starts[rows[i]], block.starts[rows[i] + 1], LANE_COUNT):
            prefetch(block.columns, entry)
            prefetch(block.values, entry)


@inline_kernel
def add_row(block: SparseBlock | None, row: int, weight: float, class_counts: np.ndarray) -> None:
    """Add `weight` times a row of `block` to one class's statistics, `class_counts` (width,)."""
    if block is not None:
        for entry in range(block.starts[row], block.starts[row + 1]):
            class_counts[block.columns[entry]] += weight * block.values[entry]


@inline_kernel
def subtract_held_out(
    block: SparseBlock | None, held_out: RowPartition, full_counts: np.ndarray, out: np.ndarray
) -> None:
    """Set `out` to `full_counts` minus the `held_out` rows, which are grouped by class. Both are (class_count, width).

    A remainder that is only rounding error becomes exactly 0. This serves the kinds that are not patched.
    """
    if block is not None:
        copy(full_counts, out)
        for c in range(len(full_counts)):
            for row in held_out.rows[held_out.starts[c] : held_out.starts[c + 1]]:
                for entry in range(block.starts[row], block.starts[row + 1]):
                    j = block.columns[entry]
                    remainder = out[c, j] - block.values[entry]
                    out[c, j] = remainder if remainder > ZERO_TOLERANCE * full_counts[c, j] else 0.0


@inline_kernel
def multiply_row(block: SparseBlock, row: int, weights: np.ndarray, out: np.ndarray) -> float:
    """Set `out` (padded_class_count,) to a row of `block` times `weights` (width, padded_class_count).

    Return the sum of the row's values. Each pass over the entries handles three vectors of classes, since one entry's
    weights are contiguous but far from the next entry's. Past the last vector, that vector is computed again.
    """
    row_sum = 0.0
    last_vector = len(out) - LANE_COUNT
    prefetch_stop = len(block.columns) - _PREFETCH_DISTANCE if weights.size > MIN_PREFETCH_SIZE else 0
    for c_0 in range(0, len(out), 3 * LANE_COUNT):
        c_1 = min(c_0 + LANE_COUNT, last_vector)
        c_2 = min(c_0 + 2 * LANE_COUNT, last_vector)
        sum_0 = sum_1 = sum_2 = splat(0.0)
        row_sum = 0.0
        for entry in range(block.starts[row], block.starts[row + 1]):
            column = block.columns[entry]
            value = block.values[entry]
            if entry < prefetch_stop:
                later_column = block.columns[entry + _PREFETCH_DISTANCE]
                prefetch(weights, later_column, c_0)
                prefetch(weights, later_column, c_1)
                prefetch(weights, later_column, c_2)
            sum_0 += load(weights, column, c_0) * value
            sum_1 += load(weights, column, c_1) * value
            sum_2 += load(weights, column, c_2) * value
            row_sum += value
        store(sum_0, out, c_0)
        store(sum_1, out, c_1)
        store(sum_2, out, c_2)
    return row_sum


@inline_kernel
def add_dot_products(block: SparseBlock, rows: np.ndarray, weights: np.ndarray, tile: Tile) -> None:
    """Add row `rows[i]` of `block` times `weights` (width, padded_class_count) to `tile.scores_by_row[i]`."""
    for i, row in enumerate(rows):
        multiply_row(block, row, weights, tile.dot_products)
        for c in range(0, len(tile.dot_products), LANE_COUNT):
            store(load(tile.scores_by_row, i, c) + load(tile.dot_products, c), tile.scores_by_row, i, c)


@inline_kernel
def apply_patch(patch: Patch, weights: np.ndarray) -> None:
    """Swap each of `patch.values` with the item of `weights` at its index, so that `revert_patch` can restore it."""
    flat_weights = weights.reshape(-1)
    if patch.size[0] * RANDOM_ACCESS_COST > len(flat_weights):
        # Most cache lines will be needed, so load them sequentially. Storing the sum stops LLVM removing the loop.
        unused_sum = splat(0.0)
        for index in range(0, len(flat_weights), LANE_COUNT):
            unused_sum += load(flat_weights, index)
        store(unused_sum, patch.values, patch.size[0])
    for i in range(patch.size[0]):
        prefetch(flat_weights, patch.indices[i + _PREFETCH_DISTANCE])
        index = patch.indices[i]
        flat_weights[index], patch.values[i] = patch.values[i], flat_weights[index]


@inline_kernel
def revert_patch(patch: Patch, weights: np.ndarray) -> None:
    """Restore `weights` after `apply_patch`. The reverse order gives a repeated index its original value."""
    flat_weights = weights.reshape(-1)
    for i in range(patch.size[0] - 1, -1, -1):
        prefetch(flat_weights, patch.indices[max(i - _PREFETCH_DISTANCE, 0)])
        flat_weights[patch.indices[i]] = patch.values[i]


@inline_kernel
def discard_patch(patch: Patch | None) -> None:
    """Empty `patch` and mark its base weights stale, before the weights are overwritten by other means."""
    if patch is not None:
        patch.size[0] = 0
        patch.base_class_sizes[:] = STALE
