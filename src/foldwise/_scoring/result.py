"""The result of `score`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, product
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .._errors import InputError, check_choice
from .._formatting import to_json_value
from .._inference.curves import Calibration, Thresholds, calibration, thresholds
from .._inference.estimates import compute_estimate
from .._inference.interval import Interval
from .._inference.methods import interval_of
from .._inference.paired import ComparisonFamily, pair_on_test_set
from .._inference.rows import ResultRow, metric_row
from .._metrics.base import Metric
from .._metrics.catalogue import chosen_among
from .._metrics.influences import Difference
from .._metrics.pointwise import get_loss_name
from .._results.document import Document
from .._results.page import PlotFunction
from .._results.report import ReportBlock
from . import report
from .aliases import spelled_like
from .gate import Gate, gate_of
from .measures import Measures
from .scored import same_scoring
from .segments import Segments
from .totals import Request, Totals, merged, needs_rereading

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Score(Document):
    """How wrong some predictions are. With several models, single values are the first model's.

    `a + b` is the score of both sets of rows, even where segments and groups span them.
    """

    _measures: Measures
    level: float
    margin: float | None
    against: str | None
    _sources: tuple[str, ...]
    _notes: tuple[str, ...]

    _TITLE = "Scored predictions"
    _TABLES = ("metrics", "models", "pairs", "segments", "segment_metrics", "segment_pairs", "per_class")

    @property
    def _request(self) -> Request:
        return self._measures.request

    @property
    def _totals(self) -> Totals:
        return self._measures.totals

    @property
    def n(self) -> int:
        """The rows scored."""
        return self._totals.rows

    @property
    def error(self) -> float:
        """The share of rows that are wrong, or the mean squared error."""
        if self._measures.is_weighted:
            return float(compute_estimate(self._measures.tally(self._measures.plain, 0)))
        return float(self._totals.accumulators[0].by_split.loss[0]) / self.n

    @property
    def accuracy(self) -> float | None:
        return self._request.metric.accuracy(self.error)

    @property
    def groups(self) -> int | None:
        """How many groups there are, if groups were given."""
        return len(self._totals.clusters.group_names) if self._request.grouped else None

    def interval(
        self, level: float | None = None, method: str | None = None, model: str | None = None, metric: Any = None
    ) -> Interval:
        """The interval for a model's true error, or for one of `metrics`. `None` picks the method that suits."""
        measures = self._measures
        chosen = measures.plain if metric is None else chosen_among(metric, measures.metrics, measures.bind)
        return interval_of(measures.tally(chosen, self._place(model)), self.level if level is None else level, method)

    def _place(self, model: str | None) -> int:
        return 0 if model is None else self._request.models.index(check_choice("model", model, self._request.models))

    @cached_property
    def metrics(self) -> list[ResultRow]:
        """A row for each `model` and `metric`: its `estimate`, `low`, `high`, their `method`, and a `baseline`."""
        return [{**keys, **metric_row(found, self.level)} for keys, found in self._measures.measurements(False)]

    @cached_property
    def segment_metrics(self) -> list[ResultRow]:
        """The same for each `segment`, with its `n` rows: dates and numbers in their order, or else as `segments`."""
        return self._segments.metric_rows(self._segments.shown()) if self._request.segmented else []

    @property
    def positive(self) -> Any:
        """The class that precision, recall and the curves are about; None for numbers."""
        return self._measures.positive

    def calibration(self, bins: int = 10, level: float | None = None, model: str | None = None) -> Calibration:
        """A model's probabilities of the positive class against its observed share, in bins of equal size."""
        return calibration(self._measures.scored(self._place(model)), bins, self.level if level is None else level)

    def thresholds(self, metric: Any = None, level: float | None = None, model: str | None = None) -> Thresholds:
        """The metrics of classes at each threshold on a model's scores, as for an `Evaluation`."""
        scored = self._measures.scored(self._place(model))
        return thresholds(scored, self._request.wanted.specs, metric, self.level if level is None else level)

    @property
    def models(self) -> list[dict[str, Any]]:
        """A row for each model: `model`, `n`, `error`, `low`, `high`."""
        intervals = {name: self.interval(model=name) for name in self._request.models}
        return [
            {"model": name, "n": self.n, "error": found.estimate, "low": found.low, "high": found.high}
            for name, found in intervals.items()
        ]

    @property
    def classes(self) -> np.ndarray:
        """The sorted labels, true or predicted. None comes last if missing predictions count as wrong."""
        return self._measures.classes[: 0 if self._request.of_answers else None]

    @property
    def confusions(self) -> dict[str, np.ndarray]:
        """Each model's `confusion`, by name."""
        return dict(zip(self._request.models, self._measures.confusions, strict=False))

    @property
    def confusion(self) -> np.ndarray | None:
        """Rows counted by true class (down) and predicted class (across), in the order of `classes`."""
        return next(iter(self._measures.confusions), None)

    @cached_property
    def per_class(self) -> list[ResultRow]:
        """Each class's `precision`, `recall` and `f1`, and their intervals, as `recall_low` and `recall_high`."""
        return [] if self.confusion is None else self._measures.per_class(0, self.level)

    @property
    def segments(self) -> list[dict[str, Any]]:
        """A row for each segment and model, the first model's worst segment first. None is a missing one."""
        return self._segments.error_rows(slice(None)) if self._request.segmented else []

    @property
    def pairs(self) -> list[ResultRow]:
        """A row for each pair of models, with the first's error minus the second's; or one for each named `metric`."""
        return [row for _, row in self._pairs(False, np.zeros(1, int))]

    @property
    def segment_pairs(self) -> list[ResultRow]:
        """The same for each `segment`, with its `n` rows. Each segment's hold on their own."""
        return self._segment_pairs()

    def _segment_pairs(self, most: int | None = None) -> list[ResultRow]:
        if not self._request.segmented or len(self._request.models) < 2:
            return []
        segments, shown = self._segments, self._segments.shown(most)
        codes, names, sizes = (own[shown].tolist() for own in (segments.codes, segments.names, segments.sizes))
        return [{"segment": names[place], "n": sizes[place], **row} for place, row in self._pairs(True, codes)]

    @property
    def _compared(self) -> Sequence[Metric]:
        return self._measures.metrics if self._request.wanted.specs else [self._measures.plain]

    def _pairs(self, by_segment: bool, sets: Any) -> Iterator[tuple[int, ResultRow]]:
        """`margin` is in the first metric's units, and so is for that alone."""
        found = [self._differences(metric, by_segment) for metric in self._compared]
        for (place, code), (number, metric) in product(enumerate(sets), enumerate(self._compared)):
            family = ComparisonFamily(metric, self.level, len(found[number]), None if number else self.margin)
            for pair, by_set in found[number]:
                row = pair_on_test_set(pair, by_set[code], family)
                yield place, row | {"metric": metric.name} if self._request.wanted.specs else row

    def _differences(self, metric: Metric, by_segment: bool) -> list[tuple[tuple[str, str], list[Difference]]]:
        models = self._request.models
        pairs = list(combinations(range(len(models)), 2))
        if self.against is not None:
            pairs = [(place, models.index(self.against)) for place, name in enumerate(models) if name != self.against]
        found = self._measures.differences(metric, by_segment, pairs) if pairs else []
        return [((models[a], models[b]), own) for (a, b), own in zip(pairs, found, strict=True)]

    def gate(self, margin: float) -> Gate:
        """Whether every other model is surely no more than `margin` worse than `against`, on the first metric.

        It also fails where a segment is surely more than `margin` worse, after Holm's correction.
        """
        if self.against is None:
            raise InputError("A gate needs the model to beat; name it as `against`.")
        metric = self._compared[0]
        by_segment = self._differences(metric, True) if self._request.segmented else []
        names = self._segments.names_by_code if by_segment else np.empty(0)
        return gate_of(self._differences(metric, False), by_segment, names, metric, self.level, margin)

    @cached_property
    def warnings(self) -> tuple[str, ...]:
        """Plain sentences."""
        return report.warnings(self)

    def __add__(self, other: Self) -> Self:
        if not isinstance(other, Score):
            return NotImplemented
        ours, theirs = self._request, other._request
        same_options = (self.level, self.margin, self.against) == (other.level, other.margin, other.against)
        if ours != theirs or not same_options or not same_scoring(ours.scoring, theirs.scoring):
            raise InputError("Only scores of the same models, with the same options, can be added.")
        more = spelled_like(self._totals, other._totals) if ours.guess else other._totals
        totals = merged([self._totals, more], replace(ours, is_streamed=False))
        if needs_rereading(totals, ours):
            raise InputError(
                "These scores keep only quantiles of their logs, which cannot show what groups or two models "
                "share; give all the files to one call of `score`."
            )
        return replace(
            self,
            _measures=Measures(ours, totals),
            _sources=self._sources + other._sources,
            _notes=self._notes + other._notes,
        )

    def __radd__(self, other: int) -> Self:
        """Let `sum` start from its 0."""
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def to_dict(self) -> dict[str, Any]:
        interval = self.interval()
        return to_json_value(
            {
                "error": self.error,
                "accuracy": self.accuracy,
                **{name: getattr(interval, name) for name in ("low", "high", "level", "method", "covers")},
                "loss": get_loss_name(self._request.metric),
                **{name: getattr(self, name) for name in ("n", "groups", "models", "pairs", "segments")},
                **{name: getattr(self, name) for name in ("metrics", "segment_metrics", "segment_pairs", "positive")},
                **{name: getattr(self, name) for name in ("against", "classes", "confusion", "per_class", "warnings")},
                "unlabelled": self._totals.unlabelled,
                "unanswered": self._totals.unanswered,
            }
        )

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the first metric by segment, as a trend over dates or numbers; or else the pairs, or the one model."""
        return next(self._iter_plot_functions())(ax)

    def _iter_plot_functions(self, **view: Any) -> Iterator[PlotFunction]:
        return report.drawings(self)

    def _describe_method(self) -> str:
        return report.methods(self)

    def _build_report(self) -> list[ReportBlock]:
        return report.blocks(self)

    @cached_property
    def _segments(self) -> Segments:
        return Segments(self._measures, self.level)
