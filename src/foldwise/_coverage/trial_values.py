"""The values that a study records for each trial of one result row, and their summary statistics."""

import math
from typing import Any, NamedTuple

import numpy as np

# The test set is at least twice as large as the sample, so a lower estimate of this fraction is Monte Carlo error.
_MIN_RETAINED_VARIANCE_FRACTION = 0.5


class Trials(NamedTuple):
    """Arrays with one value per trial. `low` and `high` are NaN where the trial failed."""

    estimate: np.ndarray
    low: np.ndarray
    high: np.ndarray
    truth: np.ndarray


class TrialValues(NamedTuple):
    """One method's results on the metric's reported scale. Each field is float64 (trial_count,).

    `TrialValues(*array)` gives views of an array (FIELD_COUNT, trial_count). Checkpoints store the fields in this
    order.
    """

    estimate: np.ndarray
    low: np.ndarray  # NaN where the trial failed, as is `high`
    high: np.ndarray
    true_value: np.ndarray
    true_value_variance: np.ndarray  # 0 if `true_value` was computed on the whole population, and so is exact

    @property
    def trial_count(self) -> int:
        return len(self.estimate)

    @property
    def has_interval(self) -> np.ndarray:
        return ~np.isnan(self.low)


FIELD_COUNT = len(TrialValues._fields)


class RowKey(NamedTuple):
    """The identity of a result row."""

    population: str
    n: int
    method: str


def denoise_true_values(values: TrialValues) -> np.ndarray:
    """Return the true values, shrunk toward the estimates to remove the variance of their measurement.

    A true value that is measured on the unsampled rows has noise that is independent of the sample, so its variance
    adds to that of estimate - true_value. After shrinking, that difference has the variance that exact true values
    would give.
    """
    has_interval = values.has_interval
    noise_variances = values.true_value_variance[has_interval]
    if has_interval.sum() < 2 or not noise_variances.any():
        return values.true_value

    differences = values.estimate - values.true_value
    total_variance = differences[has_interval].var(ddof=1)
    if not total_variance:
        return values.true_value

    retained_fraction = max(1 - noise_variances.mean() / total_variance, _MIN_RETAINED_VARIANCE_FRACTION)
    centered_differences = differences - differences[has_interval].mean()
    shrunk_values = values.true_value + (1 - math.sqrt(retained_fraction)) * centered_differences
    return np.where(has_interval, shrunk_values, values.true_value)


def summarize_trials(values: TrialValues) -> dict[str, Any]:
    """Return the performance measures of Morris, White and Crowther 2019 (Statistics in Medicine 38:2074).

    The keys are those of `Study.rows`.
    """
    low, high = values.low, values.high
    has_interval = values.has_interval
    true_values = denoise_true_values(values)
    mean_true_value = _compute_mean(true_values[~np.isnan(true_values)])
    coverage = _compute_mean((low <= true_values) & (true_values <= high))

    differences = (values.estimate - values.true_value)[has_interval]
    interval_count = len(differences)
    return {
        "trials": values.trial_count,
        "failed": values.trial_count - interval_count,
        "coverage": coverage,
        "coverage_se": math.sqrt(coverage * (1 - coverage) / values.trial_count),
        "coverage_expected": _compute_mean((low <= mean_true_value) & (mean_true_value <= high)),
        "too_low": _compute_mean(high < true_values),
        "too_high": _compute_mean(low > true_values),
        "width": _compute_mean((high - low)[has_interval]),
        "true_error": mean_true_value,
        "bias": _compute_mean(differences),
        "bias_se": math.sqrt(differences.var(ddof=1) / interval_count) if interval_count > 1 else math.nan,
    }


def format_failure_warning(population_name: str, n: int, reason: str) -> str:
    return f"Trials of {population_name} at n = {n:,} failed. {reason}"


def _compute_mean(values: np.ndarray) -> float:
    """Return the mean or, for an empty array, NaN without NumPy's warning."""
    return float(values.sum() / len(values)) if len(values) else math.nan
