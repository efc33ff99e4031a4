"""The kernels of the fused loop, which draw splits, fit them, and count their errors.

A split's model rarely predicts a row differently from the full model, which is fitted to all rows. So the kernels count
only the differences from the full model's predictions, and do not score a row whose margin exceeds the norm of the
split's change in parameters, since its prediction cannot differ. `compute_totals` finally adds the full model's
predictions back.

Outer splits give the estimate. Inner splits serve only an interval, so they count only in their own `SplitCounts`.
Probe rows are training rows that a split also predicts, to measure the model's instability.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from ..._metrics.design import PROBED_SPLITS, Design
from ..._resampling.batch import SplitBatch
from ..._resampling.drawing import DrawConfig, ShuffleBuffers, draw_rounds
from ..._resampling.strata import Strata
from ..._simd.jit import inline_kernel, kernel
from ..._simd.lanes import LANE_COUNT
from ..._simd.memory import clear
from ..kernels import release_split, score_tile
from ..kinds.base import TILE_ROWS
from ..spec import FullFit
from .screening import FullFitPredictions, compute_change_norm
from .split_lanes import SplitLanes, get_lane_row_count, predict_in_lanes
from .workspace import SplitWorkspace, fit_next_split

# The consecutive parts of the rows that a split scores. Only nested cross-validation has a second fold.
_FIRST_FOLD, _SECOND_FOLD, _PROBES = range(3)

# The output of `compute_totals`. A row's losses are those of the outer splits that tested it.
TOTALS_DTYPE = np.dtype(
    [
        ("tested_row_count", np.float64),  # rows tested at least once
        ("retested_row_count", np.float64),  # rows tested at least twice
        ("mean_loss_sum", np.float64),  # the sum over rows of the row's mean loss
        ("squared_mean_loss_sum", np.float64),
        ("loss_variance_sum", np.float64),  # the sum over rows of the unbiased variance of the row's losses
        ("train_size_sum", np.float64),  # over the outer splits
        ("training_error", np.float64),  # of the full model
        ("no_information_rate", np.float64),  # the full model's expected error rate on permuted labels
    ],
    align=True,
)


class SplitCounts(NamedTuple):
    """int64 counts for each split. Threads share them, since each split has one writer."""

    # (split_count,)
    test_sizes: np.ndarray
    error_counts: np.ndarray
    # (probed_split_count,), on the probe rows
    probe_sizes: np.ndarray
    probe_error_differences: np.ndarray  # the full model's errors minus the split's
    probe_discordant_counts: np.ndarray  # rows on which exactly one of the two models is wrong

    @classmethod
    def allocate(cls, design: Design, leading_shape: tuple[int, ...] = ()) -> Self:
        """Allocate zeros. `leading_shape` adds an axis of trials."""
        test_shape = (*leading_shape, design.split_count)
        probe_shape = (*leading_shape, min(design.outer_split_count, PROBED_SPLITS))
        return cls(
            test_sizes=np.zeros(test_shape, np.int64),
            error_counts=np.zeros(test_shape, np.int64),
            probe_sizes=np.zeros(probe_shape, np.int64),
            probe_error_differences=np.zeros(probe_shape, np.int64),
            probe_discordant_counts=np.zeros(probe_shape, np.int64),
        )


class RowCounts(NamedTuple):
    """Counts over the test rows of the outer splits. Each thread has its own.

    A "change" is a count under the splits' models, minus the count if the full model had predicted the same rows.
    """

    outer_split_count: int  # a split with this index or a larger one is an inner split
    test_counts: np.ndarray  # uint32 (row_count,): how many splits tested each row
    error_changes: np.ndarray  # int32 (row_count,)
    confusion: np.ndarray  # int64 (class_count, class_count): changes, until `compute_totals` completes it
    train_size_sum: np.ndarray  # int64 (1,)
    scored_row_count: np.ndarray  # int64 (1,): the test rows that screening did not skip

    @classmethod
    def allocate(cls, design: Design, row_count: int, class_count: int) -> Self:
        return cls(
            outer_split_count=design.outer_split_count,
            test_counts=np.zeros(row_count, np.uint32),
            error_changes=np.zeros(row_count, np.int32),
            confusion=np.zeros((class_count, class_count), np.int64),
            train_size_sum=np.zeros(1, np.int64),
            scored_row_count=np.zeros(1, np.int64),
        )

    def add_counts(self, other: "RowCounts") -> None:
        """Add another thread's counts, in place."""
        np.add(self.test_counts, other.test_counts, out=self.test_counts)
        np.add(self.error_changes, other.error_changes, out=self.error_changes)
        np.add(self.confusion, other.confusion, out=self.confusion)
        self.train_size_sum[0] += other.train_size_sum[0]
        self.scored_row_count[0] += other.scored_row_count[0]


