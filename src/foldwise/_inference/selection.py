"""How much the lowest of several estimates flatters the model that has it."""

import math

import numpy as np

from .._metrics.base import Metric
from .._metrics.sums import LossSums
from .bounds import Bounds, critical_value

_DRAWS = 2000


def adjust_for_selection(
    metric: Metric, losses: np.ndarray, own: Bounds, residuals: np.ndarray, level: float
) -> dict[str, float]:
    """The `estimate`, `low` and `high`, as shown, of the candidate with the least of `losses` and the interval `own`.

    `residuals` has a row for each candidate, and a column for each independent unit. Choosing can only flatter, so
    the winner's own lower limit stands.
    """
    least, high = float(losses.min()), float(own.high)
    # From the upper limit, as a lucky winner's own standard error is too small. With no limit, the loss stands in.
    standard_error = (high - least if math.isfinite(high) else abs(least)) / critical_value(level)
    bias, most_bias = selection_bias(losses, standard_error, residuals)
    low, high = metric.to_reported_range(float(own.low), min(high + most_bias, metric.bounds[1]))
    return {"estimate": float(metric.to_reported_scale(least + bias)), "low": float(low), "high": float(high)}


def selection_bias(errors: np.ndarray, standard_error: float, residuals: np.ndarray) -> tuple[float, float]:
    """What to add to the least of `errors` to allow for its having been chosen, and the most that may need adding.

    Tsamardinos, Greasidou and Borboudakis (2018, Machine Learning 107:1895) choose in a bootstrap sample and measure
    on the rows left out. As the rows grow, that becomes choosing by errors + u and measuring by errors - u, where u is
    normal noise like the errors' own, which makes the two independent. In this form no row is drawn, and the noise
    can have the `standard_error` of the winner's interval, which allows for resampled rows being correlated. It
    serves for every model, or else a wild one would win some draws by its noise alone.
    """
    values, vectors = np.linalg.eigh(_correlations(residuals))
    root = (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T
    noise = np.random.default_rng(0).standard_normal((_DRAWS, len(errors))) @ root * standard_error
    noise = np.concatenate([noise, -noise])  # so that a model that always wins has no bias at all
    chosen = np.argmin(errors + noise, axis=1)
    most = max(float(np.mean(errors[chosen] - noise[np.arange(len(noise)), chosen]) - errors.min()), 0.0)
    # A cautious standard error overstates the bias, but choosing well is no worse than choosing a candidate at random.
    return min(most, float(np.mean(errors[np.unique(chosen)] - errors.min()))), most


def _correlations(residuals: np.ndarray) -> np.ndarray:
    """Between the models' mean losses. One whose losses do not vary is independent of the others."""
    products = residuals @ residuals.T
    spreads = np.sqrt(np.diag(products))
    spreads[spreads == 0] = 1
    correlations = products / np.outer(spreads, spreads)
    np.fill_diagonal(correlations, 1)
    return correlations


def compute_residuals(by_row: LossSums, groups: np.ndarray | None) -> np.ndarray:
    units = by_row.means() if groups is None else by_row.means().summed_by(groups)
    residuals = units.loss - units.size * (units.loss.sum() / units.size.sum())
    return residuals / (np.abs(residuals).max() or 1.0)  # so that their products cannot overflow
