"""Multinomial columns: together, the counts of one row's draws, such as its tokens. A missing count is 0.

    P(column j | class) = (the class's count of j + alpha) / (the class's total count + alpha x column_count)

A row's log likelihood is the sum of x_j log P(j | class). The statistics are each class's summed counts, of shape
(class_count, column_count). The log numerators and denominators are stored separately, so that holding out rows
changes only the numerators of their entries and one denominator per class.

The kernels use explicit SIMD: `load(array, *index)` and `store(vector, array, *index)` move LANE_COUNT consecutive
items. `c` indexes classes and `j` columns. A block or its parameters are None if the model has no such columns. Arrays
are float64 unless stated, and a padded size is rounded up to a multiple of LANE_COUNT.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from ..._data.encoding import EncodedFeatures
from ..._resampling.strata import RowPartition
from ..._simd.elementary import log
from ..._simd.jit import inline_kernel
from ..._simd.lanes import LANE_COUNT, splat, where
from ..._simd.memory import clear, copy, load, pad_to_lanes, store, transpose
from .base import IndexMapping, ParameterSummary, Shape, Tile
from .sparse import (
    RANDOM_ACCESS_COST,
    STALE,
    ZERO_TOLERANCE,
    Patch,
    SparseBlock,
    SparseKind,
    add_row,
    apply_patch,
    multiply_row,
    prefetch_entries,
    revert_patch,
)

_TOTAL_ZERO_TOLERANCE = 1e3 * ZERO_TOLERANCE  # a class's total has the rounding errors of many columns
_PREFETCH_ROW_DISTANCE = 2


class MultinomialParameters(NamedTuple):
    """log P(column j | class c) = log_numerators[j, c] - log_denominators[c]."""

    log_numerators: np.ndarray  # (padded_column_count, padded_class_count)
    log_denominators: np.ndarray  # (padded_class_count,)
    class_totals: np.ndarray  # (padded_class_count,): each class's total count, without alpha
    log_uniform: float  # -log(column_count), the log probability of every column if a class's denominator is 0
    class_indices: np.ndarray  # uint32 arange(class_count), for `transpose`


class MultinomialKind(SparseKind):
    name = "multinomial"
    storage_key = "terms"

    @property
    def statistics_shape(self) -> Shape:
        return self.class_count, self.column_count

    @property
    def parameter_shapes(self) -> list[Shape]:
        padded_class_count = pad_to_lanes(self.class_count)
        return [(pad_to_lanes(self.column_count), padded_class_count), (padded_class_count,), (padded_class_count,)]

    def make_block(self, encoded: EncodedFeatures, rows: slice, allow_column_major: bool) -> SparseBlock:
        return self.extract_counts(encoded, rows).to_kernel_types()

    def make_parameters(self, arrays: list[np.ndarray]) -> MultinomialParameters:
        log_numerators, log_denominators, class_totals = arrays
        log_uniform = -math.log(self.column_count)
        class_indices = np.arange(self.class_count, dtype=np.uint32)
        return MultinomialParameters(log_numerators, log_denominators, class_totals, log_uniform, class_indices)

    def copy_statistics(self, source_kind: Self, source: np.ndarray, mapping: IndexMapping, out: np.ndarray) -> None:
        out[np.ix_(mapping.target_classes, mapping.target_columns)] = source[:, mapping.source_columns]

    def count_observed(self, statistics: np.ndarray, total_weight: float) -> float:
        return total_weight

    @np.errstate(invalid="ignore")
    def get_entry_weights(
        self, parameters: MultinomialParameters, columns: np.ndarray, class_indices: np.ndarray
    ) -> np.ndarray:
        log_denominators = parameters.log_denominators[class_indices]
        log_probabilities = parameters.log_numerators[columns, class_indices] - log_denominators
        return np.where(log_denominators > -np.inf, log_probabilities, parameters.log_uniform)

    def summarize_column(
        self, j: int, statistics: np.ndarray, parameters: MultinomialParameters
    ) -> list[ParameterSummary]:
        log_probabilities = self.get_entry_weights(parameters, np.array(j), np.arange(self.class_count))
        return [ParameterSummary("share", None, np.exp(log_probabilities))]


@inline_kernel
def _compute_log_denominators(column_count: int, alpha: float, parameters: MultinomialParameters) -> None:
    """Set `parameters.log_denominators` to log(class_totals + alpha x column_count)."""
    for c in range(0, len(parameters.class_totals), LANE_COUNT):
        store(log(load(parameters.class_totals, c) + alpha * column_count), parameters.log_denominators, c)


@inline_kernel
def compute_parameters(counts: np.ndarray, alpha: float, parameters: MultinomialParameters | None) -> None:
    """Fill `parameters` from `counts` (class_count, column_count)."""
    if parameters is None:
        return
    clear(parameters.class_totals)
    for start in range(0, counts.shape[1], LANE_COUNT):
        for c in range(0, len(counts), LANE_COUNT):
            # Transpose a square of counts into `log_numerators`, and then take their logarithms in place.
            transpose(counts, parameters.class_indices, c, start, splat(0.0), parameters.log_numerators, start, c)
            for j in range(start, start + LANE_COUNT):
                count = load(parameters.log_numerators, j, c)
                store(load(parameters.class_totals, c) + count, parameters.class_totals, c)
                store(log(count + alpha), parameters.log_numerators, j, c)
    _compute_log_denominators(counts.shape[1], alpha, parameters)


@inline_kernel
def _subtract_rows(block: SparseBlock, rows: np.ndarray, class_counts: np.ndarray, out: np.ndarray) -> None:
    """Set `out` to `class_counts` minus `rows`, at least in the columns of their entries. Both are (column_count,)."""
    # Copy all the counts if that is cheaper than a random access for each of the expected number of entries.
    if len(rows) * len(block.values) * RANDOM_ACCESS_COST > len(class_counts) * len(block.starts):
        copy(class_counts, out)
    else:
        for row in rows:
            for entry in range(block.starts[row], block.starts[row + 1]):
                out[block.columns[entry]] = class_counts[block.columns[entry]]
    for i, row in enumerate(rows):
        prefetch_entries(block, rows, i + _PREFETCH_ROW_DISTANCE)
        add_row(block, row, -1.0, out)


@inline_kernel
def patch_parameters(
    block: SparseBlock | None,
    held_out: RowPartition,
    full_counts: np.ndarray,
    full_parameters: MultinomialParameters,
    alpha: float,
    patch: Patch,
    parameters: MultinomialParameters,
) -> None:
    """Set `parameters` to those of the model without the `held_out` rows, which are grouped by class.

    `parameters.log_numerators` is a copy of the full model's, of which only the items at those rows' entries are
    replaced. They are recorded in `patch`, and `restore_parameters` must be called before the next split.
    `full_counts` is (class_count, column_count).
    """
    if block is None:
        return
    if patch.base_class_sizes[0] == STALE:  # the numerators do not depend on class sizes, so one flag serves all
        copy(full_parameters.log_numerators, parameters.log_numerators)
        patch.base_class_sizes[0] = 0
    patch_size = 0
    for c in range(len(full_counts)):
        rows = held_out.rows[held_out.starts[c] : held_out.starts[c + 1]]
        class_counts = full_counts[c]
        _subtract_rows(block, rows, class_counts, patch.remaining_counts)
        held_out_total = 0.0
        for row in rows:
            for entry in range(block.starts[row], block.starts[row + 1]):
                j = block.columns[entry]
                remainder = patch.remaining_counts[j]
                patch.indices[patch_size] = j * parameters.log_numerators.shape[1] + c
                patch.values[patch_size] = alpha + (remainder if remainder > ZERO_TOLERANCE * class_counts[j] else 0.0)
                held_out_total += block.values[entry]
                patch_size += 1
        full_total = full_parameters.class_totals[c]
        total = full_total - held_out_total
        parameters.class_totals[c] = total if total > _TOTAL_ZERO_TOLERANCE * full_total else 0.0
    patch.size[0] = patch_size
    for i in range(0, patch.size[0], LANE_COUNT):
        store(log(load(patch.values, i)), patch.values, i)
    apply_patch(patch, parameters.log_numerators)
    _compute_log_denominators(full_counts.shape[1], alpha, parameters)


@inline_kernel
def restore_parameters(patch: Patch | None, parameters: MultinomialParameters) -> None:
    """Revert the changes that `patch_parameters` made to `parameters.log_numerators`."""
    if patch is not None:
        revert_patch(patch, parameters.log_numerators)


@inline_kernel
def add_scores(block: SparseBlock | None, rows: np.ndarray, parameters: MultinomialParameters, tile: Tile) -> None:
    """Add x . log_numerators - sum(x) log_denominators to `tile.scores_by_row[i]`, where x is row `rows[i]`."""
    if block is not None:
        for i, row in enumerate(rows):
            prefetch_entries(block, rows, i + _PREFETCH_ROW_DISTANCE)
            row_sum = multiply_row(block, row, parameters.log_numerators, tile.dot_products)
            for c in range(0, len(tile.dot_products), LANE_COUNT):
                log_denominator = load(parameters.log_denominators, c)
                score = load(tile.dot_products, c) - row_sum * log_denominator
                score = where(log_denominator > -math.inf, score, row_sum * parameters.log_uniform)
                store(load(tile.scores_by_row, i, c) + score, tile.scores_by_row, i, c)
