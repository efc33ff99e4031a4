"""Fits and scores LANE_COUNT small splits of an all-Gaussian table at once, one in each SIMD lane.

A single small split leaves most lanes idle, and waits for the latency of its own divisions and logarithms. Here the
splits are interleaved instead. For the split in lane s:

- its column j is column `j * LANE_COUNT + s` of one combined model, which the usual Gaussian kernels smooth;
- its i-th row to score is at offset `i * LANE_COUNT + s`. The test rows come first, and then the probe rows, which are
  training rows that it also predicts.

A lane is abandoned if its split does not fit, if its subtraction loses precision, or if a row has likelihood 0 under
every class. The caller then handles that split in the ordinary way.

`load(array, *index)` and `store(vector, array, *index)` move LANE_COUNT consecutive items, so one for each split.
`x == x` is the mask of non-NaN lanes. `c` indexes classes and `j` columns. Arrays are float64 unless stated.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from ..._metrics.design import Design
from ..._resampling.probes import Probes, write_probe_rows
from ..._simd.elementary import log
from ..._simd.jit import inline_kernel
from ..._simd.lanes import LANE_COUNT, reduce_any, splat, splat_wide, where
from ..._simd.memory import allocate_aligned, load, load_like, load_repeated, pad_to_lanes, store, transpose
from ..kernels import select_classes
from ..kinds import gaussian
from ..kinds.base import TILE_COLUMNS, TILE_ROWS, Tile
from ..kinds.gaussian import (
    CENTER,
    COEFFICIENT_COUNT,
    COUNT,
    MOMENT_COUNT,
    OFFSET,
    ORIGIN,
    POOLED_STATISTIC_COUNT,
    SQUARES,
    TOTAL_VARIANCE,
    GaussianParameters,
)
from ..spec import FullFit, ModelSpec

_SUPPORTED_SCHEMES = "kfold", "subsampling", "loo"
_MAX_PROBE_ROWS = 2 * TILE_ROWS  # per split


class SplitLanes(NamedTuple):
    """Workspace for `predict_in_lanes`. The arrays of shape (capacity,) are indexed by offset."""

    rows: np.ndarray  # uint32 (capacity,); past the end of a lane's rows, stale but valid row indices remain
    test_labels: np.ndarray  # (capacity,): the class index of a test row, and NaN at other offsets
    predicted: np.ndarray  # (capacity,): class indices
    values: np.ndarray  # (capacity / TILE_ROWS, padded_column_count, TILE_ROWS): the values of `rows`, in tiles
    moments: np.ndarray  # (class_count, 4, column_count x LANE_COUNT): of the combined model
    parameters: GaussianParameters  # of the combined model
    coefficients: np.ndarray  # a view of `parameters.coefficients` as (class_count, 3, column_count, LANE_COUNT)
    centers: np.ndarray  # a view of `parameters.pooled[CENTER]` as (column_count, LANE_COUNT)
    bias: np.ndarray  # (class_count, LANE_COUNT)
    row_counts: np.ndarray  # (LANE_COUNT,): each lane's number of rows, or 0 if it is abandoned
    probe_rows: np.ndarray  # uint32 (row_count + 1,): those of one split

    @classmethod
    def allocate_if_faster(cls, design: Design, spec: ModelSpec, row_count: int) -> Self | None:
        class_count = spec.class_count
        column_count = spec.kinds.gaussian.column_count
        test_size = math.ceil(design.estimate_test_rows(row_count))
        is_small = column_count <= TILE_COLUMNS and test_size <= TILE_ROWS
        if not (is_small and spec.is_all_gaussian and design.scheme in _SUPPORTED_SCHEMES):
            return None

        probes = Probes.from_design(design, row_count)
        probe_count = min(row_count // probes.stride + 1, _MAX_PROBE_ROWS) if probes.split_count else 0
        tile_count = (test_size + probe_count) * LANE_COUNT // TILE_ROWS + 1
        capacity = tile_count * TILE_ROWS
        combined_column_count = column_count * LANE_COUNT
        test_labels, predicted, values, moments, coefficients, pooled, bias, row_counts = allocate_aligned(
            (capacity,),
            (capacity,),
            (tile_count, pad_to_lanes(column_count), TILE_ROWS),
            (class_count, MOMENT_COUNT, combined_column_count),
            (class_count, COEFFICIENT_COUNT, combined_column_count),
            (POOLED_STATISTIC_COUNT, combined_column_count),
            (class_count, LANE_COUNT),
            (LANE_COUNT,),
        )
        return cls(
            rows=np.zeros(capacity, np.uint32),
            test_labels=test_labels,
            predicted=predicted,
            values=values,
            moments=moments,
            parameters=GaussianParameters(coefficients, pooled),
            coefficients=coefficients.reshape(class_count, COEFFICIENT_COUNT, column_count, LANE_COUNT),
            centers=pooled[CENTER].reshape(column_count, LANE_COUNT),
            bias=bias,
            row_counts=row_counts,
            probe_rows=np.empty(row_count + 1, np.uint32),
        )


@inline_kernel
def _assign_lanes(
    labels: np.ndarray,
    batch_rows: np.ndarray,
    splits: np.ndarray,
    probes: Probes,
    row_mask: np.ndarray,
    lanes: SplitLanes,
) -> int:
    """Fill `lanes.rows`, `lanes.test_labels` and `lanes.row_counts`, and return the offset at which all lanes end.

    A split gets its lane only if it trains on all the rows that it does not test, and its rows fit in the capacity.
    """
    capacity = len(lanes.rows)
    max_row_count = 0
    for lane, split in enumerate(splits):
        lanes.row_counts[lane] = 0
        test_rows = batch_rows[split.test_start : split.test_stop]
        test_size = len(test_rows)
        if split.train_start != split.train_stop or not 0 < test_size * LANE_COUNT <= capacity:
            continue
        row_count = test_size + write_probe_rows(probes, test_rows, True, split.split_index, row_mask, lanes.probe_rows)
        if row_count * LANE_COUNT > capacity:
            continue
        # Initialize every lane's labels at the offsets that no earlier lane has reached.
        for offset in range(max_row_count * LANE_COUNT, row_count * LANE_COUNT, LANE_COUNT):
            store(splat(math.nan), lanes.test_labels, offset)
        lanes.row_counts[lane] = row_count
        max_row_count = max(max_row_count, row_count)
        for i, row in enumerate(test_rows):
            lanes.rows[i * LANE_COUNT + lane] = row
            lanes.test_labels[i * LANE_COUNT + lane] = labels[row]
        for i in range(test_size, row_count):
            lanes.rows[i * LANE_COUNT + lane] = lanes.probe_rows[i - test_size]
    return max_row_count * LANE_COUNT


@inline_kernel
def _load_values(values: np.ndarray, stop: int, lanes: SplitLanes) -> None:
    """Copy `values[lanes.rows[offset]]` to `lanes.values`, for every offset of the tiles that start before `stop`."""
    for offset in range(0, stop + -stop % TILE_ROWS, LANE_COUNT):
        tile_values = lanes.values[offset // TILE_ROWS]
        for j in range(0, len(tile_values), LANE_COUNT):
            transpose(values, lanes.rows, offset, j, splat(0.0), tile_values, j, offset % TILE_ROWS)


@inline_kernel
def _subtract_test_rows(full: FullFit, c: int, stop: int, lanes: SplitLanes) -> None:
    """Set `lanes.moments[c]` to the full moments minus each lane's test rows, which are at offsets below `stop`.

    Also set `lanes.bias[c]` to the unnormalized log prior, and abandon any lane whose subtraction loses precision.
    """
    class_size = splat(full.statistics.class_sizes[c])
    class_start = stop  # the range of the offsets at which some lane tests class c
    class_stop = 0
    for offset in range(0, stop, LANE_COUNT):
        is_in_class = load(lanes.test_labels, offset) == c
        class_size = where(is_in_class, class_size - 1.0, class_size)
        if reduce_any(is_in_class):
            class_start = min(class_start, offset)
            class_stop = offset + LANE_COUNT
    prior = class_size
    if len(full.smoothing.priors):
        prior = where(class_size > 0.0, full.smoothing.priors[c], 0.0)
    store(log(prior), lanes.bias, c, 0)

    full_moments = full.statistics.per_kind.gaussian[c]
    moments = lanes.moments[c]
    row_counts = load(lanes.row_counts, 0)
    for j in range(len(lanes.centers)):
        # Convert the full moments to sums of z = x - origin and of z^2, from which the test rows are subtracted.
        count = splat(full_moments[COUNT, j])
        origin = splat(full_moments[ORIGIN, j])
        mean_z = splat(full_moments[OFFSET, j])
        z_sum = count * mean_z
        squares = full_moments[SQUARES, j] + count * mean_z * mean_z
        for offset in range(class_start, class_stop, LANE_COUNT):
            x = load(lanes.values, offset // TILE_ROWS, j, offset % TILE_ROWS)
            is_held_out = (load(lanes.test_labels, offset) == c) & (x == x)
            z = where(is_held_out, x - origin, 0.0)
            count = where(is_held_out, count - 1.0, count)
            z_sum -= z
            squares -= z * z
        store(origin, moments, ORIGIN, j * LANE_COUNT)
        gaussian.store_remaining_moments(count, z_sum, squares, moments, j * LANE_COUNT)
        is_inaccurate = gaussian.has_cancellation(splat(full_moments[SQUARES, j]), moments, j * LANE_COUNT)
        row_counts = where(is_inaccurate, 0.0, row_counts)
    store(row_counts, lanes.row_counts, 0)


@inline_kernel
def _compute_parameters(full: FullFit, lanes: SplitLanes) -> None:
    """Fill `lanes.parameters` from `lanes.moments`, and add each lane's log normalizers to `lanes.bias`."""
    gaussian.compute_pooled_statistics(lanes.moments, lanes.parameters.pooled)
    max_variance = splat(0.0)
    for j in range(0, lanes.moments.shape[2], LANE_COUNT):
        variance = load(lanes.parameters.pooled, TOTAL_VARIANCE, j)
        max_variance = where(variance > max_variance, variance, max_variance)
    for c in range(len(lanes.bias)):
        log_normalizers = gaussian.compute_class_coefficients(
            lanes.moments, c, max_variance, full.smoothing, lanes.parameters
        )
        store(load(lanes.bias, c, 0) + log_normalizers, lanes.bias, c, 0)


