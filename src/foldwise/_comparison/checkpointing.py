"""A benchmark's checkpoint: the settings that identify it, the keys of its chunks, and the check of stored results."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from .._data.dataset import Dataset
from .._inference.methods import DEFAULT_METHOD, get_formula_version
from .._inference.rows import ResultRow
from .._leakage.options import LeakageOptions
from .._learners.base import Learner
from .._metrics.base import Metric
from .._metrics.catalogue import MetricRequest
from .._runtime.atomic import PathLike
from .._runtime.checkpoint import Checkpoint, NamedArrays, is_setting_absent
from .._runtime.digests import compute_digest
from .._runtime.jobs import Chunk
from .benchmark_datasets import SplitDataset
from .benchmark_jobs import BenchmarkJob, decode_job_result

_Pair = tuple[str, str]  # the names of a data set and of a model


def is_legacy_checkpoint_run(directory: PathLike | None, time: Any, duplicates: str | None) -> bool:
    """Return whether the call resumes a checkpoint from a release that had no `guess`, `duplicates` or `time`.

    Such a run must continue without guesses, so that its tables do not mix estimates with and without them. A call that
    sets `time` or groups duplicates is a different job, which the checkpoint then rejects.
    """
    return is_setting_absent(directory, "guess") and time is None and duplicates != "group"


def make_benchmark_settings(
    datasets: Mapping[str, Dataset],
    learners: Mapping[str, Learner],
    cv: Any,
    level: float,
    request: MetricRequest,
    leakage_options: LeakageOptions,
    is_legacy_run: bool,
) -> dict[str, Any]:
    """Return the settings that determine a benchmark, besides the seed. The keys are part of the stored format."""
    settings = {
        "job": "benchmark",
        "datasets": {name: _compute_dataset_digest(data) for name, data in datasets.items()},
        "models": {name: compute_digest(learner.serialize_settings()) for name, learner in learners.items()},
        "cv": compute_digest(cv),
        "level": level,
    }
    if request.specs:
        settings["metric"] = compute_digest(request.specs, request.positive)
    weights = [data.weights for data in datasets.values()]
    if any(column is not None for column in weights):
        settings["sample_weight"] = compute_digest(weights)
    if not is_legacy_run:
        settings["guess"] = leakage_options.guess
        settings["duplicates"] = leakage_options.group_duplicates
        settings["time"] = compute_digest([data.time for data in datasets.values()])
    return settings


def _compute_dataset_digest(data: Dataset) -> str:
    return compute_digest(data.features_or_native, data.target, data.groups, data.labeled_rows)


def make_chunk_key(job: BenchmarkJob, dataset: SplitDataset, metric: Metric) -> str:
    """Return the key under which the job's result is stored: the JSON list [dataset, model, part].

    If the job's interval formula has a version above 1, that is appended. A result by an earlier formula is then
    recomputed, and both are kept.
    """
    fields: list[str | int] = [job.dataset, job.model, job.part]
    if job.part == "error":
        has_groups = dataset.data.groups is not None
        formula_version = get_formula_version(DEFAULT_METHOD, dataset.splits.design.scheme, metric, has_groups)
        if formula_version > 1:
            fields.append(formula_version)
    return json.dumps(fields)


def verify_stored_evaluations(
    checkpoint: Checkpoint, chunks: Sequence[Chunk], run_chunks: Callable[[list[Chunk]], Iterable[NamedArrays]]
) -> None:
    """Recompute one stored evaluation per data set and one per model, for `Checkpoint.verify`.

    `chunks` has every `BenchmarkJob`, and `run_chunks` computes some of them without the checkpoint.
    """
    stored_chunks = checkpoint.read_chunks()
    chunk_by_pair = {(chunk.task.dataset, chunk.task.model): chunk for chunk in chunks if chunk.task.part == "error"}
    stored_rows: dict[_Pair, ResultRow] = {}
    for key, arrays in stored_chunks.items():
        dataset, model, part, *_ = json.loads(key)
        pair = dataset, model
        if part == "error" and pair in chunk_by_pair:
            # A pair has one chunk per interval formula. Prefer that of the current formula.
            stored_rows[pair] = decode_job_result(stored_chunks.get(chunk_by_pair[pair].key, arrays))
    pairs = _select_pairs_to_verify(stored_rows)

    def select_comparable_values(rows: Iterable[ResultRow]) -> NamedArrays:
        """Convert one row per pair to an array, with NaN for a failure. Omit the bounds if their formula changed."""
        values_by_pair = {}
        for (dataset, model), row in zip(pairs, rows, strict=True):
            names = ["error", "estimate"]
            if chunk_by_pair[dataset, model].key in stored_chunks:
                names += ["low", "high"]
            values_by_pair[f"{model!r} on {dataset!r}"] = np.array([row.get(name) for name in names], float)
        return values_by_pair

    def recompute_evaluations() -> NamedArrays:
        results = run_chunks([chunk_by_pair[pair] for pair in pairs])
        return select_comparable_values(map(decode_job_result, results))

    checkpoint.verify(select_comparable_values(stored_rows[pair] for pair in pairs), recompute_evaluations)


def _select_pairs_to_verify(rows: Mapping[_Pair, ResultRow]) -> list[_Pair]:
    """Select pairs until every data set and every model is in one.

    Pairs go in order of their error, so a data set is checked by its best model, which depends on the features as a
    constant baseline does not. A failure or an error of 0 comes last, because many different jobs give the same.
    """
    selected: list[_Pair] = []
    for dataset, model in sorted(rows, key=lambda pair: (rows[pair].get("error") or np.inf, pair)):
        is_new_dataset = all(dataset != other for other, _ in selected)
        is_new_model = all(model != other for _, other in selected)
        if is_new_dataset or is_new_model:
            selected.append((dataset, model))
    return selected
