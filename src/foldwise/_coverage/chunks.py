"""Compute a chunk of trials: resample each sample, then compute its true value and each method's interval."""

from collections.abc import Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from .._inference.estimates import compute_estimate
from .._inference.methods import compute_bounds, is_method_supported, resolve_method, to_reported_bounds
from .._inference.tested import IntervalFunction, LazyEvaluation, call_interval_function
from .._metrics.base import Metric
from .._metrics.loss_statistics import LossStatistics
from .._runtime.checkpoint import NamedArrays
from .checkpoint_format import ChunkResult
from .experiment import InvalidSampleError, TrueLoss
from .scenarios import Scenario, SplitterRun
from .trial_values import FIELD_COUNT, TrialValues


class ChunkTask(NamedTuple):
    scenario_index: int
    trials: range
    method_mask: np.ndarray  # bool (method_count,): the methods to compute


def run_chunk(scenarios: Sequence[Scenario], task: ChunkTask) -> NamedArrays:
    """Return the arrays of a `ChunkResult`. Values are NaN for failed trials and for methods outside the mask."""
    scenario = scenarios[task.scenario_index]
    runs = _select_runs(scenario, task.method_mask)
    values = np.full((scenario.method_count, FIELD_COUNT, len(task.trials)), np.nan)
    if scenario.is_compiled:
        failure_reasons = _run_trials(scenario, runs, task.trials, values)
    else:
        failure_reasons = []
        for offset in range(len(task.trials)):
            single_trial = slice(offset, offset + 1)
            failure_reasons += _run_trials(scenario, runs, task.trials[single_trial], values[:, :, single_trial])
    return ChunkResult(values, failure_reasons[:1]).to_arrays()


def _select_runs(scenario: Scenario, method_mask: np.ndarray) -> list[SplitterRun]:
    """Return the runs that have a method in `method_mask`, each restricted to those methods."""
    runs = []
    for run in scenario.runs:
        methods = {index: method for index, method in run.methods.items() if method_mask[index]}
        if methods:
            runs.append(run._replace(methods=methods))
    return runs


def _run_trials(scenario: Scenario, runs: list[SplitterRun], trials: range, out: np.ndarray) -> list[str]:
    """Write the values of `trials` to `out` (method_count, FIELD_COUNT, len(trials)). Return the failure reasons.

    `trials` has length 1 unless `scenario.is_compiled`. The runs that target the model of the whole sample share its
    true loss. A hold-out or forward-chaining run targets its own splits' models, so it computes its own.
    """
    experiment = scenario.experiment
    failure_reasons = []
    full_model_loss: TrueLoss | None = None
    for run in runs:
        known_loss = full_model_loss if run.design.targets_full_model else None
        needs_true_loss = known_loss is None
        try:
            if scenario.is_compiled:
                statistics, true_loss = experiment.run_compiled_trials(run.cv, scenario.n, trials, needs_true_loss)
            else:
                statistics, true_loss = experiment.run_trial(run.cv, scenario.n, trials.start, needs_true_loss)
        except InvalidSampleError as error:
            failure_reasons.append(error.reason)
            continue
        if known_loss is not None:
            true_loss = known_loss
        elif run.design.targets_full_model:
            full_model_loss = true_loss

        for method_index, method in run.methods.items():
            method_values = TrialValues(*out[method_index])
            _write_true_values(true_loss, statistics.metric, method_values)
            if callable(method):
                _write_custom_intervals(scenario, run, method, statistics, trials, method_values)
            else:
                _write_builtin_intervals(method, statistics, scenario.level, method_values)
    return failure_reasons


def _write_true_values(true_loss: TrueLoss, metric: Metric, out: TrialValues) -> None:
    """Convert `true_loss` to the reported scale, and its variance by the delta method."""
    out.true_value[:] = metric.to_reported_scale(true_loss.value)
    out.true_value_variance[:] = true_loss.variance * metric.slope(true_loss.value, true_loss.value) ** 2


def _write_builtin_intervals(method: str, statistics: LossStatistics, level: float, out: TrialValues) -> None:
    metric = statistics.metric
    method = resolve_method(method, statistics.scheme, metric)
    # The scheme that is inferred for an external splitter can vary between samples.
    if is_method_supported(method, statistics.scheme, metric):
        bounds = to_reported_bounds(compute_bounds(statistics, method, level), metric)
        out.estimate[:] = bounds.estimate
        out.low[:] = bounds.low
        out.high[:] = bounds.high


@np.errstate(divide="ignore", invalid="ignore")
def _write_custom_intervals(
    scenario: Scenario,
    run: SplitterRun,
    function: IntervalFunction,
    statistics: LossStatistics,
    trials: range,
    out: TrialValues,
) -> None:
    """Call a user's interval function for each trial. `statistics` has an axis of trials if `scenario.is_compiled`."""
    experiment = scenario.experiment
    # A `LazyEvaluation` answers most queries from the loss statistics, without evaluating the sample again. That is
    # valid only for the primary metric on ungrouped rows.
    is_primary_metric = experiment.metric.name == experiment.population_task.primary_metric.name
    is_lazy = is_primary_metric and not experiment.has_groups
    for offset, trial in enumerate(trials):
        trial_statistics = statistics.select_trial(offset) if scenario.is_compiled else statistics
        evaluate_sample = cache(partial(experiment.evaluate_sample, run.cv, scenario.n, trial))
        try:
            evaluation = LazyEvaluation(trial_statistics, scenario.n, evaluate_sample) if is_lazy else evaluate_sample()
            out.low[offset], out.high[offset] = call_interval_function(function, evaluation, scenario.level)
        except Exception as error:
            error.add_note(experiment.describe_trial(scenario.n, trial))
            raise
        out.estimate[offset] = trial_statistics.metric.to_reported_scale(compute_estimate(trial_statistics))