class _ErrorComparison(NamedTuple):
    """Compares a split's model with the full model, on some rows."""

    full_error_count: int
    error_change: int  # the split's errors minus the full model's
    discordant_count: int  # rows on which exactly one of the two models is wrong


@inline_kernel
def clear_row_counts(counts: RowCounts) -> None:
    """Zero `counts` for another trial. Trials do not read the confusion matrix, so it is not cleared."""
    clear(counts.test_counts)
    clear(counts.error_changes)
    counts.train_size_sum[0] = 0
    counts.scored_row_count[0] = 0


@inline_kernel
def _record_prediction(
    full: FullFit, full_predictions: FullFitPredictions, row: int, prediction: float, is_outer: bool, counts: RowCounts
) -> int:
    """Return 1 if only a split's `prediction` for `row` is wrong, -1 if only the full model's is, and otherwise 0.

    If `is_outer`, also update `counts.error_changes` and `counts.confusion`.
    """
    predicted = np.uint32(np.int32(prediction))
    if predicted == full_predictions.predicted[row]:
        return 0
    label = full.labels[row]
    change = np.int64(predicted != label) - np.int64(full_predictions.is_error[row])
    counts.error_changes[row] += change * is_outer
    counts.confusion[label, predicted] += is_outer
    counts.confusion[label, full_predictions.predicted[row]] -= is_outer
    return int(change)


@inline_kernel
def _compare_by_scoring(
    full: FullFit,
    full_predictions: FullFitPredictions,
    rows: np.ndarray,
    change_norm: float,
    is_outer: bool,
    workspace: SplitWorkspace,
    counts: RowCounts,
) -> _ErrorComparison:
    """Compare the model in `workspace.fit` with the full model on `rows`, and update `counts` if `is_outer`.

    Only the rows whose margin does not exceed `change_norm` are scored. If that is infinite or NaN, all are.
    """
    min_margin = np.float32(change_norm)
    full_error_count = 0
    unscreened_count = 0
    for row in rows:
        workspace.unscreened_rows[unscreened_count] = row  # written without a branch, and kept only if unscreened
        unscreened_count += not full_predictions.margins[row] > min_margin
        full_error_count += full_predictions.is_error[row]
        counts.test_counts[row] += is_outer
    counts.scored_row_count[0] += unscreened_count * is_outer

    unscreened_rows = workspace.unscreened_rows[:unscreened_count]
    error_change = 0
    discordant_count = 0
    for start in range(0, unscreened_count, TILE_ROWS):
        score_tile(full.blocks, unscreened_rows, start, workspace.fit.parameters, workspace.tile)
        for i in range(min(TILE_ROWS, unscreened_count - start)):
            row = unscreened_rows[start + i]
            change = _record_prediction(full, full_predictions, row, workspace.tile.predicted[i], is_outer, counts)
            error_change += change
            discordant_count += change * change
    return _ErrorComparison(full_error_count, error_change, discordant_count)


@inline_kernel
def _compare_lane_predictions(
    full: FullFit,
    full_predictions: FullFitPredictions,
    offsets: range,
    is_outer: bool,
    lanes: SplitLanes | None,
    counts: RowCounts,
) -> _ErrorComparison:
    """Do `_compare_by_scoring` for `lanes.rows` at `offsets`, whose predictions are already in `lanes.predicted`."""
    full_error_count = 0
    error_change = 0
    discordant_count = 0
    if lanes is not None:
        for offset in offsets:
            row = lanes.rows[offset]
            full_error_count += full_predictions.is_error[row]
            counts.test_counts[row] += is_outer
            change = _record_prediction(full, full_predictions, row, lanes.predicted[offset], is_outer, counts)
            error_change += change
            discordant_count += change * change
        counts.scored_row_count[0] += len(offsets) * is_outer
    return _ErrorComparison(full_error_count, error_change, discordant_count)


