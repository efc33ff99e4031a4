"""The populations of the coverage records, docs/record.md and docs/metrics-record.md.

The "fresh" populations were written after the intervals' constants were fixed. They are the independent check, so no
constant may be fitted to them.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import foldwise as fw

Populations = dict[str, fw.Population]  # by the name that a record prints

_ROW_COUNT = 10_000
_LARGE_ROW_COUNT = 50_000
_TARGET_BY_PUBLIC_FILE = {
    "adult.data": "last",
    "agaricus-lepiota.data": "first",
    "credit-g.arff": "last",
    "glass.arff": "last",
    "hypothyroid.arff": "last",
    "ionosphere.arff": "last",
    "labor.arff": "last",
    "penguins.csv": "species",
    "processed.cleveland.data": "last",
    "segment-challenge.arff": "last",
    "soybean.arff": "last",
    "spambase.data": "last",
    "vote.arff": "last",
    "winequality-red.csv": "last",
}


# Single populations


def make_gaussian_population(
    seed: int, column_count: int, class_count: int, bayes_error: float, **options: Any
) -> fw.Population:
    """Call `Population.gaussian` with the records' table size, and with replacement."""
    return fw.Population.gaussian(
        column_count, class_count, bayes_error, rows=_ROW_COUNT, replace=True, rng=seed, **options
    )


def make_categorical_population(
    seed: int, column_count: int, class_count: int, bayes_error: float, **options: Any
) -> fw.Population:
    """Call `Population.categorical` with the records' table size, and with replacement."""
    return fw.Population.categorical(
        column_count, class_count, bayes_error, rows=_ROW_COUNT, replace=True, rng=seed, **options
    )


def _make_regression_population(seed: int, column_count: int, **options: Any) -> fw.Population:
    return fw.Population.regression(column_count, rows=_LARGE_ROW_COUNT, replace=True, rng=seed, **options)


def load_sklearn_dataset(name: str) -> fw.Population:
    """Return the data set of `sklearn.datasets.load_<name>` as a population."""
    from sklearn import datasets

    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    return fw.Population(X, y, replace=True)


def make_outlier_population(
    seed: int, column_count: int, separation: float, outlier_fraction: float, outlier_scale: float, class_count: int = 2
) -> fw.Population:
    """Draw normal columns, and multiply `outlier_fraction` of the values by `outlier_scale`.

    The means of consecutive classes differ by `separation` standard deviations.
    """
    rng = np.random.default_rng(seed)
    y = rng.integers(class_count, size=_LARGE_ROW_COUNT)
    X = separation * y[:, None] + rng.normal(size=(len(y), column_count))
    is_outlier = rng.random(X.shape) < outlier_fraction
    return fw.Population(np.where(is_outlier, outlier_scale * X, X), y, replace=True)


def make_linear_population(
    seed: int,
    draw_noise: Callable[[np.random.Generator, np.ndarray], np.ndarray],
    column_count: int = 5,
    draw_columns: Callable[..., np.ndarray] = np.random.Generator.standard_normal,
) -> fw.Population:
    """Draw `X = draw_columns(rng, size=...)`, and a linear target of variance about 1 plus `draw_noise(rng, X)`."""
    rng = np.random.default_rng(seed)
    X = draw_columns(rng, size=(_LARGE_ROW_COUNT, column_count))
    y = X.sum(1) / np.sqrt(column_count) + draw_noise(rng, X)
    return fw.Population(X, y, replace=True)


def _make_grouped_population(
    seed: int, group_sizes: np.ndarray, noise_scale: float, has_group_labels: bool
) -> fw.Population:
    """Draw groups whose rows have a common random offset, plus independent noise of scale `noise_scale`.

    If `has_group_labels`, all the rows of a group have one class.
    """
    rng = np.random.default_rng(seed)
    group_count = len(group_sizes)
    groups = np.repeat(np.arange(group_count), group_sizes)
    y = rng.integers(2, size=group_count)[groups] if has_group_labels else rng.integers(2, size=len(groups))
    group_offsets = rng.normal(size=(group_count, 4))
    X = 0.7 * y[:, None] + group_offsets[groups] + noise_scale * rng.normal(size=(len(groups), 4))
    return fw.Population(X, y, groups=groups)


