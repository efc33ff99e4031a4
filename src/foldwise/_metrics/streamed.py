"""Metrics from predictions that come a batch of rows at a time, with every split's in each batch."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .base import Metric
from .design import Design, assign_splits_to_time_batches
from .influences import Influences
from .loss_statistics import LossStatistics
from .predictions import PredictionBatch
from .recorder import Measurement
from .summary import MOST_SCORES, Summary
from .tables import CaseTable, View

_MOST_PIECES = 200


class StreamRecorder:
    """No row's influences can be followed across the repetitions, so each metric takes the plain one's symptoms.

    A cluster is a split's rows in one segment, and a part is a repetition's.
    """

    def __init__(self, metrics: Sequence[Metric], design: Design, segment_count: int) -> None:
        self._metrics, self._design, self._segmented = metrics, design, bool(segment_count)
        self._segments, (self._repetitions, folds) = segment_count or 1, design.outer_shape
        self._slots, segments = np.divmod(np.arange(design.outer_split_count * self._segments), self._segments)
        self._parts = self._slots // folds * self._segments + segments
        self._pieces: list[Summary] = []

    def add(self, batch: PredictionBatch, weights: np.ndarray | None, segments: np.ndarray | None) -> None:
        """With these rows' own weights and segments."""
        first = int(batch.split_index) * self._segments
        clusters = np.full(len(batch.y_true), first) if segments is None else first + segments.astype(np.intp)
        table = CaseTable.of(clusters, batch.y_true, [batch.y_pred], weights=weights)
        others = [metric for metric in self._metrics if metric.reads != "class"]
        piece = Summary.of(others, table, list(filter(None, [batch.scores])), self._parts, self._parts[-1] + 1)
        if all(metric.reads != "rank" for metric in others) and piece.scores:  # then only their classes are needed
            piece = piece._replace(scores=piece.scores._replace(responses=()).distinct())
        self._pieces.append(piece if self._metrics[0].reads == "number" else piece.with_classes(table))
        if len(self._pieces) > _MOST_PIECES or sum(piece.size for piece in self._pieces[1:]) > MOST_SCORES:
            self._merge()

    def _merge(self) -> Summary:
        if len(self._pieces) == 1:
            return self._pieces[0]
        sizes, count = (len(self._parts), self._parts[-1] + 1), len(self._pieces)
        whole = Summary.merged(self._pieces, [np.arange(sizes[0])] * count, [np.arange(sizes[1])] * count, sizes)
        self._pieces = [whole.bounded(np.arange(sizes[0]))]
        return self._pieces[0]

    @property
    def warnings(self) -> list[str]:
        return self._merge().warnings()

    @property
    def weighted_classes(self) -> CaseTable | None:
        table = self._merge().classes
        return table and table._replace(clusters=np.zeros_like(table.clusters)).distinct()

    def measurements(self, plain: LossStatistics, is_weighted: bool) -> dict[str, Measurement]:
        summary, parts, found = self._merge(), np.arange(self._parts[-1] + 1), {}
        is_timed = plain.is_time_ordered  # then there is one repetition, whose batches are its groups
        batches = assign_splits_to_time_batches(self._design.outer_split_count)[self._slots] if is_timed else None
        overall = View(self._parts, parts // self._segments, batches, self._slots)
        by_segment = View(self._parts, parts, batches, np.arange(len(self._parts)))
        more: dict[str, Any] = {"groups": plain.groups, "design_effect": plain.design_effect}
        more["like"] = plain if plain.targets_full_model else None

        def averaged(found: Influences) -> Influences:
            return found if is_timed else found.averaged(self._repetitions)

        for key, metric in {metric.key: metric for metric in self._metrics}.items():
            tally = plain
            if key != plain.metric.key or is_weighted:
                tally = averaged(summary.influences(metric, overall)).tally(sets=0, rows=plain.rows.tested, **more)
                tally = replace(tally, scheme="time") if is_timed else tally
            found[key] = Measurement(tally, summary.baselines(metric, overall._replace(set_of_part=0 * parts))[0])
            if self._segmented:
                own = summary.influences(metric, by_segment)
                rows = own.rows.reshape(self._repetitions, -1).sum(0) * plain.rows.tested / own.rows.sum()
                baselines = summary.baselines(metric, overall._replace(set_of_part=parts % self._segments))
                found[key] = found[key]._replace(
                    by_segment=averaged(own).tally(rows=rows, **more), segment_baselines=baselines
                )
        return found
