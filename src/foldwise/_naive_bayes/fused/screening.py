"""Screening: proving that a split's model predicts the same class for a row as the full model does.

Such a row does not need to be scored in that split. Let u be a Gaussian value, standardized by class c of the full
model. A split changes the row's score for c by the dot product of two vectors:

- the row's features (1, each u, each (u^2 - 1) / sqrt(2), its one-hot categories), which do not depend on the split;
- the split's change in the weights of those features, which does not depend on the row.

By the Cauchy-Schwarz inequality, the score changes by at most feature_norm[row, c] x change_norm[split]. Each squared
feature is divided by its count + 1, and each squared change is multiplied by it. Otherwise rare classes and
categories, which change most, would loosen the bound for all the others. With p the full model's prediction,

    margin[row] = min over c != p of (score[p] - score[c]) / (feature_norm[row, p] + feature_norm[row, c])

and the prediction cannot change while margin[row] > change_norm[split]. Leave-one-out on Gaussian columns has a cheaper
bound, which `predict_full_fit_leave_one_out` describes.

The kernels use explicit SIMD: `load(array, *index)` and `store(vector, array, *index)` move LANE_COUNT consecutive
items, which here are rows of a tile. Row indices are uint32, and other arrays are float64 unless stated. A padded size
is rounded up to a multiple of LANE_COUNT.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from ..._simd.jit import inline_kernel, kernel
from ..._simd.lanes import LANE_COUNT, splat, splat_wide, sqrt, where
from ..._simd.memory import allocate_aligned, load, load_like, store
from ..kernels import TIE_TOLERANCE, score_tile, transpose_scores
from ..kinds import categorical, gaussian
from ..kinds.base import TILE_ROWS, Tile
from ..spec import FullFit, ModelParameters, SufficientStatistics

_MARGIN_SAFETY_FACTOR = 1 - 1e-5  # covers rounding errors, including the conversion of a margin to float32
_MIN_LEAD = 4 * TIE_TOLERANCE  # a smaller lead could become a tie

# How much a class of n rows responds to the removal of one row. See `predict_full_fit_leave_one_out`.
SENSITIVITY_DTYPE = np.dtype(
    [
        ("leverage", np.float64),  # 2 n / (n - 1) / (the minimum over columns of SS / variance)
        ("pooled_fraction", np.float64),  # the largest fraction of any of its variances that is not from its own SS
        ("size_effect", np.float64),  # 3 / n, which bounds the relative effect of changing n to n - 1
    ],
    align=True,
)


class FullFitPredictions(NamedTuple):
    """The full model's predictions for its own training rows. Each array is (row_count,)."""

    predicted: np.ndarray  # uint32 class indices
    is_error: np.ndarray  # uint8
    margins: np.ndarray  # float32; a row whose margin is 0 is scored in every split that tests it

    @classmethod
    def allocate(cls, row_count: int) -> Self:
        return cls(np.zeros(row_count, np.uint32), np.zeros(row_count, np.uint8), np.zeros(row_count, np.float32))


class ScreeningBuffers(NamedTuple):
    """Workspace for `predict_full_fit`."""

    code_norms: np.ndarray  # (code_count, padded_class_count): each category's term of a squared feature norm
    constant_norms: np.ndarray  # (padded_class_count,): the term that all rows have
    leads: np.ndarray  # (padded_class_count, TILE_ROWS): a row's maximum score minus each class's, minus _MIN_LEAD

    @classmethod
    def allocate(cls, statistics: SufficientStatistics) -> Self:
        padded_class_count = len(statistics.class_sizes)
        code_shape = statistics.per_kind.categorical.shape
        return cls(*allocate_aligned(code_shape, (padded_class_count,), (padded_class_count, TILE_ROWS)))


@inline_kernel
def _store_predictions(
    rows: np.ndarray, labels: np.ndarray, has_margins: bool, tile: Tile, out: FullFitPredictions
) -> None:
    """Copy the tile's predictions to `out` at `rows`. If `has_margins`, `tile.max_scores` holds their margins."""
    for i, row in enumerate(rows):
        predicted = np.int32(tile.predicted[i])
        out.predicted[row] = predicted
        out.is_error[row] = predicted != labels[row]
        out.margins[row] = tile.max_scores[i] if has_margins else 0.0


# The general bound


