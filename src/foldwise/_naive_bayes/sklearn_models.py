"""Runs scikit-learn's naive Bayes classes on foldwise's kernels, wherever those give identical predictions."""

from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from .._data.columns import DictionaryColumn, Frame
from .._data.containers import Features, is_sparse
from .._data.limits import MAX_CATEGORIES
from .._learners.base import Learner, ResamplingResult, TrialRunner
from .._learners.shortcut import Delegate, ShortcutLearner
from .._learners.task import LearningTask
from .._resampling.splits import RandomSplits, Splits
from .learner import BayesLearner
from .settings import BayesSettings

_MIN_ALPHA = 1e-10  # scikit-learn may clip a smaller alpha
_PRIOR_SUM_TOLERANCE = 1e-6
_MAX_RARE_CATEGORY_ROWS = 20  # a random split almost never holds out all the rows of a more frequent category
_MAX_CHECKED_SPLITS = 1000


def make_bayes_shortcut(refit_learner: Learner, task: LearningTask, split_count: int) -> "SklearnBayesLearner | None":
    """Return the shortcut if our kernels reproduce the estimator on `task`. It is faster for any `split_count`."""
    shortcut = SklearnBayesLearner(refit_learner)
    delegate = shortcut.make_delegate(task)
    if delegate is None:
        return None
    shortcut.cache_delegate(task, delegate)
    return shortcut


class SklearnBayesLearner(ShortcutLearner):
    def make_delegate(self, task: LearningTask) -> Delegate | None:
        assert task.classes is not None
        if type(self.estimator).__name__ not in _TRANSLATORS or task.weights is not None:
            return None
        equivalent = _translate_estimator(self.estimator, task.data.features, len(task.classes))
        if equivalent is None:
            return None
        translated_task = replace(task, data=task.data.with_features(equivalent.features))
        return Delegate(BayesLearner(equivalent.settings), translated_task)

    def resample(self, task: LearningTask, splits: Splits, progress: bool | None = False) -> ResamplingResult:
        learner, task = self.get_delegate(task)
        result = learner.resample(task, splits, progress)
        result = result._replace(full_fit=None)  # that model would need translated features
        if isinstance(learner, BayesLearner) and learner.settings.min_categories:
            warning = _find_unseen_category_warning(task.data.features, learner.settings.min_categories, splits)
            if warning is not None:
                result = result._replace(warnings=(*result.warnings, warning))
        return result

    def estimate_split_nanoseconds(self, task: LearningTask) -> int:
        return self.get_delegate(task).learner.estimate_split_nanoseconds(task)

    def make_trial_runner(
        self, population: LearningTask, cumulative_weights: np.ndarray, trial_count: int
    ) -> TrialRunner | None:
        learner, population = self.get_delegate(population)
        return learner.make_trial_runner(population, cumulative_weights, trial_count)