@inline_kernel
def _predict_tile(full: FullFit, offset: int, tile: Tile, lanes: SplitLanes) -> None:
    """Fill `lanes.predicted[offset : offset + TILE_ROWS]`. That tile of `lanes.values` is centered in place."""
    values = lanes.values[offset // TILE_ROWS]
    column_count = len(lanes.centers)
    zero = splat_wide(0.0)
    value_sum = zero
    for j in range(column_count):
        centered = load_like(zero, values, j, 0) - load_repeated(zero, lanes.centers, j)
        store(centered, values, j, 0)
        value_sum += centered
    has_missing = reduce_any(~(value_sum == value_sum))
    for c in range(len(lanes.bias)):
        distance = gaussian.compute_distances(zero, values, 0, column_count, has_missing, lanes.coefficients[c])
        store(load_repeated(zero, lanes.bias, c) - distance, tile.scores_by_class, c, 0)
    has_impossible_row = select_classes(zero, full.parameters, tile)
    if has_impossible_row:  # it got the full model's priors, not its split's, so abandon all lanes
        store(splat(0.0), lanes.row_counts, 0)
    store(load_like(zero, tile.predicted, 0), lanes.predicted, offset)


@inline_kernel
def predict_in_lanes(
    full: FullFit,
    batch_rows: np.ndarray,
    splits: np.ndarray,
    probes: Probes,
    row_mask: np.ndarray,
    tile: Tile,
    lanes: SplitLanes | None,
) -> None:
    """Predict the test and probe rows of up to LANE_COUNT `splits`, which are records with offsets into `batch_rows`.

    The results are `lanes.rows` and `lanes.predicted`, and are valid for the lanes whose `get_lane_row_count` is
    positive. `row_mask` (row_count,) is boolean workspace, which must be all False and is left so.
    """
    if lanes is None:
        return
    stop = _assign_lanes(full.labels, batch_rows, splits, probes, row_mask, lanes)
    if not stop:
        return
    _load_values(full.blocks.gaussian.values, stop, lanes)
    for c in range(len(lanes.bias)):
        _subtract_test_rows(full, c, stop, lanes)
    _compute_parameters(full, lanes)
    for offset in range(0, stop, TILE_ROWS):
        _predict_tile(full, offset, tile, lanes)


@inline_kernel
def get_lane_row_count(lanes: SplitLanes | None, lane: int) -> int:
    """Return the number of rows that `predict_in_lanes` predicted in `lane`, or 0 if it did not handle that split."""
    return 0 if lanes is None else int(lanes.row_counts[lane])
