"""Measure how often the interval for `compare`'s best model covers that model's true error, in percent.

    python -m benchmarks.best_coverage [--trials 500] [--seed 0]

Each model is naive Bayes on its own feature table. The best model's true error is measured on 20,000 new rows.
"""

import argparse
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import foldwise as fw
from foldwise._comparison.best import select_best_model
from foldwise._evaluation.evaluate import evaluate_on_splits
from foldwise._inference.differences import ModelLosses
from foldwise._models import make_preset_learner

from .false_alarms import LEVEL, FeatureTable, draw_categorical_column, draw_normal_columns, make_tasks
from .formatting import format_markdown_row

_MODEL_COUNTS = (2, 10, 50)
_SAMPLE_SIZES = (60, 300)
_TEST_ROW_COUNT = 20_000


class CommonData(NamedTuple):
    """What all the models' tables have in common on one set of rows."""

    y: np.ndarray
    columns: np.ndarray  # informative columns, which a scenario may include in every table


# Draws one model's table. The second argument is the model's position: 0 for the first model, up to 1 for the last.
ModelTableSampler = Callable[[CommonData, float, np.random.Generator], FeatureTable]


class BestModelCoverage(NamedTuple):
    adjusted_coverage: float  # of the interval that allows for the selection of the model
    unadjusted_coverage: float  # of the interval from the selected model's evaluation alone
    width_ratio: float  # the first interval's width, divided by the second's


SCENARIOS: dict[str, ModelTableSampler] = {
    "All noise": lambda common, _, rng: draw_normal_columns(common.y, rng, shift=0.0),
    "All noise, 12 levels": lambda common, _, rng: draw_categorical_column(common.y, rng, signal_fraction=0.0),
    "Equally useful": lambda common, _, rng: draw_normal_columns(common.y, rng, shift=1.0),
    "One is better": lambda common, position, rng: draw_normal_columns(common.y, rng, shift=0.7 if position else 1.0),
    "From useless to useful": lambda common, position, rng: draw_normal_columns(common.y, rng, shift=1.5 * position),
    "Nearly identical": lambda common, _, rng: np.column_stack([common.columns, rng.standard_normal(len(common.y))]),
}


def _draw_common_data(y: np.ndarray, rng: np.random.Generator) -> CommonData:
    return CommonData(y, draw_normal_columns(y, rng, shift=1.0))


def _run_trial(
    draw_table: ModelTableSampler, model_count: int, sample_size: int, rng: np.random.Generator
) -> BestModelCoverage:
    """Select the best model on one sample, and return whether each interval covers its true error."""
    y = rng.integers(2, size=sample_size)
    y_test = rng.integers(2, size=_TEST_ROW_COUNT)
    common = _draw_common_data(y, rng)
    positions = np.linspace(0, 1, model_count)
    tables = [draw_table(common, position, rng) for position in positions]
    tasks = make_tasks(tables, y, seed=int(rng.integers(2**32)))
    splits = tasks[0].make_splits(None)

    evaluations = []
    losses_by_model = {}
    for model_index, task in enumerate(tasks):
        evaluation, result = evaluate_on_splits(make_preset_learner("bayes"), task, splits)
        evaluations.append(evaluation)
        losses_by_model[str(model_index)] = ModelLosses(result.loss_statistics, result.by_row)
    best = select_best_model(losses_by_model, None, LEVEL)
    best_index = int(best["model"])
    unadjusted = evaluations[best_index].interval(LEVEL)

    X_test = draw_table(_draw_common_data(y_test, rng), positions[best_index], rng)
    true_error = np.mean(fw.NaiveBayes().fit(tables[best_index], y).predict(X_test) != y_test)
    return BestModelCoverage(
        adjusted_coverage=best["low"] <= true_error <= best["high"],
        unadjusted_coverage=unadjusted.low <= true_error <= unadjusted.high,
        width_ratio=(best["high"] - best["low"]) / (unadjusted.high - unadjusted.low),
    )


def measure_best_model_coverage(
    draw_table: ModelTableSampler, model_count: int, sample_size: int, trial_count: int, rng: np.random.Generator
) -> BestModelCoverage:
    outcomes = [_run_trial(draw_table, model_count, sample_size, rng) for _ in range(trial_count)]
    return BestModelCoverage(*np.mean(outcomes, axis=0))


def _format_coverage(result: BestModelCoverage) -> str:
    return (
        f"**{100 * result.adjusted_coverage:.1f}** / {100 * result.unadjusted_coverage:.0f} ({result.width_ratio:.2f})"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trials", type=int, default=500, help="the number of trials per table entry")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rng = np.random.default_rng(arguments.seed)
    print("Coverage of the best model's interval / of the winner's own (the ratio of their widths)")
    print()
    print(format_markdown_row(["Models", "n", *(f"{model_count} models" for model_count in _MODEL_COUNTS)]))
    print("|---|--:|" + "---|" * len(_MODEL_COUNTS))
    for name, draw_table in SCENARIOS.items():
        for sample_size in _SAMPLE_SIZES:
            results = [
                measure_best_model_coverage(draw_table, model_count, sample_size, arguments.trials, rng)
                for model_count in _MODEL_COUNTS
            ]
            print(format_markdown_row([name, sample_size, *map(_format_coverage, results)]), flush=True)


if __name__ == "__main__":
    main()
