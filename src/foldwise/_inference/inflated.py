"""The default intervals under resampling: those of a test set, moved and widened for what resampling hides.

Each row helps to train the models that test the others, so resampled losses are correlated. And they are those of the
splits' models, while the interval is for the model of all the rows. The constants are empirical (docs/record.md).
"""

import numpy as np

from .._metrics.loss_statistics import LossStatistics
from .beta import beta
from .binomial import binomial_standard_error, rate_bounds
from .bounds import Bounds, Values, VarianceInflation, critical_value
from .estimates import (
    chance,
    compute_estimate,
    effective_rows,
    error_of_splits,
    held_out_share,
    instability,
    is_retested,
    optimism,
    row_variance,
    shift,
    training_gap,
)
from .gamma import gamma

UPPER_OPTIMISM_WEIGHT = 0.25
CHANCE_WEIGHT, CHANCE_RELIEF = 1.5, 5.0  # near chance, a lucky sample gives itself away by being steady
INSTABILITY_WEIGHT = 12.0
LEAVE_ONE_OUT_CHANCE_WEIGHT = 3.0  # near a tie, leaving out any one row tips the model against that row
SHIFT_NOISE = 0.3  # standard errors: about what a stable model's shift comes to by luck
# Scores feel every change in a model, and classes only the changes near the boundary (docs/metrics-record.md).
SCORE_INSTABILITY_WEIGHT, UNBOUNDED_SCORE_INSTABILITY_WEIGHT = 2.5, 6.0

LOSS_OPTIMISM_WEIGHT = 2.5
GROWTH_WEIGHT, LEAST_GAIN, MOST_GAIN = 2.0, 0.3, 2.5  # for `_gain_from_all_rows`


def inflated_wilson(tally: LossStatistics, level: float) -> Bounds:
    error, rows, widening = compute_estimate(tally), effective_rows(tally), _widening(tally, level)

    def wilson(rate: Values, divisor: Values) -> Bounds:
        return rate_bounds(np.clip(rate, 0, 1), rows / divisor, level, groups=tally.groups)

    low, high = wilson(error - widening.down, widening.below).low, wilson(error + widening.up, widening.above).high
    standard_error = binomial_standard_error(error, rows / widening.divisor)
    return Bounds(error, standard_error, np.minimum(low, error), np.maximum(high, error))


def inflated_beta(tally: LossStatistics, level: float) -> Bounds:
    return beta(tally, level, _widening(tally, level))


def inflated_gamma(tally: LossStatistics, level: float) -> Bounds:
    return gamma(tally, level, _widening(tally, level))


def _widening(tally: LossStatistics, level: float) -> VarianceInflation:
    if tally.like is not None:
        return _borrowed(tally, tally.like, level)
    found = _of_unbounded(tally) if tally.metric.family == "positive" else _of_bounded(tally, level)
    nesting = error_of_splits(tally) - compute_estimate(tally)  # the moves are from the splits' error
    return found._replace(down=found.down - nesting, up=found.up + nesting)


def _borrowed(tally: LossStatistics, like: LossStatistics, level: float) -> VarianceInflation:
    """Another metric's, or that of all the rows for a segment's. It may move either way, by as many deviations."""
    found = _widening(like, level)
    move = np.nan_to_num(np.maximum(found.down, found.up) * np.sqrt(row_variance(tally) / row_variance(like)), posinf=0)
    return found._replace(down=move, up=move)


def _of_bounded(tally: LossStatistics, level: float) -> VarianceInflation:
    """An unstable model is hurt by losing rows, and its estimate runs high. A model near chance follows the sample's
    accidents, which its test rows share, and its estimate runs low."""
    error, retested, is_rate = error_of_splits(tally), is_retested(tally), tally.metric.binary
    plain = rate_bounds(error, effective_rows(tally), level, groups=tally.groups) if is_rate else beta(tally, level)
    hidden, unsteady = optimism(tally, error) ** 2, instability(tally, error) * retested
    near_chance = chance(tally, plain.high) ** 3  # at the upper limit, since a lucky estimate looks far from it
    # Among many classes, a weak model can also gain by naming those that the sample happens to have most of.
    luck = CHANCE_WEIGHT + CHANCE_RELIEF * (np.maximum(error / tally.metric.span - 0.5, 0) - unsteady)
    above = 1 + UPPER_OPTIMISM_WEIGHT * hidden + near_chance * np.maximum(luck, 0)
    below = 1 + hidden + np.where(retested, INSTABILITY_WEIGHT * unsteady**2, 1)
    moved, noise = shift(tally), SHIFT_NOISE * (plain.high - plain.low) / (2 * critical_value(level))
    if tally.metric.reads_scores:
        below, noise = below + SCORE_INSTABILITY_WEIGHT * unsteady, 0
    down, up = np.maximum(-moved - noise, 0), np.maximum(moved - noise, 0)
    if tally.is_leave_one_out:
        tipping = LEAVE_ONE_OUT_CHANCE_WEIGHT * near_chance
        above, below, down = above + tipping, below + tipping, np.fmax(down, error - tally.no_information)
    return VarianceInflation(below, above, down, up)


def _of_unbounded(tally: LossStatistics) -> VarianceInflation:
    error, moved = error_of_splits(tally), shift(tally)
    hidden = optimism(tally, error)
    inflation, gain = 1 + LOSS_OPTIMISM_WEIGHT * hidden, -error * np.expm1(-_gain_from_all_rows(tally, hidden))
    if tally.metric.reads_scores:
        inflation = inflation + UNBOUNDED_SCORE_INSTABILITY_WEIGHT * instability(tally, error) * is_retested(tally)
    return VarianceInflation(inflation, inflation, gain + np.maximum(-moved, 0), np.maximum(moved, 0))


def _gain_from_all_rows(tally: LossStatistics, hidden: Values) -> Values:
    """The logarithm of how many times the splits' models' error may be that of the model of all the rows.

    For least squares, the true error falls by the factor that the training error grows by. A model that memorises
    shows no growth, so the gain is kept in proportion to the rows held out and to the error that overfitting causes.
    """
    scale, growth = held_out_share(tally) * hidden, np.divide(training_gap(tally), tally.training_error)
    return np.fmin(np.fmax(GROWTH_WEIGHT * growth, LEAST_GAIN * scale), MOST_GAIN * scale)
