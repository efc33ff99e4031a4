"""Measure the false alarm rate and the power of `compare`, in percent.

    python -m benchmarks.false_alarms [--trials 4000] [--seed 0]

Each of two naive Bayes models gets its own feature table. In an "Equal" scenario the tables have one distribution, so
neither learner is better and every significant difference is a false alarm. In a "Different" scenario the first table
has the stronger signal.
"""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from foldwise._data.dataset import Roles
from foldwise._data.inputs import open_data
from foldwise._inference.bounds import t_test
from foldwise._inference.differences import ModelLosses, compute_difference_statistics, pair_on_splits
from foldwise._inference.paired import ComparisonFamily
from foldwise._inference.resampled import corrected_t
from foldwise._learners.task import LearningTask
from foldwise._metrics.pointwise import ERROR_RATE
from foldwise._models import make_preset_learner

from .formatting import format_markdown_row

FeatureTable = np.ndarray | dict[str, np.ndarray]
# Each of these takes the labels, which are 0 and 1, and a generator.
TableSampler = Callable[[np.ndarray, np.random.Generator], FeatureTable]
TablePairSampler = Callable[[np.ndarray, np.random.Generator], list[FeatureTable]]

LEVEL = 0.95
_SAMPLE_SIZES = (50, 200, 1000)


class RejectionRates(NamedTuple):
    """For each test, the fraction of trials in which it finds a significant difference."""

    default: float  # the test that `compare` uses
    published: float  # Nadeau and Bengio's corrected t-test, as published
    uncorrected: float  # a t-test that treats the splits as independent


class TableComparison(NamedTuple):
    pair: dict[str, Any]  # the item of `compare(...).pairs`
    losses: list[ModelLosses]  # of the two models


def draw_normal_columns(y: np.ndarray, rng: np.random.Generator, shift: float) -> np.ndarray:
    """Draw three normal columns, whose class means differ by `shift` standard deviations."""
    return rng.standard_normal((len(y), 3)) + shift * y[:, None]


