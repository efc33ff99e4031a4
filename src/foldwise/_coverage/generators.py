"""Generate synthetic tables with a known Bayes error, which is the lowest error that any rule can attain.

A seed's table depends on the order of the random draws, so that order must not change.
"""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from .._data.columns import DictionaryColumn, Frame
from .._data.limits import MAX_CLASSES
from .._errors import InputError, check_count
from .._naive_bayes.settings import BayesSettings

# The default Bayes error, as a fraction of the way from `min_error` to `max_error`. It is 0.2 for two equal classes.
_DEFAULT_DIFFICULTY = 0.4
_ERROR_RANGE_TOLERANCE = 1e-9
_MAX_SIGNAL = 2.0**20
# The bisection for the signal stops at this relative width, or when that width falls below the absolute minimum.
_SIGNAL_RELATIVE_TOLERANCE = 1e-7
_MIN_SIGNAL_TOLERANCE = 1e-16


class GeneratedTable(NamedTuple):
    X: Any
    y: np.ndarray
    bayes_error: float  # the error of the generator's Bayes rule on this table


class ClassAssignment(NamedTuple):
    """The class of each row of a table to generate, and the range of Bayes errors that those classes allow."""

    log_priors: np.ndarray  # (class_count,)
    true_classes: np.ndarray  # (row_count,): the class whose distribution generates the row's features
    labels: np.ndarray  # (row_count,): `true_classes` after label noise
    min_error: float  # the label noise
    max_error: float  # the error of always predicting the majority class

    @property
    def row_count(self) -> int:
        return len(self.true_classes)

    @property
    def class_count(self) -> int:
        return len(self.log_priors)


def draw_classes(
    rng: np.random.Generator, row_count: int, class_count: int, priors: Any, label_noise: float
) -> ClassAssignment:
    """Assign classes and label noise in exact proportions, so that the table itself has the requested errors."""
    class_count = check_count("classes", class_count, minimum=2, maximum=MAX_CLASSES)
    row_count = check_count("rows", row_count, minimum=class_count)
    if priors is None:
        fractions = np.full(class_count, 1 / class_count)
    else:
        fractions = BayesSettings(priors=priors).make_smoothing(np.arange(class_count)).priors
    _check_range("`label_noise`", label_noise, 0, 1 - 1 / class_count)

    # The rows start sorted by class, and the noisy ones are evenly spaced, so each class gets the same noise rate.
    quantiles = (np.arange(row_count) + 0.5) / row_count
    true_classes = np.searchsorted(np.cumsum(fractions)[:-1], quantiles)
    cumulative_noisy_counts = np.floor(np.arange(row_count + 1) * label_noise + 0.5)
    is_noisy = np.diff(cumulative_noisy_counts) > 0
    labels = (true_classes + is_noisy * rng.integers(1, class_count, row_count)) % class_count
    order = rng.permutation(row_count)

    majority_fraction = fractions.max()
    max_error = 1 - majority_fraction * (1 - label_noise) - (1 - majority_fraction) * label_noise / (class_count - 1)
    with np.errstate(divide="ignore"):
        log_priors = np.log(fractions)
    return ClassAssignment(log_priors, true_classes[order], labels[order], min_error=label_noise, max_error=max_error)


def generate_gaussian_table(
    rng: np.random.Generator,
    classes: ClassAssignment,
    bayes_error: float | None,
    feature_count: int,
    noise_column_count: int,
    correlation: float,
    degrees_of_freedom: float | None,
) -> GeneratedTable:
    """Generate rows of noise + signal * (class mean), with the `signal` at which the Bayes error is `bayes_error`.

    The noise is normal, or multivariate t if `degrees_of_freedom` is given.
    """
    row_count = classes.row_count
    cholesky_factor = _make_cholesky_factor(feature_count, correlation)
    # The noise (row_count, feature_count) and the means (class_count, feature_count) are in whitened coordinates.
    noise = _draw_noise(rng, row_count, feature_count, degrees_of_freedom)
    means = np.linalg.solve(cholesky_factor, rng.standard_normal((feature_count, classes.class_count))).T

    # A row's squared distance from each class mean is a quadratic in the signal, with these coefficients.
    gram = means @ means.T
    projections = noise @ means.T
    constant = (noise**2).sum(axis=1, keepdims=True)
    linear = 2 * (projections[np.arange(row_count), classes.true_classes, None] - projections)
    quadratic = (gram.diagonal()[:, None] + gram.diagonal() - 2 * gram)[classes.true_classes]

    def compute_log_likelihoods(signal: float) -> np.ndarray:
        squared_distances = constant + signal * (linear + signal * quadratic)
        if degrees_of_freedom is None:
            return -squared_distances / 2
        return -(degrees_of_freedom + feature_count) / 2 * np.log1p(squared_distances / degrees_of_freedom)

    signal, attained_error = _find_signal(compute_log_likelihoods, classes, bayes_error)
    features = (noise + signal * means[classes.true_classes]) @ cholesky_factor.T
    noise_columns = _draw_noise_columns(rng, row_count, noise_column_count, degrees_of_freedom)
    return GeneratedTable(np.hstack([features, noise_columns]), classes.labels, attained_error)


