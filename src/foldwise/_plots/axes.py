"""What all figures share: the creation of axes, colours, legends, tick formats and the escaping of labels."""

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._errors import InputError
from .._formatting import escape_control_characters

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from .._metrics.base import Metric

ResultRows = Sequence[Mapping[str, Any]]  # a table of a result, with one mapping per row

# Okabe and Ito's palette, whose colours stay distinct under colour blindness.
BLUE = "#0072B2"
RED = "#D55E00"
GREEN = "#009E73"
_ORANGE = "#E69F00"
_PURPLE = "#CC79A7"
_SKY_BLUE = "#56B4E9"

NEAR_BLACK = "#222222"
GREY = "#777777"
LIGHT_GREY = "#E6E6E6"

_SERIES_COLORS = (BLUE, RED, GREEN, _ORANGE, _PURPLE, _SKY_BLUE, NEAR_BLACK)
_SERIES_MARKERS = "osD^vP"
_MAX_LABEL_LENGTH = 40
_MAX_TITLE_LINE_LENGTH = 60


class SeriesStyle(NamedTuple):
    color: str
    marker: str


class LegendEntry(NamedTuple):
    artist: Any
    label: object  # not yet escaped


def get_axes(ax: "Axes | None", width: float = 7.0, height: float = 4.2) -> "Axes":
    """Return `ax` or, if it is None, the axes of a new figure of `width` by `height` inches."""
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise InputError(
            'Plots need the plot extra: pip install ".[plot]" in a clone, or pip install matplotlib.'
        ) from error
    _, ax = pyplot.subplots(figsize=(width, height), layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def compute_figure_height(row_count: float) -> float:
    """Return the height in inches of a figure with `row_count` labelled rows along the y axis."""
    return min(1.6 + 0.32 * row_count, 40.0)


def extract_columns(rows: ResultRows, *keys: str) -> np.ndarray:
    """Return the values of `keys` as floats of shape (len(keys), len(rows)), with NaN for None or a missing key."""
    return np.array([[row.get(key) for row in rows] for key in keys], float)


def list_distinct_values(rows: ResultRows, key: str) -> list[Any]:
    """Return the distinct values of `key`, in order of first appearance."""
    return list(dict.fromkeys(row[key] for row in rows))


def get_series_style(series_index: int) -> SeriesStyle:
    color = _SERIES_COLORS[series_index % len(_SERIES_COLORS)]
    marker = _SERIES_MARKERS[series_index % len(_SERIES_MARKERS)]
    return SeriesStyle(color, marker)


def escape_label(value: object, max_length: int | None = _MAX_LABEL_LENGTH) -> str:
    """Return `value` as text that matplotlib draws verbatim, with its middle elided if it exceeds `max_length`.

    Control characters are replaced by escape sequences, and dollar signs are escaped so that they start no formula.
    """
    text = escape_control_characters(value)
    if max_length is not None and len(text) > max_length:
        text = f"{text[: max_length // 2]}…{text[1 - max_length // 2 :]}"
    return text.replace("$", r"\$")


def set_titles(ax: "Axes", title: str, x_label: str = "", y_label: str = "") -> None:
    """Escape and set the title of `ax` and the labels of its two axes."""
    title_lines = textwrap.wrap(escape_label(title, max_length=None), _MAX_TITLE_LINE_LENGTH)
    ax.set_title("\n".join(title_lines), loc="left", fontsize="medium", fontweight="bold")
    ax.set(xlabel=escape_label(x_label, max_length=None), ylabel=escape_label(y_label, max_length=None))


def set_row_labels(ax: "Axes", escaped_labels: Sequence[str]) -> None:
    """Label y = 0, 1, ... from the top down. The caller applies `escape_label`."""
    ax.set_yticks(range(len(escaped_labels)), escaped_labels)
    ax.set_ylim(len(escaped_labels) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)


def add_legend(ax: "Axes", entries: Iterable[LegendEntry], is_below: bool = False) -> None:
    """Add a legend to the right of the axes, or below them.

    The entries are explicit because matplotlib omits an artist whose own label starts with an underscore.
    """
    entries = list(entries)
    artists = [entry.artist for entry in entries]
    labels = [escape_label(entry.label) for entry in entries]
    placement: dict[str, Any]
    if is_below:  # in at most three columns, since a legend that is wider than its axes would shrink them
        placement = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "borderaxespad": 4.5, "ncols": 3}
    else:
        placement = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
    ax.legend(artists, labels, frameon=False, fontsize="small", **placement)


def format_percent_axis(axis: Any) -> None:
    """Display the fractions on `axis`, such as `ax.xaxis`, as percentages."""
    # Rounding removes floating-point noise, and adding 0 turns -0.0 into 0.0.
    axis.set_major_formatter(lambda fraction, _: f"{round(100 * fraction, 12) + 0:.10g}%")


def format_metric_axis(axis: Any, metric: "Metric") -> None:
    """Display the values on `axis` as percentages if `metric` is a fraction."""
    if metric.is_fraction:
        format_percent_axis(axis)


def draw_model_intervals(ax: "Axes", rows: ResultRows, model_index: int, model_count: int, row_height: float) -> Any:
    """Draw one model's estimates and horizontal intervals at y = 0, 1, ..., and return the artist of the estimates.

    `rows` has `model_count` consecutive rows for each y, with `low`, `high`, and `estimate` or else `error`. The models
    are offset from each other within `row_height`. An interval with no upper bound ends at its estimate.
    """
    color, marker = get_series_style(model_index)
    model_rows = rows[model_index::model_count]
    estimates = np.array([row.get("estimate", row.get("error")) for row in model_rows], float)
    low, high = extract_columns(model_rows, "low", "high")
    y = np.arange(len(estimates)) + row_height * (model_index - (model_count - 1) / 2) / model_count
    ax.hlines(y, low, np.where(np.isinf(high), estimates, high), color=color, linewidth=2)
    (points,) = ax.plot(estimates, y, linestyle="none", markersize=5, color=color, marker=marker)
    return points
