"""Where predictions become the sums of the error that every call has."""

import math
import operator
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from .clustering import compute_clustering
from .confusion import ConfusionCounts
from .design import ONE_TEST_SET, PROBED_SPLITS, Design
from .loss_statistics import LossStatistics, RowSums
from .pointwise import MeanLoss
from .predictions import FULL_FIT, PredictionBatch
from .sums import LossSums

_ONE = np.ones(())


class Accumulator:
    """Sums a metric by split and by row, and counts the confusion matrix.

    `by_row` has `rows` items, and `PredictionBatch.rows` indexes it. On one test set no row is tested twice, so there
    an item may stand for many rows, such as those of one group. A row's probes must come before its full fit.
    """

    def __init__(self, metric: MeanLoss, design: Design = ONE_TEST_SET, rows: int = 0) -> None:
        self.metric, self.design = metric, design
        self.by_split, self.by_row = LossSums.zeros(design.split_count, metric), LossSums.zeros(rows, metric)
        self.confusion = ConfusionCounts()
        self._train_sizes, self._finished_rows = 0, RowSums()
        self._full_fit: Accumulator | None = None
        self._by_probe: np.ndarray | None = None
        self._probes: list[PredictionBatch] = []

    def add(self, predictions: PredictionBatch) -> np.ndarray:
        """Returns the rows' losses."""
        truth, response, split, rows, weights, train_size, is_probe, _ = predictions
        if not isinstance(split, np.ndarray) and split == FULL_FIT:
            self._full_fit = self._full_fit or Accumulator(self.metric)
            self.resolve_probes(predictions)
            return self._full_fit.add(PredictionBatch(truth, response, counts=weights))
        losses = np.asarray(self.metric.loss(truth, response), np.float64)
        if is_probe:
            self._probes.append(predictions._replace(y_pred=losses))
            return losses
        is_outer = bool(np.all(np.ravel(split)[:1] < self.design.outer_split_count))
        if isinstance(split, np.ndarray):
            from .sweeps import add_losses  # loads numba, which scoring a log does without

            add_losses(losses, rows if is_outer else None, split, self.by_row, self.by_split)
        else:
            self._add_split(losses, split, rows if is_outer else None, weights)
        if is_outer:
            self._train_sizes += train_size
            if self.metric.reads == "class":
                self.confusion.add(truth, response, weights)
        return losses

    def _add_split(self, losses: np.ndarray, split: int, rows: np.ndarray | None, weights: np.ndarray | None) -> None:
        weighted = losses if weights is None else weights * losses
        squares = weighted if self.metric.binary else weighted * losses
        self.by_split.loss[split] += weighted.sum()
        self.by_split.size[split] += len(losses) if weights is None else weights.sum()
        if not self.metric.binary:
            self.by_split.squares[split] += squares.sum()
        if rows is not None:
            self.by_row.add_at(rows, LossSums(weighted, squares, _ONE if weights is None else weights))

    def resolve_probes(self, full_fit: PredictionBatch) -> None:
        """Set the probes that are waiting against the answers of the model of all the rows."""
        if self._by_probe is None:
            self._by_probe = np.zeros((3, min(self.design.outer_split_count, PROBED_SPLITS)))
        for probe in self._probes:
            gaps = self.metric.loss(probe.y_true, full_fit.y_pred[probe.rows]) - probe.y_pred
            splits = np.broadcast_to(probe.split_index, len(gaps))
            self._by_probe += [np.bincount(splits, own, self._by_probe.shape[1]) for own in (gaps, gaps * gaps, None)]
        self._probes = []

    def finish_rows(self) -> None:
        """Keep only the totals of `by_row`, whose rows have had all their tests. A stream then moves on to others."""
        self._finished_rows = self._row_sums()
        self.by_row = LossSums.zeros(0, self.metric)

    @classmethod
    def merged(
        cls, parts: Sequence[Self], rows: int, row_places: Sequence[np.ndarray], class_places: Sequence[np.ndarray]
    ) -> Self:
        """Of several parts of one test set, given where each part's rows and classes fall in the whole."""
        whole = cls(parts[0].metric, rows=rows)
        for part, own_rows, own_classes in zip(parts, row_places, class_places, strict=True):
            whole.by_split.add_at(np.zeros(1, np.intp), part.by_split)
            whole.by_row.add_at(own_rows, part.by_row)
            truth, predicted, counts = part.confusion.entries()
            whole.confusion.add(own_classes[truth], own_classes[predicted], counts)
        return whole

    def compute_statistics(self, groups: np.ndarray | None = None) -> LossStatistics:
        """`groups` has a code for each item of `by_row`."""
        once = self.design.is_holdout
        rows = RowSums.of_one_test(LossSums(*(field[0] for field in self.by_split))) if once else self._row_sums()
        more: dict[str, Any] = {}
        if groups is not None:
            by_group = (self.by_row if once else self.by_row.means()).summed_by(groups)
            more |= compute_clustering(by_group, step=1 if self.metric.binary else None)
        if (full_fit := self._full_fit) is not None:
            more["training_error"] = full_fit.by_split.loss[0] / full_fit.by_split.size[0]
            more["no_information"] = full_fit.confusion.no_information() if self.metric.binary else math.nan
        if self._by_probe is not None:
            more["probes"] = LossSums(*self._by_probe)
        train_size = self._train_sizes / self.design.outer_split_count
        return LossStatistics.from_split_sums(
            self.metric, self.design, self.by_split, rows, train_size=train_size, **more
        )

    def _row_sums(self) -> RowSums:
        return RowSums._make(map(operator.add, self._finished_rows, RowSums.of(self.by_row)))
