"""`BayesLearner`: naive Bayes as a `Learner`, which resamples without refitting wherever it can."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any, Self

import numpy as np

from .._data.containers import Features, is_sparse, take_rows
from .._data.dataset import AnyDataset, Dataset, FileDataset
from .._data.encoding import EncodedFeatures
from .._data.labels import Labels
from .._data.limits import MAX_DENSIFIED_SIZE
from .._data.prescan import Prescan
from .._data.schema import Schema, has_kernel_columns
from .._learners.base import (
    BatchObserver,
    Predictor,
    ResamplingResult,
    StreamAccumulator,
    StreamingLearner,
    TrialRunner,
)
from .._learners.task import LearningTask
from .._metrics.pointwise import MeanLoss
from .._metrics.predictions import FULL_FIT, PredictionBatch, Scores
from .._resampling.splits import Splits
from .._resampling.streamed import StreamedSplits
from .fitting import compute_statistics, encode_training_features, fit_batches, fit_model
from .fused.error_rate import resample_error_rate
from .fused.predictions import iter_split_predictions
from .kernels import JOINT
from .model import BayesModel
from .settings import BayesSettings
from .spec import FullFit, ModelSpec, PerKind
from .weighted import WeightedBayesLearner

_FUSED_SPLIT_NANOSECONDS = 50_000  # for one split of a small sample, including its part of the Python overhead


class BayesPredictor(Predictor):
    """A `BayesModel` as a `Predictor`. `encoded` holds its training features, if they are in memory."""

    def __init__(self, model: BayesModel, n_jobs: int | None, encoded: EncodedFeatures | None = None) -> None:
        self.model = model
        self.n_jobs = n_jobs
        self.schema = model.schema
        # The model has counted the missing values already, which saves a pass when the data is described.
        self.encoded = None if encoded is None else encoded._replace(missing=encoded.size - model.observed_counts)

    def predict(self, data: Dataset, rows: np.ndarray | None = None) -> np.ndarray:
        encoded = self.model.encode(_select_features(data, rows))
        return self.model.predict(encoded, self.n_jobs)

    def predict_scores(self, data: Dataset, rows: np.ndarray | None = None, prefer_decision: bool = False) -> Scores:
        encoded = self.model.encode(_select_features(data, rows))
        return Scores(self.model.compute_scores(encoded, JOINT, self.n_jobs), "log")

    def predict_with_unseen_counts(
        self, data: Dataset, schema: Schema | None
    ) -> tuple[np.ndarray, dict[Hashable, int]]:
        encoded = self.model.encode(data.features)
        return self.model.predict(encoded, self.n_jobs), encoded.unseen


class BayesLearner(StreamingLearner):
    supports_weights = True
    rarely_overfits = True
    validates_input = True

    def __init__(self, settings: BayesSettings, estimator: Any = None) -> None:
        self.settings = settings
        self.estimator = estimator
        self.kinds = settings.kinds
        self.name = "naive Bayes with kernel densities" if has_kernel_columns(self.kinds) else "naive Bayes"

    @classmethod
    def from_estimator(cls, estimator: Any) -> Self:
        """Wrap a `NaiveBayes`. None gives the default model, without importing scikit-learn."""
        settings = BayesSettings() if estimator is None else BayesSettings(**estimator.get_params(deep=False))
        return cls(settings, estimator)

    def serialize_settings(self) -> dict[str, Any]:
        settings = self.settings
        return {
            "model": "naive Bayes",
            "alpha": float(settings.alpha),
            "variance_prior": float(settings.variance_prior),
            "priors": settings.priors,
            "kinds": settings.kinds,
        }

    def to_estimator(self) -> Any:
        from .estimator import NaiveBayes

        return NaiveBayes(kinds=self.kinds) if self.estimator is None else self.estimator

    def fit(self, task: LearningTask, rows: np.ndarray | None = None, split_index: int = FULL_FIT) -> BayesPredictor:
        assert task.classes is not None
        y_true = task.y_true
        weights = task.weights
        bin_edges = None
        if rows is not None:
            y_true = y_true[rows]
            weights = None if weights is None else weights[rows]
            if has_kernel_columns(self.kinds):  # every split uses the bin edges of all rows, as in the fused loop
                bin_edges = encode_training_features(task.data.features, self.settings).schema.grids
        encoded = encode_training_features(_select_features(task.data, rows), self.settings, bin_edges)
        model = fit_model(encoded, Labels(task.classes, y_true), self.settings, weights, task.n_jobs, task.data.origin)
        return BayesPredictor(model, task.n_jobs, encoded)

    def fit_batches(self, source: AnyDataset, observer: BatchObserver, n_jobs: int | None) -> BayesPredictor:
        return BayesPredictor(fit_batches(source, observer, self.settings, n_jobs), n_jobs)

    def resample(self, task: LearningTask, splits: Splits, progress: bool | None = False) -> ResamplingResult:
        assert task.classes is not None
        encoded = encode_training_features(task.data.features, self.settings)
        spec = ModelSpec(encoded.schema, len(task.classes))
        gaussian_size = splits.row_count * spec.kinds.gaussian.column_count
        if is_sparse(encoded.features) and gaussian_size > MAX_DENSIFIED_SIZE:
            # The dense Gaussian block would be too large, so refit each split, which converts one chunk at a time.
            return super().resample(task, splits, progress)._replace(encoded=encoded)
        blocks = spec.make_resampling_blocks(encoded)
        if task.weights is not None:
            learner = WeightedBayesLearner(self.name, self.settings, spec, encoded, blocks)
            return learner.resample(replace(task, n_jobs=1), splits, progress)._replace(encoded=encoded)
        return self._resample_fused(task, splits, spec, encoded, blocks, progress)

    def _resample_fused(
        self,
        task: LearningTask,
        splits: Splits,
        spec: ModelSpec,
        encoded: EncodedFeatures,
        blocks: PerKind,
        progress: bool | None,
    ) -> ResamplingResult:
        """Derive each split's model from one fit to all rows. Metrics other than the error take a second pass."""
        assert task.classes is not None
        assert task.rows_by_class is not None
        statistics = compute_statistics(spec, encoded, task.y_true, weights=None, n_jobs=task.n_jobs, blocks=blocks)
        model = BayesModel(spec, task.classes, statistics, self.settings)
        full = FullFit(blocks, task.y_true, task.rows_by_class, model.smoothing, statistics, model.parameters)
        recorder = task.make_recorder(splits)
        result = resample_error_rate(full, spec, encoded.values_per_row, task, splits, progress)
        predictor = BayesPredictor(model, task.n_jobs, encoded._replace(converted=blocks.gaussian.values))
        if recorder:
            with_scores = any(metric.reads_scores for metric in task.recorded_metrics)
            for predictions in iter_split_predictions(full, spec, splits, with_scores, task.n_jobs):
                recorder.add(predictions)
            if splits.design.targets_full_model:
                scores = Scores(model.compute_scores(encoded, JOINT, task.n_jobs), "log") if with_scores else None
                recorder.add(PredictionBatch(task.y_true, model.predict(encoded, task.n_jobs), FULL_FIT, scores=scores))
        return result._replace(encoded=predictor.encoded, full_fit=predictor).with_measurements(recorder)

    def resample_file(
        self,
        source: FileDataset,
        prescan: Prescan,
        splits: StreamedSplits,
        metric: MeanLoss,
        observer: BatchObserver,
        accumulator: StreamAccumulator | None,
        n_jobs: int | None,
        progress: bool | None,
    ) -> ResamplingResult:
        from .streaming import resample_file

        return resample_file(self.settings, source, prescan, splits, metric, observer, accumulator, n_jobs, progress)

    def estimate_split_nanoseconds(self, task: LearningTask) -> int:
        return _FUSED_SPLIT_NANOSECONDS

    def make_trial_runner(
        self, population: LearningTask, cumulative_weights: np.ndarray, trial_count: int
    ) -> TrialRunner | None:
        from .fused.trials import BayesTrialRunner

        assert population.classes is not None
        encoded = encode_training_features(population.data.features, self.settings)
        labels = Labels(population.classes, population.y_true)
        model = fit_model(encoded, labels, self.settings, weights=None, n_jobs=1)  # this also validates the values
        is_dense = model.spec.is_dense and not is_sparse(encoded.features)
        if population.recorded_metrics or population.data.groups is not None or not is_dense:
            return None
        return BayesTrialRunner(model, encoded, population.y_true, cumulative_weights, trial_count)


def _select_features(data: Dataset, rows: np.ndarray | None) -> Features:
    return data.features if rows is None else take_rows(data.features, rows)
