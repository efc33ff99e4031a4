"""The interfaces of learners and fitted models. A `Learner` must define `fit`, and may override the rest for speed."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple, Protocol

import numpy as np

from .._data.dataset import AnyDataset, Dataset, FileDataset
from .._data.encoding import EncodedFeatures, encode_like
from .._data.prescan import Prescan
from .._data.schema import Kinds, Schema
from .._errors import MODEL_FAILURE_PREFIX, InputError
from .._metrics.accumulator import Accumulator
from .._metrics.base import Metric, Response
from .._metrics.catalogue import get_score_form
from .._metrics.design import Design
from .._metrics.loss_statistics import LossStatistics
from .._metrics.pointwise import MeanLoss
from .._metrics.predictions import FULL_FIT, PredictionBatch, Scores, concatenate_predictions
from .._metrics.recorder import Measurement, Recorder
from .._metrics.sums import LossSums
from .._metrics.tables import CaseTable
from .._resampling.batch import SplitBatch
from .._resampling.probes import NO_PROBES, Probes
from .._resampling.splits import Splits
from .._resampling.streamed import StreamedSplits
from .._runtime.parallel import map_in_processes_if_slow
from .._runtime.progress import Progress
from .task import LearningTask

REFIT_NANOSECONDS = 1_000_000  # the approximate time of one scikit-learn fit to a small sample

# Passes a stream's batches through, so that the caller can inspect them without reading the file again.
BatchObserver = Callable[[Iterable[Dataset]], Iterable[Dataset]]


class ResamplingResult(NamedTuple):
    """The losses of one learner on all the splits of a task."""

    loss_statistics: LossStatistics  # of the primary metric
    confusion: np.ndarray | None  # None if the target is numeric
    by_row: LossSums  # each row's test losses; empty if the rows were streamed
    encoded: EncodedFeatures | None = None  # the features, if the learner used foldwise's encoding
    full_fit: "Predictor | None" = None  # the model fitted to all rows, if the learner already has it
    warnings: tuple[str, ...] = ()
    block_class_counts: np.ndarray | None = None  # for streamed time splits: of every block, including the first
    # The remaining fields come from a `Recorder`.
    measurements: dict[str, Measurement] = {}  # noqa: RUF012 (of the task's recorded metrics, by key)
    weighted_classes: CaseTable | None = None  # the weighted confusion counts, if the rows have weights
    first_repeat: PredictionBatch | None = None  # the test predictions of the first repeat

    def with_measurements(self, recorder: Recorder | None) -> "ResamplingResult":
        if recorder is None:
            return self
        return self._replace(
            measurements=recorder.measurements(self.loss_statistics, self.by_row),
            warnings=(*self.warnings, *recorder.warnings),
            weighted_classes=recorder.weighted_classes,
            first_repeat=recorder.first_repeat,
        )


class Predictor(ABC):
    """A fitted model. Its methods predict the given `rows` of `data`, or all rows for None."""

    # These are set only by a model that uses foldwise's encoding.
    schema: Schema | None = None
    encoded: EncodedFeatures | None = None  # its training rows, if they are in memory

    @abstractmethod
    def predict(self, data: Dataset, rows: np.ndarray | None = None) -> np.ndarray:
        """Return each row's index into the task's classes, or its predicted number."""

    def predict_scores(
        self, data: Dataset, rows: np.ndarray | None = None, prefer_decision: bool = False
    ) -> Scores | None:
        """Return a column of scores for each of the task's classes, or None if the model has no scores.

        A model that has both forms returns probabilities, or its decision function if `prefer_decision` is true.
        """
        return None

    def predict_metric_scores(
        self, metrics: Sequence[Metric], data: Dataset, rows: np.ndarray | None = None
    ) -> Scores | None:
        """Return the scores that `metrics` need, if they need any. Raise `InputError` if the model lacks them."""
        metric_name_by_form = {form: metric.name for metric in metrics if (form := get_score_form(metric))}
        if not metric_name_by_form:
            return None
        scores = self.predict_scores(data, rows, "decision" in metric_name_by_form)
        _check_score_form(scores, metric_name_by_form)
        return scores

    def predict_with_unseen_counts(
        self, data: Dataset, schema: Schema | None
    ) -> tuple[np.ndarray, dict[Hashable, int]]:
        """Predict all rows, and count each column's values whose category is not in the training `schema`."""
        if schema is None or not schema.levels:
            return self.predict(data), {}
        unseen_counts = encode_like(data.features, schema, lenient=range(len(schema.kinds))).unseen
        return self.predict(data), unseen_counts


