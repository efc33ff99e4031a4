"""Predictions as a `Recorder` measures them, with what is known of their rows."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._data.columns import DictionaryColumn
from .base import Metric
from .predictions import PredictionBatch


class RowMetadata(NamedTuple):
    """What is known of each row besides its truth."""

    weights: np.ndarray | None = None
    segments: np.ndarray | None = None  # codes from 0
    segment_count: int = 0
    groups: np.ndarray | None = None

    @classmethod
    def from_columns(
        cls, weights: np.ndarray | None, segments: DictionaryColumn | None, groups: np.ndarray | None
    ) -> "RowMetadata":
        return (
            cls(weights, groups=groups)
            if segments is None
            else cls(weights, segments.codes.astype(np.intp), len(segments.values), groups)
        )


class Batch:
    """Predictions of whole repetitions. What several metrics read of them is found once."""

    def __init__(
        self,
        predictions: PredictionBatch,
        known: RowMetadata,
        splits_a_repetition: int = 0,
        source: "Batch | None" = None,
    ) -> None:
        """With no `splits_a_repetition` they are one set. With a `source`, a response is a place among its answers."""
        self.predictions, self._known, self._source = predictions, known, source
        self._responses: dict[str, np.ndarray] = {}
        self.sizes: np.ndarray | None = None  # of the repetitions, if there are several
        if splits_a_repetition:
            splits = np.asarray(predictions.split_index)
            first, last = (int(split) // splits_a_repetition for split in (splits[0], splits[-1]))
            if first < last:
                self.sizes = np.diff(splits.searchsorted(np.arange(first, last + 2) * splits_a_repetition))

    def response(self, metric: Metric) -> np.ndarray:
        if metric.reads not in self._responses:
            own = self.predictions
            self._responses[metric.reads] = (
                metric.response(own.y_pred, own.scores)
                if self._source is None
                else self._source.response(metric).take(own.y_pred, 0)
            )
        return self._responses[metric.reads]

    @cached_property
    def weights(self) -> np.ndarray | None:
        return None if self._known.weights is None else self._known.weights[self.predictions.rows]

    @cached_property
    def repetitions(self) -> np.ndarray | None:
        return None if self.sizes is None else np.arange(len(self.sizes)).repeat(self.sizes)

    @cached_property
    def segments(self) -> np.ndarray | None:
        return None if self._known.segments is None else self._known.segments[self.predictions.rows]
