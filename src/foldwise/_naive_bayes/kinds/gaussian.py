"""Gaussian columns: a normal density for each class and column. NaN is a missing value, and is skipped.

The statistics have shape (class_count, 4, padded_column_count). The middle axis holds either moments or, while a
kernel adds or subtracts rows, sums of z = x - origin:

    index     as moments                       as sums
    COUNT     n, the weighted count            n
    ORIGIN    the mean, approximately          origin
    OFFSET    mean - origin                    sum of z
    SQUARES   SS, the sum of (x - mean)^2      sum of z^2

Storing the mean in two parts keeps its precision when it is huge compared with the standard deviation.

The kernels use explicit SIMD: `load(array, *index)` and `store(vector, array, *index)` move LANE_COUNT consecutive
items, and `load_like(zero, ...)` as many as the vector `zero` has lanes. Statistics have columns across the lanes, and
scores have rows. `x == x` is the mask of non-NaN lanes. `c` indexes classes and `j` columns. Arrays are float64
unless stated, and a padded size is rounded up to a multiple of LANE_COUNT.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from ..._data.encoding import EncodedFeatures
from ..._data.limits import MAX_MAGNITUDE
from ..._errors import InputError
from ..._formatting import as_read_only
from ..._resampling.strata import RowPartition
from ..._simd.elementary import log
from ..._simd.jit import inline_kernel
from ..._simd.lanes import (
    LANE_COUNT,
    Lanes,
    add_squared_residual,
    reduce_any,
    reduce_sum,
    splat,
    splat_double,
    splat_wide,
    sqrt,
    where,
)
from ..._simd.memory import (
    MIN_PREFETCH_SIZE,
    load,
    load_like,
    load_repeated,
    load_row,
    pad_to_lanes,
    prefetch,
    store,
    transpose,
)
from .base import (
    TILE_COLUMNS,
    TILE_ROWS,
    ColumnKind,
    IndexMapping,
    ParameterSummary,
    Shape,
    Smoothing,
    Tile,
    as_kernel_array,
)

MOMENT_COUNT = 4
COUNT, ORIGIN, OFFSET, SQUARES = range(MOMENT_COUNT)

# Axis 1 of `GaussianParameters.coefficients`. The log density of x is LOG_NORMALIZER - ((x - CENTER) SCALE - SHIFT)^2.
COEFFICIENT_COUNT = 3
SCALE = 0  # 1 / sqrt(2 variance), or 0 in a constant column
SHIFT = 1  # (mean - CENTER) SCALE
LOG_NORMALIZER = 2  # -log(2 pi variance) / 2, or 0 in a constant column

# Axis 0 of `GaussianParameters.pooled`.
POOLED_STATISTIC_COUNT = 4
CENTER = 0  # the ORIGIN of one class, which is subtracted from each value before it is scored
CENTERED_MEAN = 1  # the mean of all classes, minus CENTER
WITHIN_VARIANCE = 2  # the pooled within-class variance: (sum of SS) / (sum of n)
TOTAL_VARIANCE = 3  # the variance of the column, ignoring classes

_MIN_VARIANCE = 1e-290  # a column with a smaller variance counts as constant, since its precision would overflow
_MIN_REMAINING_FRACTION = 1e-4  # if a subtraction leaves this much of a sum of squares, 12 digits are correct
_PREFETCH_ROW_COUNT = 8
_MAX_PREFETCH_COLUMNS = 16 * LANE_COUNT  # the hardware prefetcher follows the rest of a longer row


class GaussianBlock(NamedTuple):
    values: np.ndarray  # (row_count, column_count), or the transpose if `is_transposed`
    is_transposed: bool  # a transposed block supports only the scoring of consecutive rows


class GaussianParameters(NamedTuple):
    coefficients: np.ndarray  # (class_count, COEFFICIENT_COUNT, padded_column_count)
    pooled: np.ndarray  # (POOLED_STATISTIC_COUNT, padded_column_count)


class GaussianKind(ColumnKind):
    name = "gaussian"
    storage_key = "moments"
    empty_block = GaussianBlock(as_read_only(np.empty((0, 0))), is_transposed=False)
    is_dense = True

    @property
    def statistics_shape(self) -> Shape:
        return self.class_count, MOMENT_COUNT, pad_to_lanes(self.column_count)

    @property
    def parameter_shapes(self) -> list[Shape]:
        width = pad_to_lanes(self.column_count)
        return [(self.class_count, COEFFICIENT_COUNT, width), (POOLED_STATISTIC_COUNT, width)]

    @property
    def parameters_per_class(self) -> int:
        return 2 * self.column_count

    def make_block(self, encoded: EncodedFeatures, rows: slice, allow_column_major: bool) -> GaussianBlock:
        values = encoded.measurements(rows, allow_column_major)
        is_transposed = allow_column_major and values.strides[0] < values.strides[1]
        return GaussianBlock(as_kernel_array(values.T if is_transposed else values, np.float64), is_transposed)

    def make_parameters(self, arrays: list[np.ndarray]) -> GaussianParameters:
        return GaussianParameters(*arrays)

    def allocate_workspace(self, block: GaussianBlock, row_count: int) -> np.ndarray:
        """Allocate the `row_mask` of `subtract_held_out`."""
        return np.zeros(row_count, np.bool_)

    def add_statistics(self, total: np.ndarray, addend: np.ndarray) -> None:
        """Merge the moments by the pairwise formula of Chan, Golub and LeVeque."""
        a = total.swapaxes(0, 1)
        b = addend.swapaxes(0, 1)
        count = a[COUNT] + b[COUNT]
        b_fraction = np.divide(b[COUNT], count, out=np.zeros_like(count), where=count > 0)
        np.copyto(a[ORIGIN], b[ORIGIN], where=a[COUNT] == 0)
        mean_difference = (b[ORIGIN] - a[ORIGIN]) + (b[OFFSET] - a[OFFSET])
        a[SQUARES] += b[SQUARES] + mean_difference * b_fraction * mean_difference * a[COUNT]
        offset = a[OFFSET] + mean_difference * b_fraction
        mean = a[ORIGIN] + offset
        a[OFFSET] = offset - (mean - a[ORIGIN])  # the rounding error of `mean`
        a[ORIGIN] = mean
        a[COUNT] = count

    def copy_statistics(self, source_kind: Self, source: np.ndarray, mapping: IndexMapping, out: np.ndarray) -> None:
        target_indices = np.ix_(mapping.target_classes, np.arange(MOMENT_COUNT), mapping.target_columns)
        out[target_indices] = source[:, :, mapping.source_columns]

    def count_observed(self, statistics: np.ndarray, total_weight: float) -> np.ndarray:
        return statistics[:, COUNT, : self.column_count].sum(0)

    def strip_padding(self, statistics: np.ndarray) -> np.ndarray:
        return statistics[:, :, : self.column_count]

    def has_valid_statistics(self, statistics: np.ndarray) -> bool:
        return bool((statistics[:, [COUNT, SQUARES]] >= 0).all())

    def check_statistics(self, statistics: np.ndarray, encoded: EncodedFeatures, rows: slice) -> None:
        """Reject infinite and huge values, which make some moment huge or NaN."""
        if not np.abs(statistics).max() <= MAX_MAGNITUDE:
            encoded.refuse_extremes(rows, MAX_MAGNITUDE)

    def check_parameters(self, parameters: GaussianParameters) -> None:
        """Reject a column of tiny values. Their squares underflow, so it would be treated as constant."""
        is_constant = parameters.pooled[TOTAL_VARIANCE, : self.column_count] <= _MIN_VARIANCE
        for j in is_constant.nonzero()[0]:
            if 0 < abs(parameters.pooled[CENTER, j]) < 1 / MAX_MAGNITUDE:
                name = self.schema.name(self.positions[j])
                raise InputError(f"All values of column {name!r} are below {1 / MAX_MAGNITUDE:g}; rescale it.")

    def summarize_column(
        self, j: int, statistics: np.ndarray, parameters: GaussianParameters
    ) -> list[ParameterSummary]:
        scale = parameters.coefficients[:, SCALE, j]
        shift = parameters.coefficients[:, SHIFT, j]
        inverse_scale = np.divide(1, scale, out=np.zeros(self.class_count), where=scale > 0)
        centered_mean = np.where(scale > 0, shift * inverse_scale, parameters.pooled[CENTERED_MEAN, j])
        return [
            ParameterSummary("mean", None, parameters.pooled[CENTER, j] + centered_mean),
            ParameterSummary("deviation", None, inverse_scale * math.sqrt(0.5)),
        ]

    def compute_contributions(
        self, block: GaussianBlock, parameters: GaussianParameters, predicted: np.ndarray, runner_up: np.ndarray
    ) -> np.ndarray:
        centered = block.values - parameters.pooled[CENTER, : self.column_count]
        coefficients = parameters.coefficients[:, :, : self.column_count]

        def compute_log_densities(class_indices: np.ndarray) -> np.ndarray:
            scale = coefficients[:, SCALE][class_indices]
            shift = coefficients[:, SHIFT][class_indices]
            log_normalizer = coefficients[:, LOG_NORMALIZER][class_indices]
            return log_normalizer - (centered * scale - shift) ** 2

        return np.where(np.isnan(centered), 0.0, compute_log_densities(predicted) - compute_log_densities(runner_up))


@inline_kernel
def count_columns(block: GaussianBlock) -> int:
    return block.values.shape[0 if block.is_transposed else 1]


@inline_kernel
def prefetch_rows(values: np.ndarray, rows: np.ndarray, start: int, stop: int) -> None:
    """Prefetch `values[rows[start:stop]]`, unless `values` is small enough to be cached already."""
    if values.size > MIN_PREFETCH_SIZE:
        for i in range(start, min(stop, len(rows))):
            # The extra LANE_COUNT - 1 items reach the last cache line of a row that is not aligned.
            for j in range(0, min(values.shape[1], _MAX_PREFETCH_COLUMNS) + LANE_COUNT - 1, LANE_COUNT):
                prefetch(values, rows[i], j)


# Accumulating statistics


@inline_kernel
def add_row(values: np.ndarray, row: int, weight: float, start: int, stop: int, sums: np.ndarray) -> None:
    """Add weight x (1, z, z^2) of `values[row, start:stop]` to one class's `sums` (4, padded_column_count).

    `sums` starts as zeros. A column's first observed value becomes its origin, so a constant column sums to exactly 0.
    """
    for j in range(start, stop, LANE_COUNT):
        count = load(sums, COUNT, j)
        x = load_row(count, values, row, j)
        is_observed = x == x
        is_first = is_observed & (count == 0.0)
        if reduce_any(is_first):
            store(where(is_first, x, load(sums, ORIGIN, j)), sums, ORIGIN, j)
        z = where(is_observed, x - load(sums, ORIGIN, j), 0.0)
        store(where(is_observed, count + weight, count), sums, COUNT, j)
        store(load(sums, OFFSET, j) + z * weight, sums, OFFSET, j)
        store(load(sums, SQUARES, j) + z * weight * z, sums, SQUARES, j)


@inline_kernel
def convert_sums_to_moments(start: int, stop: int, sums: np.ndarray) -> None:
    """Convert columns `start:stop` of one class's `sums` (4, padded_column_count) to moments, in place.

    mean = origin + sum(z) / n, and SS = max(sum(z^2) - sum(z)^2 / n, 0).
    """
    for j in range(start, stop, LANE_COUNT):
        count = load(sums, COUNT, j)
        origin = load(sums, ORIGIN, j)
        z_sum = load(sums, OFFSET, j)
        offset = where(count > 0.0, z_sum / count, 0.0)
        squares = load(sums, SQUARES, j) - z_sum * offset
        mean = origin + offset
        store(mean, sums, ORIGIN, j)
        store(offset - (mean - origin), sums, OFFSET, j)  # the rounding error of `mean`
        store(where(squares < 0.0, 0.0, squares), sums, SQUARES, j)


# Subtracting held-out rows


@inline_kernel
def convert_moments_to_sums(moments: np.ndarray, class_size: float, out: np.ndarray) -> bool:
    """Write one class's `moments` to `out` as sums about the same origin. Both are (4, padded_column_count).

    Return whether every column's count is `class_size`, which means that the class has no missing value.
    """
    is_complete = True
    for j in range(0, out.shape[1], LANE_COUNT):
        count = load(moments, COUNT, j)
        offset = load(moments, OFFSET, j)
        store(count, out, COUNT, j)
        store(load(moments, ORIGIN, j), out, ORIGIN, j)
        store(count * offset, out, OFFSET, j)
        store(load(moments, SQUARES, j) + count * offset * offset, out, SQUARES, j)
        is_complete &= not reduce_any(count < class_size)
    return is_complete


@inline_kernel
def _subtract_column_vector(
    zero: Lanes, values: np.ndarray, rows: np.ndarray, j: int, is_complete: bool, sums: np.ndarray
) -> None:
    """Do `_subtract_rows` for as many columns from `j` as `zero` has lanes, with their sums in registers."""
    origin = load_like(zero, sums, ORIGIN, j)
    count = load_like(zero, sums, COUNT, j)
    z_sum = load_like(zero, sums, OFFSET, j)
    squares = load_like(zero, sums, SQUARES, j)
    if is_complete:
        for row in rows:
            z = load_row(zero, values, row, j) - origin
            z_sum -= z
            squares -= z * z
    else:
        for row in rows:
            x = load_row(zero, values, row, j)
            z = where(x == x, x - origin, 0.0)
            count = where(x == x, count, count + 1.0)
            z_sum -= z
            squares -= z * z
    store(count, sums, COUNT, j)
    store(z_sum, sums, OFFSET, j)
    store(squares, sums, SQUARES, j)


@inline_kernel
def _subtract_rows(values: np.ndarray, rows: np.ndarray, is_complete: bool, sums: np.ndarray) -> None:
    """Subtract z and z^2 of `values[rows]` from their class's `sums` (4, padded_column_count), in place.

    COUNT is incremented for each missing value, and the caller must then subtract `len(rows)` from it. So if the class
    `is_complete`, with no missing value, the loop does not need to count.
    """
    width = sums.shape[1]
    if width == 0:
        return
    chunk_size = _PREFETCH_ROW_COUNT if values.size > MIN_PREFETCH_SIZE else 16 * _PREFETCH_ROW_COUNT
    for start in range(0, len(rows), chunk_size):
        prefetch_rows(values, rows, start + 2 * _PREFETCH_ROW_COUNT, start + 3 * _PREFETCH_ROW_COUNT)
        chunk = rows[start : start + chunk_size]
        for j in range(0, width - LANE_COUNT, 2 * LANE_COUNT):
            _subtract_column_vector(splat_double(0.0), values, chunk, j, is_complete, sums)
        if width & LANE_COUNT:  # the number of vectors is odd
            _subtract_column_vector(splat(0.0), values, chunk, width - LANE_COUNT, is_complete, sums)


@inline_kernel
def store_remaining_moments(count: Lanes, z_sum: Lanes, squares: Lanes, moments: np.ndarray, j: int) -> None:
    """Convert the sums that a subtraction leaves, and store them at column `j` of `moments`. ORIGIN is unchanged."""
    offset = where(count > 0.0, z_sum / count, 0.0)
    store(count, moments, COUNT, j)
    store(offset, moments, OFFSET, j)
    store(where(count > 0.0, squares - z_sum * offset, 0.0), moments, SQUARES, j)


@inline_kernel
def has_cancellation(full_squares: Lanes, moments: np.ndarray, j: int) -> Lanes:
    """Return the mask of the columns from `j` whose SS is too small a part of `full_squares` to be accurate."""
    is_small = load(moments, SQUARES, j) < _MIN_REMAINING_FRACTION * full_squares
    return is_small & (load(moments, COUNT, j) > 0.0)


@inline_kernel
def _recompute_inaccurate_columns(
    values: np.ndarray,
    class_rows: np.ndarray,
    held_out_rows: np.ndarray,
    full_moments: np.ndarray,
    row_mask: np.ndarray,
    moments: np.ndarray,
) -> None:
    """Recompute each vector of one class's `moments` that has cancellation, from the rows that are not held out."""
    for row in held_out_rows:
        row_mask[row] = True
    for j in range(0, moments.shape[1], LANE_COUNT):
        if reduce_any(has_cancellation(load(full_moments, SQUARES, j), moments, j)):
            for moment in range(len(moments)):
                store(splat(0.0), moments, moment, j)
            for row in class_rows:
                if not row_mask[row]:
                    add_row(values, row, 1.0, j, j + LANE_COUNT, moments)
            convert_sums_to_moments(j, j + LANE_COUNT, moments)
    for row in held_out_rows:
        row_mask[row] = False


