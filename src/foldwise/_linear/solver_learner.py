"""`SolverLearner`: predicts the splits of one table with a `Solver`, and refits those whose solution is unreliable."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from .._data.dataset import Dataset
from .._learners.base import Learner, Predictor, ResamplingResult, predict_rows
from .._learners.task import LearningTask
from .._metrics.predictions import FULL_FIT, PredictionBatch, Scores, concatenate_predictions, row_maxima
from .._resampling.batch import RowsToPredict, SplitBatch
from .._resampling.probes import Probes
from .._resampling.splits import Splits
from .._runtime.parallel import map_on_threads, split_range
from .._runtime.progress import Progress
from .._simd.lanes import LANE_COUNT
from .._simd.memory import pad_to_lanes
from .kernels import compute_split_outputs
from .logistic import compute_probabilities
from .matrix import LinearFeatures, ModelMatrix
from .solvers import Solver, SplitFits

_TARGET_CHUNK_ROW_COUNT = 2**15  # large enough for a chunk's kernels to outweigh its Python overhead
_MAX_CHUNK_ROW_COUNT = 2**22  # above this, a chunk is not enlarged to fill the lanes
_TARGET_VALUES_PER_FIT = 2**18  # small enough for the arrays of one `Solver.fit` to stay in the cache
_TIE_TOLERANCE = 1e-9  # outputs this close count as equal, so that rounding never decides a class

FeatureReader = Callable[[Dataset], LinearFeatures]


@dataclass(frozen=True, eq=False)
class _PrecomputedPredictor(Predictor):
    """Converts a linear model's `outputs` (row_count, output_count) to predictions. It ignores `data` and `rows`."""

    outputs: np.ndarray
    is_classifier: bool

    def predict(self, data: Dataset, rows: np.ndarray | None = None) -> np.ndarray:
        """Return the numbers or the class indices. Of tied classes, the first is chosen."""
        outputs = self.outputs
        if not self.is_classifier:
            return outputs[:, 0]
        if outputs.shape[1] == 1:
            return (outputs[:, 0] > _TIE_TOLERANCE).astype(np.intp)
        return (outputs >= row_maxima(outputs)[:, None] - _TIE_TOLERANCE).argmax(axis=1)

    def predict_scores(
        self, data: Dataset, rows: np.ndarray | None = None, prefer_decision: bool = False
    ) -> Scores | None:
        outputs = self.outputs
        if not self.is_classifier:
            return None
        if prefer_decision:
            return Scores(outputs if outputs.shape[1] > 1 else np.hstack([-outputs, outputs]), "decision")
        return Scores(compute_probabilities(outputs), "probability")


@dataclass(frozen=True, eq=False)
class LinearPredictor(Predictor):
    matrix: ModelMatrix
    coefficients: np.ndarray  # (output_count, matrix.width)
    matrix_data: Dataset  # the data that `matrix` holds
    read_features: FeatureReader  # for any other data

    def predict(self, data: Dataset, rows: np.ndarray | None = None) -> np.ndarray:
        return self._precompute_outputs(data, rows).predict(data)

    def predict_scores(
        self, data: Dataset, rows: np.ndarray | None = None, prefer_decision: bool = False
    ) -> Scores | None:
        return self._precompute_outputs(data, rows).predict_scores(data, None, prefer_decision)

    def _precompute_outputs(self, data: Dataset, rows: np.ndarray | None) -> _PrecomputedPredictor:
        if data is self.matrix_data:
            outputs = self.matrix.values[: self.matrix.row_count] @ self.coefficients.T
        else:
            outputs = self.matrix.compute_outputs(self.read_features(data), self.coefficients)
        return _PrecomputedPredictor(outputs if rows is None else outputs[rows], self.matrix.class_count > 0)


class _SolvedGroup(NamedTuple):
    """The outer splits of a chunk, or its inner splits. One `PredictionBatch` never holds both."""

    predictions: list[PredictionBatch]  # of the reliable splits: their test rows, and then any probes
    unreliable_splits: SplitBatch


