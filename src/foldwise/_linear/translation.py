"""Translate a scikit-learn estimator to the solver, options and preprocessing that reproduce it."""

from collections.abc import Callable, Mapping
from functools import cache
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.preprocessing import StandardScaler

from .._learners.presets import Encoder, PresetClassifier, PresetRegressor
from .._learners.task import LearningTask
from .logistic import LogisticSolver
from .solvers import DiscriminantSolver, RidgeSolver, Solver

_Parameters = dict[str, Any]  # the result of an estimator's `get_params`
_SolverOptions = dict[str, Any]  # the keyword arguments of a solver's constructor

_SUPPORTED_TRANSFORMER_TYPES: tuple[list[type], ...] = ([], [StandardScaler], [Encoder])

# The parameters of `LinearDiscriminantAnalysis` that may have any value, and the required values of all the others.
_FREE_DISCRIMINANT_PARAMETERS = ("priors", "n_components", "store_covariance")
_FIXED_DISCRIMINANT_PARAMETERS = {"solver": "svd", "shrinkage": None, "covariance_estimator": None, "tol": 1e-4}


class SolverConfig(NamedTuple):
    solver_type: type[Solver]
    options: _SolverOptions
    is_scaled: bool  # whether the numeric columns are divided by their standard deviations
    encoder: Encoder | None  # the model's first step, if it encodes tables as the presets do


def translate_estimator(estimator: Any, task: LearningTask) -> SolverConfig | None:
    """Return the configuration that reproduces `estimator`, or None if any step or parameter is unsupported."""
    *transformers, model = _list_steps(estimator, task)
    transformer_types = [type(transformer) for transformer in transformers]
    if type(model) not in _TRANSLATORS or transformer_types not in _SUPPORTED_TRANSFORMER_TYPES:
        return None
    parameters = model.get_params()
    if not parameters.get("fit_intercept", True) or parameters.get("positive"):
        return None
    solver_type, translate_parameters = _TRANSLATORS[type(model)]
    options = translate_parameters(parameters, task)
    if options is None:
        return None

    if not transformers:
        return SolverConfig(solver_type, options, is_scaled=False, encoder=None)
    (transformer,) = transformers
    if isinstance(transformer, StandardScaler):
        return SolverConfig(solver_type, options, is_scaled=bool(transformer.with_std), encoder=None)
    if transformer.for_trees:
        return None
    return SolverConfig(solver_type, options, is_scaled=True, encoder=transformer)


def _list_steps(estimator: Any, task: LearningTask) -> list[Any]:
    """Return the steps of a preset or a pipeline, or else the estimator alone."""
    if type(estimator) in (PresetClassifier, PresetRegressor):
        return [step for _, step in estimator.to_pipeline_steps(len(task.y_true))]
    if type(estimator).__name__ == "Pipeline":
        return [step for _, step in estimator.steps]
    return [estimator]


def _translate_ridge(parameters: _Parameters, task: LearningTask) -> _SolverOptions | None:
    """The defaults are those of `LinearRegression`, which has neither parameter."""
    alpha = parameters.get("alpha", 0.0)
    has_direct_solver = parameters.get("solver", "auto") in ("auto", "cholesky", "svd")
    return {"alpha": float(alpha)} if has_direct_solver and isinstance(alpha, Real) else None


def _translate_logistic(parameters: _Parameters, task: LearningTask) -> _SolverOptions | None:
    penalty = parameters.get("penalty", "deprecated")  # newer releases of scikit-learn use `l1_ratio` instead
    is_l2 = penalty in ("l2", None) or (penalty == "deprecated" and not parameters["l1_ratio"])
    penalizes_intercept = parameters["solver"] == "liblinear"
    if not is_l2 or penalizes_intercept or parameters.get("multi_class") in ("ovr", "multinomial"):
        return None
    strength = _get_penalty_strength(parameters)
    if strength is None:
        return None
    if penalty is None:
        strength = 0.0

    class_weight = parameters["class_weight"]
    if class_weight == "balanced" and task.weights is None:
        return {"strength": strength, "class_weights": None}
    if class_weight is None:
        class_weight = {}
    if not isinstance(class_weight, Mapping):
        return None
    assert task.classes is not None
    class_weights = np.array([class_weight.get(label, 1) for label in task.classes.tolist()], float)
    return {"strength": strength, "class_weights": class_weights}


def _get_penalty_strength(parameters: _Parameters) -> float | None:
    """Return 1 / `C` or, from scikit-learn 1.10, `alpha`. Return None for a value that the estimator rejects."""
    inverse_strength = parameters.get("C", "deprecated")
    if isinstance(inverse_strength, Real):
        return 1 / float(inverse_strength) if float(inverse_strength) > 0 else None
    alpha = parameters.get("alpha")
    return float(alpha) if isinstance(alpha, Real) and float(alpha) >= 0 else None


def _translate_discriminant(parameters: _Parameters, task: LearningTask) -> _SolverOptions | None:
    fixed_parameters = {name: value for name, value in parameters.items() if name not in _FREE_DISCRIMINANT_PARAMETERS}
    if fixed_parameters != _FIXED_DISCRIMINANT_PARAMETERS:
        return None
    assert task.classes is not None
    priors = parameters["priors"]
    if priors is not None:
        priors = np.asarray(priors, float)
        if priors.shape != task.classes.shape or not priors.min() > 0:
            return None
        priors = priors / priors.sum()
    return {"priors": priors, "is_unbiased": _is_pooled_covariance_unbiased()}


@cache
def _is_pooled_covariance_unbiased() -> bool:
    """Return whether this release of scikit-learn divides the scatter by rows minus classes, rather than by rows.

    The slope that is fitted to this table equals that divisor, which is 2 or 4.
    """
    slope = LinearDiscriminantAnalysis().fit([[0], [2], [4], [6]], [0, 0, 1, 1]).coef_[0, 0]
    return bool(slope < 3)


# Each estimator's solver, and the function that returns its options, or None for parameters that it does not support.
_TRANSLATORS: dict[type, tuple[type[Solver], Callable[[_Parameters, LearningTask], _SolverOptions | None]]] = {
    Ridge: (RidgeSolver, _translate_ridge),
    LinearRegression: (RidgeSolver, _translate_ridge),
    LogisticRegression: (LogisticSolver, _translate_logistic),
    LinearDiscriminantAnalysis: (DiscriminantSolver, _translate_discriminant),
}
