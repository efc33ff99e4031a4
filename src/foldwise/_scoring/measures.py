"""A score's metrics, for each model and pair, overall and by segment."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from .._data.columns import sort_order
from .._errors import InputError
from .._formatting import as_read_only
from .._inference.curves import Scored
from .._inference.rows import BY_CLASS, ResultRow, per_class_rows, with_named_limits
from .._metrics.base import Metric, Response
from .._metrics.catalogue import bind
from .._metrics.clustering import compute_clustering
from .._metrics.design import ONE_TEST_SET
from .._metrics.influences import Difference, Influences
from .._metrics.loss_statistics import LossStatistics, RowSums
from .._metrics.recorder import Measurement
from .._metrics.summary import Summary
from .._metrics.sums import LossSums
from .._metrics.tables import WHOLE, CaseTable, View
from .totals import Request, Totals


@dataclass(frozen=True, eq=False)
class Measures:
    request: Request
    totals: Totals

    @cached_property
    def _class_order(self) -> np.ndarray:
        order = 1 + sort_order(self.totals.labels)
        unanswered = any(0 in accumulator.confusion.entries()[1] for accumulator in self.totals.accumulators)
        return np.append(order, 0) if unanswered else order

    @cached_property
    def classes(self) -> np.ndarray:
        labels = [self.totals.labels[code - 1] if code else None for code in self._class_order]
        mixed = len(set(map(type, labels))) != 1 or isinstance(labels[0], tuple)
        return as_read_only(np.fromiter(labels, object) if mixed else np.array(labels))

    @cached_property
    def counted_confusions(self) -> list[np.ndarray]:
        if self.request.metric.reads != "class":
            return []
        return [
            as_read_only(accumulator.confusion.matrix(self._class_order)) for accumulator in self.totals.accumulators
        ]

    @cached_property
    def confusions(self) -> list[np.ndarray]:
        if self.request.of_answers:
            return []
        if not (self.is_weighted and (table := self._summary.classes)):
            return self.counted_confusions
        return [as_read_only(table.confusion(len(self.classes), model, self.totals.rows)) for model in self._models]

    @cached_property
    def is_weighted(self) -> bool:
        return bool(self.totals.weights[0] < self.totals.weights[1])

    @cached_property
    def _bound_classes(self) -> tuple[np.ndarray | None, int]:
        """The classes, and the positive one's place among them."""
        if self.request.metric.reads != "class":
            return None, 0
        wanted, scoring, classes = self.request.wanted, self.request.scoring, self.classes
        if scoring is not None:
            wanted = wanted._replace(positive=scoring.classes[scoring.positive])
        named = np.array([label is not None for label in classes])
        try:
            return classes, wanted.find_positive_index(classes[named], self.counted_confusions[0].sum(1)[named])
        except InputError:
            if scoring is None and named.sum() > 1:
                raise
            # No row is of the positive class, or said to be.
            return np.array([*classes[named], wanted.positive], object), int(named.sum())

    @property
    def positive(self) -> Any:
        classes, positive = self._bound_classes
        return None if classes is None or self.request.of_answers else classes.tolist()[positive]

    def bind(self, spec: Any) -> Metric:
        return bind(spec, self._response, *self._bound_classes, self.is_weighted)

    @property
    def _response(self) -> Response:
        return "class" if self.request.metric.reads == "class" else "number"

    @cached_property
    def metrics(self) -> tuple[Metric, ...]:
        bound = self.request.wanted.bind(self._response, *self._bound_classes, self.is_weighted)
        of_scores = {metric.name: metric for metric in self.request.scoring.metrics} if self.request.scoring else {}
        return tuple(of_scores.get(metric.name, metric) for metric in bound)

    @cached_property
    def plain(self) -> Metric:
        return self.bind(self.request.metric.name) if self.is_weighted else self.request.metric

    @property
    def _models(self) -> range:
        return range(len(self.request.models))

    @cached_property
    def _summary(self) -> Summary:
        """With the classes in the order of `classes`."""
        summary, places = self.totals.summary, np.zeros(len(self.totals.labels) + 1, np.intp)
        places[self._class_order] = np.arange(len(self._class_order))
        clusters = np.arange(len(self.totals.clusters.segment))
        return summary._replace(classes=summary.classes and summary.classes.recoded(clusters, places))

    @property
    def _group_of_cluster(self) -> np.ndarray | None:
        return self.totals.clusters.group if self.request.grouped else None

    def view(self, by_segment: bool) -> View:
        parts = np.arange(len(self.totals.segments) + 1)
        return View(self.totals.clusters.segment, parts * by_segment, self._group_of_cluster)

    def _is_kept(self, metric: Metric) -> bool:
        """Unless it was named, a metric of classes is not kept by segment for a very varied log."""
        return metric.reads != "class" or self._summary.classes is not None

    def _is_summed(self, metric: Metric) -> bool:
        return metric.key == self.request.metric.key and not self.is_weighted

    @cached_property
    def _influences_so_far(self) -> dict[tuple[str, bool], Influences]:
        return dict(self.totals.reread)

    def _influences(self, metric: Metric, by_segment: bool) -> Influences:
        if (metric.key, by_segment) not in self._influences_so_far:
            self._influences_so_far[metric.key, by_segment] = self._summary.influences(metric, self.view(by_segment))
        return self._influences_so_far[metric.key, by_segment]._replace(metric=metric)

    @cached_property
    def _summed_tallies(self) -> list[LossStatistics]:
        return [accumulator.compute_statistics(self._group_of_cluster) for accumulator in self.totals.accumulators]

    def _grouping(self, model: int) -> dict[str, Any]:
        """The error's, for a metric whose own table does not keep the groups."""
        tally = self._summed_tallies[model]
        return {"groups": tally.groups, "design_effect": tally.design_effect}

    def tally(self, metric: Metric, model: int) -> LossStatistics:
        if self._is_summed(metric):
            return replace(self._summed_tallies[model], metric=metric)
        if self._is_kept(metric):
            return self._influences(metric, False).tally(model, 0)
        influences = CaseTable.of_confusion(self.confusions[model]).influences(metric, WHOLE)
        return influences.tally(0, 0, **self._grouping(model))

    def segment_tally(self, metric: Metric, model: int) -> LossStatistics:
        if not self._is_summed(metric):
            return self._influences(metric, True).tally(model)
        # An empty cluster at the end gives every segment a figure.
        by_row = LossSums(*(np.append(field, 0) for field in self.totals.accumulators[model].by_row))
        segment = np.append(self.totals.clusters.segment, len(self.totals.segments))
        sums = by_row.summed_by(segment)
        groups = compute_clustering(by_row, segment, 1 if metric.binary else None) if self.request.grouped else {}
        return LossStatistics.from_split_sums(
            metric, ONE_TEST_SET, LossSums(*(field[:, None] for field in sums)), RowSums.of_one_test(sums), **groups
        )

    def _baselines(self, metric: Metric, by_segment: bool) -> np.ndarray:
        is_kept = self._is_kept(metric)
        if self.request.of_answers or (by_segment and not is_kept):
            return np.full(len(self.totals.segments) + 1, np.nan)
        if is_kept:
            return self._summary.baselines(metric, self.view(by_segment))
        return Summary(CaseTable.of_confusion(self.confusions[0])).baselines(metric, WHOLE)

    def measurements(self, by_segment: bool) -> Iterator[tuple[ResultRow, Measurement]]:
        metrics = [own for own in self.metrics if not by_segment or self._is_summed(own) or self._is_kept(own)]
        baselines = [self._baselines(metric, by_segment) for metric in metrics]
        for model, name in enumerate(self.request.models):
            for metric, baseline in zip(metrics, baselines, strict=True):
                found = Measurement(self.tally(metric, model), baseline[0])
                if by_segment:
                    found = found._replace(by_segment=self.segment_tally(metric, model), segment_baselines=baseline)
                yield {"model": name}, found

    def warnings(self) -> list[str]:
        return self._summary.warnings()

    def differences(self, metric: Metric, by_segment: bool, pairs: Sequence[tuple[int, int]]) -> list[list[Difference]]:
        """For each pair of models, one for each set."""
        if not self._is_summed(metric):
            return [self._influences(metric, by_segment).differences(*pair) for pair in pairs]
        accumulators, found, view = self.totals.accumulators, [], self.view(by_segment)
        squared = dict(zip(combinations(self._models, 2), self.totals.squared_differences, strict=True))
        for a, b in pairs:
            (first, _, rows), (second, _, _) = accumulators[a].by_row, accumulators[b].by_row
            by_set = [np.bincount(view.set_of_cluster, field, view.sets) for field in (first, second, rows)]
            squares, grouping = np.bincount(view.set_of_part, squared[min(a, b), max(a, b)]), {}
            if units := view.units(np.array([first - second]), rows):
                grouping = compute_clustering(
                    LossSums(units.totals[0], units.totals[0], units.rows), units.sets, squares=squares
                )
            with np.errstate(divide="ignore", invalid="ignore"):
                values = by_set[0] / by_set[2], by_set[1] / by_set[2]
            found.append(Difference.each(LossSums(by_set[0] - by_set[1], squares, by_set[2]), *values, 0.0, grouping))
        return found

    def per_class(self, model: int, level: float) -> list[ResultRow]:
        sizes = self.counted_confusions[model].sum(1)
        if (table := self._summary.classes) is None:
            table = CaseTable.of_confusion(self.confusions[model])
            rows = per_class_rows(table, self.classes, sizes, level, **self._grouping(model))
        else:
            table = table._replace(responses=(table.responses[model],))
            rows = per_class_rows(table, self.classes, sizes, level, self._group_of_cluster)
        named = [self.tally(metric, model) for metric in self.metrics if metric.name in BY_CLASS]
        return with_named_limits(rows, named, level)

    def scored(self, model: int) -> Scored:
        table, scoring = self._summary.scores, self.request.scoring
        if table is None or scoring is None:
            raise InputError("That needs the models' `scores`, and only their predictions were given.")
        ranks = table.responses[model]
        column = ranks[:, scoring.positive if ranks.shape[1] > 1 else 0]
        groups, more = (None, self._grouping(model)) if self._summary.is_thinned else (self._group_of_cluster, {})
        are_probabilities = bool(-1e-6 <= column.min() <= column.max() <= 1 + 1e-6)
        return Scored(
            table._replace(responses=(column,)), scoring.classes, scoring.positive, groups, more, are_probabilities
        )
