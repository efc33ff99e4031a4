"""An estimate with its bounds, and the normal and t intervals that others build on. Arrays broadcast."""

import math
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

# A number, or an array of them. Every formula here broadcasts, so a union would only force casts on callers.
Values = Any

_NORMAL = NormalDist()


class Bounds(NamedTuple):
    estimate: Values
    standard_error: Values
    low: Values
    high: Values


class VarianceInflation(NamedTuple):
    """For each limit of a test set's interval, what to divide its rows by and how far to move its centre."""

    below: Values = 1.0
    above: Values = 1.0
    down: Values = 0.0
    up: Values = 0.0

    @property
    def divisor(self) -> Values:
        return (self.below + self.above) / 2


AS_TESTED = VarianceInflation()


def to_alpha(level: float) -> float:
    """1 - level, without the binary rounding that makes 1 - 0.95 a little over 0.05."""
    return round(1 - level, 15) or 1 - level


def normal_quantile(tail: float) -> float:
    """The z with `tail` above it. Taken from the lower tail, where a tiny share keeps its digits."""
    return -_NORMAL.inv_cdf(tail)


def degrees_of_freedom(groups: Values, without_groups: Values = math.inf) -> Values:
    """A method's own degrees of freedom, capped at one fewer than the groups where there are any."""
    if not np.count_nonzero(groups):
        return without_groups
    return np.where(np.greater(groups, 0), np.minimum(groups - 1, without_groups), without_groups)


def critical_value(level: float, degrees: Values = math.inf) -> Values:
    """The two-sided t quantile: the normal one at infinite degrees of freedom, and NaN at none."""
    tail = to_alpha(level) / 2
    if isinstance(degrees, float) and degrees == math.inf:
        return normal_quantile(tail)
    from scipy.special import stdtrit

    return -stdtrit(degrees, tail)


def allowing_for_few_groups(rows: Values, level: float, groups: Values) -> Values:
    """`rows` times (z / t)^2, t having groups - 1 degrees of freedom (Korn and Graubard 1998). One group gives NaN."""
    return rows * (critical_value(level) / critical_value(level, degrees_of_freedom(groups))) ** 2


def two_sided_p(difference: Values, standard_error: Values, degrees: Values = math.inf) -> Values:
    """The p-value that `symmetric` inverts. It is 1 with no difference, or with too little data to test."""
    from scipy.special import stdtr

    with np.errstate(divide="ignore", invalid="ignore"):
        return np.fmin(2 * stdtr(degrees, -np.abs(difference) / standard_error), 1.0)


def symmetric(estimate: Values, standard_error: Values, level: float, degrees: Values = math.inf) -> Bounds:
    half = critical_value(level, degrees) * standard_error
    return Bounds(estimate, standard_error, estimate - half, estimate + half)


def variance(count: Values, total: Values, squares: Values, ddof: int = 1) -> Values:
    """The sample variance, or NaN from too few values."""
    with np.errstate(divide="ignore", invalid="ignore"):
        spread = np.maximum(squares - total * np.divide(total, count), 0)
        return spread / np.where(count > ddof, count - ddof, np.nan)


def t_interval(
    count: Values, total: Values, squares: Values, level: float, design_effect: Values = 1.0, groups: Values = 0
) -> Bounds:
    """mean +- t sd sqrt(design effect / count), not floored at 0. One value or group gives NaN bounds."""
    mean, standard_error = _mean(count, total, squares, design_effect)
    return symmetric(mean, standard_error, level, degrees_of_freedom(groups, count - 1))


def t_test(count: Values, total: Values, squares: Values, design_effect: Values = 1.0, groups: Values = 0) -> Values:
    """The two-sided p-value for a true mean of 0, which `t_interval` inverts."""
    return two_sided_p(*_mean(count, total, squares, design_effect), degrees_of_freedom(groups, count - 1))


def _mean(count: Values, total: Values, squares: Values, design_effect: Values) -> tuple[Values, Values]:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.divide(total, count), np.sqrt(variance(count, total, squares) * design_effect / count)
