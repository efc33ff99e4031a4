"""The interval for any metric with a bounded range."""

import numpy as np

from .._metrics.loss_statistics import LossStatistics
from .binomial import beta_quantile
from .bounds import AS_TESTED, Bounds, Values, VarianceInflation, allowing_for_few_groups, to_alpha
from .estimates import compute_estimate, effective_rows, row_variance

_LEAST_SIZE = 0.05  # of a beta distribution, whose variance cannot pass that of a coin


def beta(tally: LossStatistics, level: float, widening: VarianceInflation = AS_TESTED) -> Bounds:
    """Each limit is taken as if part of one more row had gone against it.

    It is a quantile of the beta distribution with the mean and variance that the metric would then have. For a rate
    that is close to Jeffreys's interval. Unlike the normal interval, it keeps its width for a perfect model.
    """
    assert tally.reach is not None
    most, part, error = tally.metric.bounds[1], tally.metric.added_rows, compute_estimate(tally)
    rows, spread = allowing_for_few_groups(effective_rows(tally), level, tally.groups), row_variance(tally)

    def limit(centre: Values, divisor: Values, reach: Values) -> Values:
        """The upper one, on a scale from 0 to 1."""
        centre = np.clip(centre, 0, 1)
        step = 1 / (rows / divisor * most / np.abs(reach) + part / (1 - centre))
        mean, variance = centre + part * step, spread / most**2 * divisor / rows + part * step**2
        size = np.maximum(mean * (1 - mean) / variance - 1, _LEAST_SIZE)
        settled = (variance == 0) | (mean > 1 - 1e-12)
        a, b = (np.where(settled | np.isnan(mean + size), 1, share * size) for share in (mean, 1 - mean))
        return np.where(settled, mean, beta_quantile(a, b, to_alpha(level) / 2, upper=True)) + 0 * (mean + variance)

    low = most * (1 - limit(1 - (error - widening.down) / most, widening.below, tally.reach.better))
    high = most * limit((error + widening.up) / most, widening.above, tally.reach.worse)
    standard_error = np.sqrt(spread * widening.divisor / effective_rows(tally))
    return Bounds(error, standard_error, np.minimum(low, error), np.maximum(high, error))
