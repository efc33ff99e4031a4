"""Tests of the difference between two models' errors on the same splits."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._metrics.clustering import compute_clustering
from .._metrics.influences import Difference
from .._metrics.loss_statistics import LossStatistics
from .._metrics.sums import LossSums, PerTrial
from .bounds import critical_value, degrees_of_freedom, two_sided_p
from .estimates import chance, compute_estimate, held_out_share, instability, is_retested, optimism, pooled
from .paired import ComparisonFamily, added_squares, pair_on_test_set, pair_row, tango
from .resampled import corrected_t

# Empirical, from simulations like benchmarks/false_alarms.py, and not derived. See `_extra_variance`.
CHANCE_WEIGHT = 2.0
LUCK_WEIGHT, OVERFIT_WEIGHT = 3.0, 8.0
FRAGILITY_WEIGHT = 400.0
SINGLE_PASS_INSTABILITY = 0.6  # times the optimism, where it cannot be measured
JACKKNIFE_WEIGHT, JACKKNIFE_NOISE = 2.0, 2.0  # the second in standard errors
UNSTEADY_WEIGHT, TILT_WEIGHT, LOG_LOSS_OVERFIT_WEIGHT = 2.0, 50.0, 3.0  # for `_extra_variance_of_metric`

_ROUNDING = 1e-10  # losses that agree this closely come from the same predictions


class ModelLosses(NamedTuple):
    """One model's, by split and by row."""

    loss_statistics: LossStatistics
    by_row: LossSums


class _RowDifferences(NamedTuple):
    """Each tested row's mean loss under the first model, minus that under the second."""

    values: np.ndarray
    groups: PerTrial = 0
    design_effect: PerTrial = 1.0


def pair_on_splits(
    names: Sequence[str],
    a: ModelLosses,
    b: ModelLosses,
    family: ComparisonFamily,
    method: str,
    groups: np.ndarray | None,
) -> dict[str, Any]:
    """A row of `pairs`. `groups` has a code for each row, which for splits in time is its batch."""
    is_the_same = np.abs(a.by_row.loss - b.by_row.loss).max() <= _ROUNDING * np.abs(a.by_row.loss).max()
    if is_the_same and not family.metric.binary:
        b = a
    rows, losses = (
        _row_differences(a.by_row, b.by_row, groups),
        (float(compute_estimate(a.loss_statistics)), float(compute_estimate(b.loss_statistics))),
    )
    if math.isnan(sum(losses)):
        return pair_row(names, math.nan, math.nan, math.nan, 1.0, method, family, 0, losses)
    if not a.loss_statistics.targets_full_model:
        sums = LossSums(rows.values.sum(), rows.values @ rows.values, np.asarray(len(rows.values)))
        found = Difference(sums, *losses, _reach(a.loss_statistics, b.loss_statistics), rows.design_effect, rows.groups)
        return pair_on_test_set(names, found, family, method)
    difference, half, p_value = _corrected_t(a.loss_statistics, b.loss_statistics, rows, family.pair_level)
    if method == "5x2cv":
        # With no spread, F is 0 / 0 or infinite however few the rows, so the t test's p-value stands in.
        half, p_value = math.nan, _combined_f(a.loss_statistics, b.loss_statistics, otherwise=p_value)
    low, high = np.clip([difference - half, difference + half], -family.metric.span, family.metric.span)
    return pair_row(names, difference, low, high, p_value, method, family, len(rows.values), losses)


def _reach(a: LossStatistics, b: LossStatistics) -> float:
    """That of a metric with no gradient is infinite, and the other model's stands in."""
    spans = [tally.reach.span for tally in (a, b) if tally.reach is not None]
    return float(max(filter(math.isfinite, spans), default=0.0))


def compute_difference_statistics(a: LossStatistics, b: LossStatistics) -> LossStatistics:
    """For methods that read only the splits' summed losses."""
    size = np.minimum(a.outer.size, b.outer.size)  # a repetition may define one model's metric alone
    return replace(a, outer=LossSums((a.outer.loss - b.outer.loss) * (size > 0), a.outer.squares, size))


def _row_differences(a: LossSums, b: LossSums, groups: np.ndarray | None) -> _RowDifferences:
    first, second = a.means(), b.means()
    both = first.size & second.size
    gaps = (first.loss - second.loss) * both
    means = LossSums(gaps, gaps * gaps, both)
    return _RowDifferences(
        means.loss[means.size], **({} if groups is None else compute_clustering(means.summed_by(groups)))
    )


