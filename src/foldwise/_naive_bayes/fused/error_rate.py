"""Runs the fused loop on threads, and converts its counts to the loss statistics of the error rate.

Times in this module are rough estimates. They determine the sizes of chunks, and never change a result.
"""

import threading
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._learners.base import ResamplingResult
from ..._learners.task import LearningTask
from ..._metrics.clustering import compute_clustering
from ..._metrics.design import Design
from ..._metrics.loss_statistics import LossStatistics, RowSums
from ..._metrics.pointwise import ERROR_RATE
from ..._metrics.sums import LossSums, PerTrial
from ..._resampling.batch import SplitBatch
from ..._resampling.drawing import ShuffleBuffers, allocate_rounds
from ..._resampling.splits import RandomSplits, Splits
from ..._resampling.strata import Strata
from ..._runtime.parallel import map_on_threads, split_range
from ..._runtime.progress import Progress
from ..._simd.jit import is_compiled
from ..kinds.base import TILE_ROWS, Tile
from ..spec import FullFit, ModelSpec
from .counting import TOTALS_DTYPE, RowCounts, SplitCounts, compute_totals, count_round_errors, count_split_errors
from .screening import (
    SENSITIVITY_DTYPE,
    FullFitPredictions,
    ScreeningBuffers,
    predict_full_fit,
    predict_full_fit_leave_one_out,
)
from .workspace import SplitWorkspace

_TARGET_CHUNK_COUNT = 16
_MIN_CHUNK_NANOSECONDS = 1_500_000  # a shorter chunk is not worth a thread
_MAX_CHUNK_NANOSECONDS = 30_000_000  # Ctrl-C waits for the running chunks
_MARGIN_COST_IN_PASSES = 2  # computing the margins costs about as much as scoring every row twice
_MIN_TESTS_PER_ROW_FOR_SCREENING = 4
_MIN_SPLITS_FOR_LANES = 500  # fewer would not repay the compilation of `split_lanes`


def estimate_row_nanoseconds(spec: ModelSpec, values_per_row: int) -> int:
    """Estimate the time to subtract and score one row."""
    return 5 + values_per_row * (4 + spec.class_count) // 16


def estimate_design_nanoseconds(design: Design, spec: ModelSpec, row_count: int, values_per_row: int) -> float:
    """Estimate the time to run all the splits of `design`."""
    nanoseconds_per_row = design.tests_per_row * estimate_row_nanoseconds(spec, values_per_row)
    nanoseconds_per_split = 100 + spec.class_count * (20 + spec.kinds.gaussian.column_count)
    return nanoseconds_per_row * row_count + design.split_count * nanoseconds_per_split


def should_screen(design: Design, spec: ModelSpec, row_count: int) -> bool:
    """Return whether screening is supported, and likely to save more time than it costs."""
    return (
        spec.is_dense
        and not design.is_bootstrap  # a bootstrap sample's model differs too much from the full model
        and design.tests_per_row >= _MIN_TESTS_PER_ROW_FOR_SCREENING
        and design.estimate_test_rows(row_count) > TILE_ROWS  # scoring one tile is faster than bounding the change
    )


def _split_into_chunks(item_count: int, total_nanoseconds: float) -> Iterator[range]:
    """Split `range(item_count)` into chunks that balance well between threads."""
    chunk_nanoseconds = total_nanoseconds / _TARGET_CHUNK_COUNT
    chunk_nanoseconds = min(max(chunk_nanoseconds, _MIN_CHUNK_NANOSECONDS), _MAX_CHUNK_NANOSECONDS)
    return split_range(item_count, max(1, int(item_count * chunk_nanoseconds / total_nanoseconds)))


class _ThreadState(NamedTuple):
    workspace: SplitWorkspace
    row_counts: RowCounts
    draw_buffers: tuple[SplitBatch, ShuffleBuffers] | None  # None if Python lists the splits


