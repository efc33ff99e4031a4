"""Figures that compare models: paired differences, a benchmark's estimates and curves, and mean ranks."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .axes import (
    BLUE,
    GREEN,
    GREY,
    LIGHT_GREY,
    NEAR_BLACK,
    RED,
    LegendEntry,
    ResultRows,
    SeriesStyle,
    add_legend,
    compute_figure_height,
    draw_model_intervals,
    escape_label,
    extract_columns,
    format_metric_axis,
    format_percent_axis,
    get_axes,
    get_series_style,
    list_distinct_values,
    set_row_labels,
    set_titles,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from .._metrics.base import Metric

_VERDICT_STYLES = {
    "better": SeriesStyle(BLUE, "o"),
    "worse": SeriesStyle(RED, "D"),
    "equivalent": SeriesStyle(GREEN, "s"),
}
_OTHER_VERDICT_STYLE = SeriesStyle(GREY, "o")
_MAX_TICKED_X_VALUES = 10
_MAX_RANK_TICKS = 20


def plot_pair_differences(rows: ResultRows, margin: float | None, metric: "Metric", ax: "Axes | None" = None) -> "Axes":
    """Plot the difference and the interval of each row of a result's `pairs`, coloured by its verdict.

    If `margin` is nonzero, the region of equivalence from -margin to margin is shaded.
    """
    ax = get_axes(ax, 8, compute_figure_height(len(rows)))
    first_name = _describe_pair_member(rows, "first")
    second_name = _describe_pair_member(rows, "second")
    verdict_labels = {"better": f"{first_name} is better", "worse": f"{second_name} is better"}
    artists_by_label: dict[str, Any] = {}
    for y, row in enumerate(rows):
        color, marker = _VERDICT_STYLES.get(row["verdict"], _OTHER_VERDICT_STYLE)
        label = verdict_labels.get(row["verdict"], row["verdict"].capitalize())
        ax.plot(np.array([row["low"], row["high"]], float), [y, y], color=color, linewidth=2)
        (artists_by_label[label],) = ax.plot(row["difference"], y, marker, color=color, markersize=7)
    if margin:
        artists_by_label["Margin"] = ax.axvspan(-margin, margin, color=GREEN, alpha=0.12, linewidth=0, zorder=0)
    ax.axvline(0, color=NEAR_BLACK, linewidth=1, zorder=1)
    set_row_labels(
        ax, [f"{escape_label(row['first'], 24)} \N{MINUS SIGN} {escape_label(row['second'], 24)}" for row in rows]
    )
    x_limit = max(map(abs, ax.get_xlim()))
    ax.set(xlim=(-x_limit, x_limit), ylim=(len(rows) - 0.5, -1))
    if metric.higher_is_better:
        _draw_direction_labels(ax, x_limit, left_name=second_name, right_name=first_name)
    else:
        _draw_direction_labels(ax, x_limit, left_name=first_name, right_name=second_name)
    format_metric_axis(ax.xaxis, metric)
    set_titles(ax, "Differences between models", f"{metric.title}, first minus second")
    add_legend(ax, (LegendEntry(artist, label) for label, artist in artists_by_label.items()))
    return ax


def _describe_pair_member(rows: ResultRows, key: str) -> str:
    """Return the model that every row has under `key`, "first" or "second", or else "The first" or "The second"."""
    names = list_distinct_values(rows, key)
    return names[0] if len(names) == 1 else f"The {key}"


def _draw_direction_labels(ax: "Axes", x_limit: float, left_name: str, right_name: str) -> None:
    """State, above the first row, which model is better on each side of x = 0."""
    left_text = f"← {escape_label(left_name, 16)} is better"
    right_text = f"{escape_label(right_name, 16)} is better →"
    ax.text(-0.02 * x_limit, -0.9, left_text, ha="right", va="top", color=GREY, size="small")
    ax.text(0.02 * x_limit, -0.9, right_text, ha="left", va="top", color=GREY, size="small")


def plot_benchmark_estimates(rows: ResultRows, metric: "Metric", ax: "Axes | None" = None) -> "Axes":
    """Plot the estimate and the interval of each of a benchmark's `rows`, ordered by data set and then by model.

    Nothing is drawn for a model that failed.
    """
    datasets = list_distinct_values(rows, "dataset")
    models = list_distinct_values(rows, "model")
    ax = get_axes(ax, 8, compute_figure_height(len(datasets) * (0.6 + 0.3 * len(models))))
    entries = []
    for model_index, model in enumerate(models):
        points = draw_model_intervals(ax, rows, model_index, len(models), row_height=0.75)
        entries.append(LegendEntry(points, model))
    for y in range(1, len(datasets)):
        ax.axhline(y - 0.5, color=LIGHT_GREY, linewidth=1)
    evaluated_datasets = {row["dataset"] for row in rows if row["error"] is not None}
    labels = []
    for dataset in datasets:
        label = escape_label(dataset, 30)
        labels.append(label if dataset in evaluated_datasets else f"{label} (failed)")
    set_row_labels(ax, labels)
    format_metric_axis(ax.xaxis, metric)
    set_titles(ax, f"{metric.title} on each data set, with its interval", metric.title)
    add_legend(ax, entries)
    return ax


def plot_model_curves(
    rows: ResultRows,
    x: str,
    y: str = "error",
    *,
    title: str,
    x_label: str,
    y_label: str,
    log_axes: str = "",
    percent_axes: str = "y",
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot the key `y` of `rows` against the key `x`, with one line per `model`. A line breaks at None or NaN.

    If `y` is "error", each line has a band from `low` to `high`. `log_axes` and `percent_axes` name the axes that have
    a logarithmic scale and that display percentages: "", "x", "y" or "xy".
    """
    ax = get_axes(ax, 7.5)
    entries = []
    for model_index, model in enumerate(list_distinct_values(rows, "model")):
        model_rows = sorted((row for row in rows if row["model"] == model), key=lambda row: row[x])
        x_values, y_values, low, high = extract_columns(model_rows, x, y, "low", "high")
        color, marker = get_series_style(model_index)
        (line,) = ax.plot(x_values, y_values, markersize=4, color=color, marker=marker)
        entries.append(LegendEntry(line, model))
        if y == "error" and np.isfinite(low).any():
            ax.fill_between(x_values, low, high, color=color, alpha=0.12, linewidth=0)
    for axis_name, axis, set_scale in ("x", ax.xaxis, ax.set_xscale), ("y", ax.yaxis, ax.set_yscale):
        if axis_name in log_axes:
            set_scale("log")
            _format_log_axis(axis)
        if axis_name in percent_axes:
            format_percent_axis(axis)
    distinct_x_values = sorted(list_distinct_values(rows, x))
    if "x" in log_axes and len(distinct_x_values) <= _MAX_TICKED_X_VALUES:
        ax.set_xticks(distinct_x_values)
        ax.set_xticks([], minor=True)
    ax.grid(axis="y", color=LIGHT_GREY)
    set_titles(ax, title, x_label, y_label)
    add_legend(ax, entries)
    return ax


