"""Open a study's checkpoint: the settings that identify the study, and the check of stored trials against them."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, NamedTuple, Self

import numpy as np

from .._runtime.atomic import PathLike
from .._runtime.checkpoint import Checkpoint, NamedArrays, is_setting_absent
from .._runtime.digests import compute_digest, compute_function_digest
from .._runtime.jobs import Chunk, run_job
from .checkpoint_format import JOB_NAME, ChunkResult, StoredChunk, iter_stored_chunks
from .chunks import ChunkTask, run_chunk
from .population import Population
from .scenarios import IntervalMethod, Scenario
from .trial_values import TrialValues

# Increment this if a seed comes to give other samples or splits. Intervals have their own `get_formula_version`.
_SAMPLING_VERSION = 1
_VERIFIED_TRIAL_COUNT = 4  # per scenario


class AbsentSettings(NamedTuple):
    """The settings that a checkpoint predates. It resumes with the behaviour of the release that created it."""

    is_guess_absent: bool  # that release read tables without guesses
    is_replace_absent: bool  # that release always sampled with replacement

    @classmethod
    def from_checkpoint(cls, directory: PathLike | None) -> Self:
        return cls(is_setting_absent(directory, "guess"), is_setting_absent(directory, "replace"))

    def restore_defaults(self, population: Population) -> Population:
        """Return `population` as that release would read and sample it."""
        if self.is_guess_absent:
            population = population._reload_without_guesses()
        if self.is_replace_absent:
            population = population._with_replacement_as_default()
        return population


def make_study_settings(
    scenarios: Sequence[Scenario],
    sample_sizes: list[int],
    methods: Mapping[str, IntervalMethod],
    level: float,
    absent_settings: AbsentSettings,
) -> dict[str, Any]:
    """Return the settings that determine a study's trials, besides the seed. The keys are part of the stored format.

    `scenarios` has each population at each of the `sample_sizes`, with the sizes varying fastest.
    """
    experiments = [scenario.experiment for scenario in scenarios[:: len(sample_sizes)]]  # one per population
    populations = []
    for experiment in experiments:
        data = experiment.population._data
        weights = experiment.population._cumulative_weights
        digest = compute_digest(data.features_or_native, experiment.population_task.target_column, data.groups, weights)
        populations.append([experiment.name, digest])

    settings = {
        "job": JOB_NAME,
        "formulas": _SAMPLING_VERSION,
        "populations": populations,
        "n": sample_sizes,
        "model": compute_digest(experiments[0].learner.serialize_settings()),
        "cv": compute_digest([scenario.main_run.cv for scenario in scenarios[: len(sample_sizes)]]),
        "methods": list(methods),
        "level": level,
    }
    renamed_or_custom_methods = [method for label, method in methods.items() if method != label]
    if renamed_or_custom_methods:
        settings["own methods"] = list(map(compute_function_digest, renamed_or_custom_methods))
    metric_request = experiments[0].metric_request
    if metric_request.specs:
        settings["metric"] = compute_digest(metric_request.specs, metric_request.positive)
    if not absent_settings.is_guess_absent:
        settings["guess"] = [experiment.population._data.origin.reading.guess for experiment in experiments]
    # An explicit `replace=False` adds the setting even if the checkpoint predates it, which reports the mismatch.
    uses_replacement = [scenario.experiment.uses_replacement for scenario in scenarios]
    if not absent_settings.is_replace_absent or not all(uses_replacement):
        settings["replace"] = uses_replacement
    return settings


def verify_stored_trials(
    checkpoint: Checkpoint,
    scenarios: Sequence[Scenario],
    method_labels: Sequence[str],
    *,
    n_jobs: int,
    progress: bool | None,
    executor: Executor | None,
) -> None:
    """Recompute the first stored trials of each scenario for `Checkpoint.verify`."""
    first_chunks: dict[int, StoredChunk] = {}
    for stored in sorted(iter_stored_chunks(checkpoint.read_chunks()), key=lambda stored: stored.trials.start):
        first_chunks.setdefault(stored.scenario_index, stored)

    def select_comparable_values(stored: StoredChunk, result: ChunkResult) -> NamedArrays:
        """Key the first trials of `result` by result row. Omit the bounds of a method whose formula changed."""
        scenario = scenarios[stored.scenario_index]
        is_same_formula = stored.formula_versions == scenario.formula_versions
        values_by_row = {}
        for method_index in stored.method_indices:
            values = TrialValues(*result.values[method_index, :, :_VERIFIED_TRIAL_COUNT])
            fields = [values.estimate, values.true_value]
            if is_same_formula[method_index]:
                fields += [values.low, values.high]
            description = f"{method_labels[method_index]!r} on {scenario.experiment.name!r} at n = {scenario.n:,}"
            values_by_row[description] = np.array(fields)
        return values_by_row

    expected: NamedArrays = {}
    chunks = []
    for scenario_index, stored in first_chunks.items():
        expected |= select_comparable_values(stored, stored.result)
        task = ChunkTask(scenario_index, stored.trials[:_VERIFIED_TRIAL_COUNT], method_mask=stored.formula_versions > 0)
        chunks.append(Chunk(str(scenario_index), task))

    def recompute_trials() -> NamedArrays:
        outputs = run_job(
            run_chunk,
            scenarios,
            chunks,
            title="Verifying the checkpoint",
            n_jobs=n_jobs,
            progress=progress,
            executor=executor,
            holds_gil=True,
        )
        actual: NamedArrays = {}
        for stored, arrays in zip(first_chunks.values(), outputs, strict=True):
            actual |= select_comparable_values(stored, ChunkResult.from_arrays(arrays))
        return actual

    checkpoint.verify(expected, recompute_trials)
