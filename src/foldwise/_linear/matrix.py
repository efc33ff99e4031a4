"""`ModelMatrix`: a table as one matrix that serves all its splits, and the statistics of each split's training rows.

The matrix holds nothing that a split must learn from its own rows. Scaling a column is equivalent to multiplying its
penalty by its variance. Imputing a column is equivalent to adding its median times an indicator of its missing values.
Both then reduce to sums over the split's training rows.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._resampling.batch import SplitBatch
from .._simd.lanes import LANE_COUNT
from .._simd.memory import allocate_aligned, pad_to_lanes
from .kernels import (
    MOMENT_COUNT,
    NONZERO_COUNT,
    SUM,
    SUM_OF_SQUARES,
    TILE_ROW_COUNT,
    compute_train_medians,
    sum_train_rows,
)

# Subtraction must leave at least this fraction of a sum of squares, for the result to keep 10 significant digits.
MIN_REMAINING_FRACTION = 1e-6

_CENTER_SAMPLE_SIZE = 31  # rows, at most
_BLOCK_SIZE = 3200  # values that stay in the L1 cache while their products are summed
_MIN_BLOCK_ROW_COUNT = 48
_NO_WEIGHTS = np.empty(0)


class LinearFeatures(NamedTuple):
    """The features of a linear model, before any scaling, imputation or one-hot encoding."""

    numbers: np.ndarray  # float64 (row_count, numeric_column_count), with NaN for a missing value
    is_scaled: bool  # whether the model divides the numeric columns by their standard deviations
    codes: np.ndarray  # uint32 (row_count, categorical_column_count); no two columns share a code
    first_codes: np.ndarray  # each categorical column's first code, which means missing, and then the number of codes


class TrainingStatistics(NamedTuple):
    """Statistics of each split's training rows, after imputation. `width` is that of `ModelMatrix.values`."""

    sums: np.ndarray  # (split_count, width), unweighted
    variances: np.ndarray  # (split_count, width), unweighted, and exactly 0 for a constant column
    medians: np.ndarray  # (split_count, imputed_count): the values that were imputed
    grams: np.ndarray  # weighted Gram matrices, valid only in the lower triangles; empty unless requested
    is_precise: np.ndarray  # bool (split_count,): False where subtracting the test rows lost too many digits

    @property
    def row_counts(self) -> np.ndarray:
        """The number of training rows, which is the sum of the intercept's column. Shape (split_count, 1)."""
        return self.sums[:, :1]


class _ColumnSums(NamedTuple):
    """The outputs of `sum_train_rows`. The sums over all rows have no axis of splits."""

    moments: np.ndarray  # (MOMENT_COUNT, split_count, width)
    grams: np.ndarray  # (split_count, gram_row_count, width)


