"""`compare`: evaluate several models on the same splits, and test the difference within each pair."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import cache, partial
from itertools import combinations
from typing import Any, Literal, NamedTuple

import numpy as np

from .._data.dataset import Roles
from .._data.inputs import open_test
from .._errors import InputError, check_choice, check_fraction
from .._evaluation.call import EvaluationArguments, get_shared_kinds
from .._evaluation.evaluate import evaluate_on_splits
from .._evaluation.listeners import compute_mean_weight
from .._evaluation.result import Evaluation
from .._evaluation.separate_test import evaluate_on_test, get_cluster_codes
from .._inference.differences import ModelLosses, pair_on_splits
from .._inference.methods import DEFAULT_METHOD
from .._inference.paired import MCNEMAR_METHODS, ComparisonFamily, check_margin, methods_for_test_set
from .._inference.rows import ResultRow
from .._learners.base import Learner, ResamplingResult
from .._learners.task import LearningTask
from .._metrics.base import Metric
from .._metrics.catalogue import MetricRequest
from .._models import DEFAULT_PRESETS, resolve_learner
from .._resampling.splits import Splits
from .._resampling.splitters import KFold
from .._runtime.progress import Progress
from .._runtime.seeds import Rng
from .best import list_contenders, select_best_model
from .compare_result import Comparison
from .models import make_named_learners
from .outcomes import add_note_on_error

_RESAMPLING_METHODS = ("corrected-t", "5x2cv")  # the first is the default
_METHODS = (DEFAULT_METHOD, *MCNEMAR_METHODS, "paired-t", *_RESAMPLING_METHODS)


class _ComparisonSetup(NamedTuple):
    """The data and the splits, or the test set, on which every model is evaluated."""

    task: LearningTask
    evaluate: Callable[[Learner], tuple[Evaluation, ResamplingResult]]
    cluster_codes: np.ndarray | None  # each row's group or time batch; None if the rows are independent
    is_weighted: bool
    has_single_test_set: bool  # `test`, a hold-out, or forward-chaining splits, whose test rows are pooled


def compare(
    X: Any,
    y: Any = None,
    models: Any = DEFAULT_PRESETS,
    *,
    cv: Any = None,
    test: Any = None,
    metric: Any = None,
    positive: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    time: Any = None,
    duplicates: Literal["group", "ignore"] | None = None,
    guess: bool = True,
    against: str | None = None,
    level: float = 0.95,
    margin: float | None = None,
    method: str | None = None,
    rng: Rng = None,
    n_jobs: int | None = -1,
    progress: bool | None = None,
) -> Comparison:
    """Evaluate models on the same splits, and test the difference between each pair's errors.

    Parameters
    ----------
    X, y, cv, test, groups, time, duplicates, guess, rng, n_jobs, progress
        As for `evaluate`, except that the data is loaded into memory.
    models
        A dict from name to model, or a list of models. A model is a scikit-learn estimator or the name of a preset,
        such as "logistic", "linear" or "boosting".
    metric
        The metric to compare by instead of the error. It takes any one item of `evaluate`'s `metrics`.
    positive, sample_weight
        As for `evaluate`.
    against
        The name of a reference model. Each other model is compared only with it, so there are fewer pairs to correct
        for.
    level
        The simultaneous confidence level of all the pairs' intervals. Intervals and p-values both have Bonferroni's
        correction.
    margin
        The largest negligible difference. A pair whose interval lies within it gets the verdict "equivalent".
    method
        The paired test. On one test set, the default is "mcnemar" for the error rate and "paired-t" for regressors and
        other metrics. On repeated splits it is "corrected-t". The alternatives are "mcnemar-exact", "mcnemar-mid-p"
        and "5x2cv", which uses `KFold(2, repeats=5)` and gives no interval.
    """
    request = MetricRequest.from_arguments(metric, positive, "metric")
    level = check_fraction("level", level)
    learners = make_named_learners(models, request, min_count=2)
    name_pairs = _list_name_pairs(learners, against)
    method = check_choice("method", DEFAULT_METHOD if method is None else method, _METHODS)
    if method == "5x2cv" and margin is not None:
        raise InputError(f'`margin={margin!r}` needs an interval, but `method="5x2cv"` has no interval; omit one.')
    roles = Roles(target=y, groups=groups, weights=sample_weight, time=time)
    arguments = EvaluationArguments.from_arguments(
        X, roles, learners.values(), request, cv, test, duplicates, guess, rng, n_jobs
    )

    if test is None:
        setup = _prepare_resampling(arguments, cv, method, progress)
    else:
        setup = _prepare_test_set(arguments, test, learners.values())
    response = next(iter(learners.values())).response
    compared_metric = request.bind(response, setup.task.classes, setup.task.positive, setup.is_weighted)[0]
    margin = check_margin(margin, compared_metric)
    method = _resolve_test_method(method, compared_metric, setup.has_single_test_set)

    # Resampling shows one progress bar per model, so only a test set needs a bar over the models.
    evaluations, losses = _evaluate_models(learners, setup, compared_metric, False if test is None else progress)
    family = ComparisonFamily(compared_metric, level, len(name_pairs), margin)

    @cache  # `pairs` and the contenders mostly need the same tests
    def compare_pair(first: str, second: str) -> ResultRow:
        return pair_on_splits((first, second), losses[first], losses[second], family, method, setup.cluster_codes)

    best = select_best_model(losses, setup.cluster_codes, level)
    best["contenders"] = list_contenders(losses, best["model"], compare_pair, level)
    pairs = [compare_pair(first, second) for first, second in name_pairs]
    if request.specs:
        pairs = [pair | {"metric": compared_metric.name} for pair in pairs]
    return Comparison(evaluations, pairs, best, method, level, margin, arguments.seed, compared_metric)


def _list_name_pairs(names: Collection[str], against: str | None) -> list[tuple[str, str]]:
    """Return all pairs of model names, or only those whose second is `against`."""
    if against is None:
        return list(combinations(names, 2))
    check_choice("`against` model", against, names)
    return [(name, against) for name in names if name != against]


def _prepare_resampling(
    arguments: EvaluationArguments, cv: Any, method: str, progress: bool | None
) -> _ComparisonSetup:
    """Load the data and make the splits, once for all models."""
    if method == "5x2cv" and cv is None:
        cv = KFold(2, repeats=5)
    task = arguments.make_task(cv)
    splits = task.make_splits(cv)
    cluster_codes = task.get_cluster_codes(splits)
    _check_splits_support_test(splits, method, task.primary_metric)

    def evaluate_learner(learner: Learner) -> tuple[Evaluation, ResamplingResult]:
        resolved_learner = resolve_learner(learner, task, splits.design.split_count)
        return evaluate_on_splits(resolved_learner, task, splits, progress)

    return _ComparisonSetup(
        task,
        evaluate_learner,
        cluster_codes,
        is_weighted=task.weights is not None,
        has_single_test_set=not splits.design.targets_full_model,
    )


def _check_splits_support_test(splits: Splits, method: str, metric: Metric) -> None:
    """Raise `InputError` if `splits` have no valid paired test, or are not those that `method` needs."""
    design = splits.design
    if method == "5x2cv" and not (design.is_kfold and design.outer_shape == (5, 2)):
        raise InputError(
            f'`method="5x2cv"` needs 5 repeats of 2 folds, got {splits.description}; '
            "omit `cv`, or use `KFold(2, repeats=5)`."
        )
    if design.is_bootstrap or design.is_nested:
        scheme = "the bootstrap" if design.is_bootstrap else "nested cross-validation"
        raise InputError(
            f"`cv` is {scheme}, whose bias-corrected estimate has no paired test; use `KFold()` or `Subsampling()`."
        )
    has_one_row_per_fold = design.splits_per_repeat == splits.row_count
    if metric.binary and has_one_row_per_fold and splits.row_count > KFold.k:
        raise InputError(
            f"`cv` is leave-one-out on {splits.row_count:,} rows, which gives false positives between weak "
            "classifiers; use `KFold()` with 10 folds."
        )


def _prepare_test_set(arguments: EvaluationArguments, test: Any, learners: Collection[Learner]) -> _ComparisonSetup:
    """Load the training data and the test data, once for all models."""
    train_data = arguments.source.load()
    task = LearningTask.from_data(train_data, arguments.primary_metric).with_metrics(arguments.metric_request)
    encoded = train_data.encoded_if_tabular(get_shared_kinds(learners))
    schema = None if encoded is None else encoded.schema
    test_data = open_test(test, train_data, schema, arguments.roles).load()
    return _ComparisonSetup(
        task,
        evaluate=partial(evaluate_on_test, call=arguments._replace(source=train_data), test=test_data, keep_rows=True),
        cluster_codes=get_cluster_codes(test_data),
        is_weighted=compute_mean_weight(test_data) is not None,
        has_single_test_set=True,
    )


def _resolve_test_method(method: str, metric: Metric, has_single_test_set: bool) -> str:
    """Replace the default `method` with the name of a test. Raise `InputError` if a named test does not apply."""
    supported_methods = methods_for_test_set(metric) if has_single_test_set else _RESAMPLING_METHODS
    if method == DEFAULT_METHOD:
        return supported_methods[0]
    if method in supported_methods:
        return method

    if not has_single_test_set:
        situation = "repeated splits"
    elif metric.binary:
        situation = "classifiers on one test set"
    elif metric.reads == "number":
        situation = "regressors on one test set"
    else:
        situation = f"the metric {metric.name!r} on one test set"
    raise InputError(
        f'`method="{method}"` does not apply to {situation}; use {" or ".join(supported_methods)}, or change `cv`.'
    )


def _evaluate_models(
    learners: Mapping[str, Learner], setup: _ComparisonSetup, metric: Metric, progress: bool | None
) -> tuple[dict[str, Evaluation], dict[str, ModelLosses]]:
    """Return each model's evaluation, and its losses under `metric`, by name."""
    evaluations = {}
    losses = {}
    with Progress("Fitting", len(learners), progress) as progress_bar:
        for name, learner in learners.items():
            with add_note_on_error(f"the model {name!r}"):
                evaluation, result = setup.evaluate(learner)
            evaluations[name] = evaluation
            losses[name] = _extract_losses(result, metric)
            progress_bar.advance()
    return evaluations, losses


def _extract_losses(result: ResamplingResult, metric: Metric) -> ModelLosses:
    # A metric that is derived from the primary metric's losses has no measurement of its own.
    source = result.measurements.get(metric.key) or result
    assert source.by_row is not None
    return ModelLosses(replace(source.loss_statistics, metric=metric), source.by_row)
