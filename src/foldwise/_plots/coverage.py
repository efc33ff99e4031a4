"""Figures of the coverage of intervals: a study's summary, its individual trials, and exact binomial coverage."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .._formatting import format_percent
from .axes import (
    BLUE,
    GREY,
    LIGHT_GREY,
    NEAR_BLACK,
    RED,
    LegendEntry,
    ResultRows,
    add_legend,
    compute_figure_height,
    escape_label,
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

_MAX_LABELLED_POPULATIONS = 6
_MAX_PLOTTED_TRIALS = 1000
_MAX_PLOTTED_LINES = 7
_MAX_POINTS_WITH_MARKERS = 40


def plot_coverage(rows: ResultRows, level: float, metric: "Metric", title: str, ax: "Axes | None" = None) -> "Axes":
    """Plot the coverage of each of a study's `rows` and, in a second panel, its mean width.

    Each row has `population`, `n`, `method`, `coverage`, its Monte Carlo `limits` and `width`. Each method has a
    horizontal band, which is divided into a strip for each n. With two to six populations, each has a heading and its
    own bands. More populations are pooled in the same bands.
    """
    methods = list_distinct_values(rows, "method")
    sample_sizes = list_distinct_values(rows, "n")
    populations = list_distinct_values(rows, "population")
    is_pooled = len(populations) > _MAX_LABELLED_POPULATIONS
    has_headings = len(populations) > 1 and not is_pooled
    if has_headings:
        band_labels = [escape_label(label) for population in populations for label in (population, *methods)]
    else:
        band_labels = [escape_label(method) for method in methods]

    height = compute_figure_height(len(band_labels) * max(1, 0.45 * len(sample_sizes)))
    ax = get_axes(ax, 8, 0.4 + max(2.8, height))
    width_ax = _add_side_panel(ax)
    strip_height = 0.8 / len(sample_sizes)
    marker_size = 3 if is_pooled else 5
    entries = []
    for size_index, sample_size in enumerate(sample_sizes):
        size_rows = [row for row in rows if row["n"] == sample_size]
        method_indices = np.array([methods.index(row["method"]) for row in size_rows])
        population_indices = np.array([populations.index(row["population"]) for row in size_rows])
        y = method_indices - 0.4 + strip_height * (size_index + 0.5)
        if has_headings:
            y += population_indices * (len(methods) + 1) + 1
        else:  # the populations are offset within the strip
            y += 0.7 * strip_height * ((population_indices + 0.5) / len(populations) - 0.5)
        color, marker = get_series_style(size_index)
        low, high = np.array([row["limits"] for row in size_rows]).T
        ax.hlines(y, low, high, color=color, linewidth=0.6 if is_pooled else 1.5, alpha=0.5 if is_pooled else 1)
        for panel, key in (ax, "coverage"), (width_ax, "width"):
            values = [row[key] for row in size_rows]
            (points,) = panel.plot(values, y, linestyle="", markersize=marker_size, color=color, marker=marker)
        entries.append(LegendEntry(points, f"n = {sample_size:,}"))

    set_row_labels(ax, band_labels)
    _format_bands(ax, width_ax, len(methods), has_headings)
    _format_width_panel(width_ax, ax.get_ylim(), metric)
    format_percent_axis(ax.xaxis)
    if is_pooled:
        title += f"; a mark for each of {len(populations):,} populations"
    set_titles(ax, title, "Coverage, with 95% Monte Carlo limits")
    entries.append(_draw_nominal_level(ax.axvline, level))
    add_legend(ax, entries, is_below=True)
    return ax


def _add_side_panel(ax: "Axes") -> "Axes":
    """Return new axes to the right of `ax`. If `ax` is in a grid, they take a third of its area."""
    subplot_spec = ax.get_subplotspec()
    if subplot_spec is None:
        return ax.inset_axes((1.06, 0, 0.5, 1))
    grid = subplot_spec.subgridspec(1, 2, width_ratios=(2, 1))
    ax.set_subplotspec(grid[0])
    return ax.figure.add_subplot(grid[1])


def _format_bands(ax: "Axes", width_ax: "Axes", method_count: int, has_headings: bool) -> None:
    """Set the headings of populations in bold, and shade the band of every other method in both panels."""
    heading_count = 1 if has_headings else 0
    for y, label in enumerate(ax.get_yticklabels()):
        method_index = y % (method_count + heading_count) - heading_count
        is_heading = method_index < 0
        label.set_fontweight("bold" if is_heading else "normal")
        if not is_heading and method_index % 2 == 0:
            for panel in ax, width_ax:
                panel.axhspan(y - 0.5, y + 0.5, color=LIGHT_GREY, alpha=0.5, linewidth=0, zorder=0)


def _format_width_panel(width_ax: "Axes", y_limits: tuple[float, float], metric: "Metric") -> None:
    _, x_max = width_ax.get_xlim()
    width_ax.set(ylim=y_limits, yticks=[], xlim=(0, 1.05 * x_max), xlabel="Mean width")
    width_ax.spines[["top", "right"]].set_visible(False)
    width_ax.locator_params(axis="x", nbins=4)
    format_metric_axis(width_ax.xaxis, metric)


def _draw_nominal_level(draw_line: Callable[..., Any], level: float) -> LegendEntry:
    """Mark the confidence level with `draw_line`, which is `ax.axhline` or `ax.axvline`."""
    line = draw_line(level, color=NEAR_BLACK, linestyle="--", linewidth=1)
    return LegendEntry(line, f"Nominal {100 * level:.10g}%")


def _select_evenly(count: int, max_count: int) -> np.ndarray:
    """Return at most `max_count` evenly spaced indices below `count`, including the first and the last."""
    return np.linspace(0, count - 1, min(count, max_count)).round().astype(int)


def plot_zip(
    low: ArrayLike,
    high: ArrayLike,
    true_value: ArrayLike,
    level: float,
    *,
    title: str = "Each trial's interval",
    metric: "Metric",
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot each trial's interval minus its `true_value`, stacked so that the largest misses are on top.

    This is the zip plot of Morris, White and Crowther (2019, Statistics in Medicine 38:2074). The colour changes at
    the height of the coverage. Failed trials, whose bounds are NaN, are a grey band above the misses.
    """
    ax = get_axes(ax, 7, 5)
    low = np.ravel(np.subtract(low, true_value))
    high = np.ravel(np.subtract(high, true_value))
    is_failed = np.isnan(low + high)
    is_covered = (low <= 0) & (high >= 0)
    is_missed = ~is_covered & ~is_failed
    with np.errstate(divide="ignore", invalid="ignore"):
        relative_distances = np.abs(low + high) / (high - low)  # from the centre to the true value, in half-widths
    order = np.lexsort((relative_distances, ~is_covered, is_failed))  # the last key is the primary one
    plotted_ranks = _select_evenly(order.size, _MAX_PLOTTED_TRIALS)
    plotted_trials = order[plotted_ranks]
    y = (plotted_ranks + 0.5) / order.size

    entries = []
    line_width = np.clip(300 / max(plotted_trials.size, 1), 0.7, 3)
    for outcome, has_outcome, color in ("Misses", is_missed, RED), ("Covers", is_covered, BLUE):
        is_selected = has_outcome[plotted_trials]
        trials = plotted_trials[is_selected]
        ax.hlines(y[is_selected], low[trials], high[trials], color=color, linewidth=line_width)
        (legend_line,) = ax.plot([], color=color, linewidth=4)
        entries.append(LegendEntry(legend_line, f"{outcome}: {format_percent(has_outcome.mean())}"))
    if is_failed.any():
        band = ax.axhspan(1 - is_failed.mean(), 1, color=GREY, alpha=0.4, linewidth=0)
        entries.insert(0, LegendEntry(band, f"Failed: {format_percent(is_failed.mean())}"))
    ax.axvline(0, color=NEAR_BLACK, linewidth=1)
    ax.set_ylim(0, 1)
    format_percent_axis(ax.yaxis)
    format_metric_axis(ax.xaxis, metric)
    set_titles(ax, title, f"Interval minus the true {metric.subject}", "Trials, by how nearly they miss")
    entries.append(_draw_nominal_level(ax.axhline, level))
    add_legend(ax, entries)
    return ax


