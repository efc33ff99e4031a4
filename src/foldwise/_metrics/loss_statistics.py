"""What every plan, learner and metric comes down to, and all that an interval may read."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from .base import Metric
from .clustering import compute_clustering
from .design import Design, Scheme, SchemeProperties, assign_splits_to_time_batches
from .sums import LossSums, PerTrial


class MaxInfluence(NamedTuple):
    """The largest influences that one more row could have."""

    worse: Any
    better: Any

    @property
    def span(self) -> Any:
        return self.worse + self.better


class RowSums(NamedTuple):
    """Sums over rows of what happened to each row, across the outer splits that tested it."""

    tested: PerTrial = 0.0  # rows tested at least once
    retested: PerTrial = 0.0  # rows tested at least twice
    loss: PerTrial = 0.0  # of each tested row's mean loss
    squares: PerTrial = 0.0  # of the square of that mean
    variance: PerTrial = 0.0  # of the unbiased variance of each retested row's loss

    @classmethod
    def of(cls, by_row: LossSums) -> Self:
        means = by_row.means()
        variances = np.maximum(by_row.squares - by_row.loss * means.loss, 0) / np.maximum(by_row.size - 1, 1)
        return cls(*(float(x.sum()) for x in (means.size, by_row.size > 1, means.loss, means.squares, variances)))

    @classmethod
    def of_one_test(cls, totals: LossSums) -> Self:
        return cls(tested=totals.size, loss=totals.loss, squares=totals.squares)


@dataclass(frozen=True, eq=False)
class LossStatistics(SchemeProperties):
    """One metric under one plan. For a coverage study, or for segments, every array has one more leading axis.

    `outer` and `inner` have the shapes of the plan's `Design`. A bootstrap split may test no row.
    """

    metric: Metric
    scheme: Scheme
    outer: LossSums
    inner: LossSums | None
    rows: RowSums
    train_size: PerTrial = math.nan  # mean training rows of an outer split
    training_error: PerTrial = math.nan  # of the model fitted to all rows, on those rows
    no_information: PerTrial = math.nan  # that model's error rate if the labels were shuffled
    probes: LossSums | None = None  # by split: that model's loss less the split's, on rows that both were trained on
    groups: PerTrial = 0  # groups tested at least once, or 0 without groups
    design_effect: PerTrial = 1.0  # of the rows' mean losses, given their groups
    clusters: Literal["groups", "rows", "time"] = (
        "groups"  # what `groups` counts: the user's, sets of copies, or batches
    )
    # Where the losses stand for influences, these two come with them.
    value: PerTrial | None = None
    reach: MaxInfluence | None = None
    like: "LossStatistics | None" = None  # of the same resampling, where this one cannot show its own symptoms

    @classmethod
    def of_values(
        cls,
        metric: Metric,
        rows: Any,
        value: Any,
        variance: Any,
        reach: MaxInfluence,
        like: "LossStatistics | None" = None,
        **more: Any,
    ) -> Self:
        """From the variance of the rows' losses, as if they were one test set."""
        sums = LossSums(rows * value, rows * (value * value + np.maximum(variance, 0)), rows)
        outer, scheme = (
            LossSums(*(np.asarray(field)[..., None, None] for field in sums)),
            "holdout" if like is None else "external",
        )
        return cls(metric, scheme, outer, None, RowSums.of_one_test(sums), value=value, reach=reach, like=like, **more)  # type: ignore[arg-type]

    @classmethod
    def from_split_sums(cls, metric: Metric, design: Design, by_slot: LossSums, rows: RowSums, **more: Any) -> Self:
        """The slots lie along the last axis."""
        trials, cut, shape = by_slot.loss.shape[:-1], design.outer_split_count, design.inner_shape
        outer = LossSums(*(field[..., :cut].reshape(trials + design.outer_shape) for field in by_slot))
        inner = LossSums(*(field[..., cut:].reshape(trials + shape) for field in by_slot)) if shape else None
        tally = cls(metric, design.scheme, outer, inner, rows, **more)
        return (
            tally.in_time_order(by_slot.summed_by(assign_splits_to_time_batches(cut)))
            if design.is_time_ordered
            else tally
        )

    def select_trial(self, trial: int) -> Self:
        """From one with a leading axis of trials."""

        def own(value: Any) -> Any:
            if isinstance(value, LossSums | RowSums):
                return type(value)(*map(own, value))
            return value[trial] if isinstance(value, np.ndarray) and value.ndim else value

        return type(self)(**{name: own(value) for name, value in vars(self).items()})

    def in_time_order(self, by_batch: LossSums) -> Self:
        """With consecutive batches of the tested rows for its groups, and their sums for `inner`."""
        found = compute_clustering(by_batch)
        return replace(
            self, inner=by_batch, clusters="time", groups=found["groups"], design_effect=found["design_effect"]
        )
