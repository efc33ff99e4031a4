"""Intervals from a tally. Whole groups are split, so those from the spread of the splits allow for groups too."""

import numpy as np

from .._metrics.loss_statistics import LossStatistics
from .binomial import rate_bounds
from .bounds import Bounds, Values, degrees_of_freedom, symmetric, t_interval, variance
from .estimates import INNER_SPLITS, SPLITS, compute_estimate, effective_rows, inner_splits, pooled, summed
from .inflated import inflated_wilson

ADDED_BATCH = 0.75  # for `batch_means`; empirical (docs/record.md)


def from_count(tally: LossStatistics, level: float, method: str) -> Bounds:
    return rate_bounds(compute_estimate(tally), effective_rows(tally), level, method, tally.groups)


def clt(tally: LossStatistics, level: float) -> Bounds:
    """mean +- z sd(losses) / sqrt(rows) (Bayle, Bayle, Janson and Mackey 2020). For 0/1 loss it is Wald's."""
    count, total, squares = summed(tally.outer)
    standard_error = np.sqrt(variance(count, total, squares, ddof=0) / effective_rows(tally))
    return symmetric(total / count, standard_error, level, degrees_of_freedom(tally.groups))


def student_t(tally: LossStatistics, level: float) -> Bounds:
    return t_interval(*summed(tally.outer), level, tally.design_effect, tally.groups)


def batch_means(tally: LossStatistics, level: float) -> Bounds:
    """For rows in the order of time, where neighbours are alike but long batches of them are nearly independent.

    An error rate takes Wilson's interval on the rows that the batches' spread shows to be independent. Any other loss
    is skewed, and so takes Student's interval for the logarithm of its mean. Losses come in bursts, and a series
    with fewer than its share looks both better and steadier. So the upper bound allows for part of one more batch,
    as bad as the worst.
    """
    batches, mean = inner_splits(tally), pooled(tally.outer)
    raised = mean + ADDED_BATCH * (np.fmax.reduce(batches.loss / batches.size, None) - mean) / tally.groups
    if tally.metric.binary:
        found, upper = (rate_bounds(rate, effective_rows(tally), level, groups=tally.groups) for rate in (mean, raised))
        return found._replace(high=upper.high)
    _, standard_error, _, high = student_t(tally, level)
    factor = np.exp(np.where(mean > 0, (high - mean) / mean, 0))
    return Bounds(mean, standard_error, mean / factor, raised * factor)


def fold_t(tally: LossStatistics, level: float) -> Bounds:
    """mean +- t(K - 1) sd / sqrt(K) over the K folds of the first partition, as if they were independent."""
    folds, mean, spread = _split_moments(tally.outer.loss[..., :1, :], tally.outer.size[..., :1, :])
    return symmetric(mean, np.sqrt(spread / folds), level, degrees_of_freedom(tally.groups, folds - 1))


def corrected_t(tally: LossStatistics, level: float) -> Bounds:
    """error +- t(J - 1) sd sqrt(1 / J + test size / train size) over J splits (Nadeau and Bengio 2003)."""
    splits, _, spread = _split_moments(tally.outer.loss, tally.outer.size)
    test_size = tally.outer.size.sum(SPLITS) / splits
    centre, train_size = pooled(tally.outer), tally.train_size
    if tally.is_bootstrap:
        # The correction counts rows that training and test sets cannot share, so a row drawn twice is one.
        centre, train_size = np.divide(tally.rows.loss, tally.rows.tested), tally.rows.tested - test_size
    standard_error = np.sqrt(spread * (1 / splits + test_size / train_size))
    return symmetric(centre, standard_error, level, degrees_of_freedom(tally.groups, splits - 1))


def conservative_z(tally: LossStatistics, level: float) -> Bounds:
    """The variance is sum (u - v)^2 / 2M, over M pairs of estimates from disjoint halves (the same paper).

    Halves can agree by chance, so for 0/1 loss the interval is widened to hold `inflated_wilson`.
    """
    halves = pooled(inner_splits(tally), -1)
    standard_error = np.sqrt(((halves[..., 0] - halves[..., 1]) ** 2).mean(-1) / 2)
    found = symmetric(pooled(tally.outer), standard_error, level, degrees_of_freedom(tally.groups))
    return _holding(found, inflated_wilson(tally, level)) if tally.metric.binary else found


def _holding(found: Bounds, other: Bounds) -> Bounds:
    return found._replace(low=np.minimum(found.low, other.low), high=np.maximum(found.high, other.high))


def _split_moments(loss: np.ndarray, size: np.ndarray) -> tuple[Values, Values, Values]:
    """How many splits tested a row, and the mean and variance of their errors."""
    errors, used = loss / size, size > 0
    count = used.sum(SPLITS)
    mean = errors.sum(SPLITS, where=used) / count
    return count, mean, ((errors - mean[..., None, None]) ** 2).sum(SPLITS, where=used) / (count - 1)


def nested_cv(tally: LossStatistics, level: float) -> Bounds:
    naive, inflation = _nested_standard_error(tally)
    return symmetric(compute_estimate(tally), naive * inflation, level, degrees_of_freedom(tally.groups))


def nested_wilson(tally: LossStatistics, level: float) -> Bounds:
    """Wilson's interval on rows / inflation^2, which is noisy, and so widened to hold `inflated_wilson`."""
    _, inflation = _nested_standard_error(tally)
    found = rate_bounds(compute_estimate(tally), effective_rows(tally) / inflation**2, level, groups=tally.groups)
    return _holding(found, inflated_wilson(tally, level))


def _nested_standard_error(tally: LossStatistics) -> tuple[Values, Values]:
    """The standard error if rows were independent, and the factor from 1 to sqrt(K) that nesting finds.

    Each fold checks a cross-validation of the other folds. The squared gap between the two, less the
    fold's own sampling variance, estimates the mean squared error of cross-validation.
    """
    outer, inner, k = tally.outer, inner_splits(tally), tally.outer.size.shape[-1]
    gaps = (pooled(inner, -1) - outer.loss / outer.size) ** 2
    # A fold that is one group of one row has no variance to take off.
    noise = np.fmax(variance(outer.size, outer.loss, outer.squares) / outer.size, 0)
    squared_error = np.maximum(gaps.mean(SPLITS) - tally.design_effect * noise.mean(SPLITS), 0)
    naive = np.sqrt(variance(*summed(inner, INNER_SPLITS)) / effective_rows(tally))
    inflation = np.where(naive == 0, 1.0, np.clip(np.sqrt(squared_error * (k - 1) / k) / naive, 1, k**0.5))
    return naive, np.where(tally.rows.tested >= 2 * k, inflation, np.nan)
