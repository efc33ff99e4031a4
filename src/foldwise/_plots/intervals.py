"""Figures of an `Interval`: one estimate with its sampling distribution, or an array of estimates."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .axes import BLUE, GREY, NEAR_BLACK, RED, LegendEntry, add_legend, format_metric_axis, get_axes, set_titles

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from .._metrics.base import Metric

_MAX_BINOMIAL_BARS = 60
_MAX_PLOTTED_INTERVALS = 2000
_MAX_THICK_INTERVALS = 60  # more are drawn with thin lines
_DEFAULT_HALF_RANGE = 0.05  # of the x axis, if neither the standard error nor the interval gives a scale


def plot_interval(
    estimate: Any,
    standard_error: Any,
    low: Any,
    high: Any,
    *,
    label: str = "Interval",
    n: ArrayLike | None = None,
    metric: "Metric",
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot the normal density around `estimate`, and shade the interval from `low` to `high`.

    If the estimate is a proportion of `n` rows, its binomial distribution is drawn too. If the first four arguments
    are arrays, each interval is drawn as a vertical line instead. `label` names the interval in the legend.
    """
    ax = get_axes(ax)
    if np.ndim(estimate):
        _draw_interval_array(ax, np.ravel(estimate), np.ravel(low), np.ravel(high), label, metric)
        return ax
    x_min, x_max = _choose_x_range(estimate, standard_error, low, high, metric)
    span = ax.axvspan(low, min(high, x_max), facecolor=(BLUE, 0.15), edgecolor=(BLUE, 0.6), zorder=0)
    entries = [LegendEntry(span, label)]
    x_margin = 0.02 * (x_max - x_min)
    if n is not None:
        row_count = np.asarray(n).item()
        x_margin = max(x_margin, 0.5 / row_count)  # half the spacing of the possible proportions
        bars = _draw_binomial(ax, row_count, estimate, x_min, x_max)
        entries.append(LegendEntry(bars, f"Binomial, n = {row_count:,}"))
    if standard_error > 0:
        x = np.linspace(x_min, x_max, 500)
        z = (x - estimate) / standard_error
        density = np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi) / standard_error
        (curve,) = ax.plot(x, density, color=RED)
        entries.append(LegendEntry(curve, "Normal curve"))
    estimate_line = ax.axvline(estimate, color=NEAR_BLACK, linewidth=1.2)
    entries.append(LegendEntry(estimate_line, "Estimate"))
    ax.set(xlim=(x_min - x_margin, x_max + x_margin), yticks=[])
    ax.locator_params(axis="x", nbins=5)
    ax.set_ylim(bottom=0)
    format_metric_axis(ax.xaxis, metric)
    set_titles(ax, "The estimate and its uncertainty", metric.title, "Density")
    add_legend(ax, entries)
    return ax


def _choose_x_range(
    estimate: float, standard_error: float, low: float, high: float, metric: "Metric"
) -> tuple[float, float]:
    """Return a range within the metric's bounds that shows the normal curve and the nearer bound of the interval.

    It shows the farther bound too, unless the interval reaches a bound of the metric, as a one-sided interval does.
    """
    distances = [distance for distance in (estimate - low, high - estimate) if 0 < distance < math.inf]
    curve_half_range = 4 * standard_error if standard_error > 0 else 0  # the standard error may be NaN
    half_range = max(curve_half_range, 1.3 * min(distances, default=0))
    metric_min, metric_max = metric.to_reported_range(*metric.bounds)
    if low > metric_min and high < metric_max:
        half_range = max(half_range, 1.1 * max(distances, default=0))
    half_range = half_range or _DEFAULT_HALF_RANGE
    return max(estimate - half_range, metric_min), min(estimate + half_range, metric_max)


def _draw_binomial(ax: "Axes", n: int, p: float, x_min: float, x_max: float) -> Any:
    """Draw the distribution of K / n for K ~ Binomial(n, p) as a density, and return the bars.

    If the range from `x_min` to `x_max` has many values of K, each bar pools several.
    """
    from scipy.special import betaincc

    first_count = math.floor(x_min * n)
    last_count = min(math.ceil(x_max * n), n)
    counts_per_bar = math.ceil((last_count - first_count + 1) / _MAX_BINOMIAL_BARS)
    edges = np.arange(first_count, last_count + counts_per_bar + 1, counts_per_bar, dtype=float)
    # P(K < k) = 1 - I_p(k, n - k + 1) for 1 <= k <= n, where I is the regularised incomplete beta function.
    clipped_edges = np.clip(edges, 1, n)
    cumulative = np.select([edges <= 0, edges > n], [0.0, 1.0], betaincc(clipped_edges, n - clipped_edges + 1, p))
    centers = (edges[:-1] + (counts_per_bar - 1) / 2) / n
    densities = np.diff(cumulative) * n / counts_per_bar
    return ax.bar(centers, densities, width=0.85 * counts_per_bar / n, color=GREY, alpha=0.55)


def _draw_interval_array(
    ax: "Axes", estimates: np.ndarray, low: np.ndarray, high: np.ndarray, label: str, metric: "Metric"
) -> None:
    """Draw each interval as a vertical line at its index, or an evenly spaced subset if there are too many."""
    stride = max(1, math.ceil(estimates.size / _MAX_PLOTTED_INTERVALS))
    indices = np.arange(0, estimates.size, stride)
    is_thick = indices.size <= _MAX_THICK_INTERVALS
    lines = ax.vlines(indices, low[indices], high[indices], color=BLUE, linewidth=2 if is_thick else 0.6)
    (points,) = ax.plot(indices, estimates[indices], "o", color=NEAR_BLACK, markersize=4 if is_thick else 1)
    ax.locator_params(axis="x", integer=True)
    title = f"{estimates.size:,} intervals"
    if indices.size < estimates.size:
        title += f", {indices.size:,} shown"
    format_metric_axis(ax.yaxis, metric)
    set_titles(ax, title, "Position in the array", metric.title)
    add_legend(ax, [LegendEntry(lines, label), LegendEntry(points, "Estimate")])
