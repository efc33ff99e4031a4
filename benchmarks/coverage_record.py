"""Print the tables of docs/record.md: the coverage of the intervals for the error rate and the squared error.

    python -m benchmarks.coverage_record TABLE [FOLDER] [--trials N] [--rows FILE]

A scenario, which the tables call a cell, is one population at one sample size.
"""

import argparse
import json
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn import config_context
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

import foldwise as fw
from foldwise._inference.binomial import rate_bounds
from foldwise._inference.methods import METHODS, is_method_supported
from foldwise._metrics.clustering import compute_clustering
from foldwise._metrics.pointwise import ERROR_RATE
from foldwise._metrics.sums import LossSums

from .coverage_populations import (
    Populations,
    load_public_populations,
    make_fresh_populations,
    make_fresh_regression_populations,
    make_grouped_populations,
    make_main_populations,
    make_numeric_populations,
    make_regression_populations,
    make_unstable_populations,
)
from .formatting import format_markdown_table

# One method's result in one scenario: an item of `coverage(...).rows`. `run_study` adds the keys "label", which names
# its row of a summary table, and "ratio", which is its mean width divided by that of a reference method.
ScenarioResult = dict[str, Any]

_SEED = 2027
_SAMPLE_SIZES = [40, 100, 400, 2000]
_LARGE_SAMPLE_SIZE = 8000
_REGRESSION_SAMPLE_SIZES = [40, 100, 400]


class RecordSection(NamedTuple):
    results: list[ScenarioResult]  # for `--rows`
    tables: list[str]  # in Markdown


# Running studies


def run_study(
    populations: Populations,
    sample_sizes: list[int],
    trial_count: int,
    methods: Sequence[str] = ("default",),
    *,
    label: str | None = None,
    reference_method: str = "wilson",
    **coverage_options: Any,
) -> list[ScenarioResult]:
    """Run `coverage`, with `reference_method` on the same trials. `label` defaults to each method's name."""
    all_methods = list(dict.fromkeys([*methods, reference_method]))
    study = fw.coverage(
        populations, sample_sizes, methods=all_methods, trials=trial_count, rng=_SEED, **coverage_options
    )
    results = [{**row, "label": label or row["method"]} for row in study.rows if row["method"] in methods]
    reference_results = [row for row in study.rows if row["method"] == reference_method]
    return _with_width_ratios(results, reference_results)


def _with_width_ratios(results: list[ScenarioResult], reference_results: list[ScenarioResult]) -> list[ScenarioResult]:
    """Return `results`, with each "ratio" set to its width divided by that of its scenario's reference result."""
    reference_widths = {(result["population"], result["n"]): result["width"] for result in reference_results}
    return [
        {**result, "ratio": result["width"] / reference_widths[result["population"], result["n"]]} for result in results
    ]


def _run_main_and_unstable_studies(trial_count: int, methods: Sequence[str], **options: Any) -> list[ScenarioResult]:
    return [
        *run_study(make_main_populations(), _SAMPLE_SIZES, trial_count, methods, **options),
        *run_study(make_unstable_populations(), [*_SAMPLE_SIZES, _LARGE_SAMPLE_SIZE], trial_count, methods, **options),
    ]


def _run_ridge_study(
    populations: Populations,
    sample_sizes: list[int],
    trial_count: int,
    methods: Sequence[str] = ("default",),
    reference_method: str = "corrected-t",
    **options: Any,
) -> list[ScenarioResult]:
    return run_study(
        populations, sample_sizes, trial_count, methods, reference_method=reference_method, model=Ridge(), **options
    )


def _skip_sklearn_validation() -> AbstractContextManager[None]:
    return config_context(assume_finite=True, skip_parameter_validation=True)


def _select_results(results: list[ScenarioResult], **values: Any) -> list[ScenarioResult]:
    """Return the results that have the given value under each given key."""
    return [result for result in results if all(result[key] == value for key, value in values.items())]


# Formatting tables


def _list_distinct_values(results: list[ScenarioResult], key: str) -> list[Any]:
    return list(dict.fromkeys(result[key] for result in results))


def format_summary(
    results: list[ScenarioResult],
    label_header: str,
    thresholds: Sequence[float] = (0.93, 0.94),
    reference_name: str = "Wilson's",
) -> str:
    """Format a row for each label, with the number of its scenarios whose coverage is under each threshold."""
    rows = []
    for label in _list_distinct_values(results, "label"):
        label_results = _select_results(results, label=label)
        coverages = np.array([result["coverage"] for result in label_results])
        geometric_mean_ratio = np.exp(np.mean(np.log([result["ratio"] for result in label_results])))
        worst = min(label_results, key=lambda result: result["coverage"])
        rows.append(
            [
                label,
                len(label_results),
                f"{coverages.mean():.1%}",
                *((coverages < threshold).sum() for threshold in thresholds),
                f"{geometric_mean_ratio:.2f}",
                f"{worst['coverage']:.1%} ({worst['population']}, n = {worst['n']:,})",
            ]
        )
    threshold_headers = [f"Under {threshold:.0%}" for threshold in thresholds]
    header = [label_header, "Cells", "Mean", *threshold_headers, f"Width / {reference_name}", "Worst"]
    return format_markdown_table(header, rows)


