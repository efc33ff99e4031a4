"""`Experiment`: a learner on a population. It runs trials in compiled batches, or one sample at a time."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from .._data.containers import take_rows
from .._errors import InputError
from .._evaluation.evaluate import evaluate_on_splits
from .._evaluation.result import Evaluation
from .._learners.base import REFIT_NANOSECONDS, Learner, Predictor, TrialRunner
from .._learners.task import LearningTask
from .._metrics.base import Metric, MetricInput
from .._metrics.catalogue import MetricRequest
from .._metrics.design import Design
from .._metrics.loss_statistics import LossStatistics
from .._metrics.pointwise import get_default_metric
from .._metrics.sums import PerTrial
from .._models import has_possible_shortcut, resolve_learner
from .._resampling.random import make_substream_key
from .._resampling.splits import RandomSplits, Splits
from .._resampling.splitters import Splitter
from .._runtime.seeds import SAMPLE_SPLIT_STREAM, SAMPLE_STREAM, make_stream_key
from .population import Population, Sample

_MAX_SAMPLE_ATTEMPTS = 20  # to find a sample that has every class


class InvalidSampleError(Exception):
    """A sample cannot be drawn, split or fitted, although the arguments are valid. The trial counts as failed."""

    @property
    def reason(self) -> str:
        """The message on one line, for the study's warnings."""
        return " ".join(str(self).split())


class TrueLoss(NamedTuple):
    """The metric's true value on the loss scale, where lower is better."""

    value: PerTrial
    variance: PerTrial = 0.0  # of its measurement on the unsampled rows; 0 on the whole population