def _make_mixture_population(
    seed: int,
    draw_features: Callable[[np.random.Generator, np.ndarray], Any],
    class_count: int = 2,
    priors: list[float] | None = None,
) -> fw.Population:
    """Draw the labels, and then `draw_features(rng, y)`. That `y` has the shape (row_count, 1), for broadcasting."""
    rng = np.random.default_rng(seed)
    y = rng.choice(class_count, _LARGE_ROW_COUNT, p=priors)
    return fw.Population(draw_features(rng, y[:, None]), y, replace=True)


# Sets of populations


def make_main_populations() -> Populations:
    # The positional arguments are the seed, the column count, the class count and the Bayes error.
    return {
        "10 Gaussian columns": make_gaussian_population(1, 10, 2, 0.2),
        "2 weak Gaussian columns": make_gaussian_population(2, 2, 2, 0.42),
        "Gaussian noise, 5 columns": make_gaussian_population(3, 5, 2, 0.5),
        "easy": make_gaussian_population(4, 5, 2, 0.02),
        "10 classes": make_gaussian_population(5, 8, 10, 0.3),
        "a 5% class": make_gaussian_population(6, 6, 2, 0.04, priors=[0.95, 0.05]),
        "correlation 0.8": make_gaussian_population(7, 10, 2, 0.1, correlation=0.8),
        "t tails, 3 degrees": make_gaussian_population(8, 5, 3, 0.2, tails=3),
        "40 useless columns": make_gaussian_population(9, 3, 2, 0.15, useless=40),
        "10 categorical columns": make_categorical_population(10, 10, 2, 0.15),
        "1 weak column of 12 levels": make_categorical_population(11, 1, 2, 0.45, levels=12),
        "2 weak columns of 3 levels": make_categorical_population(12, 2, 2, 0.44, levels=3),
        "1 noise column of 4 levels": make_categorical_population(13, 1, 2, 0.5, levels=4),
        "categorical, 6 classes": make_categorical_population(14, 4, 6, 0.5, levels=5),
        "iris": load_sklearn_dataset("iris"),
        "breast cancer": load_sklearn_dataset("breast_cancer"),
        "4 Gaussian columns, 3 classes": make_gaussian_population(21, 4, 3, 0.25),
        "1 weak Gaussian column": make_gaussian_population(22, 1, 2, 0.45),
        "Gaussian noise, 20 columns": make_gaussian_population(23, 20, 2, 0.5),
        "Gaussian noise, 4 classes": make_gaussian_population(24, 3, 4, 0.75),
        "20 classes": make_gaussian_population(25, 6, 20, 0.4),
        "classes of 10% and 2%": make_gaussian_population(26, 5, 3, 0.07, priors=[0.88, 0.1, 0.02]),
        "correlation 0.5, t tails": make_gaussian_population(27, 8, 2, 0.15, correlation=0.5, tails=5),
        "20% label noise": make_gaussian_population(28, 6, 2, 0.25, label_noise=0.2),
        "2 weak columns of 8 levels": make_categorical_population(29, 2, 2, 0.42, levels=8),
        "1 weak column of 2 levels": make_categorical_population(30, 1, 2, 0.46, levels=2),
        "1 column of 30 levels": make_categorical_population(31, 1, 3, 0.5, levels=30),
        "categorical noise, 6 columns": make_categorical_population(32, 6, 2, 0.5),
        "categorical, a 15% class": make_categorical_population(33, 5, 2, 0.12, priors=[0.85, 0.15], useless=5),
        "20 binary columns, label noise": make_categorical_population(34, 20, 4, 0.2, levels=2, label_noise=0.1),
        "wine": load_sklearn_dataset("wine"),
        "digits": load_sklearn_dataset("digits"),
    }