@inline_kernel
def subtract_held_out(
    values: np.ndarray,
    held_out: RowPartition,
    all_rows: RowPartition,
    full_moments: np.ndarray,
    is_presubtracted: bool,
    row_mask: np.ndarray,
    out: np.ndarray,
) -> None:
    """Set `out` to the moments of the rows that are not `held_out`, by subtraction from `full_moments`.

    `out` and `full_moments` are (class_count, 4, padded_column_count). `held_out` and `all_rows` group rows by class.
    If `is_presubtracted`, `out` already holds the sums that `_subtract_rows` would leave. `row_mask` (row_count,) is
    boolean workspace, which must be all False and is left so.

    Holding out an outlier, or a column's only non-zero value, cancels most digits. Such columns are recomputed.
    """
    for c in range(len(full_moments)):
        rows = held_out.rows[held_out.starts[c] : held_out.starts[c + 1]]
        moments = out[c]
        if not is_presubtracted:
            class_size = np.float64(all_rows.starts[c + 1] - all_rows.starts[c])
            is_complete = convert_moments_to_sums(full_moments[c], class_size, moments)
            _subtract_rows(values, rows, is_complete, moments)
        is_inaccurate = False
        for j in range(0, moments.shape[1], LANE_COUNT):
            count = load(moments, COUNT, j) - len(rows)
            store_remaining_moments(count, load(moments, OFFSET, j), load(moments, SQUARES, j), moments, j)
            is_inaccurate |= reduce_any(has_cancellation(load(full_moments, c, SQUARES, j), moments, j))
        if is_inaccurate:
            class_rows = all_rows.rows[all_rows.starts[c] : all_rows.starts[c + 1]]
            _recompute_inaccurate_columns(values, class_rows, rows, full_moments[c], row_mask, moments)


