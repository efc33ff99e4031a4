"""The error that each plan estimates from its tally, and the signs that its losses are correlated."""

from typing import NamedTuple

import numpy as np

from .._metrics.design import PROBED_SPLITS
from .._metrics.loss_statistics import LossStatistics
from .._metrics.sums import LossSums
from .bounds import Values, variance

SPLITS = (-2, -1)
INNER_SPLITS = (-3, -2, -1)


class BootstrapEstimates(NamedTuple):
    out_of_bag: Values
    point632: Values
    point632_plus: Values


def summed(sums: LossSums, axis: int | tuple[int, ...] = SPLITS) -> tuple[Values, Values, Values]:
    """The count, sum and sum of squares of the losses."""
    return sums.size.sum(axis), sums.loss.sum(axis, float), sums.squares.sum(axis, float)


def pooled(sums: LossSums, axis: int | tuple[int, ...] = SPLITS) -> Values:
    """The mean loss over tested rows."""
    return sums.loss.sum(axis) / sums.size.sum(axis)


def inner_splits(tally: LossStatistics) -> LossSums:
    if tally.inner is None:
        raise ValueError(f"A {tally.scheme} tally needs inner splits.")
    return tally.inner


@np.errstate(divide="ignore", invalid="ignore")
def compute_estimate(tally: LossStatistics) -> Values:
    """The plan's estimate of the true error, one a trial; NaN where no row was tested."""
    if tally.value is not None:
        return tally.value
    if tally.is_nested:
        return _nested_centre(tally)
    if tally.is_bootstrap:
        found = bootstrap_estimates(tally)
        # Only an error rate has a no-information rate here, and plain .632 flatters a model that memorises.
        return found.point632_plus if tally.metric.key == "error" else found.out_of_bag
    return pooled(tally.outer)


@np.errstate(divide="ignore", invalid="ignore")
def bootstrap_estimates(tally: LossStatistics) -> BootstrapEstimates:
    """The mean of the rows' out-of-bag losses, .632 and .632+ (Efron and Tibshirani 1997, JASA 92:548).

    .632+ moves toward the out-of-bag error as the overfit r grows: the share of the way from the training
    error to the no-information error that the out-of-bag error has gone. It needs an error rate.
    """
    training, guessing = tally.training_error, tally.no_information
    out_of_bag = np.divide(tally.rows.loss, tally.rows.tested)
    point632 = 0.368 * training + 0.632 * out_of_bag
    gap = np.minimum(out_of_bag, guessing) - training
    overfit = np.where(gap > 0, gap / (guessing - training), 0.0)
    plus = point632 + gap * 0.368 * 0.632 * overfit / (1 - 0.368 * overfit)
    return BootstrapEstimates(out_of_bag, point632, plus)


def _nested_centre(tally: LossStatistics) -> Values:
    """The errors without two folds and without one, extrapolated to the model of all rows."""
    k = tally.outer.size.shape[-1]
    inner, outer = pooled(inner_splits(tally), INNER_SPLITS), pooled(tally.outer)
    return np.clip(inner - (1 + (k - 2) / k) * (inner - outer), *tally.metric.bounds)


def error_of_splits(tally: LossStatistics) -> Values:
    """The estimate, before nesting extrapolates it to the model of all the rows."""
    return pooled(tally.outer) if tally.is_nested else compute_estimate(tally)


def training_gap(tally: LossStatistics) -> Values:
    """The error of the model of all the rows less that of the splits' models, on rows that both were trained on."""
    return 0.0 if tally.probes is None else tally.probes.loss.sum(-1) / np.maximum(tally.probes.size.sum(-1), 1)


def shift(tally: LossStatistics) -> Values:
    """How much worse the model of all the rows seems than the average split's.

    Only the first splits were probed, and their test errors show how they differ from the rest. Folds need no such
    correction, as each partition holds out every row.
    """
    if tally.outer.size.shape[-1] > 1:
        return training_gap(tally)
    probed = LossSums(*(field[..., :PROBED_SPLITS, :] for field in tally.outer))
    return training_gap(tally) + np.nan_to_num(pooled(probed) - pooled(tally.outer))


def held_out_share(tally: LossStatistics) -> Values:
    tested = tally.outer.size.mean(SPLITS)
    return tested / (tally.train_size + (0 if tally.is_bootstrap else tested))


def effective_rows(tally: LossStatistics) -> Values:
    """Rows tested at least once, however often, less what their groups share."""
    return np.divide(tally.rows.tested, tally.design_effect)


def row_variance(tally: LossStatistics) -> Values:
    """Of the rows' mean losses."""
    return variance(tally.rows.tested, tally.rows.loss, tally.rows.squares)


def is_retested(tally: LossStatistics) -> Values:
    """Whether enough rows were tested twice for `instability` to mean something."""
    return 2 * tally.rows.retested >= tally.rows.tested


def instability(tally: LossStatistics, error: Values) -> Values:
    """The share of a loss's variance, which is e (1 - e) for a rate, that comes from the split and not from the row."""
    whole = error * (1 - error) if tally.metric.binary else variance(*summed(tally.outer), ddof=0)
    return _share(tally.rows.variance, tally.rows.retested * whole)


def optimism(tally: LossStatistics, error: Values) -> Values:
    """The share of the error that the training error hides."""
    return _share(error - tally.training_error, error)


def chance(tally: LossStatistics, error: Values) -> Values:
    """The error as a share of what the model would get if the labels were shuffled."""
    return np.fmin(np.divide(error, tally.no_information), 1.0)


def _share(part: Values, whole: Values) -> Values:
    """part / whole within [0, 1]: 0 of nothing, and the cautious 1 if the part is unknown."""
    return np.maximum(np.fmin(part / whole, 1.0), 0.0) * (whole > 0)
