"""`RefitLearner`: resamples any scikit-learn estimator by fitting a clone of it to each split."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from inspect import signature
from typing import Any

import numpy as np

from .._data.columns import Column, DictionaryColumn, Frame, factorize, is_missing, to_string_forms
from .._data.containers import as_column, is_sparse, take_rows
from .._data.dataset import Dataset
from .._data.labels import LabelIndex
from .._errors import InputError, format_list
from .._metrics.base import Response
from .._metrics.predictions import FULL_FIT, PredictionBatch, Scores, check_probabilities
from .._resampling.splits import Splits
from .base import Learner, Predictor
from .introspection import attach_groups, clone_with_seeds, enable_routing, list_components, needs_groups
from .task import LearningTask

# Matches the message of an estimator that cannot convert text, dates or missing values to numbers.
_CONVERSION_ERROR_PATTERN = re.compile(r"convert|strings?\b|dtype|Timestamp|datetime|NaN", re.IGNORECASE)
_MAX_QUOTED_LENGTH = 200  # characters of that message


class RefitLearner(Learner):
    def __init__(
        self, estimator: Any, name: str, response: Response, uses_internal_features: bool | None = None
    ) -> None:
        """With `uses_internal_features`, the estimator gets `Dataset.features` rather than the user's container.

        That saves converting a frame for every fit, and is the default for foldwise's own estimators.
        """
        self.estimator = estimator
        self.name = name
        self.response = response
        if uses_internal_features is None:
            uses_internal_features = is_foldwise_estimator(estimator)
        self.uses_internal_features = uses_internal_features
        self.rarely_overfits = any(base.__name__ in ("NaiveBayes", "_BaseNB") for base in type(estimator).__mro__)

    @property
    def supports_weights(self) -> bool:  # type: ignore[override]
        return self._weight_parameter is not None

    @cached_property
    def _is_pairwise(self) -> bool:
        """Whether `X` is a precomputed kernel or distance matrix."""
        return hasattr(self.estimator, "_get_param_names") and self.estimator.__sklearn_tags__().input_tags.pairwise

    @cached_property
    def _has_precomputed_kernel(self) -> bool:
        return any(getattr(component, "kernel", None) == "precomputed" for component in list_components(self.estimator))

    @cached_property
    def _has_column_transformer(self) -> bool:
        """Whether the estimator selects columns, and so may depend on their positions."""
        return any(type(component).__name__ == "ColumnTransformer" for component in list_components(self.estimator))

    @cached_property
    def _needs_groups(self) -> bool:
        """Whether `fit` routes `groups` to a nested object, such as the `GroupKFold` of a search."""
        return needs_groups(self.estimator, "fit")

    @cached_property
    def _weight_parameter(self) -> str | None:
        """The keyword by which `fit` takes weights, or None. A pipeline passes them to its last step."""
        from sklearn import get_config

        final_step = self.estimator
        prefix = ""
        while type(final_step).__name__ == "Pipeline" and not get_config()["enable_metadata_routing"]:
            step_name, final_step = final_step.steps[-1]
            prefix += f"{step_name}__"
        if not getattr(final_step, "supports_weights", True):
            return None
        if "sample_weight" not in signature(final_step.fit).parameters or self._needs_groups:
            return None
        return f"{prefix}sample_weight"

    def get_features(self, data: Dataset) -> Any:
        return data.features if self.uses_internal_features else data.native

    def select_inputs(self, data: Dataset, rows: np.ndarray | None, train_source_rows: np.ndarray | None) -> Any:
        """Return the estimator's `X` for `rows` of `data`, or for all rows.

        A pairwise matrix keeps only the columns `train_source_rows`: the training rows' indices in the user's table.
        """
        X = self.get_features(data)
        if rows is not None:
            X = take_rows(X, rows)
        if not self._is_pairwise:
            return X
        if not is_sparse(X):
            X = np.asarray(X)
        X = X[:, slice(None) if train_source_rows is None else train_source_rows]
        # An entry that a sparse matrix omits is a large distance, but a kernel value of 0, and kernel machines reject
        # a sparse kernel.
        return X.toarray() if hasattr(X, "toarray") and self._has_precomputed_kernel else X

    def fit(self, task: LearningTask, rows: np.ndarray | None = None, split_index: int = FULL_FIT) -> "FittedEstimator":
        if self.uses_internal_features or task.data.X_with_time is None:
            return self._fit_clone(task, rows, split_index, with_time=False)
        # The time column was detected and removed from the features, but the estimator may expect it. Try the more
        # likely layout first and, if both fail, raise the first error.
        with_time = self._has_column_transformer
        try:
            return self._fit_clone(task, rows, split_index, with_time)
        except Exception:
            with suppress(Exception):
                return self._fit_clone(task, rows, split_index, not with_time)
            raise

    def _fit_clone(
        self, task: LearningTask, rows: np.ndarray | None, split_index: int, with_time: bool
    ) -> "FittedEstimator":
        data = task.data
        model = clone_with_seeds(self.estimator, task.seed, split_index)
        selection = slice(None) if rows is None else rows
        train_source_rows = rows if data.source_rows is None else data.source_rows[selection]
        X = self.select_inputs(data.as_given if with_time else data, rows, train_source_rows)
        y = task.y[selection]
        groups = None if data.group_codes is None else data.group_codes[selection]

        if groups is not None and self._needs_groups:
            with enable_routing():
                model.fit(X, y, groups=groups)
        else:
            if groups is not None:
                attach_groups(model, groups)
            if task.weights is not None and self._weight_parameter is not None:
                model.fit(X, y, **{self._weight_parameter: task.weights[selection]})
            else:
                model.fit(X, y)
        return FittedEstimator(self, model, task.classes, train_source_rows, with_time)

    def predict_splits(self, task: LearningTask, splits: Splits, progress: bool | None) -> Iterator[PredictionBatch]:
        if any(_is_frozen_predictor(component) for component in list_components(self.estimator)):
            raise InputError(
                "The model contains a FrozenEstimator, which is never refitted, so resampling may test it on its own "
                "training rows. Pass unseen rows as `test=`, or pass its predictions to `score`."
            )
        return super().predict_splits(task, splits, progress)

    @contextmanager
    def annotate_errors(self, data: Dataset, location: str) -> Iterator[None]:
        """Also replace an estimator's failure to convert its features with an `InputError` that names the columns."""
        try:
            with super().annotate_errors(data, location):
                yield
        except (ValueError, TypeError) as error:
            is_third_party_error = not (self.uses_internal_features or isinstance(error, InputError))
            if not (is_third_party_error and _CONVERSION_ERROR_PATTERN.search(str(error))):
                raise
            column_names = _list_columns_to_encode(data)
            if not column_names:
                raise
            reason = str(error).splitlines()[0][:_MAX_QUOTED_LENGTH]
            raise InputError(
                f"{self.name} cannot read the text, dates or missing cells in {format_list(column_names)} "
                f"({reason}). Pass fw.encoded(model), which turns them into numbers."
            ) from error