# Computing parameters


@inline_kernel
def compute_pooled_statistics(moments: np.ndarray, pooled: np.ndarray) -> None:
    """Fill `pooled` (4, padded_column_count) from `moments` (class_count, 4, padded_column_count).

    With m a class's mean minus CENTER, and sums over classes, the total variance is
    (sum(SS) + sum(n m^2) - sum(n m)^2 / sum(n)) / sum(n).
    """
    for j in range(0, moments.shape[2], LANE_COUNT):
        center = splat(0.0)
        for c in range(len(moments)):
            center = where(load(moments, c, COUNT, j) > 0.0, load(moments, c, ORIGIN, j), center)
        count = mean_sum = within_squares = between_squares = splat(0.0)
        for c in range(len(moments)):
            n = load(moments, c, COUNT, j)
            mean = (load(moments, c, ORIGIN, j) - center) + load(moments, c, OFFSET, j)
            count += n
            mean_sum += n * mean
            within_squares += load(moments, c, SQUARES, j)
            between_squares += n * mean * mean
        inverse_count = where(count > 0.0, 1.0 / count, 0.0)
        store(center, pooled, CENTER, j)
        store(mean_sum * inverse_count, pooled, CENTERED_MEAN, j)
        store(within_squares * inverse_count, pooled, WITHIN_VARIANCE, j)
        total_squares = within_squares + between_squares - mean_sum * inverse_count * mean_sum
        store(total_squares * inverse_count, pooled, TOTAL_VARIANCE, j)


