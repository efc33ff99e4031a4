"""The presets as scikit-learn estimators, and `encoded`, which gives their preprocessing to any other estimator."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Self

import numpy as np
import sklearn
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin, is_regressor
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import Pipeline
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils import get_tags
from threadpoolctl import ThreadpoolController

from .._data.containers import as_column, count_rows, is_sparse
from .._data.labels import encode_labels, regression_target
from .._data.limits import MAX_DENSIFIED_SIZE
from .._errors import InputError
from .preprocessing import Preprocessor

_NEIGHBOR_COUNT = 5
_DEFAULT_MIN_LEAF_SIZE = 20  # scikit-learn's default for boosting, with which it cannot split a small table at all

_TREE_PRESETS = ("tree", "forest", "boosting")
_DENSE_ONLY_PRESETS = ("boosting", "lda")
_UNWEIGHTED_PRESETS = ("knn", "lda")

# A controller finds only the libraries that are already loaded, so these must follow the imports of the estimators.
_BLAS_POOLS = ThreadpoolController().select(user_api="blas")
_OPENMP_POOLS = ThreadpoolController().select(user_api="openmp")
_BLAS_LOCK = threading.Lock()


class _SharedWarningFilter:
    """A context that ignores scikit-learn's warnings about a fit, and that several threads can be in at once.

    Warning filters are process-wide, so the first thread to enter sets them and the last to exit restores them.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._active_count = 0
        self._exit_stack = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._active_count:
                self._exit_stack.enter_context(warnings.catch_warnings(action="ignore", category=ConvergenceWarning))
                warnings.filterwarnings("ignore", "The number of unique classes")
            self._active_count += 1

    def __exit__(self, *exception_info: object) -> None:
        with self._lock:
            self._active_count -= 1
            if not self._active_count:
                self._exit_stack.close()


_WARNING_FILTER = _SharedWarningFilter()


@contextmanager
def _configure_sklearn() -> Iterator[None]:
    """Run scikit-learn on one thread, without input validation or warnings.

    A preset builds its own matrix and parameters, so validation only wastes time, and a user could not act on the
    warnings. Splits already run in parallel. More threads within one slow it down, and make ties depend on `n_jobs`.
    """
    with (
        sklearn.config_context(assume_finite=True, skip_parameter_validation=True),
        _WARNING_FILTER,
        np.errstate(invalid="ignore"),
        _OPENMP_POOLS.limit(limits=1),
        ExitStack() as blas_limit,
    ):
        # BLAS has one limit for the process. Two threads that each set and restored it could leave it at 1.
        if _BLAS_LOCK.acquire(blocking=False):
            blas_limit.callback(_BLAS_LOCK.release)
            blas_limit.enter_context(_BLAS_POOLS.limit(limits=1))
        yield