@inline_kernel
def _compute_margins(i: int, class_count: int, leads: np.ndarray, tile: Tile) -> None:
    """Overwrite `tile.max_scores[i : i + LANE_COUNT]` with those rows' margins. A negative or NaN one becomes 0.

    `tile.scores_by_class` must hold the squared feature norms.
    """
    squared_norms = tile.scores_by_class
    predicted = load(tile.predicted, i)
    predicted_squared_norm = splat(0.0)
    for c in range(class_count):
        predicted_squared_norm = where(predicted == c, load(squared_norms, c, i), predicted_squared_norm)
    predicted_norm = sqrt(predicted_squared_norm)
    margin = splat(math.inf)
    for c in range(class_count):
        class_margin = load(leads, c, i) / (predicted_norm + sqrt(load(squared_norms, c, i)))
        is_ignored = (predicted == c) | (class_margin > margin)
        margin = where(is_ignored, margin, where(class_margin > 0.0, class_margin, 0.0))
    store(margin * _MARGIN_SAFETY_FACTOR, tile.max_scores, i)


@kernel
def predict_full_fit(
    full: FullFit, rows: np.ndarray, is_screened: bool, buffers: ScreeningBuffers, tile: Tile, out: FullFitPredictions
) -> None:
    """Fill `out` at `rows` with the full model's predictions, and with their margins if `is_screened`."""
    blocks = full.blocks
    parameters = full.parameters
    class_sizes = full.statistics.class_sizes
    if is_screened:
        categorical.compute_squared_feature_norms(
            full.statistics.per_kind.categorical, parameters.per_kind.categorical, buffers.code_norms
        )
        # The feature 1 contributes 1, and each Gaussian column u^2 + (u^2 - 1)^2 / 2 = u^4 / 2 + 1 / 2.
        constant_term = 1 + gaussian.count_columns(blocks.gaussian) / 2
        for c in range(0, len(class_sizes), LANE_COUNT):
            store(constant_term / (load(class_sizes, c) + 1.0), buffers.constant_norms, c)
    for start in range(0, len(rows), TILE_ROWS):
        tile_rows = rows[start : start + TILE_ROWS]
        score_tile(blocks, rows, start, parameters, tile)
        if is_screened:
            max_score = load_like(splat_wide(0.0), tile.max_scores, 0) - _MIN_LEAD
            for c in range(parameters.class_count):
                store(max_score - load_like(max_score, tile.scores_by_class, c, 0), buffers.leads, c, 0)
            # The squared feature norms are sums over columns, like scores, so they reuse the tile's score arrays.
            categorical.sum_over_codes(
                blocks.categorical.codes, tile_rows, parameters.class_count, buffers.code_norms, tile.scores_by_row
            )
            transpose_scores(len(tile_rows), buffers.constant_norms, tile)
            gaussian.add_squared_feature_norms(
                blocks.gaussian, tile_rows, class_sizes, parameters.per_kind.gaussian, tile
            )
            for i in range(0, len(tile_rows), LANE_COUNT):
                _compute_margins(i, parameters.class_count, buffers.leads, tile)
        _store_predictions(tile_rows, full.labels, is_screened, tile, out)


@inline_kernel
def compute_change_norm(
    full_statistics: SufficientStatistics,
    full_parameters: ModelParameters,
    split_parameters: ModelParameters,
    categorical_changes: np.ndarray,
) -> float:
    """Return the largest norm, over classes, of the change in feature weights from the full model to a split's.

    It is NaN or infinite if the change is unbounded. `categorical_changes` (padded_class_count,) is workspace.
    """
    full = full_parameters.per_kind
    split = split_parameters.per_kind
    categorical.compute_squared_parameter_changes(
        full_statistics.per_kind.categorical, full.categorical, split.categorical, categorical_changes
    )
    max_squared_norm = 0.0
    for c in range(full_parameters.class_count):
        constant_change, squared_change = gaussian.compute_parameter_change(c, full.gaussian, split.gaussian)
        if full_parameters.log_priors[c] > -math.inf:
            constant_change += abs(split_parameters.log_priors[c] - full_parameters.log_priors[c])
            class_weight = full_statistics.class_sizes[c] + 1
            squared_norm = (constant_change * constant_change + squared_change) * class_weight + categorical_changes[c]
            if squared_norm > max_squared_norm or math.isnan(squared_norm):
                max_squared_norm = squared_norm
        elif split_parameters.log_priors[c] > -math.inf:
            return math.inf
    return math.sqrt(max_squared_norm)


# The bound for leave-one-out


