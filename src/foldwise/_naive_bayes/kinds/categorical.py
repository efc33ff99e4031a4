"""Categorical columns: a smoothed probability for each category and class.

    P(category | class) = (count + alpha) / (the class's observed count in the column + alpha x category_count)

The categories of all columns are numbered in one series of codes. Column j has the codes from `first_codes[j]` up to
`first_codes[j + 1]`, and its first code means a missing value. A missing value, or a category that is not in the
training rows, adds 0 to every score. The statistics are weighted counts, of shape (code_count, padded_class_count).

The kernels use explicit SIMD: `load(array, *index)` and `store(vector, array, *index)` move LANE_COUNT consecutive
items, which here are classes. `c` indexes classes and `j` columns. Arrays are float64 unless stated, and a padded size
is rounded up to a multiple of LANE_COUNT.
"""

from typing import NamedTuple, Self

import numpy as np

from ..._data.encoding import EncodedFeatures
from ..._resampling.strata import RowPartition
from ..._simd.elementary import log
from ..._simd.jit import inline_kernel, kernel
from ..._simd.lanes import HAS_AVX512, LANE_COUNT, Lanes, add_bit_counts, reduce_any, splat, splat_half, where
from ..._simd.memory import clear, copy, load, load_like, pad_to_lanes, store
from .base import ColumnKind, IndexMapping, ParameterSummary, Shape, Smoothing

# With few categories, each row is also stored as a bitset of its codes. One vector addition then counts 64 codes, in a
# byte each, whereas ordinary counting needs a store for each value.
_BITS_PER_WORD = 64
_MAX_BYTE_COUNT = 255
_NO_BITSETS = np.empty((0, 0), np.uint64)

_IS_HALF_VECTOR_FASTER = not HAS_AVX512  # without AVX-512, a full vector takes several registers


class CategoricalBlock(NamedTuple):
    codes: np.ndarray  # uint32 (row_count, column_count)
    bitsets: np.ndarray = _NO_BITSETS  # uint64 (row_count, word_count), or empty


class CategoricalParameters(NamedTuple):
    log_probabilities: np.ndarray  # (code_count, padded_class_count)
    observed_counts: np.ndarray  # (column_count, padded_class_count): the weight of the non-missing values
    category_counts: np.ndarray  # (column_count,): the number of categories in the formula
    first_codes: np.ndarray  # int64 (column_count + 1,)