class _RoundRunner:
    """Counts the errors of rounds of `splits`, on any thread.

    With `strata`, the kernel draws the splits from those rows itself. Otherwise Python lists them.
    """

    def __init__(
        self,
        full: FullFit,
        full_predictions: FullFitPredictions,
        spec: ModelSpec,
        splits: Splits,
        strata: Strata | None,
    ) -> None:
        self._full = full
        self._full_predictions = full_predictions
        self._spec = spec
        self._splits = splits
        self._strata = strata
        self._states_by_thread: dict[int, _ThreadState] = {}
        self.split_counts = SplitCounts.allocate(splits.design)

    def _allocate_state(self) -> _ThreadState:
        splits = self._splits
        design = splits.design
        workspace = SplitWorkspace.allocate(
            self._spec,
            self._full.blocks,
            design,
            splits.row_count,
            is_screened=should_screen(design, self._spec, splits.row_count),
            allow_lanes=design.split_count >= _MIN_SPLITS_FOR_LANES,
        )
        row_counts = RowCounts.allocate(design, splits.row_count, self._spec.class_count)
        draw_buffers = None
        if self._strata is not None:
            assert isinstance(splits, RandomSplits)
            draw_buffers = allocate_rounds(splits.draw_config, self._strata, workspace.rounds_per_batch)
        return _ThreadState(workspace, row_counts, draw_buffers)

    def run_rounds(self, rounds: range) -> int:
        """Count the errors of `rounds`, and return their number."""
        thread_id = threading.get_ident()
        if thread_id not in self._states_by_thread:
            self._states_by_thread[thread_id] = self._allocate_state()
        workspace, row_counts, draw_buffers = self._states_by_thread[thread_id]
        splits = self._splits
        if draw_buffers is not None:
            assert isinstance(splits, RandomSplits)
            batch_buffer, shuffle_buffers = draw_buffers
            self._spec.call_kernel(
                count_round_errors,
                self._full,
                self._full_predictions,
                splits.draw_config,
                self._strata,
                splits.key,
                rounds.start,
                rounds.stop,
                batch_buffer,
                shuffle_buffers,
                workspace,
                self.split_counts,
                row_counts,
                variant=workspace.variant,
            )
        elif rounds:
            self._spec.call_kernel(
                count_split_errors,
                self._full,
                self._full_predictions,
                splits.list_rounds(rounds),
                workspace,
                self.split_counts,
                row_counts,
                variant=workspace.variant,
            )
        return len(rounds)

    def merge_row_counts(self) -> RowCounts:
        """Return the sum of all threads' counts. Call it only once, since it adds them to the first thread's."""
        total, *others = (state.row_counts for state in self._states_by_thread.values())
        for other in others:
            total.add_counts(other)
        return total