@inline_kernel
def compute_class_coefficients(
    moments: np.ndarray, c: int, max_variance: Lanes, smoothing: Smoothing, parameters: GaussianParameters
) -> Lanes:
    """Fill `parameters.coefficients[c]` from `moments[c]` and `parameters.pooled`.

        variance = (SS + variance_prior x WITHIN_VARIANCE) / (n + variance_prior) + variance_floor x TOTAL_VARIANCE

    `max_variance` replaces TOTAL_VARIANCE if `smoothing.is_floor_from_max_variance`. A class with no observed value
    in a column takes the column's mean and total variance. Return each lane's sum of LOG_NORMALIZER.
    """
    pooled = parameters.pooled
    log_normalizer_sum = splat(0.0)
    for j in range(0, pooled.shape[1], LANE_COUNT):
        n = load(moments, c, COUNT, j)
        total_variance = load(pooled, TOTAL_VARIANCE, j)
        weight = n + smoothing.variance_prior
        floor = smoothing.variance_floor * (max_variance if smoothing.is_floor_from_max_variance else total_variance)
        squares = load(moments, c, SQUARES, j) + smoothing.variance_prior * load(pooled, WITHIN_VARIANCE, j)
        squares += floor * weight
        half_precision = where(n > 0.0, 0.5 * weight, 0.5) / where(n > 0.0, squares, total_variance)
        centered_mean = (load(moments, c, ORIGIN, j) - load(pooled, CENTER, j)) + load(moments, c, OFFSET, j)
        is_varying = total_variance > _MIN_VARIANCE
        scale = where(is_varying, sqrt(half_precision), 0.0)
        log_normalizer = where(is_varying, 0.5 * log(half_precision * (1 / math.pi)), 0.0)
        store(scale, parameters.coefficients, c, SCALE, j)
        shift = scale * where(n > 0.0, centered_mean, load(pooled, CENTERED_MEAN, j))
        store(shift, parameters.coefficients, c, SHIFT, j)
        store(log_normalizer, parameters.coefficients, c, LOG_NORMALIZER, j)
        log_normalizer_sum += log_normalizer
    return log_normalizer_sum


