"""A score's segments and their order. They may number a million, so rows are made only for those that are asked for."""

from functools import cached_property
from typing import Any

import numpy as np

from .._data.columns import sort_order
from .._data.segments import in_order
from .._inference.methods import default_bounds
from .._inference.rows import ResultRow, segment_rows
from .measures import Measures


class Segments:
    """In order of the first model's error, worst first."""

    def __init__(self, measures: Measures, level: float) -> None:
        self._measures, self._level = measures, level
        self.names_by_code = np.append(np.array([None]), measures.totals.segments)
        tallies = [measures.segment_tally(measures.plain, model) for model in range(len(measures.request.models))]
        by_model = [default_bounds(tally, level) for tally in tallies]
        figures = np.stack([np.stack([found.estimate, found.low, found.high], axis=-1) for found in by_model], axis=1)
        sizes = np.asarray(tallies[0].rows.tested)
        used = sizes.nonzero()[0]
        by_name = used[sort_order(self.names_by_code[used])]  # so that ties do not depend on the order of the rows
        self.codes = by_name[np.lexsort((-sizes[by_name], -figures[by_name, 0, 0]))]
        self.names, self.sizes = self.names_by_code[self.codes], sizes[self.codes].astype(int)
        self._figures = figures[self.codes]  # (segments, models, 3): the error, low and high

    @cached_property
    def own_order(self) -> np.ndarray | None:
        """If they are dates or numbers."""
        return in_order(self.names, self._measures.request.day_first)

    def shown(self, most: int | None = None) -> Any:
        """The places of the `most` worst, in their own order if they have one."""
        if (order := self.own_order) is None:
            return slice(most)
        return order if most is None else order[order < most]

    def error_rows(self, places: Any) -> list[ResultRow]:
        columns = (column[places].tolist() for column in (self.names, self.sizes, self._figures))
        return [
            {"segment": segment, "model": model, "n": n, "error": error, "low": low, "high": high}
            for segment, n, by_model in zip(*columns, strict=True)
            for model, (error, low, high) in zip(self._measures.request.models, by_model, strict=True)
        ]

    def metric_rows(self, places: Any, only: str | None = None) -> list[ResultRow]:
        found = [
            (keys, own)
            for keys, own in self._measures.measurements(True)
            if only in (None, own.loss_statistics.metric.name)
        ]
        return segment_rows(found, self.names_by_code, self.codes[places], self._level)
