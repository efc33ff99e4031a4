"""`evaluate`: from data and a model to an error and its interval."""

from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

from .._data.dataset import Roles
from .._data.inputs import with_segments
from .._learners.base import Learner, ResamplingResult, StreamingLearner
from .._learners.task import LearningTask
from .._metrics.catalogue import MetricRequest
from .._metrics.predictions import PredictionBatch
from .._models import make_learner, resolve_learner
from .._resampling.splits import Splits
from .._runtime.seeds import Rng
from .baseline import baseline_on_splits
from .call import EvaluationArguments
from .measures import MetricConfig, class_effects, segment_names
from .out_of_fold import OutOfFold, Replay
from .result import Evaluation, Procedure
from .warnings import rare_class_warnings


def evaluate(
    X: Any,
    y: Any = None,
    *,
    model: Any = None,
    cv: Any = None,
    test: Any = None,
    metrics: Any = None,
    positive: Any = None,
    sample_weight: Any = None,
    by: Any = None,
    groups: Any = None,
    time: Any = None,
    duplicates: Literal["group", "ignore"] | None = None,
    guess: bool = True,
    rng: Rng = None,
    n_jobs: int | None = -1,
    progress: bool | None = None,
) -> Evaluation:
    """Estimate a model's error on new rows, with a confidence interval.

    Parameters
    ----------
    X
        An array, a sparse matrix, a pandas, polars or Arrow table, or the path of a file or a folder.
        A large file is streamed.
    y
        The labels, or the name of their column in `X`; for a file, the last column by default. Rows with no
        label are left out and counted.
    model
        Any scikit-learn classifier or regressor, or a ready-made model's name such as "boosting"; `NaiveBayes()` by
        default. Naive Bayes, ridge, least squares, logistic regression and the linear discriminant, ours or
        scikit-learn's, need no refits. Any other model is cloned and refitted for each split.
    cv
        A plan, a number of folds, a scikit-learn splitter or a list of `(train, test)` indices. The default
        is `KFold(10, repeats=10)`, with fewer folds if there are fewer rows.
    test
        In place of `cv`: a test set `(X_test, y_test)`, or a file or frame that has the column `y`.
    metrics
        Names such as "roc_auc", "recall" or "mae", and any `Cost` or `Loss`. By default they are the error and
        balanced accuracy, or MSE, RMSE, MAE and R squared.
    positive
        The class that precision, recall and the curves are about: by default 1, true or yes, or else the rarest.
    sample_weight
        Survey weights, or the name of their column. They weigh the metrics, and the fits if the model takes weights.
    by
        Each row's segment, the name of that column, which stays a feature, or a list of those to cross.
    groups
        Each row's group, or the name of that column. Groups stay whole, and the interval allows for rows of a
        group being alike. With `test`, an array holds those of the test rows, as do arrays of weights and segments.
    time
        Each row's date or number, or the name of that column, which is then no feature. Models train on the past
        and are tested on the future, by `TimeSplit`, and the interval allows for neighbours being alike. With no
        plan named, a table whose dates are in order and whose target is autocorrelated is tested so too.
    duplicates
        "group", the default, keeps copies of a row on one side of each split, and leaves out test rows that are
        training rows. "ignore" treats them like any rows.
    guess
        False turns off every guess about cells and rows, and makes "ignore" the default for `duplicates`.
    rng
        A seed or generator. The result's `seed` repeats the run.
    n_jobs
        Threads or processes; -1 is every core. Results never depend on it.
    progress
        Whether to show a bar. By default, a terminal or notebook gets one after a second.
    """
    roles, wanted = Roles(y, groups, sample_weight, time), MetricRequest.from_arguments(metrics, positive)
    learner = make_learner(model, wanted.is_regression)
    call = EvaluationArguments.from_arguments(X, roles, [learner], wanted, cv, test, duplicates, guess, rng, n_jobs)
    if test is not None:
        from .separate_test import evaluate_on_test

        return evaluate_on_test(learner, call, test, by)[0]
    call = call._replace(source=with_segments(call.source, X, by))
    if call.source.is_large and isinstance(learner, StreamingLearner):
        from .streamed import evaluate_streamed

        if result := evaluate_streamed(learner, call, cv, progress):
            return result
    task = call.make_task(cv)
    splits = task.make_splits(cv)
    return evaluate_on_splits(resolve_learner(learner, task, splits.design.split_count), task, splits, progress)[0]


def evaluate_on_splits(
    learner: Learner, task: LearningTask, splits: Splits, progress: bool | None = False
) -> tuple[Evaluation, ResamplingResult]:
    outcome = learner.resample(task, splits, progress)
    if task.data.unit == "copies" and not splits.design.is_time_ordered:
        outcome = outcome._replace(loss_statistics=replace(outcome.loss_statistics, clusters="rows"))
    description = task.describe(outcome.encoded)
    warnings = [*rare_class_warnings(description, splits.design, splits.is_stratified), *splits.warnings]
    baseline = baseline_on_splits(task, splits, description, outcome)
    indices, replay = partial(splits.iter_indices, task.data.labeled_rows), _replay(learner, task, splits, outcome)
    is_weighted = task.weights is not None
    weighs_fits = is_weighted and learner.supports_weights
    procedure = Procedure(
        learner.name, splits.description, task.seed, indices, replay, weighs_fits, splits.is_stratified
    )
    tested_by_class, effects = None, None
    if task.classes is not None:
        effects = class_effects(outcome.by_row, task.y_true, len(task.classes), task.data.group_codes)
        if outcome.loss_statistics.rows.tested < len(task.y_true):
            tested_by_class = np.bincount(task.y_true[outcome.by_row.size > 0], minlength=len(task.classes))
    asked = MetricConfig(
        task.metric_request, task.classes, task.positive, is_weighted, segment_names(task.data), effects
    )
    return Evaluation._of(outcome, description, asked, baseline, procedure, warnings, tested_by_class), outcome


def _replay(learner: Learner, task: LearningTask, splits: Splits, outcome: ResamplingResult) -> Replay:
    def in_table(found: PredictionBatch) -> OutOfFold:
        groups = task.get_cluster_codes(splits)
        places, weights, groups = (
            None if field is None else field[found.rows] for field in (task.data.labeled_rows, task.weights, groups)
        )
        return OutOfFold(found if places is None else found._replace(rows=places), task.classes, weights, groups)

    if (kept := outcome.first_repeat) is not None and (kept.scores is not None or task.classes is None):
        return Replay(in_table(kept))
    outer = outcome.loss_statistics.outer
    first = int(outer.size.any(1).argmax())  # a bootstrap sample may test no row
    return Replay(lambda: in_table(learner.predict_first_repeat(task, splits)), outer.loss[first].sum())
