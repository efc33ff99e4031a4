"""Time foldwise, the NumPy baseline and scikit-learn on one thread, and check that their results agree.

    python -m benchmarks.speed [PATTERN] [--write]

Run it on an otherwise idle machine.
"""

import argparse
import os
import re
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

import foldwise as fw

from . import startup
from .datasets import make_gaussian_dataset
from .formatting import format_markdown_table, format_number
from .timing import measure_min_times
from .workloads import WORKLOADS, Implementation, Workload, compute_result_difference

_PAGE_PATH = Path(__file__).parents[1] / "docs" / "performance.md"
_PAGE_DELIMITER = "<!-- measured -->"  # occurs twice in the page, around the generated tables
_MAX_REPEATED_SECONDS = 3  # a scikit-learn run that takes longer is timed only once


class MachineLimits(NamedTuple):
    """The peak throughput of one core."""

    bytes_per_second: float  # read from memory
    multiply_adds_per_second: float  # in a matrix product


class WorkloadTiming(NamedTuple):
    """The seconds per unit of each implementation, or NaN for one that the workload lacks."""

    workload: Workload
    foldwise_seconds: float
    baseline_seconds: float
    sklearn_seconds: float
    limit_seconds: float  # the minimum that `MachineLimits` allow, or 0 if the workload states no minimum work

    @property
    def baseline_speedup(self) -> float:
        return self.baseline_seconds / self.foldwise_seconds

    @property
    def sklearn_speedup(self) -> float:
        return self.sklearn_seconds / self.foldwise_seconds

    @property
    def is_target_met(self) -> bool:
        speedup = self.sklearn_speedup if self.workload.reference == "sklearn" else self.baseline_speedup
        return speedup >= self.workload.target_speedup


class TimeRatio(NamedTuple):
    title: str
    value: float
    target: str


def measure_machine_limits() -> MachineLimits:
    vector = np.ones(2**26)  # 512 MiB, which exceeds every cache
    matrix = np.ones((1500, 1500))
    read_seconds, multiply_seconds = measure_min_times(vector.max, lambda: matrix @ matrix)
    return MachineLimits(vector.nbytes / read_seconds, len(matrix) ** 3 / multiply_seconds)


def measure_workload(workload: Workload, limits: MachineLimits) -> WorkloadTiming:
    """Time each implementation of `workload`. Exit if a result differs from foldwise's."""
    prepared = workload.prepare()
    foldwise_result = prepared.foldwise.run()

    def verify_result(implementation: Implementation) -> float:
        """Run `implementation` once, check its result, and return the seconds that it took."""
        start = time.perf_counter()
        result = implementation.run()
        seconds = time.perf_counter() - start
        difference = compute_result_difference(foldwise_result, result)
        if difference > prepared.tolerance:
            raise SystemExit(
                f"{workload.title}: the results differ by {difference:g}, and `tolerance` is {prepared.tolerance:g}."
            )
        return seconds

    baseline_seconds = np.nan
    if prepared.baseline is None:
        (foldwise_run_seconds,) = measure_min_times(prepared.foldwise.run)
    else:
        verify_result(prepared.baseline)
        foldwise_run_seconds, baseline_run_seconds = measure_min_times(prepared.foldwise.run, prepared.baseline.run)
        baseline_seconds = baseline_run_seconds / prepared.baseline.unit_count
    foldwise_seconds = foldwise_run_seconds / prepared.foldwise.unit_count

    sklearn_seconds = np.nan
    if prepared.sklearn is not None:
        sklearn_run_seconds = verify_result(prepared.sklearn)
        if sklearn_run_seconds <= _MAX_REPEATED_SECONDS:
            (repeated_run_seconds,) = measure_min_times(prepared.sklearn.run, seconds_per_call=0.3)
            sklearn_run_seconds = min(sklearn_run_seconds, repeated_run_seconds)
        sklearn_seconds = sklearn_run_seconds / prepared.sklearn.unit_count

    limit_seconds = max(
        prepared.byte_count / limits.bytes_per_second, prepared.multiply_add_count / limits.multiply_adds_per_second
    )
    return WorkloadTiming(workload, foldwise_seconds, baseline_seconds, sklearn_seconds, limit_seconds)


