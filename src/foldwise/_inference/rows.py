"""The rows of a result's `metrics`, `segment_metrics` and `per_class`, and the tables that show them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._data.columns import to_string_form
from .._data.segments import ordering_of
from .._formatting import format_level, format_percent, format_segment
from .._metrics.base import Metric, MetricInput
from .._metrics.loss_statistics import LossStatistics
from .._metrics.pointwise import ERROR_RATE
from .._metrics.recorder import Measurement
from .._metrics.tables import CaseTable, View
from .._results.report import MAX_REPORT_ROWS, ReportBlock, ReportTable
from .methods import default_bounds, find_default_method

ResultRow = dict[str, Any]
_MOST_TRENDS, _FEWEST_IN_A_TREND = 8, 3
_PEOPLE = re.compile("wilson|wald|clopper|pearson|jeffreys|agresti|coull")
BY_CLASS = "precision", "recall", "f1"
RATE = replace(ERROR_RATE, binary=False)  # of rows that may have weights


def rows_of(columns: Mapping[str, np.ndarray]) -> list[ResultRow]:
    lists = (column.tolist() for column in columns.values())
    return [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]


def metric_row(found: Measurement, level: float) -> ResultRow:
    metric, (estimate, _, low, high) = found.loss_statistics.metric, default_bounds(found.loss_statistics, level)
    figures = {"estimate": float(estimate), "low": float(low), "high": float(high)}
    baseline = float(metric.to_reported_scale(found.baseline))
    return {
        "metric": metric.name,
        **figures,
        "method": find_default_method(found.loss_statistics),
        "baseline": baseline,
    }


def segment_rows(
    found: Sequence[tuple[ResultRow, Measurement]], names: np.ndarray, order: np.ndarray, level: float
) -> list[ResultRow]:
    """For the segments in this `order`, a row for each measurement, led by the keys that come with it."""
    measured = []
    for keys, own in found:
        assert own.by_segment is not None
        assert own.segment_baselines is not None
        metric, (estimate, _, low, high) = own.by_segment.metric, default_bounds(own.by_segment, level)
        figures = np.array([estimate, low, high, metric.to_reported_scale(own.segment_baselines)])[:, order].T.tolist()
        measured.append(({**keys, "metric": metric.name}, figures, find_default_method(own.by_segment)))
    sizes = np.asarray(found[0][1].by_segment.rows.tested)[order].round().astype(int).tolist()  # type: ignore[union-attr]
    rows = []
    for place, (name, n) in enumerate(zip(names[order].tolist(), sizes, strict=True)):
        for keys, figures, method in measured:
            estimate, low, high, baseline = figures[place]
            result = {"estimate": estimate, "low": low, "high": high, "method": method, "baseline": baseline}
            rows.append({"segment": name, "n": n, **keys, **result})
    return rows


def draw_segments(
    rows: Sequence[ResultRow],
    overall: Mapping[str, float],
    metric: Metric,
    level: float,
    day_first: bool | None,
    ax: Any,
) -> Any:
    """One metric's rows, by segment and then by model: as a trend if the segments have an order, or else the worst."""
    from .._plots.metrics import MAX_PLOTTED_SEGMENTS, plot_segment_trend, plot_segments

    names, models = [row["segment"] for row in rows], len(overall)
    if (order := ordering_of(names, day_first)) is not None and len(set(order.others)) * models <= _MOST_TRENDS:
        known = np.flatnonzero(order.places == order.places).tolist()  # neither NaN nor NaT
        if len(np.unique(order.places[known])) >= _FEWEST_IN_A_TREND:
            lines = [(*[rows[i].get("model")] * (models > 1), *order.others[i]) for i in known]
            return plot_segment_trend(
                [rows[i] for i in known], order.places[known], lines, order.labels, metric, level, ax
            )
    worst = np.argsort([-metric.scale * row["estimate"] for row in rows[::models]], kind="stable")
    shown = [row for i in worst[:MAX_PLOTTED_SEGMENTS] for row in rows[i * models : (i + 1) * models]]
    title = (
        "Segments, worst first"
        if len(shown) == len(rows)
        else f"The worst {MAX_PLOTTED_SEGMENTS} of {len(worst):,} segments"
    )
    return plot_segments(shown, overall, title, metric, ax)


