"""What hears the predictions of rows that come in batches."""

from collections.abc import Callable, Sequence

import numpy as np

from .._data.dataset import AnyDataset, Dataset, FileDataset
from .._data.weights import as_weights, check_positive_weight
from .._learners.base import Predictor, ResamplingResult
from .._metrics.base import Metric
from .._metrics.batch import RowMetadata
from .._metrics.catalogue import MetricRequest, select_recorded_metrics
from .._metrics.design import ONE_TEST_SET, Design
from .._metrics.predictions import PredictionBatch, Scores, concatenate_predictions
from .._metrics.recorder import Recorder
from .._metrics.streamed import StreamRecorder
from .._metrics.sums import LossSums
from .measures import MetricConfig, class_effects, segment_names
from .out_of_fold import OutOfFold


def compute_mean_weight(source: AnyDataset) -> float | None:
    """None if there are no weights, or if they are all equal."""
    if (source.weights if isinstance(source, Dataset) else source.roles.weights) is None:
        return None
    source = source if isinstance(source, Dataset) else source.only([])
    batches = (as_weights(b.weights, "sample_weight") for b in source.batches() if len(b) and b.weights is not None)
    if not (found := [(len(own), own.sum(), own.min(), own.max()) for own in batches]):
        return None
    rows, total, least, most = np.transpose(found)
    check_positive_weight(total.sum(), "sample_weight")
    return float(total.sum() / rows.sum()) if least.min() < most.max() else None


def weights_of(batch: Dataset, mean: float | None) -> np.ndarray | None:
    return None if mean is None or batch.weights is None else as_weights(batch.weights, "sample_weight") / mean


class MetricCollector:
    def __init__(self, metrics: Sequence[Metric], design: Design, source: FileDataset, mean: float | None) -> None:
        self.needs_scores, self._mean = any(metric.reads_scores for metric in metrics), mean
        self._recorder = StreamRecorder(metrics, design, 0 if source.segments is None else len(source.segments.values))
        self._batch: Dataset | None = None

    def get_weights(self, batch: Dataset) -> np.ndarray | None:
        if batch is not self._batch:
            self._batch, self._weights = batch, weights_of(batch, self._mean)
        return self._weights

    def add(self, predictions: PredictionBatch, batch: Dataset) -> None:
        known = self.get_weights(batch), None if batch.segments is None else batch.segments.codes
        self._recorder.add(predictions, *(None if field is None else field[predictions.rows] for field in known))

    def completed(self, outcome: ResamplingResult) -> ResamplingResult:
        is_weighted = self._mean is not None
        measurements = self._recorder.measurements(outcome.loss_statistics, is_weighted)
        return outcome._replace(
            measurements=measurements,
            warnings=tuple(self._recorder.warnings),
            weighted_classes=self._recorder.weighted_classes if is_weighted else None,
        )


class PredictionCollector:
    """Keeps the predictions themselves."""

    needs_scores = True

    def __init__(self, mean: float | None) -> None:
        self._mean, self._batches, self._weights = mean, list[PredictionBatch](), list[np.ndarray]()

    def get_weights(self, batch: Dataset) -> np.ndarray | None:
        return weights_of(batch, self._mean)

    def scores(self, predictor: Predictor, batch: Dataset) -> Scores | None:
        return predictor.predict_scores(batch)

    def add(self, predictions: PredictionBatch, batch: Dataset) -> None:
        rows = np.asarray(predictions.rows, np.int64)
        places = batch.first_row + (rows if batch.labeled_rows is None else batch.labeled_rows[rows])
        self._batches.append(predictions._replace(rows=places))
        if (weights := self.get_weights(batch)) is not None:
            self._weights.append(weights[rows])

    def out_of_fold(self, classes: np.ndarray | None, groups: np.ndarray | None = None) -> OutOfFold:
        """A test set's classes may have grown since the first batch."""
        batches = self._batches
        if classes is not None:
            batches = [
                b._replace(scores=b.scores and b.scores.widened(np.arange(b.scores.values.shape[1]), len(classes)))
                for b in batches
            ]
        return OutOfFold(
            concatenate_predictions(batches), classes, np.concatenate(self._weights) if self._weights else None, groups
        )


class TestListener:
    """Measures one test set: row by row if it is in memory, and otherwise as a stream."""

    def __init__(
        self,
        wanted: MetricRequest,
        positive: int,
        tested: AnyDataset,
        groups: np.ndarray | None,
        plain: Metric,
        all_classes: Callable[[], np.ndarray | None],
    ) -> None:
        self._wanted, self._positive, self._tested, self._groups, self._plain = wanted, positive, tested, groups, plain
        self.mean_weight = compute_mean_weight(tested)
        weighted, segmented = self.mean_weight is not None, tested.segments is not None
        is_needed = weighted or segmented or wanted.specs or plain.reads == "number"
        self._metrics = (
            select_recorded_metrics(wanted, all_classes(), positive, weighted, segmented) if is_needed else ()
        )
        self._stream: MetricCollector | None = None
        if self._metrics and isinstance(tested, FileDataset):
            self._stream = MetricCollector(self._metrics, ONE_TEST_SET, tested, self.mean_weight)
        self._heard: PredictionBatch | None = None

    def scores(self, predictor: Predictor, batch: Dataset) -> Scores | None:
        return predictor.predict_metric_scores(self._metrics, batch)

    def add(self, predictions: PredictionBatch, batch: Dataset) -> None:
        if self._stream is None:
            self._heard = predictions
        else:
            self._stream.add(predictions, batch)

    def _truth(self) -> np.ndarray:
        """For every row, though copies of training rows were not heard."""
        assert self._heard is not None
        assert isinstance(self._tested, Dataset)
        truth = np.zeros(len(self._tested), self._heard.y_true.dtype)
        truth[self._heard.rows] = self._heard.y_true
        return truth

    def completed(self, outcome: ResamplingResult) -> ResamplingResult:
        if self._stream is not None:
            return self._stream.completed(outcome)
        if not self._metrics or self._heard is None or not isinstance(self._tested, Dataset):
            return outcome
        known = RowMetadata.from_columns(
            weights_of(self._tested, self.mean_weight), self._tested.segments, self._groups
        )
        recorder = Recorder(self._metrics, ONE_TEST_SET, self._truth(), known, self._plain)
        recorder.add(self._heard)
        return outcome.with_measurements(recorder)

    def asked(self, classes: np.ndarray | None, by_row: LossSums) -> MetricConfig:
        effects = None
        if classes is not None and self._groups is not None:
            effects = class_effects(by_row, self._truth(), len(classes), self._groups)
        is_weighted = self.mean_weight is not None
        return MetricConfig(self._wanted, classes, self._positive, is_weighted, segment_names(self._tested), effects)
