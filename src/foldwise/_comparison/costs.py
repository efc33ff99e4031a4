"""The costs of a model, which a benchmark reports as its speed and its comprehensibility: times and sizes."""

import pickle
from collections.abc import Sequence
from time import perf_counter
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags

from .._inference.rows import ResultRow
from .._learners.base import Learner
from .._learners.refit import RefitLearner, is_foldwise_estimator
from .._learners.task import LearningTask
from .._naive_bayes.estimator import NaiveBayes

COST_KEYS = ("fit_seconds", "predict_seconds", "size_bytes", "parameters", "nodes")

# A model is timed repeatedly until it reaches either limit.
_MAX_TIMED_RUNS = 7
_TIME_BUDGET_SECONDS = 0.2

# The attributes in which scikit-learn's linear models, neural networks, naive Bayes and dummies store parameters.
_PARAMETER_ATTRIBUTES = (
    "coef_",
    "intercept_",
    "coefs_",
    "intercepts_",
    "theta_",
    "var_",
    "class_prior_",
    "feature_log_prob_",
    "class_log_prior_",
    "constant_",
)


class FitTiming(NamedTuple):
    fit_seconds: float
    predict_seconds: float


class TimedEstimator(BaseEstimator):
    """A wrapper that times only the `fit` and `predict` of `model`, not the cloning, slicing and checks around them.

    After `predict`, `timing` has the durations of the fit and of that prediction.
    """

    def __init__(self, model: Any) -> None:
        self.model = model

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = hasattr(self.model, "_get_param_names") and get_tags(self.model).input_tags.pairwise
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        start_time = perf_counter()
        self.model.fit(X, y)
        self._fit_seconds = perf_counter() - start_time
        return self

    def predict(self, X: Any) -> Any:
        start_time = perf_counter()
        y_pred = self.model.predict(X)
        predict_seconds = perf_counter() - start_time
        self.timing = FitTiming(self._fit_seconds, predict_seconds)
        return y_pred


def make_timed_learner(learner: Learner) -> RefitLearner:
    """Wrap the scikit-learn form of `learner` for timing. Each predictor's `model` is a `TimedEstimator`."""
    estimator = learner.to_estimator()
    return RefitLearner(
        TimedEstimator(estimator),
        learner.name,
        learner.response,
        uses_internal_features=is_foldwise_estimator(estimator),
    )


def find_shortest_times(timings: Sequence[FitTiming]) -> FitTiming:
    """Return the minimum of each duration, which excludes one-off costs such as imports and compilation."""
    return FitTiming(*np.min(timings, axis=0))


def measure_costs(learner: Learner, task: LearningTask) -> ResultRow:
    """Fit and predict all rows several times, and return the `COST_KEYS`: the shortest times, and the model's size."""
    timed_learner = make_timed_learner(learner)
    estimator = _fit_and_predict(timed_learner, task)  # a warm-up, which may import or compile
    timings: list[FitTiming] = []
    while len(timings) < _MAX_TIMED_RUNS and sum(map(sum, timings)) < _TIME_BUDGET_SECONDS:
        estimator = _fit_and_predict(timed_learner, task)
        timings.append(estimator.timing)
    shortest = find_shortest_times(timings)
    return {
        "fit_seconds": shortest.fit_seconds,
        "predict_seconds": shortest.predict_seconds,
        "size_bytes": _measure_pickle_size(estimator.model),
        **count_parameters_and_nodes(estimator.model),
    }


def _fit_and_predict(timed_learner: RefitLearner, task: LearningTask) -> TimedEstimator:
    predictor = timed_learner.fit(task)
    predictor.predict(task.data)
    return predictor.model


def _measure_pickle_size(model: Any) -> int | None:
    """Return the size in bytes, or None if `model` cannot be pickled."""
    try:
        return len(pickle.dumps(model))
    except (pickle.PicklingError, AttributeError, TypeError):
        return None


def count_parameters_and_nodes(model: Any) -> dict[str, int | None]:
    """Count a fitted model's learned `parameters` and its trees' `nodes`. A count that does not apply is None."""
    estimators = _list_base_estimators(model)
    parameter_count = sum(map(_count_parameters, estimators))
    node_count = sum(estimator.tree_.node_count for estimator in estimators if hasattr(estimator, "tree_"))
    return {"parameters": parameter_count or None, "nodes": node_count or None}


def _list_base_estimators(model: Any) -> list[Any]:
    """Return the fitted estimators inside a pipeline, a preset, a search or an ensemble, or else `model` itself."""
    if hasattr(model, "steps"):
        _, final_step = model.steps[-1]
        return _list_base_estimators(final_step)
    for attribute in "learner_", "best_estimator_":
        if hasattr(model, attribute):
            return _list_base_estimators(getattr(model, attribute))
    members = getattr(model, "estimators_", [])
    if isinstance(members, np.ndarray):  # gradient boosting stores a 2-D array of trees
        members = members.ravel().tolist()
    return [estimator for member in members for estimator in _list_base_estimators(member)] or [model]


def _count_parameters(estimator: Any) -> int:
    if isinstance(estimator, NaiveBayes):
        return estimator._get_model().parameter_count
    # A kernel machine has an intercept but no coefficients, and the intercept alone would misstate its size.
    if hasattr(estimator, "intercept_") and not (hasattr(estimator, "coef_") or hasattr(estimator, "coefs_")):
        return 0
    parameter_count = 0
    for attribute in _PARAMETER_ATTRIBUTES:
        value = getattr(estimator, attribute, [])
        arrays = value if isinstance(value, list) else [value]
        parameter_count += sum(np.size(array) for array in arrays)
    return parameter_count
