"""Columns of kind "kernel": a binned kernel density estimate for each class and column.

Each column has BINS quantile bins, whose edges are in the schema. Each class's histogram is convolved with a Gaussian,
with reflection at both ends, and then

    density = (BINS x convolved count + alpha) / (the class's observed count + alpha)

This is a density over ranks, so it is near 1, and many can be multiplied before one logarithm is taken.

A frequent value can equal several consecutive edges, and so span several bins. That is called a tie. The value is
counted in the middle bin, and is scored with the mean density of all those bins.

The statistics are weighted counts of shape (BINS + 1, padded_histogram_count). Histogram `j * class_count + c` is that
of column j and class c. The extra bin counts missing values, and has density 1.

The kernels use explicit SIMD: `load(array, *index)` and `store(vector, array, *index)` move LANE_COUNT consecutive
items, which here are histograms. `b` indexes bins. Arrays are float64 unless stated, and a padded size is rounded up
to a multiple of LANE_COUNT.
"""

import math
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ..._data.containers import is_sparse
from ..._data.encoding import EncodedFeatures
from ..._data.grids import BINS
from ..._data.schema import refuse_extreme
from ..._formatting import format_fixed
from ..._resampling.strata import RowPartition
from ..._runtime.parallel import split_range
from ..._simd.elementary import exp, log
from ..._simd.jit import inline_kernel, kernel
from ..._simd.lanes import LANE_COUNT, Lanes, reduce_any, splat, where
from ..._simd.memory import copy, load, pad_to_lanes, store
from .base import ColumnKind, IndexMapping, ParameterSummary, Shape, Tile, as_kernel_array

_MISSING_BIN = BINS

# The Gaussian's standard deviation, in bins, is _BANDWIDTH_FACTOR x (the column's observed count)^_BANDWIDTH_EXPONENT.
_BANDWIDTH_FACTOR = 13.0
_BANDWIDTH_EXPONENT = -0.3
_TRUNCATION_DEVIATIONS = 3.0
_MAX_RADIUS = int(_TRUNCATION_DEVIATIONS * _BANDWIDTH_FACTOR)  # in bins

# A product of _FACTORS_PER_LOG densities of at least _MIN_DENSITY cannot underflow.
_MIN_DENSITY = 1e-9
_FACTORS_PER_LOG = 32

_VALUES_PER_CHUNK = 2**16  # converted to float64 at one time
_MIN_CHUNK_ROWS = 256
_POINTS_PER_BIN = 4  # that represent a bin when its count is moved to other edges

# A tied value of `column` spans the bins from `first_bin` to `last_bin`, inclusive.
_TIE_DTYPE = np.dtype([("column", np.int64), ("first_bin", np.int64), ("last_bin", np.int64)], align=True)


class DensityBlock(NamedTuple):
    bins: np.ndarray  # uint8 (row_count, column_count)
    class_count: int


class DensityParameters(NamedTuple):
    # (BINS + 1, padded_histogram_count + LANE_COUNT). The extra vector lets a load start at any column's first class.
    densities: np.ndarray
    histogram_totals: np.ndarray  # (padded_histogram_count,): each histogram's observed count
    column_totals: np.ndarray  # (padded_histogram_count,): the observed count of its column, over all classes
    reflected_counts: np.ndarray  # workspace (BINS + 2 _MAX_RADIUS, LANE_COUNT): histograms mirrored at both ends
    weights: np.ndarray  # workspace (_MAX_RADIUS + 1, LANE_COUNT): the Gaussian at each distance in bins
    ties: np.ndarray  # _TIE_DTYPE (tie_count,)
    column_count: int
    class_count: int


class _Binning(NamedTuple):
    """Bin b of column j holds the values in (upper_edges[j, b - 1], upper_edges[j, b]], except for ties."""

    upper_edges: np.ndarray  # (column_count, BINS); the last is infinite
    middle_bins: np.ndarray  # uint8 (column_count, BINS): at the first of equal edges, the bin of a value equal to them
    ties: np.ndarray  # _TIE_DTYPE (tie_count,)