def draw_categorical_column(y: np.ndarray, rng: np.random.Generator, signal_fraction: float) -> dict[str, np.ndarray]:
    """Draw one column of 12 categories. In `signal_fraction` of the rows, the parity of its code equals the label."""
    codes = rng.integers(12, size=len(y))
    has_signal = rng.random(len(y)) < signal_fraction
    codes = np.where(has_signal, codes // 2 * 2 + y, codes)
    return {"category": np.array(list("abcdefghijkl"))[codes]}


def _draw_heavy_tailed_columns(y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.standard_t(2, (len(y), 4)) + y[:, None]


def _draw_skewed_columns(y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.exponential(1 + y[:, None], (len(y), 5))


def _draw_boolean_columns(y: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
    return {f"answer {j}": rng.random(len(y)) < 0.35 + 0.25 * y for j in range(8)}


def _draw_nearly_identical_pair(y: np.ndarray, rng: np.random.Generator) -> list[FeatureTable]:
    common_columns = draw_normal_columns(y, rng, shift=1.0)
    return [common_columns + 0.1 * rng.standard_normal(common_columns.shape) for _ in range(2)]


def _make_equal_scenario(draw_table: TableSampler) -> TablePairSampler:
    """Return a sampler of two tables that are independent given the labels."""
    return lambda y, rng: [draw_table(y, rng), draw_table(y, rng)]


def _make_different_scenario(first_shift: float, second_shift: float) -> TablePairSampler:
    return lambda y, rng: [draw_normal_columns(y, rng, first_shift), draw_normal_columns(y, rng, second_shift)]


SCENARIOS: dict[str, TablePairSampler] = {
    "Equal: useful, numeric": _make_equal_scenario(partial(draw_normal_columns, shift=1.0)),
    "Equal: nearly useless, numeric": _make_equal_scenario(partial(draw_normal_columns, shift=0.2)),
    "Equal: pure noise, numeric": _make_equal_scenario(partial(draw_normal_columns, shift=0.0)),
    "Equal: useful, 12 levels": _make_equal_scenario(partial(draw_categorical_column, signal_fraction=0.6)),
    "Equal: nearly useless, 12 levels": _make_equal_scenario(partial(draw_categorical_column, signal_fraction=0.15)),
    "Equal: pure noise, 12 levels": _make_equal_scenario(partial(draw_categorical_column, signal_fraction=0.0)),
    "Equal: nearly identical": _draw_nearly_identical_pair,
    "Equal: t tails of 2 degrees": _make_equal_scenario(_draw_heavy_tailed_columns),
    "Equal: skewed": _make_equal_scenario(_draw_skewed_columns),
    "Equal: yes or no": _make_equal_scenario(_draw_boolean_columns),
    "Different: shifts 1 and 0.75": _make_different_scenario(1.0, 0.75),
    "Different: shifts 1 and 0.5": _make_different_scenario(1.0, 0.5),
    "Different: shifts 1 and 0": _make_different_scenario(1.0, 0.0),
}


def make_tasks(tables: list[FeatureTable], y: np.ndarray, seed: int) -> list[LearningTask]:
    """Return an error-rate task for each table, all with the labels `y`."""
    return [LearningTask.from_data(open_data(X, Roles(y)).load(), ERROR_RATE, seed) for X in tables]


def compare_tables(tables: list[FeatureTable], y: np.ndarray, seed: int) -> TableComparison:
    """Compare naive Bayes on each of two tables, under the default splitter.

    The result is that of `compare` on two pipelines that select columns, without the cost of refitting them.
    """
    tasks = make_tasks(tables, y, seed)
    splits = tasks[0].make_splits(None)
    results = [make_preset_learner("bayes").resample(task, splits) for task in tasks]
    first, second = (ModelLosses(result.loss_statistics, result.by_row) for result in results)
    pair = pair_on_splits(("first", "second"), first, second, ComparisonFamily(ERROR_RATE, LEVEL), "corrected-t", None)
    return TableComparison(pair, [first, second])


def _run_trial(draw_tables: TablePairSampler, sample_size: int, rng: np.random.Generator) -> RejectionRates:
    """Return whether each test finds a significant difference on one sample."""
    y = rng.integers(2, size=sample_size)
    tables = draw_tables(y, rng)
    comparison = compare_tables(tables, y, seed=int(rng.integers(2**32)))
    first, second = comparison.losses
    statistics = compute_difference_statistics(first.loss_statistics, second.loss_statistics)
    published_bounds = corrected_t(statistics, LEVEL)
    split_differences = statistics.outer.loss / statistics.outer.size
    uncorrected_p_value = t_test(split_differences.size, split_differences.sum(), np.square(split_differences).sum())
    return RejectionRates(
        default=comparison.pair["p_value"] < 1 - LEVEL,
        published=not published_bounds.low <= 0 <= published_bounds.high,
        uncorrected=uncorrected_p_value < 1 - LEVEL,
    )


def measure_rejection_rates(
    draw_tables: TablePairSampler, sample_size: int, trial_count: int, rng: np.random.Generator
) -> RejectionRates:
    outcomes = [_run_trial(draw_tables, sample_size, rng) for _ in range(trial_count)]
    return RejectionRates(*np.mean(outcomes, axis=0))


def _format_rates(rates: RejectionRates) -> str:
    return f"**{100 * rates.default:.1f}** / {100 * rates.published:.1f} / {100 * rates.uncorrected:.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trials", type=int, default=4000, help="the number of trials per scenario and sample size")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rng = np.random.default_rng(arguments.seed)
    print("Percent of trials with a difference found, by: the default / the published corrected t / the uncorrected t")
    print()
    print(format_markdown_row(["Models", *(f"n = {n:,}" for n in _SAMPLE_SIZES)]))
    print("|---|" + "---|" * len(_SAMPLE_SIZES))
    for name, draw_tables in SCENARIOS.items():
        rates = [measure_rejection_rates(draw_tables, n, arguments.trials, rng) for n in _SAMPLE_SIZES]
        print(format_markdown_row([name, *map(_format_rates, rates)]), flush=True)


if __name__ == "__main__":
    main()