@dataclass(frozen=True, eq=False)
class Experiment:
    """A trial's sample and splits depend only on `seed`, the sample size `n` and the trial's index, `trial`."""

    name: str  # the population's name in the results
    population: Population
    learner: Learner
    metric_request: MetricRequest
    seed: int
    uses_replacement: bool = True
    trial_count: int = 0  # per sample size; it tunes the trial runner and changes no result

    def __reduce__(self) -> tuple[Any, ...]:
        """Omit the cached properties from a pickle. Each worker recomputes them."""
        return Experiment, tuple(getattr(self, field.name) for field in fields(self))

    @cached_property
    def population_task(self) -> LearningTask:
        """The task of the whole population, from which the task of each sample is taken."""
        task = LearningTask.from_data(self.population._data, get_default_metric(self.learner.response), self.seed)
        return task.with_metrics(self.metric_request, use_weights=False) if self.metric_request.specs else task

    @cached_property
    def metric(self) -> Metric:
        """The metric whose intervals are studied."""
        task = self.population_task
        return self.metric_request.bind(self.learner.response, task.classes, task.positive, weighted=False)[0]

    @cached_property
    def trial_runner(self) -> TrialRunner | None:
        """The learner's compiled runner of whole trials, if it has one. Runners sample only with replacement."""
        if not self.uses_replacement:
            return None
        weights = self.population._cumulative_weights
        return self.learner.make_trial_runner(self.population_task, weights, self.trial_count)

    @property
    def has_groups(self) -> bool:
        return self.population_task.data.groups is not None

    def with_resolved_learner(self, n: int, split_count: int) -> Self:
        """Choose the learner's shortcut once, on a sample of size `n`: the first that has every class, if any does."""
        if not has_possible_shortcut(self.learner):
            return self
        task = None
        for trial in range(_MAX_SAMPLE_ATTEMPTS):
            with suppress(InvalidSampleError):
                task, _ = self.draw_task(n, trial)
                if task.rows_by_class is None or task.rows_by_class.sizes.all():
                    break
        if task is None:
            return self
        return replace(self, learner=resolve_learner(self.learner, task, split_count))

    def estimate_trial_nanoseconds(self, design: Design, is_compiled: bool) -> float:
        if is_compiled and self.trial_runner:
            return self.trial_runner.estimate_nanoseconds(design)
        return REFIT_NANOSECONDS + design.split_count * self.learner.estimate_split_nanoseconds(self.population_task)

    def run_compiled_trials(
        self, splitter: Splitter, n: int, trials: range, needs_true_loss: bool
    ) -> tuple[LossStatistics, TrueLoss]:
        """Run `trials` in one call of `trial_runner`. Both results have a leading axis of trials."""
        assert self.trial_runner is not None
        sample_key = make_stream_key(self.seed, SAMPLE_STREAM, n)
        split_key = make_stream_key(self.seed, SAMPLE_SPLIT_STREAM, n)
        design = splitter._make_design(n, "rows")
        statistics, true_errors = self.trial_runner.run(
            design, splitter._is_stratified, (sample_key, split_key), trials, needs_true_loss
        )
        return replace(statistics, metric=self.metric), TrueLoss(true_errors)

    def run_trial(self, cv: Any, n: int, trial: int, needs_true_loss: bool) -> tuple[LossStatistics, TrueLoss]:
        """Run one trial, on the same sample and splits as `run_compiled_trials`."""
        task, sample = self.draw_task(n, trial)
        splits = self.make_splits(task, cv, n, trial)
        true_loss = TrueLoss(np.nan)
        with self._handle_model_errors(task, splits, n, trial):
            result = self.learner.resample(task, splits)
            if needs_true_loss:
                weighted_models = self._fit_target_models(task, splits, result.full_fit)
                true_loss = self._compute_true_loss(weighted_models, sample.test_rows)
        measurement = result.measurements.get(self.metric.key)
        if measurement is None:
            return replace(result.loss_statistics, metric=self.metric), true_loss
        return measurement.loss_statistics, true_loss

    def evaluate_sample(self, cv: Any, n: int, trial: int) -> Evaluation:
        """Return the full `Evaluation` of a trial's sample, on that trial's splits."""
        task, _ = self.draw_task(n, trial)
        splits = self.make_splits(task, cv, n, trial)
        return evaluate_on_splits(self.learner, task, splits)[0]

    def draw_task(self, n: int, trial: int) -> tuple[LearningTask, Sample]:
        """Draw a trial's sample, and return its task and its row indices."""
        sample = self.population._draw_sample(n, self.seed, trial, self.uses_replacement)
        if sample is None or (sample.test_rows is not None and not len(sample.test_rows)):
            raise InvalidSampleError("The table ran out of rows")
        X = take_rows(self.learner.get_features(self.population_task.data), sample.rows)
        task_seed = int(self._make_split_key(n, trial)) % 2**32
        return self.population_task.take_sample(X, sample.rows, sample.groups, task_seed), sample

    def make_splits(self, task: LearningTask, cv: Any, n: int, trial: int) -> Splits:
        try:
            # An external splitter is copied because it can hold a random generator, which splitting advances.
            splits = task.make_splits(cv if isinstance(cv, Splitter | list) else deepcopy(cv))
        except InputError:
            raise
        except ValueError as error:
            raise InvalidSampleError(f"The splitter refused a sample: {error}") from error
        if isinstance(splits, RandomSplits):
            return replace(splits, key=self._make_split_key(n, trial))
        return splits

    def compute_row_losses(self, model: Predictor) -> np.ndarray:
        """Return the primary metric's loss on each row of the population."""
        task = self.population_task
        return np.asarray(task.primary_metric.loss(task.y_true, model.predict(task.data)), float)

    def describe_trial(self, n: int, trial: int) -> str:
        """Return a note for an exception, which says how to reproduce the trial's sample."""
        replace_argument = "" if self.uses_replacement else ", replace=False"
        return (
            f"That was in trial {trial} of {self.name!r} at n = {n}; "
            f"population.sample({n}, rng={self.seed}, trial={trial}{replace_argument}) gives its rows."
        )

    def _make_split_key(self, n: int, trial: int) -> np.uint64:
        return make_substream_key(make_stream_key(self.seed, SAMPLE_SPLIT_STREAM, n), trial)

    def _fit_target_models(
        self, task: LearningTask, splits: Splits, full_fit: Predictor | None
    ) -> list[tuple[Predictor, np.float64]]:
        """Return the models whose true loss the intervals estimate, each with its weight. The weights sum to 1.

        For a hold-out or forward-chaining splits, those are the splits' models, weighted by test size. Otherwise it is
        the model of the whole sample, which is `full_fit` if resampling already fitted it.
        """
        if splits.design.targets_full_model:
            return [(full_fit or self.learner.fit(task), np.float64(1))]
        models = []
        test_sizes = []
        for split in splits:
            train_rows = split.get_train_rows(splits.row_count)
            models.append(self.learner.fit(task, train_rows, int(split.split_indices[0])))
            test_sizes.append(int(split.test_sizes[0]))
        weights = np.array(test_sizes) / sum(test_sizes)
        return list(zip(models, weights, strict=True))

    def _compute_true_loss(
        self, weighted_models: list[tuple[Predictor, np.float64]], test_rows: np.ndarray | None
    ) -> TrueLoss:
        """Return the models' weighted mean loss on the population's `test_rows`, or on all its rows for None.

        On `test_rows` the variance is sum(influence²) / len(test_rows)², with influence summed within each group.
        """
        data = self.population_task.data
        y_true = self.population_task.y_true
        rows = slice(None) if test_rows is None else test_rows
        loss = 0.0
        influence = 0.0
        for model, weight in weighted_models:
            scores = model.predict_metric_scores([self.metric], data)
            y_pred = y_true if scores else model.predict(data)  # a metric of scores ignores `y_pred`
            response = self.metric.response(y_pred, scores)
            output = self.metric.measure(MetricInput(y_true[rows], response[rows]))
            loss = loss + weight * output.value[0]
            influence = influence + weight * output.influence
        if test_rows is None:
            return TrueLoss(loss)
        unit_influence = influence if data.group_codes is None else np.bincount(data.group_codes[test_rows], influence)
        return TrueLoss(loss, variance=np.sum(np.square(unit_influence)) / len(test_rows) ** 2)

    @contextmanager
    def _handle_model_errors(self, task: LearningTask, splits: Splits, n: int, trial: int) -> Iterator[None]:
        """Convert a `ValueError` to `InvalidSampleError` if a training set has one class. Annotate any other error."""
        try:
            yield
        except Exception as error:
            if isinstance(error, ValueError) and _has_single_class_train_set(task, splits):
                raise InvalidSampleError(f"The model refused a training set of one class: {error}") from error
            error.add_note(self.describe_trial(n, trial))
            raise


def _has_single_class_train_set(task: LearningTask, splits: Splits) -> bool:
    if task.classes is None:
        return False
    return any(np.ptp(task.y_true[split.get_train_rows(splits.row_count)]) == 0 for split in splits)
