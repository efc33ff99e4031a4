"""Figures of one model: calibration, ROC, precision-recall, threshold and learning curves, and a permutation test."""

from typing import TYPE_CHECKING, Literal

import numpy as np

from .._formatting import format_level
from .axes import (
    BLUE,
    GREY,
    RED,
    LegendEntry,
    ResultRows,
    add_legend,
    extract_columns,
    format_metric_axis,
    format_percent_axis,
    get_axes,
    set_titles,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from .._metrics.base import Metric

CURVE_NAMES = ("roc", "precision-recall")

_MAX_CLASS_NAME_LENGTH = 40


def _draw_interval_band(
    ax: "Axes", x: np.ndarray, low: np.ndarray, high: np.ndarray, level: float, step: Literal["pre"] | None = None
) -> LegendEntry:
    """Shade the interval along a curve. `step` is the argument of `fill_between`."""
    band = ax.fill_between(x, low, high, color=BLUE, alpha=0.15, linewidth=0, step=step)
    return LegendEntry(band, f"{format_level(level)} interval")


def _prepare_unit_square(ax: "Axes | None") -> "Axes":
    """Return `ax`, or new axes, with both scales equal and running from 0% to 100%."""
    ax = get_axes(ax, 6.6, 4.8)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
    format_percent_axis(ax.xaxis)
    format_percent_axis(ax.yaxis)
    return ax


def plot_calibration(rows: ResultRows, positive_class: str, level: float, ax: "Axes | None" = None) -> "Axes":
    """Plot a reliability diagram. Each row is a bin, with `predicted`, and `observed` from `low` to `high`."""
    ax = _prepare_unit_square(ax)
    predicted, observed, low, high = extract_columns(rows, "predicted", "observed", "low", "high")
    ax.vlines(predicted, low, high, color=BLUE, alpha=0.4, linewidth=1)
    (curve,) = ax.plot(predicted, observed, "o-", color=BLUE, markersize=4)
    band_entry = _draw_interval_band(ax, predicted, low, high, level)
    (diagonal,) = ax.plot([0, 1], [0, 1], "--", color=GREY, linewidth=1)
    title = f"Calibration for {positive_class[:_MAX_CLASS_NAME_LENGTH]}"
    set_titles(ax, title, "Predicted probability", "Share of the rows")
    add_legend(ax, [LegendEntry(curve, "Observed"), band_entry, LegendEntry(diagonal, "Calibrated")])
    return ax


def plot_ranking_curve(
    rows: ResultRows, curve_name: str, best_threshold: float, positive_class: str, ax: "Axes | None" = None
) -> "Axes":
    """Plot the curve `curve_name`, one of `CURVE_NAMES`, and mark `best_threshold` on it.

    The rows have `threshold`, `recall`, `specificity` and `precision`, in order of increasing threshold.
    """
    ax = _prepare_unit_square(ax)
    thresholds, recall, specificity, precision = extract_columns(
        rows, "threshold", "recall", "specificity", "precision"
    )
    class_name = positive_class[:_MAX_CLASS_NAME_LENGTH]
    if curve_name == "roc":
        x = 1 - specificity
        y = recall
        baseline_y = [0, 1]
        draw_style = "default"
        set_titles(ax, f"ROC curve for {class_name}", "False positive rate", "Recall")
    else:
        x = recall
        y = precision
        prevalence = precision[0]  # the lowest threshold predicts every row to be positive
        baseline_y = [prevalence, prevalence]
        draw_style = "steps-post"
        set_titles(ax, f"Precision and recall for {class_name}", "Recall", "Precision")
    is_best = thresholds == best_threshold
    (curve,) = ax.plot(x, y, color=BLUE, drawstyle=draw_style)
    (baseline,) = ax.plot([0, 1], baseline_y, "--", color=GREY, linewidth=1)
    (best_point,) = ax.plot(x[is_best], y[is_best], "o", color=RED)
    entries = [
        LegendEntry(curve, "Model"),
        LegendEntry(baseline, "Chance"),
        LegendEntry(best_point, f"Threshold {best_threshold:.3g}"),
    ]
    add_legend(ax, entries)
    return ax


def plot_by_threshold(
    rows: ResultRows,
    metric: "Metric",
    best_threshold: float,
    positive_class: str,
    level: float,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot `metric` and its interval against each finite `threshold` of `rows`, and mark `best_threshold`."""
    ax = get_axes(ax)
    columns = extract_columns(rows, "threshold", metric.name, f"{metric.name}_low", f"{metric.name}_high")
    has_finite_threshold = np.isfinite(columns[0])
    thresholds, estimates, low, high = columns[:, has_finite_threshold]
    (curve,) = ax.plot(thresholds, estimates, color=BLUE, drawstyle="steps-pre")
    entries = [LegendEntry(curve, metric.title), _draw_interval_band(ax, thresholds, low, high, level, step="pre")]
    if np.isfinite(best_threshold):
        best_line = ax.axvline(best_threshold, color=RED, linewidth=1.2)
        entries.append(LegendEntry(best_line, f"Threshold {best_threshold:.3g}"))
    format_metric_axis(ax.yaxis, metric)
    x_label = f"The least score that is called {positive_class[:_MAX_CLASS_NAME_LENGTH]}"
    set_titles(ax, f"{metric.title} by threshold", x_label, metric.title)
    add_legend(ax, entries)
    return ax


def plot_null_distribution(
    null_estimates: np.ndarray, estimate: float, p_value: float, metric: "Metric", ax: "Axes | None" = None
) -> "Axes":
    """Plot a histogram of the estimates for permuted targets, and mark the `estimate` for the actual target."""
    ax = get_axes(ax, 7.5)
    # Rounding to float32 merges values that differ only by rounding error, whose range is too narrow to bin.
    rounded_estimates = null_estimates[np.isfinite(null_estimates)].astype(np.float32).astype(float)
    ax.hist(rounded_estimates, bins="sturges", color=GREY, edgecolor="white")
    last_bar = ax.patches[-1]
    estimate_line = ax.axvline(estimate, color=RED)
    format_metric_axis(ax.xaxis, metric)
    set_titles(ax, f"Permutation test: p = {p_value:.3g}", metric.title, "Permutations")
    add_legend(ax, [LegendEntry(last_bar, "Shuffled targets"), LegendEntry(estimate_line, "The real target")])
    return ax


def plot_learning_curve(rows: ResultRows, metric: "Metric", level: float, ax: "Axes | None" = None) -> "Axes":
    """Plot each row's `estimate`, `low` and `high` against its training size `n`, on a logarithmic x axis."""
    ax = get_axes(ax, 7.5)
    train_sizes, estimates, low, high = extract_columns(rows, "n", "estimate", "low", "high")
    (curve,) = ax.plot(train_sizes, estimates, "o-", color=BLUE, markersize=4)
    band_entry = _draw_interval_band(ax, train_sizes, low, high, level)
    ax.set_xscale("log")
    ax.set_xticks(train_sizes, [f"{size:,.0f}" for size in train_sizes])
    ax.set_xticks([], minor=True)
    format_metric_axis(ax.yaxis, metric)
    set_titles(ax, "Learning curve", "Training rows", metric.title)
    add_legend(ax, [LegendEntry(curve, "Estimate"), band_entry])
    return ax
