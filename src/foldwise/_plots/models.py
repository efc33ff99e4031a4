"""Figures of a classifier: its confusion matrix, its class priors, and the contributions to one prediction."""

import math
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from .._formatting import format_percent
from .axes import (
    NEAR_BLACK,
    compute_figure_height,
    escape_label,
    format_percent_axis,
    get_axes,
    set_row_labels,
    set_titles,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_ANNOTATED_CLASSES = 15
_MAX_LABELLED_CLASSES = 40
_MAX_HORIZONTAL_LABEL_CHARACTERS = 30  # of all the x tick labels together; longer ones are rotated
_MAX_IMAGE_SIZE = 200  # entries per side; with under about three pixels each, an isolated entry would be invisible
_MAX_PLOTTED_PRIORS = 30


def plot_confusion(
    confusion: ArrayLike, classes: Collection[object], ax: "Axes | None" = None, title: str = "Confusion matrix"
) -> "Axes":
    """Plot a confusion matrix, whose rows are the true classes and whose columns are the predicted ones.

    The colour is the fraction of the row's total, so that rare classes remain visible.
    """
    counts = np.asarray(confusion)
    class_count = len(counts)
    height = min(3.4 + 0.35 * class_count, 8.5)
    ax = get_axes(ax, height + 1.2, height)
    row_totals = counts.sum(axis=1, keepdims=True)
    fractions = counts / np.where(row_totals > 0, row_totals, 1)
    _draw_confusion_image(ax, fractions)
    if class_count <= _MAX_ANNOTATED_CLASSES:
        _draw_confusion_counts(ax, counts, fractions)
    _set_class_ticks(ax, classes, class_count)
    ax.spines[:].set_visible(False)
    set_titles(ax, title, "Predicted class", "True class")
    return ax


def _draw_confusion_image(ax: "Axes", fractions: np.ndarray) -> None:
    """Draw the matrix `fractions` with a colour bar. A large matrix is reduced to the maximum of each square block."""
    class_count = len(fractions)
    block_size = math.ceil(class_count / _MAX_IMAGE_SIZE)
    block_starts = np.arange(0, class_count, block_size)
    block_maxima = np.maximum.reduceat(np.maximum.reduceat(fractions, block_starts, axis=0), block_starts, axis=1)
    edge = block_starts.size * block_size - 0.5
    extent = (-0.5, edge, edge, -0.5)
    image = ax.imshow(block_maxima, cmap="Blues", vmin=0, vmax=1, interpolation="nearest", extent=extent)
    label = "Share of the true class"
    if block_size > 1:
        label += f" (the largest of each {block_size} x {block_size} block)"
    colorbar = ax.figure.colorbar(image, ax=ax, shrink=0.75, label=label, ticks=np.linspace(0, 1, 5))
    format_percent_axis(colorbar.ax.yaxis)


def _draw_confusion_counts(ax: "Axes", counts: np.ndarray, fractions: np.ndarray) -> None:
    """Annotate each nonzero entry with its count or, if the largest count is too long to fit, with its fraction."""
    class_count = len(counts)
    count_limit = 1e7 if class_count <= 4 else 1e4
    has_short_counts = counts.max() < count_limit
    font_size = 10 if class_count <= 6 else 7
    for (row, column), count in np.ndenumerate(counts):
        if count:
            fraction = float(fractions[row, column])
            text = f"{count:,.0f}" if has_short_counts else format_percent(fraction)
            color = "white" if fraction > 0.6 else NEAR_BLACK
            ax.text(column, row, text, ha="center", va="center", color=color, size=font_size)


def _set_class_ticks(ax: "Axes", classes: Collection[object], class_count: int) -> None:
    """Label both axes with the classes, or with an evenly spaced subset if there are too many."""
    stride = math.ceil(class_count / _MAX_LABELLED_CLASSES)
    ticks = range(0, class_count, stride)
    labels = [escape_label(name, 24) for name in list(classes)[::stride]]
    if len(labels) * max(map(len, labels)) > _MAX_HORIZONTAL_LABEL_CHARACTERS:
        ax.set_xticks(ticks, labels, rotation=45, ha="right", rotation_mode="anchor")
    else:
        ax.set_xticks(ticks, labels)
    ax.set_yticks(ticks, labels)
    ax.tick_params(length=0, labelsize="medium" if class_count <= _MAX_ANNOTATED_CLASSES else "small")


def plot_priors(classes: Sequence[str], priors: Sequence[float], ax: "Axes | None" = None) -> "Axes":
    """Plot the largest class priors as bars, in decreasing order."""
    class_indices = sorted(range(len(classes)), key=lambda i: -priors[i])[:_MAX_PLOTTED_PRIORS]
    ax = get_axes(ax, height=compute_figure_height(len(class_indices)))
    ax.barh(range(len(class_indices)), [priors[i] for i in class_indices])
    set_row_labels(ax, [escape_label(classes[i]) for i in class_indices])
    format_percent_axis(ax.xaxis)
    set_titles(ax, "Priors", "Share of rows")
    return ax


def plot_contributions(names: Sequence[str], log_odds: np.ndarray, title: str, ax: "Axes | None" = None) -> "Axes":
    """Plot each named contribution to the log odds as a bar, coloured by its sign. A non-finite one has no bar."""
    ax = get_axes(ax, height=compute_figure_height(len(names)))
    bar_lengths = np.where(np.isfinite(log_odds), log_odds, 0.0)
    ax.barh(range(len(names)), bar_lengths, color=np.where(bar_lengths < 0, "C3", "C0"))
    ax.axvline(0, color="0.3", linewidth=0.8)
    set_row_labels(ax, [escape_label(name) for name in names])
    set_titles(ax, title, "Log odds")
    return ax