def _corrected_t(
    a: LossStatistics, b: LossStatistics, rows: _RowDifferences, level: float
) -> tuple[float, float, float]:
    """The difference, half its interval's width, and the p-value that the interval inverts.

    The variance is the larger of Nadeau and Bengio's and that of the mean of the rows' differences, which stratified
    splits cannot hide. For classifiers, the second has `_extra_variance` added.
    """
    n, sizes = len(rows.values), a.outer.size
    gaps = compute_difference_statistics(a, b)
    with np.errstate(divide="ignore", invalid="ignore"):
        published = corrected_t(gaps, level)
    difference = float(published.estimate if a.value is None else compute_estimate(a) - compute_estimate(b))
    is_bounded = a.metric.family in ("binary", "bounded")
    by_rows = rows.values.var(ddof=1) * rows.design_effect / n if n > 1 else math.inf
    of_metric = by_rows * max(_extra_variance_of_metric(a), _extra_variance_of_metric(b)) if n > 1 else 0.0
    if is_bounded and n > 1:
        used = gaps.outer.size > 0
        means = gaps.outer.loss[used] / sizes[used]
        if_independent = max(means.var(ddof=1) * sizes[used].mean() / n, by_rows) if len(means) > 1 else by_rows
        by_rows += if_independent * _extra_variance(a, b, one_out=sizes.shape[1] == (rows.groups or n))
        by_rows += added_squares(a.metric, _reach(a, b)) * rows.design_effect / n**2
    between_samples = _variance_between_samples(a, b) if is_bounded else 0.0
    standard_error = math.sqrt(max(published.standard_error**2, by_rows) + between_samples + of_metric)

    degrees = degrees_of_freedom(rows.groups, sizes.size - 1)
    half, p_value = critical_value(level, degrees) * standard_error, two_sided_p(difference, standard_error, degrees)
    if not a.metric.binary:
        return difference, half, p_value
    # Tango's limit for rows that never disagree is z^2 / (n + z^2). Solved for z, it gives the matching p-value.
    narrowest = tango(0, 0, n, level, rows.design_effect, rows.groups)[1]
    spread = math.sqrt(rows.design_effect * (1 - abs(difference)) / n)
    cautious = two_sided_p(math.sqrt(abs(difference)), spread, degrees_of_freedom(rows.groups))
    return difference, np.fmax(half, narrowest), max(p_value, cautious)


@np.errstate(divide="ignore", invalid="ignore")
def _extra_variance(a: LossStatistics, b: LossStatistics, one_out: bool) -> float:
    """What the rows' being correlated adds, in units of the variance that n independent rows would have.

    Two models near chance follow the sample's accidents, which their test rows share. A model that overfits more than
    its instability explains may be the worse by bad luck alone. Neither matters much while both errors are far below
    chance. A model that is instead more unstable than its overfitting explains hangs on a few rows, such as outliers.
    """
    worse = max(a, b, key=lambda tally: pooled(tally.outer))
    error, chances = pooled(worse.outer), [float(chance(tally, pooled(tally.outer))) for tally in (a, b)]
    most = CHANCE_WEIGHT * max(chances)
    if one_out:  # every repetition has the same splits, so it removes no luck and can show no instability
        return 1 + most
    if all(is_retested(tally) and not tally.rows.variance for tally in (a, b)):  # no answer hangs on the training rows
        return 0.0
    hidden = float(optimism(worse, error))
    is_measured = is_retested(worse) and worse.metric.degree == 1
    unsteady = float(instability(worse, error)) if is_measured else SINGLE_PASS_INSTABILITY * hidden
    luck = LUCK_WEIGHT * math.prod(chances) ** 2 + OVERFIT_WEIGHT * max(hidden - unsteady, 0.0)
    return min(luck, most) + FRAGILITY_WEIGHT * max(unsteady - hidden, 0.0) ** 3


@np.errstate(divide="ignore", invalid="ignore")
def _extra_variance_of_metric(tally: LossStatistics) -> float:
    """The same for what a classifier's error rate hardly feels: outliers tilt a model toward one class, which moves
    recall and costs, and overfitting makes it too sure, which moves log loss."""
    if tally.metric.binary or tally.metric.reads == "number" or tally.metric.degree > 1:
        return 0.0
    error = pooled(tally.outer)
    hidden, unsteady = float(optimism(tally, error)), float(instability(tally, error) * is_retested(tally))
    if tally.metric.family != "bounded":
        return LOG_LOSS_OVERFIT_WEIGHT * hidden
    return UNSTEADY_WEIGHT * unsteady + TILT_WEIGHT * tally.metric.is_lopsided * max(unsteady - hidden, 0.0)


def _variance_between_samples(a: LossStatistics, b: LossStatistics) -> float:
    """Of the true errors' difference, by the jackknife, where the splits' models differ beyond their probes' noise.

    It is 0 for most models. For one that an outlier can spoil, it does not shrink as the rows grow.
    """
    if a.probes is None or b.probes is None or np.count_nonzero(both := a.probes.size * b.probes.size > 0) < 2:
        return 0.0
    first, second = (LossSums(*(field[both] for field in probes)) for probes in (a.probes, b.probes))
    apart = _spread_beyond_noise(first, a.design_effect) + _spread_beyond_noise(second, b.design_effect)
    together = (first.loss / first.size - second.loss / second.size).var(ddof=1)  # what moves both alike cancels
    return float(JACKKNIFE_WEIGHT * min(apart, together) * (1 / held_out_share(a) - 1))


def _spread_beyond_noise(probes: LossSums, design_effect: PerTrial) -> float:
    gaps, squares, sizes = probes
    noise = design_effect * squares.sum() / sizes.sum() * np.mean(1 / sizes)
    return max((gaps / sizes).var(ddof=1) - noise * (1 + JACKKNIFE_NOISE * math.sqrt(2 / (len(sizes) - 1))), 0.0)


def _combined_f(a: LossStatistics, b: LossStatistics, otherwise: float) -> float:
    """Alpaydin's p-value (1999, Neural Computation 11:1885), from five halvings' two differences each."""
    from scipy.special import fdtrc

    gaps = (a.outer.loss - b.outer.loss) / a.outer.size
    spread = np.sum((gaps[:, 0] - gaps[:, 1]) ** 2)
    return float(fdtrc(10, 5, np.sum(gaps**2) / spread)) if spread else otherwise
