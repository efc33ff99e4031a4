"""Parallel versions of `map`, on threads, in processes or on an executor. All yield their results in input order."""

import os
import shutil
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import partial
from itertools import chain, islice
from numbers import Integral
from typing import Any, TypeVar

from .._errors import InputError

Item = TypeVar("Item")
Output = TypeVar("Output")

PENDING_TASKS_PER_WORKER = 2  # one runs while the other is queued

_THREAD_NAME_PREFIX = "foldwise"
_MIN_SECONDS_FOR_PROCESSES = 4.0  # of remaining work; starting the processes takes one or two seconds
_MIN_MEASURED_SECONDS = 0.3  # of finished work, before the remaining time is extrapolated from it
_WATCHDOG_POLL_SECONDS = 0.2

_watchdog_directories: list[str] = []
_watchdog_lock = threading.Lock()  # never released, so that a process starts only one watchdog


def check_n_jobs(n_jobs: int | None) -> int:
    """Return `n_jobs` as a nonzero int. As in scikit-learn, None is 1, -1 is all cores, and -2 is all but one."""
    if n_jobs is None:
        return 1
    if not isinstance(n_jobs, int | Integral) or n_jobs == 0:
        raise InputError(f"`n_jobs` must be a positive integer, or -1 for all cores, got {n_jobs!r}.")
    return int(n_jobs)


def resolve_thread_count(n_jobs: int | None) -> int:
    """Return the positive number of threads or processes that `n_jobs` stands for."""
    n_jobs = check_n_jobs(n_jobs)
    if n_jobs > 0:
        return n_jobs
    from joblib import cpu_count  # slow to import

    core_count = cpu_count()
    # Joblib sets this variable in its workers, so that they do not each use all cores.
    thread_limit = os.environ.get("NUMBA_NUM_THREADS", "")
    if thread_limit.isdecimal():
        core_count = min(core_count, int(thread_limit))
    return max(1, core_count + 1 + n_jobs)


def split_range(total: int, max_length: int) -> Iterator[range]:
    """Yield consecutive ranges that cover `range(total)`. All but the last have `max_length` items."""
    return (range(start, min(start + max_length, total)) for start in range(0, total, max_length))


def map_on_threads(function: Callable[[Item], Output], items: Iterable[Item], n_jobs: int | None) -> Iterator[Output]:
    """Map a `function` that releases the GIL. The thread pool lasts for one call, so a fork never inherits it."""
    items = iter(items)
    thread_count = 1
    if check_n_jobs(n_jobs) != 1:
        # A single item needs neither a pool nor the slow import that counts the cores.
        peeked_items = deque(islice(items, 2))
        if len(peeked_items) > 1:
            thread_count = resolve_thread_count(n_jobs)
        # They are popped, so that each can be freed once it is processed.
        items = chain((peeked_items.popleft() for _ in range(len(peeked_items))), items)
    if thread_count == 1:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(thread_count, _THREAD_NAME_PREFIX) as pool:
        yield from map_on_executor(pool, function, items, max_pending=PENDING_TASKS_PER_WORKER * thread_count)


def map_on_executor(
    executor: Executor, function: Callable[[Item], Output], items: Iterable[Item], max_pending: int
) -> Iterator[Output]:
    """Map with at most `max_pending` items submitted at a time, which bounds memory and lets Ctrl-C cancel the rest."""
    pending: deque[Future[Output]] = deque()
    try:
        for item in items:
            pending.append(executor.submit(function, item))
            if len(pending) >= max_pending:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def prefetch_items(items: Iterator[Item]) -> Iterator[Item]:
    """Yield `items`, while a background thread produces the next one. No item may be None."""
    with ThreadPoolExecutor(1, _THREAD_NAME_PREFIX) as pool:
        next_item = pool.submit(next, items, None)
        while (item := next_item.result()) is not None:
            next_item = pool.submit(next, items, None)
            yield item


def map_in_processes_if_slow(
    function: Callable[[Item], Output], items: Iterable[Item], item_count: int, n_jobs: int | None
) -> Iterator[Output]:
    """Map a `function` that holds the GIL, in this process until the remaining items justify starting others."""
    items = iter(items)
    elapsed_seconds = 0.0
    for finished_count, item in enumerate(items, 1):
        # Only `function` is timed. Producing an item may compile a kernel, and other processes would not speed that up.
        start_time = time.perf_counter()
        output = function(item)
        elapsed_seconds += time.perf_counter() - start_time
        yield output
        if _is_slow(elapsed_seconds, finished_count, item_count - finished_count):
            process_count = resolve_thread_count(n_jobs)
            if process_count > 1:
                yield from _map_in_processes(function, items, process_count)
                return


def _is_slow(elapsed_seconds: float, finished_count: int, remaining_count: int) -> bool:
    """Return whether the remaining items are expected to take long enough to justify starting processes."""
    if remaining_count <= 1 or elapsed_seconds <= _MIN_MEASURED_SECONDS:
        return False
    return elapsed_seconds / finished_count * remaining_count > _MIN_SECONDS_FOR_PROCESSES


def _map_in_processes(
    function: Callable[[Item], Output], items: Iterable[Item], process_count: int
) -> Iterator[Output]:
    """Map on joblib's active backend, or on loky if that backend cannot yield results as they finish."""
    from joblib.parallel import get_active_backend
    from sklearn.utils.parallel import Parallel, delayed  # unlike joblib's, these propagate scikit-learn's config

    active_backend, _ = get_active_backend()
    pool = Parallel(
        process_count,
        backend=None if active_backend.supports_return_generator else "loky",
        return_as="generator",
        mmap_mode="c",  # large arrays are shared copy-on-write, since kernels would be recompiled for read-only ones
        initializer=start_parent_watchdog,
        initargs=(os.getpid(),),
    )
    yield from pool(delayed(function)(item) for item in items)


def start_parent_watchdog(parent_pid: int, *directories: str) -> None:
    """Make this worker process remove `directories` and exit if the process `parent_pid` dies.

    Otherwise the workers of a pool whose parent is killed would wait forever.
    """

    def wait_for_parent_exit() -> None:
        while os.getppid() == parent_pid:
            time.sleep(_WATCHDOG_POLL_SECONDS)
        for directory in _watchdog_directories:
            shutil.rmtree(directory, ignore_errors=True)
        os._exit(1)

    # On Windows, `getppid` still returns a parent that has exited, and may return a launcher instead of a live parent.
    if os.name == "posix" and parent_pid != os.getpid():
        _watchdog_directories.extend(directories)
        if _watchdog_lock.acquire(blocking=False):
            threading.Thread(target=wait_for_parent_exit, daemon=True).start()


def with_sklearn_config(function: Callable[..., Output]) -> Callable[..., Output]:
    """Bind scikit-learn's thread-local configuration to `function`, so that it applies wherever that runs."""
    sklearn = sys.modules.get("sklearn")
    if sklearn is None:
        return function
    return partial(_call_with_sklearn_config, sklearn.get_config(), function)


def _call_with_sklearn_config(config: dict[str, Any], function: Callable[..., Output], *arguments: Any) -> Output:
    from sklearn import config_context

    with config_context(**config):
        return function(*arguments)
