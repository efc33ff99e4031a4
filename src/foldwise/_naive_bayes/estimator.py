"""`NaiveBayes`: the scikit-learn estimator."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import DataConversionWarning, NotFittedError

from .._data.columns import Frame
from .._data.containers import as_column, check_same_order
from .._data.dataset import DataOrigin, Dataset, Roles, check_not_empty
from .._data.encoding import EncodedFeatures
from .._data.guesses import find_texts
from .._data.inputs import open_data, open_new
from .._data.labels import Labels, encode_labels, unite_classes
from .._data.schema import CATEGORICAL, KINDS, Kinds
from .._errors import InputError, format_list
from .._formatting import format_count
from .._runtime.atomic import PathLike
from .explanation import Explanation, explain_predictions
from .fitting import fit_batches, fit_next_batch
from .kernels import JOINT, LOG_POSTERIOR, POSTERIOR
from .merging import IncrementalModel, merge_models
from .model import BayesModel
from .saving import load_model, save_model
from .settings import BayesSettings
from .summary import ModelSummary

_COUNT_KINDS = "multinomial", "complement", "poisson"
_DISCRETE_KINDS = (*_COUNT_KINDS, "bernoulli", "categorical")
_MAX_WEIGHT = 1e20


class NaiveBayes(ClassifierMixin, BaseEstimator):
    """Naive Bayes classifier for columns of mixed kinds. It skips missing values and unseen categories.

    `X` may be an array, a sparse matrix, a pandas, polars or Arrow table, or the path of a file. `y` is the
    labels, or the name of their column. Named columns are matched by name.

    Parameters
    ----------
    alpha
        The pseudocount that is added to every count of a category, a word or a binary feature.
    variance_prior
        The weight v, in rows, of the pooled variance in each class's variance: (SS + v pooled) / (n + v), where SS is
        the class's sum of squared deviations and n is its number of observed values.
    priors
        The prior probabilities of the classes, in sorted order or as a dict by label. By default, each is the class's
        fraction of the rows.
    kinds
        "gaussian", "kernel", "poisson", "categorical", "text", "multinomial", "complement" or "bernoulli", for all
        columns or as a dict by name or position. The single value "kernel" applies only to the numeric columns. By
        default, numbers are Gaussian, free text is text, other columns are categorical, and a sparse matrix is
        multinomial.

    Attributes
    ----------
    classes_, class_count_
        The sorted labels, and the total weight of each.
    kinds_
        The kind of each column.
    n_features_in_, feature_names_in_
        As in scikit-learn.
    """

    def __init__(
        self, alpha: float = 1.0, variance_prior: float = 1.0, priors: Any = None, kinds: Kinds = None
    ) -> None:
        self.alpha = alpha
        self.variance_prior = variance_prior
        self.priors = priors
        self.kinds = kinds

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, guess: bool = True, executor: Executor | None = None
    ) -> Self:
        """Fit the model, discarding any earlier fit. A large file is streamed.

        A weight of 2 is equivalent to repeating a row, and 0 to dropping it. `guess=False` turns off the guesses about
        values and rows. The model converts new rows in the same way as its training rows. With an `executor`, such as
        Dask's `client.get_executor()`, each worker reads some of the files of a directory.
        """
        roles = _make_roles(X, y, sample_weight)
        if executor is not None:
            from .distributed import fit_on_executor

            model, description = fit_on_executor(executor, X, roles, self._make_settings(), guess)
            _warn_of_unlabeled_rows(description.unlabelled)
            return self._set_model(model)

        source = open_data(X, roles, self.kinds, guess, for_fit=True)
        unlabeled_count = 0

        def count_unlabeled_rows(batches: Iterable[Dataset]) -> Iterator[Dataset]:
            nonlocal unlabeled_count
            for batch in batches:
                unlabeled_count += batch.unlabelled
                yield batch

        model = fit_batches(source, count_unlabeled_rows, self._make_settings(), n_jobs=-1)
        if not model.statistics.class_sizes.any():
            raise InputError("Every weight in `sample_weight` is zero; give some rows a positive weight.")
        _warn_of_unlabeled_rows(unlabeled_count)
        return self._set_model(model)

    def partial_fit(
        self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None, *, guess: bool = True
    ) -> Self:
        """Update the model with more rows. The result is that of one `fit` to all the rows so far.

        Any batch may add classes and categories. `classes` adds labels to `classes_` before any row has them.
        """
        roles = _make_roles(X, y, sample_weight)
        previous: IncrementalModel | None = getattr(self, "_incremental_model", None)
        if previous is None:
            data = open_data(X, roles, self.kinds, guess, for_fit=True).load()
        else:
            first_part = previous.first_part
            conversions = first_part.conversions if guess else first_part.conversions._replace(guess=False)
            origin = DataOrigin(layout=first_part.file_layout, reading=conversions)
            data = open_new(X, roles, first_part.schema, origin).load()
            _warn_of_undetected_text(data, first_part)
        check_not_empty(len(data), data.unlabelled, data.origin)
        _warn_of_unlabeled_rows(data.unlabelled)
        labels = encode_labels(data.target, data.origin.target_phrase, batch=True)
        if classes is not None:
            declared_classes = encode_labels(as_column(classes), batch=True).classes
            all_classes, class_indices, _ = unite_classes(labels.classes, declared_classes, by_value=True)
            labels = Labels(all_classes, class_indices.astype(np.uint32)[labels.codes])
        updated = fit_next_batch(data, labels, self._make_settings(), previous, n_jobs=-1, match_by_value=True)
        return self._set_incremental_model(updated)

    def merge(self, other: "NaiveBayes") -> "NaiveBayes":
        """Return a new model, as if it were fitted to the rows of both. Neither model is modified."""
        if not isinstance(other, NaiveBayes):
            raise InputError(f"`other` must be a NaiveBayes, got {type(other).__name__}.")
        model = self._get_model()
        other_model = other._get_model()
        differing_names = [
            f"`{name}`"
            for name in ("alpha", "variance_prior", "priors")
            if not np.array_equal(getattr(model.settings, name), getattr(other_model.settings, name))
        ]
        if differing_names:
            raise InputError(
                f"Cannot merge models that differ in {', '.join(differing_names)}; fit both with the same settings."
            )
        return type(self)(**self.get_params(deep=False))._set_model(merge_models(model, other_model))

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class of each row. A tie goes to the first in `classes_`."""
        model = self._get_model()
        # The indices are always valid, so `take` does not need to check them.
        return _map_batches(lambda encoded: model.classes.take(model.predict(encoded), mode="clip"), model, X)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each row's probability of each class, in the order of `classes_`."""
        return self._compute_scores(X, POSTERIOR)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the logarithm of `predict_proba`, computed without underflow."""
        return self._compute_scores(X, LOG_POSTERIOR)

    def predict_joint_log_proba(self, X: Any) -> np.ndarray:
        """Return log P(class) + log P(observed values | class), for each row and class."""
        return self._compute_scores(X, JOINT)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy, as in scikit-learn."""
        check_same_order({"X": X, "y": y, "sample_weight": sample_weight}.items())
        return super().score(X, y, sample_weight)

    def explain(self, X: Any) -> Explanation:
        """Return each column's contribution to the log odds of the predicted class against the runner-up."""
        model = self._get_model()
        (encoded,) = model.iter_encoded_batches(X, as_one_batch=True)
        return explain_predictions(model, encoded)

    def summary(self) -> ModelSummary:
        """Return the priors, and each column's means, standard deviations or category probabilities by class."""
        return ModelSummary(self._get_model())

    def save(self, path: PathLike) -> None:
        """Write the model as JSON. The write is atomic, so a failure leaves no partial file."""
        save_model(self._get_model(), path)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a model that `save` or `foldwise fit` wrote. No code in the file is executed."""
        model = load_model(path)
        settings = model.settings
        return cls(settings.alpha, settings.variance_prior, settings.priors, settings.kinds)._set_model(model)

    @property
    def class_count_(self) -> np.ndarray:
        return self._get_model().class_sizes.copy()

    @property
    def kinds_(self) -> list[str]:
        return [KINDS[kind] for kind in self._get_model().schema.kinds.tolist()]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = self.kinds in _COUNT_KINDS
        tags.classifier_tags.poor_score = self.kinds in _DISCRETE_KINDS
        return tags

    def _make_settings(self) -> BayesSettings:
        return BayesSettings(self.alpha, self.variance_prior, self.priors, self.kinds)

    def _set_model(self, model: BayesModel) -> Self:
        return self._set_incremental_model(IncrementalModel((model,)))

    def _set_incremental_model(self, model: IncrementalModel) -> Self:
        """Store `model`, and set scikit-learn's fitted attributes without merging its parts."""
        self._incremental_model = model
        self.classes_ = model.classes
        schema = model.first_part.schema
        self.n_features_in_ = len(schema.kinds)
        self.__dict__.pop("feature_names_in_", None)
        if schema.names is not None and all(isinstance(name, str) for name in schema.names):
            self.feature_names_in_ = np.array(schema.names, object)
        return self

    def _get_model(self) -> BayesModel:
        if "_incremental_model" not in vars(self):
            raise NotFittedError("This NaiveBayes is not fitted yet; call `fit` first.")
        return self._incremental_model.merged

    def _compute_scores(self, X: Any, form: int) -> np.ndarray:
        model = self._get_model()
        return _map_batches(lambda encoded: model.compute_scores(encoded, form), model, X)


