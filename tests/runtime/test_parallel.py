import os
import threading
from types import SimpleNamespace

import pytest

from foldwise._runtime import parallel
from foldwise._runtime.parallel import map_in_processes_if_slow, map_on_threads, resolve_thread_count


def test_results_keep_input_order():
    later_item_finished = threading.Event()

    def delay_first_item(item):
        if item == 0:
            assert later_item_finished.wait(30)
        later_item_finished.set()
        return item

    assert list(map_on_threads(delay_first_item, range(9), n_jobs=2)) == list(range(9))


def test_exception_cancels_remaining_items():
    started_items = []

    def raise_key_error(item):
        started_items.append(item)
        raise KeyError(item)

    with pytest.raises(KeyError, match="0"):
        list(map_on_threads(raise_key_error, range(1000), n_jobs=2))
    assert len(started_items) <= 4


def test_numba_num_threads_limits_only_negative_n_jobs(monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "1")
    assert resolve_thread_count(-1) == 1
    assert resolve_thread_count(3) == 3


@pytest.mark.parametrize(("iterator_seconds", "function_seconds", "uses_processes"), [(60, 0, False), (0, 60, True)])
def test_only_slow_function_starts_processes(monkeypatch, iterator_seconds, function_seconds, uses_processes):
    clock = SimpleNamespace(seconds=0)
    monkeypatch.setattr(parallel, "time", SimpleNamespace(perf_counter=lambda: clock.seconds))

    def generate_items():
        clock.seconds += iterator_seconds
        yield from range(4)

    def get_process_id(item):
        clock.seconds += function_seconds
        return os.getpid()

    process_ids = set(map_in_processes_if_slow(get_process_id, generate_items(), item_count=4, n_jobs=2))
    assert os.getpid() in process_ids
    assert (len(process_ids) > 1) == uses_processes