class DensityKind(ColumnKind):
    name = "kernel"
    storage_key = "bins"

    @cached_property
    def _binning(self) -> _Binning:
        upper_edges = np.full((self.column_count, BINS), np.inf)
        upper_edges[:, :-1] = [self.schema.grids[position] for position in self.positions.tolist()]
        # Each run of equal edges spans the bins from its own start to the start of the next run. For a column's last
        # run, which is its infinite edge, `last_bins` is 0.
        columns, first_bins = (upper_edges != np.roll(upper_edges, 1, axis=1)).nonzero()
        last_bins = np.append(first_bins[1:], 0)
        middle_bins = np.zeros(upper_edges.shape, np.uint8)
        middle_bins[columns, first_bins] = (first_bins + np.maximum(last_bins, first_bins)) // 2
        is_tie = last_bins > first_bins + 1
        ties = np.empty(np.count_nonzero(is_tie), _TIE_DTYPE)
        ties["column"] = columns[is_tie]
        ties["first_bin"] = first_bins[is_tie]
        ties["last_bin"] = last_bins[is_tie]
        return _Binning(upper_edges, middle_bins, ties)

    @property
    def statistics_shape(self) -> Shape:
        return BINS + 1, pad_to_lanes(self.column_count * self.class_count)

    @property
    def parameter_shapes(self) -> list[Shape]:
        padded_histogram_count = self.statistics_shape[1]
        return [
            (BINS + 1, padded_histogram_count + LANE_COUNT),
            (padded_histogram_count,),
            (padded_histogram_count,),
            (BINS + 2 * _MAX_RADIUS, LANE_COUNT),
            (_MAX_RADIUS + 1, LANE_COUNT),
        ]

    @property
    def parameters_per_class(self) -> int:
        return BINS * self.column_count

    def make_block(self, encoded: EncodedFeatures, rows: slice, allow_column_major: bool) -> DensityBlock:
        binning = self._binning
        bins = np.empty((rows.stop - rows.start, self.column_count), np.uint8)
        for chunk in split_range(len(bins), max(_MIN_CHUNK_ROWS, _VALUES_PER_CHUNK // self.column_count)):
            values = encoded.numbers(self.positions, slice(rows.start + chunk.start, rows.start + chunk.stop))
            values = as_kernel_array(values.toarray() if is_sparse(values) else values, np.float64)
            has_infinity = _find_bins(values, binning.upper_edges, binning.middle_bins, bins[chunk.start : chunk.stop])
            if has_infinity:
                j = np.isinf(values).any(0).argmax()
                refuse_extreme(self.schema.name(self.positions[j]), np.inf)
        return DensityBlock(bins, self.class_count)

    def make_parameters(self, arrays: list[np.ndarray]) -> DensityParameters:
        densities, histogram_totals, column_totals, reflected_counts, weights = arrays
        densities[_MISSING_BIN] = 1
        return DensityParameters(
            densities,
            histogram_totals,
            column_totals,
            reflected_counts,
            weights,
            self._binning.ties,
            self.column_count,
            self.class_count,
        )

    def strip_padding(self, statistics: np.ndarray) -> np.ndarray:
        """Return a view of shape (BINS + 1, column_count, class_count)."""
        histograms = statistics[:, : self.column_count * self.class_count]
        return histograms.reshape(len(statistics), self.column_count, self.class_count)

    def copy_statistics(self, source_kind: Self, source: np.ndarray, mapping: IndexMapping, out: np.ndarray) -> None:
        source = source_kind.strip_padding(source)
        out = self.strip_padding(out)
        out[_MISSING_BIN][:, mapping.target_classes] = mapping.source_class_sizes  # all missing, by default
        for j, source_j in zip(mapping.target_columns, mapping.source_columns, strict=True):
            out[_MISSING_BIN, j, mapping.target_classes] = source[_MISSING_BIN, source_j]
            rebinning = self._make_rebinning_matrix(j, source_kind._get_finite_edges(source_j))
            out[:BINS, j][:, mapping.target_classes] = rebinning @ source[:BINS, source_j]

    def _get_finite_edges(self, j: int) -> np.ndarray:
        return self._binning.upper_edges[j, :-1]

    def _make_rebinning_matrix(self, j: int, source_edges: np.ndarray) -> np.ndarray:
        """Return the fraction of each source bin that falls in each bin of column `j`, as [target bin, source bin].

        The values in a source bin are assumed to be uniformly distributed.
        """
        if np.array_equal(self._get_finite_edges(j), source_edges):
            return np.eye(BINS)
        points = as_kernel_array(_make_bin_points(source_edges)[:, None], np.float64)
        target_bins = np.empty((len(points), 1), np.uint8)
        _find_bins(points, self._binning.upper_edges[j : j + 1], self._binning.middle_bins[j : j + 1], target_bins)
        return (target_bins.reshape(BINS, _POINTS_PER_BIN) == np.arange(BINS)[:, None, None]).mean(2)

    def make_weighted_points(self, j: int, statistics: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return points, and their weights, that approximate the distribution of column `j` over all classes."""
        bin_counts = self.strip_padding(statistics)[:BINS, j].sum(1)
        return _make_bin_points(self._get_finite_edges(j)), bin_counts.repeat(_POINTS_PER_BIN)

    def count_in_outer_bins(self, statistics: np.ndarray) -> np.ndarray:
        """Return each column's weighted count in its first and last bins, which are unbounded."""
        return self.strip_padding(statistics)[[0, BINS - 1]].sum((0, 2))

    def count_observed(self, statistics: np.ndarray, total_weight: float) -> np.ndarray:
        return self.strip_padding(statistics)[:BINS].sum((0, 2))

    def summarize_column(self, j: int, statistics: np.ndarray, parameters: DensityParameters) -> list[ParameterSummary]:
        """Return the fraction of each class's values in each interval between the column's distinct quartiles."""
        counts = self.strip_padding(statistics)[:BINS, j]
        upper_edges = self._binning.upper_edges[j]
        quartiles = np.unique(upper_edges[BINS // 4 - 1 : -1 : BINS // 4])
        quartile_bins = self._binning.middle_bins[j, upper_edges.searchsorted(quartiles)].astype(np.intp)
        interval_counts = np.add.reduceat(counts, np.append(0, quartile_bins + 1))
        fractions = interval_counts / np.maximum(counts.sum(0), np.finfo(float).tiny)
        bounds = [format_fixed(quartile, np.abs(quartiles).max(), 5) for quartile in quartiles]
        names = [f"up to {bound}" for bound in bounds] + [f"over {bounds[-1]}"]
        return [ParameterSummary("share", name, values) for name, values in zip(names, fractions, strict=True)]

    def compute_contributions(
        self, block: DensityBlock, parameters: DensityParameters, predicted: np.ndarray, runner_up: np.ndarray
    ) -> np.ndarray:
        first_histograms = np.arange(self.column_count) * self.class_count
        predicted_densities = parameters.densities[block.bins, first_histograms + predicted[:, None]]
        runner_up_densities = parameters.densities[block.bins, first_histograms + runner_up[:, None]]
        return np.log(predicted_densities / runner_up_densities)


def _make_bin_points(edges: np.ndarray) -> np.ndarray:
    """Return _POINTS_PER_BIN evenly spaced points in each bin. Those of the outer bins lie just outside `edges`."""
    bounds = np.concatenate([np.nextafter(edges[:1], -np.inf), edges, np.nextafter(edges[-1:], np.inf)])
    fractional_bins = (np.arange(BINS * _POINTS_PER_BIN) + 0.5) / _POINTS_PER_BIN
    points = np.interp(fractional_bins, np.arange(BINS + 1), bounds)
    points[:_POINTS_PER_BIN] = bounds[0]
    points[-_POINTS_PER_BIN:] = bounds[-1]
    return points


# Binning and counting


@inline_kernel
def _select_half(upper_edges: np.ndarray, j: int, x: float, start: int, half_size: int) -> int:
    """Return the first bin of whichever half of the `2 * half_size` bins from `start` contains `x`."""
    return start + half_size * (upper_edges[j, start + half_size - 1] < x)


@kernel
def _find_bins(values: np.ndarray, upper_edges: np.ndarray, middle_bins: np.ndarray, out: np.ndarray) -> bool:
    """Set `out`, uint8 (row_count, column_count), to the bins of `values`. Return whether any value is infinite.

    `upper_edges` and `middle_bins` are those of `_Binning`. The binary search is branchless, and unrolled for 64 bins.
    """
    has_infinity = False
    for row in range(len(values)):
        for j in range(values.shape[1]):
            x = values[row, j]
            b = _select_half(upper_edges, j, x, 0, 32)
            b = _select_half(upper_edges, j, x, b, 16)
            b = _select_half(upper_edges, j, x, b, 8)
            b = _select_half(upper_edges, j, x, b, 4)
            b = _select_half(upper_edges, j, x, b, 2)
            b = _select_half(upper_edges, j, x, b, 1)
            tie_offset = (upper_edges[j, b] == x) * (np.int64(middle_bins[j, b]) - b)
            out[row, j] = b + tie_offset + _MISSING_BIN * (x != x)  # the search leaves NaN in bin 0
            has_infinity |= abs(x) == math.inf
    return has_infinity


@inline_kernel
def add_row(block: DensityBlock | None, row: int, weight: float, c: int, counts: np.ndarray) -> None:
    """Add `weight` to the bin of each value of `row`, in class c's histograms in `counts`."""
    if block is not None:
        for j in range(block.bins.shape[1]):
            counts[block.bins[row, j], j * block.class_count + c] += weight


@inline_kernel
def subtract_held_out(
    block: DensityBlock | None, held_out: RowPartition, full_counts: np.ndarray, out: np.ndarray
) -> None:
    """Set `out` to `full_counts` minus the counts of the `held_out` rows, which are grouped by class."""
    if block is not None:
        copy(full_counts, out)
        for c in range(block.class_count):
            for row in held_out.rows[held_out.starts[c] : held_out.starts[c + 1]]:
                add_row(block, row, -1.0, c, out)


# Computing parameters


@inline_kernel
def _compute_totals(counts: np.ndarray, parameters: DensityParameters) -> None:
    """Fill `parameters.histogram_totals` and `parameters.column_totals` from `counts`."""
    for histogram in range(0, counts.shape[1], LANE_COUNT):
        even_sum = odd_sum = splat(0.0)
        for b in range(0, BINS, 2):
            even_sum += load(counts, b, histogram)
            odd_sum += load(counts, b + 1, histogram)
        store(even_sum + odd_sum, parameters.histogram_totals, histogram)
    for first_histogram in range(0, parameters.column_count * parameters.class_count, parameters.class_count):
        column_total = 0.0
        for c in range(parameters.class_count):
            column_total += parameters.histogram_totals[first_histogram + c]
        for c in range(parameters.class_count):
            parameters.column_totals[first_histogram + c] = column_total


@inline_kernel
def _compute_weights(column_total: Lanes, out: np.ndarray) -> tuple[int, Lanes]:
    """Set `out[d]` to exp(-d^2 / (2 bandwidth^2)), or to 0 past the truncation, for distances d from 1 to a radius.

    Each lane has its own bandwidth. Return the largest radius of any lane, and each lane's sum of weights over both
    sides and the center, whose weight is 1.
    """
    bandwidth = _BANDWIDTH_FACTOR * exp(_BANDWIDTH_EXPONENT * log(where(column_total > 1.0, column_total, 1.0)))
    max_distance = where(column_total > 0.0, _TRUNCATION_DEVIATIONS * bandwidth, 0.0)
    # The ratios of consecutive weights form a geometric series, so one exponential gives them all.
    ratio = exp(-0.5 / (bandwidth * bandwidth))
    ratio_factor = ratio * ratio
    weight = splat(1.0)
    weight_sum = splat(1.0)
    radius = 0
    while radius < _MAX_RADIUS and reduce_any(max_distance >= radius + 1.0):
        radius += 1
        weight = where(max_distance >= radius, weight * ratio, 0.0)
        ratio *= ratio_factor
        weight_sum += 2.0 * weight
        store(weight, out, radius, 0)
    return radius, weight_sum


@inline_kernel
def _compute_densities(counts: np.ndarray, histogram: int, alpha: float, parameters: DensityParameters) -> None:
    """Fill `parameters.densities` by the module's formula, for the LANE_COUNT histograms from `histogram`."""
    reflected = parameters.reflected_counts
    radius, weight_sum = _compute_weights(load(parameters.column_totals, histogram), parameters.weights)
    for b in range(BINS):
        store(load(counts, b, histogram), reflected, radius + b, 0)
    for d in range(radius):
        store(load(counts, d, histogram), reflected, radius - 1 - d, 0)
        store(load(counts, BINS - 1 - d, histogram), reflected, radius + BINS + d, 0)

    denominator = load(parameters.histogram_totals, histogram) + alpha
    scale = where(denominator > 0.0, BINS / (weight_sum * denominator), 0.0)
    floor = where(denominator > 0.0, alpha / denominator, 1.0)
    floor = where(floor > _MIN_DENSITY, floor, _MIN_DENSITY)

    # Four bins are convolved at a time, so that their sums hide each other's latency.
    for b in range(radius, radius + BINS, 4):
        sum_0 = load(reflected, b, 0)
        sum_1 = load(reflected, b + 1, 0)
        sum_2 = load(reflected, b + 2, 0)
        sum_3 = load(reflected, b + 3, 0)
        for d in range(1, radius + 1):
            weight = load(parameters.weights, d, 0)
            sum_0 += weight * (load(reflected, b - d, 0) + load(reflected, b + d, 0))
            sum_1 += weight * (load(reflected, b + 1 - d, 0) + load(reflected, b + 1 + d, 0))
            sum_2 += weight * (load(reflected, b + 2 - d, 0) + load(reflected, b + 2 + d, 0))
            sum_3 += weight * (load(reflected, b + 3 - d, 0) + load(reflected, b + 3 + d, 0))
        store(sum_0 * scale + floor, parameters.densities, b - radius, histogram)
        store(sum_1 * scale + floor, parameters.densities, b - radius + 1, histogram)
        store(sum_2 * scale + floor, parameters.densities, b - radius + 2, histogram)
        store(sum_3 * scale + floor, parameters.densities, b - radius + 3, histogram)


@inline_kernel
def compute_parameters(counts: np.ndarray, alpha: float, parameters: DensityParameters | None) -> None:
    """Fill `parameters` from `counts` (BINS + 1, padded_histogram_count).

    The middle bin of each tie gets the mean density of the tie's bins, so a constant column favors no class.
    """
    if parameters is None:
        return
    _compute_totals(counts, parameters)
    for histogram in range(0, counts.shape[1], LANE_COUNT):
        _compute_densities(counts, histogram, alpha, parameters)
    for tie in parameters.ties:
        for histogram in range(tie.column * parameters.class_count, (tie.column + 1) * parameters.class_count):
            density_sum = 0.0
            for b in range(tie.first_bin, tie.last_bin + 1):
                density_sum += parameters.densities[b, histogram]
            middle_bin = (tie.first_bin + tie.last_bin) // 2
            parameters.densities[middle_bin, histogram] = density_sum / (tie.last_bin + 1 - tie.first_bin)


# Scoring


@inline_kernel
def add_scores(block: DensityBlock | None, rows: np.ndarray, parameters: DensityParameters, tile: Tile) -> None:
    """Add the sum over columns of the log density of `rows[i]` under class c to `tile.scores_by_row[i, c]`.

    Two rows are scored at a time, so that their products hide each other's latency.
    """
    if block is None:
        return
    scores = tile.scores_by_row
    for i in range(0, len(rows), 2):
        bins_0 = block.bins[rows[i]]
        bins_1 = block.bins[rows[min(i + 1, len(rows) - 1)]]
        for c in range(0, scores.shape[1], LANE_COUNT):
            for start in range(0, len(bins_0), _FACTORS_PER_LOG):
                product_0 = product_1 = splat(1.0)
                for j in range(start, min(start + _FACTORS_PER_LOG, len(bins_0))):
                    product_0 *= load(parameters.densities, bins_0[j], j * block.class_count + c)
                    product_1 *= load(parameters.densities, bins_1[j], j * block.class_count + c)
                store(load(scores, i, c) + log(product_0), scores, i, c)
                store(load(scores, i + 1, c) + log(product_1), scores, i + 1, c)