@inline_kernel
def _compute_sensitivities(full: FullFit, out: np.ndarray) -> None:
    """Fill `out`, of SENSITIVITY_DTYPE (class_count,)."""
    moments = full.statistics.per_kind.gaussian
    coefficients = full.parameters.per_kind.gaussian.coefficients
    for c, sensitivity in enumerate(out):
        n = full.statistics.class_sizes[c]
        min_ratio = math.inf  # of SS to the variance, which is 1 / (2 scale^2)
        for j in range(moments.shape[2]):
            scale = coefficients[c, gaussian.SCALE, j]
            if scale > 0:
                min_ratio = min(min_ratio, 2 * scale * scale * moments[c, gaussian.SQUARES, j])
        sensitivity.leverage = 2 * n / ((n - 1) * min_ratio)
        sensitivity.pooled_fraction = max(1 - min_ratio / (n + full.smoothing.variance_prior), 0.0)
        sensitivity.size_effect = 3 / n


@inline_kernel
def _compute_leave_one_out_margins(
    i: int, tile_labels: np.ndarray, column_count: int, sensitivities: np.ndarray, bias: np.ndarray, tile: Tile
) -> None:
    """Overwrite `tile.max_scores[i : i + LANE_COUNT]` with the predicted class's lead after the worst-case change.

    `tile_labels` (TILE_ROWS,) holds the rows' labels as floats. The symbols are `predict_full_fit_leave_one_out`'s.
    """
    label = load(tile_labels, i)
    predicted = load(tile.predicted, i)
    removed_fraction = splat(0.0)  # U
    size_effect = splat(0.0)  # 3 / n
    for c, sensitivity in enumerate(sensitivities):
        distance = bias[c] - load(tile.scores_by_class, c, i)  # Q
        removed_fraction = where(label == c, distance * sensitivity.leverage, removed_fraction)
        size_effect = where(label == c, sensitivity.size_effect, size_effect)
    pooled_change = 3.0 * removed_fraction + size_effect  # h

    min_predicted_score = load(tile.max_scores, i)
    max_other_score = splat(-math.inf)
    for c, sensitivity in enumerate(sensitivities):
        score = load(tile.scores_by_class, c, i)
        # Relative changes in class c's variances: one is summed over the columns, and one applies to each column.
        summed_change = where(label == c, removed_fraction, 0.0)
        column_change = sensitivity.pooled_fraction * pooled_change + where(label == c, size_effect, 0.0)
        precision_ratio = where(label == c, 1.0 + size_effect, 1.0) / (1.0 - summed_change - column_change)
        distance_change = (bias[c] - score) * (precision_ratio - 1.0)
        normalizer_change = 0.5 * precision_ratio * (summed_change + column_count * column_change)
        max_change = distance_change + normalizer_change + size_effect
        min_predicted_score = where(predicted == c, score - max_change, min_predicted_score)
        is_ignored = (predicted == c) | (score + max_change < max_other_score)
        max_other_score = where(is_ignored, max_other_score, score + max_change)
    margin = min_predicted_score - max_other_score - _MIN_LEAD
    store(where(pooled_change < 0.5, margin, 0.0), tile.max_scores, i)  # the bound needs h < 1/2


@kernel
def predict_full_fit_leave_one_out(
    full: FullFit, rows: np.ndarray, sensitivities: np.ndarray, tile: Tile, out: FullFitPredictions
) -> None:
    """Do `predict_full_fit`, with a margin that is positive only if leaving out that row cannot change its prediction.

    All columns must be Gaussian, with no missing value. `sensitivities` is workspace: SENSITIVITY_DTYPE (class_count,).

    Let the row's class have n rows, and let Q be the row's distance from a class: the sum of u^2 / 2 over columns.
    Leaving the row out removes a fraction of its class's sum of squares (SS) in each column, and those fractions sum
    to at most U = Q x leverage. It changes each pooled and total variance by a fraction of at most h = 3 U + 3 / n,
    and those make up at most `pooled_fraction` of any class's variances. A class's score then changes by at most its Q
    times the relative change in precision, plus half the changes in log variance. The margin is what remains of the
    predicted class's lead after those changes.
    """
    _compute_sensitivities(full, sensitivities)
    column_count = full.blocks.gaussian.values.shape[1]
    tile_labels = tile.values[0]  # it is unused once a tile has been scored
    for start in range(0, len(rows), TILE_ROWS):
        tile_rows = rows[start : start + TILE_ROWS]
        score_tile(full.blocks, rows, start, full.parameters, tile)
        for i, row in enumerate(tile_rows):
            tile_labels[i] = full.labels[row]
        for i in range(0, len(tile_rows), LANE_COUNT):
            _compute_leave_one_out_margins(i, tile_labels, column_count, sensitivities, full.parameters.bias, tile)
        _store_predictions(tile_rows, full.labels, True, tile, out)