def plot_exact_coverage(
    n: ArrayLike, p: ArrayLike, coverage: ArrayLike, level: float, title: str, ax: "Axes | None" = None
) -> "Axes":
    """Plot `coverage` against whichever of `n` and `p` has more distinct values, with a line per value of the other."""
    ax = get_axes(ax, 7.5)
    n, p, coverage = (np.ravel(values) for values in np.broadcast_arrays(n, p, coverage))
    is_n_on_x_axis = np.unique(n).size > np.unique(p).size
    x = n if is_n_on_x_axis else p
    line_keys = p if is_n_on_x_axis else n
    distinct_keys = np.unique(line_keys)
    plotted_keys = distinct_keys[_select_evenly(distinct_keys.size, _MAX_PLOTTED_LINES)]

    entries = []
    for line_index, key in enumerate(plotted_keys):
        indices = np.flatnonzero(line_keys == key)
        indices = indices[np.argsort(x[indices])]
        color, marker = get_series_style(line_index)
        marker_size = 4 if indices.size <= _MAX_POINTS_WITH_MARKERS else 0
        (line,) = ax.plot(
            x[indices], coverage[indices], linewidth=0.9, markersize=marker_size, color=color, marker=marker
        )
        entries.append(LegendEntry(line, f"p = {key:.6g}" if is_n_on_x_axis else f"n = {key:,}"))
    if plotted_keys.size < distinct_keys.size:
        title += f" ({plotted_keys.size} of {distinct_keys.size:,} lines)"
    if not is_n_on_x_axis:
        format_percent_axis(ax.xaxis)
    format_percent_axis(ax.yaxis)
    set_titles(ax, title, "Test rows, n" if is_n_on_x_axis else "True error, p", "Coverage")
    entries.append(_draw_nominal_level(ax.axhline, level))
    add_legend(ax, entries)
    return ax
