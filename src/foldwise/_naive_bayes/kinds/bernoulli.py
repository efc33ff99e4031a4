"""Bernoulli columns: binary features, which are present where a value is positive.

    P(present | class) = (the class's present count + alpha) / (its observed count + 2 alpha)

The block is a sparse matrix of ones with 2 x column_count columns. A row has an entry at j if feature j is present, and
at column_count + j if its value is missing. The statistics are each class's weighted counts of those entries, of shape
(class_count, 2 x column_count).

To keep scoring sparse, each class's bias includes the log likelihood of a row with every feature absent. A present
entry then adds log P(present) - log P(absent), and a missing entry adds -log P(absent).

In the kernels, `c` indexes classes and `j` columns. A block or its parameters are None if the model has no such
columns. Arrays are float64 unless stated, and a padded size is rounded up to a multiple of the SIMD vector width.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from ..._data.containers import is_sparse
from ..._data.encoding import EncodedFeatures
from ..._data.schema import refuse_extreme
from ..._resampling.strata import RowPartition
from ..._simd.jit import inline_kernel
from ..._simd.memory import pad_to_lanes
from .base import IndexMapping, ParameterSummary, Shape, Tile
from .sparse import Patch, SparseBlock, SparseKind, add_dot_products, add_row, apply_patch, revert_patch

_MIN_ABSENT_PROBABILITY = 1e-10  # applies if alpha is 0, where P(absent) = 0 would make the bias infinite
_ALREADY_PATCHED = -1.0  # in `Patch.remaining_counts`


class BernoulliParameters(NamedTuple):
    entry_weights: np.ndarray  # (2 x column_count, padded_class_count): what an entry of 1 adds to a score
    zero_row_scores: np.ndarray  # (padded_class_count,): the log likelihood of a row with no entries


class BernoulliKind(SparseKind):
    name = "bernoulli"
    storage_key = "flags"

    @property
    def statistics_shape(self) -> Shape:
        return self.class_count, 2 * self.column_count

    @property
    def parameter_shapes(self) -> list[Shape]:
        padded_class_count = pad_to_lanes(self.class_count)
        return [(2 * self.column_count, padded_class_count), (padded_class_count,)]

    def make_block(self, encoded: EncodedFeatures, rows: slice, allow_column_major: bool) -> SparseBlock:
        if is_sparse(encoded.features) and not encoded.features.has_canonical_format:
            matrix = encoded.features[rows].copy()
            matrix.sum_duplicates()  # a feature is present once, however many entries store it
            encoded = encoded._replace(features=matrix)
            rows = slice(0, matrix.shape[0])
        block = self.extract_entries(encoded, rows)
        values = block.values
        if len(values) and not 0 < values.min() <= values.max() < np.inf:
            infinite_entries = np.flatnonzero(np.isinf(values))
            if len(infinite_entries):
                entry = infinite_entries[0]
                refuse_extreme(self.schema.name(self.positions[block.columns[entry]]), values[entry])
            block = block.filter_entries(~(values <= 0))  # keeps NaN
            block = block._replace(columns=block.columns + np.isnan(block.values) * np.int32(self.column_count))
        return block._replace(values=np.ones(len(block.columns))).to_kernel_types()

    def make_parameters(self, arrays: list[np.ndarray]) -> BernoulliParameters:
        return BernoulliParameters(*arrays)

    def copy_statistics(self, source_kind: Self, source: np.ndarray, mapping: IndexMapping, out: np.ndarray) -> None:
        classes = mapping.target_classes
        out[classes, self.column_count :] = mapping.source_class_sizes[:, None]  # all missing, by default
        out[np.ix_(classes, mapping.target_columns)] = source[:, mapping.source_columns]
        missing_counts = source[:, source_kind.column_count + mapping.source_columns]
        out[np.ix_(classes, self.column_count + mapping.target_columns)] = missing_counts

    def count_observed(self, statistics: np.ndarray, total_weight: float) -> np.ndarray:
        return total_weight - statistics[:, self.column_count :].sum(0)

    def get_entry_weights(
        self, parameters: BernoulliParameters, columns: np.ndarray, class_indices: np.ndarray
    ) -> np.ndarray:
        return parameters.entry_weights[columns, class_indices]

    def get_zero_scores(self, parameters: BernoulliParameters) -> np.ndarray:
        return -parameters.entry_weights[self.column_count :, : self.class_count].T

    def summarize_column(
        self, j: int, statistics: np.ndarray, parameters: BernoulliParameters
    ) -> list[ParameterSummary]:
        present_weights = parameters.entry_weights[j, : self.class_count]
        missing_weights = parameters.entry_weights[self.column_count + j, : self.class_count]
        return [ParameterSummary("share", "1", np.exp(present_weights - missing_weights))]


@inline_kernel
def _compute_log_probabilities(present_count: float, observed_count: float, alpha: float) -> tuple[float, float]:
    """Return log P(present) and log P(absent). With no observed value, both probabilities are 1/2."""
    if observed_count <= 0:
        return math.log(0.5), math.log(0.5)
    min_absent_count = _MIN_ABSENT_PROBABILITY * observed_count * (alpha == 0)
    smoothed_absent_count = max(max(observed_count - present_count, 0.0) + alpha, min_absent_count)
    denominator = observed_count + 2 * alpha
    return math.log((present_count + alpha) / denominator), math.log(smoothed_absent_count / denominator)


@inline_kernel
def _compute_class_parameters(
    class_counts: np.ndarray, class_size: float, alpha: float, c: int, parameters: BernoulliParameters
) -> None:
    """Fill class c's `parameters` from its `class_counts` (2 x column_count,) and its total weight, `class_size`."""
    column_count = len(class_counts) // 2
    zero_count_log_probabilities = _compute_log_probabilities(0.0, class_size, alpha)  # most sparse columns use these
    zero_row_score = 0.0
    for j in range(column_count):
        present_count = class_counts[j]
        missing_count = class_counts[column_count + j]
        if present_count or missing_count:
            log_present, log_absent = _compute_log_probabilities(present_count, class_size - missing_count, alpha)
        else:
            log_present, log_absent = zero_count_log_probabilities
        parameters.entry_weights[j, c] = log_present - log_absent
        parameters.entry_weights[column_count + j, c] = -log_absent
        zero_row_score += log_absent
    parameters.zero_row_scores[c] = zero_row_score