@inline_kernel
def compute_parameters(
    moments: np.ndarray, smoothing: Smoothing, parameters: GaussianParameters, bias: np.ndarray
) -> None:
    """Fill `parameters` from `moments`, and add each class's sum of LOG_NORMALIZER to `bias` (padded_class_count,)."""
    compute_pooled_statistics(moments, parameters.pooled)
    max_variance = 0.0
    if smoothing.is_floor_from_max_variance:
        for j in range(parameters.pooled.shape[1]):
            max_variance = max(max_variance, parameters.pooled[TOTAL_VARIANCE, j])
    for c in range(len(moments)):
        bias[c] += reduce_sum(compute_class_coefficients(moments, c, splat(max_variance), smoothing, parameters))


@inline_kernel
def adjust_shifts(centers: np.ndarray, parameters: GaussianParameters) -> None:
    """Change SHIFT in place, for values from which `centers` (column_count,) has been subtracted instead of CENTER.

    Afterward `parameters` is valid only for `compute_distances` on such values.
    """
    coefficients = parameters.coefficients
    for c in range(len(coefficients)):
        for j, center in enumerate(centers):
            coefficients[c, SHIFT, j] += (parameters.pooled[CENTER, j] - center) * coefficients[c, SCALE, j]


# Scoring


@inline_kernel
def _load_tile(
    block: GaussianBlock, rows: np.ndarray, start: int, stop: int, parameters: GaussianParameters, tile: Tile
) -> bool:
    """Set `tile.values[j - start, i]` to value [rows[i], j] minus CENTER, for columns j in `start:stop`.

    Return whether any value may be missing, which is detected by a NaN sum.
    """
    if block.is_transposed:
        wide_sum = splat_wide(0.0)
        for j in range(start, stop):
            centered = load_row(wide_sum, block.values, j, rows[0]) - parameters.pooled[CENTER, j]
            store(centered, tile.values, j - start, 0)
            wide_sum += centered
        return reduce_any(~(wide_sum == wide_sum))
    value_sum = splat(0.0)
    for i in range(0, len(rows), LANE_COUNT):
        for j in range(start, stop, LANE_COUNT):
            centers = load(parameters.pooled, CENTER, j)
            value_sum += transpose(block.values, rows, i, j, centers, tile.values, j - start, i)
    return reduce_any(~(value_sum == value_sum))


