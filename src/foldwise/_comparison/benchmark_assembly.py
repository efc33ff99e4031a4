"""Assemble the results of a benchmark's jobs into the tables, the ranking and the warnings of a `Benchmark`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._errors import format_list
from .._formatting import add_warning_prefix, merge_warnings
from .._inference.rows import ResultRow
from .._metrics.base import Metric
from .benchmark_jobs import BenchmarkPart
from .benchmark_result import Benchmark
from .costs import COST_KEYS
from .curves import fit_time_exponent
from .outcomes import get_ranked_estimate
from .rank import Ranking, rank


class ModelResults(NamedTuple):
    """The results of all jobs of one model on one data set."""

    dataset: str
    model: str
    row_count: int
    parts: dict[BenchmarkPart, ResultRow]  # always has "error", which is a failure if the data set has no splits

    def get_points(self, part: BenchmarkPart) -> list[ResultRow]:
        """Return the points of a curve, or an empty list if its job was not run or failed."""
        return self.parts.get(part, {}).get("points", [])


def assemble_benchmark(
    all_results: Sequence[ModelResults],
    *,
    split_descriptions: dict[str, str],
    criteria: tuple[str, ...],
    metric: Metric,
    is_metric_named: bool,
    level: float,
    seed: int,
) -> Benchmark:
    """Build the result. `all_results` has every combination, ordered by data set and then by model."""
    rows = [_make_summary_row(results, metric.name if is_metric_named else None) for results in all_results]
    ranking, ranking_warnings = _rank_complete_results(rows, metric, level)
    return Benchmark(
        rows=rows,
        robustness=_list_curve_rows(all_results, "robustness"),
        scalability=_list_curve_rows(all_results, "scalability"),
        ranking=ranking,
        plans=split_descriptions,
        criteria=criteria,
        level=level,
        seed=seed,
        warnings=(*ranking_warnings, *_collect_warnings(all_results)),
        _metric=metric,
    )


def _make_summary_row(results: ModelResults, metric_name: str | None) -> ResultRow:
    """Return a row of `Benchmark.rows`. `metric_name` is None unless the call named a metric."""
    evaluation = results.parts["error"]
    costs = results.parts.get("cost", {})
    row = {
        "dataset": results.dataset,
        "model": results.model,
        "rows": results.row_count,
        "error": evaluation.get("error"),
        "low": evaluation.get("low"),
        "high": evaluation.get("high"),
        **{key: costs.get(key) for key in COST_KEYS},
        "time_exponent": fit_time_exponent(results.get_points("scalability")),
        "failure": evaluation.get("failure"),
    }
    if metric_name is not None:
        row["metric"] = metric_name
        row["estimate"] = evaluation.get("estimate")
    return row


def _list_curve_rows(all_results: Sequence[ModelResults], part: BenchmarkPart) -> list[ResultRow]:
    """Return the rows of `Benchmark.robustness` or `Benchmark.scalability`."""
    return [
        {"dataset": results.dataset, "model": results.model, **point}
        for results in all_results
        for point in results.get_points(part)
    ]


def _collect_warnings(all_results: Sequence[ModelResults]) -> list[str]:
    """Return the warnings of all evaluations that succeeded, each prefixed with the name of its data set."""
    evaluated_by_dataset: dict[str, list[ModelResults]] = {}
    for results in all_results:
        if "low" in results.parts["error"]:  # a failed evaluation has no interval
            evaluated_by_dataset.setdefault(results.dataset, []).append(results)

    warnings = []
    for dataset, evaluated in evaluated_by_dataset.items():
        dataset_warnings = merge_warnings({results.model: results.parts["error"]["warnings"] for results in evaluated})
        for results in evaluated:
            dataset_warnings += _describe_failed_parts(results)
        warnings += [add_warning_prefix(dataset, warning) for warning in dataset_warnings]
    return warnings


def _describe_failed_parts(results: ModelResults) -> list[str]:
    """Return one warning per part that failed, entirely or at some points of its curve, with its first failure."""
    warnings = []
    for part, result in results.parts.items():
        failures = [row["failure"] for row in result.get("points", [result]) if row.get("failure")]
        if failures:
            warnings.append(f"{results.model}: Its {part} could not all be measured. {failures[0]}")
    return warnings


def _rank_complete_results(rows: Sequence[ResultRow], metric: Metric, level: float) -> tuple[Ranking | None, list[str]]:
    """Return the ranking, if one is possible, and a warning if failures restrict it.

    Ranks need a complete table, so this drops the models that failed on all data sets, and then the data sets on which
    a remaining model failed.
    """
    datasets = np.array(list(dict.fromkeys(row["dataset"] for row in rows)))
    models = np.array(list(dict.fromkeys(row["model"] for row in rows)))
    if len(datasets) < 2 or len(models) < 2:
        return None, []
    estimates = np.array([get_ranked_estimate(row) for row in rows], float).reshape(len(datasets), len(models))
    is_model_ranked = np.isfinite(estimates).any(axis=0)
    is_dataset_ranked = np.isfinite(estimates[:, is_model_ranked]).all(axis=1)
    if is_model_ranked.sum() < 2 or is_dataset_ranked.sum() < 2:
        return None, ["Failures leave too few models or data sets to rank."]

    complete_table = estimates[np.ix_(is_dataset_ranked, is_model_ranked)]
    ranking = rank(complete_table, models[is_model_ranked], level=level, higher_is_better=metric.higher_is_better)
    dropped_names = [*models[~is_model_ranked], *datasets[~is_dataset_ranked]]
    warnings = [f"Failures leave {format_list(dropped_names)} out of the ranking."] if dropped_names else []
    return ranking, warnings
