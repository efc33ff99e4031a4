"""`run_job`: chunks of work that share one large payload, run locally or on an executor, with a checkpoint."""

from collections.abc import Generator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

from .._errors import InputError
from .checkpoint import Checkpoint
from .parallel import (
    PENDING_TASKS_PER_WORKER,
    map_in_processes_if_slow,
    map_on_executor,
    map_on_threads,
    with_sklearn_config,
)
from .progress import Progress
from .remote import JobFunction, estimate_worker_count, map_on_remote_executor


class Chunk(NamedTuple):
    """One unit of a job's work."""

    key: str  # identifies the result in a checkpoint, so chunks with equal keys must have equal results
    task: Any  # the second argument of the job's function; it should be small, since it is pickled for each call
    cost: float = 1  # its weight in the progress bar


def run_job(
    function: JobFunction,
    payload: Any,
    chunks: Sequence[Chunk],
    *,
    title: str,
    n_jobs: int | None,
    progress: bool | None,
    executor: Executor | None = None,
    checkpoint: Checkpoint | None = None,
    holds_gil: bool = False,
) -> Generator[Any, None, None]:
    """Yield `function(payload, chunk.task)` for each chunk, in order.

    Results that are in `checkpoint` are not recomputed, and new ones, which must be `NamedArrays`, are added to it.
    Without an `executor`, chunks run on `n_jobs` threads or, if `function` holds the GIL, in `n_jobs` processes once
    the job proves slow. `title` and `progress` are the title and the `show` argument of the progress bar.
    """
    check_executor(executor)
    stored_results = checkpoint.read_chunks() if checkpoint else {}
    missing_chunks = [chunk for chunk in chunks if chunk.key not in stored_results]
    new_results = _map_tasks(function, payload, [chunk.task for chunk in missing_chunks], executor, n_jobs, holds_gil)
    total_cost = sum(chunk.cost for chunk in missing_chunks)
    try:
        with closing(new_results), Progress(title, total_cost, progress) as progress_bar:
            for chunk in chunks:
                result = stored_results.pop(chunk.key, None)
                if result is None:
                    result = next(new_results)
                    progress_bar.advance(chunk.cost)
                    if checkpoint:
                        checkpoint.add(chunk.key, result)
                yield result
            next(new_results, None)  # exhaust the generator, or joblib would treat closing it as a cancellation
    finally:
        if checkpoint:
            checkpoint.save()


def check_executor(executor: Any) -> None:
    """Raise `InputError` unless `executor` is None or a `concurrent.futures.Executor`."""
    if hasattr(executor, "get_executor"):
        raise InputError("`executor` must be an Executor, got a Dask client; pass client.get_executor().")
    if executor is not None and not isinstance(executor, Executor):
        raise InputError(f"`executor` must be a concurrent.futures.Executor, got {executor!r}.")


def _map_tasks(
    function: JobFunction,
    payload: Any,
    tasks: list[Any],
    executor: Executor | None,
    n_jobs: int | None,
    holds_gil: bool,
) -> Generator[Any, None, None]:
    """Yield `function(payload, task)` for each task, by the parallel map that suits `executor` and `holds_gil`."""
    if holds_gil:
        function = with_sklearn_config(function)
    run_task = partial(function, payload)
    if isinstance(executor, ThreadPoolExecutor):
        max_pending = PENDING_TASKS_PER_WORKER * estimate_worker_count(executor)
        yield from map_on_executor(executor, run_task, tasks, max_pending)
    elif executor is not None:
        yield from map_on_remote_executor(executor, function, payload, tasks)
    elif holds_gil:
        yield from map_in_processes_if_slow(run_task, tasks, len(tasks), n_jobs)
    else:
        yield from map_on_threads(run_task, tasks, n_jobs)