def _map_batches(function: Callable[[EncodedFeatures], np.ndarray], model: BayesModel, X: Any) -> np.ndarray:
    """Apply `function` to each batch of `X`, as `model` encodes it, and concatenate the results."""
    results = list(map(function, model.iter_encoded_batches(X)))
    return results[0] if len(results) == 1 else np.concatenate(results)


def _make_roles(X: Any, y: Any, sample_weight: Any) -> Roles:
    """Validate the target and the weights of a fit."""
    is_column_vector = tuple(getattr(y, "shape", ()))[1:] == (1,)
    if is_column_vector:
        message = "A column-vector y was passed when a 1d array was expected; y.ravel() gives one."
        warnings.warn(message, DataConversionWarning, stacklevel=3)
    check_same_order({"X": X, "y": y, "sample_weight": sample_weight}.items())
    if sample_weight is None:
        return Roles(y)
    weights = np.array(sample_weight, np.float64, order="C")
    if weights.ndim > 1:
        raise InputError(f"`sample_weight` must have one number per row, got shape {weights.shape}.")
    is_valid = (weights >= 0) & (weights < _MAX_WEIGHT)
    if not is_valid.all():
        raise InputError(
            f"`sample_weight` must be at least 0 and below {_MAX_WEIGHT:g}, got {weights[~is_valid][0]:g}."
        )
    return Roles(y, weights=weights)


def _warn_of_unlabeled_rows(row_count: int) -> None:
    if row_count:
        warnings.warn(f"Left out: {format_count(row_count, 'row')} with no label.", UserWarning, stacklevel=3)


def _warn_of_undetected_text(data: Dataset, first_part: BayesModel) -> None:
    """Warn if `data` has free text in a column that is categorical because the first batch was too small to tell."""
    features = data.features
    if not (first_part.conversions.guess and first_part.settings.kinds is None and isinstance(features, Frame)):
        return
    schema = first_part.schema
    categorical_names = {schema.name(j) for j in schema.positions[CATEGORICAL]}
    text_names = find_texts(features, categorical_names.__contains__)
    if text_names:
        warnings.warn(
            f"{format_list(sorted(map(str, text_names)))} looks like free text, but the first batch made it "
            'categorical; start again with `kinds={name: "text"}`.',
            stacklevel=3,
        )