@kernel
def count_split_errors(
    full: FullFit,
    full_predictions: FullFitPredictions,
    batch: SplitBatch,
    workspace: SplitWorkspace,
    split_counts: SplitCounts,
    row_counts: RowCounts,
) -> None:
    """Fit and test each split of `batch`. Set its items of `split_counts`, and add to `row_counts`."""
    splits = batch.splits
    lanes = workspace.lanes
    for index, split in enumerate(splits):
        lane = index % LANE_COUNT
        if lane == 0:
            lane_splits = splits[index : index + LANE_COUNT]
            predict_in_lanes(full, batch.rows, lane_splits, workspace.probes, workspace.row_mask, workspace.tile, lanes)

        # Fit the split separately, unless its rows were predicted in a lane.
        scored_count = get_lane_row_count(lanes, lane)
        is_in_lane = scored_count > 0
        scored_rows = batch.rows[:0]
        change_norm = math.inf
        if not is_in_lane:
            scored_rows, is_complete = fit_next_split(full, batch.rows, splits[index:], workspace)
            scored_count = len(scored_rows)
            if workspace.is_screened and is_complete:
                change_norm = compute_change_norm(
                    full.statistics, full.parameters, workspace.fit.parameters, workspace.categorical_changes
                )

        is_outer_split = split.split_index < row_counts.outer_split_count
        first_fold_size = split.second_start - split.test_start
        test_size = split.test_stop - split.test_start
        train_size = split.train_stop - split.train_start or len(full.labels) - test_size
        row_counts.train_size_sum[0] += is_outer_split * train_size

        # A loop has one call site, so the scoring code is inlined and compiled only once.
        part_ranges = (0, first_fold_size), (first_fold_size, test_size), (test_size, scored_count)
        for part, (start, stop) in enumerate(part_ranges):
            if start >= stop:
                continue
            is_outer = is_outer_split and part != _PROBES
            if is_in_lane:
                offsets = range(start * LANE_COUNT + lane, stop * LANE_COUNT, LANE_COUNT)
                errors = _compare_lane_predictions(full, full_predictions, offsets, is_outer, lanes, row_counts)
            else:
                rows = scored_rows[start:stop]
                errors = _compare_by_scoring(full, full_predictions, rows, change_norm, is_outer, workspace, row_counts)
            if part == _PROBES:
                split_counts.probe_sizes[split.split_index] = stop - start
                split_counts.probe_error_differences[split.split_index] = -errors.error_change
                split_counts.probe_discordant_counts[split.split_index] = errors.discordant_count
            else:
                split_index = split.split_index if part == _FIRST_FOLD else split.second_split_index
                split_counts.test_sizes[split_index] = stop - start
                split_counts.error_counts[split_index] = errors.full_error_count + errors.error_change
        release_split(workspace.fit)


@kernel
def count_round_errors(
    full: FullFit,
    full_predictions: FullFitPredictions,
    config: DrawConfig,
    strata: Strata,
    key: np.uint64,
    start: int,
    stop: int,
    batch_buffer: SplitBatch,
    shuffle_buffers: ShuffleBuffers,
    workspace: SplitWorkspace,
    split_counts: SplitCounts,
    row_counts: RowCounts,
) -> None:
    """Draw the splits of rounds `start:stop` from the random `key`, and do `count_split_errors` on them.

    The two buffers come from `allocate_rounds`, and their size determines how many rounds are drawn at once.
    """
    rounds_per_batch = len(batch_buffer.splits) // config.splits_per_round
    for batch_start in range(start, stop, rounds_per_batch):
        batch_stop = min(batch_start + rounds_per_batch, stop)
        split_count = draw_rounds(config, strata, key, batch_start, batch_stop, shuffle_buffers, batch_buffer)
        batch = SplitBatch(batch_buffer.rows, batch_buffer.splits[:split_count])
        count_split_errors(full, full_predictions, batch, workspace, split_counts, row_counts)


@kernel
def compute_totals(
    labels: np.ndarray,
    class_sizes: np.ndarray,
    full_predictions: FullFitPredictions,
    counts: RowCounts,
    row_errors: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add the full model's predictions to the changes in `counts`, and set `out`, of TOTALS_DTYPE (1,), to the totals.

    Also complete `counts.confusion` in place, and set `row_errors`, float64 (row_count,), to each row's error count.
    """
    row_count = len(row_errors)
    full_error_count = 0
    tested_row_count = retested_row_count = 0.0
    mean_loss_sum = squared_mean_loss_sum = loss_variance_sum = 0.0
    matching_pair_count = 0.0  # pairs of rows in which one's prediction is the other's label
    for row in range(row_count):
        test_count = counts.test_counts[row]
        error_count = counts.error_changes[row] + np.int64(test_count * full_predictions.is_error[row])
        row_errors[row] = error_count
        mean_loss = error_count / max(test_count, 1.0)
        tested_row_count += test_count > 0
        retested_row_count += test_count > 1
        mean_loss_sum += mean_loss
        squared_mean_loss_sum += mean_loss * mean_loss
        loss_variance_sum += max(error_count - error_count * mean_loss, 0.0) / max(test_count - 1.0, 1.0)
        counts.confusion[labels[row], full_predictions.predicted[row]] += test_count
        matching_pair_count += class_sizes[full_predictions.predicted[row]]
        full_error_count += full_predictions.is_error[row]
    totals = out[0]
    totals.tested_row_count = tested_row_count
    totals.retested_row_count = retested_row_count
    totals.mean_loss_sum = mean_loss_sum
    totals.squared_mean_loss_sum = squared_mean_loss_sum
    totals.loss_variance_sum = loss_variance_sum
    totals.train_size_sum = counts.train_size_sum[0]
    totals.training_error = full_error_count / row_count
    totals.no_information_rate = 1 - matching_pair_count / row_count**2