class ModelMatrix:
    """A table's features and target as one matrix, `values`, padded with zeros to multiples of LANE_COUNT.

    | Columns, in order | Content |
    |---|---|
    | 0 | ones, for the intercept |
    | `numeric_columns` | the numeric features, with 0 for a missing value |
    | `category_columns` | an indicator for each category that occurs |
    | `missing_indicator_columns` | an indicator of the missing values in each of the `imputed_columns` |
    | `target_columns` | the numeric target, or an indicator for each class |

    The first three groups are the `coefficient_count` columns that have free coefficients.

    Numeric and category columns are stored minus their `centers`. A center is one of the column's middle values, which
    preserves precision and turns a constant column into exact zeros.
    """

    def __init__(
        self, features: LinearFeatures, y_true: np.ndarray, class_count: int, weights: np.ndarray | None
    ) -> None:
        """`y_true` holds class indices or, if `class_count` is 0, a numeric target."""
        self.y_true = y_true
        self.row_count = len(y_true)
        self.class_count = class_count
        self.weights = weights
        self._sqrt_weights = _NO_WEIGHTS if weights is None else np.sqrt(weights)
        self._is_scaled = features.is_scaled

        numbers = features.numbers
        code_counts = np.bincount(features.codes.ravel(), minlength=features.first_codes[-1])
        self._category_codes = code_counts.nonzero()[0]  # the code of each of the `category_columns`
        self._imputed_features = np.isnan(np.ones(len(numbers)) @ numbers).nonzero()[0]  # a column's sum shows any NaN

        self.numeric_columns = slice(1, 1 + numbers.shape[1])
        self.imputed_columns = self.numeric_columns.start + self._imputed_features
        self.category_columns = _make_next_slice(self.numeric_columns, len(self._category_codes))
        self.missing_indicator_columns = _make_next_slice(self.category_columns, len(self.imputed_columns))
        self.target_columns = _make_next_slice(self.missing_indicator_columns, class_count or 1)
        self.coefficient_count = self.category_columns.stop
        self.width = pad_to_lanes(self.target_columns.stop)
        self.values, self.centers = allocate_aligned((pad_to_lanes(self.row_count), self.width), (self.width,))

        self.values[: self.row_count, 0] = 1
        self._write_numeric_columns(numbers)
        self._write_category_columns(features, code_counts)
        self._write_target_columns()

    def _write_numeric_columns(self, numbers: np.ndarray) -> None:
        """Write the centered `numbers` and their missing indicators, and sort the imputed columns for their medians."""
        values = self.values[: self.row_count]
        self.centers[self.numeric_columns] = _estimate_median(numbers)

        # A sample of an imputed column could be mostly NaN, so its center is the median of all its observed values.
        sorted_rows = np.ascontiguousarray(numbers[:, self._imputed_features].T).argsort()
        sorted_values = numbers[sorted_rows, self._imputed_features[:, None]]
        median_indices = np.count_nonzero(~np.isnan(sorted_values), axis=1) // 2
        self.centers[self.imputed_columns] = np.nan_to_num(sorted_values[np.arange(len(sorted_values)), median_indices])
        sorted_values -= self.centers[self.imputed_columns, None]
        self._sorted_rows = sorted_rows.astype(np.uint32)
        self._sorted_values = sorted_values

        np.subtract(numbers, self.centers[self.numeric_columns], out=values[:, self.numeric_columns])
        if len(self.imputed_columns):
            is_missing = np.isnan(values[:, self.imputed_columns])
            values[:, self.missing_indicator_columns] = is_missing
            values[:, self.imputed_columns] = np.where(is_missing, 0, values[:, self.imputed_columns])

    def _write_category_columns(self, features: LinearFeatures, code_counts: np.ndarray) -> None:
        """Write the centered one-hot columns, and find the column that replaces each in a split that never sees it."""
        values = self.values[: self.row_count]
        codes = self._category_codes
        column_of_code = self.category_columns.start + np.cumsum(code_counts > 0) - 1
        if features.codes.size:
            values[np.arange(self.row_count)[:, None], column_of_code[features.codes]] = 1
            self.centers[self.category_columns] = 2 * code_counts[codes] > self.row_count
            values[:, self.category_columns] -= self.centers[self.category_columns]

        # An unseen category counts as missing, so it falls back to its feature's missing category, if that occurs.
        missing_codes = features.first_codes[np.searchsorted(features.first_codes, codes, side="right") - 1]
        has_fallback = (code_counts[missing_codes] > 0) & (missing_codes != codes)
        self._columns_with_fallback = column_of_code[codes[has_fallback]]
        self._fallback_columns = column_of_code[missing_codes[has_fallback]]

    def _write_target_columns(self) -> None:
        first_column = self.target_columns.start
        if self.class_count:
            self.values[np.arange(self.row_count), first_column + self.y_true.astype(np.intp)] = 1
        else:
            self.centers[first_column] = _estimate_median(self.y_true)
            self.values[: self.row_count, first_column] = self.y_true - self.centers[first_column]

    @cached_property
    def total_gram(self) -> np.ndarray:
        """The weighted Gram matrix of all rows, before imputation. Only its lower triangle is valid."""
        return self._sum_train_rows(self._all_rows, self._sqrt_weights, self.target_columns.stop).grams[0]

    @cached_property
    def _total_moments(self) -> np.ndarray:
        """The column moments of all rows. Shape (MOMENT_COUNT, width)."""
        return self._sum_train_rows(self._all_rows, _NO_WEIGHTS, gram_size=0).moments[:, 0].copy()

    @cached_property
    def _all_rows(self) -> SplitBatch:
        """One split that stores every row, so that summing it needs no totals."""
        return SplitBatch.from_train_rows(np.arange(self.row_count))

    @cached_property
    def _min_squared_deviations(self) -> np.ndarray:
        """Each column's smallest precise sum of squared deviations, or -inf if its precision is irrelevant.

        A numeric target's precision matters only relative to the square root of its sum of squares.
        """
        total_squares = self._total_moments[SUM_OF_SQUARES]
        feature_columns = slice(1, self.coefficient_count)
        minimums = np.full(self.width, -np.inf)
        minimums[feature_columns] = MIN_REMAINING_FRACTION * total_squares[feature_columns]
        if not self.class_count:
            minimums[self.target_columns] = MIN_REMAINING_FRACTION**2 * total_squares[self.target_columns]
        return minimums

    def compute_weighted_gram(self, weights: np.ndarray, medians: np.ndarray) -> np.ndarray:
        """Return X.T @ diag(weights) @ X, where X is the first `coefficient_count` columns with `medians` imputed."""
        grams = self._sum_train_rows(self._all_rows, np.sqrt(weights), self.missing_indicator_columns.stop).grams
        return self._impute_grams(grams, medians[None])[0, : self.coefficient_count, : self.coefficient_count]

    def compute_statistics(self, batch: SplitBatch, with_grams: bool) -> TrainingStatistics:
        if with_grams:
            totals = _ColumnSums(self._total_moments, self.total_gram)
            moments, grams = self._sum_train_rows(batch, self._sqrt_weights, self.target_columns.stop, totals)
        else:
            totals = _ColumnSums(self._total_moments, np.empty((0, self.width)))
            moments, grams = self._sum_train_rows(batch, self._sqrt_weights, 0, totals)
        sums = moments[SUM]
        squares = moments[SUM_OF_SQUARES]
        row_counts = sums[:, :1]

        medians = np.empty((batch.split_count, 0))
        if len(self.imputed_columns):
            missing_counts = sums[:, self.missing_indicator_columns]
            medians = self._compute_medians(batch, row_counts - missing_counts)
            sums[:, self.imputed_columns] += medians * missing_counts
            squares[:, self.imputed_columns] += medians * medians * missing_counts
            if with_grams:
                grams = self._impute_grams(grams, medians)

        # In place, `squares` becomes the sums of squared deviations, and then the variances.
        inverse_row_counts = 1 / row_counts
        squares -= sums * sums * inverse_row_counts
        squares[:, 0] = 0  # the intercept's column is constant, whatever the rounding
        has_nonzero = moments[NONZERO_COUNT] > 0
        is_imprecise = (squares < self._min_squared_deviations) & has_nonzero
        squares *= has_nonzero * inverse_row_counts
        # Reducing the whole array first is faster than reducing each split, and usually enough.
        is_precise = ~is_imprecise.any(axis=1) if is_imprecise.any() else np.ones(batch.split_count, np.bool_)
        return TrainingStatistics(sums, squares, medians, grams, is_precise)

    def _sum_train_rows(
        self, batch: SplitBatch, sqrt_weights: np.ndarray, gram_size: int, totals: _ColumnSums | None = None
    ) -> _ColumnSums:
        """Return each split's moments, and its Gram matrix of the first `gram_size` columns.

        `totals`, the sums over all rows, is required if a split holds rows out.
        """
        gram_row_count = -(-gram_size // TILE_ROW_COUNT) * TILE_ROW_COUNT
        moments = np.empty((MOMENT_COUNT, batch.split_count, self.width))
        grams = np.empty((batch.split_count, gram_row_count, self.width))
        (block,) = allocate_aligned((max(_BLOCK_SIZE // self.width, _MIN_BLOCK_ROW_COUNT), self.width))
        if totals is None:
            totals = _ColumnSums(moments[0], grams[0])  # placeholders of the right type, which are never read
        sum_train_rows(self.values, sqrt_weights, batch, totals.moments, totals.grams, block, moments, grams)
        return _ColumnSums(moments, grams)

    def _compute_medians(self, batch: SplitBatch, observed_counts: np.ndarray) -> np.ndarray:
        """Return the medians of the imputed columns. They and `observed_counts` are (split_count, imputed_count)."""
        shape = len(self.imputed_columns), pad_to_lanes(batch.split_count)
        padded_counts, medians, train_counts = allocate_aligned(shape, shape, (self.row_count, LANE_COUNT))
        padded_counts[:, : batch.split_count] = observed_counts.T
        compute_train_medians(self._sorted_rows, self._sorted_values, batch, padded_counts, train_counts, medians)
        return medians.T[: batch.split_count]

    def _impute_grams(self, grams: np.ndarray, medians: np.ndarray) -> np.ndarray:
        """Convert lower triangles to the full symmetric Gram matrices of the columns with `medians` imputed."""
        lower = np.tril(grams[:, :, : grams.shape[1]])
        grams = lower + np.tril(lower, -1).swapaxes(1, 2)
        grams[:, self.imputed_columns] += medians[:, :, None] * grams[:, self.missing_indicator_columns]
        grams[:, :, self.imputed_columns] += medians[:, None] * grams[:, :, self.missing_indicator_columns]
        return grams

    def compute_penalties(self, statistics: TrainingStatistics, strength: float) -> np.ndarray:
        """Return the penalty on the square of each coefficient. Shape (split_count, width).

        It is `strength`, times the column's variance if the model scales that column. It is infinite for a constant
        column, and 0 for the intercept.
        """
        penalties = np.where(statistics.variances > 0, strength, np.inf)
        if self._is_scaled:
            variances = statistics.variances[:, self.numeric_columns]
            np.multiply(variances, strength, out=penalties[:, self.numeric_columns], where=variances > 0)
        penalties[:, 0] = 0
        return penalties

    def fill_derived_coefficients(self, coefficients: np.ndarray, statistics: TrainingStatistics) -> None:
        """Complete `coefficients` (split_count, output_count, width) in place, so that they apply to rows of `values`.

        A missing indicator gets its column's coefficient times the median. A category that a split never trained on
        gets the coefficient of the missing category. The target and the padding get 0.
        """
        coefficients[..., self.coefficient_count :] = 0
        if len(self.imputed_columns):
            imputed_terms = coefficients[..., self.imputed_columns] * statistics.medians[:, None]
            coefficients[..., self.missing_indicator_columns] = imputed_terms
        columns = self._columns_with_fallback
        if len(columns):
            is_seen = statistics.variances[:, None, columns] + self.centers[columns] > 0  # it varies, or is all ones
            fallbacks = coefficients[..., self._fallback_columns]
            coefficients[..., columns] = np.where(is_seen, coefficients[..., columns], fallbacks)

    def compute_outputs(self, features: LinearFeatures, coefficients: np.ndarray) -> np.ndarray:
        """Apply one model's `coefficients` (output_count, width) to new rows that have the same category codes."""
        centered = features.numbers - self.centers[self.numeric_columns]
        is_missing = np.isnan(centered)
        if is_missing.any():
            centered = np.where(is_missing, 0, centered)
        outputs = centered @ coefficients[:, self.numeric_columns].T

        category_coefficients = coefficients[:, self.category_columns]
        outputs += coefficients[:, 0] - category_coefficients @ self.centers[self.category_columns]
        if len(self.imputed_columns):
            outputs += is_missing[:, self._imputed_features] @ coefficients[:, self.missing_indicator_columns].T
        if features.codes.size:
            coefficients_by_code = np.zeros((features.first_codes[-1], len(coefficients)))
            coefficients_by_code[self._category_codes] = category_coefficients.T
            outputs += coefficients_by_code[features.codes].sum(axis=1)
        return outputs


def _make_next_slice(previous: slice, length: int) -> slice:
    return slice(previous.stop, previous.stop + length)


def _estimate_median(values: np.ndarray) -> np.ndarray:
    """Return the upper median of an evenly spaced sample of the rows of `values`."""
    stride = -(-len(values) // _CENTER_SAMPLE_SIZE)
    sample = values[::stride]
    return np.sort(sample, axis=0)[len(sample) // 2]