@inline_kernel
def compute_parameters(
    counts: np.ndarray, class_sizes: np.ndarray, alpha: float, parameters: BernoulliParameters | None, bias: np.ndarray
) -> None:
    """Fill `parameters` from `counts` (class_count, 2 x column_count), and add `zero_row_scores` to `bias`."""
    if parameters is not None:
        for c in range(len(counts)):
            _compute_class_parameters(counts[c], class_sizes[c], alpha, c, parameters)
            bias[c] += parameters.zero_row_scores[c]


@inline_kernel
def patch_parameters(
    block: SparseBlock | None,
    held_out: RowPartition,
    full_counts: np.ndarray,
    class_sizes: np.ndarray,
    alpha: float,
    patch: Patch,
    parameters: BernoulliParameters,
    bias: np.ndarray,
) -> None:
    """Set `parameters.entry_weights` to those of the model without the `held_out` rows, and add its term to `bias`.

    `held_out` is grouped by class, and `class_sizes` excludes it. The unpatched weights are those of `full_counts`
    (class_count, 2 x column_count) with these class sizes, so they are correct wherever no held-out row has an entry.
    The others are replaced and recorded in `patch`, and `restore_parameters` must be called before the next split.
    """
    if block is None:
        return
    column_count = full_counts.shape[1] // 2
    padded_class_count = parameters.entry_weights.shape[1]
    remaining_counts = patch.remaining_counts
    patch_size = 0
    for c in range(len(full_counts)):
        rows = held_out.rows[held_out.starts[c] : held_out.starts[c + 1]]
        class_counts = full_counts[c]
        class_size = class_sizes[c]
        # Every weight depends on the class size, but consecutive splits usually have the same one.
        if patch.base_class_sizes[c] != class_size:
            _compute_class_parameters(class_counts, class_size, alpha, c, parameters)
            patch.base_class_sizes[c] = class_size
        zero_row_score = parameters.zero_row_scores[c]

        for row in rows:
            for column in block.columns[block.starts[row] : block.starts[row + 1]]:
                j = column % column_count
                remaining_counts[j] = class_counts[j]
                remaining_counts[column_count + j] = class_counts[column_count + j]
        for row in rows:
            add_row(block, row, -1.0, remaining_counts)

        for row in rows:
            for column in block.columns[block.starts[row] : block.starts[row + 1]]:
                j = column % column_count
                missing_j = column_count + j
                if remaining_counts[j] >= 0:
                    observed_count = class_size - remaining_counts[missing_j]
                    log_present, log_absent = _compute_log_probabilities(remaining_counts[j], observed_count, alpha)
                    zero_row_score += log_absent + parameters.entry_weights[missing_j, c]  # new minus old
                    patch.indices[patch_size] = j * padded_class_count + c
                    patch.values[patch_size] = log_present - log_absent
                    patch.indices[patch_size + 1] = missing_j * padded_class_count + c
                    patch.values[patch_size + 1] = -log_absent
                    patch_size += 2
                    remaining_counts[j] = _ALREADY_PATCHED  # each column must change `zero_row_score` only once
        bias[c] += zero_row_score
    patch.size[0] = patch_size
    apply_patch(patch, parameters.entry_weights)


@inline_kernel
def restore_parameters(patch: Patch | None, parameters: BernoulliParameters) -> None:
    """Revert the patch that `patch_parameters` applied to `parameters.entry_weights`."""
    if patch is not None:
        revert_patch(patch, parameters.entry_weights)


@inline_kernel
def add_scores(block: SparseBlock | None, rows: np.ndarray, parameters: BernoulliParameters, tile: Tile) -> None:
    """Add row `rows[i]` of `block` times `parameters.entry_weights` to `tile.scores_by_row[i]`."""
    if block is not None:
        add_dot_products(block, rows, parameters.entry_weights, tile)