class Preset(BaseEstimator):
    """A `Preprocessor` and the model called `name`, which become `preprocessor_` and `learner_` when fitted.

    It is one estimator rather than a `Pipeline`, whose own checks take longer than a small fit.
    """

    def __init__(self, name: str = "tree", random_state: int | None = None) -> None:
        self.name = name
        self.random_state = random_state

    def _serialize_settings(self) -> dict[str, Any]:
        return {"preset": self.name, "is_regressor": is_regressor(self), "random_state": self.random_state}

    @property
    def supports_weights(self) -> bool:
        return self.name not in _UNWEIGHTED_PRESETS

    @property
    def _is_tree_based(self) -> bool:
        return self.name in _TREE_PRESETS

    @property
    def _supports_sparse(self) -> bool:
        return self.name not in _DENSE_ONLY_PRESETS

    def to_pipeline_steps(self, row_count: int) -> list[tuple[str, Any]]:
        """Return the steps of an equivalent pipeline, for `row_count` training rows that are not all identical."""
        return [("encode", Encoder(self._is_tree_based, self._supports_sparse)), ("model", self._make_model(row_count))]

    def _make_model(self, row_count: int) -> Any:
        """Return the unfitted scikit-learn model for `row_count` training rows."""
        raise NotImplementedError

    def _make_boosting_model(self, model_type: type, row_count: int) -> Any:
        """Early stopping is off, because it would hold out random rows regardless of their groups and time."""
        min_leaf_size = min(_DEFAULT_MIN_LEAF_SIZE, max(1, row_count // 10))
        return model_type(min_samples_leaf=min_leaf_size, early_stopping=False, random_state=self.random_state)

    def _fit_model(self, model: Any, X: Any, y: np.ndarray, sample_weight: Any) -> Self:
        self.preprocessor_: Preprocessor | None = None
        if isinstance(model, DummyClassifier | DummyRegressor):
            matrix = _make_placeholder_matrix(X)
        else:
            self.preprocessor_ = Preprocessor(self._is_tree_based, self._supports_sparse)
            matrix = self._to_supported_format(self.preprocessor_.fit_transform(X))
        if isinstance(model, LinearDiscriminantAnalysis) and _is_constant_within_classes(matrix, y):
            model = KNeighborsClassifier(1)  # scikit-learn's discriminant fails, and this is its zero-variance limit
        with _configure_sklearn():
            if sample_weight is None:
                self.learner_ = model.fit(matrix, y)
            else:
                self.learner_ = model.fit(matrix, y, sample_weight=sample_weight)
        return self

    def _call_model(self, method: str, X: Any) -> np.ndarray:
        """Preprocess `X`, and pass it to the fitted model's `method`."""
        if self.preprocessor_ is None:
            matrix = _make_placeholder_matrix(X)
        else:
            matrix = self._to_supported_format(self.preprocessor_.transform(X))
        with _configure_sklearn():
            return getattr(self.learner_, method)(matrix)

    def _to_supported_format(self, matrix: Any) -> Any:
        """Convert a sparse `matrix` to a dense one if the model needs that."""
        if self._supports_sparse or not is_sparse(matrix):
            return matrix
        row_count, column_count = matrix.shape
        if row_count * column_count > MAX_DENSIFIED_SIZE:
            raise InputError(
                f"The preset {self.name} needs a dense matrix, but {row_count:,} rows by {column_count:,} columns "
                f"exceed the limit of {MAX_DENSIFIED_SIZE:,} values; use logistic or forest."
            )
        return matrix.toarray()


class PresetClassifier(ClassifierMixin, Preset):
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self.classes_, codes = encode_labels(as_column(y), batch=True)
        model = self._make_model(len(codes)) if len(self.classes_) > 1 else DummyClassifier()
        return self._fit_model(model, X, codes, sample_weight)

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[self._call_model("predict", X)]

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._call_model("predict_proba", X)

    def _make_model(self, row_count: int) -> Any:
        match self.name:
            case "logistic":
                return LogisticRegression(solver="newton-cg", tol=1e-7)
            case "tree":
                return DecisionTreeClassifier(random_state=self.random_state)
            case "forest":
                return RandomForestClassifier(random_state=self.random_state)
            case "boosting":
                return self._make_boosting_model(HistGradientBoostingClassifier, row_count)
            case "lda":
                return LinearDiscriminantAnalysis()
            case "knn":
                return KNeighborsClassifier(min(_NEIGHBOR_COUNT, row_count))
        return DummyClassifier()  # "majority"


class PresetRegressor(RegressorMixin, Preset):
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        target = regression_target(as_column(y))
        # Trees stop splitting at a fixed variance, so the target is standardised to make its unit irrelevant.
        self.target_mean_ = target.mean()
        self.target_scale_ = target.std() or 1.0
        standardized = (target - self.target_mean_) / self.target_scale_
        return self._fit_model(self._make_model(len(target)), X, standardized, sample_weight)

    def predict(self, X: Any) -> np.ndarray:
        return self.target_mean_ + self.target_scale_ * self._call_model("predict", X)

    def _make_model(self, row_count: int) -> Any:
        match self.name:
            case "linear":
                return Ridge()
            case "tree":
                return DecisionTreeRegressor(random_state=self.random_state)
            case "forest":
                return RandomForestRegressor(random_state=self.random_state)
            case "boosting":
                return self._make_boosting_model(HistGradientBoostingRegressor, row_count)
            case "knn":
                return KNeighborsRegressor(min(_NEIGHBOR_COUNT, row_count))
        return DummyRegressor()  # "mean"


def _is_constant_within_classes(matrix: np.ndarray, class_indices: np.ndarray) -> bool:
    """Return whether every row of `matrix` equals the first row of its class."""
    _, first_row_of_class = np.unique(class_indices, return_index=True)
    return np.array_equal(matrix, matrix[first_row_of_class[class_indices]])


def _make_placeholder_matrix(X: Any) -> np.ndarray:
    """Return one column of zeros, for a model that ignores the features."""
    return np.zeros((count_rows(X), 1))


class Encoder(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """The presets' encoding, as a scikit-learn transformer. Its parameters are those of `Preprocessor`."""

    def __init__(self, for_trees: bool = False, may_be_sparse: bool = False) -> None:
        self.for_trees = for_trees
        self.may_be_sparse = may_be_sparse

    def _serialize_settings(self) -> dict[str, Any]:
        return {"encoder": {"for_trees": self.for_trees, "may_be_sparse": self.may_be_sparse}}

    def fit(self, X: Any, y: Any = None) -> Self:
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        self.preprocessor_ = Preprocessor(self.for_trees, self.may_be_sparse)
        return self.preprocessor_.fit_transform(X)

    def transform(self, X: Any) -> Any:
        return self.preprocessor_.transform(X)


def encoded(estimator: Any) -> Pipeline:
    """Put the presets' encoding before `estimator`, so that it accepts text, dates and missing values.

    Numbers and dates are centred and scaled, and a missing one is replaced with the median. Categories are one-hot
    encoded. All of this is learnt from the training rows of each fit. The result is a pipeline, whose steps are named
    "encode" and "model".
    """
    if isinstance(estimator, type) or not hasattr(estimator, "fit"):
        raise InputError(f"`estimator` must be an estimator instance, such as LogisticRegression(), got {estimator!r}.")
    for_trees = type(estimator).__module__.startswith(("sklearn.tree", "sklearn.ensemble"))
    may_be_sparse = hasattr(estimator, "__sklearn_tags__") and get_tags(estimator).input_tags.sparse
    return Pipeline([("encode", Encoder(for_trees, may_be_sparse)), ("model", estimator)])
