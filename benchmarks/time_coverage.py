"""Measure how often `batch-means` covers the mean true error of a `TimeSplit`'s models, on stationary series.

python -m benchmarks.time_coverage [TRIALS]
"""

import argparse
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter
from sklearn.linear_model import LinearRegression

import foldwise as fw

_SAMPLE_SIZES = (1000, 5000)
_AUTOCORRELATIONS = (0.0, 0.7, 0.9)
_BURN_IN_ROW_COUNT = 200
_TEST_ROW_COUNT = 40_000  # of the independent rows on which true errors are measured
_TRIALS_PER_TEST_SET = 50


class Series(NamedTuple):
    X: np.ndarray
    y: np.ndarray


class SeriesPopulation(NamedTuple):
    draw: Callable[[np.random.Generator, int, float], Series]  # takes a generator, a row count and an autocorrelation
    is_regression: bool = False


class SeriesCoverage(NamedTuple):
    coverage: float
    too_low_rate: float  # the fraction of intervals that lie entirely below the true error
    mean_width: float


def _draw_ar1_columns(
    rng: np.random.Generator, row_count: int, column_count: int, autocorrelation: float
) -> np.ndarray:
    """Draw independent AR(1) columns, each with a standard normal marginal distribution."""
    innovations = rng.normal(size=(row_count + _BURN_IN_ROW_COUNT, column_count))
    columns = lfilter([np.sqrt(1 - autocorrelation**2)], [1, -autocorrelation], innovations, axis=0)
    return columns[_BURN_IN_ROW_COUNT:]


def _draw_threshold_series(
    rng: np.random.Generator, row_count: int, autocorrelation: float, noise_scale: float, threshold: float = 0.0
) -> Series:
    """Label a row 1 if its first column plus autocorrelated noise is `threshold` standard deviations above 0."""
    columns = _draw_ar1_columns(rng, row_count, 4, autocorrelation)
    X = columns[:, :3]
    noise = columns[:, 3]
    is_positive = X[:, 0] + noise_scale * noise > threshold * np.hypot(1, noise_scale)
    return Series(X, is_positive.astype(int))


def _draw_markov_series(
    rng: np.random.Generator, row_count: int, autocorrelation: float, shift: float, positive_fraction: float = 0.5
) -> Series:
    """Repeat the previous row's label with probability `autocorrelation`, and otherwise draw a new one.

    The columns are autocorrelated noise, plus `shift` in class 1.
    """
    is_repeated = rng.random(row_count) < autocorrelation
    run_starts = np.maximum.accumulate(np.where(is_repeated, 0, np.arange(row_count)))
    y = (rng.random(row_count) < positive_fraction).astype(int)[run_starts]
    return Series(_draw_ar1_columns(rng, row_count, 3, autocorrelation) + shift * y[:, None], y)


def _draw_linear_series(rng: np.random.Generator, row_count: int, autocorrelation: float, skew: float) -> Series:
    """Draw a target that is the first column plus autocorrelated noise, which is lognormal unless `skew` is 0."""
    columns = _draw_ar1_columns(rng, row_count, 4, autocorrelation)
    X = columns[:, :3]
    noise = columns[:, 3]
    if skew:
        noise = np.expm1(skew * noise) / skew
    return Series(X, X[:, 0] + noise)


# The names are part of the seeds.
POPULATIONS = {
    "threshold, 2% error": SeriesPopulation(partial(_draw_threshold_series, noise_scale=0.03)),
    "threshold, 15%": SeriesPopulation(partial(_draw_threshold_series, noise_scale=0.5)),
    "threshold, chance": SeriesPopulation(partial(_draw_threshold_series, noise_scale=50)),
    "threshold, 10% class": SeriesPopulation(partial(_draw_threshold_series, noise_scale=0.5, threshold=1.28)),
    "runs, 0.5% error": SeriesPopulation(partial(_draw_markov_series, shift=3.0)),
    "runs, 4%": SeriesPopulation(partial(_draw_markov_series, shift=2.0)),
    "runs, 25%": SeriesPopulation(partial(_draw_markov_series, shift=0.8)),
    "runs, 10% class": SeriesPopulation(partial(_draw_markov_series, shift=1.5, positive_fraction=0.1)),
    "threshold, 5% class": SeriesPopulation(partial(_draw_threshold_series, noise_scale=0.2, threshold=1.64)),
    "runs, 1.5%, 25% class": SeriesPopulation(partial(_draw_markov_series, shift=2.4, positive_fraction=0.25)),
    "squared, normal": SeriesPopulation(partial(_draw_linear_series, skew=0), is_regression=True),
    "squared, skewed": SeriesPopulation(partial(_draw_linear_series, skew=0.4), is_regression=True),
    "squared, less skewed": SeriesPopulation(partial(_draw_linear_series, skew=0.2), is_regression=True),
}


def compute_true_error(evaluation: fw.Evaluation, sample: Series, test_set: Series) -> float:
    """Refit each split's model, and return their mean error on `test_set`, weighted by the splits' test sizes."""
    errors = []
    for train_rows, _ in evaluation.splits():
        X_train = sample.X[train_rows]
        y_train = sample.y[train_rows]
        if evaluation.classes is None:
            losses = (LinearRegression().fit(X_train, y_train).predict(test_set.X) - test_set.y) ** 2
        else:
            losses = fw.NaiveBayes().fit(X_train, y_train).predict(test_set.X) != test_set.y
        errors.append(np.mean(losses))
    return np.average(errors, weights=evaluation.split_sizes)


def estimate_coverage(name: str, sample_size: int, autocorrelation: float, trial_count: int) -> SeriesCoverage:
    """Simulate one scenario of `POPULATIONS[name]`, with a seed that depends only on the scenario."""
    rng = np.random.default_rng(list(f"{name} {sample_size} {autocorrelation}".encode()))
    population = POPULATIONS[name]
    model = LinearRegression() if population.is_regression else None
    outcomes = []
    for trial_index in range(trial_count):
        if trial_index % _TRIALS_PER_TEST_SET == 0:
            test_set = population.draw(rng, _TEST_ROW_COUNT, 0.0)
        sample = population.draw(rng, sample_size, autocorrelation)
        evaluation = fw.evaluate(sample.X, sample.y, model=model, time=np.arange(sample_size), n_jobs=1, progress=False)
        interval = evaluation.interval()
        true_error = compute_true_error(evaluation, sample, test_set)
        outcomes.append(
            SeriesCoverage(
                coverage=interval.low <= true_error <= interval.high,
                too_low_rate=true_error > interval.high,
                mean_width=interval.high - interval.low,
            )
        )
    return SeriesCoverage(*np.mean(outcomes, axis=0))


def main() -> None:
    from joblib import Parallel, delayed

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("trials", nargs="?", type=int, default=1000, help="the number of trials per scenario")
    arguments = parser.parse_args()
    scenarios = list(product(POPULATIONS, _SAMPLE_SIZES, _AUTOCORRELATIONS))
    results = Parallel(n_jobs=-1)(
        delayed(estimate_coverage)(name, sample_size, autocorrelation, arguments.trials)
        for name, sample_size, autocorrelation in scenarios
    )
    for (name, sample_size, autocorrelation), result in zip(scenarios, results, strict=True):
        print(
            f"{name:22} n={sample_size:<5} rho={autocorrelation}  covers {result.coverage:.1%}  "
            f"too low {result.too_low_rate:.1%}  width {result.mean_width:.3f}"
        )
    coverages = [result.coverage for result in results]
    print(f"mean {np.mean(coverages):.1%}, worst {min(coverages):.1%}")


if __name__ == "__main__":
    main()