def _is_frozen_predictor(component: Any) -> bool:
    return type(component).__name__ == "FrozenEstimator" and hasattr(component, "predict")


def _list_columns_to_encode(data: Dataset) -> list[Any]:
    """Return the names of the columns that have text or missing values, or that were parsed as numbers or dates."""
    features = data.features_if_tabular
    if not isinstance(features, Frame):
        return []
    names = [
        name for name, column in features.items() if isinstance(column, DictionaryColumn) or is_missing(column).any()
    ]
    conversions = data.origin.reading
    return list(dict.fromkeys([*names, *conversions.numbers, *conversions.dates]))


def is_foldwise_estimator(estimator: Any) -> bool:
    """Return whether `estimator`, or the first step of a pipeline, is defined by foldwise."""
    first_step = estimator.steps[0][1] if type(estimator).__name__ == "Pipeline" else estimator
    return type(first_step).__module__.startswith("foldwise.")


@dataclass(frozen=True, eq=False)
class FittedEstimator(Predictor):
    """Validates the predictions of a fitted scikit-learn `model`, and converts its labels to indices into `classes`."""

    learner: RefitLearner
    model: Any
    classes: np.ndarray | None  # None for a regressor
    train_source_rows: np.ndarray | None = None  # for `RefitLearner.select_inputs`
    with_time: bool = False  # whether the features include a detected time column

    def predict(self, data: Dataset, rows: np.ndarray | None = None) -> np.ndarray:
        y_pred = as_column(self.model.predict(self._select_inputs(data, rows)))
        row_count = len(data if rows is None else rows)
        if len(y_pred) != row_count or is_missing(y_pred).any():
            raise InputError(
                f"The model must predict every row, got {np.count_nonzero(~is_missing(y_pred)):,} predictions that are "
                f"not missing or NaN for {row_count:,} rows."
            )
        if self.classes is not None:
            return _find_class_indices(y_pred, self.classes)
        if isinstance(y_pred, DictionaryColumn) or np.isinf(y_pred).any():
            raise InputError("The regressor's predictions are not all finite numbers; check its parameters.")
        return y_pred

    def predict_scores(
        self, data: Dataset, rows: np.ndarray | None = None, prefer_decision: bool = False
    ) -> Scores | None:
        if self.classes is None:
            return None
        methods = ("decision_function", "predict_proba") if prefer_decision else ("predict_proba", "decision_function")
        method = next((name for name in methods if hasattr(self.model, name)), None)
        if method is None:
            return None
        values = np.asarray(getattr(self.model, method)(self._select_inputs(data, rows)), np.float64)
        if method == "decision_function" and values.ndim == 1:
            values = np.column_stack([-values, values])

        # The model has no column for a class that its training rows lacked.
        model_classes = getattr(self.model, "classes_", None)
        if model_classes is None:
            class_indices = np.arange(len(self.classes))
        else:
            class_indices = _find_class_indices(as_column(model_classes), self.classes)
        expected_shape = len(data if rows is None else rows), len(class_indices)
        if values.shape != expected_shape or np.isnan(values).any():
            raise InputError(
                f"The model's {method} must return a number for each row and class, in shape {expected_shape}, "
                f"got shape {values.shape} with {np.count_nonzero(np.isnan(values)):,} NaN."
            )
        if method == "predict_proba":
            check_probabilities(values, "The model's predict_proba")
        scores = Scores(values, "probability" if method == "predict_proba" else "decision")
        return scores.widened(class_indices, len(self.classes))

    def _select_inputs(self, data: Dataset, rows: np.ndarray | None) -> Any:
        return self.learner.select_inputs(data.as_given if self.with_time else data, rows, self.train_source_rows)


def _find_class_indices(labels: Column, classes: np.ndarray) -> np.ndarray:
    """Return the index in `classes` of each of a model's `labels`, matching them by their string forms."""
    distinct = factorize(labels)
    indices = LabelIndex(to_string_forms(classes)).find(to_string_forms(distinct.values))
    if (indices < 0).any():
        raise InputError(
            f"The model predicted {format_list(distinct.values[indices < 0])}, which the target does not contain; "
            "use a classifier, or a model that scikit-learn recognises as a regressor."
        )
    return indices[distinct.codes]
