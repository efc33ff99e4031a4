"""`benchmark`: measure several models on several data sets, by up to five criteria."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from itertools import product
from typing import Any, Literal

from .._data.dataset import Dataset, Roles
from .._errors import check_bool, check_choice, check_fraction
from .._evaluation.call import get_shared_kinds
from .._inference.rows import ResultRow
from .._leakage.options import LeakageOptions
from .._metrics.base import Metric
from .._metrics.catalogue import MetricRequest
from .._models import DEFAULT_PRESETS
from .._runtime.atomic import PathLike
from .._runtime.checkpoint import Checkpoint
from .._runtime.jobs import Chunk, check_executor, run_job
from .._runtime.parallel import check_n_jobs
from .._runtime.seeds import Rng, resolve_seed
from .benchmark_assembly import ModelResults, assemble_benchmark
from .benchmark_datasets import check_dataset_names, load_datasets, split_datasets
from .benchmark_jobs import BenchmarkInputs, BenchmarkJob, BenchmarkPart, decode_job_result, run_benchmark_job
from .benchmark_result import Benchmark
from .checkpointing import is_legacy_checkpoint_run, make_benchmark_settings, make_chunk_key, verify_stored_evaluations
from .models import make_named_learners

# The part "error" measures the first of these criteria, and the part "cost" the other two.
_STANDARD_CRITERIA = ("generalisation", "speed", "comprehensibility")
_STANDARD_PARTS: tuple[BenchmarkPart, ...] = ("error", "cost")
# These are slow, so they are measured only on request. Each is a part of the same name.
_OPTIONAL_CRITERIA: tuple[BenchmarkPart, ...] = ("robustness", "scalability")


def benchmark(
    datasets: Any,
    models: Any = DEFAULT_PRESETS,
    *,
    cv: Any = None,
    metric: Any = None,
    positive: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    time: Any = None,
    duplicates: Literal["group", "ignore"] | None = None,
    guess: bool = True,
    criteria: str | Iterable[str] = (),
    level: float = 0.95,
    executor: Executor | None = None,
    checkpoint: PathLike | None = None,
    rng: Rng = None,
    n_jobs: int | None = -1,
    progress: bool | None = None,
) -> Benchmark:
    """Measure each model on each data set, and rank the models. A failure is recorded, and the run continues.

    Parameters
    ----------
    datasets
        A dict from name to data set, or a list of data sets. A data set is `(X, y)`, `(X, y, groups)`, or a file whose
        last column is the target.
    models
        As for `compare`.
    metric
        The metric to report and rank by instead of the error. It takes any one item of `evaluate`'s `metrics`.
    positive
        As for `evaluate`: one class for all data sets, or a dict from a data set's name to its positive class.
    sample_weight, groups, time
        The name of a column that every data set has, or a dict from a data set's name to a column name or values.
    cv, duplicates, guess, level, rng, progress
        As for `evaluate`. On each data set, all models get the same splits.
    criteria
        Additional criteria: "robustness", "scalability" or "all". Generalisation, speed and comprehensibility are
        always measured.
    executor
        Any `concurrent.futures.Executor`. By default, a long run moves to `n_jobs` processes.
    checkpoint
        A directory that stores finished work, so that repeating the call resumes it. The repeated call may add
        criteria.
    """
    request = MetricRequest.from_arguments(metric, positive, "metric")
    level = check_fraction("level", level)
    learners = make_named_learners(models, request, min_count=1)
    optional_criteria = _select_optional_criteria(criteria)
    response = next(iter(learners.values())).response
    request.check(response)
    check_n_jobs(n_jobs)
    check_executor(executor)
    is_legacy_run = is_legacy_checkpoint_run(checkpoint, time, duplicates)
    guess = check_bool("guess", guess) and not is_legacy_run
    leakage_options = LeakageOptions.from_arguments(guess, duplicates, None, learners.values())

    roles = Roles(groups=groups, weights=sample_weight, time=time)
    loaded_datasets = load_datasets(datasets, roles, get_shared_kinds(learners.values()), leakage_options.guess)
    if isinstance(cv, Iterator):
        cv = list(cv)  # every data set iterates over it
    check_dataset_names("positive", positive, loaded_datasets)

    opened_checkpoint = None
    if checkpoint is not None:
        settings = make_benchmark_settings(
            loaded_datasets, learners, cv, level, request, leakage_options, is_legacy_run
        )
        opened_checkpoint = Checkpoint(checkpoint, settings, rng)
    seed = resolve_seed(rng) if opened_checkpoint is None else opened_checkpoint.seed

    outcome = split_datasets(loaded_datasets, cv, request, response, leakage_options, seed)
    inputs = BenchmarkInputs(outcome.datasets, learners, level, seed)
    parts = [*_STANDARD_PARTS, *optional_criteria]
    chunks = _make_chunks(inputs, parts, outcome.ranking_metric)
    job_results = _run_chunks(inputs, chunks, opened_checkpoint, executor, n_jobs, progress)
    return assemble_benchmark(
        _group_by_dataset_and_model(job_results, loaded_datasets, learners, outcome.failures),
        split_descriptions={name: dataset.splits.description for name, dataset in outcome.datasets.items()},
        criteria=(*_STANDARD_CRITERIA, *optional_criteria),
        metric=outcome.ranking_metric,
        is_metric_named=bool(request.specs),
        level=level,
        seed=seed,
    )


def _select_optional_criteria(criteria: str | Iterable[str]) -> list[BenchmarkPart]:
    """Validate `criteria`, and return the optional ones that it names, in the order of `_OPTIONAL_CRITERIA`."""
    names = criteria if isinstance(criteria, Iterable) and not isinstance(criteria, str) else [criteria]
    requested = {check_choice("criterion", name, (*_STANDARD_CRITERIA, *_OPTIONAL_CRITERIA, "all")) for name in names}
    return [name for name in _OPTIONAL_CRITERIA if name in requested or "all" in requested]


def _make_chunks(inputs: BenchmarkInputs, parts: Sequence[BenchmarkPart], metric: Metric) -> list[Chunk]:
    """Return one chunk per data set, model and part, with a `BenchmarkJob` as its task."""
    chunks = []
    for dataset_name, model_name, part in product(inputs.datasets, inputs.learners, parts):
        job = BenchmarkJob(dataset_name, model_name, part)
        dataset = inputs.datasets[dataset_name]
        chunks.append(Chunk(make_chunk_key(job, dataset, metric), job, cost=job.estimate_fit_count(dataset.splits)))
    return chunks


def _run_chunks(
    inputs: BenchmarkInputs,
    chunks: Sequence[Chunk],
    checkpoint: Checkpoint | None,
    executor: Executor | None,
    n_jobs: int | None,
    progress: bool | None,
) -> dict[BenchmarkJob, ResultRow]:
    """Return the result of each chunk's job, which is read from `checkpoint` if it is stored there."""
    run = partial(
        run_job, run_benchmark_job, inputs, n_jobs=n_jobs, progress=progress, executor=executor, holds_gil=True
    )
    if checkpoint is not None and checkpoint.needs_verification:
        verify_stored_evaluations(checkpoint, chunks, partial(run, title="Verifying the checkpoint"))
    encoded_results = run(chunks, title="Benchmarking", checkpoint=checkpoint)
    return {chunk.task: decode_job_result(arrays) for chunk, arrays in zip(chunks, encoded_results, strict=True)}


def _group_by_dataset_and_model(
    job_results: Mapping[BenchmarkJob, ResultRow],
    datasets: Mapping[str, Dataset],
    model_names: Collection[str],
    split_failures: Mapping[str, str],
) -> list[ModelResults]:
    """Return one item per data set and model. A data set that could not be split is a failure of every model."""
    grouped = {}
    for dataset, model in product(datasets, model_names):
        results = ModelResults(dataset, model, row_count=len(datasets[dataset]), parts={})
        if dataset in split_failures:
            results.parts["error"] = {"failure": split_failures[dataset]}
        grouped[dataset, model] = results
    for job, result in job_results.items():
        grouped[job.dataset, job.model].parts[job.part] = result
    return list(grouped.values())