def _check_score_form(scores: Scores | None, metric_name_by_form: dict[str, str]) -> None:
    """Raise `InputError` unless `scores` has each form that a metric needs: "probability", "decision" or "any"."""
    if scores is None:
        method = "predict_proba or decision_function"
        alternative = "balanced_accuracy or f1"
    elif "probability" in metric_name_by_form and scores.form == "decision":
        method = "predict_proba"
        alternative = "roc_auc"
    elif "decision" in metric_name_by_form and scores.form == "probability":
        method = "decision_function"
        alternative = "log_loss"
    else:
        return
    name = metric_name_by_form.get("probability") or metric_name_by_form.get("decision") or metric_name_by_form["any"]
    raise InputError(f"The metric {name} needs {method}, which the model lacks; use a metric such as {alternative}.")


class TrialRunner(Protocol):
    """Runs the trials of a coverage study or a permutation test entirely in compiled code."""

    def estimate_nanoseconds(self, design: Design) -> float:
        """Return the approximate time of one trial."""

    def run(
        self,
        design: Design,
        is_stratified: bool,
        keys: tuple[np.uint64, np.uint64],
        trials: range,
        with_true_error: bool,
        permute_labels: bool = False,
    ) -> tuple[LossStatistics, np.ndarray]:
        """Return the loss statistics of `trials`, and their true errors, which are valid only if `with_true_error`.

        `keys` are the random keys of the samples and of their splits. With `permute_labels`, each sample is the entire
        population with its labels in a random order.
        """


class Learner(ABC):
    """An unfitted model, and the way to resample it. The default methods call `fit` once for each split."""

    name: str  # in reports
    response: Response = "class"
    kinds: Kinds = None  # the column kinds, if the model specifies them
    supports_weights = False  # whether `fit` uses the task's weights
    rarely_overfits = False  # whether its error on new rows is close to its training error
    validates_input = False  # whether an `InputError` from `fit` describes the data, rather than a failed model
    estimator: Any = None  # the scikit-learn estimator that it represents

    @abstractmethod
    def fit(self, task: LearningTask, rows: np.ndarray | None = None, split_index: int = FULL_FIT) -> Predictor:
        """Fit `rows`, or all rows for None. Any randomness must come from `task.seed` and `split_index`."""

    def serialize_settings(self) -> dict[str, Any]:
        """Return everything that determines its predictions. A checkpoint hashes this, so the keys must not change."""
        return {"estimator": self.estimator}

    def to_estimator(self) -> Any:
        """Return the equivalent scikit-learn estimator, which a benchmark times."""
        return self.estimator

    def get_features(self, data: Dataset) -> Any:
        """Return the features of `data` in the container that this learner reads."""
        return data.features

    def resample(self, task: LearningTask, splits: Splits, progress: bool | None = False) -> ResamplingResult:
        """Predict every split, and accumulate the losses of the task's metrics."""
        accumulator = Accumulator(task.primary_metric, splits.design, splits.row_count)
        recorder = task.make_recorder(splits)
        for predictions in self.predict_splits(task, splits, progress):
            accumulator.add(predictions)
            if recorder:
                recorder.add(predictions)
        confusion = None if task.classes is None else accumulator.confusion.matrix(np.arange(len(task.classes)))
        loss_statistics = accumulator.compute_statistics(task.data.group_codes)
        return ResamplingResult(loss_statistics, confusion, accumulator.by_row).with_measurements(recorder)

    def predict_first_repeat(self, task: LearningTask, splits: Splits) -> PredictionBatch:
        """Return the test predictions of the first repeat's outer splits, with scores if the model has any."""
        design = splits.design
        outer_splits = (
            split for split in splits if split.split_indices[0] < design.outer_split_count and split.test_sizes[0]
        )
        batches = []
        for split in islice(outer_splits, design.splits_per_repeat):
            batches += self.fit_and_predict(task, NO_PROBES, split, with_scores=True)
        return concatenate_predictions(batches)

    def predict_splits(self, task: LearningTask, splits: Splits, progress: bool | None) -> Iterator[PredictionBatch]:
        """Yield the predictions of each split and then, if the estimate is of that model, of the fit to all rows."""
        design = splits.design
        full_fits = [None] if design.targets_full_model else []
        fit_count = design.fit_count + len(full_fits)
        run_split = partial(self.fit_and_predict, task, Probes.from_design(design, splits.row_count))
        with Progress("Fitting", fit_count, progress) as progress_bar:
            for batches in map_in_processes_if_slow(run_split, chain(splits, full_fits), fit_count, task.n_jobs):
                progress_bar.advance()
                yield from batches

    def fit_and_predict(
        self, task: LearningTask, probes: Probes, split: SplitBatch | None, with_scores: bool = False
    ) -> list[PredictionBatch]:
        """Fit one split, and predict its test rows and then its probes. For None, fit and predict all rows."""
        if split is None:
            with self.annotate_errors(task.data, f"all the rows, with seed {task.seed}"):
                return [predict_rows(self.fit(task), task, None, FULL_FIT)]

        row_count = len(task.y_true)
        split_index = int(split.split_indices[0])
        train_rows = split.get_train_rows(row_count)
        test_rows = split.get_test_rows()
        if not len(test_rows):  # a bootstrap sample can hold every row
            y_true = task.y_true[test_rows]
            return [PredictionBatch(y_true, test_rows, split_index, test_rows, train_size=len(train_rows))]

        with self.annotate_errors(task.data, f"split {split_index} (counting from 0), with seed {task.seed}"):
            predictor = self.fit(task, train_rows, split_index)
            predictions = predict_rows(predictor, task, test_rows, split_index, with_scores)
            batches = _separate_test_folds(predictions._replace(train_size=len(train_rows)), split)
            probe_rows = probes.list_rows(train_rows, is_held_out=False, split_index=split_index, row_count=row_count)
            if len(probe_rows):
                batches.append(predict_rows(predictor, task, probe_rows, split_index)._replace(is_probe=True))
        return batches

    @contextmanager
    def annotate_errors(self, data: Dataset, location: str) -> Iterator[None]:
        """Add a note to any exception, that the model failed on `location`, such as "the test set"."""
        try:
            yield
        except Exception as error:
            if not (isinstance(error, InputError) and self.validates_input):
                error.add_note(f"{MODEL_FAILURE_PREFIX}, {self.name}, failed on {location}.")
            raise

    def estimate_split_nanoseconds(self, task: LearningTask) -> int:
        """Return the approximate time of one split of a small sample of `task`."""
        return REFIT_NANOSECONDS

    def make_trial_runner(
        self, population: LearningTask, cumulative_weights: np.ndarray, trial_count: int
    ) -> TrialRunner | None:
        """Return a runner for `trial_count` trials of each design, or None if this learner has none.

        `cumulative_weights` holds the rows' cumulative sampling probabilities, and is empty if those are equal.
        """
        return None


