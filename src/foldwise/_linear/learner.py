"""The shortcut that replaces the refits of a scikit-learn linear model, wherever it gives the same predictions."""

from functools import partial
from typing import Any

import numpy as np

from .._data.containers import is_sparse
from .._data.dataset import Dataset
from .._data.encoding import EncodedFeatures, encode, encode_like
from .._data.schema import Schema
from .._learners.base import Learner, Predictor
from .._learners.preprocessing import MAX_TREE_CATEGORIES, get_numeric_matrix
from .._learners.shortcut import Delegate, ShortcutLearner
from .._learners.task import LearningTask
from .._metrics.predictions import FULL_FIT
from .matrix import LinearFeatures, ModelMatrix
from .solver_learner import FeatureReader, SolverLearner
from .translation import SolverConfig, translate_estimator

_MIN_SPLIT_COUNT = 4  # with fewer, refitting them is faster than verifying the shortcut with one refit
_MAX_MATRIX_SIZE = 2**28  # values
_PROBABILITY_TOLERANCE = 0.01  # the error of scikit-learn's solvers at their default `tol`
_REGRESSION_TOLERANCE = 1e-9  # in standard deviations of the target
_SOLVED_SPLIT_NANOSECONDS = 20_000

# The categorical fields of `LinearFeatures`, for a numeric array.
_NO_CODES = np.empty((0, 0), np.uint32)
_NO_FIRST_CODES = np.zeros(1, np.int64)


class LinearLearner(ShortcutLearner):
    """Delegates each task to a `SolverLearner` of that task's data, or else to refits."""

    def make_delegate(self, task: LearningTask) -> Delegate | None:
        solver_learner = _make_solver_learner(self.refit_learner, task, split_count=None)
        return None if solver_learner is None else Delegate(solver_learner, task)

    def fit(self, task: LearningTask, rows: np.ndarray | None = None, split_index: int = FULL_FIT) -> Any:
        return self.get_delegate(task).learner.fit(task, rows, split_index)

    def estimate_split_nanoseconds(self, task: LearningTask) -> int:
        return _SOLVED_SPLIT_NANOSECONDS


def make_linear_shortcut(refit_learner: Learner, task: LearningTask, split_count: int) -> LinearLearner | None:
    """Return the shortcut if it is faster than `split_count` refits, and agrees with the estimator on `task`."""
    if split_count < _MIN_SPLIT_COUNT:
        return None
    solver_learner = _make_solver_learner(refit_learner, task, split_count)
    if solver_learner is None or not _verify_full_fit(solver_learner, refit_learner, task):
        return None
    shortcut = LinearLearner(refit_learner)
    shortcut.cache_delegate(task, Delegate(solver_learner, task))
    return shortcut


def _make_solver_learner(refit_learner: Learner, task: LearningTask, split_count: int | None) -> SolverLearner | None:
    """Return a learner whose solver reliably fits all rows of `task`, or None if there is none.

    Given a `split_count`, also return None if that many refits would be faster.
    """
    config = translate_estimator(refit_learner.estimator, task)
    if config is None:
        return None
    try:
        features, read_features = _read_training_features(refit_learner, config, task.data)
    except (ValueError, TypeError):  # a refit either accepts these features or raises the estimator's own error
        return None

    class_count = 0 if task.classes is None else len(task.classes)
    max_coefficient_count = 1 + features.numbers.shape[1] + int(features.first_codes[-1])
    if max_coefficient_count * len(task.y_true) > _MAX_MATRIX_SIZE:
        return None
    solver_type = config.solver_type
    if split_count is not None and not solver_type.is_faster_than_refits(
        max_coefficient_count, class_count, split_count
    ):
        return None

    weights = task.weights if refit_learner.supports_weights else None
    with np.errstate(all="ignore"):
        matrix = ModelMatrix(features, task.y_true, class_count, weights)
    solver_learner = SolverLearner(refit_learner, solver_type(matrix, **config.options), task.data, read_features)
    return None if solver_learner.full_fit is None else solver_learner


def _read_training_features(
    refit_learner: Learner, config: SolverConfig, data: Dataset
) -> tuple[LinearFeatures, FeatureReader]:
    """Return the features of `data`, and a function that reads other data in the same way.

    Raise `TypeError` or `ValueError` if a `ModelMatrix` cannot represent them.
    """
    if is_sparse(refit_learner.get_features(data)):
        raise TypeError("A model matrix cannot hold sparse features.")
    if config.encoder is None:
        read_features = partial(_read_numeric_features, refit_learner, config.is_scaled)
        return read_features(data), read_features

    encoded = encode(data.features)
    if encoded.words is not None:
        raise TypeError("A model matrix cannot hold text columns, whose encoding is sparse.")
    category_counts = np.diff(encoded.schema.first_codes)
    if not config.encoder.may_be_sparse and category_counts.max(initial=0) > MAX_TREE_CATEGORIES:
        raise ValueError(f"Each split would keep its own {MAX_TREE_CATEGORIES} most frequent categories of a column.")
    return _to_linear_features(encoded), partial(_read_encoded_features, encoded.schema)


def _read_numeric_features(refit_learner: Learner, is_scaled: bool, data: Dataset) -> LinearFeatures:
    """Read the features of a model that has no `Encoder`, and so accepts only a matrix of finite numbers."""
    numbers = np.asarray(refit_learner.get_features(data))
    if numbers.dtype.kind not in "biufO" or numbers.ndim != 2 or not numbers.size:
        raise TypeError(f"`X` must be a non-empty numeric matrix, got dtype {numbers.dtype} and shape {numbers.shape}.")
    numbers = numbers.astype(np.float64, copy=False)
    column_sums = np.ones(len(numbers)) @ numbers
    if not np.isfinite(column_sums).all():
        raise ValueError("`X` has missing or infinite values, which the model does not accept; remove or impute them.")
    return LinearFeatures(numbers, is_scaled, _NO_CODES, _NO_FIRST_CODES)


def _read_encoded_features(schema: Schema, data: Dataset) -> LinearFeatures:
    """Encode `data` with the `schema` of the training data."""
    return _to_linear_features(encode_like(data.features, schema, lenient=range(len(schema.kinds))))


def _to_linear_features(encoded: EncodedFeatures) -> LinearFeatures:
    return LinearFeatures(
        get_numeric_matrix(encoded), is_scaled=True, codes=encoded.codes, first_codes=encoded.schema.first_codes
    )


def _verify_full_fit(solver_learner: SolverLearner, refit_learner: Learner, task: LearningTask) -> bool:
    """Return whether the solver and the estimator make the same predictions, when both are fitted to all rows."""
    assert solver_learner.full_fit is not None
    try:
        actual = _predict_continuous(solver_learner.full_fit, task.data)
        expected = _predict_continuous(refit_learner.fit(task), task.data)
        tolerance = _REGRESSION_TOLERANCE * task.y_true.std() if task.classes is None else _PROBABILITY_TOLERANCE
        return bool(np.abs(actual - expected).max() <= tolerance)
    except Exception:  # an estimator that fails here fails again when it is refitted, which reports the error
        return False


def _predict_continuous(predictor: Predictor, data: Dataset) -> np.ndarray:
    """Return a classifier's probabilities, or a regressor's predictions."""
    scores = predictor.predict_scores(data)
    return predictor.predict(data) if scores is None else scores.values
