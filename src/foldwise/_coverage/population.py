"""`Population`: a finite table from which samples are drawn, and on which true errors are computed."""

from copy import copy
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from .._data.columns import DictionaryColumn
from .._data.containers import count_columns, is_sparse, is_table, take_rows
from .._data.dataset import Dataset, Roles, check_not_empty
from .._data.diagnostics import format_row_count
from .._data.inputs import open_data
from .._data.limits import MAX_SAMPLE_ROWS, MAX_SAMPLE_VALUES
from .._data.weights import as_weights, check_positive_weight
from .._errors import InputError, check_count, check_signature
from .._inference.tested import get_function_name
from .._learners.refit import FittedEstimator, RefitLearner
from .._learners.task import LearningTask
from .._metrics.pointwise import get_default_metric
from .._models import make_learner
from .._resampling.random import draw_sample
from .._resampling.strata import RowPartition
from .._runtime.seeds import SAMPLE_STREAM, Rng, make_stream_key, resolve_seed
from .generators import (
    GeneratedTable,
    draw_classes,
    generate_categorical_table,
    generate_gaussian_table,
    generate_regression_table,
)

_DEFAULT_ROW_COUNT = 20_000
# With at most this fraction sampled, the other rows measure a model's error more precisely than the sample can.
_MAX_FRACTION_WITHOUT_REPLACEMENT = 1 / 3
_ROUNDING_TOLERANCE = 1e-6


class Sample(NamedTuple):
    """One trial's sample, as row indices of the population."""

    rows: np.ndarray
    groups: DictionaryColumn | None  # each sampled row's group, numbered in the order of drawing
    test_rows: np.ndarray | None  # the rows on which the true error is computed; None for the whole table


class _TableArguments(NamedTuple):
    X: Any
    y: Any
    weights: Any
    groups: Any