def _find_unseen_category_warning(categories: np.ndarray, min_categories: int, splits: Splits) -> str | None:
    """Return a warning if a split tests a category above all that it trains on, for which `CategoricalNB` raises.

    `categories` is an integer array (row_count, column_count). Only the largest category of each column is checked.
    """
    max_categories = categories.max(0)
    is_max = categories == max_categories
    columns = np.flatnonzero((max_categories >= min_categories) & (is_max.sum(0) <= splits.row_count // 2))
    if isinstance(splits, RandomSplits) and splits.rows_by_group is None:
        columns = columns[is_max[:, columns].sum(0) <= _MAX_RARE_CATEGORY_ROWS]
    if not len(columns):
        return None
    is_max = is_max[:, columns]
    # Leave-one-out must fail on a category of one row, but that split may be beyond those that are checked.
    is_certain_failure = (is_max.sum(0) == 1) & splits.design.is_leave_one_out
    for split in islice(splits, _MAX_CHECKED_SPLITS):
        is_tested = is_max[split.get_test_rows()].any(0)
        is_trained = is_max[split.get_train_rows(splits.row_count)].any(0)
        failing = columns[(is_tested & ~is_trained) | is_certain_failure]
        if len(failing):
            return (
                f"The real CategoricalNB fails on some of these splits, which test a level of column {failing[0]} "
                "above any that they train on; here it is skipped. "
                f"Give it min_categories={max_categories[failing].max() + 1}."
            )
    return None


class _EquivalentModel(NamedTuple):
    """Settings and features with which `BayesLearner` reproduces a scikit-learn estimator."""

    settings: BayesSettings
    features: Features


def _translate_estimator(estimator: Any, features: Features, class_count: int) -> _EquivalentModel | None:
    """Return the equivalent of `estimator`, or None if it has no exact one or scikit-learn would reject the input."""
    if isinstance(features, Frame):
        if not features.columns or any(isinstance(column, DictionaryColumn) for column in features.columns):
            return None
        features = np.array(features.columns).T
    values = _get_stored_values(features)
    if not values.size or not np.isfinite(values).all():
        return None
    estimator._validate_params()
    parameters = estimator.get_params()
    class_name = type(estimator).__name__

    alpha = parameters.get("alpha", 1.0)
    if np.ndim(alpha) or alpha < _MIN_ALPHA:
        return None
    priors = parameters.get("priors", parameters.get("class_prior"))
    if priors is not None:
        priors = np.asarray(priors)  # scikit-learn reads even a pandas Series by position
        if not _is_distribution(priors, class_count):
            return None
    is_uniform = priors is None and not parameters.get("fit_prior", True)
    if is_uniform or class_name == "ComplementNB":  # which ignores its priors
        priors = np.full(class_count, 1 / class_count)
    return _TRANSLATORS[class_name](parameters, features, alpha, priors)


def _get_stored_values(features: Features) -> np.ndarray:
    return features.data if is_sparse(features) else features


def _is_distribution(priors: np.ndarray, class_count: int) -> bool:
    return priors.shape == (class_count,) and min(priors) >= 0 and abs(sum(priors) - 1) < _PRIOR_SUM_TOLERANCE


# Each translator takes the estimator's parameters, a finite matrix, and the validated alpha and priors.


def _translate_gaussian(
    parameters: dict[str, Any], features: Features, alpha: float, priors: np.ndarray | None
) -> _EquivalentModel | None:
    variance_floor = parameters["var_smoothing"]
    if is_sparse(features) or not variance_floor:
        return None
    settings = BayesSettings(
        alpha,
        variance_prior=0.0,
        priors=priors,
        kinds="gaussian",
        variance_floor=variance_floor,
        is_floor_from_max_variance=True,
    )
    return _EquivalentModel(settings, features)


def _translate_categorical(
    parameters: dict[str, Any], features: Features, alpha: float, priors: np.ndarray | None
) -> _EquivalentModel | None:
    min_categories = 1 if parameters["min_categories"] is None else parameters["min_categories"]
    if is_sparse(features) or np.ndim(min_categories) or features.min() < 0 or features.max() >= MAX_CATEGORIES:
        return None
    settings = BayesSettings(alpha, priors=priors, kinds="categorical", min_categories=int(min_categories))
    return _EquivalentModel(settings, features.astype(np.int64, copy=False))


def _translate_multinomial(
    parameters: dict[str, Any], features: Features, alpha: float, priors: np.ndarray | None
) -> _EquivalentModel | None:
    if _get_stored_values(features).min() < 0:
        return None
    return _EquivalentModel(BayesSettings(alpha, priors=priors, kinds="multinomial"), features)


def _translate_complement(
    parameters: dict[str, Any], features: Features, alpha: float, priors: np.ndarray | None
) -> _EquivalentModel | None:
    if _get_stored_values(features).min() < 0 or parameters["norm"]:
        return None
    return _EquivalentModel(BayesSettings(alpha, priors=priors, kinds="complement"), features)


def _translate_bernoulli(
    parameters: dict[str, Any], features: Features, alpha: float, priors: np.ndarray | None
) -> _EquivalentModel | None:
    threshold = parameters["binarize"]
    if threshold is None and not np.isin(_get_stored_values(features), (0, 1)).all():
        return None
    if threshold:  # the Bernoulli kind itself binarizes at 0
        features = (features > threshold).astype(np.uint8)
    return _EquivalentModel(BayesSettings(alpha, priors=priors, kinds="bernoulli"), features)


_TRANSLATORS: dict[str, Callable[[dict[str, Any], Features, float, np.ndarray | None], _EquivalentModel | None]] = {
    "GaussianNB": _translate_gaussian,
    "CategoricalNB": _translate_categorical,
    "MultinomialNB": _translate_multinomial,
    "ComplementNB": _translate_complement,
    "BernoulliNB": _translate_bernoulli,
}