@inline_kernel
def compute_distances(
    zero: Lanes, centered: np.ndarray, start: int, stop: int, has_missing: bool, coefficients: np.ndarray
) -> Lanes:
    """Return the sum of (x SCALE - SHIFT)^2 over columns `start:stop`, for as many rows as `zero` has lanes.

    `centered` (stop - start, TILE_ROWS) holds the values x. `coefficients` is one class's: (3, padded_column_count),
    or (3, column_count, LANE_COUNT) if each lane has a different model. The caller subtracts the result from a score
    that includes every LOG_NORMALIZER, so a missing value adds its LOG_NORMALIZER here, which cancels it.
    """
    distance = zero
    if has_missing:
        for j in range(start, stop):
            x = load_like(zero, centered, j - start, 0)
            residual = x * load_repeated(zero, coefficients, SCALE, j) - load_repeated(zero, coefficients, SHIFT, j)
            distance = where(
                x == x, distance + residual * residual, distance + load_repeated(zero, coefficients, LOG_NORMALIZER, j)
            )
    else:
        for j in range(start, stop):
            x = load_like(zero, centered, j - start, 0)
            scale = load_repeated(zero, coefficients, SCALE, j)
            shift = load_repeated(zero, coefficients, SHIFT, j)
            distance = add_squared_residual(distance, x, scale, shift)
    return distance


