"""What a score says in words and figures."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from .._data.diagnostics import format_row_count
from .._data.labels import lookalike_warnings
from .._errors import format_list
from .._formatting import format_count, format_segment, format_warnings, merge_warnings
from .._inference.methods import describe_undefined_metric
from .._inference.paired import pairs_blocks, test_title
from .._inference.rows import draw_segments, intervals_text, metrics_grid, per_class_blocks, positive_line
from .._metrics.catalogue import uses_positive
from .._results.page import PlotFunction
from .._results.report import MAX_REPORT_ROWS, ReportBlock, ReportTable

if TYPE_CHECKING:
    from .result import Score

_FEW_GROUPS = 30
_MOST_IN_ORDER = 62  # two months of days are shown whole
_MOST_CONFUSED_SHOWN, _MOST_MODELS_BY_CLASS = 10, 4


def warnings(score: "Score") -> tuple[str, ...]:
    by_model = {name: score.interval(model=name).warnings for name in score._request.models}
    totals, found = score._totals, [*score._notes, *merge_warnings(by_model)]
    found += score._measures.warnings()
    if score._request.wanted.specs:
        by_name = {metric.name: metric for metric in score._measures.metrics}
        undefined: dict[str, list[str]] = {name: [] for name in score._request.models}
        for row in score.metrics:
            if math.isnan(row["estimate"]):
                undefined[row["model"]].append(describe_undefined_metric(by_name[row["metric"]]))
        found += merge_warnings(undefined)
    if totals.unlabelled:
        found.append(f"Left out {format_count(totals.unlabelled, 'row')} with no true value.")
    if totals.unanswered:
        rows = f"{format_count(totals.unanswered, 'row')} with a missing prediction"
        found.append(f"Left out {rows}." if score._request.missing == "drop" else f"Counted {rows} as wrong.")
    if score.groups and totals.clusters.group_names.null_count:
        from .groups import missing_group

        lacking = missing_group(totals.clusters.group_names)[totals.clusters.group]
        rows = format_count(int(totals.accumulators[0].by_row.size[lacking].sum()), "row")
        found.append(f"Took {rows} with no group as one group.")
    if score.groups and score.groups < _FEW_GROUPS:
        found.append(f"With only {format_count(score.groups, 'group')}, the intervals are rough.")
    if (confusion := score.confusion) is not None:
        true, predicted = confusion.any(1), confusion.any(0)
        only_true, only_predicted = score.classes[true & ~predicted], score.classes[predicted & ~true]
        if len(only_true) and len(only_predicted):
            never_true, never_predicted = format_list(only_predicted), format_list(only_true)
            found.append(f"{never_true} is never true and {never_predicted} never predicted; check the labels' coding.")
    for name, confusion in score.confusions.items():
        if len(said := score.classes[confusion.any(0)]) == 1 and np.count_nonzero(confusion.any(1)) > 1:
            always = format_segment(said[0])
            found.append(f"{name} is a constant: it always predicts {always}, so its recall of any other class is 0.")
    return (*found, *lookalike_warnings(score.classes))


def drawings(score: "Score") -> Iterator[PlotFunction]:
    from .._plots.comparisons import plot_pair_differences
    from .._plots.metrics import plot_metrics
    from .._plots.models import plot_confusion

    models, metric = score._request.models, score._compared[0]
    if score._request.segmented:
        overall = {row["model"]: row["estimate"] for row in score.metrics if row["metric"] == metric.name}
        rows = score._segments.metric_rows(score._segments.shown(), metric.name)
        yield partial(draw_segments, rows, overall, metric, score.level, score._request.day_first)
    if len(models) > 1:
        yield partial(
            plot_pair_differences, score.pairs[: len(score.pairs) // len(score._compared)], score.margin, metric
        )
    own: list[PlotFunction] = []
    for name in models[:_MOST_MODELS_BY_CLASS]:
        rows, title = (
            [row for row in score.metrics if row["model"] == name],
            f"{name} on {format_count(score.n, 'row')}",
        )
        own.append(partial(plot_metrics, rows, score._measures.metrics, title, score.level))
        if (confusion := score.confusions.get(name)) is not None:
            classes = list(map(format_segment, score.classes))
            title = f"Confusion matrix of {name}" if len(models) > 1 else "Confusion matrix"
            own.append(partial(plot_confusion, confusion.round().astype(int), classes, title=title))
    yield from own if score._request.wanted.specs else own[::-1]


def methods(score: "Score") -> str:
    by_model = groupby(score.metrics, itemgetter("model"))
    figures = (
        f"For {name}: {intervals_text(list(own), score._measures.metrics, score.level)}." for name, own in by_model
    )
    tests = " and ".join(dict.fromkeys(test_title(row["method"]) for row in score.pairs))
    correction = ", with Bonferroni's correction" * (len(score.pairs) > len(score._compared))
    paired = [f"Models were compared row by row, by {tests}{correction}."] * bool(tests)
    grouped = ["Intervals and tests allow for the rows of a group being alike."] * score._request.grouped
    return " ".join([f"We scored {format_row_count(score.n, score.groups or 0)}.", *figures, *paired, *grouped])


def blocks(score: "Score") -> list[ReportBlock]:
    request, metrics = score._request, score._measures.metrics
    interval = score.interval(metric=metrics[0].name if request.of_answers else None)
    model = ["model"] if len(request.models) > 1 else []
    named = bool(request.wanted.specs)
    sources = ", ".join(dict.fromkeys(filter(None, score._sources)))
    others = [row for row in score.metrics if named or row["metric"] != request.metric.name]
    tables = [metrics_grid(others, metrics, model, score.level)]
    if not request.of_answers:  # the error comes first, unless metrics were named
        tables.insert(1 if named else 0, _error_grid(score, score.models, model))
    found: list[ReportBlock] = [
        [
            f"Scored {format_row_count(score.n, score.groups or 0)}{f' from {sources}' if sources else ''}",
            *_settings(score),
        ],
        format_warnings(score.warnings),
        *tables,
        f"The interval is for {interval.covers}.",
    ]
    if model:
        found += pairs_blocks(score.pairs, score._compared)
    if request.segmented:
        count = len(score._segments.names)
        most = MAX_REPORT_ROWS if score._segments.own_order is None or count > _MOST_IN_ORDER else count
        shown = score._segments.shown(most)
        if named:
            found.append(
                metrics_grid(score._segments.metric_rows(shown), metrics, ["segment", "n", *model], score.level)
            )
        else:
            found.append(_error_grid(score, score._segments.error_rows(shown), ["segment", *model]))
        if model:
            found.append(pairs_blocks(score._segment_pairs(most), score._compared, ["segment"])[0])
        found.append(f"Those are the worst of {count:,} segments." if count > most else "")
    for place, (name, confusion) in enumerate(list(score.confusions.items())[:_MOST_MODELS_BY_CLASS]):
        found.append(f"By class, for {name}:" if model else "")
        found += [
            *per_class_blocks(score._measures.per_class(place, score.level), score.level),
            _confusion_grid(confusion, score.classes),
        ]
    return found


def _settings(score: "Score") -> list[str]:
    scoring, lines = score._request.scoring, ["The rows are weighted."] * score._measures.is_weighted
    lines += [positive_line(score.positive)] * (uses_positive(score._measures.metrics) or scoring is not None)
    if scoring is not None and len(scoring.classes) == 2 and not score._request.has_predictions:
        if scoring.takes_the_highest(min(map(len, scoring.orders))):
            lines.append("The class with the higher score is predicted, and the first in a tie.")
        else:
            lines.append(f"A score of at least {scoring.threshold:g} predicts it.")
    return lines


def _error_grid(score: "Score", rows: Sequence[Mapping[str, Any]], keys: Sequence[str]) -> ReportTable:
    """Rows of `models` or `segments`, each led by its `keys`."""
    metric = score._request.metric
    cells = [
        [*(format_segment(row[key]) for key in keys), f"{row['n']:,}", *metric.format_columns(row)] for row in rows
    ]
    return ReportTable(
        [*map(str.capitalize, keys), "Rows", *metric.format_headings(score.level)], cells, "l" * len(keys) + "r"
    )


def _confusion_grid(confusion: np.ndarray, classes: np.ndarray) -> ReportBlock:
    """The matrix, if it is small enough to read."""
    if len(classes) > _MOST_CONFUSED_SHOWN:
        return ""
    rows = zip(classes, confusion, strict=True)
    cells = [[str(name), *(f"{count:,.0f}" for count in row)] for name, row in rows if name is not None]
    return ReportTable(["True \\ predicted", *map(format_segment, classes)], cells)