def format_scenario_coverages(results: list[ScenarioResult]) -> str:
    """Format one method's coverages, with a row for each population and a column for each sample size."""
    rows = [
        [name, *(f"{result['coverage']:.1%}" for result in _select_results(results, population=name))]
        for name in _list_distinct_values(results, "population")
    ]
    header = ["Population", *(f"n = {n:,}" for n in _list_distinct_values(results, "n"))]
    return format_markdown_table(header, rows)


def _format_splitter(cv: Any) -> str:
    return f"`{cv}`".replace(str(1 / 3), "1/3")


# The sections of the record


def measure_methods(trial_count: int = 4000) -> RecordSection:
    """Measure every method that supports the default splitter."""
    # "default" is "inflated-wilson".
    other_methods = [
        name for name in METHODS if is_method_supported(name, "kfold", ERROR_RATE) and name != "inflated-wilson"
    ]
    results = run_study(make_main_populations(), _SAMPLE_SIZES, trial_count, ["default", *other_methods])

    methods = ["default", "wilson"]
    for result in run_study(make_main_populations(), [_LARGE_SAMPLE_SIZE], trial_count // 4, methods):
        results.append({**result, "label": f"{result['method']}, n = {_LARGE_SAMPLE_SIZE:,}"})
    for result in run_study(
        make_unstable_populations(), [*_SAMPLE_SIZES, _LARGE_SAMPLE_SIZE], trial_count // 2, methods
    ):
        results.append({**result, "label": f"{result['method']}, unstable"})

    default_results = _select_results(results, method="default")
    return RecordSection(results, [format_summary(results, "Method"), format_scenario_coverages(default_results)])


def measure_methods_with_splitters(trial_count: int = 500) -> RecordSection:
    """Measure the methods that need a special splitter. Widths are relative to Wilson's under the default splitter."""
    results = _run_main_and_unstable_studies(trial_count, ["nested-cv", "nested-wilson"], cv=fw.NestedCV(repeats=3))
    results += _run_main_and_unstable_studies(trial_count, ["conservative-z"], cv=fw.PairedSubsampling())
    results = _with_width_ratios(results, _run_main_and_unstable_studies(trial_count, ["wilson"]))
    return RecordSection(results, [format_summary(results, "Method")])


def measure_public_tables(directory: str, trial_count: int = 2000) -> RecordSection:
    results = run_study(load_public_populations(directory), _SAMPLE_SIZES, trial_count, ["default", "wilson"])
    return RecordSection(results, [format_summary(results, "Method")])


def measure_splitters(trial_count: int = 1000) -> RecordSection:
    """Measure each splitter's default interval."""
    splitters = fw.KFold(10, repeats=1), fw.KFold(5), fw.LeaveOneOut(), fw.Subsampling(), fw.Bootstrap(), fw.HoldOut()
    results = []
    for cv in splitters:
        splitter_trial_count = trial_count // 2 if isinstance(cv, fw.Bootstrap) else trial_count
        results += _run_main_and_unstable_studies(splitter_trial_count, ["default"], label=_format_splitter(cv), cv=cv)
    return RecordSection(results, [format_summary(results, "Plan", thresholds=(0.92, 0.93))])


def measure_confidence_levels(trial_count: int = 500) -> RecordSection:
    populations = make_main_populations()
    results = []
    for level in 0.8, 0.99:
        results += run_study(populations, _SAMPLE_SIZES, trial_count, label=f"{level:.0%}", level=level)
    return RecordSection(results, [format_summary(results, "Level", thresholds=())])


def measure_sklearn_models(trial_count: int = 200) -> RecordSection:
    """Measure the default interval for scikit-learn's models. That takes 730,000 fits, so they skip validation."""
    models = {
        "decision tree": DecisionTreeClassifier(),
        "logistic regression": LogisticRegression(solver="newton-cholesky"),
        "5 nearest neighbours": KNeighborsClassifier(algorithm="kd_tree"),
    }
    populations = make_numeric_populations()
    results = []
    with _skip_sklearn_validation():
        for name, model in models.items():
            results += run_study(populations, [50, 150], trial_count, label=name, model=model)
    return RecordSection(results, [format_summary(results, "Model", thresholds=(0.9, 0.93))])


def measure_grouped_evaluation(trial_count: int = 1000) -> RecordSection:
    """Measure the default interval given `groups`. The sample sizes count groups."""
    results = run_study(make_grouped_populations(), [15, 50, 200], trial_count)
    return RecordSection(results, [format_scenario_coverages(results)])


def _draw_group_sizes(rng: np.random.Generator, trial_count: int, group_count: int) -> dict[str, np.ndarray]:
    """Return the groups' sizes, of shape (trial_count, group_count), under each of several distributions."""
    shape = (trial_count, group_count)

    def make_dominated_sizes(largest_fraction: float) -> np.ndarray:
        row_count = 20_000
        sizes = np.full(group_count, int(row_count * (1 - largest_fraction) / (group_count - 1)))
        sizes[0] = int(row_count * largest_fraction)
        return np.broadcast_to(sizes, shape)

    zipf_sizes = np.ceil(2000 / np.arange(1, group_count + 1) ** 1.2).astype(int)
    return {
        "20 rows each": np.full(shape, 20),
        "200 rows each": np.full(shape, 200),
        "lognormal sizes": np.ceil(rng.lognormal(2, 1.5, shape)).astype(int),
        "Zipf sizes": np.broadcast_to(zipf_sizes, shape),
        "one holds a quarter": make_dominated_sizes(0.25),
        "one holds half": make_dominated_sizes(0.5),
    }


def _simulate_grouped_score(
    label: str, group_sizes: np.ndarray, true_error: float, correlation: float, rng: np.random.Generator
) -> ScenarioResult:
    """Simulate `score`'s interval from each group's error count. Its "ratio" is to the interval that ignores groups.

    `group_sizes` has the shape (trial_count, group_count). The groups' error rates have the beta distribution with
    mean `true_error` that gives the errors within a group this `correlation`.
    """
    group_count = group_sizes.shape[1]
    concentration = 1 / correlation - 1
    group_error_rates = rng.beta(true_error * concentration, (1 - true_error) * concentration, group_sizes.shape)
    error_counts = rng.binomial(group_sizes, group_error_rates)

    group_sums = LossSums(error_counts.ravel(), error_counts.ravel(), group_sizes.ravel())  # a 0-1 loss is its square
    trial_indices = np.arange(group_sizes.size) // group_count
    design_effects = compute_clustering(group_sums, trial_indices, step=1)["design_effect"]
    row_counts = group_sizes.sum(1)
    error_rates = error_counts.sum(1) / row_counts
    grouped = rate_bounds(error_rates, row_counts / design_effects, 0.95, groups=group_count)
    ungrouped = rate_bounds(error_rates, row_counts.astype(float), 0.95)
    return {
        "population": f"error {true_error:.0%}, correlation {correlation}",
        "n": group_count,
        "coverage": np.mean((grouped.low <= true_error) & (true_error <= grouped.high)),
        "label": label,
        "ratio": np.mean(grouped.high - grouped.low) / np.mean(ungrouped.high - ungrouped.low),
    }


def measure_grouped_score(trial_count: int = 4000) -> RecordSection:
    """Measure the interval that `score` gives with `groups`."""
    rng = np.random.default_rng(_SEED)
    results = []
    for group_count, true_error, correlation in product((15, 50, 500), (0.03, 0.1, 0.3), (0.01, 0.1, 0.4)):
        for label, group_sizes in _draw_group_sizes(rng, trial_count, group_count).items():
            results.append(_simulate_grouped_score(label, group_sizes, true_error, correlation, rng))
    return RecordSection(results, [format_summary(results, "Groups")])


def measure_regression(trial_count: int = 500) -> RecordSection:
    """Measure the intervals for the squared error of ridge regression, under each splitter."""
    populations = make_regression_populations()
    results = _run_ridge_study(populations, _REGRESSION_SAMPLE_SIZES, trial_count, ["default", "corrected-t"])
    default_results = _select_results(results, method="default")

    splitters = fw.KFold(10, 1), fw.Subsampling(20), fw.Bootstrap(20), fw.NestedCV(5, 2), fw.PairedSubsampling(pairs=1)
    for cv in splitters:
        results += _run_ridge_study(
            populations, _REGRESSION_SAMPLE_SIZES, trial_count, label=_format_splitter(cv), cv=cv
        )
    results += _run_ridge_study(populations, [40, 100], trial_count, label="`LeaveOneOut()`", cv=fw.LeaveOneOut())
    results += _run_ridge_study(
        populations, [40, 120, 600, 6000], 4 * trial_count, ["gamma", "t"], reference_method="t", cv=fw.HoldOut()
    )
    summary = format_summary(results, "Method or plan", thresholds=(0.9, 0.93), reference_name="t's")
    return RecordSection(results, [summary, format_scenario_coverages(default_results)])


def _format_source_estimates(results: list[ScenarioResult]) -> str:
    """Format the means over populations of the true error, the default's coverage and Wald's coverage."""
    default_results = _select_results(results, method="default")
    wald_results = _select_results(results, method="wald")
    true_error = np.mean([result["true_error"] for result in wald_results])
    default_coverage = np.mean([result["coverage"] for result in default_results])
    wald_coverage = np.mean([result["coverage"] for result in wald_results])
    return f"{true_error:.1%} / {default_coverage:.1%} / {wald_coverage:.1%}"


def measure_source_studies(trial_count: int = 100) -> RecordSection:
    """Compare a decision tree's studies on 20 tables of 1,500 rows with its study on the population they came from."""
    source = fw.Population.gaussian(5, 2, 0.2, rows=200_000, replace=True, rng=_SEED)
    samples = {str(seed): source.sample(1500, rng=seed) for seed in range(20)}
    without_replacement = {name: fw.Population(X, y) for name, (X, y) in samples.items()}
    with_replacement = {name: fw.Population(X, y, replace=True) for name, (X, y) in samples.items()}
    sample_sizes = [30, 200, 500]

    results = []
    rows = []
    with _skip_sklearn_validation():
        for label, populations, study_trial_count in [
            ("The generator", source, 10 * trial_count),
            ("The tables", without_replacement, trial_count),
            ("The tables, `replace=True`", with_replacement, trial_count),
        ]:
            study = fw.coverage(
                populations,
                sample_sizes,
                model=DecisionTreeClassifier(),
                cv=fw.KFold(5, 1),
                methods=["default", "wald"],
                trials=study_trial_count,
                rng=_SEED,
            )
            results += study.rows
            rows.append([label, *(_format_source_estimates(_select_results(study.rows, n=n)) for n in sample_sizes)])
    header = ["Study of", *(f"n = {n}" for n in sample_sizes)]
    return RecordSection(results, [format_markdown_table(header, rows)])


def measure_fresh_populations(trial_count: int = 1000) -> RecordSection:
    """Measure the default intervals on the populations to which no constant was fitted."""
    populations = make_fresh_populations()
    sample_sizes = [60, 250, 1000, 5000]
    results = run_study(populations, sample_sizes, trial_count, label="Error rate, the default plan")
    for cv in fw.KFold(10, 1), fw.Subsampling(), fw.Bootstrap(50):
        results += run_study(populations, sample_sizes, trial_count, label=f"Error rate, {_format_splitter(cv)}", cv=cv)

    populations = make_fresh_regression_populations()
    sample_sizes = [50, 150, 500]
    results += _run_ridge_study(populations, sample_sizes, trial_count, label="Squared error, the default plan")
    results += _run_ridge_study(
        populations,
        sample_sizes,
        trial_count,
        reference_method="t",
        label="Squared error, `HoldOut()`",
        cv=fw.HoldOut(),
    )
    summary = format_summary(results, "Default interval", thresholds=(0.92, 0.93), reference_name="Wilson's or t's")
    return RecordSection(results, [summary])


_SECTIONS: dict[str, Callable[..., RecordSection]] = {
    "methods": measure_methods,
    "own_plans": measure_methods_with_splitters,
    "public": measure_public_tables,
    "plans": measure_splitters,
    "levels": measure_confidence_levels,
    "learners": measure_sklearn_models,
    "groups": measure_grouped_evaluation,
    "scored_groups": measure_grouped_score,
    "regression": measure_regression,
    "source": measure_source_studies,
    "fresh": measure_fresh_populations,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", choices=_SECTIONS)
    parser.add_argument("directory", nargs="?", metavar="FOLDER", help="the directory of the data files, for `public`")
    parser.add_argument("--trials", type=int, help="the number of trials per scenario")
    parser.add_argument("--rows", type=Path, help="write every scenario's result to this JSON file")
    arguments = parser.parse_args()
    if arguments.table == "public" and arguments.directory is None:
        parser.error("The table `public` needs `FOLDER`; pass the directory of the data files.")
    if arguments.table != "public" and arguments.directory is not None:
        parser.error(f"The table `{arguments.table}` takes no `FOLDER`, got {arguments.directory!r}; omit it.")

    options = {}
    if arguments.directory is not None:
        options["directory"] = arguments.directory
    if arguments.trials is not None:
        options["trial_count"] = arguments.trials
    section = _SECTIONS[arguments.table](**options)
    print("\n\n".join(section.tables))
    if arguments.rows:
        arguments.rows.write_text(json.dumps(section.results, indent=1))


if __name__ == "__main__":
    main()