def per_class_rows(
    table: CaseTable,
    classes: np.ndarray,
    sizes: np.ndarray,
    level: float,
    group_of_cluster: np.ndarray | None = None,
    tests_a_row: float = 1.0,
    **more: Any,
) -> list[ResultRow]:
    """From one model's predicted classes. `more` goes to the tally, by class or for all.

    Each figure is the share that is right of some rows: those predicted to be of the class, those that are, or for
    Jaccard's index, which F1 rises with, those of either kind. It is NaN where there are none.
    """
    count, (predicted,), every = len(classes), table.responses, np.arange(table.size)
    wrong = np.flatnonzero(table.truth != predicted)
    sets = np.concatenate([predicted, count + table.truth, 2 * count + table.truth, 2 * count + predicted[wrong]])
    rows = table.take(np.concatenate([every, every, every, wrong]))
    groups = None if group_of_cluster is None else group_of_cluster[rows.clusters]
    view = View(sets.astype(np.intp), np.arange(3 * count), groups)
    found = rows._replace(clusters=np.arange(rows.size)).influences(RATE, view)
    more = {
        name: np.tile(value, 3) if isinstance(value, np.ndarray) and value.ndim else value
        for name, value in more.items()
    }
    error, _, low, high = default_bounds(found.tally(rows=found.rows / tests_a_row, **more), level)
    ends = (1 - np.array([high, low]) + 0 * error).reshape(2, 3, count)
    ends[:, 2] = 2 * ends[:, 2] / (1 + ends[:, 2])
    said, true, _ = found.weight.reshape(3, count)
    right = MetricInput(table.truth, predicted, table.weights, table.truth, count).total(table.truth == predicted)
    with np.errstate(invalid="ignore"):
        figures = right / said, right / true, 2 * right / (said + true)
    columns = {"class": classes, "n": sizes, **dict(zip(BY_CLASS, figures, strict=True))}
    columns |= {f"{name}_{end}": ends[j, i] for i, name in enumerate(BY_CLASS) for j, end in enumerate(("low", "high"))}
    return [row for row in rows_of(columns) if row["class"] is not None]


def with_named_limits(rows: list[ResultRow], named: Iterable[LossStatistics], level: float) -> list[ResultRow]:
    """The positive class's row takes the limits of its figures that were `named` as metrics, so that each has one."""
    for tally in named:
        metric, (_, _, low, high) = tally.metric, default_bounds(tally, level)
        if metric.positive < len(rows) and not np.isnan(rows[metric.positive][metric.name]):  # else it has no rows
            rows[metric.positive] |= {f"{metric.name}_low": float(low), f"{metric.name}_high": float(high)}
    return rows


def per_class_blocks(rows: Sequence[Mapping[str, Any]], level: float) -> list[ReportBlock]:
    """Those rows as a table or, of many classes, those with the lowest recall."""
    tested, span = sum(row["n"] for row in rows) or 1, f"{format_level(level)} interval"
    shown = rows if len(rows) <= MAX_REPORT_ROWS else sorted(rows, key=lambda row: np.nan_to_num(row["recall"], nan=2))

    def cells(row: Mapping[str, Any], name: str) -> list[str]:
        return RATE.format_columns({"estimate": row[name], "low": row[f"{name}_low"], "high": row[f"{name}_high"]})

    lines = [
        [
            to_string_form(row["class"]),
            format_percent(row["n"] / tested),
            *cells(row, "precision"),
            *cells(row, "recall"),
        ]
        for row in shown[:MAX_REPORT_ROWS]
    ]
    rest = f"Those have the lowest recall of {len(rows):,} classes." if len(rows) > MAX_REPORT_ROWS else ""
    return [ReportTable(["Class", "Share", "Precision", span, "Recall", span], lines), rest]


def metrics_grid(
    rows: Iterable[Mapping[str, Any]], metrics: Sequence[Metric], keys: Sequence[str], level: float
) -> ReportBlock:
    """Rows of `metrics` or `segment_metrics`, each led by those of its `keys` that differ from the line above."""
    by_name, lines, above = {metric.name: metric for metric in metrics}, [], list[str]()
    for row in rows:
        metric = by_name[row["metric"]]
        lead = [f"{row[key]:,}" if key == "n" else format_segment(row[key]) for key in keys]
        shown = ["" if lead[: j + 1] == above[: j + 1] else text for j, text in enumerate(lead)]
        width = metric.width_of(row["estimate"], row["low"], row["high"])
        lines.append([*shown, metric.title, *metric.format_columns(row), metric.format(row["baseline"], width)])
        above = lead
    header = ["Rows" if key == "n" else key.capitalize() for key in keys]
    header += ["Metric", "Estimate", f"{format_level(level)} interval", "Baseline"]
    if all(line[-1] == "-" for line in lines):
        header, lines = header[:-1], [line[:-1] for line in lines]
    return ReportTable(header, lines, "".join("r" if key == "n" else "l" for key in keys) + "lr") if lines else ""


def positive_line(positive: object) -> str:
    return f"The positive class is {to_string_form(positive)}."


def intervals_text(rows: Sequence[ResultRow], metrics: Sequence[Metric], level: float) -> str:
    """For a methods section: each metric's estimate, interval and method."""
    by_name, parts = {metric.name: metric for metric in metrics}, []
    for row in rows:
        metric, method = by_name[row["metric"]], _PEOPLE.sub(lambda name: name[0].title(), row["method"])
        value, interval = metric.format_columns(row)
        parts.append(f"{metric.title} {value} ({format_level(level)} {method} interval {interval})")
    return "; ".join(parts)