def _separate_test_folds(predictions: PredictionBatch, split: SplitBatch) -> list[PredictionBatch]:
    """Return one batch for each test fold of `split`. An inner split of nested cross-validation has two."""
    record = split.splits[0]
    if record["second_split_index"] == record["split_index"]:
        return [predictions]
    first_fold_size = record["second_start"] - record["test_start"]
    first_fold = predictions.take(slice(first_fold_size))
    second_fold = predictions.take(slice(first_fold_size, None))
    return [second_fold._replace(split_index=int(record["second_split_index"])), first_fold]


def predict_rows(
    predictor: Predictor,
    task: LearningTask,
    rows: np.ndarray | None,
    split_index: int | np.ndarray,
    with_scores: bool = False,
) -> PredictionBatch:
    """Predict `rows` of `task`, or all rows for None. `split_index` is one index, or one for each row.

    The batch has the scores that the task's metrics need or, if `with_scores`, any scores that the model has.
    """
    y_true = task.y_true if rows is None else task.y_true.take(rows)
    y_pred = predictor.predict(task.data, rows)
    if with_scores:
        scores = predictor.predict_scores(task.data, rows)
    else:
        scores = predictor.predict_metric_scores(task.recorded_metrics, task.data, rows)
    return PredictionBatch(y_true, y_pred, split_index, rows, scores=scores)


class StreamAccumulator(Protocol):
    """Accumulates the test predictions of a streamed file, and supplies the weights of its rows."""

    needs_scores: bool

    def get_weights(self, batch: Dataset) -> np.ndarray | None: ...

    def add(self, predictions: PredictionBatch, batch: Dataset) -> None: ...


class StreamingLearner(Learner):
    """A learner that can also read a file that is too large for memory, in batches."""

    @abstractmethod
    def fit_batches(self, source: AnyDataset, observer: BatchObserver, n_jobs: int | None) -> Predictor:
        """Fit a model to all rows of `source`, passing the batches through `observer`.

        The model has a `schema`, and its classes are the sorted classes of all rows.
        """

    @abstractmethod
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
        """Resample `source`. One pass goes through `observer`, and any `accumulator` receives the test predictions."""