def make_unstable_populations() -> Populations:
    """Return populations where naive Bayes's true error varies between samples by more than a test set's noise."""
    return {
        "correlation 0.9": fw.Population.gaussian(10, 2, 0.1, correlation=0.9, rng=0),
        "correlation 0.95, 3 classes": fw.Population.gaussian(6, 3, 0.1, correlation=0.95, rng=61),
        "1% of cells times 40": make_outlier_population(62, 5, separation=0.8, outlier_fraction=0.01, outlier_scale=40),
        "0.1% of cells times 100": make_outlier_population(
            63, 3, separation=1.2, outlier_fraction=0.001, outlier_scale=100
        ),
        "t tails, 2 degrees": fw.Population.gaussian(5, 2, 0.15, tails=2, rows=_LARGE_ROW_COUNT, rng=64),
        "t tails, 1.5 degrees, 4 classes": fw.Population.gaussian(8, 4, 0.2, tails=1.5, rows=_LARGE_ROW_COUNT, rng=65),
    }


def load_public_populations(directory: str | Path) -> Populations:
    """Load the UCI, Weka and Palmer penguins files from `directory`. They are not in the repository."""
    return {
        name: fw.Population(Path(directory, name), target, replace=True)
        for name, target in _TARGET_BY_PUBLIC_FILE.items()
    }


def make_numeric_populations() -> Populations:
    """Return some main and unstable populations without categorical columns, for scikit-learn's models."""
    candidates = make_main_populations() | make_unstable_populations()
    names = [
        "10 Gaussian columns",
        "Gaussian noise, 5 columns",
        "10 classes",
        "easy",
        "1 weak Gaussian column",
        "1% of cells times 40",
    ]
    return {name: candidates[name] for name in names}


def make_grouped_populations() -> Populations:
    equal_sizes = np.full(1000, 10)
    geometric_sizes = 1 + np.random.default_rng(0).geometric(0.1, 1000)
    lognormal_sizes = np.ceil(np.random.default_rng(1).lognormal(1.5, 1.5, 2000)).astype(int)
    return {
        "10 near copies a group": _make_grouped_population(41, equal_sizes, noise_scale=0.1, has_group_labels=True),
        "10 looser rows a group": _make_grouped_population(42, equal_sizes, noise_scale=1.0, has_group_labels=True),
        "near copies, uneven groups": _make_grouped_population(
            43, geometric_sizes, noise_scale=0.1, has_group_labels=True
        ),
        "both classes in a group": _make_grouped_population(
            44, geometric_sizes, noise_scale=0.5, has_group_labels=False
        ),
        "near copies, very uneven groups": _make_grouped_population(
            45, lognormal_sizes, noise_scale=0.1, has_group_labels=True
        ),
        "both classes, very uneven groups": _make_grouped_population(
            46, lognormal_sizes, noise_scale=0.5, has_group_labels=False
        ),
    }


def make_regression_populations() -> Populations:
    return {
        "normal noise": _make_regression_population(51, column_count=5),
        "uniform noise": make_linear_population(54, lambda rng, X: rng.uniform(-2, 2, len(X))),
        "20 useless columns": _make_regression_population(52, column_count=3, useless=20),
        "50 useless columns": _make_regression_population(55, column_count=3, useless=50),
        "exponential noise": make_linear_population(56, lambda rng, X: rng.exponential(size=len(X))),
        "lognormal noise": make_linear_population(57, lambda rng, X: rng.lognormal(0, 0.6, len(X))),
        "t noise, 5 degrees": _make_regression_population(53, column_count=5, tails=5),
        "t noise, 3 degrees": _make_regression_population(58, column_count=5, tails=3),
        "noise in proportion to a column": make_linear_population(59, lambda rng, X: X[:, 0] * rng.normal(size=len(X))),
        "noise that grows with a column": make_linear_population(60, lambda rng, X: rng.normal(0, np.exp(X[:, 0] / 2))),
        "a square that is missed": make_linear_population(
            66, lambda rng, X: X[:, 0] ** 2 / 2 + rng.normal(0, 0.5, len(X))
        ),
        "skewed columns": make_linear_population(
            67, lambda rng, X: rng.normal(size=len(X)), column_count=8, draw_columns=np.random.Generator.lognormal
        ),
        "diabetes": load_sklearn_dataset("diabetes"),
    }


