"""Run tasks on an executor whose workers are other processes or machines, sending each worker the payload only once.

The function and its payload are pickled once and published, as a Dask future or in a temporary file. Each batch of
tasks carries only the job's ID and a reference to that pickle, which a worker loads on first use and then caches.
"""

import multiprocessing
import os
import pickle
import secrets
import tempfile
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from .parallel import PENDING_TASKS_PER_WORKER, resolve_thread_count, start_parent_watchdog

JobFunction = Callable[[Any, Any], Any]  # function(payload, task)

_TARGET_BATCH_SECONDS = 1.0
_MAX_BATCH_GROWTH_FACTOR = 8
_MIN_ASSUMED_WORKER_COUNT = 8
_MAX_CACHED_JOBS = 2

# The state of a worker process: the function and the payload of its latest jobs, by job ID, oldest first.
_cached_jobs: dict[str, tuple[JobFunction, Any]] = {}
_cached_jobs_lock = threading.Lock()


class _BatchOutput(NamedTuple):
    results: list[Any]
    elapsed_seconds: float


class _PendingBatch(NamedTuple):
    tasks: list[Any]
    future: Future[_BatchOutput | None]


def estimate_worker_count(executor: Executor) -> int:
    """Return the number of tasks that `executor` can run at once, or a generous guess if that is unknown."""
    if client := _get_dask_client(executor):
        return max(sum(client.nthreads().values()), _MIN_ASSUMED_WORKER_COUNT)  # more workers may be about to join
    return getattr(executor, "_max_workers", None) or max(resolve_thread_count(-1), _MIN_ASSUMED_WORKER_COUNT)


def _get_dask_client(executor: Executor) -> Any:
    """Return the client of a Dask executor, or None for any other executor."""
    if not type(executor).__module__.startswith("distributed."):
        return None
    return getattr(executor, "_client", None)


def map_on_remote_executor(executor: Executor, function: JobFunction, payload: Any, tasks: list[Any]) -> Iterator[Any]:
    """Yield `function(payload, task)` for each task, in order. Batches of tasks grow until one takes about a second."""
    import cloudpickle  # unlike pickle, it serialises lambdas and the classes of a notebook

    job_id = secrets.token_hex(16)
    pickled_job = cloudpickle.dumps((function, payload))
    worker_count = estimate_worker_count(executor)
    submitted_count = 0
    batch_size = 1
    pending: deque[_PendingBatch] = deque()

    def submit_batch(batch: list[Any], source: Any) -> _PendingBatch:
        return _PendingBatch(batch, executor.submit(_run_batch, job_id, source, batch))

    with _publish_job(executor, job_id, pickled_job) as published_job:
        try:
            while pending or submitted_count < len(tasks):
                while submitted_count < len(tasks) and len(pending) < PENDING_TASKS_PER_WORKER * worker_count:
                    # The last batches shrink, so that the workers finish together.
                    size = min(batch_size, 1 + (len(tasks) - submitted_count) // worker_count)
                    batch = tasks[submitted_count : submitted_count + size]
                    pending.append(submit_batch(batch, published_job))
                    submitted_count += len(batch)

                batch, future = pending.popleft()
                output = future.result()
                if output is None:
                    # The worker cannot read the file, so send it the pickle itself. Then retry the other batches that
                    # were rejected, since it has the job in its cache.
                    output = submit_batch(batch, pickled_job).future.result()
                    assert output is not None
                    for index, other in enumerate(list(pending)):
                        if other.future.done() and other.future.result() is None:
                            pending[index] = submit_batch(other.tasks, published_job)
                batch_size = _choose_batch_size(len(batch), output.elapsed_seconds)
                yield from output.results
        finally:
            for _, future in pending:
                future.cancel()


def _choose_batch_size(previous_size: int, elapsed_seconds: float) -> int:
    """Return the size of the next batch, given that `previous_size` tasks took `elapsed_seconds`."""
    target_size = int(previous_size * _TARGET_BATCH_SECONDS / max(elapsed_seconds, 1e-9))
    return max(1, min(_MAX_BATCH_GROWTH_FACTOR * previous_size, target_size))


@contextmanager
def _publish_job(executor: Executor, job_id: str, pickled_job: bytes) -> Iterator[Any]:
    """Store `pickled_job` where workers can fetch it, and yield the `source` argument for `_run_batch`.

    That is a file's path, or a future that Dask replaces with its bytes in the worker.
    """
    if client := _get_dask_client(executor):
        # Unlike scattered data, the result of a task is recomputed if the workers that hold it die.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            future = client.submit(bytes, pickled_job, key=f"foldwise-payload-{job_id}")
        yield future
    else:
        with tempfile.TemporaryDirectory(prefix="foldwise-", ignore_cleanup_errors=True) as directory:
            path = Path(directory, job_id)
            path.write_bytes(pickled_job)
            yield str(path)


def _run_batch(job_id: str, source: bytes | str, tasks: list[Any]) -> _BatchOutput | None:
    """Run `tasks` in a worker. `source` is the pickled job or its path. Return None if that path is unreadable."""
    job = _load_job(job_id, source)
    if job is None:
        return None
    function, payload = job
    start_time = time.perf_counter()
    results = [function(payload, task) for task in tasks]
    return _BatchOutput(results, time.perf_counter() - start_time)


def _load_job(job_id: str, source: bytes | str) -> tuple[JobFunction, Any] | None:
    """Return a job's function and payload from this worker's cache or from `source`, or None if that is unreadable."""
    with _cached_jobs_lock:
        if job_id in _cached_jobs:
            return _cached_jobs[job_id]
        if isinstance(source, str):
            try:
                pickled_job = Path(source).read_bytes()
            except OSError:
                return None
            if multiprocessing.parent_process():
                start_parent_watchdog(os.getppid(), str(Path(source).parent))
        else:
            pickled_job = source
        _cached_jobs[job_id] = pickle.loads(pickled_job)
        for evicted_id in list(_cached_jobs)[:-_MAX_CACHED_JOBS]:
            del _cached_jobs[evicted_id]
        return _cached_jobs[job_id]