@inline_kernel
def _subtract_distances(
    zero: Lanes, c: int, start: int, stop: int, has_missing: bool, parameters: GaussianParameters, tile: Tile
) -> None:
    """Subtract the distances of `tile.values` from `tile.scores_by_class[c]`, for as many rows as `zero` has lanes."""
    distance = compute_distances(zero, tile.values, start, stop, has_missing, parameters.coefficients[c])
    store(load_like(zero, tile.scores_by_class, c, 0) - distance, tile.scores_by_class, c, 0)


@inline_kernel
def add_scores(
    block: GaussianBlock, rows: np.ndarray, tile_start: int, parameters: GaussianParameters, tile: Tile
) -> None:
    """Add the log densities of `rows[tile_start:][:TILE_ROWS]` to `tile.scores_by_class`, except their constants.

    The next tile's rows are prefetched during the arithmetic, a few for each class.
    """
    tile_rows = rows[tile_start : tile_start + TILE_ROWS]
    class_count = len(parameters.coefficients)
    prefetch_start = tile_start + TILE_ROWS
    prefetch_step = 0 if block.is_transposed else TILE_ROWS // class_count + 1
    for start in range(0, count_columns(block), TILE_COLUMNS):
        stop = min(start + TILE_COLUMNS, count_columns(block))
        has_missing = _load_tile(block, tile_rows, start, stop, parameters, tile)
        for c in range(class_count):
            if len(tile_rows) > TILE_ROWS // 2:
                prefetch_stop = min(prefetch_start + prefetch_step, tile_start + 2 * TILE_ROWS)
                prefetch_rows(block.values, rows, prefetch_start, prefetch_stop)
                prefetch_start += prefetch_step
                _subtract_distances(splat_wide(0.0), c, start, stop, has_missing, parameters, tile)
            else:
                _subtract_distances(splat_double(0.0), c, start, stop, has_missing, parameters, tile)


