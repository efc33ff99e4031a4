"""`Benchmark`: the result of `benchmark`, and its plots."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from .._errors import InputError, check_choice, format_list
from .._formatting import format_count, format_level, format_warnings, to_json_value
from .._inference.rows import ResultRow
from .._metrics.base import Metric
from .._metrics.pointwise import LOSSES, get_loss_name
from .._results.document import Document
from .._results.page import PlotFunction
from .._results.report import ReportBlock
from .benchmark_report import (
    build_cost_section,
    build_failure_section,
    build_generalisation_section,
    build_overview_section,
    build_robustness_section,
    build_scalability_section,
)
from .rank import Ranking

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SCALABILITY_PLOTS = ("learning", "time")
# There is one robustness plot per kind of corruption.
_ROBUSTNESS_X_LABELS = {
    "missing": "Cells missing",
    "noise": "Noise, in each column's standard deviations",
    "flipped": "Training labels flipped",
}
_PLOT_NAMES = ("ranks", "errors", *_SCALABILITY_PLOTS, *_ROBUSTNESS_X_LABELS)


@dataclass(frozen=True, eq=False, repr=False)
class Benchmark(Document):
    """The result of `benchmark`. A value that could not be measured is None.

    `rows` has one row per `dataset` and `model`, with `rows`, `error`, `low`, `high`, `fit_seconds`,
    `predict_seconds`, `size_bytes`, `parameters`, `nodes`, `time_exponent` and `failure`. If a `metric` was named,
    `low` and `high` bound its `estimate`. `robustness` has a row per kind of corruption (`damage`) and `amount`, and
    `scalability` a row per number of training `rows`; each of those has `low` and `high` too. `ranking` is None
    unless there are at least two models and two data sets.
    """

    rows: list[ResultRow]
    robustness: list[ResultRow]
    scalability: list[ResultRow]
    ranking: Ranking | None
    plans: dict[str, str]  # by data set, a description of its splits
    criteria: tuple[str, ...]
    level: float
    seed: int
    warnings: tuple[str, ...]
    _metric: Metric

    _TITLE = "Benchmark"
    _TABLES = ("rows", "robustness", "scalability")

    def to_dict(self) -> dict[str, Any]:
        fields = self._get_public_fields()
        fields["ranking"] = None if self.ranking is None else self.ranking.to_dict()
        fields["loss"] = get_loss_name(self._metric)
        return to_json_value(fields)

    @property
    def _primary_metric(self) -> Metric:
        """The error rate or the squared error. Robustness and scalability use it even if a metric was named."""
        return LOSSES[get_loss_name(self._metric)]

    def figures(self) -> list[tuple[str, str | None]]:
        """Return each `(figure, dataset)` that `plot` can draw."""
        plots: list[tuple[str, str | None]] = []
        if self.ranking is not None:
            plots.append(("ranks", None))
        plots.append(("errors", None))
        for point in self.scalability:
            if point["error"] is not None:
                plots += [(name, point["dataset"]) for name in _SCALABILITY_PLOTS]
        plots += [(point["damage"], point["dataset"]) for point in self.robustness if point["error"] is not None]
        return list(dict.fromkeys(plots))

    def plot(self, ax: "Axes | None" = None, figure: str | None = None, dataset: str | None = None) -> "Axes":
        """Draw one figure: by default the critical-difference diagram or, if there is no ranking, the errors.

        `figure` may be "ranks" or "errors"; with scalability, "learning" or "time"; and with robustness,
        "missing", "noise" or "flipped". Curves are drawn for one `dataset`, by default the first that has them.
        """
        from .._plots.comparisons import plot_benchmark_estimates

        if figure is None:
            figure = "errors" if self.ranking is None else "ranks"
        check_choice("figure", figure, _PLOT_NAMES)
        if figure == "errors":
            return plot_benchmark_estimates(self.rows, self._metric, ax)
        if figure == "ranks":
            if self.ranking is None:
                raise InputError('`figure="ranks"` needs a ranking; run a benchmark of 2 or more models and data sets.')
            return self.ranking.plot(ax)

        dataset = self._resolve_curve_dataset(figure, dataset)
        if figure in _SCALABILITY_PLOTS:
            return self._plot_scalability(figure, dataset, ax)
        return self._plot_robustness(figure, dataset, ax)

    def _resolve_curve_dataset(self, plot_name: str, dataset: str | None) -> str | None:
        """Return `dataset`, or by default the first one that has the plot. Raise `InputError` if it has none."""
        datasets = [plotted_dataset for name, plotted_dataset in self.figures() if name == plot_name]
        if not datasets:
            raise InputError(
                f'`figure="{plot_name}"` was not measured; rerun with `criteria="all"` on data that supports it.'
            )
        if dataset is None:
            return datasets[0]
        if dataset not in datasets:
            raise InputError(f"`dataset={dataset!r}` has no {plot_name} curve; use one of {format_list(datasets)}.")
        return dataset

    def _plot_scalability(self, plot_name: str, dataset: str | None, ax: "Axes | None") -> "Axes":
        from .._plots.comparisons import plot_model_curves

        points = [point for point in self.scalability if point["dataset"] == dataset]
        if plot_name == "time":
            return plot_model_curves(
                points,
                x="rows",
                y="fit_seconds",
                title=f"{dataset}: training time",
                x_label="Training rows",
                y_label="Seconds",
                log_axes="xy",
                percent_axes="",
                ax=ax,
            )
        return plot_model_curves(
            points,
            x="rows",
            title=f"{dataset}: learning curves",
            x_label="Training rows",
            y_label=self._primary_metric.title,
            log_axes="x",
            percent_axes="y" if self._primary_metric.is_fraction else "",
            ax=ax,
        )

    def _plot_robustness(self, corruption_kind: str, dataset: str | None, ax: "Axes | None") -> "Axes":
        from .._plots.comparisons import plot_model_curves

        percent_axes = "" if corruption_kind == "noise" else "x"
        if self._primary_metric.is_fraction:
            percent_axes += "y"
        return plot_model_curves(
            [point for point in self.robustness if point["dataset"] == dataset and point["damage"] == corruption_kind],
            x="amount",
            title=f"{dataset}: robustness",
            x_label=_ROBUSTNESS_X_LABELS[corruption_kind],
            y_label=self._primary_metric.title,
            percent_axes=percent_axes,
            ax=ax,
        )

    def _iter_plot_functions(self, **view: Any) -> Iterator[PlotFunction]:
        return (partial(self.plot, figure=figure, dataset=dataset) for figure, dataset in self.figures())

    def _describe_design(self) -> str:
        models = format_count(len({row["model"] for row in self.rows}), "model")
        datasets = format_count(len({row["dataset"] for row in self.rows}), "data set")
        splitters = " or ".join(dict.fromkeys(self.plans.values()))
        return f"{models} on {datasets}, by {splitters}, seed {self.seed}"

    def _describe_method(self) -> str:
        sentences = [
            f"We evaluated {self._describe_design()}; all the models had the same splits.",
            f"Each {self._metric.subject} has a {format_level(self.level)} interval.",
        ]
        if self.ranking is not None:
            sentences.append(
                "Mean ranks were compared by a permutation form of Friedman's test and Nemenyi's critical difference, "
                "and pairs by Wilcoxon's signed-rank test with Holm's correction."
            )
        return " ".join(sentences)

    def _build_report(self) -> list[ReportBlock]:
        ranking_section = [] if self.ranking is None else self.ranking._build_report()
        return [
            self._describe_design(),
            format_warnings(self.warnings),
            *build_overview_section(self.rows, self.ranking, self._metric),
            *build_generalisation_section(self.rows, self._metric, self.level),
            *build_cost_section(self.rows),
            *build_robustness_section(self.robustness, self._primary_metric),
            *build_scalability_section(self.scalability, self.rows, self._primary_metric),
            *ranking_section,
            *build_failure_section(self.rows),
        ]