def make_fresh_populations() -> Populations:
    """Return the classification populations to which no constant was fitted."""

    def draw_factor_columns(rng: np.random.Generator, y: np.ndarray) -> np.ndarray:
        common_factor = 3 * rng.normal(size=y.shape)
        return common_factor + y * np.linspace(-1, 1.5, 12) + rng.normal(size=(len(y), 12))

    def draw_incomplete_columns(rng: np.random.Generator, y: np.ndarray) -> np.ndarray:
        X = rng.normal(0.6 * y, 1 + y / 2, (len(y), 7))
        return np.where(rng.random(X.shape) < 0.3, np.nan, X)

    def draw_zipf_columns(rng: np.random.Generator, y: np.ndarray) -> dict[str, np.ndarray]:
        return {f"word {j}": ((rng.zipf(1.6, len(y)) + (j + 1) * y[:, 0]) % 60).astype(str) for j in range(2)}

    def draw_mixed_columns(rng: np.random.Generator, y: np.ndarray) -> dict[str, np.ndarray]:
        labels = y[:, 0]
        codes = rng.integers(5, size=len(labels)) + labels * (rng.random(len(labels)) < 0.3)
        return {
            "level": codes.astype(str),
            "income": rng.pareto(2.5, len(labels)) * (1 + labels),
            "age": rng.normal(labels / 3),
        }

    return {
        "lognormal columns": _make_mixture_population(101, lambda rng, y: rng.lognormal(0.7 * y, 1.2, (len(y), 6))),
        "Cauchy columns": _make_mixture_population(102, lambda rng, y: 2 * y + rng.standard_cauchy((len(y), 3))),
        "one shared factor": _make_mixture_population(103, draw_factor_columns),
        "rare counts, 3 classes": _make_mixture_population(
            104, lambda rng, y: rng.poisson(0.05 + 0.1 * y, (len(y), 15)), class_count=3
        ),
        "30% missing, a 20% class": _make_mixture_population(105, draw_incomplete_columns, priors=[0.8, 0.2]),
        "2 columns of Zipf levels, 5 classes": _make_mixture_population(106, draw_zipf_columns, class_count=5),
        "levels, incomes and ages": _make_mixture_population(107, draw_mixed_columns),
        "variances alone differ": _make_mixture_population(108, lambda rng, y: rng.normal(0, 1 + 0.3 * y, (len(y), 8))),
        "1 weak column of 20 levels": make_categorical_population(109, 1, 2, 0.4, levels=20),
        "correlation 0.97, t tails": make_gaussian_population(110, 15, 2, 0.05, correlation=0.97, tails=4),
    }


def make_fresh_regression_populations() -> Populations:
    """Return the regression populations to which no constant was fitted."""

    def draw_contaminated_noise(rng: np.random.Generator, X: np.ndarray) -> np.ndarray:
        return rng.normal(size=len(X)) * np.where(rng.random(len(X)) < 0.1, 3, 1)

    return {
        "Laplace noise, 12 columns": make_linear_population(
            111, lambda rng, X: rng.laplace(size=len(X)), column_count=12
        ),
        "a tenth of the noise tripled": make_linear_population(112, draw_contaminated_noise),
        "Poisson noise": make_linear_population(113, lambda rng, X: rng.poisson(np.exp(X[:, 0] / 2))),
        "a product that is missed": make_linear_population(114, lambda rng, X: X[:, 0] * X[:, 1], column_count=3),
        "t columns, 30 of them": make_linear_population(
            115,
            lambda rng, X: rng.normal(size=len(X)),
            column_count=30,
            draw_columns=lambda rng, size: rng.standard_t(4, size),
        ),
    }
