"""Every split's predictions and scores, without a refit, for the metrics that need more than a count of errors."""

import threading
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from ..._metrics.predictions import PredictionBatch, Scores
from ..._resampling.batch import SplitBatch
from ..._resampling.splits import Splits
from ..._runtime.parallel import map_on_threads
from ..._simd.jit import inline_kernel, kernel
from ..kernels import release_split, score_tile
from ..kinds.base import TILE_ROWS
from ..spec import FullFit, ModelSpec
from .workspace import SplitWorkspace, fit_next_split

_ROWS_PER_CHUNK = 2**14


class _PredictionBuffer(NamedTuple):
    """Arrays to which a kernel appends predictions."""

    rows: np.ndarray  # int64 (capacity,)
    split_indices: np.ndarray  # int64 (capacity,)
    predicted: np.ndarray  # int64 (capacity,): class indices
    scores: np.ndarray  # float64 (capacity, class_count): joint log likelihoods. It has no columns if none are needed
    size: np.ndarray  # int64 (1,): the number of predictions so far

    @classmethod
    def allocate(cls, capacity: int, score_count: int) -> Self:
        rows, split_indices, predicted = np.empty((3, capacity), np.int64)
        return cls(rows, split_indices, predicted, np.empty((capacity, score_count)), np.zeros(1, np.int64))

    def to_batch(self, labels: np.ndarray, is_probe: bool) -> PredictionBatch:
        size = self.size[0]
        rows = self.rows[:size]
        scores = Scores(self.scores[:size], "log") if self.scores.shape[1] else None
        return PredictionBatch(
            labels[rows], self.predicted[:size], self.split_indices[:size], rows, is_probe=is_probe, scores=scores
        )


def iter_split_predictions(
    full: FullFit, spec: ModelSpec, splits: Splits, with_scores: bool, n_jobs: int | None
) -> Iterator[PredictionBatch]:
    """Yield the outer splits' predictions in order: for each chunk of rounds, its test rows and then its probes."""
    design = splits.design
    score_count = spec.class_count if with_scores else 0
    thread_state = threading.local()

    def predict_rounds(rounds: range) -> list[PredictionBatch]:
        if not hasattr(thread_state, "workspace"):
            thread_state.workspace = SplitWorkspace.allocate(
                spec, full.blocks, design, splits.row_count, is_screened=False
            )
        workspace: SplitWorkspace = thread_state.workspace
        batch = splits.list_rounds(rounds)
        batch = batch.take(batch.split_indices < design.outer_split_count)
        probes = workspace.probes
        probe_capacity = 0
        if rounds.start < probes.split_count:
            probe_capacity = probes.split_count * (splits.row_count // probes.stride + 1)
        test_out = _PredictionBuffer.allocate(int(batch.test_sizes.sum()), score_count)
        probe_out = _PredictionBuffer.allocate(probe_capacity, score_count)
        spec.call_kernel(_predict_splits, full, batch, workspace, test_out, probe_out, variant=workspace.variant)
        return [test_out.to_batch(full.labels, is_probe=False), probe_out.to_batch(full.labels, is_probe=True)]

    for batches in map_on_threads(predict_rounds, splits.iter_round_ranges(_ROWS_PER_CHUNK), n_jobs):
        yield from batches


@inline_kernel
def _append_predictions(
    full: FullFit, rows: np.ndarray, split_index: int, workspace: SplitWorkspace, out: _PredictionBuffer
) -> None:
    """Score `rows` with the model in `workspace.fit`, and append the results to `out`."""
    offset = out.size[0]
    for i, row in enumerate(rows):
        out.rows[offset + i] = row
        out.split_indices[offset + i] = split_index
    for start in range(0, len(rows), TILE_ROWS):
        score_tile(full.blocks, rows, start, workspace.fit.parameters, workspace.tile)
        tile_size = min(TILE_ROWS, len(rows) - start)
        tile_offset = offset + start
        for i in range(tile_size):
            out.predicted[tile_offset + i] = np.int32(workspace.tile.predicted[i])
        for c in range(out.scores.shape[1]):
            for i in range(tile_size):
                out.scores[tile_offset + i, c] = workspace.tile.scores_by_class[c, i]
    out.size[0] += len(rows)


@kernel
def _predict_splits(
    full: FullFit,
    batch: SplitBatch,
    workspace: SplitWorkspace,
    test_out: _PredictionBuffer,
    probe_out: _PredictionBuffer,
) -> None:
    """Fit each split of `batch`, and append its predictions of its test rows and of its probe rows to the buffers."""
    for index, split in enumerate(batch.splits):
        scored_rows, _ = fit_next_split(full, batch.rows, batch.splits[index:], workspace)
        test_size = split.test_stop - split.test_start
        # A loop has one call site, so the scoring code is inlined and compiled only once.
        for rows, out in (scored_rows[:test_size], test_out), (scored_rows[test_size:], probe_out):
            _append_predictions(full, rows, split.split_index, workspace, out)
        release_split(workspace.fit)
