"""An evaluation's metrics: those that were recorded, and those that its confusion matrix gives for nothing."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._data.columns import factorize, sort_order
from .._data.dataset import AnyDataset
from .._data.segments import in_order
from .._inference.rows import BY_CLASS, ResultRow, metric_row, per_class_rows, segment_rows, with_named_limits
from .._learners.base import ResamplingResult
from .._metrics.base import Metric, Response
from .._metrics.catalogue import MetricRequest, Spec, baseline, bind, chosen_among
from .._metrics.clustering import compute_clustering
from .._metrics.loss_statistics import LossStatistics
from .._metrics.recorder import Measurement
from .._metrics.sums import LossSums
from .._metrics.tables import WHOLE, CaseTable


class MetricConfig(NamedTuple):
    """What was to be measured, and of what."""

    request: MetricRequest
    classes: np.ndarray | None  # as the predictions code them, which for a test set may not be sorted
    positive: int
    is_weighted: bool
    segments: np.ndarray | None  # their names
    class_effects: np.ndarray | None = None  # each class's own design effect, if there are groups

    @property
    def response(self) -> Response:
        return "number" if self.classes is None else "class"


@dataclass(frozen=True, eq=False)
class Measures:
    config: MetricConfig
    plain: Measurement  # what `error` means, weighted if the rows are
    counted: LossStatistics  # the same with no weights
    recorded: dict[str, Measurement]  # by key
    confusion: np.ndarray | None
    weighted_classes: CaseTable | None

    @classmethod
    def of_outcome(cls, outcome: ResamplingResult, asked: MetricConfig, baseline: float) -> "Measures":
        """`baseline` is the plain metric's with no weights, on the same splits."""
        tally, key = outcome.loss_statistics, outcome.loss_statistics.metric.key
        recorded = {
            name: own._replace(loss_statistics=replace(own.loss_statistics, clusters=tally.clusters), by_row=None)
            for name, own in outcome.measurements.items()
        }
        plain = recorded.get(key, Measurement(tally, baseline))
        plain = plain if asked.is_weighted else plain._replace(loss_statistics=tally, baseline=baseline)
        return cls(asked, plain, tally, recorded, outcome.confusion, outcome.weighted_classes)

    @cached_property
    def metrics(self) -> tuple[Metric, ...]:
        asked = self.config
        return asked.request.bind(asked.response, asked.classes, asked.positive, asked.is_weighted)

    def of(self, metric: Metric) -> Measurement:
        if metric.key == self.plain.loss_statistics.metric.key:
            return self.plain.shown_as(metric)
        if metric.key in self.recorded:
            return self.recorded[metric.key]
        more = self._borrowed | {"design_effect": np.max(self._borrowed["design_effect"])}
        tally = self._table.influences(metric, WHOLE).tally(sets=0, rows=self.counted.rows.tested, **more)
        return Measurement(tally, baseline(metric, self._table.cases(WHOLE))[0])

    def named(self, given: Any) -> Measurement:
        def bound(spec: Spec) -> Metric:
            return bind(spec, self.config.response, self.config.classes, self.config.positive, self.config.is_weighted)

        return self.of(chosen_among(given, self.metrics, bound))

    def rows(self, level: float) -> list[ResultRow]:
        return [metric_row(self.of(metric), level) for metric in self.metrics]

    def segment_rows(self, level: float, only: Metric | None = None) -> list[ResultRow]:
        if self.config.segments is None:
            return []
        metrics = self.metrics if only is None else [only]
        found: list[tuple[ResultRow, Measurement]] = [({}, self.of(metric)) for metric in metrics]
        tested = np.flatnonzero(self.plain.by_segment.rows.tested)  # type: ignore[union-attr]
        order = in_order(self.config.segments[tested])
        return segment_rows(found, self.config.segments, tested if order is None else tested[order], level)

    def per_class(self, sizes: np.ndarray | None, level: float) -> list[ResultRow] | None:
        """`sizes` are each class's tested rows, if some were tested more than once."""
        if self.config.classes is None or self.confusion is None:
            return None
        sizes = self.confusion.sum(1) if sizes is None else sizes
        tests_a_row = self.confusion.sum() / self.counted.rows.tested
        rows = per_class_rows(self._table, self.config.classes, sizes, level, None, tests_a_row, **self._borrowed)
        named = (self.of(metric).loss_statistics for metric in self.metrics if metric.name in BY_CLASS)
        rows = with_named_limits(rows, named, level)
        return [rows[place] for place in self.class_order]

    @cached_property
    def class_order(self) -> np.ndarray:
        classes = np.empty(0) if self.config.classes is None else self.config.classes
        return sort_order(classes) if self.counted.is_holdout else np.arange(len(classes))

    @cached_property
    def weighted_confusion(self) -> np.ndarray | None:
        if self.confusion is None or self.weighted_classes is None:
            return self.confusion
        return self.weighted_classes.confusion(len(self.confusion), 0, self.confusion.sum())

    @cached_property
    def _table(self) -> CaseTable:
        assert self.confusion is not None
        return self.weighted_classes or CaseTable.of_confusion(self.confusion)

    @property
    def _borrowed(self) -> dict[str, Any]:
        """What a metric that is read off the confusion matrix takes from the error's tally."""
        tally, by_class = self.counted, self.config.class_effects
        effect = tally.design_effect if by_class is None else np.maximum(tally.design_effect, by_class)
        like = tally if tally.targets_full_model else None
        return {"like": like, "groups": tally.groups, "design_effect": effect, "clusters": tally.clusters}


def segment_names(source: AnyDataset) -> np.ndarray | None:
    return None if source.segments is None else source.segments.values


def class_effects(by_row: LossSums, truth: np.ndarray, classes: int, groups: np.ndarray | None) -> np.ndarray | None:
    """A rare class may lie in a few groups, which the design effect of all the rows hides."""
    if groups is None or not len(by_row.size):
        return None
    units = factorize(groups.astype(np.int64) * classes + truth)
    found = np.asarray(
        compute_clustering(by_row.means().summed_by(units.codes), units.values % classes, 1)["design_effect"]
    )
    return np.append(found, np.ones(classes - len(found)))
