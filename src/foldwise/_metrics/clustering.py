"""How much less rows tell when they come in groups."""

import numpy as np

from .sums import LossSums, PerTrial

_PRIOR_ERRORS = 0.75  # empirical (docs/record.md)


def compute_clustering(
    by_group: LossSums, segment: np.ndarray | None = None, step: PerTrial | None = None, squares: PerTrial | None = None
) -> dict[str, PerTrial]:
    """A tally's `groups` and `design_effect`. With `segment`, a code from 0 for each group, they are by segment.

    The design effect is how many times grouping multiplies the variance of a mean loss, and at least 1. It is the
    larger of two estimates, which nearly agree for groups of one size:

    - the jackknife's, which divides each group's residual by 1 - its share of the rows, as it pulls the mean its way;
    - Kish's (1965), 1 + (M - 1) x the correlation within groups, M being the mean size of a row's group. It learns
      from all the groups how far a very large one may stray, even if that one happened not to.

    Where all losses are equal, or there is one group, the data cannot show how alike a group's rows are. They are then
    taken as copies, which gives M: no errors in 10 users says little about the eleventh, however many rows each has.
    A few errors say little more, so given the `step` that one error makes in a loss, the design effect is drawn
    toward M, which weighs as part of an error. `squares` are the losses' summed squares, if the groups' are not known.
    """

    def total(values: np.ndarray) -> np.ndarray:
        return np.sum(values, dtype=float) if segment is None else np.bincount(segment, values)

    def each(values: np.ndarray) -> np.ndarray:
        return values if segment is None else values[segment]

    sums, sizes = np.asarray(by_group.loss, float), np.asarray(by_group.size, float)
    n, groups, loss = total(sizes), total(sizes > 0), total(sums)
    squares = total(by_group.squares) if squares is None else squares
    with np.errstate(divide="ignore", invalid="ignore"):
        mean, as_copies = np.divide(loss, n), np.divide(total(sizes**2), n)
        residuals, spread = (sums - sizes * each(mean)) ** 2, squares - loss * mean
        jackknife = total(residuals / (1 - sizes / each(n)) ** 2) * (groups - 1) / groups * (n - 1) / (n * spread)
        # The analysis of variance's estimate of the correlation.
        explained = total(residuals / np.maximum(sizes, 1))
        between, within = explained / (groups - 1), (spread - explained) / (n - groups)
        correlation = (between - within) / (between + ((n - as_copies) / (groups - 1) - 1) * within)
        effect = np.fmax(np.fmax(jackknife, 1 + (as_copies - 1) * np.clip(correlation, 0, 1)), 1.0)
        if step is not None:
            evidence = spread / np.square(step) / effect
            effect = effect + np.maximum(as_copies - effect, 0) * _PRIOR_ERRORS / (evidence + _PRIOR_ERRORS)
        effect = np.fmax(np.where((spread > 1e-12 * squares) & (groups > 1), effect, as_copies), 1.0)
    return {"groups": groups, "design_effect": effect}