def resample_error_rate(
    full: FullFit, spec: ModelSpec, values_per_row: int, task: LearningTask, splits: Splits, progress: bool | None
) -> ResamplingResult:
    """Return the error statistics and the confusion matrix of `splits`, exactly as a fit for each split would."""
    design = splits.design
    row_count = splits.row_count
    round_count = splits.round_count
    strata = splits.strata if isinstance(splits, RandomSplits) and splits.rows_by_group is None else None
    omits_single_rows = strata is not None and design.is_leave_one_out
    full_predictions = _predict_training_rows(full, spec, design, omits_single_rows, values_per_row, task.n_jobs)
    if omits_single_rows:
        assert strata is not None
        assert isinstance(splits, RandomSplits)
        # Run only the splits of unscreened rows. In class order, consecutive splits have the same class sizes, and so
        # can reuse the parameters that depend on those.
        sorted_rows = full.rows_by_class.rows
        is_screened_out = (full_predictions.margins > 0).take(sorted_rows)
        strata = strata._replace(rows=sorted_rows.compress(~is_screened_out))
        round_count = -(-len(strata.rows) // splits.draw_config.splits_per_round)

    runner = _RoundRunner(full, full_predictions, spec, splits, strata)
    if omits_single_rows:  # a split that is not run has the full model's result
        runner.split_counts.error_counts[:] = full_predictions.is_error
        runner.split_counts.test_sizes[:] = 1
    if not round_count or not is_compiled(count_round_errors):
        runner.run_rounds(range(0))  # allocates the counts, and compiles on this thread, where Ctrl-C can interrupt it
    design_nanoseconds = estimate_design_nanoseconds(design, spec, row_count, values_per_row)
    chunks = _split_into_chunks(round_count, design_nanoseconds * max(round_count, 1) / splits.round_count)
    with Progress("Evaluating", round_count, progress) as bar:
        for finished_count in map_on_threads(runner.run_rounds, chunks, task.n_jobs):
            bar.advance(finished_count)

    row_counts = runner.merge_row_counts()
    if omits_single_rows:  # include the splits that were not run
        row_counts.test_counts[:] = 1
        row_counts.train_size_sum[0] = row_count * (row_count - 1)
    row_errors = np.empty(row_count)
    totals = np.empty(1, TOTALS_DTYPE)
    compute_totals(full.labels, full.statistics.class_sizes, full_predictions, row_counts, row_errors, totals)
    by_row = LossSums(row_errors, row_errors, row_counts.test_counts)  # a 0-1 loss equals its square
    group_codes = task.data.group_codes
    clustering = {} if group_codes is None else compute_clustering(by_row.means().summed_by(group_codes), step=1)
    loss_statistics = make_loss_statistics(design, runner.split_counts, totals[0], clustering)
    return ResamplingResult(loss_statistics, row_counts.confusion, by_row)


def _predict_training_rows(
    full: FullFit, spec: ModelSpec, design: Design, omits_single_rows: bool, values_per_row: int, n_jobs: int | None
) -> FullFitPredictions:
    """Predict every row with the full model, and compute the margins if screening applies."""
    row_count = len(full.labels)
    is_screened = should_screen(design, spec, row_count)
    has_leave_one_out_bound = (
        omits_single_rows
        and spec.is_all_gaussian
        and spec.kinds.gaussian.count_observed(full.statistics.per_kind.gaussian, row_count).min() == row_count
    )
    predictions = FullFitPredictions.allocate(row_count)

    def predict_chunk(chunk: range) -> None:
        rows = np.arange(chunk.start, chunk.stop, dtype=np.uint32)
        tile = Tile.allocate(spec.class_count)
        if has_leave_one_out_bound:
            sensitivities = np.empty(spec.class_count, SENSITIVITY_DTYPE)
            spec.call_kernel(predict_full_fit_leave_one_out, full, rows, sensitivities, tile, predictions)
        else:
            buffers = ScreeningBuffers.allocate(full.statistics)
            spec.call_kernel(predict_full_fit, full, rows, is_screened, buffers, tile, predictions)

    pass_count = 1 + _MARGIN_COST_IN_PASSES if is_screened else 1
    total_nanoseconds = pass_count * row_count * estimate_row_nanoseconds(spec, values_per_row)
    for _ in map_on_threads(predict_chunk, _split_into_chunks(row_count, total_nanoseconds), n_jobs):
        pass
    return predictions


def make_loss_statistics(
    design: Design, counts: SplitCounts, totals: np.ndarray, clustering: dict[str, PerTrial]
) -> LossStatistics:
    """Convert the kernels' output. `totals` is one TOTALS_DTYPE record or, if `counts` has an axis of trials, an array.

    `clustering` holds the fields of `LossStatistics` that describe groups, and is empty if there are none.
    """
    row_sums = RowSums(
        tested=totals["tested_row_count"],
        retested=totals["retested_row_count"],
        loss=totals["mean_loss_sum"],
        squares=totals["squared_mean_loss_sum"],
        variance=totals["loss_variance_sum"],
    )
    return LossStatistics.from_split_sums(
        ERROR_RATE,
        design,
        LossSums(counts.error_counts, counts.error_counts, counts.test_sizes),
        row_sums,
        train_size=totals["train_size_sum"] / design.outer_split_count,
        training_error=totals["training_error"],
        no_information=totals["no_information_rate"],
        probes=LossSums(counts.probe_error_differences, counts.probe_discordant_counts, counts.probe_sizes),
        **clustering,
    )
