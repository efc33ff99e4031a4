"""Intervals for the mean of a loss that has no upper bound, such as squared error."""

import numpy as np

from .._metrics.loss_statistics import LossStatistics
from .bounds import AS_TESTED, Bounds, Values, VarianceInflation, allowing_for_few_groups, to_alpha
from .estimates import compute_estimate, effective_rows, row_variance

# With normal noise, the loss is as uneven as if a third of the rows held it all.
_UNEVEN_SHARE, _FEW_HOLDERS, _ENOUGH_HOLDERS = 0.2, 8, 50


def gamma(tally: LossStatistics, level: float, widening: VarianceInflation = AS_TESTED) -> Bounds:
    """Quantiles of the gamma distribution with the estimate's mean and variance.

    A sample that lacks the rare large losses looks both better and steadier. So the upper limit is taken as if a few
    more such rows had come, each with the loss-weighted mean of the losses. Unlike the largest loss, that needs only
    sums, and so merges across batches, segments and groups.
    """
    error, tail, spread = compute_estimate(tally), to_alpha(level) / 2, row_variance(tally)
    rows = allowing_for_few_groups(effective_rows(tally), level, tally.groups)
    large = _ratio(tally.rows.squares, tally.rows.loss) if tally.reach is None else tally.reach.worse
    lower, added = np.maximum(error - widening.down, 0), tally.metric.added_rows * large / rows
    if tally.reach is not None:  # a ratio's divisor may lack its own large terms
        lower = lower / (1 + tally.metric.added_rows / 2 * _ratio(tally.reach.better, error) / rows)
    shrinkage = np.minimum(_ratio(lower * tally.rows.tested, tally.rows.loss), 1)  # the spread falls with the mean
    low = _quantile(lower, np.sqrt(spread * widening.below / rows) * shrinkage, tail)
    high = _quantile(error + widening.up + added, np.hypot(np.sqrt(spread * widening.above / rows), added), 1 - tail)
    standard_error = np.sqrt(spread * widening.divisor / effective_rows(tally))
    return Bounds(error, standard_error, np.minimum(low, error), np.maximum(high, error))


def uneven_loss_warnings(tally: LossStatistics) -> tuple[str, ...]:
    rows, total = tally.rows.tested, tally.rows.loss
    holders = total * _ratio(total, tally.rows.squares)  # Kish's effective number
    if not 0 < holders < min(max(_UNEVEN_SHARE * rows, _FEW_HOLDERS), _ENOUGH_HOLDERS):
        return ()
    return (
        f"A few rows decide this figure: the loss is as uneven as if {holders:.0f} of the {rows:,.0f} rows held it "
        "all. The true error may be above the interval; look at the worst rows, or test more.",
    )


def _ratio(part: Values, whole: Values) -> Values:
    return part / np.where(whole > 0, whole, np.inf)


def _quantile(mean: Values, deviation: Values, below: float) -> Values:
    from scipy.special import gammaincinv

    shape = (mean / deviation) ** 2
    return np.where(mean * deviation == 0, mean, mean * gammaincinv(shape, below) / shape)
