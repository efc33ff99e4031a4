"""`TrialStore`: the values of all of a study's trials, read from its checkpoint or computed in chunks."""

import math
from collections.abc import Sequence
from concurrent.futures import Executor
from contextlib import closing
from typing import NamedTuple

import numpy as np

from .._runtime.checkpoint import Checkpoint
from .._runtime.jobs import Chunk, run_job
from .._runtime.parallel import resolve_thread_count, split_range
from .checkpoint_format import ChunkResult, iter_stored_chunks, make_chunk_key
from .chunks import ChunkTask, run_chunk
from .scenarios import Scenario
from .trial_values import FIELD_COUNT, RowKey, TrialValues, format_failure_warning

_CHUNK_NANOSECONDS = 25_000_000  # the target duration of a chunk
_MIN_PARALLEL_NANOSECONDS = 3_000_000  # a shorter scenario is not divided among threads


class _ChunkFailure(NamedTuple):
    scenario_index: int
    first_trial: int  # of the chunk
    reason: str


class TrialStore:
    """Trials 0 to `trial_count` - 1 of each scenario. It starts with those in `checkpoint` whose formula is current."""

    def __init__(self, scenarios: Sequence[Scenario], trial_count: int, checkpoint: Checkpoint | None) -> None:
        self._scenarios = scenarios
        self._trial_count = trial_count
        self._checkpoint = checkpoint
        self._formula_versions = [scenario.formula_versions for scenario in scenarios]
        method_count = scenarios[0].method_count
        self._values = np.empty((len(scenarios), method_count, FIELD_COUNT, trial_count))
        self._is_finished = np.zeros((len(scenarios), method_count, trial_count), np.bool_)
        self._failures: list[_ChunkFailure] = []
        if checkpoint is not None:
            self._load_stored_chunks(checkpoint)

    @property
    def warnings(self) -> list[str]:
        """One warning for each scenario that had an invalid sample, with the first reason."""
        first_reasons: dict[int, str] = {}
        for failure in sorted(self._failures):
            first_reasons.setdefault(failure.scenario_index, failure.reason)
        warnings = []
        for scenario_index, reason in first_reasons.items():
            scenario = self._scenarios[scenario_index]
            warnings.append(format_failure_warning(scenario.experiment.name, scenario.n, reason))
        return warnings

    def get_values_by_row(self, method_labels: Sequence[str]) -> dict[RowKey, TrialValues]:
        """Return views of each result row's values. Every missing chunk must have been run."""
        return {
            RowKey(scenario.experiment.name, scenario.n, label): TrialValues(*method_values)
            for scenario, scenario_values in zip(self._scenarios, self._values, strict=True)
            for label, method_values in zip(method_labels, scenario_values, strict=True)
        }

    def list_missing_chunks(self, n_jobs: int | None) -> list[Chunk]:
        """Return the chunks that compute the unfinished trials. Unless `n_jobs` is None, balance them over threads."""
        chunks = []
        for scenario_index, scenario in enumerate(self._scenarios):
            trial_nanoseconds = scenario.trial_nanoseconds
            chunk_size = _choose_chunk_size(self._trial_count, trial_nanoseconds, n_jobs)
            for trials in split_range(self._trial_count, chunk_size):
                is_finished = self._is_finished[scenario_index, :, trials.start : trials.stop]
                method_mask = np.logical_not(is_finished.all(axis=-1))
                if method_mask.any():
                    key = make_chunk_key(scenario_index, trials, self._formula_versions[scenario_index] * method_mask)
                    task = ChunkTask(scenario_index, trials, method_mask)
                    chunks.append(Chunk(key, task, cost=len(trials) * trial_nanoseconds))
        return chunks

    def run_chunks(self, chunks: list[Chunk], *, n_jobs: int, progress: bool | None, executor: Executor | None) -> None:
        """Compute `chunks`, and add their results to this store and to the checkpoint."""
        tasks: list[ChunkTask] = [chunk.task for chunk in chunks]
        if len(tasks) > 1 and executor is None:
            self._compile_kernels(tasks)
        outputs = run_job(
            run_chunk,
            self._scenarios,
            chunks,
            title="Trials",
            n_jobs=n_jobs,
            progress=progress,
            executor=executor,
            checkpoint=self._checkpoint,
            holds_gil=any(self._scenarios[task.scenario_index].holds_gil for task in tasks),
        )
        with closing(outputs):
            for task, arrays in zip(tasks, outputs, strict=True):
                self._add_result(task, ChunkResult.from_arrays(arrays))

    def _compile_kernels(self, tasks: list[ChunkTask]) -> None:
        """Run the first compiled task with no trials, to compile on this thread, where Ctrl-C can interrupt it."""
        for task in tasks:
            if self._scenarios[task.scenario_index].is_compiled:
                run_chunk(self._scenarios, task._replace(trials=range(0)))
                return

    def _load_stored_chunks(self, checkpoint: Checkpoint) -> None:
        for stored in iter_stored_chunks(checkpoint.read_chunks()):
            if stored.trials.start >= self._trial_count:
                continue
            # The failure may belong to a trial past `trial_count`, so such a chunk is recomputed.
            if stored.trials.stop > self._trial_count and stored.result.failure_reasons:
                continue
            has_current_formula = stored.formula_versions == self._formula_versions[stored.scenario_index]
            self._add_result(ChunkTask(stored.scenario_index, stored.trials, has_current_formula), stored.result)

    def _add_result(self, task: ChunkTask, result: ChunkResult) -> None:
        """Record the methods in `task.method_mask`. Trials past `trial_count` are dropped."""
        scenario_index, trials, method_mask = task
        start = trials.start
        stop = min(trials.stop, self._trial_count)
        self._values[scenario_index, method_mask, :, start:stop] = result.values[method_mask, :, : stop - start]
        self._is_finished[scenario_index, method_mask, start:stop] = True
        self._failures += [_ChunkFailure(scenario_index, start, reason) for reason in result.failure_reasons]


def _choose_chunk_size(trial_count: int, trial_nanoseconds: float, n_jobs: int | None) -> int:
    """Return the number of trials per chunk. With `n_jobs`, lower it so that each thread gets equally many chunks."""
    max_size = max(1, int(_CHUNK_NANOSECONDS / trial_nanoseconds))
    if n_jobs is None or trial_count * trial_nanoseconds <= _MIN_PARALLEL_NANOSECONDS:
        return max_size
    thread_count = resolve_thread_count(n_jobs)
    chunks_per_thread = math.ceil(trial_count / max_size / thread_count)
    return math.ceil(trial_count / (thread_count * chunks_per_thread))