def _measure_ratio(numerator: Callable[[], Any], denominator: Callable[[], Any]) -> float:
    numerator_seconds, denominator_seconds = measure_min_times(numerator, denominator)
    return numerator_seconds / denominator_seconds


def _measure_thread_ratios(X: np.ndarray, y: np.ndarray) -> list[TimeRatio]:
    evaluate = partial(fw.evaluate, X, y, cv=fw.KFold(10, 2000), rng=0)
    run_study = partial(fw.coverage, fw.Population(X, y), 100, trials=4000, rng=0)
    evaluation_ratio = _measure_ratio(partial(evaluate, n_jobs=1), partial(evaluate, n_jobs=2))
    study_ratio = _measure_ratio(partial(run_study, n_jobs=1), partial(run_study, n_jobs=2))
    return [
        TimeRatio("One thread over two, 10-fold", evaluation_ratio, "1.7x or more"),
        TimeRatio("One thread over two, coverage", study_ratio, "1.7x or more"),
    ]


def _measure_small_table_ratio() -> TimeRatio:
    from sklearn.model_selection import cross_val_score
    from sklearn.naive_bayes import GaussianNB

    X, y = make_gaussian_dataset(150, 4, 3)
    ratio = _measure_ratio(partial(cross_val_score, GaussianNB(), X, y, cv=10), partial(fw.evaluate, X, y))
    return TimeRatio("scikit-learn's one 10-fold over a default `evaluate`, 150 rows", ratio, "20x or more")


def _measure_missing_value_ratio(X: np.ndarray, y: np.ndarray) -> TimeRatio:
    numeric_column_count = 12  # the other columns are discretised into five categories
    X_complete = np.hstack([X[:, :numeric_column_count], np.floor(X[:, numeric_column_count:]).clip(-2, 2)])
    X_incomplete = np.where(np.random.default_rng(0).random(X.shape) < 0.05, np.nan, X_complete)
    model = fw.NaiveBayes(kinds=dict.fromkeys(range(numeric_column_count, X.shape[1]), "categorical"))
    evaluate = partial(fw.evaluate, model=model, cv=fw.KFold(10, 2000), rng=0, n_jobs=1)
    ratio = _measure_ratio(partial(evaluate, X_incomplete, y), partial(evaluate, X_complete, y))
    return TimeRatio("A mixed table with 5% of its cells missing over a complete one", ratio, "1.5x or less")


def _measure_refit_ratio(X: np.ndarray, y: np.ndarray) -> TimeRatio:
    from sklearn.model_selection import cross_val_score
    from sklearn.tree import DecisionTreeClassifier

    splits = list(fw.KFold(10, 3).split(X, y))
    ratio = _measure_ratio(
        partial(fw.evaluate, X, y, model=DecisionTreeClassifier(max_depth=2), cv=splits, n_jobs=1),
        partial(cross_val_score, DecisionTreeClassifier(max_depth=2), X, y, cv=splits),
    )
    return TimeRatio("Refitting a tree over `cross_val_score`, 30 splits", ratio, "1.1x or less")


def _measure_startup_ratios() -> list[TimeRatio]:
    script_seconds = startup.measure_sklearn_script()
    warm_ratio = startup.measure_warm_cache() / script_seconds
    cold_ratio = startup.measure_cold_cache() / script_seconds
    return [
        TimeRatio(f"`foldwise evaluate` over a scikit-learn script ({script_seconds:.2f} s)", warm_ratio, "under 1x"),
        TimeRatio("The same with an empty compile cache", cold_ratio, "5.5x or less"),
    ]


def measure_ratios() -> list[TimeRatio]:
    """Measure the speed targets that are not workloads: thread scaling, overheads and start-up."""
    X, y = make_gaussian_dataset(10_000, 20, 3)
    return [
        *_measure_thread_ratios(X, y),
        _measure_small_table_ratio(),
        _measure_missing_value_ratio(X, y),
        _measure_refit_ratio(X, y),
        *_measure_startup_ratios(),
    ]