class CategoricalKind(ColumnKind):
    name = "categorical"
    storage_key = "levels"
    empty_block = CategoricalBlock(np.empty((0, 0), np.uint32))
    is_dense = True

    @property
    def code_count(self) -> int:
        return int(self.schema.first_codes[-1])

    @property
    def statistics_shape(self) -> Shape:
        return self.code_count, pad_to_lanes(self.class_count)

    @property
    def parameter_shapes(self) -> list[Shape]:
        return [self.statistics_shape, (self.column_count, pad_to_lanes(self.class_count)), (self.column_count,)]

    @property
    def parameters_per_class(self) -> int:
        return sum(map(len, self.schema.levels))

    def make_block(self, encoded: EncodedFeatures, rows: slice, allow_column_major: bool) -> CategoricalBlock:
        return CategoricalBlock(encoded.codes[rows])

    def prepare_for_resampling(self, block: CategoricalBlock) -> CategoricalBlock:
        block = block._replace(bitsets=self.allocate_bitsets(len(block.codes)))
        if len(block.bitsets):
            fill_bitsets(block)
        return block

    def allocate_bitsets(self, row_count: int) -> np.ndarray:
        """Allocate `CategoricalBlock.bitsets`. It is empty if there are too many categories for it to be faster."""
        word_count = -(-self.code_count // _BITS_PER_WORD)
        if 0 < 2 * word_count <= self.column_count:
            return np.empty((row_count, word_count), np.uint64)
        return _NO_BITSETS

    def make_parameters(self, arrays: list[np.ndarray]) -> CategoricalParameters:
        log_probabilities, observed_counts, category_counts = arrays
        return CategoricalParameters(log_probabilities, observed_counts, category_counts, self.schema.first_codes)

    def allocate_workspace(self, block: CategoricalBlock, row_count: int) -> np.ndarray:
        """Allocate the `byte_counts` of `subtract_held_out`."""
        return np.empty(_BITS_PER_WORD, np.uint8)

    def copy_statistics(self, source_kind: Self, source: np.ndarray, mapping: IndexMapping, out: np.ndarray) -> None:
        first_codes = self.schema.first_codes
        source_first_codes = source_kind.schema.first_codes
        out[np.ix_(first_codes[:-1], mapping.target_classes)] = mapping.source_class_sizes  # all missing, by default
        for j, source_j in zip(mapping.target_columns, mapping.source_columns, strict=True):
            category_indices = self.schema.indexes[j].find(source_kind.schema.levels[source_j])
            codes = first_codes[j] + np.append(0, 1 + category_indices)
            source_codes = slice(source_first_codes[source_j], source_first_codes[source_j + 1])
            out[first_codes[j]] = 0
            # Several source categories can match one target category.
            np.add.at(out, np.ix_(codes, mapping.target_classes), source[source_codes, : source_kind.class_count])

    def count_observed(self, statistics: np.ndarray, total_weight: float) -> np.ndarray:
        first_codes = self.schema.first_codes[:-1]
        code_counts = statistics.sum(1)
        code_counts[first_codes] = 0
        return np.add.reduceat(code_counts, first_codes)

    def strip_padding(self, statistics: np.ndarray) -> np.ndarray:
        return statistics[:, : self.class_count]

    def summarize_column(
        self, j: int, statistics: np.ndarray, parameters: CategoricalParameters
    ) -> list[ParameterSummary]:
        return [
            ParameterSummary("share", category, np.exp(parameters.log_probabilities[code, : self.class_count]))
            for code, category in enumerate(self.schema.levels[j], self.schema.first_codes[j] + 1)
            if statistics[code].any()
        ]

    def compute_contributions(
        self, block: CategoricalBlock, parameters: CategoricalParameters, predicted: np.ndarray, runner_up: np.ndarray
    ) -> np.ndarray:
        log_probabilities = parameters.log_probabilities
        return log_probabilities[block.codes, predicted[:, None]] - log_probabilities[block.codes, runner_up[:, None]]


# Accumulating and subtracting counts


@inline_kernel
def add_row(codes: np.ndarray, row: int, weight: float, c: int, counts: np.ndarray) -> None:
    """Add `weight` to `counts[code, c]` for each code in `codes[row]`."""
    for j in range(codes.shape[1]):
        counts[codes[row, j], c] += weight


@kernel
def fill_bitsets(block: CategoricalBlock) -> None:
    """Overwrite each row of `block.bitsets`, setting one bit for each code in that row of `block.codes`."""
    clear(block.bitsets)
    for row in range(len(block.bitsets)):
        for code in block.codes[row]:
            block.bitsets[row, code // _BITS_PER_WORD] |= np.uint64(1) << np.uint64(code % _BITS_PER_WORD)


@inline_kernel
def _subtract_bitsets(
    bitsets: np.ndarray, rows: np.ndarray, c: int, byte_counts: np.ndarray, counts: np.ndarray
) -> None:
    """Subtract 1 from `counts[code, c]` for each bit of `bitsets[rows]`, in chunks that cannot overflow a byte."""
    for start in range(0, len(rows), _MAX_BYTE_COUNT):
        for word in range(bitsets.shape[1]):
            counters = splat(0.0)  # used as 64 one-byte counters
            for row in rows[start : start + _MAX_BYTE_COUNT]:
                counters = add_bit_counts(counters, bitsets[row, word])
            store(counters, byte_counts, 0)
            for bit in range(min(_BITS_PER_WORD, len(counts) - word * _BITS_PER_WORD)):
                counts[word * _BITS_PER_WORD + bit, c] -= byte_counts[bit]


@inline_kernel
def subtract_held_out(
    block: CategoricalBlock, held_out: RowPartition, full_counts: np.ndarray, byte_counts: np.ndarray, out: np.ndarray
) -> None:
    """Set `out` to `full_counts` minus the counts of the `held_out` rows, which are grouped by class.

    Both are (code_count, padded_class_count). `byte_counts` is workspace: uint8 (64,).
    """
    code_count = len(full_counts)
    if code_count:
        copy(full_counts, out)
        for c in range(len(held_out.starts) - 1):
            rows = held_out.rows[held_out.starts[c] : held_out.starts[c + 1]]
            if len(block.bitsets) and len(rows) * block.codes.shape[1] > 2 * code_count:
                _subtract_bitsets(block.bitsets, rows, c, byte_counts, out)
            else:
                for row in rows:
                    add_row(block.codes, row, -1.0, c, out)


# Computing parameters


@inline_kernel
def _is_seen(counts: np.ndarray, code: int) -> bool:
    """Return whether any class has a positive count of `code`."""
    is_seen = False
    for c in range(0, counts.shape[1], LANE_COUNT):
        is_seen |= reduce_any(load(counts, code, c) > 0.0)
    return is_seen


@inline_kernel
def _compute_log_probabilities(
    counts: np.ndarray, code: int, j: int, is_known: bool, alpha: float, parameters: CategoricalParameters
) -> None:
    """Set `parameters.log_probabilities[code]` by the module's formula, or to 0 if the category is not known.

    `code` belongs to column `j`, whose `observed_counts` and `category_counts` must be set. If a class's denominator
    is 0, its distribution is uniform.
    """
    for c in range(0, counts.shape[1], LANE_COUNT):
        denominator = load(parameters.observed_counts, j, c) + alpha * parameters.category_counts[j]
        probability = where(
            denominator > 0.0, (load(counts, code, c) + alpha) / denominator, 1 / parameters.category_counts[j]
        )
        store(log(probability) if is_known else splat(0.0), parameters.log_probabilities, code, c)


@inline_kernel
def compute_parameters(counts: np.ndarray, smoothing: Smoothing, parameters: CategoricalParameters) -> None:
    """Fill `parameters` from `counts` (code_count, padded_class_count).

    The known categories are those with a positive count. If `smoothing.min_categories` is set, they are instead all
    those up to the last with a positive count, and at least that many.
    """
    for j in range(len(parameters.category_counts)):
        start = parameters.first_codes[j] + 1  # skips the missing code
        stop = parameters.first_codes[j + 1]
        for c in range(0, counts.shape[1], LANE_COUNT):
            observed_count = splat(0.0)
            for code in range(start, stop):
                observed_count += load(counts, code, c)
            store(observed_count, parameters.observed_counts, j, c)
        category_count = smoothing.min_categories
        for code in range(start, stop):
            if _is_seen(counts, code):
                if smoothing.min_categories:
                    category_count = max(category_count, code - start + 1)
                else:
                    category_count += 1
        parameters.category_counts[j] = category_count
        for code in range(start, stop):
            is_known = code - start < category_count if smoothing.min_categories else _is_seen(counts, code)
            _compute_log_probabilities(counts, code, j, is_known, smoothing.alpha, parameters)


@inline_kernel
def should_patch(block: CategoricalBlock, scored_row_count: int, smoothing: Smoothing, code_count: int) -> bool:
    """Return whether `patch_parameters` is valid, and faster than `subtract_held_out` and `compute_parameters`."""
    return smoothing.min_categories == 0 and 2 * scored_row_count * block.codes.shape[1] < code_count


@inline_kernel
def patch_parameters(
    codes: np.ndarray,
    held_out_rows: np.ndarray,
    scored_rows: np.ndarray,
    labels: np.ndarray,
    full_counts: np.ndarray,
    full_parameters: CategoricalParameters,
    alpha: float,
    counts: np.ndarray,
    parameters: CategoricalParameters,
) -> None:
    """Set `counts` and `parameters` to those of the model without `held_out_rows`, at the codes of `scored_rows` only.

    Other codes keep stale values, so the cost does not depend on the number of categories. `scored_rows` must include
    `held_out_rows`. `labels` is uint32 (row_count,), and both count arrays are (code_count, padded_class_count).
    """
    copy(full_parameters.observed_counts, parameters.observed_counts)
    copy(full_parameters.category_counts, parameters.category_counts)
    for j in range(codes.shape[1]):
        missing_code = parameters.first_codes[j]
        for row in scored_rows:
            for c in range(0, counts.shape[1], LANE_COUNT):
                store(load(full_counts, codes[row, j], c), counts, codes[row, j], c)
        for row in held_out_rows:
            if codes[row, j] != missing_code:
                counts[codes[row, j], labels[row]] -= 1
                parameters.observed_counts[j, labels[row]] -= 1
                parameters.category_counts[j] -= not _is_seen(counts, codes[row, j])
        for row in scored_rows:
            is_known = codes[row, j] != missing_code and _is_seen(counts, codes[row, j])
            _compute_log_probabilities(counts, codes[row, j], j, is_known, alpha, parameters)


# Scoring


@inline_kernel
def _sum_four_rows(
    zero: Lanes, codes: np.ndarray, rows: np.ndarray, i: int, values_by_code: np.ndarray, out: np.ndarray
) -> None:
    """Do `sum_over_codes` for `rows[i : i + 4]`, whose independent sums hide each other's latency.

    Past the end of `rows`, its last item repeats. Of each LANE_COUNT classes, as many are summed as `zero` has lanes.
    """
    last = len(rows) - 1
    row_0 = rows[i]
    row_1 = rows[min(i + 1, last)]
    row_2 = rows[min(i + 2, last)]
    row_3 = rows[min(i + 3, last)]
    for c in range(0, out.shape[1], LANE_COUNT):
        sum_0 = sum_1 = sum_2 = sum_3 = zero
        for j in range(codes.shape[1]):
            sum_0 += load_like(zero, values_by_code, codes[row_0, j], c)
            sum_1 += load_like(zero, values_by_code, codes[row_1, j], c)
            sum_2 += load_like(zero, values_by_code, codes[row_2, j], c)
            sum_3 += load_like(zero, values_by_code, codes[row_3, j], c)
        store(sum_0, out, i, c)
        store(sum_1, out, i + 1, c)
        store(sum_2, out, i + 2, c)
        store(sum_3, out, i + 3, c)


@inline_kernel
def sum_over_codes(
    codes: np.ndarray, rows: np.ndarray, class_count: int, values_by_code: np.ndarray, out: np.ndarray
) -> None:
    """Set `out[i, c]` to the sum over columns j of `values_by_code[codes[rows[i], j], c]`.

    `values_by_code` is (code_count, padded_class_count), and `out` is (TILE_ROWS, padded_class_count).
    """
    for i in range(0, len(rows), 4):
        if _IS_HALF_VECTOR_FASTER and class_count <= LANE_COUNT // 2:
            _sum_four_rows(splat_half(0.0), codes, rows, i, values_by_code, out)
        else:
            _sum_four_rows(splat(0.0), codes, rows, i, values_by_code, out)


# Screening
#
# Under a split's model, a row's score changes by the dot product of its one-hot codes with the changes in log
# probability. `fused/screening.py` bounds that by the product of their norms. Rare categories change most, so each
# squared change is multiplied by count + 1, and each squared indicator is divided by it.


@inline_kernel
def compute_squared_feature_norms(counts: np.ndarray, parameters: CategoricalParameters, out: np.ndarray) -> None:
    """Set `out` (code_count, padded_class_count) to 1 / (counts + 1), except at missing codes, which stay 0."""
    for c in range(0, counts.shape[1], LANE_COUNT):
        for j in range(len(parameters.category_counts)):
            for code in range(parameters.first_codes[j] + 1, parameters.first_codes[j + 1]):
                store(1.0 / (load(counts, code, c) + 1.0), out, code, c)


@inline_kernel
def compute_squared_parameter_changes(
    full_counts: np.ndarray, full: CategoricalParameters, split: CategoricalParameters, out: np.ndarray
) -> None:
    """Set `out` (padded_class_count,) to the sum over codes of (change in log probability)^2 x (full count + 1)."""
    for c in range(0, len(out), LANE_COUNT):
        squared_change = splat(0.0)
        for code in range(len(full_counts)):
            change = load(split.log_probabilities, code, c) - load(full.log_probabilities, code, c)
            squared_change += change * change * (load(full_counts, code, c) + 1.0)
        store(squared_change, out, c)