# Screening
#
# Let u = (x - mean) / standard deviation under the full model. Under a split's model, the log density of x changes by
# a linear function of the features (1, u, (u^2 - 1) / sqrt(2)). `fused/screening.py` bounds that change by the norm of
# the features times the norm of their weights, and these two kernels supply the Gaussian terms of each.


@inline_kernel
def add_squared_feature_norms(
    block: GaussianBlock, rows: np.ndarray, class_sizes: np.ndarray, parameters: GaussianParameters, tile: Tile
) -> None:
    """Add the sum over columns of u^4 / 2 / (class_sizes[c] + 1) to `tile.scores_by_class[c, i]`, for `rows[i]`.

    It must directly follow `add_scores` on the same rows, whose `tile.values` it reuses if all the columns fit there.
    """
    for start in range(0, count_columns(block), TILE_COLUMNS):
        stop = min(start + TILE_COLUMNS, count_columns(block))
        if count_columns(block) > TILE_COLUMNS:
            _load_tile(block, rows, start, stop, parameters, tile)
        for c in range(len(parameters.coefficients)):
            scale = parameters.coefficients[c, SCALE, start:stop]
            shift = parameters.coefficients[c, SHIFT, start:stop]
            fourth_powers = splat_wide(0.0)
            for j in range(len(scale)):
                t = load_like(fourth_powers, tile.values, j, 0) * scale[j] - shift[j]  # u / sqrt(2)
                fourth_powers = where(t == t, fourth_powers + (t * t) * (t * t), fourth_powers)
            squared_norms = load_like(fourth_powers, tile.scores_by_class, c, 0)
            store(squared_norms + fourth_powers * (2 / (class_sizes[c] + 1)), tile.scores_by_class, c, 0)


@inline_kernel
def compute_parameter_change(c: int, full: GaussianParameters, split: GaussianParameters) -> tuple[float, float]:
    """Measure the weights by which class c's log densities differ between the `full` and `split` parameters.

    Return the sum over columns of |the weight of 1|, and the sum of the squared weights of the other two features.
    """
    constant_change = squared_change = splat(0.0)
    for j in range(0, full.pooled.shape[1], LANE_COUNT):
        # With t = u / sqrt(2), the split's t is ratio x the full model's t + offset.
        full_scale = load(full.coefficients, c, SCALE, j)
        split_scale = load(split.coefficients, c, SCALE, j)
        ratio = where(full_scale > 0.0, split_scale / full_scale, 1.0)
        offset = (load(full.pooled, CENTER, j) - load(split.pooled, CENTER, j)) * split_scale
        offset += load(full.coefficients, c, SHIFT, j) * ratio - load(split.coefficients, c, SHIFT, j)
        quadratic = 0.5 * (ratio * ratio - 1.0)
        constant = load(split.coefficients, c, LOG_NORMALIZER, j) - load(full.coefficients, c, LOG_NORMALIZER, j)
        constant -= offset * offset + quadratic
        constant_change += where(constant < 0.0, 0.0 - constant, constant)
        squared_change += ratio * offset * ratio * offset + quadratic * quadratic
    return reduce_sum(constant_change), 2 * reduce_sum(squared_change)