def _format_target(timing: WorkloadTiming) -> str:
    text = f"{timing.workload.target_speedup:.3g}x"
    if timing.workload.reference == "sklearn":
        text += " scikit-learn"
    if not timing.is_target_met:
        text += ", missed"
    return text


def format_speed_table(timings: list[WorkloadTiming]) -> str:
    header = ["Workload", "ms", "Over scikit-learn", "Over the baseline", "Target", "Time over the limit"]
    rows = [
        [
            timing.workload.title,
            format_number(timing.foldwise_seconds * 1e3),
            format_number(timing.sklearn_speedup, "x"),
            format_number(timing.baseline_speedup, "x"),
            _format_target(timing),
            format_number(timing.foldwise_seconds / timing.limit_seconds, "x") if timing.limit_seconds else "",
        ]
        for timing in timings
    ]
    return format_markdown_table(header, rows, align_right=True)


def format_machine_limits(limits: MachineLimits) -> str:
    gigabytes = limits.bytes_per_second / 1e9
    gigaflops = 2 * limits.multiply_adds_per_second / 1e9
    return f"One core read memory at {gigabytes:.0f} GB/s and multiplied matrices at {gigaflops:.0f} GFLOP/s."


def format_ratio_table(ratios: list[TimeRatio]) -> str:
    rows = [[ratio.title, format_number(ratio.value, "x"), ratio.target] for ratio in ratios]
    return format_markdown_table(["Ratio of times", "Measured", "Target"], rows, align_right=True)


def save_speedup_chart(timings: list[WorkloadTiming], path: Path) -> None:
    from matplotlib import pyplot

    # A workload with a target below 1 compares foldwise with itself.
    timings = [timing for timing in timings if timing.workload.target_speedup >= 1]
    positions = np.arange(len(timings))
    baseline_speedups = [timing.baseline_speedup for timing in timings]
    sklearn_speedups = [timing.sklearn_speedup for timing in timings]

    figure, ax = pyplot.subplots(figsize=(8.5, 9), layout="constrained")
    ax.scatter(baseline_speedups, positions, color="#D55E00", label="tuned NumPy", zorder=3)
    ax.scatter(sklearn_speedups, positions, color="#0072B2", label="scikit-learn", zorder=3)
    ax.axvline(1, color="0.3", linewidth=0.8)
    ax.set(xscale="log", xlabel="foldwise is this many times as fast, on one thread")
    ax.xaxis.set_major_formatter("{x:,g}x")
    ax.set_yticks(positions, [timing.workload.title for timing in timings])
    ax.invert_yaxis()
    ax.grid(color="0.92")
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(title="Against", loc="lower right")
    figure.savefig(path, dpi=110)


def update_page(path: Path, report: str) -> None:
    """Replace the text between the two delimiters of the page at `path` with `report`."""
    before, _, after = path.read_text().split(_PAGE_DELIMITER)
    path.write_text(f"{before}{_PAGE_DELIMITER}\n\n{report}\n\n{_PAGE_DELIMITER}{after}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "pattern", nargs="?", default="", help=f"a regular expression that selects workloads: {', '.join(WORKLOADS)}"
    )
    parser.add_argument("--write", action="store_true", help="update the tables and the chart of docs/performance.md")
    arguments = parser.parse_args()
    if arguments.write and arguments.pattern:
        parser.error(f"`--write` needs every workload, got `pattern` {arguments.pattern!r}; omit one of them.")
    workloads = [workload for name, workload in WORKLOADS.items() if re.search(arguments.pattern, name)]

    os.environ["NUMBA_NUM_THREADS"] = "1"
    with threadpool_limits(1):
        limits = measure_machine_limits()
        timings = [measure_workload(workload, limits) for workload in workloads]
        sections = [format_speed_table(timings), format_machine_limits(limits)]
        if not arguments.pattern:
            sections.append(format_ratio_table(measure_ratios()))
    report = "\n\n".join(sections)
    print(report)
    if arguments.write:
        update_page(_PAGE_PATH, report)
        save_speedup_chart(timings, _PAGE_PATH.with_name("speed.png"))


if __name__ == "__main__":
    main()
