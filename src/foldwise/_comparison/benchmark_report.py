"""The sections of a benchmark's report. Each is a list of blocks, which is empty if there is nothing to report."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter

from .._inference.rows import ResultRow
from .._metrics.base import Metric
from .._results.report import ReportBlock, ReportTable
from .curves import CORRUPTION_AMOUNTS
from .outcomes import get_ranked_estimate
from .rank import Ranking

_MAX_OVERVIEW_MODELS = 12
_NOT_MEASURED = "-"


def build_overview_section(rows: Sequence[ResultRow], ranking: Ranking | None, metric: Metric) -> list[ReportBlock]:
    """Tabulate the estimates as a paper does: one row per data set, one column per model, and the mean ranks."""
    models = list(dict.fromkeys(row["model"] for row in rows))
    if ranking is None or len(models) > _MAX_OVERVIEW_MODELS:
        return []
    table_rows = []
    for dataset, dataset_rows in groupby(rows, itemgetter("dataset")):
        estimates = [get_ranked_estimate(row) for row in dataset_rows]
        # A row's estimates all have the same decimal places, which are chosen for the smallest nonzero one.
        width = 1 if metric.is_fraction else min((abs(estimate) for estimate in estimates if estimate), default=1)
        texts = [_NOT_MEASURED if estimate is None else metric.format(estimate, width) for estimate in estimates]
        table_rows.append([dataset, *texts])
    mean_ranks = dict(zip(ranking.names, ranking.ranks, strict=True))
    table_rows.append(["Mean rank", *(_format_number(mean_ranks.get(model), ".2f") for model in models)])
    return [metric.title, ReportTable(["Data set", *models], table_rows)]


def build_generalisation_section(rows: Sequence[ResultRow], metric: Metric, level: float) -> list[ReportBlock]:
    table_rows = []
    for row in rows:
        estimate_and_interval = ["failed", _NOT_MEASURED] if row["failure"] else metric.format_columns(row)
        table_rows.append([row["dataset"], row["model"], f"{row['rows']:,}", *estimate_and_interval])
    return _build_section("Generalisation", ["Rows", *metric.format_headings(level)], table_rows)


def build_cost_section(rows: Sequence[ResultRow]) -> list[ReportBlock]:
    table_rows = [
        [
            row["dataset"],
            row["model"],
            _format_milliseconds(row["fit_seconds"]),
            _format_milliseconds(row["predict_seconds"]),
            _format_number(row["size_bytes"]),
            _format_number(row["parameters"]),
            _format_number(row["nodes"]),
        ]
        for row in rows
        if row["fit_seconds"] is not None
    ]
    headings = ["Fit, ms", "Predict, ms", "Bytes", "Parameters", "Nodes"]
    return _build_section("Speed and comprehensibility, on all the rows", headings, table_rows)


def build_robustness_section(points: Sequence[ResultRow], metric: Metric) -> list[ReportBlock]:
    """Tabulate the error on clean data, and at the largest amount of each kind of corruption."""
    max_amounts = {kind: amounts[-1] for kind, amounts in CORRUPTION_AMOUNTS.items()}
    table_rows = []
    for dataset, model, curve in _iter_curves(points):
        errors = {(point["damage"], point["amount"]): point["error"] for point in curve}
        clean_error = errors.get(("flipped", 0))  # the only kind that applies to every data set
        corrupted_errors = [errors.get((kind, amount)) for kind, amount in max_amounts.items()]
        table_rows.append(
            [dataset, model, *(_format_error(error, metric) for error in (clean_error, *corrupted_errors))]
        )
    headings = [
        "Clean",
        f"{max_amounts['missing']:.0%} missing",
        f"{max_amounts['noise']:g} sd of noise",
        f"{max_amounts['flipped']:.0%} flipped",
    ]
    return _build_section("Robustness: the error on damaged data", headings, table_rows)


def build_scalability_section(
    points: Sequence[ResultRow], rows: Sequence[ResultRow], metric: Metric
) -> list[ReportBlock]:
    """Tabulate the two ends of each curve in `points`, and its time exponent from `rows`."""
    time_exponents = {(row["dataset"], row["model"]): row["time_exponent"] for row in rows}
    table_rows = []
    for dataset, model, curve in _iter_curves(points):
        first, last = curve[0], curve[-1]
        table_rows.append(
            [
                dataset,
                model,
                f"{first['rows']:,} to {last['rows']:,}",
                f"{_format_error(first['error'], metric)} to {_format_error(last['error'], metric)}",
                f"{_format_milliseconds(first['fit_seconds'])} to {_format_milliseconds(last['fit_seconds'])}",
                _format_number(time_exponents[dataset, model], ".2f"),
            ]
        )
    return _build_section("Scalability", ["Training rows", metric.title, "Fit, ms", "Time exponent"], table_rows)


def build_failure_section(rows: Sequence[ResultRow]) -> list[ReportBlock]:
    """List each distinct failure on each data set once, with the models that had it."""
    model_count = len({row["model"] for row in rows})
    models_by_failure: dict[tuple[str, str], list[str]] = {}
    for row in rows:
        if row["failure"]:
            models_by_failure.setdefault((row["dataset"], row["failure"]), []).append(row["model"])
    lines = []
    for (dataset, failure), models in models_by_failure.items():
        subject = "every model" if model_count > 1 and len(models) == model_count else ", ".join(models)
        lines.append(f"Failed: {subject} on {dataset}: {failure}")
    return [lines] if lines else []


def _iter_curves(points: Sequence[ResultRow]) -> Iterator[tuple[str, str, list[ResultRow]]]:
    """Yield the data set, the model and the points of each curve. A curve's points must be consecutive."""
    for (dataset, model), curve in groupby(points, itemgetter("dataset", "model")):
        yield dataset, model, list(curve)


def _build_section(title: str, value_headings: list[str], table_rows: list[list[str]]) -> list[ReportBlock]:
    """Return a title and a table whose rows start with a data set and a model. A repeated data set is left blank."""
    if not table_rows:
        return []
    displayed_rows = []
    previous_dataset = None
    for dataset, *values in table_rows:
        displayed_rows.append(["" if dataset == previous_dataset else dataset, *values])
        previous_dataset = dataset
    return [title, ReportTable(["Data set", "Model", *value_headings], displayed_rows, align="llr")]


def _format_error(error: float | None, metric: Metric) -> str:
    return _NOT_MEASURED if error is None else metric.format(error)


def _format_milliseconds(seconds: float | None) -> str:
    return _NOT_MEASURED if seconds is None else f"{1000 * seconds:,.2f}"


def _format_number(value: float | None, format_spec: str = ",") -> str:
    return _NOT_MEASURED if value is None else format(value, format_spec)
