"""Figures of metrics with their intervals: all the metrics of one model, or one metric by segment."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._formatting import format_level, format_segment
from .axes import (
    BLUE,
    GREY,
    LIGHT_GREY,
    LegendEntry,
    ResultRows,
    add_legend,
    compute_figure_height,
    draw_model_intervals,
    escape_label,
    extract_columns,
    format_metric_axis,
    get_axes,
    get_series_style,
    set_row_labels,
    set_titles,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from .._metrics.base import Metric

MAX_PLOTTED_SEGMENTS = 30

_MAX_POINTS_WITH_MARKERS = 2 * MAX_PLOTTED_SEGMENTS
_MAX_TICK_LABELS = 7


def plot_metrics(
    rows: ResultRows, metrics: Sequence["Metric"], title: str, level: float, ax: "Axes | None" = None
) -> "Axes":
    """Plot the `estimate`, the interval from `low` to `high` and the `baseline` of each row, one row per metric.

    The metrics share the x axis if they are all fractions. Otherwise each has an inset panel with its own scale.
    """
    has_shared_axis = len(rows) == 1 or all(metric.is_fraction for metric in metrics)
    row_height = 0.55 if has_shared_axis else 0.8
    ax = get_axes(ax, 8, 1.6 + len(rows) * row_height)
    interval_label = f"{format_level(level)} interval"
    artists_by_label = {}
    row_labels = []
    for y, (row, metric) in enumerate(zip(rows, metrics, strict=True)):
        panel = ax if has_shared_axis else _add_row_panel(ax, y, len(rows))
        estimate = row["estimate"]
        bounds = [bound if math.isfinite(bound) else estimate for bound in (row["low"], row["high"])]
        (artists_by_label["Estimate"],) = panel.plot(estimate, y, "o", color=BLUE, zorder=3)
        (artists_by_label[interval_label],) = panel.plot(bounds, [y, y], color=BLUE, linewidth=2)
        if math.isfinite(row["baseline"]):
            (artists_by_label["Baseline"],) = panel.plot(row["baseline"], y, "D", color=GREY, markerfacecolor="white")
        panel.margins(x=0.06)
        format_metric_axis(panel.xaxis, metric)
        estimate_text, interval_text = metric.format_columns(row)
        row_labels.append(f"{escape_label(metric.title)}\n{estimate_text} ({interval_text})")
    set_row_labels(ax, row_labels)
    if has_shared_axis:
        ax.grid(axis="x", color=LIGHT_GREY)
    else:
        ax.set_xticks([])
        ax.spines[:].set_visible(False)
    set_titles(ax, title)
    add_legend(ax, (LegendEntry(artist, label) for label, artist in artists_by_label.items()))
    return ax


def _add_row_panel(ax: "Axes", y: int, row_count: int) -> "Axes":
    """Return inset axes, with their own x axis, that cover row `y` of the `row_count` rows of `ax`."""
    panel = ax.inset_axes((0, 1 - (y + 0.68) / row_count, 1, 0.6 / row_count))
    panel.set(ylim=(y + 0.3, y - 0.5), yticks=[])
    panel.spines[["top", "right", "left"]].set_visible(False)
    panel.tick_params(labelsize="small")
    return panel


def plot_segments(
    rows: ResultRows, overall_estimates: Mapping[str, float], title: str, metric: "Metric", ax: "Axes | None" = None
) -> "Axes":
    """Plot the estimate and the interval of each of `rows`, which are ordered by segment and then by model.

    `overall_estimates` maps each model to its estimate over all segments, which is drawn as a dashed line.
    """
    model_count = len(overall_estimates)
    segment_count = len(rows) // model_count
    ax = get_axes(ax, 8, compute_figure_height(segment_count * (0.6 + 0.4 * model_count)))
    entries = []
    for model_index, (model, overall_estimate) in enumerate(overall_estimates.items()):
        points = draw_model_intervals(ax, rows, model_index, model_count, row_height=0.7)
        line = ax.axvline(overall_estimate, color=points.get_color(), linewidth=1, linestyle="--", zorder=1)
        if model_count > 1:
            entries += [LegendEntry(points, model), LegendEntry(line, f"{model}, all rows")]
        else:
            entries.append(LegendEntry(line, "All rows"))
    labels = [f"{escape_label(format_segment(row['segment']), 30)} ({row['n']:,})" for row in rows[::model_count]]
    set_row_labels(ax, labels)
    format_metric_axis(ax.xaxis, metric)
    set_titles(ax, title, metric.title, "Segment (rows)")
    add_legend(ax, entries)
    return ax


def plot_segment_trend(
    rows: ResultRows,
    x: np.ndarray,
    series_names: Sequence[Any],
    tick_labels: Sequence[str],
    metric: "Metric",
    level: float,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot the estimates and intervals of ordered segments, with one line for each distinct series name.

    `x` and `series_names` have one item per row, and the rows of a series are in order of `x`. The values of `x` are
    numbers, dates or, if there are `tick_labels`, indices into those.
    """
    ax = get_axes(ax, 8)
    indices_by_series: dict[Any, list[int]] = {}
    for row_index, name in enumerate(series_names):
        indices_by_series.setdefault(name, []).append(row_index)
    entries = []
    for series_index, (name, indices) in enumerate(indices_by_series.items()):
        color, marker = get_series_style(series_index)
        marker_size = 4 if len(indices) <= _MAX_POINTS_WITH_MARKERS else 0
        estimates, low, high = extract_columns([rows[i] for i in indices], "estimate", "low", "high")
        (line,) = ax.plot(x[indices], estimates, markersize=marker_size, color=color, marker=marker)
        ax.fill_between(x[indices], low, high, color=color, alpha=0.15, linewidth=0)
        entries.append(LegendEntry(line, format_segment(name)))

    has_dates = x.dtype.kind == "M"
    if tick_labels:
        stride = math.ceil(len(tick_labels) / _MAX_TICK_LABELS)
        ax.set_xticks(range(0, len(tick_labels), stride), [escape_label(label) for label in tick_labels[::stride]])
    elif has_dates:
        from matplotlib.dates import ConciseDateFormatter

        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
    elif (x % 1 == 0).all():
        ax.locator_params(axis="x", integer=True)
    ax.grid(axis="y", color=LIGHT_GREY)
    format_metric_axis(ax.yaxis, metric)
    title = f"{metric.title} by segment, with {format_level(level)} intervals"
    set_titles(ax, title, "" if has_dates else "Segment", metric.title)
    if len(entries) > 1:
        add_legend(ax, entries)
    return ax
