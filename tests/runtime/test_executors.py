import multiprocessing
import os
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor

import joblib
import numpy as np
import pytest

from foldwise import InputError
from foldwise._runtime import parallel
from tests.runtime.squares import run_numbered_chunks


def make_traceable_job():
    """Return a function and a large payload. Each result names its process and its unpickled copy of the payload."""

    class Payload:  # local, so that it is pickled by value
        def __init__(self):
            self.padding = bytes(1_000_000)

        def __setstate__(self, state):
            self.copy_id = int.from_bytes(os.urandom(7))

    return lambda payload, number: {"trace": np.array([number, os.getpid(), payload.copy_id])}, Payload()


def test_each_process_receives_payload_once_and_tasks_in_batches():
    submitted_sizes = []

    class RecordingExecutor(ProcessPoolExecutor):
        def submit(self, function, *arguments):
            submitted_sizes.append(len(repr(arguments)))
            return super().submit(function, *arguments)

    with RecordingExecutor(2, multiprocessing.get_context("spawn")) as executor:
        results = run_numbered_chunks(300, *make_traceable_job(), executor=executor)
    numbers, process_ids, copy_ids = np.array([arrays["trace"] for arrays in results]).T
    assert numbers.tolist() == list(range(300))
    assert len(set(copy_ids)) == len(set(process_ids)) <= 2
    assert len(submitted_sizes) < 60
    assert sum(submitted_sizes) < 100_000


def test_worker_without_shared_disk_receives_payload_once():
    has_payload = []

    class RemoteExecutor(Executor):
        def submit(self, function, token, source, tasks):
            has_payload.append(isinstance(source, bytes))
            future = Future()
            future.set_result(function(token, source if has_payload[-1] else source + "-unreachable", tasks))
            return future

    results = run_numbered_chunks(100, *make_traceable_job(), executor=RemoteExecutor())
    assert [arrays["trace"][0] for arrays in results] == list(range(100))
    assert sum(has_payload) == 1


@pytest.mark.parametrize("backend", ["loky", "multiprocessing"])
def test_slow_job_that_holds_gil_moves_to_processes(monkeypatch, backend):
    monkeypatch.setattr(parallel, "_is_slow", lambda seconds, finished_count, remaining_count: finished_count == 2)
    with joblib.parallel_config(backend):
        results = run_numbered_chunks(6, lambda _, number: (number, os.getpid()), n_jobs=2, holds_gil=True)
    assert [number for number, _ in results] == list(range(6))
    assert [process_id == os.getpid() for _, process_id in results] == [True] * 2 + [False] * 4


def test_thread_pool_shares_payload():
    computed_numbers = []
    with ThreadPoolExecutor(2) as executor:
        results = run_numbered_chunks(9, payload=computed_numbers, executor=executor)
    assert [arrays["square"][0] for arrays in results] == [number**2 for number in range(9)]
    assert sorted(computed_numbers) == list(range(9))


def test_invalid_executor_is_rejected():
    with pytest.raises(InputError, match="Executor"):
        run_numbered_chunks(1, executor=4)
