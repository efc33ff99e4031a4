"""The result of `evaluate`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from .._data.diagnostics import DataDescription, format_row_count
from .._errors import InputError
from .._formatting import as_read_only, format_count, format_level, format_warnings, to_json_value
from .._inference.curves import Calibration, Thresholds, calibration, thresholds
from .._inference.estimates import compute_estimate, effective_rows
from .._inference.interval import Interval
from .._inference.methods import describe_undefined_metric, interval_of
from .._inference.rows import (
    ResultRow,
    draw_segments,
    intervals_text,
    metric_row,
    metrics_grid,
    per_class_blocks,
    positive_line,
)
from .._inference.tested import SplitEstimates
from .._learners.base import ResamplingResult
from .._metrics.catalogue import uses_positive
from .._metrics.loss_statistics import LossStatistics
from .._metrics.pointwise import get_loss_name
from .._resampling.splits import SplitIndices
from .._results.document import Document
from .._results.page import PlotFunction
from .._results.report import MAX_REPORT_ROWS, ReportBlock, ReportTable
from .baseline import Baseline
from .measures import Measures, MetricConfig
from .out_of_fold import Replay
from .warnings import baseline_warnings

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LEVEL = 0.95


class Procedure(NamedTuple):
    """What was done."""

    model: str
    plan: str
    seed: int
    indices: Callable[[], SplitIndices]
    replay: Replay
    fits_take_weights: bool
    stratified: bool = True  # if not, testing a row made its class rarer in training


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(SplitEstimates, Document):
    """How well a model predicts, and how sure that is.

    `error` is the plan's estimate: the share of tested rows that were wrong, except that `Bootstrap` gives the
    .632+ estimate and `NestedCV` corrects for its smaller training sets.

    With `sample_weight`, every figure is weighted but `split_errors`, `split_sizes` and each `n`.

    `warnings` holds plain sentences, and `seed` repeats the run when passed as `rng`. For a regressor,
    errors are mean squared errors, and `accuracy`, `classes`, `confusion` and `per_class` are None.
    """

    error: float
    warnings: tuple[str, ...]
    seed: int
    _measures: Measures
    _baseline: Baseline
    _description: DataDescription
    _procedure: Procedure
    _tested_by_class: np.ndarray | None  # None if no row was tested twice

    _TITLE, _TABLES = "Evaluation", ("metrics", "segment_metrics", "per_class")

    @classmethod
    def _of(
        cls,
        outcome: ResamplingResult,
        description: DataDescription,
        asked: MetricConfig,
        baseline: Baseline,
        procedure: Procedure,
        warnings: list[str],
        tested_by_class: np.ndarray | None = None,
    ) -> Self:
        tally = outcome.loss_statistics
        if not tally.rows.tested:
            raise InputError("No bootstrap sample left a row out to test; use more repeats.")
        measures, named = Measures.of_outcome(outcome, asked, baseline.value), asked.request.specs
        error, rows = float(compute_estimate(measures.plain.loss_statistics)), float(effective_rows(tally))
        if asked.is_weighted:
            guess = "mean" if asked.classes is None else "commonest class"
            baseline = Baseline(measures.plain.baseline, f"always guessing the {guess}, by weight")
        every = [*description.warnings, *warnings, *outcome.warnings]
        if not named or any(metric.key == tally.metric.key for metric in measures.metrics):
            unstratified = not procedure.stratified and not tally.is_time_ordered
            every += baseline_warnings(error, baseline, asked.classes, measures.weighted_confusion, rows, unstratified)
        if named:
            tallies = (own.loss_statistics for own in measures.recorded.values())
            every += [describe_undefined_metric(own.metric) for own in tallies if np.isnan(compute_estimate(own))]
        if not tally.targets_full_model:
            tested_by_class = None
        elif tested_by_class is None:
            tested_by_class = description.class_sizes
        return cls(error, tuple(every), procedure.seed, measures, baseline, description, procedure, tested_by_class)

    @property
    def _loss_statistics(self) -> LossStatistics:
        return self._measures.plain.loss_statistics

    @cached_property
    def metrics(self) -> list[dict[str, Any]]:
        """A row for each `metric`: its `estimate`, a 95% interval `low` to `high`, that `method`, and a `baseline`."""
        return self._measures.rows(_LEVEL)

    @cached_property
    def segment_metrics(self) -> list[dict[str, Any]]:
        """The same for each `segment` that `by` gives, with its `n` tested rows."""
        return self._measures.segment_rows(_LEVEL)

    @property
    def positive(self) -> Any:
        """The class that precision, recall and the curves are about; None for a regressor."""
        classes, place = self._measures.config.classes, self._measures.config.positive
        return None if classes is None else classes[place : place + 1].tolist()[0]

    @property
    def _counted(self) -> LossStatistics:
        return self._measures.counted

    @cached_property
    def classes(self) -> np.ndarray | None:
        """The labels, in the order of `confusion`'s rows and columns."""
        classes = self._measures.config.classes
        return None if classes is None else as_read_only(classes[self._measures.class_order])

    @cached_property
    def confusion(self) -> np.ndarray | None:
        """Counts pooled over all splits, with a row for each true class and a column for each predicted."""
        matrix, order = self._measures.weighted_confusion, self._measures.class_order
        return None if matrix is None else as_read_only(matrix[np.ix_(order, order)])

    @cached_property
    def per_class(self) -> list[dict[str, Any]] | None:
        """Each class's `n` rows that were tested, however often, and its `precision`, `recall` and `f1`.

        Each of those has a 95% interval, as `recall_low` and `recall_high`.
        """
        return self._measures.per_class(self._tested_by_class, _LEVEL)

    @property
    def baseline(self) -> float:
        """The error of always guessing the commonest class, or the mean."""
        return self._baseline.value

    @property
    def rows(self) -> int:
        """The labelled rows, not counting a separate test set."""
        return self._description.rows

    @property
    def columns(self) -> list[dict[str, Any]]:
        """Each column's `name` and `kind`."""
        return self._description.columns

    def interval(self, level: float = 0.95, method: str | None = None, metric: Any = None) -> Interval:
        """A confidence interval for the true error, or for one of `metrics`. `None` picks the method that suits."""
        return interval_of(
            self._loss_statistics if metric is None else self._measures.named(metric).loss_statistics, level, method
        )

    def predictions(self) -> dict[str, Any]:
        """The first repetition's, as columns: each `row` of the table, its `split`, `truth`, `predicted` and `scores`.

        The scores have a column for each of `classes`. They are probabilities, or else the decision function, or
        None. Unless a metric has read them already, the first call runs that repetition again.
        """
        columns = self._procedure.replay().columns()
        return {name: None if column is None else as_read_only(column) for name, column in columns.items()}

    def calibration(self, bins: int = 10, level: float = 0.95) -> Calibration:
        """The positive class's probabilities in `predictions()` against its share, in bins of equal size."""
        return calibration(self._procedure.replay().scored(self._measures.config.positive, self._counted), bins, level)

    def thresholds(self, metric: Any = None, level: float = 0.95) -> Thresholds:
        """The metrics of classes at each threshold on the positive class's score, from `predictions()`.

        The best is that for `metric`: by default the first of `metrics` that weighs both kinds of error, or else
        balanced accuracy.
        """
        scored = self._procedure.replay().scored(self._measures.config.positive, self._counted)
        return thresholds(scored, self._measures.config.request.specs, metric, level)

    def splits(self) -> SplitIndices:
        """Regenerate the `(train, test)` row indices. The rows of a separate test set follow the training rows."""
        return self._procedure.indices()

    def to_dict(self, level: float = 0.95, method: str | None = None) -> dict[str, Any]:
        found = self.interval(level, method)
        return to_json_value(
            {
                "error": self.error,
                "accuracy": self.accuracy,
                **{key: getattr(found, key) for key in ("low", "high", "standard_error", "level", "method", "covers")},
                "loss": get_loss_name(self._loss_statistics.metric),
                "baseline": self.baseline,
                "estimates": self.estimates,
                "model": self._procedure.model,
                "plan": self._procedure.plan,
                "splits": self.split_sizes.size,
                "tested": self.split_sizes.sum(),
                **self._description.to_dict(),
                **{key: getattr(self, key) for key in ("classes", "confusion", "positive", "seed")},
                "per_class": self._measures.per_class(self._tested_by_class, level),
                "metrics": self._measures.rows(level),
                "segment_metrics": self._measures.segment_rows(level),
                "weighted": self._weighted,
                "warnings": self.warnings + found.warnings,
            }
        )

    def plot(self, ax: "Axes | None" = None, level: float = 0.95, method: str | None = None) -> "Axes":
        """Draw each metric with its interval and its baseline. `method` is that of the error's interval."""
        from .._plots.metrics import plot_metrics

        model, name = self._procedure.model, self._description.origin.name
        title = f"{model[0].upper()}{model[1:]} on {f'{name}, ' if name else ''}{format_count(self.rows, 'row')}"
        return plot_metrics(self._rows(level, method), self._measures.metrics, title, level, ax)

    def plot_segments(self, ax: "Axes | None" = None, level: float = 0.95, metric: Any = None) -> "Axes":
        """Draw one metric, by default the first, for each segment. Dates and numbers make a trend."""
        if self._measures.config.segments is None:
            raise InputError("There are no segments; evaluate with `by`.")
        measures = self._measures
        found = measures.of(measures.metrics[0]) if metric is None else measures.named(metric)
        chosen, overall = found.loss_statistics.metric, {"": metric_row(found, level)["estimate"]}
        if found.by_segment is None:
            raise InputError(f"This result has no {chosen.name} by segment; name it in `metrics`.")
        return draw_segments(measures.segment_rows(level, chosen), overall, chosen, level, None, ax)

    def plot_confusion(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the confusion matrix."""
        from .._plots.models import plot_confusion

        if self.confusion is None or self.classes is None:
            raise InputError("A regressor has no confusion matrix; use plot().")
        rows, predictions, title = (
            int(self._loss_statistics.rows.tested),
            int(self.split_sizes.sum()),
            "Confusion matrix",
        )
        if predictions > rows:
            title = f"{predictions:,} predictions of {rows:,} rows, over {format_count(len(self.errors), 'repetition')}"
        return plot_confusion(self.confusion.round().astype(int), self.classes, ax, title)

    def _rows(self, level: float, method: str | None) -> list[ResultRow]:
        """Those of `metrics`, with the error's interval by this method."""
        found = self.interval(level, method)
        own = {"low": float(found.low), "high": float(found.high), "method": found.method}
        return [
            row | own if row["metric"] == self._loss_statistics.metric.name else row
            for row in self._measures.rows(level)
        ]

    def _iter_plot_functions(self, **view: Any) -> Iterator[PlotFunction]:
        yield partial(self.plot, **view)
        if self._measures.config.segments is not None:
            yield partial(self.plot_segments, level=view.get("level", _LEVEL))
        if self.classes is not None:
            yield self.plot_confusion

    def _describe_method(self, level: float = _LEVEL, method: str | None = None) -> str:
        figures = intervals_text(self._rows(level, method), self._measures.metrics, level)
        covers = self.interval().covers.replace(self._loss_statistics.metric.subject, "values", 1)
        return f"We evaluated {self._procedure.model} {self._design}: {figures}. The intervals are for {covers}."

    @property
    def _design(self) -> str:
        rows = format_row_count(self.rows, self._description.groups) + " with survey weights" * bool(self._weighted)
        return f"on {rows} by {self._procedure.plan} (seed {self.seed})"

    @property
    def _weighted(self) -> list[str]:
        """What the survey weights count in."""
        if not self._measures.config.is_weighted:
            return []
        return ["metrics", "fits"] if self._procedure.fits_take_weights else ["metrics"]

    def _opening(self, model: str) -> list[str]:
        """The lines that say what was predicted, with what, and how it was tested."""
        target = "the target" if (name := self._description.origin.target) is None else name
        classes = "" if self.classes is None else f" ({format_count(len(self.classes), 'class', 'classes')})"
        how = f"with {model}, by {self._procedure.plan}, seed {self.seed}"
        positive = [positive_line(self.positive)] * uses_positive(self._measures.metrics)
        return [*self._description.lines(), f"Predicting {target}{classes} {how}", *positive]

    def _build_report(self, level: float = 0.95, method: str | None = None) -> list[ReportBlock]:
        found, metric = self.interval(level, method), self._loss_statistics.metric
        text = partial(metric.format, width=metric.width_of(self.error, float(found.low), float(found.high)))
        span = f" {format_level(found.level)} interval {text(found.low)} to {text(found.high)} ({found.method})"
        figures = [
            [metric.title, text(self.error), span],
            ["Baseline", text(self.baseline), f" {self._baseline.text}"],
        ]
        if self._loss_statistics.is_bootstrap:
            figures += [
                [name.replace("_", " ").capitalize(), text(value), ""]
                for name, value in list(self.estimates.items())[1:]
            ]
        metrics, named = self._measures.metrics, self._measures.config.request.specs
        others = [row for row in self._measures.rows(level) if named or row["metric"] != metric.name]
        tables = [ReportTable(None, figures, "lrl"), metrics_grid(others, metrics, [], level)]
        fits = " and the fits" if self._procedure.fits_take_weights else ", but the model's fits take none"
        by_segment, most = self._measures.segment_rows(level), MAX_REPORT_ROWS * len(metrics)
        per_class = self._measures.per_class(self._tested_by_class, level)
        return [
            self._opening(self._procedure.model) + [f"The weights count in the metrics{fits}."] * bool(self._weighted),
            format_warnings(self.warnings + found.warnings),
            *(reversed(tables) if named else tables),
            f"The interval is for {found.covers}.",
            metrics_grid(by_segment[:most], metrics, ["segment", "n"], level),
            f"Those are the first of {len(by_segment) // len(metrics):,} segments." * (len(by_segment) > most),
            *(per_class_blocks(per_class, level) if per_class else []),
        ]