class Population:
    """A table from which a study draws its samples, and on which it computes the true errors of their models.

    Parameters
    ----------
    X, y
        Any table or file that `evaluate` accepts. Unlabelled rows are dropped. `X` can also be a `function(n, rng)`
        that returns `X, y` or `X, y, groups` for n rows; it is called once, to generate the table.
    weights
        Each row's relative probability of being drawn, or the name of that column. Weights bias the samples, but the
        true error still weights all rows equally. A group's weight is the mean of its rows' weights.
    groups
        Each row's group, or the name of that column. Whole groups are then drawn, and `n` counts groups.
    replace
        True samples with replacement and computes the true error on the whole table, which is an exact study of this
        table. False samples without replacement and tests on the unsampled rows, which is a study of the table's
        source, for samples of up to a third of the table. None acts as True, unless a sample's rows would make its
        model's true error optimistic, as they do for a model that memorises its training rows.
    guess
        False disables the guesses about values and rows.
    rows, rng
        If `X` is a function: its argument n, which defaults to 20,000, and the seed of its NumPy generator.

    Attributes
    ----------
    name
        The name of the file or of the generator.
    bayes_error
        For a generated table, the error of the best possible rule on it; otherwise None.
    """

    def __init__(
        self,
        X: Any,
        y: Any = None,
        weights: Any = None,
        groups: Any = None,
        *,
        replace: bool | None = None,
        guess: bool = True,
        rows: int | None = None,
        rng: Rng = 0,
    ) -> None:
        if not (replace is None or isinstance(replace, bool | np.bool_)):
            raise InputError(f"`replace` must be True, False or None, got {replace!r}.")
        self.replace = None if replace is None else bool(replace)

        default_name = "population"
        if callable(X):
            default_name = get_function_name(X).strip("<>")
            X, y, groups = _call_table_function(X, y, groups, _DEFAULT_ROW_COUNT if rows is None else rows, rng)
        elif rows is not None:
            raise InputError(
                f"`rows` applies only if `X` is a function, got {rows!r} with a table; "
                "to set the sample size, pass `n` to coverage."
            )
        self._arguments: _TableArguments | None = _TableArguments(X, y, weights, groups)

        data = open_data(X, Roles(y, groups, weights), guess=guess).load()
        check_not_empty(len(data), data.unlabelled, data.origin)
        self._data = data
        self._rows_by_group = None
        if data.groups is not None:
            self._rows_by_group = RowPartition.from_codes(data.groups.codes, data.group_count)
        self._cumulative_weights = _compute_cumulative_weights(data)
        self.name: str = data.origin.name or default_name
        self.bayes_error: float | None = None

    @classmethod
    def gaussian(
        cls,
        features: int = 10,
        classes: int = 2,
        bayes_error: float | None = None,
        *,
        priors: Any = None,
        correlation: float = 0.0,
        tails: float | None = None,
        useless: int = 0,
        label_noise: float = 0.0,
        rows: int = _DEFAULT_ROW_COUNT,
        replace: bool | None = None,
        rng: Rng = None,
    ) -> Self:
        """Generate classes with random means and a common covariance, separated so that the table has `bayes_error`.

        Parameters
        ----------
        features, useless
            The number of informative columns, and the number of additional columns of independent noise.
        bayes_error
            The error of the best rule, including label noise. It ranges from `label_noise` to the error of always
            predicting the majority class, at which the features are pure noise. The default is 40% of the way through
            that range, which is 0.2 for two equal classes.
        priors
            The fraction of rows in each class. The fractions are equal by default.
        correlation
            The correlation between any two features within a class.
        tails
            The degrees of freedom of a multivariate t distribution, which then replaces the normal distribution.
        label_noise
            The fraction of labels that are changed to another class.
        """
        generator = np.random.default_rng(resolve_seed(rng))
        assignment = draw_classes(generator, rows, classes, priors, label_noise)
        table = generate_gaussian_table(generator, assignment, bayes_error, features, useless, correlation, tails)
        return cls._from_generated_table("gaussian", table, replace)

    @classmethod
    def categorical(
        cls,
        features: int = 10,
        classes: int = 2,
        bayes_error: float | None = None,
        *,
        levels: int = 4,
        priors: Any = None,
        useless: int = 0,
        label_noise: float = 0.0,
        rows: int = _DEFAULT_ROW_COUNT,
        replace: bool | None = None,
        rng: Rng = None,
    ) -> Self:
        """Generate text columns with `levels` categories each, which are independent within a class.

        The other parameters are those of `gaussian`.
        """
        generator = np.random.default_rng(resolve_seed(rng))
        assignment = draw_classes(generator, rows, classes, priors, label_noise)
        table = generate_categorical_table(generator, assignment, bayes_error, features, useless, levels)
        return cls._from_generated_table("categorical", table, replace)

    @classmethod
    def regression(
        cls,
        features: int = 10,
        bayes_error: float = 1.0,
        *,
        correlation: float = 0.0,
        tails: float | None = None,
        useless: int = 0,
        rows: int = _DEFAULT_ROW_COUNT,
        replace: bool | None = None,
        rng: Rng = None,
    ) -> Self:
        """Generate normal columns, and a target that is linear in them with variance 1, plus noise.

        The mean square of the noise is `bayes_error`, and `tails` gives it a t distribution. The other parameters are
        those of `gaussian`.
        """
        generator = np.random.default_rng(resolve_seed(rng))
        table = generate_regression_table(generator, rows, bayes_error, features, useless, correlation, tails)
        return cls._from_generated_table("regression", table, replace)

    @classmethod
    def _from_generated_table(cls, name: str, table: GeneratedTable, replace: bool | None) -> Self:
        population = cls(table.X, table.y, replace=replace)
        population.name = name
        population.bayes_error = table.bayes_error
        return population

    def sample(self, n: int, rng: Rng = None, *, trial: int = 0, replace: bool | None = None) -> tuple[Any, ...]:
        """Return `X, y` for `n` rows or, if the population has groups, `X, y, groups` for `n` groups.

        `X` has the table's container type. With a study's seed as `rng`, the result is the sample of that study's trial
        number `trial`. A group that is drawn twice counts as two groups. Sampling is with replacement unless `replace`,
        which defaults to the population's, is False.
        """
        n = check_count("n", n, maximum=MAX_SAMPLE_ROWS)
        trial = check_count("trial", trial, minimum=0)
        self._check_sample_size(n)
        if replace is None:
            replace = self.replace
        sample = self._draw_sample(n, resolve_seed(rng), trial, uses_replacement=replace is not False)
        if sample is None:
            raise InputError(f"{self.name} is too small for `n={n}` without replacement; use a smaller `n`.")

        X = take_rows(self._data.native, sample.rows)
        target = self._data.target[sample.rows]
        y = target.values[target.codes] if isinstance(target, DictionaryColumn) else target
        if sample.groups is None:
            return X, y
        return X, y, sample.groups.codes

    def true_error(self, model: Any) -> float:
        """Return a fitted classifier's error rate, or a fitted regressor's mean squared error, on the whole table."""
        if model is None or isinstance(model, str):
            raise InputError(
                f"`model` must be a fitted model, such as NaiveBayes().fit(*population.sample(100)), got {model!r}."
            )
        learner = make_learner(model)
        task = LearningTask.from_data(self._data, get_default_metric(learner.response), allow_one_class=True)
        predictor = FittedEstimator(RefitLearner(model, learner.name, learner.response), model, task.classes)
        return task.primary_metric.value(task.y_true, predictor.predict(task.data))

    def __len__(self) -> int:
        return len(self._data)

    def __repr__(self) -> str:
        return f"<Population {self.name!r}: {self._describe_table()}>"

    def __getstate__(self) -> dict[str, Any]:
        """Omit the constructor's arguments from a pickle, since a worker needs only the loaded data."""
        return vars(self) | {"_arguments": None}

    def _describe_table(self) -> str:
        data = self._data
        parts = [format_row_count(len(data), data.group_count, data.unlabelled)]
        if data.origin.target is not None:
            parts.append(f"predicting {data.origin.target}")
        if len(self._cumulative_weights):
            parts.append("sampled by weight")
        if self.bayes_error is not None:
            parts.append(f"Bayes error {self.bayes_error:.3g}")
        return ", ".join(parts)

    def _reload_without_guesses(self) -> "Population":
        """Return the population as read with `guess=False`. A copy has no arguments to reload, and is unchanged."""
        if self._arguments is None or not self._data.origin.reading.guess:
            return self
        X, y, weights, groups = self._arguments
        population = Population(X, y, weights, groups, replace=self.replace, guess=False)
        population.name = self.name
        population.bayes_error = self.bayes_error
        return population

    def _with_replacement_as_default(self) -> "Population":
        """Return a copy in which `replace=None` is changed to True."""
        population = copy(self)
        population.replace = self.replace is not False
        return population

    @property
    def _unit_count(self) -> int:
        """The number of sampling units, which are the groups if there are any, and otherwise the rows."""
        return self._data.group_count or len(self)

    @cached_property
    def _acceptance_probabilities(self) -> np.ndarray:
        """Each unit's weight divided by the largest weight, for sampling without replacement."""
        if not len(self._cumulative_weights):
            return np.ones(self._unit_count)
        weights = np.diff(self._cumulative_weights, prepend=0)
        return weights / weights.max()

    @property
    def _max_size_without_replacement(self) -> int:
        return int(_MAX_FRACTION_WITHOUT_REPLACEMENT * self._acceptance_probabilities.sum() + _ROUNDING_TOLERANCE)

    def _check_sample_size(self, n: int) -> None:
        """Raise `InputError` if an average sample of `n` units has more than `MAX_SAMPLE_VALUES` feature values."""
        row_count = len(self._data)
        features = self._data.features_if_tabular
        if features is None:
            values_per_row = 1
        elif is_sparse(features):
            values_per_row = features.nnz / row_count
        else:
            values_per_row = count_columns(features)
        values_per_unit = max(values_per_row, 1) * row_count / self._unit_count
        check_count(f"For {self.name}, `n`", n, maximum=int(MAX_SAMPLE_VALUES / values_per_unit))

    def _draw_sample(self, n: int, seed: int, trial: int, uses_replacement: bool) -> Sample | None:
        """Draw a trial's sample of `n` units. Return None if the table has too few to draw without replacement."""
        key = make_stream_key(seed, SAMPLE_STREAM, n)
        if uses_replacement:
            units = np.empty(n, np.uint32)
            draw_sample(key, trial, self._unit_count, self._cumulative_weights, units)
            return self._expand_units(units.astype(np.intp), test_units=None)

        # Units are visited in random order, and each is accepted with a probability proportional to its weight. The
        # units that are never visited are then an unbiased test set, whatever the weights.
        generator = np.random.default_rng([int(key), trial])
        order = generator.permutation(self._unit_count)
        is_accepted = generator.random(self._unit_count) < self._acceptance_probabilities[order]
        accepted_indices = np.flatnonzero(is_accepted)[:n]
        if len(accepted_indices) < n:
            return None
        unvisited_units = np.sort(order[accepted_indices[-1] + 1 :])
        return self._expand_units(order[accepted_indices], test_units=unvisited_units)

    def _expand_units(self, units: np.ndarray, test_units: np.ndarray | None) -> Sample:
        """Convert unit indices to row indices."""
        rows_by_group = self._rows_by_group
        if rows_by_group is None:
            return Sample(units, groups=None, test_rows=test_units)
        group_sizes = rows_by_group.starts[units + 1] - rows_by_group.starts[units]
        group_codes = np.arange(len(units))
        groups = DictionaryColumn(group_codes, np.repeat(group_codes, group_sizes))
        test_rows = None if test_units is None else rows_by_group.select_rows(test_units)
        return Sample(rows_by_group.select_rows(units), groups, test_rows)