def _format_log_axis(axis: Any) -> None:
    """Label a logarithmic axis in decimal notation, and also at 2 and 5 if it spans fewer than three decades."""
    from matplotlib.ticker import LogLocator

    axis.set_major_formatter("{x:,.10g}")
    low, high = axis.get_view_interval()
    if high < 1000 * low:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axis.set_minor_formatter("")


def plot_critical_difference(
    mean_ranks: ArrayLike, names: Sequence[object], critical_difference: float, ax: "Axes | None" = None
) -> "Axes":
    """Plot the critical difference diagram of Demšar (2006, JMLR 7:1).

    The mean ranks lie on an axis at y = 0, and y increases downward. Below the axis, a bar joins each group of models
    within `critical_difference` of each other. Below the bars are the names: the better half left, the others right.
    """
    order = np.argsort(mean_ranks, kind="stable")
    sorted_ranks = np.asarray(mean_ranks, float)[order]
    model_count = len(order)
    cliques = find_cliques(sorted_ranks, critical_difference)
    names_top = 0.7 + 0.4 * len(cliques)
    names_bottom = names_top + math.ceil(model_count / 2)
    ax = get_axes(ax, 8, 1.5 + 0.28 * names_bottom)
    x_max = max(model_count, 1 + critical_difference)
    x_margin = 0.04 * (x_max - 1)

    for position, (rank, model_index) in enumerate(zip(sorted_ranks, order, strict=True)):
        if position < model_count / 2:
            x = 1 - x_margin
            y = names_top + position
            alignment = "right"
        else:
            x = model_count + x_margin
            y = names_top + model_count - 1 - position
            alignment = "left"
        ax.plot([rank, rank, x], [0, y, y], color=GREY, linewidth=1)
        ax.text(x, y, f" {escape_label(names[model_index], 28)} ({rank:.2f}) ", ha=alignment, va="center")

    for clique_index, (first, last) in enumerate(cliques):
        bar_ends = sorted_ranks[first] - x_margin / 4, sorted_ranks[last] + x_margin / 4
        y = 0.45 + 0.4 * clique_index
        ax.plot(bar_ends, [y, y], color=BLUE, linewidth=3.5, solid_capstyle="round")

    _draw_rank_axis(ax, model_count, critical_difference)
    ax.set(xlim=(1 - x_margin, x_max + x_margin), ylim=(names_bottom - 0.3, -3))
    ax.set_axis_off()
    set_titles(ax, "Mean rank; a bar joins models not shown to differ")
    return ax


def _draw_rank_axis(ax: "Axes", model_count: int, critical_difference: float) -> None:
    """Draw the axis from rank 1 to `model_count` at y = 0 and, above it, a scale bar of the critical difference."""
    ax.plot([1, 1 + critical_difference], [-1.6, -1.6], "|-", color=NEAR_BLACK)
    ax.text(1, -1.9, f"Critical difference {critical_difference:.2f}", va="bottom", size="small")
    ax.plot([1, model_count], [0, 0], color=NEAR_BLACK, linewidth=1.2)
    for rank in range(1, model_count + 1, math.ceil(model_count / _MAX_RANK_TICKS)):
        ax.plot([rank, rank], [0, -0.2], color=NEAR_BLACK, linewidth=1.2)
        ax.text(rank, -0.3, str(rank), ha="center", va="bottom")


def find_cliques(sorted_ranks: np.ndarray, critical_difference: float) -> list[tuple[int, int]]:
    """Return the first and last index of each maximal run of two or more ranks within `critical_difference`."""
    last_indices = np.searchsorted(sorted_ranks, sorted_ranks + critical_difference, side="right") - 1
    cliques = []
    for first, last in enumerate(last_indices):
        is_maximal = first == 0 or last > last_indices[first - 1]
        if last > first and is_maximal:
            cliques.append((first, int(last)))
    return cliques
