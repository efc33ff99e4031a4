"""From several models' influences on the same rows to their tallies, and to the differences between them."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from .base import Metric
from .clustering import compute_clustering
from .loss_statistics import LossStatistics, MaxInfluence
from .sums import LossSums, PerTrial


class Units(NamedTuple):
    """The rows that one group has in one set."""

    totals: np.ndarray  # (models, units): of weight x influence
    rows: np.ndarray
    sets: np.ndarray


class Difference(NamedTuple):
    """Between two models' losses on the same rows: the first's less the second's."""

    sums: LossSums
    first: float  # its value
    second: float
    reach: float = 0.0  # the most that one row can differ by
    design_effect: PerTrial = 1.0
    groups: PerTrial = 0

    @classmethod
    def each(cls, sums: LossSums, first: Any, second: Any, reach: Any, grouping: dict[str, Any]) -> list[Self]:
        """One for each set, from arrays by set."""
        by_set = np.broadcast_arrays(
            *sums, first, second, reach, grouping.get("design_effect", 1.0), grouping.get("groups", 0)
        )
        return [cls(LossSums(*own[:3]), *own[3:]) for own in zip(*by_set, strict=True)]


class Influences(NamedTuple):
    """The last axis of each array is the sets. Survey weights are not yet scaled."""

    metric: Metric
    values: np.ndarray  # (models, sets)
    worse: np.ndarray
    better: np.ndarray
    products: np.ndarray  # (models, models, sets): of weight^2 x two models' influences, summed over the rows
    rows: np.ndarray
    weight: np.ndarray
    squared_weight: np.ndarray
    units: Units | None = None

    @np.errstate(divide="ignore", invalid="ignore")
    def tally(self, model: int = 0, sets: int | slice = slice(None), **more: Any) -> LossStatistics:
        """As of one test set, in which each row's loss is the value plus its weighted influence."""
        squares, reach = (
            np.maximum(self.products[model, model], 0) * (self.rows / self.weight) ** 2,
            self._reach([model]),
        )
        if self.units is not None:
            step = reach.span if self.metric.family in ("binary", "bounded") else None
            more |= {
                name: value[sets] for name, value in self._clustering(self.units.totals[model], squares, step).items()
            }
        rows, reach = more.pop("rows", self.rows[sets]), MaxInfluence(reach.worse[sets], reach.better[sets])
        return LossStatistics.of_values(
            self.metric, rows, self.values[model, sets], (squares / self.rows)[sets], reach, **more
        )

    @np.errstate(divide="ignore", invalid="ignore")
    def differences(self, first: int, second: int) -> list[Difference]:
        """One for each set."""
        p, gap = self.products, self.values[first] - self.values[second]
        squares = (
            np.maximum(p[first, first] + p[second, second] - 2 * p[first, second], 0) * (self.rows / self.weight) ** 2
        )
        found = (
            {}
            if self.units is None
            else self._clustering(self.units.totals[first] - self.units.totals[second], squares)
        )
        sums, reach = (
            LossSums(self.rows * gap, self.rows * gap**2 + squares, self.rows),
            self._reach([first, second]).span,
        )
        return Difference.each(sums, self.values[first], self.values[second], reach, found)

    @np.errstate(divide="ignore", invalid="ignore")
    def averaged(self, repetitions: int) -> Self:
        """Over so many runs of consecutive sets, leaving out those where the metric is undefined."""
        defined = ~np.isnan(self.values[0]).reshape(repetitions, -1)

        def mean(array: np.ndarray) -> np.ndarray:
            return np.sum(array.reshape(*array.shape[:-1], *defined.shape), -2, where=defined) / defined.sum(0)

        means: dict[str, Any] = {name: mean(getattr(self, name)) for name in self._fields[1:-1]}
        return self._replace(units=None, **means)

    def _reach(self, models: Sequence[int]) -> MaxInfluence:
        """A further row has the weight that rows have, on average by weight."""
        heavy = self.squared_weight * self.rows / self.weight**2
        # Where one of two models has no gradient, the other's stands in.
        own = (np.where(np.isinf(r), r.min(0), r).max(0) for r in (self.worse[models], self.better[models]))
        return MaxInfluence(*(reach * heavy for reach in own))

    def _clustering(self, totals: np.ndarray, squares: np.ndarray, step: np.ndarray | None = None) -> dict[str, Any]:
        assert self.units is not None
        _, rows, sets = self.units
        return compute_clustering(
            LossSums(totals * (self.rows / self.weight)[sets], squares, rows), sets, step, squares
        )
