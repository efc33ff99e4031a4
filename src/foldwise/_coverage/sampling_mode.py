"""Decide whether a study samples with replacement, and which sample sizes a population supports.

With replacement, a model's true error is its error on the whole table, which includes its training rows. That is exact
for the table. For the table's source, which is what users ask about, it is optimistic if the model overfits.
"""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._errors import InputError
from .._resampling.batch import get_complement_rows
from .experiment import Experiment

_DEFAULT_SMALL_SIZE = 50
_DEFAULT_LARGE_SIZE = 200
_MIN_SAMPLE_SIZE = 2
_PILOT_COUNT = 8


class _OptimismLimits(NamedTuple):
    """Limits on the optimism: the amount by which a model's training rows lower its error on the whole table."""

    absolute: float  # applies only to an error rate
    relative: float  # as a fraction of the error on the other rows


_DEFAULT_LIMITS = _OptimismLimits(absolute=0.0075, relative=0.1)
# Repeated rows lower the estimate of naive Bayes along with its true error, so its coverage is unaffected unless the
# table is tiny.
_RARELY_OVERFITTING_LIMITS = _OptimismLimits(absolute=0.1, relative=1.0)


def should_use_replacement(experiment: Experiment, n: int) -> bool:
    """Return whether to draw samples of size `n` with replacement. Raise `InputError` if neither mode is possible."""
    if _is_replacement_acceptable(experiment, n):
        return True
    population = experiment.population
    max_size = population._max_size_without_replacement
    if n <= max_size:
        return False

    if population.replace is False:
        cause = "`replace=False` was given"
    else:
        cause = f"{experiment.learner.name} has a lower error on its training rows"
    remedy = f"Use `n` of at most {max_size:,}" if max_size >= _MIN_SAMPLE_SIZE else "Use a larger table"
    raise InputError(
        f"{experiment.name} is too small for `n={n}`: {cause}, so the true error must be measured on unsampled rows. "
        f"{remedy}, or set `replace=True` to study the table itself rather than its source."
    )


def choose_default_sizes(experiments: list[Experiment]) -> list[int]:
    """Return the default sample sizes, reduced until every population supports them."""
    large_size = _DEFAULT_LARGE_SIZE
    for experiment in experiments:
        if not _is_replacement_acceptable(experiment, _DEFAULT_LARGE_SIZE):
            large_size = min(large_size, experiment.population._max_size_without_replacement)
    small_size = min(_DEFAULT_SMALL_SIZE, large_size // 2)
    return sorted({max(small_size, _MIN_SAMPLE_SIZE), max(large_size, _MIN_SAMPLE_SIZE)})


def _is_replacement_acceptable(experiment: Experiment, n: int) -> bool:
    """Return `population.replace` if it is set, and otherwise whether pilot samples keep the optimism within limits."""
    population = experiment.population
    is_error_rate = experiment.population_task.primary_metric.binary
    if population.replace is not None:
        return population.replace

    limits = _RARELY_OVERFITTING_LIMITS if experiment.learner.rarely_overfits else _DEFAULT_LIMITS
    sampled_fraction = -np.expm1(-n / population._unit_count)  # the expected fraction of units in a sample
    if sampled_fraction <= (limits.absolute if is_error_rate else limits.relative):
        return True

    # The pilots have a fixed seed, so that the decision does not depend on the study's.
    pilot_errors = _compute_pilot_errors(replace(experiment, seed=0), min(n, population._unit_count))
    if not pilot_errors:
        return True
    train_error, test_error = np.mean(pilot_errors, axis=0)
    optimism = sampled_fraction * (test_error - train_error)
    max_optimism = limits.relative * test_error
    if is_error_rate:
        max_optimism = min(max_optimism, limits.absolute)
    return bool(optimism <= max_optimism)


def _compute_pilot_errors(experiment: Experiment, n: int) -> list[tuple[float, float]]:
    """Fit a model to each pilot sample, and return its error on the sampled rows and its error on all other rows."""
    errors = []
    for trial in range(_PILOT_COUNT):
        task, sample = experiment.draw_task(n, trial)
        with suppress(Exception):  # a trial of the study that fails in the same way reports the cause
            losses = experiment.compute_row_losses(experiment.learner.fit(task))
            test_rows = get_complement_rows(sample.rows, len(losses))
            if len(test_rows):
                errors.append((losses[np.unique(sample.rows)].mean(), losses[test_rows].mean()))
    return errors