class _SolvedChunk(NamedTuple):
    round_count: int
    groups: list[_SolvedGroup]


class SolverLearner(Learner):
    """The learner of one task, whose `data` is already in the solver's matrix."""

    def __init__(self, refit_learner: Learner, solver: Solver, data: Dataset, read_features: FeatureReader) -> None:
        self.name = refit_learner.name
        self.response = refit_learner.response
        self.supports_weights = refit_learner.supports_weights
        self._refit_learner = refit_learner
        self._solver = solver
        self._data = data
        self._read_features = read_features

    @cached_property
    def full_fit(self) -> Predictor | None:
        """The solver's model of all rows, or None if it is unreliable."""
        return self._fit_rows(None)

    def fit(self, task: LearningTask, rows: np.ndarray | None = None, split_index: int = FULL_FIT) -> Predictor:
        predictor = self.full_fit if rows is None else self._fit_rows(rows)
        return predictor or self._refit_learner.fit(task, rows, split_index)

    def resample(self, task: LearningTask, splits: Splits, progress: bool | None = False) -> ResamplingResult:
        return super().resample(task, splits, progress)._replace(full_fit=self.full_fit)

    def predict_splits(self, task: LearningTask, splits: Splits, progress: bool | None) -> Iterator[PredictionBatch]:
        can_fill_lanes = LANE_COUNT * splits.row_count <= _MAX_CHUNK_ROW_COUNT
        chunks = splits.iter_round_ranges(_TARGET_CHUNK_ROW_COUNT, multiple=LANE_COUNT if can_fill_lanes else 1)
        yield from self._predict_chunks(task, splits, chunks, progress, task.n_jobs, with_scores=False)
        if splits.design.targets_full_model:
            yield predict_rows(self.fit(task), task, None, FULL_FIT)

    def predict_first_repeat(self, task: LearningTask, splits: Splits) -> PredictionBatch:
        design = splits.design

        def is_outer_test(batch: PredictionBatch) -> bool:
            has_test_rows = not batch.is_probe and len(batch.y_true) > 0
            return has_test_rows and _get_first_split_index(batch) < design.outer_split_count

        def get_repeat(batch: PredictionBatch) -> int:
            return _get_first_split_index(batch) // design.splits_per_repeat

        # Rounds are solved lazily and one at a time, so the work stops soon after the first repeat.
        chunks = split_range(splits.round_count, 1)
        batches = self._predict_chunks(task, splits, chunks, progress=False, n_jobs=1, with_scores=True)
        outer_batches = filter(is_outer_test, batches)
        first_batch = next(outer_batches)
        repeat = get_repeat(first_batch)
        later_batches = takewhile(lambda batch: get_repeat(batch) == repeat, outer_batches)
        return concatenate_predictions([first_batch, *later_batches])

    def _fit_rows(self, rows: np.ndarray | None) -> Predictor | None:
        """Return the solver's model of `rows`, or of all rows for None. Return None if it is unreliable."""
        fits = self._fit_splits(SplitBatch.from_train_rows(rows))
        if not fits.is_reliable[0]:
            return None
        return LinearPredictor(self._solver.matrix, fits.coefficients[0], self._data, self._read_features)

    @np.errstate(all="ignore")
    def _fit_splits(self, batch: SplitBatch) -> SplitFits:
        """Run the solver on cache-sized parts of `batch`. A split with a non-finite coefficient is unreliable."""
        splits_per_part = pad_to_lanes(_TARGET_VALUES_PER_FIT // self._solver.values_per_split + 1)
        parts = [
            self._solver.fit(batch.take(slice(indices.start, indices.stop)))
            for indices in split_range(batch.split_count, splits_per_part)
        ]
        if len(parts) == 1:
            coefficients, is_reliable = parts[0]
        else:
            coefficients = np.concatenate([part.coefficients for part in parts])
            is_reliable = np.concatenate([part.is_reliable for part in parts])
        if not np.isfinite(coefficients.sum()):
            is_reliable = is_reliable & np.isfinite(coefficients).all(axis=(1, 2))
        return SplitFits(coefficients, is_reliable)

    def _predict_chunks(
        self,
        task: LearningTask,
        splits: Splits,
        chunks: Iterator[range],
        progress: bool | None,
        n_jobs: int | None,
        with_scores: bool,
    ) -> Iterator[PredictionBatch]:
        """Yield the predictions for each range of rounds in `chunks`. Threads solve, and the caller's thread refits."""
        probes = Probes.from_design(splits.design, splits.row_count)
        solve_chunk = partial(self._solve_chunk, task, splits, probes, with_scores)
        with Progress("Fitting", splits.round_count, progress) as progress_bar:
            for chunk in map_on_threads(solve_chunk, chunks, n_jobs):
                for group in chunk.groups:
                    yield from self._merge_with_refits(task, probes, group, with_scores)
                progress_bar.advance(chunk.round_count)

    def _solve_chunk(
        self, task: LearningTask, splits: Splits, probes: Probes, with_scores: bool, rounds: range
    ) -> _SolvedChunk:
        """Fit the splits of `rounds`, and predict the test rows and the probes of those that are reliable."""
        batch = splits.list_rounds(rounds)
        coefficients, is_reliable = self._fit_splits(batch)
        is_outer = batch.split_indices < splits.design.outer_split_count
        groups = []
        for is_in_group in is_outer, ~is_outer:
            if not is_in_group.any():
                continue
            is_selected = is_in_group & is_reliable
            selection = slice(None) if is_selected.all() else is_selected  # a slice makes no copies
            reliable_splits = batch.take(selection)
            predict = partial(self._predict_rows, task, coefficients[selection], with_scores)

            train_size = int(reliable_splits.count_train_rows(splits.row_count).sum())
            predictions = [predict(reliable_splits.list_test_rows())._replace(train_size=train_size)]
            if (reliable_splits.split_indices < probes.split_count).any():
                probe_rows = reliable_splits.list_probe_rows(probes, splits.row_count)
                predictions.append(predict(probe_rows)._replace(is_probe=True))
            groups.append(_SolvedGroup(predictions, batch.take(is_in_group & ~is_reliable)))
        return _SolvedChunk(len(rounds), groups)

    def _predict_rows(
        self, task: LearningTask, coefficients: np.ndarray, with_scores: bool, to_predict: RowsToPredict
    ) -> PredictionBatch:
        """Predict each split's rows with its `coefficients`, which are (split_count, output_count, width)."""
        outputs = np.empty((len(to_predict.rows), self._solver.output_count))
        values = self._solver.matrix.values
        compute_split_outputs(values, to_predict.rows, to_predict.split_stops, coefficients, outputs)
        predictor = _PrecomputedPredictor(outputs, is_classifier=task.classes is not None)
        return predict_rows(predictor, task, to_predict.rows, to_predict.split_indices, with_scores)

    def _merge_with_refits(
        self, task: LearningTask, probes: Probes, group: _SolvedGroup, with_scores: bool
    ) -> list[PredictionBatch]:
        """Refit the unreliable splits. Return one batch of all the group's test rows, by split, and then the probes."""
        batches = list(group.predictions)
        for index in range(group.unreliable_splits.split_count):
            split = group.unreliable_splits.extract_split(index, sort=True)
            batches += self._refit_learner.fit_and_predict(task, probes, split, with_scores)

        test_batches = [batch for batch in batches if not batch.is_probe and len(batch.y_true)]
        probe_batches = [batch for batch in batches if batch.is_probe and len(batch.y_true)]
        train_size = sum(batch.train_size for batch in batches if not batch.is_probe)
        # Even with no test rows, an empty batch must carry `train_size`.
        merged = concatenate_predictions(test_batches or batches[:1])._replace(train_size=train_size)
        if len(test_batches) > 1:
            merged = merged.take(np.argsort(merged.split_index, kind="stable"))
        return [merged, *probe_batches]


def _get_first_split_index(batch: PredictionBatch) -> int:
    return np.ravel(batch.split_index)[0]