def _call_table_function(function: Any, y: Any, groups: Any, row_count: int, rng: Rng) -> tuple[Any, Any, Any]:
    """Call a user's `function(n, rng)`, and return `X, y, groups`.

    If `y` is given, the function must return one table. Groups that the function returns replace `groups`.
    """
    check_signature(function, "A function passed as `X`", "n", "rng")
    row_count = check_count("rows", row_count, minimum=2, maximum=MAX_SAMPLE_ROWS)
    output = function(row_count, np.random.default_rng(resolve_seed(rng)))
    if y is not None and is_table(output):
        return output, y, groups
    if y is not None or not isinstance(output, tuple | list) or len(output) not in (2, 3):
        raise InputError(
            f"{get_function_name(function)}(n, rng) returned a {type(output).__name__}; "
            "return X, y for n rows, or return a frame and pass the name of its target column as `y`."
        )
    if len(output) == 3:
        groups = output[2]
    return output[0], output[1], groups


def _compute_cumulative_weights(data: Dataset) -> np.ndarray:
    """Return the cumulative weights of the rows or groups, scaled to end at 1. It is empty if there are no weights."""
    if data.weights is None:
        return np.empty(0)
    weights = as_weights(data.weights, "weights")
    check_positive_weight(weights.max(), "weights")
    unit_weights = weights / weights.max()
    if data.groups is not None:
        unit_weights = np.bincount(data.groups.codes, unit_weights) / np.bincount(data.groups.codes)
    cumulative_weights = unit_weights.cumsum()
    return cumulative_weights / cumulative_weights[-1]