def generate_categorical_table(
    rng: np.random.Generator,
    classes: ClassAssignment,
    bayes_error: float | None,
    feature_count: int,
    noise_column_count: int,
    category_count: int,
) -> GeneratedTable:
    """Generate columns whose category probabilities in each class are softmax(signal * random logits)."""
    feature_count = check_count("features", feature_count)
    category_count = check_count("levels", category_count, minimum=2)
    noise_column_count = check_count("useless", noise_column_count, minimum=0)
    logits = rng.standard_normal((feature_count, classes.class_count, category_count))
    logits -= logits.mean(axis=1, keepdims=True)  # so that no category is favoured by every class
    logits -= logits.max(axis=2, keepdims=True)  # so that exp cannot overflow
    # Each class's probabilities sum to 1, so in their running total over all classes, class k spans [k, k + 1). With
    # uniform values that are shifted by the class, one search of that total samples the rows of every class.
    shifted_uniforms = rng.random((feature_count, classes.row_count)) + classes.true_classes

    def compute_log_probabilities(signal: float) -> np.ndarray:
        """Return an array (feature_count, class_count, category_count)."""
        return signal * logits - np.log(np.exp(signal * logits).sum(axis=2, keepdims=True))

    def sample_codes(log_probabilities: np.ndarray) -> list[np.ndarray]:
        """Return each feature's category codes (row_count,). Every call uses the same uniform values."""
        columns = []
        for table, uniforms in zip(log_probabilities, shifted_uniforms, strict=True):
            flat_indices = np.searchsorted(np.exp(table).cumsum(), uniforms)
            columns.append(np.clip(flat_indices - category_count * classes.true_classes, 0, category_count - 1))
        return columns

    def compute_log_likelihoods(signal: float) -> Any:
        log_probabilities = compute_log_probabilities(signal)
        columns = sample_codes(log_probabilities)
        return sum(table.T[codes] for codes, table in zip(columns, log_probabilities, strict=True))

    signal, attained_error = _find_signal(compute_log_likelihoods, classes, bayes_error)
    code_columns = sample_codes(compute_log_probabilities(signal))
    code_columns.extend(rng.integers(category_count, size=(noise_column_count, classes.row_count)))
    categories = np.array([f"level {code + 1}" for code in range(category_count)], object)
    names = tuple(f"x{j + 1}" for j in range(len(code_columns)))
    columns = tuple(DictionaryColumn(categories, codes.astype(np.int32)) for codes in code_columns)
    return GeneratedTable(Frame(names, columns), classes.labels, attained_error)


def generate_regression_table(
    rng: np.random.Generator,
    row_count: int,
    bayes_error: float,
    feature_count: int,
    noise_column_count: int,
    correlation: float,
    degrees_of_freedom: float | None,
) -> GeneratedTable:
    """Generate a linear signal with variance 1, plus noise whose mean square on the table is `bayes_error`."""
    row_count = check_count("rows", row_count, minimum=2)
    cholesky_factor = _make_cholesky_factor(feature_count, correlation)
    _check_range("`bayes_error`", bayes_error, 0, math.inf)
    features = rng.standard_normal((row_count, feature_count)) @ cholesky_factor.T
    signal = features @ rng.standard_normal(feature_count)
    noise = _draw_noise(rng, row_count, 1, degrees_of_freedom)[:, 0]
    y = signal / signal.std() + noise * math.sqrt(bayes_error / np.mean(noise**2))
    noise_columns = _draw_noise_columns(rng, row_count, noise_column_count, degrees_of_freedom=None)
    return GeneratedTable(np.hstack([features, noise_columns]), y, float(bayes_error))


def _find_signal(
    compute_log_likelihoods: Callable[[float], np.ndarray], classes: ClassAssignment, target_error: float | None
) -> tuple[float, float]:
    """Return the signal strength at which the Bayes rule has `target_error` on the table, and the error attained.

    `compute_log_likelihoods(signal)` returns an array (row_count, class_count). The search doubles the signal until it
    brackets the target, then bisects until the error is within half a row of it.
    """

    def compute_error(signal: float) -> float:
        predicted_classes = (compute_log_likelihoods(signal) + classes.log_priors).argmax(axis=1)
        return float(np.mean(predicted_classes != classes.labels))

    target_error = _resolve_target_error(target_error, classes)
    if target_error >= classes.max_error - _ERROR_RANGE_TOLERANCE:
        return 0.0, compute_error(0.0)
    error_tolerance = 1 / classes.row_count / 2

    low_signal = 0.0
    high_signal = 1.0
    attained_error = compute_error(high_signal)
    while attained_error > target_error + error_tolerance:
        if high_signal >= _MAX_SIGNAL:
            raise InputError(
                f"`bayes_error` must be at least {attained_error:.3g} for these columns, got {float(target_error):g}; "
                "increase `features` or `levels`."
            )
        low_signal = high_signal
        high_signal *= 2
        attained_error = compute_error(high_signal)

    while attained_error < target_error - error_tolerance:
        signal_tolerance = _SIGNAL_RELATIVE_TOLERANCE * high_signal
        if high_signal - low_signal <= signal_tolerance or signal_tolerance <= _MIN_SIGNAL_TOLERANCE:
            break
        middle_signal = (low_signal + high_signal) / 2
        middle_error = compute_error(middle_signal)
        if middle_error > target_error + error_tolerance:
            low_signal = middle_signal
        else:
            high_signal = middle_signal
            attained_error = middle_error
    return high_signal, attained_error


def _resolve_target_error(bayes_error: float | None, classes: ClassAssignment) -> float:
    """Return `bayes_error`, or its default for None. Raise `InputError` unless it is in the range of `classes`."""
    min_error, max_error = classes.min_error, classes.max_error
    if bayes_error is None:
        bayes_error = min_error + _DEFAULT_DIFFICULTY * (max_error - min_error)
    if (
        not isinstance(bayes_error, Real)
        or not min_error - _ERROR_RANGE_TOLERANCE <= bayes_error <= max_error + _ERROR_RANGE_TOLERANCE
    ):
        raise InputError(
            f"`bayes_error` must be from {min_error:g} (the label noise) to {max_error:.10g} (the error of always "
            f"predicting the majority class), got {bayes_error!r}."
        )
    return bayes_error


def _make_cholesky_factor(feature_count: int, correlation: float) -> np.ndarray:
    """Return L such that, if Z has independent standard columns, any two columns of Z @ L.T have `correlation`."""
    feature_count = check_count("features", feature_count)
    _check_range("`correlation`", correlation, 0, 1)
    return np.linalg.cholesky(correlation + (1 - correlation) * np.eye(feature_count))


def _draw_noise(
    rng: np.random.Generator, row_count: int, column_count: int, degrees_of_freedom: float | None
) -> np.ndarray:
    """Draw standard normal rows, or multivariate t rows if `degrees_of_freedom` is given."""
    normal = rng.standard_normal((row_count, column_count))
    if degrees_of_freedom is None:
        return normal
    _check_range("`tails`, the degrees of freedom,", degrees_of_freedom, 1, math.inf)
    return normal / np.sqrt(rng.chisquare(degrees_of_freedom, (row_count, 1)) / degrees_of_freedom)


def _draw_noise_columns(
    rng: np.random.Generator, row_count: int, column_count: int, degrees_of_freedom: float | None
) -> np.ndarray:
    """Draw columns that are independent of each other, unlike the columns of a multivariate t distribution."""
    value_count = row_count * check_count("useless", column_count, minimum=0)
    return _draw_noise(rng, value_count, 1, degrees_of_freedom).reshape(row_count, column_count)


def _check_range(description: str, value: object, minimum: float, exclusive_maximum: float) -> None:
    if not isinstance(value, Real) or not minimum <= float(value) < exclusive_maximum:
        upper_limit = f" and less than {exclusive_maximum:.3g}" if exclusive_maximum < math.inf else ""
        raise InputError(f"{description} must be a number of at least {minimum}{upper_limit}, got {value!r}.")
